//! What is proved, what is refuted, and what is refused before either.

use sessc_compiler::Compiler;
use sessc_compiler::verify::{Limits, Outcome};

use super::{USES, answer, answers, check, limits, rendered, system, verify, verify_with};
use crate::guards::solver::Z3;

/// B, which talks to an open A.
fn at_b(body: &str) -> String {
    format!("{USES}local protocol S at B(role A, role B) {{ var n: int = 0; {body} }}")
}

/// The answer for its only invariant.
fn of_b(body: &str) -> String {
    let text = at_b(body);
    let limits = Limits {
        states: 3_000,
        ..limits()
    };
    answer(&verify_with(&text, limits).0.properties[0]).into()
}

#[test]
fn a_check_survives_a_wait_only_if_nothing_else_can_run() {
    let account = "choice at A { add(k: int) from A where k > 0 set n = n + k; } or { ask(k: int) from A where k <= n; pay() from A set n = n - k; }";
    assert_eq!(
        of_b(&format!(
            "invariant n >= 0; rec X {{ {account} continue X; }}"
        )),
        "by induction"
    );
    assert_eq!(
        of_b(&format!("invariant n >= 0; many {{ {account} }}")),
        "refuted"
    );
    let racing = "invariant n >= 0; add() from A set n = 1; par { ask() from A where n > 0; pay() from A set n = n - 1; } and { take() from A where n > 0 set n = n - 1; }";
    assert_eq!(of_b(racing), "refuted");
    let at_any_time = "invariant n >= 0; anytime { clear() from A set n = 0; } add() from A set n = 1; pay() from A set n = n - 1;";
    assert_eq!(of_b(at_any_time), "refuted");
}

#[test]
fn a_run_may_finish_after_the_block_is_left() {
    let late = "invariant n >= 0; many { ask() from A; clear() from A set n = 0; } add() from A set n = 1; pay() from A set n = n - 1;";
    assert_eq!(of_b(late), "refuted");
}

#[test]
fn old_is_the_value_before_each_step() {
    let adds = |guard| {
        format!("invariant old(n) <= n; many {{ add(k: int) from A where {guard} set n = n + k; }}")
    };
    assert_eq!(of_b(&adds("k >= 0")), "by induction");
    assert_eq!(of_b(&adds("k >= -1")), "refuted");
    assert_eq!(
        of_b("invariant old(n) < n; a() from A set n = 1; b() to A;"),
        "refuted"
    );
}

const SQUARES: &str = "invariant n >= 0; many { a(k: int) from A set n = n + k * k; }";

#[test]
fn a_product_is_unknown_without_z3() {
    assert_eq!(of_b(SQUARES), "unknown");
}

#[test]
#[ignore = "needs z3"]
fn z3_proves_a_product() {
    let (checked, compiler) = (check(&at_b(SQUARES)), Compiler::new().with_solver(Z3));
    let result = compiler.verify(&checked, limits()).remove(0);
    assert_eq!(answer(&result.properties[0]), "by induction");
}

#[test]
fn an_invariant_must_hold_at_the_start() {
    assert_eq!(of_b("invariant n > 0; a() from A set n = 1;"), "refuted");
}

#[test]
fn an_invariant_that_cannot_be_evaluated_does_not_hold() {
    assert_eq!(
        of_b("invariant 6 / (n - 1) != 0; a() from A set n = 1;"),
        "refuted"
    );
}

#[test]
fn invariants_support_each_other_and_a_false_one_supports_nothing() {
    let body = |first| {
        format!(
            "var m: int = 0; var n: int = 0; invariant {first}; invariant n >= 0; many {{ a(k: int) from C where k >= 0 set m = m + k, n = n + m; }}"
        )
    };
    assert_eq!(
        answers(&system("runs <= 1;", &[&body("m >= 0")])),
        ["by induction"; 2]
    );
    let falling = body("m >= 0").replace("m + k", "m - k");
    assert_eq!(answers(&system("runs <= 1;", &[&falling])), ["refuted"; 2]);
}

