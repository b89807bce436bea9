//! gRPC's framing: a flag, a length and a message.

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};
use http::HeaderMap;

use crate::codecs::{Body, compression};
use crate::sessions::Fault;

const PREFIX: usize = 5;

/// Splits a stream into messages, however its bytes arrive.
pub struct Frames {
    limit: usize,
    /// The start of a message that has arrived in several chunks.
    gathered: BytesMut,
    /// What follows `gathered`. Messages that lie wholly in here are never copied.
    chunk: Bytes,
    /// How much of an oversized message is still to come.
    overflow: usize,
}

/// Joined, the frames are the bytes that were pushed.
#[derive(Debug, PartialEq)]
pub enum Frame {
    Message(Bytes),
    /// The first bytes of a message that is past the limit.
    TooLarge(Bytes),
    /// More of that message.
    Overflow(Bytes),
}

/// The length of the message that `bytes` begin with, its prefix included.
pub fn framed_length(bytes: &[u8]) -> Option<usize> {
    let &[_, length @ ..] = bytes.first_chunk::<PREFIX>()?;
    Some((u32::from_be_bytes(length) as usize).saturating_add(PREFIX))
}

impl Frames {
    pub fn new(limit: usize) -> Frames {
        Frames {
            limit: limit.saturating_add(PREFIX),
            gathered: BytesMut::new(),
            chunk: Bytes::new(),
            overflow: 0,
        }
    }

    pub fn raise_limit(&mut self, limit: usize) {
        self.limit = self.limit.max(limit.saturating_add(PREFIX));
    }

    pub fn push(&mut self, chunk: Bytes) {
        self.chunk = match self.chunk.is_empty() {
            true => chunk,
            false => [&*self.chunk, &*chunk].concat().into(),
        };
    }

    pub fn next_frame(&mut self) -> Option<Frame> {
        if self.overflow > 0 {
            let part = self.chunk.split_to(self.overflow.min(self.chunk.len()));
            self.overflow -= part.len();
            return (!part.is_empty()).then_some(Frame::Overflow(part));
        }
        if self.gathered.is_empty()
            && let Some(length) = framed_length(&self.chunk)
            && length <= self.chunk.len().min(self.limit)
        {
            return Some(Frame::Message(self.chunk.split_to(length)));
        }
        self.gather(PREFIX);
        let length = framed_length(&self.gathered)?;
        if length > self.limit {
            self.overflow = length - PREFIX;
            return Some(Frame::TooLarge(self.take_gathered()));
        }
        self.gather(length);
        (self.gathered.len() == length).then(|| Frame::Message(self.take_gathered()))
    }

    /// What was pushed and is in no frame yet. At the end of a stream, a message cut short.
    pub fn rest(&mut self) -> Bytes {
        self.gather(usize::MAX);
        self.take_gathered()
    }

    /// How much memory the message that is arriving takes so far.
    pub fn gathered(&self) -> usize {
        self.gathered.len()
    }

    /// Treats the message that is arriving as past the limit.
    pub fn give_up(&mut self) -> Option<Frame> {
        self.overflow = framed_length(&self.gathered)? - self.gathered.len();
        Some(Frame::TooLarge(self.take_gathered()))
    }

    fn gather(&mut self, total: usize) {
        let wanted = total.saturating_sub(self.gathered.len());
        let part = self.chunk.split_to(wanted.min(self.chunk.len()));
        self.gathered.extend_from_slice(&part);
    }

    /// Gives the buffer away, so that an idle stream does not keep one as big as its last message.
    fn take_gathered(&mut self) -> Bytes {
        std::mem::take(&mut self.gathered).freeze()
    }
}

/// The protobuf bytes of a body that should be exactly one message.
pub fn unframe<'a>(
    headers: &HeaderMap,
    body: Body<'a>,
    limit: usize,
) -> Result<Cow<'a, [u8]>, Fault> {
    let unreadable = |cause: &str| Err(Fault::Unreadable(cause.into()));
    let framed = body.within(limit.saturating_add(PREFIX), limit)?;
    if !(headers.get_all(http::header::CONTENT_TYPE).iter()).all(|t| is_protobuf(t.as_bytes())) {
        return unreadable("the content type is not application/grpc with protobuf");
    }
    let message = match (framed_length(framed), framed.get(PREFIX..)) {
        (Some(length), Some(message)) if length == framed.len() => message,
        (Some(length), _) if length < framed.len() => {
            return unreadable("the body goes on after its one message");
        }
        _ if framed.is_empty() => return unreadable("the body has no message"),
        _ => return unreadable("the body ends inside its message"),
    };
    if framed.first() == Some(&0) {
        return Ok(Cow::Borrowed(message));
    }
    let mut codings = headers.get_all("grpc-encoding").iter();
    match (framed.first(), codings.next(), codings.next()) {
        (Some(1), Some(coding), None) => {
            compression::decompress(coding.as_bytes(), message, limit).map(Cow::Owned)
        }
        (Some(1), ..) => unreadable("a compressed message needs exactly one grpc-encoding"),
        _ => unreadable("the message has an unknown flag"),
    }
}

fn is_protobuf(content_type: &[u8]) -> bool {
    let Some((base, subtype)) = content_type.split_at_checked("application/grpc".len()) else {
        return false;
    };
    // grpc-go takes what follows `;` for a codec's name, just like what follows `+`.
    let names_protobuf = |name: &[u8]| {
        let name = name.split(|byte| *byte == b';').next().unwrap_or_default();
        name.eq_ignore_ascii_case(b"proto") || name.eq_ignore_ascii_case(b"protobuf")
    };
    base.eq_ignore_ascii_case(b"application/grpc")
        && match subtype {
            [] | [b';'] => true,
            [b'+', name @ ..] => names_protobuf(name),
            [b';', parameter @ ..] => parameter.contains(&b'=') || names_protobuf(parameter),
            _ => false,
        }
}
