use serde_json::json;
use sessc_ir::session::Phase;

use super::play::{NONE, Play, bind, protocol};

fn referred() -> Play {
    let mut play = Play::offered();
    play.passes(2, "select", json!({"flight": "X1"}));
    play.passes(2, "providerRef", json!({"ref": "r1"}));
    play
}

#[test]
fn a_refused_message_leaves_the_session_for_a_corrected_one() {
    let mut play = referred();
    assert_eq!(
        play.send(3, "book", json!({"token": "forged"})),
        "refinement Customer"
    );
    play.passes(4, "book", json!({"token": "r1"}));
    assert_eq!(play.would("book", json!({"token": "r1"})), "order Customer");
    play.passes(4, "ok", json!({}));
    assert_eq!(play.phase(), Phase::Ended);
    assert_eq!(play.would("book", json!({"token": "r1"})), "order Customer");
}

#[test]
fn a_definite_failure_restores_the_values_that_the_request_had_used_up() {
    let mut play = referred();
    play.passes(3, "book", json!({"token": "r1"}));
    play.undo(3);
    assert_eq!(
        play.would("book", json!({"token": "forged"})),
        "refinement Customer"
    );
    play.passes(4, "book", json!({"token": "r1"}));
}

#[test]
fn a_lost_request_bound_once_counts_as_happened() {
    let mut play = referred();
    play.passes(3, "book", json!({"token": "r1"}));
    play.lose(3);
    assert_eq!(play.would("book", json!({"token": "r1"})), "order Customer");
}

#[test]
fn a_lost_request_may_not_have_happened() {
    let mut play = Play::offered();
    play.passes(2, "select", json!({"flight": "X1"}));
    play.lose(2);
    assert_eq!(play.would("book", json!({})), "order Customer");
    assert_eq!(
        play.would("select", json!({"flight": "X9"})),
        "refinement Customer"
    );
    play.passes(3, "select", json!({"flight": "X2"}));
}

#[test]
fn a_caller_who_resends_a_lost_request_may_learn_that_it_had_arrived() {
    let mut play = Play::new(protocol("create() from A to B; fill() from A to B;", "A"));
    for call in 1..=300 {
        play.passes(call, "create", json!({}));
        play.lose(call);
    }
    play.passes(301, "create", json!({}));
    assert_eq!(play.would("create", json!({})), "order A");
    play.undo(301);
    play.passes(302, "fill", json!({}));
    play.acknowledge(302);
    assert_eq!(play.would("create", json!({})), "order A");
}

#[test]
fn a_refused_reply_is_an_indefinite_failure() {
    let ir = protocol(
        "ask() from A to B; tell(n: int) from B to A where n > 0;",
        "A",
    );
    let mut play = Play::new(bind(ir, "ask", "", &["tell"]));
    play.passes(1, "ask", json!({}));
    assert_eq!(play.send(1, "tell", json!({"n": 0})), "refinement B");
    play.passes(2, "ask", json!({}));
    play.passes(2, "tell", json!({"n": 1}));
    assert_eq!(play.phase(), Phase::Ended);
}

#[test]
fn a_caller_that_did_not_wait_may_resend_the_undone_request_or_both() {
    let mut play = Play::new(protocol(
        "a() from A to B; b() from A to B; c() from A to B;",
        "A",
    ));
    play.passes(1, "a", json!({}));
    play.passes(2, "b", json!({}));
    play.acknowledge(2);
    play.undo(1);
    assert_eq!(play.would("c", json!({})), "order A");
    play.passes(3, "a", json!({}));
    assert_eq!(play.would("c", json!({})), "pass");
    assert_eq!(play.would("b", json!({})), "pass");
}

#[test]
fn what_a_server_did_for_a_failed_call_goes_with_it() {
    let body = "ask() from A to B; look() from B to C; found() from C to B; tell() from B to A;";
    let ir = bind(
        bind(protocol(body, "B"), "ask", "", &["tell"]),
        "look",
        "",
        &["found"],
    );
    for fail in [Play::undo, Play::lose] {
        let mut play = Play::new(ir.clone());
        play.passes(1, "ask", json!({}));
        play.passes(2, "look", json!({}));
        fail(&mut play, 1);
        play.passes(3, "ask", json!({}));
        play.passes(2, "found", json!({}));
        assert_eq!(play.clone().bare(3, "tell"), "order B");
        play.passes(4, "look", json!({}));
        play.passes(4, "found", json!({}));
        play.passes(3, "tell", json!({}));
        assert_eq!(play.records(), NONE);
    }
}

#[test]
fn possibilities_that_an_open_call_has_merged_part_again_when_it_is_undone() {
    let body = "var n: int = 0; rec X { choice at A {
        add() from A to B set n = n + 1; continue X;
    } or { below(m: int) from A to B where n < m; continue X;
    } or { stop(m: int) from A to B where m == n || m < 0; } }";
    let mut play = Play::new(protocol(body, "A"));
    for call in [1, 2] {
        play.passes(call, "add", json!({}));
        play.lose(call);
    }
    play.passes(3, "below", json!({"m": 2}));
    play.acknowledge(3);
    play.passes(4, "stop", json!({"m": -1}));
    play.undo(4);
    let verdicts = [0, 1, 2].map(|m| play.would("stop", json!({"m": m})));
    assert_eq!(verdicts, ["pass", "pass", "refinement A"]);
}

#[test]
fn observe_gives_one_record_for_one_fault() {
    let mut play = referred().observing();
    play.passes(3, "book", json!({"token": "forged"}));
    play.passes(3, "ok", json!({}));
    assert_eq!(play.records(), ["refinement Customer"]);
    assert_eq!(play.phase(), Phase::Ended);

    let mut play = Play::offered().observing();
    play.passes(2, "book", json!({}));
    assert_eq!(play.bare(2, "ok"), "unchecked");
    assert_eq!(play.records(), ["order Customer"]);
}

#[test]
fn a_full_collection_is_a_limit_and_not_a_violation() {
    let body = "var seen: map<int, bool> = {} limit 2;
        rec X { put(k: int) from A to B where size(seen) >= 0 set seen[k] = true; continue X; }";
    let mut play = Play::new(protocol(body, "A"));
    let verdicts = [1, 2, 1, 3].map(|k| play.send(0, "put", json!({"k": k})));
    assert_eq!(verdicts, ["pass", "pass", "pass", "limit collection"]);
    assert_eq!(
        play.observing().send(0, "put", json!({"k": 3})),
        "unchecked"
    );
}
