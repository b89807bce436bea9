//! `on violation`: what an enforcing proxy does with a message that is at fault.

use nom::branch::alt;
use nom::combinator::{cut, opt, value};
use nom::sequence::{preceded, terminated};
use sessc_ir::monitor::{Message, OnViolation};

use super::codes::{CONTRADICTION, UNKNOWN_NAME};
use super::syntax::commas;
use crate::Protocol;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::toolkit::*;
use crate::syntax::tree::{File, ItemKind, Name};
use crate::wires::syntax::{Selector, selector};

/// `on violation [of LABEL, …] [in PROTOCOL] refuse | drop | abort;`
#[derive(Clone, Debug)]
pub struct Policy {
    pub messages: Vec<Selector>,
    pub protocol: Option<Name>,
    pub action: OnViolation,
    pub span: Span,
}

pub(crate) fn policy(input: Input<'_>) -> Parsed<'_, Policy> {
    let action = alt((
        value(OnViolation::Refuse, keyword("refuse")),
        value(OnViolation::Drop, keyword("drop")),
        value(OnViolation::Abort, keyword("abort")),
    ));
    let messages = opt(preceded(keyword("of"), commas(selector)));
    let protocol = opt(preceded(
        keyword("in"),
        cut(described("a protocol's name", word)),
    ));
    let parts = preceded((word, keyword("violation")), (messages, protocol, action));
    let (rest, ((messages, protocol, action), span)) =
        spanned(terminated(parts, symbol(";")))(input)?;
    let messages = messages.unwrap_or_default();
    Ok((
        rest,
        Policy {
            messages,
            protocol,
            action,
            span,
        },
    ))
}

fn declared_in(file: &File) -> impl Iterator<Item = &Policy> {
    file.items.iter().filter_map(|item| match &item.kind {
        ItemKind::Policy(policy) => Some(policy),
        _ => None,
    })
}

/// The policies for a message, the narrowest last. One that names no protocol is for those of its
/// own file, or for all if that has none.
fn fitting<'f>(
    files: &'f [File],
    protocol: &Protocol,
    message: &Message,
) -> Vec<(impl Ord + use<>, &'f Policy)> {
    let mut found = Vec::new();
    for file in files {
        for policy in declared_in(file) {
            let is_for_protocol = match &policy.protocol {
                Some(name) => name.text == protocol.name.text,
                None => file.id == protocol.name.span.file || file.protocols().next().is_none(),
            };
            let named =
                (policy.messages.iter()).filter(|it| it.fits(message, &protocol.graph.roles));
            let ends = named.map(|it| it.from.iter().chain(&it.to).count()).max();
            if is_for_protocol && (ends.is_some() || policy.messages.is_empty()) {
                found.push(((ends, policy.protocol.is_some()), policy));
            }
        }
    }
    found.sort_by_key(|(narrowness, _)| *narrowness);
    found
}

pub(crate) fn apply(files: &[File], protocol: &Protocol, messages: &mut [Message]) {
    for message in messages {
        let narrowest = fitting(files, protocol, message).pop();
        message.on_violation = narrowest
            .map(|(_, policy)| policy.action)
            .unwrap_or_default();
    }
}

/// Reports names that stand for nothing, and policies that disagree.
pub(crate) fn check(files: &[File], protocols: &[Protocol], report: &mut Vec<Diagnostic>) {
    let written = || files.iter().flat_map(File::protocols);
    if written().next().is_none() || files.iter().flat_map(declared_in).next().is_none() {
        return;
    }
    let labels = Vec::from_iter(crate::wires::labels(files));
    let names: Vec<&str> = written().map(|it| &*it.name.text).collect();
    let roles: Vec<&str> = written()
        .flat_map(|it| &it.roles)
        .map(|it| &*it.text)
        .collect();
    let mut require = |name: &Name, what: &str, known: &[&str]| {
        if !known.contains(&&*name.text) {
            let error = Diagnostic::new(
                UNKNOWN_NAME,
                name.span,
                format!("there is no {what} `{name}`"),
            );
            report.push(error.suggest(&name.text, known));
        }
    };
    for policy in files.iter().flat_map(declared_in) {
        policy
            .protocol
            .iter()
            .for_each(|name| require(name, "protocol", &names));
        for Selector { label, from, to } in &policy.messages {
            require(label, "label", &labels);
            from.iter()
                .chain(to)
                .for_each(|role| require(role, "role", &roles));
        }
    }
    for protocol in protocols {
        for message in protocol.messages().unwrap_or_default() {
            let found = fitting(files, protocol, &message);
            if let Some((narrowest, last)) = found.last()
                && let Some((_, rival)) = (found.iter())
                    .find(|(it, other)| it == narrowest && other.action != last.action)
            {
                let error = Diagnostic::new(
                    CONTRADICTION,
                    last.span,
                    "two policies are for the same message",
                );
                report.push(error.related(rival.span, "the other"));
            }
        }
    }
}
