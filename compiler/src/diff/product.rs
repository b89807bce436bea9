//! Both monitors stepped together, by labels, as far as one program and its peers can take them.
//!
//! The role follows the `player`'s version and its peers the other. So for each message one version
//! is the *giver*, which says when it may be sent, and the other the *taker*, which must allow it.

use std::collections::{HashMap, HashSet};

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{Edge, MessageId, SlotId, State, StateId};

use super::pair::{Pair, conditions, openers};
use super::version::{Both, Version};
use crate::progress::{self, Progress};

const MAX_NODES: usize = 1_000_000;

pub struct TooLarge;

pub struct Product<'p> {
    pub pair: &'p Pair<'p>,
    pub player: Version,
    /// Nearest first. The first is the start.
    pub nodes: Vec<Node<'p>>,
    pub arcs: Vec<Arc<'p>>,
    numbers: HashMap<Both<StateId>, usize>,
}

pub struct Node<'p> {
    pub states: Both<StateId>,
    pub arcs: Vec<usize>,
    pub reached_by: Option<usize>,
    /// Each edge of a giver, with the taker's edges that may stand for it.
    pub offers: Vec<(&'p Edge, Vec<&'p Edge>)>,
    /// The first messages of blocks that only this version has here.
    pub lone: Vec<(Version, &'p Edge)>,
}

pub struct Arc<'p> {
    pub from: usize,
    pub to: usize,
    /// None where it enters a block.
    pub edges: Option<Both<&'p Edge>>,
}

/// What an edge checks and keeps, whatever its slots are called.
#[derive(PartialEq)]
struct Shape {
    checks: Vec<Expr>,
    writes: (Vec<Expr>, usize),
}

impl Shape {
    fn of(edge: &Edge) -> Shape {
        let nameless = |mut expr: Expr| {
            expr.rewrite(&mut |part| {
                if let Expr::Slot(slot) = part {
                    *slot = SlotId(0);
                }
            });
            expr
        };
        let values = edge.assignments.iter().map(|it| nameless(it.value.clone()));
        Shape {
            checks: conditions(edge).map(|it| nameless(it.holds)).collect(),
            writes: (values.collect(), edge.resets.len()),
        }
    }
}

impl<'p> Product<'p> {
    pub fn unexplored(pair: &'p Pair<'p>, player: Version) -> Self {
        Product {
            pair,
            player,
            nodes: Vec::new(),
            arcs: Vec::new(),
            numbers: HashMap::new(),
        }
    }

    pub fn new(pair: &'p Pair<'p>, player: Version) -> Result<Self, TooLarge> {
        let mut product = Product::unexplored(pair, player);
        product.node(Both::from_fn(|it| pair.monitors[it].initial), None);
        product.blocks(0, Both::from_fn(|it| &pair.monitors[it].anytime[..]), false);
        let mut next = 0;
        while next < product.nodes.len() {
            progress::report(Progress::Working);
            if next > MAX_NODES {
                return Err(TooLarge);
            }
            product.expand(next);
            next += 1;
        }
        Ok(product)
    }

