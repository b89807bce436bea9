//! Expressions, the solver, and the `refinements` and `timing` plugins.

mod against_cel;
mod diagnostics;
mod expressions;
mod knowledge;
mod proofs;
mod refinements;
pub mod solver;
pub mod support;
mod timing;
mod zones;
