//! Follows a name through its own file, what that imports, and what imports either.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::model::Model;
use super::symbols::{Kind, Occurrence};
use super::{Editor, Place};
use crate::progress::{self, Progress};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub place: Place,
    pub kind: Kind,
    pub is_declaration: bool,
}

/// The places of one name, and the compilations that have any of them.
pub(super) struct Uses {
    pub references: BTreeMap<Place, Reference>,
    pub models: Vec<Model>,
}

impl Editor<'_> {
    /// Where the name at `offset` is declared. From a message, that is the others with its label.
    pub fn definitions(&self, path: &Path, offset: usize) -> Vec<Place> {
        let Some(model) = self.model(path) else {
            return Vec::new();
        };
        let Some(name) = model.name_at(offset) else {
            return Vec::new();
        };
        let declarations = declarations(&model, name);
        if !declarations.is_empty() || matches!(name.kind, Kind::Type | Kind::RecordField) {
            return declarations.iter().map(|it| model.place(it.span)).collect();
        }
        // A file of wires need not import the protocol that imports it.
        let all = self.references(path, offset).into_iter();
        all.filter(|it| it.is_declaration)
            .map(|it| it.place)
            .collect()
    }

    pub fn references(&self, path: &Path, offset: usize) -> Vec<Reference> {
        let uses = self.uses(path, offset).into_iter();
        uses.flat_map(|uses| uses.references.into_values())
            .collect()
    }

    pub(super) fn uses(&self, path: &Path, offset: usize) -> Option<Uses> {
        let model = self.model(path)?;
        let name = model.name_at(offset)?;
        let first = reference(&model, name);
        let mut uses = Uses {
            references: BTreeMap::from([(first.place.clone(), first)]),
            models: vec![model],
        };
        let others = BTreeSet::from_iter((self.neighbours)()).into_iter();
        let mut others = Vec::from_iter(others.filter(|other| other != path).filter_map(|other| {
            progress::report(Progress::Working);
            self.compiler
                .load(&other, self.loader, &mut Vec::new())
                .ok()
        }));
        loop {
            while uses.spread() {}
            let touched = HashSet::<&PathBuf>::from_iter(uses.references.keys().map(|it| &it.path));
            let reached = others.extract_if(.., |(loaded, files)| {
                let mut all = loaded.files.iter();
                all.any(|file| touched.contains(&files.sources.file(file.id).path))
            });
            let before = uses.models.len();
            (uses.models)
                .extend(reached.map(|(loaded, files)| Model::new(self.compiler, loaded, files)));
            if uses.models.len() == before {
                return Some(uses);
            }
        }
    }
}

impl Uses {
    /// Adds what some compilation joins to a known place, and says whether there was any.
    fn spread(&mut self) -> bool {
        let before = self.references.len();
        for model in &self.models {
            let all = model.symbols.occurrences.iter();
            let known = all
                .clone()
                .filter(|it| self.references.contains_key(&model.place(it.span)));
            let symbols = HashSet::<usize>::from_iter(known.map(|it| it.symbol));
            let joined = all
                .filter(|it| symbols.contains(&it.symbol))
                .map(|it| reference(model, it));
            self.references
                .extend(joined.map(|it| (it.place.clone(), it)));
        }
        self.references.len() > before
    }
}

fn reference(model: &Model, occurrence: &Occurrence) -> Reference {
    Reference {
        place: model.place(occurrence.span),
        kind: occurrence.kind,
        is_declaration: occurrence.declaration.is_some(),
    }
}

/// A role's is in the header above it. Otherwise, from a declaration, it is the others.
pub(super) fn declarations<'m>(model: &'m Model, name: &'m Occurrence) -> Vec<&'m Occurrence> {
    let all = model
        .symbols
        .of(name.symbol)
        .filter(|it| it.declaration.is_some());
    let is_nearest = |it: &&Occurrence| match name.kind {
        Kind::Role => it.home == name.home,
        _ => it.span != name.span,
    };
    match Vec::from_iter(all.clone().filter(is_nearest)) {
        nearest if nearest.is_empty() => all.collect(),
        nearest => nearest,
    }
}
