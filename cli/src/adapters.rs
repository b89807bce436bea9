//! The targets that are typed APIs.

use std::fs;
use std::path::Path;

use sessc_compiler::Checked;
use sessc_compiler::generate::File;
use sessc_compiler::generate::adapter::{self, Target};
use sessc_ir::Ir;

use crate::{Failure, cargo, console};

pub fn packages(checked: &Checked, irs: &[Ir], target: &Target) -> Result<Vec<File>, Failure> {
    let mut refused = false;
    for ir in irs {
        let (role, language) = (ir.monitor.role_name(ir.monitor.role), target.name());
        for feature in target.lacks(ir) {
            console::log(format_args!(
                "error: {role} needs `{feature}`, which the {language} target lacks: put a proxy beside this role instead"
            ));
            refused = true;
        }
    }
    match refused {
        true => Err(Failure::Verdict),
        false => Ok(adapter::packages(
            checked,
            checked.protocol()?,
            irs,
            target,
            &cargo::adapter_runtime(),
        )?),
    }
}

pub fn read_target(folder: &Path) -> Result<Target, Failure> {
    let mut files = Vec::new();
    let mut folders = vec![(folder.to_owned(), String::new())];
    while let Some((folder, prefix)) = folders.pop() {
        for entry in fs::read_dir(&folder).map_err(Failure::io("read", &folder))? {
            let entry = entry.map_err(Failure::io("read", &folder))?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push((path, name + "/"));
            } else {
                files.push((name, fs::read(&path).map_err(Failure::io("read", &path))?));
            }
        }
    }
    Ok(Target::from_files(files)?)
}
