//! Searches the runs of a protocol as one role follows them.

use std::collections::{HashMap, HashSet, VecDeque};

use sessc_ir::monitor::StateId;

use crate::graph::{EdgeId, LetterId, NodeId};
use crate::project::{Subsets, View};

const MAX_POINTS: usize = 5_000_000;

/// Where the protocol stands, and the state that the role is in there.
pub(super) type Point = (NodeId, StateId);

/// Gives every point, nearest to its region's start first.
pub(super) struct Runs<'a> {
    view: &'a View<'a>,
    subsets: &'a Subsets,
    queue: VecDeque<Point>,
    reached_by: HashMap<Point, Option<(EdgeId, StateId)>>,
}

/// Where a run could have gone another way that looks the same to the role.
pub(super) struct Parting {
    pub taken: EdgeId,
    pub other: EdgeId,
    /// The node at which the other way ends.
    pub end: NodeId,
}

impl<'a> Runs<'a> {
    pub fn new(view: &'a View<'a>, subsets: &'a Subsets) -> Self {
        let starts = view
            .entries
            .iter()
            .map(|(region, _)| (view.graph[*region].entry, subsets.entries[region]));
        let queue: VecDeque<Point> = starts.collect();
        let reached_by = queue.iter().map(|point| (*point, None)).collect();
        Runs {
            view,
            subsets,
            queue,
            reached_by,
        }
    }

    /// The edges from the start of its region to a point that was given.
    pub fn path_in_region(&self, mut point: Point) -> Vec<EdgeId> {
        let mut path = Vec::new();
        while let Some(Some((edge, state))) = self.reached_by.get(&point) {
            path.push(*edge);
            point = (self.view.graph[*edge].source, *state);
        }
        path.reverse();
        path
    }

    /// The steps from the start of the protocol to a point that was given.
    pub fn steps_to(&self, point: Point) -> Vec<String> {
        let graph = self.view.graph;
        let before = graph.path_to(graph[graph[point.0].region].entry);
        super::steps(graph, before.into_iter().chain(self.path_in_region(point)))
    }

    /// The last choice on `path` with another branch that shows the role the same messages, and
    /// then stands at a node that is `wanted`.
    pub fn parting(&self, path: &[EdgeId], wanted: impl Fn(NodeId) -> bool) -> Option<Parting> {
        let graph = self.view.graph;
        let is_seen = |edge: EdgeId| graph.letter(edge).involves(self.view.role);
        let seen: Vec<LetterId> = path
            .iter()
            .filter(|edge| is_seen(**edge))
            .map(|edge| graph[*edge].letter)
            .collect();
        let mut visited = HashSet::new();
        let mut seen_before = seen.len();
        for &taken in path.iter().rev() {
            seen_before -= usize::from(is_seen(taken));
            let others = graph[graph[taken].source]
                .edges
                .iter()
                .filter(|other| **other != taken);
            let mut todo: VecDeque<_> = others.map(|other| (*other, *other, seen_before)).collect();
            while let Some((other, edge, count)) = todo.pop_front() {
                let fits = !is_seen(edge) || seen.get(count) == Some(&graph[edge].letter);
                let (end, count) = (graph[edge].target, count + usize::from(is_seen(edge)));
                if !fits || visited.len() > MAX_POINTS || !visited.insert((end, count)) {
                    continue;
                }
                if count == seen.len() && wanted(end) {
                    return Some(Parting { taken, other, end });
                }
                todo.extend(graph[end].edges.iter().map(|next| (other, *next, count)));
            }
        }
        None
    }
}

impl Iterator for Runs<'_> {
    type Item = Point;

    fn next(&mut self) -> Option<Point> {
        let graph = self.view.graph;
        let (node, state) = self
            .queue
            .pop_front()
            .filter(|_| self.reached_by.len() < MAX_POINTS)?;
        for edge in &graph[node].edges {
            let next = self.subsets.machine[state]
                .on(graph[*edge].letter)
                .map_or(state, |next| next.to);
            let point = (graph[*edge].target, next);
            self.reached_by.entry(point).or_insert_with(|| {
                self.queue.push_back(point);
                Some((*edge, state))
            });
        }
        Some((node, state))
    }
}
