//! Sessions that replicas share, in Valkey or Redis.
//!
//! A replica owns no session. For each step it lends the stored session to a [`Table`] of its own,
//! and writes it back only if no other replica has been first. That happens on one thread, and a
//! worker only posts a job and awaits the answer.
//!
//! [`Table`]: super::Table

mod beat;
mod catalog;
mod clock;
mod commit;
mod findings;
mod held;
mod job;
mod lane;
mod location;
mod node;
mod partition;
mod replica;
mod roster;
mod stored;
mod transaction;
#[cfg_attr(not(feature = "redis"), path = "no_valkey.rs")]
mod valkey;

use std::time::Duration;

use sessc_ir::session::{CallId, Verdict};

use super::Refusal;
use super::table::Effects;
pub(super) use job::Message;
pub use location::SharedLocation;
pub(super) use replica::{Replica, check_edition, read_secret};

/// Part of the stored format, since it says where each session is.
const PARTITIONS: usize = 16;
const BEAT: Duration = Duration::from_millis(200);
/// A store that takes longer than this is down.
const TIMEOUT: Duration = Duration::from_secs(1);
/// Under `observe`, a store that takes longer than this is slow, and nothing waits for it.
const OBSERVER_PATIENCE: Duration = Duration::from_millis(50);

/// What the engine is to count, write and tell.
#[derive(Default)]
pub(super) struct Report {
    pub effects: Effects,
    pub verdicts: Vec<Verdict>,
    /// Open calls whose session has been aborted.
    pub aborted: Vec<(CallId, Refusal)>,
    pub store_errors: u64,
}

/// A script's answer.
type Rows = Vec<Vec<Vec<u8>>>;

/// Why the store cannot be used.
#[derive(Clone)]
struct Trouble {
    cause: String,
    /// Waiting will not mend it, so a proxy that meets it at its start does not start.
    is_lasting: bool,
}

impl Trouble {
    fn passing(cause: impl Into<String>) -> Trouble {
        Trouble {
            cause: cause.into(),
            is_lasting: false,
        }
    }

    fn lasting(cause: impl Into<String>) -> Trouble {
        Trouble {
            cause: cause.into(),
            is_lasting: true,
        }
    }
}

fn unavailable() -> Refusal {
    Refusal::Unavailable("the proxy cannot use its session store".into())
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}
