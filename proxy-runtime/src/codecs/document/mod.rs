//! Bodies with no schema: JSON, XML and forms, parsed into one kind of tree.

mod form;
mod json;
mod reader;
#[cfg(feature = "http")]
mod xml;

use sessc_ir::value::Value;
use sessc_ir::wire::{Read, Shape};

pub use form::query;
pub use reader::{Reader, absent};

use super::MAX_VALUES;
use crate::sessions::Fault;

/// The same as `serde_json`'s own limit.
const MAX_DEPTH: usize = 128;

/// Members keep their order and their repeats, since servers differ on which repeat counts.
pub type Members = Vec<(String, Node)>;

pub enum Node {
    /// JSON's null, booleans and numbers.
    Atom(serde_json::Value),
    String(String),
    List(Vec<Node>),
    Object(Members),
    /// From XML or a form, where text can be any scalar and a list is a repeated name.
    Element {
        /// Absent if it has child elements.
        text: Option<Vec<u8>>,
        members: Members,
    },
}

pub enum Document {
    Tree {
        root: Node,
        /// A body that is declared as a form and looks like JSON or XML.
        as_form: Option<Vec<u8>>,
    },
    /// In no format that has fields.
    Text(Node),
}

impl Document {
    /// Goes by the first character, because clients often declare no type or a wrong one.
    pub fn parse(bytes: &[u8], content_type: &[u8]) -> Result<Document, Fault> {
        let declares = |prefix: &str| {
            (content_type.trim_ascii().get(..prefix.len()))
                .is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
        };
        let is_form = match content_type {
            [] => bytes.contains(&b'=') && !bytes.contains(&0),
            _ => declares("application/x-www-form-urlencoded"),
        };
        let names_json = (content_type.windows(4)).any(|part| part.eq_ignore_ascii_case(b"json"));
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let text = text.trim_ascii_start();
        let root = match text.first() {
            _ if declares("multipart/form-data") => {
                return Ok(Document::new(form::multipart(bytes, content_type)?));
            }
            None => return Ok(Document::new(Node::Object(Vec::new()))),
            Some(b'{' | b'[') => json::parse(text)?,
            #[cfg(feature = "http")]
            Some(b'<') => xml::parse(text)?,
            Some(_) if names_json => json::parse(text)?,
            Some(_) if is_form => return Ok(Document::new(form::parse(bytes)?)),
            Some(_) => return Ok(Document::Text(Node::text(bytes.to_vec()))),
        };
        let as_form = is_form.then(|| bytes.to_vec());
        Ok(Document::Tree { root, as_form })
    }

    fn new(root: Node) -> Document {
        let as_form = None;
        Document::Tree { root, as_form }
    }

    pub fn read(&self, read: &Read<String>, reader: &mut Reader) -> Result<Value, Fault> {
        let (root, as_form) = match self {
            Document::Tree { root, as_form } => (root, as_form),
            Document::Text(text) if read.path.is_empty() || read.shape == Shape::Presence => {
                (text, &None)
            }
            Document::Text(_) => {
                return Err(Fault::Unreadable(
                    "the body is not JSON, XML or a form".into(),
                ));
            }
        };
        if let (Some(form), Some(first)) = (as_form, read.path.first())
            && form::has_field(form, first)
        {
            return Err(Fault::Invalid(
                "is in a body that reads both as a form and as JSON or XML".into(),
            ));
        }
        Ok(reader.follow(root, &read.path, &read.shape))
    }
}

impl Node {
    fn text(text: Vec<u8>) -> Node {
        Node::Element {
            text: Some(text),
            members: Vec::new(),
        }
    }
}

fn too_many() -> Fault {
    Fault::Unreadable(format!(
        "the body holds more than the limit of {MAX_VALUES} values"
    ))
}

fn too_deep() -> Fault {
    Fault::Unreadable(format!(
        "the body is nested deeper than the limit of {MAX_DEPTH}"
    ))
}
