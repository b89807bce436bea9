//! JSON, with repeated keys kept.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use super::{MAX_VALUES, Node};
use crate::sessions::Fault;

pub fn parse(bytes: &[u8]) -> Result<Node, Fault> {
    parse_exactly(bytes).or_else(|fault| parse_exactly(&crate::json::nearest(bytes).ok_or(fault)?))
}

fn parse_exactly(bytes: &[u8]) -> Result<Node, Fault> {
    let values = Cell::new(0);
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    let root = AnyNode(&values).deserialize(&mut parser);
    root.and_then(|root| parser.end().map(|()| root))
        .map_err(|cause| match cause.to_string() {
            _ if values.get() > MAX_VALUES => super::too_many(),
            text if text.starts_with("recursion limit") => super::too_deep(),
            text => Fault::Unreadable(format!("the body is not JSON: {text}")),
        })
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
