//! What a component lets its mediator reorder, drop and answer.

use std::collections::BTreeMap;

use sessc_ir::mediator::Response;
use sessc_ir::wire::Format;

use super::codes::{BAD_ANSWER, CONTRADICTION, UNKNOWN_NAME};
use super::party::{Awaits, Parties, Sided};
use super::syntax::{self, Declaration};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::wires::syntax::Selector;

#[derive(Clone, Default)]
pub(super) struct Permissions {
    /// Two messages may change places if one list has both.
    reorders: Vec<Vec<Sided>>,
    /// These may change places with any other.
    pub free: Vec<Sided>,
    pub drops: BTreeMap<Sided, Span>,
    pub answers: BTreeMap<Sided, Span>,
    pub responses: Vec<Response>,
}

impl Permissions {
    pub fn new(declaration: &Declaration, parties: &Parties<'_>) -> Result<Self, Vec<Diagnostic>> {
        let mut errors = Vec::new();
        let mut all = Permissions::default();
        for selectors in &declaration.reorders {
            let named = selectors
                .iter()
                .flat_map(|it| select(it, true, parties, &mut errors));
            let named: Vec<Sided> = named.collect();
            if selectors.len() > 1 {
                all.reorders.push(named);
            } else {
                all.free.extend(named);
            }
        }
        for selector in &declaration.drops {
            let named = select(selector, true, parties, &mut errors).into_iter();
            all.drops.extend(named.map(|it| (it, selector.label.span)));
        }
        for answer in &declaration.answers {
            for selector in &answer.calls {
                for call in select(selector, true, parties, &mut errors) {
                    let added = all.answer(call, selector, answer.response.as_ref(), parties);
                    errors.extend(added.err());
                }
            }
        }
        if errors.is_empty() {
            Ok(all)
        } else {
            Err(errors)
        }
    }

    pub fn may_swap(&self, one: Sided, other: Sided) -> bool {
        let has_both = |list: &Vec<Sided>| list.contains(&one) && list.contains(&other);
        self.free.contains(&one) || self.free.contains(&other) || self.reorders.iter().any(has_both)
    }

    fn answer(
        &mut self,
        call: Sided,
        Selector { label, .. }: &Selector,
        response: Option<&syntax::Response>,
        parties: &Parties<'_>,
    ) -> Result<(), Diagnostic> {
        let party = &parties.sides[call.0];
        let caller = parties.speaker(call);
        let Some(format) = party.call_format(call.1) else {
            let message = format!("`{label}` is not a call, so {caller} awaits no answer to it");
            return Err(Diagnostic::new(BAD_ANSWER, label.span, message));
        };
        if !party.waits(call.1).any(|it| it == Awaits::Acknowledgement) {
            let message = format!("{caller} may get a labelled reply to `{label}`");
            let error = Diagnostic::new(BAD_ANSWER, label.span, message);
            return Err(error.help("to have the proxy make that reply up, `insert` it"));
        }
        if let Some(first) = self.answers.insert(call, label.span) {
            let error = Diagnostic::new(
                CONTRADICTION,
                label.span,
                format!("`{label}` is answered twice"),
            );
            return Err(error.related(first, "first here"));
        }
        let span = response.map_or(label.span, |response| response.span);
        if let Some(fault) = fault(format, response) {
            return Err(Diagnostic::new(BAD_ANSWER, span, fault));
        }
        self.responses.extend(response.map(|response| Response {
            to: call.0,
            message: call.1,
            status: response.status.and_then(|status| status.try_into().ok()),
            text: response.text.clone(),
        }));
        Ok(())
    }
}

fn fault(format: &Format, response: Option<&syntax::Response>) -> Option<&'static str> {
    let Some(syntax::Response { status, text, .. }) = response else {
        let has_no_default = matches!(format, Format::Lines(_));
        return has_no_default
            .then_some("on `lines`, give the answer's line, as in `with 250 \"OK\"`");
    };
    match (format, status) {
        (Format::Http(_), Some(..200 | 307 | 308 | 400..)) | (Format::Lines(_), Some(400..)) => {
            Some("this status does not acknowledge a call")
        }
        (Format::Http(_), Some(204 | 205 | 304)) if !text.is_empty() => {
            Some("this status has no body")
        }
        (Format::Lines(_), _) if text.contains(['\r', '\n']) => Some("an answer is one line"),
        (Format::Http(_) | Format::Lines(_), _) => None,
        _ => Some("on this wire the answer is the empty message, so leave `with` out"),
    }
}

/// The messages that `selector` names, of which there must be some.
pub(super) fn select(
    selector: &Selector,
    is_said: bool,
    parties: &Parties<'_>,
    errors: &mut Vec<Diagnostic>,
) -> Vec<Sided> {
    let found = parties.selected(selector, is_said);
    if found.is_empty() {
        let (label, component) = (&selector.label, parties.component);
        let verb = if is_said { "sends" } else { "expects" };
        let from = selector.from.iter().map(|role| format!(" from {role}"));
        let ends: String = from
            .chain(selector.to.iter().map(|role| format!(" to {role}")))
            .collect();
        let message = format!("neither {component} nor a peer {verb} `{label}`{ends}");
        let known = parties.all().filter(|it| parties.is_said(*it) == is_said);
        let known = known.map(|it| &parties.message(it).label);
        errors.push(Diagnostic::new(UNKNOWN_NAME, label.span, message).suggest(&label.text, known));
    }
    found
}
