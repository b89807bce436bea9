//! What guards mean for the order: which branch a message opens, and whether it is taken at all.

use std::collections::{BTreeSet, HashMap, HashSet};

use sessc_ir::expr::Expr;
use sessc_ir::json::{Secrets, write};
use sessc_ir::monitor::{Guard, SlotKind};
use sessc_ir::value::Value;

use super::part::Action;
use crate::graph::EdgeId;
use crate::local::LocalProtocol;
use crate::lower::slots_in;
use crate::solver::{Answer, Problem, Prover};
use crate::verify::payload_sources;

type Wording<'a> = BTreeSet<&'a str>;

/// The guards of each message that an implementation splits into branches just as its model does.
/// A message under each of them counts as another.
#[derive(Default)]
pub struct Cases<'a>(HashMap<Action<'a>, Vec<Wording<'a>>>);

/// Whether an implementation's guards let in all that may come.
pub enum Welcome {
    All,
    /// With a payload that they shut out, as `n: 0`.
    NotOf(String),
    Unknown,
}

fn guards(local: &LocalProtocol, edge: EdgeId) -> &[Guard] {
    // A global protocol's sender knows the whole guard, and a local protocol has only its own.
    let roles = [local.graph.letter(edge).from, local.role].into_iter();
    let effects = roles.filter_map(|role| local.lowering.effects(edge, role));
    let fullest = effects.max_by_key(|it| it.guards.len());
    fullest.map_or(&[], |it| &it.guards)
}

fn wording(local: &LocalProtocol, edge: EdgeId) -> Wording<'_> {
    Wording::from_iter(guards(local, edge).iter().map(|it| &*it.clause.text))
}

/// The messages that open several branches of one state.
pub fn split(local: &LocalProtocol) -> HashSet<Action<'_>> {
    let pairs = (local.machine.states.iter()).flat_map(|state| state.transitions.windows(2));
    let alike = pairs.filter(|two| two[0].letter == two[1].letter);
    (alike.map(|two| Action::of(local, two[0].edges[0]))).collect()
}

impl<'a> Cases<'a> {
    pub fn new(own: &'a LocalProtocol, model: &'a LocalProtocol) -> Self {
        let wordings = |local: &'a LocalProtocol, action: Action| {
            let is_it = |edge: &EdgeId| {
                local.graph.letter(*edge).involves(local.role) && Action::of(local, *edge) == action
            };
            let edges = local.graph.edge_ids().filter(is_it);
            BTreeSet::from_iter(edges.map(|edge| wording(local, edge)))
        };
        let agreed = split(own).into_iter().filter_map(|action| {
            let all = wordings(own, action);
            (all == wordings(model, action)).then(|| (action, Vec::from_iter(all)))
        });
        Cases(agreed.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Zero for a message that is not split.
    pub fn of(&self, local: &LocalProtocol, edge: EdgeId) -> usize {
        let all = self.0.get(&Action::of(local, edge));
        let found = all.and_then(|all| all.iter().position(|it| *it == wording(local, edge)));
        found.map_or(0, |index| index + 1)
    }
}

/// Whether one of `takers` takes each message that the model's edge allows. Earlier fields and
/// variables may have any value, unless a guard reads as the model's does.
pub fn welcome(
    (own, takers): (&LocalProtocol, &[EdgeId]),
    (model, edge): (&LocalProtocol, EdgeId),
    prover: &Prover<'_>,
) -> Welcome {
    let promised = wording(model, edge);
    if (takers.iter()).any(|it| wording(own, *it).is_subset(&promised)) {
        return Welcome::All;
    }
    let (fields, mut problem) = (&model.graph[edge].fields, Problem::default());
    let payload = Vec::from_iter(fields.iter().map(|it| problem.symbol(&it.ty)));
    let mut remembers = false;
    let mut translate = |local: &LocalProtocol, mut expr: Expr| {
        let mut symbols = HashMap::new();
        remembers |= !slots_in([&expr].into_iter()).is_empty();
        expr.rewrite(&mut |part| {
            if let Expr::Slot(slot) = *part
                && let SlotKind::Value { ty, .. } = &local.lowering.slots()[slot.index()].kind
            {
                *part = (symbols.entry(slot).or_insert_with(|| problem.symbol(ty))).clone();
            }
        });
        expr
    };
    let whole = |local, edge| {
        Expr::And(Vec::from_iter(
            guards(local, edge).iter().map(|it| it.holds.clone()),
        ))
    };
    let taken = takers.iter().filter_map(|taker| {
        let sources = payload_sources(&own.graph[*taker].fields, fields)?;
        let mut guard = whole(own, *taker);
        guard.rewrite(&mut |part| {
            if let Expr::Input(index) = *part {
                *part = payload[sources[index as usize]].clone();
            }
        });
        Some(guard)
    });
    let taken = translate(own, Expr::Or(taken.collect()));
    let allowed = translate(model, whole(model, edge));
    problem.require(allowed);
    problem.forbid(Vec::new(), |_| taken);
    match prover.solve(&problem) {
        Answer::Unsatisfiable => Welcome::All,
        Answer::Satisfiable(values) if !remembers => {
            let known = fields
                .iter()
                .zip(&values)
                .filter(|it| *it.1 != Value::Unknown);
            let shown = known.map(|(field, value)| {
                format!(
                    "{}: {}",
                    field.name,
                    write(value, &field.ty, Secrets::Reveal)
                )
            });
            Welcome::NotOf(Vec::from_iter(shown).join(", "))
        }
        _ => Welcome::Unknown,
    }
}
