//! Finds what each name stands for, and reports those that stand for nothing.

mod body;
mod calls;
mod locals;
mod types;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

pub(crate) use types::{Argument, Arguments, SCALARS};

use crate::diagnostic::{Diagnostic, MAX_ERRORS};
use crate::load::Loaded;
use crate::source::{FileId, Span};
use crate::syntax::tree::{self, ItemKind, Name, NameKind, QualifiedName};
use crate::wires::Wiring;

crate::codes! {
    UNKNOWN_ROLE = "E0101", "no such role",
"A protocol can name only the roles in its own header. A protocol that is called with `do` does
not see its caller's roles: pass them as arguments.";

    UNKNOWN_LOOP = "E0102", "no such loop",
"`continue X;` jumps back to a `rec X { … }` around it, in the same protocol. It cannot jump out of
a block that runs beside others, such as `many` or `par`.";

    UNKNOWN_PROTOCOL = "E0103", "no such protocol",
"`do P(A, B);` calls a protocol of the same file. One of another file needs an `import`, and the
module's name or alias before its own: `do orders.P(A, B);`.";

    UNKNOWN_TYPE = "E0104", "no such type or signature",
"The types are `bool`, `int`, `uint`, `double`, `string`, `bytes`, `duration`, `timestamp`,
`list<T>`, `map<K, V>`, those that the file declares or imports, and the messages of a wire's
`.proto`. In a file with no `module` line any other name is an opaque type, and a bare name that
is no declared `sig` is a label. Under a `module` line both are errors.";

    DUPLICATE = "E0105", "a name is declared twice",
"The protocols of a file, its types and signatures, its import aliases, the roles and parameters
of a protocol, and the fields of a message each need names of their own. A role can also be passed
only once in a `do`, and be named only once among a message's receivers.";

    ARGUMENTS = "E0106", "the arguments do not fit",
"A `do` gives one role for each role of the protocol that it calls, and one argument for each
parameter: a type for `type`, and a message for `sig`. `list` takes one type and `map` two, of
which the first is `bool`, `int`, `uint` or `string`. No other type takes any.";

    TO_ITSELF = "E0107", "a role sends to itself",
"A message goes from one role to another. What a role does by itself is no part of a protocol.";

    TYPE_TOO_LARGE = "E0108", "a type contains itself or is too large",
"A session keeps only values of bounded shape, so a record cannot contain itself. Written out in
full, a type nests at most 16 deep and has at most 2,000 parts. Declare only the fields that
guards read.";

    NOT_A_TAIL_CALL = "E0109", "a recursive call is not the last thing that its protocol does",
"If anything follows a recursive `do`, the roles must count how many calls are open, and no finite
machine can. Make the call the last statement on its path, outside any `many` or `par`, or use
`rec` and `continue`.";
}

/// A position in [`Names::definitions`].
pub(crate) type DefinitionId = usize;

pub(crate) struct Definition<'s> {
    pub syntax: &'s tree::Protocol,
    pub file: FileId,
    /// Neither it nor anything that it calls has an error, so its graph can be built.
    pub is_sound: bool,
}

#[derive(Clone, Copy)]
enum Declared<'s> {
    Foreign(NameKind),
    Record(&'s [tree::Field]),
}

/// Names with where each was declared.
type Table<'s, T> = HashMap<&'s str, (Span, T)>;

#[derive(Default)]
struct Module<'s> {
    has_module_line: bool,
    /// An item was skipped or an import is missing, so an unknown name may be no fault of its own.
    has_gaps: bool,
    modules: HashMap<String, FileId>,
    protocols: Table<'s, DefinitionId>,
    /// By name, and then by role.
    locals: HashMap<&'s str, Table<'s, DefinitionId>>,
    types: Table<'s, Declared<'s>>,
}

pub(crate) struct Names<'s> {
    pub definitions: Vec<Definition<'s>>,
    modules: Vec<Module<'s>>,
    wiring: &'s Wiring,
}

impl<'s> Names<'s> {
    pub fn resolve(loaded: &'s Loaded, wiring: &'s Wiring, report: &mut Vec<Diagnostic>) -> Self {
        let mut names = Names {
            definitions: Vec::new(),
            modules: Vec::new(),
            wiring,
        };
        for file in &loaded.files {
            names.declare(file, loaded, report);
        }
        let mut found = Vec::new();
        for file in &loaded.files {
            names.check_records(file, &mut found);
        }
        let mut calls = Vec::new();
        for id in 0..names.definitions.len() {
            let before = found.len();
            body::check(&names, id, &mut calls, &mut found);
            names.definitions[id].is_sound &= found.len() == before && before <= MAX_ERRORS;
        }
        calls::check(&mut names.definitions, &calls, &mut found);

        let has_gaps = names.modules.iter().any(|module| module.has_gaps);
        let may_follow =
            |error: &Diagnostic| [UNKNOWN_PROTOCOL, UNKNOWN_TYPE].contains(&error.code);
        report.extend(
            found
                .into_iter()
                .filter(|error| !(has_gaps && may_follow(error))),
        );
        names
    }

