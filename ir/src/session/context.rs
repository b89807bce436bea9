//! What every part of a step reads.

use serde::{Deserialize, Serialize};

use super::EdgeId;
use crate::Time;
use crate::monitor::{
    Bound, Carriage, Edge, MessageId, Monitor, RoleId, Skew, SlotId, SlotKind, State, StateId,
};

/// A time when the proxy was down, so that nobody could meet a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub from: Time,
    pub to: Time,
}

pub struct Context<'a> {
    pub monitor: &'a Monitor,
    pub outages: Vec<Outage>,
    pub now: Time,
}

/// Stands in for a state that is missing, which validation rules out.
static DEAD_END: State = State {
    edges: Vec::new(),
    is_final: false,
    starts: Vec::new(),
    forks: Vec::new(),
    waiting: Vec::new(),
    overtaking: Vec::new(),
    expiry: None,
};

impl<'a> Context<'a> {
    pub fn state(&self, id: StateId) -> &'a State {
        self.monitor.state(id).unwrap_or(&DEAD_END)
    }

    pub fn edge(&self, id: EdgeId) -> Option<&'a Edge> {
        self.state(id.state).edges.get(id.index as usize)
    }

    /// Sender and receiver.
    pub fn ends(&self, id: MessageId) -> (RoleId, RoleId) {
        (self.monitor.message(id)).map_or_else(Default::default, |m| (m.from, m.to))
    }

    pub fn sender(&self, id: MessageId) -> RoleId {
        self.ends(id).0
    }

    pub fn carriage(&self, id: MessageId) -> &'a Carriage {
        (self.monitor.message(id)).map_or(&Carriage::Unspecified, |m| &m.carriage)
    }

    pub fn skew(&self, id: MessageId) -> Option<&'a Skew> {
        self.monitor.message(id)?.skew.as_deref()
    }

    /// The expiry that the two ends of a message go by in a state.
    pub fn expiry(&self, state: StateId, id: MessageId) -> Option<&'a Bound> {
        let general = self.state(state).expiry.as_ref()?;
        let paired = self.skew(id).and_then(|skew| skew.expiry.as_ref());
        Some(paired.unwrap_or(general))
    }

    pub fn answers(&self, reply: MessageId, request: MessageId) -> bool {
        matches!(self.carriage(reply), Carriage::Reply { to } if to.contains(&request))
    }

    /// How far both bounds on this message are widened, in nanoseconds.
    pub fn slack(&self, id: MessageId) -> i128 {
        if self.sender(id) == self.monitor.role {
            0
        } else {
            self.monitor.tolerance.get()
        }
    }

    pub fn restarts_on_retry(&self, clock: SlotId) -> bool {
        let kind = self.monitor.slots.get(clock.index()).map(|slot| &slot.kind);
        matches!(kind, Some(SlotKind::Clock { restarts_on_retry }) if *restarts_on_retry)
    }

    pub fn was_down_at(&self, moment: Time) -> bool {
        (self.outages.iter()).any(|outage| outage.from <= moment && moment < outage.to)
    }
}
