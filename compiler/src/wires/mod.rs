//! The `wire` and `link` declarations: how real programs carry a protocol.

use sessc_ir::monitor::Monitor;
use sessc_ir::types::Type;
use sessc_ir::wire::Wire;

use crate::Protocol;
use crate::diagnostic::{Code, Diagnostic};
use crate::load::Files;
use crate::syntax::toolkit::{Expectation, Input, Parsed, expected};
use crate::syntax::tree::File;

/// The words that open a declaration.
pub const KEYWORDS: &[&str] = &[];

#[derive(Clone, Debug)]
pub enum Declaration {}

pub fn declaration(input: Input<'_>) -> Parsed<'_, Declaration> {
    expected(input, Expectation::Described("a declaration"))
}

pub const CODES: &[&Code] = &[];

#[derive(Debug, Default)]
pub struct Wiring;

impl Wiring {
    pub fn load(_: &[&Declaration], _: &mut Files, _: &mut Vec<Diagnostic>) -> Wiring {
        Wiring
    }

    pub fn message_type(&self, _: &str) -> Option<Type> {
        None
    }

    pub fn check(&self, _: &[Protocol], _: &[File], _: &mut Vec<Diagnostic>) {}

    pub fn lower(&self, _: &Protocol, _: &mut Monitor) -> Result<Vec<Wire>, Vec<Diagnostic>> {
        Ok(Vec::new())
    }
}
