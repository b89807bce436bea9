//! Joins each name that an expression reads to whatever can have given it its value.

use std::collections::{HashMap, HashSet};

use super::{Finder, Kind, Scope};
use crate::expr::{self, Expression};
use crate::flow::{Flow, Point, Step};
use crate::graph::Graph;
use crate::resolve::DefinitionId;
use crate::source::Span;
use crate::syntax::tree::{Name, Signature};

pub(super) struct Read<'a> {
    name: &'a Name,
    symbol: usize,
    families: Vec<DefinitionId>,
    site: Option<Span>,
    may_be_clock: bool,
}

/// What the occurrences at a point have as their site.
pub(in crate::editor) fn site_of(flow: &Flow, point: Point) -> Option<Span> {
    match flow.step(point) {
        Step::Message(edge) => Some(flow.graph[edge].syntax.signature.span),
        Step::Mark(mark, _) => Some(flow.graph[mark].extension.span),
        _ => None,
    }
}

impl<'a> Finder<'a> {
    pub(super) fn read(&mut self, name: &'a Name, message: Option<&Signature>, may_be_clock: bool) {
        let has_it = |signature: &&Signature| {
            let mut fields = signature.fields.iter().flatten();
            fields.any(|field| field.name.as_ref().is_some_and(|own| own.text == name.text))
        };
        if let Some(own) = message.filter(has_it) {
            let scope = Scope::Message(self.family(), own.label.last.text.clone());
            self.refer(Kind::Field, scope, name);
            return;
        }
        let symbol = self.refer(Kind::Variable, Scope::At(name.span), name);
        self.reads.push(Read {
            name,
            symbol,
            families: self.families(),
            site: self.site,
            may_be_clock,
        });
    }

    /// The names of the records that an expression builds. `selects` says that the names after its
    /// dots are fields of records.
    pub(super) fn records(&mut self, expression: &Expression, selects: bool) {
        match &expression.kind {
            expr::Kind::Member(_, field) if selects => {
                self.refer(Kind::RecordField, Scope::Everywhere, field);
            }
            expr::Kind::Record(name, fields) => {
                if self.home.is_some() {
                    self.type_name(&name.clone().into());
                } else {
                    // A mapping builds the record that its field has, wherever that is declared.
                    let files = self.loaded.files.iter().map(|file| Scope::File(file.id));
                    self.refer_across(Kind::Type, Scope::Everywhere, files.collect(), name);
                }
                for (field, _) in fields {
                    self.refer(Kind::RecordField, Scope::Everywhere, field);
                }
            }
            _ => {}
        }
        (expression.operands().into_iter()).for_each(|inner| self.records(inner, selects));
    }

    pub(super) fn settle_reads(&mut self, graphs: &[Graph]) {
        let reads = std::mem::take(&mut self.reads);
        let mut of_fields: HashMap<Span, Vec<&Read>> = HashMap::new();
        let mut settled = HashSet::new();
        for read in &reads {
            let declared = |kind| {
                let scopes = read.families.iter().map(|family| Scope::Family(*family));
                Vec::from_iter(scopes.filter_map(|it| self.known(kind, it, &read.name.text)))
            };
            let (clocks, variables) = (declared(Kind::Clock), declared(Kind::Variable));
            if read.may_be_clock && !clocks.is_empty() {
                self.join(read.symbol, clocks);
                settled.insert(read.symbol);
            } else if let Some(site) = read.site.filter(|_| variables.is_empty()) {
                of_fields.entry(site).or_default().push(read);
            }
        }
        for graph in graphs {
            let mut flow = Flow::new(graph);
            for point in flow.points() {
                let here = site_of(&flow, point).and_then(|site| of_fields.get(&site));
                for read in here.into_iter().flatten() {
                    let fields = self.latest_fields(&mut flow, point, read);
                    settled.extend((!fields.is_empty()).then_some(read.symbol));
                    self.join(read.symbol, fields);
                }
            }
        }
        for read in reads.iter().filter(|read| !settled.contains(&read.symbol)) {
            self.join(read.symbol, self.namesakes(read.name, &read.families));
        }
    }

    fn latest_fields(&self, flow: &mut Flow, point: Point, read: &Read) -> Vec<usize> {
        let (graph, text) = (flow.graph, &read.name.text);
        let label = |flow: &Flow, at| match flow.step(at) {
            Step::Message(edge) if graph[edge].fields.iter().any(|it| it.name == *text) => {
                Some(&graph.letter(edge).label)
            }
            _ => None,
        };
        let (sources, _) = flow.sources_by_name(text, point, &|flow, at| label(flow, at).is_some());
        let labels = sources.points.iter().filter_map(|at| label(flow, *at));
        let scopes = labels.map(|it| Scope::Message(read.families.first().copied(), it.clone()));
        scopes
            .filter_map(|scope| self.known(Kind::Field, scope, text))
            .collect()
    }

    /// Every variable and field of that name in these families.
    pub(super) fn namesakes(&self, name: &Name, families: &[DefinitionId]) -> Vec<usize> {
        let all = self.numbers.get(&name.text).into_iter().flatten();
        let visible = all.filter(|((kind, scope), _)| match (kind, scope) {
            (Kind::Variable, Scope::Family(family))
            | (Kind::Field, Scope::Message(Some(family), _)) => families.contains(family),
            _ => false,
        });
        visible.map(|(_, symbol)| *symbol).collect()
    }
}
