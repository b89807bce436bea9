//! Two grammars for one tree: CEL's, and the smaller one of nuscr's refinement types.

mod literal;

use nom::Parser;
use nom::combinator::cut;
use nom::sequence::{preceded, separated_pair, terminated};
use sessc_ir::expr::{Operator, Relation};
use sessc_ir::value::Value;

pub use self::literal::duration;
use super::codes::TOO_DEEP;
use super::{Expression, Kind, MAX_DEPTH};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::toolkit::{
    Input, Parsed, comma_list, described, fail, keyword, nested, span_between, symbol, word,
};
use crate::syntax::tree::Name;

#[derive(Clone, Copy, PartialEq)]
enum Infix {
    Or,
    And,
    In,
    Compare(Relation),
    Arithmetic(Operator),
}

/// Operators that bind equally and to the left. A longer spelling comes before its prefix.
type Level = &'static [(&'static str, Infix)];

const ORDERINGS: [(&str, Infix); 4] = [
    ("<=", Infix::Compare(Relation::LessOrEqual)),
    ("<", Infix::Compare(Relation::Less)),
    (">=", Infix::Compare(Relation::GreaterOrEqual)),
    (">", Infix::Compare(Relation::Greater)),
];
const SUMS: Level = &[
    ("+", Infix::Arithmetic(Operator::Add)),
    ("-", Infix::Arithmetic(Operator::Subtract)),
];
const PRODUCTS: Level = &[
    ("*", Infix::Arithmetic(Operator::Multiply)),
    ("/", Infix::Arithmetic(Operator::Divide)),
    ("%", Infix::Arithmetic(Operator::Remainder)),
];
const CEL: &[Level] = &[
    &[("||", Infix::Or)],
    &[("&&", Infix::And)],
    &[
        ("==", Infix::Compare(Relation::Equal)),
        ("!=", Infix::Compare(Relation::Unequal)),
        ("in", Infix::In),
        ORDERINGS[0],
        ORDERINGS[1],
        ORDERINGS[2],
        ORDERINGS[3],
    ],
    SUMS,
    PRODUCTS,
];
const NUSCR: &[Level] = &[
    &[("||", Infix::Or), ("&&", Infix::And)],
    &[
        ("==", Infix::Compare(Relation::Equal)),
        ("=", Infix::Compare(Relation::Equal)),
        ("!=", Infix::Compare(Relation::Unequal)),
        ("<>", Infix::Compare(Relation::Unequal)),
        ORDERINGS[0],
        ORDERINGS[1],
        ORDERINGS[2],
        ORDERINGS[3],
    ],
    SUMS,
    PRODUCTS,
];

type Rule = for<'a> fn(Input<'a>) -> Parsed<'a, Expression>;

