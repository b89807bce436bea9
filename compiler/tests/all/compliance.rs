use std::path::Path;

use sessc_compiler::diagnostic::{Colour, render};
use sessc_compiler::source::MemoryLoader;
use sessc_compiler::verify::{Limits, Verdict, verify};
use sessc_compiler::{Checked, Compiler};

const ROLES: &str = "(role A, role B, role C)";

fn check_with(text: &str, others: MemoryLoader) -> Checked {
    let loader = others.with("test.scr", text);
    (Compiler::new().check(Path::new("test.scr"), None, &loader)).unwrap()
}

fn check(text: &str) -> Checked {
    check_with(text, MemoryLoader::default())
}

fn codes_of(checked: &Checked) -> String {
    let all = checked.diagnostics.iter().map(|found| found.code.id);
    Vec::from_iter(all.filter(|code| !code.starts_with("W03"))).join(" ")
}

fn codes(text: &str) -> String {
    codes_of(&check(text))
}

fn implementation(role: &str, body: &str) -> String {
    format!("local protocol Own at {role}{ROLES} implements Model {{\n  {body}\n}}\n")
}

fn against_local(model: &str, own: &str) -> String {
    let model = format!("local protocol Model at A{ROLES} {{\n  {model}\n}}\n");
    model + &implementation("A", own)
}

fn against_global(model: &str, role: &str, own: &str) -> String {
    format!("global protocol Model{ROLES} {{\n  {model}\n}}\n") + &implementation(role, own)
}

#[test]
fn what_may_change_and_what_may_not() {
    let sends = "choice at A { a() to B; } or { b() to B; }";
    let takes = "choice at B { a() from B; } or { b() from B; }";
    let asks = "choice at B { a() from B; x() to C; } or { b() from B; y() to C; }";
    let tells = "choice at B { a() from B; x() to C; } or { b() from B; x() to C; }";
    let calls = "rec X { a() to B; r() from B; continue X; }";
    let cases = [
        (sends, "a() to B;", ""),
        ("a() to B;", sends, "E1101"),
        ("a() from B;", takes, ""),
        (takes, "a() from B;", "E1102"),
        (sends, "", "E1103"),
        ("a() from B;", "", "E1102"),
        ("a() to B;", "a() to B; b() from B;", "E1103"),
        ("a() to B;", "a() to B; b() to C;", "E1101"),
        // The four rows of the table of reorderings, each way.
        ("a() from B; b() to B;", "b() to B; a() from B;", ""),
        ("b() to B; a() from B;", "a() from B; b() to B;", "E1103"),
        ("a() to B; b() to C;", "b() to C; a() to B;", ""),
        ("a() to B; b() to B;", "b() to B; a() to B;", "E1101"),
        ("a() from B; b() from C;", "b() from C; a() from B;", ""),
        (
            "a() from B; b() from B;",
            "b() from B; a() from B;",
            "E1102",
        ),
        ("a() to B; b() from C;", "b() from C; a() to B;", "E1103"),
        // An early send must be due whatever the peer chooses.
        (tells, &format!("x() to C; {takes}"), ""),
        (asks, &format!("x() to C; {takes}"), "E1101"),
        (
            "choice at B { a() from B; x() to C; } or { }",
            "x() to C; a() from B;",
            "E1101",
        ),
        // It may run ahead by a fixed number of rounds, and may leave nothing behind.
        (calls, &format!("a() to B; {calls}"), ""),
        (calls, "rec X { a() to B; continue X; }", "E1105"),
        (
            "k() from C; rec X { a() to B; continue X; }",
            "rec X { a() to B; continue X; }",
            "E1103",
        ),
        ("a(n: int) to B;", "a(n: int, s: string) to B;", ""),
        ("a(n: int) to B;", "a(n: string) to B;", "E1101"),
        ("a(n: int, s: string) from B;", "a(s: string) from B;", ""),
        ("a(n: int) from B;", "a(n: int, s: string) from B;", "E1102"),
    ];
    for (model, own, expected) in cases {
        assert_eq!(
            codes(&against_local(model, own)),
            expected,
            "{model} / {own}"
        );
    }
}

