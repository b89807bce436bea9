//! Tells whoever waits on a session that it has been aborted.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sessc_ir::monitor::{MessageId, Monitor, OnViolation, RoleId, ViolationKind};
use sessc_ir::session::{CallId, Mode, Violation};
use tokio::sync::{mpsc, oneshot};

use super::Engine;
use crate::sessions::table::Aborted;
use crate::sessions::{Key, Refusal};
use crate::trace::Line;

/// A reason from a peer is cut to this many characters.
const MAX_REASON: usize = 1024;

/// Why a session is over, as proxies tell each other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abort {
    /// A role's name.
    pub blame: String,
    pub reason: String,
}

pub(crate) type Announcement = (Arc<str>, Abort, Refusal);

pub(super) struct Aborts {
    /// None where the role has no message that aborts, so that no call pays for the watch.
    calls: Option<HashMap<CallId, oneshot::Sender<Refusal>>>,
    listeners: Vec<mpsc::UnboundedSender<Announcement>>,
}

impl Abort {
    pub(crate) fn violation(&self, monitor: &Monitor) -> Option<Box<Violation>> {
        let blame = monitor.roles.iter().position(|role| *role == self.blame)?;
        Some(Box::new(Violation {
            kind: ViolationKind::Order,
            blame: RoleId(blame as u32),
            message: MessageId::default(),
            expected: Vec::new(),
            source: "at a peer's proxy".into(),
            reason: self.reason.chars().take(MAX_REASON).collect(),
            consequence: OnViolation::Abort,
        }))
    }
}

impl Aborts {
    pub fn new(monitor: &Monitor) -> Aborts {
        let aborts = (monitor.messages.iter()).any(|m| m.on_violation == OnViolation::Abort);
        Aborts {
            calls: aborts.then(HashMap::new),
            listeners: Vec::new(),
        }
    }

    pub fn watch(&mut self, call: CallId) -> Option<oneshot::Receiver<Refusal>> {
        let calls = self.calls.as_mut()?;
        let (tell, told) = oneshot::channel();
        calls.insert(call, tell);
        Some(told)
    }

    pub fn unwatch(&mut self, call: CallId) -> Option<oneshot::Sender<Refusal>> {
        self.calls.as_mut()?.remove(&call)
    }

    pub fn announce(&mut self, monitor: &Monitor, aborted: Aborted) {
        let Aborted {
            key,
            calls,
            cause,
            refusal,
        } = aborted;
        let refusal = Refusal::Violation(refusal.into());
        for tell in calls.into_iter().filter_map(|call| self.unwatch(call)) {
            let _ = tell.send(refusal.clone());
        }
        if let Key::Named(session) = key {
            let abort = Abort {
                blame: monitor.role_name(cause.blame).into(),
                reason: cause.reason,
            };
            for listener in &self.listeners {
                let _ = listener.send((session.clone(), abort.clone(), refusal.clone()));
            }
        }
    }
}

impl Engine {
    /// Ends a session that a peer has aborted. A proxy that only observes ends none.
    pub fn abort(&self, session: Arc<str>, abort: &Abort) {
        let cause = abort.violation(&self.0.ir.monitor);
        if let Some(cause) = cause.filter(|_| self.0.modes.contains(&Mode::Enforce)) {
            self.0.transact(|state| {
                state.trace(|at| Line::aborted(session.clone(), at, abort));
                state.table.abort_for_peer(&Key::Named(session), cause);
            });
        }
    }

    /// Tells the listeners of every aborted session that has a ledger, since a crash may have come
    /// before they had heard.
    pub(crate) fn announce_aborts_again(&self) {
        let state = self.0.lock();
        for (name, session) in state.table.with_ledgers() {
            let Some(refusal) = session.aborted() else {
                continue;
            };
            let cause = refusal.reason.split_once(" is to blame: ");
            let abort = Abort {
                blame: self.role_name(refusal.blame).into(),
                reason: cause.map_or(&*refusal.reason, |(_, cause)| cause).into(),
            };
            for listener in &state.aborts.listeners {
                let refusal = Refusal::Violation(refusal.clone().into());
                let _ = listener.send((name.clone(), abort.clone(), refusal));
            }
        }
    }

    pub fn role_name(&self, role: RoleId) -> &str {
        self.0.ir.monitor.role_name(role)
    }

    pub(crate) fn listen_for_aborts(&self) -> mpsc::UnboundedReceiver<Announcement> {
        let (listener, announcements) = mpsc::unbounded_channel();
        self.0.lock().aborts.listeners.push(listener);
        announcements
    }
}
