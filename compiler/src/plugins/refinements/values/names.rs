//! What a name in an expression means: a field of the message, a variable, or an earlier value.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{RoleId, Slot, SlotKind};
use sessc_ir::types::{RecordType, Type};
use sessc_ir::value::Value;

use super::{DEFAULT_LIMIT, Keeper, Read, Reading, Target, Values, Write};
use crate::diagnostic::Diagnostic;
use crate::expr::{self, Environment, Expression, Resolved, Typed};
use crate::flow::{Flow, Point, Reach, Step};
use crate::graph::{RegionId, ScopeId};
use crate::plugin::Lowering;
use crate::plugins::refinements::codes::{AMBIGUOUS, MAY_BE_UNSET};
use crate::plugins::refinements::syntax::Limit;
use crate::syntax::tree::Name;

/// Explaining a wrong name takes a look at the whole protocol, so only this many are.
const MOST_FAULTS: usize = 100;

struct Names<'v, 'a> {
    values: &'v mut Values<'a>,
    lowering: &'v mut Lowering,
    point: Point,
    /// Names that stand for the value of a write.
    given: &'v [(&'v Name, usize)],
    reads: Vec<Read>,
}

impl Values<'_> {
    /// Checks an expression that is evaluated at `point`, before what is written there.
    pub(super) fn check(
        &mut self,
        point: Point,
        expression: &Expression,
        ty: &Type,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) -> Option<Reading> {
        self.check_given(&[], point, expression, ty, lowering, report)
    }

    /// As [`Values::check`], where each of the `given` names stands for the value of a write.
    pub(super) fn check_given(
        &mut self,
        given: &[(&Name, usize)],
        point: Point,
        expression: &Expression,
        ty: &Type,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) -> Option<Reading> {
        let is_broken = |name: &&Name| {
            (self.variable(point, name)).is_some_and(|index| self.variables[index].slot.is_none())
        };
        if self.faults >= MOST_FAULTS || expression.free_names().iter().any(is_broken) {
            return None;
        }
        let mut names = Names {
            values: self,
            lowering,
            point,
            given,
            reads: Vec::new(),
        };
        let checked = expr::check(expression, Some(ty), &mut names);
        let reads = names.reads;
        self.faults += usize::from(checked.is_err());
        let Typed { expr, secret, .. } = checked.map_err(|error| report.push(error)).ok()?;
        Some(Reading {
            point,
            expr,
            secret,
            reads,
        })
    }

    /// The roles that know what `name` means at `point`.
    pub fn knowers(
        &mut self,
        point: Point,
        name: &Name,
        lowering: &mut Lowering,
    ) -> Option<Vec<RoleId>> {
        let mut names = Names {
            values: self,
            lowering,
            point,
            given: &[],
            reads: Vec::new(),
        };
        let Typed { expr, secret, .. } = names.lookup(name).ok()??;
        let reading = Reading {
            point,
            expr,
            secret,
            reads: names.reads,
        };
        Some(match reading.reads.is_empty() {
            true => Vec::from_iter(self.flow.witnesses(point).iter().map(|(role, _)| *role)),
            false => (self.flow.graph.role_ids())
                .filter(|role| self.knows(*role, &reading))
                .collect(),
        })
    }

    /// A protocol sees its own variables, and those of the protocol being compiled.
    pub(super) fn variable(&self, point: Point, name: &Name) -> Option<usize> {
        let declared_in = |scope| self.variable_named.get(&(scope, name.text.clone()));
        let found = declared_in(self.flow.scope(point)).or_else(|| declared_in(ScopeId::default()));
        found.copied()
    }

    /// The writes of a variable that can be the latest at `point`.
    pub(super) fn variable_sources(&mut self, variable: usize, point: Point) -> Rc<[usize]> {
        let target = Target::Variable(variable);
        let (writes, writes_at) = (&self.writes, &self.writes_at);
        let here = |at| {
            (writes_at.get(&at).into_iter().flatten()).filter(|w| writes[**w].target == target)
        };
        let key = format!("var {variable}");
        let sets = |_: &Flow, at| here(at).next().is_some();
        let sources = self.flow.sources(&key, point, Reach::Session, &sets);
        let mut found: BTreeSet<usize> = sources
            .points
            .iter()
            .flat_map(|at| here(*at))
            .copied()
            .collect();
        if self.flow.graph.regions.len() > 1 {
            let intervenes = |w: &&usize| {
                self.overlap
                    .may_intervene(&self.flow, writes[**w].point, point)
            };
            found.extend(self.variables[variable].writes.iter().filter(intervenes));
        }
        found.into_iter().collect()
    }

    fn writes_named(&self, name: &str) -> impl Iterator<Item = usize> {
        let target = Target::Name(name.to_owned());
        (0..self.writes.len()).filter(move |write| self.writes[*write].target == target)
    }

    /// The latest earlier field or loop variable called `name`.
    fn earlier(
        &mut self,
        point: Point,
        name: &Name,
        lowering: &mut Lowering,
    ) -> Result<Option<Read>, Diagnostic> {
        let target = Target::Name(name.text.clone());
        let (writes, writes_at) = (&self.writes, &self.writes_at);
        let here =
            |at| (writes_at.get(&at).into_iter().flatten()).find(|w| writes[**w].target == target);
        let sets = |_: &Flow, at| here(at).is_some();
        let (found, protocol) = self.flow.sources_by_name(&name.text, point, &sets);
        let sources: Rc<[usize]> = found
            .points
            .iter()
            .filter_map(|at| here(*at))
            .copied()
            .collect();
        if found.may_be_unset || sources.is_empty() {
            let elsewhere = sources
                .first()
                .copied()
                .or_else(|| self.writes_named(&name.text).next());
            return elsewhere.map_or(Ok(None), |write| {
                Err(self.unset(name, point, write, &sources))
            });
        }
        self.require_one_meaning(name, point, &sources)?;
        let (ty, branch) = (self.writes[sources[0]].ty.clone(), self.flow.branch(point));
        let limit = self
            .protocol
            .declarations
            .iter()
            .rev()
            .find_map(|d| d.get::<Limit>());
        let key = format!("value {name}: {ty:?} in {protocol:?} {branch:?}");
        let slot = lowering.slot(&key, || Slot {
            name: name.text.clone(),
            shared: false,
            kind: SlotKind::Value {
                limit: is_collection(&ty).then(|| limit.map_or(DEFAULT_LIMIT, |limit| limit.0)),
                initial: Value::Unknown,
                ty: ty.clone(),
            },
        });
        let keepers = self.keepers.entry(name.text.clone()).or_default();
        let index = keepers.iter().position(|keeper| keeper.slot == slot);
        let index = index.unwrap_or_else(|| {
            let (letters, marks) = Default::default();
            keepers.push(Keeper {
                slot,
                ty,
                protocol,
                branch,
                letters,
                marks,
            });
            keepers.len() - 1
        });
        for write in sources.iter() {
            match self.flow.step(self.writes[*write].point) {
                Step::Message(edge) => keepers[index].letters.insert(self.flow.graph[edge].letter),
                _ => keepers[index].marks.insert(*write),
            };
        }
        let (name, variable) = (name.clone(), None);
        Ok(Some(Read {
            name,
            slot,
            variable,
            sources,
        }))
    }

    fn unset(&self, name: &Name, point: Point, write: usize, sources: &[usize]) -> Diagnostic {
        let write = &self.writes[write];
        let home = self.flow.region(write.point);
        let is_apart = home != RegionId::default()
            && !self
                .flow
                .enclosing(self.flow.region(point))
                .any(|region| region == home);
        let (state, remark) = match sources {
            [_, ..] => ("may not have been", "it comes here, but not on every path"),
            [] if is_apart => (
                "has not been",
                "it comes here, in a block that keeps it to itself",
            ),
            [] => ("has not been", "it comes here, which is not on the way"),
        };
        Diagnostic::new(
            MAY_BE_UNSET,
            name.span,
            format!("`{name}` {state} sent at this point"),
        )
        .related(write.span, remark)
        .help("declare a `var`, and `set` it where the value comes")
    }

    fn require_one_meaning(
        &self,
        name: &Name,
        point: Point,
        sources: &[usize],
    ) -> Result<(), Diagnostic> {
        let first = &self.writes[sources[0]];
        let mut regions = HashSet::from([self.flow.region(point)]);
        for write in sources.iter().map(|write| &self.writes[*write]) {
            let region = self.flow.region(write.point);
            if write.ty != first.ty {
                let message = format!("the type of `{name}` depends on the path taken");
                return Err(Diagnostic::new(AMBIGUOUS, name.span, message)
                    .related(first.span, format!("`{}` here", first.ty))
                    .related(write.span, format!("`{}` here", write.ty)));
            }
            if regions.insert(region) && regions.iter().any(|r| self.flow.are_parallel(*r, region))
            {
                let message = format!("which `{name}` is the latest depends on timing");
                return Err(Diagnostic::new(AMBIGUOUS, name.span, message)
                    .related(
                        write.span,
                        "one comes here, in one of several parallel blocks",
                    )
                    .help("give each block's field a name of its own"));
            }
        }
        Ok(())
    }
}

