//! What the crates that `sessc compile --target rust` writes have in common.
//!
//! A generated crate has a type for each state, around a [`Cursor`]. Everything that happens at
//! run time is here, and every verdict comes from the step function of `sessc-ir`.

#![deny(clippy::indexing_slicing)]

mod cursor;
mod endpoint;
mod error;
#[cfg(feature = "layer")]
mod layer;
mod monitor;
mod network;
mod payload;

pub use chrono::{DateTime, TimeDelta, Utc};
pub use cursor::{Cursor, Received, Wanted};
pub use endpoint::Endpoint;
pub use error::{Error, Kind, SendError, Violation};
#[cfg(feature = "layer")]
pub use layer::{GrpcLayer, GrpcMonitor, Monitored};
pub use monitor::Role;
pub use network::{MemoryNetwork, Network, SessionWire};
pub use payload::{Fields, Payload};
pub use serde_json::Value as Json;
pub use sessc_ir::value::Value;
pub use tokio::try_join;

/// The files under this crate's `src/`.
#[cfg(feature = "sources")]
pub static SOURCES: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");
#[cfg(feature = "sources")]
pub const MANIFEST: &str = include_str!("../Cargo.toml");
