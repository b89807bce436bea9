//! What a name in an invariant means: `Role.variable`, or a variable of each role that keeps it.

use sessc_ir::expr::Expr;
use sessc_ir::types::{RecordType, Type};

use super::NOT_KEPT;
use super::syntax::Stated;
use crate::diagnostic::{Diagnostic, list};
use crate::expr::codes::BAD_CALL;
use crate::expr::{self, Environment, Expression, Resolved, Typed};
use crate::graph::ScopeId;
use crate::plugin::{Analysis, Variable};
use crate::syntax::tree::Name;
use crate::verify::{Invariant, Read, System};

/// Where an invariant is written.
pub(super) struct Site<'a> {
    pub analysis: &'a Analysis<'a>,
    /// The call of a protocol, or none in a `system` block.
    pub scope: Option<ScopeId>,
    /// The role of a local protocol.
    pub own: Option<usize>,
    pub alone: Option<&'a [usize]>,
}

struct Names<'a> {
    site: &'a Site<'a>,
    system: &'a System,
    /// The role whose variables need no prefix.
    own: Option<usize>,
    is_old: bool,
    reads: Vec<Read>,
}

impl Site<'_> {
    /// One invariant, or one for each role that its bare names can belong to.
    pub fn check(&self, stated: &Stated, system: &System) -> Result<Vec<Invariant>, Diagnostic> {
        let mut bare = stated.holds.free_names();
        bare.retain(|name| self.role(system, name).is_none());
        let mut owners: Vec<usize> = match (self.own, self.alone) {
            (Some(own), _) => vec![own],
            (_, Some(group)) => group.to_vec(),
            _ => system.defined().collect(),
        };
        let keeps = |role: &usize, name: &Name| !self.variables(system, *role, name).is_empty();
        // The role that comes nearest gives the best error.
        let nearest = owners
            .iter()
            .copied()
            .rev()
            .max_by_key(|role| bare.iter().filter(|it| keeps(role, it)).count());
        owners.retain(|role| bare.iter().all(|name| keeps(role, name)));
        let owners = match (&bare[..], &owners[..]) {
            ([], _) => vec![None],
            (_, []) => vec![nearest],
            _ => owners.into_iter().map(Some).collect(),
        };
        let written = || self.analysis.sources.one_line(stated.holds.span);
        let name = stated
            .name
            .as_ref()
            .map_or_else(written, |it| it.text.clone());
        let each = owners.into_iter().map(|own| {
            let mut names = Names {
                site: self,
                system,
                own,
                is_old: false,
                reads: Vec::new(),
            };
            let holds = expr::check(&stated.holds, Some(&Type::Bool), &mut names)?.expr;
            let mut is_timed = false;
            holds.walk(&mut |part| is_timed |= *part == Expr::Now);
            if is_timed {
                return Err(Diagnostic::new(
                    BAD_CALL,
                    stated.holds.span,
                    "an invariant cannot read the time",
                ));
            }
            Ok(Invariant {
                name: own.map_or(name.clone(), |role| {
                    format!("{name} at {}", system.roles[role].name)
                }),
                span: stated.holds.span,
                holds,
                reads: names.reads,
                alone: self.alone.map(Vec::from),
            })
        });
        each.collect()
    }

    fn role(&self, system: &System, name: &Name) -> Option<usize> {
        let graph = self.analysis.graph;
        let actual = match self.scope {
            Some(scope) => graph.role_name(*graph[scope].roles.get(&name.text)?),
            None => &name.text,
        };
        system.roles.iter().position(|role| role.name == actual)
    }

    /// A role's variables of this name: that of the protocol where the invariant stands, or else
    /// that of the outermost, or else all.
    fn variables<'s>(&self, system: &'s System, role: usize, name: &Name) -> Vec<&'s Variable> {
        let written = &system.roles[role];
        let named = (written.variables.iter())
            .filter(|it| written.slots[it.slot.index()].name == name.text);
        let here = self
            .scope
            .filter(|_| self.own.is_none_or(|own| own == role));
        let mut scopes = here.into_iter().chain([ScopeId::default()]);
        let nearest = scopes.find_map(|scope| named.clone().find(|it| it.scope == scope));
        nearest.map_or_else(|| named.collect(), |it| vec![it])
    }
}

impl Names<'_> {
    fn read(&mut self, role: usize, name: &Name) -> Result<Option<Typed>, Diagnostic> {
        let written = &self.system.roles[role];
        let refuse = |message: String| Err(Diagnostic::new(NOT_KEPT, name.span, message));
        let (owner, is_declared) = (
            &written.name,
            written
                .slots
                .iter()
                .any(|it| it.shared && it.name == name.text),
        );
        let slot = match self.site.variables(self.system, role, name)[..] {
            _ if self.site.alone.is_some_and(|group| !group.contains(&role))
                || written.is_open() =>
            {
                return refuse(format!("{owner} is open here, so it has no variables"));
            }
            [only] => only.slot,
            [] if is_declared => {
                return refuse(format!("{owner} does not follow every update of `{name}`"));
            }
            [] => return Ok(None),
            _ => return refuse(format!("{owner} has several variables called `{name}`")),
        };
        let is_old = self.is_old;
        let read = Read { role, slot, is_old };
        let index = self
            .reads
            .iter()
            .position(|it| *it == read)
            .unwrap_or_else(|| {
                self.reads.push(read);
                self.reads.len() - 1
            });
        Ok(written.type_of(slot).map(|ty| Typed {
            expr: Expr::Input(index as u32),
            ty: ty.clone(),
            secret: false,
        }))
    }

    fn variable_names(&self, role: usize) -> impl Iterator<Item = String> {
        let role = &self.system.roles[role];
        (role.variables.iter()).map(|it| role.slots[it.slot.index()].name.clone())
    }
}

impl Environment for Names<'_> {
    fn resolve(&mut self, path: &[Name], _: Option<&Type>) -> Result<Option<Resolved>, Diagnostic> {
        let Some(role) = self.site.role(self.system, &path[0]) else {
            let value = self.own.map(|own| self.read(own, &path[0])).transpose()?;
            return Ok(value.flatten().map(|value| Resolved { steps: 1, value }));
        };
        let value = path.get(1).map(|name| self.read(role, name)).transpose()?;
        let value = value.flatten().ok_or_else(|| {
            let last = path.get(1).unwrap_or(&path[0]);
            let known = list(self.variable_names(role).map(|it| format!("`{it}`")), "and");
            let message = format!(
                "expected a variable of {}, which has {}",
                path[0],
                if known.is_empty() { "none" } else { &known }
            );
            Diagnostic::new(NOT_KEPT, last.span, message)
        })?;
        Ok(Some(Resolved { steps: 2, value }))
    }

    fn call(&mut self, name: &Name, arguments: &[Expression]) -> Result<Option<Typed>, Diagnostic> {
        let ("old", [operand]) = (name.text.as_str(), arguments) else {
            return Ok(None);
        };
        if std::mem::replace(&mut self.is_old, true) {
            return Err(Diagnostic::new(
                BAD_CALL,
                name.span,
                "`old` looks back one step only",
            ));
        }
        let value = expr::check(operand, None, self);
        self.is_old = false;
        value.map(Some)
    }

    fn names(&self) -> Vec<String> {
        let roles = self.system.roles.iter().map(|role| role.name.clone());
        (self
            .own
            .into_iter()
            .flat_map(|own| self.variable_names(own))
            .chain(roles))
        .collect()
    }

    fn record(&self, name: &Name) -> Option<RecordType> {
        self.site
            .analysis
            .record(name, self.site.scope.unwrap_or_default())
    }
}