pub(super) fn is_collection(ty: &Type) -> bool {
    matches!(ty, Type::List(_) | Type::Map(..))
}

impl Names<'_, '_> {
    fn own_field(&self, name: &Name) -> Option<Typed> {
        let Step::Message(edge) = self.values.flow.step(self.point) else {
            return None;
        };
        let mut fields = self.values.flow.graph[edge].fields.iter().enumerate();
        let (index, field) = fields.find(|(_, field)| field.name == name.text)?;
        Some(Typed {
            expr: Expr::Input(index as u32),
            ty: field.ty.clone(),
            secret: field.secret,
        })
    }

    fn lookup(&mut self, name: &Name) -> Result<Option<Typed>, Diagnostic> {
        if let Some((_, write)) = self.given.iter().find(|(given, _)| given.text == name.text) {
            let Write { value, ty, .. } = &self.values.writes[*write];
            self.reads.extend(value.reads.iter().cloned());
            let (expr, ty, secret) = (value.expr.clone(), ty.clone(), value.secret);
            return Ok(Some(Typed { expr, ty, secret }));
        }
        let is_message = matches!(self.values.flow.step(self.point), Step::Message(_));
        let variable = self
            .values
            .variable(self.point, name)
            .filter(|_| is_message);
        let (read, ty) = match (self.own_field(name), variable) {
            (Some(field), None) => return Ok(Some(field)),
            (Some(_), Some(index)) => {
                let message = format!("`{name}` is both a field of this message and a variable");
                let declared = self.values.variables[index].name.span;
                return Err(Diagnostic::new(AMBIGUOUS, name.span, message)
                    .related(declared, "the variable is declared here")
                    .help("rename the variable"));
            }
            (None, Some(index)) => {
                let Some(slot) = self.values.variables[index].slot else {
                    return Ok(None);
                };
                let sources = self.values.variable_sources(index, self.point);
                let (name, ty) = (name.clone(), self.values.variables[index].ty.clone());
                (
                    Read {
                        name,
                        slot,
                        variable,
                        sources,
                    },
                    ty,
                )
            }
            (None, None) => match self.values.earlier(self.point, name, self.lowering)? {
                Some(read) => {
                    let ty = self.values.writes[read.sources[0]].ty.clone();
                    (read, ty)
                }
                None => return Ok(None),
            },
        };
        let secret = read
            .sources
            .iter()
            .any(|write| self.values.writes[*write].value.secret);
        let expr = Expr::Slot(read.slot);
        if self.reads.iter().all(|known| known.slot != read.slot) {
            self.reads.push(read);
        }
        Ok(Some(Typed { expr, ty, secret }))
    }
}

impl Environment for Names<'_, '_> {
    fn resolve(&mut self, path: &[Name], _: Option<&Type>) -> Result<Option<Resolved>, Diagnostic> {
        let value = self.lookup(&path[0])?;
        Ok(value.map(|value| Resolved { steps: 1, value }))
    }

    fn names(&self) -> Vec<String> {
        let names = self.values.writes.iter().map(|write| match &write.target {
            Target::Variable(index) => &self.values.variables[*index].name.text,
            Target::Name(name) => name,
        });
        BTreeSet::from_iter(names).into_iter().cloned().collect()
    }

    fn record(&self, name: &Name) -> Option<RecordType> {
        (self.values.protocol).record(name, self.values.flow.scope(self.point))
    }
}
