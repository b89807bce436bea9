//! Local protocols: one role's part, written by hand.

use std::collections::{HashMap, HashSet};

use sessc_ir::monitor::RoleId;

use crate::Protocol;
use crate::diagnostic::{Diagnostic, list};
use crate::graph::{self, EdgeId, Graph};
use crate::lower::Classes;
use crate::plugin::Lowering;
use crate::project::{Chains, Machine, Subsets, View};
use crate::resolve::Names;
use crate::syntax::tree::{self, File, ItemKind, Name};

crate::codes! {
    WRONG_CHOOSER = "E0801", "a branch opens with a message from another role",
"In a local protocol `choice at` names whoever sends the first message of each branch: the role
itself, or the peer that it waits for. A wait for any of several peers names them all:

    choice at Bank, Shop {
      paid() from Bank;
    } or {
      cancelled() from Shop;
    }";

    MIXED = "E0802", "a role may both send and wait",
"At each point a role either decides what to send, or waits for what comes. If it could do both,
its message and a peer's might cross, and the two would be on different branches. Branches that
open with the same messages are one choice where they part.";
}

#[derive(Clone, Debug)]
pub struct LocalProtocol {
    pub name: Name,
    /// Its position in the graph's roles.
    pub role: RoleId,
    /// Every edge is to or from the role.
    pub graph: Graph,
    /// What the role checks and remembers. A component's has nothing.
    pub lowering: Lowering,
    /// No state both sends and receives, or has two transitions with one message and the same
    /// effects. It is not minimal, so that each transition leads back to where it was written.
    pub machine: Machine,
}

impl LocalProtocol {
    /// A role's part in a global protocol. Its graph has the other roles' edges too.
    pub(crate) fn projected(protocol: &Protocol, role: RoleId) -> LocalProtocol {
        LocalProtocol {
            name: protocol.name.clone(),
            role,
            graph: protocol.graph.clone(),
            lowering: Lowering::default(),
            machine: protocol.machine(role).clone(),
        }
    }

    pub fn role_name(&self) -> &str {
        self.graph.role_name(self.role)
    }

    /// With edges of one message kept apart exactly if `class` tells them apart.
    pub(crate) fn split_by(
        &self,
        class: impl Fn(EdgeId) -> usize,
    ) -> Result<LocalProtocol, Vec<Diagnostic>> {
        Ok(LocalProtocol {
            machine: machine(&self.graph, self.role, class)?,
            ..self.clone()
        })
    }

    /// The same messages in the same orders, with nothing that could stop one.
    pub(crate) fn without_clauses(&self) -> LocalProtocol {
        let mut bare = self.clone();
        bare.lowering = Lowering::default();
        bare.graph.marks.clear();
        for region in &mut bare.graph.regions {
            region.opening.clear();
        }
        for edge in &mut bare.graph.edges {
            (edge.before, edge.after) = Default::default();
            let message = std::sync::Arc::make_mut(&mut edge.syntax);
            message.clauses.clear();
            for field in message.signature.fields.iter_mut().flatten() {
                field.refinement = None;
            }
        }
        bare
    }
}

/// Runs the plugins over the graph of a local protocol at a role.
pub(crate) type Lower<'a> = &'a dyn Fn(&Graph, RoleId) -> Result<Lowering, Vec<Diagnostic>>;

/// Those of `file` that stand by themselves and are not `aux`.
pub(crate) fn top_level(
    file: &File,
    names: &Names<'_>,
    lower: Lower<'_>,
    report: &mut Vec<Diagnostic>,
) -> Vec<LocalProtocol> {
    let built = file.items.iter().filter_map(|item| match &item.kind {
        ItemKind::Local(syntax) if !syntax.is_aux => build_with(names, syntax, lower, report),
        _ => None,
    });
    built.collect()
}

/// A local protocol whose clauses are left unchecked, and have no effect.
pub(crate) fn build(
    names: &Names<'_>,
    syntax: &tree::Protocol,
    report: &mut Vec<Diagnostic>,
) -> Option<LocalProtocol> {
    build_with(names, syntax, &|_, _| Ok(Lowering::default()), report)
}

/// Gives nothing, and reports nothing more, if its names did not resolve.
pub(crate) fn build_with(
    names: &Names<'_>,
    syntax: &tree::Protocol,
    lower: Lower<'_>,
    report: &mut Vec<Diagnostic>,
) -> Option<LocalProtocol> {
    let id = names.id_of(syntax)?;
    let definition = &names.definitions[id];
    let at = definition
        .syntax
        .at
        .as_ref()
        .filter(|_| definition.is_sound)?;
    let built = graph::build(names, id).and_then(|graph| {
        let role = graph.role_ids().find(|id| graph.role_name(*id) == at.text);
        let role = role.unwrap_or_default();
        fail_on(strays(&graph))?;
        let lowering = lower(&graph, role)?;
        let mut classes = Classes::default();
        let own = lowering.of_role(role);
        let classes: HashMap<_, _> = own.map(|(edge, it)| (edge, classes.of(it))).collect();
        let class = |edge| classes.get(&edge).copied().unwrap_or(0);
        let machine = machine(&graph, role, class)?;
        Ok(LocalProtocol {
            name: definition.syntax.name.clone(),
            role,
            graph,
            lowering,
            machine,
        })
    });
    built.map_err(|errors| report.extend(errors)).ok()
}

fn machine(
    graph: &Graph,
    role: RoleId,
    class: impl Fn(EdgeId) -> usize,
) -> Result<Machine, Vec<Diagnostic>> {
    let subsets = Subsets::new(&View::new(&Chains::new(graph), role), class);
    let machine = subsets.map_err(|error| vec![error])?.machine;
    fail_on(mixed_states(graph, &machine, role))?;
    Ok(machine)
}

fn fail_on(errors: Vec<Diagnostic>) -> Result<(), Vec<Diagnostic>> {
    if errors.is_empty() {
        Ok(())
    } else {
        Err(errors)
    }
}

fn strays(graph: &Graph) -> Vec<Diagnostic> {
    let mut seen = HashSet::new();
    let stray = |edge: EdgeId| {
        let (node, sender) = (&graph[graph[edge].source], graph.letter(edge).from);
        let choice = node.choice?;
        let choosers = node.chooser.iter().chain(&node.other_choosers);
        if choosers.clone().any(|role| *role == sender) || !seen.insert(graph[edge].span) {
            return None;
        }
        let choosers = list(choosers.map(|role| graph.role_name(*role)), "or");
        let sender = graph.role_name(sender);
        let message = format!("this choice is at {choosers}, but {sender} sends first here");
        let error = Diagnostic::new(WRONG_CHOOSER, graph[edge].span, message);
        let help = format!("name {sender} after `choice at`");
        Some(error.related(choice, "the choice").help(help))
    };
    graph.edge_ids().filter_map(stray).collect()
}

fn mixed_states(graph: &Graph, machine: &Machine, role: RoleId) -> Vec<Diagnostic> {
    let mixed = machine.states.iter().filter_map(|state| {
        let first = |is_send: bool| {
            let mut all = state.transitions.iter();
            let found = all.find(|next| (graph[next.letter].from == role) == is_send);
            found.map(|next| graph[next.edges[0]].span)
        };
        let (send, receive) = first(true).zip(first(false))?;
        let message = format!("{} may either send or wait here", graph.role_name(role));
        let error = Diagnostic::new(MIXED, send, message).label("it sends this");
        Some(error.related(receive, "or waits for this"))
    });
    mixed.collect()
}
