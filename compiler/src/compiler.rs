//! The library's entry points, which run the passes in order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use sessc_ir::monitor::RoleId;
use sessc_ir::{FORMAT_VERSION, Ir};

use crate::components::{self, Component, violations};
use crate::diagnostic::{Code, Diagnostic, MAX_ERRORS, closest, list};
use crate::graph::Graph;
use crate::load::{self, Files, Loaded};
use crate::local::{self, LocalProtocol};
use crate::passes::Passes;
use crate::plugin::Plugin;
use crate::resolve::{DefinitionId, Names};
use crate::solver::Solver;
use crate::source::{FileId, SourceLoader, SourceMap};
use crate::starter::{self, Starter, StarterError};
use crate::syntax::tree::{self, ItemKind};
use crate::verify::{Limits, System, Verification};
use crate::wires::Wiring;
use crate::{Protocol, check, expr, format, graph, lower, plugins, resolve, syntax, wires};

pub struct Compiler {
    pub(crate) plugins: Vec<Box<dyn Plugin>>,
    import_paths: Vec<PathBuf>,
    solver: Option<Box<dyn Solver>>,
}

/// What checking a file found.
#[derive(Debug)]
pub struct Checked {
    /// In the order of their places.
    pub diagnostics: Vec<Diagnostic>,
    pub sources: SourceMap,
    /// The file that was checked, and then those that it imports.
    pub files: Vec<tree::File>,
    /// The protocols that passed.
    pub protocols: Vec<Protocol>,
    /// The first file's local protocols that passed, other than `aux` ones and those of components.
    pub locals: Vec<LocalProtocol>,
    /// What `sessc verify` examines: the local protocols of each name, and each global protocol if
    /// a plugin in use states properties.
    pub systems: Vec<System>,
    /// The components that passed.
    pub components: Vec<Component>,
    pub(crate) wiring: Wiring,
}

/// A fault in what was asked, not in a protocol.
#[derive(Debug)]
pub enum UsageError {
    Unreadable(PathBuf, io::Error),
    NoSuchProtocol {
        name: String,
        known: Vec<String>,
    },
    NoSuchRole {
        name: String,
        known: Vec<String>,
    },
    NoSuchComponent {
        name: String,
        known: Vec<String>,
    },
    /// No protocol was named, and the file has these instead of exactly one.
    NoSoleProtocol(Vec<String>),
}

impl Default for Compiler {
    fn default() -> Self {
        Compiler::new()
    }
}

impl Compiler {
    /// A compiler with the stock plugins.
    pub fn new() -> Self {
        Compiler {
            plugins: plugins::stock(),
            import_paths: Vec::new(),
            solver: None,
        }
    }

    pub fn with_plugin(mut self, plugin: impl Plugin + 'static) -> Self {
        self.plugins.push(Box::new(plugin));
        self
    }

    pub fn with_import_path(mut self, folder: impl Into<PathBuf>) -> Self {
        self.import_paths.push(folder.into());
        self
    }

    /// Lets plugins ask `solver` what the built-in prover cannot decide.
    pub fn with_solver(mut self, solver: impl Solver + 'static) -> Self {
        self.solver = Some(Box::new(solver));
        self
    }

    /// Looks for imports in these folders, and in none that were given before.
    pub fn with_import_paths(mut self, folders: Vec<PathBuf>) -> Self {
        self.import_paths = folders;
        self
    }

    pub(crate) fn solver(&self) -> Option<&dyn Solver> {
        self.solver.as_deref()
    }

