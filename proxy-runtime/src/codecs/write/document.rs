//! Builds a body that has no schema, as a JSON value.

use serde_json::{Map, Value as Json};
use sessc_ir::json::{self, Secrets};
use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_ir::wire::{Read, Shape};

use super::{MISSHAPEN, Unfit, converted};

pub fn put(mut node: &mut Json, read: &Read<String>, value: &Value) -> Result<(), Unfit> {
    if read.shape == Shape::Presence && *value != Value::Bool(true) {
        return Ok(());
    }
    for name in &read.path {
        if !node.is_object() {
            *node = Json::Object(Map::new());
        }
        let members = node.as_object_mut().ok_or(MISSHAPEN)?;
        node = members.entry(name).or_insert(Json::Null);
    }
    shape(node, &read.shape, value)
}

fn shape(node: &mut Json, of: &Shape<String>, value: &Value) -> Result<(), Unfit> {
    let new = |of: &Shape<String>, value: &Value| {
        let mut node = Json::Null;
        shape(&mut node, of, value).map(|()| node)
    };
    if node.is_null() {
        *node = Json::Object(Map::new());
    }
    *node = match (of, value) {
        (Shape::Presence, _) => return Ok(()),
        (Shape::Record(reads), Value::Record(values)) => {
            return (reads.iter().zip(values.iter()))
                .try_for_each(|(read, value)| put(node, read, value));
        }
        (Shape::List(item), Value::List(items)) => {
            (items.iter().map(|value| new(item, value))).collect::<Result<_, _>>()?
        }
        (Shape::Map(_, item), Value::Map(entries)) => {
            let members = entries.iter().map(|(key, value)| {
                let name = Value::from(key.clone()).to_text().unwrap_or_default();
                Ok((name, new(item, value)?))
            });
            Json::Object(members.collect::<Result<_, Unfit>>()?)
        }
        (Shape::Scalar(ty), _) => json::write(&converted(value, ty)?, ty, Secrets::Reveal),
        (Shape::Text, _) => value.to_text().ok_or(MISSHAPEN)?.into(),
        (Shape::Dynamic(_), _) => json::write(value, &Type::Dynamic, Secrets::Reveal),
        _ => return Err(MISSHAPEN.into()),
    };
    Ok(())
}
