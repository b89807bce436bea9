//! Turns protocol text into the session IR and into generated files.

pub mod diagnostic;
pub mod expr;
pub mod flow;
pub mod generate;
pub mod graph;
pub mod plugin;
pub mod plugins;
pub mod source;
pub mod syntax;
pub mod wires;

/// The version of nom that [`syntax::toolkit`] is built on, for plugins in other crates.
pub use nom;
