//! Tells whoever waits on a session that it has been aborted.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sessc_ir::monitor::{MessageId, Monitor, OnViolation, RoleId, ViolationKind};
use sessc_ir::session::{CallId, Violation};
use tokio::sync::{mpsc, oneshot};

use super::Engine;
use crate::sessions::table::Aborted;
use crate::sessions::{EditionId, Key, Refusal, Table};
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

#[derive(Default)]
pub(super) struct Aborts {
    /// Only those of editions that abort, so that no other call pays for the watch.
    calls: HashMap<CallId, oneshot::Sender<Refusal>>,
    /// Each hears of the sessions of one edition.
    listeners: Vec<(EditionId, mpsc::UnboundedSender<Announcement>)>,
}

impl Abort {
    pub(crate) fn violation(&self, monitor: &Monitor) -> Option<Box<Violation>> {
        Some(Box::new(Violation {
            kind: ViolationKind::Order,
            blame: monitor.role_named(&self.blame)?,
            message: MessageId::default(),
            expected: Vec::new(),
            source: "at a peer's proxy".into(),
            reason: self.reason.chars().take(MAX_REASON).collect(),
            consequence: OnViolation::Abort,
        }))
    }
}

impl Aborts {
    pub fn watch(&mut self, call: CallId) -> oneshot::Receiver<Refusal> {
        let (tell, told) = oneshot::channel();
        self.calls.insert(call, tell);
        told
    }

    pub fn unwatch(&mut self, call: CallId) -> Option<oneshot::Sender<Refusal>> {
        match self.calls.is_empty() {
            true => None,
            false => self.calls.remove(&call),
        }
    }

    fn tell(&self, edition: EditionId, announcement: &Announcement) {
        for (_, listener) in self.listeners.iter().filter(|(own, _)| *own == edition) {
            let _ = listener.send(announcement.clone());
        }
    }

    pub fn announce(&mut self, aborted: Aborted) {
        let Aborted {
            key,
            edition,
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
                blame: edition.ir.monitor.role_name(cause.blame).into(),
                reason: cause.reason,
            };
            self.tell(edition.id, &(session, abort, refusal));
        }
    }
}

impl Engine {
    /// Ends a session that a peer has aborted. A proxy that only observes ends none.
    pub fn abort(&self, session: Arc<str>, abort: &Abort) {
        let (key, reader) = (Key::Named(session.clone()), self.edition().clone());
        let told = abort.clone();
        let cause_in = move |table: &Table, key: &Key| {
            let edition = table.edition_of(key).unwrap_or(&reader);
            (told.violation(&edition.ir.monitor)).filter(|_| edition.enforces())
        };
        if let Some(replica) = self.replica() {
            let change = Box::new(move |table: &mut Table| {
                if let Some(cause) = cause_in(table, &key) {
                    table.abort_for_peer(&key, cause);
                }
            });
            return replica.change(Key::Named(session), change);
        }
        self.0.transact(|state| {
            if let Some(cause) = cause_in(&state.table, &key) {
                state.trace(|at| Line::aborted(session, at, abort));
                state.table.abort_for_peer(&key, cause);
            }
        });
    }

    /// The call no longer waits to hear of an abort.
    pub(in crate::sessions) fn unwatch(&self, call: CallId) {
        if self.edition().aborts {
            self.0.lock().aborts.unwatch(call);
        }
    }

    /// Tells the listeners of every aborted session that has a ledger, since a crash may have come
    /// before they had heard.
    pub(crate) fn announce_aborts_again(&self) {
        let state = self.0.lock();
        for (name, edition, session) in state.table.with_ledgers() {
            let Some(refusal) = session.aborted() else {
                continue;
            };
            let cause = refusal.reason.split_once(" is to blame: ");
            let abort = Abort {
                blame: edition.ir.monitor.role_name(refusal.blame).into(),
                reason: cause.map_or(&*refusal.reason, |(_, cause)| cause).into(),
            };
            let refusal = Refusal::Violation(refusal.clone().into());
            state
                .aborts
                .tell(edition.id, &(name.clone(), abort, refusal));
        }
    }

    pub fn role_name(&self, role: RoleId) -> &str {
        self.edition().ir.monitor.role_name(role)
    }

    pub(crate) fn listen_for_aborts(&self) -> mpsc::UnboundedReceiver<Announcement> {
        let (listener, announcements) = mpsc::unbounded_channel();
        let listeners = &mut self.0.lock().aborts.listeners;
        listeners.retain(|(_, listener)| !listener.is_closed());
        listeners.push((self.edition().id, listener));
        announcements
    }
}
