//! Adapters: one role as a typed API in some language. Nothing here knows any language.

mod features;
mod model;
mod naming;
mod payloads;
mod states;
mod target;

use sessc_ir::Ir;

use self::model::Carried;
use self::target::Case;
pub use self::target::Target;
use super::{File, GenerateError, Runtime, names};
use crate::{Checked, Protocol};

/// Stands for the package's name in a template's path.
const PACKAGE: &str = "__package__";
/// No role's folder can have this name.
const RUNTIME: &str = "sessc-runtime";

fn package(
    checked: &Checked,
    protocol: &Protocol,
    ir: &Ir,
    target: &Target,
    runtime: Option<Carried>,
) -> Result<Vec<File>, GenerateError> {
    let model = model::Model::new(checked, protocol, ir, &target.language, runtime)?;
    let data = serde_json::to_value(&model)?;
    let mut files = Vec::new();
    for (path, content) in &target.files {
        let path = path.replace(PACKAGE, &model.package);
        let Some(path) = path.strip_suffix(".hbs") else {
            files.push(File::plain(path, content.clone()));
            continue;
        };
        let source = String::from_utf8_lossy(content);
        let text = (sessc_templates::adapter::template(path, &source).render(&data))
            .map_err(|cause| GenerateError(format!("{path}.hbs: {cause}")))?;
        // So a template can leave its file out.
        if !text.trim().is_empty() {
            files.push(File::plain(path, text.trim_end().to_owned() + "\n"));
        }
    }
    Ok(files)
}

/// A package for each IR: at the top if there is one, and otherwise each in its role's folder.
///
/// Ask [`Target::lacks`] first.
pub fn packages(
    checked: &Checked,
    protocol: &Protocol,
    irs: &[Ir],
    target: &Target,
    runtime: &Runtime,
) -> Result<Vec<File>, GenerateError> {
    let carried = carried(irs).filter(|_| target.language.carries_runtime);
    let mut files = match &carried {
        Some(carried) => runtime.files(RUNTIME, &carried.prefix)?,
        None => Vec::new(),
    };
    if let [only] = irs {
        files.extend(package(checked, protocol, only, target, carried)?);
        return Ok(files);
    }
    for ir in irs {
        let folder = names::file_stem(&ir.monitor);
        for mut file in package(checked, protocol, ir, target, carried.clone())? {
            file.path = format!("{folder}/{}", file.path);
            files.push(file);
        }
    }
    Ok(files)
}

/// The packages of one call share a copy of the runtime.
fn carried(irs: &[Ir]) -> Option<Carried> {
    let first = irs.first()?;
    let (path, role) = match irs.len() {
        1 => (RUNTIME.to_owned(), names::file_stem(&first.monitor)),
        _ => (format!("../{RUNTIME}"), String::new()),
    };
    let owner = naming::spell(
        Case::Snake,
        &format!("{} {role}", first.protocol),
        "protocol",
    );
    let prefix = owner.replace('_', "-") + "-";
    Some(Carried { path, prefix })
}
