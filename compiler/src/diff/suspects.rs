//! Everything at a node that could not be proved harmless. A search for a conversation follows.

use std::collections::HashSet;

use sessc_ir::expr::{Expr, Function, Operator, Relation};
use sessc_ir::monitor::{Assignment, Clause, Edge, MessageId, SlotKind, State, StateId};
use sessc_ir::value::Value;

use super::knowledge::Knowledge;
use super::pair::{Condition, conditions, of_bound, openers, slots_in};
use super::product::Product;
use super::report::{Kind, Place, Step};
use super::version::{Both, Version};
use super::world::World;
use crate::plugins::refinements::DEFAULT_LIMIT;
use crate::solver::{Answer, Prover};

pub struct Suspect<'p> {
    pub node: usize,
    pub kind: Kind,
    /// The message that it is about.
    pub message: Option<MessageId>,
    pub ending: Ending<'p>,
    pub reason: String,
    /// What to say if no conversation shows it.
    pub doubt: Option<String>,
    /// Values that break a guard, whatever came before.
    pub example: Option<Step>,
    pub places: Both<Option<Place>>,
}

/// What must happen at the node for the break to show.
pub enum Ending<'p> {
    Nothing,
    /// The message comes before its turn.
    Early,
    /// The giver sends the message, by this edge or any other.
    Unreadable(&'p Edge),
    /// The giver takes this edge, against this demand of the taker if there is one.
    Sent(&'p Edge, Option<Expr>),
    /// No conversation at this node would settle it.
    Incomparable,
}

pub struct Inspector<'p> {
    pub product: &'p Product<'p>,
    pub prover: &'p Prover<'p>,
    pub found: Vec<Suspect<'p>>,
    /// Those whose fields and bindings have been compared.
    pub compared: HashSet<MessageId>,
}

fn place(source: &str, text: &str) -> Option<Place> {
    let (source, text) = (source.to_owned(), text.to_owned());
    Some(Place { source, text })
}

pub fn at_clause(clause: &Clause) -> Option<Place> {
    place(&clause.source, &clause.text)
}

fn rests(state: &State) -> bool {
    state.is_final || state.edges.is_empty()
}

/// Sums are taken not to overflow.
fn can_fail(expr: &Expr) -> bool {
    let mut can = false;
    expr.walk(&mut |part| {
        can |= match part {
            Expr::Arithmetic(operator, ..) => {
                !matches!(operator, Operator::Add | Operator::Multiply)
            }
            Expr::Call(function, _) => *function != Function::Size,
            other => {
                matches!(other, Expr::Index(..))
                    || Version::BOTH.iter().any(|it| it.unknown() == *other)
            }
        }
    });
    can
}

impl<'p> Inspector<'p> {
    pub fn inspect(&mut self, at: usize, known: &Knowledge) {
        let node = &self.product.nodes[at];
        for (edge, takers) in &node.offers {
            match &takers[..] {
                [] => self.unknown_message(at, edge),
                _ => self.message(at, edge, takers, known),
            }
        }
        for (version, edge) in &node.lone {
            match self.product.giver(edge.message) == *version {
                true => self.unknown_message(at, edge),
                false => self.lone_branch(at, *version, edge),
            }
        }
        self.standstill(at);
        self.early(at);
        self.expiry(at, known);
    }

