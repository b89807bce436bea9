//! What a parser expected, and how that is put to the user.

use nom::error::{ErrorKind, ParseError};

use super::scan::{is_word, token_length, trivia_length};
use super::{Context, Input};
use crate::diagnostic::{Diagnostic, list};
use crate::source::Span;
use crate::syntax::UNEXPECTED;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    /// Shown in back quotes.
    Token(&'static str),
    /// As "a role".
    Described(&'static str),
}

#[derive(Debug)]
pub enum SyntaxError {
    Expected {
        /// The end of the last token that fitted.
        after: usize,
        any_of: Vec<Expectation>,
    },
    Other(Diagnostic),
}

impl ParseError<Input<'_>> for SyntaxError {
    fn from_error_kind(input: Input<'_>, _: ErrorKind) -> Self {
        SyntaxError::Expected {
            after: input.location_offset(),
            any_of: Vec::new(),
        }
    }

    fn append(_: Input<'_>, _: ErrorKind, other: Self) -> Self {
        other
    }

    /// The alternative that got furthest knows best what is wrong.
    fn or(self, other: Self) -> Self {
        use SyntaxError::{Expected, Other};
        match (self, other) {
            (Other(found), _) | (_, Other(found)) => Other(found),
            (
                Expected {
                    after: a,
                    any_of: x,
                },
                Expected {
                    after: b,
                    any_of: y,
                },
            ) => Expected {
                after: a.max(b),
                any_of: match a.cmp(&b) {
                    std::cmp::Ordering::Less => y,
                    std::cmp::Ordering::Equal => [x, y].concat(),
                    std::cmp::Ordering::Greater => x,
                },
            },
        }
    }
}

impl SyntaxError {
    pub fn into_diagnostic(self, context: &Context<'_>) -> Diagnostic {
        let (after, any_of) = match self {
            SyntaxError::Other(diagnostic) => return diagnostic,
            SyntaxError::Expected { after, any_of } => (after, any_of),
        };
        let (before, rest) = context.text.split_at(after);
        let gap = trivia_length(rest, |_, _| {});
        let token = &rest[gap..gap + token_length(&rest[gap..])];
        let found = match token.chars().next() {
            None => "the end of the file".to_owned(),
            Some(c) if !c.is_ascii_graphic() => format!("`{c}` (U+{:04X})", u32::from(c)),
            Some(_) => format!("`{}`", token.chars().take(40).collect::<String>()),
        };
        let mut wanted: Vec<String> = Vec::new();
        let mut words: Vec<&str> = Vec::new();
        for expectation in &any_of {
            let text = match expectation {
                Expectation::Token(token) => {
                    words.extend(Some(*token).filter(|token| token.starts_with(is_word)));
                    format!("`{token}`")
                }
                Expectation::Described(what) => (*what).to_owned(),
            };
            if !wanted.contains(&text) {
                wanted.push(text);
            }
        }
        let message = match wanted.is_empty() {
            true => format!("did not expect {found}"),
            false => format!("expected {}, found {found}", list(wanted, "or")),
        };
        // What is missing at the end of a line is marked there, not at the next line's first word.
        let ends_line = rest[..gap].contains('\n') && any_of.contains(&Expectation::Token(";"));
        let (start, length) = match token.is_empty() || ends_line {
            true => (before.len(), 0),
            false => (before.len() + gap, token.len()),
        };
        let span = Span {
            file: context.file,
            start: start as u32,
            end: (start + length) as u32,
        };
        Diagnostic::new(UNEXPECTED, span, message).suggest(token, words)
    }
}
