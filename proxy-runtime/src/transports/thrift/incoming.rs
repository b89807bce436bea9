//! Reads Thrift messages from a connection, within the proxy's limits.

use std::io::Cursor;

use sessc_ir::wire::ThriftFormat;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::codecs::thrift::{Garbled, Message, Messages};
use crate::transports::Route;
use crate::transports::budget::Share;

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
            if let Some(message) = self.messages.next_message()? {
                return Ok(Some(message));
            }
            if !self.share.resize(self.messages.buffer.len()) {
                return Err(self.messages.give_up(self.route.no_room().to_string()));
            }
            if !self.fill().await {
                return Ok(None);
            }
        }
    }

    pub fn is_between_messages(&self) -> bool {
        self.messages.buffer.is_empty()
    }

    /// Ready when the peer has closed its side and left nothing to read.
    pub async fn exhausted(&mut self) {
        if !self.is_between_messages() || self.fill().await {
            std::future::pending().await
        }
    }

    /// All that was not yet taken as a message.
    pub fn into_rest(self) -> impl AsyncRead + Unpin {
        Cursor::new(self.messages.buffer).chain(self.source)
    }

    async fn fill(&mut self) -> bool {
        self.messages.buffer.reserve(READ_SIZE);
        matches!(
            self.source.read_buf(&mut self.messages.buffer).await,
            Ok(1..)
        )
    }
}
