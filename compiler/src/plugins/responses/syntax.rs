//! `response NAME in PROTOCOL: trigger ~> response or response …;`

use nom::Parser;
use nom::combinator::{cut, opt};
use nom::multi::separated_list1;
use nom::sequence::preceded;
use sessc_ir::value::Nanos;

use crate::expr::{Expression, duration, expression};
use crate::plugin::Mention;
use crate::source::Span;
use crate::syntax::toolkit::{Input, Parsed, described, keyword, spanned, symbol, word};
use crate::syntax::tree::Name;

#[derive(Clone, Debug)]
pub struct Response {
    pub is_assumed: bool,
    pub name: Name,
    pub protocol: Name,
    pub at: Option<Name>,
    pub trigger: Pattern,
    /// After `if`: which triggers count.
    pub condition: Option<Expression>,
    /// Each with its own `where`, or else the next one that is written.
    pub responses: Vec<(Pattern, Option<Expression>)>,
    pub deadline: Option<(Nanos, Span)>,
    pub by: Vec<Name>,
    pub variants: Vec<Expression>,
    pub fair: Vec<Pattern>,
}

/// `label from A to B`, where either end may be left out.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub label: Name,
    pub from: Option<Name>,
    pub to: Option<Name>,
    pub span: Span,
}

impl Response {
    pub(super) fn mentions(&self) -> Vec<Mention<'_>> {
        let responses = self.responses.iter().map(|(pattern, _)| pattern);
        let patterns = responses.chain([&self.trigger]).chain(&self.fair);
        let ends = (patterns.clone()).flat_map(|it| it.from.iter().chain(&it.to));
        let relations = self.responses.iter().filter_map(|(_, it)| it.as_ref());
        let mut expressions =
            Vec::from_iter(relations.chain(&self.condition).chain(&self.variants));
        // One `where` can cover several responses.
        expressions.dedup_by_key(|it| it.span);
        let mut mentions = vec![Mention::Protocol(&self.protocol)];
        mentions.extend(ends.chain(&self.at).map(Mention::Role));
        mentions.extend(patterns.map(|it| Mention::Label(&it.label)));
        mentions.extend(expressions.into_iter().map(Mention::Property));
        mentions
    }
}

fn role(input: Input<'_>) -> Parsed<'_, Name> {
    cut(described("a role", word)).parse(input)
}

fn pattern(input: Input<'_>) -> Parsed<'_, Pattern> {
    let end = |side| opt(preceded(keyword(side), role));
    let label = (described("a label", word), opt((symbol("("), symbol(")"))));
    let (rest, (((label, _), from, to), span)) = spanned((label, end("from"), end("to")))(input)?;
    let pattern = Pattern {
        label,
        from,
        to,
        span,
    };
    Ok((rest, pattern))
}

pub(super) fn response(input: Input<'_>) -> Parsed<'_, Response> {
    let (rest, assume) = opt(keyword("assume")).parse(input)?;
    let head = (
        preceded(keyword("response"), word),
        preceded(keyword("in"), described("a protocol's name", word)),
        opt(preceded(keyword("at"), role)),
        symbol(":"),
    );
    let clause = |opening| opt(preceded(keyword(opening), cut(expression)));
    let responses = separated_list1(keyword("or"), cut((pattern, clause("where"))));
    let body = (pattern, clause("if"), symbol("~>"), responses);
    let (rest, ((name, protocol, at, _), (trigger, condition, _, mut responses))) =
        cut((head, body)).parse(rest)?;
    for index in (1..responses.len()).rev() {
        if responses[index - 1].1.is_none() {
            responses[index - 1].1 = responses[index].1.clone();
        }
    }
    let response = Response {
        is_assumed: assume.is_some(),
        name,
        protocol,
        at,
        trigger,
        condition,
        responses,
        deadline: None,
        by: Vec::new(),
        variants: Vec::new(),
        fair: Vec::new(),
    };
    clauses(rest, response)
}

/// The clauses that end the declaration, in any order.
fn clauses(mut input: Input<'_>, mut response: Response) -> Parsed<'_, Response> {
    fn several<'a, T>(input: Input<'a>, one: fn(Input<'a>) -> Parsed<'a, T>) -> Parsed<'a, Vec<T>> {
        separated_list1(symbol(","), cut(one)).parse(input)
    }
    fn add<'a, T>(all: &mut Vec<T>, (rest, more): (Input<'a>, Vec<T>)) -> Input<'a> {
        all.extend(more);
        rest
    }
    loop {
        let opening = |text| keyword(text).map(move |span| (text, span));
        let any = opening("within").or(opening("by")).or(opening("variant"));
        let end = symbol(";").map(|span| (";", span));
        let (rest, (first, start)) = cut(end.or(any).or(opening("fair"))).parse(input)?;
        input = match first {
            "within" => {
                let (rest, (nanos, end)) = cut(duration).parse(rest)?;
                let earlier = response
                    .deadline
                    .filter(|(other, _)| other.get() < nanos.get());
                response.deadline = earlier.or(Some((nanos, start.to(end))));
                rest
            }
            "by" => add(&mut response.by, several(rest, word)?),
            "variant" => add(&mut response.variants, several(rest, expression)?),
            "fair" => add(&mut response.fair, several(rest, pattern)?),
            _ => return Ok((rest, response)),
        };
    }
}
