//! Turns bindings round, for a proxy that must write their messages.

mod inverse;
mod needs;
mod values;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Carriage, Message, RoleId};
use sessc_ir::types::Type;
use sessc_ir::wire::{
    Binding, DocumentFormat, Endpoint, Format, Input, LinePattern, Mapping, Meaning, Source, Write,
    Writing,
};

use super::secrets::overlap;
use super::{Binder, Call, Reverse};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::tree::Name;
use crate::wires::codes::{IRREVERSIBLE, NO_SOURCE, UNWRITABLE};
use crate::wires::mappings::Site;
use crate::wires::syntax::{Document, Kind, Target, Writes};
use crate::wires::{Loaded, patterns, settings};

/// The headers that say how a message is framed and how its call ended.
const FRAMING_HEADERS: [&str; 13] = [
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "grpc-encoding",
    "grpc-message",
    "grpc-status",
    "grpc-timeout",
    "keep-alive",
    "sessc-refused",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// Gives each message that a role among `senders` sends its [`Writing`], or says why it has none.
/// Of a label's several bindings, one that can be written is enough.
pub(in crate::wires) fn make_writable(
    wire: &Loaded,
    calls: &mut [Call],
    senders: impl Fn(RoleId) -> bool,
) -> Vec<Diagnostic> {
    let (mut requests, mut errors) = (Vec::new(), Vec::new());
    if wire.declaration.is_lenient() && !calls.is_empty() {
        let name = &wire.declaration.name;
        let error = Diagnostic::new(
            UNWRITABLE,
            name.span,
            format!("a proxy cannot translate `{name}`, which is `lenient`"),
        );
        errors.push(error.note("a field that cannot be read would have no value to go on with"));
    }
    for call in calls {
        if senders(call.callee()) {
            let replies =
                (call.answers.iter_mut()).filter_map(|answer| match &mut answer.reply.meaning {
                    Meaning::Message(binding) => Some((binding, &answer.reverse)),
                    Meaning::Undo => None,
                });
            errors.extend(adopt(replies.collect()));
        }
        errors.extend(unsupported(call, &wire.format));
        if senders(call.caller) {
            requests
                .extend((call.exchange.request.as_mut()).map(|binding| (binding, &call.reverse)));
        }
    }
    errors.extend(adopt(requests));
    errors.dedup();
    errors
}

/// A session has one key on both wires, so both must have it from the same side.
pub fn check_keys(own: &[Message], network: &[Message], component: &Name) -> Option<Diagnostic> {
    let is_born = |message: &Message| match message.carriage {
        Carriage::Request { key_in_reply, .. } => Some(key_in_reply),
        _ => None,
    };
    let mut pairs = own.iter().flat_map(|a| network.iter().map(move |b| (a, b)));
    let (Message { label, .. }, _) = pairs.find(|(a, b)| {
        (a.from, a.to, &a.label) == (b.from, b.to, &b.label)
            && is_born(a).zip(is_born(b)).is_some_and(|(a, b)| a != b)
    })?;
    let message = format!(
        "`{label}` brings the session key on one wire, and gets it from its reply on the other"
    );
    let error = Diagnostic::new(NO_SOURCE, component.span, message);
    Some(error.help("have both wires name the key in the request, or both in the reply"))
}

fn adopt(mut bindings: Vec<(&mut Binding, &Reverse)>) -> Vec<Diagnostic> {
    let mut written = Vec::new();
    for (binding, reverse) in &mut bindings {
        if let Some(Ok(writing)) = reverse {
            binding.writing = Some(writing.clone());
            written.push(binding.message);
        }
    }
    bindings.retain(|(binding, _)| !written.contains(&binding.message));
    (bindings.into_iter())
        .filter_map(|(_, reverse)| reverse.clone()?.err())
        .collect()
}

/// What a proxy can neither write nor take in and translate.
fn unsupported(call: &Call, format: &Format) -> Option<Diagnostic> {
    let starts = |pattern: &LinePattern, start: &LinePattern| {
        pattern.0.starts_with(&start.0) || start.0.starts_with(&pattern.0)
    };
    let what = match (&call.target.endpoint, format) {
        (Endpoint::Greeting, _) => "a greeting with a label",
        (Endpoint::CommandBody(_), _) => "the body of a command",
        (Endpoint::Command(own), Format::Lines(lines)) => {
            let switching = lines.switches.iter().map(|switch| &switch.command);
            (switching.chain(&lines.last_readable)).find(|named| starts(own, named))?;
            "a command that an `after` rule names"
        }
        _ if call.target.replies_stand_alone() => "a gRPC stream",
        _ => return None,
    };
    let message = format!("a proxy cannot translate {what}");
    Some(Diagnostic::new(UNWRITABLE, call.span, message))
}

/// One binding, with all that is read from its message.
struct Forward<'a> {
    message: &'a Message,
    binding: &'a Binding,
    conditions: &'a [Mapping],
    session: Option<&'a Mapping>,
    retry: Option<&'a Mapping>,
    /// The `write` clauses that apply, the binding's own last.
    clauses: Vec<&'a Writes>,
    /// The path template, for a request.
    endpoint: Option<&'a Endpoint>,
    pattern: Option<&'a Name>,
    site: &'a Site,
    span: Span,
}

