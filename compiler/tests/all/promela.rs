//! What the export to Promela warns of and refuses. Spin itself runs in `tests/debian`.

use sessc_compiler::Compiler;
use sessc_compiler::diagnostic::{Colour, render};
use sessc_compiler::generate::promela;
use sessc_compiler::source::MemoryLoader;

/// The model of a role A that talks to an open role B, if there is one, and what is reported.
fn export(body: &str) -> (Option<String>, String) {
    let text = format!(
        "use concurrency, invariants, refinements;\nlocal protocol P at A(role A, role B) {{\n  {body}\n}}\n"
    );
    let (compiler, loader) = (Compiler::new(), MemoryLoader::default().with("p.scr", text));
    let checked = compiler.check("p.scr".as_ref(), None, &loader).unwrap();
    assert!(!checked.has_errors(), "{:?}", checked.diagnostics);
    let mut report = Vec::new();
    let files = promela::files(
        &compiler,
        &checked.systems[0],
        &checked.sources,
        &mut report,
    )
    .unwrap();
    let shown = report
        .iter()
        .map(|it| render(it, &checked.sources, Colour::Plain));
    let model = files
        .into_iter()
        .next()
        .map(|file| String::from_utf8(file.content).unwrap());
    (model, Vec::from_iter(shown).join("\n"))
}

#[test]
fn a_bounded_field_is_written_out_and_an_equal_one_is_computed() {
    let (model, report) = export(
        "var n: int = 0; invariant small: n < 4;
  add(x: int, unread: string) from B where x > 0 && x <= 2 set n = n + x;
  sum(y: int) to B where y == n * 2 set n = y;",
    );
    assert_eq!(report, "");
    insta::assert_snapshot!("model", model.unwrap());
}

#[test]
fn too_many_payloads() {
    let (model, report) =
        export("a(x: int, y: int) to B where x >= 0 && x < 99 && y >= 0 && y < 99;");
    assert_eq!(model, None);
    insta::assert_snapshot!("E1401", report);
}

#[test]
fn what_is_left_out_is_named_in_the_model_too() {
    let (model, report) = export(
        "var all: list<int> = [] limit 9; invariant short: size(all) < 2;
  a(s: string) to B where s.startsWith(\"*/\") set all = all + [1];",
    );
    assert!(
        model
            .unwrap()
            .contains(r#" * p.scr:4: the model leaves out `s.startsWith("* /")`"#)
    );
    insta::assert_snapshot!("W1402", report);
}

#[test]
fn samples() {
    let (_, report) = export("many { a(x: int) from B where x > 3; b() to B; }");
    insta::assert_snapshot!("W1403", report);
}
