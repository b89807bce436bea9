//! A response property, with its names resolved and its expressions checked.

use std::collections::{BTreeMap, BTreeSet};

use sessc_ir::monitor::Slot;
use sessc_ir::types::{Field, Type};

use super::catalogue::{Catalogue, MessageId, Side, common_fields};
use super::codes::UNKNOWN_NAME;
use super::condition::{Condition, Names};
use super::syntax::{Pattern, Response};
use crate::diagnostic::Diagnostic;
use crate::plugin::Analysis;
use crate::syntax::tree::Name;

pub struct Promise {
    pub syntax: Response,
    /// The role whose own sends and receives it speaks of.
    pub at: Option<String>,
    pub trigger: Events,
    pub responses: Vec<Events>,
    /// Positions among the protocol's earlier properties.
    pub by: Vec<usize>,
    pub variants: Vec<Condition>,
    pub fair: BTreeSet<MessageId>,
}

/// What one pattern stands for.
pub struct Events {
    pub messages: BTreeMap<MessageId, Side>,
    pub condition: Option<Condition>,
}

/// What a property is resolved against.
pub struct Setting<'a> {
    pub catalogue: &'a Catalogue,
    pub analysis: &'a Analysis<'a>,
    /// The slots of the global protocol, or of the local one of the role that is given.
    pub slots: &'a dyn Fn(Option<&str>) -> &'a [Slot],
    pub earlier: &'a [&'a Response],
}

fn unknown(name: &Name, message: String) -> Diagnostic {
    Diagnostic::new(UNKNOWN_NAME, name.span, message)
}

