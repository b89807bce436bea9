//! Changes a text word by word, since few changes to its bytes would get past the parser.

use fastrand::Rng;

use super::support::halves;

const GAPS: [&str; 10] = [
    "",
    " ",
    "\n",
    "\r\n\t",
    "\r",
    "\n\n\n",
    "// é\n",
    "/* a\n  b */",
    "(* a *)",
    "(*) a\n",
];
const NUMBERS: [&str; 8] = [
    "0",
    "1",
    "4294967296",
    "9223372036854775807",
    "0u",
    "1e308",
    "1ns",
    "3650000d",
];

#[derive(PartialEq)]
enum Class {
    Gap,
    Number,
    Capitalised,
    Word,
    Sign,
}

/// The result of one change to the first half of `input`. `None` leaves it to libFuzzer.
pub fn mutate(input: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let (text, _) = halves(input);
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let mut pieces: Vec<&[u8]> = match rng.u8(..4) {
        0 => return None,
        1 => return Some([&move_statement(text, rng)?, &input[text.len()..]].concat()),
        _ => text.chunk_by(|a, b| is_word(a) && is_word(b)).collect(),
    };
    let at = rng.choice(0..pieces.len())?;
    let alike = pieces.iter().filter(|it| class(it) == class(pieces[at]));
    match class(pieces[at]) {
        Class::Gap => pieces[at] = rng.choice(GAPS)?.as_bytes(),
        Class::Number => pieces[at] = rng.choice(NUMBERS)?.as_bytes(),
        Class::Sign if rng.bool() => {
            pieces.insert(at + rng.usize(..2), rng.choice(GAPS)?.as_bytes())
        }
        _ => pieces[at] = rng.choice(Vec::from_iter(alike))?,
    }
    Some([&pieces.concat(), &input[text.len()..]].concat())
}

/// Drops, moves or copies one.
fn move_statement(text: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut parts: Vec<_> = text.split_inclusive(|byte| b";{}".contains(byte)).collect();
    let statements = (0..parts.len()).filter(|at| parts[*at].ends_with(b";"));
    let at = rng.choice(Vec::from_iter(statements))?;
    let statement = if rng.bool() {
        parts.remove(at)
    } else {
        parts[at]
    };
    if rng.u8(..3) > 0 {
        parts.insert(rng.usize(..=parts.len()), statement);
    }
    Some(parts.concat())
}

fn class(piece: &[u8]) -> Class {
    match piece[0] {
        b'0'..=b'9' => Class::Number,
        b'A'..=b'Z' => Class::Capitalised,
        b'a'..=b'z' | b'_' => Class::Word,
        other if other.is_ascii_whitespace() => Class::Gap,
        _ => Class::Sign,
    }
}
