//! Reads Thrift messages from a connection, within the proxy's limits.

use std::io::Cursor;

use bytes::BytesMut;
use sessc_ir::wire::ThriftFormat;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::codecs::thrift::{Garbled, Message, Messages};
use crate::transports::budget::Share;
use crate::transports::{Event, Route};

const READ_SIZE: usize = 4 << 10;

pub(super) struct Incoming<'a, R> {
    route: &'a Route,
    source: R,
    messages: Messages,
    share: Share,
}

impl<'a, R: AsyncRead + Unpin> Incoming<'a, R> {
    pub fn new(route: &'a Route, format: ThriftFormat, source: R) -> Self {
        Incoming {
            route,
            source,
            messages: Messages::new(format, route.limits.message_size),
            share: route.budget.share(),
        }
    }

    /// `None` once the connection has ended or failed. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Result<Option<Message>, Garbled> {
        loop {
            let next = self.messages.next_message().inspect_err(|garbled| {
                if garbled.is_too_large {
                    self.route.counters.count(Event::MessageLimit);
                }
            });
            if let Some(message) = next? {
                return Ok(Some(message));
            }
            if !self.share.resize(self.messages.buffer.len()) {
                return Err(self.messages.give_up(self.route.no_room().to_string()));
            }
            let more = fill(&mut self.source, &mut self.messages.buffer);
            match self.share.unless_crowded_out(more).await {
                Some(true) => {}
                Some(false) => return Ok(None),
                None => return Err(self.messages.give_up(self.route.too_slow().to_string())),
            }
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.messages.buffer.is_empty()
    }

    /// Ready when the peer has closed its side and left nothing to read.
    pub async fn exhausted(&mut self) {
        if !self.is_between_messages() || fill(&mut self.source, &mut self.messages.buffer).await {
            std::future::pending().await
        }
    }

    /// All that was not yet taken as a message.
    pub fn into_rest(self) -> impl AsyncRead + Unpin {
        Cursor::new(self.messages.buffer).chain(self.source)
    }
}

async fn fill(source: &mut (impl AsyncRead + Unpin), buffer: &mut BytesMut) -> bool {
    buffer.reserve(READ_SIZE);
    matches!(source.read_buf(buffer).await, Ok(1..))
}
