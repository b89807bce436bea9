//! The names in protocols, and in the declarations of modules and types.

use std::collections::HashMap;

use petgraph::unionfind::UnionFind;

use super::{Finder, Kind, Scope};
use crate::components;
use crate::resolve::DefinitionId;
use crate::source::{FileId, Span};
use crate::syntax::tree::*;

impl<'a> Finder<'a> {
    /// Protocols share their labels if one calls the other, or if both tell of one conversation.
    /// Then they share the names of their roles too, unless a call passes those by position.
    pub(super) fn find_families(&mut self) {
        let definitions = &self.names.definitions;
        let mut families = UnionFind::new(definitions.len());
        let mut alike = self.players();
        let mut systems = HashMap::new();
        for (id, definition) in definitions.iter().enumerate() {
            let syntax = definition.syntax;
            if syntax.at.is_some() {
                let parts: &mut Vec<_> = systems
                    .entry((definition.file, &syntax.name.text))
                    .or_default();
                alike.extend(parts.iter().map(|other| (id, *other)));
                parts.push(id);
            }
            alike.extend(self.implemented(id).map(|(_, target)| (id, target)));
            for statement in syntax.body.all_statements() {
                if let StatementKind::Do {
                    protocol, roles, ..
                } = &statement.kind
                    && let Ok(callee) = self.names.callee(protocol, roles, id)
                {
                    families.union(id, callee);
                    alike.extend(roles.is_empty().then_some((id, callee)));
                }
            }
        }
        for (one, other) in alike {
            families.union(one, other);
            let is_shared = |role: &&Name| has_role(definitions[other].syntax, role);
            for role in definitions[one].syntax.roles.iter().filter(is_shared) {
                let [first, second] = [one, other]
                    .map(|id| self.symbol(Kind::Role, Scope::Definition(id), &role.text));
                self.join(first, [second]);
            }
        }
        self.found.families = families.into_labeling();
    }

    fn implemented(&self, id: DefinitionId) -> Option<(&'a Name, DefinitionId)> {
        let name = self.names.definitions[id].syntax.implements.as_ref()?;
        Some((&name.last, self.names.implemented(name, id).ok()??))
    }

    /// Each component's local protocol, with the protocols that it may play in.
    fn players(&self) -> Vec<(DefinitionId, DefinitionId)> {
        let mut pairs = Vec::new();
        for component in components::declared_in(&self.loaded.files) {
            let own = component.local.as_ref().and_then(|it| self.names.id_of(it));
            let played = self.played_by(component).into_iter();
            pairs.extend(played.filter_map(|id| Some((own?, id))));
        }
        pairs
    }

    pub(super) fn played_by(
        &self,
        component: &components::syntax::Declaration,
    ) -> Vec<DefinitionId> {
        let mut played = self.globals(component.protocol.as_ref());
        played.retain(|id| has_role(self.names.definitions[*id].syntax, &component.role));
        played
    }

    /// The global protocols, or those of them with this name.
    pub(super) fn globals(&self, name: Option<&Name>) -> Vec<DefinitionId> {
        let fits =
            |it: &Protocol| it.at.is_none() && name.is_none_or(|name| name.text == it.name.text);
        let all = 0..self.names.definitions.len();
        all.filter(|id| fits(self.names.definitions[*id].syntax))
            .collect()
    }

    pub(super) fn protocol_scope(&self, id: DefinitionId) -> Scope {
        let definition = &self.names.definitions[id];
        match definition.syntax.at {
            Some(_) => Scope::Systems(definition.file),
            None => Scope::File(definition.file),
        }
    }

    pub(super) fn protocol(&mut self, id: DefinitionId) {
        let definition = &self.names.definitions[id];
        let syntax = definition.syntax;
        (self.file, self.home, self.site) = (definition.file, Some(id), None);
        // That of a component has no header, and only mentions its roles.
        if self.is_written(&syntax.name) {
            let header = Span {
                end: syntax.body.span.start,
                ..syntax.name.span
            };
            self.declare(
                Kind::Protocol,
                self.protocol_scope(id),
                &syntax.name,
                header,
            );
            for role in &syntax.roles {
                self.declare(Kind::Role, Scope::Definition(id), role, header);
            }
            for (_, parameter) in &syntax.parameters {
                self.declare(Kind::Type, Scope::Definition(id), parameter, header);
            }
        }
        syntax.at.iter().for_each(|role| self.role(role));
        if let Some((name, target)) = self.implemented(id) {
            self.refer(Kind::Protocol, self.protocol_scope(target), name);
        }
        self.block(&syntax.body, id, &mut Vec::new());
        (self.home, self.site) = (None, None);
    }

    fn is_written(&self, name: &Name) -> bool {
        self.sources.text(name.span) == name.text
    }

