//! Lines for the operator, on standard error.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::records::Records;

const COMPLAINT_PAUSE: Duration = Duration::from_secs(1);

/// Like the records, it never waits for its reader.
pub(crate) static LOG: LazyLock<Records> = LazyLock::new(|| Records::to(std::io::stderr()));

/// Never pass it anything that a peer sent.
macro_rules! log {
    ($($text:tt)*) => {
        $crate::log::LOG.write_line(format!("sessc: {}", format_args!($($text)*)))
    };
}

/// Logs what peers can cause at will, at most once a second.
#[derive(Default)]
pub(crate) struct Complaints(Mutex<Option<Instant>>);

impl Complaints {
    pub fn log(&self, complaint: std::fmt::Arguments) {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if last.is_none_or(|last| last.elapsed() >= COMPLAINT_PAUSE) {
            *last = Some(Instant::now());
            log!("{complaint}");
        }
    }
}

/// Writes out the log when it is dropped, as a process is about to end.
pub(crate) struct Flushed;

impl Drop for Flushed {
    fn drop(&mut self) {
        LOG.flush();
    }
}
