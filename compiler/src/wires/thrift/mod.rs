//! Reads Thrift's IDL, through the source loader.

mod parser;
mod parts;
mod resolve;

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_ir::wire::{Endpoint, ThriftKind, ThriftMethod};

pub use parts::Part;

use super::codes::{BAD_STATUS, IDL, UNKNOWN_METHOD};
use super::mappings::{Body, Place, Site};
use super::syntax::{Kind, Setting, WireDeclaration};
use super::targets::Target;
use crate::diagnostic::{Diagnostic, list};
use crate::load::Files;
use crate::syntax::tree::{Name, QualifiedName};

const MAX_FILES: usize = 1000;

/// The files of one wire, with every name resolved.
#[derive(Clone, Debug)]
pub struct Idl(Arc<Schema>);

#[derive(Debug, Default)]
struct Schema {
    /// Those that were declared, and one for the arguments of each method.
    structs: Vec<Struct>,
    /// Structs, enums and typedefs, as `file.Name`.
    types: BTreeMap<String, Ty>,
    /// A service has those that it inherits too.
    methods: Vec<Method>,
}

#[derive(Clone, Debug)]
enum Ty {
    Scalar(ThriftKind),
    /// A position among the structs.
    Struct(usize),
    List(Arc<Ty>),
    Set(Arc<Ty>),
    Map(Arc<Ty>, Arc<Ty>),
}

#[derive(Debug, Default)]
struct Struct {
    name: String,
    is_union: bool,
    members: Vec<Member>,
}

#[derive(Clone, Debug)]
struct Member {
    id: i16,
    name: String,
    ty: Ty,
    required: bool,
    optional: bool,
    default: Option<Value>,
}

#[derive(Debug)]
struct Method {
    /// As `file.Service.method`.
    full_name: String,
    service: String,
    name: String,
    oneway: bool,
    arguments: Ty,
    returns: Option<Ty>,
    throws: Vec<Member>,
}

struct File {
    /// By which other files name its definitions.
    stem: String,
    document: parser::Document,
    /// The positions of the files that it includes.
    includes: Vec<usize>,
}

pub fn load(wire: &WireDeclaration, files: &mut Files) -> Result<Idl, Diagnostic> {
    let mut loaded: Vec<File> = Vec::new();
    let mut positions: BTreeMap<PathBuf, usize> = BTreeMap::new();
    let mut queue: VecDeque<(Name, Option<usize>)> = wire
        .schemas
        .iter()
        .map(|name| (name.clone(), None))
        .collect();
    while let Some((name, includer)) = queue.pop_front() {
        let fault = |message| Diagnostic::new(IDL, name.span, message);
        let (path, bytes) = (files.find(Path::new(&name.text), name.span.file))
            .map_err(|cause| fault(format!("cannot read `{name}`: {cause}")))?;
        let position = *positions.entry(without_dots(&path)).or_insert(loaded.len());
        if position == MAX_FILES {
            return Err(fault(format!("the wire has more than {MAX_FILES} files")));
        }
        if position == loaded.len() {
            let id = files.sources.add(&path, &String::from_utf8_lossy(&bytes));
            let document = parser::parse(id, &files.sources.file(id).text)?;
            queue.extend((document.includes.iter()).map(|name| (name.clone(), Some(position))));
            loaded.push(File {
                stem: path
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                document,
                includes: Vec::new(),
            });
        }
        if let Some(includer) = includer {
            loaded[includer].includes.push(position);
        }
    }
    let schema = resolve::schema(&loaded)?;
    for (setting, span) in &wire.settings {
        let Setting::Service(name, _) = setting else {
            continue;
        };
        let services = schema.methods.iter().map(|method| &method.service);
        if !services.clone().any(|service| *service == name.text) {
            let message = format!("the wire's files have no service `{name}`");
            return Err(
                Diagnostic::new(UNKNOWN_METHOD, name.span, message).suggest(&name.text, services)
            );
        }
        if !wire.multiplexed {
            let error = Diagnostic::new(IDL, *span, "only a multiplexed call names its service");
            return Err(error.help("write `multiplexed` before the wire's `{`"));
        }
    }
    Ok(Idl(Arc::new(schema)))
}

/// So that a file which is included along two ways is one file.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::CurDir => {}
            std::path::Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}

impl Idl {
    /// A struct, an enum or a typedef, as `Name` if only one file has it, or as `file.Name`.
    pub fn named_type(&self, name: &str) -> Option<Type> {
        let mut fitting = self
            .0
            .types
            .iter()
            .filter(|(full, _)| ends_with(full, name));
        let (_, ty) = fitting.next().filter(|_| fitting.next().is_none())?;
        Some(Part::whole(self, ty).own_type(&|_| false))
    }

    pub fn target(
        &self,
        name: &QualifiedName,
        wire: &WireDeclaration,
    ) -> Result<Target, Diagnostic> {
        let method = self.method(name)?;
        let renamed = wire.settings.iter().find_map(|(setting, _)| match setting {
            Setting::Service(service, name) if service.text == method.service => Some(&name.text),
            _ => None,
        });
        let site = |place, body| Site {
            body,
            ..Site::without_body(Kind::Thrift, place, "")
        };
        let result = method.returns.as_ref().map(|ty| Part::result(self, ty));
        Ok(Target {
            endpoint: Endpoint::Thrift(ThriftMethod {
                service: (wire.multiplexed).then(|| renamed.unwrap_or(&method.service).clone()),
                name: method.name.clone(),
                oneway: method.oneway,
                returns: method.returns.as_ref().map(|ty| self.kind(ty)),
            }),
            request: site(
                Place::Request,
                Body::Thrift(Part::whole(self, &method.arguments)),
            ),
            reply: site(
                Place::Reply,
                result.map_or(Body::None(format!("`{name}` returns `void`")), Body::Thrift),
            ),
            idempotent: false,
            throws: (method.throws.iter())
                .map(|member| Part::field(self, member))
                .collect(),
        })
    }

    fn method(&self, name: &QualifiedName) -> Result<&Method, Diagnostic> {
        let (written, methods) = (name.to_string(), &self.0.methods);
        let fitting: Vec<_> =
            (methods.iter().filter(|m| ends_with(&m.full_name, &written))).collect();
        let fault = |message| Diagnostic::new(UNKNOWN_METHOD, name.span(), message);
        match fitting.as_slice() {
            [only] => Ok(only),
            [] => {
                let known = methods.iter().map(|m| format!("{}.{}", m.service, m.name));
                Err(
                    fault(format!("the wire's files have no method `{written}`"))
                        .suggest(&written, known),
                )
            }
            several => {
                let names = several.iter().map(|m| format!("`{}`", m.full_name));
                Err(fault(format!("`{written}` could be {}", list(names, "or"))))
            }
        }
    }
}

/// The exception that `status NAME` means: by its type, or by its name in `throws`.
pub fn exception<'a>(name: &Name, throws: &'a [Part]) -> Result<&'a Part, Diagnostic> {
    let by_name = throws.iter().find(|part| part.name() == name.text);
    let found = by_name.or(throws.iter().find(|part| part.type_name() == name.text));
    found.ok_or_else(|| {
        let error = Diagnostic::new(
            BAD_STATUS,
            name.span,
            format!("the method does not throw `{name}`"),
        );
        let known = throws.iter().map(|part| format!("`{}`", part.type_name()));
        match throws {
            [] => error,
            _ => error.help(format!("it throws {}", list(known, "and"))),
        }
    })
}

fn ends_with(full: &str, name: &str) -> bool {
    (full.strip_suffix(name)).is_some_and(|start| start.is_empty() || start.ends_with('.'))
}
