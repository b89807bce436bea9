//! One step of one role, as a problem for the prover.

use std::collections::HashMap;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::SlotId;
use sessc_ir::types::Type;

use super::Peers;
use super::entries::{Entries, Origin};
use crate::solver::{Answer, Problem, Prover};
use crate::verify::{Edge, Invariant, Read, System};

#[derive(Clone)]
pub struct Scene<'a> {
    system: &'a System,
    prover: &'a Prover<'a>,
    peers: Peers,
    role: usize,
    problem: Problem,
    entries: Entries,
    before: HashMap<(usize, SlotId), Expr>,
    after: HashMap<SlotId, Expr>,
    /// The edge that is taken, with its payload.
    taken: Option<(&'a Edge, Vec<Expr>)>,
}

/// `expr` with something else for each of its slots and inputs, unless one has nothing.
pub fn substitute(expr: &Expr, mut leaf: impl FnMut(&Expr) -> Option<Expr>) -> Option<Expr> {
    let (mut expr, mut is_whole) = (expr.clone(), true);
    expr.rewrite(&mut |part| {
        if matches!(part, Expr::Slot(_) | Expr::Input(_) | Expr::Now) {
            match leaf(part) {
                Some(other) => *part = other,
                None => is_whole = false,
            }
        }
    });
    is_whole.then_some(expr)
}

/// The guards of `send` that read only its payload, of which `field` gives the parts.
fn promised(send: &Edge, field: impl Fn(usize) -> Option<Expr>) -> Vec<Expr> {
    let leaf = |part: &Expr| match part {
        Expr::Input(index) => field(*index as usize),
        _ => None,
    };
    (send
        .effects
        .guards
        .iter()
        .filter_map(|guard| substitute(&guard.holds, leaf)))
    .collect()
}

/// For each send that `receive` can take, what it promises, in terms of the receiver's fields.
pub fn promises(system: &System, receive: &Edge) -> Vec<Vec<Expr>> {
    let each = system.senders(receive).map(|send| {
        let sources = system
            .message(receive.message)
            .sources(system.message(send.message));
        let own = |sent: usize| sources.as_ref()?.iter().position(|it| *it == sent);
        promised(send, |sent| Some(Expr::Input(own(sent)? as u32)))
    });
    each.collect()
}

impl<'a> Scene<'a> {
    pub(super) fn new(
        system: &'a System,
        prover: &'a Prover<'a>,
        peers: Peers,
        role: usize,
    ) -> Self {
        let (problem, entries, before, after) = Default::default();
        Scene {
            system,
            prover,
            peers,
            role,
            problem,
            entries,
            before,
            after,
            taken: None,
        }
    }

