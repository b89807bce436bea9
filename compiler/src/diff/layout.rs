//! One numbering of the fields of a record that has changed, so that guards on it can be compared.

use std::collections::HashMap;

use sessc_ir::expr::{Expr, Fold, Function};
use sessc_ir::types::{Field, RecordType, Type};

use super::version::{Both, Version};

/// For each version, by a record's name: its fields in both versions, and whether those differ.
#[derive(Default)]
pub struct Layouts(Both<HashMap<String, (RecordType, bool)>>);

/// The types of what an expression reads, as its own version declares them.
pub struct Scope<'a> {
    pub inputs: &'a [Field],
    pub slots: &'a [Option<Type>],
}

struct Renumbering<'a> {
    records: &'a HashMap<String, (RecordType, bool)>,
    scope: &'a Scope<'a>,
    items: Vec<Option<Type>>,
    /// The new position for each `Expr::Field`, inner ones first.
    positions: Vec<u32>,
    /// A changed record is used whole, so the same text no longer means the same.
    is_lost: bool,
}

fn field<'r>(record: &'r RecordType, name: &str) -> Option<&'r Field> {
    record.fields.iter().find(|field| field.name == name)
}

fn nameless(fields: impl Iterator<Item = (String, Type)>) -> RecordType {
    let secret = false;
    RecordType {
        name: String::new(),
        fields: fields
            .map(|(name, ty)| Field { name, ty, secret })
            .collect(),
    }
}

/// The path of a field inside `ty` that `other` lacks, as `.price`.
pub fn missing_part(ty: &Type, other: &Type) -> Option<String> {
    match (ty, other) {
        (Type::List(a), Type::List(b)) | (Type::Map(_, a), Type::Map(_, b)) => missing_part(a, b),
        (Type::Record(a), Type::Record(b)) => a.fields.iter().find_map(|own| {
            let inner = match field(b, &own.name) {
                Some(other) => missing_part(&own.ty, &other.ty)?,
                None => String::new(),
            };
            Some(format!(".{}{inner}", own.name))
        }),
        _ => None,
    }
}

impl Layouts {
    /// A type with the fields of both, unless some part has changed its type.
    pub fn merge(&mut self, old: &Type, new: &Type) -> Option<Type> {
        Some(match (old, new) {
            (Type::List(a), Type::List(b)) => Type::List(self.merge(a, b)?.into()),
            (Type::Map(key, a), Type::Map(other, b)) if key == other => {
                Type::Map(key.clone(), self.merge(a, b)?.into())
            }
            (Type::Record(a), Type::Record(b)) => Type::Record(self.merge_records(a, b)?),
            _ => Some(old.clone()).filter(|_| old == new)?,
        })
    }

    fn merge_records(&mut self, old: &RecordType, new: &RecordType) -> Option<RecordType> {
        let mut fields = Vec::new();
        for own in &old.fields {
            let ty = match field(new, &own.name) {
                Some(other) => self.merge(&own.ty, &other.ty)?,
                None => self.widen(Version::Old, &own.ty),
            };
            fields.push((own.name.clone(), ty));
        }
        let added = new
            .fields
            .iter()
            .filter(|it| field(old, &it.name).is_none());
        fields.extend(added.map(|it| (it.name.clone(), self.widen(Version::New, &it.ty))));
        let merged = nameless(fields.into_iter());
        let names =
            |record: &RecordType| Vec::from_iter(record.fields.iter().map(|it| it.name.clone()));
        let entry = (merged, names(old) != names(new));
        for (version, record) in [(Version::Old, old), (Version::New, new)] {
            let known = self.0[version].entry(record.name.clone());
            let known = known.or_insert_with(|| entry.clone());
            (names(&known.0) == names(&entry.0)).then_some(())?;
            known.1 |= entry.1;
        }
        Some(entry.0)
    }

