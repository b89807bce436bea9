//! Puts a fault into words, with both of its ends and the run that leads to it.

use std::collections::HashSet;

use super::analysis::{Analysis, Starved, Unread, is_evidently_unread};
use crate::diagnostic::{Diagnostic, list};
use crate::verify::search::{Moment, Run, Space};
use crate::verify::{Edge, NEVER_READ, NO_GUARD_HOLDS, WAITS_FOR_EVER};

/// The most faults that one system reports.
const MAX_FAULTS: usize = 10;

/// With the run of the first.
pub struct Faults<'a> {
    pub errors: Vec<Diagnostic>,
    pub run: Run<'a>,
    /// The role that is let down, and so does nothing in the run that its proxy would refuse.
    pub role: usize,
}

/// A message that meets a receiver who cannot take it is the cause, and the waiting that follows is
/// only its effect. So those come alone, if there are any. A role that no guard lets go on is a
/// cause too.
pub fn all<'a>(space: &Space<'a>, analysis: &Analysis) -> Option<Faults<'a>> {
    let rank = |it: &&Starved| {
        let waits = space.system.roles[it.role].states[it.at].waits();
        (waits, !is_deadlock(space, space.moment(it.state)))
    };
    evident(space)
        .or_else(|| {
            let first = analysis.starved.iter().min_by_key(rank)?;
            let mut alike = (analysis.starved.iter())
                .filter(|it| it.state == first.state && rank(it) == rank(&first));
            let cause = alike.find(|it| !is_bystander(space, space.moment(it.state), it.role));
            starves(space, *cause.unwrap_or(first))
        })
        .or_else(|| never_read(space, *analysis.unread.first()?))
        .or_else(|| abandoned(space))
}

/// The messages that one state shows to be lost, so that even a part of the space proves it.
pub fn evident<'a>(space: &Space<'a>) -> Option<Faults<'a>> {
    let mut seen = HashSet::new();
    let places = space.moments().flat_map(|(state, moment)| {
        let barred =
            (moment.busy_queues()).filter(move |it| is_evidently_unread(space, moment, *it));
        barred.filter_map(move |queue| {
            let offers = &moment.local(space.system.queues[queue].to).offers;
            let (letter, waits_at) = (
                moment.next_letters(queue).next()?,
                offers.first().map(|(_, it)| it.span),
            );
            Some((
                Unread {
                    state,
                    queue,
                    letter,
                },
                (queue, space.message_of(letter), waits_at),
            ))
        })
    });
    let distinct = places
        .filter(|(_, fault)| seen.insert(*fault))
        .take(MAX_FAULTS);
    let faults = distinct.filter_map(|(unread, _)| never_read(space, unread));
    faults.reduce(|mut first, other| {
        first.errors.extend(other.errors);
        first
    })
}

/// A role that has not ended, in a state where each role is stuck or is free to stop.
pub fn abandoned<'a>(space: &Space<'a>) -> Option<Faults<'a>> {
    let roles = || space.system.defined();
    let is_at_rest = |moment: Moment, role| {
        let may_stop =
            moment.local(role).may_end && moment.ready(role).all(|(_, it)| it.edge.is_send);
        may_stop || !moment.is_ready(role)
    };
    let resting =
        (space.moments()).filter(|(_, moment)| roles().all(|role| is_at_rest(*moment, role)));
    let stuck = resting.flat_map(|(state, moment)| {
        roles().flat_map(move |role| {
            let strands = moment.local(role).standing.states().map(|it| it.index());
            let due = strands.filter(move |at| !space.system.roles[role].states[*at].is_final);
            due.last().map(|at| Starved { state, role, at })
        })
    });
    stuck.into_iter().find_map(|it| starves(space, it))
}

/// Whether a role waits only for others that wait, and none of those waits for it in turn.
fn is_bystander(space: &Space, moment: Moment, role: usize) -> bool {
    let awaited = |role| {
        let queues = moment.local(role).awaited.iter();
        queues.map(|queue| space.system.queues[*queue].from)
    };
    let (mut seen, mut pending) = (HashSet::new(), Vec::from_iter(awaited(role)));
    let all_wait = pending.iter().all(|peer| awaited(*peer).next().is_some());
    while let Some(peer) = pending.pop() {
        if seen.insert(peer) {
            pending.extend(awaited(peer));
        }
    }
    all_wait && !seen.is_empty() && !seen.contains(&role)
}

fn is_deadlock(space: &Space, moment: Moment) -> bool {
    space.system.defined().all(|role| !moment.is_ready(role))
}

fn label(space: &Space, edge: &Edge) -> String {
    format!("`{}`", space.system.message(edge.message).label)
}

