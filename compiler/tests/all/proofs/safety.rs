//! Whether local protocols with guards, `par` and `many` work together.

use sessc_compiler::verify::Limits;
use sessc_compiler::verify::Verdict::{self, Safe, Unknown, Unsafe};

use super::{USES, check, limits, system, verify, verify_with};

fn verdict(entries: &str, bodies: &[&str]) -> Verdict {
    let limits = Limits {
        states: 5_000,
        ..limits()
    };
    verify_with(&system(entries, bodies), limits)
        .0
        .verdict
        .unwrap()
}

#[test]
fn a_guard_that_only_compares_with_constants_is_decided_for_all_values() {
    for (sent, received, expected) in [
        ("n > 1000", "n >= 1001", Safe),
        ("n >= 1000", "n >= 1001", Unsafe),
        ("n > 0", "n != 123456789", Unsafe),
        ("s != 'x'", "s != 'x'", Safe),
        ("s != 'x'", "s in ['', 'a']", Unsafe),
    ] {
        let sent = format!("a(n: int, s: string) to B where {sent};");
        let received = format!("a(s: string, n: int) from A where {received};");
        let limits = Limits {
            induction: false,
            ..limits()
        };
        let (result, _) = verify_with(&system("", &[&sent, &received]), limits);
        assert_eq!(result.verdict, Some(expected), "{sent} {received}");
    }
}

#[test]
fn a_sample_of_values_never_proves() {
    let sends = "a(n: int) to B where n > 0;";
    assert_eq!(
        verdict("", &[sends, "a(n: int) from A where n * 3 != 30000001;"]),
        Safe
    );
    assert_eq!(
        verdict("", &[sends, "a(n: int) from A where n * 3 != 30000003;"]),
        Unknown
    );
}

#[test]
fn a_count_that_both_ends_keep_is_followed() {
    let sender = |most| {
        format!(
            "var n: int = 0; rec X {{ choice at A {{ a() to B where n < {most} set n = n + 1; continue X; }} or {{ b() to B; }} }}"
        )
    };
    let receiver = "var n: int = 0; rec X { choice at A { a() from A where n < 3 set n = n + 1; continue X; } or { b() from A; } }";
    assert_eq!(verdict("", &[&sender(3), receiver]), Safe);
    assert_eq!(verdict("", &[&sender(4), receiver]), Unsafe);
}

#[test]
fn unbounded_values_are_safe_if_a_branch_is_always_open() {
    let counter = |stop| {
        format!(
            "rec X {{ n(k: int) from B; choice at A {{ more(j: int) to B where k > 0 && j == k - 1; continue X; }} or {{ stop() to B where {stop}; }} }}"
        )
    };
    let other = "rec X { n(k: int) to A; choice at A { more(j: int) from A; continue X; } or { stop() from A; } }";
    let (result, _) = verify(&system("", &[&counter("k <= 0"), other]));
    assert_eq!((result.verdict, result.assumptions.len()), (Some(Safe), 1));
    insta::assert_snapshot!("E1004", verify(&system("", &[&counter("k < 0"), other])).1);
    assert_eq!(
        verdict("", &[&counter("k <= 0 && k + k != -4000"), other]),
        Unknown
    );
}

#[test]
fn branches_are_interleaved() {
    let both = "par { a() to B; x() from B; } and { b() to B; y() from B; } c() to B;";
    let mirror = "par { a() from A; x() to A; } and { b() from A; y() to A; } c() from A;";
    assert_eq!(verdict("", &[both, mirror]), Safe);
    assert_eq!(
        verdict(
            "",
            &[
                both,
                "a() from A; x() to A; b() from A; y() to A; c() from A;"
            ]
        ),
        Unsafe
    );
}

#[test]
fn a_branch_starves_although_its_role_moves() {
    let both = "par { rec X { a() to B; x() from B; continue X; } } and { y() from B; }";
    assert_eq!(
        verdict("", &[both, "rec X { a() from A; x() to A; continue X; }"]),
        Unsafe
    );
}

#[test]
fn overlapping_runs_are_proved_only_under_a_bound_that_is_written() {
    let client = "many { ask() to B; tell() from B; } bye() to B after runs;";
    let server =
        "rec X { choice at A { ask() from A; tell() to A; continue X; } or { bye() from A; } }";
    let (result, _) = verify(&system("runs <= 3;", &[client, server]));
    assert_eq!(result.verdict, Some(Safe));
    assert_eq!(
        result.assumptions,
        ["no role starts a run while it has 3 under way"]
    );
    assert_eq!(verdict("", &[client, server]), Unknown);
    assert_eq!(
        verdict("", &[client, "ask() from A; tell() to A; bye() from A;"]),
        Unsafe
    );
}

