//! Which steps can be under way at once, so that two roles may see them in different orders.

use std::collections::{HashMap, HashSet};

use sessc_ir::monitor::RoleId;

use super::{Flow, Point, Step};
use crate::graph::{EdgeId, RegionId};
use crate::syntax::tree::RegionKind;

#[derive(Default)]
pub struct Overlap {
    /// For each region of runs, what can happen once one of them may have started.
    later: HashMap<RegionId, Later>,
}

struct Later {
    ever: HashSet<Point>,
    /// Before a message that waits for the runs to end.
    meanwhile: HashSet<Point>,
}

impl Overlap {
    /// `awaits_runs` picks the messages before which all runs end.
    pub fn new(flow: &Flow, awaits_runs: &dyn Fn(EdgeId) -> bool) -> Overlap {
        let graph = flow.graph;
        let runs = (graph.region_ids()).filter(|id| graph[*id].kind == Some(RegionKind::Runs));
        let later = runs.map(|run| {
            let from = flow.before(flow.starts[run.index()]);
            let waits = |point| match flow.step(point) {
                Step::Message(edge) => awaits_runs(edge) && flow.region(point) == graph[run].parent,
                _ => false,
            };
            let ever = flow.reachable(from, &|_| false);
            let meanwhile = flow.reachable(from, &waits);
            (run, Later { ever, meanwhile })
        });
        Overlap {
            later: later.collect(),
        }
    }

    /// Whether a run, or a parallel branch, can have passed `other` by the time of `point`, though
    /// no path leads from one to the other.
    pub fn may_intervene(&self, flow: &Flow, other: Point, point: Point) -> bool {
        let follows = |run: &Later| run.ever.contains(&point);
        self.around(flow, other).any(follows) || self.may_cross(flow, other, point)
    }

    /// Whether each can happen while the other is still on its way.
    pub fn may_cross(&self, flow: &Flow, a: Point, b: Point) -> bool {
        let is_anytime = |point| {
            let mut around = flow.enclosing(flow.region(point));
            around.any(|region| flow.graph[region].kind == Some(RegionKind::Anytime))
        };
        flow.are_parallel(flow.region(a), flow.region(b))
            || is_anytime(a)
            || is_anytime(b)
            || self.outlives(flow, a, b)
            || self.outlives(flow, b, a)
    }

    /// Whether `point` is in a run that can still be short of it at the time of `other`.
    fn outlives(&self, flow: &Flow, point: Point, other: Point) -> bool {
        flow.enclosing(flow.region(point)).any(|region| {
            let Some(run) = self.later.get(&region) else {
                return false;
            };
            // A run's first message is sent before the one that leaves, and arrives before it.
            let opens = flow.region(point) == region && flow.opens_its_region(point);
            let is_outside = flow.region(other) == flow.graph[region].parent;
            run.meanwhile.contains(&other) && !(opens && is_outside)
        })
    }

    fn around<'a>(&'a self, flow: &'a Flow, point: Point) -> impl Iterator<Item = &'a Later> {
        (flow.enclosing(flow.region(point))).filter_map(|region| self.later.get(&region))
    }
}

impl Flow<'_> {
    /// The points that a session can come to without passing any that `stops` picks.
    pub fn reachable_without(&self, stops: &dyn Fn(Point) -> bool) -> HashSet<Point> {
        self.reachable(&Vec::from_iter(self.roots()), stops)
    }

    fn reachable(&self, from: &[Point], stops: &dyn Fn(Point) -> bool) -> HashSet<Point> {
        let (mut pending, mut seen) = (from.to_vec(), HashSet::new());
        while let Some(point) = pending.pop() {
            if !stops(point) && seen.insert(point) {
                pending.extend(&self.vertex(point).after);
            }
        }
        seen
    }

    /// Whether `point` is a first message of its region, and never a later one.
    fn opens_its_region(&self, point: Point) -> bool {
        let entry = self.graph[self.region(point)].entry;
        let is_first = |edge: EdgeId| self.graph[edge].source == entry;
        self.edge(point).is_some_and(is_first) && self.before(self.stand(entry)).len() == 1
    }

    /// Whether `point` is in a run, and `role` starts every run around it.
    pub fn is_started_by(&self, point: Point, role: RoleId) -> bool {
        let graph = self.graph;
        let is_run = |region: &RegionId| graph[*region].kind != Some(RegionKind::Branch);
        let mut runs = self.enclosing(self.region(point)).filter(is_run).peekable();
        runs.peek().is_some()
            && runs.all(|run| {
                self.first_edges(run)
                    .all(|edge| graph.letter(edge).from == role)
            })
    }

    /// The messages with which `region` can begin.
    pub fn first_edges(&self, region: RegionId) -> impl Iterator<Item = EdgeId> {
        let (mut pending, mut edges) = (vec![region], Vec::new());
        while let Some(region) = pending.pop() {
            let entry = &self.graph[self.graph[region].entry];
            if entry.forks.is_empty() {
                edges.extend(&entry.edges);
                pending.extend(&entry.starts);
            }
            pending.extend(&entry.forks);
        }
        edges.into_iter()
    }
}
