//! What a system does with each payload field, which says how many of its values matter.

use std::collections::{HashMap, HashSet};

use petgraph::unionfind::UnionFind;
use sessc_ir::expr::{Expr, Relation};
use sessc_ir::monitor::{Monitor, SlotId, SlotKind};
use sessc_ir::value::Value;

use crate::verify::build::Numbering;
use crate::verify::{Edge, Invariant, System};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    /// A message, and a position among its fields.
    Field(u32, usize),
    Slot(usize, SlotId),
}

#[derive(Default)]
pub struct Uses {
    /// The fields that are only passed on and compared with these constants. Two values that
    /// compare alike with them all have the same future.
    pub compared: HashMap<(u32, usize), Vec<Value>>,
    /// The fields of a sent message that some receiver reads.
    pub received: HashSet<(u32, usize)>,
    /// Every constant that matters, to take samples from.
    pub constants: Vec<Value>,
}

struct Survey {
    places: Numbering<Place>,
    copies: Vec<(usize, usize)>,
    comparisons: Vec<(usize, Value)>,
    computed: Vec<usize>,
    constants: Vec<Value>,
}

type Locate<'a> = &'a dyn Fn(&Expr) -> Option<Place>;

/// The positions of the fields that these expressions read.
pub fn inputs_in<'a>(expressions: impl IntoIterator<Item = &'a Expr>) -> HashSet<usize> {
    let mut inputs = HashSet::new();
    for expression in expressions {
        expression.walk(&mut |part| {
            if let Expr::Input(index) = part {
                inputs.insert(*index as usize);
            }
        });
    }
    inputs
}

impl Survey {
    fn copy(&mut self, a: Place, b: Place) {
        let pair = (self.places.number(a), self.places.number(b));
        self.copies.push(pair);
    }

    fn visit(&mut self, expr: &Expr, locate: Locate<'_>) {
        let compared = match expr {
            Expr::Compare(relation, a, b) => match (&**a, &**b) {
                (other, Expr::Const(value)) | (Expr::Const(value), other) => {
                    let is_equality = matches!(relation, Relation::Equal | Relation::Unequal);
                    let is_whole = matches!(value, Value::Int(_) | Value::Uint(_));
                    (is_equality || is_whole).then(|| (other, vec![value.clone()]))
                }
                _ => None,
            },
            Expr::In(item, whole) => match &**whole {
                Expr::Const(Value::List(items)) => Some((&**item, items.to_vec())),
                _ => None,
            },
            _ => None,
        };
        if let Some((other, values)) = compared
            && let Some(place) = locate(other)
        {
            let place = self.places.number(place);
            self.constants.extend(values.clone());
            (self.comparisons).extend(values.into_iter().map(|value| (place, value)));
        } else if let Some(place) = locate(expr) {
            self.computed.push(self.places.number(place));
        } else if let Expr::Const(value) = expr {
            self.constants.push(value.clone());
        } else {
            expr.each_operand(|operand| self.visit(operand, locate));
        }
    }

    fn edge(&mut self, system: &System, role: usize, edge: &Edge, kept: &sessc_ir::monitor::Edge) {
        let locate = |expr: &Expr| match expr {
            Expr::Input(index) => Some(Place::Field(edge.message, *index as usize)),
            Expr::Slot(slot) => Some(Place::Slot(role, *slot)),
            _ => None,
        };
        let mut filled = HashSet::new();
        for guard in &kept.guards {
            // Where the payload is picked, the first `field == slot` is what fills the field.
            if let Expr::Compare(Relation::Equal, a, b) = &guard.holds
                && let (Expr::Input(index), Expr::Slot(slot))
                | (Expr::Slot(slot), Expr::Input(index)) = (&**a, &**b)
                && edge.is_picked()
                && system.roles[role].type_of(*slot)
                    == Some(&system.message(edge.message).fields[*index as usize].ty)
                && filled.insert(*index)
            {
                let field = Place::Field(edge.message, *index as usize);
                self.copy(field, Place::Slot(role, *slot));
            } else {
                self.visit(&guard.holds, &locate);
            }
        }
        for update in &kept.assignments {
            match (&update.key, locate(&update.value)) {
                (None, Some(source)) => self.copy(source, Place::Slot(role, update.slot)),
                (key, _) => {
                    (key.iter().chain([&update.value])).for_each(|it| self.visit(it, &locate))
                }
            }
        }
    }
}

impl Uses {
    /// `monitors` has each role's edges, cut down to what matters.
    pub fn of(system: &System, monitors: &[Monitor], invariants: &[&Invariant]) -> Uses {
        let mut survey = Survey {
            places: Numbering::new(),
            copies: Vec::new(),
            comparisons: Vec::new(),
            computed: Vec::new(),
            constants: Vec::new(),
        };
        let mut uses = Uses::default();
        for (number, (role, monitor)) in system.roles.iter().zip(monitors).enumerate() {
            let kept = monitor.states.iter().flat_map(|state| &state.edges);
            for (edge, kept) in role.edges().zip(kept) {
                survey.edge(system, number, edge, kept);
                let read = inputs_in(kept.expressions());
                if edge.is_send || read.is_empty() {
                    continue;
                }
                for send in system.senders(edge) {
                    let sources = system
                        .message(edge.message)
                        .sources(system.message(send.message));
                    for (own, source) in sources.into_iter().flatten().enumerate() {
                        if read.contains(&own) {
                            uses.received.insert((send.message, source));
                            let sent = Place::Field(send.message, source);
                            survey.copy(Place::Field(edge.message, own), sent);
                        }
                    }
                }
            }
            for slot in &role.slots {
                if let SlotKind::Value { initial, .. } = &slot.kind {
                    survey.constants.push(initial.clone());
                }
            }
        }
        for Invariant { holds, reads, .. } in invariants {
            survey.visit(holds, &|expr| match expr {
                Expr::Input(index) => {
                    (reads.get(*index as usize)).map(|it| Place::Slot(it.role, it.slot))
                }
                _ => None,
            });
        }

        let mut classes = UnionFind::new(survey.places.items.len());
        for (a, b) in survey.copies {
            classes.union(a, b);
        }
        let computed: HashSet<usize> = survey.computed.iter().map(|it| classes.find(*it)).collect();
        let mut constants: HashMap<usize, Vec<Value>> = HashMap::new();
        for (place, value) in survey.comparisons {
            constants
                .entry(classes.find(place))
                .or_default()
                .push(value);
        }
        for (number, place) in survey.places.items.into_iter().enumerate() {
            let class = classes.find(number);
            if let (Place::Field(message, index), false) = (place, computed.contains(&class)) {
                let constants = constants.get(&class).cloned().unwrap_or_default();
                uses.compared.insert((message, index), constants);
            }
        }
        uses.constants = survey.constants;
        uses
    }
}
