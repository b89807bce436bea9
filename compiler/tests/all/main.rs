#![allow(clippy::unwrap_used, clippy::panic)]

mod guards;
mod outline;
mod wires;
