//! Finds what a `do` calls, which from a local protocol is another local protocol.

use super::{DefinitionId, Names, UNKNOWN_PROTOCOL};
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
}
