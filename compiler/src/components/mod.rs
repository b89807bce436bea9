//! Components: how a real program differs from the role that it plays.

pub mod syntax;
