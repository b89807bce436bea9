//! Random roles and components. Whenever there is a mediator, it is played against both, which are
//! interpreted from the trees that their text was written from.

use std::collections::{HashMap, VecDeque};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sessc_ir::mediator::{Side, Sides};

use super::plans::http;
use super::support::*;

#[derive(Clone, Debug)]
struct Letter {
    label: String,
    peer: &'static str,
    /// From the role's point of view.
    is_send: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Message(Letter),
    /// Each branch opens with a message, and all of those go one way.
    Choice(Vec<Step>, Vec<Step>),
    /// As a choice whose first branch leads back to it.
    Loop(Vec<Step>, Vec<Step>),
}

struct Generator {
    rng: TestRng,
    labels: usize,
    declarations: Vec<String>,
    /// The component makes only changes that a mediator can always make up for.
    is_tame: bool,
}

impl Generator {
    fn letter(&mut self, peer: &'static str, is_send: bool) -> Letter {
        self.labels += 1;
        Letter {
            label: format!("m{}", self.labels),
            peer,
            is_send,
        }
    }

    /// Only `S` has a part in choices, so every protocol can be implemented.
    fn steps(&mut self, depth: usize) -> Vec<Step> {
        let step = |this: &mut Self| {
            let is_send = this.rng.random_bool(0.6);
            if depth < 2 && this.rng.random_bool(0.25) {
                let [one, other] = [(); 2].map(|()| {
                    [
                        vec![Step::Message(this.letter("S", is_send))],
                        this.steps(depth + 1),
                    ]
                    .concat()
                });
                return if this.rng.random() {
                    Step::Choice(one, other)
                } else {
                    Step::Loop(one, other)
                };
            }
            let peer = if depth == 0 && this.rng.random_bool(0.3) {
                "T"
            } else {
                "S"
            };
            Step::Message(this.letter(peer, is_send))
        };
        let count = self.rng.random_range(if depth == 0 { 2..6 } else { 0..3 });
        (0..count).map(|_| step(self)).collect()
    }

    fn declare(&mut self, statement: String) {
        if self.is_tame || self.rng.random_bool(0.9) {
            self.declarations.push(statement);
        }
    }

    /// A component's version of some steps. The first `fixed` stay where they are.
    fn vary(&mut self, steps: &[Step], fixed: usize) -> Vec<Step> {
        let mut varied = steps[..fixed].to_vec();
        for step in &steps[fixed..] {
            if self.rng.random_bool(0.12) {
                let is_send = self.rng.random();
                let extra = self.letter("S", is_send);
                self.make_up_for(&extra, is_send);
                varied.push(Step::Message(extra));
            }
            match step {
                Step::Message(missing) if self.rng.random_bool(0.12) => {
                    self.make_up_for(missing, !missing.is_send)
                }
                Step::Message(_) => varied.push(step.clone()),
                Step::Choice(one, other) => {
                    varied.push(Step::Choice(self.vary(one, 1), self.vary(other, 1)))
                }
                Step::Loop(one, other) => {
                    varied.push(Step::Loop(self.vary(one, 1), self.vary(other, 1)))
                }
            }
            let last = varied.len().saturating_sub(1);
            if let [.., before, Step::Message(moved)] = &varied[fixed..]
                && (!self.is_tame
                    || matches!(before, Step::Message(it) if moved.is_send || !it.is_send))
                && self.rng.random_bool(0.25)
            {
                self.declare(format!("reorder {};", moved.label));
                varied.swap(last - 1, last);
            }
        }
        varied
    }

    fn make_up_for(&mut self, Letter { label, .. }: &Letter, is_dropped: bool) {
        self.declare(if is_dropped {
            format!("drop {label};")
        } else {
            format!("insert {label}(n = 0);")
        });
    }
}

fn write(steps: &[Step], is_local: bool) -> String {
    let step = |step: &Step| match step {
        Step::Message(Letter {
            label,
            peer,
            is_send,
        }) => match (is_local, is_send) {
            (true, true) => format!("{label}(n: int) to {peer}; "),
            (true, false) => format!("{label}(n: int) from {peer}; "),
            (false, true) => format!("{label}(n: int) from C to {peer}; "),
            (false, false) => format!("{label}(n: int) from {peer} to C; "),
        },
        Step::Choice(one, other) | Step::Loop(one, other) => {
            let chooser = if matches!(&one[0], Step::Message(it) if it.is_send) {
                "C"
            } else {
                "S"
            };
            let (one, other) = (write(one, is_local), write(other, is_local));
            match step {
                Step::Choice(..) => format!("choice at {chooser} {{ {one} }} or {{ {other} }} "),
                _ => format!(
                    "rec L {{ choice at {chooser} {{ {one} continue L; }} or {{ {other} }} }} "
                ),
            }
        }
    };
    steps.iter().map(step).collect()
}

fn letters(steps: &[Step]) -> Vec<Letter> {
    let inside = |step: &Step| match step {
        Step::Message(letter) => vec![letter.clone()],
        Step::Choice(one, other) | Step::Loop(one, other) => {
            [letters(one), letters(other)].concat()
        }
    };
    steps.iter().flat_map(inside).collect()
}

/// Each message that can come first, with what is left after it.
fn options(steps: &[Step]) -> Vec<(Letter, Vec<Step>)> {
    let then = |branch: &[Step], rest: &[Step]| options(&[branch, rest].concat());
    match steps {
        [] => Vec::new(),
        [Step::Message(letter), rest @ ..] => vec![(letter.clone(), rest.to_vec())],
        [Step::Choice(one, other), rest @ ..] => [then(one, rest), then(other, rest)].concat(),
        [Step::Loop(one, other), rest @ ..] => [then(one, steps), then(other, rest)].concat(),
    }
}

