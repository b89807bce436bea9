//! The `wire` and `link` declarations: how real programs carry a protocol.

use crate::syntax::toolkit::{Expectation, Input, Parsed, expected};

/// The words that open a declaration.
pub const KEYWORDS: &[&str] = &[];

#[derive(Clone, Debug)]
pub enum Declaration {}

pub fn declaration(input: Input<'_>) -> Parsed<'_, Declaration> {
    expected(input, Expectation::Described("a declaration"))
}
