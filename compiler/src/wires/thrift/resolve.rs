//! Resolves the names of types, constants and services across included files.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use sessc_ir::value::{Key, Value};
use sessc_ir::wire::ThriftKind;

use super::parser::{self, Constant, Definition, Field, Written, check_depth};
use super::{File, Member, Method, Schema, Struct, Ty};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::tree::Name;
use crate::wires::codes::IDL;

/// Typedefs and constants can each use another many times, so a short file can stand for much.
const MAX_PARTS: usize = 10_000;

type Resolved<T> = Result<T, Diagnostic>;

struct Resolver<'a> {
    files: &'a [File],
    /// For each file, its definitions by name, and where each stands among the structs.
    names: Vec<BTreeMap<&'a str, (&'a Definition, usize)>>,
    /// The file and the fields of each struct.
    structs: Vec<(usize, &'a [Field])>,
    /// In the type or the default that is being resolved.
    parts: Cell<usize>,
}

pub(super) fn schema(files: &[File]) -> Resolved<Schema> {
    let mut resolver = Resolver {
        files,
        names: Vec::new(),
        structs: Vec::new(),
        parts: Cell::new(0),
    };
    for (file, File { document, .. }) in files.iter().enumerate() {
        let mut names = BTreeMap::new();
        for (name, definition) in &document.definitions {
            if (names.insert(&*name.text, (definition, resolver.structs.len()))).is_some() {
                return Err(Diagnostic::new(
                    IDL,
                    name.span,
                    format!("`{name}` is defined twice"),
                ));
            }
            if let Definition::Struct { fields, .. } = definition {
                resolver.structs.push((file, fields));
            }
        }
        resolver.names.push(names);
    }
    let definitions = || {
        let files = files.iter().enumerate();
        files.flat_map(|(file, f)| {
            f.document
                .definitions
                .iter()
                .map(move |(name, d)| (file, name, d))
        })
    };
    let mut schema = Schema::default();
    for (file, name, definition) in definitions() {
        if let &Definition::Struct {
            is_union,
            ref fields,
        } = definition
        {
            let (name, members) = (name.text.clone(), resolver.members(file, fields)?);
            schema.structs.push(Struct {
                name,
                is_union,
                members,
            });
        }
    }
    for (file, name, definition) in definitions() {
        match definition {
            Definition::Constant(_) => {}
            Definition::Service { .. } => resolver.service(file, name, &mut schema)?,
            _ => {
                let written = Written {
                    name: name.clone(),
                    arguments: Vec::new(),
                };
                let full_name = format!("{}.{name}", files[file].stem);
                schema
                    .types
                    .insert(full_name, resolver.whole_type(file, &written)?);
            }
        }
    }
    Ok(schema)
}

impl<'a> Resolver<'a> {
    fn service(&self, file: usize, service: &Name, schema: &mut Schema) -> Resolved<()> {
        let (mut next, first) = (Some((file, service)), schema.methods.len());
        for depth in 0.. {
            let Some((within, name)) = next else { break };
            check_depth(depth, name.span)?;
            let Some((within, Definition::Service { extends, methods }, _)) =
                self.find(within, &name.text)
            else {
                return Err(Diagnostic::new(
                    IDL,
                    name.span,
                    format!("there is no service `{name}`"),
                ));
            };
            for method in methods {
                let parser::Method { name, returns, .. } = method;
                if schema.methods[first..]
                    .iter()
                    .any(|own| own.name == name.text)
                {
                    continue;
                }
                schema.methods.push(Method {
                    full_name: format!("{}.{service}.{name}", self.files[file].stem),
                    service: service.text.clone(),
                    name: name.text.clone(),
                    oneway: method.oneway,
                    arguments: Ty::Struct(schema.structs.len()),
                    returns: returns
                        .as_ref()
                        .map(|ty| self.whole_type(within, ty))
                        .transpose()?,
                    throws: self.members(within, &method.throws)?,
                });
                schema.structs.push(Struct {
                    name: format!("{service}.{name}"),
                    is_union: false,
                    members: self.members(within, &method.arguments)?,
                });
            }
            next = extends.as_ref().map(|parent| (within, parent));
        }
        Ok(())
    }

    fn members(&self, file: usize, fields: &[Field]) -> Resolved<Vec<Member>> {
        let member = |field: &Field| {
            let ty = self.whole_type(file, &field.ty)?;
            let default = field
                .default
                .as_ref()
                .map(|value| self.value(file, value, &ty, field.name.span, 0));
            Ok(Member {
                id: field.id,
                name: field.name.text.clone(),
                required: field.required,
                optional: field.optional,
                default: default.transpose()?,
                ty,
            })
        };
        fields.iter().map(member).collect()
    }

    /// The file of a definition, the definition, and its position if it is a struct.
    fn find(&self, file: usize, name: &str) -> Option<(usize, &'a Definition, usize)> {
        let included = self.files[file].includes.iter().filter_map(|&other| {
            Some((
                other,
                name.strip_prefix(&self.files[other].stem)?
                    .strip_prefix('.')?,
            ))
        });
        [(file, name)]
            .into_iter()
            .chain(included)
            .find_map(|(file, name)| {
                let &(definition, position) = self.names[file].get(name)?;
                Some((file, definition, position))
            })
    }

    fn whole_type(&self, file: usize, written: &Written) -> Resolved<Ty> {
        self.parts.set(0);
        self.ty(file, written, 0)
    }

