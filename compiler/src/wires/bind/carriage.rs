//! Tells the monitor what the wires say about each message.

use sessc_ir::monitor::{Carriage, Message, MessageId, Opens};

use super::Call;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::wires::codes::BAD_REPLY;

/// One for each of the protocol's messages. `calls` are those of all its wires.
pub fn carriages(calls: &[&Call], messages: &[Message]) -> Result<Vec<Carriage>, Diagnostic> {
    // Callers choose keys, unless the wires name the messages that open a session.
    let names_openers = calls.iter().any(|call| {
        let mut marked = call.answers.iter().filter_map(|answer| answer.opens);
        call.has_key_in_reply() || call.opens.or(marked.next()).is_some()
    });
    let unmarked = if names_openers {
        Opens::Never
    } else {
        Opens::NewKey
    };
    let mut table = Table {
        messages,
        carriages: vec![Carriage::Unspecified; messages.len()],
    };
    for call in calls {
        let request = call
            .exchange
            .request
            .as_ref()
            .map(|binding| binding.message);
        if let Some(request) = request {
            let key_in_reply = call.has_key_in_reply();
            let carriage = Carriage::Request {
                idempotent: call.idempotent,
                once: call.once,
                opens: call.opens.unwrap_or(if key_in_reply {
                    Opens::NewKey
                } else {
                    unmarked
                }),
                key_in_reply,
            };
            table.add(request, carriage, call.span)?;
        }
        for answer in &call.answers {
            let carriage = match request.filter(|_| !call.target.replies_stand_alone()) {
                Some(request) => Carriage::Reply { to: vec![request] },
                None => Carriage::Request {
                    idempotent: false,
                    once: false,
                    opens: answer.opens.unwrap_or(unmarked),
                    key_in_reply: false,
                },
            };
            if let Some(binding) = answer.reply.binding() {
                table.add(binding.message, carriage, answer.span)?;
            }
        }
    }
    Ok(table.carriages)
}

struct Table<'a> {
    messages: &'a [Message],
    carriages: Vec<Carriage>,
}

impl Table<'_> {
    /// A label with several bindings gets the most lenient of what they say.
    fn add(&mut self, id: MessageId, new: Carriage, span: Span) -> Result<(), Diagnostic> {
        match (&mut self.carriages[id.index()], new) {
            (old @ Carriage::Unspecified, new) => *old = new,
            (Carriage::Reply { to }, Carriage::Reply { to: more }) => {
                to.extend(more);
                to.sort_unstable();
                to.dedup();
            }
            (
                Carriage::Request {
                    idempotent,
                    once,
                    opens,
                    key_in_reply,
                },
                Carriage::Request {
                    idempotent: also_idempotent,
                    once: also_once,
                    opens: also_opens,
                    key_in_reply: also_in_reply,
                },
            ) => {
                *idempotent |= also_idempotent;
                *once &= also_once;
                *key_in_reply |= also_in_reply;
                if *opens == Opens::Never || also_opens == Opens::NewOrEndedKey {
                    *opens = also_opens;
                }
            }
            _ => {
                let label = &self.messages[id.index()].label;
                let message =
                    format!("`{label}` answers a request in one binding and not in another");
                return Err(Diagnostic::new(BAD_REPLY, span, message));
            }
        }
        Ok(())
    }
}
