//! Renames a name everywhere, and then makes sure that every file means what it did.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use sessc_ir::wire::Wire;

use super::model::Model;
use super::references::Uses;
use super::symbols::{Kind, Occurrence};
use super::{Edit, Edited, Editor, Place};
use crate::Checked;
use crate::diagnostic::Diagnostic;
use crate::source::{FileId, Span};
use crate::syntax::toolkit::is_name;
use crate::syntax::tree::{ItemKind, Name};
use crate::wires::syntax::{self, Declaration, Details, Target, WireDeclaration};

const NO_NAME: &str = "there is no name here";

impl Editor<'_> {
    /// The name at `offset`, or why it cannot be renamed.
    pub fn renamable(&self, path: &Path, offset: usize) -> Result<Place, String> {
        let (_, name) = self.renamable_uses(path, offset)?;
        Ok(Place {
            path: path.to_owned(),
            start: name.span.start as usize,
            end: name.span.end as usize,
        })
    }

    fn renamable_uses(&self, path: &Path, offset: usize) -> Result<(Uses, Name), String> {
        let uses = self.uses(path, offset).ok_or(NO_NAME)?;
        let span = uses.models[0].name_at(offset).ok_or(NO_NAME)?.span;
        let text = uses.models[0].sources.text(span).to_owned();
        let declaration = uses.references.values().find(|it| it.is_declaration);
        let refusal = match declaration.map(|it| it.kind) {
            None => Some(format!("no protocol file here declares `{text}`")),
            Some(Kind::Module) => Some("a module has the name of its file".to_owned()),
            Some(Kind::RecordField) => Some(format!(
                "`{text}` is a record's field, which wires find by this name"
            )),
            Some(_) => uses
                .models
                .iter()
                .find_map(|model| hidden_use(model, &text)),
        };
        refusal.map_or(Ok((uses, Name { text, span })), Err)
    }

    /// The edits, in order, or why the name must stay.
    pub fn rename(&self, path: &Path, offset: usize, new: &str) -> Result<Vec<Edit>, String> {
        let (uses, old) = self.renamable_uses(path, offset)?;
        if !is_name(new) {
            return Err(format!(
                "`{new}` is not a name: use ASCII letters, digits and `_`"
            ));
        }
        if new == old.text {
            return Ok(Vec::new());
        }
        let renamed = uses.references.keys().map(|place| Edit {
            place: place.clone(),
            text: new.to_owned(),
        });
        let renamed = Vec::from_iter(renamed);
        for model in &uses.models {
            let after = self.after(&renamed, |editor| editor.model(root(model)));
            if after.is_none_or(|after| shape(&after) != shape(model)) {
                return Err(format!(
                    "`{new}` already has a meaning where `{old}` is used"
                ));
            }
        }
        let is_field = uses.references.values().any(|it| it.kind == Kind::Field);
        let mut edits = BTreeSet::from_iter(renamed);
        for model in uses.models.iter().filter(|_| is_field) {
            for (details, source) in unmapped(model, &uses, &old.text) {
                let mapping =
                    |name: &str| add_mapping(model, details, &format!("{name} = {source}.{old}"));
                // A field that is the whole body, or is opaque, is not found by its name.
                if self
                    .keeps_meaning(&uses, &[mapping(&old.text)], true)
                    .is_ok()
                {
                    edits.insert(mapping(new));
                }
            }
        }
        let edits = Vec::from_iter(edits);
        self.keeps_meaning(&uses, &edits, is_field)?;
        Ok(edits)
    }

    /// Asks a question of the files as the edits would leave them.
    pub(super) fn after<T>(&self, edits: &[Edit], ask: impl FnOnce(Editor<'_>) -> T) -> T {
        let loader = &Edited {
            loader: self.loader,
            edits,
        };
        ask(Editor { loader, ..*self })
    }

    fn keeps_meaning(&self, uses: &Uses, edits: &[Edit], is_field: bool) -> Result<(), String> {
        for path in uses.models.iter().map(root) {
            let reports = self
                .check(path)
                .zip(self.after(edits, |editor| editor.check(path)));
            let (before, after) =
                reports.ok_or_else(|| format!("cannot read {}", path.display()))?;
            let (before, after) = (before.checked, after.checked);
            let count = |checked: &Checked, error: &Diagnostic| {
                checked
                    .diagnostics
                    .iter()
                    .filter(|it| it.code == error.code)
                    .count()
            };
            let mut errors = after.diagnostics.iter().filter(|it| it.is_error());
            if let Some(error) = errors.find(|it| count(&after, it) > count(&before, it)) {
                let location = after.sources.location(error.primary.span);
                return Err(format!(
                    "that would cause an error at {location}: {}",
                    error.message
                ));
            }
            if is_field && wires(&before) != wires(&after) {
                return Err("that would change what a wire reads or writes".to_owned());
            }
        }
        Ok(())
    }
}