#[test]
fn the_prover_s_values_are_tried_and_a_fault_beyond_them_is_unknown() {
    assert_eq!(
        of_b("invariant n != 3003; a(k: int) from A set n = 7 * k;"),
        "refuted"
    );
    let text = format!(
        "{USES}local protocol S at B(role A, role B) {{\n  var n: int = 0;\n  invariant n != 3003;\n  a(k: int) from A;\n  b() from A set n = 7 * k;\n}}"
    );
    insta::assert_snapshot!("E1005", verify(&text).1);
}

#[test]
fn a_sender_s_guard_is_an_assumption_and_does_not_hold_alone() {
    let bodies = [
        "a(k: int) to B where k > 0;",
        "var n: int = 0; a(k: int) from A set n = n + k;",
    ];
    let text = system("invariant B.n >= 0; alone B { invariant n >= 0; }", &bodies);
    let properties = verify(&text).0.properties;
    let Outcome::Proved { assumptions, .. } = &properties[0].outcome else {
        panic!("{properties:?}");
    };
    assert_eq!(assumptions, &["each sender keeps to its guards"]);
    assert_eq!(answer(&properties[1]), "refuted");
}

#[test]
fn order_is_an_assumption_that_can_be_dropped() {
    let bodies = [
        "up() to B; down() to B;",
        "var n: int = 0; invariant n >= 0; rec X { choice at A { up() from A set n = n + 1; continue X; } or { down() from A set n = n - 1; continue X; } or { } }",
    ];
    assert_eq!(answers(&system("", &bodies)), ["by search"]);
    assert_eq!(
        answers(&system("delivery unordered;", &bodies)),
        ["refuted"]
    );
}

#[test]
fn a_bound_that_is_enough_for_each_role_does_not_prove_how_far_apart_they_get() {
    let bodies = [
        "var n: int = 0; rec X { choice at A { a() to B where n < 9 set n = n + 1; continue X; } or { b() to B; } }",
        "var n: int = 0; rec X { choice at A { a() from A set n = n + 1; continue X; } or { b() from A; } }",
    ];
    let text = system("invariant A.n - B.n < 5; invariant B.n <= 9;", &bodies);
    assert_eq!(answers(&text), ["refuted", "by search"]);
    let short = verify_with(
        &text,
        Limits {
            bound: 3,
            ..limits()
        },
    )
    .0;
    assert_eq!(answer(&short.properties[0]), "unknown");
}

#[test]
fn a_queue_s_bound_is_proved_or_overflows() {
    let bodies = [
        "rec X {\n  a() to B;\n  b() to B;\n  ok() from B; continue X; }",
        "rec X { a() from A; b() from A; ok() to A; continue X; }",
    ];
    assert_eq!(
        answers(&system("queues <= 1; queue A to B <= 2;", &bodies)),
        ["by search"; 2]
    );
    insta::assert_snapshot!("E1202", verify(&system("queues <= 1;", &bodies)).1);
    let stream = [
        "rec X { a() to B; continue X; }",
        "rec X { a() from A; continue X; }",
    ];
    assert_eq!(answers(&system("queues <= 20;", &stream)), ["refuted"]);
}

#[test]
fn a_run_that_a_clock_may_rule_out_refutes_nothing() {
    let protocol = |clause| {
        format!(
            "{USES}global protocol G(role A, role B) {{ var n: int = 0; invariant B.n == 0; a() from A to B reset t; b() from A to B {clause} set n = 1; }}"
        )
    };
    assert_eq!(answers(&protocol("within 5s")), ["refuted"]);
    assert_eq!(answers(&protocol("when t >= 5s")), ["unknown"]);
}