    pub fn state(&self, node: usize, version: Version) -> &'p State {
        self.pair.state(version, self.nodes[node].states[version])
    }

    pub fn giver(&self, message: MessageId) -> Version {
        self.pair.message(message).giver(self.player)
    }

    /// The arcs of a shortest way to a node.
    pub fn path_to(&self, node: usize) -> Vec<usize> {
        let back = |arc: &usize| self.nodes[self.arcs[*arc].from].reached_by;
        let mut path: Vec<_> = std::iter::successors(self.nodes[node].reached_by, back).collect();
        path.reverse();
        path
    }

    fn node(&mut self, states: Both<StateId>, reached_by: Option<usize>) -> usize {
        *self.numbers.entry(states).or_insert_with(|| {
            self.nodes.push(Node {
                states,
                arcs: Vec::new(),
                reached_by,
                offers: Vec::new(),
                lone: Vec::new(),
            });
            self.nodes.len() - 1
        })
    }

    fn link(&mut self, from: usize, states: Both<StateId>, edges: Option<Both<&'p Edge>>) {
        let to = self.node(states, Some(self.arcs.len()));
        self.nodes[from].arcs.push(self.arcs.len());
        self.arcs.push(Arc { from, to, edges });
    }

    fn expand(&mut self, at: usize) {
        let states = Both::from_fn(|version| self.state(at, version));
        self.blocks(at, Both::from_fn(|it| &states[it].starts[..]), false);
        self.blocks(at, Both::from_fn(|it| &states[it].forks[..]), true);
        let mut by_message: HashMap<MessageId, Both<Vec<&Edge>>> = HashMap::new();
        for version in Version::BOTH {
            for edge in &states[version].edges {
                by_message.entry(edge.message).or_default()[version].push(edge);
            }
        }
        for giver in Version::BOTH {
            for edge in &states[giver].edges {
                if self.giver(edge.message) != giver {
                    continue;
                }
                let takers = self.takers(edge, giver, &by_message[&edge.message]);
                for taker in &takers {
                    let edges = Both::with(giver, edge, *taker);
                    self.link(at, Both::from_fn(|it| edges[it].to), Some(edges));
                }
                self.nodes[at].offers.push((edge, takers));
            }
        }
    }

    /// A role that cannot tell branches apart has several edges for one message, and passes what
    /// any of them does. Any choice among them is sound, and the likeliest gives the fewest faults.
    fn takers(&self, edge: &Edge, giver: Version, all: &Both<Vec<&'p Edge>>) -> Vec<&'p Edge> {
        let (pair, taker) = (self.pair, giver.other());
        if all[taker].len() < 2 {
            return all[taker].clone();
        }
        let next = |version, edge: &Edge| -> HashSet<_> {
            let edges = openers(&pair.monitors[version], edge.to);
            edges.into_iter().map(|it| it.message).collect()
        };
        let texts = |edge: &Edge| Vec::from_iter(edge.clauses().map(|it| it.text.clone()));
        let own = Shape::of(edge);
        let likeness = |other: &Edge| {
            let is_twin = Shape::of(other) == own;
            let is_copy = is_twin && texts(other) == texts(edge);
            let goes_alike = next(taker, other) == next(giver, edge);
            let is_in_place = is_copy && other.to == edge.to;
            (is_twin, goes_alike, is_copy, is_in_place)
        };
        let best = all[taker].iter().map(|it| likeness(it)).max();
        // The player may act on what any of its own edges has kept.
        let keeps_more = |other: &Edge| {
            let writes = Shape::of(other).writes;
            taker == self.player && all[giver].iter().all(|it| Shape::of(it).writes != writes)
        };
        let chosen = all[taker].iter().copied();
        chosen
            .filter(|it| Some(likeness(it)) == best || keeps_more(it))
            .collect()
    }

    /// Pairs the blocks that begin at a node by their first messages. `are_due` if each must run.
    fn blocks(&mut self, at: usize, entries: Both<&[StateId]>, are_due: bool) {
        let pair = self.pair;
        let first = |version, entry: &StateId| openers(&pair.monitors[version], *entry);
        let mut lone = Both::with(Version::Old, Vec::new(), entries.new.to_vec());
        for old in entries.old {
            let own: HashSet<_> = first(Version::Old, old)
                .iter()
                .map(|it| it.message)
                .collect();
            let shares = |new| {
                first(Version::New, new)
                    .iter()
                    .any(|it| own.contains(&it.message))
            };
            match lone.new.iter().position(shares) {
                Some(index) => {
                    let new = lone.new.remove(index);
                    self.link(at, Both { old: *old, new }, None);
                }
                None => lone.old.push(*old),
            }
        }
        for version in Version::BOTH {
            for entry in &lone[version] {
                let must_run = are_due && !pair.state(version, *entry).is_final;
                let mut edges = first(version, entry);
                edges.retain(|edge| must_run || self.giver(edge.message) == version);
                (self.nodes[at].lone).extend(edges.into_iter().map(|edge| (version, edge)));
            }
        }
    }
}
