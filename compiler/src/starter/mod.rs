//! Writes a starting protocol for an API's schema: one that allows every call, ready to be tightened.

mod layout;
mod names;
mod openapi;
mod proto;

use std::fmt;
use std::path::{Path, PathBuf};

use crate::diagnostic::Diagnostic;
use crate::generate::File;
use crate::load::Files;
use crate::source::SourceMap;

/// More would bury the protocol. The user can add any that is left out.
const MAX_FIELDS: usize = 12;

pub struct Starter {
    /// Named after the schema.
    pub file: File,
    /// What of the schema was left out, and why.
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub enum StarterError {
    /// The schema cannot be read, or is not one.
    Unusable(PathBuf, String),
    /// A place in a `.proto` file is at fault.
    Rejected(Diagnostic, SourceMap),
}

/// What a schema says, whatever its kind.
struct Api {
    /// As it stands after `wire NAME:`.
    format: String,
    operations: Vec<Operation>,
    notes: Vec<String>,
}

struct Operation {
    /// Any text. A label is made of it.
    name: String,
    summary: String,
    /// Each as it stands after `request`.
    targets: Vec<String>,
    request: Vec<Field>,
    reply: Vec<Field>,
    /// Requests or replies come as a stream, so they do not pair up.
    streams: bool,
}

/// A value on the wire that could be a payload field.
struct Field {
    /// Its name, after those of the objects that hold it.
    path: Vec<String>,
    place: Place,
    ty: String,
    required: bool,
    nullable: bool,
    secret: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Path,
    Query,
    Body,
}

/// `schema` is a `.proto` file, OpenAPI 3 in JSON or YAML, or else a descriptor set. The protocol
/// will find it by the path `reference`.
pub(crate) fn write(
    schema: &Path,
    reference: &Path,
    files: Files,
) -> Result<Starter, StarterError> {
    let unusable = |cause: String| StarterError::Unusable(schema.to_owned(), cause);
    let api = match openapi::is_document(schema) {
        true => openapi::read(schema, files.loader).map_err(unusable)?,
        false => proto::read(schema, reference, files)?,
    };
    if api.operations.is_empty() {
        return Err(unusable("it describes no calls".into()));
    }
    let stem = schema.file_stem().unwrap_or_default().to_string_lossy();
    let source = schema.file_name().unwrap_or_default().to_string_lossy();
    let text = layout::protocol(&api, &stem, &source).map_err(|e| unusable(e.to_string()))?;
    Ok(Starter {
        file: File::plain(format!("{stem}.scr"), text),
        notes: api.notes,
    })
}

impl fmt::Display for StarterError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            StarterError::Unusable(path, cause) => write!(f, "{}: {cause}", path.display()),
            StarterError::Rejected(diagnostic, _) => f.write_str(&diagnostic.message),
        }
    }
}

impl std::error::Error for StarterError {}
