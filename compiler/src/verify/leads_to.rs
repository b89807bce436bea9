//! A response property in terms of a system's messages, for tools that check it their own way.

use sessc_ir::expr::Expr;
use sessc_ir::types::Field;

use crate::source::Span;

#[derive(Clone, Debug)]
pub struct LeadsTo {
    pub name: String,
    pub span: Span,
    pub triggers: Vec<Sighting>,
    pub responses: Vec<Sighting>,
    /// A run that can have one of these again and again, and never does, does not count.
    pub fair: Vec<Route>,
}

/// What tells one message from another.
#[derive(Clone, Debug)]
pub struct Route {
    pub from: String,
    pub to: String,
    pub label: String,
}

/// The sending or the receiving of a message.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub route: Route,
    pub is_send: bool,
    /// `Expr::Input` counts `reads`. Anything else that it depends on is an unknown constant.
    pub condition: Expr,
    /// Each field, and whether it is the trigger's, as a response reads it.
    pub reads: Vec<(Field, bool)>,
}
