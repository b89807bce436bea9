//! Response properties: their proofs, their counterexamples and their deadlines.

mod against_search;
mod blocks;
mod chains;
mod deadlines;
mod diagnostics;
mod proofs;
mod support;
