use sessc_compiler::diagnostic::Severity;
use sessc_compiler::editor::Problem;

use super::*;

fn errors(project: &Project) -> Vec<Problem> {
    let mut report = project.ask(|editor, path, _| editor.check(path)).unwrap();
    report.verify(&sessc_compiler::Compiler::new());
    Vec::from_iter(
        report
            .problems()
            .into_iter()
            .filter(|it| it.severity == Severity::Error),
    )
}

/// The title of each fix for the first error, and the text that it gives.
fn fixes(text: &str) -> Vec<(String, String)> {
    let project = Project::of(text);
    let place = errors(&project).remove(0).place;
    let mark = place.start..place.end;
    let fixes = project.ask(|editor, path, _| editor.fixes(path, &[mark]));
    Vec::from_iter(
        fixes
            .into_iter()
            .map(|fix| (fix.title, project.text_after(&fix.edits, "main.scr"))),
    )
}

/// Every fix must leave no error, and one must give `mended`.
fn mends(broken: &str, mended: &str) {
    let fixes = fixes(broken);
    for (title, text) in &fixes {
        assert_eq!(errors(&Project::of(text)), [], "{title}:\n{text}");
    }
    assert!(fixes.iter().any(|(_, text)| text == mended), "{fixes:#?}");
}

fn system(a: &str, b: &str) -> String {
    format!(
        "local protocol S at A(role A, role B) {{ {a} }}\nlocal protocol S at B(role A, role B) {{\n{b}\n}}"
    )
}

#[test]
fn a_missing_receive() {
    let a = "one() to B; two(n: int) to B; three() to B;";
    let whole = system(
        a,
        "  one() from A; // first\n  two(n: int) from A;\n  three() from A;",
    );
    mends(&whole.replace("  two(n: int) from A;\n", ""), &whole);
    mends(
        &whole.replace("\n  two(n: int) from A;\n  three() from A;", ""),
        &whole,
    );
}

#[test]
fn a_missing_send() {
    let whole = system(
        "ask() to B; tell(n: int) from B;",
        "  ask() from A;\n  tell(n: int) to A;",
    );
    mends(&whole.replace("\n  tell(n: int) to A;", ""), &whole);
}

#[test]
fn a_missing_branch_gets_the_rest_of_its_conversation() {
    let a = "rec Mine { choice at A { stop() to B; } or { get() to B;
               choice at B { hit() from B; continue Mine; } or { miss() from B; } } }";
    let mended = "  rec Yours {
    choice at A {
      stop() from A;
    } or {
      get() from A;
      choice at B {
        hit() to A;
        continue Yours;
      } or {
        miss() to A;
      }
    }
  }";
    mends(
        &system(a, "  rec Yours {\n    stop() from A;\n  }"),
        &system(a, mended),
    );
}

#[test]
fn a_role_that_is_not_told_of_a_choice() {
    let mended = "protocol P(role A, role B, role C) {\r
  choice at A {\r
    yes() from A to B;\r
    yes() from A to C;\r
    go() from C to B;\r
  } or {\r
    no() from A to B;\r
    no() from A to C;\r
  }\r
}";
    let lines = mended
        .split_inclusive('\n')
        .filter(|line| !line.contains("A to C"));
    mends(&String::from_iter(lines), mended);
}

#[test]
fn a_slip_and_a_missing_plugin() {
    let whole = "use timing;\n\nprotocol P(role Buyer, role B) { a() from Buyer to B; b() from B to Buyer within 1s; }";
    mends(&whole.replace("from Buyer", "from Byuer"), whole);
    mends(&whole.replace("use timing;\n\n", ""), whole);
}

#[test]
fn a_payload_that_differs() {
    let whole = system("pay(n: int) to B;", "pay(n: int) from A;");
    mends(&whole.replace("int) from", "string) from"), &whole);
}

#[test]
fn a_fault_that_is_in_two_places_is_mended_in_one_at_a_time() {
    let a = "choice at B { yes() from B; bye() to B; } or { no() from B; bye() to B; }";
    let b = "  choice at B {\n    yes() to A;\n  } or {\n    no() to A;\n  }";
    let [(_, halfway)] = fixes(&system(a, b)).try_into().unwrap();
    let whole = b.replace("to A;", "to A;\n    bye() from A;");
    mends(&halfway, &system(a, &whole));
}

#[test]
fn a_missing_branch_that_starts_the_peers_outer_loop_again() {
    let a = "rec X { ask() from B; rec Y { choice at A { item() to B; continue Y; }
               or { none() to B; continue X; } } }";
    let b = "  ask() to A;\n  rec Z {\n    item() from A;\n    continue Z;\n  }";
    let mended = "  ask() to A;
  rec Z {
    choice at A {
      item() from A;
      continue Z;
    } or {
      none() from A;
      ask() to A;
      continue Z;
    }
  }";
    mends(&system(a, b), &system(a, mended));
}

#[test]
fn a_deadlock_is_marked_and_mended_at_its_cause() {
    let text = |b: &str| {
        let roles = "(role A, role B, role C)";
        format!(
            "local protocol S at C{roles} {{ rec X {{ log() from A; continue X; }} }}
             local protocol S at A{roles} {{ rec X {{ ask() from B; tell() to B; log() to C; continue X; }} }}
             local protocol S at B{roles} {{ rec X {{ {b} continue X; }} }}"
        )
    };
    mends(
        &text("tell() from A; ask() to A;"),
        &text("ask() to A; tell() from A;"),
    );
}

#[test]
fn nothing_is_offered_that_only_moves_the_error() {
    let a = "rec X { ask() to B; tell() from B; continue X; }";
    assert_eq!(fixes(&system(a, "ask() from A; tell() to A;")), []);
}
