//! A stretch of a run, and what is asked at its end, as a problem for the prover.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use petgraph::unionfind::UnionFind;
use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Slot, SlotId, SlotKind};
use sessc_ir::types::{Field, Type};
use sessc_ir::value::Value;

use super::Guards;
use crate::flow::{Flow, Point, Step};
use crate::graph::{EdgeId, Graph};
use crate::plugins::refinements::Values;
use crate::solver::Problem;

/// Something that a run might come to.
pub(super) enum Goal {
    /// The guard of this message holds.
    Passes(Point),
    /// No payload satisfies any of these guards.
    Stuck(Point, Vec<(EdgeId, Expr)>),
    /// This condition is false.
    Breaks(Point, Expr),
}

/// What a step requires and does.
#[derive(Default)]
pub(super) struct Facts {
    guards: Vec<Expr>,
    sets: Vec<(SlotId, Expr)>,
    pub slots: BTreeSet<SlotId>,
}

pub(super) struct History<'a> {
    pub flow: &'a Flow<'a>,
    pub slots: &'a [Slot],
    pub facts: HashMap<Point, Facts>,
    /// Slots that some step uses together. A step of one group says nothing about another's.
    pub groups: UnionFind<u32>,
    /// The groups that a run or a parallel branch uses.
    pub overlapping: BTreeSet<u32>,
    /// The groups that have a variable.
    pub shared: BTreeSet<u32>,
    /// How far each point is from the start.
    pub rank: HashMap<Point, usize>,
}

pub(super) struct Encoded {
    pub problem: Problem,
    /// It reads a slot from before its first step.
    pub needs_more: bool,
    /// For each step, the symbols of the fields that matter.
    pub fields: Vec<BTreeMap<u32, Expr>>,
    /// The symbols of the slots that the goal reads.
    pub last: BTreeMap<SlotId, Expr>,
}

fn add_slots(expr: &Expr, slots: &mut BTreeSet<SlotId>) {
    expr.walk(&mut |part| {
        if let Expr::Slot(slot) = part {
            slots.insert(*slot);
        }
    });
}

impl<'a> History<'a> {
    pub fn new(values: &'a Values<'a>, guards: &Guards, slots: &'a [Slot]) -> Self {
        let flow = &values.flow;
        let mut facts: HashMap<Point, Facts> = HashMap::new();
        let conditions = guards.values().flatten().map(|(reading, _)| reading);
        for reading in
            conditions.chain(values.invariants().iter().map(|invariant| &invariant.holds))
        {
            let facts = facts.entry(reading.point()).or_default();
            add_slots(reading.expr(), &mut facts.slots);
            facts.guards.push(reading.expr().clone());
        }
        for (point, slot, value) in values.updates() {
            let facts = facts.entry(point).or_default();
            add_slots(&value, &mut facts.slots);
            facts.slots.insert(slot);
            facts.sets.push((slot, value));
        }
        let mut groups = UnionFind::new(slots.len());
        for together in facts.values().map(|facts| &facts.slots) {
            for (a, b) in together.iter().zip(together.iter().skip(1)) {
                groups.union(a.0, b.0);
            }
        }
        let nested = facts
            .iter()
            .filter(|(point, _)| flow.region(**point) != Graph::BODY);
        let overlapping = nested
            .flat_map(|(_, facts)| &facts.slots)
            .map(|slot| groups.find(slot.0));
        let shared = (0..)
            .zip(slots)
            .filter(|(_, slot)| slot.shared)
            .map(|(id, _)| groups.find(id));
        History {
            flow,
            slots,
            overlapping: overlapping.collect(),
            shared: shared.collect(),
            rank: flow.points().into_iter().zip(0..).collect(),
            facts,
            groups,
        }
    }

