//! The `sessc` command, as a library.

pub mod cargo;
mod failure;
pub mod output;

pub use failure::Failure;