impl Binder<'_> {
    /// Fails only on a `write` that is wrong whoever uses the wire.
    pub(super) fn reverse(&self, call: &mut Call) -> Result<(), Diagnostic> {
        let (wire, exchange) = (&self.wire.declaration, &call.exchange);
        if let (Some(binding), Some(index)) = (&exchange.request, call.declared) {
            let request = &wire.requests[index];
            let forward = Forward {
                message: self.message(binding.message),
                binding,
                conditions: &exchange.conditions,
                session: exchange.session.as_ref(),
                retry: exchange.retry.as_ref(),
                clauses: (wire.writes().into_iter().chain([&request.details.writes])).collect(),
                endpoint: Some(&exchange.endpoint),
                pattern: match &request.target {
                    Target::Command(pattern) => Some(pattern),
                    _ => None,
                },
                site: &call.target.request,
                span: call.span,
            };
            call.reverse = forward.reverse()?;
        }
        for answer in &mut call.answers {
            let (reply, written) = (&answer.reply, &wire.replies[answer.declared]);
            let Some(binding) = reply.binding() else {
                continue;
            };
            let forward = Forward {
                message: self.message(binding.message),
                binding,
                conditions: &reply.conditions,
                session: reply.session.as_ref(),
                retry: None,
                clauses: vec![&written.details.writes],
                endpoint: None,
                pattern: written.pattern.as_ref(),
                site: &answer.site,
                span: answer.span,
            };
            answer.reverse = forward.reverse()?;
        }
        Ok(())
    }
}