#[test]
fn mistakes_are_found_by_check() {
    let shown = |text: &str| {
        let checked = check(text);
        format!("{text}\n{}", rendered(&checked.diagnostics, &checked))
    };
    let unkept = "global protocol G(role A, role B, role C) {\n  var n: int = 0;\n  invariant C.n >= 0;\n  invariant A.m >= 0;\n  a() from A to B set n = 1;\n  b() from B to C;\n}\nsystem G { alone A { invariant B.n == 0; } }";
    insta::assert_snapshot!("E1203", shown(&format!("{USES}{unkept}")));
    let entries = "\n  runs <= 1;\n  runs <= 2;\n  queue B to A <= 1;\n  alone D { }\n";
    let misdescribed =
        system(entries, &["a() to B; invariant true;", "a() from A;"]) + "system T { }";
    insta::assert_snapshot!("E1204", shown(&misdescribed));
}

/// The answer with so small a search that only induction can prove it.
fn at_once(body: &str) -> String {
    let limits = Limits {
        states: 300,
        ..limits()
    };
    answer(&verify_with(&at_b(body), limits).0.properties[0]).into()
}

#[test]
fn each_entry_of_a_map_keeps_an_invariant() {
    let bank = |take: &str| {
        format!(
            "var m: map<string, int> = {{}} limit 99; invariant m.all(k, m[k] >= 0);
            many {{ choice at A {{ open(u: string) from A set m[u] = 1; }}
            or {{ close(u: string) from A set m = m.without(u); }} or {{ {take} }} }}"
        )
    };
    let take = "take(u: string, v: string, x: int) from A where x <= m[u]";
    for (rest, holds) in [
        (" set m[u] = m[u] - x;", true),
        (" && u == v set m[v] = m[v] - x;", true),
        (" set m[v] = m[u];", true),
        (" set m[v] = m[v] - x;", false),
        (" + 1 set m[u] = m[u] - x;", false),
        ("; pay() from A set m[u] = m[u] - x;", false),
    ] {
        let answer = at_once(&bank(&format!("{take}{rest}")));
        assert_eq!(answer == "by induction", holds, "{rest}: {answer}");
    }
}

#[test]
fn each_item_of_a_list_keeps_an_invariant() {
    for (invariant, step, holds) in [
        ("l.all(x, x < n)", "set l = l + [n], n = n + 1", true),
        ("l.all(x, x < n)", "set l = l + [n]", false),
        ("l.all(x, x < n)", "set l = l + [n - 2], n = n - 1", false),
        ("l.all(x, x > 0)", "set l = (l + ks).filter(x, x > 1)", true),
        ("l.all(x, x > 0)", "where ks.all(k, k > 0) set l = ks", true),
        ("l.all(x, x > 0)", "where ks[0] > 0 set l = ks", false),
        (
            "l.all(x, x > 0)",
            "where k in ks && ks.all(k, k > 0) set l = l + [k]",
            true,
        ),
        ("size(l) <= n", "set l = l + [k], n = n + 1", true),
        ("size(l) <= n", "set l = l + [k, k], n = n + 1", false),
        ("!(7 in l)", "where k != 7 set l = [k] + l", true),
        ("!(7 in l)", "where k != 8 set l = [k] + l", false),
    ] {
        let answer = at_once(&format!(
            "var l: list<int> = [] limit 99; invariant {invariant}; many {{ a(k: int, ks: list<int>) from A {step}; }}"
        ));
        assert_eq!(answer == "by induction", holds, "{step}: {answer}");
    }
}

#[test]
fn a_map_grows_only_by_a_new_key() {
    let counted = |guard: &str| {
        at_once(&format!(
            "var m: map<int, int> = {{}} limit 99; invariant size(m) == n;
            many {{ a(k: int) from A {guard} set m[k] = 1, n = n + 1; }}"
        ))
    };
    assert_eq!(counted("where !(k in m)"), "by induction");
    assert_eq!(counted(""), "refuted");
}
