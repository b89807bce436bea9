//! What a monitor keeps, forgets and holds.

use sessc_ir::monitor::Monitor;

use super::support::{accepted, check, errors, monitor, play, protocol};

fn slot_names(monitor: &Monitor) -> Vec<&str> {
    monitor
        .slots
        .iter()
        .map(|slot| slot.name.as_str())
        .collect()
}

#[test]
fn a_role_keeps_only_what_its_checks_read_and_only_until_then() {
    let source = protocol(
        "offer(price: int, note: int) from A to B; wait() from B to A;
         pay(sum: int) from B to C where sum == price; done() from C to B;",
    );
    let payer = monitor(&source, "B");
    assert_eq!(slot_names(&payer), ["price"]);
    let edges = payer.states.iter().flat_map(|state| &state.edges);
    let updates: Vec<_> = edges
        .map(|edge| {
            (
                payer.label(edge.message),
                edge.assignments.len(),
                edge.forgets.len(),
            )
        })
        .collect();
    assert_eq!(
        updates,
        [
            ("offer", 1, 0),
            ("wait", 0, 0),
            ("pay", 0, 1),
            ("done", 0, 0)
        ]
    );
    assert_eq!(slot_names(&monitor(&source, "A")), [""; 0]);
}

#[test]
fn a_value_that_a_loop_reads_outlives_each_round() {
    let source = protocol(
        "cap(max: int) from A to B; rec X { take(n: int) from B to A where n <= max; continue X; }",
    );
    assert_eq!(
        play(&monitor(&source, "A"), "cap:5 take:5 take:1 take:6"),
        "ok ok ok refinement"
    );
}

#[test]
fn occurrences_of_a_message_share_one_payload() {
    let source = protocol(
        "m(x: int) from A to B where x == 1; m(secret y: int, x: int) from A to B where x == 2 && y == 3;",
    );
    let monitor = monitor(&source, "B");
    let fields: Vec<_> = monitor.messages[0]
        .fields
        .iter()
        .map(|field| (field.name.as_str(), field.secret))
        .collect();
    assert_eq!(fields, [("x", false), ("y", true)]);
    assert_eq!(play(&monitor, "m:1:0 m:3:2 m:2:3"), "ok refinement ok");
}

#[test]
fn merged_receives_keep_each_guard_with_its_own_branch() {
    let source = protocol(
        "choice at A { low() from A to B; m(n: int) from B to C where n < 10; small() from B to C; }
         or { high() from A to B; m(n: int) from B to C where n > 5; large() from B to C; }",
    );
    let monitor = monitor(&source, "C");
    assert_eq!(play(&monitor, "m:1 large small"), "ok order ok");
    assert_eq!(play(&monitor, "m:20 small large"), "ok order ok");
    assert_eq!(play(&monitor, "m:7 large"), "ok ok");
    assert_eq!(play(&monitor, "m:7 small"), "ok ok");
}

#[test]
fn merged_sends_must_agree_only_on_what_is_read_later() {
    let with = |clause, last| {
        protocol(&format!(
            "start() from C to B reset t;
             choice at A {{ x() from A to B; m() from C to B {clause}; k() from B to C; }}
             or {{ y() from A to B; m() from C to B; {last} }}
             end() from C to B when t <= 5s;"
        ))
    };
    accepted(&with("", "k() from B to C;"));
    accepted(&with("reset t", "k2() from B to C reset t;"));
    assert_eq!(
        errors(&check(&with("reset t", "k() from B to C;"))),
        ["E0305"]
    );
}

#[test]
fn only_a_message_that_can_be_early_is_held() {
    let independent = monitor(&protocol("a() from A to C; b() from B to C;"), "C");
    assert_eq!(play(&independent, "b a"), "held ok+");
    let caused = monitor(
        &protocol("a() from A to C; go() from C to B; b() from B to C;"),
        "C",
    );
    assert_eq!(play(&caused, "b a go b"), "order ok ok ok");
}

#[test]
fn a_role_whose_part_is_over_may_end_while_the_others_loop() {
    let monitor = monitor(
        &protocol("login() from A to C; rec X { tick() from A to B; continue X; }"),
        "C",
    );
    assert_eq!(
        Vec::from_iter(monitor.states.iter().map(|state| state.is_final)),
        [false, true]
    );
}

#[test]
fn the_same_input_gives_the_same_bytes() {
    let source = protocol(
        "var n: int = 0; open(a: int, b: int) from A to B reset t;
         par { x(c: int) from A to B where c > a; } and { y(d: int) from B to A where d > b; }
         go() from A to B, C;
         many { put(e: int) from A to B where e > n set n = e; log() from B to C within 1s; }
         close() from A to B, C;",
    );
    let bytes = || serde_json::to_string(&monitor(&source, "B")).unwrap();
    let first = bytes();
    (0..10).for_each(|_| assert_eq!(bytes(), first));
}
