//! Any text gets a verdict that can be shown, and what passes gives an IR that loads. Formatting
//! changes only white space, settles at once and keeps the meaning.
//!
//! An input is a protocol, and perhaps its schema.

use std::path::Path;

use serde_json::Value as Json;
use sessc_compiler::Compiler;
use sessc_compiler::diagnostic::{Colour, Diagnostic, render};
use sessc_compiler::source::SourceMap;
use sessc_ir::Ir;

use super::support::{MAIN, Sources, files, halves, lower, read};

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = protocols();
    for page in files("md").into_iter().map(read) {
        let blocks = page.split("```").skip(1).step_by(2);
        let examples = blocks.filter_map(|block| Some(block.split_once('\n')?.1));
        seeds.extend(examples.filter(|it| it.contains(");\n")).map(Vec::from));
    }
    seeds
}

/// The repository's protocols, each with the first schema that it names.
pub fn protocols() -> Vec<Vec<u8>> {
    let with_schema = |path: &Path| {
        let text = read(path);
        let mut names = text
            .split('"')
            .filter(|it| it.ends_with(".proto") || it.ends_with(".thrift"));
        let schema = names.find_map(|name| std::fs::read(path.parent()?.join(name)).ok());
        [text.as_bytes(), &schema.unwrap_or_default()].join(&0)
    };
    files("scr").iter().map(|path| with_schema(path)).collect()
}

pub fn check(input: &[u8]) -> bool {
    let (protocol, schema) = halves(input);
    let meant = meaning(&Sources { protocol, schema });
    let Some(formatted) = format(protocol) else {
        return false;
    };
    if formatted.as_bytes() != protocol {
        let ink = |text: &str| text.split_whitespace().collect::<String>();
        assert_eq!(ink(&formatted), ink(str::from_utf8(protocol).unwrap()));
        let protocol = formatted.as_bytes();
        assert_eq!(
            format(protocol).as_ref(),
            Some(&formatted),
            "formatting does not settle"
        );
        assert_eq!(meaning(&Sources { protocol, schema }), meant, "{formatted}");
    }
    !meant.irs.is_empty()
}

fn format(protocol: &[u8]) -> Option<String> {
    let mut sources = SourceMap::default();
    let outcome = Compiler::new().format(Path::new(MAIN), protocol, &mut sources);
    for error in outcome.as_ref().err().into_iter().flatten() {
        assert_ne!(error.code.id, "E0901", "{}", show(error, &sources));
    }
    outcome.ok()
}

#[derive(Debug, PartialEq)]
struct Meaning {
    codes: Vec<&'static str>,
    irs: Vec<Json>,
}

fn meaning(sources: &Sources) -> Meaning {
    let checked = sources.check();
    for diagnostic in &checked.diagnostics {
        assert!(show(diagnostic, &checked.sources).contains(diagnostic.code.id));
    }
    let loaded = |ir: &Ir| {
        let text = serde_json::to_string(ir).unwrap();
        Ir::from_json(&text).unwrap();
        let mut json = serde_json::from_str(&text).unwrap();
        drop_quotations(&mut json);
        json
    };
    Meaning {
        codes: checked.diagnostics.iter().map(|it| it.code.id).collect(),
        irs: lower(&checked).iter().map(loaded).collect(),
    }
}

fn show(diagnostic: &Diagnostic, sources: &SourceMap) -> String {
    for label in diagnostic.related.iter().chain([&diagnostic.primary]) {
        let marked = sources.file(label.span.file).text.get(label.span.range());
        assert!(marked.is_some(), "it marks no text: {diagnostic:?}");
    }
    render(diagnostic, sources, Colour::Plain)
}

/// Removes what depends on the layout: line numbers, and clauses as they were written.
fn drop_quotations(json: &mut Json) {
    match json {
        Json::Object(members) => {
            members
                .retain(|name, value| name != "clause" && !(name == "source" && value.is_string()));
            members.values_mut().for_each(drop_quotations);
        }
        Json::Array(items) => items.iter_mut().for_each(drop_quotations),
        _ => {}
    }
}
