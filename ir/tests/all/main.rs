//! The IR, through its public interface.

#![allow(clippy::unwrap_used)]

mod values;
