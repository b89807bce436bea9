//! What monitors make of a property with `within`. The tolerance for a peer is one second.

use super::support::global;
use crate::guards::support::{Monitors, NONE};

#[test]
fn a_deadline_spans_the_messages_in_between() {
    let body = "ask() from A to B; pass() from B to C; tell() from C to A; bye() from A to B;";
    let monitors = Monitors::of(&global(body, ": ask ~> tell within 5s"));
    assert_eq!(monitors.checkers("response R within 5s"), "A");
    assert_eq!(
        monitors.play(&["0 ask", "4 pass", "6 tell", "99 bye"]),
        NONE
    );
    assert_eq!(monitors.play(&["0 ask", "4 pass", "6.1"]), ["A:tell"]);
}

#[test]
fn both_ends_enforce_unless_one_is_named() {
    let body = "ask() from A to B; tell() from B to A;";
    let play = |at: &str| {
        Monitors::of(&global(body, &format!("{at}: ask ~> tell within 5s"))).play(&["0 ask", "7"])
    };
    assert_eq!(play(""), ["A:tell", "B:tell"]);
    assert_eq!(play(" at A"), ["A:tell"]);
}

#[test]
fn a_loop_does_not_restart_the_clock() {
    let body = "rec X { ask() from A to B; choice at B { again() from B to A; continue X; } or { done() from B to A; continue X; } }";
    let monitors = Monitors::of(&global(body, " at B: ask ~> done within 5s"));
    assert_eq!(
        monitors.play(&["0 ask", "2 again", "3 ask", "5 done", "50 ask", "55 done"]),
        NONE
    );
    assert_eq!(
        monitors.play(&["0 ask", "2 again", "3 ask", "5.1 done"]),
        ["B:again"]
    );
}

#[test]
fn only_the_triggers_that_count_start_the_clock() {
    let body = "ask(urgent: bool) from A to B; tell() from B to A;";
    let monitors = Monitors::of(&global(body, " at B: ask if urgent ~> tell within 5s"));
    assert_eq!(monitors.play(&["0 ask", "60 tell"]), NONE);
    assert_eq!(
        monitors.play(&[r#"0 ask {"urgent": true}"#, "6"]),
        ["B:tell"]
    );
}

#[test]
fn a_last_response_that_does_not_fit_is_refused() {
    let body = "ask(ids: list<int>) from A to B; tell(n: int) from B to A;";
    let monitors = Monitors::of(&global(
        body,
        ": ask ~> tell where ids.exists(id, id == n) within 5s",
    ));
    let asked = r#"0 ask {"ids": [1, 2]}"#;
    assert_eq!(monitors.play(&[asked, r#"1 tell {"n": 2}"#]), NONE);
    assert_eq!(
        monitors.play(&[asked, r#"1 tell {"n": 3}"#, r#"2 tell {"n": 1}"#]),
        ["A:tell", "B:tell"]
    );
}

#[test]
fn open_triggers_are_answered_in_any_order() {
    let body = "rec X { ask(id: int) from A to B; ask(id: int) from A to B; tell(n: int) from B to A; tell(n: int) from B to A; continue X; }";
    let monitors = Monitors::of(&global(body, " at B: ask ~> tell where n == id within 5s"));
    let play = |first: &str, second: &str| {
        monitors.play(&[r#"0 ask {"id": 1}"#, r#"3 ask {"id": 2}"#, first, second])
    };
    assert_eq!(play(r#"4 tell {"n": 1}"#, r#"8 tell {"n": 2}"#), NONE);
    assert_eq!(play(r#"4 tell {"n": 2}"#, r#"5 tell {"n": 1}"#), NONE);
    assert_eq!(play(r#"4 tell {"n": 2}"#, r#"6 tell {"n": 1}"#), ["B:tell"]);
}

#[test]
fn the_asker_is_not_blamed_for_a_wrong_response() {
    let body = "rec X { choice at A { ask(id: int) from A to B; tell(n: int) from B to A; continue X; } or { bye() from A to B; } }";
    let monitors = Monitors::of(&global(body, ": ask ~> tell where n == id within 5s"));
    assert_eq!(
        monitors.play(&[r#"0 ask {"id": 1}"#, "1 tell", "60 bye"]),
        NONE
    );
}

#[test]
fn each_run_has_its_own_deadline() {
    let body = "many { put(n: int) from A to B; ack(m: int) from B to A where m == n; }";
    let monitors = Monitors::of(&global(body, " at B: put ~> ack within 5s"));
    let play = |last: &str| {
        monitors.play(&[
            r#"0 put {"n": 1}"#,
            r#"4 put {"n": 2}"#,
            r#"5 ack {"m": 1}"#,
            last,
        ])
    };
    assert_eq!(play(r#"9 ack {"m": 2}"#), NONE);
    assert_eq!(play("9.1"), ["B:ack"]);
}

#[test]
fn a_response_in_one_branch_frees_the_other() {
    let body = "go() from A to B; par { tell() from B to A; } and { more() from B to A; }";
    let monitors = Monitors::of(&global(body, ": go ~> tell within 5s"));
    assert_eq!(monitors.play(&["0 go", "1 tell", "60 more"]), NONE);
    assert_eq!(
        monitors.play(&["0 go", "1 more", "60"]),
        ["A:tell", "B:tell"]
    );
}

#[test]
fn a_branch_beside_the_response_is_not_blamed() {
    let body = "go() from A to B; par { tell() from B to A; } and { more() from A to B; }";
    let monitors = Monitors::of(&global(body, " at A: go ~> tell within 5s"));
    assert_eq!(monitors.play(&["0 go", "5.2 more", "5.5 tell"]), NONE);
    assert_eq!(monitors.play(&["0 go", "60"]), ["A:tell"]);
}
