//! Types, payloads and the arguments of generic protocols.

use std::collections::BTreeMap;
use std::sync::Arc;

use sessc_ir::types::{Field, RecordType, Type};

use super::{ARGUMENTS, Declared, Module, Names, TYPE_TOO_LARGE, UNKNOWN_TYPE, distinct};
use crate::diagnostic::Diagnostic;
use crate::source::{FileId, Span};
use crate::syntax::tree::{self, ItemKind, NameKind, QualifiedName, Signature, TypeExpression};

const MAX_DEPTH: usize = 16;
const MAX_PARTS: usize = 2_000;

pub(crate) const SCALARS: [(&str, Type); 8] = [
    ("bool", Type::Bool),
    ("int", Type::Int),
    ("uint", Type::Uint),
    ("double", Type::Double),
    ("string", Type::String),
    ("bytes", Type::Bytes),
    ("duration", Type::Duration),
    ("timestamp", Type::Timestamp),
];

/// A message apart from its sender and receiver.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Argument {
    pub label: String,
    pub fields: Arc<[Field]>,
}

/// What a protocol's parameters stand for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Arguments {
    pub types: BTreeMap<String, Type>,
    pub messages: BTreeMap<String, Argument>,
}

impl Arguments {
    /// Each parameter stands for itself, as when a generic protocol is checked alone.
    pub fn unknown(protocol: &tree::Protocol) -> Self {
        let mut arguments = Arguments::default();
        for (kind, name) in &protocol.parameters {
            let name = name.text.clone();
            match kind {
                NameKind::Type => drop(arguments.types.insert(name.clone(), Type::Opaque(name))),
                NameKind::Signature => drop(arguments.messages.insert(name.clone(), bare(name))),
            }
        }
        arguments
    }
}

fn bare(label: String) -> Argument {
    Argument {
        label,
        fields: Arc::default(),
    }
}

/// Writes one type out in full.
struct Expansion<'n, 's> {
    names: &'n Names<'s>,
    whole: Span,
    parts: usize,
    open_records: Vec<Span>,
}

impl<'s> Names<'s> {
    pub fn resolve_type(
        &self,
        ty: &TypeExpression,
        file: FileId,
        parameters: &BTreeMap<String, Type>,
    ) -> Result<Type, Diagnostic> {
        let open_records = Vec::new();
        Expansion {
            names: self,
            whole: ty.span,
            parts: 0,
            open_records,
        }
        .ty(ty, file, parameters, 0)
    }

    pub fn message(
        &self,
        signature: &Signature,
        file: FileId,
        arguments: &Arguments,
        report: &mut Vec<Diagnostic>,
    ) -> Argument {
        let name = &signature.label;
        let label = name.last.text.clone();
        let Some(fields) = &signature.fields else {
            let parameter = arguments
                .messages
                .get(&label)
                .filter(|_| name.qualifier.is_empty());
            let is_label = name.qualifier.is_empty() && !self.module(file).has_module_line;
            let is_declared = matches!(
                self.declared(name, file),
                Some((_, _, Declared::Foreign(NameKind::Signature)))
            );
            if parameter.is_none() && !is_declared && !is_label {
                let error = Diagnostic::new(
                    UNKNOWN_TYPE,
                    name.span(),
                    format!("there is no signature `{name}`"),
                )
                .help(format!("for a message with no payload, write `{label}()`"));
                let parameters: Vec<&str> = arguments.messages.keys().map(String::as_str).collect();
                report.push(self.suggest(error, name, file, signature_names, &parameters));
            }
            return parameter.cloned().unwrap_or_else(|| bare(label));
        };
        if !name.qualifier.is_empty() {
            let message = format!("`{name}` is not a label, so it takes no payload");
            report.push(
                Diagnostic::new(ARGUMENTS, name.span(), message).label("a label has no dots"),
            );
        }
        let fields = self.fields(fields, file, &arguments.types, report).into();
        Argument { label, fields }
    }

    fn fields(
        &self,
        fields: &[tree::Field],
        file: FileId,
        parameters: &BTreeMap<String, Type>,
        report: &mut Vec<Diagnostic>,
    ) -> Vec<Field> {
        distinct(
            fields.iter().filter_map(|field| field.name.as_ref()),
            "field",
            report,
        );
        let resolved = fields.iter().enumerate().filter_map(|(position, field)| {
            let ty = self.resolve_type(&field.ty, file, parameters);
            Some(named(
                field,
                position,
                ty.map_err(|error| report.push(error)).ok()?,
            ))
        });
        resolved.collect()
    }

    /// The arguments that a `do` in `file` gives to `callee`.
    pub fn arguments(
        &self,
        given: &[Signature],
        callee: &tree::Protocol,
        file: FileId,
        own: &Arguments,
        report: &mut Vec<Diagnostic>,
    ) -> Arguments {
        let mut arguments = Arguments::default();
        for (argument, (kind, parameter)) in given.iter().zip(&callee.parameters) {
            let (name, span) = (parameter.text.clone(), argument.span);
            match (kind, &argument.fields) {
                (NameKind::Signature, fields) => {
                    let refined = fields
                        .iter()
                        .flatten()
                        .filter_map(|field| field.refinement.as_ref());
                    let message = "an argument cannot carry a refinement";
                    report.extend(
                        refined.map(|found| Diagnostic::new(ARGUMENTS, found.span, message)),
                    );
                    arguments
                        .messages
                        .insert(name, self.message(argument, file, own, report));
                }
                (NameKind::Type, Some(_)) => report.push(
                    Diagnostic::new(
                        ARGUMENTS,
                        span,
                        format!("`{name}` needs a type, and this is a message"),
                    )
                    .related(parameter.span, "declared here"),
                ),
                (NameKind::Type, None) => {
                    let ty = TypeExpression {
                        name: argument.label.clone(),
                        arguments: Vec::new(),
                        span,
                    };
                    match self.resolve_type(&ty, file, &own.types) {
                        Ok(ty) => drop(arguments.types.insert(name, ty)),
                        Err(error) => report.push(error),
                    }
                }
            }
        }
        arguments
    }

