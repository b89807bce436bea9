//! Matches the routes that were given to the roles that are called.

use sessc_ir::Ir;
use sessc_ir::monitor::{Comparison, Edge, MessageId, Monitor, RoleId};
use sessc_ir::wire::Reply;

use super::values::{Address, RouteChoice, UpstreamAddress};
use crate::StartError;

pub(crate) struct RoutePlan {
    pub callee: RoleId,
    pub listen: Address,
    pub upstream: UpstreamAddress,
}

pub(super) fn plan(
    ir: &Ir,
    choices: Vec<RouteChoice>,
    listen: Option<Address>,
    upstream: Option<UpstreamAddress>,
) -> Result<Vec<RoutePlan>, StartError> {
    let monitor = &ir.monitor;
    let callees = ir.callees();
    let names: Vec<&str> = callees.iter().map(|&id| monitor.role_name(id)).collect();
    let names = names.join(", ");
    let fail = |cause: String| Err(StartError::new(cause));

    let mut routes = Vec::new();
    match (callees.as_slice(), listen, upstream) {
        ([], ..) => {
            let role = monitor.role_name(monitor.role);
            return fail(format!(
                "no wire carries {role}'s messages: declare a `wire` and a `link`"
            ));
        }
        (_, None, None) if !choices.is_empty() => {}
        (&[callee], Some(listen), Some(upstream)) => {
            routes.push(RoutePlan {
                callee,
                listen,
                upstream,
            });
        }
        ([_], ..) => {
            return fail(format!(
                "give both --listen and --upstream for calls to {names}"
            ));
        }
        _ => {
            return fail(format!(
                "give --route CALLEE=LISTEN,UPSTREAM for each of {names}"
            ));
        }
    }
    for RouteChoice {
        callee: name,
        listen,
        upstream,
    } in choices
    {
        let Some(&callee) = callees.iter().find(|&&id| monitor.role_name(id) == name) else {
            return fail(format!(
                "--route names `{name}`, and calls go only to {names}"
            ));
        };
        if routes.iter().any(|route| route.callee == callee) {
            return fail(format!("{name} has two routes"));
        }
        routes.push(RoutePlan {
            callee,
            listen,
            upstream,
        });
    }
    if let Some(route) = routes
        .iter()
        .find(|route| route.listen == route.upstream.address)
    {
        return fail(format!("{} would be its own upstream", route.listen));
    }

    let routed = |callee| routes.iter().any(|route| route.callee == callee);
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
    Ok(routes)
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
