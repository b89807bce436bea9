//! The moves into and out of the blocks of `many`, `par` and `anytime`.

use super::{Builder, Debt, Key, Schedule, Spot, forget, moving};
use crate::graph::{Graph, NodeId, RegionId};
use crate::plugins::responses::program::Move;
use crate::plugins::responses::program::regions::{anytime, is_run};

impl Builder<'_> {
    pub(super) fn enter(&self, key: &Key, region: RegionId, ways: &mut Vec<(Key, Move)>) {
        let opening = moving(&self.source.changes.openings[region.index()]);
        let next = key.at(self.arrival(self.graph[region].entry));
        if key.debt == Debt::Nothing && self.must_end.contains(&region) {
            let debt = Debt::End(region);
            ways.push((
                Key {
                    debt,
                    ..next.clone()
                },
                opening.clone(),
            ));
        }
        if region == Graph::BODY && self.schedule == Schedule::Any {
            ways.extend(anytime(self.graph).map(|run| (key.at(Spot::Enter(run)), opening.clone())));
        }
        ways.push((next, opening));
    }

    pub(super) fn fork(&mut self, key: &Key, node: NodeId, ways: &mut Vec<(Key, Move)>) {
        let (graph, branches) = (self.graph, &self.graph[node].forks);
        let responds = |branch: &&RegionId| {
            let mut regions = self.responding.0.iter();
            regions.any(|region| graph.enclosing(*region).any(|outer| outer == **branch))
        };
        let followed = match (self.schedule, &key.debt) {
            (Schedule::InTurn, _) => Vec::from_iter(branches.first()),
            (_, Debt::Nothing) => Vec::from_iter(branches),
            (_, Debt::Response(_)) => Vec::from_iter(branches.iter().find(responds)),
            (_, Debt::End(_) | Debt::Turn) => Vec::new(),
        };
        if followed.is_empty() {
            self.join(key, node, None, ways);
        }
        ways.extend(
            followed
                .into_iter()
                .map(|branch| (key.at(Spot::Enter(*branch)), Move::default())),
        );
    }

    /// Goes past a `par`, of which at most one branch was followed.
    fn join(
        &mut self,
        key: &Key,
        node: NodeId,
        followed: Option<RegionId>,
        ways: &mut Vec<(Key, Move)>,
    ) {
        let mut way = Move::default();
        for other in self.graph[node]
            .forks
            .iter()
            .filter(|it| Some(**it) != followed)
        {
            forget(&mut way, self.regions.writes[other.index()].iter().copied());
            // Where a branch can be overtaken, it owes its own turn.
            let is_awaited = !matches!(key.debt, Debt::Nothing | Debt::Turn);
            self.must_end.extend(is_awaited.then_some(*other));
        }
        ways.push((key.at(Spot::Stand(node)), way));
    }

    pub(super) fn start_runs(&mut self, key: &Key, node: NodeId, ways: &mut Vec<(Key, Move)>) {
        let graph = self.graph;
        let is_first = self.schedule == Schedule::InTurn && node == graph[Graph::BODY].entry;
        let unattached = anytime(graph).filter(|_| is_first && key.debt == Debt::Nothing);
        for run in graph[node].starts.iter().copied().chain(unattached) {
            if self.schedule == Schedule::InTurn || key.debt == Debt::Nothing {
                ways.push((key.at(Spot::Enter(run)), Move::default()));
                continue;
            }
            // Starting runs is a loop like any other.
            let first = graph[graph[run].entry].edges.first();
            let said = first.map(|edge| self.said(*edge));
            ways.push((
                key.clone(),
                Move {
                    said,
                    ..Move::default()
                },
            ));
        }
    }

    /// Where a block that may end at `node` goes on.
    pub(super) fn leave(&mut self, key: &Key, node: NodeId, ways: &mut Vec<(Key, Move)>) {
        let (graph, region) = (self.graph, self.graph[node].region);
        if !graph[node].is_final || [Debt::End(region), Debt::Turn].contains(&key.debt) {
            return;
        }
        let origins = self.regions.origins[region.index()].clone();
        match (self.schedule, &origins[..]) {
            (Schedule::Any, _) if is_run(graph, region) => {}
            (Schedule::Any, _) => origins
                .iter()
                .for_each(|it| self.join(key, *it, Some(region), ways)),
            (_, [_]) if is_run(graph, region) && self.regions.shadows[region.index()] => {}
            (_, [origin]) => {
                let next = graph[*origin]
                    .forks
                    .iter()
                    .skip_while(|it| **it != region)
                    .nth(1);
                let spot = next.map_or(Spot::Stand(*origin), |next| Spot::Enter(*next));
                ways.push((key.at(spot), Move::default()));
            }
            _ => {}
        }
    }
}
