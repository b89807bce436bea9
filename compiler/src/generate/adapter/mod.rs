//! Adapters: one role as a typed API in some language. Nothing here knows any language.

mod features;
mod model;
mod naming;
mod payloads;
mod states;
mod target;

use sessc_ir::Ir;

pub use self::target::Target;
use super::{File, GenerateError};
use crate::{Checked, Protocol};

/// Stands for the package's name in a template's path.
const PACKAGE: &str = "__package__";

fn package(
    checked: &Checked,
    protocol: &Protocol,
    ir: &Ir,
    target: &Target,
) -> Result<Vec<File>, GenerateError> {
    let model = model::Model::new(checked, protocol, ir, &target.language)?;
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
) -> Result<Vec<File>, GenerateError> {
    if let [only] = irs {
        return package(checked, protocol, only, target);
    }
    let mut files = Vec::new();
    for ir in irs {
        let folder = super::names::file_stem(&ir.monitor);
        for mut file in package(checked, protocol, ir, target)? {
            file.path = format!("{folder}/{}", file.path);
            files.push(file);
        }
    }
    Ok(files)
}
