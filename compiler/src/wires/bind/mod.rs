//! Binds one protocol's messages to the calls of one wire.

mod carriage;
mod precedence;
mod replies;
mod reverse;
mod secrets;

use sessc_ir::monitor::{Message, MessageId, Opens, RoleId};
use sessc_ir::wire::{Binding, Exchange, Mapping, Reply, Source, Writing};

pub use carriage::carriages;
pub use precedence::{ambiguity, nameless};
pub use reverse::check_keys;
pub(super) use reverse::make_writable;
pub use secrets::spread_secrets;

use super::Loaded;
use super::codes::{NO_SESSION, REPEATED, UNKNOWN_NAME};
use super::mappings::Site;
use super::settings::plain;
use super::syntax::{self, Details, Kind, Selector};
use super::targets::Target;
use crate::diagnostic::Diagnostic;
use crate::expr::Expression;
use crate::source::Span;
use crate::syntax::tree::Name;

/// An exchange among all of a protocol's messages, with what only the compiler needs to know.
pub struct Call {
    pub caller: RoleId,
    /// It has no replies yet.
    exchange: Exchange,
    target: Target,
    /// The position of its request in the declaration, if it has one.
    declared: Option<usize>,
    answers: Vec<Answer>,
    reverse: Reverse,
    idempotent: bool,
    once: bool,
    opens: Option<Opens>,
    span: Span,
}

/// How to write a binding's message, or why it cannot be written.
type Reverse = Option<Result<Writing, Diagnostic>>;

struct Answer {
    reply: Reply,
    /// The position of its reply in the declaration.
    declared: usize,
    site: Site,
    reverse: Reverse,
    opens: Option<Opens>,
    span: Span,
}

pub(super) struct Binder<'a> {
    pub wire: &'a Loaded,
    pub roles: &'a [Name],
    /// All of the protocol's.
    pub messages: &'a [Message],
    /// Those that the links put on this wire.
    pub carried: &'a [MessageId],
}

impl Call {
    fn new(caller: RoleId, callee: RoleId, target: &Target, span: Span) -> Call {
        Call {
            caller,
            exchange: Exchange {
                callee,
                endpoint: target.endpoint.clone(),
                conditions: Vec::new(),
                session: None,
                retry: None,
                request: None,
                replies: Vec::new(),
            },
            target: target.clone(),
            declared: None,
            answers: Vec::new(),
            reverse: None,
            idempotent: false,
            once: false,
            opens: None,
            span,
        }
    }

    pub fn into_exchange(self) -> Exchange {
        Exchange {
            replies: self.answers.into_iter().map(|a| a.reply).collect(),
            ..self.exchange
        }
    }

    pub fn callee(&self) -> RoleId {
        self.exchange.callee
    }

    /// Whether the request can start a session that its reply then names.
    fn has_key_in_reply(&self) -> bool {
        let names_session = |answer: &Answer| answer.reply.session.is_some();
        !self.target.replies_stand_alone() && self.answers.iter().any(names_session)
    }
}

