//! Puts each of a protocol's messages on the wire that links its two roles.

use std::collections::HashMap;

use sessc_ir::monitor::{Carriage, Message, MessageId};

use super::bind::{self, Binder, Call};
use super::codes::{REPEATED, UNBOUND, UNKNOWN_NAME, UNLINKED, WRONG_FORMAT};
use super::syntax::{Kind, Link, WireDeclaration};
use super::{Loaded, Wiring};
use crate::Protocol;
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::Name;

/// A protocol on its wires. Its messages are numbered among all of the protocol's.
pub(super) struct Bound<'a> {
    pub messages: Vec<Message>,
    pub carriages: Vec<Carriage>,
    pub wires: Vec<(&'a Loaded, Vec<Call>)>,
    pub warnings: Vec<Diagnostic>,
}

impl Link {
    pub(super) fn joins(&self, a: &Name, b: &Name) -> bool {
        let [x, y] = self.roles.each_ref().map(|role| &role.text);
        (x, y) == (&a.text, &b.text) || (x, y) == (&b.text, &a.text)
    }
}

pub fn check_declarations(wires: &[&WireDeclaration], links: &[Link]) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (index, WireDeclaration { name, .. }) in wires.iter().enumerate() {
        if let Some(first) = wires[..index]
            .iter()
            .find(|wire| wire.name.text == name.text)
        {
            let error = Diagnostic::new(
                REPEATED,
                name.span,
                format!("two wires are called `{name}`"),
            );
            errors.push(error.related(first.name.span, "the first"));
        }
    }
    for (index, link) in links.iter().enumerate() {
        let ([a, b], wire) = (&link.roles, &link.wire);
        let names = wires.iter().map(|wire| &wire.name.text);
        if !names.clone().any(|name| *name == wire.text) {
            let error = Diagnostic::new(
                UNKNOWN_NAME,
                wire.span,
                format!("there is no wire `{wire}`"),
            );
            errors.push(error.suggest(&wire.text, names));
        } else if a.text == b.text {
            errors.push(Diagnostic::new(
                REPEATED,
                b.span,
                "a link joins two different roles",
            ));
        } else if let Some(first) = links[..index].iter().find(|other| other.joins(a, b)) {
            let error =
                Diagnostic::new(REPEATED, link.span, format!("{a} and {b} are linked twice"));
            errors.push(error.related(first.span, "first here"));
        }
    }
    errors
}

pub(super) fn bind<'a>(
    wiring: &'a Wiring,
    protocol: &Protocol,
) -> Result<Bound<'a>, Vec<Diagnostic>> {
    let roles = &protocol.graph.roles;
    let link_of = |it: &Message| wiring.link(&roles[it.from.index()], &roles[it.to.index()]);
    // One wire may serve several protocols, and others only components.
    let messages = protocol.messages()?;
    let is_meant = |wire: &WireDeclaration| {
        let mut labels = wire.selectors().map(|s| &s.label.text).peekable();
        wiring
            .links
            .iter()
            .any(|link| link.wire.text == wire.name.text)
            && (labels.peek().is_none() || labels.any(|it| messages.iter().any(|m| m.label == *it)))
    };
    let wires = wiring
        .wires
        .iter()
        .filter(|wire| is_meant(&wire.declaration));
    bind_on(wires.collect(), roles, messages, &link_of)
}

/// Binds each message on the wire that `link_of` names.
pub(super) fn bind_on<'a, 'n>(
    candidates: Vec<&'a Loaded>,
    roles: &[Name],
    messages: Vec<Message>,
    link_of: &dyn Fn(&Message) -> Option<&'n Name>,
) -> Result<Bound<'a>, Vec<Diagnostic>> {
    let ends = |message: &Message| (&roles[message.from.index()], &roles[message.to.index()]);
    let (mut wires, mut errors, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
    let mut carried_by: HashMap<&str, Vec<MessageId>> = HashMap::new();
    let mut unlinked = Vec::new();
    for (id, message) in (0..).map(MessageId).zip(&messages) {
        match link_of(message) {
            Some(wire) => carried_by.entry(&wire.text).or_default().push(id),
            None => unlinked.push(message),
        }
    }
    for wire in candidates {
        let name = &wire.declaration.name;
        let carried = carried_by.remove(&*name.text).unwrap_or_default();
        if carried.is_empty() && unlinked.is_empty() {
            continue;
        }
        let binder = Binder {
            wire,
            roles,
            messages: &messages,
            carried: &carried,
        };
        let selected: Vec<_> = wire
            .declaration
            .selectors()
            .flat_map(|s| binder.selected(s))
            .collect();
        for message in carried
            .iter()
            .filter(|id| !selected.contains(id))
            .map(|id| &messages[id.index()])
        {
            let ((from, to), label) = (ends(message), &message.label);
            let text = format!("`{name}` has no binding for `{label}` from {from} to {to}");
            let error = Diagnostic::new(UNBOUND, name.span, text);
            errors.push(error.note(format!("it is sent at {}", message.source)));
        }
        for selector in wire.declaration.selectors() {
            if let Some((from, to)) = (unlinked.iter().copied())
                .find(|m| selector.fits(m, roles))
                .map(ends)
                && binder.selected(selector).is_empty()
            {
                let text =
                    format!("this binding has no effect, since {from} and {to} have no link");
                let warning = Diagnostic::new(UNLINKED, selector.label.span, text);
                warnings.push(warning.help(format!("add `link {from}, {to} over {name};`")));
            }
        }
        if errors.is_empty() {
            match binder.bind() {
                Ok(calls) => wires.push((wire, calls)),
                Err(found) => errors.extend(found),
            }
        }
    }
    errors.extend(check_ports(&wires, roles));
    if !errors.is_empty() {
        return Err(errors);
    }
    let calls: Vec<&Call> = wires.iter().flat_map(|(_, calls)| calls).collect();
    let carriages = bind::carriages(&calls, &messages).map_err(|error| vec![error])?;
    let messages = bind::spread_secrets(&calls, messages);
    Ok(Bound {
        messages,
        carriages,
        wires,
        warnings,
    })
}

/// All calls to one role arrive at one address, where they must be told apart.
fn check_ports(wires: &[(&Loaded, Vec<Call>)], roles: &[Name]) -> Option<Diagnostic> {
    let mut pairs = (wires.iter().enumerate())
        .flat_map(|(i, later)| wires[..i].iter().map(move |e| (e, later)));
    pairs.find_map(|((first, earlier), (second, later))| {
        let (first, second) = (&first.declaration, &second.declaration);
        let mut calls = earlier
            .iter()
            .flat_map(|a| later.iter().map(move |b| (a, b)));
        let mut kinds = [first.kind, second.kind].into_iter();
        if let Some(kind) = kinds.find(|kind| matches!(kind, Kind::Lines | Kind::Thrift)) {
            let (call, _) = calls.find(|(a, b)| a.callee() == b.callee())?;
            let callee = &roles[call.callee().index()];
            let text = format!(
                "{callee} is called over two wires, but `{}` cannot share a port",
                kind.name()
            );
            let error = Diagnostic::new(WRONG_FORMAT, second.name.span, text);
            return Some(error.related(first.name.span, "the other wire"));
        }
        calls.find_map(|(a, b)| bind::ambiguity(a, b, roles))
    })
}
