//! What `body`, `header` and the other names mean in a mapping.

use prost_reflect::{FieldDescriptor, MessageDescriptor};
use sessc_ir::expr::Expr;
use sessc_ir::types::{RecordType, Type};
use sessc_ir::wire::{Input, ProtoField, Read, Shape, Source};

use super::{Body, Place, Site};
use crate::diagnostic::{Diagnostic, closest, list};
use crate::expr::{Environment, Expression, Resolved, Typed};
use crate::syntax::tree::Name;
use crate::wires::codes::{BAD_FIELD, WRONG_FORMAT};
use crate::wires::protos::types;
use crate::wires::syntax::Kind;
use crate::wires::thrift;

const ROOTS: [&str; 9] = [
    "body",
    "header",
    "query",
    "path",
    "line",
    "status",
    "connection",
    "stream",
    "violation",
];

pub struct Names<'a> {
    site: &'a Site,
    /// The type of the whole mapping. Record literals are of the records inside it.
    result: Option<&'a Type>,
    /// The mapping's string literals. An enum that has one of them as a value reads by name.
    literals: Vec<String>,
    inputs: Vec<Input>,
}

/// How many steps of a path were used, and what they lead to.
type Found = (usize, Source, Type);

impl<'a> Names<'a> {
    pub fn new(site: &'a Site, mapping: &Expression, result: Option<&'a Type>) -> Names<'a> {
        let mut literals = Vec::new();
        let mut parts = vec![mapping];
        while let Some(part) = parts.pop() {
            literals.extend(part.as_text().map(|literal| literal.text));
            parts.extend(part.operands());
        }
        Names {
            site,
            result,
            literals,
            inputs: Vec::new(),
        }
    }

    pub fn into_inputs(self) -> Vec<Input> {
        self.inputs
    }

    /// Reads a field of a schema straight as `ty`, if `path` is one.
    pub fn exactly(&mut self, path: &[Name], ty: &Type) -> Result<Option<Expr>, Diagnostic> {
        let span = path[0].span.to(path[path.len() - 1].span);
        if let Some(part) = self.whole_thrift_path(path)? {
            let read = (part.read(ty)).map_err(|cause| Diagnostic::new(BAD_FIELD, span, cause))?;
            return Ok(Some(self.input(path, Source::Thrift(read))));
        }
        let Some((message, fields)) = self.whole_protobuf_path(path)? else {
            return Ok(None);
        };
        let read = protobuf_read(message, &fields, ty)
            .map_err(|cause| Diagnostic::new(BAD_FIELD, span, cause))?;
        Ok(Some(self.input(path, Source::Protobuf(read))))
    }

    fn whole_thrift_path(&self, path: &[Name]) -> Result<Option<thrift::Part>, Diagnostic> {
        let (Body::Thrift(body), "body") = (&self.site.body, &*path[0].text) else {
            return Ok(None);
        };
        let (steps, part) = body.follow(&path[1..])?;
        Ok((steps + 1 == path.len()).then_some(part))
    }

    fn whole_protobuf_path(
        &self,
        path: &[Name],
    ) -> Result<Option<(&'a MessageDescriptor, Vec<FieldDescriptor>)>, Diagnostic> {
        let (Body::Protobuf(message), "body") = (&self.site.body, &*path[0].text) else {
            return Ok(None);
        };
        let fields = follow(message, &path[1..])?;
        Ok((fields.len() + 1 == path.len()).then_some((message, fields)))
    }

    fn input(&mut self, path: &[Name], source: Source) -> Expr {
        let name = match &source {
            Source::Header(name, _) => format!("header[{name:?}]"),
            Source::Query(name, _) => format!("query[{name:?}]"),
            _ => path.iter().map(|s| &*s.text).collect::<Vec<_>>().join("."),
        };
        self.inputs.push(Input { name, source });
        Expr::Input(self.inputs.len() as u32 - 1)
    }

    fn offers(&self, root: &str) -> bool {
        let Site { kind, place, .. } = *self.site;
        match root {
            "violation" => place == Place::Refusal,
            "status" | "header" if kind == Kind::Thrift => false,
            "status" => place == Place::Reply || (kind, place) == (Kind::Http, Place::Refusal),
            _ if place == Place::Refusal => false,
            "body" | "header" => kind != Kind::Lines,
            "query" | "path" => (kind, place) == (Kind::Http, Place::Request),
            "line" => kind == Kind::Lines,
            _ => true,
        }
    }

    fn find(&self, path: &[Name], wanted: Option<&Type>) -> Result<Option<Found>, Diagnostic> {
        let root = &path[0];
        if !ROOTS.contains(&&*root.text) {
            return Ok(None);
        }
        if !self.offers(&root.text) {
            let known = self.names().into_iter().map(|name| format!("`{name}`"));
            let message = format!("there is no `{root}` to read here");
            let error = Diagnostic::new(WRONG_FORMAT, root.span, message);
            return Err(error.help(format!("this mapping can read {}", list(known, "and"))));
        }
        let loose = Shape::Dynamic(Vec::new());
        let member = path.get(1).map(|member| (member, &*member.text));
        Ok(Some(match (&*root.text, member) {
            ("body", _) => self.body(path, wanted)?,
            ("header", Some((name, _))) => (2, Source::Header(header(name)?, loose), Type::Dynamic),
            ("query", Some((_, name))) => (2, Source::Query(name.into(), loose), Type::Dynamic),
            ("path" | "line", Some((name, _))) if self.site.captures.contains(&name.text) => {
                (2, Source::Capture(name.text.clone(), loose), Type::Dynamic)
            }
            ("path" | "line", Some((name, _))) => {
                let message = format!("the binding's pattern has no `{{{name}}}`");
                let error = Diagnostic::new(BAD_FIELD, name.span, message);
                return Err(error.suggest(&name.text, &self.site.captures));
            }
            ("path", None) => (1, Source::Path, Type::String),
            ("line", None) => (1, Source::Line, Type::String),
            ("connection", _) => (1, Source::Connection, Type::String),
            ("stream", _) => (1, Source::Stream, Type::String),
            ("status", None | Some((_, "code"))) => (2, Source::StatusCode, Type::Int),
            ("status", Some((_, "message"))) if self.site.kind == Kind::Grpc => {
                (2, Source::StatusMessage, Type::String)
            }
            ("violation", Some((_, "message"))) => (2, Source::ViolationMessage, Type::String),
            ("violation", Some((_, "kind"))) => (2, Source::ViolationKind, Type::String),
            (other, _) => {
                let usage = match other {
                    "status" if self.site.kind == Kind::Grpc => {
                        "`status.code` or `status.message`".into()
                    }
                    "status" => "`status.code`".into(),
                    "violation" => "`violation.message` or `violation.kind`".into(),
                    _ => format!("`{other}[\"name\"]` or `\"name\" in {other}`"),
                };
                let span = root.span.to(path[path.len() - 1].span);
                return Err(Diagnostic::new(BAD_FIELD, span, format!("write {usage}")));
            }
        }))
    }

    fn body(&self, path: &[Name], wanted: Option<&Type>) -> Result<Found, Diagnostic> {
        let by_name = |value: &str| self.literals.iter().any(|literal| literal == value);
        // A hint never changes an integer's sign, since a value could then fail to fit.
        let hint = |steps: usize| {
            wanted.filter(|ty| {
                steps + 1 == path.len() && !matches!(ty, Type::Int | Type::Uint | Type::Opaque(_))
            })
        };
        let message = match &self.site.body {
            Body::Thrift(body) => {
                let (steps, part) = body.follow(&path[1..])?;
                let read_as = |ty: &Type| part.read(ty).map(|read| (read, ty.clone()));
                let (read, ty) = (hint(steps).and_then(|ty| read_as(ty).ok()))
                    .map_or_else(|| read_as(&part.own_type(&by_name)), Ok)
                    .map_err(|cause| Diagnostic::new(BAD_FIELD, path[0].span, cause))?;
                return Ok((steps + 1, Source::Thrift(read), ty));
            }
            Body::None(reason) => return Err(Diagnostic::new(WRONG_FORMAT, path[0].span, reason)),
            Body::Protobuf(message) => message,
            Body::Document => {
                let read = Read {
                    path: path[1..].iter().map(|step| step.text.clone()).collect(),
                    shape: Shape::Dynamic(Vec::new()),
                };
                return Ok((path.len(), Source::Document(read), Type::Dynamic));
            }
        };
        let fields = follow(message, &path[1..])?;
        let own = match fields.last() {
            Some(field) => types::field_type(field, &by_name),
            None => types::message_type(message, &by_name),
        };
        let read_as =
            |ty: &Type| protobuf_read(message, &fields, ty).map(|read| (read, ty.clone()));
        let (read, ty) = (hint(fields.len()).and_then(|ty| read_as(ty).ok()))
            .map_or_else(|| read_as(&own), Ok)
            .map_err(|cause| Diagnostic::new(BAD_FIELD, path[0].span, cause))?;
        Ok((fields.len() + 1, Source::Protobuf(read), ty))
    }
}

