//! A role's machine as a `local protocol`.
//!
//! It is written with `rec` and `choice` where that takes little repetition. A more tangled machine
//! gets one `aux` protocol for each state at which paths meet.

use std::collections::BTreeSet;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{RoleId, StateId};
use sessc_ir::types::Field;

use super::shape::Shape;
use crate::Protocol;
use crate::graph::{EdgeId, Graph};
use crate::project::{Machine, Transition};
use crate::source::SourceMap;
use crate::syntax::toolkit::MAX_NESTING;

/// Blocks would be too deep or repeat too much.
struct Tangled;

struct Writer<'a> {
    protocol: &'a Protocol,
    role: RoleId,
    sources: &'a SourceMap,
    machine: &'a Machine,
    shape: Shape,
    text: String,
    depth: usize,
    /// How many more messages may be written as blocks. `None` once calls are used instead.
    budget: Option<usize>,
    open_loops: Vec<StateId>,
    called: BTreeSet<StateId>,
    unwritten: BTreeSet<StateId>,
}

pub fn local(protocol: &Protocol, role: RoleId, sources: &SourceMap) -> String {
    let whole = protocol.machine(role);
    let text_of = |state: StateId, index: usize| {
        statement(protocol, role, whole[state].transitions[index].edges[0])
    };
    let (machine, _) = whole.minimised(|_| (), text_of);
    let size: usize = machine
        .states
        .iter()
        .map(|state| state.transitions.len())
        .sum();
    let write = |budget| {
        let (text, open_loops, called, unwritten) = Default::default();
        let shape = Shape::of(&machine);
        Writer {
            protocol,
            role,
            sources,
            machine: &machine,
            shape,
            text,
            depth: 0,
            budget,
            open_loops,
            called,
            unwritten,
        }
        .protocols()
    };
    write(Some(3 * size + 20))
        .or_else(|Tangled| write(None))
        .unwrap_or_default()
}

/// A message from the role's side, and what the role checks of it.
fn statement(protocol: &Protocol, role: RoleId, edge: EdgeId) -> String {
    let graph = &protocol.graph;
    let letter = graph.letter(edge);
    let fields: Vec<String> = graph[edge].fields.iter().map(field).collect();
    let direction = if letter.from == role { "to" } else { "from" };
    let mut text = format!(
        "{}({}) {direction} {};",
        letter.label,
        fields.join(", "),
        graph.role_name(letter.peer(role))
    );
    let mut checks: Vec<&str> = (protocol.lowering.effects(edge, role).iter())
        .flat_map(|effects| {
            effects
                .bounds
                .iter()
                .map(|bound| &bound.clause)
                .chain(effects.guards.iter().map(|guard| &guard.clause))
        })
        .map(|clause| clause.text.as_str())
        .collect();
    checks.dedup();
    let expiry = protocol.lowering.expiry.as_ref();
    let assignments =
        (protocol.lowering.effects(edge, role).into_iter()).flat_map(|it| &it.assignments);
    let lifetimes = assignments.filter(|it| expiry.is_some_and(|e| e.limit == Expr::Slot(it.slot)));
    checks.extend(lifetimes.map(|it| it.clause.text.as_str()));
    if !checks.is_empty() {
        text += &format!("  // checks {}", checks.join("; "));
    }
    text
}

fn field(field: &Field) -> String {
    let secret = if field.secret { "secret " } else { "" };
    match field
        .name
        .strip_prefix('_')
        .is_some_and(|position| position.parse::<u32>().is_ok())
    {
        true => format!("{secret}{}", field.ty),
        false => format!("{secret}{}: {}", field.name, field.ty),
    }
}

