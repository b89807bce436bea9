//! Finds the line that ends a body, such as SMTP's lone dot.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    No,
    Yes,
    /// Only a server that takes a bare CR or LF for a line ending would end the body here.
    Perhaps,
}

pub struct Terminator<'a> {
    end: &'a [u8],
    /// Lines end in CRLF. Otherwise LF will do.
    crlf: bool,
    /// The last bytes so far. A line that is past the limit comes in parts, cut anywhere.
    tail: Vec<u8>,
}

impl<'a> Terminator<'a> {
    pub fn new(end: &'a str, crlf: bool) -> Self {
        Terminator {
            end: end.as_bytes(),
            crlf,
            tail: b"\r\n".to_vec(),
        }
    }

    /// `part` is the next line with its ending, or the next part of a long one.
    pub fn find(&mut self, part: &[u8]) -> Found {
        let known = self.tail.len();
        self.tail.extend_from_slice(part);
        let breaks = memchr::memchr2_iter(b'\r', b'\n', part).map(|at| known + at);
        let mut found = breaks.map(|at| self.ends_at(at));
        let found = found.find(|&found| found != Found::No);
        let kept = self.end.len() + b"\r\n\r".len();
        self.tail.drain(..self.tail.len().saturating_sub(kept));
        found.unwrap_or(Found::No)
    }

    /// Whether the terminator stands before the CR or LF at this position.
    fn ends_at(&self, at: usize) -> Found {
        let Some((before, after)) = self.tail.split_at_checked(at) else {
            return Found::No;
        };
        let Some(before @ [.., last @ (b'\r' | b'\n')]) = before.strip_suffix(self.end) else {
            return Found::No;
        };
        // With an empty terminator, the two halves of one CRLF have nothing between them either.
        if self.end.is_empty() && *last == b'\r' && after.starts_with(b"\n") {
            return Found::No;
        }
        let exact = before.ends_with(b"\r\n") && after == b"\r\n";
        let by_line_feeds = *last == b'\n' && matches!(after, b"\n" | b"\r\n");
        match exact || (by_line_feeds && !self.crlf) {
            true => Found::Yes,
            false => Found::Perhaps,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(end: &str, crlf: bool, parts: &[&str]) -> Option<(usize, Found)> {
        let mut terminator = Terminator::new(end, crlf);
        let found = parts.iter().map(|part| terminator.find(part.as_bytes()));
        found.enumerate().find(|&(_, found)| found != Found::No)
    }

    #[test]
    fn only_a_line_of_its_own_ends_a_body() {
        let parts = ["a.\r\n", "..\r\n", "bare\n", "long", ".\r\n", ".\r\n"];
        assert_eq!(first(".", true, &parts), Some((5, Found::Yes)));
        assert_eq!(first(".", true, &[".\r\n"]), Some((0, Found::Yes)));
        assert_eq!(first(".", false, &["a\n", ".\n"]), Some((1, Found::Yes)));
        assert_eq!(first("", true, &["a\r\n", "\r\n"]), Some((1, Found::Yes)));
    }

    #[test]
    fn endings_that_servers_disagree_on() {
        for parts in [
            ["a\n", ".\r\n"],
            ["a\r\n", ".\n"],
            ["a\r\n", "b\r.\rc\r\n"],
            ["a\r", ".\r\n"],
        ] {
            assert_eq!(
                first(".", true, &parts),
                Some((1, Found::Perhaps)),
                "{parts:?}"
            );
        }
    }
}