impl Environment for Names<'_> {
    fn resolve(
        &mut self,
        path: &[Name],
        wanted: Option<&Type>,
    ) -> Result<Option<Resolved>, Diagnostic> {
        Ok(self.find(path, wanted)?.map(|(steps, source, ty)| {
            let steps = steps.min(path.len());
            let expr = self.input(&path[..steps], source);
            let secret = false;
            let value = Typed { expr, ty, secret };
            Resolved { steps, value }
        }))
    }

    fn presence(&mut self, path: &[Name]) -> Result<Option<Expr>, Diagnostic> {
        if let Some(part) = self.whole_thrift_path(path)? {
            return Ok(Some(self.input(path, Source::Thrift(part.presence()))));
        }
        let source = match (self.whole_protobuf_path(path)?, path) {
            (Some((_, fields)), _) => Source::Protobuf(Read {
                path: fields.iter().map(types::proto_field).collect(),
                shape: Shape::Presence,
            }),
            (_, [root, name]) if root.text == "header" && self.offers("header") => {
                Source::Header(header(name)?, Shape::Presence)
            }
            (_, [root, name]) if root.text == "query" && self.offers("query") => {
                Source::Query(name.text.clone(), Shape::Presence)
            }
            _ => return Ok(None),
        };
        Ok(Some(self.input(path, source)))
    }

    fn names(&self) -> Vec<String> {
        let offered = ROOTS.into_iter().filter(|root| self.offers(root));
        offered.map(str::to_owned).collect()
    }

    fn record(&self, name: &Name) -> Option<RecordType> {
        record_inside(self.result, name)
    }
}

