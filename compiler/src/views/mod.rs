//! A role's machine, written out for people and for tools.

mod local;
pub mod mediator;
mod shape;

use serde_json::{Value, json};
use sessc_ir::monitor::{RoleId, StateId};

pub use local::local;

use crate::Protocol;

/// The minimal machine. `starts`, `forks` and `anytime` appear only if it has regions.
pub fn json(protocol: &Protocol, role: RoleId) -> Value {
    let (graph, machine) = (&protocol.graph, protocol.projection(role));
    let edges = machine.state_ids().flat_map(|from| {
        machine[from].transitions.iter().map(move |next| {
            let letter = &graph[next.letter];
            json!({
                "from": from,
                "to": next.to,
                "peer": graph.role_name(letter.peer(role)),
                "action": if letter.from == role { "send" } else { "receive" },
                "label": letter.label,
            })
        })
    });
    let finals: Vec<StateId> = machine
        .state_ids()
        .filter(|id| machine[*id].is_final)
        .collect();
    let mut object = json!({"initial": machine.initial, "final": finals});
    object["edges"] = edges.collect();
    let links = |pick: fn(&crate::project::State) -> &Vec<StateId>| -> Vec<Value> {
        let pairs = machine
            .state_ids()
            .flat_map(|at| pick(&machine[at]).iter().map(move |first| (at, first)));
        pairs
            .map(|(at, first)| json!({"at": at, "initial": first}))
            .collect()
    };
    let regions = [
        ("starts", links(|state| &state.starts)),
        ("forks", links(|state| &state.forks)),
        (
            "anytime",
            machine
                .anytime
                .iter()
                .map(|first| json!({"initial": first}))
                .collect(),
        ),
    ];
    for (key, found) in regions.into_iter().filter(|(_, found)| !found.is_empty()) {
        object[key] = found.into();
    }
    object
}
