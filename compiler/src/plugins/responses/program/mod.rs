//! A property as a question about a small program: can it stay for ever among the places where a
//! response is owed? A protocol and a chain of other properties both give such a program.

pub mod chain;
mod overtaking;
mod regions;
pub mod strands;
pub mod waits;

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::SlotId;
use sessc_ir::types::{Field, Type};
use sessc_ir::value::Value;

pub use self::regions::is_run;
use super::catalogue::MessageId;
use super::condition::Read;
use super::promise::Promise;
use crate::progress::{self, Progress};
use crate::source::Span;

pub const MOST_PLACES: usize = 250_000;

/// In its expressions, `Expr::Slot` is a variable and `Expr::Input` a field of the message.
#[derive(Default)]
pub struct Program {
    pub variables: Vec<Variable>,
    /// The first is the start.
    pub places: Vec<Place>,
    pub variants: Vec<Expr>,
}

pub struct Variable {
    pub ty: Type,
    /// [`Value::Unknown`] for any value.
    pub initial: Value,
    /// What it remembers of the trigger, if it is there for that.
    pub remembers: Option<Read>,
}

#[derive(Default)]
pub struct Place {
    pub owes: bool,
    pub moves: Vec<Move>,
    pub stall: Option<Stall>,
    /// The messages that are trusted to be sent if they can be, again and again.
    pub fair: Vec<(MessageId, Offer)>,
    /// Something that runs beside it might still respond, so staying here refutes nothing.
    pub has_company: bool,
    /// It comes before the trigger, which need not wait for it.
    pub is_overtaken: bool,
    /// What a proof takes for granted if it comes here.
    pub reliance: Reliance,
}

#[derive(Clone, Default)]
pub struct Move {
    pub to: usize,
    pub said: Option<Said>,
    pub guards: Vec<Expr>,
    /// None of these is true.
    pub denied: Vec<Expr>,
    /// Simultaneous. `None` gives any value.
    pub sets: Vec<(SlotId, Option<Expr>)>,
}

#[derive(Clone)]
pub struct Said {
    pub message: MessageId,
    pub fields: Arc<[Field]>,
    pub span: Span,
    /// A clock restricts when it can be sent.
    pub is_timed: bool,
}

/// Something that is possible if some payload makes the guard true.
#[derive(Clone)]
pub struct Offer {
    pub fields: Arc<[Field]>,
    pub guard: Expr,
}

/// How the program can stop at a place.
pub struct Stall {
    pub cause: Cause,
    pub span: Option<Span>,
    /// It cannot if one of these is possible.
    pub unless: Vec<Offer>,
}

#[derive(Clone, PartialEq)]
pub enum Cause {
    Ends,
    RunEnds,
    Expires,
    GuardsFail,
    Waits(Vec<MessageId>),
    /// In a chain, no property says what follows this message.
    NoLemma(MessageId),
}

#[derive(Default)]
pub struct Reliance {
    /// Positions among the protocol's properties.
    pub lemmas: BTreeSet<usize>,
    pub fair: BTreeSet<MessageId>,
    /// Messages that must be read once they are sent.
    pub deliveries: BTreeSet<MessageId>,
    /// No message is one that its receiver cannot take.
    pub needs_safety: bool,
    pub has_sums: bool,
    pub has_collections: bool,
    pub has_clocks: bool,
    /// A guard could turn away a message that an open role is trusted to send.
    pub has_open_guards: bool,
}

/// A place, and a position among its moves.
pub type MoveId = (usize, usize);

/// Numbers the places of a program as they are met.
struct Places<K> {
    keys: Vec<K>,
    numbers: HashMap<K, usize>,
}

impl<K: Clone + Eq + Hash> Places<K> {
    fn starting_at(start: K) -> Self {
        Places {
            keys: vec![start.clone()],
            numbers: HashMap::from([(start, 0)]),
        }
    }

    fn number(&mut self, key: K) -> usize {
        *self.numbers.entry(key).or_insert_with_key(|key| {
            self.keys.push(key.clone());
            self.keys.len() - 1
        })
    }

