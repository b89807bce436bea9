//! Proofs from a global protocol with no blocks.

use sessc_compiler::verify::Outcome;

use super::support::{checked, expect, global, properties};

const TRAVEL: &str = include_str!("../../../../protocols/travel/travel.scr");

fn travel() -> String {
    let (protocol, wire) = TRAVEL.split_once("wire Rpc").unwrap();
    format!("{protocol}{}", &wire[wire.find("response ").unwrap()..])
}

#[test]
fn every_booking_is_answered() {
    expect(&travel(), "proved.");
}

#[test]
fn a_provider_that_may_say_nothing_is_refuted_with_a_trace() {
    let twin = travel().replace(
        "ok() from Provider to Customer;",
        "ok() from Provider to Customer; } or {",
    );
    let Outcome::Refuted { error, trace } = properties(&checked(&twin)).remove(0).outcome else {
        panic!()
    };
    assert_eq!(
        error.message,
        "`Booked` fails: `book` can go without `ok` or `error`"
    );
    let labels = Vec::from_iter(trace.unwrap().messages.into_iter().map(|it| it.label));
    assert_eq!(
        labels,
        ["search", "results", "select", "providerRef", "book"]
    );
}

#[test]
fn a_trace_waits_for_a_lower_bound() {
    let twin = travel().replace("book ~> ok or error", "search ~> book");
    let Outcome::Refuted { trace, .. } = properties(&checked(&twin)).remove(0).outcome else {
        panic!()
    };
    let last = trace.unwrap().messages.pop().unwrap();
    assert_eq!((last.label.as_str(), last.at), ("timeout", 360.001));
}

#[test]
fn a_relation_is_followed_through_other_roles() {
    let relay = |guard: &str| {
        let body = format!(
            "ask(id: int) from A to B; pass(n: int) from B to C where {guard}; tell(m: int) from C to A where m == n;"
        );
        global(&body, ": ask ~> tell where m == ask.id")
    };
    expect(&relay("n == id"), "proved.");
    expect(&relay("n >= id"), "E1302: the protocol ends");
}

#[test]
fn a_where_covers_the_responses_before_it() {
    let body = "ask(id: int) from A to B;
        choice at B { no(n: int) from B to A; } or { yes(n: int) from B to A where n == id; }";
    expect(&global(body, ": ask ~> no or yes where n == id"), "E1302");
    expect(&global(body, ": ask ~> yes where n == id or no"), "proved.");
}

#[test]
fn a_trigger_is_not_its_own_response() {
    expect(&global("a() from A to B;", ": a ~> a"), "E1302");
    expect(
        &global("rec X { a() from A to B; continue X; }", ": a ~> a"),
        "proved.",
    );
}

#[test]
fn an_if_narrows_the_triggers() {
    let body = "ask(n: int) from A to B;
        choice at B { yes() from B to A where n > 0; } or { no() from B to A where n <= 0; }";
    expect(&global(body, ": ask if n > 5 ~> yes"), "proved.");
    expect(&global(body, ": ask if n > -1 ~> yes"), "E1302");
}

#[test]
fn a_role_whose_guards_all_fail_never_responds() {
    let body = "ask(n: int) from A to B; tell(m: int) from B to A where m > 0 && m < n;";
    expect(&global(body, ": ask ~> tell"), "E1302: no guard can hold");
    expect(&global(body, ": ask if n > 1 ~> tell"), "proved");
}

#[test]
fn a_set_that_fails_stops_the_response() {
    let body = "var left: uint = 0; ask() from A to B; tell() from B to A set left = left - 1;";
    expect(&global(body, ": ask ~> tell"), "E1302: no guard can hold");
}

#[test]
fn a_response_must_be_caused_by_the_trigger() {
    // C need not wait for `a`, so its message may have gone before.
    expect(
        &global("a() from A to B; b() from C to D;", ": a ~> b"),
        "unknown",
    );
    expect(
        &global(
            "a() from A to B; go() from B to C; b() from C to D;",
            ": a ~> b",
        ),
        "proved.",
    );
}

const POLLING: &str = "ask() from A to B;
    rec X { choice at B { wait() from B to A; continue X; } or { done() from B to A; } }";

#[test]
fn a_loop_is_refuted_unless_leaving_it_is_assumed() {
    expect(
        &global(POLLING, ": ask ~> done"),
        "E1303: and so on for ever, from step 2",
    );
    expect(
        &global(POLLING, ": ask ~> done fair done"),
        "proved if `done` from B to A is not put off for ever.",
    );
    expect(&global(POLLING, ": ask ~> done fair wait"), "E1303");
}

#[test]
fn fairness_does_not_open_a_closed_guard() {
    let body = POLLING
        .replace("ask()", "ask(n: int)")
        .replace("done() from B to A", "done() from B to A where n > 0");
    expect(&global(&body, ": ask ~> done fair done"), "E1303");
    expect(
        &global(&body, ": ask if n > 3 ~> done fair done"),
        "proved if `done`",
    );
}

fn retries(guard: &str, update: &str, clause: &str) -> String {
    let body = format!(
        "var left: int = 0; ask(n: int) from A to B set left = n;
        rec X {{ choice at B {{ retry() from B to A where {guard} set left = {update}; continue X; }}
        or {{ done(m: int) from B to A where m == n; }} }}"
    );
    global(&body, &format!(": ask ~> done where m == ask.n {clause}"))
}