/// C learns the branch from who speaks first, which works only because B waits for `go`.
const RACE: &str = "choice at A {
    x() from A to C;
    go() from C to B;
    y() from B to C;
  } or {
    k() from A to B;
    y() from B to C;
  }";
const EAGER: &str = "y() to C;\n  choice at A, C { k() from A; } or { go() from C; }";

#[test]
fn a_reordering_is_judged_in_its_system() {
    assert_eq!(codes(&against_global(RACE, "B", EAGER)), "E1104");
    let told = RACE.replace("k() from A to B;", "k() from A to B; z() from A to C;");
    assert_eq!(codes(&against_global(&told, "B", EAGER)), "");
}

#[test]
fn blocks_are_compared_in_step() {
    let model = "many { get() from A to B; got() from B to A; } bye() from A to B;";
    for (own, expected) in [
        ("many { get() to B; got() from B; } bye() to B;", ""),
        ("bye() to B;", ""),
        ("many { get() to B; } bye() to B;", "E1102"),
        ("many { put() to B; } bye() to B;", "E1101"),
    ] {
        let text = format!("use concurrency;\n{}", against_global(model, "A", own));
        assert_eq!(codes(&text), expected, "{own}");
    }
    let deaf = format!(
        "use concurrency;\n{}",
        against_global(model, "B", "bye() from A;")
    );
    assert_eq!(codes(&deaf), "E1102");
}

#[test]
fn a_role_whose_guards_decide_its_direction_is_not_judged() {
    let model = "choice at B { a(n: int) from B where n > 0; b() to B; } or { a(n: int) from B where n <= 0; c() from B; }";
    let text = format!(
        "use refinements;\n{}",
        against_local(model, "a(n: int) from B; b() to B;")
    );
    assert_eq!(codes(&text), "E1105");
}

#[test]
fn a_guard_on_a_receive_must_let_in_all_that_may_come() {
    let split = |plus: &str, minus: &str| {
        format!(
            "choice at B {{ a(n: int) from B where n > 0; {plus} }} \
             or {{ a(n: int) from B where n <= 0; {minus} }}"
        )
    };
    let any = "a(n: int) from B to A;";
    let positive = "a(n: int) from B to A where n > 0;";
    let then_either = format!("{any} choice at B {{ x() from B to A; }} or {{ y() from B to A; }}");
    let echo = "q(k: int) from A to B; a(n: int) from B to A";
    let checks_echo = "q(k: int) to B; a(n: int) from B where n == k;";
    for (model, own, expected) in [
        (any, "a(n: int) from B where n > 5;", "E1102"),
        (positive, "a(m: int) from B where m > 1;", "E1102"),
        (positive, "a(m: int) from B where m >= 0;", "N1101"),
        (any, &split("", ""), "N1101"),
        (any, &split("", "").replace("<=", "<"), "E1102"),
        (&format!("{echo} where n == k;"), checks_echo, "N1101"),
        (&format!("{echo};"), checks_echo, "E1105"),
        // Each branch must comply by itself, unless the model has the same guards.
        (
            &then_either,
            &split("x() from B;", "y() from B;"),
            "E1102 E1102",
        ),
        (
            &format!("{any} x() from A to C; y() from B to A;"),
            &split("x() to C; y() from B;", "x() to C; y() from B;"),
            "N1101",
        ),
        ("a(n: int{n > 0}) from A to B;", "a(n: int) to B;", "N1101"),
    ] {
        let text = format!("use refinements;\n{}", against_global(model, "A", own));
        assert_eq!(codes(&text), expected, "{model} / {own}");
    }
    let steered = split("b() to B;", "c() from B;");
    let early = split("x() to C; y() from B;", "y() from B; x() to C;");
    let told = split("x() from B;", "y() from B;");
    for (model, own, expected) in [
        (&*steered, &steered, "N1101"),
        ("a(n: int) from B; y() from B; x() to C;", &early, "N1101"),
        (&told, &told, "N1101"),
        (&told, &split("y() from B;", "x() from B;"), "E1102 E1102"),
    ] {
        let text = format!("use refinements;\n{}", against_local(model, own));
        assert_eq!(codes(&text), expected, "{model} / {own}");
    }
}

