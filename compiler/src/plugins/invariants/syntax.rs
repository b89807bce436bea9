//! `invariant`, and the `system` block that says what holds of all the roles together.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{cut, opt};
use nom::multi::separated_list1;
use nom::sequence::{delimited, preceded, terminated};

use super::BAD_SYSTEM;
use crate::diagnostic::Diagnostic;
use crate::expr::{Expression, expression};
use crate::plugin::{Mention, Place, Syntax};
use crate::source::Span;
use crate::syntax::toolkit::{
    Input, Parsed, braced, described, fail, keyword, number, spanned, symbol, word,
};
use crate::syntax::tree::{Extension, Name};
use crate::verify::Delivery;

/// `invariant name: EXPR;`, with or without the name.
pub struct Stated {
    pub name: Option<Name>,
    pub holds: Expression,
}

/// `system Name { … }`
pub struct Block {
    pub name: Name,
    pub entries: Vec<(Entry, Span)>,
}

pub enum Entry {
    Invariant(Stated),
    /// `alone A, B { invariant …; }`
    Alone(Vec<Name>, Vec<Stated>),
    /// `delivery unordered;`
    Delivery(Delivery),
    /// `queue A to B <= 2;`, or `queues <= 2;` for all the others.
    Capacity(Option<(Name, Name)>, usize),
    /// `runs <= 3;`
    Runs(usize),
    /// `no deadlock;`
    NoDeadlock,
}

pub(super) fn parse(place: Place, input: Input<'_>) -> Parsed<'_, Syntax> {
    if place == Place::Statement {
        return stated.map(Syntax::new).parse(input);
    }
    let name = described("a protocol's name", word);
    let block = preceded(keyword("system"), cut((name, braced(spanned(entry)))));
    (block.map(|(name, entries)| Syntax::new(Block { name, entries }))).parse(input)
}

pub(super) fn mentions(syntax: &Extension) -> Option<Vec<Mention<'_>>> {
    if let Some(Stated { holds, .. }) = syntax.get() {
        return Some(vec![Mention::Property(holds)]);
    }
    let Block { name, entries } = syntax.get()?;
    let mut found = vec![Mention::Protocol(name)];
    for (entry, _) in entries {
        match entry {
            Entry::Invariant(stated) => found.push(Mention::Property(&stated.holds)),
            Entry::Alone(roles, all) => {
                found.extend(roles.iter().map(Mention::Role));
                found.extend(all.iter().map(|stated| Mention::Property(&stated.holds)));
            }
            Entry::Capacity(Some((from, to)), _) => found.extend([from, to].map(Mention::Role)),
            Entry::Capacity(None, _) | Entry::Delivery(_) | Entry::Runs(_) | Entry::NoDeadlock => {}
        }
    }
    Some(found)
}

fn stated(input: Input<'_>) -> Parsed<'_, Stated> {
    let body = (opt(terminated(word, symbol(":"))), expression);
    let whole = preceded(keyword("invariant"), cut(terminated(body, symbol(";"))));
    (whole.map(|(name, holds)| Stated { name, holds })).parse(input)
}

/// `<= N;`
fn at_most(input: Input<'_>) -> Parsed<'_, usize> {
    let (rest, (count, span)) = delimited(symbol("<="), number, symbol(";")).parse(input)?;
    match u32::try_from(count) {
        Ok(count @ 1..) => Ok((rest, count as usize)),
        _ => {
            let message = format!("a bound is from 1 to {}", u32::MAX);
            fail(Diagnostic::new(BAD_SYSTEM, span, message))
        }
    }
}

fn entry(input: Input<'_>) -> Parsed<'_, Entry> {
    let role = |input| described("a role", word)(input);
    let group = (separated_list1(symbol(","), role), braced(stated));
    let order = alt((
        keyword("ordered").map(|_| Delivery::Ordered),
        keyword("unordered").map(|_| Delivery::Unordered),
    ));
    let queue = (role, preceded(keyword("to"), role), at_most);
    alt((
        preceded(keyword("alone"), cut(group)).map(|(roles, all)| Entry::Alone(roles, all)),
        preceded(keyword("delivery"), cut(terminated(order, symbol(";")))).map(Entry::Delivery),
        preceded(keyword("queue"), cut(queue)).map(|(a, b, n)| Entry::Capacity(Some((a, b)), n)),
        preceded(keyword("queues"), cut(at_most)).map(|n| Entry::Capacity(None, n)),
        preceded(keyword("runs"), cut(at_most)).map(Entry::Runs),
        (keyword("no"), cut((keyword("deadlock"), symbol(";")))).map(|_| Entry::NoDeadlock),
        stated.map(Entry::Invariant),
    ))
    .parse(input)
}
