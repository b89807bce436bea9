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

    /// Whether the message would be judged in a session that this edition has already.
    pub async fn owns(&self, session: &Arc<str>, message: MessageId) -> bool {
        let key = Key::Named(session.clone());
        let Some(replica) = self.replica() else {
            return (self.0).transact(|state| state.table.owns(self.edition(), &key, message));
        };
        let (edition, asked) = (self.edition().clone(), key.clone());
        let question = Box::new(move |table: &mut Table| table.owns(&edition, &asked, message));
        let answer = replica.ask(key, self.mode(message) == Mode::Enforce, question);
        Box::pin(answer).await.unwrap_or(false)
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
    pub fn upgrade(&self, edition: Arc<Edition>) -> Result<Engine, OpenError> {
        self.replica().inspect(|it| it.upgrade(edition.clone()));
        self.0.transact(|state| {
            let table = &mut state.table;
            let is_new = table.editions.current().id != edition.id;
            table.upgrade(edition.clone()).map_err(OpenError::Store)?;
            if is_new {
                table.adopt_until = table.now().after(self.0.settings.adopt);
            }
            Ok(Engine::of(self.0.shared.clone(), edition))
        })
    }
}
