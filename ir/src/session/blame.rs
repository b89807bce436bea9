//! Puts a violation into words.

use super::Violation;
use super::checks::Objection;
use super::deadline::Deadline;
use crate::monitor::{Carriage, Message, MessageId, Monitor, OnViolation, ViolationKind};

/// An error message lists no more of the expected messages than this.
const LISTED: usize = 8;

fn describe(monitor: &Monitor, message: MessageId) -> String {
    let Some(Message {
        from, to, label, ..
    }) = monitor.message(message)
    else {
        return String::new();
    };
    let (from, to) = (monitor.role_name(*from), monitor.role_name(*to));
    format!("`{label}` from {from} to {to}")
}

/// A caller waits for a reply with a label, which only the callee can give, so neither half of
/// such a call can go missing in silence.
fn consequence(monitor: &Monitor, id: MessageId, message: &Message) -> OnViolation {
    let answers =
        |other: &Message| matches!(&other.carriage, Carriage::Reply { to } if to.contains(&id));
    let is_reply = matches!(message.carriage, Carriage::Reply { .. });
    match message.on_violation {
        OnViolation::Drop if is_reply || monitor.messages.iter().any(answers) => {
            OnViolation::Refuse
        }
        declared => declared,
    }
}

impl Violation {
    fn new(
        monitor: &Monitor,
        id: MessageId,
        kind: ViolationKind,
        expected: Vec<MessageId>,
        source: Option<&str>,
        fault: &str,
    ) -> Box<Violation> {
        let message = monitor.message(id).cloned().unwrap_or_default();
        Box::new(Violation {
            kind,
            blame: message.from,
            message: id,
            expected,
            consequence: consequence(monitor, id, &message),
            source: source.map_or(message.source, Into::into),
            reason: format!("{} {fault}", describe(monitor, id)),
        })
    }

    pub fn bad_payload(
        monitor: &Monitor,
        message: MessageId,
        expected: Vec<MessageId>,
        cause: &str,
    ) -> Box<Violation> {
        let fault = format!("has a bad payload: {cause}");
        Violation::new(
            monitor,
            message,
            ViolationKind::Payload,
            expected,
            None,
            &fault,
        )
    }

    pub fn out_of_order(
        monitor: &Monitor,
        message: MessageId,
        expected: Vec<MessageId>,
    ) -> Box<Violation> {
        let listed = expected.iter().take(LISTED);
        let mut names: Vec<_> = listed.map(|id| describe(monitor, *id)).collect();
        if expected.len() > LISTED {
            names.push(format!("one of {} more", expected.len() - LISTED));
        } else if expected.is_empty() {
            names.push("nothing more, since the session has ended".into());
        }
        let fault = format!("is out of order: expected {}", names.join(" or "));
        Violation::new(
            monitor,
            message,
            ViolationKind::Order,
            expected,
            None,
            &fault,
        )
    }

    pub(super) fn rejected(
        monitor: &Monitor,
        message: MessageId,
        expected: Vec<MessageId>,
        objection: Option<&Objection>,
    ) -> Box<Violation> {
        use ViolationKind::Timing;
        let (kind, clause, fault) = match objection {
            Some(Objection::Late(clause)) => (Timing, clause, "is too late".into()),
            Some(Objection::Early(clause)) => (Timing, clause, "is too early".into()),
            Some(Objection::Expired(clause)) => {
                let (source, fault) = (
                    clause.source.as_str(),
                    "is too late: the session has expired",
                );
                return Violation::new(monitor, message, Timing, expected, Some(source), fault);
            }
            Some(Objection::False(clause, kind, None)) => (*kind, clause, "breaks a guard".into()),
            Some(Objection::False(clause, kind, Some(cause))) => {
                (*kind, clause, format!("breaks a guard ({cause})"))
            }
            Some(Objection::OverLimit(_)) | None => {
                return Violation::out_of_order(monitor, message, expected);
            }
        };
        let fault = format!("{fault}: expected `{}`", clause.text);
        Violation::new(
            monitor,
            message,
            kind,
            expected,
            Some(&clause.source),
            &fault,
        )
    }

    pub(super) fn silence(
        monitor: &Monitor,
        deadline: &Deadline,
        expected: Vec<MessageId>,
    ) -> Box<Violation> {
        let (kind, clause) = (ViolationKind::Timing, deadline.clause);
        let fault = format!("did not come in time: expected `{}`", clause.text);
        Violation::new(
            monitor,
            deadline.message,
            kind,
            expected,
            Some(&clause.source),
            &fault,
        )
    }
}
