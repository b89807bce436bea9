//! What may be typed here. The parser says which kinds of thing fit, and the symbols name them.

use std::collections::BTreeMap;
use std::path::Path;

use super::model::{Model, point};
use super::statements::{Spot, View, loop_name, message_of};
use super::symbols::{Kind, Occurrence};
use super::{Editor, Place};
use crate::expr::function_names;
use crate::resolve::{DefinitionId, Names, SCALARS};
use crate::source::{FileId, Span};
use crate::syntax::expectations;
use crate::syntax::toolkit::{Expectation, is_name};
use crate::syntax::tree::ItemKind;

pub struct Completions {
    /// What has been typed of the word, which an item replaces.
    pub place: Place,
    pub items: Vec<Completion>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    pub label: String,
    pub kind: Kind,
    pub detail: Option<String>,
    /// For a message on a line of its own, the whole statement. Otherwise the label.
    pub text: String,
}

struct Completer<'m> {
    model: &'m Model,
    names: Names<'m>,
    cursor: Span,
    home: Option<DefinitionId>,
    /// The tokens of the statement so far.
    typed: Vec<&'m str>,
    ends_line: bool,
    items: BTreeMap<(Kind, String, String), Option<String>>,
}

impl Editor<'_> {
    pub fn completions(&self, path: &Path, offset: usize) -> Option<Completions> {
        let model = self.model(path)?;
        let (before, after) = model
            .sources
            .file(FileId::default())
            .text
            .split_at_checked(offset)?;
        let is_path = |c: char| c.is_ascii_alphanumeric() || "_.".contains(c);
        let before = before.trim_end_matches(is_path);
        let ends_line = after
            .lines()
            .next()
            .is_none_or(|rest| rest.trim().is_empty());
        let mut completer = Completer::new(&model, point(before.len()), ends_line);
        for expectation in expectations(before, &self.compiler.plugins) {
            match expectation {
                Expectation::Token(word) => completer.keyword(word),
                Expectation::Described("a plugin") => {
                    (self.compiler.plugins.iter())
                        .for_each(|it| completer.add(Kind::Module, it.name(), None));
                }
                Expectation::Described(what) => completer.described(what),
            }
        }
        let items = completer.items.into_iter();
        let items = items.map(|((kind, label, text), detail)| Completion {
            label,
            kind,
            detail,
            text,
        });
        Some(Completions {
            place: model.place(point(before.len()).to(point(offset))),
            items: items.collect(),
        })
    }
}

impl<'m> Completer<'m> {
    fn new(model: &'m Model, cursor: Span, ends_line: bool) -> Self {
        let names = model.names();
        let mut definitions = names.definitions.iter();
        let home = definitions.position(|it| {
            let body = it.syntax.body.span;
            let is_open = !model.sources.text(body).ends_with('}');
            body.contains(cursor)
                || is_open && body.file == cursor.file && body.start < cursor.start
        });
        let tokens = &model.loaded.files[0].tokens;
        let before = tokens[..tokens.partition_point(|it| it.end <= cursor.start)].iter();
        let texts = before.rev().map(|token| model.sources.text(*token));
        let mut typed = Vec::from_iter(texts.take_while(|text| ![";", "{", "}"].contains(text)));
        typed.reverse();
        Completer {
            model,
            names,
            cursor,
            home,
            typed,
            ends_line,
            items: BTreeMap::new(),
        }
    }

    fn add(&mut self, kind: Kind, label: &str, detail: Option<String>) {
        self.items
            .entry((kind, label.to_owned(), label.to_owned()))
            .or_insert(detail);
    }

    fn keyword(&mut self, word: &str) {
        // Any word can be a label, but after these it hardly is.
        let is_far_fetched =
            word == "from" && matches!(self.typed[..], ["choice" | "rec" | "continue" | "do"]);
        if is_name(word) && !is_far_fetched {
            self.add(Kind::Keyword, word, None);
        }
    }

    /// `what` is as a syntax error would put it.
    fn described(&mut self, what: &str) {
        match what {
            "a role" => self.declared(Kind::Role),
            "a clock" => self.declared(Kind::Clock),
            "a wire" | "a wire's name" => self.declared(Kind::Wire),
            "a label" | "the label of a request" => self.declared(Kind::Label),
            "a field" if self.home.is_none() => self.declared(Kind::Field),
            "a variable" => self.declared(Kind::Variable),
            "a statement" => self.messages(),
            "a loop's name" => self.loops(),
            "a protocol's name" => self.members(Kind::Protocol),
            "a type" => {
                self.members(Kind::Type);
                let built_in = SCALARS
                    .map(|(name, _)| name)
                    .into_iter()
                    .chain(["list", "map"]);
                built_in.for_each(|name| self.add(Kind::Type, name, None));
            }
            "an expression" => {
                self.values();
                function_names().for_each(|name| self.add(Kind::Function, name, None));
            }
            _ => {}
        }
    }

    fn is_in(&self, is_meant: impl Fn(&ItemKind) -> bool) -> bool {
        let mut items = self.model.loaded.files[0].items.iter();
        items.any(|item| is_meant(&item.kind) && item.span.contains(self.cursor))
    }

