//! Runs a session IR beside an unmodified program.

#![deny(clippy::indexing_slicing)]

/// The files under this crate's `src/`.
#[cfg(feature = "sources")]
pub static SOURCES: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");
#[cfg(feature = "sources")]
pub const MANIFEST: &str = include_str!("../Cargo.toml");

#[macro_use]
mod log;

pub mod codecs;
pub mod records;
pub mod sessions;
pub mod trace;
