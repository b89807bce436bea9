//! The passes that each protocol goes through, with the plugins that its files use.

use sessc_ir::monitor::RoleId;

use crate::diagnostic::Diagnostic;
use crate::graph::{Graph, ScopeId};
use crate::load::Loaded;
use crate::local::LocalProtocol;
use crate::lower::Payloads;
use crate::plugin::{Analysis, Lowering, Place, Plugin, Subject};
use crate::resolve::{DefinitionId, Names};
use crate::solver::Solver;
use crate::source::SourceMap;
use crate::syntax::tree::{Extension, ItemKind, TypeExpression};
use crate::verify::{Part, System};
use crate::{Protocol, check, graph};

pub(crate) struct Passes<'a> {
    pub plugins: &'a [Box<dyn Plugin>],
    pub solver: Option<&'a dyn Solver>,
    pub loaded: &'a Loaded,
    pub names: &'a Names<'a>,
    pub sources: &'a SourceMap,
}

impl Passes<'_> {
    pub fn run(&self, root: DefinitionId, report: &mut Vec<Diagnostic>) -> Option<Protocol> {
        let definition = &self.names.definitions[root];
        definition.is_sound.then_some(())?;
        let graph = graph::build(self.names, root)
            .map_err(|errors| report.extend(errors))
            .ok()?;
        let before = report.len();
        let is_clean = |report: &[Diagnostic]| !report[before..].iter().any(Diagnostic::is_error);

        let mut lowering = Lowering::default();
        self.analyse(&[(&graph, None)], |analyses| {
            (self.plugins()).for_each(|plugin| plugin.lower(&analyses[0], &mut lowering, report));
        });
        // The plugin that made a region knows best what is wrong with it.
        (graph.regions.len() == 1 || is_clean(report)).then_some(())?;
        report.extend(check::connections(&graph, definition.syntax.is_explicit));
        let machines = check::implementable(&graph, definition.syntax.is_explicit, report)?;
        is_clean(report).then_some(())?;

        let payloads = Payloads::merge(&graph, &lowering, self.sources);
        report.extend(payloads.warnings(&graph));
        let protocol = Protocol {
            name: definition.syntax.name.clone(),
            graph,
            lowering,
            machines,
            payloads,
        };
        report.extend(
            protocol
                .roles()
                .flat_map(|(role, _)| check::merged_sends(&protocol, role)),
        );
        is_clean(report).then_some(())?;
        self.plugins()
            .for_each(|plugin| plugin.verify(&protocol, report));
        is_clean(report).then_some(protocol)
    }

    pub fn lower_local(&self, graph: &Graph, role: RoleId) -> Result<Lowering, Vec<Diagnostic>> {
        let (mut lowering, mut report) = (Lowering::default(), Vec::new());
        let able = || self.plugins().filter(|plugin| plugin.lowers_local());
        self.analyse(&[(graph, Some(role))], |analyses| {
            able().for_each(|plugin| plugin.lower(&analyses[0], &mut lowering, &mut report));
        });
        let is_lowered = |clause: &&Extension| {
            able().any(|plugin| plugin.keywords().contains(&(Place::Clause, clause.keyword)))
        };
        for edge in graph.edge_ids() {
            let skipped = graph[edge].clauses().iter().find(|it| !is_lowered(it));
            lowering.skipped.extend(skipped.map(|it| (edge, it.span)));
        }
        match report.iter().any(Diagnostic::is_error) {
            true => Err(report),
            false => Ok(lowering),
        }
    }

    /// Local protocols come first, in the order of their names.
    pub fn systems(
        &self,
        protocols: &[Protocol],
        locals: &[LocalProtocol],
        report: &mut Vec<Diagnostic>,
    ) -> Vec<System> {
        let has_properties = self.plugins().any(|plugin| plugin.states_properties());
        let globals = protocols.iter().filter(|_| has_properties);
        let globals = globals.map(|protocol| (&protocol.name, Part::all_of(protocol)));
        let systems = Part::groups(locals).chain(globals).map(|(name, parts)| {
            let built = System::new(name, &parts).map_err(|error| report.push(error));
            let mut system = built.ok()?;
            let graphs = parts.iter().map(|part| match part {
                Part::Local(local) => (&local.graph, Some(local.role)),
                Part::Role(protocol, _) => (&protocol.graph, None),
            });
            self.analyse(&Vec::from_iter(graphs), |analyses| {
                let subject = Subject {
                    parts: &parts,
                    analyses,
                    files: &self.loaded.files,
                };
                (self.plugins()).for_each(|plugin| plugin.specify(&subject, &mut system, report));
            });
            Some(system)
        });
        systems.flatten().collect()
    }

    /// Shows `visit` each graph as plugins see it. A local protocol's comes with its role.
    fn analyse(&self, graphs: &[(&Graph, Option<RoleId>)], visit: impl FnOnce(&[Analysis<'_>])) {
        let aids = graphs.iter().map(|(graph, _)| {
            let resolve_type = |ty: &TypeExpression, scope: ScopeId| {
                (self.names).resolve_type(ty, ty.span.file, &graph[scope].types)
            };
            (self.declarations(graph), resolve_type)
        });
        let aids = Vec::from_iter(aids);
        let analyses = graphs.iter().zip(&aids);
        let analyses = analyses.map(|(&(graph, at), (declarations, resolve_type))| Analysis {
            graph,
            at,
            sources: self.sources,
            declarations,
            resolve_type,
            solver: self.solver,
        });
        visit(&Vec::from_iter(analyses));
    }

    fn plugins(&self) -> impl Iterator<Item = &dyn Plugin> {
        let all = self.plugins.iter().zip(&self.loaded.plugins);
        all.filter(|(_, is_used)| **is_used)
            .map(|(plugin, _)| &**plugin)
    }

    fn declarations(&self, graph: &Graph) -> Vec<Extension> {
        let home = graph[ScopeId::default()].file;
        let files = [home.0 as usize]
            .into_iter()
            .chain((home.0 != 0).then_some(0));
        let items = files.flat_map(|file| &self.loaded.files[file].items);
        let extensions = items.filter_map(|item| match &item.kind {
            ItemKind::Extension(extension) => Some(extension.clone()),
            _ => None,
        });
        extensions.collect()
    }
}
