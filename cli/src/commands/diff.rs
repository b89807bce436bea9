use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use sessc_compiler::diagnostic::{Diagnostic, to_json};
use sessc_compiler::diff::{Both, Comparison, DiffError};
use sessc_compiler::{Checked, Compiler};

use crate::input::Lookup;
use crate::{Failure, FileSystem, console};

#[derive(Args)]
pub struct Diff {
    /// The version that programs follow now
    old: PathBuf,

    /// The version to move to
    new: PathBuf,

    /// Judge only this role
    #[arg(long)]
    role: Option<String>,

    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    lookup: Lookup,

    /// Look for OLD's imports here, and not where -I says
    #[arg(long, value_name = "DIR")]
    old_import_path: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A verdict for each role, with the conversations that break
    Text,
    /// One array, with an object for each protocol
    Json,
}

impl Diff {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        let protocol = self.lookup.protocol.as_deref();
        let mut compiler = self.lookup.configure(compiler);
        let new = compiler.check(&self.new, protocol, &FileSystem)?;
        if !self.old_import_path.is_empty() {
            compiler = compiler.with_import_paths(self.old_import_path.clone());
        }
        let old = compiler.check(&self.old, protocol, &FileSystem)?;
        let files = Both {
            old: &old,
            new: &new,
        };
        if let Some(file) = [&old, &new].into_iter().find(|it| it.has_errors()) {
            return self.reject(&file.diagnostics, file);
        }
        if old.protocols.is_empty() {
            let file = self.old.display();
            return Err(Failure::Usage(format!(
                "{file} has no global protocol that is not `aux`"
            )));
        }
        let all = match compiler.diff(files, self.role.as_deref()) {
            Ok(all) => all,
            Err(DiffError::Usage(cause)) => return Err(cause.into()),
            Err(DiffError::Rejected(version, errors)) => {
                return self.reject(&errors, files[version]);
            }
        };
        match self.format {
            Format::Text => all
                .iter()
                .try_for_each(|it| console::print(&it.to_string()))?,
            Format::Json => console::print(&json!(all).to_string())?,
        }
        match all.iter().any(Comparison::is_breaking) {
            true => Err(Failure::Verdict),
            false => Ok(()),
        }
    }

    fn reject(&self, found: &[Diagnostic], file: &Checked) -> Result<(), Failure> {
        let errors = found.iter().filter(|it| it.is_error());
        match self.format {
            Format::Text => console::show(errors, &file.sources),
            Format::Json => {
                let objects = errors.map(|it| to_json(it, &file.sources));
                console::print(&Value::from_iter(objects).to_string())?;
            }
        }
        Err(Failure::Verdict)
    }
}
