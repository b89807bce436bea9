use serde_json::json;
use sessc_ir::session::{MAX_HELD, Phase};

use super::play::{NONE, Play, protocol};

fn collector() -> Play {
    let body =
        "one(n: int) from A to B reset t; two(m: int) from C to B where m > 0; done() from B to A;";
    Play::new(protocol(body, "B"))
}

#[test]
fn a_message_that_overtakes_another_peers_waits_for_its_turn() {
    let mut play = collector();
    assert_eq!(play.send(1, "two", json!({"m": 1})), "held");
    assert_eq!(play.at(3600.0).released(), NONE);
    play.passes(2, "one", json!({}));
    assert_eq!(play.released(), ["1 pass"]);
    play.passes(3, "done", json!({}));
}

#[test]
fn a_held_message_is_guarded_at_its_release() {
    let mut play = collector();
    assert_eq!(play.send(1, "two", json!({"m": 0})), "held");
    play.passes(2, "one", json!({}));
    assert_eq!(play.released(), ["1 refinement C"]);
    play.passes(3, "two", json!({"m": 1}));
}

#[test]
fn a_held_message_is_timed_at_its_arrival() {
    let body = "go() from B to C reset t; one() from A to B; two() from C to B when t <= 5s;";
    let mut play = Play::new(protocol(body, "B"));
    play.passes(0, "go", json!({}));
    assert_eq!(play.at(1.0).bare(1, "two"), "held");
    play.at(60.0).passes(2, "one", json!({}));
    assert_eq!(play.released(), ["1 pass"]);
    assert_eq!(play.records(), NONE);
}

#[test]
fn a_cancelled_message_is_discarded() {
    let mut play = collector();
    assert_eq!(play.send(1, "two", json!({"m": 1})), "held");
    play.lose(1);
    play.passes(2, "one", json!({}));
    assert_eq!(play.released(), NONE);
    assert_eq!(play.bare(3, "done"), "order B");
}

#[test]
fn the_queue_of_one_sender_is_bounded() {
    let mut play = collector();
    for call in 1..=MAX_HELD as u64 {
        assert_eq!(play.send(call, "two", json!({"m": 1})), "held");
    }
    assert_eq!(play.would("two", json!({"m": 1})), "limit held");
    assert_eq!(play.would("one", json!({})), "pass");
}

#[test]
fn a_message_that_may_have_overtaken_its_own_senders_waits_for_the_tolerance() {
    let body = "one() from A to B; two() from A to B; ok() from B to A; three() from A to B;";
    let mut play = Play::new(protocol(body, "B"));
    assert_eq!(play.bare(9, "three"), "order A");
    assert_eq!(play.bare(1, "two"), "held");
    let mut in_time = play.clone();
    in_time.at(1.0).passes(2, "one", json!({}));
    assert_eq!(in_time.released(), ["1 pass"]);
    assert_eq!(play.at(1.001).released(), ["1 order A"]);
    assert_eq!(Play::new(protocol(body, "A")).bare(1, "two"), "order A");
}

#[test]
fn a_message_whose_turn_it_is_is_judged_at_once() {
    let body = "rec X { add(n: int) from A to B where n > 0; continue X; }";
    assert_eq!(
        Play::new(protocol(body, "B")).bare(1, "add"),
        "refinement A"
    );
}

#[test]
fn a_message_waits_for_its_own_run_although_another_objects() {
    let body = "many { ask(id: int) from A to B; yes() from B to A; done(of: int) from B to A where of == id; }
        stop() from A to B;";
    let mut play = Play::new(protocol(body, "A"));
    play.passes(1, "ask", json!({"id": 1}));
    play.passes(1, "yes", json!({}));
    play.passes(2, "ask", json!({"id": 2}));
    assert_eq!(play.send(3, "done", json!({"of": 2})), "held");
    play.passes(2, "yes", json!({}));
    assert_eq!(play.released(), ["3 pass"]);
}

#[test]
fn observe_lets_an_early_message_go_and_judges_it_in_its_turn() {
    let mut play = collector().observing();
    play.passes(1, "two", json!({"m": 0}));
    play.acknowledge(1);
    assert_eq!(play.records(), NONE);
    play.passes(2, "one", json!({}));
    assert_eq!(play.records(), ["refinement C"]);
    play.acknowledge(2);
    play.passes(0, "done", json!({}));
    assert_eq!(play.phase(), Phase::Ended);
}
