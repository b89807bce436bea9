use std::path::PathBuf;

use clap::{Args, ValueEnum};
use sessc_compiler::diagram::MachineDiagram;
use sessc_compiler::{Compiler, views};

use crate::input::{Lookup, lower, named_role};
use crate::{Failure, console};

#[derive(Args)]
pub struct Project {
    file: PathBuf,

    /// The role to show
    #[arg(long)]
    role: Option<String>,

    #[arg(long, value_enum, default_value_t = Format::Local)]
    format: Format,

    #[command(flatten)]
    lookup: Lookup,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A local protocol
    Local,
    /// States and edges, for tools
    Json,
    /// For Graphviz
    Dot,
    /// For Markdown pages that draw Mermaid
    Mermaid,
    /// A picture
    Svg,
}

impl Project {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        let checked = self.lookup.accept(&self.file, compiler)?;
        let role = named_role(&checked, self.role.as_deref())?;
        let (protocol, sources) = (checked.protocol()?, &checked.sources);
        let diagram = || lower(&checked, role).map(|ir| MachineDiagram::new(&ir.monitor));
        console::print(&match self.format {
            Format::Local => views::local(protocol, role, sources),
            Format::Json => views::json(protocol, role).to_string(),
            Format::Dot => diagram()?.dot()?,
            Format::Mermaid => diagram()?.mermaid()?,
            Format::Svg => diagram()?.svg()?,
        })
    }
}
