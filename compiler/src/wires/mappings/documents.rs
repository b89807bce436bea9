//! Gives the parts of a schema-less body the types in which the mapping uses them.

use std::sync::Arc;

use sessc_ir::expr::Expr;
use sessc_ir::types::Type;
use sessc_ir::wire::{Input, Read, Shape, Source};

/// Moves each conversion of an input into the codec, which can then name the field at fault.
pub fn give_types(inputs: &mut Vec<Input>, value: &mut Expr, is_key: bool) {
    let shapes = Shapes {
        looked_up: names_looked_up(value),
        is_key,
    };
    for input in inputs.iter_mut() {
        if let Some(shape @ Shape::Dynamic(_)) = shape_mut(&mut input.source) {
            *shape = shapes.of(&Type::Dynamic);
        }
    }
    value.rewrite(&mut |part| {
        let (whole, path, shape) = match &*part {
            Expr::Read(whole, path, ty) => (whole, path, shapes.of(ty)),
            Expr::Present(whole, path) => (whole, path, Shape::Presence),
            _ => return,
        };
        if let Expr::Input(index) = **whole
            && let Some(narrower) = narrow(&inputs[index as usize], path, shape)
        {
            *part = Expr::Input(inputs.len() as u32);
            inputs.push(narrower);
        }
    });
}

fn narrow(input: &Input, path: &[Arc<str>], shape: Shape<String>) -> Option<Input> {
    let mut input = input.clone();
    match &mut input.source {
        Source::Document(read) => read.path.extend(path.iter().map(|step| step.to_string())),
        _ if path.is_empty() => {}
        _ => return None,
    }
    input.name.extend(path.iter().flat_map(|step| [".", step]));
    *shape_mut(&mut input.source).filter(|old| matches!(old, Shape::Dynamic(_)))? = shape;
    Some(input)
}

fn shape_mut(source: &mut Source) -> Option<&mut Shape<String>> {
    match source {
        Source::Document(Read { shape, .. })
        | Source::Header(_, shape)
        | Source::Query(_, shape)
        | Source::Capture(_, shape) => Some(shape),
        _ => None,
    }
}

struct Shapes {
    looked_up: Vec<String>,
    is_key: bool,
}

impl Shapes {
    fn of(&self, ty: &Type) -> Shape<String> {
        match ty {
            Type::String if self.is_key => Shape::Text,
            Type::Dynamic => Shape::Dynamic(self.looked_up.clone()),
            Type::List(item) => Shape::List(self.of(item).into()),
            Type::Map(key, item) => Shape::Map((**key).clone(), self.of(item).into()),
            Type::Record(record) => {
                let reads = record.fields.iter().map(|field| Read {
                    path: vec![field.name.clone()],
                    shape: self.of(&field.ty),
                });
                Shape::Record(reads.collect())
            }
            scalar => Shape::Scalar(scalar.clone()),
        }
    }
}

/// The members that are looked up at run time, as `ETag` is in `body.Part.map(p, p.ETag)`.
fn names_looked_up(value: &Expr) -> Vec<String> {
    let mut names = Vec::new();
    value.walk(&mut |part| {
        if let Expr::Read(whole, path, _) | Expr::Present(whole, path) = part
            && !matches!(**whole, Expr::Input(_))
        {
            names.extend(path.iter().map(|step| step.to_string()));
            if let Expr::Read(.., ty) = part {
                field_names(ty, &mut names);
            }
        }
    });
    names.sort();
    names.dedup();
    names
}

fn field_names(ty: &Type, names: &mut Vec<String>) {
    match ty {
        Type::List(item) | Type::Map(_, item) => field_names(item, names),
        Type::Record(record) => record.fields.iter().for_each(|field| {
            names.push(field.name.clone());
            field_names(&field.ty, names);
        }),
        _ => {}
    }
}
