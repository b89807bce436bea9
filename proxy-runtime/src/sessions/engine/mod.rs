//! The table of a running proxy: behind a lock, on the real clock, with its records and its trace.

mod aborts;
mod clock;
mod denials;
mod echoes;
mod editions;
mod preparing;
mod sharing;
mod translating;
mod upkeep;
mod watching;

use std::collections::HashMap;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use sessc_ir::monitor::MessageId;
use sessc_ir::session::{Arrival, CallId, Ending, Failure, Mode, Verdict};
use sessc_ir::{Ir, Time};
use tokio::sync::oneshot;

use super::call::{Decision, Judged, Release};
use super::history::History;
use super::shared::{self, Replica};
use super::store::{MIN_KEY_BYTES, Store, private_file, random_bytes};
use super::{
    Call, Counters, Digester, Key, OpenError, Refusal, Settings, Sighting, StateLocation, Table,
};
use crate::records::{RecordEvent, Records};
use crate::trace::{Line, Recorder, Start};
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
    pub fn open(ir: Arc<Ir>, settings: Settings, records: Records) -> Result<Engine, OpenError> {
        let edition = editions::checked(ir, &settings)?;
        let mut table = Table::new(edition.clone(), settings.retention());
        let mut clock = Clock::new();
        let (secret, down_since) = match &settings.state {
            StateLocation::Memory => {
                let secret = random_bytes::<MIN_KEY_BYTES>().map_err(OpenError::System)?;
                (secret.into(), None)
            }
            StateLocation::Shared(_) => (shared::read_secret(&settings)?, None),
            StateLocation::Directory(path) => {
                let key_file = settings.key_file.as_deref();
                let store = Store::open(path, key_file)?;
                let secret = store.secret().to_vec();
                let down_since = table.recover(store, &settings, || clock.now())?;
                (secret, Some(down_since))
            }
        };
        clock.skip_to(table.now());
        let now = clock.now();
        table.adopt_until = now.after(settings.adopt);
        table.tells_news = settings.history;
        let mut recorder = None;
        if let Some(path) = &settings.record {
            let file = private_file().append(true).open(path);
            let start = Start::new(&settings, down_since);
            let file = file.map_err(OpenError::at(path))?;
            recorder = Some(Recorder::start(file, start, table.now().max(now)));
        }
        let revision = table.editions.revision.clone();
        let state = State {
            table,
            recorder,
            waiting: HashMap::new(),
            aborts: Aborts::default(),
            counters: Counters::default(),
            history: settings.history.then(|| History::new(edition.clone())),
            // From the time, so that calls differ from those of earlier starts in the same trace.
            last_call: now.0.unsigned_abs() / 1000,
            sleeps_until: now,
            store_failing: false,
            stopped: false,
        };
        let shared = Arc::new(Shared {
            revision,
            digester: Digester::new(&secret),
            traces: settings.record.is_some(),
            record_values: settings.record_values,
            records,
            clock,
            state: Mutex::new(state),
            replica: OnceLock::new(),
            alarm: Condvar::new(),
            settings,
        });
        match &shared.settings.state {
            StateLocation::Shared(location) => {
                sharing::start(&shared, location, &secret, &edition)?
            }
            _ => upkeep::start(&shared).map_err(OpenError::System)?,
        }
        Ok(Engine::of(shared, edition))
    }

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

    /// Judges a message that answers no call. This is pending while the message is held, and
    /// dropping it then discards the message.
    pub async fn request(&self, sighting: Sighting) -> Result<Call, Refusal> {
        self.submit(sighting).await.turn().await
    }

    /// The first half of [`Engine::request`], which waits for nothing but the store.
    pub async fn submit(&self, sighting: Sighting) -> Judged {
        if let Some(denied) = self.deny_role(&sighting) {
            return denied;
        }
        match self.replica() {
            None => self.judge_request(sighting),
            Some(replica) => Box::pin(self.share_request(replica, sighting)).await,
        }
    }

    /// Whether [`Engine::request`] would find no fault in the message now, in a known session.
    pub async fn would_accept(&self, sighting: Sighting) -> bool {
        let (Some(replica), Some(name)) = (self.replica(), sighting.session.clone()) else {
            return self.would_pass(sighting);
        };
        let is_enforced = self.mode(sighting.message) == Mode::Enforce;
        let (edition, arrival) = (self.edition().clone(), self.trial(sighting));
        let key = Key::Named(name.clone());
        let question = move |table: &mut Table| table.would_pass(&edition, &key, arrival.clone());
        let answer = replica.ask(Key::Named(name.clone()), is_enforced, Box::new(question));
        Box::pin(answer).await.unwrap_or_else(|| {
            self.give_up(name, "the session store did not answer in time");
            true
        })
    }

    /// The same, where the store is not shared.
    pub(crate) fn would_pass(&self, mut sighting: Sighting) -> bool {
        let Some(key) = sighting.session.take().map(Key::Named) else {
            return false;
        };
        let arrival = self.trial(sighting);
        (self.0).transact(|state| state.table.would_pass(self.edition(), &key, arrival))
    }

    fn trial(&self, sighting: Sighting) -> Arrival {
        Arrival {
            mode: Mode::Enforce,
            ..self.prepare(sighting, &Echoes::default()).arrival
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

    fn judge_request(&self, mut sighting: Sighting) -> Judged {
        let name = sighting.session.take();
        let (echoes, trace_id) = (self.echoes_of(&sighting), sighting.trace_id);
        let prepared = self.prepare(sighting, &Echoes::default());
        self.0.transact(|state| {
            state.last_call += 1;
            let id = CallId(state.last_call);
            let mut key = None;
            let traced = name.as_ref().filter(|_| self.0.traces).cloned();
            let decision = self.judge(state, id, traced, prepared, |table, arrival| {
                let (found, verdict) = table.request(self.edition(), name, arrival)?;
                key = found;
                Ok(verdict)
            });
            let goes_on = !matches!(decision, Decision::Made(Err(_)));
            let call = Call {
                abort: (goes_on && key.is_some() && self.edition().aborts)
                    .then(|| state.aborts.watch(id)),
                engine: self.clone(),
                id,
                key,
                echoes,
                trace_id,
                when_dropped: Failure::Definite,
            };
            Judged(call, decision)
        })
    }

    pub(super) fn judge_reply(
        &self,
        id: CallId,
        key: &mut Option<Key>,
        echoes: &Echoes,
        mut sighting: Sighting,
    ) -> Decision {
        let born = sighting.session.take();
        let prepared = self.prepare(sighting, echoes);
        self.0.transact(|state| {
            state.aborts.unwatch(id);
            let Some(old) = key.take() else {
                state.counters.count_verdict(&Verdict::Unchecked);
                return Decision::Made(Ok(()));
            };
            let traced = born.as_ref().or(old.name()).filter(|_| self.0.traces);
            self.judge(state, id, traced.cloned(), prepared, |table, arrival| {
                let (found, verdict) = table.reply(old, born, arrival)?;
                *key = Some(found);
                Ok(verdict)
            })
        })
    }

    fn judge(
        &self,
        state: &mut State,
        id: CallId,
        name: Option<Arc<str>>,
        Prepared {
            mut arrival,
            shown,
            fault,
            faulty,
            trace_id,
        }: Prepared,
        step: impl FnOnce(&mut Table, Arrival) -> io::Result<Verdict>,
    ) -> Decision {
        arrival.call = Some(id);
        let now = state.table.now();
        let monitor = &self.edition().ir.monitor;
        let label = monitor.label(arrival.message);
        let line = (self.0.traces).then(|| Line {
            faulty,
            ..Line::message(monitor, name, now, &arrival, fault)
        });
        let earlier_records = state.table.effects.records.len();
        let verdict = match state
            .table
            .tracing(id, trace_id, |table| step(table, arrival))
        {
            Ok(verdict) => verdict,
            Err(error) => return Decision::Made(Err(state.store_refusal(&error))),
        };
        if self.0.record_values {
            show_payload(&mut state.table, earlier_records, label, &shown);
        }
        // A replay knows of no owners, and would judge a message that the session never had.
        let mut records = state.table.effects.records.iter().skip(earlier_records);
        let line = line.filter(|_| records.all(|record| record.event != RecordEvent::Denied));
        if let (Some(recorder), Some(line)) = (&mut state.recorder, line) {
            recorder.write(&line.with(shown, &verdict));
        }
        state.counters.count_verdict(&verdict);
        if verdict != Verdict::Held {
            return Decision::Made(Decision::of(verdict));
        }
        let (release, turn) = oneshot::channel();
        state.waiting.insert(id, release);
        Decision::Held(turn)
    }

    pub(super) fn end_call(&self, key: &Key, id: CallId, ending: Ending) {
        if let Some(replica) = self.replica() {
            self.unwatch(id);
            return replica.end_call(key.clone(), id, ending);
        }
        self.0.transact(|state| {
            state.waiting.remove(&id);
            state.aborts.unwatch(id);
            state.trace(|at| Line::ended(key.name().cloned(), at, id, ending));
            state.table.end_call(key, id, ending);
        });
    }
}

/// Adds a message's payload to its violations, which follow the `earlier` records.
fn show_payload(table: &mut Table, earlier: usize, label: &str, shown: &Option<serde_json::Value>) {
    for record in table.effects.records.iter_mut().skip(earlier) {
        if record.event == RecordEvent::Violation && record.label.as_deref() == Some(label) {
            record.payload.clone_from(shown);
        }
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
