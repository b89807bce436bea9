//! Puts a fault into words, with both of its ends and the run that leads to it.

use std::collections::HashSet;

use super::analysis::{Analysis, is_evidently_unread};
use super::explore::{Space, Step};
use super::system::Edge;
use super::{NEVER_READ, WAITS_FOR_EVER};
use crate::diagnostic::{Diagnostic, list};

/// The most faults that one system reports.
const MAX_FAULTS: usize = 10;

/// A message that meets a receiver who cannot take it is the cause, and the waiting that follows is
/// only its effect. So those come alone, if there are any.
pub fn all(analysis: &Analysis) -> Vec<Diagnostic> {
    let space = analysis.space;
    let evident = evident(space);
    if !evident.is_empty() {
        return evident;
    }
    let mut starved = analysis.starved.iter().copied();
    let deadlock = starved
        .clone()
        .find(|(state, _)| is_deadlock(space, *state));
    let waiting = deadlock.or_else(|| starved.next());
    let waiting = waiting.map(|(state, role)| waits_for_ever(space, state, role));
    let unread =
        || (analysis.unread.first()).and_then(|&(state, queue)| never_read(space, state, queue));
    waiting.or_else(unread).into_iter().collect()
}

/// The faults that one state shows by itself, so that even a part of the space proves them.
pub fn evident(space: &Space) -> Vec<Diagnostic> {
    let mut seen = HashSet::new();
    let queues = || space.system.queues.iter().enumerate();
    let places = space.moments().flat_map(|(state, moment)| {
        let barred = queues().filter(move |(queue, _)| is_evidently_unread(space, moment, *queue));
        barred.map(move |(queue, &(_, receiver))| {
            let waits_at = moment.state(receiver).edges.first().map(|edge| edge.span);
            (state, queue, (queue, moment.head(queue), waits_at))
        })
    });
    let distinct = places
        .filter(|(.., fault)| seen.insert(*fault))
        .take(MAX_FAULTS);
    (distinct.filter_map(|(state, queue, _)| never_read(space, state, queue))).collect()
}

fn is_deadlock(space: &Space, state: usize) -> bool {
    let moment = space.moment(state);
    let is_stuck = |role| moment.enabled(role).next().is_none();
    (0..space.system.defined()).all(is_stuck) && moment.blocked_queues().next().is_none()
}

fn label(space: &Space, edge: &Edge) -> String {
    format!("`{}`", space.system.messages[edge.message as usize].label)
}

fn describe(space: &Space, run: &[Step]) -> Vec<String> {
    let roles = &space.system.roles;
    let words = |step: &Step| {
        let edge = space.edge(*step);
        let (role, peer) = (&roles[step.role as usize].name, &roles[edge.peer].name);
        match edge.is_send {
            true => format!("{role} sends {} to {peer}", label(space, edge)),
            false => format!("{role} receives {} from {peer}", label(space, edge)),
        }
    };
    run.iter().map(words).collect()
}

fn awaited(space: &Space, edges: &[Edge]) -> String {
    let peer = |edge: &Edge| &space.system.roles[edge.peer].name;
    list(
        edges
            .iter()
            .map(|edge| format!("{} from {}", label(space, edge), peer(edge))),
        "or",
    )
}

fn never_read(space: &Space, state: usize, queue: usize) -> Option<Diagnostic> {
    let run = space.run_to(state);
    let on_queue = run
        .iter()
        .map(|step| space.edge(*step))
        .filter(|edge| edge.queue == Some(queue));
    let (sends, receives): (Vec<_>, Vec<_>) = on_queue.partition(|edge| edge.is_send);
    let send = *sends.get(receives.len())?;
    let (sender, receiver) = space.system.queues[queue];
    let [from, to] = [sender, receiver].map(|role| &space.system.roles[role].name);
    let name = label(space, send);
    let message = format!("{to} never reads {name} from {from}");
    let error = Diagnostic::new(NEVER_READ, send.span, message);
    let error = error
        .label(format!("{from} sends this"))
        .run(describe(space, &run));

    let own = space.moment(state).state(receiver);
    let namesake =
        (own.edges.iter()).find(|edge| edge.queue == Some(queue) && label(space, edge) == name);
    let last_step = run.iter().rfind(|step| step.role as usize == receiver);
    Some(match (namesake, own.edges.first(), last_step) {
        (Some(other), ..) => error.related(other.span, format!("{to} expects another payload")),
        (None, Some(first), _) if own.waits() => error
            .related(
                first.span,
                format!("{to} waits for {}", awaited(space, &own.edges)),
            )
            .help(format!("give {to} a branch for {name} from {from} here")),
        (None, Some(first), _) => error.related(
            first.span,
            format!("{to} goes on from here, and never turns to it"),
        ),
        (None, None, Some(last)) => {
            error.related(space.edge(*last).span, format!("{to} has ended after this"))
        }
        (None, None, None) => error.note(format!("{to} does nothing at all")),
    })
}

fn waits_for_ever(space: &Space, state: usize, role: usize) -> Diagnostic {
    let (system, moment) = (space.system, space.moment(state));
    let name = &system.roles[role].name;
    let edges = &moment.state(role).edges;
    let kind = if is_deadlock(space, state) {
        "deadlock: "
    } else {
        ""
    };
    let message = format!("{kind}{name} waits for ever for {}", awaited(space, edges));
    let run = space.run_to(state);
    let mut error =
        Diagnostic::new(WAITS_FOR_EVER, edges[0].span, message).run(describe(space, &run));
    let mut peers: Vec<_> = edges.iter().map(|edge| edge.peer).collect();
    peers.sort_unstable();
    peers.dedup();
    for peer in peers.into_iter().filter(|peer| *peer < system.defined()) {
        let (name, own) = (&system.roles[peer].name, moment.state(peer));
        let last_step = run.iter().rfind(|step| step.role as usize == peer);
        error = match (own.edges.first(), last_step) {
            (Some(first), _) if own.waits() => error.related(
                first.span,
                format!("{name} waits for {}", awaited(space, &own.edges)),
            ),
            (Some(first), _) => error.related(
                first.span,
                format!("{name} goes on from here, and never sends it"),
            ),
            (None, Some(last)) => error.related(
                space.edge(*last).span,
                format!("{name} has ended after this"),
            ),
            (None, None) => error.note(format!("{name} does nothing at all")),
        };
    }
    error
}
