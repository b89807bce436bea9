use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sessc_compiler::Compiler;
use sessc_compiler::diagnostic::{Colour, render};
use sessc_compiler::source::MemoryLoader;
use sessc_compiler::verify::{Limits, Verdict, Verification, verify};

const ROLES: [&str; 3] = ["A", "B", "C"];

fn system(bodies: &[impl AsRef<str>]) -> String {
    let local = |(role, body): (&&str, &str)| {
        format!("local protocol S at {role}(role A, role B, role C) {{\n  {body}\n}}\n")
    };
    ROLES
        .iter()
        .zip(bodies.iter().map(AsRef::as_ref))
        .map(local)
        .collect()
}

fn run(text: &str, limits: Limits) -> (Verification, String) {
    let loader = MemoryLoader::default().with("test.scr", text);
    let checked = Compiler::new()
        .check(Path::new("test.scr"), None, &loader)
        .unwrap();
    assert!(!checked.has_errors(), "{text}\n{:?}", checked.diagnostics);
    let result = verify(&checked.locals, limits).remove(0);
    let shown = result
        .diagnostics
        .iter()
        .map(|it| render(it, &checked.sources, Colour::Plain));
    let shown = format!("{text}\n{}", shown.collect::<String>());
    (result, shown)
}

fn verdict(bodies: &[&str]) -> (Verdict, usize) {
    let (result, _) = run(&system(bodies), Limits::default());
    (result.verdict.unwrap(), result.bound)
}

#[test]
fn the_bound_is_the_least_that_is_enough() {
    let crossing = [
        "a() to B; a() to B; b() from B; b() from B;",
        "b() to A; b() to A; a() from A; a() from A;",
    ];
    assert_eq!(verdict(&crossing), (Verdict::Safe, 2));
    let stream = [
        "rec X { a() to B; continue X; }",
        "rec X { a() from A; continue X; }",
    ];
    assert_eq!(verdict(&stream), (Verdict::Safe, 1));
}

#[test]
fn an_open_role_accepts_anything_and_sends_what_is_awaited() {
    let asks = "ask() to C; choice at C { yes() from C; a() to B; } or { no() from C; b() to B; }";
    let (result, _) = run(
        &system(&[asks, "choice at A { a() from A; } or { b() from A; }"]),
        Limits::default(),
    );
    assert_eq!(
        (result.verdict.unwrap(), result.open),
        (Verdict::Safe, vec!["C".to_owned()])
    );
    assert_eq!(verdict(&[asks, "a() from A;"]).0, Verdict::Unsafe);
}

#[test]
fn a_receiver_must_find_its_fields() {
    let sent = "a(n: int, s: string) to B;";
    for (received, expected) in [
        ("a(s: string) from A;", Verdict::Safe),
        ("a(int, string) from A;", Verdict::Safe),
        ("a(n: string) from A;", Verdict::Unsafe),
    ] {
        assert_eq!(verdict(&[sent, received]).0, expected, "{received}");
    }
}

#[test]
fn a_role_that_starves_while_others_go_on_is_a_fault() {
    let bodies = [
        "rec X { a() to B; continue X; }",
        "rec X { a() from A; continue X; }",
        "c() from A;",
    ];
    assert_eq!(verdict(&bodies).0, Verdict::Unsafe);
}

#[test]
fn a_message_that_a_guard_refuses_is_never_read() {
    let text = format!(
        "use refinements;\n{}",
        system(&[
            "a(n: int) to B where n > 0;",
            "a(n: int) from A where n < 0;"
        ])
    );
    assert_eq!(
        run(&text, Limits::default()).0.verdict,
        Some(Verdict::Unsafe)
    );
}

#[test]
fn each_fault_marks_both_of_its_ends() {
    let unread = system(&[
        "hi() to B;\n  choice at A { yes() to B; } or { no() to B; }",
        "hi() from A;\n  yes() from A;",
    ]);
    let deadlock = system(&["go() to B;\n  b() from B;", "go() from A;\n  a() from A;"]);
    let flood = system(&[
        "rec X { a() to B; a() to B; b() from B; continue X; }",
        "rec X { b() to A; a() from A; continue X; }",
    ]);

    for (code, text) in [("E1001", unread), ("E1002", deadlock), ("E1003", flood)] {
        insta::assert_snapshot!(code, run(&text, Limits::default()).1);
    }
}

/// For each state: whether it sends, its peer, and the state that each of its labels leads to.
type Machine = Vec<(bool, usize, Vec<usize>)>;

fn machine() -> impl Strategy<Value = Machine> {
    let state = (
        any::<bool>(),
        1..3usize,
        prop::collection::vec(0..4usize, 1..3),
    );
    prop::collection::vec(state, 3)
}

/// States are `aux` protocols, and state 3 is the end.
fn written(machines: &[Machine]) -> String {
    let mut text = system(&ROLES.map(|role| format!("do {role}0(A, B, C);")));
    for (own, (role, machine)) in ROLES.iter().zip(machines).enumerate() {
        for (state, (sends, peer, targets)) in machine.iter().enumerate() {
            let peer = ROLES[(own + peer) % 3];
            let (chooser, way) = if *sends {
                (*role, "to")
            } else {
                (peer, "from")
            };
            let branches = targets.iter().enumerate().map(|(label, target)| {
                let next = if *target < 3 {
                    format!("do {role}{target}(A, B, C);")
                } else {
                    String::new()
                };
                format!("{{ m{label}() {way} {peer}; {next} }}")
            });
            let body = branches.collect::<Vec<_>>().join(" or ");
            text += &format!(
                "aux local protocol {role}{state} at {role}(role A, role B, role C) {{ choice at {chooser} {body} }}\n"
            );
        }
    }
    text
}

/// Each of two roles mirrors the other, but for one slip. Random roles are hardly ever safe.
fn mirrored() -> impl Strategy<Value = Vec<Machine>> {
    (machine(), 0..6usize, any::<bool>(), machine()).prop_map(|(first, slip, flips, third)| {
        let first: Machine = first
            .into_iter()
            .map(|(sends, _, next)| (sends, 1, next))
            .collect();
        let mut second: Machine = first
            .iter()
            .map(|(sends, _, next)| (!sends, 2, next.clone()))
            .collect();
        match second.get_mut(slip) {
            Some(state) if flips => state.0 = !state.0,
            Some(state) => state.2.reverse(),
            None => {}
        }
        vec![first, second, third]
    })
}

#[test]
fn the_reduction_changes_no_verdict() {
    let config = Config {
        rng_seed: RngSeed::Fixed(11),
        failure_persistence: None,
        ..Config::with_cases(600)
    };
    let counts = std::cell::RefCell::new([0; 3]);
    let three = prop::collection::vec(machine(), 3).prop_map(|machines| written(&machines));
    let two = mirrored().prop_map(|machines| written(&machines).replace("do C0(A, B, C);\n", ""));
    let outcome =
        proptest::test_runner::TestRunner::new(config).run(&prop_oneof![three, two], |text| {
            let limits = Limits {
                bound: 3,
                ..Limits::default()
            };
            let reduced = run(&text, limits).0.verdict;
            prop_assert_eq!(
                reduced,
                run(
                    &text,
                    Limits {
                        reduce: false,
                        ..limits
                    }
                )
                .0
                .verdict,
                "{}",
                text
            );
            counts.borrow_mut()[reduced.unwrap() as usize] += 1;
            Ok(())
        });
    outcome.unwrap();
    let [safe, faulty, _] = counts.into_inner();
    assert!(safe > 50 && faulty > 50, "{safe} safe and {faulty} unsafe");
}
