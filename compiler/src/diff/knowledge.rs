//! What is sure of the two versions' values and clocks at each node, on every way there.
//!
//! This is what makes names irrelevant: two slots are one value if they start alike and every
//! message treats them alike.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use sessc_ir::expr::{Expr, Relation};
use sessc_ir::monitor::{Assignment, Carriage, Edge, SlotId, SlotKind};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::pair::{Pair, slots_in, written};
use super::product::{Product, TooLarge};
use super::version::{Both, Version};
use super::world::World;
use crate::progress::{self, Progress};
use crate::solver::{Answer, Prover};

const MAX_WORK: usize = 50_000_000;
const MAX_FACTS: usize = 16;

/// Slots of different versions. The first is at most the second, which for values goes both ways.
type Link = (SlotId, SlotId);

#[derive(Clone, Default, PartialEq)]
pub struct Knowledge {
    pub links: BTreeSet<Link>,
    /// Earlier guards, over the slots that keep their fields.
    pub facts: Vec<Expr>,
}

struct Analysis<'a> {
    product: &'a Product<'a>,
    pair: &'a Pair<'a>,
    prover: &'a Prover<'a>,
    /// Links of volatile slots that no message is known to break. Those must hold at all times,
    /// since strands can run in any order.
    lasting: BTreeSet<Link>,
    work: usize,
}

impl Knowledge {
    fn equal_to(&self, slot: SlotId) -> impl Iterator<Item = SlotId> {
        let above = self
            .links
            .range((slot, SlotId(0))..=(slot, SlotId(u32::MAX)));
        above
            .map(|(_, other)| *other)
            .filter(move |other| self.links.contains(&(*other, slot)))
    }

    /// The first of the slots that are known to equal this one.
    pub fn leader(&self, slot: SlotId) -> SlotId {
        let partner = self.equal_to(slot).next().unwrap_or(slot);
        let sibling = self.equal_to(partner).next().unwrap_or(slot);
        slot.min(partner).min(sibling)
    }

    /// One spelling for equal slots, and one order for operands whose order does not matter.
    pub fn canonical(&self, expr: &Expr) -> Expr {
        let spelling = |it: &Expr| format!("{it:?}");
        let mut expr = expr.clone();
        expr.rewrite(&mut |part| match part {
            Expr::Slot(slot) => *slot = self.leader(*slot),
            Expr::And(parts) | Expr::Or(parts) => parts.sort_by_cached_key(spelling),
            Expr::Compare(relation, a, b) => {
                *relation = match *relation {
                    Relation::Greater => Relation::Less,
                    Relation::GreaterOrEqual => Relation::LessOrEqual,
                    same @ (Relation::Equal | Relation::Unequal) if spelling(b) < spelling(a) => {
                        same
                    }
                    _ => return,
                };
                std::mem::swap(a, b);
            }
            _ => {}
        });
        expr
    }

    /// Whether two assignments compute the same, letter for letter.
    pub fn are_alike(&self, one: &Assignment, other: &Assignment) -> bool {
        let key = |it: &Assignment| it.key.as_ref().map(|key| self.canonical(key));
        key(one) == key(other) && self.canonical(&one.value) == self.canonical(&other.value)
    }

    fn meet(&self, other: &Knowledge) -> Knowledge {
        let facts = self.facts.iter().filter(|fact| other.facts.contains(fact));
        Knowledge {
            links: &self.links & &other.links,
            facts: facts.cloned().collect(),
        }
    }
}

/// One for each node.
pub fn of(product: &Product<'_>, prover: &Prover<'_>) -> Result<Vec<Rc<Knowledge>>, TooLarge> {
    let pair = product.pair;
    let mut analysis = Analysis {
        product,
        pair,
        prover,
        lasting: BTreeSet::new(),
        work: 0,
    };
    let mut start = analysis.at_start()?;
    loop {
        let volatile = start.iter().filter(|link| analysis.is_volatile(**link));
        analysis.lasting = volatile.copied().collect();
        let before = analysis.lasting.len();
        let found = analysis.spread(start.clone())?;
        if analysis.lasting.len() == before {
            return Ok(found);
        }
        start.retain(|link| !analysis.is_volatile(*link) || analysis.lasting.contains(link));
    }
}