    fn type_of(&self, role: usize, slot: SlotId) -> &'a Type {
        self.system.roles[role]
            .type_of(slot)
            .unwrap_or(&Type::Dynamic)
    }

    fn before(&mut self, role: usize, slot: SlotId) -> Expr {
        let ty = self.type_of(role, slot);
        (self
            .before
            .entry((role, slot))
            .or_insert_with(|| self.entries.symbol(&mut self.problem, ty, Origin::Given)))
        .clone()
    }

    fn after(&mut self, role: usize, slot: SlotId) -> Expr {
        let taken = self.taken.clone().filter(|_| role == self.role);
        let update = taken.and_then(|(edge, payload)| {
            let mut updates = edge.effects.assignments.iter();
            Some((updates.find(|it| it.slot == slot)?, payload))
        });
        let Some((update, payload)) = update else {
            return self.before(role, slot);
        };
        if !self.after.contains_key(&slot) {
            let ty = self.type_of(role, slot);
            let mut computed = |expr: &Expr| {
                let bound = self.bind(expr, &payload);
                self.entries.lower(&mut self.problem, bound)
            };
            let (value, key) = (computed(&update.value), update.key.as_ref().map(computed));
            let symbol = match (key, ty) {
                (Some(key), Type::Map(key_type, value_type)) => {
                    let key = self.problem.define(key_type, key);
                    let value = self.problem.define(value_type, value);
                    let origin = Origin::Stored(self.before(role, slot), key, value);
                    self.entries.symbol(&mut self.problem, ty, origin)
                }
                (Some(_), _) => self.problem.unbounded_symbol(ty),
                (None, _) if Entries::can_follow(ty) => {
                    (self.entries).symbol(&mut self.problem, ty, Origin::Computed(value))
                }
                (None, _) => self.problem.define(ty, value),
            };
            self.after.insert(slot, symbol);
        }
        self.after[&slot].clone()
    }

    /// An expression of the role's, before the step.
    fn bind(&mut self, expr: &Expr, payload: &[Expr]) -> Expr {
        let bound = substitute(expr, |part| match part {
            Expr::Slot(slot) => Some(self.before(self.role, *slot)),
            Expr::Input(index) => payload.get(*index as usize).cloned(),
            _ => None,
        });
        // The prover leaves the time open, as it does all that it has no form for.
        bound.unwrap_or(Expr::Now)
    }

    fn guards(&mut self, edge: &Edge, payload: &[Expr]) -> Expr {
        Expr::And(
            edge.effects
                .guards
                .iter()
                .map(|it| self.bind(&it.holds, payload))
                .collect(),
        )
    }

    fn invariant(&mut self, invariant: &Invariant, is_after: bool) -> Expr {
        let value = |&Read { role, slot, is_old }: &Read| match is_after && !is_old {
            true => self.after(role, slot),
            false => self.before(role, slot),
        };
        let values: Vec<Expr> = invariant.reads.iter().map(value).collect();
        self.bind(&invariant.holds, &values)
    }

    fn types(&self, edge: &Edge) -> Vec<Type> {
        let fields = self.system.message(edge.message).fields.iter();
        fields.map(|field| field.ty.clone()).collect()
    }

    fn payload(&mut self, edge: &Edge) -> Vec<Expr> {
        self.types(edge)
            .iter()
            .map(|ty| self.entries.symbol(&mut self.problem, ty, Origin::Given))
            .collect()
    }

    pub(super) fn assume_fact(&mut self, fact: &Expr) {
        let fact = self.bind(fact, &[]);
        self.entries.require(&mut self.problem, fact);
    }

    pub(super) fn assume_invariant(&mut self, invariant: &Invariant) {
        let holds = self.invariant(invariant, false);
        self.entries.require(&mut self.problem, holds);
    }

    pub fn take(&mut self, edge: &'a Edge) {
        let payload = self.payload(edge);
        let guards = self.guards(edge, &payload);
        self.entries.require(&mut self.problem, guards);
        if self.peers == Peers::Trusted && !edge.is_send && edge.queue.is_some() {
            let mut ways = Vec::from_iter(promises(self.system, edge).into_iter().map(Expr::And));
            let promise = match ways.len() {
                1 => ways.swap_remove(0),
                _ => Expr::Or(ways),
            };
            let promise = self.bind(&promise, &payload);
            self.entries.require(&mut self.problem, promise);
        }
        self.taken = Some((edge, payload));
    }

    /// Supposes that no payload meets the guards of `edge`.
    pub fn forbid_any_payload(&mut self, edge: &Edge) {
        // The slots get their symbols before the payload's are counted.
        self.guards(edge, &[]);
        let (types, mut copy) = (self.types(edge), self.clone());
        self.problem
            .forbid(types, |payload| copy.guards(edge, payload));
    }

    /// Supposes that `send` has a payload which none of `receives` takes.
    pub fn forbid_taking(&mut self, send: &Edge, receives: impl Iterator<Item = &'a Edge>) {
        let sent = self.payload(send);
        (self.problem).require(Expr::And(promised(send, |index| sent.get(index).cloned())));
        for receive in receives {
            let sources = self
                .system
                .message(receive.message)
                .sources(self.system.message(send.message));
            let payload = Vec::from_iter(sources.into_iter().flatten().map(|it| sent[it].clone()));
            let guards = self.guards(receive, &payload);
            self.problem.forbid(Vec::new(), |_| guards);
        }
    }

    pub fn solve(&self) -> Answer {
        self.prover.solve(&self.problem)
    }

    pub fn is_impossible(&self) -> bool {
        self.solve() == Answer::Unsatisfiable
    }

    /// Whether a fact can fail to hold after the step.
    pub(super) fn break_fact(mut self, fact: &Expr) -> Answer {
        let holds = substitute(fact, |part| match part {
            Expr::Slot(slot) => Some(self.after(self.role, *slot)),
            _ => None,
        });
        (self.entries).forbid(&mut self.problem, holds.unwrap_or(Expr::Now));
        self.solve()
    }

    /// Whether an invariant can fail to hold after the step, and with which payload.
    pub(super) fn break_invariant(mut self, invariant: &Invariant) -> Answer {
        let holds = self.invariant(invariant, true);
        self.entries.forbid(&mut self.problem, holds);
        match (self.solve(), self.taken) {
            (Answer::Satisfiable(values), Some((_, payload))) => {
                let value = |symbol: &Expr| match symbol {
                    Expr::Input(index) => values.get(*index as usize).cloned(),
                    _ => None,
                };
                Answer::Satisfiable(payload.iter().filter_map(value).collect())
            }
            (answer, _) => answer,
        }
    }
}
