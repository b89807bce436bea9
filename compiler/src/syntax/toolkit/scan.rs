//! Measures the word, string or comment that a text starts with.

pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(super) fn word_length(text: &str) -> usize {
    match text.starts_with(is_word) {
        true => (text.find(|c| !is_word(c) && c != '\'')).unwrap_or(text.len()),
        false => 0,
    }
}

/// The length of the quoted text that `text` starts with, if it is closed on its line.
pub(super) fn quoted_length(text: &str) -> Option<usize> {
    let mut characters = text.char_indices();
    let (_, quote) = characters.next().filter(|(_, c)| matches!(c, '"' | '\''))?;
    while let Some((at, c)) = characters.next() {
        match c {
            '\n' => return None,
            '\\' => drop(characters.next()),
            _ if c == quote => return Some(at + 1),
            _ => {}
        }
    }
    None
}

pub(super) fn token_length(text: &str) -> usize {
    let first = text.chars().next().map_or(0, char::len_utf8);
    quoted_length(text).unwrap_or(word_length(text).max(first))
}

/// The length of the comment that `text` starts with, and whether it is closed.
fn comment_length(text: &str) -> Option<(usize, bool)> {
    if text.starts_with("//") || text.starts_with("(*)") {
        return Some((text.find(['\r', '\n']).unwrap_or(text.len()), true));
    }
    if let Some(body) = text.strip_prefix("/*") {
        return Some(
            body.find("*/")
                .map_or((text.len(), false), |at| (at + 4, true)),
        );
    }
    // `(*###` is a ruled comment, not a pragma.
    let is_pragma = |rest: &str| rest.starts_with("#*)") || rest.starts_with(is_word);
    if !text.starts_with("(*")
        || text
            .strip_prefix("(*#")
            .map(str::trim_start)
            .is_some_and(is_pragma)
    {
        return None;
    }
    let (mut depth, mut at) = (1_usize, 2);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        match pair {
            b"(*" => (depth, at) = (depth + 1, at + 2),
            b"*)" if depth == 1 => return Some((at + 2, true)),
            b"*)" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some((text.len(), false))
}

pub(super) fn trivia_length(
    text: &str,
    mut on_comment: impl FnMut(std::ops::Range<usize>, bool),
) -> usize {
    let mut rest = text.trim_start();
    while let Some((length, closed)) = comment_length(rest) {
        let start = text.len() - rest.len();
        on_comment(start..start + length, closed);
        rest = rest[length..].trim_start();
    }
    text.len() - rest.len()
}