/// An expression in CEL's syntax.
pub fn expression(input: Input<'_>) -> Parsed<'_, Expression> {
    nested(input, |input| {
        let (rest, condition) = infixes(input, CEL, prefixed)?;
        let Ok((rest, _)) = symbol("?")(rest) else {
            return Ok((rest, condition));
        };
        let (rest, (yes, no)) =
            cut(separated_pair(expression, symbol(":"), expression)).parse(rest)?;
        let span = condition.span.to(no.span);
        node(
            rest,
            Kind::If(condition.into(), yes.into(), no.into()),
            span,
        )
    })
}

/// An expression in nuscr's syntax, where `&&` and `||` bind equally, and `not` covers all that
/// follows it.
pub fn nuscr_expression(input: Input<'_>) -> Parsed<'_, Expression> {
    nested(input, |input| infixes(input, NUSCR, nuscr_operand))
}

fn nuscr_operand(input: Input<'_>) -> Parsed<'_, Expression> {
    if let Ok((rest, start)) = keyword("not")(input) {
        let (rest, operand) = cut(nuscr_expression).parse(rest)?;
        let span = start.to(operand.span);
        return node(rest, Kind::Not(operand.into()), span);
    }
    if let Ok((rest, start)) = symbol("-")(input) {
        // nuscr reads `-x + 1` as `-(x + 1)`.
        let (rest, operand) = nested(rest, |rest| infixes(rest, &[SUMS], nuscr_operand))?;
        let span = start.to(operand.span);
        return node(rest, Kind::Negate(operand.into()), span);
    }
    if let Ok((rest, mut name)) = terminated(word, symbol("(")).parse(input)
        && name.text == "len"
    {
        let (rest, text) = cut(terminated(nuscr_expression, symbol(")"))).parse(rest)?;
        name.text = "size".into();
        return node(
            rest,
            call(None, name, vec![text]),
            span_between(input, rest),
        );
    }
    if symbol("(")(input).is_ok() {
        return bracketed(input, nuscr_expression);
    }
    let name = word.map(|name| (name.span, Kind::Name(name)));
    let (rest, (span, kind)) = described("an expression", literal::literal.or(name))(input)?;
    node(rest, kind, span)
}

fn node(rest: Input<'_>, kind: Kind, span: Span) -> Parsed<'_, Expression> {
    let expression = Expression { kind, span };
    if expression.depth() > MAX_DEPTH {
        return fail(too_deep(span));
    }
    Ok((rest, expression))
}

pub(super) fn too_deep(span: Span) -> Diagnostic {
    let message = format!("this expression has more than {MAX_DEPTH} levels");
    Diagnostic::new(TOO_DEEP, span, message)
}

fn call(receiver: Option<Expression>, name: Name, arguments: Vec<Expression>) -> Kind {
    Kind::Call {
        receiver: receiver.map(Box::new),
        name,
        arguments,
    }
}

/// The operator that comes next, and the levels that bind more tightly than it.
fn infix<'a, 'l>(input: Input<'a>, levels: &'l [Level]) -> Option<(Input<'a>, Infix, &'l [Level])> {
    levels.iter().enumerate().find_map(|(depth, level)| {
        level.iter().find_map(|(text, infix)| {
            let found = match infix {
                Infix::In => keyword(text)(input),
                _ => symbol(text)(input),
            };
            found
                .ok()
                .map(|(rest, _)| (rest, *infix, &levels[depth + 1..]))
        })
    })
}

fn infixes<'a>(input: Input<'a>, levels: &[Level], operand: Rule) -> Parsed<'a, Expression> {
    let (rest, first) = operand(input)?;
    continued(input, (rest, first), levels, operand)
}

/// Adds to the operand `left`, which began at `input`, the operators of `levels` that follow it.
fn continued<'a>(
    input: Input<'a>,
    (mut rest, mut left): (Input<'a>, Expression),
    levels: &[Level],
    operand: Rule,
) -> Parsed<'a, Expression> {
    while let Some((after, operator, tighter)) = infix(rest, levels) {
        let next = |input| nested(input, |input| infixes(input, tighter, operand));
        let right;
        (rest, right) = cut(next).parse(after)?;
        let kind = match operator {
            Infix::In => Kind::In(left.into(), right.into()),
            Infix::Compare(relation) => Kind::Compare(relation, left.into(), right.into()),
            Infix::Arithmetic(operator) => Kind::Arithmetic(operator, left.into(), right.into()),
            Infix::And | Infix::Or => {
                let mut parts = vec![left, right];
                while let Some((after, ..)) =
                    infix(rest, levels).filter(|found| found.1 == operator)
                {
                    let part;
                    (rest, part) = cut(next).parse(after)?;
                    parts.push(part);
                }
                match operator {
                    Infix::And => Kind::And(parts),
                    _ => Kind::Or(parts),
                }
            }
        };
        (_, left) = node(rest, kind, span_between(input, rest))?;
    }
    Ok((rest, left))
}

fn prefixed(input: Input<'_>) -> Parsed<'_, Expression> {
    let (rest, wrap): (_, fn(_) -> _) = if let Ok((rest, _)) = symbol("!")(input) {
        (rest, Kind::Not)
    } else if let Ok((rest, _)) = symbol("-")(input) {
        if let Ok((rest, _)) = keyword("9223372036854775808")(rest) {
            let least = Kind::Literal(Value::Int(i64::MIN));
            return node(rest, least, span_between(input, rest));
        }
        (rest, Kind::Negate)
    } else {
        return suffixed(input);
    };
    let (rest, operand) = nested(rest, |rest| cut(prefixed).parse(rest))?;
    node(rest, wrap(Box::new(operand)), span_between(input, rest))
}

fn suffixed(input: Input<'_>) -> Parsed<'_, Expression> {
    let (mut rest, mut whole) = described("an expression", primary)(input)?;
    loop {
        let kind;
        if let Ok((after, _)) = symbol(".")(rest) {
            let (after, name) = cut(word).parse(after)?;
            (rest, kind) = match symbol("(")(after) {
                Ok(_) => arguments(after).map(|(r, all)| (r, call(Some(whole), name, all)))?,
                Err(_) => (after, Kind::Member(whole.into(), name)),
            };
        } else if let Ok((after, _)) = symbol("[")(rest) {
            let (after, key) = cut(terminated(expression, symbol("]"))).parse(after)?;
            (rest, kind) = (after, Kind::Index(whole.into(), key.into()));
        } else {
            return Ok((rest, whole));
        }
        (_, whole) = node(rest, kind, span_between(input, rest))?;
    }
}

fn arguments(input: Input<'_>) -> Parsed<'_, Vec<Expression>> {
    cut(comma_list("(", expression, ")")).parse(input)
}

fn bracketed(input: Input<'_>, inner: Rule) -> Parsed<'_, Expression> {
    let (rest, mut inner) =
        preceded(symbol("("), cut(terminated(inner, symbol(")")))).parse(input)?;
    inner.span = span_between(input, rest);
    Ok((rest, inner))
}

fn primary(input: Input<'_>) -> Parsed<'_, Expression> {
    if symbol("(")(input).is_ok() {
        return bracketed(input, expression);
    }
    let (rest, kind) = if symbol("[")(input).is_ok() {
        cut(comma_list("[", expression, "]"))
            .map(Kind::List)
            .parse(input)?
    } else if symbol("{")(input).is_ok() {
        let entry = separated_pair(expression, symbol(":"), expression);
        cut(comma_list("{", entry, "}"))
            .map(Kind::Map)
            .parse(input)?
    } else {
        (literal::literal.map(|(_, kind)| kind))
            .or(named)
            .parse(input)?
    };
    node(rest, kind, span_between(input, rest))
}

fn named(input: Input<'_>) -> Parsed<'_, Kind> {
    let (rest, name) = word(input)?;
    if symbol("(")(rest).is_ok() {
        return arguments(rest).map(|(rest, all)| (rest, call(None, name, all)));
    }
    // A block of mappings can follow an expression too, as in `if "id" in query { n = 1 }`.
    let has_field = (symbol("{"), word, symbol(":")).parse(rest).is_ok();
    let is_empty_record = name.text.starts_with(|c: char| c.is_ascii_uppercase())
        && (symbol("{"), symbol("}")).parse(rest).is_ok();
    if !has_field && !is_empty_record {
        return Ok((rest, Kind::Name(name)));
    }
    let field = separated_pair(word, symbol(":"), expression);
    let (rest, fields) = cut(comma_list("{", field, "}")).parse(rest)?;
    Ok((rest, Kind::Record(name, fields)))
}
