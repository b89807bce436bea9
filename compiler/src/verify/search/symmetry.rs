//! Finds the ways to exchange roles that leave a system as it was, so that one state can stand for
//! all its images.
//!
//! Machines are compared with their values written out, so a controller that keeps a variable for
//! each of its peers is symmetric in them, however its guards are spelt.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::machines::{Local, Machines};
use crate::verify::{Role, System};

/// Past these, fewer roles are exchanged, or none.
const MOST_IMAGES: usize = 720;
const MOST_ROLES: usize = 64;
const MOST_TRIES: usize = 100_000;
const MOST_MOVES: usize = 5_000;

/// A role, and one of the states of its machine.
pub type Place = (usize, usize);

/// An empty table of locals or of moves leaves them as they are.
pub struct Symmetry {
    /// For each role and each queue, the one that takes its place.
    pub role_sources: Vec<usize>,
    pub queue_sources: Vec<usize>,
    queues: Vec<usize>,
    locals: Vec<u32>,
    moves: Vec<u32>,
    /// For the states of roles with runs or branches, the one that takes the place of each.
    state_sources: HashMap<Place, usize>,
}

/// A group, with the identity first.
pub struct Symmetries(Vec<Symmetry>);

impl std::ops::Deref for Symmetries {
    type Target = [Symmetry];

    fn deref(&self) -> &[Symmetry] {
        &self.0
    }
}

fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; permutation.len()];
    (permutation.iter().enumerate()).for_each(|(from, to)| inverse[*to] = from);
    inverse
}

impl Symmetry {
    pub fn local_at(&self, words: &[u32], role: usize) -> u32 {
        let local = words[self.role_sources[role]];
        self.locals.get(local as usize).copied().unwrap_or(local)
    }

    pub fn of_move(&self, id: u32) -> u32 {
        self.moves.get(id as usize).copied().unwrap_or(id)
    }

    pub fn source_of(&self, (role, state): Place) -> Place {
        let source = self.state_sources.get(&(role, state));
        (self.role_sources[role], *source.unwrap_or(&state))
    }

    fn locals_of(&self, words: &[u32]) -> impl Iterator<Item = u32> {
        (0..self.role_sources.len()).map(|role| self.local_at(words, role))
    }

    fn of_state(&self, words: &[u32]) -> Vec<u32> {
        let flight = words[self.role_sources.len()..].as_chunks().0.iter();
        let flight = flight.map(|[queue, letter]| [self.queues[*queue as usize] as u32, *letter]);
        let mut flight: Vec<_> = flight.collect();
        flight.sort_by_key(|[queue, _]| *queue);
        (self.locals_of(words).chain(flight.into_iter().flatten())).collect()
    }
}

impl Symmetries {
    pub fn of(system: &System, machines: &mut Machines, is_wanted: bool) -> Symmetries {
        let queues: Vec<usize> = (0..system.queues.len()).collect();
        let mut all = vec![Symmetry {
            role_sources: (0..system.roles.len()).collect(),
            queue_sources: queues.clone(),
            queues,
            locals: Vec::new(),
            moves: Vec::new(),
            state_sources: HashMap::new(),
        }];
        let mut candidates = match is_wanted && system.roles.len() <= MOST_ROLES {
            true => Wiring::of(system).exchanges(),
            false => Vec::new(),
        };
        candidates.retain(|roles| *roles != all[0].role_sources);
        if !candidates.is_empty()
            && let Some(moves) = unfold_all(system, machines)
        {
            all.extend(
                candidates
                    .iter()
                    .filter_map(|roles| matching(system, machines, &moves, roles)),
            );
        }
        // Every image of a state is inspected.
        for id in 0..machines.moves.len() {
            let is_visible =
                |it: &Symmetry| machines.moves[it.of_move(id as u32) as usize].is_visible;
            machines.moves[id].is_visible = all.iter().any(is_visible);
        }
        Symmetries(all)
    }

    /// The image that stands for a state, and the symmetry that gives it.
    pub fn least(&self, words: Vec<u32>) -> (Vec<u32>, u32) {
        let mut least: Option<(Vec<u32>, u32)> = None;
        for (index, symmetry) in (0..).zip(self.iter()).skip(1) {
            let best = least.as_ref().map_or(&words, |(best, _)| best);
            let locals = best[..symmetry.role_sources.len()].iter().copied();
            if symmetry.locals_of(&words).le(locals) {
                let image = symmetry.of_state(&words);
                if image < *best {
                    least = Some((image, index));
                }
            }
        }
        least.unwrap_or((words, 0))
    }

