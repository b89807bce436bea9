//! How the parts of a Thrift message and a protocol's types fit each other.

use sessc_ir::types::{Field, RecordType, Type};
use sessc_ir::wire::{Read, Shape, ThriftField, ThriftKind};

use super::{Idl, Member, Struct, Ty};
use crate::diagnostic::{Diagnostic, list};
use crate::syntax::tree::Name;
use crate::wires::codes::BAD_FIELD;

/// A struct's type is cut off at the greatest depth that keeps it within these.
const MAX_DEPTH: usize = 8;
const MAX_FIELDS: usize = 2000;

/// The arguments of a call, its result, or something inside them.
#[derive(Clone, Debug)]
pub struct Part {
    idl: Idl,
    path: Vec<ThriftField>,
    ty: Ty,
}

impl Part {
    pub(super) fn whole(idl: &Idl, ty: &Ty) -> Part {
        Part {
            idl: idl.clone(),
            path: Vec::new(),
            ty: ty.clone(),
        }
    }

    pub(super) fn field(idl: &Idl, member: &Member) -> Part {
        Part::whole(idl, &member.ty).inside(member)
    }

    /// What a method returns is the field 0 of its result.
    pub(super) fn result(idl: &Idl, ty: &Ty) -> Part {
        let success = Member {
            id: 0,
            name: "success".into(),
            ty: ty.clone(),
            required: false,
            optional: false,
            default: None,
        };
        Part::field(idl, &success)
    }

    pub fn id(&self) -> i16 {
        self.path.last().map_or(0, |field| field.id)
    }

    pub fn name(&self) -> &str {
        self.path.last().map_or("", |field| &field.name)
    }

    pub fn type_name(&self) -> String {
        self.idl.spell(&self.ty)
    }

    /// How many fields lead here.
    pub fn depth(&self) -> usize {
        self.path.len()
    }

    /// Whether a payload field with no mapping means all of this body, and not a field of it.
    pub fn is_whole_of(&self, name: &str, ty: &Type, alone: bool) -> bool {
        match (self.as_struct(), ty) {
            (None, _) => alone,
            (Some(own), Type::Record(record)) => {
                own.name == record.name && own.members.iter().all(|member| member.name != name)
            }
            _ => false,
        }
    }

    /// Goes through structs, and says how many steps that took.
    pub fn follow(&self, steps: &[Name]) -> Result<(usize, Part), Diagnostic> {
        let mut part = self.clone();
        for (taken, step) in steps.iter().enumerate() {
            let Some(own) = part.as_struct() else {
                return Ok((taken, part));
            };
            let member = own.members.iter().find(|member| member.name == step.text);
            part = part.inside(member.ok_or_else(|| self.idl.no_field(own, step))?);
        }
        Ok((steps.len(), part))
    }

    /// The fields of this struct, or of those that this collection holds: the name of each,
    /// whether it must be given a value, and the field.
    pub fn members_of_items(&self) -> Vec<(String, bool, Part)> {
        let mut ty = &self.ty;
        while let Ty::List(item) | Ty::Set(item) | Ty::Map(_, item) = ty {
            ty = item;
        }
        let holder = Part::whole(&self.idl, ty);
        let members = holder.as_struct().into_iter().flat_map(|own| &own.members);
        (members.map(|m| (m.name.clone(), m.required, holder.inside(m)))).collect()
    }

    pub fn presence(self) -> Read<ThriftField> {
        Read {
            path: self.path,
            shape: Shape::Presence,
        }
    }

    /// How to read this as `ty`, or why it cannot be.
    pub fn read(&self, ty: &Type) -> Result<Read<ThriftField>, String> {
        let shape = self.idl.shape(&self.ty, ty).map_err(|cause| {
            cause.unwrap_or_else(|| match self.name() {
                "" | "success" => format!("`{}` does not fit `{ty}`", self.type_name()),
                name => format!(
                    "`{name}` is `{}`, which does not fit `{ty}`",
                    self.type_name()
                ),
            })
        })?;
        Ok(Read {
            path: self.path.clone(),
            shape,
        })
    }

    /// An enum reads by name if `by_name` says so of one of its values, and else by number.
    pub fn own_type(&self, by_name: &dyn Fn(&str) -> bool) -> Type {
        let mut depth = MAX_DEPTH;
        loop {
            let mut fields = 0;
            let ty = self.idl.expand(&self.ty, by_name, depth, &mut fields);
            if fields <= MAX_FIELDS || depth == 1 {
                return ty;
            }
            depth -= 1;
        }
    }

    fn as_struct(&self) -> Option<&Struct> {
        match self.ty {
            Ty::Struct(position) => Some(&self.idl.0.structs[position]),
            _ => None,
        }
    }

    fn inside(&self, member: &Member) -> Part {
        let is_union = self.as_struct().is_some_and(|own| own.is_union);
        let field = self.idl.step(member, is_union);
        Part {
            path: self.path.iter().cloned().chain([field]).collect(),
            ..Part::whole(&self.idl, &member.ty)
        }
    }
}

impl Idl {
    pub(super) fn kind(&self, ty: &Ty) -> ThriftKind {
        let inner = |ty: &Ty| Box::new(self.kind(ty));
        match ty {
            Ty::Scalar(kind) => kind.clone(),
            Ty::Struct(position) if self.0.structs[*position].is_union => ThriftKind::Union,
            Ty::Struct(_) => ThriftKind::Struct,
            Ty::List(item) => ThriftKind::List(inner(item)),
            Ty::Set(item) => ThriftKind::Set(inner(item)),
            Ty::Map(key, value) => ThriftKind::Map(inner(key), inner(value)),
        }
    }

