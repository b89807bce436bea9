#![allow(clippy::unwrap_used, clippy::panic)]

mod guards;
mod language;
mod outline;
mod wires;
