//! What a name is: its declaration, who knows it if it is a value, and what may follow a message.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use sessc_ir::monitor::RoleId;

use super::model::Model;
use super::references::declarations;
use super::symbols::{Kind, Occurrence, site_of};
use super::{Editor, Place};
use crate::diagnostic::list;
use crate::flow::{Flow, Point};
use crate::graph::{EdgeId, Graph, NodeId, ScopeId};
use crate::plugin::{Analysis, Lowering};
use crate::plugins::refinements::Values;
use crate::source::Span;
use crate::syntax::tree::{Name, RegionKind, TypeExpression};

/// The most messages in one list.
const SHOWN: usize = 20;

impl Editor<'_> {
    /// The name at `offset`, and Markdown that describes it.
    pub fn hover(&self, path: &Path, offset: usize) -> Option<(Place, String)> {
        let model = self.model(path)?;
        let name = model.name_at(offset)?;
        let declared = match name.declaration {
            Some(_) => name,
            None => *declarations(&model, name).first()?,
        };
        let mut parts = vec![heading(&model, declared)];
        parts.extend(comment(&model, declared));
        for graph in &model.graphs {
            let facts = match declared.kind {
                Kind::Label => what_follows(graph, name.site.or(declared.site)),
                Kind::Field | Kind::Variable => value_knowers(&model, graph, name),
                Kind::Clock => clock_knowers(&model, graph, name),
                Kind::Role => messages_of(&model, graph, name),
                _ => None,
            };
            parts.extend(facts.map(|facts| format!("In `{}`, {facts}", graph.scopes[0].protocol)));
        }
        let mut seen = HashSet::new();
        parts.retain(|part| seen.insert(part.clone()));
        Some((model.place(name.span), parts.join("\n\n")))
    }
}

fn heading(model: &Model, declared: &Occurrence) -> String {
    let text = model
        .sources
        .one_line(declared.declaration.unwrap_or(declared.span));
    let text = match declared.kind {
        Kind::Role => format!("role {}", model.sources.text(declared.span)),
        Kind::Protocol => format!("protocol {text}"),
        Kind::Module => format!("module {text}"),
        _ => text,
    };
    // It is one line that starts with a word, so nothing in it can close the fence.
    format!("```scr\n{text}\n```")
}

/// The `//` lines just above the declaration of something that has a line to itself.
fn comment(model: &Model, declared: &Occurrence) -> Option<String> {
    let file = model.sources.file(declared.span.file);
    let above = &file.text[..file.line_start(file.line(declared.span.start))];
    let lines = above
        .lines()
        .rev()
        .map_while(|line| line.trim().strip_prefix("//"));
    let mut lines = Vec::from_iter(lines.map(|line| plain(line.trim())));
    lines.reverse();
    let shares_line = matches!(declared.kind, Kind::Role | Kind::Field | Kind::Clock);
    (!lines.is_empty() && !shares_line).then(|| lines.join("\n"))
}

/// Keeps text from being read as Markdown.
fn plain(text: &str) -> String {
    let escaped = text.chars().flat_map(|c| {
        "\\`*_[]<>#|~&!"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    });
    escaped.collect()
}

fn bullets(items: Vec<String>) -> String {
    let mut seen = HashSet::new();
    let mut items = Vec::from_iter(items.into_iter().filter(|it| seen.insert(it.clone())));
    if items.len() > SHOWN {
        let more = format!("and {} more", items.len() - SHOWN);
        items.splice(SHOWN.., [more]);
    }
    items.iter().flat_map(|item| ["\n- ", item]).collect()
}

fn what_follows(graph: &Graph, site: Option<Span>) -> Option<String> {
    let here = graph.edges.iter().filter(|edge| {
        Some(edge.syntax.signature.span) == site && edge.receiver_index + 1 == edge.syntax.to.len()
    });
    let mut next = Vec::from_iter(here.flat_map(|edge| steps_at(graph, edge.target)));
    next.first()?;
    let anytime = graph
        .regions
        .iter()
        .filter(|it| it.kind == Some(RegionKind::Anytime));
    let anytime = anytime.flat_map(|region| &graph[region.entry].edges);
    next.extend(anytime.map(|edge| format!("{}, as at any time", graph.describe(*edge))));
    Some(format!("what may come next:\n{}", bullets(next)))
}

