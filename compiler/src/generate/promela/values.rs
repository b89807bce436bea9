//! Which variables and fields a model keeps: those that Promela can hold, and that a guard or a
//! property depends on.

use std::collections::{BTreeMap, BTreeSet};

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Assignment, SlotId, SlotKind};
use sessc_ir::value::Value;

use super::expression::{Kind, Number, Texts, Writer};
use super::model::{Names, Text};
use crate::verify::{Edge, Invariant, LeadsTo, System};

/// How many strings that are no constant a field is tried with. Two can be equal or differ.
const OTHER_TEXTS: usize = 2;

pub struct Values<'a> {
    system: &'a System,
    pub texts: Texts,
    /// The whole numbers that are written in the system.
    pub numbers: BTreeSet<i64>,
    /// By role: the slots that Promela can follow.
    writable: Vec<BTreeSet<SlotId>>,
    /// By role: those of them that matter.
    pub kept: Vec<BTreeSet<SlotId>>,
    /// By queue and by the message that is sent: the fields that its receiver needs.
    pub carried: BTreeMap<(usize, u32), BTreeSet<u32>>,
}

pub fn inputs(expr: &Expr) -> BTreeSet<u32> {
    let mut found = BTreeSet::new();
    expr.walk(&mut |part| {
        if let Expr::Input(index) = part {
            found.insert(*index);
        }
    });
    found
}

impl<'a> Values<'a> {
    pub fn new(system: &'a System, properties: &[LeadsTo], names: &mut Names) -> Self {
        let scalars = system.roles.iter().map(|role| {
            let all = (0..role.slots.len() as u32).map(SlotId);
            all.filter(|slot| role.type_of(*slot).and_then(Kind::of).is_some())
                .collect()
        });
        let mut values = Values {
            system,
            texts: Texts::new(),
            numbers: BTreeSet::from([0]),
            writable: scalars.collect(),
            kept: vec![BTreeSet::new(); system.roles.len()],
            carried: BTreeMap::new(),
        };
        values.find_constants(properties, names);
        while values.drop_unwritable() {}
        values
    }

    fn find_constants(&mut self, properties: &[LeadsTo], names: &mut Names) {
        let system = self.system;
        let of_edges = system.edges().flat_map(|edge| {
            let guards = edge.effects.guards.iter().map(|guard| &guard.holds);
            guards.chain(edge.effects.assignments.iter().map(|it| &it.value))
        });
        let sightings = properties
            .iter()
            .flat_map(|it| it.triggers.iter().chain(&it.responses));
        let mut constants = vec![Value::String("".into())];
        for expr in of_edges
            .chain(system.invariants.iter().map(|it| &it.holds))
            .chain(sightings.map(|it| &it.condition))
        {
            expr.walk(&mut |part| match part {
                Expr::Const(Value::List(items)) => constants.extend(items.iter().cloned()),
                Expr::Const(value) => constants.push(value.clone()),
                _ => {}
            });
        }
        for slot in system.roles.iter().flat_map(|role| &role.slots) {
            if let SlotKind::Value { initial, .. } = &slot.kind {
                constants.push(initial.clone());
            }
        }
        let mut texts = BTreeSet::new();
        for constant in constants {
            match constant {
                Value::Int(n) => self.numbers.extend(i32::try_from(n).map(i64::from)),
                Value::Uint(n) => self.numbers.extend(i32::try_from(n).map(i64::from)),
                Value::String(text) => drop(texts.insert(text)),
                _ => {}
            }
        }
        let others = (1..).map(|number| format!("other {number}").into());
        texts.extend(Vec::from_iter(
            others.filter(|it| !texts.contains(it)).take(OTHER_TEXTS),
        ));
        for (number, text) in texts.into_iter().enumerate() {
            let name = names.make("text", &[&text]);
            let shown = format!("{text:?}");
            self.texts.insert(
                text,
                Text {
                    name,
                    number,
                    text: shown,
                },
            );
        }
    }

    /// What `write` makes of an expression on `edge`, with a stand-in for each name.
    fn sketch<T>(
        &self,
        role: usize,
        edge: &Edge,
        write: impl Fn(Writer) -> Option<T>,
    ) -> Option<T> {
        let leaf = |leaf: &Expr| match leaf {
            Expr::Input(index) => stand_in(
                &self
                    .system
                    .message(edge.message)
                    .fields
                    .get(*index as usize)?
                    .ty,
            ),
            Expr::Slot(slot) => self.slot(role, *slot),
            _ => None,
        };
        let texts = &self.texts;
        write(Writer { texts, leaf: &leaf })
    }

    fn slot(&self, role: usize, slot: SlotId) -> Option<Number> {
        stand_in(
            self.system.roles[role]
                .type_of(slot)
                .filter(|_| self.writable[role].contains(&slot))?,
        )
    }

