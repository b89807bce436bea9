//! Writes a refusal in the API's own error format.

use quick_xml::escape::escape;
use serde_json::Value as Json;
use sessc_ir::json::{self, Secrets};
use sessc_ir::types::Type;
use sessc_ir::wire::{Mapping, RefusalBody, Template};

use crate::codecs::seen::Seen;

/// The content type and the body.
pub fn write(body: &RefusalBody, seen: &Seen) -> (&'static str, String) {
    match body {
        RefusalBody::Text(mapping) => ("text/plain; charset=utf-8", text(mapping, seen) + "\n"),
        RefusalBody::Json(content) => ("application/json", to_json(content, seen).to_string()),
        RefusalBody::Xml { root, content } => {
            let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
            write_element(root, content, seen, &mut xml);
            ("application/xml", xml)
        }
    }
}

fn text(mapping: &Mapping, seen: &Seen) -> String {
    (seen.value(mapping).ok().and_then(|value| value.to_text())).unwrap_or_default()
}

fn to_json(template: &Template, seen: &Seen) -> Json {
    match template {
        Template::Value(mapping) => (seen.value(mapping)).map_or(Json::Null, |v| {
            json::write(&v, &Type::Dynamic, Secrets::Withhold)
        }),
        Template::List(items) => items.iter().map(|item| to_json(item, seen)).collect(),
        Template::Fields(fields) => {
            let members = fields
                .iter()
                .map(|(name, t)| (name.clone(), to_json(t, seen)));
            Json::Object(members.collect())
        }
    }
}

fn write_element(name: &str, content: &Template, seen: &Seen, xml: &mut String) {
    if let Template::List(items) = content {
        return (items.iter()).for_each(|item| write_element(name, item, seen, xml));
    }
    xml.extend(["<", name, ">"]);
    match content {
        Template::Value(mapping) => {
            // XML has no way to write these, even escaped.
            let unwritable = |c: char| c < ' ' && c != '\n' || matches!(c, '\u{fffe}' | '\u{ffff}');
            xml.push_str(&escape(text(mapping, seen).replace(unwritable, " ")));
        }
        Template::Fields(fields) => {
            (fields.iter()).for_each(|(name, field)| write_element(name, field, seen, xml));
        }
        Template::List(_) => {}
    }
    xml.extend(["</", name, ">"]);
}
