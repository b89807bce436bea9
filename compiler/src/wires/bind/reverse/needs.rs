//! Checks that a message gets every value without which its receiver cannot take it.

use prost_reflect::{Kind, MessageDescriptor};
use sessc_ir::wire::{Endpoint, Read, Segment, Shape, Source, Writing};

use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::wires::codes::NO_SOURCE;
use crate::wires::mappings::Body;
use crate::wires::{patterns, thrift};

pub fn check(
    writing: &Writing,
    endpoint: Option<&Endpoint>,
    body: &Body,
    span: Span,
) -> Result<(), Diagnostic> {
    let sources = || writing.writes.iter().map(|write| &write.place.source);
    let lacks = |place: String, why: &str| {
        let error = Diagnostic::new(NO_SOURCE, span, format!("nothing gives `{place}`, {why}"));
        Err(error.help(format!(
            "map a field to it, or add `write {{ {place} = … }}`"
        )))
    };
    let (root, captures) = match (endpoint, &writing.pattern) {
        _ if sources().any(|source| matches!(source, Source::Path | Source::Line)) => {
            ("", Vec::new())
        }
        (Some(Endpoint::Http { path, .. }), _) => {
            if (path.iter()).any(|segment| matches!(segment, Segment::One { name: None, .. })) {
                let error = Diagnostic::new(NO_SOURCE, span, "nothing gives the `*` in the path");
                return Err(error.help("name it, as `{id}`, and add `write { path.id = … }`"));
            }
            ("path", patterns::path_names(path))
        }
        (_, Some(pattern)) => ("line", patterns::line_names(pattern)),
        _ => ("", Vec::new()),
    };
    for name in captures {
        if !sources().any(|source| matches!(source, Source::Capture(other, _) if *other == name)) {
            return lacks(format!("{root}.{name}"), "which the pattern has");
        }
    }
    let mut written = Vec::new();
    for source in sources() {
        match source {
            Source::Protobuf(read) => leaves(read, &|field| &field.name, &[], &mut written),
            Source::Thrift(read) => leaves(read, &|field| &field.name, &[], &mut written),
            _ => {}
        }
    }
    let written: Vec<&[&str]> = written.iter().map(Vec::as_slice).collect();
    let missing = match body {
        Body::Protobuf(message) => missing(message, &written),
        Body::Thrift(part) => {
            let inside = written.iter().filter_map(|path| path.get(part.depth()..));
            missing(part, &inside.collect::<Vec<_>>())
        }
        _ => None,
    };
    missing.map_or(Ok(()), |path| {
        lacks(format!("body{path}"), "which is `required`")
    })
}

/// The paths of the fields that `read` fills. A collection stands for each of its items.
fn leaves<'a, Step>(
    read: &'a Read<Step>,
    name: &impl Fn(&'a Step) -> &'a String,
    outer: &[&'a str],
    found: &mut Vec<Vec<&'a str>>,
) {
    let own = read.path.iter().map(|step| name(step).as_str());
    let path: Vec<&str> = outer.iter().copied().chain(own).collect();
    let mut shape = &read.shape;
    while let Shape::List(item) | Shape::Map(_, item) = shape {
        shape = item;
    }
    if let Shape::Record(reads) = shape {
        reads
            .iter()
            .for_each(|read| leaves(read, name, &path, found));
    }
    found.push(path);
}

/// A message or a struct.
trait Schema: Sized {
    /// Each field's name, whether it needs a value, and the schema of what it holds.
    fn fields(&self) -> Vec<(String, bool, Option<Self>)>;
}

impl Schema for MessageDescriptor {
    fn fields(&self) -> Vec<(String, bool, Option<Self>)> {
        let fields = self.fields().map(|field| {
            let inner = match field.kind() {
                Kind::Message(entry) if field.is_map() => entry.map_entry_value_field().kind(),
                kind => kind,
            };
            (
                field.name().into(),
                field.is_required(),
                inner.as_message().cloned(),
            )
        });
        fields.collect()
    }
}

impl Schema for thrift::Part {
    fn fields(&self) -> Vec<(String, bool, Option<Self>)> {
        let members = self.members_of_items().into_iter();
        members
            .map(|(name, required, part)| (name, required, Some(part)))
            .collect()
    }
}

/// As `.order.currency`. A part that is not written at all needs nothing inside it.
fn missing(schema: &impl Schema, written: &[&[&str]]) -> Option<String> {
    schema
        .fields()
        .into_iter()
        .find_map(|(name, required, inner)| {
            let inside = written
                .iter()
                .filter_map(|path| path.strip_prefix(&[name.as_str()]));
            let rest = match inside.collect::<Vec<_>>() {
                inside if inside.is_empty() => required.then(String::new)?,
                inside => missing(&inner?, &inside)?,
            };
            Some(format!(".{name}{rest}"))
        })
}