impl Forward<'_> {
    fn reverse(&self) -> Result<Reverse, Diagnostic> {
        let places = self.clauses.iter().flat_map(|clause| &clause.places);
        let given =
            places.map(|(place, value)| values::check(place, value, self.message, self.site));
        let mut documents = self.clauses.iter().filter_map(|c| c.document.as_ref());
        let writing = Writing {
            writes: given.collect::<Result<_, _>>()?,
            pattern: self.pattern.map(patterns::line_as_written).transpose()?,
            document: match documents.next_back() {
                None | Some(Document::Json) => DocumentFormat::Json,
                Some(Document::Form) => DocumentFormat::Form,
                Some(Document::Xml(root)) => DocumentFormat::Xml(settings::element_name(root)?),
            },
            names_session: false,
        };
        let label = &self.message.label;
        let why =
            |error: Diagnostic| error.note(format!("a proxy that translates must write `{label}`"));
        Ok(Some(self.complete(writing).map_err(why)))
    }

    /// Adds the writes that follow from the mappings to those that were given.
    fn complete(&self, mut writing: Writing) -> Result<Writing, Diagnostic> {
        let fields = &self.message.fields;
        if let Some((field, name)) = fields.iter().find_map(|f| Some((f, opaque_part(&f.ty)?))) {
            let message = format!(
                "`{}` holds a `{name}`, which sessc cannot look into",
                field.name
            );
            let error = Diagnostic::new(UNWRITABLE, self.span, message);
            return Err(error.help("give it a record type with the fields that are to cross"));
        }
        let input = |index: usize| Expr::Input(index as u32);
        let named = fields.iter().map(|field| field.name.as_str());
        let mut mappings: Vec<(&str, &Mapping)> = named.zip(&self.binding.payload).collect();
        let mut derived: Vec<Write> = (self.binding.payload.iter().enumerate())
            .flat_map(|(index, mapping)| inverse::of_value(mapping, input(index)))
            .collect();
        let keys = [("session", self.session), ("retry", self.retry)];
        for (offset, (name, key)) in keys.into_iter().enumerate() {
            let Some(key) = key.filter(|key| !self.comes_with_the_call(key)) else {
                continue;
            };
            // A key that is also a field is written as that field.
            if !key.inputs.iter().all(|place| is_among(place, &derived)) {
                writing.names_session |= name == "session";
                derived.extend(inverse::of_value(key, input(fields.len() + offset)));
            }
            mappings.push((name, key));
        }
        let mut implied: Vec<Write> = (self.conditions.iter())
            .flat_map(inverse::of_condition)
            .collect();
        implied.append(&mut derived);
        implied.retain(|write| {
            writing
                .writes
                .iter()
                .all(|w| w.place.name != write.place.name)
        });
        writing.writes.splice(..0, implied);

        let read = mappings.iter().flat_map(|(_, mapping)| &mapping.inputs);
        let mut places = read.chain(writing.writes.iter().map(|write| &write.place));
        if let Some(place) = places.find(|place| !self.can_write(place)) {
            let message = format!("a proxy cannot choose `{}`", place.name);
            return Err(Diagnostic::new(UNWRITABLE, self.span, message));
        }
        let unwritten = |mapping: &'_ Mapping| {
            let mut places = mapping.inputs.iter();
            (places.find(|place| !is_among(place, &writing.writes))).map(|place| place.name.clone())
        };
        let irreversible = |what: String, place: String| {
            let error = Diagnostic::new(IRREVERSIBLE, self.span, what);
            Err(error.help(format!("say what goes there: `write {{ {place} = … }}`")))
        };
        for (name, mapping) in mappings {
            if let Some(place) = unwritten(mapping) {
                return irreversible(
                    format!("`{place}` cannot be worked out from `{name}`"),
                    place,
                );
            }
        }
        for condition in self.conditions {
            let is_read = |place: &Input| is_among(place, &writing.writes);
            if let Some(place) = unwritten(condition)
                && !condition.inputs.iter().any(is_read)
                && !inverse::holds_of_nothing(condition)
            {
                return irreversible(format!("nothing makes the `if` on `{place}` true"), place);
            }
        }
        needs::check(&writing, self.endpoint, &self.site.body, self.span)?;
        Ok(writing)
    }

    /// Whether a key is that of the call itself, or of a connection that the session has alone.
    fn comes_with_the_call(&self, key: &Mapping) -> bool {
        key.inputs.iter().all(|input| match input.source {
            Source::Stream => true,
            Source::Connection => matches!(self.site.kind, Kind::Lines | Kind::Thrift),
            _ => false,
        })
    }

    fn can_write(&self, place: &Input) -> bool {
        match &place.source {
            Source::Connection | Source::Stream => false,
            Source::Header(name, _) if name == "content-type" => self.site.kind == Kind::Http,
            Source::Header(name, _) => !FRAMING_HEADERS.contains(&name.as_str()),
            _ => true,
        }
    }
}

fn is_among(place: &Input, writes: &[Write]) -> bool {
    // That a field is there says nothing of what is in it.
    let fills = |written: &Input| inverse::is_presence(place) || !inverse::is_presence(written);
    (writes.iter()).any(|write| overlap(&write.place.name, &place.name) && fills(&write.place))
}

fn opaque_part(ty: &Type) -> Option<&str> {
    match ty {
        Type::Opaque(name) => Some(name),
        Type::List(item) | Type::Map(_, item) => opaque_part(item),
        Type::Record(record) => record.fields.iter().find_map(|f| opaque_part(&f.ty)),
        _ => None,
    }
}
