//! Files as people really save them, and files that are far too much.

use std::path::Path;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sessc_compiler::diagnostic::MAX_ERRORS;
use sessc_compiler::source::MemoryLoader;
use sessc_compiler::{Compiler, UsageError};

use super::support::{accepted, check, check_with, errors, local_of, monitor, protocol, rendered};

const SAMPLE: &str = "use timing, refinements, concurrency;
type Item { sku: string, tags: list<string> }
global protocol P(role A, role B) {
  var total: int = 0;
  open(limit: int, secret card: string) from A to B where limit > 0 reset t; // first
  many {
    add(item: Item, n: int) from A to B where total + n <= limit
      set total = total + n;
    added() from B to A within 5s;
  }
  rec X {
    choice at A { wait() from A to B; continue X; } or { do Close(A, B); }
  }
}
aux global protocol Close(role A, role B) { close() from A to B; }
";

#[test]
fn how_a_file_is_saved_changes_nothing() {
    let clean = monitor(SAMPLE, "B");
    let variants = [
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace('\n', "\r\n"),
        SAMPLE.replace('\n', "\r"),
        SAMPLE.replace("  ", "\t"),
        SAMPLE.trim_end().to_owned(),
        format!("{SAMPLE}// no newline"),
        SAMPLE.replace("first", "première 最初 🙂"),
    ];
    for variant in variants {
        assert_eq!(monitor(&variant, "B"), clean, "{variant:?}");
    }
}

#[test]
fn a_diagnostic_has_its_line_whatever_ends_the_lines() {
    let shown = |end: &str| {
        let text = SAMPLE.replace("added() from B", "added() from Z");
        rendered(&check(&text.replace('\n', end)))
    };
    assert!(shown("\n").contains(".scr:9:18"), "{}", shown("\n"));
    assert_eq!([shown("\r"), shown("\r\n")], [shown("\n"), shown("\n")]);
}

#[test]
fn files_that_are_not_protocols_say_what_they_are() {
    let message = |bytes: &[u8]| {
        let checked = check_with(bytes, MemoryLoader::default());
        assert!(rendered(&checked).starts_with("error[E0010]"));
        checked.diagnostics[0].message.clone()
    };
    assert_eq!(message(b""), "the file is empty");
    assert!(message(b"// caf\xe9\nmodule test;").contains("not UTF-8"));
    assert!(message(b"\xff\xfem\0o\0").contains("not UTF-8"));
    assert!(message(&vec![b' '; (16 << 20) + 1]).contains("larger than"));
    let missing = Compiler::new().check(Path::new("gone.scr"), None, &MemoryLoader::default());
    assert!(matches!(missing, Err(UsageError::Unreadable(..))));
}

#[test]
fn deep_nesting_is_refused_and_the_limit_itself_works() {
    let nest = |depth| {
        protocol(&format!(
            "{}{}",
            "choice at A { m() from A to B, C;".repeat(depth),
            "} or { k() from A to B, C; }".repeat(depth)
        ))
    };
    assert!(local_of(&accepted(&nest(63)), "B").contains("aux local protocol"));
    assert_eq!(errors(&check(&nest(10_000))), ["E0003"]);
    assert_eq!(
        errors(&check(&protocol(&format!(
            "m({}int) from A to B;",
            "list<".repeat(10_000)
        )))),
        ["E0003"]
    );
}

#[test]
fn an_ir_that_is_too_deep_to_load_is_refused() {
    let loads = |depth| {
        let document = format!("{}1{}", "{ a = ".repeat(depth), " }".repeat(depth));
        let checked = accepted(&format!(
            r#"global protocol P(role A, role B) {{ m() from A to B; }}
            wire W: http {{ session = "k"; refuse = 409 json {document}; m = request POST "/"; }}
            link A, B over W;"#
        ));
        let protocol = checked.protocol().unwrap();
        match checked.ir(protocol, protocol.role("B").unwrap()) {
            Ok(ir) => Ok(sessc_ir::Ir::from_json(&ir.to_json().unwrap()).unwrap() == ir),
            Err(errors) => Err(errors[0].message.clone()),
        }
    };
    assert_eq!(loads(39), Ok(true));
    assert_eq!(
        loads(40),
        Err("the IR of `B` would nest more than 127 deep".into())
    );
}

#[test]
fn long_chains_of_calls_need_no_stack() {
    let calls = (0..10_000).map(|n| {
        format!(
            "aux protocol Q{n}(role A, role B) {{ m() from A to B; do Q{}(A, B); }}\n",
            n + 1
        )
    });
    let ends =
        "protocol P(role A, role B) { do Q0(A, B); } aux protocol Q10000(role A, role B) { }";
    let checked = accepted(&(calls.collect::<String>() + ends));
    assert_eq!(local_of(&checked, "B").lines().count(), 10_002);
}

#[test]
fn types_that_double_are_refused() {
    let types: String = (0..15)
        .map(|n| format!("type T{n} {{ a: T{m}, b: T{m} }}\n", m = n + 1))
        .collect();
    assert!(errors(&check(&types)).contains(&"E0108"));
}

#[test]
fn a_machine_that_must_remember_too_much_is_refused() {
    // C cannot see which `a` starts the countdown, so it must remember the last 20 messages.
    let step = "choice at A { a() from A to C; } or { b() from A to C; }";
    let body = format!(
        "rec X {{ choice at B {{ more() from B to A; {step} continue X; }} or {{ last() from B to A; a() from A to C; {} }} }}",
        step.repeat(20)
    );
    assert_eq!(errors(&check(&protocol(&body))), ["E0203"]);
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    for statement in ["? ;", "m() from X to B;"] {
        let checked = check(&protocol(&statement.repeat(10_000)));
        assert_eq!(checked.diagnostics.len(), MAX_ERRORS);
        assert_eq!(
            checked.diagnostics[MAX_ERRORS - 1].notes,
            ["sessc stops after 100 errors"]
        );
    }
}

#[test]
fn damaged_text_gets_a_verdict_that_can_be_shown() {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[4; 32]);
    let mut below = |bound: usize| rng.next_u32() as usize % bound;
    let pieces: Vec<&str> = SAMPLE
        .split_inclusive([' ', '(', ';'])
        .chain(["é", "\"", "(*", "/*", "\r", "\0", "}", "par", "anytime"])
        .collect();
    let mut rejected = 0;
    for _ in 0..2_000 {
        let mut text: Vec<&str> = SAMPLE.split_inclusive([' ', '(', ';']).collect();
        for _ in 0..=below(3) {
            let at = below(text.len());
            text.splice(
                at..(at + below(3)).min(text.len()),
                (0..below(2)).map(|_| pieces[below(pieces.len())]),
            );
        }
        let checked = check(&text.concat());
        assert_eq!(rendered(&checked).contains("error["), checked.has_errors());
        rejected += usize::from(checked.has_errors());
        for protocol in checked.protocols.iter().filter(|_| !checked.has_errors()) {
            protocol
                .roles()
                .for_each(|(role, _)| checked.ir(protocol, role).unwrap().validate().unwrap());
        }
    }
    assert!((1_000..1_950).contains(&rejected), "{rejected}");
}