    /// The declarations of a kind that can be named here.
    fn visible(&self, kind: Kind) -> Vec<&'m Occurrence> {
        let families = &self.model.symbols.families;
        let in_component = self.is_in(|item| matches!(item, ItemKind::Component(_)));
        let is_visible = |it: &&Occurrence| match (self.home, it.home, kind) {
            (Some(own), Some(other), Kind::Role) if !in_component => own == other,
            (Some(own), Some(other), Kind::Type) => own == other,
            (Some(own), Some(other), Kind::Field) if own == other => it.span < self.cursor,
            (Some(own), Some(other), _) if kind != Kind::Protocol => {
                families[own] == families[other]
            }
            _ => true,
        };
        let all = self.model.symbols.occurrences.iter();
        all.filter(|it| {
            it.kind == kind && it.declaration.is_some() && !it.span.contains(self.cursor)
        })
        .filter(is_visible)
        .collect()
    }

    fn add_declared(&mut self, prefix: &str, declared: &Occurrence) {
        let sources = &self.model.sources;
        let detail = declared.declaration.filter(|_| declared.kind != Kind::Role);
        let label = format!("{prefix}{}", sources.text(declared.span));
        self.add(declared.kind, &label, detail.map(|it| sources.one_line(it)));
    }

    fn declared(&mut self, kind: Kind) {
        self.visible(kind)
            .into_iter()
            .for_each(|it| self.add_declared("", it));
    }

    /// Those of this file, and those of each module that it imports.
    fn members(&mut self, kind: Kind) {
        let is_local = |id: DefinitionId| self.names.definitions[id].syntax.at.is_some();
        let mut members = self.visible(kind);
        members.retain(|it| {
            self.home
                .zip(it.home)
                .is_none_or(|(own, other)| is_local(own) == is_local(other))
        });
        let modules = self
            .names
            .modules(self.cursor.file)
            .filter(|(_, file)| *file != self.cursor.file);
        let mut prefixes = Vec::from_iter(modules.map(|(name, file)| (format!("{name}."), file)));
        prefixes.push((String::new(), self.cursor.file));
        for (prefix, file) in prefixes {
            // Only `do` and `implements` name a protocol with its module.
            let is_bare = kind == Kind::Protocol
                && !matches!(self.typed.last(), Some(&("do" | "implements")));
            let prefix = if is_bare { "" } else { &prefix };
            (members.iter().filter(|it| it.span.file == file))
                .for_each(|it| self.add_declared(prefix, it));
        }
    }

    fn loops(&mut self) {
        let bodies = self.home.map(|id| &self.names.definitions[id].syntax.body);
        let around = bodies.into_iter().flat_map(|body| body.all_statements());
        let around = around.filter(|it| it.span.contains(self.cursor));
        for name in Vec::from_iter(around.filter_map(loop_name)) {
            self.add(Kind::Loop, &name.text, None);
        }
    }

    /// The messages of related protocols, as this one would write them.
    fn messages(&mut self) {
        let sources = &self.model.sources;
        let role = self
            .home
            .and_then(|id| self.names.definitions[id].syntax.at.as_ref());
        for label in self.visible(Kind::Label) {
            let spot = label
                .declaration
                .and_then(|it| Spot::at(&self.model.loaded.files, it));
            let Some(message) = spot.and_then(|spot| message_of(spot.statement())) else {
                continue;
            };
            let statement = match role {
                Some(role) => View {
                    sources,
                    role: &role.text,
                    outer_loop: None,
                }
                .message(message),
                None => {
                    let to =
                        Vec::from_iter(message.to.iter().map(|it| it.text.as_str())).join(", ");
                    let signature = sources.one_line(message.signature.span);
                    Some(format!("{signature} from {} to {to};", message.from))
                }
            };
            if let Some(statement) = statement {
                let label = sources.text(label.span).to_owned();
                let text = if self.ends_line { &statement } else { &label };
                self.items.insert(
                    (Kind::Label, label.clone(), text.clone()),
                    Some(statement.clone()),
                );
            }
        }
    }

    fn values(&mut self) {
        // A mapping reads the wire, and none of the protocol's values.
        if self.is_in(|item| matches!(item, ItemKind::Wiring(_))) {
            return;
        }
        // The statement that is being typed is in no tree, so its fields are read off its tokens.
        let own = self
            .typed
            .windows(3)
            .filter(|it| it[1] == ":" && is_name(it[0]));
        let mut fields = Vec::from_iter(own.map(|it| format!("{}: {}", it[0], it[2])));
        let earlier = self
            .visible(Kind::Field)
            .into_iter()
            .filter_map(|it| it.declaration);
        fields.extend(earlier.map(|it| self.model.sources.one_line(it)));
        for field in &fields {
            if let Some((name, ty)) = field.trim_start_matches("secret ").split_once(':') {
                self.add(Kind::Field, name.trim(), Some(field.clone()));
                self.record_fields(name.trim(), ty.trim());
            }
        }
        self.declared(Kind::Variable);
        self.declared(Kind::Clock);
    }

    fn record_fields(&mut self, value: &str, ty: &str) {
        let model = self.model;
        for item in model.loaded.files.iter().flat_map(|file| &file.items) {
            if let ItemKind::Record { name, fields } = &item.kind
                && ty.rsplit('.').next() == Some(&name.text)
            {
                for (name, field) in fields.iter().filter_map(|it| Some((it.name.as_ref()?, it))) {
                    let detail = model.sources.one_line(field.span);
                    self.add(Kind::RecordField, &format!("{value}.{name}"), Some(detail));
                }
            }
        }
    }
}
