//! The parsers from which the core's grammar and each plugin's are built. They combine with nom's.
//!
//! Every token parser skips the white space and comments before it. No word is reserved: a
//! [`keyword`] is a keyword only where a grammar asks for it.

mod error;
mod scan;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use nom::{Err, Input as _, Parser};
use nom_locate::LocatedSpan;

pub use self::error::{Expectation, SyntaxError};
use self::scan::{is_word, quoted_length, token_length, trivia_length, word_length};
use super::tree::{Name, QualifiedName};
use super::{TOO_DEEP, UNTERMINATED};
use crate::diagnostic::{Diagnostic, MAX_ERRORS};
use crate::source::{FileId, Span};

pub const MAX_NESTING: usize = 64;

pub type Input<'a> = LocatedSpan<&'a str, &'a Context<'a>>;
pub type Parsed<'a, T> = nom::IResult<Input<'a>, T, SyntaxError>;

/// What the parsers of one file share.
#[derive(Debug)]
pub struct Context<'a> {
    file: FileId,
    text: &'a str,
    depth: Cell<usize>,
    comments: RefCell<BTreeSet<Span>>,
    /// By offset, the length of the longest token that any parser has taken there.
    token_lengths: Vec<Cell<u32>>,
    errors: RefCell<Vec<Diagnostic>>,
    /// For completion: an offset, and all that parsers have looked for there.
    pub(super) probe: Option<(usize, RefCell<Vec<Expectation>>)>,
}

impl<'a> Context<'a> {
    pub fn new(file: FileId, text: &'a str) -> Self {
        Context {
            file,
            text,
            depth: Cell::new(0),
            comments: RefCell::default(),
            token_lengths: vec![Cell::new(0); text.len()],
            errors: RefCell::default(),
            probe: None,
        }
    }

    pub fn input(&'a self) -> Input<'a> {
        LocatedSpan::new_extra(self.text, self)
    }

    /// Records an error and lets parsing go on. Backtracking does not take it back.
    pub fn report(&self, diagnostic: Diagnostic) {
        self.errors.borrow_mut().push(diagnostic);
    }

    /// The tokens that were taken, in order.
    pub fn tokens(&self) -> Vec<Span> {
        let mut tokens: Vec<Span> = Vec::new();
        for (start, length) in (0..).zip(&self.token_lengths) {
            if length.get() > 0 && tokens.last().is_none_or(|last| last.end <= start) {
                let (file, end) = (self.file, start + length.get());
                tokens.push(Span { file, start, end });
            }
        }
        tokens
    }

    /// Reports a block that the file ends in, unless an unclosed comment or block inside it has
    /// said so already.
    fn report_unclosed(&self, opening: Span) {
        let errors = self.errors.borrow();
        let is_known = errors.last().is_some_and(|last| last.code == UNTERMINATED);
        drop(errors);
        if !is_known {
            let error = Diagnostic::new(UNTERMINATED, opening, "this `{` is never closed");
            self.report(error.note("the `}` that is missing may be that of a block inside it"));
        }
    }

    /// The comments that were skipped and the errors that were recorded.
    pub fn finish(&self) -> (Vec<Span>, Vec<Diagnostic>) {
        (Vec::from_iter(self.comments.take()), self.errors.take())
    }
}

/// Fails so that another alternative may be tried.
pub fn expected<'a, T>(input: Input<'a>, what: Expectation) -> Parsed<'a, T> {
    note_expected(input, [what]);
    Err(Err::Error(SyntaxError::Expected {
        after: input.location_offset(),
        any_of: vec![what],
    }))
}

/// Tells completion of words that may come next, where a grammar picks by [`peek_word`].
pub fn offer(input: Input<'_>, words: impl IntoIterator<Item = &'static str>) {
    note_expected(input, words.into_iter().map(Expectation::Token));
}

fn note_expected(input: Input<'_>, any_of: impl IntoIterator<Item = Expectation>) {
    if let Some((offset, found)) = &input.extra.probe
        && skip_trivia(input).location_offset() == *offset
    {
        found.borrow_mut().extend(any_of);
    }
}

/// Fails for good, with a diagnostic of the caller's own.
pub fn fail<'a, T>(diagnostic: Diagnostic) -> Parsed<'a, T> {
    Err(Err::Failure(SyntaxError::Other(diagnostic)))
}

