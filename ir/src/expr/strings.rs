//! The methods of strings. Positions count code points.

use super::work::Work;
use super::{EvalError, Function, MISTYPED, Outcome};
use crate::value::Value;

const OUTSIDE: EvalError = EvalError::Failed("a position is outside its string");

pub(super) fn call(function: Function, text: &str, arguments: &[&Value], work: &Work) -> Outcome {
    let build = |text: &str| work.build_bytes(text.len()).map(|()| Value::from(text));
    let position = |found: Option<usize>| {
        let before = found.and_then(|offset| text.get(..offset));
        Value::Int(before.map_or(-1, |before| before.chars().count() as i64))
    };
    match (function, arguments) {
        (Function::Contains, [Value::String(part)]) => Ok(Value::Bool(text.contains(&**part))),
        (Function::StartsWith, [Value::String(part)]) => Ok(Value::Bool(text.starts_with(&**part))),
        (Function::EndsWith, [Value::String(part)]) => Ok(Value::Bool(text.ends_with(&**part))),
        (Function::IndexOf, [Value::String(part)]) => Ok(position(text.find(&**part))),
        (Function::LastIndexOf, [Value::String(part)]) => Ok(position(text.rfind(&**part))),
        (Function::IndexOf, [Value::String(part), Value::Int(from)]) => {
            let (before, rest) = split_at(text, *from)?;
            Ok(position(
                rest.find(&**part).map(|offset| before.len() + offset),
            ))
        }
        (Function::LastIndexOf, [Value::String(part), Value::Int(last)]) => {
            let end = split_at(text, *last)?.0.len() + part.len();
            let (searched, _) = text.split_at(text.floor_char_boundary(end));
            Ok(position(searched.rfind(&**part)))
        }
        (Function::LowerAscii, []) => build(&text.to_ascii_lowercase()),
        (Function::UpperAscii, []) => build(&text.to_ascii_uppercase()),
        (Function::Trim, []) => build(text.trim()),
        (Function::Substring, [Value::Int(start)]) => build(split_at(text, *start)?.1),
        (Function::Substring, [Value::Int(start), Value::Int(end)]) => {
            build(split_at(split_at(text, *end)?.0, *start)?.1)
        }
        (Function::CharAt, [Value::Int(at)]) => {
            let letter = split_at(text, *at)?.1.chars().next();
            build(&String::from_iter(letter))
        }
        (Function::Replace, [Value::String(old), Value::String(new)]) => {
            replace(text, old, new, usize::MAX, work)
        }
        (Function::Replace, [Value::String(old), Value::String(new), Value::Int(most)]) => {
            replace(text, old, new, count(*most), work)
        }
        (Function::Split, [Value::String(separator)]) => split(text, separator, usize::MAX, work),
        (Function::Split, [Value::String(separator), Value::Int(most)]) => {
            split(text, separator, count(*most), work)
        }
        _ => Err(MISTYPED),
    }
}

/// A negative count sets no limit.
fn count(most: i64) -> usize {
    most.try_into().unwrap_or(usize::MAX)
}

fn split_at(text: &str, position: i64) -> Outcome<(&str, &str)> {
    let position = usize::try_from(position).map_err(|_| OUTSIDE)?;
    let mut offsets = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    Ok(text.split_at(offsets.nth(position).ok_or(OUTSIDE)?))
}

fn replace(text: &str, old: &str, new: &str, most: usize, work: &Work) -> Outcome {
    let added = text
        .matches(old)
        .take(most)
        .count()
        .saturating_mul(new.len());
    work.build_bytes(added.saturating_add(text.len()))?;
    Ok(Value::String(text.replacen(old, new, most).into()))
}

fn split(text: &str, separator: &str, most: usize, work: &Work) -> Outcome {
    work.build_bytes(text.len())?;
    let build = |part: &str| work.build_items(1).map(|()| Value::from(part));
    if !separator.is_empty() {
        let parts = text.splitn(most, separator).map(build);
        return Ok(parts.collect::<Outcome<Vec<_>>>()?.into());
    }
    let (mut parts, mut rest) = (Vec::new(), text);
    while !rest.is_empty() && parts.len() < most {
        let is_last = parts.len() + 1 == most;
        let (part, after) = if is_last {
            (rest, "")
        } else {
            split_at(rest, 1)?
        };
        parts.push(build(part)?);
        rest = after;
    }
    Ok(parts.into())
}

pub(super) fn join(items: &[Value], separator: &str, work: &Work) -> Outcome {
    let parts = items.iter().map(|item| match item {
        Value::String(part) => {
            work.spend(1)?;
            work.build_bytes(part.len() + separator.len())?;
            Ok(&**part)
        }
        Value::Unknown => Err(EvalError::Unknown),
        _ => Err(MISTYPED),
    });
    let parts: Vec<&str> = parts.collect::<Outcome<_>>()?;
    Ok(Value::String(parts.join(separator).into()))
}