/// Lets the two sides and the mediator move in a random order until none can.
fn play(mut session: Session, mut left: Sides<Vec<Step>>, source: &str, rng: &mut TestRng) {
    let has_calls = source.contains("speaks");
    let mut open_call: Option<String> = None;
    let mut in_flight: HashMap<String, VecDeque<usize>> = HashMap::new();
    let mut newest_passed: HashMap<(Side, &str), (usize, String)> = HashMap::new();
    let declares = |verb: &str, label: &str| {
        [";", "("]
            .iter()
            .any(|end| source.contains(&format!("{verb} {label}{end}")))
    };
    for serial in 1..5_000 {
        let mut sayable = Vec::new();
        for side in Side::BOTH
            .into_iter()
            .filter(|side| *side == Side::Network || open_call.is_none())
        {
            let own = options(&left[side])
                .into_iter()
                .filter(|(it, _)| it.is_send == (side == Side::Component));
            sayable.extend(own.map(|option| (side, option)));
        }
        let action = (sayable.is_empty() || rng.random_bool(0.7))
            .then(|| session.step())
            .flatten();
        let Some(action) = action else {
            if sayable.is_empty() {
                assert!(
                    left.component.is_empty() && left.network.is_empty() && open_call.is_none(),
                    "stuck: {source}"
                );
                assert!(session.may_end(), "{source}");
                in_flight.retain(|label, serials| !serials.is_empty() && !declares("drop", label));
                return assert_eq!(in_flight, HashMap::new(), "lost: {source}");
            }
            let (side, (letter, rest)) = sayable.swap_remove(rng.random_range(0..sayable.len()));
            session
                .accept(side, &format!("{} {{\"n\":{serial}}}", letter.label))
                .unwrap();
            left[side] = rest;
            in_flight
                .entry(letter.label.clone())
                .or_default()
                .push_back(serial);
            if has_calls && side == Side::Component {
                open_call = Some(letter.label);
            }
            continue;
        };
        let words: Vec<&str> = action.split(' ').collect();
        let (verb, label) = (words[0], words[1]);
        if verb == "answer" {
            assert_eq!(open_call.take().as_deref(), Some(label), "{source}");
            assert!(
                in_flight[label].is_empty() || declares("answer", label),
                "{source}"
            );
            continue;
        }
        let side = if verb == "forward" {
            Side::Network
        } else {
            Side::Component
        };
        assert!(
            side == Side::Network || open_call.is_none(),
            "{action} to a caller that waits: {source}"
        );
        let taken = options(&left[side])
            .into_iter()
            .find(|(it, _)| it.label == label);
        let (letter, rest) = taken.unwrap_or_else(|| panic!("{action} is out of turn: {source}"));
        left[side] = rest;
        let value: usize = words[2]
            .trim_matches(|c: char| !c.is_ascii_digit())
            .parse()
            .unwrap();
        if value == 0 {
            assert!(declares("insert", label), "{source}");
            continue;
        }
        assert_eq!(
            in_flight.get_mut(label).unwrap().pop_front(),
            Some(value),
            "{source}"
        );
        let newest = newest_passed.entry((side, letter.peer)).or_default();
        assert!(
            newest.0 < value || declares("reorder", label) || declares("reorder", &newest.1),
            "{source}"
        );
        *newest = newest.clone().max((value, letter.label));
    }
    panic!("no end: {source}");
}

#[test]
fn a_mediator_conforms_to_the_role_and_never_deadlocks() {
    let (mut planned, mut refused) = (0, 0);
    for seed in 0..250 {
        let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let is_tame = seed % 2 == 0;
        let mut make = Generator {
            rng,
            labels: 0,
            declarations: Vec::new(),
            is_tame,
        };
        let network = make.steps(0);
        let component = make.vary(&network, 0);
        let mut wire = String::new();
        let sent: Vec<_> = letters(&component)
            .into_iter()
            .filter(|it| it.is_send)
            .collect();
        if !sent.is_empty() && make.rng.random() {
            make.declarations.push("speaks W;".to_owned());
            sent.iter()
                .for_each(|it| make.declare(format!("answer {};", it.label)));
            let labels: Vec<_> = letters(&component).into_iter().map(|it| it.label).collect();
            wire = http("W", &labels.join(" "), "");
        }
        let own = format!(
            "local protocol {{ {} }} {}",
            write(&component, true),
            make.declarations.join(" ")
        );
        let source = system(&write(&network, false), &own) + &wire;
        let checked = check(&source);
        if let Some(error) = checked.diagnostics.iter().find(|it| it.is_error()) {
            assert!(
                !is_tame && error.code.id == "E0814",
                "{source}\n{}",
                shown(&checked)
            );
            refused += 1;
            continue;
        }
        let ir = ir_of(&checked);
        if ir
            .component
            .as_ref()
            .is_some_and(|it| it.mediator.plan.is_some())
        {
            planned += 1;
            for _ in 0..12 {
                let sides = Sides {
                    component: component.clone(),
                    network: network.clone(),
                };
                play(Session::new(ir.clone()), sides, &source, &mut make.rng);
            }
        }
    }
    assert!(
        planned > 100 && refused > 15,
        "{planned} planned, {refused} refused"
    );
}
