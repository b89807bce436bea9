//! A snapshot for each code of the core and of `concurrency`, with its input beside the message.

use std::fs;
use std::path::Path;

use sessc_compiler::Compiler;
use sessc_compiler::diagnostic::{Colour, Diagnostic, render, to_json};
use sessc_compiler::nom::bytes::complete::tag;
use sessc_compiler::plugin::{Analysis, Lowering, Place, Plugin, Syntax};
use sessc_compiler::source::SourceMap;
use sessc_compiler::syntax::toolkit::{Input, Parsed, keyword};
use sessc_compiler::syntax::tree::Block;

use super::support::{accepted, check, errors, rendered};

const TWO: &str = "global protocol P(role A, role B) {";
const THREE: &str = "global protocol P(role A, role B, role C) {";

/// Each case is a line `== CODE name`, and then a file. `{2` and `{3` open a protocol of so many roles.
const CASES: &str = include_str!("diagnostics.txt");

#[test]
fn each_fault_has_its_message() {
    for case in CASES.split("== ").skip(1) {
        let (title, source) = case.split_once('\n').unwrap();
        let source = source.replace("{2", TWO).replace("{3", THREE);
        let checked = check(&source);
        let codes: Vec<&str> = checked
            .diagnostics
            .iter()
            .map(|found| found.code.id)
            .collect();
        assert!(
            codes.contains(&&title[..5]),
            "{title}\n{}",
            rendered(&checked)
        );
        insta::assert_snapshot!(
            title.replace(' ', "_"),
            format!("{source}\n{}", rendered(&checked))
        );
    }
}

#[test]
fn nesting_past_the_limit() {
    let source = format!("{TWO}\n{}{}}}", "rec X {\n".repeat(64), "}".repeat(64));
    insta::assert_snapshot!("E0003_nesting", rendered(&check(&source)));
}

#[test]
fn calls_that_double_at_each_level() {
    let levels = (0..40).map(|n| {
        format!(
            "aux protocol Q{n}(role A, role B) {{ do Q{m}(A, B); do Q{m}(A, B); }}\n",
            m = n + 1
        )
    });
    let last = "aux protocol Q40(role A, role B) { m() from A to B; }";
    let source = format!(
        "{TWO} do Q0(A, B); }}\n{}{last}",
        levels.collect::<String>()
    );
    insta::assert_snapshot!("E0203_doubling", rendered(&check(&source)));
}

#[test]
fn payloads_that_clash_stop_only_the_roles_that_have_them() {
    let checked = accepted(&format!(
        "{THREE}\n  m(n: int) from A to B;\n  m(n: string) from A to B;\n  k() from A to C;\n}}"
    ));
    let protocol = checked.protocol().unwrap();
    assert!(checked.ir(protocol, protocol.role("C").unwrap()).is_ok());
    let errors = checked
        .ir(protocol, protocol.role("B").unwrap())
        .unwrap_err();
    insta::assert_snapshot!(
        "E0210_clash",
        render(&errors[0], &checked.sources, Colour::Plain)
    );
}

fn snapshots_under(folder: &Path) -> String {
    let each = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .map(|path| match path.extension() {
            None if path.is_dir() => snapshots_under(&path),
            Some(extension) if extension == "snap" => fs::read_to_string(path).unwrap(),
            _ => String::new(),
        });
    each.collect()
}

#[test]
fn every_code_is_unique_explained_and_in_a_snapshot() {
    let snapshots = snapshots_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests"));
    let compiler = Compiler::new();
    let mut missing = Vec::new();
    for code in compiler.codes() {
        assert_eq!(compiler.explain(code.id), Some(code));
        assert!(code.explanation.len() > code.title.len(), "{}", code.id);
        missing.extend((!snapshots.contains(&format!("[{}]", code.id))).then_some(code.id));
    }
    assert_eq!(missing, [""; 0]);
}

#[test]
fn one_run_reports_the_errors_of_every_pass() {
    let source = "protocol Syntax(role A, role B) { a() from A B; b() from A to Z; c( from A to B; }
        protocol Names(role A, role B) { continue X; do Nothing(A, B); }
        protocol Flow(role A, role B) { rec X { a() from A to B; continue X; } b() from A to B; }
        protocol Blind(role A, role B, role C) { choice at A { a() from A to B; c() from C to B; } or { b() from A to B; } }";
    assert_eq!(
        errors(&check(source)),
        [
            "E0001", "E0101", "E0001", "E0102", "E0103", "E0201", "E0302"
        ]
    );
}

#[test]
fn json_counts_columns_in_characters() {
    let checked = check("/* é */ protocol P(role Alice, role B) { m() from Alise to B; }");
    let expected = serde_json::json!({
        "severity": "error", "code": "E0101", "message": "`Alise` is not a role of `P`",
        "file": "test.scr", "line": 1, "column": 51, "end_line": 1, "end_column": 56, "label": "",
        "related": [], "run": [], "notes": [], "help": "did you mean `Alice`?",
    });
    assert_eq!(to_json(&checked.diagnostics[0], &checked.sources), expected);
}

/// A plugin whose clause needs exactly three blanks.
struct Raw;

impl Plugin for Raw {
    fn name(&self) -> &'static str {
        "raw"
    }

    fn keywords(&self) -> &'static [(Place, &'static str)] {
        &[(Place::Clause, "raw")]
    }

    fn parse<'a>(
        &self,
        _: Place,
        word: &'static str,
        input: Input<'a>,
        _: &dyn Fn(Input<'a>) -> Parsed<'a, Block>,
    ) -> Parsed<'a, Syntax> {
        let (rest, _) = keyword(word)(input)?;
        let (rest, _) = tag("   ")(rest)?;
        keyword("text")(rest).map(|(rest, _)| (rest, Syntax::new(())))
    }

    fn lower(&self, _: &Analysis<'_>, _: &mut Lowering, _: &mut Vec<Diagnostic>) {}
}

#[test]
fn a_grammar_that_formatting_would_break() {
    let mut sources = SourceMap::default();
    let source = format!("use raw;\n{TWO}\n  m() from A to B raw   text;\n}}\n");
    let compiler = Compiler::new().with_plugin(Raw);
    let errors = compiler
        .format(Path::new("test.scr"), source.as_bytes(), &mut sources)
        .unwrap_err();
    insta::assert_snapshot!("E0901_spacing", render(&errors[0], &sources, Colour::Plain));
}
