//! The body of a request or a reply, whichever version of HTTP carries it.

use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::Stream;
use h2::{Reason, RecvStream};
use http::HeaderMap;
use hyper::body::{Frame, Incoming};

pub(super) enum Piece {
    Data(Bytes),
    /// Data after which nothing comes, not even trailers.
    Last(Bytes),
    End(Option<HeaderMap>),
}

/// Why a call stopped short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Broken {
    /// The stream was reset, and the other side is to see the same code.
    Reset(Reason),
    /// The connection failed.
    Lost,
}

pub(super) struct Body {
    /// What was taken from the source and has yet to go on.
    ahead: Bytes,
    source: Source,
}

enum Source {
    Ended(Option<HeaderMap>),
    Http1(Incoming),
    Http2 {
        stream: RecvStream,
        /// Set once the body has been asked for. A pool counts its open streams by this too.
        wanted: Option<Rc<Cell<bool>>>,
    },
    Made(Pin<Box<dyn Stream<Item = Result<Piece, Broken>>>>),
}

impl Body {
    pub fn empty() -> Body {
        Body::whole(Bytes::new(), None)
    }

    pub fn whole(data: Bytes, trailers: Option<HeaderMap>) -> Body {
        Body {
            ahead: data,
            source: Source::Ended(trailers),
        }
    }

    pub fn http1(incoming: Incoming) -> Body {
        if hyper::body::Body::is_end_stream(&incoming) {
            return Body::empty();
        }
        Body::from(Source::Http1(incoming))
    }

    pub fn http2(stream: RecvStream, wanted: Option<Rc<Cell<bool>>>) -> Body {
        if stream.is_end_stream() {
            return Body::empty();
        }
        Body::from(Source::Http2 { stream, wanted })
    }

    /// A body whose pieces `step` makes, one at a time, as they are asked for.
    pub fn made<S: 'static>(
        state: S,
        step: impl AsyncFn(&mut S) -> Result<Piece, Broken> + Copy + 'static,
    ) -> Body {
        let pieces = futures_util::stream::unfold(state, move |mut state| async move {
            Some((step(&mut state).await, state))
        });
        Body::from(Source::Made(Box::pin(pieces)))
    }

    /// Puts back data that was taken from this body.
    pub fn unread(&mut self, data: Bytes) {
        self.ahead = if self.ahead.is_empty() {
            data
        } else {
            [&data[..], &self.ahead[..]].concat().into()
        };
    }

    pub fn is_empty(&self) -> bool {
        self.ahead.is_empty() && matches!(self.source, Source::Ended(None))
    }

    /// Whether the sender has nothing more to send.
    pub fn has_arrived(&self) -> bool {
        matches!(self.source, Source::Ended(_))
    }

    pub async fn next(&mut self) -> Result<Piece, Broken> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Piece, Broken>> {
        if !self.ahead.is_empty() {
            let data = std::mem::take(&mut self.ahead);
            return Poll::Ready(Ok(Piece::data(data, self.is_empty())));
        }
        let piece = ready!(self.source.poll_next(cx))?;
        if !matches!(piece, Piece::Data(_)) {
            self.source = Source::Ended(None);
        }
        Poll::Ready(Ok(piece))
    }
}

impl From<Source> for Body {
    fn from(source: Source) -> Body {
        Body {
            ahead: Bytes::new(),
            source,
        }
    }
}

impl Source {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Piece, Broken>> {
        use hyper::body::Body as _;
        Poll::Ready(Ok(match self {
            Source::Ended(trailers) => Piece::End(trailers.take()),
            Source::Http1(incoming) => match ready!(Pin::new(&mut *incoming).poll_frame(cx)) {
                None => Piece::End(None),
                Some(frame) => match frame.map_err(|_| Broken::Lost)?.into_data() {
                    Ok(data) => Piece::data(data, incoming.is_end_stream()),
                    Err(frame) => Piece::End(frame.into_trailers().ok()),
                },
            },
            Source::Http2 { stream, wanted } => {
                if let Some(wanted) = wanted {
                    wanted.set(true);
                }
                match ready!(stream.poll_data(cx)).transpose()? {
                    Some(data) => {
                        // A piece is asked for only when the one before has found room, so the
                        // receiver's pace reaches the sender.
                        stream.flow_control().release_capacity(data.len())?;
                        Piece::data(data, stream.is_end_stream())
                    }
                    None => Piece::End(ready!(stream.poll_trailers(cx))?),
                }
            }
            Source::Made(pieces) => {
                ready!(pieces.as_mut().poll_next(cx)).unwrap_or(Ok(Piece::End(None)))?
            }
        }))
    }
}

impl Piece {
    pub fn data(data: Bytes, last: bool) -> Piece {
        if last {
            Piece::Last(data)
        } else {
            Piece::Data(data)
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Broken;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Broken>>> {
        Poll::Ready(match ready!(self.poll_next(cx))? {
            Piece::Data(data) | Piece::Last(data) => Some(Ok(Frame::data(data))),
            Piece::End(trailers) => trailers.map(|trailers| Ok(Frame::trailers(trailers))),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.is_empty()
    }
}

impl From<h2::Error> for Broken {
    fn from(error: h2::Error) -> Broken {
        match error.reason() {
            Some(reason) if error.is_reset() => Broken::Reset(reason),
            _ => Broken::Lost,
        }
    }
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Broken::Reset(reason) => write!(f, "the stream was reset: {reason}"),
            Broken::Lost => f.write_str("the connection was lost"),
        }
    }
}

impl std::error::Error for Broken {}
