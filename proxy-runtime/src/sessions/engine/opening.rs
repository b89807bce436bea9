//! Opens the store and the trace, and starts the engine's threads.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, OnceLock};

use sessc_ir::Ir;

use super::{Aborts, Clock, Engine, Shared, State, editions, sharing, upkeep};
use crate::records::Records;
use crate::sessions::history::History;
use crate::sessions::store::{MIN_KEY_BYTES, Store, private_file, random_bytes};
use crate::sessions::{Counters, Digester, OpenError, Settings, StateLocation, Table, shared};
use crate::trace::{Recorder, Start};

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
}
