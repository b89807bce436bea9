//! Proofs through `many`, `par` and `anytime`.

use super::support::{expect, global};

#[test]
fn each_run_answers_its_own_trigger() {
    let runs = |guard: &str| {
        let body = format!(
            "many {{ put(n: int) from A to B; ack(m: int) from B to A where {guard}; }} end() from A to B;"
        );
        global(&body, ": put ~> ack where m == n")
    };
    expect(&runs("m == n"), "proved.");
    expect(&runs("m >= n"), "E1302: the run ends");
}

#[test]
fn other_runs_can_change_a_variable_in_between() {
    let body = "var last: int = 0;
        many { put(n: int) from A to B set last = n; ack(m: int) from B to A where m == last; }";
    expect(&global(body, ": put ~> ack where m == n"), "unknown");
}

#[test]
fn starting_runs_is_a_loop() {
    let body =
        "open() from A to B; many { put() from A to B; ack() from B to A; } close() from A to B;";
    expect(&global(body, ": open ~> close"), "E1303");
    expect(
        &global(body, ": open ~> close fair close"),
        "proved if `close`",
    );
    expect(&global(body, ": open ~> ack fair close"), "E1302");
}

#[test]
fn a_message_after_runs_needs_them_to_end() {
    let body = "open() from A to B;
        many { put() from A to B; rec X { choice at B { wait() from B to A; continue X; } or { ack() from B to A; } } }
        close() from A to B after runs;";
    expect(
        &global(body, ": open ~> close fair close"),
        "unknown: the loop through `wait`",
    );
    expect(
        &global(body, ": open ~> close fair close, ack"),
        "proved if",
    );
    expect(
        &global(
            &body.replace(" after runs", ""),
            ": open ~> close fair close",
        ),
        "proved if",
    );
}

const BRANCHES: &str = "go() from A to B;
    par { rec X { choice at B { wait() from B to A; continue X; } or { done() from B to A; } } }
    and { ask() from A to B; tell() from B to A; }
    bye() from A to B;";

#[test]
fn one_branch_responds_while_another_loops() {
    expect(&global(BRANCHES, ": go ~> tell"), "proved.");
    expect(&global(BRANCHES, ": ask ~> tell"), "proved.");
    expect(&global(BRANCHES, ": go ~> done"), "E1303");
}

#[test]
fn what_follows_a_par_waits_for_every_branch() {
    for trigger in ["go", "ask"] {
        expect(
            &global(BRANCHES, &format!(": {trigger} ~> bye")),
            "unknown: the loop through `wait`",
        );
        expect(
            &global(BRANCHES, &format!(": {trigger} ~> bye fair done")),
            "proved if `done`",
        );
    }
}

#[test]
fn a_message_in_another_branch_may_have_gone_before() {
    let body = "go() from A to B; par { a() from A to B; } and { b() from B to A; }";
    expect(&global(body, ": b ~> a"), "E1302");
    expect(&global(body, ": a ~> b"), "unknown");
}

#[test]
fn an_anytime_block_is_covered() {
    let body = "anytime { ping() from A to B; choice at B { pong() from B to A; } or { busy() from B to A; } }
        hi() from A to B;";
    expect(&global(body, ": ping ~> pong or busy"), "proved.");
    expect(&global(body, ": ping ~> pong"), "E1302: the run ends");
}

#[test]
fn a_trigger_after_a_par_does_not_wait_for_a_branch_of_other_roles() {
    let body = |last: &str| {
        format!(
            "hi() from A to B; hi() from A to C; hi() from A to D;
            par {{ x() from A to B; }}
            and {{ rec X {{ choice at C {{ tick() from C to D; continue X; }} or {{ stop() from C to D; }} }} }}
            {last} a() from A to B; go() from B to C; b() from C to A;"
        )
    };
    expect(
        &global(&body(""), ": a ~> b"),
        "unknown: the loop through `tick`",
    );
    expect(&global(&body("ready() from C to A;"), ": a ~> b"), "proved");
}

#[test]
fn a_message_after_runs_waits_for_those_of_a_branch_too() {
    let body = "go() from A to B;
        par {
          many { put() from A to B; rec X { choice at B { wait() from B to A; continue X; } or { ack() from B to A; } } }
          end() from A to B;
        } and { other() from A to B; }
        ask() from B to A; many { more() from A to B; } close() from A to B after runs;";
    expect(
        &global(body, ": ask ~> close fair close"),
        "unknown: the loop through `wait`",
    );
}

#[test]
fn a_guard_that_a_crossing_message_can_shut_is_an_assumption() {
    let body = "var x: int = 0; many {
        get() from A to B; value(v: int) from B to A set x = v;
        take(y: int) from A to B where y == x; done() from B to A; }";
    expect(
        &global(body, ": get ~> done"),
        "proved if no message is refused for having crossed",
    );
}

#[test]
fn an_early_message_can_hold_up_another_branch() {
    let body = "go() from A to B; go() from A to C;
        par { rec X { choice at C { tick() from C to B; continue X; } or { stop() from C to B; } } early() from A to B; }
        and { ping() from A to B; pong() from B to A; }";
    expect(
        &global(body, ": ping ~> pong"),
        "proved if no message waits for ever behind an early one",
    );
}
