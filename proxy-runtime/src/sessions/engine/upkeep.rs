//! The engine's own threads: one fires timers, and one looks after the store.

use std::io;
use std::sync::{Arc, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::Shared;
use crate::sessions::table::Compaction;
use crate::trace::Line;

/// How often the store notes that the proxy is up, and how soon a thread sees that it should end.
const BEAT: Duration = Duration::from_millis(200);
/// Waking costs more than a call does, so timers that are close together fire in one go. No
/// verdict depends on this, since each message first fires those that are due.
const SHORTEST_SLEEP: Duration = Duration::from_millis(10);
const SYNC: Duration = Duration::from_secs(1);
/// Between two batches of a compaction, so that waiting messages get the lock.
const BREATHER: Duration = Duration::from_micros(200);

pub fn start(shared: &Arc<Shared>) -> io::Result<()> {
    let spawn = |name: &str, run: fn(&Weak<Shared>)| {
        let shared = Arc::downgrade(shared);
        let thread = thread::Builder::new().name(name.into());
        thread.spawn(move || run(&shared)).map(drop)
    };
    spawn("timers", fire_timers)?;
    if shared.lock().table.store().is_some() {
        spawn("store", maintain_store)?;
    }
    Ok(())
}

fn fire_timers(engine: &Weak<Shared>) {
    while let Some(shared) = engine.upgrade() {
        let mut state = shared.lock();
        if state.stopped {
            return;
        }
        let now = shared.clock.now();
        state.table.advance(now);
        if !state.table.effects.records.is_empty() {
            state.trace(Line::time);
        }
        state.note_alive();
        shared.carry_out(&mut state);
        let beat = now.after(BEAT);
        let until = state.table.next_wakeup().map_or(beat, |w| w.min(beat));
        state.sleeps_until = until;
        let pause = Duration::from_nanos(until.0.saturating_sub(now.0).max(0).unsigned_abs());
        let woken = (shared.alarm).wait_timeout(state, pause.max(SHORTEST_SLEEP));
        drop(woken.unwrap_or_else(PoisonError::into_inner));
    }
}

fn maintain_store(engine: &Weak<Shared>) {
    let mut synced = Instant::now();
    while let Some(shared) = engine.upgrade().filter(|shared| !shared.lock().stopped) {
        let sync = synced.elapsed() >= SYNC;
        if sync {
            synced = Instant::now();
        }
        let done = maintain(&shared, sync);
        if let Err(error) = &done {
            shared.lock().note_store(Err(error));
        }
        drop(shared);
        thread::sleep(match done {
            Ok(Compaction::Copying) => BREATHER,
            _ => BEAT,
        });
    }
}

fn maintain(shared: &Shared, sync: bool) -> io::Result<Compaction> {
    let mut state = shared.lock();
    let progress = state.table.compact_some()?;
    let sessions = state.table.session_count();
    let flush = state.table.store().and_then(|store| match progress {
        Compaction::Copied => Some(store.finish_compaction(sessions)),
        Compaction::NotNeeded | Compaction::Copying => sync.then(|| store.flush()),
    });
    drop(state);
    flush.map_or(Ok(()), |flush| flush.run())?;
    Ok(progress)
}
