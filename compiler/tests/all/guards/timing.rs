//! Who checks which bound, and from when it runs.

use super::support::{Monitors, NONE, assert_codes};

#[test]
fn the_sender_is_held_to_the_exact_bound_and_the_receiver_to_a_wider_one() {
    let monitors = Monitors::of(
        "use timing; tolerance 200ms;
         global protocol P(role A, role B) { a() from A to B reset t; b() from B to A when 1s <= t && t < 5s; }",
    );
    let at = |seconds: &str| monitors.play(&["10 a".to_owned(), format!("{seconds} b")]);
    assert_eq!([at("11"), at("14.999")], [NONE, NONE]);
    assert_eq!([at("10.9"), at("15")], [["B:b"], ["B:b"]]);
    assert_eq!([at("10.7"), at("15.3")], [["A:b", "B:b"], ["A:b", "B:b"]]);
}

#[test]
fn within_runs_from_the_senders_last_event_and_only_its_witness_checks() {
    let monitors = Monitors::of(
        "a() from A to B; b() from B to C within 1s; c() from C to B within 2s; d() from B to A within 3s;",
    );
    assert_eq!(
        ["within 1s", "within 2s", "within 3s"].map(|bound| monitors.checkers(bound)),
        ["B", "B C", "B"]
    );
    assert_eq!(monitors.play(&["0 a", "1 b", "3 c", "6 d"]), NONE);
    assert_eq!(monitors.play(&["0 a", "1 b", "3 c", "6.1"]), ["B:d"]);
}

#[test]
fn a_bound_can_be_a_value_or_a_variable() {
    let monitors = Monitors::of(
        "var wait: duration = 1s;
         grant(ttl: int) from B to A reset t;
         rec L { renew() from A to B when t >= wait && t <= ttl * 1s reset t set wait = wait * 2; continue L; }",
    );
    let grant = r#"0 grant {"ttl": 5}"#;
    assert_eq!(
        monitors.play(&[grant, "1 renew", "3 renew", "7 renew"]),
        NONE
    );
    assert_eq!(monitors.play(&[grant, "1 renew", "2.5 renew"]), ["A:renew"]);
    assert_eq!(monitors.play(&[grant, "7"]), ["A:renew", "B:renew"]);
}

#[test]
fn a_receiver_that_lacks_the_clock_or_the_value_does_not_check() {
    let monitors = Monitors::of(
        "a(d: duration) from A to B reset t; b() from B to C reset u; c() from B to C when t <= 1m && u <= d && u >= 1s;",
    );
    assert_eq!(
        ["t <= 1m", "u <= d", "u >= 1s"].map(|bound| monitors.checkers(bound)),
        ["B", "B", "B C"]
    );
}

#[test]
fn a_clock_that_may_not_have_been_reset_is_checked_by_roles_that_began_together() {
    let body = "choice at A { l() from A to B reset t; } or { r() from A to B; } c() from B to A when t >= 5s;";
    assert_eq!(Monitors::of(body).checkers("t >= 5s"), "A B");
    assert_eq!(
        Monitors::of(&format!("first() from C to A; {body}")).checkers("t >= 5s"),
        "B"
    );
}

#[test]
fn each_run_and_each_parallel_block_has_its_own_clocks() {
    let runs =
        Monitors::of("go() from A to B; many { ask() from A to B; tell() from B to A within 2s; }");
    assert_eq!(
        runs.play(&["0 go", "10 ask", "11 ask", "12 tell", "13 tell", "99"]),
        NONE
    );
    assert_eq!(
        runs.play(&["0 go", "10 ask", "11.9 ask", "12.1"]),
        ["B:tell"]
    );
    let blocks = Monitors::of(
        "go() from A to B;
         par { a() from A to B; b() from B to A within 2s; } and { c() from A to B; d() from B to A within 2s; }
         e() from B to A within 1s;",
    );
    assert_eq!(blocks.play(&["0 go", "1 a", "2.9 c", "3.1"]), ["B:b"]);
    assert_eq!(
        blocks.play(&["0 go", "1 a", "2 b", "8 c", "9 d", "10 e"]),
        NONE
    );
}

#[test]
fn a_caller_need_not_know_whether_the_answer_has_a_deadline() {
    let monitors = Monitors::of(
        "choice at A { l() from A to B; go() from B to C; ask() from C to B; tell() from B to C within 1s; }
         or { r() from A to B; go() from B to C; ask() from C to B; tell() from B to C; }",
    );
    assert_eq!(monitors.play(&["0 r", "0 go", "0 ask", "60 tell"]), NONE);
    assert_eq!(
        monitors.play(&["0 l", "0 go", "0 ask", "60 tell"]),
        ["B:tell"]
    );
}

