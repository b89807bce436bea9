//! The values that expressions can read, where they come from, and which roles know them.
//!
//! Any plugin whose clauses hold expressions can use [`Values`]. Plugins that read the same value
//! share its slot.

mod knowledge;
mod loops;
mod lower;
mod names;
mod races;
mod secrets;
mod variables;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{RoleId, SlotId};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::syntax::Var;
use crate::diagnostic::Diagnostic;
use crate::expr::Expression;
use crate::flow::{Flow, Overlap, Point};
use crate::graph::{EdgeId, LetterId, RegionId, ScopeId};
use crate::plugin::{self, Analysis, Lowering};
use crate::source::Span;
use crate::syntax::tree::Name;

/// The most items in a payload's list or map that is kept for a later guard, unless the file has
/// a `limit` of its own.
pub const DEFAULT_LIMIT: u32 = 100_000;

pub struct Values<'a> {
    protocol: &'a Analysis<'a>,
    pub flow: Flow<'a>,
    overlap: Overlap,
    variables: Vec<Variable>,
    variable_named: BTreeMap<(ScopeId, String), usize>,
    writes: Vec<Write>,
    writes_at: HashMap<Point, Vec<usize>>,
    /// The slots that keep fields and loop variables, by name.
    keepers: HashMap<String, Vec<Keeper>>,
    /// The values with which the slots of loop variables start, by name.
    initials: HashMap<String, Value>,
    invariants: Vec<Invariant>,
    /// How many expressions were at fault.
    faults: usize,
}

/// The refinement of a loop variable, applied to one of the values that it is given.
pub struct Invariant {
    pub holds: Reading,
    pub span: Span,
    pub value: Span,
}

/// What `var` declares.
struct Variable {
    name: Name,
    /// `None` if the declaration is at fault, which has been reported.
    slot: Option<SlotId>,
    ty: Type,
    writes: Vec<usize>,
}

/// A slot for one name, as the expressions of one protocol and one parallel branch read it.
struct Keeper {
    slot: SlotId,
    ty: Type,
    protocol: Option<String>,
    branch: RegionId,
    /// Every message of these kinds writes the slot, so that occurrences which a role cannot tell
    /// apart do the same.
    letters: HashSet<LetterId>,
    marks: HashSet<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Target {
    Variable(usize),
    /// A field or a loop variable. Each run has its own.
    Name(String),
}

/// One place that gives a target a value.
struct Write {
    point: Point,
    target: Target,
    ty: Type,
    span: Span,
    key: Option<Expr>,
    value: Reading,
    /// Its slot starts with this value and still has it here, so no role has anything to do.
    is_initial: bool,
    witnesses: Vec<(RoleId, EdgeId)>,
    /// The witnesses that know the result.
    knowers: BTreeSet<RoleId>,
    /// The result may differ from one knower to another.
    disputed_by: Option<usize>,
    /// A write on another channel that can cross this one, to a different effect.
    tangled_with: Option<usize>,
}

/// A checked expression, and where the values that it reads come from.
#[derive(Clone, Debug)]
pub struct Reading {
    point: Point,
    expr: Expr,
    secret: bool,
    reads: Vec<Read>,
}

#[derive(Clone, Debug)]
struct Read {
    name: Name,
    slot: SlotId,
    variable: Option<usize>,
    sources: Rc<[usize]>,
}

impl<'a> Values<'a> {
    /// Reads the protocol's fields, variables and `set`s, and reports what is wrong with them.
    pub fn new(
        protocol: &'a Analysis<'a>,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) -> Self {
        let flow = Flow::new(protocol.graph);
        let awaits_runs = |edge| {
            let effects = lowering.effects(edge, protocol.graph.letter(edge).from);
            effects.is_some_and(|effects| effects.awaits_runs)
        };
        // Only variables are shared among runs.
        let mut marks = protocol.graph.marks.iter();
        let overlap = match marks.any(|mark| mark.extension.get::<Var>().is_some()) {
            true => Overlap::new(&flow, &awaits_runs),
            false => Overlap::default(),
        };
        let mut values = Values {
            protocol,
            overlap,
            flow,
            variables: Vec::new(),
            variable_named: BTreeMap::new(),
            writes: Vec::new(),
            writes_at: HashMap::new(),
            keepers: HashMap::new(),
            initials: HashMap::new(),
            invariants: Vec::new(),
            faults: 0,
        };
        values.find_writes(lowering, report);
        values.spread_ignorance();
        values.spread_disputes();
        values
    }

    /// Checks an expression that stands on `edge`. It gives `None` if the expression is at fault,
    /// or if the sender cannot evaluate it.
    pub fn read(
        &mut self,
        edge: EdgeId,
        expression: &Expression,
        ty: &Type,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) -> Option<Reading> {
        let reading = self.check(self.flow.message(edge), expression, ty, lowering, report)?;
        let fault = self.explain_ignorance(&reading, edge).or_else(|| {
            let folded = self.before_edge(&reading.expr, reading.point, self.judge(edge), edge);
            folded.is_none().then(|| lower::too_large(expression.span))
        });
        let is_sound = fault.is_none();
        report.extend(fault);
        is_sound.then_some(reading)
    }

    /// What `role` evaluates for a reading on `edge`, if it is sure to get the sender's result.
    pub fn for_role(&self, reading: &Reading, edge: EdgeId, role: RoleId) -> Option<Expr> {
        let is_judge = role == self.judge(edge);
        let is_sure = self.knows(role, reading) && (is_judge || self.race(reading).is_none());
        is_sure.then(|| self.before_edge(&reading.expr, reading.point, role, edge))?
    }

    /// The role that must be able to evaluate what stands on `edge`.
    fn judge(&self, edge: EdgeId) -> RoleId {
        (self.protocol.at).unwrap_or(self.flow.graph.letter(edge).from)
    }

    /// What `var` has declared.
    pub(super) fn variables(&self) -> impl Iterator<Item = plugin::Variable> {
        self.variable_named
            .iter()
            .filter_map(|((scope, _), index)| {
                let Variable { slot, writes, .. } = &self.variables[*index];
                let keeps = |role: &RoleId| {
                    writes
                        .iter()
                        .all(|w| self.writes[*w].knowers.contains(role))
                };
                Some(plugin::Variable {
                    slot: (*slot)?,
                    scope: *scope,
                    keepers: self.flow.graph.role_ids().filter(keeps).collect(),
                })
            })
    }

    pub fn invariants(&self) -> &[Invariant] {
        &self.invariants
    }

    fn writes_at(&self, point: Point) -> impl Iterator<Item = usize> {
        self.writes_at.get(&point).into_iter().flatten().copied()
    }
}

impl Reading {
    fn sources_of(&self, slot: SlotId) -> impl Iterator<Item = usize> {
        let read = self.reads.iter().find(|read| read.slot == slot);
        read.into_iter()
            .flat_map(|read| read.sources.iter().copied())
    }

    pub fn point(&self) -> Point {
        self.point
    }

    pub fn expr(&self) -> &Expr {
        &self.expr
    }
}
