//! The sessions of one proxy: found by key, stepped, timed, stored and forgotten.
//!
//! [`Engine`] is what transports call. The table under it reads no clock, so replay drives it too.

mod call;
mod counters;
mod digest;
mod edition;
mod engine;
mod evicted;
pub(crate) mod history;
mod intake;
mod settings;
mod shared;
pub(crate) mod store;
mod stragglers;
mod stream;
mod table;

pub use call::{Call, Judged, Refusal, Sighting};
pub use counters::Counters;
pub use digest::Digester;
pub use edition::{Edition, EditionId};
pub use engine::{Abort, Engine};
pub use intake::Intake;
pub use sessc_ir::session::{Ending, Failure, Fault, Mode};
pub use settings::{Retention, Settings, StateLocation};
pub use shared::SharedLocation;
pub use store::OpenError;
pub(crate) use store::random_bytes;
#[cfg(feature = "session-wire")]
pub(crate) use store::{Folder, private_file, read_frame, write_frame};
pub use stream::StreamedRequests;
pub(crate) use table::{Attached, Attachment, Key, MAX_KEY_BYTES, Table};