    fn add(
        &mut self,
        node: usize,
        kind: Kind,
        message: MessageId,
        reason: String,
    ) -> &mut Suspect<'p> {
        let index = self.found.len();
        self.found.push(Suspect {
            node,
            kind,
            message: Some(message),
            ending: Ending::Nothing,
            reason,
            doubt: None,
            example: None,
            places: Both::from_fn(|version| {
                let edges = &self.product.state(node, version).edges;
                let edge = edges
                    .iter()
                    .find(|it| it.message == message)
                    .or(edges.first());
                edge.and_then(|edge| place(&edge.source, ""))
            }),
        });
        &mut self.found[index]
    }

    /// As "by OLD, Buyer may send `pay` to Bank".
    fn may_send(&self, message: MessageId) -> String {
        let (it, giver) = (
            self.product.pair.message(message),
            self.product.giver(message),
        );
        format!(
            "by {giver}, {} may send `{}` to {}",
            it.from, it.label, it.to
        )
    }

    /// Adds a fault of order, unless `version` may have the message in another block here.
    fn add_order(
        &mut self,
        at: usize,
        kind: Kind,
        edge: &'p Edge,
        version: Version,
        reason: String,
    ) {
        let (product, message) = (self.product, edge.message);
        let (pair, state) = (product.pair, product.nodes[at].states[version]);
        let monitor = &pair.monitors[version];
        let opens = |id: &StateId| openers(monitor, *id).iter().any(|it| it.message == message);
        let is_in_block =
            || (product.path_to(at).iter()).any(|it| product.arcs[*it].edges.is_none());
        let is_moved = pair.message(message).own[version].is_some()
            && (monitor.anytime.iter().chain([&state]).any(opens)
                || (is_in_block() && !pair.can_follow(version, state, message)));
        let label = pair.message(message).label;
        let suspect = self.add(at, kind, message, reason);
        suspect.places[version.other()] = place(&edge.source, "");
        if is_moved {
            suspect.ending = Ending::Incomparable;
            suspect.doubt = Some(format!("the blocks around `{label}` have changed"));
        } else if kind == Kind::Order {
            suspect.ending = Ending::Sent(edge, None);
        }
    }

    fn unknown_message(&mut self, at: usize, edge: &'p Edge) {
        let taker = self.product.giver(edge.message).other();
        let reason = format!(
            "{} here, and {taker} forbids it",
            self.may_send(edge.message)
        );
        self.add_order(at, Kind::Order, edge, taker, reason);
    }

    fn lone_branch(&mut self, at: usize, version: Version, edge: &'p Edge) {
        let (it, other) = (self.product.pair.message(edge.message), version.other());
        let reason = format!(
            "by {version}, {} waits for `{}` here, and {other} does not send it",
            it.to, it.label
        );
        self.add_order(at, Kind::Deadlock, edge, other, reason);
    }

    /// One end waits, and the other may have stopped or waits too.
    fn standstill(&mut self, at: usize) {
        let product = self.product;
        for taker in Version::BOTH {
            let (own, other) = (product.state(at, taker), product.state(at, taker.other()));
            let is_given = |edge: &Edge| product.giver(edge.message) != taker;
            let waits = !rests(own) && own.edges.iter().all(is_given);
            if waits && (rests(other) || !other.edges.iter().any(is_given)) {
                let it = product.pair.message(own.edges[0].message);
                let (giver, label) = (taker.other(), it.label);
                let reason = format!(
                    "by {taker}, {} waits for `{label}` here, and by {giver}, {} need not send it",
                    it.to, it.from
                );
                let is_offered = other.edges.iter().any(is_given);
                match is_offered {
                    true => _ = self.add(at, Kind::Deadlock, own.edges[0].message, reason),
                    false => self.add_order(at, Kind::Deadlock, &own.edges[0], giver, reason),
                }
            }
        }
    }

    /// A message that can overtake in one version must be expected to in the other.
    fn early(&mut self, at: usize) {
        let player = self.product.player;
        let (own, other) = (
            self.product.state(at, player),
            self.product.state(at, player.other()),
        );
        let is_expected = |message: &&MessageId| {
            own.waiting.contains(message)
                || own.overtaking.contains(message)
                || own.edges.iter().any(|edge| edge.message == **message)
        };
        let first = other.waiting.iter().filter(|it| !own.waiting.contains(it));
        let behind = other.overtaking.iter().filter(|it| !is_expected(it));
        for message in first.chain(behind) {
            let reason = format!(
                "{} this early, and by {player} it cannot come yet",
                self.may_send(*message)
            );
            self.add(at, Kind::Order, *message, reason).ending = Ending::Early;
        }
    }

    fn expiry(&mut self, at: usize, known: &Knowledge) {
        let states = Both::from_fn(|version| self.product.state(at, version));
        let is_over =
            |it: &State| it.edges.is_empty() && it.starts.is_empty() && it.forks.is_empty();
        let meaning =
            |it: &State| (it.expiry.as_ref()).map(|it| known.canonical(&of_bound(it).holds));
        if !is_over(states.old)
            && !is_over(states.new)
            && meaning(states.old) != meaning(states.new)
        {
            self.found.push(Suspect {
                node: at,
                kind: Kind::Deadline,
                message: None,
                ending: Ending::Incomparable,
                reason: String::new(),
                example: None,
                doubt: Some("the session may expire at another moment".to_owned()),
                places: Both::from_fn(|it| at_clause(&states[it].expiry.as_ref()?.clause)),
            });
        }
    }

    fn message(&mut self, at: usize, edge: &'p Edge, takers: &[&'p Edge], known: &Knowledge) {
        let (message, giver) = (edge.message, self.product.giver(edge.message));
        if self.compared.insert(message)
            && let Some((kind, reason)) = self.product.pair.message(message).misfit(giver)
        {
            self.add(at, kind, message, reason).ending = Ending::Unreadable(edge);
        }
        if !edge.awaits_runs && takers.iter().any(|it| it.awaits_runs) {
            let reason = format!(
                "{} while runs are open, and {} forbids it",
                self.may_send(message),
                giver.other()
            );
            self.add(at, Kind::Order, message, reason).ending = Ending::Sent(edge, None);
        }
        let given = Vec::from_iter(conditions(edge).map(|it| known.canonical(&it.holds)));
        let unmet = |taker: &&'p Edge| {
            Vec::from_iter(
                conditions(taker).filter(|it| !given.contains(&known.canonical(&it.holds))),
            )
        };
        let mut demands: Vec<Vec<Condition>> = takers.iter().map(unmet).collect();
        if demands.len() > 1 && demands.iter().all(|it| !it.is_empty()) {
            let all =
                |it: &Vec<Condition>| Expr::And(it.iter().map(|it| it.holds.clone()).collect());
            let holds = Expr::Or(demands.iter().map(all).collect());
            demands = vec![vec![Condition {
                holds,
                ..demands[0][0].clone()
            }]];
        }
        for demand in demands.into_iter().min_by_key(Vec::len).unwrap_or_default() {
            self.demand(at, edge, demand, known);
        }
        for assignment in takers.iter().flat_map(|it| &it.assignments) {
            self.assignment(at, edge, assignment, known);
        }
    }

    /// A `set` that fails, or passes its limit, refuses its message as a guard would.
    fn assignment(&mut self, at: usize, edge: &'p Edge, own: &'p Assignment, known: &Knowledge) {
        let alike = Vec::from_iter(
            edge.assignments
                .iter()
                .filter(|it| known.are_alike(it, own)),
        );
        for expr in own
            .key
            .iter()
            .chain([&own.value])
            .filter(|it| alike.is_empty() && can_fail(it))
        {
            let demand = Condition {
                holds: Expr::Compare(Relation::Equal, expr.clone().into(), expr.clone().into()),
                kind: Kind::Guard,
                clause: &own.clause,
            };
            self.demand(at, edge, demand, known);
        }
        let slot = |it: &Assignment| &self.product.pair.slots[it.slot.index()];
        let limit = |it: &Assignment| match &slot(it).kind {
            SlotKind::Value { limit, initial, .. } => Some(((*limit)?, *initial != Value::Unknown)),
            SlotKind::Clock { .. } => None,
        };
        let Some((most, is_variable)) = limit(own) else {
            return;
        };
        let is_linked =
            |it: &&Assignment| own.key.is_none() || known.leader(it.slot) == known.leader(own.slot);
        let given = alike
            .iter()
            .copied()
            .filter(is_linked)
            .filter_map(limit)
            .min();
        // Merely keeping a field for a new guard is no new limit, unless the file sets one.
        let is_chosen = is_variable || most < DEFAULT_LIMIT;
        let keeps_within = || {
            let size = Expr::Call(Function::Size, vec![own.value.clone()]);
            let most = Expr::Const(Value::Int(most.into()));
            let fits = Expr::Compare(Relation::LessOrEqual, size.into(), most.into());
            let mut world = World::anywhere(self.product, known);
            world.break_with(edge, Some(&fits));
            own.key.is_none() && self.prover.solve(&world.problem) == Answer::Unsatisfiable
        };
        if given.map_or(is_chosen, |(given, _)| given > most) && !keeps_within() {
            let (name, taker) = (&slot(own).name, self.product.giver(edge.message).other());
            let reason = format!(
                "{} past the limit of {most} items that {taker} has on `{name}`",
                self.may_send(edge.message)
            );
            let suspect = self.add(at, Kind::Guard, edge.message, reason);
            (suspect.ending, suspect.places[taker]) =
                (Ending::Sent(edge, None), at_clause(&own.clause));
        }
    }

    fn demand(&mut self, at: usize, edge: &'p Edge, demand: Condition, known: &Knowledge) {
        let mut world = World::anywhere(self.product, known);
        world.break_with(edge, Some(&demand.holds));
        let answer = self.prover.solve(&world.problem);
        if answer == Answer::Unsatisfiable {
            return;
        }
        let giver = self.product.giver(edge.message);
        let (how, what) = match demand.kind {
            Kind::Deadline => ("at a time", "deadlines"),
            _ => ("with values", "guards"),
        };
        let reason = format!(
            "{} {how} that {} forbids",
            self.may_send(edge.message),
            giver.other()
        );
        let label = self.product.pair.message(edge.message).label;
        let reads_payload = |it: &Expr| {
            let mut does = false;
            it.walk(&mut |part| does |= matches!(part, Expr::Input(_)));
            does
        };
        let mut bearing = conditions(edge).map(|it| it.holds).filter(reads_payload);
        let is_plain =
            slots_in(&demand.holds).is_empty() && bearing.all(|it| slots_in(&it).is_empty());
        let example = match answer {
            Answer::Satisfiable(values) if is_plain => world.conversation(Some(&values)).pop(),
            _ => None,
        };
        let given = conditions(edge).filter(|it| it.kind == demand.kind);
        let given = Vec::from_iter(given.map(|it| it.clause.text.as_str())).join(" && ");
        let suspect = self.add(at, demand.kind, edge.message, reason);
        suspect.doubt = example
            .is_none()
            .then(|| format!("the {what} of `{label}` differ"));
        suspect.example = example;
        suspect.places = Both::with(giver, place(&edge.source, &given), at_clause(demand.clause));
        suspect.ending = Ending::Sent(edge, Some(demand.holds));
    }
}
