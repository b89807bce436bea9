//! Matches a line against a pattern such as `MAIL FROM:{sender}`.

use sessc_ir::wire::{LinePattern, Piece};

use crate::codecs::seen::Captures;

/// The pattern must match the start of the line. Each capture ends at the first place where the
/// piece after it fits, so matching takes one pass.
pub fn fit(pattern: &LinePattern, line: &[u8]) -> Option<Captures> {
    let mut captures = Captures::new();
    let mut rest = line;
    let mut pieces = pattern.0.as_slice();
    while let Some(piece) = pieces.split_off_first() {
        rest = trim_start(rest);
        match piece {
            Piece::Blank => {}
            Piece::Literal(literal) => {
                let (start, after) = rest.split_at_checked(literal.len())?;
                let mid_word =
                    ends_word(start) && after.first().is_some_and(u8::is_ascii_alphanumeric);
                let may_go_on = matches!(pieces.first(), Some(Piece::Capture(_)));
                if !start.eq_ignore_ascii_case(literal.as_bytes()) || mid_word && !may_go_on {
                    return None;
                }
                rest = after;
            }
            Piece::Capture(name) => {
                let length = match pieces.first() {
                    Some(Piece::Blank) => rest.iter().position(is_blank).unwrap_or(rest.len()),
                    Some(Piece::Literal(next)) if !next.is_empty() => (rest.windows(next.len()))
                        .position(|window| window.eq_ignore_ascii_case(next.as_bytes()))?,
                    _ => rest.len(),
                };
                let value = rest.split_off(..length)?;
                // Line protocols predate UTF-8, and their servers take any bytes.
                let value = String::from_utf8_lossy(value.trim_ascii_end());
                captures.push((name.clone(), value.into_owned().into_bytes()));
            }
        }
    }
    Some(captures)
}

fn ends_word(text: &[u8]) -> bool {
    text.last().is_some_and(u8::is_ascii_alphanumeric)
}

fn is_blank(byte: &u8) -> bool {
    *byte <= b' '
}

fn trim_start(text: &[u8]) -> &[u8] {
    let blanks = text.iter().take_while(|byte| is_blank(byte)).count();
    text.get(blanks..).unwrap_or_default()
}
