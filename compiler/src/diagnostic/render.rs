//! Diagnostics as text for a terminal, and as JSON for tools.

use std::collections::BTreeMap;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde_json::{Value, json};

use super::{Diagnostic, Label, Severity};
use crate::source::{FileId, SourceMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Plain,
    Ansi,
}

/// A longer run is shown by its two ends. JSON has all of it.
const SHOWN_STEPS: usize = 24;

/// The diagnostic with marked excerpts. It does not end in a newline.
pub fn render(diagnostic: &Diagnostic, sources: &SourceMap, colour: Colour) -> String {
    let level = match diagnostic.severity() {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let title = level.primary_title(&diagnostic.message);
    let mut group = Group::with_title(title.id(diagnostic.code.id));

    let main_file = diagnostic.primary.span.file;
    let mut by_file: BTreeMap<(bool, FileId), Vec<(AnnotationKind, &Label)>> = BTreeMap::new();
    let related = (diagnostic.related.iter()).map(|label| (AnnotationKind::Context, label));
    for (kind, label) in [(AnnotationKind::Primary, &diagnostic.primary)]
        .into_iter()
        .chain(related)
    {
        let file = label.span.file;
        by_file
            .entry((file != main_file, file))
            .or_default()
            .push((kind, label));
    }
    for ((_, file), labels) in by_file {
        let file = sources.file(file);
        let spans = labels.iter().map(|(_, label)| label.span);
        let first_line = file.line(spans.clone().map(|span| span.start).min().unwrap_or(0));
        let last_line = file.line(spans.map(|span| span.end).max().unwrap_or(0));
        let start = file.line_start(first_line);
        let excerpt = &file.text[start..file.line_start(last_line + 1)];
        let marks = labels.into_iter().map(|(kind, label)| {
            let range = label.span.range();
            let text = Some(label.text.as_str()).filter(|text| !text.is_empty());
            kind.span(range.start - start..range.end - start)
                .label(text)
        });
        let snippet = Snippet::source(excerpt).line_start(first_line);
        group = group.element(snippet.path(file.path.to_string_lossy()).annotations(marks));
    }

    if !diagnostic.run.is_empty() {
        group = group.element(Level::NOTE.message(run_text(&diagnostic.run)));
    }
    let notes = (diagnostic.notes.iter()).map(|note| Level::NOTE.message(printable(note)));
    let help = (diagnostic.help.iter()).map(|help| Level::HELP.message(printable(help)));
    let renderer = match colour {
        Colour::Plain => Renderer::plain(),
        Colour::Ansi => Renderer::styled(),
    };
    renderer.render(&[group.elements(notes.chain(help))])
}

/// Notes can quote the source, and the renderer passes their control characters on.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

fn run_text(steps: &[String]) -> String {
    let hidden = match steps.len().checked_sub(SHOWN_STEPS) {
        Some(excess @ 2..) => SHOWN_STEPS / 2..SHOWN_STEPS / 2 + excess,
        _ => 0..0,
    };
    let mut text = String::from("a run that shows it:");
    for (index, step) in steps.iter().enumerate() {
        if !hidden.contains(&index) {
            text += &format!("\n{:>3}. {}", index + 1, printable(step));
        } else if index == hidden.start {
            text += &format!("\n     ({} more steps)", hidden.len());
        }
    }
    text
}

pub fn to_json(diagnostic: &Diagnostic, sources: &SourceMap) -> Value {
    let place = |label: &Label| {
        let file = sources.file(label.span.file);
        let (start, end) = (
            file.position(label.span.start),
            file.position(label.span.end),
        );
        json!({
            "file": file.path.to_string_lossy(),
            "line": start.line,
            "column": start.column,
            "end_line": end.line,
            "end_column": end.column,
            "label": label.text,
        })
    };
    let mut object = place(&diagnostic.primary);
    object["severity"] = json!(diagnostic.severity());
    object["code"] = json!(diagnostic.code.id);
    object["message"] = json!(diagnostic.message);
    object["related"] = diagnostic.related.iter().map(place).collect();
    object["run"] = json!(diagnostic.run);
    object["notes"] = json!(diagnostic.notes);
    object["help"] = json!(diagnostic.help);
    object
}
