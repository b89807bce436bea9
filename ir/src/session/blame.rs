//! Puts a violation into words.

use super::Violation;
use super::checks::Objection;
use super::context::Context;
use super::deadline::Deadline;
use crate::monitor::{MessageId, ViolationKind};

/// An error message lists no more of the expected messages than this.
const LISTED: usize = 8;

fn describe(cx: &Context, message: MessageId) -> String {
    let (from, to) = cx.ends(message);
    let (from, to) = (cx.monitor.role_name(from), cx.monitor.role_name(to));
    format!("`{}` from {from} to {to}", cx.monitor.label(message))
}

fn list(cx: &Context, expected: &[MessageId]) -> String {
    let mut names: Vec<_> = (expected.iter().take(LISTED).map(|m| describe(cx, *m))).collect();
    if expected.len() > LISTED {
        names.push(format!("one of {} more", expected.len() - LISTED));
    }
    match names.is_empty() {
        true => "nothing more, since the session has ended".into(),
        false => names.join(" or "),
    }
}

fn violation(
    cx: &Context,
    kind: ViolationKind,
    message: MessageId,
    expected: Vec<MessageId>,
    source: Option<&str>,
    fault: &str,
) -> Box<Violation> {
    let declared = cx.monitor.message(message).map(|m| m.source.as_str());
    Box::new(Violation {
        kind,
        blame: cx.sender(message),
        message,
        expected,
        source: source.or(declared).unwrap_or_default().into(),
        reason: format!("{} {fault}", describe(cx, message)),
    })
}

pub fn bad_payload(
    cx: &Context,
    message: MessageId,
    expected: Vec<MessageId>,
    cause: &str,
) -> Box<Violation> {
    let fault = format!("has a bad payload: {cause}");
    violation(cx, ViolationKind::Payload, message, expected, None, &fault)
}

pub fn rejected(
    cx: &Context,
    message: MessageId,
    expected: Vec<MessageId>,
    objection: Option<&Objection>,
) -> Box<Violation> {
    use ViolationKind::{Order, Timing};
    let (kind, clause, fault) = match objection {
        Some(Objection::Late(clause)) => (Timing, clause, "is too late".into()),
        Some(Objection::Early(clause)) => (Timing, clause, "is too early".into()),
        Some(Objection::Expired(clause)) => {
            let fault = "is too late: the session has expired";
            return violation(cx, Timing, message, expected, Some(&clause.source), fault);
        }
        Some(Objection::False(clause, kind, None)) => (*kind, clause, "breaks a guard".into()),
        Some(Objection::False(clause, kind, Some(cause))) => {
            (*kind, clause, format!("breaks a guard ({cause})"))
        }
        Some(Objection::OverLimit(_)) | None => {
            let fault = format!("is out of order: expected {}", list(cx, &expected));
            return violation(cx, Order, message, expected, None, &fault);
        }
    };
    let fault = format!("{fault}: expected `{}`", clause.text);
    violation(cx, kind, message, expected, Some(&clause.source), &fault)
}

pub fn silence(cx: &Context, deadline: &Deadline, expected: Vec<MessageId>) -> Box<Violation> {
    let (kind, clause) = (ViolationKind::Timing, deadline.clause);
    let fault = format!("did not come in time: expected `{}`", clause.text);
    let source = Some(clause.source.as_str());
    violation(cx, kind, deadline.message, expected, source, &fault)
}
