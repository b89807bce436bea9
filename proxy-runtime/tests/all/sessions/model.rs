//! Random calls and failures, against a model that spells out every possibility at once.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::play::{Play, protocol};

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::with_cases(500)
    }
}

thread_local! {
    static TILL: Play = Play::new(protocol(
        "var n: int = 0; rec X { choice at A {
           add(k: int) from A to B where n + k <= 6 set n = n + k; continue X;
         } or { is(k: int) from A to B where n == k; continue X;
         } or { lock() from A to B; unlock() from A to B set n = 0; continue X; } }",
        "A",
    ));
    static POT: Play = Play::new(protocol(
        "var n: int = 0; many { add(k: int) from A to B set n = n + k; }
         is(k: int) from A to B where n == k;",
        "A",
    ));
}

fn till(label: &str, k: i64, (locked, n): (bool, i64)) -> Option<(bool, i64)> {
    match (label, locked) {
        ("add", false) if n + k <= 6 => Some((false, n + k)),
        ("is", false) if n == k => Some((false, n)),
        ("lock", false) => Some((true, n)),
        ("unlock", true) => Some((false, 0)),
        _ => None,
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn calls_in_turn_keep_exactly_the_possibilities_of_the_model(
        calls in prop::collection::vec((0..4usize, 0..4i64, 0..4u8), 0..16),
    ) {
        let mut play = TILL.with(Play::clone);
        let mut model = BTreeSet::from([(false, 0)]);
        let mut lost = 0;
        for (call, (label, k, ending)) in (1..).zip(calls) {
            let label = ["add", "is", "lock", "unlock"][label];
            let allowing: BTreeSet<_> = model.iter().copied().filter(|s| till(label, k, *s).is_some()).collect();
            let verdict = play.send(call, label, json!({"k": k}));
            prop_assert_eq!(verdict == "pass", !allowing.is_empty(), "{} {}: {}", label, k, verdict);
            if allowing.is_empty() {
                continue;
            }
            let after = allowing.iter().filter_map(|state| till(label, k, *state));
            model = match ending {
                0 => { play.undo(call); model }
                1 if lost < 6 => { lost += 1; play.lose(call); after.chain(model).collect() }
                _ => { play.acknowledge(call); after.collect() }
            };
        }
    }

    #[test]
    fn overlapping_calls_add_up_to_exactly_the_possible_totals(
        calls in prop::collection::vec((1..9i64, 0..3u8, any::<u8>()), 0..7),
    ) {
        let mut play = POT.with(Play::clone);
        let mut open: Vec<_> = (1..).zip(calls).collect();
        for (call, (k, ..)) in &open {
            play.passes(*call, "add", json!({"k": k}));
        }
        open.sort_by_key(|(_, (.., order))| *order);
        let mut totals = BTreeSet::from([0]);
        for (call, (k, ending, _)) in open {
            let added: BTreeSet<_> = totals.iter().map(|total| total + k).collect();
            match ending {
                0 => play.undo(call),
                1 => { play.lose(call); totals.extend(added) }
                _ => { play.acknowledge(call); totals = added }
            }
        }
        for k in 0..50 {
            prop_assert_eq!(play.would("is", json!({"k": k})) == "pass", totals.contains(&k), "{}", k);
        }
    }
}
