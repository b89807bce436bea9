//! Every example in the manual is checked.
//!
//! An example is a block that is fenced as `scr`, or has no tag and holds a protocol or a wire. A
//! whole protocol must compile for each role, unless the next block shows the error that it gets.
//! One with no tag may leave out its file's `use` line.
//! A fragment has no context to compile in, so it must parse.

use std::fs;
use std::path::{Path, PathBuf};

use sessc_compiler::source::MemoryLoader;
use sessc_compiler::{Checked, Compiler};

use super::support::{check, errors, protocol, rendered};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// The tag and the text of each fenced block.
fn blocks(page: &str) -> Vec<(&str, &str)> {
    let fenced = page.split("\n```").skip(1).step_by(2);
    fenced
        .map(|block| block.split_once('\n').unwrap_or((block, "")))
        .collect()
}

fn check_as(name: &str, source: &str) -> Checked {
    let schema = fs::read(root().join("protocols/travel/travel.proto")).unwrap();
    let files = MemoryLoader::default()
        .with(name, source)
        .with("travel.proto", schema);
    Compiler::new()
        .check(Path::new(name), None, &files)
        .unwrap()
}

fn compiles(source: &str) -> Result<(), String> {
    let checked = check_as("example.scr", source);
    if checked.has_errors() || checked.protocols.is_empty() {
        return Err(rendered(&checked));
    }
    for protocol in &checked.protocols {
        for (role, _) in protocol.roles() {
            let ir = checked
                .ir(protocol, role)
                .map_err(|errors| format!("{errors:?}"))?;
            ir.validate()?;
        }
    }
    Ok(())
}

fn fails_as_shown(source: &str, shown: &str) -> Result<(), String> {
    let (_, place) = shown.split_once("--> ").unwrap();
    let actual = rendered(&check_as(place.split(':').next().unwrap(), source));
    if actual == shown { Ok(()) } else { Err(actual) }
}

fn with_plugins(excerpt: &str) -> String {
    format!("use concurrency, refinements, timing;\n{excerpt}")
}

fn parses(fragment: &str) -> Result<(), String> {
    let readings = [check(&with_plugins(fragment)), check(&protocol(fragment))];
    let fits = |checked: &Checked| errors(checked).iter().all(|code| !code.starts_with("E000"));
    if readings.iter().any(fits) {
        Ok(())
    } else {
        Err(rendered(&readings[0]))
    }
}

#[test]
fn the_examples_in_the_manual_work() {
    let pages = fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let (mut examples, mut faults) = (0, Vec::new());
    for path in pages.chain([root().join("README.md")]) {
        let page = fs::read_to_string(&path).unwrap();
        let blocks = blocks(&page);
        for (index, (tag, source)) in blocks.iter().enumerate() {
            let opens = |word| source.lines().any(|line| line.starts_with(word));
            let is_whole = opens("global protocol ") || opens("explicit global protocol ");
            let next = blocks.get(index + 1).map(|(_, text)| *text);
            let outcome = match (*tag, next.filter(|text| text.starts_with("error["))) {
                ("scr" | "", Some(shown)) if is_whole => fails_as_shown(source, shown),
                ("", None) if is_whole && !opens("use ") => compiles(&with_plugins(source)),
                ("scr" | "", None) if is_whole => compiles(source),
                ("scr", _) => parses(source),
                ("", _) if opens("wire ") => parses(source),
                _ => continue,
            };
            examples += 1;
            faults.extend(
                outcome
                    .err()
                    .map(|fault| format!("{}:\n{source}\n{fault}", path.display())),
            );
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(examples >= 10, "only {examples} examples were found");
}
