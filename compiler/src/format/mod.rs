//! Lays a protocol file out in the standard way.
//!
//! It works on the tokens that the parser took and changes only the white space between them, so it
//! keeps comments, and needs to know no plugin's grammar. Blocks and statements get lines of their
//! own; inside a statement, the author's line breaks stay.

mod lines;
mod spacing;
#[cfg(test)]
mod tests;
mod tokens;

use crate::diagnostic::Diagnostic;
use crate::plugin::Plugin;
use crate::source::{FileId, SourceMap};
use crate::syntax;

crate::codes! {
    UNFORMATTABLE = "E0901", "formatting would change the meaning",
"`sessc fmt` parses what it is about to write, and leaves the file alone unless that has the same
tokens as the original. The stock language always does. This points to a plugin whose grammar depends
on white space, or that reads text without the `token` parser.";
}

/// The text of file `id`, formatted.
pub fn format(
    id: FileId,
    sources: &SourceMap,
    plugins: &[Box<dyn Plugin>],
) -> Result<String, Vec<Diagnostic>> {
    let before = read(id, sources, plugins)?;
    let mut text = lines::lay_out(&before);
    let first_line = sources.file(id).text.split_inclusive('\n').next();
    if first_line.is_some_and(|line| line.ends_with("\r\n")) {
        text = text.replace('\n', "\r\n");
    }

    let mut scratch = SourceMap::default();
    let after = read(scratch.add("", &text), &scratch, plugins).unwrap_or_default();
    let changed = (before.iter().enumerate())
        .find(|(index, token)| !after.get(*index).is_some_and(|other| token.is_same(other)));
    match changed {
        None => Ok(text),
        Some((_, token)) => {
            let message = "this would not mean the same once formatted";
            Err(vec![Diagnostic::new(UNFORMATTABLE, token.span, message)])
        }
    }
}

fn read<'a>(
    id: FileId,
    sources: &'a SourceMap,
    plugins: &[Box<dyn Plugin>],
) -> Result<Vec<tokens::Token<'a>>, Vec<Diagnostic>> {
    let mut report = Vec::new();
    let (file, _) = syntax::parse(id, sources, plugins, &mut report);
    match report.iter().any(Diagnostic::is_error) {
        true => Err(report),
        false => Ok(tokens::of(&file, &sources.file(id).text)),
    }
}
