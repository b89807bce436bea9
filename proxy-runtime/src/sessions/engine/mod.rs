//! The table of a running proxy: behind a lock, on the real clock, with its records and its trace.

mod aborts;
mod clock;
mod denials;
mod echoes;
mod editions;
mod judging;
mod opening;
mod preparing;
mod sharing;
mod translating;
mod upkeep;
mod watching;

use std::collections::HashMap;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use sessc_ir::Time;
use sessc_ir::monitor::MessageId;
use sessc_ir::session::{CallId, Mode};

use super::call::{Decision, Release};
use super::history::History;
use super::shared::Replica;
use super::store::Store;
use super::{Counters, Digester, Key, Refusal, Settings, Table};
use crate::records::Records;
use crate::trace::{Line, Recorder};
pub use aborts::Abort;
use aborts::Aborts;
use clock::Clock;
pub(super) use echoes::Echoes;
use editions::View;
use preparing::Prepared;

/// A handle on the sessions, for the messages of one edition.
#[derive(Clone)]
pub struct Engine(Arc<View>);

struct Shared {
    settings: Settings,
    revision: Arc<AtomicU64>,
    digester: Digester,
    traces: bool,
    record_values: bool,
    records: Records,
    clock: Clock,
    state: Mutex<State>,
    /// Set if the sessions are in a shared store.
    replica: OnceLock<Replica>,
    /// Wakes the timer thread when a timer is armed before the moment that it sleeps until.
    alarm: Condvar,
}

struct State {
    table: Table,
    recorder: Option<Recorder>,
    /// Calls whose request or reply is held.
    waiting: HashMap<CallId, Release>,
    aborts: Aborts,
    counters: Counters,
    history: Option<History>,
    last_call: u64,
    sleeps_until: Time,
    store_failing: bool,
    stopped: bool,
}

impl Engine {
    pub fn mode(&self, message: MessageId) -> Mode {
        self.edition().mode(message)
    }

    pub fn counters(&self) -> Counters {
        let state = self.0.lock();
        let shared = self.replica().map_or(0, Replica::session_count);
        Counters {
            sessions: (state.table.session_count() + shared) as u64,
            open_sessions: (state.table.open_count() + shared) as u64,
            older_sessions: state.table.editions.sessions_of_others() as u64,
            lost_records: self.0.records.lost(),
            ..state.counters.clone()
        }
    }

    /// Ends a session whose key cannot come again, such as that of a closed connection.
    pub fn close(&self, session: Arc<str>) {
        let line = |at| Line::closed(session.clone(), at);
        self.change(session.clone(), line, |table, key| table.close(key));
    }

    /// Lets the rest of a session pass unchecked, as when it is no longer in clear.
    pub fn give_up(&self, session: Arc<str>, reason: &str) {
        let line = |at| Line::given_up(session.clone(), at, reason);
        let reason = reason.to_owned();
        self.change(session.clone(), line, move |table, key| {
            table.give_up(key, &reason)
        });
    }

    /// Changes a session, wherever it is kept.
    fn change(
        &self,
        session: Arc<str>,
        line: impl FnOnce(Time) -> Line<'static>,
        change: impl Fn(&mut Table, &Key) + Send + 'static,
    ) {
        let key = Key::Named(session);
        match self.replica() {
            Some(replica) => replica.change(key.clone(), Box::new(move |it| change(it, &key))),
            None => self.0.transact(|state| {
                state.trace(line);
                change(&mut state.table, &key);
            }),
        }
    }

    /// Stops the timers, and writes out the store and the records.
    pub fn shut_down(&self) {
        self.replica().inspect(|replica| replica.stop());
        let flush = self.0.transact(|state| {
            state.trace(Line::time);
            state.stopped = true;
            state.waiting.clear();
            state.note_alive();
            state.table.store().map(|store| store.flush())
        });
        if let Some(Err(error)) = flush.map(|flush| flush.run()) {
            self.0.lock().note_store(Err(&error));
        }
        self.0.alarm.notify_all();
        self.0.records.flush();
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Brings the table up to the present, lets `act` change it, and carries out the effects.
    fn transact<T>(&self, act: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        state.table.advance(self.clock.now());
        let result = act(&mut state);
        self.carry_out(&mut state);
        if (state.table.next_wakeup()).is_some_and(|wakeup| wakeup < state.sleeps_until) {
            state.sleeps_until = state.table.now();
            self.alarm.notify_one();
        }
        result
    }

    fn carry_out(&self, state: &mut State) {
        // Stored first, since a released message goes on as soon as it is told.
        if let Some(written) = state.table.store().map(Store::write_queued) {
            state.note_store(written.as_ref().copied());
        }
        let effects = &mut state.table.effects;
        if let Some(history) = &mut state.history {
            history.note(state.table.editions.current(), effects);
        }
        effects.taken.clear();
        for record in effects.records.drain(..) {
            state.counters.count_record(&record);
            self.records.write(&record);
        }
        for aborted in effects.aborted.drain(..) {
            state.aborts.announce(aborted);
        }
        for (call, verdict) in effects.released.drain(..) {
            if let Some(release) = state.waiting.remove(&call) {
                state.counters.count_verdict(&verdict);
                let _ = release.send(Decision::of(verdict));
            }
        }
    }
}

impl State {
    fn trace(&mut self, line: impl FnOnce(Time) -> Line<'static>) {
        if let Some(recorder) = &mut self.recorder {
            recorder.write(&line(self.table.now()));
        }
    }

    fn note_alive(&mut self) {
        let now = self.table.now();
        if let Some(Err(error)) = self.table.store().map(|store| store.note_alive(now)) {
            self.note_store(Err(&error));
        }
    }

    fn store_refusal(&mut self, error: &io::Error) -> Refusal {
        self.note_store(Err(error));
        Refusal::Unavailable("the proxy cannot write its session store".into())
    }

    /// Counts each failure of the store, and logs only the first of a row.
    fn note_store(&mut self, result: Result<(), &io::Error>) {
        if let Err(error) = result {
            self.counters.store_errors += 1;
            if !self.store_failing {
                log!("the session store cannot be written: {error}");
            }
        }
        self.store_failing = result.is_err() || self.table.is_failing();
    }
}
