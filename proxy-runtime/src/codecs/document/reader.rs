//! Takes typed values out of a document's tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;
use sessc_ir::json::{self, Origin};
use sessc_ir::types::Type;
use sessc_ir::value::{Key, Value};
use sessc_ir::wire::{Read, Shape};
use smallvec::SmallVec;

use super::{Members, Node};
use crate::sessions::Fault;

const REPEATED: &str = "is given more than once, and servers differ on which one counts";
const OTHER_CASE: &str = "is given in another letter case, which only some servers accept";

/// Gives [`Value::Unknown`] for a part that it cannot read, and remembers the first reason.
pub struct Reader {
    /// Go's and .NET's parsers ignore the case of names, so a request must not depend on it.
    minds_case: bool,
    problem: Option<String>,
}

/// What a name leads to.
enum Found<'a> {
    /// All the elements of that name, which may be none.
    Elements(SmallVec<[&'a Node; 2]>),
    Member(&'a Node),
    Problem(&'static str),
}

pub fn absent(shape: &Shape<String>) -> Value {
    match shape {
        Shape::Presence => Value::Bool(false),
        Shape::Scalar(ty) => Value::zero(ty),
        Shape::Text | Shape::Dynamic(_) => Value::zero(&Type::String),
        Shape::List(_) => Value::List(Arc::default()),
        Shape::Map(..) => Value::Map(Arc::default()),
        Shape::Record(reads) => Value::Record(reads.iter().map(|r| absent(&r.shape)).collect()),
    }
}

impl Reader {
    pub fn new(is_request: bool) -> Reader {
        Reader {
            minds_case: is_request,
            problem: None,
        }
    }

    pub fn into_fault(self) -> Option<Fault> {
        self.problem.map(Fault::Invalid)
    }

    pub fn follow(&mut self, node: &Node, path: &[String], shape: &Shape<String>) -> Value {
        let Some((name, rest)) = path.split_first() else {
            return self.value(node, shape);
        };
        let asks_presence = matches!(shape, Shape::Presence);
        match self.find(node, name) {
            Found::Member(member) => self.follow(member, rest, shape),
            Found::Elements(all) => match (all.as_slice(), rest, shape) {
                ([], ..) => absent(shape),
                ([one], [], Shape::List(item)) => match indexed(one) {
                    Some(items) => self.list(items, item),
                    None => self.list([*one], item),
                },
                ([one], ..) => self.follow(one, rest, shape),
                (_, [], Shape::Presence) => Value::Bool(true),
                (_, [], Shape::List(item)) => self.list(all, item),
                (_, [], Shape::Dynamic(_)) => self.list(all, shape),
                _ => self.fail(REPEATED),
            },
            Found::Problem(_) if asks_presence && members(node).is_none() => Value::Bool(false),
            Found::Problem(problem) => self.fail(problem),
        }
    }

    /// The values of one header, or what one name in a pattern matched.
    pub fn texts<'t>(
        &mut self,
        texts: impl IntoIterator<Item = &'t [u8]>,
        shape: &Shape<String>,
    ) -> Value {
        let mut texts = texts.into_iter();
        if let Shape::List(item) = shape {
            return texts.map(|t| self.text(t, item)).collect::<Vec<_>>().into();
        }
        match (texts.next(), texts.next(), shape) {
            (None, ..) => absent(shape),
            (Some(text), None, _) | (Some(text), _, Shape::Presence) => self.text(text, shape),
            _ => self.fail(REPEATED),
        }
    }

    fn find<'a>(&self, node: &'a Node, name: &str) -> Found<'a> {
        let Some(members) = members(node) else {
            return Found::Problem("is inside something that is not an object");
        };
        if (members.iter()).any(|(other, _)| self.is_other_case(other, name)) {
            return Found::Problem(OTHER_CASE);
        }
        let named = members.iter().filter(|(other, _)| other == name);
        let named: SmallVec<[&Node; 2]> = named.map(|(_, member)| member).collect();
        match (node, named.as_slice()) {
            (Node::Object(_), [member]) => Found::Member(member),
            (Node::Object(_), [_, _, ..]) => Found::Problem(REPEATED),
            _ => Found::Elements(named),
        }
    }

    fn is_other_case(&self, sent: &str, name: &str) -> bool {
        // Go also folds the long s and the Kelvin sign.
        let fold = |c: char| match c {
            'ſ' => 's',
            '\u{212a}' => 'k',
            c => c.to_ascii_lowercase(),
        };
        self.minds_case && sent != name && sent.chars().map(fold).eq(name.chars().map(fold))
    }

    fn value(&mut self, node: &Node, shape: &Shape<String>) -> Value {
        match (node, shape) {
            (_, Shape::Presence) => Value::Bool(!matches!(node, Node::Atom(Json::Null))),
            (_, Shape::Scalar(Type::Opaque(_))) => Value::Unknown,
            (_, Shape::Dynamic(names)) => self.dynamic(node, names),
            (Node::List(items), Shape::List(item)) => self.list(items, item),
            (Node::Object(members) | Node::Element { members, .. }, Shape::Map(key, value)) => {
                self.map(members, key, value)
            }
            (Node::Object(_) | Node::Element { .. }, Shape::Record(reads)) => {
                Value::Record((reads.iter().map(|r| self.field(node, r))).collect())
            }
            (
                Node::Element {
                    text: Some(text), ..
                },
                _,
            ) => self.text(text, shape),
            (Node::String(text), Shape::Text | Shape::Scalar(Type::String)) => text.as_str().into(),
            (Node::String(text), Shape::Scalar(ty)) => self.json(&text.as_str().into(), ty),
            (Node::Atom(Json::Null), _) => self.fail("is null"),
            // A fraction, or an integer past 64 bits, has been rounded and could be another's key.
            (Node::Atom(atom), Shape::Text) if !atom.is_f64() => atom.to_string().as_str().into(),
            (Node::Atom(atom), Shape::Scalar(ty)) => self.json(atom, ty),
            (_, Shape::Scalar(ty)) => self.fail(&format!("does not fit `{ty}`")),
            (_, Shape::Text) => self.fail("is neither a string nor an integer"),
            (_, Shape::List(_)) => self.fail("is not a list"),
            (_, Shape::Map(..) | Shape::Record(_)) => self.fail("is not an object"),
        }
    }

    fn field(&mut self, record: &Node, read: &Read<String>) -> Value {
        let had_problem = self.problem.is_some();
        let value = self.follow(record, &read.path, &read.shape);
        if let Some(problem) = self.problem.as_mut().filter(|_| !had_problem) {
            *problem = format!("has a field `{}` that {problem}", read.path.join("."));
        }
        value
    }

    fn json(&mut self, atom: &Json, ty: &Type) -> Value {
        json::read(atom, ty, Origin::Body).unwrap_or_else(|error| self.fail(&error.problem))
    }

    fn text(&mut self, bytes: &[u8], shape: &Shape<String>) -> Value {
        match (str::from_utf8(bytes), shape) {
            (_, Shape::Presence) => Value::Bool(true),
            (Err(_), _) => self.fail("is not UTF-8"),
            (Ok(text), Shape::Text | Shape::Dynamic(_) | Shape::Scalar(Type::String)) => {
                text.into()
            }
            (Ok(text), Shape::Scalar(ty)) => from_text(text.trim(), ty)
                .unwrap_or_else(|| self.fail(&format!("does not fit `{ty}`"))),
            (Ok(_), _) => self.fail("is plain text"),
        }
    }

    fn list<'a>(
        &mut self,
        items: impl IntoIterator<Item = &'a Node>,
        item: &Shape<String>,
    ) -> Value {
        let items = items.into_iter().map(|node| self.value(node, item));
        items.collect::<Vec<_>>().into()
    }

    fn map(&mut self, members: &Members, key: &Type, value: &Shape<String>) -> Value {
        let mut entries = BTreeMap::new();
        for (name, member) in members {
            let Some(name) = from_text(name, key).and_then(|name| name.as_key()) else {
                return self.fail(&format!("has a key that does not fit `{key}`"));
            };
            if entries.insert(name, self.value(member, value)).is_some() {
                return self.fail(&format!("has a key that {REPEATED}"));
            }
        }
        Value::Map(Arc::new(entries))
    }

    fn dynamic(&mut self, node: &Node, names: &[String]) -> Value {
        let list = |reader: &mut Reader, items: Vec<&Node>| -> Value {
            let items = items.into_iter().map(|item| reader.dynamic(item, names));
            items.collect::<Vec<_>>().into()
        };
        match node {
            Node::Atom(atom) => self.json(atom, &Type::Dynamic),
            Node::String(text) => text.as_str().into(),
            Node::List(items) => list(self, items.iter().collect()),
            // An element with both text and attributes is its text, unless those are asked for.
            Node::Element {
                text: Some(text),
                members,
            } if !members.iter().any(|(name, _)| names.contains(name)) => {
                self.text(text, &Shape::Text)
            }
            _ if let Some(items) = indexed(node) => list(self, items),
            Node::Object(members) | Node::Element { members, .. } => {
                let mut named: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
                for (name, member) in members {
                    named.entry(name).or_default().push(member);
                }
                let mut entries = BTreeMap::new();
                for (name, all) in named {
                    let value = match (all.as_slice(), node) {
                        ([one], _) => self.dynamic(one, names),
                        (_, Node::Object(_)) => self.fail(&format!("has a key that {REPEATED}")),
                        _ => list(self, all),
                    };
                    entries.entry(Key::String(name.into())).or_insert(value);
                    if let Some(read) = names.iter().find(|read| self.is_other_case(name, read)) {
                        let unknown = self.fail(&format!("has a field `{read}` that {OTHER_CASE}"));
                        entries.insert(Key::String(read.as_str().into()), unknown);
                    }
                }
                Value::Map(Arc::new(entries))
            }
        }
    }

    fn fail(&mut self, problem: &str) -> Value {
        self.problem.get_or_insert_with(|| problem.into());
        Value::Unknown
    }
}

fn members(node: &Node) -> Option<&Members> {
    match node {
        Node::Object(members) | Node::Element { members, .. } => Some(members),
        _ => None,
    }
}

/// The items of a form's `a[0]`, `a[1]`…, in the order of their numbers.
fn indexed(node: &Node) -> Option<Vec<&Node>> {
    let Node::Element { members, .. } = node else {
        return None;
    };
    let numbered = members
        .iter()
        .map(|(name, item)| Some((name.parse().ok()?, item)));
    let numbered: BTreeMap<u64, &Node> = numbered.collect::<Option<_>>()?;
    (!members.is_empty() && numbered.len() == members.len())
        .then(|| numbered.into_values().collect())
}

/// Python writes `True` into a form, and XML Schema allows `1`.
fn from_text(text: &str, ty: &Type) -> Option<Value> {
    match (ty, text) {
        (Type::Bool, "1" | "True" | "TRUE") => Some(Value::Bool(true)),
        (Type::Bool, "0" | "False" | "FALSE") => Some(Value::Bool(false)),
        _ => Value::from_text(text, ty),
    }
}
