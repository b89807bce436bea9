//! Each choice is one role's to make.

use std::collections::HashSet;

use super::{ENOUGH_ERRORS, TWO_SENDERS, steps};
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, Graph};

/// Reports each branch whose first message is not from the role after `choice at`.
pub(super) fn made_by_chooser(graph: &Graph) -> Vec<Diagnostic> {
    let mut seen = HashSet::new();
    let strays = graph.edge_ids().filter_map(|edge| {
        let node = &graph[graph[edge].source];
        let (choice, chooser) = node.choice.zip(node.chooser)?;
        (graph.letter(edge).from != chooser && seen.insert(graph[edge].span))
            .then_some((edge, choice, chooser))
    });
    let errors = strays.take(ENOUGH_ERRORS).map(|(edge, choice, chooser)| {
        let siblings = &graph[graph[edge].source].edges;
        let rival = siblings
            .iter()
            .find(|other| graph.letter(**other).from == chooser);
        let (chooser, sender) = (
            graph.role_name(chooser),
            graph.role_name(graph.letter(edge).from),
        );
        let message =
            format!("{chooser} makes this choice, but {sender} sends first on one branch");
        let error = Diagnostic::new(TWO_SENDERS, graph[edge].span, message)
            .related(choice, format!("{chooser} chooses here"));
        match rival {
            Some(rival) => crossing(error, graph, *rival, edge),
            None => error.help(format!(
                "write `choice at {sender}`, or open the branch with a message from {chooser}"
            )),
        }
    });
    errors.collect()
}

/// Reports each place where branches that opened alike go on with different senders.
pub(super) fn one_sender(graph: &Graph) -> Vec<Diagnostic> {
    let mut seen = HashSet::new();
    let pairs = graph.nodes.iter().filter_map(|node| {
        let first = *node.edges.first()?;
        let other = *(node.edges.iter())
            .find(|edge| graph.letter(**edge).from != graph.letter(first).from)?;
        seen.insert(graph[other].span).then_some((first, other))
    });
    let errors = pairs.take(ENOUGH_ERRORS).map(|(first, other)| {
        let [one, two] = [first, other].map(|edge| graph.role_name(graph.letter(edge).from));
        let message =
            format!("after the same messages, {one} sends on one branch and {two} on another");
        let error = Diagnostic::new(TWO_SENDERS, graph[other].span, message)
            .related(graph[first].span, format!("{one} sends here"));
        crossing(
            error.label(format!("{two} sends here")),
            graph,
            first,
            other,
        )
    });
    errors.collect()
}

fn crossing(error: Diagnostic, graph: &Graph, first: EdgeId, stray: EdgeId) -> Diagnostic {
    let mut run = steps(
        graph,
        graph
            .path_to(graph[stray].source)
            .into_iter()
            .chain([first]),
    );
    run.push(format!(
        "{}, which belongs to another branch",
        graph.describe(stray)
    ));
    let [chooser, sender] = [first, stray].map(|edge| graph.role_name(graph.letter(edge).from));
    error.run(run).help(format!(
        "let {chooser} ask for it: put `go() from {chooser} to {sender};` before this message"
    ))
}
