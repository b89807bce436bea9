//! `+ - * / %`. Integers fail on overflow, and division rounds towards zero.

use super::work::Work;
use super::{EvalError, MISTYPED, OVERFLOW, Operator, Outcome};
use crate::value::Value;

pub(super) fn apply(operator: Operator, a: &Value, b: &Value, work: &Work) -> Outcome {
    use Operator::{Add, Divide, Multiply, Subtract};
    let whole = |a: i128, b: i128| integers(operator, a, b);
    let result = match (operator, a, b) {
        (_, Value::Unknown, _) | (_, _, Value::Unknown) => return Err(EvalError::Unknown),
        (Operator::Remainder, Value::Int(i64::MIN), Value::Int(-1)) => None,
        (_, Value::Int(a), Value::Int(b)) => {
            (whole((*a).into(), (*b).into())?.try_into().ok()).map(Value::Int)
        }
        (_, Value::Uint(a), Value::Uint(b)) => {
            (whole((*a).into(), (*b).into())?.try_into().ok()).map(Value::Uint)
        }
        (Add, Value::Double(a), Value::Double(b)) => Some(Value::Double(a + b)),
        (Subtract, Value::Double(a), Value::Double(b)) => Some(Value::Double(a - b)),
        (Multiply, Value::Double(a), Value::Double(b)) => Some(Value::Double(a * b)),
        (Divide, Value::Double(a), Value::Double(b)) => Some(Value::Double(a / b)),
        (Add | Subtract, Value::Duration(a), Value::Duration(b))
        | (Subtract, Value::Timestamp(a), Value::Timestamp(b)) => {
            Value::duration(whole(a.get(), b.get())?)
        }
        (Add | Subtract, Value::Timestamp(a), Value::Duration(b))
        | (Add, Value::Duration(a), Value::Timestamp(b)) => {
            Value::timestamp(whole(a.get(), b.get())?)
        }
        (Multiply | Divide, Value::Duration(span), Value::Int(factor))
        | (Multiply, Value::Int(factor), Value::Duration(span)) => {
            Value::duration(whole(span.get(), (*factor).into())?)
        }
        (Multiply, Value::Duration(span), Value::Double(factor))
        | (Multiply, Value::Double(factor), Value::Duration(span)) => {
            let nanos = (span.get() as f64 * factor).round();
            Value::duration(nanos as i128).filter(|_| nanos.is_finite())
        }
        (Add, Value::String(a), Value::String(b)) => {
            work.build_bytes(a.len() + b.len())?;
            Some(Value::String([&**a, b].concat().into()))
        }
        (Add, Value::Bytes(a), Value::Bytes(b)) => {
            work.build_bytes(a.len() + b.len())?;
            Some(Value::Bytes([&**a, b].concat().into()))
        }
        (Add, Value::List(a), Value::List(b)) => {
            work.build_items(a.len() + b.len())?;
            Some([a.as_slice(), b].concat().into())
        }
        _ => return Err(MISTYPED),
    };
    result.ok_or(OVERFLOW)
}

fn integers(operator: Operator, a: i128, b: i128) -> Outcome<i128> {
    let result = match operator {
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide | Operator::Remainder if b == 0 => {
            return Err(EvalError::Failed("division by zero"));
        }
        Operator::Divide => a.checked_div(b),
        Operator::Remainder => a.checked_rem(b),
    };
    result.ok_or(OVERFLOW)
}

pub(super) fn negate(value: &Value) -> Outcome {
    match value {
        Value::Int(value) => value.checked_neg().map(Value::Int).ok_or(OVERFLOW),
        Value::Double(value) => Ok(Value::Double(-value)),
        Value::Duration(span) => Value::duration(-span.get()).ok_or(OVERFLOW),
        _ => Err(MISTYPED),
    }
}
