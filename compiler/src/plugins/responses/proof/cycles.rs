//! Shows that no cycle of stretches repeats for ever, by variants and by fairness.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use sessc_ir::expr::{Expr, Relation};
use sessc_ir::value::Value;

use super::Gap;
use super::state::{State, Term};
use crate::plugins::responses::catalogue::MessageId;
use crate::plugins::responses::program::{MoveId, Program};
use crate::progress::{self, Progress};
use crate::solver::Prover;

/// A path from one cut to the next.
pub struct Stretch {
    from: usize,
    to: usize,
    path: Vec<MoveId>,
    /// By variant.
    trends: Vec<Trend>,
    /// The fair messages that are sure to be possible somewhere on it.
    offered: BTreeSet<MessageId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Trend {
    /// From a value that is not negative.
    Falls,
    DoesNotRise,
    MayRise,
}

impl Stretch {
    /// `path` is not empty, and `state` is that before it.
    pub fn new(program: &Program, mut state: State, path: &[MoveId], prover: &Prover) -> Stretch {
        let before = Vec::from_iter(program.variants.iter().map(|variant| state.term(variant)));
        let mut offers = Vec::new();
        for id in path {
            let fair = program.places[id.0].fair.iter();
            offers.extend(fair.map(|(message, offer)| (*message, offer, state.term(&offer.guard))));
            state.take(&program[*id]);
        }
        let trends = program
            .variants
            .iter()
            .zip(before)
            .map(|(variant, before)| {
                let (after, zero) = (state.term(variant), Term(Expr::Const(Value::Int(0))));
                let holds = |a: &Term, relation, b| state.implies(prover, a.compared(relation, b));
                match holds(&after, Relation::LessOrEqual, &before) {
                    true if holds(&after, Relation::Less, &before)
                        && holds(&zero, Relation::LessOrEqual, &before) =>
                    {
                        Trend::Falls
                    }
                    true => Trend::DoesNotRise,
                    false => Trend::MayRise,
                }
            });
        let trends = trends.collect();
        let offered = offers.into_iter().filter(|(_, offer, guard)| {
            offer.is_unguarded()
                || state.excludes(prover, |state| state.rule_out(offer, guard.clone()))
        });
        Stretch {
            from: path[0].0,
            to: program[path[path.len() - 1]].to,
            path: path.to_vec(),
            trends,
            offered: offered.map(|(message, ..)| message).collect(),
        }
    }
}

/// Groups the stretches that lie on cycles together.
fn components(stretches: Vec<Stretch>) -> impl Iterator<Item = Vec<Stretch>> {
    let (mut graph, mut nodes) = (
        DiGraph::<usize, ()>::new(),
        HashMap::<usize, NodeIndex>::new(),
    );
    for stretch in &stretches {
        let [from, to] = [stretch.from, stretch.to]
            .map(|cut| *nodes.entry(cut).or_insert_with(|| graph.add_node(cut)));
        graph.add_edge(from, to, ());
    }
    let all = kosaraju_scc(&graph).into_iter().enumerate();
    let numbered =
        all.flat_map(|(number, nodes)| nodes.into_iter().map(move |node| (node, number)));
    let component: HashMap<usize, usize> = numbered
        .map(|(node, number)| (graph[node], number))
        .collect();
    let mut groups: BTreeMap<usize, Vec<Stretch>> = BTreeMap::new();
    for stretch in stretches
        .into_iter()
        .filter(|it| component[&it.from] == component[&it.to])
    {
        groups
            .entry(component[&stretch.from])
            .or_default()
            .push(stretch);
    }
    groups.into_values()
}

/// An endless run stays in one component in the end, and takes some of its stretches again and
/// again. Those that cannot be among them are removed, until no cycle is left.
pub fn rule_out(program: &Program, stretches: Vec<Stretch>) -> Result<BTreeSet<MessageId>, Gap> {
    let mut trusted = BTreeSet::new();
    let mut pending = Vec::from_iter(components(stretches));
    while let Some(mut group) = pending.pop() {
        progress::report(Progress::Working);
        let count = group.len();
        for variant in 0..program.variants.len() {
            if group
                .iter()
                .all(|stretch| stretch.trends[variant] != Trend::MayRise)
            {
                group.retain(|stretch| stretch.trends[variant] != Trend::Falls);
            }
        }
        if group.len() == count {
            let said = group
                .iter()
                .flat_map(|it| &it.path)
                .filter_map(|id| program[*id].said.as_ref());
            let sent = BTreeSet::from_iter(said.map(|said| said.message));
            group.retain(|stretch| {
                let passed_over = stretch.offered.difference(&sent).next();
                trusted.extend(passed_over);
                passed_over.is_none()
            });
        }
        if group.len() == count {
            return Err(Gap::Cycle(some_cycle(&group)));
        }
        pending.extend(components(group));
    }
    Ok(trusted)
}

fn some_cycle(group: &[Stretch]) -> Vec<MoveId> {
    // Of the ways out of a cut, one on which no variant falls says the most.
    let mut ranked = Vec::from_iter(group);
    ranked.sort_by_key(|stretch| !stretch.trends.contains(&Trend::Falls));
    let way_out: HashMap<usize, &Stretch> = ranked.into_iter().map(|it| (it.from, it)).collect();
    let (mut cut, mut path, mut positions) = (group[0].from, Vec::new(), HashMap::new());
    while !positions.contains_key(&cut) {
        positions.insert(cut, path.len());
        path.extend(&way_out[&cut].path);
        cut = way_out[&cut].to;
    }
    path.split_off(positions[&cut])
}
