//! JSON, with repeated keys kept.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use super::{MAX_VALUES, Node};
use crate::sessions::Fault;

pub fn parse(bytes: &[u8]) -> Result<Node, Fault> {
    let values = Cell::new(0);
    let bytes = without_lone_surrogates(bytes);
    let mut parser = serde_json::Deserializer::from_slice(&bytes);
    let root = AnyNode(&values).deserialize(&mut parser);
    root.and_then(|root| parser.end().map(|()| root))
        .map_err(|cause| match cause.to_string() {
            _ if values.get() > MAX_VALUES => super::too_many(),
            text if text.starts_with("recursion limit") => super::too_deep(),
            text => Fault::Unreadable(format!("the body is not JSON: {text}")),
        })
}

/// JSON allows half of a surrogate pair, which is what JavaScript sends for text that was cut
/// inside an emoji. A Rust string cannot hold one, so it reads as U+FFFD.
fn without_lone_surrogates(bytes: &[u8]) -> Cow<'_, [u8]> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended = Cow::Borrowed(bytes);
    let mut at = 0;
    while let Some(gap) = (bytes.get(at..)).and_then(|rest| rest.iter().position(|b| *b == b'\\')) {
        at += gap;
        at += match unit(at) {
            Some(0xd800..=0xdbff) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => 12,
            Some(0xd800..=0xdfff) => {
                if let Some(digits) = mended.to_mut().get_mut(at + 2..at + 6) {
                    digits.copy_from_slice(b"fffd");
                }
                6
            }
            _ => 2,
        };
    }
    mended
}

/// Counts the values that have been read.
#[derive(Clone, Copy)]
struct AnyNode<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for AnyNode<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        self.0.update(|values| values + 1);
        if self.0.get() > MAX_VALUES {
            return Err(D::Error::custom("too many values"));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for AnyNode<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Atom(Json::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Atom(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Atom(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Atom(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Atom(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::String(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| access.next_element_seed(self).transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let members = std::iter::from_fn(|| access.next_entry_seed(PhantomData, self).transpose());
        members.collect::<Result<_, _>>().map(Node::Object)
    }
}