    /// A version's type in the common numbering, without the names of its records.
    pub fn widen(&self, version: Version, ty: &Type) -> Type {
        match ty {
            Type::List(item) => Type::List(self.widen(version, item).into()),
            Type::Map(key, item) => Type::Map(key.clone(), self.widen(version, item).into()),
            Type::Record(record) => Type::Record(match self.0[version].get(&record.name) {
                Some((merged, _)) => merged.clone(),
                None => {
                    let widened = |it: &Field| (it.name.clone(), self.widen(version, &it.ty));
                    nameless(record.fields.iter().map(widened))
                }
            }),
            other => other.clone(),
        }
    }

    pub fn has_changed(&self, version: Version, ty: &Type) -> bool {
        has_changed(&self.0[version], ty)
    }

    /// Puts `expr` into the common numbering. If its result is `kept` in a slot of this type, it
    /// must not build a changed record.
    pub fn renumber(&self, version: Version, expr: &mut Expr, scope: &Scope, kept: Option<&Type>) {
        let mut work = Renumbering {
            records: &self.0[version],
            scope,
            items: Vec::new(),
            positions: Vec::new(),
            is_lost: false,
        };
        let is_built = work.type_of(expr).is_none();
        if work.is_lost || (is_built && kept.is_some_and(|ty| self.has_changed(version, ty))) {
            *expr = version.unknown();
            return;
        }
        let mut positions = work.positions.into_iter();
        expr.rewrite(&mut |part| {
            if let Expr::Field(_, index) = part {
                *index = positions.next().unwrap_or(*index);
            }
        });
    }
}

fn has_changed(records: &HashMap<String, (RecordType, bool)>, ty: &Type) -> bool {
    match ty {
        Type::List(item) | Type::Map(_, item) => has_changed(records, item),
        Type::Record(record) => {
            records
                .get(&record.name)
                .is_some_and(|(_, differs)| *differs)
                || (record.fields.iter()).any(|it| has_changed(records, &it.ty))
        }
        _ => false,
    }
}

impl Renumbering<'_> {
    /// The type, where it can be or hold a record that came in a message.
    fn type_of(&mut self, expr: &Expr) -> Option<Type> {
        match expr {
            Expr::Input(index) => Some(self.scope.inputs.get(*index as usize)?.ty.clone()),
            Expr::Slot(slot) => self.scope.slots.get(slot.index())?.clone(),
            Expr::Item(depth) => self.items.iter().rev().nth(*depth as usize)?.clone(),
            Expr::Field(record, index) => {
                let Some(Type::Record(record)) = self.type_of(record) else {
                    self.positions.push(*index);
                    return None;
                };
                let own = record.fields.get(*index as usize)?;
                let merged = self.records.get(&record.name).map(|(it, _)| &it.fields);
                let position = merged.and_then(|all| all.iter().position(|it| it.name == own.name));
                self.positions.push(position.map_or(*index, |it| it as u32));
                Some(own.ty.clone())
            }
            Expr::Index(whole, key) => match (self.type_of(whole), self.type_of(key)).0? {
                Type::List(item) | Type::Map(_, item) => Some(*item),
                _ => None,
            },
            Expr::Each(fold, range, body) => {
                let range = self.type_of(range);
                self.items.push(match &range {
                    Some(Type::List(item)) => Some(Type::clone(item)),
                    _ => None,
                });
                let body = self.type_of(body);
                self.items.pop();
                match (fold, range) {
                    (Fold::Filter, range @ Some(Type::List(_))) => range,
                    (Fold::Map, _) => Some(Type::List(body?.into())),
                    _ => None,
                }
            }
            _ => {
                let counts = matches!(expr, Expr::Call(Function::Size, _));
                expr.each_operand(|operand| {
                    let ty = self.type_of(operand);
                    self.is_lost |= !counts && ty.is_some_and(|it| has_changed(self.records, &it));
                });
                None
            }
        }
    }
}
