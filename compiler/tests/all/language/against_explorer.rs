//! Verdicts, machines and tables on random protocols, against a search of every interleaving.

use std::collections::{BTreeMap, BTreeSet};

use proptest::test_runner::{RngAlgorithm, TestRng};
use sessc_compiler::{Checked, views};
use sessc_ir::monitor::{MessageId, Monitor, RoleId};

use super::explorer::{Configuration, explore};
use super::naive::{Automaton, Letter, Sample};
use super::support::{check, errors, rendered};

const SAMPLES: usize = 2_000;
/// Events to explore in a protocol that loops. One that does not is explored in full.
const LOOP_DEPTH: usize = 11;

fn samples(seed: u8) -> impl Iterator<Item = (Sample, Checked)> {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    (0..SAMPLES)
        .map(move |_| Sample::random(&mut rng))
        .map(|sample| {
            let checked = check(&sample.text);
            (sample, checked)
        })
}

fn naive_machines(sample: &Sample) -> Vec<Automaton> {
    (0..sample.roles)
        .map(|role| sample.observed(|(from, to, _)| from == role || to == role))
        .collect()
}

fn depth(sample: &Sample) -> usize {
    if sample.has_loop {
        LOOP_DEPTH
    } else {
        usize::MAX
    }
}

fn goes_wrong(whole: &Automaton, machines: &[Automaton], at: &Configuration) -> bool {
    let has_ended = || {
        let all_final = machines
            .iter()
            .zip(&at.states)
            .all(|(machine, state)| machine.is_final[*state]);
        all_final && at.queues.is_empty() && whole.allows(&at.events, true)
    };
    !whole.allows(&at.events, false) || (at.can_rest(machines) && !has_ended())
}

#[test]
fn a_protocol_is_accepted_exactly_when_its_machines_never_go_wrong() {
    let mut verdicts: BTreeMap<&str, usize> = BTreeMap::new();
    for (sample, checked) in samples(1) {
        let (whole, machines) = (sample.observed(|_| true), naive_machines(&sample));
        let context = || format!("{}\n{}", sample.text, rendered(&checked));
        let verdict = errors(&checked).first().copied().unwrap_or("accepted");
        *verdicts.entry(verdict).or_default() += 1;
        let has_two_senders = whole
            .moves
            .iter()
            .any(|moves| BTreeSet::from_iter(moves.keys().map(|letter| letter.0)).len() > 1);
        assert_eq!(verdict == "E0301", has_two_senders, "{}", context());
        if has_two_senders {
            continue;
        }
        // A step of the run that was shown is at most a send and a receive. Stopping too soon
        // shows only once the other roles have done all that they can.
        let shown = checked
            .diagnostics
            .iter()
            .filter(|found| found.is_error())
            .map(|error| {
                if error.run.iter().any(|step| step.contains("stops")) {
                    2 * error.run.len() + 16
                } else {
                    2 * error.run.len()
                }
            });
        let mut all = explore(&machines, shown.min().unwrap_or(depth(&sample)));
        assert_eq!(
            all.any(|at| goes_wrong(&whole, &machines, &at)),
            checked.has_errors(),
            "{}",
            context()
        );
    }
    for verdict in ["accepted", "E0301", "E0302", "E0303", "E0304"] {
        assert!(
            verdicts.get(verdict) >= Some(&5),
            "too few samples are {verdict}: {verdicts:?}"
        );
    }
}

fn number(name: &serde_json::Value) -> usize {
    name.as_str().unwrap()[1..].parse().unwrap()
}

fn projected(checked: &Checked, role: usize) -> Automaton {
    let json = views::json(checked.protocol().unwrap(), RoleId(role as u32));
    let state = |value: &serde_json::Value| value.as_u64().unwrap() as usize;
    let edges = json["edges"].as_array().unwrap();
    let count = edges
        .iter()
        .map(|edge| state(&edge["to"]))
        .max()
        .unwrap_or(0)
        + 1;
    let finals: Vec<usize> = json["final"]
        .as_array()
        .unwrap()
        .iter()
        .map(state)
        .collect();
    let mut moves = vec![BTreeMap::new(); count];
    for edge in edges {
        let (peer, label) = (number(&edge["peer"]), number(&edge["label"]));
        let letter = if edge["action"] == "send" {
            (role, peer, label)
        } else {
            (peer, role, label)
        };
        assert_eq!(
            moves[state(&edge["from"])].insert(letter, state(&edge["to"])),
            None
        );
    }
    assert_eq!(json["initial"], 0);
    Automaton {
        moves,
        is_final: (0..count).map(|state| finals.contains(&state)).collect(),
    }
}

#[test]
fn projections_are_the_smallest_machines_that_behave_like_the_naive_ones() {
    for (sample, checked) in samples(2).filter(|(_, checked)| !checked.has_errors()) {
        for (role, naive) in naive_machines(&sample).iter().enumerate() {
            let machine = projected(&checked, role);
            assert!(machine.agrees(0, naive, 0), "R{role} in {}", sample.text);
            let mut pairs = (0..machine.moves.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
            assert!(
                !pairs.any(|(a, b)| machine.agrees(a, &machine, b)),
                "R{role} in {}",
                sample.text
            );
        }
    }
}

fn letter(monitor: &Monitor, id: MessageId) -> Letter {
    let message = monitor.message(id).unwrap();
    (
        message.from.index(),
        message.to.index(),
        message.label[1..].parse().unwrap(),
    )
}

#[test]
fn the_tables_list_exactly_the_messages_that_come_early() {
    let mut entries = 0;
    for (sample, checked) in samples(3).filter(|(_, checked)| !checked.has_errors()) {
        let protocol = checked.protocol().unwrap();
        let monitors: Vec<Monitor> = protocol
            .roles()
            .map(|(role, _)| protocol.monitor(role, &checked.sources).unwrap())
            .collect();
        let (mut machines, mut listed) = (Vec::new(), BTreeSet::new());
        for (role, monitor) in monitors.iter().enumerate() {
            let mut machine = Automaton::default();
            for (index, state) in monitor.states.iter().enumerate() {
                machine.moves.push(
                    state
                        .edges
                        .iter()
                        .map(|edge| (letter(monitor, edge.message), edge.to.index()))
                        .collect(),
                );
                listed.extend(
                    state
                        .waiting
                        .iter()
                        .map(|id| (role, index, letter(monitor, *id), true)),
                );
                listed.extend(
                    state
                        .overtaking
                        .iter()
                        .map(|id| (role, index, letter(monitor, *id), false)),
                );
            }
            machines.push(machine);
        }
        let mut seen = BTreeSet::new();
        for at in explore(&machines, depth(&sample)) {
            for (place, queued) in at
                .queues
                .values()
                .flat_map(|queue| queue.iter().enumerate())
            {
                let (role, state) = (queued.1, at.states[queued.1]);
                let is_due = place == 0 && machines[role].moves[state].contains_key(queued);
                seen.extend((!is_due).then_some((role, state, *queued, place == 0)));
            }
        }
        let agree = if sample.has_loop {
            seen.is_subset(&listed)
        } else {
            seen == listed
        };
        assert!(agree, "{}\nseen {seen:?}\nlisted {listed:?}", sample.text);
        entries += seen.len();
    }
    assert!(entries > 1_000, "only {entries} early messages were seen");
}
