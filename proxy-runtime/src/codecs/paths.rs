//! The spellings of a path that some server takes for the same one.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Text as one segment of a path, or as a name or a value in a query or a form.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Decodes escapes, resolves dots, and drops empty segments and `;parameters`.
pub fn normalise(path: &str) -> Vec<u8> {
    let decoded: Vec<u8> = percent_decode_str(path).collect();
    let mut segments = Vec::new();
    for segment in decoded.split(|byte| matches!(byte, b'/' | b'\\')) {
        match segment.split(|byte| *byte == b';').next() {
            None | Some(b"" | b".") => {}
            Some(b"..") => _ = segments.pop(),
            Some(name) => segments.push(name),
        }
    }
    [b"/".as_slice(), &segments.join(&b'/')].concat()
}
