#![allow(clippy::unwrap_used, clippy::panic)]

mod guards;
mod wires;
