//! Turns protocol text into the session IR and into generated files.

pub mod generate;