    /// The one that does `first`, and then `second`.
    pub fn compose(&self, first: usize, second: usize) -> usize {
        let sources =
            (self[second].role_sources.iter()).map(|role| self[first].role_sources[*role]);
        let is_it = |it: &Symmetry| it.role_sources.iter().copied().eq(sources.clone());
        self.iter().position(is_it).unwrap_or(0)
    }
}

/// Which messages each role has for each other one.
struct Wiring {
    channels: Vec<Vec<BTreeSet<(bool, u32)>>>,
    /// Each role, where it can be, after one that it talks to. So a wrong guess shows early.
    order: Vec<usize>,
}

impl Wiring {
    fn of(system: &System) -> Wiring {
        let count = system.roles.len();
        let mut channels = vec![vec![BTreeSet::new(); count]; count];
        for (own, role) in channels.iter_mut().zip(&system.roles) {
            for edge in role.edges() {
                own[edge.peer].insert((edge.is_send, edge.message));
            }
        }
        let (mut order, mut rest) = (Vec::<usize>::new(), Vec::from_iter(0..count));
        while !rest.is_empty() {
            let is_near = |role: &usize| order.iter().any(|it| !channels[*it][*role].is_empty());
            order.push(rest.remove(rest.iter().position(is_near).unwrap_or(0)));
        }
        Wiring { channels, order }
    }

    /// The permutations that keep the wiring, and leave as few of the first roles in place as it
    /// takes to stay within the limits. They form a group.
    fn exchanges(&self) -> Vec<Vec<usize>> {
        let attempt = |fixed: usize| {
            let (mut images, mut found, mut tries) = (self.order[..fixed].to_vec(), Vec::new(), 0);
            self.extend(&mut images, &mut found, &mut tries)
                .then_some(found)
        };
        (0..=self.order.len()).find_map(attempt).unwrap_or_default()
    }

    /// `images` has those of the first roles in `order`. Gives false at a limit.
    fn extend(
        &self,
        images: &mut Vec<usize>,
        found: &mut Vec<Vec<usize>>,
        tries: &mut usize,
    ) -> bool {
        let Some(&role) = self.order.get(images.len()) else {
            found.push(inverse(&self.order).iter().map(|at| images[*at]).collect());
            return found.len() <= MOST_IMAGES;
        };
        (0..self.order.len()).all(|image| {
            let keeps = |(other, its): (&usize, &usize)| {
                *its != image
                    && self.channels[role][*other] == self.channels[image][*its]
                    && self.channels[*other][role] == self.channels[*its][image]
            };
            if !self.order.iter().zip(images.iter()).all(keeps) {
                return true;
            }
            *tries += 1;
            images.push(image);
            let is_within = *tries <= MOST_TRIES && self.extend(images, found, tries);
            images.pop();
            is_within
        })
    }
}

/// A local's moves, by whether they send, their peer and their letter. Runs that are alike each
/// have one, with the same result.
type Moves = BTreeMap<(bool, usize, u32), Vec<u32>>;

/// The moves of every local that a role can reach, if any letter that its peers ever send may come
/// at any time. None if there are too many, or if two moves of one local look alike and are not.
fn unfold_all(system: &System, machines: &mut Machines) -> Option<Vec<Moves>> {
    let mut sent = vec![BTreeSet::new(); system.queues.len()];
    let mut known = None;
    while known.replace(machines.moves.len()) != Some(machines.moves.len()) {
        let mut id = 0;
        while id < machines.locals.len() {
            if machines.locals[id].standing.runs() > machines.bound {
                id += 1;
                continue;
            }
            machines.unfold(id as u32);
            for own in machines.locals[id].own.clone() {
                let own = &machines.moves[own as usize];
                if let Some(queue) = own.edge.queue {
                    sent[queue].insert(own.letter);
                }
            }
            for queue in machines.locals[id].awaited.clone() {
                (sent[queue].iter()).for_each(|letter| machines.deliver(id as u32, queue, *letter));
            }
            (machines.moves.len() <= MOST_MOVES).then_some(())?;
            id += 1;
        }
    }
    let mut all = vec![Moves::new(); machines.locals.len()];
    for (id, next) in (0..).zip(&machines.moves) {
        let key = (next.edge.is_send, next.edge.peer, next.letter);
        let alike = all[next.from as usize].entry(key).or_default();
        alike.push(id);
        let first = &machines.moves[alike[0] as usize];
        ((first.to, first.state) == (next.to, next.state)).then_some(())?;
    }
    Some(all)
}

