//! How a command ends badly.

use std::io;
use std::path::Path;

use crate::console;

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

    /// Prints what has not been said yet, and gives the exit code.
    pub(crate) fn report(self) -> u8 {
        match self {
            Failure::Verdict => 1,
            Failure::Usage(message) => {
                console::log(format_args!("error: {message}"));
                2
            }
        }
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(cause: E) -> Failure {
        Failure::Usage(cause.to_string())
    }
}