    fn step(&self, member: &Member, of_union: bool) -> ThriftField {
        ThriftField {
            name: member.name.clone(),
            id: member.id,
            kind: self.kind(&member.ty),
            optional: member.optional || of_union,
            required: member.required && !of_union,
            default: member.default.clone(),
        }
    }

    /// The error has a cause of its own where a struct lacks a field.
    fn shape(&self, own: &Ty, ty: &Type) -> Result<Shape<ThriftField>, Option<String>> {
        match (own, ty) {
            (_, Type::Opaque(_)) | (Ty::Scalar(ThriftKind::Enum(_)), Type::String) => {
                Ok(Shape::Scalar(ty.clone()))
            }
            (Ty::Scalar(kind), _) => match (scalar_type(kind), ty) {
                (Type::Int, Type::Uint) => Ok(Shape::Scalar(Type::Uint)),
                (own, _) => (own == *ty).then_some(Shape::Scalar(own)).ok_or(None),
            },
            (Ty::List(own) | Ty::Set(own), Type::List(item)) => {
                Ok(Shape::List(self.shape(own, item)?.into()))
            }
            (Ty::Map(own_key, own), Type::Map(key, item)) => {
                self.shape(own_key, key)?;
                Ok(Shape::Map((**key).clone(), self.shape(own, item)?.into()))
            }
            (Ty::Struct(position), Type::Record(record)) => {
                let own = &self.0.structs[*position];
                let holder = Part::whole(self, &Ty::Struct(*position));
                let reads = record.fields.iter().map(|Field { name, ty, .. }| {
                    let member = own.members.iter().find(|member| member.name == *name);
                    let member =
                        member.ok_or_else(|| format!("`{}` has no field `{name}`", own.name))?;
                    holder.inside(member).read(ty)
                });
                Ok(Shape::Record(reads.collect::<Result<_, String>>()?))
            }
            _ => Err(None),
        }
    }

    fn expand(
        &self,
        ty: &Ty,
        by_name: &dyn Fn(&str) -> bool,
        depth: usize,
        fields: &mut usize,
    ) -> Type {
        match ty {
            Ty::Scalar(ThriftKind::Enum(values))
                if values.iter().any(|(_, name)| by_name(name)) =>
            {
                Type::String
            }
            Ty::Scalar(kind) => scalar_type(kind),
            Ty::List(item) | Ty::Set(item) => {
                Type::List(self.expand(item, by_name, depth, fields).into())
            }
            Ty::Map(key, value) => match self.expand(key, by_name, 0, fields) {
                key @ (Type::Bool | Type::Int | Type::String) => Type::Map(
                    key.into(),
                    self.expand(value, by_name, depth, fields).into(),
                ),
                _ => Type::Opaque(self.spell(ty)),
            },
            Ty::Struct(position) if depth > 0 && *fields <= MAX_FIELDS => {
                let own = &self.0.structs[*position];
                *fields += own.members.len();
                let members = own.members.iter().map(|member| Field {
                    name: member.name.clone(),
                    ty: self.expand(&member.ty, by_name, depth - 1, fields),
                    secret: false,
                });
                Type::Record(RecordType {
                    name: own.name.clone(),
                    fields: members.collect(),
                })
            }
            Ty::Struct(_) => Type::Opaque(self.spell(ty)),
        }
    }

    fn spell(&self, ty: &Ty) -> String {
        match ty {
            Ty::Scalar(ThriftKind::Enum(_)) => "enum".into(),
            Ty::Scalar(kind) => format!("{kind:?}").to_lowercase(),
            Ty::Struct(position) => self.0.structs[*position].name.clone(),
            Ty::List(item) => format!("list<{}>", self.spell(item)),
            Ty::Set(item) => format!("set<{}>", self.spell(item)),
            Ty::Map(key, value) => format!("map<{}, {}>", self.spell(key), self.spell(value)),
        }
    }

    fn no_field(&self, own: &Struct, step: &Name) -> Diagnostic {
        const MOST_LISTED: usize = 12;
        let error = Diagnostic::new(
            BAD_FIELD,
            step.span,
            format!("`{}` has no field `{step}`", own.name),
        );
        let holds_it = |outer: &&Member| {
            let part = Part::whole(self, &outer.ty);
            (part.as_struct())
                .is_some_and(|inner| inner.members.iter().any(|m| m.name == step.text))
        };
        let names = own.members.iter().map(|member| &member.name);
        match own.members.iter().find(holds_it) {
            Some(outer) => error.help(format!("did you mean `{}.{step}`?", outer.name)),
            None if (1..=MOST_LISTED).contains(&names.len()) => error.help(format!(
                "it has {}",
                list(names.map(|name| format!("`{name}`")), "and")
            )),
            None => error.suggest(&step.text, names),
        }
    }
}

fn scalar_type(kind: &ThriftKind) -> Type {
    match kind {
        ThriftKind::Bool => Type::Bool,
        ThriftKind::Double => Type::Double,
        ThriftKind::String | ThriftKind::Uuid => Type::String,
        ThriftKind::Binary => Type::Bytes,
        _ => Type::Int,
    }
}
