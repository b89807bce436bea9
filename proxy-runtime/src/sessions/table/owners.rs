//! Keeps each role of a session to the program that first played it.

use std::sync::Arc;

use sessc_ir::monitor::RoleId;
use sessc_ir::session::{Arrival, Event, Mode, Owner, Session, Verdict};

use super::{Key, Table};
use crate::identity::intrusion;
use crate::sessions::Edition;

impl Table {
    /// The verdict on a message whose role has another owner. It leaves no mark on the session.
    pub(super) fn deny(
        &mut self,
        edition: &Edition,
        key: &Key,
        arrival: &Arrival,
    ) -> Option<Verdict> {
        let (sender, monitor) = (arrival.sender.as_ref()?, &edition.ir.monitor);
        let role = monitor.role_name(monitor.message(arrival.message)?.from);
        if self.owner(key, role)? == *sender {
            return None;
        }
        let cause = intrusion(sender, role);
        self.report(edition, Some(key), |it| {
            it.denied(Some(arrival.message), cause.clone())
        });
        Some(match arrival.mode {
            Mode::Enforce => Verdict::Denied(cause),
            Mode::Observe => Verdict::Unchecked,
        })
    }

    /// For a message of the proxy's own role that a translator takes before the monitor sees it.
    /// With `starts`, the session begins here. The error says that the role has another owner.
    pub fn claim(
        &mut self,
        edition: &Arc<Edition>,
        name: Arc<str>,
        sender: Owner,
        starts: bool,
    ) -> Result<(), String> {
        let key = Key::Named(name);
        let monitor = &edition.ir.monitor;
        let role = monitor.role_name(monitor.role);
        match self.owner(&key, role) {
            Some(owner) if owner != sender => return Err(intrusion(&sender, role)),
            None if starts => {}
            _ => return Ok(()),
        }
        if let Ok(slot) = self.find_or_open(edition, &key)
            && !self.is_foreign(slot, edition)
        {
            self.step_regardless(slot, Event::Claimed(monitor.role, sender));
        }
        Ok(())
    }

    /// The session, no longer followed, with its owners as this edition numbers their roles.
    pub(super) fn given_up_under(&self, edition: &Edition, key: &Key) -> Session {
        let (monitor, mut session) = (&edition.ir.monitor, Session::unchecked(self.now));
        for (role, name) in (0..).map(RoleId).zip(&monitor.roles) {
            if let Some(owner) = self.owner(key, name) {
                session.step(monitor, Event::Claimed(role, owner), self.now);
            }
        }
        session
    }

    /// By the role's name, since another edition may number it otherwise.
    fn owner(&self, key: &Key, role: &str) -> Option<Owner> {
        let tracked = self.sessions.get(self.slot_of(key)?)?;
        let role = tracked.edition.ir.monitor.role_named(role)?;
        tracked.session.peek().owner(role).cloned()
    }
}
