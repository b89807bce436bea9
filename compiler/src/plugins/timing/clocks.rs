//! Which messages restart a clock, which roles can rely on it, and the slot that holds it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use sessc_ir::monitor::{Comparison, RoleId, Slot, SlotId, SlotKind};

use super::syntax::Reset;
use crate::flow::{Flow, Point, Reach, Sources, Step};
use crate::graph::{EdgeId, Graph, LetterId, RegionId};
use crate::plugin::Lowering;
use crate::syntax::tree::{Name, RegionKind};

/// What a clock runs from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// `reset` of this name.
    Reset(String),
    /// Any message of this role: the hidden clock of its `within`s.
    EventOf(RoleId),
}

/// A clock as one message reads it.
pub(super) struct Clock {
    pub slot: SlotId,
    origin: Origin,
    pub sources: Rc<Sources>,
}

struct Keeper {
    origin: Origin,
    protocol: Option<String>,
    branch: RegionId,
    /// Where a message to several receivers restarts the clock, the two roles that this slot is
    /// for. The sender restarts it with its copy to the other, however long the rest take.
    between: Option<[RoleId; 2]>,
    /// Every message of these kinds that is an origin restarts the slot, so that occurrences which
    /// a role cannot tell apart do the same.
    letters: HashSet<LetterId>,
}

#[derive(Default)]
pub(super) struct Clocks {
    keepers: BTreeMap<SlotId, Keeper>,
}

pub(super) fn resets(graph: &Graph, edge: EdgeId) -> impl Iterator<Item = &Name> {
    let clauses = graph[edge].clauses().iter();
    clauses
        .filter_map(|clause| clause.get::<Reset>())
        .flat_map(|reset| &reset.0)
}

impl Origin {
    fn is_at(&self, flow: &Flow, point: Point) -> bool {
        let Step::Message(edge) = flow.step(point) else {
            return false;
        };
        let letter = flow.graph.letter(edge);
        match self {
            Origin::Reset(name) => {
                flow.ends_statement(edge) && resets(flow.graph, edge).any(|c| c.text == *name)
            }
            Origin::EventOf(role) => [letter.from, letter.to].contains(role),
        }
    }

    /// The roles that restart the clock at `point`, each with the edge on which it does so.
    fn witnesses(&self, flow: &Flow, point: Point) -> Vec<(RoleId, EdgeId)> {
        let mut witnesses = flow.witnesses(point);
        if let Origin::EventOf(_) = self {
            witnesses.truncate(2);
        }
        witnesses
    }

    /// The edges on which two roles restart the clock at `point`, if both do.
    fn restarts(&self, flow: &Flow, point: Point, ends: [RoleId; 2]) -> Option<[EdgeId; 2]> {
        let witnesses = self.witnesses(flow, point);
        let [one, other] = ends.map(|role| witnesses.iter().find(|it| it.0 == role));
        let (one, other) = (one?.1, other?.1);
        let sender = flow.graph.letter(one).from;
        Some(match ends.map(|role| role == sender) {
            [true, _] => [other, other],
            [_, true] => [one, one],
            _ => [one, other],
        })
    }
}

impl Clocks {
    pub fn read(
        &mut self,
        flow: &mut Flow,
        origin: Origin,
        edge: EdgeId,
        lowering: &mut Lowering,
    ) -> Clock {
        let (point, key) = (flow.message(edge), format!("{origin:?}"));
        let sets = |flow: &Flow, at| origin.is_at(flow, at);
        let ((sources, protocol), name) = match &origin {
            Origin::Reset(name) => (flow.sources_by_name(&key, point, &sets), name.clone()),
            Origin::EventOf(role) => {
                let name = format!("since {}'s last event", flow.graph.role_name(*role));
                ((flow.sources(&key, point, Reach::Run, &sets), None), name)
            }
        };
        let branch = flow.branch(point);
        let letter = flow.graph.letter(edge);
        let ends = [letter.from.min(letter.to), letter.from.max(letter.to)];
        let is_early_copy = |at: &Point| {
            (origin.restarts(flow, *at, ends))
                .is_some_and(|[one, other]| one == other && Some(one) != flow.edge(*at))
        };
        let between = sources.points.iter().any(is_early_copy).then_some(ends);
        let key = format!("clock {key} in {protocol:?} {branch:?} {between:?}");
        let slot = lowering.slot(&key, || Slot {
            name,
            shared: false,
            kind: SlotKind::Clock {
                restarts_on_retry: matches!(origin, Origin::EventOf(_)),
            },
        });
        let keeper = self.keepers.entry(slot).or_insert_with(|| Keeper {
            origin: origin.clone(),
            protocol,
            branch,
            between,
            letters: HashSet::new(),
        });
        let edges = sources.points.iter().filter_map(|point| flow.edge(*point));
        keeper
            .letters
            .extend(edges.map(|edge| flow.graph[edge].letter));
        Clock {
            slot,
            origin,
            sources,
        }
    }

