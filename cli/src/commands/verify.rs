use std::cell::Cell;
use std::collections::HashSet;
use std::fs;
use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use serde_json::{Value, json};
use sessc_compiler::diagnostic::{list, to_json};
use sessc_compiler::progress::{self, Progress};
use sessc_compiler::verify::{Limits, Outcome, Property, System, Trace, Verdict, Verification};
use sessc_compiler::{Checked, Compiler, UsageError};

use super::check::Format;
use crate::input::Lookup;
use crate::{Failure, FileSystem, console};

#[derive(Args)]
pub struct Verify {
    file: PathBuf,

    /// Try queues of up to this many messages, and as many overlapping runs
    #[arg(long, value_name = "N", default_value_t = Limits::default().bound)]
    max_bound: usize,

    /// Stop a search after this many states
    #[arg(long, value_name = "N", default_value_t = Limits::default().states)]
    max_states: usize,

    /// Stop a search whose states take this many mebibytes
    #[arg(long, value_name = "MIB", default_value_t = Limits::default().mebibytes)]
    max_memory: usize,

    /// Write each run that refutes something here, as a trace for `sessc replay`
    #[arg(long, value_name = "DIR")]
    traces: Option<PathBuf>,

    /// Try every order of independent steps
    #[arg(long)]
    no_partial_order: bool,

    /// Keep states apart that differ only by an exchange of roles
    #[arg(long)]
    no_symmetry: bool,

    /// Prove invariants and guards by search alone
    #[arg(long)]
    no_induction: bool,

    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    lookup: Lookup,
}

impl Verify {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        let compiler = self.lookup.configure(compiler);
        let mut checked = compiler.check(&self.file, None, &FileSystem)?;
        let systems = match checked.has_errors() {
            true => Vec::new(),
            false => self.systems(&mut checked)?,
        };
        let results = systems.iter().filter_map(|system| {
            let started = Instant::now();
            let result = with_progress(system, || compiler.verify_system(system, self.limits()))?;
            Some((result, started.elapsed()))
        });
        let results: Vec<_> = results.collect();
        let found = results.iter().flat_map(|(it, _)| it.diagnostics.clone());
        checked.diagnostics.extend(found);
        match self.format {
            Format::Text => {
                console::show(&checked.diagnostics, &checked.sources);
                let mut lines = results.iter().flat_map(|(result, _)| summary(result));
                lines.try_for_each(|line| console::print(&line))?;
            }
            Format::Json => {
                let found = (checked.diagnostics.iter()).map(|it| to_json(it, &checked.sources));
                let results = results.iter().map(|(result, time)| {
                    let mut object = json!(result);
                    object["seconds"] = time.as_secs_f64().into();
                    object
                });
                console::print(&Value::Array(found.chain(results).collect()).to_string())?;
            }
        }
        self.write_traces(results.iter().map(|(result, _)| result))?;
        match checked.has_errors() {
            true => Err(Failure::Verdict),
            false => Ok(()),
        }
    }

    fn limits(&self) -> Limits {
        Limits {
            bound: self.max_bound,
            states: self.max_states,
            mebibytes: self.max_memory,
            reduce: !self.no_partial_order,
            symmetry: !self.no_symmetry,
            induction: !self.no_induction,
        }
    }

    fn systems(&self, checked: &mut Checked) -> Result<Vec<System>, Failure> {
        let mut systems = std::mem::take(&mut checked.systems);
        systems.retain(System::has_questions);
        if systems.is_empty() {
            let file = self.file.display();
            return Err(Failure::Usage(format!(
                "{file} has no `local protocol` and states no property to prove; `sessc check` \
                 proves that a global protocol can be implemented"
            )));
        }
        if let Some(name) = self.lookup.protocol.clone() {
            let known = systems.iter().map(|it| it.name.text.clone()).collect();
            systems.retain(|system| system.name.text == name);
            if systems.is_empty() {
                return Err(UsageError::NoSuchProtocol { name, known }.into());
            }
        }
        Ok(systems)
    }

    fn write_traces<'a>(
        &self,
        results: impl Iterator<Item = &'a Verification>,
    ) -> Result<(), Failure> {
        let Some(folder) = &self.traces else {
            return Ok(());
        };
        let mut taken = HashSet::new();
        for (name, trace) in results.flat_map(traces) {
            let words = name.split(|it: char| !it.is_ascii_alphanumeric());
            let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
            let mut stem: String = words.join("-").chars().take(100).collect();
            while !taken.insert(stem.to_lowercase()) {
                stem += &format!("-{}", taken.len());
            }
            let path = folder.join(stem + ".jsonl");
            fs::create_dir_all(folder).map_err(Failure::io("create", folder))?;
            fs::write(&path, trace.to_lines()).map_err(Failure::io("write", &path))?;
            console::log(format_args!(
                "Wrote {}, as {} sees it",
                path.display(),
                trace.role
            ));
        }
        Ok(())
    }
}

