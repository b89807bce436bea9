//! The program of a protocol: its graph, before and after a trigger.

mod blocks;
mod stalls;

use std::collections::{BTreeSet, HashSet};

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{RoleId, SlotId, SlotKind};
use sessc_ir::types::Type;
use sessc_ir::value::Value;

use super::overtaking::overtaken;
use super::regions::Regions;
use super::waits::{Due, Waits};
use super::{Cause, Move, Place, Places, Program, Reliance, Said, Variable};
use crate::graph::{EdgeId, Graph, NodeId, RegionId};
use crate::plugins::responses::catalogue::{Catalogue, MessageId, Side};
use crate::plugins::responses::changes::{Change, Changes};
use crate::plugins::responses::condition::{Condition, Read};
use crate::plugins::responses::promise::Promise;
use crate::plugins::timing::syntax::{Expires, When};

/// A global protocol, or one hand-written role.
pub struct Source {
    pub graph: Graph,
    pub at: Option<RoleId>,
    pub changes: Changes,
    /// By edge.
    pub messages: Vec<MessageId>,
}

impl Source {
    /// Whether a role can send while others, whose messages are written before, may never get on.
    pub fn has_early_messages(&self) -> bool {
        let (graph, regions) = (&self.graph, Regions::new(&self.graph, &self.changes));
        let mut nodes = (graph.nodes.iter()).zip(overtaken(graph, &regions, &|_| Some(Side::Sent)));
        nodes.any(|(node, is_overtaken)| {
            let is_plain = |edge: &EdgeId| self.changes.edges[edge.index()].guards.is_empty();
            let is_sure = matches!(&node.edges[..], [only] if is_plain(only));
            is_overtaken && !(is_sure && node.starts.is_empty())
        })
    }

    /// The one that says what `role` does.
    pub fn of<'a>(sources: &'a [Source], role: Option<&str>) -> Option<&'a Source> {
        let speaks = |it: &&Source| it.at.is_none_or(|at| Some(it.graph.role_name(at)) == role);
        sources.iter().find(speaks)
    }
}

/// What is made of blocks that run side by side.
#[derive(Clone, Copy, PartialEq)]
pub enum Schedule {
    /// One strand is followed, and the others may do anything. It is fit for proofs.
    Any,
    /// The blocks run one after another. It is fit for counterexamples.
    InTurn,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Spot {
    Enter(RegionId),
    Fork(NodeId),
    Stand(NodeId),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Debt {
    Nothing,
    /// With the roles that can have heard of the trigger, while that matters. Any other role may
    /// have sent its message before it.
    Response(Option<BTreeSet<RoleId>>),
    /// A response waits for the end of this block.
    End(RegionId),
    /// A later trigger may have been sent already, so the protocol must get there.
    Turn,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    spot: Spot,
    debt: Debt,
    due: Due,
    may_expire: bool,
}

struct Builder<'a> {
    source: &'a Source,
    graph: &'a Graph,
    promise: &'a Promise,
    schedule: Schedule,
    regions: Regions,
    /// By node, whether its sender can be overtaken: by a trigger, which a proof must allow for, or
    /// by a response, which a counterexample must.
    overtaken: Vec<bool>,
    waits: Option<Waits<'a>>,
    /// The regions and the senders of the responses.
    responding: (BTreeSet<RegionId>, BTreeSet<RoleId>),
    must_end: BTreeSet<RegionId>,
    has_twins: bool,
    program: Program,
    /// That of the place which is being built.
    reliance: Reliance,
}

fn has_clause<T: 'static>(graph: &Graph, edge: EdgeId) -> bool {
    graph[edge]
        .clauses()
        .iter()
        .any(|clause| clause.get::<T>().is_some())
}

