//! Moves a body onto an HTTP/2 stream, no faster than its receiver takes it.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::SendStream;

use super::body::{Body, Broken, Piece};
use super::buffer::Buffer;

/// This much goes out without asking for room, which spares small calls the bookkeeping.
const UNMETERED: usize = 16 << 10;

/// How much of a streamed request is kept, in case its connection turns it away unread.
const REPLAYABLE: usize = 64 << 10;

pub(super) struct Pump {
    pub stream: SendStream<Bytes>,
    body: Body,
    /// A piece that waits for room.
    waiting: Option<(Bytes, bool)>,
    sent: usize,
    /// All that was taken from the body, while that is little.
    taken: Option<Buffer>,
}

pub(super) enum Stopped {
    Sender(Broken),
    Receiver,
}

impl Pump {
    pub fn new(body: Body, stream: SendStream<Bytes>) -> Pump {
        Pump {
            stream,
            body,
            waiting: None,
            sent: 0,
            taken: None,
        }
    }

    pub fn replayable(body: Body, stream: SendStream<Bytes>) -> Pump {
        Pump {
            taken: Some(Buffer::default()),
            ..Pump::new(body, stream)
        }
    }

    pub fn forget_taken(&mut self) {
        self.taken = None;
    }

    /// The body as it was at first, if all of it is still at hand.
    pub fn rewind(mut self) -> Option<Body> {
        self.body.unread(self.taken?.into_bytes());
        Some(self.body)
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Stopped>> {
        loop {
            let (data, last) = match self.waiting.take() {
                Some(piece) => piece,
                None => match ready!(self.poll_piece(cx))? {
                    Piece::Data(data) => (data, false),
                    Piece::Last(data) => (data, true),
                    Piece::End(None) => (Bytes::new(), true),
                    Piece::End(Some(trailers)) => {
                        let sent = self.stream.send_trailers(trailers);
                        return Poll::Ready(sent.map_err(|_| Stopped::Receiver));
                    }
                },
            };
            if data.is_empty() && !last {
                continue;
            }
            if !data.is_empty() && self.poll_room(cx)?.is_pending() {
                self.waiting = Some((data, last));
                return Poll::Pending;
            }
            self.sent = self.sent.saturating_add(data.len());
            self.stream
                .send_data(data, last)
                .map_err(|_| Stopped::Receiver)?;
            if last {
                return Poll::Ready(Ok(()));
            }
        }
    }

    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Result<Piece, Stopped>> {
        let Poll::Ready(piece) = self.body.poll_next(cx) else {
            return self.stream.poll_reset(cx).map(|_| Err(Stopped::Receiver));
        };
        let piece = piece.map_err(Stopped::Sender)?;
        match (&piece, &mut self.taken) {
            (Piece::Data(data) | Piece::Last(data), Some(taken))
                if self.sent == 0 || self.sent + data.len() <= REPLAYABLE =>
            {
                taken.push(data.clone());
            }
            (Piece::End(None), _) => {}
            _ => self.taken = None,
        }
        Poll::Ready(Ok(piece))
    }

    /// Ready once the receiver has granted room for all that was sent before.
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Stopped>> {
        if self.sent >= UNMETERED {
            self.stream.reserve_capacity(1);
            while self.stream.capacity() == 0 {
                if !matches!(ready!(self.stream.poll_capacity(cx)), Some(Ok(_))) {
                    return Poll::Ready(Err(Stopped::Receiver));
                }
            }
        }
        Poll::Ready(Ok(()))
    }
}
