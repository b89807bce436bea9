//! Matches the routes that were given to the roles that are called.

use sessc_ir::Ir;
use sessc_ir::monitor::{Comparison, Edge, MessageId, Monitor, RoleId};
use sessc_ir::wire::Reply;

use super::session_routes::{self, SESSION_SUFFIX, SessionRoute, Speech};
use super::values::{ListenAddress, RouteChoice, UpstreamAddress};
use crate::StartError;

/// The halves of a route that a declared wire uses.
pub(crate) struct RoutePlan {
    pub callee: RoleId,
    pub listen: Option<ListenAddress>,
    /// None where the broker names it, or the session wire takes its place.
    pub upstream: Option<UpstreamAddress>,
}

/// `--listen` and `--upstream`.
type ShortForm = (Option<ListenAddress>, Option<UpstreamAddress>);

pub(super) fn plan(
    ir: &Ir,
    choices: Vec<RouteChoice>,
    short: ShortForm,
    has_broker: bool,
) -> Result<(Vec<RoutePlan>, Vec<SessionRoute>), StartError> {
    let speech = Speech::of(ir);
    let mut choices = name_callees(ir, &speech, choices, short, has_broker)?;
    let session_routes = session_routes::take(ir, &speech, &mut choices, has_broker)?;
    let callees = ir.callees();
    let mut routes = Vec::new();
    for (callee, choice) in choices.into_iter().filter(|(it, _)| callees.contains(it)) {
        let (name, face) = (&choice.callee, speech.listening(callee));
        let is_brokered = has_broker && callee != ir.monitor.role;
        if choice.listen.is_none() && speech.has_calls(face, callee) {
            return Err(StartError::new(format!(
                "calls to {name} need an address to listen on"
            )));
        }
        if choice.upstream.is_none() && speech.has_calls(face.other(), callee) && !is_brokered {
            return Err(StartError::new(format!("calls to {name} need an upstream")));
        }
        routes.push(RoutePlan {
            callee,
            listen: choice.listen,
            upstream: choice.upstream,
        });
    }
    check_missing(ir, |callee| {
        routes.iter().any(|route| route.callee == callee)
    })?;
    Ok((routes, session_routes))
}

/// The callee that `--listen` and `--upstream` are for. With the session wire alone, that is the
/// role that is sent the first message.
fn sole_callee(ir: &Ir) -> Option<RoleId> {
    let monitor = &ir.monitor;
    match (ir.callees().as_slice(), ir.unlinked_peers().as_slice()) {
        (&[callee], _) => Some(callee),
        ([], [_]) => {
            let start = monitor.state(monitor.initial)?;
            let blocks = start.starts.iter().chain(&start.forks);
            let states = [start]
                .into_iter()
                .chain(blocks.filter_map(|id| monitor.state(*id)));
            let first = states.flat_map(|state| &state.edges).next()?;
            Some(monitor.message(first.message)?.to)
        }
        _ => None,
    }
}

fn name_callees(
    ir: &Ir,
    speech: &Speech,
    mut choices: Vec<RouteChoice>,
    (listen, upstream): ShortForm,
    has_broker: bool,
) -> Result<Vec<(RoleId, RouteChoice)>, StartError> {
    let (monitor, mut callees) = (&ir.monitor, ir.callees());
    let roles = (0..monitor.roles.len() as u32).map(RoleId);
    callees.extend(roles.filter(|role| speech.has_session_wire(*role)));
    callees.sort_unstable();
    callees.dedup();
    let names: Vec<&str> = callees.iter().map(|&id| monitor.role_name(id)).collect();
    let names = names.join(", ");
    let fail = |cause: String| Err(StartError::new(cause));

    let may_be_half = has_broker || speech.has_session_wire(monitor.role);
    match (
        sole_callee(ir).map(|id| monitor.role_name(id)),
        &listen,
        &upstream,
    ) {
        _ if callees.is_empty() => {
            return fail(format!(
                "{} has no messages",
                monitor.role_name(monitor.role)
            ));
        }
        (_, None, None) if !choices.is_empty() => {}
        (Some(callee), Some(_), _) if upstream.is_some() || may_be_half => {
            choices.push(RouteChoice {
                callee: callee.into(),
                listen,
                upstream,
            });
        }
        (Some(callee), ..) => {
            return fail(format!(
                "give both --listen and --upstream for calls to {callee}"
            ));
        }
        (None, ..) => {
            return fail(format!(
                "give --route CALLEE=LISTEN,UPSTREAM for each of {names}"
            ));
        }
    }
    let mut named: Vec<(RoleId, RouteChoice)> = Vec::new();
    for choice in choices {
        let name = &choice.callee;
        let is_named = |id: &&RoleId| match name.strip_suffix(SESSION_SUFFIX) {
            Some(bare) => monitor.role_name(**id) == bare && speech.has_session_wire(**id),
            None => monitor.role_name(**id) == name,
        };
        let Some(&callee) = callees.iter().find(is_named) else {
            return fail(format!(
                "--route names `{name}`, and calls go only to {names}"
            ));
        };
        if named.iter().any(|(_, other)| other.callee == *name) {
            return fail(format!("{name} has two routes"));
        }
        if let (Some(listen), Some(upstream)) = (&choice.listen, &choice.upstream)
            && listen.address == upstream.address
        {
            return fail(format!("{listen} would be its own upstream"));
        }
        named.push((callee, choice));
    }
    Ok(named)
}

