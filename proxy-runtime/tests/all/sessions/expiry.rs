use serde_json::json;
use sessc_ir::session::Phase;

use super::play::{NONE, Play, bind, protocol};

const LEASE: &str = "
    grant(ttl: duration) from B to A expires after ttl;
    anytime { ask() from A to B; }
    many {
      choice at A { put() from A to B; }
      or { renew() from A to B; renewed(more: duration) from B to A expires after more; }
    }
    revoke() from A to B;
    revoked() from B to A;";

fn granted(role: &str) -> Play {
    let ir = bind(protocol(LEASE, role), "revoke", "", &["revoked"]);
    let mut play = Play::new(bind(ir, "renew", "", &["renewed"]));
    play.at(5.0).passes(0, "grant", json!({"ttl": "10s"}));
    play
}

#[test]
fn a_session_ends_quietly_and_later_messages_blame_their_sender() {
    for (role, end) in [("A", 15.0), ("B", 16.0)] {
        let mut play = granted(role);
        assert_eq!(play.at(end - 0.001).would("put", json!({})), "pass");
        assert_eq!(play.phase(), Phase::Open);
        assert_eq!(play.at(end).would("put", json!({})), "timing A");
        assert_eq!(play.would("revoke", json!({})), "timing A");
        assert_eq!(play.would("ask", json!({})), "pass");
        assert_eq!(play.at(17.0).phase(), Phase::Ended);
        assert_eq!(play.records(), NONE);
    }
}

#[test]
fn a_run_renews_the_whole_session_even_if_it_finishes_late() {
    let mut play = granted("A");
    play.at(14.0).passes(1, "renew", json!({}));
    play.at(20.0).passes(1, "renewed", json!({"more": "3s"}));
    assert_eq!(play.at(22.9).would("put", json!({})), "pass");
    assert_eq!(play.at(23.0).would("put", json!({})), "timing A");
}

#[test]
fn a_call_that_began_in_time_is_answered() {
    let mut play = granted("A");
    play.at(14.0).passes(1, "revoke", json!({}));
    play.at(60.0).passes(1, "revoked", json!({}));
    assert_eq!(play.session.expiry(&play.ir.monitor), None);
}

#[test]
fn a_renewal_that_is_undone_does_not_count_and_one_in_doubt_does() {
    let body = "open() from A to B expires after 10s;
                many { use() from A to B expires after 10s; }";
    let mut play = Play::new(bind(protocol(body, "A"), "use", "", &[]));
    play.passes(0, "open", json!({}));
    play.at(8.0).passes(1, "use", json!({}));
    let mut lost = play.clone();
    play.undo(1);
    assert_eq!(play.at(12.0).would("use", json!({})), "timing A");
    lost.lose(1);
    assert_eq!(lost.at(12.0).would("use", json!({})), "pass");
}

#[test]
fn only_a_deadline_before_the_expiry_is_reported() {
    for (bound, records) in [("5s", vec!["timing A"]), ("15s", vec![])] {
        let body = format!("a() from B to A expires after 10s; b() from A to B within {bound};");
        let mut play = Play::new(protocol(&body, "A"));
        play.passes(0, "a", json!({}));
        assert_eq!(play.at(99.0).records(), records);
    }
}

#[test]
fn parallel_blocks_expire_too() {
    let body =
        "a() from B to A expires after 10s; par { b() from A to B; } and { c() from A to B; }";
    let mut play = Play::new(protocol(body, "A"));
    play.passes(0, "a", json!({}));
    play.at(9.0).passes(0, "b", json!({}));
    assert_eq!(play.at(12.0).would("c", json!({})), "timing A");
    assert_eq!(play.phase(), Phase::Ended);
}

#[test]
fn an_expiry_that_passed_while_the_proxy_was_down_binds_nobody() {
    let mut play = granted("A");
    play.down_until(20.0);
    assert_eq!(play.would("put", json!({})), "pass");
}

#[test]
fn every_role_that_is_told_sees_the_end() {
    let body = "a() from A to B, C expires after 10s; b() from B to C;";
    let mut play = Play::new(protocol(body, "C"));
    play.passes(0, "a", json!({}));
    assert_eq!(play.at(12.0).phase(), Phase::Ended);
}

#[test]
fn the_clause_that_is_written_first_stands_for_the_expiry() {
    let body = "a() from A to B; b() from B to A expires after 1s; c() from A to B;
                anytime { d() from A to B expires after 2s; }";
    let states = protocol(body, "A").monitor.states;
    let expiry = states.iter().find_map(|state| state.expiry.as_ref());
    assert_eq!(expiry.unwrap().clause.source, "travel.scr:3");
}
