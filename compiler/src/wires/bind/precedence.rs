//! Puts narrower bindings before wider ones, and finds those that could never match.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use sessc_ir::wire::{Endpoint, LinePattern, Piece, Reply, Segment};

use super::Call;
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::Name;
use crate::wires::codes::AMBIGUOUS;

/// Bindings that are as narrow as each other stay in their written order.
pub fn sort(calls: &mut [Call], roles: &[Name]) -> Vec<Diagnostic> {
    calls.sort_by_cached_key(|call| {
        let conditions = call.exchange.conditions.len();
        (width(&call.exchange.endpoint), conditions == 0)
    });
    let mut errors = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        errors.extend(
            calls[..index]
                .iter()
                .find_map(|earlier| ambiguity(earlier, call, roles)),
        );
    }
    for call in calls {
        call.answers
            .sort_by_cached_key(|answer| reply_width(&answer.reply));
        for (index, answer) in call.answers.iter().enumerate() {
            let hider = call.answers[..index]
                .iter()
                .find(|e| hides(&e.reply, &answer.reply));
            errors.extend(hider.map(|hider| {
                Diagnostic::new(AMBIGUOUS, answer.span, "no reply can fit this binding")
                    .related(hider.span, "this one takes them all")
                    .help("tell them apart with `status` or `if`")
            }));
        }
    }
    errors
}

/// An error if `hider`, which is tried first, takes every request that `call` could.
pub fn ambiguity(hider: &Call, call: &Call, roles: &[Name]) -> Option<Diagnostic> {
    let (earlier, later) = (&hider.exchange, &call.exchange);
    if earlier.callee != later.callee
        || nameless(&earlier.endpoint) != nameless(&later.endpoint)
        || !earlier
            .conditions
            .iter()
            .all(|c| later.conditions.contains(c))
    {
        return None;
    }
    if call.caller == hider.caller {
        let error = Diagnostic::new(AMBIGUOUS, call.span, "no request can fit this binding");
        return Some(
            (error.related(hider.span, "this one takes them all"))
                .help("tell them apart with `if`"),
        );
    }
    let (first, second) = (&roles[hider.caller.index()], &roles[call.caller.index()]);
    let message = format!("{first} and {second} make the same call, and nothing says who sent it");
    let error = Diagnostic::new(AMBIGUOUS, call.span, message).help(format!(
        "bind each sender, as in `label from {first} = request … if …;`"
    ));
    Some(match hider.span == call.span {
        true => error,
        false => error.related(hider.span, format!("{first}'s binding")),
    })
}

/// Orders endpoints so that one which fits fewer requests comes first.
fn width(endpoint: &Endpoint) -> (Vec<u8>, Reverse<usize>) {
    match endpoint {
        Endpoint::Http { path, .. } => {
            let widths = path.iter().map(|segment| match segment {
                Segment::Literal(_) => 0,
                Segment::One { prefix, suffix, .. } if prefix.len() + suffix.len() > 0 => 1,
                Segment::One { .. } => 2,
                Segment::Rest(_) => 3,
            });
            (widths.collect(), Reverse(0))
        }
        Endpoint::Command(pattern) | Endpoint::CommandBody(pattern) => {
            (Vec::new(), Reverse(literals(pattern).len()))
        }
        Endpoint::Grpc { .. } | Endpoint::Thrift(_) | Endpoint::Greeting => {
            (Vec::new(), Reverse(0))
        }
    }
}

fn reply_width(reply: &Reply) -> impl Ord + use<> {
    let statuses: usize = reply.statuses.iter().map(RangeInclusive::len).sum();
    (
        reply.conditions.is_empty(),
        Reverse(
            reply
                .pattern
                .as_ref()
                .map(|pattern| literals(pattern).len()),
        ),
        reply.statuses.is_empty(),
        statuses,
    )
}

fn hides(earlier: &Reply, later: &Reply) -> bool {
    let covers = |status: u16| earlier.statuses.iter().any(|range| range.contains(&status));
    earlier.statuses.is_empty() == later.statuses.is_empty()
        && later.statuses.iter().cloned().flatten().all(covers)
        && earlier.pattern.as_ref().map(literals) == later.pattern.as_ref().map(literals)
        && (earlier.conditions.iter()).all(|condition| later.conditions.contains(condition))
}

fn literals(pattern: &LinePattern) -> Vec<&Piece> {
    (pattern
        .0
        .iter()
        .filter(|piece| matches!(piece, Piece::Literal(_))))
    .collect()
}

/// The endpoint without the names of its captures, which do not change what fits it.
pub fn nameless(endpoint: &Endpoint) -> Endpoint {
    let mut endpoint = endpoint.clone();
    match &mut endpoint {
        Endpoint::Http { path, .. } => {
            for segment in path {
                if let Segment::One { name, .. } | Segment::Rest(name) = segment {
                    *name = None;
                }
            }
        }
        Endpoint::Command(LinePattern(pieces)) | Endpoint::CommandBody(LinePattern(pieces)) => {
            // A pattern matches the start of a line, so what follows its last word fits anything.
            while pieces
                .pop_if(|piece| !matches!(piece, Piece::Literal(_)))
                .is_some()
            {}
            for piece in pieces {
                if let Piece::Capture(name) = piece {
                    name.clear();
                }
            }
        }
        Endpoint::Thrift(method) => (method.oneway, method.returns) = (false, None),
        Endpoint::Grpc { .. } | Endpoint::Greeting => {}
    }
    endpoint
}
