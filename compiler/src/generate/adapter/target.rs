//! A target: a folder of templates, and its table of names and types.

use std::collections::BTreeSet;

use serde::Deserialize;
use sessc_ir::Ir;

use super::features;
use crate::generate::GenerateError;

const TABLE: &str = "target.toml";

pub struct Target {
    pub(super) language: Language,
    pub(super) files: Vec<(String, Vec<u8>)>,
}

/// The contents of `target.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Language {
    pub name: String,
    /// How methods and fields are spelt. Types are always in UpperCamelCase.
    pub members: Case,
    /// Keywords, and the names that the templates use themselves.
    pub reserved: BTreeSet<String>,
    /// Features that the target's monitor does not check.
    pub lacks: BTreeSet<String>,
    /// Its packages are built on the Rust runtime, whose sources go beside them.
    #[serde(default)]
    pub carries_runtime: bool,
    pub types: Types,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Case {
    Snake,
    Camel,
    Pascal,
}

/// `list` has `$item` in it, and `map` also has `$key`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Types {
    pub bool: String,
    pub int: String,
    pub uint: String,
    pub double: String,
    pub string: String,
    pub bytes: String,
    pub duration: String,
    pub timestamp: String,
    pub list: String,
    pub map: String,
    pub opaque: String,
}

impl Target {
    /// `python`, `typescript` or `rust`.
    pub fn built_in(name: &str) -> Result<Target, GenerateError> {
        Target::from_files(sessc_templates::adapter::files(name))
    }

    /// From the files of a target's folder, with `/` between the parts of each path.
    pub fn from_files(mut files: Vec<(String, Vec<u8>)>) -> Result<Target, GenerateError> {
        let is_litter = |part: &str| matches!(part, "__pycache__" | "node_modules" | ".git");
        files.retain(|(path, _)| !path.split('/').any(is_litter));
        files.sort();
        let table = files.iter().position(|(path, _)| path == TABLE);
        let table = table.ok_or_else(|| GenerateError(format!("the target has no {TABLE}")))?;
        let language = toml::from_slice(&files.remove(table).1)
            .map_err(|cause| GenerateError(format!("{TABLE}: {cause}")))?;
        Ok(Target { language, files })
    }

    pub fn name(&self) -> &str {
        &self.language.name
    }

    /// The features that `ir` uses and this target would leave unchecked.
    pub fn lacks(&self, ir: &Ir) -> Vec<String> {
        let used = features::used(ir);
        used.intersection(&self.language.lacks).cloned().collect()
    }
}