    /// Gives up the slots whose values Promela cannot compute, and says whether there were any.
    fn drop_unwritable(&mut self) -> bool {
        let mut lost = Vec::new();
        for (number, role) in self.system.roles.iter().enumerate() {
            for edge in role.edges() {
                let fails = |it: &&Assignment| {
                    self.sketch(number, edge, |writer| writer.number(&it.value))
                        .is_none()
                };
                lost.extend(
                    edge.effects
                        .assignments
                        .iter()
                        .filter(fails)
                        .map(|it| (number, it.slot)),
                );
            }
            let unfit = self.writable[number]
                .iter()
                .filter(|slot| self.initial(number, **slot).is_none());
            lost.extend(unfit.map(|slot| (number, *slot)));
        }
        lost.into_iter()
            .filter(|(role, slot)| self.writable[*role].remove(slot))
            .count()
            > 0
    }

    pub fn initial(&self, role: usize, slot: SlotId) -> Option<String> {
        let writer = Writer {
            texts: &self.texts,
            leaf: &|_| None,
        };
        match &self.system.roles[role].slots[slot.index()].kind {
            SlotKind::Value { initial, .. } if *initial != Value::Unknown => {
                Some(writer.constant(initial)?.code)
            }
            _ => Some("0".to_owned()),
        }
    }

    pub fn can_say(&self, role: usize, edge: &Edge, guard: &Expr) -> bool {
        self.sketch(role, edge, |writer| writer.is(guard, true))
            .is_some()
    }

    pub fn can_assert(&self, invariant: &Invariant) -> bool {
        let leaf = |leaf: &Expr| match leaf {
            Expr::Input(index) => invariant
                .reads
                .get(*index as usize)
                .and_then(|read| self.slot(read.role, read.slot)),
            _ => None,
        };
        let texts = &self.texts;
        Writer { texts, leaf: &leaf }
            .is(&invariant.holds, true)
            .is_some()
    }

    /// The guards of an edge that the model has.
    pub fn guards<'e>(&self, role: usize, edge: &'e Edge) -> Vec<&'e Expr> {
        let all = edge.effects.guards.iter().map(|guard| &guard.holds);
        all.filter(|guard| self.can_say(role, edge, guard))
            .collect()
    }

    pub fn assignments<'e>(&self, role: usize, edge: &'e Edge) -> Vec<&'e Assignment> {
        let all = edge.effects.assignments.iter();
        all.filter(|it| self.kept[role].contains(&it.slot))
            .collect()
    }

    fn expressions<'e>(&self, role: usize, edge: &'e Edge) -> impl Iterator<Item = &'e Expr> {
        let values = self.assignments(role, edge).into_iter().map(|it| &it.value);
        self.guards(role, edge).into_iter().chain(values)
    }

    /// The fields that the role itself reads on an edge.
    pub fn read(&self, role: usize, edge: &Edge) -> BTreeSet<u32> {
        self.expressions(role, edge).flat_map(inputs).collect()
    }

    /// Settles what matters, given the fields that properties read on each edge.
    pub fn keep(&mut self, observed: impl Fn(usize, &Edge) -> BTreeSet<u32>) {
        let system = self.system;
        let invariants = Vec::from_iter(system.invariants.iter().filter(|it| self.can_assert(it)));
        for read in invariants.iter().flat_map(|it| &it.reads) {
            self.kept[read.role].insert(read.slot);
        }
        for (number, role) in system.roles.iter().enumerate() {
            loop {
                let expressions = role.edges().flat_map(|edge| self.expressions(number, edge));
                let (known, found) = (self.kept[number].len(), crate::lower::slots_in(expressions));
                self.kept[number].extend(found);
                if self.kept[number].len() == known {
                    break;
                }
            }
            for edge in role.edges().filter(|edge| !edge.is_send) {
                let Some(queue) = edge.queue else { continue };
                let read = &self.read(number, edge) | &observed(number, edge);
                for send in system.senders(edge) {
                    let sources = system
                        .message(edge.message)
                        .sources(system.message(send.message))
                        .unwrap_or_default();
                    let fields = read.iter().map(|index| sources[*index as usize] as u32);
                    self.carried
                        .entry((queue, send.message))
                        .or_default()
                        .extend(fields);
                }
            }
        }
    }

    /// The fields that go into a queue with a message, in the order of its columns.
    pub fn columns(&self, queue: usize, message: u32) -> Vec<u32> {
        self.carried
            .get(&(queue, message))
            .into_iter()
            .flatten()
            .copied()
            .collect()
    }
}

fn stand_in(ty: &sessc_ir::types::Type) -> Option<Number> {
    Some(Kind::of(ty)?.named("x"))
}
