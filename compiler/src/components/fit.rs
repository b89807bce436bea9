//! The conversions that a proxy makes by itself. None changes a value: where one would, it fails.

use sessc_ir::expr::{Expr, Fold};
use sessc_ir::types::Type;

/// Computes a `to` from `value`, or says why no `from` can be one.
pub(super) fn fit(value: Expr, from: &Type, to: &Type) -> Result<Expr, String> {
    if let Some(name) = opaque_part(to) {
        return Err(format!(
            "`{name}` is opaque, so a proxy cannot read or write it"
        ));
    }
    let convert = |value: Expr, ty: &Type| Expr::Read(value.into(), Vec::new(), ty.clone().into());
    Ok(match (from, to) {
        _ if from == to => value,
        // The way back fails for a whole number that may have been rounded.
        (Type::Int | Type::Uint, Type::Double) => convert(convert(convert(value, to), from), to),
        _ if is_number(from) && is_number(to) => convert(value, to),
        (Type::List(item), Type::List(wanted)) => Expr::Each(
            Fold::Map,
            value.into(),
            fit(Expr::Item(0), item, wanted)?.into(),
        ),
        (Type::Map(key, item), Type::Map(wanted_key, wanted))
            if [(key, wanted_key), (item, wanted)]
                .iter()
                .all(|(a, b)| converts_in_place(a, b)) =>
        {
            match item == wanted || **wanted != Type::Double {
                true => convert(value, to),
                false => convert(convert(convert(value, to), from), to),
            }
        }
        (Type::Record(given), Type::Record(wanted)) => {
            let fields = wanted.fields.iter().map(|field| {
                let mut sources = (0..).zip(&given.fields);
                let (index, source) = (sources.find(|(_, source)| source.name == field.name))
                    .ok_or_else(|| format!("`{}` has no field `{}`", given.name, field.name))?;
                fit(
                    Expr::Field(value.clone().into(), index),
                    &source.ty,
                    &field.ty,
                )
            });
            Expr::Record(fields.collect::<Result<_, _>>()?)
        }
        _ => return Err(format!("`{from}` does not convert to `{to}`")),
    })
}

fn is_number(ty: &Type) -> bool {
    matches!(ty, Type::Int | Type::Uint | Type::Double)
}

/// Whether a map's keys or values can be converted with the map as a whole.
fn converts_in_place(from: &Type, to: &Type) -> bool {
    (is_number(from) && is_number(to))
        || (from == to && matches!(to, Type::Bool | Type::String | Type::Bytes))
}

fn opaque_part(ty: &Type) -> Option<&str> {
    match ty {
        Type::Opaque(name) => Some(name),
        Type::List(item) | Type::Map(_, item) => opaque_part(item),
        Type::Record(record) => record.fields.iter().find_map(|it| opaque_part(&it.ty)),
        _ => None,
    }
}