/// The record of that name among the types `outer` and their parts.
pub fn record_inside<'t>(
    outer: impl IntoIterator<Item = &'t Type>,
    name: &Name,
) -> Option<RecordType> {
    let mut types = Vec::from_iter(outer);
    while let Some(ty) = types.pop() {
        match ty {
            Type::Record(record) if record.name == name.text => return Some(record.clone()),
            Type::Record(record) => types.extend(record.fields.iter().map(|field| &field.ty)),
            Type::List(item) | Type::Map(_, item) => types.push(item),
            _ => {}
        }
    }
    None
}

/// The fields that `steps` name, up to the first that is not a plain message.
fn follow(root: &MessageDescriptor, steps: &[Name]) -> Result<Vec<FieldDescriptor>, Diagnostic> {
    let mut fields = Vec::new();
    let mut inside = Some(root.clone());
    for step in steps {
        let Some(message) = inside else { break };
        let field =
            (message.get_field_by_name(&step.text)).ok_or_else(|| no_field(&message, step))?;
        inside = types::inner_message(&field);
        fields.push(field);
    }
    Ok(fields)
}

fn no_field(message: &MessageDescriptor, step: &Name) -> Diagnostic {
    const MOST_LISTED: usize = 12;
    let names: Vec<String> = message.fields().map(|field| field.name().into()).collect();
    let text = format!("`{}` has no field `{step}`", message.full_name());
    let error = Diagnostic::new(BAD_FIELD, step.span, text);
    let one_level_down = message.fields().find_map(|outer| {
        types::inner_message(&outer)?.get_field_by_name(&step.text)?;
        Some(format!("{}.{step}", outer.name()))
    });
    match one_level_down.or_else(|| closest(&step.text, &names)) {
        Some(name) => error.help(format!("did you mean `{name}`?")),
        None if (1..=MOST_LISTED).contains(&names.len()) => {
            let quoted = names.iter().map(|name| format!("`{name}`"));
            error.help(format!("it has {}", list(quoted, "and")))
        }
        None => error,
    }
}

fn protobuf_read(
    root: &MessageDescriptor,
    fields: &[FieldDescriptor],
    ty: &Type,
) -> Result<Read<ProtoField>, String> {
    let shape = match (fields.last(), ty) {
        (Some(field), _) => types::field_shape(field, ty)?,
        (None, Type::Record(record)) => types::record_shape(root, record)?,
        (None, _) => {
            return Err(format!(
                "the whole of `{}` does not fit `{ty}`",
                root.full_name()
            ));
        }
    };
    let path = fields.iter().map(types::proto_field).collect();
    Ok(Read { path, shape })
}

fn header(name: &Name) -> Result<String, Diagnostic> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    if name.text.is_empty() || !name.text.chars().all(is_token) {
        let message = format!("no header can be called `{name}`");
        return Err(Diagnostic::new(BAD_FIELD, name.span, message));
    }
    Ok(name.text.to_ascii_lowercase())
}
