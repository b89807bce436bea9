//! Finds what a local protocol calls with `do`, and what it implements.

use super::{DefinitionId, Names, UNKNOWN_PROTOCOL};
use crate::compliance::NOTHING_TO_IMPLEMENT;
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::{Name, QualifiedName};

impl<'s> Names<'s> {
    /// From a local protocol, this is the part of `name` whose role the caller's is passed as.
    pub fn callee(
        &self,
        name: &QualifiedName,
        roles: &[Name],
        caller: DefinitionId,
    ) -> Result<DefinitionId, Diagnostic> {
        let caller = &self.definitions[caller];
        let Some(own) = &caller.syntax.at else {
            return self.protocol(name, caller.file);
        };
        let home = self.home(name, caller.file).map(|file| self.module(file));
        let Some(parts) = home.and_then(|module| module.locals.get(&*name.last.text)) else {
            let message = format!("there is no local protocol `{name}`");
            let error = Diagnostic::new(UNKNOWN_PROTOCOL, name.span(), message);
            let known = |module: &super::Module<'s>| module.locals.keys().copied().collect();
            return Err(self.suggest(error, name, caller.file, known, &[]));
        };
        let fitting = parts.iter().filter(|(at, (_, id))| {
            let declared = &self.definitions[*id].syntax.roles;
            let passed = if roles.is_empty() { declared } else { roles };
            let mut pairs = declared.iter().zip(passed);
            pairs.any(|(declared, passed)| declared.text == **at && passed.text == own.text)
        });
        fitting.map(|(_, (_, id))| *id).min().ok_or_else(|| {
            let message = format!("`{name}` has no local protocol at the role that {own} takes");
            Diagnostic::new(UNKNOWN_PROTOCOL, name.span(), message)
        })
    }

    /// The global protocol `name`, or else the local one at the role of `own`. Nothing, if it may
    /// be in text that could not be read.
    pub fn implemented(
        &self,
        name: &QualifiedName,
        own: DefinitionId,
    ) -> Result<Option<DefinitionId>, Diagnostic> {
        let (file, at) = (self.definitions[own].file, &self.definitions[own].syntax.at);
        let role = at.as_ref().map_or("", |role| &role.text);
        let home = self.home(name, file).map(|file| self.module(file));
        let global = home.and_then(|module| module.protocols.get(&*name.last.text));
        let parts = home.and_then(|module| module.locals.get(&*name.last.text));
        let has_role =
            |id: usize| (self.definitions[id].syntax.roles.iter()).any(|it| it.text == role);
        let fail = |message: String| Diagnostic::new(NOTHING_TO_IMPLEMENT, name.span(), message);
        match (global, parts.and_then(|parts| parts.get(role))) {
            (Some((_, id)), _) if has_role(*id) => Ok(Some(*id)),
            (_, Some((_, id))) if *id != own => Ok(Some(*id)),
            _ if self.modules.iter().any(|module| module.has_gaps) => Ok(None),
            (None, Some(_)) => Err(fail(format!("`{name}` cannot implement itself"))),
            _ if global.is_some() || parts.is_some() => {
                Err(fail(format!("`{name}` has no part for {role}")))
            }
            _ => {
                let error = fail(format!("there is no protocol `{name}`"));
                let known = |module: &super::Module<'s>| {
                    let all = module.protocols.keys().chain(module.locals.keys());
                    all.copied().collect()
                };
                Err(self.suggest(error, name, file, known, &[]))
            }
        }
    }

    /// The local protocols that form one system with this one, itself included.
    pub fn namesakes(&self, id: DefinitionId) -> Vec<DefinitionId> {
        let own = &self.definitions[id];
        let parts = self.module(own.file).locals.get(&*own.syntax.name.text);
        let parts = parts.into_iter().flat_map(|parts| parts.values());
        let mut ids: Vec<_> = parts.map(|(_, id)| *id).collect();
        ids.sort_unstable();
        ids
    }
}
