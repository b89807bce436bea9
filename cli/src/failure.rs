//! How a command ends badly.

use std::io;
use std::path::Path;

use sessc_compiler::generate::GenerateError;

#[derive(Debug)]
pub enum Failure {
    /// The protocol or the trace is at fault, and the command has said how. Exit 1.
    Verdict,
    /// Wrong usage, or something that cannot be read, written or started. Exit 2.
    Usage(String),
}

impl Failure {
    /// For `map_err`: "cannot VERB PATH: cause".
    pub(crate) fn io(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Failure {
        move |cause| Failure::Usage(format!("cannot {verb} {}: {cause}", path.display()))
    }
}

impl From<GenerateError> for Failure {
    fn from(cause: GenerateError) -> Failure {
        Failure::Usage(cause.to_string())
    }
}
