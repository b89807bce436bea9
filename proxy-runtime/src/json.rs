//! JSON that is valid, and that `serde_json` refuses because Rust's types cannot hold it.

use serde::de::{Deserialize, IgnoredAny};

/// Parses `text`, or else its [`nearest`], which `mended` then holds.
pub fn parse<'a, T: Deserialize<'a>>(
    text: &'a str,
    mended: &'a mut Vec<u8>,
) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|error| {
        *mended = nearest(text.as_bytes()).ok_or(error)?;
        serde_json::from_slice(mended)
    })
}

/// A copy in which each such value has become the nearest that can be held, if there is any.
///
/// Half of a surrogate pair, which JavaScript sends for text that was cut inside an emoji, becomes
/// U+FFFD. A number past the range of a double becomes the largest one of its sign.
pub fn nearest(text: &[u8]) -> Option<Vec<u8>> {
    let mut rest = text;
    let mut mended = Vec::with_capacity(rest.len());
    let mut in_string = false;
    while let Some(first) = rest.first() {
        let (length, replacement) = match (first, in_string) {
            (b'\\', true) => escape(rest),
            (b'0'..=b'9', false) => magnitude(rest),
            _ => (1, None),
        };
        in_string ^= *first == b'"';
        let (token, after) = rest.split_at(length.min(rest.len()));
        mended.extend_from_slice(replacement.map_or(token, str::as_bytes));
        rest = after;
    }
    (mended != text).then_some(mended)
}

/// The length of the escape that `text` starts with, and what must stand for it.
fn escape(text: &[u8]) -> (usize, Option<&'static str>) {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    match unit(0) {
        Some(0xd800..=0xdbff) if matches!(unit(6), Some(0xdc00..=0xdfff)) => (12, None),
        Some(0xd800..=0xdfff) => (6, Some("\\ufffd")),
        _ => (2, None),
    }
}

/// The same for a number, after its sign.
fn magnitude(text: &[u8]) -> (usize, Option<&'static str>) {
    let mut words = text.split(|byte| !b"0123456789.eE+-".contains(byte));
    let number = str::from_utf8(words.next().unwrap_or_default()).unwrap_or_default();
    let is_past_range =
        number.parse() == Ok(f64::INFINITY) && serde_json::from_str::<IgnoredAny>(number).is_ok();
    (
        number.len(),
        is_past_range.then_some("1.7976931348623157e308"),
    )
}
