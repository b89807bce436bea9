//! Payloads as the wire's JSON.

use serde_json::Value as Json;
use sessc_ir::json::{self, Origin, Secrets};
use sessc_ir::types::{Field, Type};
use sessc_ir::value::Value;

use crate::sessions::Fault;

pub(super) const MAX_BYTES: usize = 4_000_000;

/// A payload as it came, for a proxy that changes no message. Only so do opaque values survive.
#[derive(Clone)]
pub(super) struct Original(pub String);

pub fn read(text: &str, fields: &[Field]) -> Result<Vec<Value>, Fault> {
    if text.len() > MAX_BYTES {
        return Err(Fault::Unreadable(too_large()));
    }
    let text = if text.is_empty() { "{}" } else { text };
    let json = crate::json::parse(text, &mut Vec::new());
    let json: Json = json.map_err(|_| Fault::Unreadable("the payload is not JSON".into()))?;
    json::read_fields(&json, fields, Origin::Body).map_err(|it| Fault::Invalid(it.to_string()))
}

pub fn write(values: &[Value], fields: &[Field]) -> String {
    let mut json = json::write_fields(values, fields, Secrets::Reveal);
    quote_fields(&mut json, fields);
    json.to_string()
}

pub(super) fn too_large() -> String {
    format!("the payload is larger than the session wire's limit of {MAX_BYTES} bytes")
}

fn quote_fields(json: &mut Json, fields: &[Field]) {
    for field in fields {
        if let Some(member) = json.get_mut(&field.name) {
            quote_integers(member, &field.ty);
        }
    }
}

/// JavaScript would round a large number as it reads it.
fn quote_integers(json: &mut Json, ty: &Type) {
    match (ty, &mut *json) {
        (Type::Int | Type::Uint, Json::Number(number)) => *json = number.to_string().into(),
        (Type::List(item), Json::Array(items)) => {
            items.iter_mut().for_each(|it| quote_integers(it, item));
        }
        (Type::Map(_, item), Json::Object(members)) => {
            members.values_mut().for_each(|it| quote_integers(it, item));
        }
        (Type::Record(record), _) => quote_fields(json, &record.fields),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_that_rust_cannot_hold_reads_as_the_nearest_value() {
        let fields = [("x", Type::Double), ("s", Type::String)].map(|(name, ty)| Field {
            name: name.into(),
            ty,
            secret: false,
        });
        let values = read(r#"{"x": 1e999, "s": "\ud83d", "unread": -1e999}"#, &fields);
        assert_eq!(values, Ok(vec![Value::Double(f64::MAX), "\u{fffd}".into()]));
    }
}
