//! What each message requires of the protocol's values and does to them, whoever knows them.

use std::collections::{BTreeMap, HashMap};

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Slot, SlotId};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use crate::expr::MAX_DEPTH;
use crate::flow::{Point, Step};
use crate::plugin::{Analysis, Lowering};
use crate::plugins::refinements::syntax::Where;
use crate::plugins::refinements::{Values, conditions};

/// Putting loop variables into one another can double an expression each time.
const MOST_PARTS: usize = 1000;

/// Its expressions read the slots as they were before it.
#[derive(Clone, Default)]
pub struct Change {
    pub guards: Vec<Expr>,
    pub sets: BTreeMap<SlotId, Expr>,
}

pub struct Changes {
    pub slots: Vec<Slot>,
    /// By edge: its message, and the marks around it.
    pub edges: Vec<Change>,
    /// By region: the marks before its first message.
    pub openings: Vec<Change>,
}

impl Changes {
    pub fn new(analysis: &Analysis<'_>) -> Changes {
        // What is wrong with guards is for their own plugin to say.
        let (graph, lowering, ignored) =
            (analysis.graph, &mut Lowering::default(), &mut Vec::new());
        let mut values = Values::new(analysis, lowering, ignored);
        let mut steps: HashMap<Point, Change> = HashMap::new();
        for edge in values.flow.edges() {
            let written = conditions(&graph[edge]).flat_map(|(_, Where(all))| all.conjuncts());
            let read =
                written.filter_map(|it| values.read(edge, it, &Type::Bool, lowering, ignored));
            let guards = read.map(|reading| reading.expr().clone()).collect();
            steps.entry(values.flow.message(edge)).or_default().guards = guards;
        }
        let invariants = values.invariants().iter().map(|invariant| &invariant.holds);
        for holds in invariants.filter(|holds| values.flow.edge(holds.point()).is_some()) {
            let step = steps.entry(holds.point()).or_default();
            step.guards.push(holds.expr().clone());
        }
        for (point, slot, value) in values.updates() {
            steps.entry(point).or_default().sets.insert(slot, value);
        }
        let mut edges = vec![Change::default(); graph.edges.len()];
        let mut openings = vec![Change::default(); graph.regions.len()];
        for point in values.flow.points() {
            let whole = match values.flow.step(point) {
                Step::Message(edge) | Step::Mark(_, Some(edge)) => &mut edges[edge.index()],
                _ => &mut openings[values.flow.region(point).index()],
            };
            if let Some(step) = steps.remove(&point) {
                whole.append(step);
            }
        }
        Changes {
            slots: lowering.slots().to_vec(),
            edges,
            openings,
        }
    }
}

impl Change {
    fn append(&mut self, mut next: Change) {
        for expr in next.guards.iter_mut().chain(next.sets.values_mut()) {
            expr.rewrite(&mut |part| {
                if let Expr::Slot(slot) = part
                    && let Some(value) = self.sets.get(slot)
                {
                    *part = value.clone();
                }
            });
            let mut parts = 0;
            expr.walk(&mut |_| parts += 1);
            if !self.sets.is_empty() && (parts > MOST_PARTS || expr.depth() > MAX_DEPTH) {
                *expr = Expr::Const(Value::Unknown);
            }
        }
        self.guards.extend(next.guards);
        self.sets.extend(next.sets);
    }
}
