//! Keeps each session under the edition that it began with.

use std::io;
use std::sync::Arc;

use sessc_ir::monitor::{Message, MessageId, Monitor};
use sessc_ir::session::{Arrival, Phase, Session};

use super::{Key, Table};
use crate::sessions::Edition;
use crate::sessions::stragglers::Stragglers;

impl Table {
    /// Lets new sessions begin under this edition. On an error, nothing has changed.
    pub fn upgrade(&mut self, edition: Arc<Edition>) -> io::Result<()> {
        if edition.intake.keeps_secrets {
            self.seal_store()?;
        }
        // Those of the same meaning get today's line numbers.
        for (_, tracked) in (self.sessions.iter_mut()).filter(|(_, it)| it.edition.id == edition.id)
        {
            tracked.edition = edition.clone();
        }
        self.editions.make_current(edition, self.sessions.len());
        Ok(())
    }

    /// Call it after a change from `former`, under which calls have passed unbound.
    pub fn await_stragglers(&mut self, former: &Arc<Edition>) {
        let none = Stragglers::default();
        let all = (self.stragglers().unwrap_or(&none)).with(former, self.editions.current());
        self.stragglers = Some((all.into(), self.now.after(self.retention.idle)));
    }

    pub(super) fn may_straggle(&self, edition: &Edition, arrival: &Arrival) -> bool {
        (self.stragglers()).is_some_and(|it| it.may_send(edition, arrival.message))
            && arrival.call.is_some()
    }

    fn stragglers(&self) -> Option<&Stragglers> {
        let (stragglers, until) = self.stragglers.as_ref()?;
        (self.now < *until).then_some(stragglers)
    }

    pub fn edition_of(&self, key: &Key) -> Option<&Arc<Edition>> {
        Some(&self.sessions.get(self.slot_of(key)?)?.edition)
    }

    /// The session, if this edition's numbers mean anything in it.
    pub fn session_under(&self, edition: &Edition, key: &Key) -> Option<&Session> {
        let tracked = self.sessions.get(self.slot_of(key)?)?;
        (tracked.edition.id == edition.id).then(|| &*tracked.session)
    }

    /// Whether this edition's message would be judged in a session that the edition has already.
    pub fn owns(&self, edition: &Edition, key: &Key, message: MessageId) -> bool {
        let (opens, _) = edition.opening(message);
        (self.slot_of(key))
            .is_some_and(|slot| !self.is_foreign(slot, edition) && self.joins(slot, opens))
    }

    pub(super) fn is_foreign(&self, slot: usize, edition: &Edition) -> bool {
        (self.sessions.get(slot)).is_some_and(|tracked| tracked.edition.id != edition.id)
    }

    /// For a message that the edition of its session did not read. If that edition has no such
    /// message, this is unbound traffic to it. Otherwise the session has missed a step.
    pub(super) fn pass_by(&mut self, slot: usize, key: &Key, reader: &Edition, id: MessageId) {
        fn name<'a>(monitor: &'a Monitor, it: &'a Message) -> [&'a str; 3] {
            let (from, to) = (monitor.role_name(it.from), monitor.role_name(it.to));
            [&it.label, from, to]
        }
        let reader = &reader.ir.monitor;
        let (Some(tracked), Some(message)) = (self.sessions.get(slot), reader.message(id)) else {
            return;
        };
        let own = &tracked.edition.ir.monitor;
        let is_missed = (own.messages.iter()).any(|it| name(own, it) == name(reader, message));
        if is_missed && self.phase(slot) != Some(Phase::Ended) {
            let reason =
                "a message came in a form that the session's version of the protocol does not read";
            self.give_up(key, reason);
        }
    }

    /// Stops following the sessions whose calls this proxy is not set up to see.
    pub(super) fn drop_unserved_editions(&mut self) {
        let current = self.editions.current().clone();
        for edition in self.editions.all().cloned().collect::<Vec<_>>() {
            let Some(need) = edition.needs_beyond(&current) else {
                continue;
            };
            let own = (self.sessions.iter()).filter(|(_, it)| it.edition.id == edition.id);
            let keys: Vec<_> = own.map(|(_, tracked)| tracked.key.clone()).collect();
            log!(
                "stored sessions go unchecked, since their version of the protocol needs {need}: {}",
                keys.len()
            );
            for key in keys {
                let session = self.given_up_under(&current, &key);
                self.insert(&current, key, session, self.now);
            }
        }
    }
}
