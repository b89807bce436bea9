//! Random systems with values, against an interpreter that shares no code with the explorer, and
//! with each reduction on and off.
//!
//! A and B talk to the hub C. They are alike but for at most one slip, so most systems have a
//! symmetry and some only seem to. Each role has a variable `v`, and every value is 0, 1 or 2.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use sessc_compiler::Compiler;
use sessc_compiler::verify::{Limits, Outcome, Verdict};

use super::{answer, check, system};

const NAMES: [&str; 3] = ["A", "B", "C"];
const HUB: usize = 2;
const BOUND: usize = 3;

type Formula<T> = (&'static str, fn(u8, u8) -> T);

/// Of the variable and the payload.
const GUARDS: [Formula<bool>; 6] = [
    ("true", |_, _| true),
    ("true", |_, _| true),
    ("x == v", |v, x| x == v),
    ("x != 1", |_, x| x != 1),
    ("v < 2", |v, _| v < 2),
    ("x >= v", |v, x| x >= v),
];
const SETS: [Formula<u8>; 5] = [
    ("v", |v, _| v),
    ("x", |_, x| x),
    ("0", |_, _| 0),
    ("1", |_, _| 1),
    ("(v + 1) % 3", |v, _| (v + 1) % 3),
];

#[derive(Clone, Debug)]
struct Edge {
    sends: bool,
    peer: usize,
    label: usize,
    guard: usize,
    set: usize,
    to: usize,
}

#[derive(Debug)]
struct Sample {
    /// By role and state.
    machines: [Vec<Vec<Edge>>; 3],
    is_unordered: bool,
    /// The values that the invariants forbid.
    values: [u8; 3],
    /// The one property between roles that is stated, since each hides some of the reduction.
    stated: usize,
}

/// For each label, its guard and its `set`.
fn clauses() -> impl Strategy<Value = Vec<(usize, usize)>> {
    prop::collection::vec((0..GUARDS.len(), 0..SETS.len()), 2)
}

fn sample() -> impl Strategy<Value = Sample> {
    let shapes = (
        [clauses(), clauses(), clauses(), clauses()],
        [0..3usize, 0..3, 0..4, 0..4],
    );
    let slip = (0..8usize, 0..SETS.len());
    (shapes, slip, (0..4, 0..4), [0..3u8, 0..3, 0..3], 0..5usize).prop_map(
        |((mut clauses, mut next), slip, (order, manners), values, stated)| {
            // Random roles are hardly ever safe, so some only ask and answer, and send their variable.
            if manners == 0 {
                next = [0; 4];
                for (state, guard) in clauses.iter_mut().zip([2, 0, 0, 2]) {
                    state.iter_mut().for_each(|clause| clause.0 = guard);
                }
            }
            let state = |sends, peer, clauses: &[(usize, usize)], to: [usize; 2]| {
                let edge = |(label, &(guard, set)): (usize, &(usize, usize))| Edge {
                    sends,
                    peer,
                    label,
                    // Half of the receives take anything, so that runs get somewhere.
                    guard: if sends || label == 1 { guard } else { 0 },
                    set,
                    to: to[label],
                };
                Vec::from_iter(clauses.iter().enumerate().map(edge))
            };
            // A spoke asks and is answered. After its second label it may instead go on or end.
            let spoke = vec![
                state(true, HUB, &clauses[0], [1, [1, 0, 2][next[0]]]),
                state(false, HUB, &clauses[1], [0, [0, 0, 2][next[1]]]),
                Vec::new(),
            ];
            let mut other = spoke.clone();
            if let Some(edge) = other.iter_mut().flatten().nth(slip.0) {
                edge.set = slip.1;
            }
            // The hub may answer the one that asked, the other or nobody.
            let asks = |peer: usize| {
                let second = [1 + peer, 1 + peer, 2 - peer, 0][next[2]];
                state(false, peer, &clauses[2], [1 + peer, second])
            };
            let answers =
                |peer: usize| state(true, peer, &clauses[3], [0, [0, 0, 0, 2 - peer][next[3]]]);
            let hub = vec![[asks(0), asks(1)].concat(), answers(0), answers(1)];
            Sample {
                machines: [spoke, other, hub],
                is_unordered: order == 0,
                values,
                stated,
            }
        },
    )
}

impl Sample {
    fn properties(&self) -> impl Iterator<Item = usize> {
        (0..6).filter(|it| *it == self.stated || *it >= 4)
    }

    fn written(&self) -> String {
        let [a, b, c] = self.values;
        let order = if self.is_unordered {
            "unordered"
        } else {
            "ordered"
        };
        let properties = [
            format!("invariant !(A.v == {a} + 1 && B.v == {b});"),
            format!("invariant !(B.v == 2 && C.v == {c} && A.v == 0);"),
            format!("invariant old(A.v) <= A.v || B.v != {c};"),
            "queue B to C <= 1;".into(),
            format!("invariant B.v != {b} + 1;"),
            format!("invariant old(C.v) != {c} || C.v != {a};"),
        ];
        let stated: String = self.properties().map(|it| &*properties[it]).collect();
        let entries = format!("{stated} delivery {order};");
        let starts = NAMES.map(|name| format!("var v: int = 0; do {name}0(A, B, C);"));
        let mut text = system(&entries, &starts.each_ref().map(String::as_str));
        for (name, machine) in NAMES.iter().zip(&self.machines) {
            for (state, edges) in machine.iter().enumerate() {
                let branch = |edge: &Edge| {
                    let (way, range) = if edge.sends {
                        ("to", "x >= 0 && x <= 2 &&")
                    } else {
                        ("from", "")
                    };
                    let (peer, guard, set) =
                        (NAMES[edge.peer], GUARDS[edge.guard].0, SETS[edge.set].0);
                    format!(
                        "{{ m{}(x: int) {way} {peer} where {range} {guard} set v = {set}; do {name}{}(A, B, C); }}",
                        edge.label, edge.to
                    )
                };
                let branches = Vec::from_iter(edges.iter().map(branch)).join(" or ");
                let choice = if edges.is_empty() {
                    ""
                } else {
                    "choice at A, B, C"
                };
                text += &format!(
                    "aux local protocol {name}{state} at {name}(role A, role B, role C) {{ {choice} {branches} }}\n"
                );
            }
        }
        text
    }

    /// Whether each property is broken within the bound, and last whether there is a deadlock. None
    /// if there are too many states.
    fn faults(&self) -> Option<[bool; 7]> {
        type State = (
            [usize; 3],
            [u8; 3],
            BTreeMap<(usize, usize), Vec<(usize, u8)>>,
        );
        let ([a, b, c], mut faults) = (self.values, [false; 7]);
        let (mut pending, mut seen) = (vec![State::default()], HashSet::new());
        while let Some(state) = pending.pop() {
            if !seen.insert(state.clone()) {
                continue;
            }
            let (at, v, queues) = &state;
            faults[0] |= v[0] == a + 1 && v[1] == b;
            faults[1] |= *v == [0, 2, c];
            faults[4] |= v[1] == b + 1;
            faults[3] |= queues.get(&(1, HUB)).is_some_and(|it| it.len() > 1);
            let mut is_stuck = true;
            for role in 0..3 {
                for (edge, x) in self.machines[role][at[role]]
                    .iter()
                    .flat_map(|it| [(it, 0), (it, 1), (it, 2)])
                {
                    let mut next = state.clone();
                    let ends = if edge.sends {
                        (role, edge.peer)
                    } else {
                        (edge.peer, role)
                    };
                    let queue = next.2.entry(ends).or_default();
                    let place = queue.iter().position(|it| *it == (edge.label, x));
                    match place.filter(|it| *it == 0 || self.is_unordered) {
                        _ if !GUARDS[edge.guard].1(v[role], x) => continue,
                        _ if edge.sends => queue.push((edge.label, x)),
                        Some(place) => drop(queue.remove(place)),
                        None => continue,
                    }
                    is_stuck = false;
                    if self.is_unordered {
                        queue.sort_unstable();
                    }
                    if queue.len() <= BOUND {
                        next.2.retain(|_, queue| !queue.is_empty());
                        (next.0[role], next.1[role]) = (edge.to, SETS[edge.set].1(v[role], x));
                        faults[5] |= role == HUB && v[HUB] == c && next.1[HUB] == a;
                        faults[2] |= role != HUB && v[0] > next.1[0] && next.1[1] == c;
                        pending.push(next);
                    }
                }
            }
            faults[6] |= is_stuck;
            if seen.len() > 1_500 {
                return None;
            }
        }
        Some(faults)
    }
}

#[test]
fn no_reduction_and_no_induction_changes_a_verdict() {
    let config = Config {
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::with_cases(120)
    };
    let counts = RefCell::new(BTreeMap::<String, usize>::new());
    let count = |what: &str| *counts.borrow_mut().entry(what.into()).or_default() += 1;
    let outcome = TestRunner::new(config).run(&sample(), |sample| {
        let (text, Some(faults)) = (sample.written(), sample.faults()) else {
            return Ok(());
        };
        let checked = check(&text);
        prop_assert!(!checked.has_errors(), "{text}\n{:?}", checked.diagnostics);
        let (mut verdicts, mut states) = (Vec::new(), Vec::new());
        for [reduce, symmetry, induction] in [
            [false; 3],
            [true, false, false],
            [false, true, false],
            [true; 3],
        ] {
            let limits = Limits {
                bound: BOUND,
                reduce,
                symmetry,
                induction,
                ..Limits::default()
            };
            let result = Compiler::new().verify(&checked, limits).remove(0);
            for (property, is_broken) in result
                .properties
                .iter()
                .zip(sample.properties().map(|it| faults[it]))
            {
                let is_refuted = matches!(property.outcome, Outcome::Refuted { .. });
                prop_assert_eq!(
                    is_refuted,
                    is_broken,
                    "{}\n{:?}\n{:?}",
                    text,
                    limits,
                    property
                );
                count(answer(property));
            }
            prop_assert!(
                !faults[6] || result.verdict == Some(Verdict::Unsafe),
                "{text}\n{limits:?}"
            );
            count(&format!("{:?}", result.verdict.unwrap()));
            verdicts.extend(result.verdict);
            states.push(result.properties.iter().map(|it| it.states).max());
        }
        prop_assert!(
            !(verdicts.contains(&Verdict::Safe) && verdicts.contains(&Verdict::Unsafe)),
            "{text}"
        );
        for (name, reduced) in [("partial order", states[1]), ("symmetry", states[2])] {
            (reduced < states[0]).then(|| count(name));
        }
        Ok(())
    });
    outcome.unwrap();
    let counts = counts.into_inner();
    for kind in [
        "by search",
        "by induction",
        "refuted",
        "Safe",
        "Unsafe",
        "partial order",
        "symmetry",
    ] {
        assert!(
            counts.get(kind) >= Some(&10),
            "too few of {kind}: {counts:?}"
        );
    }
}
