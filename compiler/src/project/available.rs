//! Which of a peer's messages can be sent to a role while that role does nothing.
//!
//! The search follows the graph with the set of *blocked* roles: the idle one, and each that needs
//! a message from a blocked one.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use sessc_ir::monitor::RoleId;

use super::Chains;
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, Graph, NodeId, RegionId, TOO_LARGE};
use crate::progress::{self, Progress};

const MAX_WORK: usize = 50_000_000;

pub(crate) struct Availability<'c> {
    chains: &'c Chains<'c>,
    /// The nodes that fork each region.
    forkers: HashMap<RegionId, Vec<NodeId>>,
    work: usize,
}

/// The outcome of one search.
#[derive(Default)]
pub(crate) struct Found {
    /// The messages that can be first in the peer's queue, each with its place in `trails`.
    pub heads: Vec<(EdgeId, usize)>,
    /// Those that can be further back.
    pub behind: Vec<EdgeId>,
    /// Each message that was sent on the way, with the place of the one before it.
    trails: Vec<(EdgeId, Option<usize>)>,
}

#[derive(Clone)]
struct Walker {
    blocked: Rc<Vec<u64>>,
    is_behind: bool,
    trail: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Take(EdgeId),
    Arrive(NodeId),
    /// Go on from a node whose branches, if it forks any, have ended.
    Leave(NodeId),
}

impl Found {
    /// The messages that are sent up to and including a head.
    pub fn trail(&self, place: usize) -> Vec<EdgeId> {
        let places = std::iter::successors(Some(place), |place| self.trails[*place].1);
        let mut edges: Vec<EdgeId> = places.map(|place| self.trails[place].0).collect();
        edges.reverse();
        edges
    }
}

impl Walker {
    fn is_blocked(&self, role: RoleId) -> bool {
        self.blocked[role.index() / 64] >> (role.index() % 64) & 1 == 1
    }

    fn block(&mut self, role: RoleId) {
        if !self.is_blocked(role) {
            Rc::make_mut(&mut self.blocked)[role.index() / 64] |= 1 << (role.index() % 64);
        }
    }
}

impl<'c> Availability<'c> {
    pub fn new(chains: &'c Chains<'c>) -> Self {
        let mut forkers: HashMap<RegionId, Vec<NodeId>> = HashMap::new();
        for node in &chains.junctions {
            for region in &chains.graph[*node].forks {
                forkers.entry(*region).or_default().push(*node);
            }
        }
        Availability {
            chains,
            forkers,
            work: 0,
        }
    }

    /// What `peer` can have first in its queue to `role`, once the protocol has got to `node`.
    pub fn heads_at(
        &mut self,
        node: NodeId,
        peer: RoleId,
        role: RoleId,
    ) -> Result<Found, Diagnostic> {
        self.search(vec![Step::Arrive(node)], peer, role, false)
    }

    /// All that `peer` can have in its queue to `role`, if the protocol takes one of `edges`.
    pub fn queue_from(
        &mut self,
        edges: &[EdgeId],
        peer: RoleId,
        role: RoleId,
    ) -> Result<Found, Diagnostic> {
        self.search(
            edges.iter().copied().map(Step::Take).collect(),
            peer,
            role,
            true,
        )
    }

    fn search(
        &mut self,
        first: Vec<Step>,
        peer: RoleId,
        role: RoleId,
        whole_queue: bool,
    ) -> Result<Found, Diagnostic> {
        let graph = self.chains.graph;
        let blocked = Rc::new(vec![0; graph.roles.len().div_ceil(64)]);
        let mut start = Walker {
            blocked,
            is_behind: false,
            trail: None,
        };
        start.block(role);
        let mut queue: VecDeque<_> = first
            .into_iter()
            .map(|step| (step, start.clone()))
            .collect();
        let mut visits: HashMap<(Step, bool), Vec<Rc<Vec<u64>>>> = HashMap::new();
        let mut found = Found::default();
        while let Some((step, mut walker)) = queue.pop_front() {
            progress::report(Progress::Working);
            self.work += 1;
            if self.work > MAX_WORK {
                return Err(too_costly(graph, role));
            }
            if let Step::Arrive(node) | Step::Leave(node) = step
                && self.chains.is_junction[node.index()]
            {
                // With more roles blocked, nothing new can be sent.
                let earlier = visits.entry((step, walker.is_behind)).or_default();
                self.work += earlier.len();
                if earlier
                    .iter()
                    .any(|set| set.iter().zip(&*walker.blocked).all(|(a, b)| a & !b == 0))
                {
                    continue;
                }
                earlier.push(walker.blocked.clone());
            }
            let mut go = |step, walker: &Walker| queue.push_back((step, walker.clone()));
            match step {
                Step::Arrive(node) if !graph[node].forks.is_empty() => {
                    (graph[node].forks.iter())
                        .for_each(|region| go(Step::Arrive(graph[*region].entry), &walker));
                }
                Step::Arrive(node) | Step::Leave(node) => {
                    let node = &graph[node];
                    node.edges
                        .iter()
                        .for_each(|edge| go(Step::Take(*edge), &walker));
                    node.starts
                        .iter()
                        .for_each(|region| go(Step::Arrive(graph[*region].entry), &walker));
                    // Going on after one branch alone can only find too much.
                    let forkers = self.forkers.get(&node.region).filter(|_| node.is_final);
                    forkers
                        .into_iter()
                        .flatten()
                        .for_each(|forker| go(Step::Leave(*forker), &walker));
                }
                Step::Take(edge) => {
                    let letter = graph.letter(edge);
                    let is_wanted = (letter.from, letter.to) == (peer, role);
                    if walker.is_blocked(letter.from) {
                        if letter.to == peer {
                            continue;
                        }
                        walker.block(letter.to);
                    } else if walker.is_behind {
                        found.behind.extend(is_wanted.then_some(edge));
                    } else {
                        found
                            .trails
                            .push((edge, walker.trail.replace(found.trails.len())));
                        found
                            .heads
                            .extend(is_wanted.then_some((edge, found.trails.len() - 1)));
                        walker.is_behind = is_wanted;
                    }
                    if whole_queue || !walker.is_behind {
                        queue.push_back((Step::Arrive(graph[edge].target), walker));
                    }
                }
            }
        }
        Ok(found)
    }
}

fn too_costly(graph: &Graph, role: RoleId) -> Diagnostic {
    let role = &graph.roles[role.index()];
    let message =
        format!("finding which messages can reach {role} early takes more than {MAX_WORK} steps");
    Diagnostic::new(TOO_LARGE, role.span, message)
}