#[test]
fn any_number_of_runs_is_safe_among_open_roles() {
    let server = "var n: int = 0; many { ask(k: int) from B set n = n + k; tell() to B GUARD; }";
    assert_eq!(verdict("", &[&server.replace("GUARD", "")]), Safe);
    assert_eq!(
        verdict("", &[&server.replace("GUARD", "where n >= 0")]),
        Unknown
    );
}

#[test]
fn a_role_that_may_stop_leaves_its_peer_waiting() {
    let optional = "choice at A { a() to B; } or { }";
    assert_eq!(verdict("", &[optional, "a() from A;"]), Unsafe);
    assert_eq!(
        verdict("", &[optional, "choice at A { a() from A; } or { }"]),
        Safe
    );
}

#[test]
fn a_deadline_is_never_called_safe() {
    assert_eq!(
        verdict("", &["a() to B within 1s;", "a() from A;"]),
        Unknown
    );
}

#[test]
fn unordered_delivery_lets_a_later_message_decide_a_choice() {
    let bodies = [
        "a() to B; b() to B;",
        "choice at A { a() from A; b() from A; } or { b() from A; }",
    ];
    assert_eq!(verdict("", &bodies), Safe);
    assert_eq!(verdict("delivery unordered;", &bodies), Unsafe);
    let swapped = ["a() to B; b() to B;", "b() from A; a() from A;"];
    assert_eq!(verdict("", &swapped), Unsafe);
    assert_eq!(verdict("delivery unordered;", &swapped), Safe);
}

#[test]
fn a_global_protocol_is_searched_only_if_that_is_asked() {
    let protocol =
        "global protocol G(role A, role B) { a(n: int) from A to B; b() from B to A where n > 0; }";
    assert!(!check(&format!("{USES}{protocol}")).systems[0].has_questions());
    let (result, _) = verify(&format!("{USES}system G {{ no deadlock; }} {protocol}"));
    assert_eq!(result.diagnostics[0].code.id, "E1004");
}

#[test]
fn many_payloads_in_each_state_do_not_outrun_the_limits() {
    let wide = "var n: int = 0; rec X { a(i: int, j: int) to C where i >= 0 && i < 90 && j >= 0 && j < 90 && n >= 0 set n = i * 90 + j; continue X; }";
    let limits = Limits {
        states: 100,
        induction: false,
        ..limits()
    };
    let shown = verify_with(&system("", &[wide]), limits).1;
    assert!(shown.contains("stopped at 100 states"), "{shown}");
}

#[test]
fn a_search_stops_at_its_memory() {
    let counter = "var n: int = 0; rec X { a() to C where n % 7 < 8 set n = n + 1; continue X; }";
    let limits = Limits {
        mebibytes: 1,
        induction: false,
        ..limits()
    };
    let shown = verify_with(&system("", &[counter]), limits).1;
    assert!(shown.contains("stopped at 1 MiB of memory"), "{shown}");
}

#[test]
fn a_role_may_stop_before_it_reads() {
    let reader = "choice at B { hi() to C; a() from A; } or { }";
    let (result, shown) = verify(&system("", &["a() to B;", reader]));
    assert_eq!(result.verdict, Some(Unsafe));
    assert!(shown.contains("B may stop here"), "{shown}");
}

#[test]
fn a_role_may_stop_while_others_go_on() {
    let waiting = "par { a() from A; } and { rec X { tick() to C; tock() from C; continue X; } }";
    let busy = "rec X { tick() from B; tock() to B; continue X; }";
    for (first, expected) in [
        ("choice at A { a() to B; } or { }", Unsafe),
        ("a() to B;", Safe),
    ] {
        assert_eq!(verdict("", &[first, waiting, busy]), expected);
    }
}

#[test]
fn a_greater_number_and_room_in_a_map_are_assumptions() {
    let assumed = |body| verify(&system("", &[body])).0.assumptions;
    assert_eq!(
        assumed("a(n: int) from B; b(m: int) to B where m > n;"),
        ["no number overflows"]
    );
    let keeper = "var all: map<int, int> = {} limit 99; a(n: int) from B set all[n] = 1; b(m: int) to B where m == size(all);";
    assert_eq!(assumed(keeper), ["each `set` of a list or a map succeeds"]);
}

#[test]
fn a_set_that_an_invariant_reads_can_fail() {
    let body = "var n: uint = 0; invariant n < 5; a() to B set n = n - 1;";
    assert_eq!(verdict("", &[body]), Unsafe);
}

