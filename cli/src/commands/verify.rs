use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};
use sessc_compiler::diagnostic::{list, to_json};
use sessc_compiler::verify::{Limits, Verdict, Verification, verify};
use sessc_compiler::{Checked, Compiler, UsageError};

use super::check::Format;
use crate::input::Lookup;
use crate::{Failure, FileSystem, console};

#[derive(Args)]
pub struct Verify {
    file: PathBuf,

    /// Try queues of up to this many messages
    #[arg(long, value_name = "N", default_value_t = Limits::default().bound)]
    max_bound: usize,

    /// Stop after this many states
    #[arg(long, value_name = "N", default_value_t = Limits::default().states)]
    max_states: usize,

    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    lookup: Lookup,
}

impl Verify {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        let mut checked = (self.lookup.configure(compiler)).check(&self.file, None, &FileSystem)?;
        let results = match checked.has_errors() {
            true => Vec::new(),
            false => self.verify(&mut checked)?,
        };
        let found = results.iter().flat_map(|result| result.diagnostics.clone());
        checked.diagnostics.extend(found);
        match self.format {
            Format::Text => {
                console::show(&checked.diagnostics, &checked.sources);
                (results.iter()).try_for_each(|result| console::print(&summary(result)))?;
            }
            Format::Json => {
                let found = (checked.diagnostics.iter()).map(|it| to_json(it, &checked.sources));
                let objects = found.chain(results.iter().map(|result| json!(result)));
                console::print(&Value::Array(objects.collect()).to_string())?;
            }
        }
        match checked.has_errors() {
            true => Err(Failure::Verdict),
            false => Ok(()),
        }
    }

    fn verify(&self, checked: &mut Checked) -> Result<Vec<Verification>, Failure> {
        let mut known: Vec<_> = checked
            .locals
            .iter()
            .map(|it| it.name.text.clone())
            .collect();
        known.sort();
        known.dedup();
        if known.is_empty() {
            let file = self.file.display();
            return Err(Failure::Usage(format!(
                "{file} has no `local protocol`; `sessc check` proves a global one"
            )));
        }
        if let Some(name) = self.lookup.protocol.clone() {
            checked.locals.retain(|local| local.name.text == name);
            if checked.locals.is_empty() {
                return Err(UsageError::NoSuchProtocol { name, known }.into());
            }
        }
        let limits = Limits {
            bound: self.max_bound,
            states: self.max_states,
            ..Limits::default()
        };
        Ok(verify(&checked.locals, limits))
    }
}

fn summary(result: &Verification) -> String {
    let Verification {
        system,
        bound,
        states,
        open,
        ..
    } = result;
    let verdict = match result.verdict {
        Verdict::Safe => format!("safe, proved with a queue bound of {bound}"),
        Verdict::Unsafe => "unsafe".into(),
        Verdict::Unknown => "unknown".into(),
    };
    let open = match open.is_empty() {
        true => String::new(),
        false => format!(", with {} open", list(open, "and")),
    };
    format!("{system}: {verdict}{open} ({states} states)")
}
