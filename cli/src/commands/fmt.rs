use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use sessc_compiler::Compiler;
use sessc_compiler::source::SourceMap;
use tempfile::NamedTempFile;

use super::worst_exit_code;
use crate::{Failure, console};

#[derive(Args)]
pub struct Fmt {
    /// Each is rewritten in place; `-` goes from standard input to standard output
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Change nothing, name the files that would change, and exit 1 if there are any
    #[arg(long)]
    check: bool,
}

impl Fmt {
    pub fn run(self, compiler: &Compiler) -> u8 {
        worst_exit_code(self.files.iter().map(|file| self.format(file, compiler)))
    }

    fn format(&self, file: &Path, compiler: &Compiler) -> Result<(), Failure> {
        let is_piped = file.as_os_str() == "-";
        let content = if is_piped {
            read_stdin()
        } else {
            fs::read(file)
        };
        let content = content.map_err(Failure::io("read", file))?;
        let mut sources = SourceMap::default();
        let formatted = compiler.format(file, &content, &mut sources);
        let formatted = formatted.map_err(|errors| console::reject(&errors, &sources))?;

        match (self.check, formatted.as_bytes() == content) {
            (false, _) if is_piped => console::print(&formatted),
            (_, true) => Ok(()),
            (true, false) => console::print(&file.to_string_lossy()).and(Err(Failure::Verdict)),
            (false, false) => replace(file, &formatted).map_err(Failure::io("write", file)),
        }
    }
}

fn read_stdin() -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    io::stdin().read_to_end(&mut content).map(|_| content)
}

/// In one step, so that a full disk cannot cost the user their source.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let file = fs::canonicalize(file)?;
    let mut new = NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    new.as_file()
        .set_permissions(fs::metadata(&file)?.permissions())?;
    new.write_all(text.as_bytes())?;
    new.persist(&file)?;
    Ok(())
}