impl Analysis<'_> {
    fn spend(&mut self, work: usize) -> Result<(), TooLarge> {
        progress::report(Progress::Working);
        self.work += work;
        if self.work > MAX_WORK {
            Err(TooLarge)
        } else {
            Ok(())
        }
    }

    fn is_volatile(&self, (one, other): Link) -> bool {
        self.pair.volatile.contains(&one) || self.pair.volatile.contains(&other)
    }

    /// Whether the slots are of one kind, and runs share both or copy both.
    fn can_link(&self, (one, other): Link) -> bool {
        let [a, b] = [one, other].map(|slot| &self.pair.slots[slot.index()]);
        let is_one_kind = match (&a.kind, &b.kind) {
            (SlotKind::Value { ty, .. }, SlotKind::Value { ty: other, .. }) => ty == other,
            _ => self.pair.is_clock(one) && self.pair.is_clock(other),
        };
        is_one_kind && (a.shared == b.shared || !self.is_volatile((one, other)))
    }

    fn at_start(&mut self) -> Result<BTreeSet<Link>, TooLarge> {
        let pair = self.pair;
        let initial = |slot: SlotId| match &pair.slots[slot.index()].kind {
            SlotKind::Value { initial, .. } => Some(initial),
            SlotKind::Clock { .. } => None,
        };
        // A field's slot is written before it is read, so it needs no link until then.
        let is_read_unset = |slot: &SlotId| {
            initial(*slot) != Some(&Value::Unknown) || pair.slots[slot.index()].shared
        };
        let all = |range: std::ops::Range<u32>| range.map(SlotId);
        let (boundary, end) = (pair.boundary.0, pair.slots.len() as u32);
        let is_needed = |slot: &SlotId| is_read_unset(slot) || pair.volatile.contains(slot);
        let mut links = BTreeSet::new();
        for slot in all(0..end).filter(is_needed) {
            let others = if slot < pair.boundary {
                boundary..end
            } else {
                0..boundary
            };
            self.spend(others.len())?;
            for other in all(others) {
                if initial(slot) == initial(other) && self.can_link((slot, other)) {
                    links.extend([(slot, other), (other, slot)]);
                }
            }
        }
        Ok(links)
    }

    fn spread(&mut self, links: BTreeSet<Link>) -> Result<Vec<Rc<Knowledge>>, TooLarge> {
        let product = self.product;
        let mut known = vec![None; product.nodes.len()];
        let facts = Vec::new();
        known[0] = Some(Rc::new(Knowledge { links, facts }));
        let mut pending = VecDeque::from([0]);
        let mut is_pending = vec![false; known.len()];
        while let Some(node) = pending.pop_front() {
            is_pending[node] = false;
            let before: Rc<Knowledge> = known[node].clone().unwrap_or_default();
            for arc in product.nodes[node].arcs.iter().map(|it| &product.arcs[*it]) {
                self.spend(1 + before.links.len())?;
                let after = match arc.edges {
                    Some(edges) => self.after(&before, edges),
                    None => Knowledge::clone(&before),
                };
                let met = match &known[arc.to] {
                    Some(other) => Some(after.meet(other)).filter(|met| met != &**other),
                    None => Some(after),
                };
                if let Some(met) = met {
                    known[arc.to] = Some(if met == *before {
                        before.clone()
                    } else {
                        met.into()
                    });
                    if !std::mem::replace(&mut is_pending[arc.to], true) {
                        pending.push_back(arc.to);
                    }
                }
            }
        }
        Ok(known.into_iter().map(Option::unwrap_or_default).collect())
    }

    fn after(&mut self, before: &Knowledge, edges: Both<&Edge>) -> Knowledge {
        let changed: BTreeSet<_> = written(edges.old).chain(written(edges.new)).collect();
        let mut links = before.links.clone();
        links.retain(|(one, other)| !changed.contains(one) && !changed.contains(other));
        for version in Version::BOTH {
            for clock in &edges[version].resets {
                let each = self.pair.clocks[version.other()]
                    .iter()
                    .map(|other| (*clock, *other));
                links.extend(each.filter(|link| self.stays_below(*link, edges, version)));
            }
        }
        for old in written(edges.old).filter(|slot| !self.pair.is_clock(*slot)) {
            for new in written(edges.new).filter(|new| self.can_link((old, *new))) {
                if self.get_one_value(before, edges, Both { old, new }) {
                    links.extend([(old, new), (new, old)]);
                }
            }
        }
        self.lasting.retain(|link| links.contains(link));
        let is_forgotten =
            |slot: &SlotId| edges.old.forgets.contains(slot) || edges.new.forgets.contains(slot);
        links.retain(|link| match self.is_volatile(*link) {
            true => self.lasting.contains(link),
            false => !is_forgotten(&link.0) && !is_forgotten(&link.1),
        });

        let holds_on =
            |slot: &SlotId| !changed.contains(slot) && !self.pair.volatile.contains(slot);
        let giver = edges[self.product.giver(edges.old.message)];
        let guards = giver.guards.iter().map(|guard| &guard.holds);
        let earlier = before.facts.iter().chain(guards);
        let mut facts = Vec::new();
        for fact in earlier.filter(|fact| slots_in(fact).iter().all(holds_on)) {
            let kept = self.over_slots(fact, edges);
            facts.extend(
                kept.filter(|it| !facts.contains(it) && !slots_in(it).iter().any(is_forgotten)),
            );
        }
        facts.drain(..facts.len().saturating_sub(MAX_FACTS));
        Knowledge { links, facts }
    }

    /// Whether a clock that `version` resets shows at most what another does, even after a retry.
    fn stays_below(&self, link: Link, edges: Both<&Edge>, version: Version) -> bool {
        let message = self.pair.message(edges[version].message).own[version];
        let can_be_retried =
            matches!(message, Some(it) if matches!(it.carriage, Carriage::Request { .. }));
        let restarts = |slot: SlotId| {
            let restarts_on_retry = true;
            self.pair.slots[slot.index()].kind == SlotKind::Clock { restarts_on_retry }
        };
        let is_overtaken = edges[version.other()].resets.contains(&link.1) && restarts(link.1);
        self.can_link(link) && (restarts(link.0) || !is_overtaken || !can_be_retried)
    }

    fn get_one_value(&self, before: &Knowledge, edges: Both<&Edge>, slots: Both<SlotId>) -> bool {
        let writes = Both::from_fn(|version| {
            let all = edges[version].assignments.iter();
            Vec::from_iter(all.filter(|it| it.slot == slots[version]))
        });
        let keeps_entries = writes.old.iter().any(|it| it.key.is_some());
        let mut pairs = writes.old.iter().zip(&writes.new);
        if writes.old.len() == writes.new.len() && pairs.all(|(a, b)| before.are_alike(a, b)) {
            return !keeps_entries || before.links.contains(&(slots.old, slots.new));
        }
        let is_exact = matches!(
            self.pair.slots[slots.old.index()].kind,
            SlotKind::Value {
                ty: Type::Int | Type::Uint | Type::Bool | Type::String | Type::Duration,
                ..
            }
        );
        let ([old], [new], true) = (&writes.old[..], &writes.new[..], is_exact) else {
            return false;
        };
        let mut world = World::anywhere(self.product, before);
        let giver = edges[self.product.giver(edges.old.message)];
        let equal = Expr::Compare(
            Relation::Equal,
            old.value.clone().into(),
            new.value.clone().into(),
        );
        world.break_with(giver, Some(&equal));
        self.prover.solve(&world.problem) == Answer::Unsatisfiable
    }

    /// A guard with each field replaced by a slot that keeps it, if all are kept.
    fn over_slots(&self, guard: &Expr, edges: Both<&Edge>) -> Option<Expr> {
        let assignments = edges.old.assignments.iter().chain(&edges.new.assignments);
        let keepers: HashMap<u32, SlotId> = assignments
            .filter(|it| it.key.is_none() && !self.pair.volatile.contains(&it.slot))
            .filter_map(|it| match it.value {
                Expr::Input(index) => Some((index, it.slot)),
                _ => None,
            })
            .collect();
        let (mut fact, mut is_kept) = (guard.clone(), true);
        fact.rewrite(&mut |part| match part {
            Expr::Input(index) if keepers.contains_key(index) => *part = Expr::Slot(keepers[index]),
            Expr::Input(_) | Expr::Now => is_kept = false,
            _ => {}
        });
        (is_kept && !slots_in(&fact).is_empty()).then_some(fact)
    }
}
