//! `sessc verify` with values: guards, invariants, bounds and the reductions.

mod examples;
mod invariants;
mod random;
mod safety;

use std::path::Path;

use sessc_compiler::diagnostic::{Colour, Diagnostic, render};
use sessc_compiler::source::MemoryLoader;
use sessc_compiler::verify::{Limits, Outcome, Property, Verification};
use sessc_compiler::{Checked, Compiler};

const USES: &str = "use concurrency, invariants, refinements, timing;\n";

/// Enough for every search here that ends, and quick for those that do not.
fn limits() -> Limits {
    Limits {
        states: 20_000,
        ..Limits::default()
    }
}

fn check(text: &str) -> Checked {
    let loader = MemoryLoader::default().with("test.scr", text);
    (Compiler::new().check(Path::new("test.scr"), None, &loader)).unwrap()
}

fn rendered(diagnostics: &[Diagnostic], checked: &Checked) -> String {
    let each = diagnostics.iter();
    let each = each.map(|it| render(it, &checked.sources, Colour::Plain) + "\n");
    each.collect()
}

/// The result for the only system, and its errors as they are shown.
fn verify_with(text: &str, limits: Limits) -> (Verification, String) {
    let checked = check(text);
    let errors = rendered(&checked.diagnostics, &checked);
    assert!(!checked.has_errors(), "{text}\n{errors}");
    let result = Compiler::new().verify(&checked, limits).remove(0);
    let shown = rendered(&result.diagnostics, &checked);
    (result, shown)
}

fn verify(text: &str) -> (Verification, String) {
    verify_with(text, limits())
}

/// Local protocols at A, B and C, in that order, with these entries in their `system` block.
fn system(entries: &str, bodies: &[&str]) -> String {
    let local = |(role, body): (&str, &&str)| {
        format!("local protocol S at {role}(role A, role B, role C) {{\n  {body}\n}}\n")
    };
    let locals: String = ["A", "B", "C"].into_iter().zip(bodies).map(local).collect();
    format!("{USES}system S {{ {entries} }}\n{locals}")
}

/// How it was proved, or else `refuted` or `unknown`.
fn answer(property: &Property) -> &str {
    match &property.outcome {
        Outcome::Proved { method, .. } => method,
        Outcome::Refuted { .. } => "refuted",
        Outcome::Unknown { .. } => "unknown",
    }
}

fn answers(text: &str) -> Vec<String> {
    let properties = verify(text).0.properties;
    properties.iter().map(|it| answer(it).into()).collect()
}