/// Gives `None` if the program would be too large.
pub fn build(
    source: &Source,
    catalogue: &Catalogue,
    promise: &Promise,
    earlier: &[Promise],
    schedule: Schedule,
) -> Option<Program> {
    let graph = &source.graph;
    let responses = (graph.edge_ids()).filter(|edge| {
        promise
            .responses_of(source.messages[edge.index()])
            .next()
            .is_some()
    });
    let mut openings = HashSet::new();
    let has_twins = !graph
        .edges
        .iter()
        .all(|edge| openings.insert((edge.source, edge.letter)));
    let lemmas = promise.by.iter();
    let regions = Regions::new(graph, &source.changes);
    let goals = match schedule {
        Schedule::Any => std::slice::from_ref(&promise.trigger),
        Schedule::InTurn => &promise.responses,
    };
    let goal = |edge: EdgeId| {
        let message = &source.messages[edge.index()];
        let side = goals.iter().find_map(|it| it.messages.get(message));
        side.copied().filter(|_| source.at.is_none())
    };
    let mut builder = Builder {
        source,
        graph,
        promise,
        schedule,
        overtaken: overtaken(graph, &regions, &goal),
        regions,
        waits: source.at.map(|role| Waits {
            catalogue,
            role: graph.role_name(role),
            lemmas: lemmas.map(|index| (*index, &earlier[*index])).collect(),
            has_twins,
            has_blocks: graph.regions.len() > 1,
        }),
        responding: (responses
            .map(|edge| (graph[graph[edge].source].region, graph.letter(edge).from)))
        .unzip(),
        must_end: BTreeSet::new(),
        has_twins,
        program: Program::default(),
        reliance: Reliance::default(),
    };
    builder.declare();
    let mut nested = graph
        .edge_ids()
        .filter(|edge| graph[graph[*edge].source].region != Graph::BODY);
    let start = Key {
        spot: Spot::Enter(Graph::BODY),
        debt: Debt::Nothing,
        due: Due::new(),
        may_expire: nested.any(|edge| has_clause::<Expires>(graph, edge)),
    };
    // Finding that a block must end adds places, which can find more such blocks.
    loop {
        let known = builder.must_end.len();
        let places =
            Places::starting_at(start.clone()).build(|key, places| builder.place(&key, places))?;
        if builder.must_end.len() == known {
            builder.program.places = places;
            builder.program.slice();
            return Some(builder.program);
        }
    }
}