fn root(model: &Model) -> &Path {
    &model.sources.file(FileId::default()).path
}

/// Says where the name may stand in text that was not understood.
fn hidden_use(model: &Model, name: &str) -> Option<String> {
    let sources = &model.sources;
    let mut gaps = model.gaps.iter();
    if let Some(gap) = gaps.find(|gap| sources.file(gap.file).text.contains(name)) {
        let location = sources.location(*gap);
        return Some(format!(
            "mend the error at {location} first: it may hide a use of `{name}`"
        ));
    }
    let has_it = |span: &&Span| {
        let mut tokens = model.loaded.files[span.file.0 as usize].tokens.iter();
        tokens.any(|token| span.contains(*token) && sources.text(*token) == name)
    };
    let location = sources.location(*model.symbols.unexplained.iter().find(has_it)?);
    Some(format!(
        "the plugin at {location} does not say what `{name}` is there"
    ))
}

/// For each name, the position of the first that it is joined to.
fn shape(model: &Model) -> Vec<usize> {
    let mut firsts = HashMap::new();
    let all = model.symbols.occurrences.iter().enumerate();
    all.map(|(index, it)| *firsts.entry(it.symbol).or_insert(index))
        .collect()
}

fn wires(checked: &Checked) -> Vec<Option<Vec<Wire>>> {
    let roles = checked
        .protocols
        .iter()
        .flat_map(|protocol| protocol.roles().map(|(role, _)| checked.ir(protocol, role)));
    let components = checked.components.iter().map(|it| checked.component_ir(it));
    let all = roles.chain(components).map(|ir| {
        let ir = ir.ok()?;
        Some(
            [
                ir.wires,
                ir.component.map(|it| it.wires).unwrap_or_default(),
            ]
            .concat(),
        )
    });
    all.collect()
}

/// The bindings that find the field by its name, for want of a mapping, and where each looks.
fn unmapped<'m>(model: &'m Model, uses: &Uses, old: &str) -> Vec<(&'m Details, &'static str)> {
    let all = &model.symbols.occurrences;
    let is_renamed = |it: &&Occurrence| {
        it.kind == Kind::Field
            && it.declaration.is_some()
            && uses.references.contains_key(&model.place(it.span))
    };
    let fields = Vec::from_iter(all.iter().filter(is_renamed));
    // A field's label is the last one before it.
    let label_of = |span: Span| {
        let before = &all[..all.partition_point(|it| it.span <= span)];
        before
            .iter()
            .rfind(|it| it.kind == Kind::Label)
            .map(|it| it.symbol)
    };
    let labels = Vec::from_iter(fields.iter().map(|field| label_of(field.span)));
    let mut found = Vec::new();
    for item in model.loaded.files.iter().flat_map(|file| &file.items) {
        let ItemKind::Wiring(Declaration::Wire(wire)) = &item.kind else {
            continue;
        };
        for (label, details, template) in bindings(wire) {
            if labels.contains(&label_of(label.span)) && details.mapping(old).is_none() {
                found.push((details, source(wire, template, old)));
            }
        }
    }
    found
}

/// Each with its label, and the template of its path if it has one.
fn bindings(wire: &WireDeclaration) -> impl Iterator<Item = (&Name, &Details, Option<&Name>)> {
    let requests = wire.requests.iter().map(|request| {
        let template = match &request.target {
            Target::Route { path, .. } => Some(path),
            _ => None,
        };
        (&request.selector.label, &request.details, template)
    });
    let replies = wire.replies.iter();
    requests.chain(replies.filter_map(|it| Some((&it.selector.as_ref()?.label, &it.details, None))))
}

fn source(wire: &WireDeclaration, template: Option<&Name>, field: &str) -> &'static str {
    let captures = template
        .into_iter()
        .flat_map(|path| path.text.split('{').skip(1));
    let mut captures = captures.filter_map(|rest| {
        rest.split(|c: char| c != '_' && !c.is_alphanumeric())
            .next()
    });
    match wire.kind {
        syntax::Kind::Lines => "line",
        _ if captures.any(|name| name == field) => "path",
        _ => "body",
    }
}

fn add_mapping(model: &Model, details: &Details, mapping: &str) -> Edit {
    let tokens = &model.loaded.files[details.span.file.0 as usize].tokens;
    let last_before = |end: u32| {
        tokens[..tokens.partition_point(|it| it.end <= end)]
            .iter()
            .rev()
    };
    let (after, text) = match details.mappings.first() {
        Some((first, _)) => (last_before(first.span.start).next(), format!(" {mapping},")),
        None => (
            last_before(details.span.end).find(|it| model.sources.text(**it) != ";"),
            format!(" {{ {mapping} }}"),
        ),
    };
    let after = after.unwrap_or(&details.span);
    // In `{a = 1}` the first name may be renamed too, and an empty place sorts before its own.
    let place = model.place(Span {
        start: after.end,
        ..*after
    });
    Edit { place, text }
}
