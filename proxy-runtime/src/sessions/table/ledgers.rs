//! What the session wire keeps with a session, which the table stores and does not read.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use sessc_ir::Time;
use sessc_ir::monitor::SlotKind;
use sessc_ir::session::{Phase, Session, Verdict};

use super::{Attachment, Key, Table, Tracked};
use crate::sessions::Edition;
use crate::sessions::store::Change;

impl Table {
    pub fn ledger(&self, name: &Arc<str>) -> Option<&Attachment> {
        let slot = self.slot_of(&Key::Named(name.clone()))?;
        self.sessions.get(slot)?.ledger.as_deref()
    }

    pub fn with_ledgers(&self) -> impl Iterator<Item = (&Arc<str>, &Edition, Cow<'_, Session>)> {
        let kept = (self.sessions.iter()).filter(|(_, tracked)| tracked.ledger.is_some());
        kept.filter_map(|(_, it)| Some((it.key.name()?, &*it.edition, it.session.peek())))
    }

    /// Starts the session if need be, since even a refusal must be remembered.
    pub fn keep_ledger(&mut self, name: Arc<str>, ledger: Attachment) -> io::Result<Verdict> {
        let change = Change::Ledger(Key::Named(name.clone()), Cow::Borrowed(&ledger));
        self.keep(&self.editions.current().clone(), name, &change, |tracked| {
            tracked.ledger = Some(ledger.clone().into());
        })
    }

    /// The phase that says how long the session is kept.
    pub(super) fn standing(&self, slot: usize) -> Option<Phase> {
        let phase = self.phase(slot)?;
        Some(match (&self.sessions.get(slot)?.ledger, phase) {
            (Some(ledger), _) if !ledger.at_rest => Phase::Open,
            (Some(_), Phase::Blank) => Phase::Ended,
            _ => phase,
        })
    }

    /// No deadline runs in a session that is only there for its ledger.
    pub(super) fn next_timer(&self, slot: usize) -> Option<Time> {
        let tracked = self.sessions.get(slot)?;
        let timer = tracked.session.next_timer(&tracked.edition.ir.monitor);
        timer.filter(|_| !self.has_only_ledger(slot))
    }

    /// Starts such a session's clocks anew, for what may be its first message.
    pub(super) fn restart_if_only_ledger(&mut self, slot: usize) {
        if self.has_only_ledger(slot)
            && let Some(Tracked {
                edition,
                session,
                segment,
                ..
            }) = self.sessions.get_mut(slot)
            && (edition.ir.monitor.slots.iter()).any(|it| matches!(it.kind, SlotKind::Clock { .. }))
        {
            *session = Session::start(&edition.ir.monitor, self.now).into();
            *segment = 0;
        }
    }

    pub(super) fn has_only_ledger(&self, slot: usize) -> bool {
        (self.sessions.get(slot)).is_some_and(|tracked| tracked.ledger.is_some())
            && self.phase(slot) == Some(Phase::Blank)
    }
}
