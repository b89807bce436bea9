use serde_json::json;
use sessc_ir::session::Phase;

use super::play::{Play, bind, protocol};

fn tokens(play: &Play) -> [String; 2] {
    ["r1", "r2"].map(|token| play.would("book", json!({"token": token})))
}

#[test]
fn the_reply_to_a_retry_replaces_the_earlier_one() {
    for [first, second] in [[2, 3], [0, 0]] {
        let mut play = Play::offered();
        play.passes(first, "select", json!({"flight": "X1"}));
        play.passes(first, "providerRef", json!({"ref": "r1"}));
        assert_eq!(
            play.would("select", json!({"flight": "X2"})),
            "order Customer"
        );
        play.passes(second, "select", json!({"flight": "X1"}));
        play.passes(second, "providerRef", json!({"ref": "r2"}));
        assert_eq!(tokens(&play), ["refinement Customer", "pass"]);
    }
}

#[test]
fn a_request_and_its_reply_need_not_both_be_numbered() {
    let numberings = |call| [[call, call], [call, 0], [0, call], [0, 0]];
    for [request, reply] in numberings(2) {
        for [retry, second_reply] in numberings(3) {
            let mut play = Play::offered();
            let unasked = |play: &Play| {
                let mut play = play.clone();
                play.send(0, "providerRef", json!({"ref": "r3"}))
            };
            play.passes(request, "select", json!({"flight": "X1"}));
            play.passes(reply, "providerRef", json!({"ref": "r1"}));
            assert_eq!(unasked(&play), "order Agent");
            play.passes(retry, "select", json!({"flight": "X1"}));
            play.passes(second_reply, "providerRef", json!({"ref": "r2"}));
            assert_eq!(unasked(&play), "order Agent");
            assert_eq!(tokens(&play), ["refinement Customer", "pass"]);
        }
    }
}

#[test]
fn a_failed_retry_leaves_the_earlier_attempt_in_place() {
    for fail in [Play::undo, Play::lose] {
        let mut play = Play::offered();
        play.passes(2, "select", json!({"flight": "X1"}));
        play.passes(2, "providerRef", json!({"ref": "r1"}));
        play.passes(3, "select", json!({"flight": "X1"}));
        fail(&mut play, 3);
        assert_eq!(tokens(&play), ["pass", "refinement Customer"]);
        assert_eq!(
            play.would("select", json!({"flight": "X2"})),
            "order Customer"
        );
    }
}

#[test]
fn a_caller_may_act_on_either_of_two_overlapping_attempts() {
    let mut play = Play::offered();
    play.passes(2, "select", json!({"flight": "X1"}));
    play.passes(3, "select", json!({"flight": "X1"}));
    play.passes(3, "providerRef", json!({"ref": "r2"}));
    play.passes(2, "providerRef", json!({"ref": "r1"}));
    assert_eq!(tokens(&play), ["pass", "pass"]);
}

#[test]
fn a_retry_passes_after_the_end_only_if_it_repeats_the_last_request_to_its_callee() {
    let mut play = Play::offered();
    play.passes(2, "select", json!({"flight": "X1"}));
    play.passes(2, "providerRef", json!({"ref": "r1"}));
    play.passes(3, "book", json!({"token": "r1"}));
    play.passes(3, "ok", json!({}));
    let search = json!({"origin": "A", "destination": "B"});
    assert_eq!(play.would("search", search), "order Customer");
    play.passes(4, "select", json!({"flight": "X1"}));
    play.passes(4, "providerRef", json!({"ref": "r2"}));
    assert_eq!(play.phase(), Phase::Ended);
}

fn ledger(traits: &str) -> Play {
    let body = "var asked: int = 0; var paid: int = 0; rec X { choice at A {
        pay(n: int) from A to B set asked = asked + n;
        paid_out(m: int) from B to A where paid + m <= asked set paid = paid + m;
        continue X;
    } or { close(a: int, p: int) from A to B where a == asked && p == paid; } }";
    Play::new(bind(protocol(body, "A"), "pay", traits, &["paid_out"]))
}

#[test]
fn the_sets_of_a_keyed_retry_and_of_its_reply_count_once() {
    let mut play = ledger("");
    for (call, key, paid) in [(1, 7, 10), (2, 8, 10), (3, 7, 9)] {
        play.keyed(key).passes(call, "pay", json!({"n": 10}));
        play.passes(call, "paid_out", json!({"m": paid}));
    }
    assert_eq!(play.would("close", json!({"a": 20, "p": 19})), "pass");
    assert_eq!(
        play.would("close", json!({"a": 30, "p": 29})),
        "refinement A"
    );
    play.keyed(7).passes(4, "pay", json!({"n": 10}));
    assert_eq!(play.send(4, "paid_out", json!({"m": 11})), "refinement B");
}

#[test]
fn a_retry_key_with_another_payload_is_a_new_message() {
    let mut play = ledger("");
    for (call, n) in [(1, 10), (2, 5)] {
        play.keyed(7).passes(call, "pay", json!({"n": n}));
        play.passes(call, "paid_out", json!({"m": n}));
    }
    assert_eq!(play.would("close", json!({"a": 15, "p": 15})), "pass");
}

#[test]
fn a_retry_is_recognised_long_after_its_request() {
    let mut play = ledger("");
    for call in (1..=500).chain([1]) {
        play.keyed(call).passes(call, "pay", json!({"n": 1}));
        play.passes(call, "paid_out", json!({"m": 1}));
    }
    assert_eq!(play.would("close", json!({"a": 500, "p": 500})), "pass");
}

#[test]
fn a_poller_may_count_all_of_its_repeats_or_none() {
    let mut play = ledger("idempotent");
    for call in 1..=60 {
        play.passes(call, "pay", json!({"n": 1}));
        play.passes(call, "paid_out", json!({"m": 1}));
    }
    let verdicts = [1, 60, 61].map(|n| play.would("close", json!({"a": n, "p": n})));
    assert_eq!(verdicts, ["pass", "pass", "refinement A"]);
}
