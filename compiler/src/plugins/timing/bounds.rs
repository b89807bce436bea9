//! Lowers `when` and `within` to bounds, for each end that can check them.

use std::collections::BTreeSet;

use sessc_ir::expr::Relation;
use sessc_ir::monitor::{Bound, Clause, Comparison};
use sessc_ir::types::Type;

use super::clocks::{Clock, Clocks, Origin, resets};
use super::codes::{BAD_BOUND, NOTHING_BEFORE, SENDER_CANNOT_TIME, UNKNOWN_CLOCK};
use super::syntax::{When, Within};
use crate::diagnostic::Diagnostic;
use crate::expr::{Expression, Kind};
use crate::graph::EdgeId;
use crate::plugin::{Analysis, Lowering};
use crate::plugins::refinements::Values;
use crate::source::Span;
use crate::syntax::tree::{Name, RegionKind};

struct Bounds<'a, 'l> {
    protocol: &'a Analysis<'a>,
    values: Values<'a>,
    clocks: Clocks,
    names: BTreeSet<&'a str>,
    lowering: &'l mut Lowering,
    report: &'l mut Vec<Diagnostic>,
}

pub(super) fn lower(
    protocol: &Analysis<'_>,
    lowering: &mut Lowering,
    report: &mut Vec<Diagnostic>,
) {
    let graph = protocol.graph;
    let names = graph.edge_ids().flat_map(|edge| resets(graph, edge));
    let mut bounds = Bounds {
        protocol,
        // What is wrong with the variables is for their own plugin to say.
        values: Values::new(protocol, lowering, &mut Vec::new()),
        clocks: Clocks::default(),
        names: names.map(|name| name.text.as_str()).collect(),
        lowering,
        report,
    };
    for edge in bounds.values.flow.edges() {
        for clause in graph[edge].clauses() {
            if let Some(Within(limit)) = clause.get() {
                bounds.within(edge, limit, clause.span);
            }
            for conjunct in clause
                .get()
                .into_iter()
                .flat_map(|When(all)| all.conjuncts())
            {
                if let Err(error) = bounds.when(edge, conjunct, clause.span) {
                    bounds.report.push(error);
                }
            }
        }
    }
    super::expiry::lower(protocol, &mut bounds.values, bounds.lowering, bounds.report);
    bounds.clocks.finish(&bounds.values.flow, bounds.lowering);
    bounds.values.finish(bounds.lowering, bounds.report);
}

impl Bounds<'_, '_> {
    fn within(&mut self, edge: EdgeId, limit: &Expression, span: Span) {
        let (graph, flow) = (self.protocol.graph, &mut self.values.flow);
        let sender = graph.letter(edge).from;
        let clock = self
            .clocks
            .read(flow, Origin::EventOf(sender), edge, self.lowering);
        let mut around = flow.enclosing(flow.region(flow.message(edge)));
        let is_in_run = around.any(|region| graph[region].kind != Some(RegionKind::Branch));
        let has_none = clock.sources.points.is_empty() || clock.sources.may_be_unset && is_in_run;
        let fault = if has_none {
            let unit = if is_in_run { "run" } else { "session" };
            Some(format!(
                "this can be {}'s first message in its {unit}",
                graph.role_name(sender)
            ))
        } else {
            let beside = clock.reset_beside(flow, edge);
            beside.map(|_| "the previous event can be in a parallel block".to_owned())
        };
        if let Some(cause) = fault {
            let warning = Diagnostic::new(NOTHING_BEFORE, span, "this `within` is never checked");
            self.report.push(warning.label(cause));
            self.values
                .read(edge, limit, &Type::Duration, self.lowering, self.report);
            return;
        }
        let clause = self.protocol.sources.clause(span);
        self.add(edge, &clock, Comparison::AtMost, limit, clause);
    }

