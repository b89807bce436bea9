//! One file and its imports, taken as far as broken text allows.

use std::collections::HashSet;
use std::path::Path;

use super::symbols::{Occurrence, Symbols};
use super::{Editor, Place};
use crate::Compiler;
use crate::compiler::load_wiring;
use crate::graph::{self, Graph};
use crate::load::{Files, Loaded};
use crate::resolve::Names;
use crate::source::{FileId, SourceMap, Span};
use crate::wires::Wiring;

pub(super) struct Model {
    pub sources: SourceMap,
    pub loaded: Loaded,
    wiring: Wiring,
    /// Where text was skipped or a module is missing.
    pub gaps: Vec<Span>,
    /// Of each protocol whose names resolve, but for `aux` ones that another calls.
    pub graphs: Vec<Graph>,
    pub symbols: Symbols,
}

impl Editor<'_> {
    pub(super) fn model(&self, path: &Path) -> Option<Model> {
        let read = self.compiler.load(path, self.loader, &mut Vec::new());
        let (loaded, files) = read.ok()?;
        Some(Model::new(self.compiler, loaded, files))
    }
}

impl Model {
    pub fn new(compiler: &Compiler, mut loaded: Loaded, mut files: Files<'_>) -> Model {
        let wiring = load_wiring(&loaded, &mut files, &mut Vec::new());
        // A protocol with a half-typed statement still has a graph of the others.
        let gaps = std::mem::take(&mut loaded.gaps);
        let names = Names::resolve(&loaded, &wiring, &mut Vec::new());
        let graphs = graphs(&names);
        let symbols = Symbols::find(&compiler.plugins, &loaded, &files.sources, &names, &graphs);
        Model {
            sources: files.sources,
            loaded,
            wiring,
            gaps,
            graphs,
            symbols,
        }
    }

    pub fn names(&self) -> Names<'_> {
        Names::resolve(&self.loaded, &self.wiring, &mut Vec::new())
    }

    pub fn place(&self, span: Span) -> Place {
        Place::of(span, &self.sources)
    }

    /// The name that touches an offset in the first file.
    pub fn name_at(&self, offset: usize) -> Option<&Occurrence> {
        let mut all = self.symbols.occurrences.iter();
        all.rfind(|it| !it.span.range().is_empty() && it.span.contains(point(offset)))
    }
}

/// An empty span in the first file.
pub(super) fn point(offset: usize) -> Span {
    Span {
        file: FileId::default(),
        start: offset as u32,
        end: offset as u32,
    }
}

fn graphs(names: &Names<'_>) -> Vec<Graph> {
    let mut definitions = Vec::from_iter(names.definitions.iter().enumerate());
    definitions.sort_by_key(|(_, definition)| definition.syntax.is_aux);
    let (mut graphs, mut called) = (Vec::new(), HashSet::new());
    for (id, definition) in definitions {
        let syntax = definition.syntax;
        let is_covered = syntax.is_aux
            && syntax.at.is_none()
            && called.contains(&(definition.file, syntax.name.text.clone()));
        if definition.is_sound
            && !is_covered
            && let Ok(graph) = graph::build(names, id)
        {
            called.extend(graph.scopes.iter().map(|it| (it.file, it.protocol.clone())));
            graphs.push(graph);
        }
    }
    graphs
}
