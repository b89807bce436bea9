//! Random protocols with few values, decided both by the prover and by trying every state.

use std::collections::{BTreeMap, BTreeSet};

use sessc_compiler::verify::Outcome;

use super::support::{PLUGINS, checked, properties};
use crate::guards::support::Dice;

/// A condition or an update, as text and as a function of the variable `n` and the field `x`.
type Formula<T> = (&'static str, fn(i64, i64) -> T);

const GUARDS: [Formula<bool>; 7] = [
    ("true", |_, _| true),
    ("true", |_, _| true),
    ("true", |_, _| true),
    ("n > 0", |n, _| n > 0),
    ("n < 2", |n, _| n < 2),
    ("x == n", |n, x| x == n),
    ("x != n", |n, x| x != n),
];
const UPDATES: [Formula<i64>; 5] = [
    ("n", |n, _| n),
    ("n", |n, _| n),
    ("x", |_, x| x),
    ("max(n - 1, 0)", |n, _| (n - 1).max(0)),
    ("min(n + 1, 2)", |n, _| (n + 1).min(2)),
];
/// Of the trigger's `x` and the response's.
const RELATIONS: [Formula<bool>; 4] = [
    ("true", |_, _| true),
    ("true", |_, _| true),
    ("x == trigger.x", |old, x| x == old),
    ("x <= trigger.x", |old, x| x <= old),
];

struct Edge {
    label: usize,
    guard: Formula<bool>,
    update: Formula<i64>,
    to: usize,
}

/// B sends every message. A state with no edges is the end.
struct Case {
    states: Vec<Vec<Edge>>,
    responses: [usize; 2],
    relation: Formula<bool>,
    fair: usize,
}

/// A state, `n`, and the `x` of a trigger that awaits its response.
type Moment = (usize, i64, Option<i64>);

impl Case {
    fn random(dice: &mut Dice) -> Case {
        let count = 2 + dice.below(3);
        let mut state = |number: usize| {
            let (first, width) = (
                if number == 0 { 0 } else { dice.below(4) },
                1 + dice.below(2),
            );
            let edges = (first..first + width).map(|label| Edge {
                label: label % 4,
                guard: *dice.pick(&GUARDS),
                update: *dice.pick(&UPDATES),
                to: if label == first && dice.below(3) > 0 {
                    number + 1
                } else {
                    dice.below(count)
                },
            });
            Vec::from_iter(edges)
        };
        let states = (0..count).map(&mut state).chain([Vec::new()]).collect();
        Case {
            states,
            responses: [dice.below(4), dice.below(4)],
            relation: *dice.pick(&RELATIONS),
            fair: dice.below(4),
        }
    }

    fn text(&self, is_local: bool) -> String {
        let (kind, at, ends) = if is_local {
            ("local", " at B", "to A")
        } else {
            ("global", "", "from B to A")
        };
        let head = |name: &str| format!("{kind} protocol {name}{at}(role A, role B)");
        let mut text = format!(
            "{PLUGINS}{} {{ var n: int = 0; do S0(A, B); }}\n",
            head("P")
        );
        for (number, edges) in self
            .states
            .iter()
            .enumerate()
            .filter(|(_, edges)| !edges.is_empty())
        {
            let branches = edges.iter().map(|Edge { label, guard, update, to }| {
                let next = if self.states[*to].is_empty() { String::new() } else { format!("do S{to}(A, B);") };
                format!("{{ m{label}(x: int) {ends} where x >= 0 && x <= 2 && {} set n = {}; {next} }}", guard.0, update.0)
            });
            let branches = Vec::from_iter(branches).join(" or ");
            text += &format!(
                "aux {} {{ choice at B {branches} }}\n",
                head(&format!("S{number}"))
            );
        }
        let ([a, b], relation, fair) = (self.responses, self.relation.0, self.fair);
        text + &format!(
            "response R in P{at}: m0 ~> m{a} or m{b} where {relation} fair m{fair} variant n, 2 - n;"
        )
    }

    /// Each label that can be sent, and what follows unless it is the response.
    fn steps(&self, (state, n, owed): Moment) -> Vec<(usize, Option<Moment>)> {
        let mut steps = Vec::new();
        for (edge, x) in self.states[state]
            .iter()
            .flat_map(|edge| (0..=2).map(move |x| (edge, x)))
        {
            if edge.guard.1(n, x) {
                let answers = owed.is_some_and(|old| {
                    self.responses.contains(&edge.label) && self.relation.1(old, x)
                });
                let next = |owed| (edge.to, edge.update.1(n, x), owed);
                steps.push((edge.label, (!answers).then(|| next(owed))));
                steps.extend((owed.is_none() && edge.label == 0).then(|| (0, Some(next(Some(x))))));
            }
        }
        steps
    }

    fn holds(&self) -> bool {
        let reach = |start: Moment, allows: &dyn Fn(Moment) -> bool| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
            while let Some(moment) = pending.pop() {
                let next = self.steps(moment).into_iter().filter_map(|(_, next)| next);
                pending.extend(next.filter(|next| allows(*next) && seen.insert(*next)));
            }
            seen
        };
        let owing = reach((0, 0, None), &|_| true)
            .into_iter()
            .filter(|moment| moment.2.is_some());
        let steps = BTreeMap::from_iter(owing.map(|moment| (moment, self.steps(moment))));
        // A fair cycle sends the fair message, or never comes to where it can be sent.
        let never_offers =
            |moment: Moment| steps[&moment].iter().all(|(label, _)| *label != self.fair);
        !steps.iter().any(|(moment, own)| {
            let mut fair = own
                .iter()
                .filter(|(label, _)| *label == self.fair)
                .filter_map(|(_, next)| *next);
            own.is_empty()
                || fair.any(|next| next == *moment || reach(next, &|_| true).contains(moment))
                || reach(*moment, &never_offers).contains(moment)
        })
    }
}

#[test]
fn no_verdict_is_wrong_and_few_are_unknown() {
    let (mut proved, mut refuted, mut unknown) = (0, 0, 0);
    for seed in 0..400 {
        let case = Case::random(&mut Dice::new(seed));
        let text = case.text(seed % 2 == 0);
        let checked = checked(&text);
        // A label may be missing, or a guard impossible.
        if checked.has_errors() {
            continue;
        }
        let (count, claim) = match properties(&checked).remove(0).outcome {
            Outcome::Proved { .. } => (&mut proved, true),
            Outcome::Refuted { .. } => (&mut refuted, false),
            Outcome::Unknown { .. } => (&mut unknown, case.holds()),
        };
        assert_eq!(claim, case.holds(), "seed {seed}\n{text}");
        *count += 1;
    }
    let counts = format!("{proved} proved, {refuted} refuted, {unknown} unknown");
    println!("{counts}");
    assert!(
        proved >= 30 && refuted >= 30 && unknown * 10 < proved + refuted,
        "{counts}"
    );
}
