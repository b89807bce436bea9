//! Checks a monitor that came from outside the compiler.

use super::{Bound, Carriage, Edge, MessageId, Monitor, SlotId, SlotKind, State, StateId};
use crate::expr::Expr;
use crate::session::MAX_OVERLAP;
use crate::types::Type;

const MAX_REGION_DEPTH: usize = 128;

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Monitor {
    pub(crate) fn validate(&self) -> Result<(), String> {
        let is_role = |role: super::RoleId| role.index() < self.roles.len();
        require(is_role(self.role), || "its role does not exist".into())?;
        for message in &self.messages {
            let ends = [message.from, message.to];
            let joins_two = ends.into_iter().all(is_role) && message.from != message.to;
            require(joins_two && ends.contains(&self.role), || {
                format!("`{}` does not join this role to another", message.label)
            })?;
            if let Carriage::Reply { to } = &message.carriage {
                to.iter().try_for_each(|id| self.check_message(*id))?;
            }
            self.check_expiry(message.skew.as_ref().and_then(|it| it.expiry.as_ref()))?;
        }
        for slot in &self.slots {
            if let SlotKind::Value { ty, limit, .. } = &slot.kind {
                let grows = matches!(ty, Type::List(_) | Type::Map(..));
                require(!grows || limit.is_some(), || {
                    format!("the collection `{}` has no limit", slot.name)
                })?;
            }
        }
        for id in self.anytime.iter().chain([&self.initial]) {
            self.check_state(*id)?;
        }
        (self.states.iter()).try_for_each(|state| self.check_contents(state))?;
        let mut sizes = vec![None; self.states.len()];
        (0..self.states.len() as u32)
            .try_for_each(|id| self.region_size(StateId(id), 0, &mut sizes).map(drop))
    }

    /// Counts the regions that can begin at a state with no message between, and their depth.
    /// The step function visits them all, by recursion.
    fn region_size(
        &self,
        id: StateId,
        depth: usize,
        sizes: &mut [Option<(usize, usize)>],
    ) -> Result<(usize, usize), String> {
        if let Some(Some(known)) = sizes.get(id.index()) {
            return Ok(*known);
        }
        let too_deep = || format!("regions nest more than {MAX_REGION_DEPTH} deep");
        require(depth <= MAX_REGION_DEPTH, too_deep)?;
        let (mut count, mut height) = (1, 0);
        let state = self.state(id).into_iter();
        for first in state.flat_map(|state| state.starts.iter().chain(&state.forks)) {
            let (inner_count, inner_height) = self.region_size(*first, depth + 1, sizes)?;
            count += inner_count;
            height = height.max(inner_height + 1);
        }
        require(height <= MAX_REGION_DEPTH, too_deep)?;
        require(count <= MAX_OVERLAP, || {
            format!("more than {MAX_OVERLAP} regions begin at one state")
        })?;
        if let Some(size) = sizes.get_mut(id.index()) {
            *size = Some((count, height));
        }
        Ok((count, height))
    }

    fn check_state(&self, id: StateId) -> Result<(), String> {
        require(self.state(id).is_some(), || {
            format!("there is no state {}", id.0)
        })
    }

    fn check_message(&self, id: MessageId) -> Result<(), String> {
        require(self.message(id).is_some(), || {
            format!("there is no message {}", id.0)
        })
    }

    fn check_slot(&self, id: SlotId, clock: bool) -> Result<(), String> {
        let slot = self.slots.get(id.index());
        let fits = slot.is_some_and(|slot| matches!(slot.kind, SlotKind::Clock { .. }) == clock);
        let kind = if clock { "clock" } else { "value" };
        require(fits, || format!("slot {} is not a {kind}", id.0))
    }

    fn check_contents(&self, state: &State) -> Result<(), String> {
        for id in state.starts.iter().chain(&state.forks) {
            self.check_state(*id)?;
        }
        for id in state.waiting.iter().chain(&state.overtaking) {
            self.check_message(*id)?;
        }
        self.check_expiry(state.expiry.as_ref())?;
        (state.edges.iter()).try_for_each(|edge| self.check_edge(edge))
    }

    fn check_expiry(&self, expiry: Option<&Bound>) -> Result<(), String> {
        expiry.map_or(Ok(()), |Bound { clock, limit, .. }| {
            self.check_slot(*clock, true)?;
            self.check_reads(limit, 0)
        })
    }

    fn check_edge(&self, edge: &Edge) -> Result<(), String> {
        self.check_state(edge.to)?;
        self.check_message(edge.message)?;
        for clock in edge.bounds.iter().map(|b| &b.clock).chain(&edge.resets) {
            self.check_slot(*clock, true)?;
        }
        for assignment in &edge.assignments {
            self.check_slot(assignment.slot, false)?;
        }
        for slot in &edge.forgets {
            require(slot.index() < self.slots.len(), || {
                format!("there is no slot {}", slot.0)
            })?;
        }
        let fields = self.message(edge.message).map_or(0, |m| m.fields.len());
        (edge.expressions()).try_for_each(|expr| self.check_reads(expr, fields))
    }

    fn check_reads(&self, expr: &Expr, fields: usize) -> Result<(), String> {
        let mut outcome = Ok(());
        expr.walk(&mut |part| match part {
            Expr::Input(index) if *index as usize >= fields => {
                outcome = Err(format!("an expression reads the missing field {index}"));
            }
            Expr::Slot(slot) if outcome.is_ok() => outcome = self.check_slot(*slot, false),
            _ => {}
        });
        outcome
    }
}