    /// Adds the resets of every clock that was read.
    pub fn finish(&self, flow: &Flow, lowering: &mut Lowering) {
        let graph = flow.graph;
        let mut by_letter: BTreeMap<LetterId, Vec<(SlotId, &Keeper)>> = BTreeMap::new();
        for (slot, keeper) in &self.keepers {
            for letter in &keeper.letters {
                by_letter.entry(*letter).or_default().push((*slot, keeper));
            }
        }
        for edge in graph.edge_ids() {
            let (point, protocol) = (flow.message(edge), &graph[graph[edge].scope].protocol);
            for (slot, keeper) in by_letter.get(&graph[edge].letter).into_iter().flatten() {
                // What a parallel branch resets counts after the branches end, or in a later round.
                if keeper.origin.is_at(flow, point)
                    && keeper.protocol.as_ref().is_none_or(|own| own == protocol)
                    && !flow.are_parallel(keeper.branch, flow.region(point))
                {
                    let paired = keeper.between.and_then(|ends| {
                        let edges = keeper.origin.restarts(flow, point, ends)?;
                        Some(Vec::from_iter(ends.into_iter().zip(edges)))
                    });
                    let all = || keeper.origin.witnesses(flow, point);
                    for (role, edge) in paired.unwrap_or_else(all) {
                        lowering.at(edge, role).resets.push(*slot);
                    }
                }
            }
        }
    }
}

impl Clock {
    /// A message that can have been the last to restart this clock, and that `role` is not part of.
    pub fn missed_by(&self, flow: &Flow, role: RoleId) -> Option<EdgeId> {
        let misses = |at: &&Point| {
            self.origin
                .witnesses(flow, **at)
                .iter()
                .all(|(r, _)| *r != role)
        };
        flow.edge(*self.sources.points.iter().find(misses)?)
    }

    /// A message in a branch beside `edge` that can have been the last to restart this clock, in
    /// an earlier round of a loop.
    pub fn reset_beside(&self, flow: &Flow, edge: EdgeId) -> Option<EdgeId> {
        let region = flow.region(flow.message(edge));
        let is_beside = |at: &&Point| flow.are_parallel(flow.region(**at), region);
        flow.edge(*self.sources.points.iter().find(is_beside)?)
    }

    /// Whether a bound that holds by the sender's clock holds by the receiver's, but for latency.
    pub fn is_shared(&self, flow: &Flow, edge: EdgeId, comparison: Comparison) -> bool {
        let (graph, letter) = (flow.graph, flow.graph.letter(edge));
        // Of two receivers of one message, the later may start its clock any time after the other.
        let misleading = match comparison {
            Comparison::Below | Comparison::AtMost => Ordering::Greater,
            Comparison::AtLeast | Comparison::Above => Ordering::Less,
        };
        let misleads = |at: &Point| {
            let edges = self.origin.restarts(flow, *at, [letter.from, letter.to]);
            let turns = edges.map(|both| both.map(|it| graph[it].receiver_index));
            turns.is_some_and(|[sender, receiver]| sender.cmp(&receiver) == misleading)
        };
        // Until it is first reset, a role's clock runs from that role's first message.
        let start_together = || {
            let ends = BTreeSet::from([letter.from, letter.to]);
            let is_anytime = |region: &RegionId| graph[*region].kind == Some(RegionKind::Anytime);
            let openers = graph.region_ids().filter(is_anytime).chain([Graph::BODY]);
            let mut first = openers.flat_map(|region| flow.first_edges(region));
            first.all(|e| BTreeSet::from([graph.letter(e).from, graph.letter(e).to]) == ends)
        };
        self.missed_by(flow, letter.to).is_none()
            && !self.sources.points.iter().any(misleads)
            && (!self.sources.may_be_unset || start_together())
    }
}
