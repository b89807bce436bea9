//! Turns protocol text into the session IR and into generated files.

mod check;
mod compiler;
mod compliance;
pub mod components;
pub mod diagnostic;
pub mod diagram;
pub mod diff;
pub mod doc;
pub mod editor;
pub mod expr;
pub mod flow;
mod format;
pub mod generate;
pub mod graph;
pub mod load;
pub mod local;
mod lower;
mod outline;
mod passes;
pub mod plugin;
pub mod plugins;
pub mod progress;
pub mod project;
mod protocol;
mod resolve;
pub mod solver;
pub mod source;
pub mod starter;
pub mod syntax;
pub mod verify;
pub mod views;
pub mod wires;

pub use compiler::{Checked, Compiler, UsageError};
pub use protocol::Protocol;

/// The version of nom that [`syntax::toolkit`] is built on, for plugins in other crates.
pub use nom;