impl Binder<'_> {
    /// The calls, in the order in which a proxy tries them.
    pub fn bind(&self) -> Result<Vec<Call>, Vec<Diagnostic>> {
        let declaration = &self.wire.declaration;
        let mut calls = Vec::new();
        let mut errors = Vec::new();
        for (index, request) in declaration.requests.iter().enumerate() {
            for message in self.selected(&request.selector) {
                match self.request(index, request, message) {
                    Ok(call) => calls.push(call),
                    Err(error) => errors.push(error),
                }
            }
        }
        if !errors.is_empty() {
            return Err(errors);
        }
        errors.extend(self.add_replies(&mut calls));
        if !errors.is_empty() {
            return Err(errors);
        }
        errors.extend(
            calls
                .iter_mut()
                .filter_map(|call| self.give_keys(call).err()),
        );
        errors.extend(calls.iter_mut().filter_map(|call| self.reverse(call).err()));
        errors.extend(secrets::check(&calls, self.messages));
        errors.extend(precedence::sort(&mut calls, self.roles));
        if errors.is_empty() {
            Ok(calls)
        } else {
            Err(errors)
        }
    }

    pub fn selected(&self, selector: &Selector) -> Vec<MessageId> {
        let fits = |id: &MessageId| selector.fits(self.message(*id), self.roles);
        self.carried.iter().copied().filter(fits).collect()
    }

    fn message(&self, id: MessageId) -> &Message {
        &self.messages[id.index()]
    }

    fn role(&self, id: RoleId) -> &str {
        &self.roles[id.index()].text
    }

    fn request(
        &self,
        index: usize,
        request: &syntax::Request,
        id: MessageId,
    ) -> Result<Call, Diagnostic> {
        let (target, message) = (&self.wire.targets[index], self.message(id));
        let (site, details) = (&target.request, &request.details);
        let mut call = Call::new(message.from, message.to, target, details.span);
        call.exchange.request = Some(self.binding(id, details, site, &["session", "retry"])?);
        call.exchange.conditions = conditions(details, site)?;
        call.exchange.session = own_key("session", details, message)
            .map(|k| site.key(k))
            .transpose()?;
        call.exchange.retry = own_key("retry", details, message)
            .map(|k| site.key(k))
            .transpose()?;
        call.declared = Some(index);
        call.idempotent = request.idempotent || target.idempotent;
        call.once = request.once;
        call.opens = request.opens;
        Ok(call)
    }

    /// `keys` are the names that the braces may have beside the message's fields.
    fn binding(
        &self,
        id: MessageId,
        details: &Details,
        site: &Site,
        keys: &[&str],
    ) -> Result<Binding, Diagnostic> {
        let message = self.message(id);
        let known =
            || (message.fields.iter().map(|field| &*field.name)).chain(keys.iter().copied());
        for (index, (name, _)) in details.mappings.iter().enumerate() {
            if !known().any(|known| known == name.text) {
                let text = format!("`{}` has no field `{name}`", message.label);
                return Err(
                    Diagnostic::new(UNKNOWN_NAME, name.span, text).suggest(&name.text, known())
                );
            }
            if let Some((first, _)) = details.mappings[..index]
                .iter()
                .find(|(n, _)| n.text == name.text)
            {
                let error =
                    Diagnostic::new(REPEATED, name.span, format!("`{name}` is mapped twice"));
                return Err(error.related(first.span, "first here"));
            }
        }
        let payload = message
            .fields
            .iter()
            .map(|field| match details.mapping(&field.name) {
                Some(mapping) => site.value(mapping, &field.ty),
                None => site.implied(field, message.fields.len() == 1, details.span),
            });
        Ok(Binding {
            message: id,
            payload: payload.collect::<Result<_, _>>()?,
            writing: None,
        })
    }

    /// Falls back on the wire's own keys.
    fn give_keys(&self, call: &mut Call) -> Result<(), Diagnostic> {
        let wire = &self.wire.declaration;
        let (site, span) = (&call.target.request, call.span);
        let key = |key| {
            site.key(key)
                .map_err(|e| e.related(span, "for this binding"))
        };
        if call.exchange.retry.is_none() && call.declared.is_some() {
            call.exchange.retry = wire.retry().map(key).transpose()?;
        }
        if call.exchange.session.is_none() && !call.has_key_in_reply() {
            call.exchange.session = match (wire.session(), wire.kind) {
                (Some(session), _) if call.declared.is_some() => Some(key(session)?),
                (Some(session), _) => key(session).ok(),
                (None, Kind::Lines | Kind::Thrift) => Some(plain("connection", Source::Connection)),
                (None, _) => None,
            };
        }
        if call.target.replies_stand_alone() {
            self.share_key_with_replies(call);
        }
        let is_keyless = |a: &Answer| a.reply.binding().is_some() && a.reply.session.is_none();
        let needs_key = match call.declared {
            Some(_) => !call.has_key_in_reply(),
            None => call.answers.iter().any(is_keyless),
        };
        if needs_key && call.exchange.session.is_none() {
            let error = Diagnostic::new(
                NO_SESSION,
                span,
                "nothing says which session this belongs to",
            );
            let example = "session = header[\"x-session-id\"];";
            return Err(error.help(format!("give the wire a key, as in `{example}`")));
        }
        Ok(())
    }

    /// Several sessions may share a stream, so a reply that has the request's key field uses it.
    fn share_key_with_replies(&self, call: &mut Call) {
        let wire = &self.wire.declaration;
        let request = call.declared.map(|index| &wire.requests[index]);
        let own = request
            .zip(call.exchange.request.as_ref())
            .and_then(|(request, binding)| {
                own_key("session", &request.details, self.message(binding.message))
            });
        let key = own
            .or(wire.session())
            .and_then(|key| call.target.reply.key(key).ok());
        let key = key.filter(|key| {
            key.reads_body() && (call.target.streams_requests() || request.is_none())
        });
        for answer in &mut call.answers {
            if answer.reply.session.is_none() && answer.reply.binding().is_some() {
                answer.reply.session.clone_from(&key);
            }
        }
    }
}

/// `{ session = … }` or `{ retry = … }`, unless the message has a field of that name.
fn own_key<'d>(name: &str, details: &'d Details, message: &Message) -> Option<&'d Expression> {
    (details.mapping(name)).filter(|_| message.fields.iter().all(|field| field.name != name))
}

fn conditions(details: &Details, site: &Site) -> Result<Vec<Mapping>, Diagnostic> {
    let conjuncts = details.condition.iter().flat_map(Expression::conjuncts);
    conjuncts.map(|conjunct| site.condition(conjunct)).collect()
}