impl Writer<'_> {
    fn graph(&self) -> &Graph {
        &self.protocol.graph
    }

    fn line(&mut self, text: &str) {
        self.depth -= usize::from(text.starts_with('}'));
        self.text += &format!("{:1$}{text}\n", "", 2 * self.depth);
        self.depth += usize::from(text.ends_with(" {") && !text.contains("//"));
    }

    fn protocols(mut self) -> Result<String, Tangled> {
        let roles: Vec<&str> = self.protocol.roles().map(|(_, name)| name).collect();
        let header = format!(
            "at {}(role {}) {{",
            self.graph().role_name(self.role),
            roles.join(", role ")
        );
        let name = &self.protocol.name;
        self.line(&format!("local protocol {name} {header}"));
        for entry in &self.machine.anytime {
            self.regions(&[*entry])?;
        }
        self.sequence(self.machine.initial, None)?;
        self.line("}");
        while let Some(state) = self.unwritten.pop_first() {
            self.line("");
            self.line(&format!("aux local protocol {name}{} {header}", state.0));
            if let Some(next) = self.state(state)? {
                self.sequence(next, None)?;
            }
            self.line("}");
        }
        Ok(self.text)
    }

    /// Writes from `first` on, up to `until` or the end.
    fn sequence(&mut self, first: StateId, until: Option<StateId>) -> Result<(), Tangled> {
        let outer_loops = self.open_loops.len();
        let mut next = Some(first);
        while let Some(state) = next.filter(|state| Some(*state) != until) {
            let is_deep = self.depth >= MAX_NESTING / 2;
            let is_loop = self.shape.is_loop[state.index()];
            let is_shared = is_loop || self.shape.arrivals[state.index()] > 1;
            match self.budget {
                None if is_deep || (is_shared && !self.machine[state].transitions.is_empty()) => {
                    self.call(state);
                    break;
                }
                Some(0) => return Err(Tangled),
                Some(_) if is_deep => return Err(Tangled),
                Some(_) if is_loop => {
                    if let Some(depth) = self.open_loops.iter().position(|open| *open == state) {
                        self.line(&format!("continue L{};", depth + 1));
                        break;
                    }
                    self.open_loops.push(state);
                    self.line(&format!("rec L{} {{", self.open_loops.len()));
                }
                _ => {}
            }
            next = self.state(state)?;
        }
        while self.open_loops.len() > outer_loops {
            self.open_loops.pop();
            self.line("}");
        }
        Ok(())
    }

    fn call(&mut self, state: StateId) {
        let roles: Vec<&str> = self.protocol.roles().map(|(_, name)| name).collect();
        self.line(&format!(
            "do {}{}({});",
            self.protocol.name,
            state.0,
            roles.join(", ")
        ));
        self.unwritten
            .extend(self.called.insert(state).then_some(state));
    }

    /// Writes one state, and gives the one that follows it in the same block.
    fn state(&mut self, id: StateId) -> Result<Option<StateId>, Tangled> {
        let state = &self.machine[id];
        if !state.forks.is_empty() {
            self.regions(&state.forks)?;
        }
        state
            .starts
            .iter()
            .try_for_each(|entry| self.regions(&[*entry]))?;
        match (&state.transitions[..], state.is_final) {
            ([], true) => {}
            ([], false) => self.line("// The others go on for ever."),
            ([only], false) => {
                self.message(only);
                return Ok(Some(only.to));
            }
            (branches, may_end) => {
                let senders: BTreeSet<RoleId> = branches
                    .iter()
                    .map(|next| self.graph()[next.letter].from)
                    .collect();
                let senders: Vec<&str> = senders
                    .into_iter()
                    .map(|role| self.graph().role_name(role))
                    .collect();
                let mut opening = format!("choice at {} {{", senders.join(", "));
                let rejoin = self.budget.and(self.shape.rejoins_at[id.index()]);
                for branch in branches {
                    self.line(&std::mem::replace(&mut opening, "} or {".to_owned()));
                    self.message(branch);
                    self.sequence(branch.to, rejoin)?;
                }
                if may_end {
                    self.line("} or {");
                    self.line("// The end.");
                }
                self.line("}");
                return Ok(rejoin);
            }
        }
        Ok(None)
    }

    fn message(&mut self, transition: &Transition) {
        self.budget = self.budget.map(|left| left.saturating_sub(1));
        self.line(&statement(self.protocol, self.role, transition.edges[0]));
    }

    fn regions(&mut self, entries: &[StateId]) -> Result<(), Tangled> {
        for (index, entry) in entries.iter().enumerate() {
            let keyword = self
                .sources
                .text(self.graph()[self.machine[*entry].region].span);
            self.line(&format!(
                "{} {{",
                if index == 0 { keyword } else { "} and" }
            ));
            self.sequence(*entry, None)?;
        }
        self.line("}");
        Ok(())
    }
}
