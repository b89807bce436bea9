//! Runs a session IR beside an unmodified program.

#![deny(clippy::indexing_slicing)]
