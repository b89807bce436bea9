//! The expression language, a typed subset of CEL: from text to [`sessc_ir::expr::Expr`].
//!
//! Guards, clock bounds and wire mappings differ only in the [`Environment`] that gives names
//! their meaning.

mod check;
pub mod codes;
mod parse;
mod tree;

use sessc_ir::expr::Expr;
use sessc_ir::types::{RecordType, Type};

pub use self::check::{check, constant, function_names};
pub use self::parse::{duration, expression, nuscr_expression};
pub use self::tree::{Expression, Kind};
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::Name;

/// The most levels in an expression. It keeps the IR within what JSON readers accept.
pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Type,
    /// A secret flows into it.
    pub secret: bool,
}

/// What the first `steps` names of a path stand for.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolved {
    pub steps: usize,
    pub value: Typed,
}

/// Gives meaning to the names in an expression.
///
/// A *path* is a chain of names and constant string keys: `body.payment.card` is `body`, `payment`,
/// `card`, and `header["x"]` is `header`, `x`.
pub trait Environment {
    /// Resolves as much of `path` as it likes, and leaves the rest to be selected by type. `None`
    /// means that there is no such name. `wanted` is a hint about the whole path's type.
    fn resolve(
        &mut self,
        path: &[Name],
        wanted: Option<&Type>,
    ) -> Result<Option<Resolved>, Diagnostic>;

    /// A test for `has(a.b)` or `"b" in a`. With `None`, the test looks inside the value of `a`.
    fn presence(&mut self, _path: &[Name]) -> Result<Option<Expr>, Diagnostic> {
        Ok(None)
    }

    /// The result of a function of its own, such as `old(n)`.
    fn call(
        &mut self,
        _name: &Name,
        _arguments: &[Expression],
    ) -> Result<Option<Typed>, Diagnostic> {
        Ok(None)
    }

    /// The names to suggest in place of an unknown one.
    fn names(&self) -> Vec<String>;

    /// The type of the literal `name { field: value }`.
    fn record(&self, name: &Name) -> Option<RecordType>;
}
