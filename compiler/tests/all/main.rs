#![allow(clippy::unwrap_used, clippy::panic)]

mod compliance;
mod components;
mod diff;
mod editor;
mod guards;
mod language;
mod outline;
mod promela;
mod proofs;
mod responses;
mod translation;
mod verify;
mod wires;
