use std::path::PathBuf;

use clap::{Args, ValueEnum};
use sessc_compiler::diagram::MachineDiagram;
use sessc_compiler::views::mediator::{Overview, describe};
use sessc_compiler::{Compiler, views};

use crate::input::{Lookup, Player, Whom};
use crate::{Failure, console};

#[derive(Args)]
pub struct Project {
    file: PathBuf,

    #[command(flatten)]
    whom: Whom,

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
        let player = self.whom.find(&checked)?;
        let Player { protocol, role, .. } = player;
        let own_ir = player
            .component
            .map(|_| player.lower(&checked))
            .transpose()?;
        let mediator = own_ir.as_ref().and_then(Overview::of);
        let diagram = || match &mediator {
            Some(mediator) => Ok(MachineDiagram::of_mediator(mediator)),
            None => player
                .lower(&checked)
                .map(|ir| MachineDiagram::new(&ir.monitor)),
        };
        console::print(&match self.format {
            Format::Local => {
                let trusting = player.component.map(|it| it.without_trusted_checks());
                let protocol = trusting.as_ref().unwrap_or(protocol);
                let mut text = views::local(protocol, role, &checked.sources);
                if let Some((ir, component)) = own_ir.as_ref().zip(player.component) {
                    text = format!(
                        "{}\n\n{}",
                        text.trim_end(),
                        describe(ir, &component.name.text)
                    );
                }
                text
            }
            Format::Json => {
                let mut machine = views::json(protocol, role);
                if let Some(mediator) = &mediator {
                    machine["mediator"] = serde_json::json!(mediator);
                }
                machine.to_string()
            }
            Format::Dot => diagram()?.dot()?,
            Format::Mermaid => diagram()?.mermaid()?,
            Format::Svg => diagram()?.svg()?,
        })
    }
}