fn awaited<'e>(space: &Space, edges: impl Iterator<Item = &'e Edge>) -> String {
    let peer = |edge: &Edge| &space.system.roles[edge.peer].name;
    let mut seen = HashSet::new();
    let words = edges.map(|edge| format!("{} from {}", label(space, edge), peer(edge)));
    list(words.filter(|it| seen.insert(it.clone())), "or")
}

/// Marks where a role stands, as the other end of a fault.
fn standing(
    space: &Space,
    error: Diagnostic,
    run: &Run,
    moment: Moment,
    role: usize,
    never: &str,
) -> Diagnostic {
    let (name, local) = (&space.system.roles[role].name, moment.local(role));
    let offered = || local.offers.iter().map(|(_, edge)| *edge);
    let last = run.moves.iter().rfind(|it| it.role == role);
    match (offered().next(), last) {
        (Some(first), _) if !local.offers_to_send() => error.related(
            first.span,
            format!("{name} waits for {}", awaited(space, offered())),
        ),
        (Some(first), _) if local.may_end => {
            error.related(first.span, format!("{name} may stop here"))
        }
        (Some(first), _) => error.related(
            first.span,
            format!("{name} goes on from here, and never {never}"),
        ),
        (None, Some(last)) => error.related(last.edge.span, format!("{name} has ended after this")),
        (None, None) => error.note(format!("{name} does nothing at all")),
    }
}

fn never_read<'a>(
    space: &Space<'a>,
    Unread {
        state,
        queue,
        letter,
    }: Unread,
) -> Option<Faults<'a>> {
    let (system, run, moment) = (space.system, space.run_to(state, 0), space.moment(state));
    let alike = (run.moves.iter()).filter(|it| it.edge.queue == Some(queue) && it.letter == letter);
    let (sends, receives): (Vec<_>, Vec<_>) = alike.partition(|it| it.edge.is_send);
    let send = sends.get(receives.len())?.edge;
    let role = system.queues[queue].to;
    let [from, to] = [system.queues[queue].from, role].map(|role| &system.roles[role].name);
    let name = label(space, send);
    let error = Diagnostic::new(
        NEVER_READ,
        send.span,
        format!("{to} never reads {name} from {from}"),
    );
    let error = error
        .label(format!("{from} sends this"))
        .run(run.describe());

    let local = moment.local(role);
    let mut offered = local.offers.iter().map(|(_, edge)| *edge);
    let namesake = offered.find(|edge| edge.queue == Some(queue) && label(space, edge) == name);
    let error = match namesake {
        Some(other) if system.accepts(other, send.message) => {
            error.related(other.span, format!("{to} takes it only if this allows"))
        }
        Some(other) => error.related(other.span, format!("{to} expects another payload")),
        None if local.offers.is_empty() || local.offers_to_send() => {
            standing(space, error, &run, moment, role, "turns to it")
        }
        None => standing(space, error, &run, moment, role, "turns to it")
            .help(format!("give {to} a branch for {name} from {from} here")),
    };
    let (errors, role) = (vec![error], system.queues[queue].from);
    Some(Faults { errors, run, role })
}

fn starves<'a>(space: &Space<'a>, Starved { state, role, at }: Starved) -> Option<Faults<'a>> {
    let (system, run, moment) = (space.system, space.run_to(state, 0), space.moment(state));
    let (name, own) = (&system.roles[role].name, &system.roles[role].states[at]);
    let span = own.edges.first().map_or(system.name.span, |edge| edge.span);
    let is_offered = |edge: &Edge| {
        moment
            .local(role)
            .offers
            .iter()
            .any(|(_, it)| std::ptr::eq(*it, edge))
    };
    let error = if !own.edges.iter().any(is_offered) {
        let message = format!("{name} waits for ever for its runs or branches to end");
        Diagnostic::new(WAITS_FOR_EVER, span, message)
    } else if own.waits() {
        let kind = if is_deadlock(space, moment) {
            "deadlock: "
        } else {
            ""
        };
        let message = format!(
            "{kind}{name} waits for ever for {}",
            awaited(space, own.edges.iter())
        );
        let mut peers: Vec<_> = own.edges.iter().map(|edge| edge.peer).collect();
        peers.sort_unstable();
        peers.dedup();
        peers.retain(|peer| !system.roles[*peer].is_open());
        let error = Diagnostic::new(WAITS_FOR_EVER, span, message);
        (peers.into_iter()).fold(error, |error, peer| {
            standing(space, error, &run, moment, peer, "sends it")
        })
    } else {
        let message = format!("{name} must send, and its guards allow nothing");
        let error = Diagnostic::new(NO_GUARD_HOLDS, span, message);
        (own.edges.iter().skip(1)).fold(error, |error, edge| error.related(edge.span, "nor this"))
    };
    let errors = vec![error.run(run.describe())];
    Some(Faults { errors, run, role })
}