/// Says "expected `what`" if `parser` fails on its first token.
pub fn described<'a, T>(
    what: &'static str,
    mut parser: impl Parser<Input<'a>, Output = T, Error = SyntaxError>,
) -> impl FnMut(Input<'a>) -> Parsed<'a, T> {
    move |input| match parser.parse(input) {
        Err(Err::Error(SyntaxError::Expected { after, .. }))
            if after <= skip_trivia(input).location_offset() =>
        {
            expected(input, Expectation::Described(what))
        }
        other => other,
    }
}

fn span_of(input: Input<'_>, range: std::ops::Range<usize>) -> Span {
    Span {
        file: input.extra.file,
        start: (input.location_offset() + range.start) as u32,
        end: (input.location_offset() + range.end) as u32,
    }
}

/// Skips white space and comments.
pub fn skip_trivia(input: Input<'_>) -> Input<'_> {
    let length = trivia_length(input.fragment(), |range, closed| {
        let span = span_of(input, range);
        if input.extra.comments.borrow_mut().insert(span) && !closed {
            let opening = Span {
                end: span.start + 2,
                ..span
            };
            let error = Diagnostic::new(UNTERMINATED, opening, "this comment is never closed");
            input.extra.report(error);
        }
    });
    input.take_from(length)
}

/// Takes as many bytes as `measure` says of the text after the trivia. Zero means no match.
pub fn token<'a>(
    input: Input<'a>,
    what: Expectation,
    measure: impl FnOnce(&'a str) -> usize,
) -> Parsed<'a, (&'a str, Span)> {
    let start = skip_trivia(input);
    let text = *start.fragment();
    match text.get(..measure(text)) {
        None | Some("") => expected(input, what),
        Some(taken) => {
            let span = span_of(start, 0..taken.len());
            let longest = &input.extra.token_lengths[start.location_offset()];
            longest.set(longest.get().max(span.end - span.start));
            Ok((start.take_from(taken.len()), (taken, span)))
        }
    }
}

/// Punctuation. It also matches the start of a longer symbol, so try `<=` before `<`.
pub fn symbol<'a>(text: &'static str) -> impl Fn(Input<'a>) -> Parsed<'a, Span> + Copy {
    move |input| {
        let measure = |rest: &str| {
            if rest.starts_with(text) {
                text.len()
            } else {
                0
            }
        };
        token(input, Expectation::Token(text), measure).map(|(rest, (_, span))| (rest, span))
    }
}

/// Exactly this word.
pub fn keyword<'a>(text: &'static str) -> impl Fn(Input<'a>) -> Parsed<'a, Span> + Copy {
    move |input| {
        let measure = |rest: &str| {
            if rest[..word_length(rest)] == *text {
                text.len()
            } else {
                0
            }
        };
        token(input, Expectation::Token(text), measure).map(|(rest, (_, span))| (rest, span))
    }
}

/// Letters, digits, `_` and, after the first, `'`. It may start with a digit.
pub fn word(input: Input<'_>) -> Parsed<'_, Name> {
    let (rest, (text, span)) = token(input, Expectation::Described("a name"), word_length)?;
    let text = text.to_owned();
    Ok((rest, Name { text, span }))
}

/// Whether `text` is one [`word`].
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && word_length(text) == text.len()
}

/// The next word, or nothing if no word comes next.
pub fn peek_word(input: Input<'_>) -> &str {
    let text = *skip_trivia(input).fragment();
    &text[..word_length(text)]
}

/// Words joined by dots.
pub fn qualified_name(input: Input<'_>) -> Parsed<'_, QualifiedName> {
    let (mut rest, mut last) = word(input)?;
    let mut qualifier = Vec::new();
    while let Ok((after, _)) = symbol(".")(rest) {
        let (after, next) = word(after)?;
        qualifier.push(std::mem::replace(&mut last, next));
        rest = after;
    }
    Ok((rest, QualifiedName { qualifier, last }))
}

/// Text in double quotes. `\\`, `\"`, `\n`, `\r` and `\t` are escapes, and any other `\` is itself.
pub fn string(input: Input<'_>) -> Parsed<'_, Name> {
    let (_, quote) = described("a string", symbol("\""))(input)?;
    let what = Expectation::Described("a string");
    let Ok((rest, (quoted, span))) = token(input, what, |text| quoted_length(text).unwrap_or(0))
    else {
        return fail(Diagnostic::new(
            UNTERMINATED,
            quote,
            "this string is never closed",
        ));
    };
    let mut text = String::new();
    let mut characters = quoted[1..quoted.len() - 1].chars();
    while let Some(c) = characters.next() {
        match (c == '\\').then(|| characters.next()).flatten() {
            None => text.push(c),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some(escaped @ ('"' | '\\')) => text.push(escaped),
            Some(other) => text.extend([c, other]),
        }
    }
    Ok((rest, Name { text, span }))
}

/// A whole number in decimal.
pub fn number(input: Input<'_>) -> Parsed<'_, (u64, Span)> {
    let what = Expectation::Described("a number");
    let (rest, (text, span)) = token(input, what, word_length)?;
    match text.parse() {
        Ok(value) => Ok((rest, (value, span))),
        Err(_) => expected(input, what),
    }
}

/// The span from the first token of `before` up to `after`.
pub fn span_between(before: Input<'_>, after: Input<'_>) -> Span {
    let start = skip_trivia(before);
    let length = after
        .location_offset()
        .saturating_sub(start.location_offset());
    span_of(start, 0..length)
}

/// What `parser` gives, with the span that it took.
pub fn spanned<'a, T>(
    mut parser: impl Parser<Input<'a>, Output = T, Error = SyntaxError>,
) -> impl FnMut(Input<'a>) -> Parsed<'a, (T, Span)> {
    move |input| {
        let (rest, value) = parser.parse(input)?;
        Ok((rest, (value, span_between(input, rest))))
    }
}

/// Runs `parser` one level deeper. Every recursive rule goes through here, which bounds the stack.
pub fn nested<'a, T>(
    input: Input<'a>,
    parser: impl FnOnce(Input<'a>) -> Parsed<'a, T>,
) -> Parsed<'a, T> {
    let depth = input.extra.depth.get();
    if depth >= MAX_NESTING {
        let start = skip_trivia(input);
        let span = span_of(start, 0..token_length(start.fragment()));
        let message = format!("this is nested more than {MAX_NESTING} deep");
        return fail(Diagnostic::new(TOO_DEEP, span, message));
    }
    input.extra.depth.set(depth + 1);
    let parsed = parser(input);
    input.extra.depth.set(depth);
    parsed
}

/// `open item, item close`, with any number of items and perhaps a last comma.
pub fn comma_list<'a, T>(
    open: &'static str,
    mut item: impl Parser<Input<'a>, Output = T, Error = SyntaxError>,
    close: &'static str,
) -> impl FnMut(Input<'a>) -> Parsed<'a, Vec<T>> {
    move |input| {
        let (mut rest, _) = symbol(open)(input)?;
        let mut items = Vec::new();
        loop {
            if let Ok((after, _)) = symbol(close)(rest) {
                return Ok((after, items));
            }
            let (after, value) = item.parse(rest)?;
            items.push(value);
            let end = nom::combinator::peek(symbol(close));
            (rest, _) = symbol(",").or(end).parse(after)?;
        }
    }
}

/// `{ item item }`. An item that fails is reported and skipped, so that later errors show too.
pub fn braced<'a, T>(
    mut item: impl FnMut(Input<'a>) -> Parsed<'a, T>,
) -> impl FnMut(Input<'a>) -> Parsed<'a, Vec<T>> {
    move |input| {
        symbol("{")(input)?;
        nested(input, |input| {
            let (mut rest, opening) = symbol("{")(input)?;
            let mut items = Vec::new();
            loop {
                match symbol("}")(rest) {
                    Ok((after, _)) => return Ok((after, items)),
                    Err(_) if at_end(rest) => {
                        rest.extra.report_unclosed(opening);
                        return Ok((rest, items));
                    }
                    Err(_) => rest = recovering(rest, &mut item, &mut items),
                }
            }
        })
    }
}

pub fn at_end(input: Input<'_>) -> bool {
    skip_trivia(input).fragment().is_empty()
}

pub fn report(input: Input<'_>, error: Err<SyntaxError>) {
    if let Err::Error(error) | Err::Failure(error) = error {
        input.extra.report(error.into_diagnostic(input.extra));
    }
}

/// Adds one item to `items`, or reports why not and skips to where the next one may start.
pub fn recovering<'a, T>(
    input: Input<'a>,
    item: impl FnOnce(Input<'a>) -> Parsed<'a, T>,
    items: &mut Vec<T>,
) -> Input<'a> {
    match item(input) {
        Ok((rest, value)) => {
            items.push(value);
            rest
        }
        Err(error) => {
            report(input, error);
            if input.extra.errors.borrow().len() > MAX_ERRORS {
                return input.take_from(input.fragment().len());
            }
            skip_item(input)
        }
    }
}

/// Skips at least one token, and then past a `;` or a block, or up to the `}` of the block around.
fn skip_item(input: Input<'_>) -> Input<'_> {
    let mut depth = 0_usize;
    let mut rest = input;
    while let Ok((after, (text, _))) = token(rest, Expectation::Described(""), token_length) {
        match (text, depth) {
            ("}", 0) if rest.location_offset() > input.location_offset() => return rest,
            (";" | "}", 0) => return after,
            ("{", _) => depth += 1,
            ("}", _) => {
                depth -= 1;
                let goes_on = matches!(peek_word(after), "or" | "and")
                    || !skip_trivia(after)
                        .fragment()
                        .starts_with(|c| is_word(c) || c == '}');
                if depth == 0 && !goes_on {
                    return after;
                }
            }
            _ => {}
        }
        rest = after;
    }
    rest
}