#[test]
fn a_first_message_has_nothing_to_run_from() {
    assert_codes("a() from A to B within 1s;", &["W0601"]);
    let runs = "go() from A to B; many { a() from A to B within 1s; }";
    assert_codes(runs, &["W0601"]);
    assert_eq!(Monitors::of(runs).play(&["0 go", "60 a"]), NONE);
    let looped = Monitors::of("rec L { a() from A to B within 1s; continue L; }");
    assert_eq!(looped.play(&["60 a", "61 a", "65"]), ["A:a", "B:a"]);
}

#[test]
fn time_between_the_copies_of_a_message_counts_against_nobody_else() {
    let open = "open() from A to B, C reset t;";
    let reply = Monitors::of(&format!("{open} m() from B to A when t >= 3s;"));
    assert_eq!(reply.play(&["0 open>B", "3 m", "4 open>C"]), NONE);
    assert_eq!(reply.play(&["0 open>B", "2.5 open>C", "3 m"]), NONE);
    assert_eq!(reply.play(&["0 open>B", "1 open>C", "1 m"]), ["A:m", "B:m"]);

    // Each copy is due by the clock of its receiver, and the sender is held to the same.
    let again = format!("{open} rec X {{ m() from A to B, C when t <= 5s reset t; continue X; }}");
    assert_codes(&again, &[]);
    let again = Monitors::of(&again);
    let rounds = ["0 open>B", "4 open>C", "5 m>B", "9 m>C", "10 m>B", "14 m>C"];
    assert_eq!(again.play(&rounds), NONE);
    assert_eq!(again.play(&["0 open>B", "4 open>C", "5.5 m>B"]), ["A:m"]);

    let others = Monitors::of(&format!(
        "{open} m() from B to C when t >= 3s && t <= 7s; n() from C to B when t >= 1s && t <= 8s;"
    ));
    assert_eq!(others.play(&["0 open>B", "4 open>C", "4 m", "12 n"]), NONE);
    assert_eq!(
        ["t >= 3s", "t <= 7s", "t >= 1s", "t <= 8s"].map(|bound| others.checkers(bound)),
        ["B", "B C", "B C", "C"]
    );
}

#[test]
fn a_sender_shares_an_expiry_with_each_receiver() {
    let after = |rest: &str, lines: &[&str]| {
        let monitors = Monitors::of(&format!("open() from A to B, C expires after 10s; {rest}"));
        monitors.play(&[&["0 open>B", "5 open>C"], lines].concat())
    };
    let reply = "m() from A to B; n() from B to A within 4s;";
    assert_eq!(after(reply, &["9 m", "99"]), NONE);
    assert_eq!(after(reply, &["5 m", "99"]), ["A:n", "B:n"]);
    assert_eq!(after(reply, &["10.5 m"]), ["A:m"]);
    let branches = "par { m() from B to A; } and { n() from C to A; } and { o() from A to C; }";
    assert_eq!(after("m() from B to A;", &["12 m"]), ["A:m", "B:m"]);
    assert_eq!(after(branches, &["9 m", "14 n", "14 o"]), NONE);
    assert_eq!(after("m() from C to A;", &["17 m"]), ["A:m", "C:m"]);
}

#[test]
fn a_copy_is_not_held_to_the_expiry_that_it_announces() {
    let close = Monitors::of(
        "open() from A to B, C expires after 9s; close() from A to B, C expires after 0s; m() from A to C;",
    );
    let lines = ["0 open", "1 close>B", "4 close>C", "6 m"];
    assert_eq!(close.play(&lines), ["A:m", "C:m"]);
}

#[test]
fn two_receivers_do_not_hold_each_other_to_their_own_expiry() {
    let after = |rest: &str, lines: &[&str]| {
        let monitors = Monitors::of(&format!("open() from A to B, C expires after 10s; {rest}"));
        monitors.play(&[&["0 open>B", "5 open>C"], lines].concat())
    };
    assert_eq!(after("m() from C to B;", &["14 m"]), NONE);
    assert_eq!(after("m() from C to B;", &["17 m"]), ["C:m"]);
    assert_eq!(after("m() from B to C;", &["17 m"]), ["B:m", "C:m"]);
    let reply = "m() from C to B; n() from B to C within 4s;";
    assert_eq!(after(reply, &["9 m", "99"]), NONE);
    assert_eq!(after(reply, &["5 m", "99"]), ["B:n"]);
    assert_eq!(after(reply, &["5 m", "12 n"]), ["B:n", "C:n"]);
}
