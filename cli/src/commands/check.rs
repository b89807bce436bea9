use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use sessc_compiler::components::trust::Coverage;
use sessc_compiler::diagnostic::{Severity, to_json};
use sessc_compiler::{Checked, Compiler};

use super::{exit_code, worst_exit_code};
use crate::input::Lookup;
use crate::{Failure, FileSystem, console};

#[derive(Args)]
pub struct Check {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// Also print who checks each clause, and warn of those that no proxy checks
    #[arg(long)]
    report: bool,

    #[command(flatten)]
    lookup: Lookup,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    /// Marked excerpts, on standard error
    Text,
    /// One array of diagnostics, on standard output
    Json,
}

impl Check {
    pub fn run(self, compiler: Compiler) -> u8 {
        let compiler = self.lookup.configure(compiler);
        let mut objects = Vec::new();
        let code = worst_exit_code(self.files.iter().map(|file| {
            let mut checked = compiler.check(file, self.lookup.protocol.as_deref(), &FileSystem)?;
            let wants_report = self.report && !checked.has_errors();
            let coverage = if wants_report {
                checked.coverage()
            } else {
                Vec::new()
            };
            checked
                .diagnostics
                .extend(coverage.iter().flat_map(Coverage::warnings));
            match self.format {
                Format::Text => {
                    coverage
                        .iter()
                        .try_for_each(|it| console::print(&it.to_string()))?;
                    console::show(&checked.diagnostics, &checked.sources);
                    console::log(summary(file, &checked));
                }
                Format::Json => objects.extend(
                    (checked.diagnostics.iter())
                        .map(|found| to_json(found, &checked.sources))
                        .chain(coverage.iter().map(|it| json!(it))),
                ),
            }
            if checked.has_errors() {
                Err(Failure::Verdict)
            } else {
                Ok(())
            }
        }));
        match self.format {
            Format::Text => code,
            Format::Json => code.max(exit_code(console::print(
                &Value::Array(objects).to_string(),
            ))),
        }
    }
}

fn summary(file: &Path, checked: &Checked) -> String {
    let count = |severity, noun| match (checked.diagnostics.iter())
        .filter(|found| found.severity() == severity)
        .count()
    {
        0 => None,
        1 => Some(format!("1 {noun}")),
        many => Some(format!("{many} {noun}s")),
    };
    let errors = count(Severity::Error, "error").or_else(|| Some("ok".to_owned()));
    let first_error = checked.diagnostics.iter().find(|found| found.is_error());
    let hint = first_error.map(|error| format!("see `sessc explain {}`", error.code.id));
    let parts: Vec<String> = [errors, count(Severity::Warning, "warning"), hint]
        .into_iter()
        .flatten()
        .collect();
    format!("{}: {}", file.display(), parts.join(", "))
}
