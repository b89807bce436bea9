//! Values as proto3 JSON, for traces and for JSON bodies.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Number, Value as Json};

use crate::types::{Field, Type};
use crate::value::{Key, Value};

const WITHHELD: &str = "withheld";

/// Where JSON came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A peer, who cannot withhold a value to escape a guard.
    Body,
    /// A trace, where `{"withheld": true}` reads as [`Value::Unknown`].
    Trace,
}

/// What to write for a secret field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    Withhold,
    Reveal,
}

/// Names a field and what is wrong with it. It never quotes a value, nor a map's key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonError {
    /// As `flights[2].price`. Empty for the value as a whole.
    pub path: String,
    pub problem: String,
}

impl JsonError {
    fn new(problem: impl Into<String>) -> JsonError {
        JsonError {
            path: String::new(),
            problem: problem.into(),
        }
    }

    /// The same fault, seen from the field or item `step` that holds it.
    #[must_use]
    pub fn inside(mut self, step: &str) -> JsonError {
        let bare = self.path.is_empty() || self.path.starts_with('[');
        self.path = format!("{step}{}{}", if bare { "" } else { "." }, self.path);
        self
    }
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => write!(f, "the payload {}", self.problem),
            path => write!(f, "`{path}` {}", self.problem),
        }
    }
}

impl std::error::Error for JsonError {}

/// Reads an object as one value for each field. An absent member is zero, and others are ignored.
pub fn read_fields(json: &Json, fields: &[Field], origin: Origin) -> Result<Vec<Value>, JsonError> {
    let Json::Object(members) = json else {
        return Err(JsonError::new(format!("is {}, not an object", kind(json))));
    };
    let read_field = |field: &Field| {
        let aliased = match field.json_name() {
            alias if alias != field.name => members.get(&*alias),
            _ => None,
        };
        match (members.get(&field.name), aliased) {
            (None, None) => Ok(Value::zero(&field.ty)),
            (Some(json), None) | (None, Some(json)) => read(json, &field.ty, origin),
            (Some(_), Some(_)) => Err(JsonError::new("is given under both of its names")),
        }
    };
    (fields.iter())
        .map(|field| read_field(field).map_err(|error| error.inside(&field.name)))
        .collect()
}

pub fn read(json: &Json, ty: &Type, origin: Origin) -> Result<Value, JsonError> {
    let value = match (json, ty) {
        (_, Type::Opaque(_)) => Some(Value::Unknown),
        (Json::Object(members), _) if origin == Origin::Trace && is_withheld(members, ty) => {
            Some(Value::Unknown)
        }
        (_, Type::Dynamic) => Some(document(json)),
        (Json::Bool(value), Type::Bool) => Some(Value::Bool(*value)),
        (Json::String(_), Type::Bool) => None,
        (Json::String(text), _) => Value::from_text(text, ty),
        (Json::Number(value), _) => number(value).number_as(ty),
        (Json::Array(items), Type::List(item)) => {
            let items = items.iter().enumerate().map(|(index, json)| {
                read(json, item, origin).map_err(|error| error.inside(&format!("[{index}]")))
            });
            Some(items.collect::<Result<Vec<_>, _>>()?.into())
        }
        (Json::Object(members), Type::Map(key, item)) => {
            Some(read_map(members, key, item, origin)?)
        }
        (Json::Object(_), Type::Record(record)) => Some(Value::Record(
            read_fields(json, &record.fields, origin)?.into(),
        )),
        _ => None,
    };
    value.ok_or_else(|| JsonError::new(format!("is {} that does not fit `{ty}`", kind(json))))
}

fn read_map(
    members: &Map<String, Json>,
    key: &Type,
    item: &Type,
    origin: Origin,
) -> Result<Value, JsonError> {
    let mut entries = BTreeMap::new();
    for (name, json) in members {
        let name = (Value::from_text(name, key).and_then(|name| name.as_key()))
            .ok_or_else(|| JsonError::new(format!("has a key that does not fit `{key}`")))?;
        let value = read(json, item, origin).map_err(|error| error.inside("[…]"))?;
        if entries.insert(name, value).is_some() {
            return Err(JsonError::new("has one key in two spellings"));
        }
    }
    Ok(Value::Map(Arc::new(entries)))
}

fn is_withheld(members: &Map<String, Json>, ty: &Type) -> bool {
    members.len() == 1 && members.get(WITHHELD) == Some(&mark(ty))
}

fn withheld(ty: &Type) -> Json {
    Json::Object(Map::from_iter([(WITHHELD.to_owned(), mark(ty))]))
}

/// `true`, or `null` for the few types that have `{"withheld": true}` as a value of their own.
fn mark(ty: &Type) -> Json {
    let taken = match ty {
        Type::Map(key, item) => **key == Type::String && **item == Type::Bool,
        Type::Record(record) => {
            matches!(&*record.fields, [only] if only.name == WITHHELD && only.ty == Type::Bool)
        }
        _ => false,
    };
    if taken { Json::Null } else { Json::Bool(true) }
}

fn kind(json: &Json) -> &'static str {
    match json {
        Json::Null => "a null",
        Json::Bool(_) => "a boolean",
        Json::Number(_) => "a number",
        Json::String(_) => "a string",
        Json::Array(_) => "an array",
        Json::Object(_) => "an object",
    }
}

fn number(value: &Number) -> Value {
    (value.as_i64().map(Value::Int))
        .or_else(|| value.as_u64().map(Value::Uint))
        .unwrap_or_else(|| Value::Double(value.as_f64().unwrap_or(f64::NAN)))
}

fn document(json: &Json) -> Value {
    match json {
        Json::Null => Value::null(),
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(value) => number(value),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(document).collect::<Vec<_>>().into(),
        Json::Object(members) => {
            let member =
                |(name, json): (&String, _)| (Key::String(name[..].into()), document(json));
            Value::Map(Arc::new(members.iter().map(member).collect()))
        }
    }
}

/// Writes an object with a member for each field, under its declared name.
pub fn write_fields(values: &[Value], fields: &[Field], secrets: Secrets) -> Json {
    let members = fields.iter().zip(values).map(|(field, value)| {
        let json = match secrets {
            Secrets::Withhold if field.secret => withheld(&field.ty),
            _ => write(value, &field.ty, secrets),
        };
        (field.name.clone(), json)
    });
    Json::Object(members.collect())
}

/// Integers are exact numbers. An unknown value is written as `{"withheld": true}`.
pub fn write(value: &Value, ty: &Type, secrets: Secrets) -> Json {
    let item = match ty {
        Type::List(item) | Type::Map(_, item) => item,
        other => other,
    };
    match (value, ty) {
        (Value::Bool(value), _) => (*value).into(),
        (Value::Int(value), _) => (*value).into(),
        (Value::Uint(value), _) => (*value).into(),
        (Value::Double(value), _) if value.is_finite() => (*value).into(),
        (Value::List(items), _) => items.iter().map(|v| write(v, item, secrets)).collect(),
        (Value::Map(entries), _) => {
            let members = entries.iter().map(|(key, value)| {
                let name = Value::from(key.clone()).to_text().unwrap_or_default();
                (name, write(value, item, secrets))
            });
            Json::Object(members.collect())
        }
        (Value::Record(values), Type::Record(record)) => {
            write_fields(values, &record.fields, secrets)
        }
        (Value::Record(_), Type::Dynamic) => Json::Null,
        _ => value.to_text().map_or_else(|| withheld(ty), Json::String),
    }
}
