//! The names in what stands beside the protocols: wires, links, components and policies.

use super::{Finder, Kind, Scope};
use crate::components::{self, syntax::Mapped};
use crate::expr::Expression;
use crate::syntax::tree::{File, ItemKind, Name};
use crate::wires::syntax::{Declaration, Details, Selector, WireDeclaration};

impl<'a> Finder<'a> {
    pub(super) fn deployment(&mut self, file: &'a File) {
        self.file = file.id;
        // A wire carries the messages of any protocol, and those that only a component has.
        let locals = components::declared_in(&self.loaded.files).flat_map(|it| &it.local);
        let mut carried = self.globals(None);
        carried.extend(locals.filter_map(|local| self.names.id_of(local)));
        for item in &file.items {
            match &item.kind {
                ItemKind::Wiring(Declaration::Wire(wire)) => {
                    self.subjects.clone_from(&carried);
                    let opening = item.span.to(wire.name.span);
                    self.declare(Kind::Wire, Scope::Everywhere, &wire.name, opening);
                    self.wire(wire);
                }
                ItemKind::Wiring(Declaration::Link(link)) => {
                    self.subjects.clone_from(&carried);
                    link.roles.iter().for_each(|role| self.role(role));
                    self.refer(Kind::Wire, Scope::Everywhere, &link.wire);
                }
                ItemKind::Policy(policy) => {
                    self.subjects = self.globals(policy.protocol.as_ref());
                    policy.protocol.iter().for_each(|it| self.protocol_name(it));
                    policy.messages.iter().for_each(|it| self.selector(it));
                }
                ItemKind::Component(component) => {
                    let opening = item.span.to(component.role.span);
                    self.declare(Kind::Component, Scope::Everywhere, &component.name, opening);
                    self.component(component);
                }
                ItemKind::Extension(extension) => self.plugin_declaration(extension),
                _ => {}
            }
        }
    }

    fn selector(&mut self, selector: &Selector) {
        self.label(&selector.label);
        (selector.from.iter().chain(&selector.to)).for_each(|role| self.role(role));
    }

    fn message_scopes(&self, label: &Name) -> Vec<Scope> {
        let families = self.families().into_iter();
        families
            .map(|it| Scope::Message(Some(it), label.text.clone()))
            .collect()
    }

    fn has_field(&self, label: &Name, name: &Name) -> bool {
        let mut scopes = self.message_scopes(label).into_iter();
        scopes.any(|scope| self.known(Kind::Field, scope, &name.text).is_some())
    }

    fn field(&mut self, label: &Name, name: &Name) {
        let own = Scope::Message(None, label.text.clone());
        self.refer_across(Kind::Field, own, self.message_scopes(label), name);
    }

    fn wire(&mut self, wire: &WireDeclaration) {
        for request in &wire.requests {
            self.binding(&request.selector, &request.details);
        }
        for reply in &wire.replies {
            (reply.selector.iter()).for_each(|selector| self.binding(selector, &reply.details));
            let requests = reply
                .to
                .iter()
                .filter(|it| wire.requests_called(it).next().is_some());
            requests.for_each(|request| self.label(&request.last));
        }
    }

    fn binding(&mut self, selector: &Selector, details: &Details) {
        self.selector(selector);
        for (name, value) in &details.mappings {
            self.field(&selector.label, name);
            self.records(value, false);
        }
    }

    fn component(&mut self, component: &components::syntax::Declaration) {
        self.subjects = self.played_by(component);
        component
            .protocol
            .iter()
            .for_each(|it| self.protocol_name(it));
        let own = component.local.as_ref().and_then(|it| self.names.id_of(it));
        self.subjects.extend(own);
        self.role(&component.role);
        for speaks in &component.speaks {
            self.refer(Kind::Wire, Scope::Everywhere, &speaks.wire);
            speaks.peers.iter().for_each(|role| self.role(role));
        }
        let answered = component.answers.iter().flat_map(|answer| &answer.calls);
        let selectors = component.reorders.iter().flatten().chain(&component.drops);
        selectors.chain(answered).for_each(|it| self.selector(it));
        (component.maps.iter()).for_each(|map| self.mapped(map, true));
        (component.inserts.iter()).for_each(|insert| self.mapped(&insert.message, false));
    }

    /// A `map` can read the fields of its own message, and an `insert` has none to read.
    fn mapped(&mut self, mapped: &Mapped, has_source: bool) {
        let label = &mapped.selector.label;
        self.selector(&mapped.selector);
        for (name, value) in &mapped.fields {
            self.field(label, name);
            self.records(value, false);
            self.paths(value, &value.free_names(), has_source.then_some(label));
        }
    }

    fn paths(&mut self, expression: &Expression, free: &[&Name], source: Option<&Name>) {
        match expression.as_path() {
            Some(path) if free.contains(&&path[0]) => self.path(&path, source),
            Some(_) => {}
            None => (expression.operands().into_iter()).for_each(|it| self.paths(it, free, source)),
        }
    }

    /// `field`, or `label.field`, perhaps after `latest.` and the sender's role.
    fn path(&mut self, mut path: &[Name], source: Option<&Name>) {
        if let Some(label) = source.filter(|label| self.has_field(label, &path[0])) {
            return self.field(label, &path[0]);
        }
        if path.len() > 2 && path[0].text == "latest" {
            path = &path[1..];
        }
        if path.len() > 2 && self.is_role(&path[0]) {
            self.role(&path[0]);
            path = &path[1..];
        }
        if let [label, field, ..] = path {
            self.label(label);
            self.field(label, field);
        }
    }
}
