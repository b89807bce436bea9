use std::fs;
use std::path::PathBuf;

use clap::Args;
use sessc_compiler::{Compiler, doc};

use crate::input::{Lookup, Player};
use crate::{Failure, console};

#[derive(Args)]
pub struct Doc {
    file: PathBuf,

    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "PAGE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    lookup: Lookup,
}

impl Doc {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        let checked = self.lookup.accept(&self.file, compiler)?;
        let protocol = checked.protocol()?;
        let monitors = (protocol.roles())
            .map(|(_, role)| Ok(Player::role(&checked, role)?.lower(&checked)?.monitor));
        let page = doc::page(
            &checked,
            protocol,
            &monitors.collect::<Result<Vec<_>, Failure>>()?,
        )?;
        match &self.output {
            Some(path) => fs::write(path, page).map_err(Failure::io("write", path)),
            None => console::print(&page),
        }
    }
}
