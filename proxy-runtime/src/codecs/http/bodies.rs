//! Writes a body as JSON, a form or XML.

use quick_xml::escape::escape;
use serde_json::Value as Json;
use sessc_ir::wire::DocumentFormat;

use crate::codecs::paths;
use crate::codecs::write::Unfit;

/// The content type and the bytes.
pub fn encode(root: &Json, format: &DocumentFormat) -> Result<(&'static str, Vec<u8>), Unfit> {
    Ok(match format {
        DocumentFormat::Json => ("application/json", root.to_string().into_bytes()),
        DocumentFormat::Form => {
            let mut pairs = Vec::new();
            form_fields("", root, &mut pairs);
            (
                "application/x-www-form-urlencoded",
                pairs.join("&").into_bytes(),
            )
        }
        DocumentFormat::Xml(name) => {
            let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
            element(name, root, &mut xml)?;
            ("application/xml", xml.into_bytes())
        }
    })
}

fn text(scalar: &Json) -> String {
    (scalar.as_str()).map_or_else(|| scalar.to_string(), str::to_owned)
}

fn form_fields(name: &str, node: &Json, pairs: &mut Vec<String>) {
    let inside = |member: &str| match name {
        "" => member.to_owned(),
        _ => format!("{name}[{member}]"),
    };
    match node {
        Json::Object(members) => {
            (members.iter()).for_each(|(m, node)| form_fields(&inside(m), node, pairs))
        }
        Json::Array(items) => (items.iter().enumerate()).for_each(|(index, item)| {
            match item.is_object() || item.is_array() {
                true => form_fields(&inside(&index.to_string()), item, pairs),
                false => form_fields(name, item, pairs),
            }
        }),
        scalar => pairs.push(format!(
            "{}={}",
            paths::escape(name),
            paths::escape(&text(scalar))
        )),
    }
}

fn element(name: &str, node: &Json, xml: &mut String) -> Result<(), Unfit> {
    if let Json::Array(items) = node {
        return items.iter().try_for_each(|item| element(name, item, xml));
    }
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-.:".contains(c));
    if !is_name {
        return Err("a map has a key that no XML element can be called".into());
    }
    xml.extend(["<", name, ">"]);
    match node {
        Json::Object(members) => {
            (members.iter()).try_for_each(|(m, node)| element(m, node, xml))?
        }
        scalar => {
            let text = text(scalar);
            if text.contains(|c| matches!(c, '\0'..='\u{8}' | '\u{b}' | '\u{c}' | '\u{e}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}')) {
                    return Err(format!("`{name}` has a character that XML cannot hold"));
                }
            xml.push_str(&escape(text).replace('\r', "&#13;"));
        }
    }
    xml.extend(["</", name, ">"]);
    Ok(())
}
