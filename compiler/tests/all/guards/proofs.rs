//! What is proved, refuted or left open about guards.

use sessc_compiler::Compiler;

use super::solver::Z3;
use super::support::{assert_codes, check, check_with, codes_of};

fn alone(guard: &str) -> String {
    format!(
        "a(x: int, u: uint, d: double, p: bool, s: string, l: list<int>, t: duration) from A to B where {guard};"
    )
}

#[test]
fn a_guard_that_contradicts_itself_is_an_error() {
    for guard in [
        "x > 5 && x < 6",
        "false",
        "2 * x == 7",
        "u < 0",
        "u < 3 && u - 3 >= 0",
        "x > 9223372036854775807",
        "p && !p",
        "d > 1.0 && d <= 1.0",
        r#"s == "a" && s == "b""#,
        r#"s == "abc" && size(s) != 3"#,
        r#"size(s) == 0 && s != """#,
        "x in [1, 2] && x > 2",
        "size(l) == 0 && x in l",
        "l.all(i, i > x) && l.exists(i, i < x) && size(l) < 2",
        "t > 1s && t < x * 1s && x < 2",
        r#"s.matches("a") && x != x"#,
    ] {
        assert_codes(&alone(guard), &["E0527"]);
    }
}

#[test]
fn a_guard_that_something_satisfies_draws_no_remark() {
    for guard in [
        "x > 5 && x < 7",
        "d != d",
        "d > 1.0 && d < 1.0000001",
        r#"s != "" && size(s) < 9"#,
        "x % 2 == 1 && x > 9",
        "l.all(i, i > 0) && x in l",
        r#"p || s.matches("a")"#,
        "(p ? x : -x) > 3 && x < 0",
    ] {
        assert_codes(&alone(guard), &[]);
    }
}

#[test]
fn what_cannot_be_decided_is_said_to_be_left_open() {
    for guard in [
        r#"s.matches("^a") && s.startsWith("b")"#,
        "x * x == 2",
        "l.exists(i, i > 0) && l.exists(i, i < 0)",
    ] {
        assert_codes(&alone(guard), &["N0520"]);
    }
}

#[test]
#[ignore = "needs z3"]
fn z3_decides_products() {
    let with_z3 = |guard| codes_of(&check_with(Compiler::new().with_solver(Z3), &alone(guard)));
    assert_eq!(
        [with_z3("x * x == 2"), with_z3("x * x == 49")],
        [vec!["E0527"], vec![]]
    );
}

#[test]
fn earlier_guards_and_sets_can_rule_a_message_out() {
    let after = |earlier: &str| {
        format!(
            "{earlier} b(y: int) from B to A where y > x && y < 5; c() from A to B where y > 9;"
        )
    };
    assert_codes(&after("a(x: int) from A to B where x > 10;"), &["E0527"]);
    let either = "choice at A { a(x: int) from A to B where x > 10; } or { e(x: int) from A to B where x < 0; }";
    assert_codes(&after(either).replace("y > 9", "y > 0"), &[]);
    assert_codes(
        "var n: int = 0; a() from A to B set n = n + 1; b() from A to B where n == 2;",
        &["E0527"],
    );
    assert_codes(
        "var n: int = 0; rec L { choice at A { a() from A to B set n = n + 1; continue L; } or { b() from A to B where n == 500; } }",
        &[],
    );
}

#[test]
fn what_other_runs_may_do_rules_nothing_out() {
    assert_codes(
        "var n: int = 0; go() from A to B; many { a() from A to B set n = n + 1; } b() from A to B where n == 2;",
        &[],
    );
    assert_codes(
        "var n: int = 0; go() from A to B; many { a() from A to B where n == 0 set n = 1; b() from A to B where n == 0; } or_else() from A to B set n = 0;",
        &[],
    );
    assert_codes(
        "go() from A to B; par { a(x: int) from A to B; } and { b(y: int) from A to B; } c() from A to B where x == 1 && y == 2;",
        &[],
    );
}

#[test]
fn a_branch_that_one_caller_needs_is_not_dead() {
    assert_codes(
        "use refinements;
         aux global protocol Sign(role A, role B) {
           choice at B { plus() from B to A where x >= 0; } or { minus() from B to A where x < 0; }
         }
         global protocol P(role A, role B) {
           a(x: int) from A to B where x > 0; do Sign(A, B); b(x: int) from A to B where x < 0; do Sign(A, B);
         }",
        &[],
    );
}

fn stuck_when(text: &str) -> Option<String> {
    let checked = check(text);
    assert!(
        codes_of(&checked).iter().all(|code| *code == "W0521"),
        "{text}: {:?}",
        codes_of(&checked)
    );
    let warning = checked
        .diagnostics
        .iter()
        .find(|found| found.code.id == "W0521");
    warning.map(|found| found.primary.text.clone())
}

#[test]
fn a_choice_is_proved_to_go_on_or_refuted_with_values() {
    let choice = |given: &str, a: &str, b: &str| {
        stuck_when(&format!(
            "ask(x: int, s: string, d: double) from A to B where {given};
             choice at B {{ a(y: int) from B to A where {a}; }} or {{ b(y: int) from B to A where {b}; }}"
        ))
    };
    assert_eq!(
        choice("true", "x > 7", "x < 7").as_deref(),
        Some("when x = 7")
    );
    assert_eq!(choice("x != 7", "x > 7", "x < 7"), None);
    assert_eq!(choice("true", "y > x", "x < 0"), None);
    assert_eq!(
        choice("x <= 10", "y > x && y < 10", "x == 10").as_deref(),
        Some("when x = 9")
    );
    assert_eq!(
        choice(r#"s in ["a", "b", "c"]"#, r#"s == "a""#, r#"s == "c""#).as_deref(),
        Some(r#"when s = "b""#)
    );
    assert_eq!(
        choice("true", "d > 0.0", "d <= 0.0").as_deref(),
        Some("when d = NaN")
    );
}

#[test]
fn a_counted_loop_is_proved_to_end_or_shown_to_overshoot() {
    let counted = |step: i32| {
        stuck_when(&format!(
            "var n: int = 0;
             rec L {{ choice at A {{ more() from A to B where n < 5 set n = n + {step}; continue L; }}
                      or {{ done() from A to B where n == 5 || n == 0; }} }}"
        ))
    };
    assert_eq!([counted(1), counted(2)], [None, Some("when n = 6".into())]);
}

#[test]
fn a_counterexample_must_get_past_every_guard_on_its_way() {
    // `n` passes 2 only if the loop goes round more often than `i` lets it.
    let text = "var i: int = 0; var n: int = 0;
        rec L { choice at A { a() from A to B where i < 2 set i = i + 1; b() from B to A set n = n + 1; continue L; }
                or { c() from A to B; } }
        choice at A { low() from A to B where n < 2; } or { two() from A to B where n == 2; }";
    assert!(!codes_of(&check(text)).contains(&"W0521"));
}

#[test]
fn an_invariant_is_proved_by_induction_or_refuted() {
    let looped = |guard: &str| {
        format!(
            "rec L [n<A, B>: (n: int{{n >= 0}}) = 5] {{ take(x: int{{{guard}}}) from A to B; continue L [n - x]; }}"
        )
    };
    assert_codes(&looped("x <= n"), &[]);
    assert_codes(&looped("x < 0"), &[]);
    assert_codes(&looped("x > 0"), &["W0522"]);
}
