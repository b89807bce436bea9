//! The session IR: what one role may say and hear, and how that looks on the wire.
//!
//! Nothing here opens a socket or a file, reads a clock or knows the protocol syntax.

#![deny(clippy::indexing_slicing)]

pub mod expr;
mod format;
pub mod json;
pub mod mediator;
pub mod monitor;
pub mod outline;
pub mod session;
mod time;
pub mod types;
pub mod value;
pub mod wire;

pub use format::{FORMAT_VERSION, Ir, LoadError};
pub use time::Time;

/// The files under this crate's `src/`.
#[cfg(feature = "sources")]
pub static SOURCES: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");
#[cfg(feature = "sources")]
pub const MANIFEST: &str = include_str!("../Cargo.toml");