#[test]
fn a_variant_must_fall_and_have_a_floor() {
    expect(
        &retries("left > 0", "left - 1", "variant left"),
        "proved if no number overflows.",
    );
    expect(
        &retries("left > 0", "left - 1", ""),
        "unknown: the loop through `retry` at p.scr:4 needs",
    );
    expect(&retries("left > 0", "left", "variant left"), "E1303");
    expect(&retries("left != 0", "left - 1", "variant left"), "unknown");
    expect(&retries("left > 0", "left + 1", "variant left"), "unknown");
}

#[test]
fn nested_loops_take_a_variant_each() {
    let nested = |refill: &str, variants: &str| {
        let body = format!(
            "var i: int = 0; var j: int = 0; ask(n: int) from A to B set i = n;
            rec X {{ choice at B {{
              outer(k: int) from B to A where i > 0 set i = i - 1, j = k; continue X;
            }} or {{ inner() from B to A where j > 0 set j = j - 1{refill}; continue X;
            }} or {{ done() from B to A; }} }}"
        );
        global(&body, &format!(": ask ~> done variant {variants}"))
    };
    expect(&nested("", "j, i"), "proved");
    expect(&nested("", "i"), "unknown");
    expect(&nested(", i = i + 1", "i, j"), "E1303");
}

#[test]
fn loop_variables_can_be_variants() {
    let text = "(*# RefinementTypes #*) use responses;
        global protocol P(role A, role B) { ask() from A to B;
          rec X [n<A, B>: (n: int) = 5] { choice at B { more() from B to A where n > 0; continue X [n - 1]; } or { done() from B to A; } } }
        response R in P: ask ~> done variant n;";
    expect(text, "proved");
}

#[test]
fn a_relation_reads_variables_now_and_at_the_trigger() {
    let body =
        "var n: int = 0; add() from A to B set n = n + 1; sum(m: int) from B to A where m == n;";
    expect(
        &global(body, ": add ~> sum where m == trigger.n + 1 && m == n"),
        "proved",
    );
    expect(&global(body, ": add ~> sum where m == trigger.n"), "E1302");
}

#[test]
fn what_the_prover_cannot_read_is_not_proved() {
    let body = "ask(s: string) from A to B; tell(t: string) from B to A;";
    expect(
        &global(body, ": ask ~> tell where t.startsWith(s)"),
        "unknown",
    );
}

#[test]
fn a_session_that_can_expire_may_never_respond() {
    let body = "grant() from A to B expires after 5s; revoke() from B to A;";
    expect(
        &global(body, ": grant ~> revoke"),
        "unknown: the session may expire",
    );
}

#[test]
fn many_choices_in_a_row_are_not_tried_one_by_one() {
    let choice = "choice at B { x() from B to A; } or { y() from B to A; }\n".repeat(300);
    let body =
        format!("ask(id: int) from A to B; {choice} tell(n: int) from B to A where n == id;");
    expect(&global(&body, ": ask ~> tell where n == id"), "proved.");
}

#[test]
fn the_end_of_the_integers_is_an_assumption() {
    let body = "ask(n: int) from A to B; tell(m: int) from B to A where m > n;";
    expect(
        &global(body, ": ask ~> tell"),
        "proved if no number overflows.",
    );
}

#[test]
fn a_global_protocol_says_nothing_of_unordered_delivery() {
    let text = global(
        "a() from A to B; b() from B to A;",
        ": a ~> b; system P { delivery unordered; }",
    );
    expect(
        &text.replace("use ", "use invariants, ").replace("};", "}"),
        "unknown: a proof from a global",
    );
}

#[test]
fn a_trigger_does_not_wait_for_what_other_roles_do_before_it() {
    let after = |before: &str, clauses: &str| {
        let body = format!("{before} a() from A to B; go() from B to C; b() from C to A;");
        global(&body, &format!(": a ~> b {clauses}"))
    };
    let ticking =
        "rec X { choice at C { tick() from C to D; continue X; } or { stop() from C to D; } }";
    expect(&after(ticking, ""), "unknown: the loop through `tick`");
    expect(&after(ticking, "fair stop"), "proved if `stop`");
    let stuck = "x(n: int) from C to D; y() from D to C where n > 0;";
    expect(&after(stuck, ""), "unknown: no message is proved");
    for before in [ticking, stuck] {
        let told = format!("{before} ready() from C to A;");
        expect(&after(&told, ""), "proved.");
    }
}

#[test]
fn a_loop_that_the_response_does_not_wait_for_refutes_nothing() {
    let body = |last: &str| {
        format!(
            "ask() from A to B;
            rec X {{ choice at C {{ tick() from C to D; continue X; }} or {{ stop() from C to D; }} }}
            {last} tell() from B to A;"
        )
    };
    expect(&global(&body(""), ": ask ~> tell"), "unknown");
    expect(
        &global(&body("go() from C to B;"), ": ask ~> tell"),
        "E1303",
    );
}

#[test]
fn a_variable_s_limit_is_an_assumption() {
    let body = "var kept: list<int> = [] limit 2; ask() from A to B;
        tell(all: list<int>) from B to A where size(all) == 3 set kept = all;";
    expect(
        &global(body, ": ask ~> tell"),
        "proved if each `set` of a list",
    );
}

#[test]
fn what_is_only_assumed_is_nothing_to_verify() {
    let text = global("a() from A to B; b() from B to A;", ": a ~> b within 1s");
    let assumed = checked(&text.replace("response R", "assume response R"));
    assert!(!assumed.systems.iter().any(|it| it.has_questions()));
}