    /// Every code that this compiler can report, in the order of their numbers.
    pub fn codes(&self) -> Vec<&'static Code> {
        let passes = [
            syntax::CODES,
            load::CODES,
            resolve::CODES,
            graph::CODES,
            lower::CODES,
            check::CODES,
            expr::codes::CODES,
            wires::CODES,
            local::CODES,
            crate::verify::CODES,
            crate::compliance::CODES,
            components::CODES,
            format::CODES,
            crate::generate::promela::CODES,
        ];
        let mut codes = passes.concat();
        codes.extend(self.plugins.iter().flat_map(|plugin| plugin.codes()));
        codes.sort_by_key(|code| (code.id.get(1..), code.id));
        codes.dedup();
        codes
    }

    pub fn explain(&self, id: &str) -> Option<&'static Code> {
        self.codes()
            .into_iter()
            .find(|code| code.id.eq_ignore_ascii_case(id))
    }

    /// A file's content in the standard layout. It need only parse: names and imports are not
    /// looked up. The file is added to `sources`, for the errors.
    pub fn format(
        &self,
        path: &Path,
        content: &[u8],
        sources: &mut SourceMap,
    ) -> Result<String, Vec<Diagnostic>> {
        let file = load::decode(path, content, sources).map_err(|error| vec![error])?;
        let mark = Some("\u{feff}").filter(|mark| content.starts_with(mark.as_bytes()));
        Ok(mark.unwrap_or_default().to_owned() + &format::format(file, sources, &self.plugins)?)
    }

    /// A protocol that allows every call of a `.proto` file, a descriptor set or an OpenAPI 3
    /// document. Its wire names the schema by `reference`, a path from where it will be saved.
    pub fn starter(
        &self,
        schema: &Path,
        reference: &Path,
        loader: &dyn SourceLoader,
    ) -> Result<Starter, StarterError> {
        let files = Files {
            sources: SourceMap::default(),
            loader,
            import_paths: &self.import_paths,
        };
        starter::write(schema, reference, files)
    }

    /// Parses a file and all that it imports.
    pub(crate) fn load<'a>(
        &'a self,
        path: &Path,
        loader: &'a dyn SourceLoader,
        report: &mut Vec<Diagnostic>,
    ) -> Result<(Loaded, Files<'a>), UsageError> {
        let bytes =
            (loader.read(path)).map_err(|cause| UsageError::Unreadable(path.to_owned(), cause))?;
        let mut files = Files {
            sources: SourceMap::default(),
            loader,
            import_paths: &self.import_paths,
        };
        let loaded = load::load(path, &bytes, &mut files, &self.plugins, report);
        Ok((loaded, files))
    }

    /// Checks the protocol that is named, or else every one that is not `aux`. A file that has
    /// wires or components and no protocol stands for the protocols of the files that it imports.
    pub fn check(
        &self,
        path: &Path,
        protocol: Option<&str>,
        loader: &dyn SourceLoader,
    ) -> Result<Checked, UsageError> {
        let mut report = Vec::new();
        let (loaded, mut files) = self.load(path, loader, &mut report)?;
        let wiring = load_wiring(&loaded, &mut files, &mut report);
        let names = Names::resolve(&loaded, &wiring, &mut report);

        let roots = match roots(&loaded, &names, protocol) {
            // The protocol may be in the text that could not be read.
            Err(_) if !loaded.gaps.is_empty() => Vec::new(),
            roots => roots?,
        };
        let passes = Passes {
            plugins: &self.plugins,
            solver: self.solver.as_deref(),
            loaded: &loaded,
            names: &names,
            sources: &files.sources,
        };
        let protocols: Vec<_> = roots
            .into_iter()
            .filter_map(|root| passes.run(root, &mut report))
            .collect();
        let lower = |graph: &Graph, role| passes.lower_local(graph, role);
        let locals = local::top_level(&loaded.files[0], &names, &lower, &mut report);
        // An editor verifies what has passed. A part that has not would make mistakes of good names.
        let systems = match report.iter().any(Diagnostic::is_error) {
            true => passes.systems(&protocols, &locals, &mut Vec::new()),
            false => passes.systems(&protocols, &locals, &mut report),
        };
        if !report.iter().any(Diagnostic::is_error) {
            wiring.check(&protocols, &loaded.files, &mut report);
            violations::check(&loaded.files, &protocols, &mut report);
        }
        let setting = components::Setting {
            names: &names,
            wiring: &wiring,
            sources: &files.sources,
            protocol: &|id, report| {
                let name = &names.definitions[id].syntax.name;
                let known = protocols.iter().find(|protocol| protocol.name == *name);
                known.cloned().or_else(|| passes.run(id, report))
            },
        };
        let components = match report.iter().any(Diagnostic::is_error) {
            true => Vec::new(),
            false => setting.check(&loaded.files, protocol, &mut report),
        };
        crate::compliance::check(&setting, &lower, protocol, &mut report);

        Ok(Checked {
            diagnostics: tidy(report),
            sources: files.sources,
            files: loaded.files,
            protocols,
            locals,
            systems,
            components,
            wiring,
        })
    }

    /// All that `sessc verify` has to say of a file that has been checked.
    pub fn verify(&self, checked: &Checked, limits: Limits) -> Vec<Verification> {
        let each = checked.systems.iter().filter(|it| it.has_questions());
        each.map(|it| self.verify_system(it, limits)).collect()
    }

    pub fn verify_system(&self, system: &System, limits: Limits) -> Verification {
        system.verify(limits, self.solver.as_deref())
    }
}

fn tidy(mut report: Vec<Diagnostic>) -> Vec<Diagnostic> {
    // What several protocols call, or one calls in several ways, is checked each time.
    let mut seen = HashSet::new();
    report.retain(|found| seen.insert((found.code.id, found.primary.span, found.message.clone())));
    report.sort_by_key(|found| (found.primary.span.file, found.primary.span.start));
    let mut errors = report
        .iter()
        .enumerate()
        .filter(|(_, found)| found.is_error());
    if let Some((index, last)) = errors.nth(MAX_ERRORS - 1)
        && errors.next().is_some()
    {
        let last = last
            .clone()
            .note(format!("sessc stops after {MAX_ERRORS} errors"));
        report.truncate(index);
        report.push(last);
    }
    report
}

