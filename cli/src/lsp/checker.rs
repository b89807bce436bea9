//! Checks each open document again when it, or a file that it reads, has changed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use lsp_server::Notification;
use lsp_types::notification::{Notification as _, PublishDiagnostics};
use lsp_types::*;
use sessc_compiler::Compiler;
use sessc_compiler::diagnostic::Severity;
use sessc_compiler::editor::{Editor, Problem, Report};
use sessc_compiler::progress::Stopped;
use sessc_compiler::source::SourceLoader;

use super::client::{Client, Interrupt};
use super::uris::real_path;
use super::workspace::{Locator, Workspace};

/// How long the errors of `check` wait for those of `verify`, so that the latter do not flicker.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Change {
    pub paths: Vec<PathBuf>,
    pub workspace: Workspace,
    /// Raised by the next change.
    pub interrupt: Interrupt,
}

struct Checker<'a> {
    compiler: &'a Compiler,
    client: &'a Client,
    /// By open document.
    outcomes: BTreeMap<PathBuf, Outcome>,
    /// The documents to check, the most urgent last.
    due: Vec<PathBuf>,
    /// The URI under which each file has diagnostics now.
    marked: BTreeMap<PathBuf, Uri>,
}

/// What the last check of a document read, or looked for in vain, and what it found in which file.
#[derive(Default)]
struct Outcome {
    read: BTreeSet<PathBuf>,
    found: BTreeMap<PathBuf, Vec<Diagnostic>>,
}

struct Recording<'a> {
    workspace: &'a Workspace,
    read: RefCell<BTreeSet<PathBuf>>,
}

impl SourceLoader for Recording<'_> {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.read.borrow_mut().insert(real_path(path));
        self.workspace.read(path)
    }
}

/// Returns when no more changes can come.
pub fn run(compiler: &Compiler, client: &Client, changes: &Receiver<Change>) {
    let mut checker = Checker {
        compiler,
        client,
        outcomes: BTreeMap::new(),
        due: Vec::new(),
        marked: BTreeMap::new(),
    };
    for change in changes {
        (change.paths.iter()).for_each(|path| checker.outdate(path, &change.workspace));
        while let Some(path) = checker
            .due
            .last()
            .filter(|_| !change.interrupt.is_raised())
            .cloned()
        {
            // A fault of the compiler, which is in the log, must not end the checks of other text.
            let checked = panic::catch_unwind(AssertUnwindSafe(|| checker.check(&path, &change)));
            if !matches!(checked, Ok(Err(Stopped))) {
                checker.due.pop();
            }
        }
    }
}

impl Checker<'_> {
    fn outdate(&mut self, path: &PathBuf, workspace: &Workspace) {
        self.due.retain(|other| other != path);
        for (reader, outcome) in self.outcomes.iter_mut().filter(|(other, _)| *other != path) {
            if outcome.read.contains(path) {
                // Those positions are of text that is gone.
                outcome.found.get_mut(path).into_iter().for_each(Vec::clear);
                self.due
                    .extend((!self.due.contains(reader)).then(|| reader.clone()));
            }
        }
        if workspace.document(path).is_some() {
            self.due.push(path.clone());
        } else if let Some(closed) = self.outcomes.remove(path) {
            self.publish(closed.found.into_keys().collect(), workspace);
        }
    }

    fn check(&mut self, path: &Path, change: &Change) -> Result<(), Stopped> {
        let Change {
            workspace,
            interrupt,
            ..
        } = change;
        let loader = Recording {
            workspace,
            read: RefCell::default(),
        };
        let editor = Editor {
            compiler: self.compiler,
            loader: &loader,
            neighbours: &Vec::new,
        };
        let Some(mut report) = interrupt.until(None, || editor.check(path))? else {
            return Ok(());
        };
        self.outcomes.entry(path.to_owned()).or_default().read = loader.read.take();
        let deadline = Instant::now() + PATIENCE;
        if interrupt
            .until(Some(deadline), || report.verify(self.compiler))
            .is_err()
        {
            self.show(path, &report, change)?;
            interrupt.until(None, || report.verify(self.compiler))?;
        }
        self.show(path, &report, change)
    }

    fn show(&mut self, path: &Path, report: &Report, change: &Change) -> Result<(), Stopped> {
        if change.interrupt.is_raised() {
            return Err(Stopped);
        }
        let mut locator = change.workspace.locator();
        let mut found = BTreeMap::from([(path.to_owned(), Vec::new())]);
        for problem in report.problems() {
            let file = found.entry(real_path(&problem.place.path)).or_default();
            file.extend(diagnostic(problem, &mut locator));
        }
        let outcome = self.outcomes.entry(path.to_owned()).or_default();
        let old = std::mem::replace(&mut outcome.found, found);
        let files = old
            .into_keys()
            .chain(outcome.found.keys().cloned())
            .collect();
        self.publish(files, &change.workspace);
        Ok(())
    }

    /// A file shows what the check of any open document has found in it.
    fn publish(&mut self, files: BTreeSet<PathBuf>, workspace: &Workspace) {
        for path in files {
            let mut diagnostics = Vec::new();
            for found in self.outcomes.values().filter_map(|it| it.found.get(&path)) {
                let new = Vec::from_iter(
                    found
                        .iter()
                        .filter(|it| !diagnostics.contains(*it))
                        .cloned(),
                );
                diagnostics.extend(new);
            }
            let Some(uri) = workspace
                .uri(&path)
                .or_else(|| self.marked.get(&path).cloned())
            else {
                continue;
            };
            // A file that is opened or closed may change the spelling of its URI.
            let old = self.marked.insert(path.clone(), uri.clone());
            old.into_iter()
                .filter(|old| *old != uri)
                .for_each(|old| self.send(old, Vec::new(), None));
            self.send(
                uri,
                diagnostics,
                workspace.document(&path).map(|it| it.version),
            );
        }
    }

    fn send(&self, uri: Uri, diagnostics: Vec<Diagnostic>, version: Option<i32>) {
        let parameters = PublishDiagnosticsParams::new(uri, diagnostics, version);
        (self.client).send(Notification::new(
            PublishDiagnostics::METHOD.to_owned(),
            parameters,
        ));
    }
}

fn diagnostic(problem: Problem, locator: &mut Locator) -> Option<Diagnostic> {
    let related = problem.related.into_iter().filter_map(|(place, message)| {
        let location = locator.locate(&place)?;
        Some(DiagnosticRelatedInformation { location, message })
    });
    Some(Diagnostic {
        related_information: Some(related.collect()),
        range: locator.locate(&problem.place)?.range,
        severity: Some(match problem.severity {
            Severity::Error => DiagnosticSeverity::ERROR,
            Severity::Warning => DiagnosticSeverity::WARNING,
            Severity::Note => DiagnosticSeverity::INFORMATION,
        }),
        code: problem
            .code
            .map(|code| NumberOrString::String(code.to_owned())),
        source: Some("sessc".to_owned()),
        message: problem.message,
        ..Diagnostic::default()
    })
}
