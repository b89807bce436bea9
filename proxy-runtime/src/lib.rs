//! Runs a session IR beside an unmodified program.

#![deny(clippy::indexing_slicing)]
// The wires share plumbing, and a proxy that is built for some of them leaves parts of it idle.
#![cfg_attr(
    not(all(
        feature = "grpc",
        feature = "http",
        feature = "lines",
        feature = "session-wire",
        feature = "thrift"
    )),
    allow(unused, clippy::only_used_in_recursion)
)]

/// The files under this crate's `src/`.
#[cfg(feature = "sources")]
pub static SOURCES: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");
#[cfg(feature = "sources")]
pub const MANIFEST: &str = include_str!("../Cargo.toml");

#[macro_use]
mod log;

#[cfg(feature = "session-wire")]
pub mod broker;
pub mod codecs;
pub mod identity;
mod json;
mod options;
pub mod records;
#[cfg(feature = "session-wire")]
pub mod rpc;
mod serve;
#[cfg(feature = "session-wire")]
pub mod session_wire;
pub mod sessions;
pub mod tls;
pub mod trace;
mod trace_id;
pub mod translation;
mod transports;

pub use options::Options;
pub use serve::{Proxy, Reloader, StartError, serve, serve_reloading};
pub use trace_id::TraceId;

/// Readers that only the fuzzer needs from outside.
#[doc(hidden)]
#[cfg(feature = "lines")]
pub mod readers {
    pub use crate::sessions::store::{read_frame, write_frame};
    pub use crate::transports::lines::reader::Lines;
    pub use crate::transports::lines::terminator::{Found, Terminator};
}
