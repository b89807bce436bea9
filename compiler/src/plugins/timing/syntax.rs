//! `reset`, `when`, `within`, `expires after` and `tolerance`.

use nom::Parser;
use nom::combinator::cut;
use nom::multi::separated_list1;
use nom::sequence::{preceded, terminated};
use sessc_ir::value::Nanos;

use crate::expr::{Expression, duration, expression};
use crate::plugin::{Mention, Place, Syntax};
use crate::syntax::toolkit::{Input, Parsed, described, keyword, symbol, word};
use crate::syntax::tree::{Extension, Name};

pub(super) const KEYWORDS: &[(Place, &str)] = &[
    (Place::Clause, "reset"),
    (Place::Clause, "when"),
    (Place::Clause, "within"),
    (Place::Clause, "expires"),
    (Place::Declaration, "tolerance"),
];

/// `reset t`, or `reset t, u`.
pub struct Reset(pub Vec<Name>);

/// `when t <= 6m`, or several comparisons joined by `&&`.
pub struct When(pub Expression);

/// `within 5s`.
pub struct Within(pub Expression);

/// `expires after 30s`.
pub struct Expires(pub Expression);

/// `tolerance 200ms;`
pub struct Tolerance(pub Nanos);

pub(super) fn parse<'a>(first: &'static str, input: Input<'a>) -> Parsed<'a, Syntax> {
    let (rest, _) = keyword(first)(input)?;
    match first {
        "reset" => separated_list1(symbol(","), cut(described("a clock", word)))
            .map(|clocks| Syntax::new(Reset(clocks)))
            .parse(rest),
        "when" => cut(expression).map(When).map(Syntax::new).parse(rest),
        "within" => cut(expression).map(Within).map(Syntax::new).parse(rest),
        "expires" => cut(preceded(keyword("after"), expression))
            .map(|lifetime| Syntax::new(Expires(lifetime)))
            .parse(rest),
        _ => cut(terminated(duration, symbol(";")))
            .map(|(nanos, _)| Syntax::new(Tolerance(nanos)))
            .parse(rest),
    }
}

pub(super) fn mentions(syntax: &Extension) -> Option<Vec<Mention<'_>>> {
    Some(if let Some(Reset(clocks)) = syntax.get() {
        clocks.iter().map(Mention::Reset).collect()
    } else if let Some(When(bounds)) = syntax.get() {
        vec![Mention::Timed(bounds)]
    } else if let Some(Within(limit)) = syntax.get() {
        vec![Mention::Expression(limit)]
    } else if let Some(Expires(lifetime)) = syntax.get() {
        vec![Mention::Expression(lifetime)]
    } else {
        syntax.get::<Tolerance>().map(|_| Vec::new())?
    })
}
