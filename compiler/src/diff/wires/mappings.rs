//! Whether two mappings read the same bytes in the same way. Names that stay off the wire may differ.

use sessc_ir::expr::Expr;
use sessc_ir::types::Type;
use sessc_ir::wire::{
    Mapping, ProtoField, ProtoKind, Read, Shape, Source, ThriftField, ThriftKind,
};

/// A mapping, with the names of what its path or line captures, in order.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub mapping: &'a Mapping,
    pub captures: &'a [Option<&'a str>],
}

/// One step of a path into a body.
trait Step {
    fn name(&self) -> &str;
    /// Whether `self` reads what `given` wrote. `by_number` if an enum is read as an integer.
    fn reads(&self, given: &Self, by_number: bool) -> bool;
    fn is_required(&self) -> bool {
        false
    }
}

impl Step for String {
    fn name(&self) -> &str {
        self
    }

    fn reads(&self, given: &Self, _: bool) -> bool {
        self == given
    }
}

fn knows_all(known: &[(i32, String)], given: &[(i32, String)], by_number: bool) -> bool {
    let is_known = |value: &(i32, String)| match by_number {
        true => known.iter().any(|it| it.0 == value.0),
        false => known.contains(value),
    };
    given.iter().all(is_known)
}

impl Step for ProtoField {
    fn name(&self) -> &str {
        &self.name
    }

    fn reads(&self, given: &Self, by_number: bool) -> bool {
        let has_its_kind = match (&self.kind, &given.kind) {
            (ProtoKind::Enum { values, closed }, ProtoKind::Enum { values: sent, .. }) => {
                (by_number && !closed) || knows_all(values, sent, by_number)
            }
            (ProtoKind::Entry(own), ProtoKind::Entry(sent)) => {
                (own.iter().zip(&**sent)).all(|(own, sent)| own.reads(sent, by_number))
            }
            (own, sent) => own == sent,
        };
        has_its_kind
            && (self.number, self.repeated) == (given.number, given.repeated)
            && (self.tracks_presence, &self.default) == (given.tracks_presence, &given.default)
            && (given.required || !self.required)
            && (self.rivals.is_empty() || !given.rivals.is_empty())
    }

    fn is_required(&self) -> bool {
        self.required
    }
}

pub fn thrift_reads(own: &ThriftKind, given: &ThriftKind, by_number: bool) -> bool {
    match (own, given) {
        (ThriftKind::Enum(own), ThriftKind::Enum(sent)) => knows_all(own, sent, by_number),
        _ => own == given,
    }
}

impl Step for ThriftField {
    fn name(&self) -> &str {
        &self.name
    }

    fn reads(&self, given: &Self, by_number: bool) -> bool {
        thrift_reads(&self.kind, &given.kind, by_number)
            && (self.id, &self.default) == (given.id, &given.default)
            && (given.required || !self.required)
    }

    fn is_required(&self) -> bool {
        self.required
    }
}

/// The fields of a payload's record are matched `by_name`, and an expression counts them.
fn read_alike<S: Step>(own: &Read<S>, given: &Read<S>, by_name: bool) -> bool {
    let mut leaf = &own.shape;
    while let Shape::List(item) | Shape::Map(_, item) = leaf {
        leaf = item;
    }
    let by_number = matches!(leaf, Shape::Scalar(Type::Int) | Shape::Presence);
    own.path.len() == given.path.len()
        && (own.path.iter().zip(&given.path)).all(|(own, given)| own.reads(given, by_number))
        && shape_alike(&own.shape, &given.shape, by_name)
}

fn shape_alike<S: Step>(own: &Shape<S>, given: &Shape<S>, by_name: bool) -> bool {
    match (own, given) {
        (Shape::Presence, Shape::Presence) | (Shape::Text, Shape::Text) => true,
        (Shape::Scalar(own), Shape::Scalar(given)) => own == given,
        (Shape::Dynamic(own), Shape::Dynamic(given)) => own == given,
        (Shape::List(own), Shape::List(given)) => shape_alike(own, given, by_name),
        (Shape::Map(key, own), Shape::Map(other, given)) => {
            key == other && shape_alike(own, given, by_name)
        }
        (Shape::Record(own), Shape::Record(given)) if by_name => own.iter().all(|own| {
            let is_namesake =
                |it: &&Read<S>| it.path.iter().map(S::name).eq(own.path.iter().map(S::name));
            match given.iter().find(is_namesake) {
                Some(given) => read_alike(own, given, by_name),
                None => !own.path.iter().any(S::is_required),
            }
        }),
        (Shape::Record(own), Shape::Record(given)) => {
            own.len() == given.len()
                && (own.iter().zip(given)).all(|(own, given)| read_alike(own, given, by_name))
        }
        _ => false,
    }
}

impl Placed<'_> {
    /// Whether this reads from a message what `given` reads from it.
    pub fn reads_as(self, given: Placed<'_>) -> bool {
        let by_name = self.mapping.value == Expr::Input(0);
        let place = |it: Placed, name: &str| it.captures.iter().position(|it| *it == Some(name));
        let mut inputs = self.mapping.inputs.iter().zip(&given.mapping.inputs);
        self.mapping.value == given.mapping.value
            && inputs.all(|(own, sent)| match (&own.source, &sent.source) {
                (Source::Protobuf(own), Source::Protobuf(sent)) => read_alike(own, sent, by_name),
                (Source::Thrift(own), Source::Thrift(sent)) => read_alike(own, sent, by_name),
                (Source::Document(own), Source::Document(sent)) => read_alike(own, sent, by_name),
                (Source::Capture(name, shape), Source::Capture(other, sent)) => {
                    shape == sent && place(self, name) == place(given, other)
                }
                (own, sent) => own == sent,
            })
    }
}

/// Whether a message cannot be parsed without what this reads.
pub fn is_required(mapping: &Mapping) -> bool {
    mapping.inputs.iter().any(|input| match &input.source {
        Source::Protobuf(read) => read.path.last().is_some_and(Step::is_required),
        Source::Thrift(read) => read.path.last().is_some_and(Step::is_required),
        _ => false,
    })
}