    fn when(&mut self, edge: EdgeId, bound: &Expression, span: Span) -> Result<(), Diagnostic> {
        let (name, comparison, limit) = self.split(bound)?;
        let (graph, flow) = (self.protocol.graph, &mut self.values.flow);
        let (sender, label) = (graph.letter(edge).from, &graph.letter(edge).label);
        let clock = self
            .clocks
            .read(flow, Origin::Reset(name.text.clone()), edge, self.lowering);
        let role = graph.role_name(sender);
        let refuse = |reset: EdgeId, cause: String| {
            let message = format!("{role} cannot know `{name}` when it sends `{label}`");
            Diagnostic::new(SENDER_CANNOT_TIME, name.span, message)
                .related(graph[reset].span, cause)
        };
        if let Some(reset) = clock.missed_by(flow, sender) {
            return Err(refuse(
                reset,
                format!("`{name}` is reset here, and {role} takes no part"),
            )
            .help(format!(
                "reset a clock on a message that {role} sends or receives"
            )));
        }
        if let Some(reset) = clock.reset_beside(flow, edge) {
            return Err(refuse(
                reset,
                format!("`{name}` is reset here, in a parallel block"),
            )
            .help("give each block a clock of its own"));
        }
        if clock.sources.points.is_empty() {
            let message = format!("`{name}` is not reset on any way to this message");
            return Err(Diagnostic::new(UNKNOWN_CLOCK, name.span, message)
                .note("a clock that a run or a parallel block resets is its own"));
        }
        let clause = Clause {
            source: self.protocol.sources.location(span),
            text: self.protocol.sources.one_line(bound.span),
        };
        self.add(edge, &clock, comparison, limit, clause);
        Ok(())
    }

    /// Takes `t <= 6m` or `6m >= t` apart.
    fn split<'e>(
        &self,
        bound: &'e Expression,
    ) -> Result<(&'e Name, Comparison, &'e Expression), Diagnostic> {
        let refuse = |span, message: &str| Diagnostic::new(BAD_BOUND, span, message);
        let shape = || {
            refuse(
                bound.span,
                "expected a clock compared with a duration, as in `t <= 5s`",
            )
        };
        let Kind::Compare(relation, left, right) = &bound.kind else {
            return Err(shape());
        };
        let (comparison, mirrored) = match relation {
            Relation::Less => (Comparison::Below, Comparison::Above),
            Relation::LessOrEqual => (Comparison::AtMost, Comparison::AtLeast),
            Relation::Greater => (Comparison::Above, Comparison::Below),
            Relation::GreaterOrEqual => (Comparison::AtLeast, Comparison::AtMost),
            Relation::Equal | Relation::Unequal => {
                return Err(refuse(
                    bound.span,
                    "a clock is compared by `<`, `<=`, `>` or `>=`",
                ));
            }
        };
        let is_clock = |name: &Name| self.names.contains(name.text.as_str());
        let (name, comparison, limit) = match (&left.kind, &right.kind) {
            (Kind::Name(name), _) if is_clock(name) => (name, comparison, &**right),
            (_, Kind::Name(name)) if is_clock(name) => (name, mirrored, &**left),
            _ if bound.free_names().into_iter().any(is_clock) => return Err(shape()),
            (Kind::Name(name), _) | (_, Kind::Name(name)) => {
                let message = format!("no message resets a clock called `{name}`");
                return Err(Diagnostic::new(UNKNOWN_CLOCK, name.span, message)
                    .help(format!(
                        "add `reset {name}` to the message from which the time runs"
                    ))
                    .suggest(&name.text, &self.names));
            }
            _ => return Err(shape()),
        };
        match limit.free_names().into_iter().find(|name| is_clock(name)) {
            Some(other) => Err(refuse(
                other.span,
                "a clock cannot be compared with a clock",
            )),
            None => Ok((name, comparison, limit)),
        }
    }

    fn add(
        &mut self,
        edge: EdgeId,
        clock: &Clock,
        comparison: Comparison,
        limit: &Expression,
        clause: Clause,
    ) {
        let Some(limit) =
            self.values
                .read(edge, limit, &Type::Duration, self.lowering, self.report)
        else {
            return;
        };
        let letter = self.protocol.graph.letter(edge);
        let receiver = clock
            .is_shared(&self.values.flow, edge, comparison)
            .then_some(letter.to);
        self.report
            .extend(receiver.and_then(|_| self.values.explain_race(&limit, edge)));
        for role in [letter.from].into_iter().chain(receiver) {
            if let Some(limit) = self.values.for_role(&limit, edge, role) {
                let (clock, clause) = (clock.slot, clause.clone());
                let bound = Bound {
                    clock,
                    comparison,
                    limit,
                    clause,
                };
                self.lowering.at(edge, role).bounds.push(bound);
            }
        }
    }
}