    fn declare(&mut self, file: &'s tree::File, loaded: &Loaded, report: &mut Vec<Diagnostic>) {
        let gaps_before = |file, start| {
            (loaded.gaps).partition_point(|gap| (gap.file, gap.start) < (file, start))
        };
        let mut loose_gaps = gaps_before(file.id, u32::MAX) - gaps_before(file.id, 0);
        let mut module = Module::default();
        let mut aliases = Table::new();
        for item in &file.items {
            match &item.kind {
                ItemKind::Module(name) => {
                    module.has_module_line = true;
                    module.see(name, file.id);
                }
                ItemKind::Import {
                    module: name,
                    alias,
                } => {
                    let Some(imported) = loaded.imports.get(&name.span()) else {
                        continue;
                    };
                    module.see(name, *imported);
                    if let Some(alias) = alias {
                        declare(&mut aliases, alias, (), "alias", report);
                        module.modules.insert(alias.text.clone(), *imported);
                    }
                }
                ItemKind::Foreign { kind, name, .. } => {
                    declare(
                        &mut module.types,
                        name,
                        Declared::Foreign(*kind),
                        "name",
                        report,
                    );
                }
                ItemKind::Record { name, fields } => {
                    declare(
                        &mut module.types,
                        name,
                        Declared::Record(fields),
                        "name",
                        report,
                    );
                }
                kind => {
                    let Some(syntax) = item.protocol() else {
                        continue;
                    };
                    let id = self.definitions.len();
                    match (kind, &syntax.at) {
                        (ItemKind::Component(_), _) => {}
                        (_, Some(role)) => {
                            let parts = module.locals.entry(&syntax.name.text).or_default();
                            declare(parts, role, id, "local protocol at", report);
                        }
                        _ => declare(&mut module.protocols, &syntax.name, id, "protocol", report),
                    }
                    let span = item.span;
                    let gaps =
                        gaps_before(file.id, span.end + 1) - gaps_before(file.id, span.start);
                    loose_gaps = loose_gaps.saturating_sub(gaps);
                    self.definitions.push(Definition {
                        syntax,
                        file: file.id,
                        is_sound: gaps == 0,
                    });
                }
            }
        }
        module.has_gaps = loose_gaps > 0;
        self.modules.push(module);
    }

    pub fn id_of(&self, syntax: &tree::Protocol) -> Option<DefinitionId> {
        let place = |definition: &Definition| definition.syntax.name.span;
        self.definitions
            .binary_search_by_key(&syntax.name.span, place)
            .ok()
    }

    fn module(&self, file: FileId) -> &Module<'s> {
        &self.modules[file.0 as usize]
    }

    /// The file in which to look for the last part of `name`.
    pub fn home(&self, name: &QualifiedName, from: FileId) -> Option<FileId> {
        if name.qualifier.is_empty() {
            return Some(from);
        }
        let parts: Vec<&str> = name.qualifier.iter().map(|part| &*part.text).collect();
        self.module(from).modules.get(&parts.join(".")).copied()
    }

    /// The names by which `from` can qualify those of a module.
    pub fn modules(&self, from: FileId) -> impl Iterator<Item = (&str, FileId)> {
        let modules = self.module(from).modules.iter();
        modules.map(|(name, file)| (name.as_str(), *file))
    }

    fn protocol(&self, name: &QualifiedName, from: FileId) -> Result<DefinitionId, Diagnostic> {
        let home = self.home(name, from).map(|file| self.module(file));
        let found = home.and_then(|module| module.protocols.get(&*name.last.text));
        found.map(|(_, id)| *id).ok_or_else(|| {
            let message = format!("there is no protocol `{name}`");
            let error = Diagnostic::new(UNKNOWN_PROTOCOL, name.span(), message);
            self.suggest(
                error,
                name,
                from,
                |module| module.protocols.keys().copied().collect(),
                &[],
            )
        })
    }

    /// Adds "did you mean": a close name, or the same name in an imported module.
    fn suggest(
        &self,
        error: Diagnostic,
        name: &QualifiedName,
        from: FileId,
        members: impl Fn(&Module<'s>) -> Vec<&'s str>,
        others: &[&str],
    ) -> Diagnostic {
        let written = &*name.last.text;
        let visible = self.module(from).modules.iter();
        let holders = visible.filter(|(_, file)| members(self.module(**file)).contains(&written));
        if let Some(module) = holders
            .map(|(name, _)| name)
            .min_by_key(|name| (name.len(), *name))
        {
            return error.help(format!("did you mean `{module}.{written}`?"));
        }
        match self.home(name, from) {
            Some(file) => error.suggest(written, members(self.module(file)).iter().chain(others)),
            None => error.label("its module is not imported"),
        }
    }
}

impl Module<'_> {
    /// Makes a module visible by its full name, and by its last part if that is free.
    fn see(&mut self, name: &QualifiedName, file: FileId) {
        self.modules.insert(name.to_string(), file);
        self.modules.entry(name.last.text.clone()).or_insert(file);
    }
}

fn declare<'s, T>(
    table: &mut Table<'s, T>,
    name: &'s Name,
    value: T,
    what: &str,
    report: &mut Vec<Diagnostic>,
) {
    match table.entry(&name.text) {
        Entry::Vacant(entry) => drop(entry.insert((name.span, value))),
        Entry::Occupied(first) => report.push(
            Diagnostic::new(
                DUPLICATE,
                name.span,
                format!("the {what} `{name}` appears twice"),
            )
            .related(first.get().0, "first here"),
        ),
    }
}

/// Reports each name that repeats an earlier one, and gives the table of them.
fn distinct<'s>(
    names: impl IntoIterator<Item = &'s Name>,
    what: &str,
    report: &mut Vec<Diagnostic>,
) -> Table<'s, ()> {
    let mut table = Table::new();
    for name in names {
        declare(&mut table, name, (), what, report);
    }
    table
}
