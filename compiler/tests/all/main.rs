#![allow(clippy::unwrap_used, clippy::panic)]

mod wires;
