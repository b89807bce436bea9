//! Attaches each `reply` and `undo` to the calls that it answers.

use sessc_ir::monitor::MessageId;
use sessc_ir::wire::{Endpoint, Meaning, Reply};

use super::{Answer, Binder, Call, conditions, own_key};
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::QualifiedName;
use crate::wires::codes::BAD_REPLY;
use crate::wires::patterns;
use crate::wires::syntax::{self, Kind};
use crate::wires::targets::Target;

/// A reply, and its position in the declaration.
type Declared<'a> = (usize, &'a syntax::Reply);

impl Binder<'_> {
    pub(super) fn add_replies(&self, calls: &mut Vec<Call>) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for declared in self.wire.declaration.replies.iter().enumerate() {
            let (_, reply) = declared;
            match &reply.selector {
                Some(selector) => {
                    let messages = self.selected(selector).into_iter();
                    errors.extend(messages.filter_map(|id| self.label(declared, id, calls).err()));
                }
                None => errors.extend(self.undo(declared, calls).err()),
            }
        }
        errors
    }

    fn label(
        &self,
        declared @ (_, reply): Declared,
        id: MessageId,
        calls: &mut Vec<Call>,
    ) -> Result<(), Diagnostic> {
        let message = self.message(id);
        let goes_back = |call: &Call| (call.caller, call.callee()) == (message.to, message.from);
        let mut answered = Vec::new();
        for name in &reply.to {
            let target = self.unlabelled(name)?;
            if let Some(target) = &target
                && !(calls.iter()).any(|c| goes_back(c) && c.target.endpoint == target.endpoint)
            {
                calls.push(Call::new(
                    message.to,
                    message.from,
                    target,
                    reply.details.span,
                ));
            }
            let is_answered = self.answered_by(name, target);
            let fits = |call: &Call| goes_back(call) && is_answered(call);
            answered.extend((0..calls.len()).filter(|index| fits(&calls[*index])));
        }
        if answered.is_empty() {
            let (from, to) = (self.role(message.from), self.role(message.to));
            let text = format!(
                "`{}` goes from {from} to {to}, and no such request goes from {to} to {from}",
                message.label
            );
            return Err(Diagnostic::new(BAD_REPLY, reply.details.span, text));
        }
        answered.sort_unstable();
        answered.dedup();
        (answered.into_iter())
            .try_for_each(|index| self.attach(declared, Some(id), &mut calls[index]))
    }

    fn undo(&self, declared @ (_, reply): Declared, calls: &mut [Call]) -> Result<(), Diagnostic> {
        if let Some((name, _)) = reply.details.mappings.first() {
            return Err(Diagnostic::new(
                BAD_REPLY,
                name.span,
                "`undo` has no fields to map",
            ));
        }
        let targets = reply
            .to
            .iter()
            .map(|name| Ok(self.answered_by(name, self.unlabelled(name)?)));
        let targets: Vec<_> = targets.collect::<Result<_, Diagnostic>>()?;
        for call in calls.iter_mut().filter(|call| call.declared.is_some()) {
            let mut targets = targets.iter();
            if reply.to.is_empty() || targets.any(|is_answered| is_answered(call)) {
                self.attach(declared, None, call)?;
            }
        }
        Ok(())
    }

    /// The method or the greeting that `name` is, or `None` if it is the label of a request.
    fn unlabelled(&self, name: &QualifiedName) -> Result<Option<Target>, Diagnostic> {
        let wire = &self.wire.declaration;
        if wire.requests_called(name).next().is_some() {
            return Ok(None);
        }
        if wire.is_greeting(name) {
            return Ok(Some(Target::on_lines(Endpoint::Greeting)));
        }
        if wire.kind != Kind::Grpc || name.qualifier.is_empty() {
            let labels = wire
                .requests
                .iter()
                .map(|request| &request.selector.label.text);
            let error = Diagnostic::new(
                BAD_REPLY,
                name.span(),
                format!("no request is called `{name}`"),
            );
            return Err(error.suggest(&name.to_string(), labels));
        }
        let target = Target::method(name, &self.wire.pool)?;
        if !target.replies_stand_alone() {
            let error =
                Diagnostic::new(BAD_REPLY, name.span(), format!("`{name}` does not stream"));
            return Err(error.help("give its request a label, and name that here"));
        }
        Ok(Some(target))
    }

    /// Where requests stream, a reply may follow any of them, so it belongs to the whole method.
    fn answered_by(
        &self,
        name: &QualifiedName,
        unlabelled: Option<Target>,
    ) -> impl Fn(&Call) -> bool {
        let requests = self.wire.declaration.requests_called(name);
        let requests: Vec<usize> = requests.map(|(index, _)| index).collect();
        move |call| {
            let same_method = |target: &Target| target.endpoint == call.target.endpoint;
            unlabelled.as_ref().is_some_and(same_method)
                || requests.iter().any(|index| {
                    call.declared == Some(*index)
                        || call.target.streams_requests() && same_method(&self.wire.targets[*index])
                })
        }
    }

    fn attach(
        &self,
        (declared, written): Declared,
        id: Option<MessageId>,
        call: &mut Call,
    ) -> Result<(), Diagnostic> {
        let (details, span) = (&written.details, written.details.span);
        if written.opens.is_some() && !(id.is_some() && call.target.replies_stand_alone()) {
            let error =
                Diagnostic::new(BAD_REPLY, span, "a reply belongs to its request's session");
            return Err(error.help("put `opens` on the request"));
        }
        if id.is_some() && matches!(&call.target.endpoint, Endpoint::Thrift(m) if m.oneway) {
            return Err(Diagnostic::new(
                BAD_REPLY,
                span,
                "a `oneway` method has no reply",
            ));
        }
        let (statuses, mut site) = call.target.reply_with(&written.statuses)?;
        let pattern = written.pattern.as_ref().map(patterns::line).transpose()?;
        site.captures = pattern.iter().flat_map(patterns::line_names).collect();
        let key = id.and_then(|id| own_key("session", details, self.message(id)));
        let reply = Reply {
            statuses,
            pattern,
            conditions: conditions(details, &site)?,
            session: key.map(|key| site.key(key)).transpose()?,
            meaning: match id {
                Some(id) => Meaning::Message(self.binding(id, details, &site, &["session"])?),
                None => Meaning::Undo,
            },
        };
        let opens = written.opens;
        call.answers.push(Answer {
            reply,
            declared,
            site,
            reverse: None,
            opens,
            span,
        });
        Ok(())
    }
}
