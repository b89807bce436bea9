//! What to put in the places that a mapping reads, so that it gives a wanted value.
//!
//! Not every value has such an origin: no integer times 100 is 7. A proxy finds those by reading
//! back what it wrote.

use sessc_ir::expr::{Expr, Function, Operator, Relation};
use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_ir::wire::{Input, Mapping, Read, Shape, Source, Write};

use crate::expr::constant;

pub fn of_value(mapping: &Mapping, wanted: Expr) -> Vec<Write> {
    solve(&mapping.value, wanted, &mapping.inputs)
}

pub fn of_condition(condition: &Mapping) -> Vec<Write> {
    let inputs = &condition.inputs;
    match &condition.value {
        Expr::Input(_) => of_value(condition, Expr::Const(Value::Bool(true))),
        Expr::Compare(Relation::Equal, a, b) => match (value_of(a), value_of(b)) {
            (None, Some(value)) => solve(a, Expr::Const(value), inputs),
            (Some(value), None) => solve(b, Expr::Const(value), inputs),
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// Whether a condition is true of a message that has none of what it reads.
pub fn holds_of_nothing(condition: &Mapping) -> bool {
    let mut value = condition.value.clone();
    value.rewrite(&mut |part| {
        if let Expr::Input(index) = part {
            let absent = type_of(&condition.inputs[*index as usize]).map(|ty| Value::zero(&ty));
            *part = Expr::Const(absent.unwrap_or_default());
        }
    });
    value_of(&value) == Some(Value::Bool(true))
}

pub fn is_presence(place: &Input) -> bool {
    matches!(
        place.source,
        Source::Protobuf(Read {
            shape: Shape::Presence,
            ..
        }) | Source::Thrift(Read {
            shape: Shape::Presence,
            ..
        }) | Source::Document(Read {
            shape: Shape::Presence,
            ..
        }) | Source::Header(_, Shape::Presence)
            | Source::Query(_, Shape::Presence)
    )
}

fn solve(read: &Expr, wanted: Expr, inputs: &[Input]) -> Vec<Write> {
    let is_bytes = |read: &Expr| matches!(read, Expr::Input(index) if type_of(&inputs[*index as usize]) == Some(Type::Bytes));
    match read {
        Expr::Input(index) => vec![Write {
            place: inputs[*index as usize].clone(),
            value: wanted,
        }],
        Expr::Record(fields) => ((0..).zip(fields))
            .flat_map(|(i, field)| solve(field, Expr::Field(wanted.clone().into(), i), inputs))
            .collect(),
        Expr::Call(function, operands) => match (function, operands.as_slice()) {
            (Function::ToBytes, [text]) => {
                solve(text, Expr::Call(Function::ToString, vec![wanted]), inputs)
            }
            (Function::ToString, [bytes]) if is_bytes(bytes) => {
                solve(bytes, Expr::Call(Function::ToBytes, vec![wanted]), inputs)
            }
            // Writing converts a scalar to the type of its place.
            (
                Function::ToString
                | Function::ToInt
                | Function::ToUint
                | Function::ToDouble
                | Function::ToBool
                | Function::ToDuration
                | Function::ToTimestamp,
                [place @ Expr::Input(_)],
            ) => solve(place, wanted, inputs),
            _ => Vec::new(),
        },
        // A default.
        Expr::If(_, a, b) if value_of(b).is_some() => solve(a, wanted, inputs),
        Expr::If(_, a, b) if value_of(a).is_some() => solve(b, wanted, inputs),
        Expr::Arithmetic(operator, a, b) => {
            let commutes = matches!(operator, Operator::Add | Operator::Multiply);
            let (inner, number) = match (value_of(a), value_of(b)) {
                (None, Some(number)) => (a, number),
                (Some(number), None) if commutes => (b, number),
                _ => return Vec::new(),
            };
            let opposite = match (operator, &number) {
                (_, Value::String(_) | Value::Bytes(_) | Value::List(_) | Value::Timestamp(_))
                | (Operator::Remainder, _) => return Vec::new(),
                (Operator::Add, _) => Operator::Subtract,
                (Operator::Subtract, _) => Operator::Add,
                (Operator::Multiply, _) => Operator::Divide,
                (Operator::Divide, _) => Operator::Multiply,
            };
            let undone = Expr::Arithmetic(opposite, wanted.into(), Expr::Const(number).into());
            solve(inner, undone, inputs)
        }
        _ => Vec::new(),
    }
}

fn value_of(expr: &Expr) -> Option<Value> {
    constant(expr)?.ok()
}

/// The type of a place that holds a scalar, or of one whose items are only counted.
fn type_of(place: &Input) -> Option<Type> {
    fn of<Step>(shape: &Shape<Step>) -> Option<Type> {
        match shape {
            Shape::Presence => Some(Type::Bool),
            Shape::Scalar(ty) => Some(ty.clone()),
            Shape::Text | Shape::Dynamic(_) => Some(Type::String),
            Shape::List(_) => Some(Type::List(Type::Dynamic.into())),
            Shape::Map(..) => Some(Type::Dynamic),
            Shape::Record(_) => None,
        }
    }
    match &place.source {
        Source::Protobuf(read) => of(&read.shape),
        Source::Thrift(read) => of(&read.shape),
        Source::Document(Read { shape, .. })
        | Source::Header(_, shape)
        | Source::Query(_, shape)
        | Source::Capture(_, shape) => of(shape),
        _ => None,
    }
}