    fn block(&mut self, block: &'a Block, id: DefinitionId, loops: &mut Vec<&'a Name>) {
        for statement in &block.statements {
            let outer_loops = loops.len();
            self.site = None;
            match &statement.kind {
                StatementKind::Message(message) => self.message(message, statement.span),
                StatementKind::Disconnect(one, other) => {
                    [one, other].into_iter().for_each(|role| self.role(role));
                }
                StatementKind::Choice { at, others, .. } => {
                    others.iter().chain([at]).for_each(|role| self.role(role));
                }
                StatementKind::Rec {
                    label, variables, ..
                } => {
                    let opening = statement.span.to(label.span);
                    self.declare(Kind::Loop, Scope::At(label.span), label, opening);
                    loops.push(label);
                    variables.iter().for_each(|it| self.mark(it));
                }
                StatementKind::Continue { label, updates } => {
                    let target = loops.iter().rfind(|open| open.text == label.text);
                    self.refer(Kind::Loop, Scope::At(target.unwrap_or(&label).span), label);
                    updates.iter().for_each(|it| self.mark(it));
                }
                StatementKind::Do {
                    protocol,
                    arguments,
                    roles,
                } => {
                    roles.iter().for_each(|role| self.role(role));
                    self.call(protocol, arguments, roles, id);
                }
                StatementKind::Extension(extension) | StatementKind::Region { extension, .. } => {
                    self.mark(extension);
                }
            }
            for inner in statement.blocks() {
                self.block(inner, id, loops);
            }
            loops.truncate(outer_loops);
        }
    }

    fn mark(&mut self, extension: &'a Extension) {
        self.site = Some(extension.span);
        self.extension(extension, None);
    }

    fn message(&mut self, message: &'a Message, whole: Span) {
        let signature = &message.signature;
        self.site = Some(signature.span);
        // In `connect A to B;` the label is the keyword.
        if signature.fields.is_none() || signature.span != signature.label.span() {
            self.signature(signature, whole);
        }
        message
            .to
            .iter()
            .chain([&message.from])
            .for_each(|role| self.role(role));
        let fields = signature.fields.iter().flatten();
        let refinements = fields.filter_map(|field| field.refinement.as_ref());
        for clause in refinements.chain(&message.clauses) {
            self.extension(clause, Some(signature));
        }
    }

    fn signature(&mut self, signature: &'a Signature, whole: Span) {
        let name = &signature.label;
        let family = self.family().map_or(Scope::Everywhere, Scope::Family);
        if signature.fields.is_none() && self.is_parameter(name) {
            self.type_name(name);
        } else if self.is_written(&name.last) {
            let symbol = self.declare(Kind::Label, family, &name.last, whole);
            let home = self.names.home(name, self.file).map(Scope::File);
            if let Some(home) = home.filter(|_| signature.fields.is_none()) {
                let declared = self.symbol(Kind::Type, home, &name.last.text);
                self.join(symbol, [declared]);
            }
        }
        for field in signature.fields.iter().flatten() {
            if let Some(field_name) = &field.name {
                let scope = Scope::Message(self.family(), name.last.text.clone());
                self.declare(Kind::Field, scope, field_name, field.span);
            }
            self.type_expression(&field.ty);
        }
    }

    fn call(
        &mut self,
        name: &QualifiedName,
        arguments: &'a [Signature],
        roles: &[Name],
        id: DefinitionId,
    ) {
        let Ok(callee) = self.names.callee(name, roles, id) else {
            return;
        };
        self.refer(Kind::Protocol, self.protocol_scope(callee), &name.last);
        let parameters = &self.names.definitions[callee].syntax.parameters;
        for (argument, (kind, _)) in arguments.iter().zip(parameters) {
            match kind {
                NameKind::Type => self.type_name(&argument.label),
                NameKind::Signature => self.signature(argument, argument.span),
            }
        }
    }

    fn is_parameter(&self, name: &QualifiedName) -> bool {
        let home = self.home.filter(|_| name.qualifier.is_empty());
        let mut parameters = home
            .iter()
            .flat_map(|id| &self.names.definitions[*id].syntax.parameters);
        parameters.any(|(_, parameter)| parameter.text == name.last.text)
    }

    pub(super) fn type_name(&mut self, name: &QualifiedName) {
        let own = self.home.filter(|_| self.is_parameter(name));
        let declared = || self.names.home(name, self.file).map(Scope::File);
        if let Some(scope) = own.map(Scope::Definition).or_else(declared) {
            self.refer(Kind::Type, scope, &name.last);
        }
    }

    pub(super) fn type_expression(&mut self, ty: &TypeExpression) {
        self.type_name(&ty.name);
        ty.arguments
            .iter()
            .for_each(|inner| self.type_expression(inner));
    }

    pub(super) fn declarations(&mut self, file: &File) {
        self.file = file.id;
        let module = self.module(file.id);
        let start = Span {
            file: file.id,
            ..Span::default()
        };
        let name = file.module().map_or(start, QualifiedName::span);
        self.record(Kind::Module, module, name, Some(name));
        for item in &file.items {
            match &item.kind {
                ItemKind::Import { module, .. } => {
                    if let Some(imported) = self.loaded.imports.get(&module.span()) {
                        let symbol = self.module(*imported);
                        self.record(Kind::Module, symbol, module.span(), None);
                    }
                }
                ItemKind::Foreign { name, .. } => {
                    self.declare(Kind::Type, Scope::File(file.id), name, item.span);
                }
                ItemKind::Record { name, fields } => {
                    self.declare(Kind::Type, Scope::File(file.id), name, item.span);
                    for field in fields {
                        if let Some(name) = &field.name {
                            self.declare(Kind::RecordField, Scope::Everywhere, name, field.span);
                        }
                        self.type_expression(&field.ty);
                    }
                }
                _ => {}
            }
        }
    }

    fn module(&mut self, file: FileId) -> usize {
        self.symbol(Kind::Module, Scope::File(file), "")
    }
}

pub(super) fn has_role(protocol: &Protocol, role: &Name) -> bool {
    protocol.roles.iter().any(|own| own.text == role.text)
}