impl Setting<'_> {
    pub fn resolve(&self, syntax: &Response) -> Result<Promise, Diagnostic> {
        let name = &syntax.name;
        if let Some(first) = self.earlier.iter().find(|it| it.name.text == name.text) {
            let error = unknown(name, format!("there are two properties called `{name}`"));
            return Err(error.related(first.name.span, "the first"));
        }
        let at = match &syntax.at {
            Some(role) => Some(self.role(role)?.to_owned()),
            None => self.sole_role(syntax)?,
        };
        // Among hand-written roles, a trigger counts from when its receiver takes it.
        let side = if self.catalogue.is_global() {
            Side::Sent
        } else {
            Side::Received
        };
        let mut trigger = self.events(&syntax.trigger, at.as_deref(), side)?;
        let each = syntax.responses.iter();
        let each = each.map(|(pattern, _)| self.events(pattern, at.as_deref(), Side::Sent));
        let mut responses = each.collect::<Result<Vec<_>, _>>()?;

        let trigger_fields = self.fields(&trigger);
        let response_fields = Vec::from_iter(responses.iter().map(|events| self.fields(events)));
        let on_trigger = Names {
            analysis: self.analysis,
            own: (&syntax.trigger.label.text, &trigger_fields),
            trigger: None,
            claimed: &[],
            slots: (self.slots)(at.as_deref()),
            reads_history: false,
        };
        let check = |written: &Option<_>, names| {
            let checked = written
                .as_ref()
                .map(|it| Condition::check(it, &Type::Bool, names));
            checked.transpose()
        };
        trigger.condition = check(&syntax.condition, on_trigger)?;
        let claimed = response_fields.concat();
        for (index, (pattern, written)) in syntax.responses.iter().enumerate() {
            let names = Names {
                own: (&pattern.label.text, &response_fields[index]),
                trigger: Some(on_trigger.own),
                claimed: &claimed,
                ..on_trigger
            };
            responses[index].condition = check(written, names)?;
        }

        let mut fair = BTreeSet::new();
        for pattern in &syntax.fair {
            fair.extend(self.events(pattern, None, Side::Sent)?.messages.into_keys());
        }
        let by = syntax.by.iter().map(|name| self.lemma(name));
        let mut promise = Promise {
            syntax: syntax.clone(),
            by: by.collect::<Result<_, _>>()?,
            at,
            trigger,
            responses,
            variants: Vec::new(),
            fair,
        };
        // A chain has no variables, and its variant reads the message that is under way.
        let is_chain = promise.is_chain(self.catalogue);
        let messages = self.catalogue.all().filter(|_| is_chain);
        let fields = messages
            .flat_map(|(_, message)| [Side::Sent, Side::Received].map(|side| message.fields(side)));
        let fields = Vec::from_iter(fields.flatten());
        let names = Names {
            own: ("", &fields),
            trigger: Some(on_trigger.own),
            slots: if is_chain { &[] } else { on_trigger.slots },
            reads_history: true,
            ..on_trigger
        };
        let variants = syntax
            .variants
            .iter()
            .map(|it| Condition::check(it, &Type::Int, names));
        promise.variants = variants.collect::<Result<_, _>>()?;
        Ok(promise)
    }

    fn role<'n>(&self, name: &'n Name) -> Result<&'n str, Diagnostic> {
        let roles = &self.catalogue.roles;
        match roles.contains(&name.text) {
            true => Ok(&name.text),
            false => Err(unknown(name, format!("there is no role called `{name}`"))
                .suggest(&name.text, roles)),
        }
    }

    /// The hand-written role that receives the trigger, if it also sends each response.
    fn sole_role(&self, syntax: &Response) -> Result<Option<String>, Diagnostic> {
        let catalogue = self.catalogue;
        let triggers = self.events(&syntax.trigger, None, Side::Received)?.messages;
        let receivers = BTreeSet::from_iter(triggers.keys().map(|id| &catalogue[*id].to));
        let responds = |role: &&String| {
            syntax.responses.iter().all(|(pattern, _)| {
                let own = self.events(pattern, Some(role), Side::Sent);
                own.is_ok_and(|events| events.messages.values().all(|side| *side == Side::Sent))
            })
        };
        let is_sole = receivers.len() == 1 && syntax.by.is_empty() && !syntax.is_assumed;
        let role = receivers
            .into_iter()
            .find(|role| catalogue.defined.contains(role));
        Ok(role.filter(|_| is_sole).filter(responds).cloned())
    }

    /// With no role `at`, each message counts on the side that is given.
    fn events(
        &self,
        pattern: &Pattern,
        at: Option<&str>,
        side: Side,
    ) -> Result<Events, Diagnostic> {
        let from = pattern
            .from
            .as_ref()
            .map(|role| self.role(role))
            .transpose()?;
        let to = pattern
            .to
            .as_ref()
            .map(|role| self.role(role))
            .transpose()?;
        let label = &pattern.label;
        let matching = self.catalogue.all().filter(|(_, message)| {
            message.label == label.text
                && from.is_none_or(|role| role == message.from)
                && to.is_none_or(|role| role == message.to)
        });
        let sided = matching.filter_map(|(id, message)| match at {
            None => Some((id, side)),
            Some(role) if role == message.from => Some((id, Side::Sent)),
            Some(role) => (role == message.to).then_some((id, Side::Received)),
        });
        let messages = BTreeMap::from_iter(sided);
        if messages.is_empty() {
            let written = self.analysis.sources.one_line(pattern.span);
            let message = format!(
                "{} has no message `{written}`",
                at.unwrap_or("the protocol")
            );
            let labels = self.catalogue.all().map(|(_, message)| &message.label);
            return Err(
                Diagnostic::new(UNKNOWN_NAME, pattern.span, message).suggest(&label.text, labels)
            );
        }
        Ok(Events {
            messages,
            condition: None,
        })
    }

    fn fields(&self, events: &Events) -> Vec<Field> {
        let each = events.messages.iter();
        let each = Vec::from_iter(each.map(|(id, side)| self.catalogue[*id].fields(*side)));
        common_fields(each.iter().map(Vec::as_slice))
    }

    fn lemma(&self, name: &Name) -> Result<usize, Diagnostic> {
        let known = self.earlier.iter().map(|earlier| &earlier.name.text);
        known
            .clone()
            .position(|known| *known == name.text)
            .ok_or_else(|| {
                let message = format!("no earlier property of this protocol is called `{name}`");
                unknown(name, message).suggest(&name.text, known)
            })
    }
}

impl Promise {
    /// Whether it is to be proved from other properties alone.
    pub fn is_chain(&self, catalogue: &Catalogue) -> bool {
        match &self.at {
            _ if catalogue.is_global() => !self.by.is_empty(),
            Some(role) => catalogue.is_open(role),
            None => true,
        }
    }

    /// The responses that `message` can be.
    pub fn responses_of(&self, message: MessageId) -> impl Iterator<Item = &Events> {
        let all = self.responses.iter();
        all.filter(move |events| events.messages.contains_key(&message))
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        let events = self.responses.iter().chain([&self.trigger]);
        events.filter_map(|events| events.condition.as_ref())
    }
}
