//! Quick fixes. Edits are guessed freely, and one is offered only once a check of the edited text
//! has shown that it mends the error.

mod missing;
mod notices;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use super::problems::{Report, has_two_ends};
use super::{Edit, Editor, Place};
use crate::diagnostic::Diagnostic;
use crate::source::{FileId, SourceMap, Span};
use crate::{syntax, verify};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fix {
    pub title: String,
    /// In order.
    pub edits: Vec<Edit>,
}

/// How well a fix works, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Mends,
    /// It mends the error, which was hiding another somewhere else.
    Uncovers,
}

impl Editor<'_> {
    /// For the errors that are marked at these ranges of the file.
    pub fn fixes(&self, path: &Path, marks: &[Range<usize>]) -> Vec<Fix> {
        let Some(report) = self.verified(path) else {
            return Vec::new();
        };
        let is_asked = |span: Span| span.file == FileId::default() && marks.contains(&span.range());
        let mut fixes = Vec::new();
        for error in errors(&report).filter(|error| ends(error).any(is_asked)) {
            let guesses = match has_two_ends(error) {
                true => missing::guesses(&report.checked, error),
                false => vec![
                    notices::guesses(&report.checked, error),
                    Vec::from_iter(suggested(&report, error)),
                ],
            };
            for alternatives in guesses {
                let best = self.best(path, &report, error, alternatives);
                fixes.extend(best.filter(|fix| !fixes.contains(fix)));
            }
        }
        fixes
    }

    fn verified(&self, path: &Path) -> Option<Report> {
        let mut report = self.check(path)?;
        report.verify(self.compiler);
        Some(report)
    }

    fn best(
        &self,
        path: &Path,
        before: &Report,
        error: &Diagnostic,
        alternatives: Vec<Fix>,
    ) -> Option<Fix> {
        let mut second_best = None;
        for fix in alternatives {
            let after = self.after(&fix.edits, |editor| editor.verified(path))?;
            match outcome(before, &after, error, &fix) {
                Some(Outcome::Mends) => return Some(fix),
                Some(Outcome::Uncovers) => second_best = second_best.or(Some(fix)),
                None => {}
            }
        }
        second_best
    }
}

fn errors(report: &Report) -> impl Iterator<Item = &Diagnostic> {
    report.checked.diagnostics.iter().filter(|it| it.is_error())
}

/// Where it is marked.
fn ends(error: &Diagnostic) -> impl Iterator<Item = Span> {
    let others = error.related.iter().filter(|_| has_two_ends(error));
    [&error.primary]
        .into_iter()
        .chain(others)
        .map(|label| label.span)
}

fn outcome(before: &Report, after: &Report, error: &Diagnostic, fix: &Fix) -> Option<Outcome> {
    let key = |it: &Diagnostic| (it.code.id, it.message.clone());
    let mut gains: HashMap<_, isize> = HashMap::new();
    errors(after).for_each(|it| *gains.entry(key(it)).or_default() += 1);
    errors(before).for_each(|it| *gains.entry(key(it)).or_default() -= 1);
    // The same fault may be in two places, with the second hidden behind the first.
    let gain = gains.get_mut(&key(error))?;
    *gain += 1;
    let mut concerned = written(fix);
    concerned.extend(ends(error).map(|span| moved(before.place(span), fix)));
    let is_elsewhere = |span| {
        let place = after.place(span);
        let is_apart =
            |it: &Place| it.path != place.path || it.end <= place.start || place.end <= it.start;
        concerned.iter().all(is_apart)
    };
    // An error of an earlier pass, or a search that gives up, would only hide the one to mend.
    let was_hidden = |new: &Diagnostic| match has_two_ends(error) {
        true => has_two_ends(new),
        false => {
            new.code != verify::UNDECIDED
                && !syntax::CODES.contains(&new.code)
                && new.code != error.code
        }
    };
    let new = Vec::from_iter(errors(after).filter(|it| gains[&key(it)] > 0));
    match new.is_empty() {
        true => Some(Outcome::Mends),
        false => (new
            .iter()
            .all(|it| was_hidden(it) && ends(it).all(is_elsewhere)))
        .then_some(Outcome::Uncovers),
    }
}

/// Where a place is once the edits before it are made.
fn moved(place: Place, fix: &Fix) -> Place {
    let earlier =
        (fix.edits.iter()).filter(|it| it.place.path == place.path && it.place.end <= place.start);
    let start = earlier.fold(place.start, |start, it| {
        start + it.text.len() - (it.place.end - it.place.start)
    });
    Place {
        start,
        end: start + place.end - place.start,
        ..place
    }
}

/// Where the text of each edit is once all are made. They are in one file.
fn written(fix: &Fix) -> Vec<Place> {
    let (mut added, mut removed) = (0, 0);
    let places = fix.edits.iter().map(|Edit { place, text }| {
        let start = place.start + added - removed;
        (added, removed) = (added + text.len(), removed + place.end - place.start);
        Place {
            path: place.path.clone(),
            start,
            end: start + text.len(),
        }
    });
    places.collect()
}

/// What the error's help spells out: a name that was misspelt, or a `use` that is missing.
fn suggested(report: &Report, error: &Diagnostic) -> Option<Fix> {
    let (words, code) = error.help.as_ref()?.split_once('`')?;
    let code = code.split('`').next()?;
    let (sources, span) = (&report.checked.sources, error.primary.span);
    let (title, edit) = match words {
        "did you mean " => (
            format!("Write `{code}`"),
            replace(sources, span, &[code.to_owned()]),
        ),
        _ if error.code == syntax::PLUGIN_OFF => {
            let mut items = report.checked.files[span.file.0 as usize].items.iter();
            let first =
                items.find(|item| !matches!(item.kind, syntax::tree::ItemKind::Module(_)))?;
            let lines = [code.to_owned(), String::new(), String::new()];
            (
                format!("Add `{code}`"),
                replace(sources, start_of(first.span), &lines),
            )
        }
        _ => return None,
    };
    let edits = vec![edit];
    Some(Fix { title, edits })
}

fn start_of(span: Span) -> Span {
    Span {
        end: span.start,
        ..span
    }
}

fn end_of(span: Span) -> Span {
    Span {
        start: span.end,
        ..span
    }
}

/// The white space that opens the line on which `span` starts.
fn indentation(sources: &SourceMap, span: Span) -> &str {
    let file = sources.file(span.file);
    let line = &file.text[file.line_start(file.line(span.start))..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn replace(sources: &SourceMap, span: Span, lines: &[String]) -> Edit {
    replace_beside(sources, span, span, lines)
}

/// Writes lines with the file's own line ends, indented like the line on which `model` starts.
fn replace_beside(sources: &SourceMap, model: Span, span: Span, lines: &[String]) -> Edit {
    let first_line = sources.file(span.file).text.split_inclusive('\n').next();
    let line_end = match first_line.is_some_and(|line| line.ends_with("\r\n")) {
        true => "\r\n",
        false => "\n",
    };
    Edit {
        place: Place::of(span, sources),
        text: lines.join(&[line_end, indentation(sources, model)].concat()),
    }
}

/// Adds lines after a statement, and after the comment that ends its line.
fn append(sources: &SourceMap, statement: Span, lines: &[String]) -> Edit {
    let rest = &sources.file(statement.file).text[statement.range().end..];
    let comment = rest
        .lines()
        .next()
        .filter(|it| it.trim_start().starts_with("//"));
    let end = statement.end + comment.map_or(0, str::len) as u32;
    let lines = [&[String::new()], lines].concat();
    replace_beside(
        sources,
        statement,
        end_of(Span { end, ..statement }),
        &lines,
    )
}
