//! Follows secrets across mappings, so that none is recorded or stored in clear by another name.

use sessc_ir::expr::Expr;
use sessc_ir::monitor::Message;
use sessc_ir::types::Type;
use sessc_ir::wire::{Binding, Mapping};

use super::Call;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::wires::codes::SECRET_KEY;

/// A place on the wire that a secret field is read from.
struct Secret<'a> {
    /// As `body.payment.card`.
    place: String,
    field: &'a str,
    label: &'a str,
}

/// Session keys and retry keys are kept in clear, so they cannot read a secret.
pub fn check(calls: &[Call], messages: &[Message]) -> Vec<Diagnostic> {
    let mut keyed: Vec<(Vec<&Mapping>, &Binding, Span)> = Vec::new();
    for call in calls {
        let exchange = &call.exchange;
        let keys = exchange.session.iter().chain(&exchange.retry).collect();
        keyed.extend(
            exchange
                .request
                .as_ref()
                .map(|binding| (keys, binding, call.span)),
        );
        for answer in &call.answers {
            let keys = answer.reply.session.iter().collect();
            keyed.extend(
                answer
                    .reply
                    .binding()
                    .map(|binding| (keys, binding, answer.span)),
            );
        }
    }
    let in_heads = in_heads(keyed.iter().map(|(_, binding, _)| *binding), messages);
    let leak = |(keys, binding, span): &(Vec<&Mapping>, &Binding, Span)| {
        let own = secrets(binding, messages);
        let read = || keys.iter().flat_map(|key| &key.inputs);
        let mut all = own.iter().chain(&in_heads);
        let Secret {
            place,
            field,
            label,
        } = all.find(|s| read().any(|i| overlap(&i.name, &s.place)))?;
        let message =
            format!("a key here reads `{place}`, which is the secret `{field}` of `{label}`");
        Some(Diagnostic::new(SECRET_KEY, *span, message))
    };
    keyed.iter().find_map(leak).into_iter().collect()
}

/// Makes a field secret if it is read from the same place as a secret one.
pub fn spread_secrets(calls: &[&Call], messages: Vec<Message>) -> Vec<Message> {
    let mut spread = messages.clone();
    let bindings = calls.iter().flat_map(|call| {
        let replies = call.answers.iter().filter_map(|a| a.reply.binding());
        call.exchange.request.iter().chain(replies)
    });
    let in_heads = in_heads(bindings.clone(), &messages);
    for binding in bindings {
        let secrets = secrets(binding, &messages);
        let fields = &mut spread[binding.message.index()].fields;
        for (field, mapping) in fields.iter_mut().zip(&binding.payload) {
            let others = secrets.iter().filter(|secret| secret.field != field.name);
            let mut others = others.chain(&in_heads);
            field.secret |=
                others.any(|s| mapping.inputs.iter().any(|i| overlap(&i.name, &s.place)));
        }
    }
    spread
}

/// A header or a query parameter means the same on every call, but each has a body of its own.
fn in_heads<'a, 'b>(
    bindings: impl Iterator<Item = &'b Binding>,
    messages: &'a [Message],
) -> Vec<Secret<'a>> {
    (bindings.flat_map(|binding| secrets(binding, messages)))
        .filter(|secret| secret.place.starts_with("header") || secret.place.starts_with("query"))
        .collect()
}

fn secrets<'a>(binding: &Binding, messages: &'a [Message]) -> Vec<Secret<'a>> {
    let message = &messages[binding.message.index()];
    let mut found = Vec::new();
    for (field, mapping) in message.fields.iter().zip(&binding.payload) {
        let mut places = Vec::new();
        for input in mapping.inputs.iter().filter(|_| field.holds_secret()) {
            match mapping.value {
                Expr::Input(_) if !field.secret => {
                    secret_parts(&input.name, &field.ty, &mut places)
                }
                _ => places.push(input.name.clone()),
            }
        }
        found.extend(places.into_iter().map(|place| Secret {
            place,
            field: &field.name,
            label: &message.label,
        }));
    }
    found
}

fn secret_parts(place: &str, ty: &Type, places: &mut Vec<String>) {
    let Type::Record(record) = ty else {
        return places.push(place.into());
    };
    for field in record.fields.iter().filter(|field| field.holds_secret()) {
        let inner = format!("{place}.{}", field.name);
        match field.secret {
            true => places.push(inner),
            false => secret_parts(&inner, &field.ty, places),
        }
    }
}

/// Whether one place is the other, or holds it.
pub fn overlap(a: &str, b: &str) -> bool {
    let holds = |outer: &str, inner: &str| {
        (inner.strip_prefix(outer)).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    holds(a, b) || holds(b, a)
}
