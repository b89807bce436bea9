//! The names in plugins' syntax.

use super::{Finder, Kind, Scope};
use crate::expr::{self, Expression};
use crate::plugin::Mention;
use crate::syntax::tree::{Extension, Name, Signature};

impl<'a> Finder<'a> {
    fn mentions(&mut self, extension: &'a Extension) -> Vec<Mention<'a>> {
        let told = self.plugins.iter().find_map(|it| it.mentions(extension));
        told.unwrap_or_else(|| {
            self.found.unexplained.push(extension.span);
            Vec::new()
        })
    }

    /// A declaration speaks of the protocols that it names, or else of all.
    pub(super) fn plugin_declaration(&mut self, extension: &'a Extension) {
        let mentions = self.mentions(extension);
        let named = mentions.iter().filter_map(|mention| match mention {
            Mention::Protocol(name) => Some(&name.text),
            _ => None,
        });
        let named = Vec::from_iter(named);
        let is_meant = |id: &usize| {
            named.is_empty() || named.contains(&&self.names.definitions[*id].syntax.name.text)
        };
        self.subjects = (0..self.names.definitions.len()).filter(is_meant).collect();
        (mentions.into_iter()).for_each(|mention| self.mention(mention, extension, None));
    }

    /// `message` is the one that it is a clause of.
    pub(super) fn extension(&mut self, extension: &'a Extension, message: Option<&'a Signature>) {
        for mention in self.mentions(extension) {
            self.mention(mention, extension, message);
        }
    }

    fn mention(&mut self, mention: Mention<'a>, whole: &Extension, message: Option<&'a Signature>) {
        let family = self.family().map_or(Scope::Everywhere, Scope::Family);
        match mention {
            Mention::Role(name) => self.role(name),
            Mention::Label(name) => self.label(name),
            Mention::Protocol(name) => self.protocol_name(name),
            Mention::Type(ty) => self.type_expression(ty),
            Mention::Variable(name) => {
                self.declare(Kind::Variable, family, name, whole.span);
            }
            Mention::Reset(name) => {
                self.declare(Kind::Clock, family, name, whole.span);
            }
            Mention::Assigned(name) => self.read(name, None, false),
            Mention::Expression(expression) | Mention::Timed(expression) => {
                let is_timed = matches!(mention, Mention::Timed(_));
                (expression.free_names().into_iter())
                    .for_each(|it| self.read(it, message, is_timed));
                self.records(expression, true);
            }
            Mention::Property(expression) => {
                self.property(expression, &expression.free_names());
                self.records(expression, true);
            }
            Mention::Binding(own, expression) => {
                let free = expression.free_names().into_iter();
                (free.filter(|it| it.text != own.text))
                    .for_each(|it| self.read(it, message, false));
                self.records(expression, true);
            }
        }
    }

    fn property(&mut self, expression: &'a Expression, free: &[&Name]) {
        let is_free = |name: &Name| free.contains(&name);
        match &expression.kind {
            expr::Kind::Name(name) if is_free(name) => return self.read(name, None, false),
            expr::Kind::Member(whole, name) => match &whole.kind {
                expr::Kind::Name(owner) if is_free(owner) && self.is_role(owner) => {
                    self.role(owner);
                    return self.read(name, None, false);
                }
                // A label, or a word of the plugin's own.
                expr::Kind::Name(owner)
                    if is_free(owner) && self.namesakes(owner, &self.families()).is_empty() =>
                {
                    self.label(owner);
                    return self.read(name, None, false);
                }
                _ => {}
            },
            _ => {}
        }
        (expression.operands().into_iter()).for_each(|inner| self.property(inner, free));
    }

    pub(super) fn protocol_name(&mut self, name: &Name) {
        let scopes = self.subjects.iter().map(|id| self.protocol_scope(*id));
        self.refer_across(Kind::Protocol, Scope::Everywhere, scopes.collect(), name);
    }
}
