//! A stream gives the same lines, and a body ends at the same place, however the bytes arrive. A
//! command means the same with either line ending.
//!
//! An input's first byte sets the limit on a line.

use std::io;
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use sessc_proxy_runtime::codecs::{Codecs, LinesCodec, Origin};
use sessc_proxy_runtime::readers::{Found, Lines, Terminator};
use tokio::io::{AsyncRead, ReadBuf};

use super::support::{LIMIT, chunks, compile, read};

static SMTP: LazyLock<LinesCodec> = LazyLock::new(|| {
    let ir = &compile(&read("protocols/smtp/smtp.scr"), "")[0];
    let codecs = Codecs::new(ir, ir.callees()[0], LIMIT);
    codecs.lines(Origin::default()).unwrap()
});

pub fn seeds() -> Vec<Vec<u8>> {
    let client =
        "\x20EHLO a\r\nMAIL FROM:<a@b> SIZE=3\r\nrcpt to: <c>\nDATA\r\n..\r\n\r\n.\r\nQUIT";
    vec![
        client.into(),
        "\x01DATA\n250-a\r\n354 go\r\n550 no\rb\n.\n".into(),
    ]
}

pub fn check(input: &[u8]) -> bool {
    let Some((first, stream)) = input.split_first() else {
        return false;
    };
    // A terminator must fit within it.
    let limit = 3 + usize::from(*first);
    let lines: Vec<_> = stream.split_inclusive(|byte| *byte == b'\n').collect();
    let parts: Vec<_> = lines.iter().flat_map(|line| line.chunks(limit)).collect();
    let is_cut = |part: &[u8]| part.len() == limit && !part.ends_with(b"\n");
    let expected: Vec<_> = parts.iter().map(|it| (it.to_vec(), is_cut(it))).collect();
    for most in [1, 7, 4096] {
        assert_eq!(
            receive(stream, most, limit),
            expected,
            "in chunks of up to {most}"
        );
    }
    for (end, crlf) in [(".", true), (".", false), ("", true), ("", false)] {
        let found = end_of_body(&lines, end, crlf);
        assert_eq!(end_of_body(&parts, end, crlf), found, "until {end:?}");
        let ends = |line: &&[u8]| match line.strip_prefix(end.as_bytes()) {
            Some(b"\n") => !crlf,
            ending => ending == Some(b"\r\n"),
        };
        match (found, lines.iter().position(ends)) {
            (Some((at, Found::Perhaps)), first) => assert!(first.is_none_or(|first| at <= first)),
            (found, first) => assert_eq!(found.map(|(at, _)| at), first, "until {end:?}"),
        }
    }
    let texts = stream
        .split(|byte| b"\r\n".contains(byte))
        .filter(|it| !it.is_empty());
    texts.filter(|text| is_command(text)).count() > 0
}

fn is_command(text: &[u8]) -> bool {
    let [bare, full] = [&b"\n"[..], b"\r\n"].map(|ending| {
        let line = [text, ending].concat();
        let (call, sighting) = SMTP.command(&line, false);
        (
            sighting,
            format!("{:?}", call.reply(&line)),
            SMTP.ends_reply(&line),
        )
    });
    assert_eq!(bare, full);
    let shouted = SMTP.command(&text.to_ascii_uppercase(), false).1;
    assert_eq!(shouted.map(|it| it.message), full.0.map(|it| it.message));
    bare.0.is_some()
}

/// The number of the line that ends a body.
fn end_of_body(parts: &[&[u8]], end: &str, crlf: bool) -> Option<(usize, Found)> {
    let (mut terminator, mut line) = (Terminator::new(end, crlf), 0);
    parts.iter().find_map(|part| {
        let found = (line, terminator.find(part));
        line += usize::from(part.ends_with(b"\n"));
        Some(found).filter(|(_, found)| *found != Found::No)
    })
}

/// Each wait for more bytes is cancelled.
fn receive(stream: &[u8], most: usize, limit: usize) -> Vec<(Vec<u8>, bool)> {
    let source = Trickle {
        chunks: chunks(stream, most),
        has_waited: false,
    };
    let (mut lines, mut received) = (Lines::new(source, limit), Vec::new());
    loop {
        match pin!(lines.next()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(Some(line))) => received.push((line.bytes.to_vec(), line.cut)),
            Poll::Ready(_) => return received,
            Poll::Pending => {}
        }
    }
}

struct Trickle<I> {
    chunks: I,
    has_waited: bool,
}

impl<'a, I: Iterator<Item = &'a [u8]> + Unpin> AsyncRead for Trickle<I> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.has_waited = !self.has_waited;
        if self.has_waited {
            return Poll::Pending;
        }
        buffer.put_slice(self.chunks.next().unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}
