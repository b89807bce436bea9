//! The arguments that name a protocol and a role, and how they are read.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::Args;
use sessc_compiler::components::Component;
use sessc_compiler::diagnostic::{Severity, list};
use sessc_compiler::source::SourceLoader;
use sessc_compiler::{Checked, Compiler, Protocol};
use sessc_ir::Ir;
use sessc_ir::monitor::RoleId;

use crate::{Failure, console};

/// Lets the compiler read from disk.
pub struct FileSystem;

impl SourceLoader for FileSystem {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }
}

#[derive(Args)]
pub struct Lookup {
    /// The protocol to take, `aux` or not, where a file has several
    #[arg(long, value_name = "NAME")]
    pub protocol: Option<String>,

    /// Look for imported modules and .proto files here too
    #[arg(short = 'I', long = "import-path", value_name = "DIR")]
    import_paths: Vec<PathBuf>,
}

impl Lookup {
    pub fn configure(&self, compiler: Compiler) -> Compiler {
        (self.import_paths.iter()).fold(compiler, |compiler, path| compiler.with_import_path(path))
    }

    /// Shows the file's warnings, and fails on its errors.
    pub fn accept(&self, file: &Path, compiler: Compiler) -> Result<Checked, Failure> {
        self.accept_by(file, &self.configure(compiler))
    }

    fn accept_by(&self, file: &Path, compiler: &Compiler) -> Result<Checked, Failure> {
        let checked = compiler.check(file, self.protocol.as_deref(), &FileSystem)?;
        let shown = (checked.diagnostics.iter()).filter(|found| found.severity() != Severity::Note);
        console::show(shown, &checked.sources);
        match checked.has_errors() {
            true => Err(Failure::Verdict),
            false => Ok(checked),
        }
    }
}

/// Whom a proxy stands beside.
#[derive(Args)]
pub struct Whom {
    /// The role; an IR file knows its own
    #[arg(long)]
    role: Option<String>,

    /// A declared component, in place of the role that it plays
    #[arg(long, value_name = "NAME", conflicts_with = "role")]
    component: Option<String>,
}

/// A role, perhaps as one component plays it.
#[derive(Clone, Copy)]
pub struct Player<'a> {
    pub protocol: &'a Protocol,
    pub role: RoleId,
    pub component: Option<&'a Component>,
}

impl Whom {
    /// Lists the roles if none is named.
    pub fn find<'a>(&self, checked: &'a Checked) -> Result<Player<'a>, Failure> {
        match (&self.component, &self.role) {
            (Some(name), _) => Player::component(checked, name),
            (None, Some(name)) => Player::role(checked, name),
            (None, None) => {
                let roles = list(checked.protocol()?.roles().map(|(_, name)| name), "or");
                Err(Failure::Usage(format!("name a role with --role: {roles}")))
            }
        }
    }
}

impl<'a> Player<'a> {
    pub fn role(checked: &'a Checked, name: &str) -> Result<Self, Failure> {
        let protocol = checked.protocol()?;
        Ok(Player {
            protocol,
            role: protocol.role(name)?,
            component: None,
        })
    }

    pub fn component(checked: &'a Checked, name: &str) -> Result<Self, Failure> {
        let component = checked.component(name)?;
        Ok(Player {
            protocol: &component.protocol,
            role: component.role,
            component: Some(component),
        })
    }

    pub fn lower(self, checked: &Checked) -> Result<Ir, Failure> {
        let ir = match self.component {
            Some(component) => checked.component_ir(component),
            None => checked.ir(self.protocol, self.role),
        };
        ir.map_err(|errors| console::reject(&errors, &checked.sources))
    }
}

/// One role's IR, from source or ready made.
#[derive(Args)]
pub struct RoleSource {
    /// A protocol, or a .json file from `sessc compile --target ir`
    file: PathBuf,

    #[command(flatten)]
    whom: Whom,

    #[command(flatten)]
    lookup: Lookup,
}

impl RoleSource {
    pub fn configure(&self, compiler: Compiler) -> Compiler {
        self.lookup.configure(compiler)
    }

    /// With a compiler from [`Self::configure`].
    pub fn load(&self, compiler: &Compiler) -> Result<Ir, Failure> {
        if (self.file.extension()).is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
            return self.read_ir();
        }
        let checked = self.lookup.accept_by(&self.file, compiler)?;
        self.whom.find(&checked)?.lower(&checked)
    }

    fn read_ir(&self) -> Result<Ir, Failure> {
        let file = self.file.display();
        let text = fs::read_to_string(&self.file).map_err(Failure::io("read", &self.file))?;
        let ir =
            Ir::from_json(&text).map_err(|cause| Failure::Usage(format!("{file}: {cause}")))?;
        let role = ir.monitor.role_name(ir.monitor.role);
        let component = ir
            .component
            .as_ref()
            .map_or(role, |component| &component.name);
        for (asked, found) in [
            (&self.whom.role, role),
            (&self.whom.component, component),
            (&self.lookup.protocol, &ir.protocol),
        ] {
            if let Some(asked) = asked.as_ref().filter(|asked| *asked != found) {
                return Err(Failure::Usage(format!(
                    "{file} is the IR of {found}, not of {asked}"
                )));
            }
        }
        Ok(ir)
    }
}