pub(crate) fn load_wiring(
    loaded: &Loaded,
    files: &mut Files<'_>,
    report: &mut Vec<Diagnostic>,
) -> Wiring {
    let declarations: Vec<_> = loaded.files.iter().flat_map(wiring_of).collect();
    Wiring::load(&declarations, files, report)
}

fn wiring_of(file: &tree::File) -> impl Iterator<Item = &wires::Declaration> {
    file.items.iter().filter_map(|item| match &item.kind {
        ItemKind::Wiring(declaration) => Some(declaration),
        _ => None,
    })
}

/// Whether an item says how some protocol is carried or enforced.
fn is_deployment(item: &tree::Item) -> bool {
    matches!(
        item.kind,
        ItemKind::Wiring(_) | ItemKind::Component(_) | ItemKind::Policy(_)
    )
}

fn roots(
    loaded: &Loaded,
    names: &Names<'_>,
    wanted: Option<&str>,
) -> Result<Vec<DefinitionId>, UsageError> {
    let root = &loaded.files[0];
    let homes: HashSet<FileId> =
        match root.protocols().next().is_none() && root.items.iter().any(is_deployment) {
            true => loaded
                .imports
                .iter()
                .filter(|(name, _)| name.file == root.id)
                .map(|(_, file)| *file)
                .collect(),
            false => HashSet::from([root.id]),
        };
    let all = names.definitions.iter().enumerate();
    let offered = all
        .filter(|(_, definition)| {
            homes.contains(&definition.file) && definition.syntax.at.is_none()
        })
        .map(|(id, definition)| (id, definition.syntax));
    let Some(wanted) = wanted else {
        return Ok(offered
            .filter(|(_, protocol)| !protocol.is_aux)
            .map(|(id, _)| id)
            .collect());
    };
    match offered
        .clone()
        .find(|(_, protocol)| protocol.name.text == wanted)
    {
        Some((id, _)) => Ok(vec![id]),
        None => Err(UsageError::NoSuchProtocol {
            name: wanted.to_owned(),
            known: offered
                .map(|(_, protocol)| protocol.name.text.clone())
                .collect(),
        }),
    }
}

impl Checked {
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }

    /// The protocol that was named, or the only one. Ask [`Checked::has_errors`] first.
    pub fn protocol(&self) -> Result<&Protocol, UsageError> {
        match &self.protocols[..] {
            [only] => Ok(only),
            all => Err(UsageError::NoSoleProtocol(
                all.iter()
                    .map(|protocol| protocol.name.text.clone())
                    .collect(),
            )),
        }
    }

    /// Everything that a proxy for `role` needs.
    pub fn ir(&self, protocol: &Protocol, role: RoleId) -> Result<Ir, Vec<Diagnostic>> {
        let mut monitor = protocol.monitor(role, &self.sources)?;
        let wires = self.wiring.lower(protocol, &mut monitor)?;
        violations::apply(&self.files, protocol, &mut monitor.messages);
        let ir = Ir {
            format: FORMAT_VERSION,
            protocol: protocol.name.text.clone(),
            monitor,
            wires,
            component: None,
            outline: crate::outline::outline(&protocol.graph, &self.files, &self.sources),
        };
        lower::loadable(ir, protocol)
    }
}

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, name, known) = match self {
            UsageError::Unreadable(path, cause) => {
                return write!(f, "cannot read {}: {cause}", path.display());
            }
            UsageError::NoSoleProtocol(names) if names.is_empty() => {
                return write!(
                    f,
                    "the file has no global protocol that is not `aux`; --protocol names one that is, \
                     and `sessc verify` checks local protocols"
                );
            }
            UsageError::NoSoleProtocol(names) => {
                return write!(
                    f,
                    "the file has several protocols; pick {} with --protocol",
                    quoted(names)
                );
            }
            UsageError::NoSuchProtocol { name, known } => ("protocol", name, known),
            UsageError::NoSuchRole { name, known } => ("role", name, known),
            UsageError::NoSuchComponent { name, known } => ("component", name, known),
        };
        write!(f, "there is no {what} `{name}`")?;
        match closest(name, known) {
            Some(close) => write!(f, "; did you mean `{close}`?"),
            None if known.is_empty() => Ok(()),
            None => write!(f, "; pick {}", quoted(known)),
        }
    }
}

fn quoted(names: &[String]) -> String {
    const SHOWN: usize = 12;
    let more = (names.len() > SHOWN).then(|| format!("one of {} more", names.len() - SHOWN));
    list(
        names
            .iter()
            .take(SHOWN)
            .map(|name| format!("`{name}`"))
            .chain(more),
        "or",
    )
}

impl std::error::Error for UsageError {}
