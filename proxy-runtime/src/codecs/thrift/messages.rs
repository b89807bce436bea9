//! Splits a stream into Thrift messages, however its bytes arrive.

use bytes::{Bytes, BytesMut};
use sessc_ir::wire::ThriftFormat;

use super::cursor::{Cursor, Header, OTHER_STYLE, Skipper, Stop, Tag};

const FRAME_PREFIX: usize = 4;

pub struct Messages {
    format: ThriftFormat,
    limit: usize,
    pub buffer: BytesMut,
    arriving: Option<Arriving>,
}

/// A message whose header has come.
struct Arriving {
    header: Header,
    /// Where its struct starts, and how far that has been followed.
    start: usize,
    reached: usize,
    skipper: Skipper,
}

pub struct Message {
    pub header: Header,
    /// As it was sent, with its frame.
    pub bytes: Bytes,
    /// Its arguments or its result.
    pub body: Bytes,
}

/// Why a stream cannot be followed any further.
#[derive(Debug)]
pub struct Garbled {
    pub cause: String,
    pub header: Option<Header>,
    pub is_too_large: bool,
}

impl Messages {
    pub fn new(format: ThriftFormat, limit: usize) -> Messages {
        Messages {
            format,
            limit,
            buffer: BytesMut::new(),
            arriving: None,
        }
    }

    /// `None` if more must be added to the buffer first.
    pub fn next_message(&mut self) -> Result<Option<Message>, Garbled> {
        let prefix = if self.format.framed { FRAME_PREFIX } else { 0 };
        let frame = self.buffer.first_chunk().filter(|_| self.format.framed);
        let frame =
            frame.map(|length| (u32::from_be_bytes(*length) as usize).saturating_add(prefix));
        let outcome = self.follow(prefix, frame);
        let size = match outcome {
            Ok(end) => end,
            Err(Stop::Short(more)) => frame.unwrap_or(self.buffer.len().saturating_add(more)),
            Err(Stop::Malformed(_)) => 0,
        };
        let is_too_large = size > self.limit.saturating_add(prefix);
        let cause = match outcome {
            _ if is_too_large => {
                format!(
                    "the message is larger than the limit of {} bytes",
                    self.limit
                )
            }
            Ok(end) => return Ok(self.take(end)),
            Err(Stop::Short(_)) => return Ok(None),
            Err(Stop::Malformed(cause)) => format!("the message is not Thrift: {cause}"),
        };
        Err(Garbled {
            is_too_large,
            ..self.give_up(cause)
        })
    }

    pub fn give_up(&mut self, cause: String) -> Garbled {
        let header = self.arriving.take().map(|arriving| arriving.header);
        Garbled {
            cause,
            header,
            is_too_large: false,
        }
    }

    /// Where the message ends. `frame` is where its frame does.
    fn follow(&mut self, prefix: usize, frame: Option<usize>) -> Result<usize, Stop> {
        // A message with no frame starts with what would be a negative length.
        if self.format.framed && self.buffer.first().is_some_and(|first| *first >= 0x80) {
            return Err(OTHER_STYLE);
        }
        let end = frame.unwrap_or(usize::MAX).min(self.buffer.len());
        let from = |at: usize| {
            let rest = self.buffer.get(at..end).ok_or(Stop::Short(1))?;
            Ok(Cursor {
                rest,
                compact: self.format.compact,
            })
        };
        let mut step = || {
            let arriving = match &mut self.arriving {
                Some(arriving) => arriving,
                none => {
                    let (mut cursor, mut skipper) = (from(prefix)?, Skipper::default());
                    let header = cursor.header()?;
                    skipper.enter(Tag::Struct, &mut cursor)?;
                    let start = end - cursor.rest.len();
                    none.insert(Arriving {
                        header,
                        start,
                        reached: start,
                        skipper,
                    })
                }
            };
            let mut cursor = from(arriving.reached)?;
            let outcome = arriving.skipper.resume(&mut cursor);
            arriving.reached = end - cursor.rest.len();
            outcome.map(|()| arriving.reached)
        };
        // A server would take what is left in a frame for another call.
        match (step(), frame) {
            (Ok(reached), Some(frame)) if reached < frame => {
                Err(Stop::Malformed("its frame goes on after it"))
            }
            (Err(Stop::Short(_)), Some(frame)) if frame == end => {
                Err(Stop::Malformed("its frame ends inside it"))
            }
            (outcome, _) => outcome,
        }
    }

    fn take(&mut self, end: usize) -> Option<Message> {
        let Arriving { header, start, .. } = self.arriving.take()?;
        let bytes = self.buffer.split_to(end).freeze();
        if self.buffer.is_empty() {
            // An idle connection would otherwise keep as much room as its last message took.
            self.buffer = BytesMut::new();
        }
        Some(Message {
            header,
            body: bytes.slice(start..),
            bytes,
        })
    }
}
