//! Keeps a request's secrets out of what is shown of its reply, as in "card 4929… was declined".

use sessc_ir::types::{Field, Type};
use sessc_ir::value::Value;

/// A shorter secret would be found by chance in much of what a server says.
const MIN_LENGTH: usize = 4;
/// Each one costs a search of the whole reply.
const MAX_SECRETS: usize = 16;

/// The secrets of one request, as text. They stay in memory while its call is open.
#[derive(Default)]
pub(in crate::sessions) struct Echoes(Vec<String>);

impl Echoes {
    pub fn of(payload: &[Value], fields: &[Field]) -> Echoes {
        let mut echoes = Echoes::default();
        echoes.add_fields(payload, fields);
        echoes
    }

    /// The payload, with each field that repeats a secret withheld.
    pub fn withhold(&self, payload: &[Value]) -> Vec<Value> {
        let is_echo = |text: String| self.0.iter().any(|secret| text.contains(secret));
        let shown = |value: &Value| match !self.0.is_empty() && any_text(value, &mut &is_echo) {
            true => Value::Unknown,
            false => value.clone(),
        };
        payload.iter().map(shown).collect()
    }

    fn add_fields(&mut self, values: &[Value], fields: &[Field]) {
        for (value, field) in values.iter().zip(fields) {
            if field.secret {
                any_text(value, &mut |text| {
                    if text.len() >= MIN_LENGTH && self.0.len() < MAX_SECRETS {
                        self.0.push(text);
                    }
                    self.0.len() == MAX_SECRETS
                });
            } else if field.holds_secret() {
                self.add_parts(value, &field.ty);
            }
        }
    }

    fn add_parts(&mut self, value: &Value, ty: &Type) {
        match (value, ty) {
            (Value::Record(values), Type::Record(record)) => {
                self.add_fields(values, &record.fields);
            }
            (Value::List(items), Type::List(item)) => {
                items.iter().for_each(|value| self.add_parts(value, item));
            }
            (Value::Map(entries), Type::Map(_, item)) => {
                (entries.values()).for_each(|value| self.add_parts(value, item));
            }
            _ => {}
        }
    }
}

/// Whether `test` holds for the text of any scalar inside `value`, the keys of maps included.
fn any_text(value: &Value, test: &mut dyn FnMut(String) -> bool) -> bool {
    match value {
        Value::List(items) => items.iter().any(|item| any_text(item, test)),
        Value::Record(fields) => fields.iter().any(|field| any_text(field, test)),
        Value::Map(entries) => (entries.iter())
            .any(|(key, item)| any_text(&key.clone().into(), test) || any_text(item, test)),
        Value::Bool(_) => false,
        Value::Bytes(bytes) => test(String::from_utf8_lossy(bytes).into_owned()),
        scalar => scalar.to_text().is_some_and(test),
    }
}
