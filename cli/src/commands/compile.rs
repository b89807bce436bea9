use std::path::PathBuf;

use clap::{Args, ValueEnum};
use sessc_compiler::generate::adapter::Target as Language;
use sessc_compiler::{Checked, Compiler, generate};
use sessc_ir::Ir;

use crate::cargo::{self, Profile};
use crate::input::{Lookup, Player};
use crate::{Failure, adapters, console, output, promela};

#[derive(Args)]
pub struct Compile {
    file: PathBuf,

    /// The folder to write to; only files that sessc wrote there are replaced or removed
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Compile this role alone; repeat it for several
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<String>,

    /// Compile the role that this component plays, as it plays it; repeat it for several
    #[arg(long = "component", value_name = "NAME")]
    components: Vec<String>,

    #[arg(long, value_enum, default_value_t = Target::Proxy)]
    target: Target,

    /// Write a typed API from this folder of templates, for a language that sessc lacks
    #[arg(long, value_name = "DIR", conflicts_with_all = ["target", "build"])]
    templates: Option<PathBuf>,

    /// Also build the proxies with Cargo, into DIR/bin
    #[arg(long)]
    build: bool,

    /// Build without optimisation: quick to build, slow to run
    #[arg(long, requires = "build")]
    debug: bool,

    #[command(flatten)]
    lookup: Lookup,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Target {
    /// A Cargo workspace with a binary for each role
    Proxy,
    /// A JSON file for each role, for `sessc run` and `sessc replay`
    Ir,
    /// A Python package with a role's typed API
    Python,
    /// An npm package with a role's typed API
    Typescript,
    /// A crate with a role's typed API
    Rust,
    /// A model of all roles together, with their properties, for Spin
    Promela,
}

impl Compile {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        if self.build && self.target != Target::Proxy {
            return Err(Failure::Usage(
                "--build goes with --target proxy".to_owned(),
            ));
        }
        let files = self.files(compiler)?;
        let (folder, bin) = (&self.output, self.output.join("bin"));
        if output::write(folder, &files)? {
            // Binaries from before would go on enforcing the old protocol.
            output::write(&bin, &[])?;
            console::log(format_args!("Wrote {}", folder.display()));
        } else {
            console::log(format_args!("{} is up to date", folder.display()));
        }
        if self.build {
            let profile = if self.debug {
                Profile::Debug
            } else {
                Profile::Release
            };
            let binaries = cargo::build(folder, profile)?;
            output::write(&bin, &binaries)?;
            for binary in binaries {
                console::log(format_args!("Built {}", bin.join(binary.path).display()));
            }
        }
        Ok(())
    }

    fn files(&self, compiler: Compiler) -> Result<Vec<generate::File>, Failure> {
        let language = match self.target {
            Target::Promela if self.roles.is_empty() && self.components.is_empty() => {
                return promela::files(&self.file, &self.lookup, compiler);
            }
            Target::Promela => {
                let fault = "a Promela model has every role, so it takes no --role or --component";
                return Err(Failure::Usage(fault.to_owned()));
            }
            Target::Python => Some("python"),
            Target::Typescript => Some("typescript"),
            Target::Rust => Some("rust"),
            Target::Proxy | Target::Ir => None,
        };
        let checked = self.lookup.accept(&self.file, compiler)?;
        let irs = self.irs(&checked)?;
        let adapter = |target| adapters::packages(&checked, &irs, &target);
        match (self.templates.as_deref(), language) {
            (Some(folder), _) => adapter(adapters::read_target(folder)?),
            (_, Some(name)) => adapter(Language::built_in(name)?),
            _ if self.target == Target::Ir => Ok(generate::ir_files(&irs)?),
            _ => Ok(generate::proxy_project(&irs, &cargo::runtime())?),
        }
    }

    fn irs(&self, checked: &Checked) -> Result<Vec<Ir>, Failure> {
        let roles = self.roles.iter().map(|name| Player::role(checked, name));
        let components = (self.components.iter()).map(|name| Player::component(checked, name));
        let mut players = roles.chain(components).collect::<Result<Vec<_>, _>>()?;
        if players.is_empty() {
            let all = (checked.protocol()?.roles()).map(|(_, name)| Player::role(checked, name));
            players = all.collect::<Result<_, _>>()?;
        }
        players.sort_by_key(|player| player.role);
        players.dedup_by_key(|player| (player.role, player.component.map(|it| it.name.span)));
        for pair in players.windows(2) {
            let role = pair[0].protocol.graph.role_name(pair[0].role);
            let fault = if pair[0].protocol.name != pair[1].protocol.name {
                "the components play in different protocols".to_owned()
            } else if pair[0].role == pair[1].role {
                format!("a folder has one proxy for {role}")
            } else {
                continue;
            };
            return Err(Failure::Usage(format!(
                "{fault}; compile each into a folder of its own"
            )));
        }
        players.iter().map(|player| player.lower(checked)).collect()
    }
}