/// The symmetry that puts each role in the place that `roles` gives it, if there is one.
fn matching(
    system: &System,
    machines: &Machines,
    all: &[Moves],
    roles: &[usize],
) -> Option<Symmetry> {
    let (mut locals, mut sources) = (vec![None; all.len()], vec![None; all.len()]);
    let mut moves = vec![0; machines.moves.len()];
    let mut pending: Vec<(usize, usize)> = roles.iter().copied().enumerate().collect();
    while let Some((own, image)) = pending.pop() {
        match (
            locals[own].replace(image as u32),
            sources[image].replace(own),
        ) {
            (None, None) => {}
            (Some(known), _) if known as usize == image => continue,
            _ => return None,
        }
        let traits = |id: usize, peer: &dyn Fn(usize) -> usize| {
            let local = &machines.locals[id];
            let offers = local
                .offers
                .iter()
                .map(|(_, it)| (it.is_send, peer(it.peer), it.message));
            let is_open = system.roles[local.role].is_open();
            (
                BTreeSet::from_iter(offers),
                all[id].len(),
                local.may_end,
                local.standing.runs(),
                local.sampled.is_some(),
                is_open,
            )
        };
        (traits(own, &|peer| roles[peer]) == traits(image, &|peer| peer)).then_some(())?;
        for (&(is_send, peer, letter), alike) in &all[own] {
            let twin = all[image].get(&(is_send, roles[peer], letter))?[0];
            alike.iter().for_each(|id| moves[*id as usize] = twin);
            let to = |id: u32| machines.moves[id as usize].to as usize;
            pending.push((to(alike[0]), to(twin)));
        }
    }
    let ends = system.queues.iter().map(|queue| (queue.from, queue.to));
    let numbers: HashMap<_, _> = ends.clone().zip(0..).collect();
    let queues = ends.map(|(from, to)| numbers.get(&(roles[from], roles[to])).copied());
    let queues: Vec<usize> = queues.collect::<Option<_>>()?;
    let symmetry = Symmetry {
        role_sources: inverse(roles),
        queue_sources: inverse(&queues),
        queues,
        locals: locals.into_iter().collect::<Option<_>>()?,
        state_sources: state_sources(system, machines, &moves)?,
        moves,
    };
    keeps_strands(system, machines, &symmetry).then_some(symmetry)
}

/// None unless the moves of each state go to those of one other.
fn state_sources(
    system: &System,
    machines: &Machines,
    twins: &[u32],
) -> Option<HashMap<Place, usize>> {
    let has_regions = Vec::from_iter(system.roles.iter().map(Role::has_regions));
    let mut sources = HashMap::new();
    let pairs = machines.moves.iter().zip(twins);
    for (own, twin) in pairs.filter(|(own, _)| has_regions[own.role]) {
        let twin = &machines.moves[*twin as usize];
        for (source, state) in [(own.state, twin.state), (own.edge.to, twin.edge.to)] {
            let known = sources.insert((twin.role, state as usize), source as usize);
            known.is_none_or(|it| it == source as usize).then_some(())?;
        }
    }
    Some(sources)
}

/// Whether each run and branch has its image, so that one that starves is not lost.
fn keeps_strands(system: &System, machines: &Machines, symmetry: &Symmetry) -> bool {
    let has_regions = Vec::from_iter(system.roles.iter().map(Role::has_regions));
    let is_final = |(role, state): Place| system.roles[role].states[state].is_final;
    let places = |local: &Local| {
        let states = local.standing.states();
        Vec::from_iter(states.map(|state| (local.role, state.index())))
    };
    (machines.locals.iter().zip(&symmetry.locals)).all(|(own, image)| {
        let image = &machines.locals[*image as usize];
        if !has_regions[own.role] || !has_regions[image.role] {
            return has_regions[own.role] == has_regions[image.role];
        }
        let source = |place: Place| (symmetry.source_of(place), is_final(place));
        let sources = BTreeSet::from_iter(places(image).into_iter().map(source));
        sources
            == places(own)
                .into_iter()
                .map(|it| (it, is_final(it)))
                .collect()
    })
}