    /// Builds each place that is met, and gives `None` if there are too many.
    fn build(mut self, mut place: impl FnMut(K, &mut Self) -> Place) -> Option<Vec<Place>> {
        let mut places = Vec::new();
        while let Some(key) = self.keys.get(places.len()).cloned() {
            progress::report(Progress::Working);
            (self.keys.len() <= MOST_PLACES).then_some(())?;
            places.push(place(key, &mut self));
        }
        Some(places)
    }
}

pub fn variables_in(expr: &Expr, found: &mut BTreeSet<SlotId>) {
    expr.walk(&mut |part| {
        if let Expr::Slot(slot) = part {
            found.insert(*slot);
        }
    });
}

/// Adds to `needed` the variables that flow into it through `moves`.
pub fn add_sources<'a>(needed: &mut BTreeSet<SlotId>, moves: impl Iterator<Item = &'a Move>) {
    let mut sources: HashMap<SlotId, BTreeSet<SlotId>> = HashMap::new();
    for (variable, value) in moves.flat_map(|it| &it.sets) {
        if let Some(value) = value {
            variables_in(value, sources.entry(*variable).or_default());
        }
    }
    let mut pending = Vec::from_iter(needed.iter().copied());
    while let Some(variable) = pending.pop() {
        needed.insert(variable);
        pending.extend(sources.remove(&variable).into_iter().flatten());
    }
}

impl Reliance {
    pub fn add(&mut self, other: &Reliance) {
        self.lemmas.extend(&other.lemmas);
        self.fair.extend(&other.fair);
        self.deliveries.extend(&other.deliveries);
        self.needs_safety |= other.needs_safety;
        self.has_sums |= other.has_sums;
        self.has_collections |= other.has_collections;
        self.has_clocks |= other.has_clocks;
        self.has_open_guards |= other.has_open_guards;
    }
}

impl Move {
    pub fn conditions(&self) -> impl Iterator<Item = &Expr> {
        self.guards.iter().chain(&self.denied)
    }
}

impl std::ops::Index<MoveId> for Program {
    type Output = Move;

    fn index(&self, (place, index): MoveId) -> &Move {
        &self.places[place].moves[index]
    }
}

impl Program {
    /// Adds a variable for each value of the trigger that `promise` reads later.
    fn remember_trigger(&mut self, promise: &Promise) {
        let conditions = promise.conditions().chain(&promise.variants);
        for read in conditions
            .flat_map(|it| &it.reads)
            .filter(|read| read.is_old)
        {
            if self.memory().all(|(_, known)| known != read) {
                self.variables.push(Variable {
                    ty: read.ty.clone(),
                    initial: Value::Unknown,
                    remembers: Some(read.clone()),
                });
            }
        }
    }

    fn memory(&self) -> impl Iterator<Item = (SlotId, &Read)> {
        let all = (0..).map(SlotId).zip(&self.variables);
        all.filter_map(|(id, variable)| Some((id, variable.remembers.as_ref()?)))
    }

    fn remembered(&self, read: &Read) -> Option<Expr> {
        let found = self.memory().find(|(_, known)| *known == read);
        found.map(|(id, _)| Expr::Slot(id))
    }

    pub fn moves(&self) -> impl Iterator<Item = &Move> {
        self.places.iter().flat_map(|place| &place.moves)
    }

    /// Drops the updates that no condition depends on, so that they cannot stand in the prover's way.
    fn slice(&mut self) {
        let mut needed = BTreeSet::new();
        let offers = self.places.iter().flat_map(|place| {
            let fair = place.fair.iter().map(|(_, offer)| offer);
            fair.chain(place.stall.iter().flat_map(|stall| &stall.unless))
        });
        let guards = offers.map(|offer| &offer.guard).chain(&self.variants);
        (self.moves().flat_map(Move::conditions).chain(guards))
            .for_each(|expr| variables_in(expr, &mut needed));
        add_sources(&mut needed, self.moves());
        for one in self.places.iter_mut().flat_map(|place| &mut place.moves) {
            one.sets.retain(|(variable, _)| needed.contains(variable));
        }
    }
}
