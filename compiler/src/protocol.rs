//! A protocol that has passed the core's checks.

use sessc_ir::monitor::{Message, Monitor, RoleId};

use crate::UsageError;
use crate::diagnostic::Diagnostic;
use crate::graph::Graph;
use crate::lower::{self, Payloads};
use crate::plugin::Lowering;
use crate::project::{self, Chains, Early, Machine};
use crate::source::SourceMap;
use crate::syntax::tree::Name;

#[derive(Clone, Debug)]
pub struct Protocol {
    pub name: Name,
    pub graph: Graph,
    pub lowering: Lowering,
    pub(crate) machines: Vec<Machine>,
    pub(crate) payloads: Payloads,
}

impl Protocol {
    pub fn roles(&self) -> impl Iterator<Item = (RoleId, &str)> {
        self.graph
            .role_ids()
            .map(|role| (role, self.graph.role_name(role)))
    }

    pub fn role(&self, name: &str) -> Result<RoleId, UsageError> {
        let found = self.roles().find(|(_, role)| *role == name);
        found
            .map(|(role, _)| role)
            .ok_or_else(|| UsageError::NoSuchRole {
                name: name.to_owned(),
                known: self.roles().map(|(_, role)| role.to_owned()).collect(),
            })
    }

    /// A role's machine as the subset construction gives it, with the edges behind each transition.
    pub fn machine(&self, role: RoleId) -> &Machine {
        &self.machines[role.index()]
    }

    /// For each state of [`Protocol::machine`], what may arrive before its turn.
    pub fn early_messages(&self, role: RoleId) -> Result<Vec<Early>, Diagnostic> {
        project::early_messages(&Chains::new(&self.graph), self.machine(role), role)
    }

    /// The smallest machine with the same labels in the same orders.
    pub fn projection(&self, role: RoleId) -> Machine {
        self.machine(role).minimised(|_| (), |_, _| ()).0
    }

    /// The messages of all roles, each at its `LetterId`.
    pub fn messages(&self) -> Result<Vec<Message>, Vec<Diagnostic>> {
        self.payloads.messages(&self.graph, |_| true)
    }

    /// A role's monitor, before any wire has said how its messages are carried.
    pub fn monitor(&self, role: RoleId, sources: &SourceMap) -> Result<Monitor, Vec<Diagnostic>> {
        lower::monitor(self, role, sources)
    }
}