/// A route may be left out only if that cannot cause a false alarm.
pub(crate) fn check_missing(
    ir: &Ir,
    routed: impl Fn(RoleId) -> bool + Copy,
) -> Result<(), StartError> {
    let (monitor, callees) = (&ir.monitor, ir.callees());
    let fail = |cause: String| Err(StartError::new(cause));
    if let Some(&callee) = callees
        .iter()
        .find(|&&callee| ir.component.is_some() && !routed(callee))
    {
        let callee = monitor.role_name(callee);
        return fail(format!(
            "add --route {callee}=LISTEN,UPSTREAM: calls to {callee} need translating"
        ));
    }
    let seen = |message| callee_of(ir, message).is_none_or(routed);
    if let Some(missed) = needed_but_unseen(monitor, seen) {
        let callee = callee_of(ir, missed).map_or("", |id| monitor.role_name(id));
        return fail(format!(
            "add --route {callee}=LISTEN,UPSTREAM: a proxy that never sees `{}` would raise false alarms",
            monitor.label(missed)
        ));
    }
    for &callee in callees.iter().filter(|&&callee| !routed(callee)) {
        log!(
            "calls to {} have no route, and are not checked",
            monitor.role_name(callee)
        );
    }
    Ok(())
}

/// The role whose route carries a message.
fn callee_of(ir: &Ir, message: MessageId) -> Option<RoleId> {
    let mut exchanges = ir.wires.iter().flat_map(|wire| &wire.exchanges);
    let carrier = exchanges.find(|exchange| {
        let replies = exchange.replies.iter().filter_map(Reply::binding);
        (exchange.request.iter().chain(replies)).any(|binding| binding.message == message)
    });
    carrier.map(|exchange| exchange.callee)
}

/// A message that the proxy will not see, although its verdicts on the rest depend on it: one that
/// has a deadline, that a visible message can follow, or that overlaps with others.
fn needed_but_unseen(monitor: &Monitor, seen: impl Fn(MessageId) -> bool) -> Option<MessageId> {
    let overlaps = !monitor.anytime.is_empty()
        || (monitor.states.iter()).any(|state| !state.starts.is_empty() || !state.forks.is_empty());
    let has_deadline = |edge: &Edge| {
        (edge.bounds.iter()).any(|b| matches!(b.comparison, Comparison::Below | Comparison::AtMost))
    };
    // Any path from an unseen message to a seen one has two such edges in a row.
    let precedes_seen = |edge: &Edge| {
        (monitor.state(edge.to)).is_some_and(|next| next.edges.iter().any(|e| seen(e.message)))
    };
    let unseen = |edge: &&Edge| !seen(edge.message);
    let edges = || monitor.states.iter().flat_map(|state| &state.edges);
    // A deadline runs only in a state that the proxy can reach.
    let mut reached = vec![monitor.initial];
    reached.extend(
        edges()
            .filter(|edge| seen(edge.message))
            .map(|edge| edge.to),
    );
    let awaited = reached
        .iter()
        .filter_map(|&id| monitor.state(id))
        .flat_map(|s| &s.edges);
    let overdue = awaited.filter(unseen).find(|edge| has_deadline(edge));
    let skipped = || {
        edges()
            .filter(unseen)
            .find(|edge| overlaps || precedes_seen(edge))
    };
    overdue.or_else(skipped).map(|edge| edge.message)
}