    fn ty(&self, file: usize, Written { name, arguments }: &Written, depth: usize) -> Resolved<Ty> {
        self.spend(depth, name.span)?;
        let inner = |written| self.ty(file, written, depth + 1).map(Arc::new);
        Ok(Ty::Scalar(
            match (name.text.as_str(), arguments.as_slice()) {
                ("list", [item]) => return Ok(Ty::List(inner(item)?)),
                ("set", [item]) => return Ok(Ty::Set(inner(item)?)),
                ("map", [key, value]) => return Ok(Ty::Map(inner(key)?, inner(value)?)),
                ("bool", _) => ThriftKind::Bool,
                ("byte" | "i8", _) => ThriftKind::I8,
                ("i16", _) => ThriftKind::I16,
                ("i32", _) => ThriftKind::I32,
                ("i64", _) => ThriftKind::I64,
                ("double", _) => ThriftKind::Double,
                ("string", _) => ThriftKind::String,
                ("binary", _) => ThriftKind::Binary,
                (other, _) => match self.find(file, other) {
                    Some((_, Definition::Enum(values), _)) => ThriftKind::Enum(values.clone()),
                    Some((_, Definition::Struct { .. }, position)) => {
                        return Ok(Ty::Struct(position));
                    }
                    Some((file, Definition::Typedef(written), _)) => {
                        return self.ty(file, written, depth + 1);
                    }
                    None if other == "uuid" => ThriftKind::Uuid,
                    _ => {
                        let error =
                            Diagnostic::new(IDL, name.span, format!("there is no type `{name}`"));
                        return Err(error.suggest(other, self.names[file].keys()));
                    }
                },
            },
        ))
    }

    fn value(
        &self,
        file: usize,
        constant: &Constant,
        ty: &Ty,
        span: Span,
        depth: usize,
    ) -> Resolved<Value> {
        use ThriftKind::*;
        self.spend(depth, span)?;
        let misfit = || Diagnostic::new(IDL, span, "the default does not fit the field's type");
        let inner = |constant, ty: &Ty| self.value(file, constant, ty, span, depth + 1);
        Ok(match (constant, ty) {
            (Constant::Named(name), _) => match self.find(file, &name.text) {
                Some((file, Definition::Constant(value), _)) => {
                    self.value(file, value, ty, span, depth + 1)?
                }
                _ => inner(
                    &Constant::Integer(self.enumerator(file, name, ty)?.into()),
                    ty,
                )?,
            },
            (Constant::Integer(number), Ty::Scalar(Bool)) => Value::Bool(*number != 0),
            (Constant::Integer(number), Ty::Scalar(I8 | I16 | I32 | I64 | Enum(_))) => {
                Value::Int(*number)
            }
            (Constant::Integer(number), Ty::Scalar(Double)) => Value::Double(*number as f64),
            (Constant::Double(number), Ty::Scalar(Double)) => Value::Double(*number),
            (Constant::Text(text), Ty::Scalar(String | Uuid)) => text.as_str().into(),
            (Constant::Text(text), Ty::Scalar(Binary)) => Value::Bytes(text.as_bytes().into()),
            (Constant::Map(none), Ty::List(_) | Ty::Set(_)) if none.is_empty() => Vec::new().into(),
            (Constant::List(none), Ty::Map(..)) if none.is_empty() => Value::Map(Arc::default()),
            (Constant::List(items), Ty::List(item) | Ty::Set(item)) => {
                let items = items.iter().map(|value| inner(value, item));
                items.collect::<Resolved<Vec<_>>>()?.into()
            }
            (Constant::Map(entries), Ty::Map(key, item)) => {
                let mut map = BTreeMap::new();
                for (name, value) in entries {
                    // No mapping can read a map that has other keys.
                    map.extend(inner(name, key)?.as_key().zip(Some(inner(value, item)?)));
                }
                Value::Map(Arc::new(map))
            }
            (Constant::Map(entries), Ty::Struct(position)) => {
                let (home, fields) = self.structs[*position];
                let mut map = BTreeMap::new();
                for (name, value) in entries {
                    let is_named =
                        |f: &&Field| matches!(name, Constant::Text(name) if *name == f.name.text);
                    let field = fields.iter().find(is_named).ok_or_else(misfit)?;
                    map.insert(
                        Key::Int(field.id.into()),
                        inner(value, &self.ty(home, &field.ty, 0)?)?,
                    );
                }
                Value::Map(Arc::new(map))
            }
            _ => return Err(misfit()),
        })
    }

    /// `Colour.RED`, or `RED` alone where the type is known to be that enum.
    fn enumerator(&self, file: usize, name: &Name, ty: &Ty) -> Resolved<i32> {
        let (owner, last) = name.text.rsplit_once('.').unwrap_or(("", &name.text));
        let values = match (self.find(file, owner), ty) {
            (Some((_, Definition::Enum(values), _)), _)
            | (_, Ty::Scalar(ThriftKind::Enum(values))) => values.as_slice(),
            _ => &[],
        };
        let found = values.iter().find(|(_, name)| name == last);
        (found.map(|(number, _)| *number)).ok_or_else(|| {
            Diagnostic::new(IDL, name.span, format!("there is no constant `{name}`"))
        })
    }

    fn spend(&self, depth: usize, span: Span) -> Resolved<()> {
        self.parts.update(|parts| parts + 1);
        if self.parts.get() > MAX_PARTS {
            let message = format!("a type with its default has more than {MAX_PARTS} parts");
            return Err(Diagnostic::new(IDL, span, message));
        }
        check_depth(depth, span)
    }
}