    /// The steps of `path` and then the goal. With `is_whole`, the path begins with the session.
    pub fn encode(&self, path: &[Point], is_whole: bool, goal: &Goal) -> Encoded {
        let mut encoder = Encoder {
            history: self,
            is_whole,
            current: BTreeMap::new(),
            encoded: Encoded {
                problem: Problem::default(),
                needs_more: false,
                fields: Vec::new(),
                last: BTreeMap::new(),
            },
        };
        for point in path {
            encoder.step(*point, true);
        }
        encoder.encoded.last.clear();
        match goal {
            Goal::Passes(point) => encoder.step(*point, false),
            Goal::Breaks(_, condition) => {
                let condition = encoder.with_slots(condition);
                encoder
                    .encoded
                    .problem
                    .require(Expr::Not(close(condition, &mut |_| None).into()));
            }
            Goal::Stuck(_, branches) => {
                for (edge, guard) in branches {
                    let guard = encoder.with_slots(guard);
                    let types = self.flow.graph[*edge]
                        .fields
                        .iter()
                        .map(|field| field.ty.clone());
                    let bind = |bound: &[Expr]| {
                        close(guard, &mut |index| bound.get(index as usize).cloned())
                    };
                    encoder.encoded.problem.forbid(types.collect(), bind);
                }
            }
        }
        encoder.encoded
    }

    pub fn fields(&self, point: Point) -> &'a [Field] {
        match self.flow.step(point) {
            Step::Message(edge) => &self.flow.graph[edge].fields,
            _ => &[],
        }
    }

    /// A slot's type and initial value.
    pub fn declared(&self, slot: SlotId) -> (&'a Type, &'a Value) {
        match &self.slots[slot.index()].kind {
            SlotKind::Value { ty, initial, .. } => (ty, initial),
            SlotKind::Clock { .. } => (&Type::Duration, &Value::Unknown),
        }
    }
}

impl Goal {
    pub fn point(&self) -> Point {
        match self {
            Goal::Passes(point) | Goal::Stuck(point, _) | Goal::Breaks(point, _) => *point,
        }
    }
}

enum Current {
    Symbol(Expr),
    /// It gets a symbol when it is first read, so that what nothing reads cannot stand in the way.
    Pending(Expr),
}

struct Encoder<'h> {
    history: &'h History<'h>,
    is_whole: bool,
    current: BTreeMap<SlotId, Current>,
    encoded: Encoded,
}

impl Encoder<'_> {
    fn step(&mut self, point: Point, with_sets: bool) {
        let (history, mut symbols) = (self.history, BTreeMap::new());
        let mut translate = |this: &mut Self, expr| {
            close(this.with_slots(expr), &mut |index| {
                let ty = &history.fields(point).get(index as usize)?.ty;
                Some(
                    symbols
                        .entry(index)
                        .or_insert_with(|| this.encoded.problem.symbol(ty))
                        .clone(),
                )
            })
        };
        let facts = &history.facts[&point];
        for guard in &facts.guards {
            let guard = translate(self, guard);
            self.encoded.problem.require(guard);
        }
        let sets = facts.sets.iter().filter(|_| with_sets);
        let sets: Vec<_> = sets
            .map(|(slot, value)| (*slot, Current::Pending(translate(self, value))))
            .collect();
        self.current.extend(sets);
        self.encoded.fields.push(symbols);
    }

    /// Makes each slot in `expr` stand for the symbol of that number. [`close`] does the rest.
    fn with_slots(&mut self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        expr.rewrite(&mut |part| {
            if let Expr::Slot(slot) = part
                && let Expr::Input(symbol) = self.symbol(*slot)
            {
                *slot = SlotId(symbol);
            }
        });
        expr
    }

    fn symbol(&mut self, slot: SlotId) -> Expr {
        let ((ty, initial), problem) = (self.history.declared(slot), &mut self.encoded.problem);
        let symbol = match self.current.remove(&slot) {
            Some(Current::Symbol(symbol)) => symbol,
            Some(Current::Pending(value)) => problem.define(ty, value),
            None if self.is_whole => problem.define(ty, Expr::Const(initial.clone())),
            None => {
                self.encoded.needs_more = true;
                problem.symbol(ty)
            }
        };
        self.current.insert(slot, Current::Symbol(symbol.clone()));
        self.encoded.last.insert(slot, symbol.clone());
        symbol
    }
}

/// Gives the fields in `expr` their symbols, and turns its slots into theirs.
fn close(mut expr: Expr, field: &mut dyn FnMut(u32) -> Option<Expr>) -> Expr {
    expr.rewrite(&mut |part| match part {
        Expr::Input(index) => *part = field(*index).unwrap_or(Expr::Const(Value::Unknown)),
        Expr::Slot(symbol) => *part = Expr::Input(symbol.0),
        _ => {}
    });
    expr
}