#[test]
fn a_global_protocol_is_safe_with_any_number_of_runs() {
    let verdict = |entries: &str, body: &str| {
        let text = format!(
            "{USES}system G {{ no deadlock; {entries} }} global protocol G(role A, role B) {{ {body} }}"
        );
        let limits = Limits {
            states: 300,
            ..limits()
        };
        verify_with(&text, limits).0.verdict.unwrap()
    };
    let runs = |guard: &str| {
        format!(
            "many {{ put(n: int) from A to B; ack(m: int) from B to A where m == n {guard}; }} bye() from A to B after runs;"
        )
    };
    assert_eq!(verdict("", &runs("")), Safe);
    assert_eq!(verdict("", &runs("&& n + n != 8642")), Unknown);
    assert_ne!(verdict("delivery unordered;", &runs("")), Safe);
    let crossing = "var x: int = 0; many { get() from A to B; value() from B to A set x = x + 1; take() from A to B where x != 99; }";
    assert_eq!(verdict("", crossing), Unknown);
}

#[test]
fn interchangeable_roles_may_have_runs_and_branches() {
    let hub = "rec X { choice at A, B { ask() from A; tell() to A; continue X; } or { ask() from B; tell() to B; continue X; } or { } }";
    let branching_hub = "par { rec X { ask() from A; tell() to A; continue X; } } and { rec Y { ask() from B; tell() to B; continue Y; } }";
    let asking = "rec X { ask() to C; tell() from C; continue X; }";
    let overlapping = "many { ask() to C; tell() from C; }";
    let starving = format!("par {{ {asking} }} and {{ never() from C; }}");
    for (client, hub, expected) in [
        (asking, branching_hub, Safe),
        (overlapping, hub, Safe),
        (&starving, hub, Unsafe),
    ] {
        let text = system("runs <= 2;", &[client, client, hub]);
        let [with, without] = [true, false].map(|symmetry| {
            let limits = Limits {
                symmetry,
                reduce: false,
                ..limits()
            };
            verify_with(&text, limits).0
        });
        assert_eq!([with.verdict, without.verdict], [Some(expected); 2]);
        assert!(with.states < without.states, "{text}");
    }
}

/// A ticks with B for as long as its guards say, and C waits for the end of that.
fn ticking(step: &str, stays: &str, leaves: &str, waits: &str) -> [String; 3] {
    [
        format!(
            "var n: int = 0; rec X {{ choice at A {{ tick() to B where {stays} set n = {step}; tock() from B; continue X; }} or {{ stop() to B {leaves}; done() to C; }} }}"
        ),
        "rec X { choice at A { tick() from A; tock() to A; continue X; } or { stop() from A; } }"
            .into(),
        waits.into(),
    ]
}

#[test]
fn a_branch_that_may_stay_shut_is_not_relied_on() {
    let (waits, may_wait) = ("done() from A;", "choice at A { done() from A; } or { }");
    for (step, stays, leaves, waits, expected) in [
        ("n + 2", "n != 7", "where n == 7", waits, Unknown),
        ("(n + 2) % 10", "n != 7", "where n == 7", waits, Unsafe),
        ("n + 1", "n != 7", "where n == 7", waits, Safe),
        ("n + 2", "n != 7", "", waits, Safe),
        ("n + 2", "n >= 0", "where n >= 0", waits, Safe),
        ("n + 2", "n != 7", "where n == 7", may_wait, Safe),
    ] {
        let bodies = ticking(step, stays, leaves, waits);
        let found = verdict("", &bodies.each_ref().map(String::as_str));
        assert_eq!(found, expected, "{bodies:?}");
    }
}

#[test]
fn a_receiver_may_keep_a_branch_shut() {
    let counter = "var n: int = 0; rec X { choice at A { tick() from A where n != 7 set n = n + 2; tock() to A; continue X; } or { tick() from A where n == 7; stop() to A; done() to C; } }";
    let ticker =
        "rec X { tick() to B; choice at B { tock() from B; continue X; } or { stop() from B; } }";
    let limits = Limits {
        states: 500,
        ..limits()
    };
    let (result, shown) = verify_with(&system("", &[ticker, counter, "done() from B;"]), limits);
    assert_eq!(result.verdict, Some(Unknown));
    assert!(shown.contains("this may stay shut"), "{shown}");
}

#[test]
fn a_global_protocol_may_never_leave_its_loop() {
    for runs in ["", "many { ask() from A to B; tell() from B to A; }"] {
        for (leaves, expected) in [("where n == 7", Unknown), ("", Safe)] {
            let text = format!(
                "{USES}system G {{ no deadlock; }} global protocol G(role A, role B, role C) {{
                  var n: int = 0; hi() from A to B; {runs} go() from A to B;
                  rec X {{ choice at A {{ tick() from A to B where n != 7 set n = n + 2; tock() from B to A; continue X; }}
                  or {{ stop() from A to B {leaves}; done() from B to C; }} }} }}"
            );
            let limits = Limits {
                states: 300,
                ..limits()
            };
            assert_eq!(
                verify_with(&text, limits).0.verdict,
                Some(expected),
                "{text}"
            );
        }
    }
}
