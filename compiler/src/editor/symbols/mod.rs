//! Finds every name in a compilation, and which of them must be spelt alike.
//!
//! Where it cannot tell whether two names are one, it joins them: to rename too much changes no
//! meaning, and to rename too little does.

mod deployment;
mod extensions;
mod protocols;
mod values;

use std::collections::HashMap;

use petgraph::unionfind::UnionFind;

use self::protocols::has_role;
pub(super) use self::values::site_of;
use crate::graph::Graph;
use crate::load::Loaded;
use crate::plugin::Plugin;
use crate::resolve::{DefinitionId, Names};
use crate::source::{FileId, SourceMap, Span};
use crate::syntax::tree::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Module,
    Protocol,
    Type,
    RecordField,
    Wire,
    Component,
    Role,
    Label,
    Loop,
    /// Of a message's payload.
    Field,
    Variable,
    Clock,
    /// These two are only completed.
    Function,
    Keyword,
}

/// A name where it is written.
#[derive(Clone, Debug)]
pub(super) struct Occurrence {
    pub span: Span,
    pub kind: Kind,
    /// The same for all that must be spelt alike.
    pub symbol: usize,
    /// If it declares the name, the text that does so. Each message declares its label.
    pub declaration: Option<Span>,
    /// The protocol that it stands in.
    pub home: Option<DefinitionId>,
    /// The signature of its message, or the plugin's statement that it stands in.
    pub site: Option<Span>,
}

pub(super) struct Symbols {
    /// In the order of their places.
    pub occurrences: Vec<Occurrence>,
    /// For each definition, one that stands for all with which it shares labels.
    pub families: Vec<DefinitionId>,
    /// Syntax whose plugin does not say what the words in it are.
    pub unexplained: Vec<Span>,
}

/// Where a name has one meaning.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Scope {
    Everywhere,
    File(FileId),
    /// The names of a file's local protocols.
    Systems(FileId),
    Definition(DefinitionId),
    Family(DefinitionId),
    /// The fields of one label, in a family or else outside any protocol.
    Message(Option<DefinitionId>, String),
    /// That of the loop, or the one read, which is written here.
    At(Span),
}

struct Finder<'a> {
    plugins: &'a [Box<dyn Plugin>],
    loaded: &'a Loaded,
    sources: &'a SourceMap,
    names: &'a Names<'a>,
    found: Symbols,
    /// By text, since a search for a name goes through its scopes.
    numbers: HashMap<String, HashMap<(Kind, Scope), usize>>,
    joined: UnionFind<usize>,
    /// Settled last, when all values are declared.
    reads: Vec<values::Read<'a>>,
    file: FileId,
    home: Option<DefinitionId>,
    site: Option<Span>,
    /// Outside any protocol, those that the text speaks of.
    subjects: Vec<DefinitionId>,
}

impl Symbols {
    pub fn find(
        plugins: &[Box<dyn Plugin>],
        loaded: &Loaded,
        sources: &SourceMap,
        names: &Names<'_>,
        graphs: &[Graph],
    ) -> Symbols {
        let mut finder = Finder {
            plugins,
            loaded,
            sources,
            names,
            found: Symbols {
                occurrences: Vec::new(),
                families: Vec::new(),
                unexplained: Vec::new(),
            },
            numbers: HashMap::new(),
            joined: UnionFind::new_empty(),
            reads: Vec::new(),
            file: FileId::default(),
            home: None,
            site: None,
            subjects: Vec::new(),
        };
        finder.find_families();
        (0..names.definitions.len()).for_each(|id| finder.protocol(id));
        loaded
            .files
            .iter()
            .for_each(|file| finder.declarations(file));
        loaded.files.iter().for_each(|file| finder.deployment(file));
        finder.settle_reads(graphs);

        let mut found = finder.found;
        for occurrence in &mut found.occurrences {
            occurrence.symbol = finder.joined.find_mut(occurrence.symbol);
        }
        // Of two at one place the first counts. The header of a local protocol, for one, gives each
        // message one of its ends.
        (found.occurrences).sort_by_key(|it| (it.span, it.declaration.is_none()));
        found.occurrences.dedup_by_key(|it| it.span);
        found
    }

    pub fn of(&self, symbol: usize) -> impl Iterator<Item = &Occurrence> + Clone {
        self.occurrences
            .iter()
            .filter(move |it| it.symbol == symbol)
    }
}

impl Finder<'_> {
    fn symbol(&mut self, kind: Kind, scope: Scope, text: &str) -> usize {
        let scopes = self.numbers.entry(text.to_owned()).or_default();
        *scopes
            .entry((kind, scope))
            .or_insert_with(|| self.joined.new_set())
    }

    fn known(&self, kind: Kind, scope: Scope, text: &str) -> Option<usize> {
        self.numbers.get(text)?.get(&(kind, scope)).copied()
    }

    fn join(&mut self, symbol: usize, others: impl IntoIterator<Item = usize>) {
        for other in others {
            self.joined.union(symbol, other);
        }
    }

    fn record(&mut self, kind: Kind, symbol: usize, span: Span, declaration: Option<Span>) {
        self.found.occurrences.push(Occurrence {
            span,
            kind,
            symbol,
            declaration,
            home: self.home,
            site: self.site,
        });
    }

    fn declare(&mut self, kind: Kind, scope: Scope, name: &Name, declaration: Span) -> usize {
        let symbol = self.symbol(kind, scope, &name.text);
        self.record(kind, symbol, name.span, Some(declaration));
        symbol
    }

    fn refer(&mut self, kind: Kind, scope: Scope, name: &Name) -> usize {
        let symbol = self.symbol(kind, scope, &name.text);
        self.record(kind, symbol, name.span, None);
        symbol
    }

    /// A name outside any protocol, which means what it does in each of these scopes.
    fn refer_across(&mut self, kind: Kind, own: Scope, scopes: Vec<Scope>, name: &Name) {
        let known = scopes
            .into_iter()
            .filter_map(|scope| self.known(kind, scope, &name.text));
        let known = Vec::from_iter(known);
        let symbol = self.refer(kind, own, name);
        self.join(symbol, known);
    }

    fn family(&self) -> Option<DefinitionId> {
        self.home.map(|id| self.found.families[id])
    }

    /// Those whose labels and values the text can name.
    fn families(&self) -> Vec<DefinitionId> {
        let definitions = self.home.iter().chain(&self.subjects);
        definitions.map(|id| self.found.families[*id]).collect()
    }

    fn is_role(&self, name: &Name) -> bool {
        let mut definitions = self.home.iter().chain(&self.subjects);
        definitions.any(|id| has_role(self.names.definitions[*id].syntax, name))
    }

    fn role(&mut self, name: &Name) {
        if let Some(home) = self.home {
            self.refer(Kind::Role, Scope::Definition(home), name);
            return;
        }
        // An `aux` protocol takes its roles by position, so its names count only if no other's do.
        let syntax = |id: &DefinitionId| self.names.definitions[*id].syntax;
        let mut owners = self.subjects.clone();
        owners.retain(|id| has_role(syntax(id), name));
        let only_aux = owners.iter().all(|id| syntax(id).is_aux);
        owners.retain(|id| only_aux || !syntax(id).is_aux);
        let scopes = owners.into_iter().map(Scope::Definition).collect();
        self.refer_across(Kind::Role, Scope::Everywhere, scopes, name);
    }

    fn label(&mut self, name: &Name) {
        let scopes = self.families().into_iter().map(Scope::Family).collect();
        let own = self.family().map_or(Scope::Everywhere, Scope::Family);
        self.refer_across(Kind::Label, own, scopes, name);
    }
}
