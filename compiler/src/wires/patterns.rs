//! The small languages inside a binding: path templates, patterns of lines, and statuses.

use std::ops::RangeInclusive;

use sessc_ir::wire::{LinePattern, Piece, Segment};

use super::codes::{BAD_PATTERN, BAD_STATUS};
use super::syntax::Kind;
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::Name;

/// By number.
const GRPC_STATUSES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

pub fn statuses(written: &[Name], kind: Kind) -> Result<Vec<RangeInclusive<u16>>, Diagnostic> {
    let status = |name: &Name| {
        let range = match kind {
            Kind::Grpc => (0..)
                .zip(GRPC_STATUSES)
                .find(|(_, s)| *s == name.text)
                .map(|(n, _)| n..=n),
            _ => three_digits(&name.text.to_ascii_lowercase()),
        };
        range.ok_or_else(|| {
            let message = format!("`{name}` is not a status on `{}`", kind.name());
            let error = Diagnostic::new(BAD_STATUS, name.span, message);
            match kind {
                Kind::Grpc => {
                    (error.help("write its name, as `ABORTED`")).suggest(&name.text, GRPC_STATUSES)
                }
                _ => error.help("write three digits, as `404` or `4xx`"),
            }
        })
    };
    written.iter().map(status).collect()
}

fn three_digits(text: &str) -> Option<RangeInclusive<u16>> {
    let digits = text.trim_end_matches('x');
    let bound = |filler: &str| {
        (digits.to_owned() + &filler.repeat(3 - digits.len()))
            .parse()
            .ok()
    };
    (text.len() == 3).then_some(())?;
    let range = bound("0")?..=bound("9")?;
    (100..600).contains(range.start()).then_some(range)
}

pub fn path(template: &Name) -> Result<Vec<Segment>, Diagnostic> {
    let fault = |message: &str| Diagnostic::new(BAD_PATTERN, template.span, message);
    let text = (template.text.strip_prefix('/')).ok_or_else(|| fault("a path starts with `/`"))?;
    if text.contains('?') {
        return Err(
            fault("a path has no query").help("test that with `if`, as `if \"x\" in query`")
        );
    }
    // A trailing slash makes no other path, since many servers ignore it.
    let text = text.strip_suffix('/').unwrap_or(text);
    let segments = text.split('/').map(segment).collect::<Option<Vec<_>>>();
    let segments = segments.ok_or_else(|| {
        fault("a segment is plain text, `*`, `**`, `{name=**}`, or has one `{name}` in it")
    })?;
    if (segments.iter().rev().skip(1)).any(|segment| matches!(segment, Segment::Rest(_))) {
        return Err(fault("`**` can only end a path"));
    }
    check_names(path_names(&segments), template)?;
    Ok(segments)
}

fn segment(text: &str) -> Option<Segment> {
    let plain = |text: &str| {
        let decoded = percent_encoding::percent_decode_str(text)
            .decode_utf8()
            .ok()?;
        (!text.contains(['{', '}', '*'])).then(|| decoded.into_owned())
    };
    let one = |prefix, name: Option<&str>, suffix| {
        Some(Segment::One {
            prefix: plain(prefix)?,
            name: name.map(str::to_owned),
            suffix: plain(suffix)?,
        })
    };
    if text == "**" {
        Some(Segment::Rest(None))
    } else if let Some(name) = text.strip_prefix('{').and_then(|t| t.strip_suffix("=**}")) {
        Some(Segment::Rest(Some(name.into())))
    } else if let Some((prefix, rest)) = text.split_once('{') {
        let (name, suffix) = rest.split_once('}')?;
        one(prefix, Some(name), suffix)
    } else if let Some((prefix, suffix)) = text.split_once('*') {
        one(prefix, None, suffix)
    } else {
        plain(text).map(Segment::Literal)
    }
}

pub fn path_names(segments: &[Segment]) -> Vec<String> {
    let names = segments.iter().filter_map(|segment| match segment {
        Segment::One { name, .. } | Segment::Rest(name) => name.clone(),
        Segment::Literal(_) => None,
    });
    names.collect()
}

/// In one letter case, so that patterns which fit the same lines are equal.
pub fn line(pattern: &Name) -> Result<LinePattern, Diagnostic> {
    let mut line = line_as_written(pattern)?;
    for piece in &mut line.0 {
        if let Piece::Literal(text) = piece {
            text.make_ascii_uppercase();
        }
    }
    Ok(line)
}

pub fn line_as_written(pattern: &Name) -> Result<LinePattern, Diagnostic> {
    let fault = |message: &str| Diagnostic::new(BAD_PATTERN, pattern.span, message);
    let mut pieces = Vec::new();
    let mut rest = pattern.text.trim();
    while let Some(first) = rest.chars().next() {
        let (piece, after) = if first.is_whitespace() {
            (Piece::Blank, rest.trim_start())
        } else if let Some(open) = rest.strip_prefix('{') {
            let (name, after) = open
                .split_once('}')
                .ok_or_else(|| fault("a `{` is never closed"))?;
            if matches!(pieces.last(), Some(Piece::Capture(_))) {
                return Err(fault("two captures need something between them"));
            }
            (Piece::Capture(name.into()), after)
        } else {
            let word = rest.find(|c: char| !c.is_ascii_alphanumeric());
            let (text, after) = rest.split_at(word.unwrap_or(rest.len()).max(first.len_utf8()));
            (Piece::Literal(text.into()), after)
        };
        pieces.push(piece);
        rest = after;
    }
    let line = LinePattern(pieces);
    check_names(line_names(&line), pattern)?;
    Ok(line)
}

pub fn line_names(pattern: &LinePattern) -> Vec<String> {
    let names = pattern.0.iter().filter_map(|piece| match piece {
        Piece::Capture(name) => Some(name.clone()),
        _ => None,
    });
    names.collect()
}

fn check_names(names: Vec<String>, within: &Name) -> Result<(), Diagnostic> {
    for (index, name) in names.iter().enumerate() {
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let message = if name.is_empty() || !name.chars().all(is_word) {
            format!("`{{{name}}}` needs a name of letters, digits and `_`")
        } else if names[..index].contains(name) {
            format!("`{{{name}}}` is here twice")
        } else {
            continue;
        };
        return Err(Diagnostic::new(BAD_PATTERN, within.span, message));
    }
    Ok(())
}