#[test]
fn a_wait_for_runs_is_part_of_the_order() {
    let model = "many { get() from A to B; got() from B to A; } bye() from A to B after runs;";
    let runs = "many { get() to B; got() from B; }";
    for (own, expected) in [
        (&*format!("{runs} bye() to B;"), "E1101"),
        (&format!("{runs} bye() to B after runs;"), "N1101"),
        ("bye() to B;", "N1101"),
    ] {
        let text = format!("use concurrency;\n{}", against_global(model, "A", own));
        assert_eq!(codes(&text), expected, "{own}");
    }
}

#[test]
fn a_component_or_another_module_can_take_part() {
    let model = format!("module lib;\nglobal protocol Model{ROLES} {{ a() from A to B, C; }}");
    let with = |text: String| {
        let others = MemoryLoader::default().with("lib.scr", model.as_str());
        codes_of(&check_with(&format!("import lib;\n{text}"), others))
    };
    let component = |body: &str| {
        format!("component X plays A {{ local protocol implements lib.Model {{ {body} }} }}")
    };
    assert_eq!(with(component("a() to C; a() to B;")), "");
    assert!(with(component("a() to C;")).contains("E1103"));
    assert_eq!(with(implementation("A", "a() to B, C;")), "E1106");
}

/// Every order of one role's steps: what complies is safe beside the other roles.
#[test]
fn what_complies_is_safe_to_verify() {
    let model =
        "a() from B to A; b() from A to C; c() from C to A; d() from B to A; e() from A to B;";
    let steps = [
        "a() from B;",
        "b() to C;",
        "c() from C;",
        "d() from B;",
        "e() to B;",
    ];
    let peers = format!(
        "local protocol Own at B{ROLES} {{ a() to A; d() to A; e() from A; }}
         local protocol Own at C{ROLES} {{ b() from A; c() to A; }}"
    );
    let mut accepted = 0;
    for number in 0..120 {
        let (mut left, mut number, mut own) = (steps.to_vec(), number, String::new());
        for count in (1..=left.len()).rev() {
            own += left.remove(number % count);
            number /= count;
        }
        let checked = check(&(against_global(model, "A", &own) + &peers));
        if !checked.has_errors() {
            accepted += 1;
            let verdict = verify(&checked.locals, Limits::default())[0].verdict;
            assert_eq!(verdict, Some(Verdict::Safe), "{own}");
        }
    }
    // `a` before `d`, and `b` before both `c` and `d`: five orders, with `e` anywhere in each.
    assert_eq!(accepted, 25);
}

#[test]
fn each_fault_marks_both_ends() {
    let asks = "ask() to B;\n  choice at B {\n    yes() from B;\n  } or {\n    no() from B;\n  }";
    let calls = "rec X { a() to B; r() from B; continue X; }";
    let guarded = against_global("a(n: int) from A to B where n > 0;", "A", "a(n: int) to B;");
    for (code, text) in [
        (
            "E1101",
            against_local("a() to B;\n  b() to B;", "a() to B;\n  c() to B;"),
        ),
        ("E1102", against_local(asks, "ask() to B;\n  yes() from B;")),
        (
            "E1103",
            against_local("a() to B;", "a() to B;\n  b() from C;"),
        ),
        ("E1104", against_global(RACE, "B", EAGER)),
        (
            "E1105",
            against_local(calls, "rec X { a() to B; continue X; }"),
        ),
        (
            "E1106",
            against_local("", "").replace("implements Model", "implements Modle"),
        ),
        ("N1101", format!("use refinements;\n{guarded}")),
    ] {
        let checked = check(&text);
        let found = checked.diagnostics.iter().filter(|it| it.code.id == code);
        let shown = found.map(|it| render(it, &checked.sources, Colour::Plain));
        insta::assert_snapshot!(code, format!("{text}\n{}", String::from_iter(shown)));
    }
}
