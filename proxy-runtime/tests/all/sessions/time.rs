use serde_json::json;

use super::play::{NONE, Play, bind, compile, protocol};

fn searching(role: &str) -> Play {
    let mut play = Play::travel(role);
    play.passes(1, "search", json!({"origin": "A", "destination": "B"}));
    play
}

#[test]
fn a_proxy_holds_its_own_role_to_the_exact_bound_and_gives_a_peer_the_tolerance() {
    for (role, last) in [("Customer", 360.0), ("Agent", 361.0)] {
        let mut play = searching(role);
        play.passes(1, "results", json!({"flights": [{"number": "X1"}]}));
        let select = json!({"flight": "X1"});
        assert_eq!(play.at(last).would("select", select.clone()), "pass");
        assert_eq!(
            play.at(last + 1e-6).would("select", select),
            "timing Customer"
        );
        assert_eq!(play.records(), NONE);
    }
}

#[test]
fn too_early_is_a_violation() {
    let mut play = Play::offered();
    assert_eq!(
        play.at(360.0).would("timeout", json!({})),
        "timing Customer"
    );
    assert_eq!(play.at(360.001).would("timeout", json!({})), "pass");
}

#[test]
fn silence_is_reported_once_and_the_late_message_is_refused() {
    let mut play = searching("Customer");
    assert_eq!(play.at(6.0).records(), NONE);
    assert_eq!(play.at(6.001).records(), ["timing Agent"]);
    assert_eq!(play.at(9.0).bare(1, "results"), "timing Agent");
    assert_eq!(play.at(99.0).records(), NONE);
}

#[test]
fn a_retry_restarts_within() {
    let mut play = searching("Agent");
    play.at(4.0)
        .passes(2, "search", json!({"origin": "A", "destination": "B"}));
    assert_eq!(play.at(9.0).records(), NONE);
    play.clone().passes(2, "results", json!({}));
    assert_eq!(play.at(9.001).records(), ["timing Agent"]);
}

#[test]
fn nobody_is_due_to_answer_a_request_that_may_not_have_happened() {
    let mut play = searching("Customer");
    play.lose(1);
    assert_eq!(play.at(99.0).records(), NONE);
    play.passes(2, "search", json!({"origin": "A", "destination": "B"}));
    play.at(100.0).passes(2, "results", json!({}));
}

#[test]
fn a_deadline_that_passed_while_the_proxy_was_down_blames_nobody() {
    let ir = protocol(
        "a() from A to B reset t; b() from A to B when t <= 10s;",
        "A",
    );
    let mut play = Play::new(ir);
    play.passes(0, "a", json!({}));
    let mut briefly = play.clone();
    play.at(5.0).down_until(20.0);
    play.at(21.0).passes(0, "b", json!({}));
    assert_eq!(play.records(), NONE);
    briefly.at(5.0).down_until(6.0);
    assert_eq!(briefly.at(11.0).records(), ["timing A"]);
}

#[test]
fn a_reply_lost_in_a_restart_blames_nobody() {
    let ir = protocol("ask() from A to B; tell() from B to A within 10s;", "A");
    let mut play = Play::new(bind(ir, "ask", "once", &["tell"]));
    play.passes(1, "ask", json!({}));
    play.down_until(1.0);
    assert_eq!(play.at(99.0).records(), NONE);
    assert_eq!(play.bare(2, "ask"), "order A");
}

#[test]
fn a_bound_can_be_a_value_that_was_received() {
    let body = "grant(ttl: duration) from B to A reset t; renew() from A to B when t <= ttl;";
    let mut play = Play::new(protocol(body, "A"));
    play.passes(0, "grant", json!({"ttl": "2s"}));
    assert_eq!(play.at(2.0).records(), NONE);
    assert_eq!(play.at(2.1).records(), ["timing A"]);
}

/// A's view of two calls to B, with this property. Its deadline is ten seconds.
fn promised(rounds: &str, property: &str) -> Play {
    let text = format!(
        "use responses; global protocol P(role A, role B) {{
          {rounds} fetch() from A to B; item(ref: int) from B to A;
        }}
        assume response R in P: {property} within 10s;"
    );
    let ir = bind(compile(&text, "A"), "ask", "", &["taken"]);
    Play::new(bind(ir, "fetch", "idempotent", &["item"]))
}

const ASK: &str = "ask(id: int) from A to B; taken() from B to A;";

#[test]
fn a_response_that_came_in_time_can_be_fetched_again() {
    for property in ["ask ~> item", "ask ~> item where ref == id"] {
        let mut play = promised(ASK, property);
        for (call, label) in [(1, "ask"), (1, "taken"), (2, "fetch")] {
            play.passes(call, label, json!({}));
        }
        let mut unanswered = play.clone();
        play.passes(2, "item", json!({}));
        play.at(60.0).passes(3, "fetch", json!({}));
        play.passes(3, "item", json!({}));
        assert_eq!(play.records(), NONE);

        unanswered.at(9.0).passes(3, "fetch", json!({}));
        assert_eq!(unanswered.at(12.0).bare(3, "item"), "timing B");
    }
}

#[test]
fn a_retry_restarts_the_deadline_of_its_own_trigger() {
    let rounds = format!("{ASK} {ASK} fetch() from A to B; item(ref: int) from B to A;");
    let mut play = promised(&rounds, "ask ~> item where ref == id");
    play.keyed(7).passes(1, "ask", json!({"id": 1}));
    play.passes(1, "taken", json!({}));
    play.at(5.0).keyed(8).passes(2, "ask", json!({"id": 2}));
    play.passes(2, "taken", json!({}));
    play.at(6.0).keyed(7).passes(3, "ask", json!({"id": 1}));
    play.passes(3, "taken", json!({}));
    play.passes(4, "fetch", json!({}));
    play.at(14.0).passes(4, "item", json!({"ref": 1}));
    assert_eq!(play.records(), NONE);
}

#[test]
fn an_observer_reports_a_missed_response_once() {
    let mut play = promised(ASK, "ask ~> item").observing();
    play.passes(1, "ask", json!({}));
    assert_eq!(play.at(20.0).records(), ["timing B"]);
    for (call, label) in [(1, "taken"), (2, "fetch"), (2, "item")] {
        play.at(21.0).passes(call, label, json!({}));
    }
    assert_eq!(play.records(), NONE);
}
