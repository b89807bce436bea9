//! Finds the plain values that a JSON Schema describes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value as Json;

use super::documents::Documents;
use super::{items, members};
use crate::starter::{Field, MAX_FIELDS, Place};

const TYPES: [&str; 7] = [
    "string", "integer", "number", "boolean", "array", "object", "null",
];

/// Every schema that a value may have to fit, through `$ref`, `allOf`, `oneOf` and `anyOf`.
pub struct Schema<'a> {
    documents: &'a Documents,
    parts: Vec<&'a Json>,
}

impl<'a> Schema<'a> {
    pub fn of(documents: &'a Documents, nodes: impl IntoIterator<Item = &'a Json>) -> Schema<'a> {
        let mut todo: Vec<_> = nodes.into_iter().collect();
        let mut seen = HashSet::new();
        let mut parts = Vec::new();
        while let Some(node) = todo.pop() {
            if seen.insert(std::ptr::from_ref(node)) {
                parts.push(node);
                todo.extend(documents.target(node));
                todo.extend(
                    ["allOf", "oneOf", "anyOf"]
                        .iter()
                        .flat_map(|key| items(&node[key])),
                );
            }
        }
        Schema { documents, parts }
    }

    /// The plain properties of an object, and then those of the objects right inside it.
    /// `absent` is the flag of a property that is not sent in this direction.
    pub fn body_fields(&self, absent: &str) -> Vec<Field> {
        let properties = self.properties(absent);
        let plain = properties
            .iter()
            .filter_map(|(name, schema)| schema.field(&[name], Place::Body, self.requires(name)));
        let mut fields: Vec<_> = plain.collect();
        for (outer, object) in &properties {
            if fields.len() >= MAX_FIELDS {
                break;
            }
            for (name, schema) in object.properties(absent) {
                let field = schema.field(&[outer, name], Place::Body, object.requires(name));
                fields.extend(field.map(|field| Field {
                    nullable: field.nullable || object.is_nullable(),
                    secret: field.secret || object.flag("writeOnly"),
                    ..field
                }));
            }
        }
        fields
    }

    /// Whether it, or its items, have a `type` that JSON Schema lacks.
    pub fn is_mistyped(&self) -> bool {
        let item = Schema::of(self.documents, self.all("items"));
        (self.types().chain(item.types())).any(|name| !TYPES.contains(&name))
    }

    /// The properties that [`Self::body_fields`] leaves out for that reason.
    pub fn mistyped_fields(&self, absent: &str) -> Vec<String> {
        let mut found = Vec::new();
        for (outer, object) in self.properties(absent) {
            found.extend(object.is_mistyped().then(|| outer.to_owned()));
            let inner = object.properties(absent).into_iter();
            let inner = inner.filter(|(_, schema)| schema.is_mistyped());
            found.extend(inner.map(|(name, _)| format!("{outer}.{name}")));
        }
        found
    }

    /// None unless it is one kind of scalar, or a list of one.
    pub fn field(&self, path: &[&str], place: Place, required: bool) -> Option<Field> {
        let ty = match self.only_type()? {
            "array" => {
                let item = Schema::of(self.documents, self.all("items"));
                format!("list<{}>", item.scalar().filter(|_| !item.is_nullable())?)
            }
            _ => self.scalar()?.to_owned(),
        };
        Some(Field {
            path: path.iter().map(|step| step.to_string()).collect(),
            place,
            ty,
            required,
            nullable: place == Place::Body && self.is_nullable(),
            secret: self.flag("writeOnly") || self.all("format").any(|it| it == "password"),
        })
    }

    fn properties(&self, absent: &str) -> Vec<(&'a str, Schema<'a>)> {
        let mut by_name: BTreeMap<&str, Vec<&Json>> = BTreeMap::new();
        for (name, node) in self.all("properties").flat_map(members) {
            by_name.entry(name).or_default().push(node);
        }
        let properties = by_name.into_iter();
        let properties = properties.map(|(name, nodes)| (name, Schema::of(self.documents, nodes)));
        properties
            .filter(|(_, schema)| !schema.flag(absent))
            .collect()
    }

    fn scalar(&self) -> Option<&'static str> {
        let is_content = self.all("format").any(|it| it == "binary" || it == "byte");
        match self.only_type()? {
            "string" if !is_content => Some("string"),
            "integer" => Some("int"),
            "number" => Some("double"),
            "boolean" => Some("bool"),
            _ => None,
        }
    }

    fn only_type(&self) -> Option<&'a str> {
        let mut types: BTreeSet<_> = self.types().filter(|name| *name != "null").collect();
        if self.all("properties").next().is_some() {
            types.insert("object");
        }
        if types.contains("number") {
            types.remove("integer");
        }
        types.pop_first().filter(|_| types.is_empty())
    }

    fn types(&self) -> impl Iterator<Item = &'a str> {
        let named = self.all("type").flat_map(|it| items(it).chain([it]));
        named.filter_map(|it| {
            if it.is_null() {
                Some("null")
            } else {
                it.as_str()
            }
        })
    }

    fn is_nullable(&self) -> bool {
        self.flag("nullable") || self.types().any(|name| name == "null")
    }

    fn requires(&self, name: &str) -> bool {
        self.all("required").flat_map(items).any(|it| it == name)
    }

    fn flag(&self, key: &str) -> bool {
        self.all(key).any(|it| it == true)
    }

    fn all(&self, key: &str) -> impl Iterator<Item = &'a Json> {
        self.parts.iter().filter_map(move |part| part.get(key))
    }
}