fn traces(result: &Verification) -> impl Iterator<Item = (String, &Trace)> {
    let properties = result.properties.iter().filter_map(|property| {
        let Outcome::Refuted { trace, .. } = &property.outcome else {
            return None;
        };
        Some((
            format!("{} {}", result.system, property.name),
            trace.as_ref()?,
        ))
    });
    (result.trace.iter().map(|it| (result.system.clone(), it))).chain(properties)
}

/// Keeps one line on a terminal up to date while `work` runs.
fn with_progress<T>(system: &System, work: impl FnOnce() -> T) -> Option<T> {
    const CLEAR: &str = "\r\x1b[K";
    const PERIOD: Duration = Duration::from_millis(200);
    if !io::stderr().is_terminal() {
        return Some(work());
    }
    let (name, shown) = (system.name.text.clone(), Cell::new(Instant::now()));
    let show = move |progress| {
        if let Progress::Searching { bound, states } = progress
            && shown.get().elapsed() >= PERIOD
        {
            shown.set(Instant::now());
            console::overwrite(format_args!(
                "{CLEAR}{name}: {states} states with a bound of {bound}"
            ));
        }
        ControlFlow::Continue(())
    };
    let result = progress::watch(show, work).ok();
    console::overwrite(CLEAR);
    result
}

fn assuming(assumptions: &[String]) -> String {
    let each = assumptions.iter().map(|it| format!("that {it}"));
    match assumptions {
        [] => String::new(),
        _ => format!(", assuming {}", list(each, "and")),
    }
}

fn summary(result: &Verification) -> impl Iterator<Item = String> {
    let Verification {
        system,
        bound,
        states,
        open,
        ..
    } = result;
    let safety = result.verdict.map(|verdict| {
        let verdict = match verdict {
            Verdict::Safe if *bound == 0 => "safe, proved from the protocol".into(),
            Verdict::Safe => format!("safe, proved with a queue bound of {bound}"),
            Verdict::Unsafe => "unsafe".into(),
            Verdict::Unknown => "unknown".into(),
        };
        let open = match open.is_empty() {
            true => String::new(),
            false => format!(", with {} open", list(open, "and")),
        };
        let assuming = assuming(&result.assumptions);
        format!("{system}: {verdict}{open}{assuming} ({states} states)")
    });
    let property = move |it: &Property| {
        let verdict = match &it.outcome {
            Outcome::Proved {
                method,
                assumptions,
            } => format!("proved {method}{}", assuming(assumptions)),
            Outcome::Refuted { .. } => "refuted".into(),
            Outcome::Unknown { .. } => "unknown".into(),
        };
        let states = match it.states {
            0 => String::new(),
            states => format!(" ({states} states)"),
        };
        format!("{system}: {} `{}`: {verdict}{states}", it.kind, it.name)
    };
    safety
        .into_iter()
        .chain(result.properties.iter().map(property))
}
