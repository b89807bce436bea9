//! Upgrades, and the handles by which transports reach each edition.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use sessc_ir::Ir;
use sessc_ir::monitor::MessageId;

use super::{Engine, Shared};
use crate::sessions::{Edition, Key, Mode, OpenError, Settings, StateLocation, Table, shared};

/// What all editions share, as one of them sees it.
pub(super) struct View {
    pub shared: Arc<Shared>,
    pub edition: Arc<Edition>,
}

impl Deref for View {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

/// An edition that can be the current one.
pub(super) fn checked(ir: Arc<Ir>, settings: &Settings) -> Result<Arc<Edition>, OpenError> {
    let is_label = |name: &String| ir.monitor.messages.iter().any(|it| it.label == *name);
    if let Some((label, _)) = (settings.label_modes.iter()).find(|(name, _)| !is_label(name)) {
        return Err(OpenError::UnknownLabel(label.clone()));
    }
    let edition = Edition::new(ir, settings);
    if matches!(settings.state, StateLocation::Shared(_)) {
        shared::check_edition(&edition, settings)?;
    }
    Ok(edition)
}

impl Engine {
    pub(super) fn of(shared: Arc<Shared>, edition: Arc<Edition>) -> Engine {
        Engine(Arc::new(View { shared, edition }))
    }

    /// The edition that numbers this handle's messages, and that its sessions begin under.
    pub fn edition(&self) -> &Arc<Edition> {
        &self.0.edition
    }

    /// A handle for the current edition, and then one for each other that has sessions.
    pub fn editions(&self) -> Vec<Engine> {
        let all = match self.replica() {
            Some(replica) => replica.editions(),
            None => self.0.lock().table.editions.all().cloned().collect(),
        };
        let handle = |edition| Engine::of(self.0.shared.clone(), edition);
        all.into_iter().map(handle).collect()
    }

    /// A handle for the session's edition, which for a new session is the current one.
    pub fn for_session(&self, session: &Arc<str>) -> Engine {
        let table = &self.0.lock().table;
        let edition = table.edition_of(&Key::Named(session.clone()));
        let edition = edition.unwrap_or(table.editions.current());
        Engine::of(self.0.shared.clone(), edition.clone())
    }

    pub(crate) fn count_reload(&self, succeeded: bool) {
        let counters = &mut self.0.lock().counters;
        *match succeeded {
            true => &mut counters.reloads,
            false => &mut counters.failed_reloads,
        } += 1;
    }

    /// It changes whenever [`Engine::editions`] does.
    pub fn revision(&self) -> u64 {
        self.0.revision.load(Ordering::Acquire)
    }

    /// Whether the message would be judged in a session that this edition has already. If a shared
    /// store does not say, the answer is the one under which no step is missed in silence.
    pub async fn owns(&self, session: &Arc<str>, message: MessageId) -> bool {
        let key = Key::Named(session.clone());
        let Some(replica) = self.replica() else {
            return (self.0).transact(|state| state.table.owns(self.edition(), &key, message));
        };
        let (edition, asked) = (self.edition().clone(), key.clone());
        let owns = move |table: &mut Table| table.owns(&edition, &asked, message);
        let is_enforced = self.mode(message) == Mode::Enforce;
        let answer = replica.ask(key.clone(), is_enforced, Box::new(owns.clone()));
        let answer = Box::pin(answer).await;
        if answer.is_none() && !is_enforced {
            let give_up = move |table: &mut Table, key: &Key| {
                if owns(table) {
                    table.give_up(key, "the session store did not answer in time");
                }
            };
            replica.change(key.clone(), Box::new(move |table| give_up(table, &key)));
        }
        // This edition then refuses it for want of the store, where another might let it pass.
        answer.unwrap_or(is_enforced)
    }

    /// The IR's edition, if this proxy can change to it while it runs.
    pub fn next_edition(&self, ir: Arc<Ir>) -> Result<Arc<Edition>, OpenError> {
        let edition = checked(ir, &self.0.settings)?;
        let first = self.edition();
        if let Some(need) = edition.needs_beyond(first) {
            return Err(OpenError::NeedsRestart(format!("needs {need}")));
        }
        if let Some(need) = first.needs_beyond(&edition) {
            return Err(OpenError::NeedsRestart(format!("no longer needs {need}")));
        }
        Ok(edition)
    }

    /// Makes the edition the current one, and gives its handle. On an error, nothing has changed.
    /// A replica blocks for a moment, while the others learn the edition.
    /// `has_unbound` says whether any call has passed unbound.
    pub fn upgrade(&self, edition: Arc<Edition>, has_unbound: bool) -> Result<Engine, OpenError> {
        self.replica().inspect(|it| it.upgrade(edition.clone()));
        self.0.transact(|state| {
            let table = &mut state.table;
            let former = table.editions.current().clone();
            table.upgrade(edition.clone()).map_err(OpenError::Store)?;
            if former.id != edition.id {
                let adopt = self.0.settings.adopt;
                table.adopt_until = table.now().after(adopt);
                if has_unbound && adopt.is_zero() {
                    table.await_stragglers(&former);
                }
            }
            Ok(Engine::of(self.0.shared.clone(), edition))
        })
    }
}
