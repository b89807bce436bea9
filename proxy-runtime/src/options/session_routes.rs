//! The halves of the routes that belong to the session wire.

use std::collections::BTreeSet;

use sessc_ir::Ir;
use sessc_ir::monitor::RoleId;

use super::values::{ListenAddress, RouteChoice, UpstreamAddress};
use crate::StartError;
use crate::translation::Face;

/// After a callee's name, where another wire has the plain route.
pub(crate) const SESSION_SUFFIX: &str = "/session";

#[derive(Default)]
pub(crate) struct SessionRoute {
    pub callee: RoleId,
    pub listen: Option<ListenAddress>,
    pub upstream: Option<UpstreamAddress>,
}

/// What a proxy speaks on each of its faces.
pub(crate) struct Speech {
    role: RoleId,
    network: Side,
    component: Side,
}

struct Side {
    /// Those that get calls on a declared wire.
    callees: Vec<RoleId>,
    /// Callers there, each with its callee.
    callers: Vec<(RoleId, RoleId)>,
    /// Those that the session wire leads to.
    peers: Vec<RoleId>,
}

impl Speech {
    pub fn of(ir: &Ir) -> Speech {
        let side = |ir: &Ir| {
            let exchanges = ir.wires.iter().flat_map(|wire| &wire.exchanges);
            let requests = exchanges.clone().filter_map(|it| it.request.as_ref());
            let requests = requests.filter_map(|it| ir.monitor.message(it.message));
            Side {
                callers: requests.map(|it| (it.from, it.to)).collect(),
                callees: exchanges.map(|exchange| exchange.callee).collect(),
                peers: ir.unlinked_peers(),
            }
        };
        Speech {
            role: ir.monitor.role,
            network: side(ir),
            component: side(ir.component_side().as_ref().unwrap_or(ir)),
        }
    }

    fn side(&self, face: Face) -> &Side {
        match face {
            Face::Network => &self.network,
            Face::Component => &self.component,
        }
    }

    /// Where a route's listener is. Its upstream is on the other face.
    pub fn listening(&self, callee: RoleId) -> Face {
        match callee == self.role {
            true => Face::Network,
            false => Face::Component,
        }
    }

    pub fn has_calls(&self, face: Face, callee: RoleId) -> bool {
        self.side(face).callees.contains(&callee)
    }

    /// The roles whose messages come in at the listener of a route on a declared wire.
    pub fn callers(&self, callee: RoleId) -> Vec<RoleId> {
        let callers = self.network.callers.iter().filter(|(_, to)| *to == callee);
        self.at_listener(callee, callers.map(|(from, _)| *from))
    }

    /// Likewise for the session wire.
    pub fn diallers(&self, callee: RoleId) -> Vec<RoleId> {
        self.at_listener(callee, self.peers(Face::Network, callee))
    }

    fn at_listener(&self, callee: RoleId, peers: impl Iterator<Item = RoleId>) -> Vec<RoleId> {
        match self.listening(callee) {
            Face::Network => peers.collect::<BTreeSet<_>>().into_iter().collect(),
            Face::Component => vec![self.role],
        }
    }

    /// The peers whose session wire a half of the callee's route can carry.
    pub fn peers(&self, face: Face, callee: RoleId) -> impl Iterator<Item = RoleId> {
        let peers = self.side(face).peers.iter().copied();
        peers.filter(move |peer| callee == self.role || callee == *peer)
    }

    pub fn has_session_wire(&self, callee: RoleId) -> bool {
        let mut faces = [Face::Network, Face::Component].into_iter();
        faces.any(|face| self.peers(face, callee).next().is_some())
    }
}

/// Takes the session wire's halves out of `choices`, which name known roles.
pub(super) fn take(
    ir: &Ir,
    speech: &Speech,
    choices: &mut Vec<(RoleId, RouteChoice)>,
    has_broker: bool,
) -> Result<Vec<SessionRoute>, StartError> {
    let mut routes: Vec<SessionRoute> = Vec::new();
    for (callee, choice) in choices.iter_mut() {
        let (callee, listening) = (*callee, speech.listening(*callee));
        let is_ours = |face| {
            speech.peers(face, callee).next().is_some()
                && (choice.callee.ends_with(SESSION_SUFFIX) || !speech.has_calls(face, callee))
        };
        let halves = (is_ours(listening), is_ours(listening.other()));
        let route = SessionRoute {
            callee,
            listen: choice.listen.take_if(|_| halves.0),
            upstream: choice.upstream.take_if(|_| halves.1),
        };
        if route.listen.is_some() || route.upstream.is_some() {
            routes.push(route);
        }
    }
    choices.retain(|(_, choice)| !choice.callee.ends_with(SESSION_SUFFIX));

    for face in [Face::Network, Face::Component] {
        let listens =
            |it: &SessionRoute| speech.listening(it.callee) == face && it.listen.is_some();
        for peer in speech.peers(face, speech.role) {
            // The roles whose routes have an upstream and a listener on this face.
            let (dials, answers) = match face {
                Face::Network => (peer, speech.role),
                Face::Component => (speech.role, peer),
            };
            let is_dialled = (routes.iter()).any(|it| it.callee == dials && it.upstream.is_some());
            if is_dialled || routes.iter().any(listens) || (has_broker && face == Face::Network) {
                continue;
            }
            let name = |callee| {
                let suffix = if speech.has_calls(face, callee) {
                    SESSION_SUFFIX
                } else {
                    ""
                };
                format!("{}{suffix}", ir.monitor.role_name(callee))
            };
            let (peer, dials, answers) = (ir.monitor.role_name(peer), name(dials), name(answers));
            return Err(StartError::new(match face {
                Face::Network => format!(
                    "no route leads to {peer}, which has no `link` and so is on the session wire: give an \
                     upstream in --route {dials}=LISTEN,UPSTREAM, a listener in --route {answers}=LISTEN,UPSTREAM, or --broker"
                ),
                Face::Component => format!(
                    "the program talks to {peer} on the session wire, and has no route for it: give a \
                     listener in --route {answers}=LISTEN,UPSTREAM, or an upstream in --route {dials}=LISTEN,UPSTREAM"
                ),
            }));
        }
    }
    Ok(routes)
}
