//! A session as the store has it, and the names that it has it under.

use serde::{Deserialize, Serialize};
use sessc_ir::session::{CallId, Session, Verdict};
use sessc_ir::{Ir, Time};

use super::roster::ReplicaId;
use super::{PARTITIONS, Trouble};
use crate::sessions::store::{Seal, key_check};
use crate::sessions::table::Traces;
use crate::sessions::{EditionId, Key};

pub const FORMAT_VERSION: u8 = 1;
/// The format and the nonce, which differs at each write.
const VERSION_BYTES: usize = 25;
/// What the store gives for a session that was dropped before its end.
const EVICTED: &[u8] = b"evicted";

/// Encoded by position.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub key: Key,
    /// None if only letters are left.
    pub kept: Option<Kept>,
    /// When it was first stored.
    pub begun: Time,
    /// The time of its last step.
    pub now: Time,
    /// It has taken in the store's outages up to this.
    pub informed: Time,
    /// Verdicts on held or aborted calls, for their replicas to collect.
    pub letters: Vec<(CallId, Verdict)>,
    /// The replicas whose calls were given up for lost.
    pub bereft: Vec<ReplicaId>,
    /// Times during which it was judged without something that had already happened.
    pub overtaken: Vec<(Time, Time)>,
    /// The latest transactions, so that one which was sent twice is taken once.
    pub commits: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub edition: EditionId,
    pub session: Session,
    pub active: Time,
    #[serde(default)]
    pub traces: Option<Box<Traces>>,
}

/// The bytes under a session's name. There are none if it is unknown.
#[derive(Clone, Default)]
pub struct Found(pub Vec<u8>);

/// Where a session is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub partition: usize,
    /// A keyed digest of its key.
    pub id: String,
}

/// Turns keys and sessions into what the store may see of them.
pub struct Vault {
    naming: [u8; 32],
    seal: Seal,
    /// Tells whether two replicas have the same key.
    pub check: String,
}

impl Found {
    pub fn version(&self) -> &[u8] {
        self.0.get(..VERSION_BYTES).unwrap_or(&self.0)
    }

    pub fn is_nothing(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_evicted(&self) -> bool {
        self.0 == EVICTED
    }

    pub fn evicted() -> Found {
        Found(EVICTED.into())
    }
}

impl Vault {
    pub fn new(secret: &[u8]) -> Vault {
        Vault {
            naming: blake3::derive_key("sessc session name", secret),
            seal: Seal::new(secret),
            check: key_check(secret),
        }
    }

    pub fn place(&self, key: &Key) -> Place {
        let mut hasher = blake3::Hasher::new_keyed(&self.naming);
        match key {
            Key::Named(name) => hasher.update(b"n").update(name.as_bytes()),
            Key::Unborn(call) => hasher.update(b"u").update(&call.0.to_le_bytes()),
        };
        let hash = hasher.finalize();
        let [.., last] = *hash.as_bytes();
        Place {
            partition: usize::from(last) % PARTITIONS,
            id: hash.to_hex().chars().take(32).collect(),
        }
    }

    pub fn close_session(&self, stored: &Stored) -> Result<Found, Trouble> {
        let bytes = rmp_serde::to_vec(stored).map_err(|e| Trouble::passing(e.to_string()))?;
        self.close(&bytes).map(Found)
    }

    pub fn open_session(&self, found: &Found) -> Option<Stored> {
        rmp_serde::from_slice(&self.open(&found.0)?).ok()
    }

    pub fn close_ir(&self, ir: &Ir) -> Result<Vec<u8>, Trouble> {
        let json = ir.to_json().map_err(|e| Trouble::passing(e.to_string()))?;
        self.close(json.as_bytes())
    }

    pub fn open_ir(&self, bytes: &[u8]) -> Option<Ir> {
        Ir::from_json(str::from_utf8(&self.open(bytes)?).ok()?).ok()
    }

    fn close(&self, content: &[u8]) -> Result<Vec<u8>, Trouble> {
        let sealed = (self.seal.close(content)).map_err(|e| Trouble::passing(e.to_string()))?;
        Ok([&[FORMAT_VERSION], &sealed[..]].concat())
    }

    fn open(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.seal.open(bytes.strip_prefix(&[FORMAT_VERSION])?).ok()
    }
}