    pub(super) fn check_records(&self, file: &tree::File, report: &mut Vec<Diagnostic>) {
        for item in &file.items {
            if let ItemKind::Record { fields, .. } = &item.kind {
                self.fields(fields, file.id, &BTreeMap::new(), report);
            }
        }
    }

    fn declared(&self, name: &QualifiedName, from: FileId) -> Option<(FileId, Span, Declared<'s>)> {
        let home = self.home(name, from)?;
        let (span, declared) = self.module(home).types.get(&*name.last.text)?;
        Some((home, *span, *declared))
    }
}

fn named(field: &tree::Field, position: usize, ty: Type) -> Field {
    let name = field.name.as_ref().map(|name| name.text.clone());
    Field {
        name: name.unwrap_or_else(|| format!("_{position}")),
        ty,
        secret: field.is_secret,
    }
}

fn names_of<'s>(module: &Module<'s>, signatures: bool) -> Vec<&'s str> {
    let is_signature = |declared| matches!(declared, Declared::Foreign(NameKind::Signature));
    let wanted = module
        .types
        .iter()
        .filter(|(_, (_, declared))| is_signature(*declared) == signatures);
    wanted.map(|(name, _)| *name).collect()
}

fn signature_names<'s>(module: &Module<'s>) -> Vec<&'s str> {
    names_of(module, true)
}

impl Expansion<'_, '_> {
    fn ty(
        &mut self,
        ty: &TypeExpression,
        file: FileId,
        parameters: &BTreeMap<String, Type>,
        depth: usize,
    ) -> Result<Type, Diagnostic> {
        self.parts += 1;
        if depth > MAX_DEPTH || self.parts > MAX_PARTS {
            let message = format!(
                "this type nests deeper than {MAX_DEPTH} or has more than {MAX_PARTS} parts"
            );
            return Err(Diagnostic::new(TYPE_TOO_LARGE, self.whole, message));
        }
        let name = ty.name.to_string();
        let misfit = |message: String| Err(Diagnostic::new(ARGUMENTS, ty.span, message));
        let declared = self.names.declared(&ty.name, file);
        let is_own = declared.is_some() || parameters.contains_key(&name);
        let mut inner = |ty| self.ty(ty, file, parameters, depth + 1).map(Box::new);
        match (name.as_str(), ty.arguments.as_slice()) {
            ("list", [item]) if !is_own => return Ok(Type::List(inner(item)?)),
            ("map", [key, value]) if !is_own => {
                let (key, value) = (inner(key)?, inner(value)?);
                return match *key {
                    Type::Bool | Type::Int | Type::Uint | Type::String => Ok(Type::Map(key, value)),
                    _ => misfit("a map's keys are `bool`, `int`, `uint` or `string`".into()),
                };
            }
            (_, []) => {}
            ("list", _) if !is_own => return misfit("`list` takes one type: `list<T>`".into()),
            ("map", _) if !is_own => return misfit("`map` takes two types: `map<K, V>`".into()),
            _ => return misfit(format!("`{name}` takes no type arguments")),
        }
        if let Some(argument) = parameters.get(&name) {
            return Ok(argument.clone());
        }
        match declared {
            Some((_, _, Declared::Foreign(NameKind::Type))) => {
                Ok(Type::Opaque(ty.name.last.text.clone()))
            }
            Some((_, _, Declared::Foreign(NameKind::Signature))) => misfit(format!(
                "`{name}` is a signature, and a type is needed here"
            )),
            Some((_, span, Declared::Record(_))) if self.open_records.contains(&span) => {
                Err(Diagnostic::new(
                    TYPE_TOO_LARGE,
                    span,
                    format!("`{}` contains itself", ty.name.last),
                ))
            }
            Some((home, span, Declared::Record(written))) => {
                self.open_records.push(span);
                let mut fields = Vec::new();
                for (position, field) in written.iter().enumerate() {
                    let ty = self.ty(&field.ty, home, &BTreeMap::new(), depth + 1)?;
                    fields.push(named(field, position, ty));
                }
                self.open_records.pop();
                Ok(Type::Record(RecordType {
                    name: ty.name.last.text.clone(),
                    fields,
                }))
            }
            None => self.undeclared(&ty.name, file),
        }
    }

    fn undeclared(&self, written: &QualifiedName, file: FileId) -> Result<Type, Diagnostic> {
        let name = written.to_string();
        let scalar = SCALARS.into_iter().find(|(scalar, _)| *scalar == name);
        match scalar
            .map(|(_, ty)| ty)
            .or_else(|| self.names.wiring.message_type(&name))
        {
            Some(ty) => Ok(ty),
            None if !self.names.module(file).has_module_line => Ok(Type::Opaque(name)),
            None => {
                let error = Diagnostic::new(
                    UNKNOWN_TYPE,
                    written.span(),
                    format!("there is no type `{name}`"),
                );
                let scalars = SCALARS.map(|(name, _)| name);
                Err(self.names.suggest(
                    error,
                    written,
                    file,
                    |module| names_of(module, false),
                    &scalars,
                ))
            }
        }
    }
}
