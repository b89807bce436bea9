//! Splits a stream into lines, however its bytes arrive.

use std::io::{self, Cursor};

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

const READ_SIZE: usize = 4 << 10;
/// How much may be read early, to see how far a client has run ahead.
const READ_AHEAD: usize = 32 << 10;

/// A line with its ending, or a part of a line that is past the limit.
pub struct Line {
    pub bytes: Bytes,
    /// More of the same line follows.
    pub cut: bool,
}

pub struct Lines<R> {
    source: R,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line feed.
    searched: usize,
    limit: usize,
    ended: bool,
    /// Bytes read from the source so far.
    received: u64,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(source: R, limit: usize) -> Lines<R> {
        Lines {
            source,
            buffer: BytesMut::new(),
            searched: 0,
            limit,
            ended: false,
            received: 0,
        }
    }

    /// `None` at the end of the stream. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            let line = self.buffered();
            if line.is_some() || self.ended {
                return Ok(line);
            }
            self.fill().await?;
        }
    }

    /// The next line, if it has arrived.
    pub fn buffered(&mut self) -> Option<Line> {
        let window = self.buffer.len().min(self.limit);
        let unsearched = self.buffer.get(self.searched..window)?;
        let (length, cut) = match memchr::memchr(b'\n', unsearched) {
            Some(at) => (self.searched + at + 1, false),
            None if window == self.limit => (window, true),
            // Some servers act on a last line that has no ending.
            None if self.ended && window > 0 => (window, false),
            None => {
                self.searched = window;
                return None;
            }
        };
        self.searched = 0;
        Some(Line {
            bytes: self.buffer.split_to(length).freeze(),
            cut,
        })
    }

    /// Whether any of the next line has been read.
    pub fn has_more(&self) -> bool {
        !self.buffer.is_empty()
    }

    /// The next line if all of it has arrived, without taking it.
    pub fn peek(&self) -> Option<&[u8]> {
        let end = memchr::memchr(b'\n', &self.buffer).filter(|end| *end < self.limit)?;
        self.buffer.get(..=end)
    }

    /// How many bytes have been taken as lines.
    pub fn taken(&self) -> u64 {
        self.received - self.buffer.len() as u64
    }

    /// How many bytes have arrived by now. It waits for none.
    pub async fn arrived(&mut self) -> u64 {
        while !self.ended && self.buffer.len() < READ_AHEAD {
            tokio::select! {
                biased;
                // A broken connection is found again by the next read or write.
                Ok(()) = tokio::task::coop::unconstrained(self.fill()) => {}
                () = std::future::ready(()) => break,
            }
        }
        self.received
    }

    /// Ready when the peer has closed its side and left nothing to read.
    pub async fn exhausted(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() && !self.ended {
            self.fill().await?;
        }
        if !self.buffer.is_empty() {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    /// All that was not yet taken as a line.
    pub fn into_rest(self) -> impl AsyncRead + Unpin {
        Cursor::new(self.buffer).chain(self.source)
    }

    async fn fill(&mut self) -> io::Result<()> {
        self.buffer.reserve(READ_SIZE);
        let length = self.source.read_buf(&mut self.buffer).await?;
        self.received += length as u64;
        self.ended = length == 0;
        Ok(())
    }
}
