use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{Arguments, Failure, console};

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<(), Failure> {
        // Into memory, since `generate` panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "sessc", &mut script);
        console::print(&String::from_utf8_lossy(&script))
    }
}
