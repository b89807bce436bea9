//! Booleans, numbers, durations, strings and bytes.

use std::str::Chars;

use nom::Parser;
use sessc_ir::types::Type;
use sessc_ir::value::{Nanos, Value};

use crate::diagnostic::Diagnostic;
use crate::expr::Kind;
use crate::expr::codes::BAD_LITERAL;
use crate::source::Span;
use crate::syntax::UNTERMINATED;
use crate::syntax::toolkit::{Expectation, Input, Parsed, expected, fail, keyword, token};

const DURATION: Expectation = Expectation::Described("a duration such as `5s`");

pub(super) fn literal(input: Input<'_>) -> Parsed<'_, (Span, Kind)> {
    let truth = |text, value| keyword(text).map(move |span| (Value::Bool(value), span));
    let mut any = (truth("true", true).or(truth("false", false)))
        .or(number)
        .or(quoted);
    let (rest, (value, span)) = any.parse(input)?;
    Ok((rest, (span, Kind::Literal(value))))
}

/// A literal such as `200ms`.
pub fn duration(input: Input<'_>) -> Parsed<'_, (Nanos, Span)> {
    match number(input) {
        Ok((rest, (Value::Duration(nanos), span))) => Ok((rest, (nanos, span))),
        Err(failure @ nom::Err::Failure(_)) => Err(failure),
        _ => expected(input, DURATION),
    }
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let digit_at = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    if !(digit_at(0) || text.starts_with('.') && digit_at(1)) {
        return 0;
    }
    let belongs = |at: &usize| match bytes[*at] {
        b'.' => digit_at(at + 1),
        b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E') && !text.starts_with("0x"),
        other => other.is_ascii_alphanumeric() || other == b'_',
    };
    (0..bytes.len()).take_while(belongs).count()
}

fn number(input: Input<'_>) -> Parsed<'_, (Value, Span)> {
    let (rest, (text, span)) = token(input, Expectation::Described("a number"), number_length)?;
    let unsigned = text.strip_suffix(['u', 'U']);
    let digits = unsigned.unwrap_or(text);
    let (digits, radix) = digits
        .strip_prefix("0x")
        .map_or((digits, 10), |hex| (hex, 16));
    let refuse = |message: &str| Diagnostic::new(BAD_LITERAL, span, message);
    let value = if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        let double = text.parse().ok().filter(|value: &f64| value.is_finite());
        let value = (double.map(Value::Double)).or_else(|| Value::from_text(text, &Type::Duration));
        value.ok_or_else(|| {
            refuse("this is neither a number nor a duration")
                .help("the units are `ns`, `us`, `ms`, `s`, `m`, `h` and `d`")
        })
    } else if unsigned.is_some() {
        let value = u64::from_str_radix(digits, radix).map(Value::Uint);
        value.map_err(|_| refuse("this number is too large for a `uint`"))
    } else {
        let value = i64::from_str_radix(digits, radix).map(Value::Int);
        value.map_err(|_| refuse("this number is too large for an `int`"))
    };
    value.map_or_else(fail, |value| Ok((rest, (value, span))))
}

/// The length of an opening quote with its prefix: `r` for raw, `b` for bytes.
fn opening_length(text: &str) -> usize {
    let after = text.strip_prefix(['b', 'B']).unwrap_or(text);
    let after = after.strip_prefix(['r', 'R']).unwrap_or(after);
    match after.starts_with(['"', '\'']) {
        true => text.len() - after.len() + 1,
        false => 0,
    }
}

fn quoted(input: Input<'_>) -> Parsed<'_, (Value, Span)> {
    let what = Expectation::Described("a string");
    let (inside, (opening, start)) = token(input, what, opening_length)?;
    let (is_bytes, is_raw) = (opening.contains(['b', 'B']), opening.contains(['r', 'R']));
    let mut characters = inside.fragment().chars();
    let taken = |rest: &Chars| opening.len() + inside.fragment().len() - rest.as_str().len();
    let mut bytes = Vec::new();
    loop {
        let at = start.start + taken(&characters) as u32;
        let unit = match characters.next() {
            None | Some('\n') => {
                return fail(Diagnostic::new(
                    UNTERMINATED,
                    start,
                    "this string is never closed",
                ));
            }
            Some(c) if opening.ends_with(c) => break,
            Some('\\') if !is_raw => escape(&mut characters),
            Some(c) => Some(Unit::Character(c)),
        };
        let character = match unit {
            Some(Unit::Byte(byte)) if is_bytes => {
                bytes.push(byte);
                continue;
            }
            Some(Unit::Byte(byte)) => char::from(byte),
            Some(Unit::Character(character)) => character,
            None => {
                let span = Span {
                    start: at,
                    end: at + 1,
                    ..start
                };
                let error = Diagnostic::new(BAD_LITERAL, span, "this is not an escape");
                return fail(
                    error.help(r#"write `\\` for a backslash, or a raw string: `r"\d+"`"#),
                );
            }
        };
        bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
    }
    let (rest, (_, span)) = token(input, what, |_| taken(&characters))?;
    let value = match is_bytes {
        true => Value::Bytes(bytes.into()),
        false => Value::String(String::from_utf8_lossy(&bytes).into()),
    };
    Ok((rest, (value, span)))
}

enum Unit {
    Character(char),
    /// In a string, the code point of this number.
    Byte(u8),
}

/// Reads what follows a backslash.
fn escape(characters: &mut Chars) -> Option<Unit> {
    let letter = characters.next()?;
    let mut digits = |first, count, radix| {
        (0..count).try_fold(first, |value: u32, _| {
            Some(value * radix + characters.next()?.to_digit(radix)?)
        })
    };
    Some(match letter {
        'x' | 'X' => Unit::Byte(digits(0, 2, 16)? as u8),
        '0'..='3' => Unit::Byte(digits(letter.to_digit(8)?, 2, 8)? as u8),
        'u' => Unit::Character(char::from_u32(digits(0, 4, 16)?)?),
        'U' => Unit::Character(char::from_u32(digits(0, 8, 16)?)?),
        '\\' | '"' | '\'' | '`' | '?' => Unit::Character(letter),
        // The control characters 7 to 13, in order.
        _ => Unit::Byte(7 + "abtnvfr".find(letter)? as u8),
    })
}
