use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter};
use std::path::PathBuf;

use clap::Args;
use sessc_compiler::Compiler;
use sessc_proxy_runtime::trace::{ReplayError, replay};

use crate::input::RoleSource;
use crate::{Failure, console};

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    source: RoleSource,

    /// A JSON object a line, as `--record` writes; `-` is standard input
    trace: PathBuf,
}

impl Replay {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        let ir = self.source.load(&self.source.configure(compiler))?;
        let trace: Box<dyn BufRead> = match self.trace.as_os_str() == "-" {
            true => Box::new(io::stdin().lock()),
            false => Box::new(BufReader::new(
                File::open(&self.trace).map_err(Failure::io("read", &self.trace))?,
            )),
        };
        match replay(&ir, trace, BufWriter::new(console::Stdout)) {
            Ok(summary) => {
                console::log(summary.to_string().trim_end());
                if summary.is_at_fault() {
                    Err(Failure::Verdict)
                } else {
                    Ok(())
                }
            }
            Err(ReplayError::Line(number, cause)) => {
                console::log(format_args!(
                    "error: {}:{number}: {cause}",
                    self.trace.display()
                ));
                Err(Failure::Verdict)
            }
            Err(ReplayError::Read(cause)) => Err(Failure::io("read", &self.trace)(cause)),
            Err(other) => Err(Failure::Usage(other.to_string())),
        }
    }
}