fn steps_at(graph: &Graph, node: NodeId) -> Vec<String> {
    let node = &graph[node];
    let opening = |regions: &[_]| {
        let regions = regions
            .iter()
            .map(|region: &crate::graph::RegionId| graph[*region].entry);
        Vec::from_iter(regions.flat_map(|entry| steps_at(graph, entry)))
    };
    if !node.forks.is_empty() {
        return opening(&node.forks);
    }
    let mut steps = opening(&node.starts);
    steps.extend(node.edges.iter().map(|edge| graph.describe(*edge)));
    steps.extend(node.is_final.then(|| match node.region {
        Graph::BODY => "the session ends".to_owned(),
        _ => "this block ends".to_owned(),
    }));
    steps
}

fn messages_of(model: &Model, graph: &Graph, name: &Occurrence) -> Option<String> {
    let mut names = model
        .symbols
        .of(name.symbol)
        .filter(|it| name.home.is_none_or(|_| it.home == name.home));
    let role = names.find_map(|it| {
        graph
            .role_ids()
            .find(|id| graph.roles[id.index()].span == it.span)
    })?;
    let own = |edge: &EdgeId| graph.letter(*edge).involves(role);
    let messages = graph
        .edge_ids()
        .filter(own)
        .map(|edge| graph.describe(edge));
    Some(format!(
        "its messages are:\n{}",
        bullets(messages.collect())
    ))
}

/// The points of a site. A message to several receivers counts once all have it.
fn points_at(flow: &Flow, site: Option<Span>) -> Vec<Point> {
    let mut points = flow.points();
    points.retain(|at| site.is_some() && site_of(flow, *at) == site && is_whole(flow, *at));
    points
}

fn is_whole(flow: &Flow, point: Point) -> bool {
    flow.edge(point)
        .is_none_or(|edge| flow.message(edge) != point || flow.ends_statement(edge))
}

fn value_knowers(model: &Model, graph: &Graph, name: &Occurrence) -> Option<String> {
    let points = points_at(&Flow::new(graph), name.site);
    points.first()?;
    let names = model.names();
    let analysis = Analysis {
        graph,
        at: None,
        sources: &model.sources,
        declarations: &[],
        resolve_type: &|ty: &TypeExpression, scope: ScopeId| {
            names.resolve_type(ty, ty.span.file, &graph[scope].types)
        },
        solver: None,
    };
    let lowering = &mut Lowering::default();
    let mut values = Values::new(&analysis, lowering, &mut Vec::new());
    let name = Name {
        text: model.sources.text(name.span).to_owned(),
        span: name.span,
    };
    let each = points
        .into_iter()
        .map(|point| values.knowers(point, &name, lowering));
    Some(known_to(graph, each.collect::<Option<_>>()?))
}

fn clock_knowers(model: &Model, graph: &Graph, name: &Occurrence) -> Option<String> {
    let resets = model
        .symbols
        .of(name.symbol)
        .filter(|it| it.declaration.is_some());
    let resets = HashSet::<_>::from_iter(resets.map(|it| it.site));
    let is_reset = |flow: &Flow, at| resets.contains(&site_of(flow, at)) && is_whole(flow, at);
    let mut flow = Flow::new(graph);
    let mut latest = points_at(&flow, name.site);
    if name.declaration.is_none() {
        let sources = latest
            .iter()
            .map(|at| flow.sources_by_name("clock", *at, &is_reset).0);
        latest = sources.flat_map(|it| it.points.clone()).collect();
    }
    latest.first()?;
    let witnesses = |at| {
        flow.witnesses(at)
            .into_iter()
            .map(|(role, _)| role)
            .collect()
    };
    Some(known_to(graph, latest.into_iter().map(witnesses).collect()))
}

/// Only a role that knows it in each of the cases does.
fn known_to(graph: &Graph, cases: Vec<Vec<RoleId>>) -> String {
    let knows = |role: &RoleId| cases.iter().all(|case| case.contains(role));
    let (knowers, others): (BTreeSet<_>, BTreeSet<_>) = graph.role_ids().partition(knows);
    let names =
        |roles: BTreeSet<RoleId>, word| list(roles.iter().map(|it| graph.role_name(*it)), word);
    match (knowers.is_empty(), others.is_empty()) {
        (true, _) => "it is known here to no role.".to_owned(),
        (false, true) => format!("it is known here to {}.", names(knowers, "and")),
        (false, false) => format!(
            "it is known here to {}, and not to {}.",
            names(knowers, "and"),
            names(others, "or")
        ),
    }
}
