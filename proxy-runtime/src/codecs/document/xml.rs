//! XML. The root element is the body, and namespaces are ignored.

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::{MAX_DEPTH, MAX_VALUES, Members, Node};
use crate::sessions::Fault;

struct Open {
    name: String,
    text: Option<Vec<u8>>,
    members: Members,
}

pub fn parse(bytes: &[u8]) -> Result<Node, Fault> {
    let text = str::from_utf8(bytes).map_err(|_| not_xml("it is not UTF-8"))?;
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut open: Vec<Open> = Vec::new();
    let mut root = None;
    let mut values = 0;
    loop {
        // The parser's own messages quote the body, which may hold a secret.
        let event = reader.read_event().map_err(|_| {
            not_xml(&format!(
                "it is ill-formed at byte {}",
                reader.error_position()
            ))
        })?;
        match event {
            Event::Start(_) if root.is_some() => return Err(not_xml("it has two roots")),
            Event::Start(_) if open.len() >= MAX_DEPTH => return Err(super::too_deep()),
            Event::Start(start) => open.push(begin(&start, &mut values)?),
            Event::End(_) => {
                let Some(Open {
                    name,
                    text,
                    members,
                }) = open.pop()
                else {
                    return Err(not_xml("an element ends that did not start"));
                };
                let element = Node::Element { text, members };
                match open.last_mut() {
                    Some(parent) => {
                        parent.text = None;
                        parent.members.push((name, element));
                    }
                    None => root = Some(element),
                }
            }
            Event::Text(text) => append(&mut open, &text.xml10_content()),
            Event::CData(text) => append(&mut open, &text.xml10_content()),
            Event::GeneralRef(name) => match (name.resolve_char_ref(), resolve_xml_entity(&name)) {
                (Ok(Some(character)), _) => append(&mut open, character.encode_utf8(&mut [0; 4])),
                (_, Some(text)) => append(&mut open, text),
                _ => return Err(not_xml("it uses an unknown entity")),
            },
            Event::DocType(_) => return Err(not_xml("it has a DTD, which is not allowed")),
            Event::Eof => return root.ok_or_else(|| not_xml("it ends inside an element")),
            Event::Empty(_) | Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
        }
    }
}

fn begin(start: &BytesStart, values: &mut usize) -> Result<Open, Fault> {
    let ill_formed = || not_xml("an attribute is ill-formed");
    *values += 1 + start.attributes().with_checks(false).count();
    if *values > MAX_VALUES {
        return Err(super::too_many());
    }
    let mut members = Vec::new();
    // A repeated attribute is found when it is read, like any other repeat.
    for attribute in start.attributes().with_checks(false) {
        let attribute = attribute.map_err(|_| ill_formed())?;
        if attribute.key.as_namespace_binding().is_none() {
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            let value = value.map_err(|_| ill_formed())?.into_owned();
            let name = attribute.key.local_name().into_inner();
            members.push((name.to_owned(), Node::text(value.into_bytes())));
        }
    }
    Ok(Open {
        name: start.local_name().into_inner().to_owned(),
        text: Some(Vec::new()),
        members,
    })
}

fn append(open: &mut [Open], more: &str) {
    if let Some(text) = open.last_mut().and_then(|element| element.text.as_mut()) {
        text.extend_from_slice(more.as_bytes());
    }
}

fn not_xml(cause: &str) -> Fault {
    Fault::Unreadable(format!("the body is not XML: {cause}"))
}