impl Builder<'_> {
    fn declare(&mut self) {
        let slots = self.source.changes.slots.iter().map(|slot| {
            let (ty, initial) = match &slot.kind {
                SlotKind::Value { ty, initial, .. } => (ty.clone(), initial.clone()),
                SlotKind::Clock { .. } => (Type::Duration, Value::Unknown),
            };
            Variable {
                ty,
                initial,
                remembers: None,
            }
        });
        self.program.variables = slots.collect();
        self.program.remember_trigger(self.promise);
        let variants = self.promise.variants.iter();
        self.program.variants = variants
            .map(|it| it.bind(|read| self.value(read, None)))
            .collect();
    }

    /// What a property's name stands for, on `edge`.
    fn value(&self, read: &Read, edge: Option<EdgeId>) -> Expr {
        self.program
            .remembered(read)
            .unwrap_or_else(|| self.present(read, edge))
    }

    fn present(&self, read: &Read, edge: Option<EdgeId>) -> Expr {
        let fields = edge.map_or(&[][..], |edge| &self.graph[edge].fields);
        read.slot.map_or_else(|| read.field_in(fields), Expr::Slot)
    }

    fn bind(&self, condition: &Condition, edge: EdgeId) -> Expr {
        condition.bind(|read| self.value(read, Some(edge)))
    }

    fn arrival(&self, node: NodeId) -> Spot {
        match self.graph[node].forks.is_empty() {
            true => Spot::Stand(node),
            false => Spot::Fork(node),
        }
    }

    fn region(&self, spot: Spot) -> RegionId {
        match spot {
            Spot::Enter(region) => region,
            Spot::Fork(node) | Spot::Stand(node) => self.graph[node].region,
        }
    }

    fn is_overtaken(&self, spot: Spot) -> bool {
        matches!(spot, Spot::Fork(node) | Spot::Stand(node) if self.overtaken[node.index()])
    }

    fn place(&mut self, key: &Key, places: &mut Places<Key>) -> Place {
        let mut place = Place {
            owes: key.debt != Debt::Nothing,
            is_overtaken: key.debt == Debt::Turn,
            ..Place::default()
        };
        let mut ways = Vec::new();
        match key.spot {
            Spot::Enter(region) => self.enter(key, region, &mut ways),
            Spot::Fork(node) => self.fork(key, node, &mut ways),
            Spot::Stand(node) => {
                for edge in &self.graph[node].edges {
                    self.take(key, *edge, &mut ways);
                }
                self.start_runs(key, node, &mut ways);
                self.leave(key, node, &mut ways);
                if place.owes {
                    self.stand(key, node, &mut place);
                }
            }
        }
        match (self.schedule, &key.debt) {
            (Schedule::Any, Debt::Nothing) if self.is_overtaken(key.spot) => {
                let (debt, key) = (Debt::Turn, key.clone());
                ways.push((Key { debt, ..key }, Move::default()));
            }
            (_, Debt::Turn) => ways.retain(|(next, _)| self.is_overtaken(next.spot)),
            _ => {}
        }
        for (next, mut way) in ways {
            if self.schedule == Schedule::Any {
                forget(
                    &mut way,
                    self.regions
                        .volatile(self.region(next.spot))
                        .iter()
                        .copied(),
                );
            }
            way.to = places.number(next);
            place.moves.push(way);
        }
        let region = self.region(key.spot);
        let is_sole = self.responding.0.iter().all(|other| *other == region);
        let has_ended = place
            .stall
            .as_ref()
            .is_some_and(|stall| stall.cause == Cause::RunEnds);
        let is_isolated = is_sole && (has_ended || self.regions.volatile(region).is_empty());
        // Branches that open alike are one state to a role, which has the offers of them all.
        let needs_offers = !self.promise.fair.is_empty()
            || place
                .stall
                .as_ref()
                .is_some_and(|stall| stall.cause == Cause::GuardsFail);
        place.has_company = region != Graph::BODY && !is_isolated
            || self.has_twins && needs_offers
            || self.is_overtaken(key.spot);
        place.reliance = std::mem::take(&mut self.reliance);
        place
    }

    fn said(&self, edge: EdgeId) -> Said {
        Said {
            message: self.source.messages[edge.index()],
            fields: self.graph[edge].fields.clone(),
            span: self.graph[edge].span,
            is_timed: has_clause::<When>(self.graph, edge),
        }
    }

    fn take(&mut self, key: &Key, edge: EdgeId, ways: &mut Vec<(Key, Move)>) {
        let (graph, promise, said) = (self.graph, self.promise, self.said(edge));
        let (message, letter) = (said.message, graph.letter(edge));
        let mut next = key.at(self.arrival(graph[edge].target));
        next.may_expire |= has_clause::<Expires>(graph, edge);
        if let Some(waits) = &self.waits {
            next.due = waits.after(&key.due, message);
        }
        let mut way = moving(&self.source.changes.edges[edge.index()]);
        if let (Schedule::InTurn, Some(waits)) = (self.schedule, &self.waits) {
            way.guards.extend(waits.relations(message, &said.fields));
        }
        way.said = Some(said);
        let responders = &self.responding.1;
        let telling = |roles: BTreeSet<RoleId>| {
            Debt::Response((!responders.is_subset(&roles)).then_some(roles))
        };
        match &key.debt {
            Debt::Nothing if promise.trigger.messages.contains_key(&message) => {
                let mut way = way.clone();
                way.guards.extend(
                    promise
                        .trigger
                        .condition
                        .iter()
                        .map(|it| self.bind(it, edge)),
                );
                let memory = self.program.memory();
                way.sets
                    .extend(memory.map(|(id, read)| (id, Some(self.present(read, Some(edge))))));
                let debt = match promise.at.is_none() && self.schedule == Schedule::Any {
                    true => telling(BTreeSet::from([letter.from, letter.to])),
                    false => Debt::Response(None),
                };
                ways.push((
                    Key {
                        debt,
                        ..next.clone()
                    },
                    way,
                ));
            }
            Debt::Response(told)
                if told.as_ref().is_none_or(|told| told.contains(&letter.from)) =>
            {
                for response in promise.responses_of(message) {
                    let Some(condition) = &response.condition else {
                        return;
                    };
                    way.denied.push(self.bind(condition, edge));
                }
                if let Some(told) = told {
                    next.debt = telling(told.iter().copied().chain([letter.to]).collect());
                }
            }
            _ => {}
        }
        ways.push((next, way));
    }
}

impl Key {
    fn at(&self, spot: Spot) -> Key {
        Key {
            spot,
            ..self.clone()
        }
    }
}

fn moving(change: &Change) -> Move {
    let sets = change
        .sets
        .iter()
        .map(|(slot, value)| (*slot, Some(value.clone())));
    Move {
        guards: change.guards.clone(),
        sets: sets.collect(),
        ..Move::default()
    }
}

/// Leaves these variables with any value after the move.
fn forget(way: &mut Move, variables: impl Iterator<Item = SlotId>) {
    way.sets.extend(variables.map(|variable| (variable, None)));
}
