//! Finds the system that `--target promela` is to export.

use std::path::Path;

use sessc_compiler::generate::{File, promela};
use sessc_compiler::verify::System;
use sessc_compiler::{Checked, Compiler, UsageError};

use crate::input::Lookup;
use crate::{Failure, FileSystem, console};

pub fn files(file: &Path, lookup: &Lookup, compiler: Compiler) -> Result<Vec<File>, Failure> {
    let compiler = lookup.configure(compiler);
    // The name may be that of local protocols, which checking does not pick among.
    let checked = match compiler.check(file, lookup.protocol.as_deref(), &FileSystem) {
        Err(UsageError::NoSuchProtocol { .. }) => compiler.check(file, None, &FileSystem),
        checked => checked,
    }?;
    let errors = checked.diagnostics.iter().filter(|it| it.is_error());
    console::show(errors, &checked.sources);
    if checked.has_errors() {
        return Err(Failure::Verdict);
    }
    let system = system(&checked, lookup.protocol.as_deref())?;
    let mut report = Vec::new();
    let files = promela::files(&compiler, &system, &checked.sources, &mut report)?;
    console::show(&report, &checked.sources);
    match report.iter().any(|it| it.is_error()) {
        true => Err(Failure::Verdict),
        false => Ok(files),
    }
}

/// With no name, local protocols go before a global one, which they may implement.
fn system(checked: &Checked, wanted: Option<&str>) -> Result<System, Failure> {
    let locals = checked.systems.iter().filter(|it| !it.is_global);
    let mut known = Vec::from_iter(locals.map(|it| it.name.text.clone()));
    if known.is_empty() || wanted.is_some() {
        known.extend(checked.protocols.iter().map(|it| it.name.text.clone()));
    }
    let name = match (wanted, &known[..]) {
        (Some(name), _) => name.to_owned(),
        (None, [only]) => only.clone(),
        (None, _) => return Err(UsageError::NoSoleProtocol(known).into()),
    };
    if let Some(system) = checked.systems.iter().find(|it| it.name.text == name) {
        return Ok(system.clone());
    }
    let Some(protocol) = checked.protocols.iter().find(|it| it.name.text == name) else {
        return Err(UsageError::NoSuchProtocol { name, known }.into());
    };
    System::of_protocol(protocol).map_err(|error| {
        console::show([&error], &checked.sources);
        Failure::Verdict
    })
}
