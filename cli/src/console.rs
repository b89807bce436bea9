//! Results go to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anstream::{AutoStream, ColorChoice};
use sessc_compiler::diagnostic::{Colour, Diagnostic, render};
use sessc_compiler::source::SourceMap;

use crate::Failure;

/// Standard output. Once its reader has gone, as `head` does, the rest is dropped, so that the exit
/// code still gives the verdict.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_unread(io::stdout().write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_unread(io::stdout().flush(), ())
    }
}

fn unless_unread<T>(result: io::Result<T>, dropped: T) -> io::Result<T> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(dropped),
        other => other,
    }
}

/// Ends `text` with one newline.
pub fn print(text: &str) -> Result<(), Failure> {
    writeln!(Stdout, "{}", text.trim_end_matches('\n'))
        .map_err(|cause| Failure::Usage(format!("cannot write the output: {cause}")))
}

pub fn log(line: impl Display) {
    // If this fails there is nowhere left to say so.
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes to a terminal with no newline, so that the next line can replace it.
pub fn overwrite(text: impl Display) {
    let _ = write!(io::stderr(), "{text}");
}

pub fn show<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>, sources: &SourceMap) {
    let colour = match AutoStream::choice(&io::stderr()) {
        ColorChoice::Never => Colour::Plain,
        _ => Colour::Ansi,
    };
    for diagnostic in diagnostics {
        log(render(diagnostic, sources, colour) + "\n");
    }
}

/// Shows why the protocol is at fault.
pub fn reject(errors: &[Diagnostic], sources: &SourceMap) -> Failure {
    show(errors, sources);
    Failure::Verdict
}
