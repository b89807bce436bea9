//! Turns session IRs into the files of a compilation target. Callers write them to disk.

pub mod adapter;
mod names;
pub mod promela;
mod proxy;
mod runtime;
mod sidecar;

use std::fmt;

pub use proxy::proxy_project;
pub use runtime::{Crate, Runtime};
use sessc_ir::Ir;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// Relative to the output folder, with `/` between its parts.
    pub path: String,
    pub content: Vec<u8>,
    pub kind: FileKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Plain,
    Executable,
    /// The target's build tool rewrites it, so a change to it is not a user's edit.
    Lock,
}

/// A fault in a template, a target's table or a runtime manifest. No protocol can cause one.
#[derive(Debug)]
pub struct GenerateError(String);

/// A file `<role in lower case>.json` for each IR.
pub fn ir_files(irs: &[Ir]) -> Result<Vec<File>, GenerateError> {
    let file = |ir: &Ir| {
        let path = format!("{}.json", names::file_stem(&ir.monitor));
        Ok(File::plain(path, ir.to_json()?))
    };
    irs.iter().map(file).collect()
}

impl File {
    pub fn plain(path: impl Into<String>, content: impl Into<Vec<u8>>) -> File {
        File {
            path: path.into(),
            content: content.into(),
            kind: FileKind::Plain,
        }
    }
}

macro_rules! caused_by {
    ($($cause:ty),*) => {$(
        impl From<$cause> for GenerateError {
            fn from(cause: $cause) -> Self {
                GenerateError(cause.to_string())
            }
        }
    )*};
}

caused_by!(
    sessc_templates::RenderError,
    serde_json::Error,
    toml::de::Error,
    toml::ser::Error
);

impl std::error::Error for GenerateError {}

impl fmt::Display for GenerateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot generate the files: {}", self.0)
    }
}
