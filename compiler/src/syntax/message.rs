//! The grammar of messages, payloads and types.

use std::sync::Arc;

use nom::Parser;
use nom::combinator::{cut, opt, peek, value};
use nom::multi::separated_list1;
use nom::sequence::{preceded, terminated};

use super::toolkit::*;
use super::tree::{Field, Message, MessageKind, Name, Signature, StatementKind, TypeExpression};
use super::{Grammar, UNEXPECTED, UNSUPPORTED};
use crate::diagnostic::Diagnostic;
use crate::plugin::Place;

pub(super) fn role(input: Input<'_>) -> Parsed<'_, Name> {
    described("a role", word)(input)
}

/// Refuses the construct that the next word opens.
pub(super) fn unsupported<'a, T>(input: Input<'a>, what: &str) -> Parsed<'a, T> {
    let (_, opening) = word(input)?;
    fail(Diagnostic::new(
        UNSUPPORTED,
        opening.span,
        format!("sessc does not support {what}"),
    ))
}

/// A message up to its clauses: its signature, kind, sender and receivers.
type Head = (Signature, MessageKind, Name, Vec<Name>);

fn global_head<'a>(grammar: &Grammar<'_>, input: Input<'a>) -> Parsed<'a, Head> {
    let connect = value(MessageKind::Connect, keyword("connect"));
    let bare = connect.or(value(MessageKind::Wrap, keyword("wrap")));
    let (rest, (signature, kind)) =
        match terminated(spanned(bare), peek((word, keyword("to")))).parse(input) {
            Ok((rest, (kind, span))) => {
                let text = if kind == MessageKind::Wrap {
                    "wrap"
                } else {
                    "connect"
                }
                .to_owned();
                let label = Name { text, span }.into();
                (
                    rest,
                    (
                        Signature {
                            label,
                            fields: Some(Vec::new()),
                            span,
                        },
                        kind,
                    ),
                )
            }
            Err(_) => {
                let connect = value(
                    MessageKind::Connect,
                    described("`from`", keyword("connect")),
                );
                let kind = value(MessageKind::Plain, keyword("from")).or(connect);
                (|input| signature(grammar, input), kind).parse(input)?
            }
        };
    let receivers = separated_list1(symbol(","), cut(role));
    let (rest, (from, to)) = cut((role, preceded(keyword("to"), receivers))).parse(rest)?;
    Ok((rest, (signature, kind, from, to)))
}

/// `label() to A, B` or `label() from A`, where `own` is the other end.
fn local_head<'a>(grammar: &Grammar<'_>, own: Name, input: Input<'a>) -> Parsed<'a, Head> {
    let (rest, signature) = signature(grammar, input)?;
    let is_send = value(true, keyword("to")).or(value(false, keyword("from")));
    let (rest, (from, to)) = match { is_send }.parse(rest)? {
        (rest, true) => (separated_list1(symbol(","), cut(role)))
            .map(|to| (own.clone(), to))
            .parse(rest)?,
        (rest, false) => cut(role)
            .map(|from| (from, vec![own.clone()]))
            .parse(rest)?,
    };
    if let Ok((_, span)) = keyword("to")(rest) {
        let error = Diagnostic::new(
            UNEXPECTED,
            span,
            "a local protocol names only the other end",
        );
        return fail(error.help("write `label() to X;` or `label() from X;`"));
    }
    Ok((rest, (signature, MessageKind::Plain, from, to)))
}

pub(super) fn message<'a>(grammar: &Grammar<'_>, input: Input<'a>) -> Parsed<'a, StatementKind> {
    let own = grammar.local_role.borrow().clone();
    let (mut rest, (signature, kind, from, to)) = match own {
        Some(own) => local_head(grammar, own, input)?,
        None => global_head(grammar, input)?,
    };
    let mut clauses = Vec::new();
    while let (after, Some(clause)) = clause(grammar, rest)? {
        clauses.push(clause);
        rest = after;
    }
    let (rest, _) = symbol(";")(rest).or_else(|error| match error {
        nom::Err::Error(error) => {
            let known = grammar.keywords(Place::Clause);
            fail(
                error
                    .into_diagnostic(rest.extra)
                    .suggest(peek_word(rest), known),
            )
        }
        other => Err(other),
    })?;
    let message = Message {
        kind,
        signature,
        from,
        to,
        clauses,
    };
    Ok((rest, StatementKind::Message(Arc::new(message))))
}

fn clause<'a>(
    grammar: &Grammar<'_>,
    input: Input<'a>,
) -> Parsed<'a, Option<super::tree::Extension>> {
    cut(|input| grammar.attachment(Place::Clause, input)).parse(input)
}

pub(super) fn signature<'a>(grammar: &Grammar<'_>, input: Input<'a>) -> Parsed<'a, Signature> {
    let (rest, label) = match symbol("(")(input) {
        Ok((_, span)) => (
            input,
            Name {
                text: String::new(),
                span,
            }
            .into(),
        ),
        Err(_) => qualified_name(input)?,
    };
    let (rest, fields) = match symbol("(")(rest) {
        Ok(_) => {
            let fields = comma_list("(", |input| field(grammar, input, false), ")");
            cut(fields).map(Some).parse(rest)?
        }
        Err(_) => (rest, None),
    };
    let span = span_between(input, rest);
    Ok((
        rest,
        Signature {
            label,
            fields,
            span,
        },
    ))
}

pub(super) fn field<'a>(
    grammar: &Grammar<'_>,
    input: Input<'a>,
    in_record: bool,
) -> Parsed<'a, Field> {
    let (rest, secret) = opt((keyword("secret"), peek(word))).parse(input)?;
    let mut name = terminated(described("a field", word), symbol(":"));
    let (rest, name) = match in_record {
        true => name.parse(rest).map(|(rest, name)| (rest, Some(name)))?,
        false => opt(name).parse(rest)?,
    };
    let (rest, ty) = type_expression(rest)?;
    if let Ok((_, (_, role))) = (symbol("@"), word).parse(rest) {
        let message = "sessc does not support delegation";
        return fail(Diagnostic::new(UNSUPPORTED, ty.span.to(role.span), message));
    }
    let (rest, refinement) = match in_record {
        true => (rest, None),
        false => grammar.attachment(Place::Field, rest)?,
    };
    let field = Field {
        name,
        ty,
        is_secret: secret.is_some(),
        refinement,
        span: span_between(input, rest),
    };
    Ok((rest, field))
}

pub fn type_expression(input: Input<'_>) -> Parsed<'_, TypeExpression> {
    let (rest, name) = described("a type", qualified_name)(input)?;
    let (rest, arguments) = match symbol("<")(rest) {
        Ok(_) => nested(rest, comma_list("<", type_expression, ">"))?,
        Err(_) => (rest, Vec::new()),
    };
    let span = span_between(input, rest);
    Ok((
        rest,
        TypeExpression {
            name,
            arguments,
            span,
        },
    ))
}
