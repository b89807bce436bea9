//! The two ways to read a body: hold it until it is judged, or judge a copy as it passes.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;

use super::exchange::Halt;
use crate::codecs::{self, Side};
use crate::transports::budget::Share;
use crate::transports::web::body::{Body, Piece};
use crate::transports::web::buffer::Buffer;
use crate::transports::{Event, Route};

/// Room for gRPC's prefix. The codecs hold a message to the exact limit.
const FRAMING: usize = 5;

/// How a body tells its length before it ends.
#[derive(Clone, Copy)]
pub(super) enum Length {
    Declared(Option<usize>),
    GrpcPrefix,
}

impl Length {
    pub fn declared(headers: &HeaderMap) -> Length {
        let length = headers.get(http::header::CONTENT_LENGTH);
        Length::Declared(length.and_then(|value| value.to_str().ok()?.parse().ok()))
    }

    fn announced(self, start: &[u8]) -> Option<usize> {
        match self {
            Length::Declared(length) => length,
            Length::GrpcPrefix => codecs::grpc::framed_length(start),
        }
    }

    fn exceeds(self, start: &[u8], limit: usize) -> bool {
        self.announced(start).unwrap_or(0).max(start.len()) > limit.saturating_add(FRAMING)
    }
}

pub(super) enum Held {
    Whole(Bytes, Option<HeaderMap>),
    /// With what was read of it put back.
    TooLarge(Body),
}

impl Held {
    pub fn seen(&self) -> codecs::Body<'_> {
        match self {
            Held::Whole(data, _) => codecs::Body::Whole(data),
            Held::TooLarge(_) => codecs::Body::TooLarge,
        }
    }

    pub fn into_body(self) -> Body {
        match self {
            Held::Whole(data, trailers) => Body::whole(data, trailers),
            Held::TooLarge(body) => body,
        }
    }
}

pub(super) async fn hold(
    route: &Route,
    mut body: Body,
    length: Length,
    side: Side,
) -> Result<Held, Halt> {
    let mut buffer = Buffer::default();
    let mut share = route.budget.share();
    loop {
        if length.exceeds(buffer.as_slice(), route.limits.message_size) {
            route.counters.count(Event::MessageLimit);
            body.unread(buffer.into_charged_bytes(share));
            return Ok(Held::TooLarge(body));
        }
        if !share.resize(buffer.as_slice().len()) {
            return Err(Halt::Refused(route.no_room(), side));
        }
        let Some(piece) = share.unless_crowded_out(body.next()).await else {
            return Err(Halt::Refused(route.too_slow(), side));
        };
        match piece.map_err(|broken| Halt::broken(broken, side))? {
            Piece::Data(data) | Piece::Last(data) => buffer.push(data),
            Piece::End(trailers) => {
                return Ok(Held::Whole(buffer.into_charged_bytes(share), trailers));
            }
        }
    }
}

/// What [`watch`] shows its judge, and when.
#[derive(Clone, Copy)]
pub(super) enum Watch {
    /// Only the trailers.
    End,
    /// A copy of the body, with the trailers.
    CopyAtEnd(Length),
    /// A copy, as soon as it is all there: a server need not wait for the end to answer.
    CopyWhenComplete(Length),
}

/// The same body, at the same pace. `judge` runs before the piece that completes it goes on, and
/// may give other trailers. It never runs if the body breaks off.
pub(super) async fn watch<J>(route: &Arc<Route>, body: Body, watch: Watch, judge: J) -> Body
where
    J: AsyncFnOnce(codecs::Body<'_>, Option<&HeaderMap>) -> Option<HeaderMap> + 'static,
{
    let mut watcher = Watcher {
        route: route.clone(),
        watch,
        copy: Some((Buffer::default(), route.budget.share())),
        judge: Some(judge),
    };
    if body.is_empty() {
        watcher.judge(None).await;
        return body;
    }
    Body::made((body, watcher), async |(body, watcher)| {
        let piece = body.next().await?;
        Ok(watcher.see(piece).await)
    })
}

struct Watcher<J> {
    route: Arc<Route>,
    watch: Watch,
    /// Given up once it is too large.
    copy: Option<(Buffer, Share)>,
    judge: Option<J>,
}

impl<J> Watcher<J>
where
    J: AsyncFnOnce(codecs::Body<'_>, Option<&HeaderMap>) -> Option<HeaderMap>,
{
    async fn see(&mut self, piece: Piece) -> Piece {
        let complete = match &piece {
            Piece::Data(data) => self.keep(data),
            Piece::Last(data) => {
                self.keep(data);
                true
            }
            Piece::End(_) => true,
        };
        match piece {
            Piece::End(trailers) => Piece::End(self.judge(trailers.as_ref()).await.or(trailers)),
            piece if complete => {
                self.judge(None).await;
                piece
            }
            piece => piece,
        }
    }

    /// Whether the body can be judged without waiting for its end.
    fn keep(&mut self, data: &Bytes) -> bool {
        let (Watch::CopyAtEnd(length) | Watch::CopyWhenComplete(length), Some((buffer, share))) =
            (self.watch, &mut self.copy)
        else {
            return false;
        };
        buffer.push(data.clone());
        let copied = buffer.as_slice();
        let complete = length
            .announced(copied)
            .is_some_and(|total| copied.len() >= total);
        if length.exceeds(copied, self.route.limits.message_size) {
            self.route.counters.count(Event::MessageLimit);
            self.copy = None;
        } else if !share.resize(copied.len()) {
            self.route.counters.count(Event::BufferLimit);
            self.copy = None;
        }
        matches!(self.watch, Watch::CopyWhenComplete(_)) && (complete || self.copy.is_none())
    }

    async fn judge(&mut self, trailers: Option<&HeaderMap>) -> Option<HeaderMap> {
        let copy = self.copy.take();
        let seen = match (self.watch, &copy) {
            (Watch::End, _) => codecs::Body::Unread,
            (_, Some((buffer, _))) => codecs::Body::Whole(buffer.as_slice()),
            (_, None) => codecs::Body::TooLarge,
        };
        self.judge.take()?(seen, trailers).await
    }
}
