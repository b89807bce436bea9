//! Diagnostics as an editor shows them: each whole in one message, and at both ends where two
//! roles miss each other.

use std::path::Path;

use super::{Editor, Place};
use crate::Checked;
use crate::diagnostic::{Diagnostic, Label, Severity};
use crate::source::{FileId, Span};
use crate::syntax::tree::ItemKind;
use crate::{Compiler, compliance, verify};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub place: Place,
    pub severity: Severity,
    pub code: Option<&'static str>,
    pub message: String,
    pub related: Vec<(Place, String)>,
}

/// What `sessc check` says of a file, and then what `sessc verify` adds.
pub struct Report {
    pub(super) checked: Checked,
    is_verified: bool,
}

impl Editor<'_> {
    /// Gives nothing if the file cannot be read.
    pub fn check(&self, path: &Path) -> Option<Report> {
        let checked = self.compiler.check(path, None, self.loader).ok()?;
        Some(Report {
            checked,
            is_verified: false,
        })
    }
}

/// Whether it is about two roles, or a role and its specification, that miss each other.
pub(super) fn has_two_ends(found: &Diagnostic) -> bool {
    let codes = [
        verify::NEVER_READ,
        verify::WAITS_FOR_EVER,
        compliance::NOT_ALLOWED,
        compliance::NOT_ACCEPTED,
        compliance::LEFT_UNDONE,
        compliance::UNSAFE_HERE,
    ];
    codes.contains(&found.code)
}

impl Report {
    /// This can take long. If it is [stopped](crate::progress), the report stays as it was.
    pub fn verify(&mut self, compiler: &Compiler) {
        let results = compiler.verify(&self.checked, verify::Limits::default());
        let found = results.into_iter().flat_map(|result| result.diagnostics);
        self.checked.diagnostics.extend(found);
        self.is_verified = true;
    }

    pub fn problems(&self) -> Vec<Problem> {
        let mut all = Vec::new();
        for found in &self.checked.diagnostics {
            let others = found.related.iter().filter(|_| has_two_ends(found));
            let ends = [&found.primary].into_iter().chain(others);
            all.extend(ends.map(|end| self.problem(found, end)));
        }
        all.extend(self.imported_error());
        // Without this, a system that is still being searched would look safe.
        let mut systems = self.checked.systems.iter();
        let pending = systems.find(|it| it.has_questions() && !self.is_verified);
        all.extend(pending.map(|system| Problem {
            place: self.place(system.name.span),
            severity: Severity::Note,
            code: None,
            message: "still verifying that the roles work together".to_owned(),
            related: Vec::new(),
        }));
        all
    }

    pub(super) fn place(&self, span: Span) -> Place {
        Place::of(span, &self.checked.sources)
    }

    fn problem(&self, found: &Diagnostic, end: &Label) -> Problem {
        let mut lines = vec![found.message.clone()];
        lines.extend(Some(end.text.clone()).filter(|text| !text.is_empty()));
        lines.extend((!found.run.is_empty()).then(|| "a run that shows it:".to_owned()));
        lines.extend(
            (1..)
                .zip(&found.run)
                .map(|(n, step)| format!("  {n}. {step}")),
        );
        lines.extend(found.notes.iter().map(|note| format!("note: {note}")));
        lines.extend(found.help.iter().map(|help| format!("help: {help}")));
        let others = [&found.primary].into_iter().chain(&found.related);
        let related = others.filter(|other| *other != end).map(|other| {
            let text = Some(&other.text).filter(|text| !text.is_empty());
            (
                self.place(other.span),
                text.unwrap_or(&found.message).clone(),
            )
        });
        Problem {
            place: self.place(end.span),
            severity: found.severity(),
            code: Some(found.code.id),
            message: lines.join("\n"),
            related: related.collect(),
        }
    }

    /// A file that fails only through what it imports says so at its imports.
    fn imported_error(&self) -> Option<Problem> {
        let mut errors = self.checked.diagnostics.iter().filter(|it| it.is_error());
        let is_elsewhere = |found: &Diagnostic| found.primary.span.file != FileId::default();
        errors.clone().all(is_elsewhere).then_some(())?;
        let error = errors.next()?;
        let cause = self.place(error.primary.span);
        let imports = self.checked.files[0].items.iter();
        let imports = imports.filter_map(|item| match &item.kind {
            ItemKind::Import { module, .. } => Some(module),
            _ => None,
        });
        let stem = cause.path.file_stem().unwrap_or_default();
        let import = imports.min_by_key(|module| *module.last.text != *stem)?;
        let location = self.checked.sources.location(error.primary.span);
        Some(Problem {
            place: self.place(import.span()),
            severity: Severity::Error,
            code: Some(error.code.id),
            message: format!("{location}: {}", error.message),
            related: vec![(cause, error.message.clone())],
        })
    }
}
