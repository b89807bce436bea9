//! gRPC calls that stream in either direction or both. Each message is judged on its own.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use h2::Reason;
use http::{HeaderMap, Response, request, response};

use super::Answer;
use super::exchange::{Exchange, Halt};
use super::readings::Readings;
use super::refusals;
use crate::codecs::{self, Frame, Frames, GrpcCall, Origin, Outcome, Side};
use crate::sessions::{Failure, Refusal, StreamedRequests};
use crate::transports::budget::Share;
use crate::transports::web::body::{Body, Broken, Piece};
use crate::transports::web::{Client, upstream};
use crate::transports::{Event, Lane};

/// A message that no mapping reads is streamed once it is longer than this.
const UNREAD_LIMIT: usize = 16 << 10;

pub(super) async fn relay(
    client: &Client,
    call: Readings<GrpcCall>,
    head: request::Parts,
    body: Body,
) -> Answer {
    let streams_requests = call.streams_requests();
    let exchange = Exchange::new(client, call, &head);
    let stream = Rc::new(Stream {
        exchange: Rc::clone(&exchange),
        lane: Rc::clone(&client.lane),
        head: head.clone(),
        origin: client.latest.get(),
        requests: RefCell::default(),
        refused: Cell::new(None),
    });
    let relayed = async {
        let body = if !streams_requests {
            exchange.admit(&head, body).await?
        } else if body.is_empty() {
            body
        } else {
            Messages::of(&stream, Head::Request, body)
        };
        let sent = upstream::send(client, head, body).await;
        let (head, body) = sent
            .map_err(|why| {
                stream.close_open(Some(why.failure()));
                match stream.refused.take() {
                    Some(refusal) => Halt::Refused(refusal, Side::Request),
                    None => Halt::Unanswered(why),
                }
            })?
            .into_parts();
        if body.is_empty() {
            (stream.end(&head, None).await)
                .map_err(|refusal| Halt::Refused(refusal, Side::Reply))?;
            return Ok(Response::from_parts(head, body));
        }
        let body = Messages::of(&stream, Head::Reply(head.clone()), body);
        Ok(Response::from_parts(head, body))
    };
    relayed.await.or_else(|halt| exchange.halt(halt))
}

/// What the two directions share.
struct Stream {
    exchange: Rc<Exchange<GrpcCall>>,
    lane: Rc<Lane>,
    head: request::Parts,
    origin: Origin,
    requests: RefCell<StreamedRequests>,
    /// Why the requests were cut off, for the reply to tell the client.
    refused: Cell<Option<Refusal>>,
}

impl Stream {
    /// Whether a mapping reads the messages of this direction, in the editions that there are now.
    fn reads(&self, head: &Head) -> bool {
        let mut readings = self.exchange.binding.borrow_mut();
        readings.catch_up(self.lane.editions(), |it| it.grpc(&self.head, self.origin));
        readings.any(match head {
            Head::Request => GrpcCall::reads_request,
            Head::Reply(_) => GrpcCall::reads_reply,
        })
    }

    async fn request(&self, body: codecs::Body<'_>) -> Result<(), Refusal> {
        let sighted = Readings::sight(&self.exchange.binding, |it| it.request(&self.head, body));
        let Some((route, mut sighting)) = sighted.await else {
            return Ok(());
        };
        sighting.sender.clone_from(&self.exchange.sender);
        if self.requests.borrow().are_answered() {
            return route.engine.one_way(sighting).await;
        }
        let call = route.engine.request(sighting).await?;
        self.requests.borrow_mut().push(call);
        Ok(())
    }

    async fn reply(&self, head: &response::Parts, body: codecs::Body<'_>) -> Result<(), Refusal> {
        self.close_open(None);
        match Readings::sight(&self.exchange.binding, |it| it.streamed_reply(head, body)).await {
            Some((route, sighting)) => route.engine.one_way(sighting).await,
            None => Ok(()),
        }
    }

    async fn end(
        &self,
        head: &response::Parts,
        trailers: Option<&HeaderMap>,
    ) -> Result<(), Refusal> {
        let outcome =
            (self.exchange.binding.borrow_mut()).reply(head, codecs::Body::Unread, trailers);
        self.close_open(match outcome {
            Outcome::Failed(failure) => Some(failure),
            _ => None,
        });
        match outcome {
            Outcome::Reply(sighting) => {
                let route = Rc::clone(self.exchange.binding.borrow().route());
                route.engine.one_way(sighting).await
            }
            _ => Ok(()),
        }
    }

    fn close_open(&self, failure: Option<Failure>) {
        let mut requests = self.requests.borrow_mut();
        // The only request of a call that streams just its replies.
        if let Some(call) = self.exchange.call.take() {
            requests.push(call);
        }
        requests.settle(failure);
    }
}

enum Head {
    Request,
    Reply(response::Parts),
}

/// One direction of a stream.
struct Messages {
    stream: Rc<Stream>,
    head: Head,
    body: Body,
    /// Whether a mapping reads these messages.
    reads: bool,
    frames: Frames,
    share: Share,
    /// Whether the latest message went on. The rest of an oversized one shares its fate.
    passing: bool,
    /// The body's trailers, if it has ended.
    ending: Option<Option<HeaderMap>>,
}

impl Messages {
    fn of(stream: &Rc<Stream>, head: Head, body: Body) -> Body {
        let route = &stream.exchange.route;
        let messages = Messages {
            stream: Rc::clone(stream),
            head,
            body,
            reads: false,
            frames: Frames::new(UNREAD_LIMIT.min(route.limits.message_size)),
            share: route.budget.share(),
            passing: true,
            ending: None,
        };
        if route.enforces {
            Body::made(messages, async |messages| messages.enforce().await)
        } else {
            Body::made(messages, async |messages| messages.observe().await)
        }
    }

    /// The next message that passes.
    async fn enforce(&mut self) -> Result<Piece, Broken> {
        loop {
            if let Some(frame) = self.next_frame() {
                match self.judge(frame).await {
                    Ok(Some(data)) => return Ok(Piece::Data(data)),
                    Ok(None) => continue,
                    Err(refusal) => return self.refuse(refusal).await,
                }
            }
            if let Some(trailers) = self.ending.take() {
                return match self.end(trailers.as_ref()).await {
                    Ok(()) => Ok(Piece::End(trailers)),
                    Err(refusal) => self.refuse(refusal).await,
                };
            }
            if !self.share.resize(self.frames.gathered()) {
                return self.refuse(self.stream.exchange.route.no_room()).await;
            }
            let Some(piece) = self.share.unless_crowded_out(self.body.next()).await else {
                return self.refuse(self.stream.exchange.route.too_slow()).await;
            };
            match piece {
                Ok(Piece::Data(data) | Piece::Last(data)) => self.frames.push(data),
                Ok(Piece::End(trailers)) => self.ending = Some(trailers),
                Err(broken) => return self.broken(broken),
            }
        }
    }

    /// The next piece as it came, once the messages that it completes have been judged.
    async fn observe(&mut self) -> Result<Piece, Broken> {
        let piece = self.body.next().await?;
        if let Piece::Data(data) | Piece::Last(data) = &piece {
            self.frames.push(data.clone());
        }
        self.ending = match &piece {
            Piece::Data(_) => None,
            Piece::Last(_) => Some(None),
            Piece::End(trailers) => Some(trailers.clone()),
        };
        while let Some(frame) = self.next_frame() {
            let _never_refused = self.judge(frame).await;
        }
        if !self.share.resize(self.frames.gathered())
            && let Some(frame) = self.frames.give_up()
        {
            self.stream
                .exchange
                .route
                .counters
                .count(Event::BufferLimit);
            let _never_refused = self.judge(frame).await;
        }
        if let Some(trailers) = self.ending.take() {
            let _never_refused = self.end(trailers.as_ref()).await;
        }
        Ok(piece)
    }

    fn next_frame(&mut self) -> Option<Frame> {
        self.reads = self.stream.reads(&self.head);
        if self.reads {
            (self.frames).raise_limit(self.stream.exchange.route.limits.message_size);
        }
        let next = self.frames.next_frame();
        if self.reads && matches!(next, Some(Frame::TooLarge(_))) {
            (self.stream.exchange.route.counters).count(Event::MessageLimit);
        }
        next.or_else(|| {
            // A message that is cut short by a failure is no fault of its own.
            let succeeded = match (&self.head, self.ending.as_ref()?) {
                (Head::Request, _) => true,
                (Head::Reply(_), trailers) => trailers
                    .as_ref()
                    .and_then(|t| t.get("grpc-status"))
                    .is_some_and(|code| code == "0"),
            };
            let cut_short = self.frames.rest();
            (succeeded && !cut_short.is_empty()).then_some(Frame::Message(cut_short))
        })
    }

    /// The frame's bytes, unless they are dropped. An error ends the call.
    async fn judge(&mut self, frame: Frame) -> Result<Option<Bytes>, Refusal> {
        let (data, whole) = match frame {
            Frame::Message(data) => (data, true),
            Frame::TooLarge(data) => (data, false),
            Frame::Overflow(data) => return Ok(self.passing.then_some(data)),
        };
        let seen = match (self.reads, whole) {
            (false, _) => codecs::Body::Unread,
            (true, true) => codecs::Body::Whole(&data),
            (true, false) => codecs::Body::TooLarge,
        };
        let verdict = match &self.head {
            Head::Request => self.stream.request(seen).await,
            Head::Reply(head) => self.stream.reply(head, seen).await,
        };
        self.passing = verdict.is_ok();
        match verdict {
            Ok(()) => Ok(Some(data)),
            // Ending the call would punish the other sessions on it.
            Err(refusal)
                if refusal.is_final() && self.stream.exchange.binding.borrow().is_shared() =>
            {
                Ok(None)
            }
            Err(refusal) if refusal.is_silent() => Ok(None),
            Err(refusal) => Err(refusal),
        }
    }

    async fn end(&self, trailers: Option<&HeaderMap>) -> Result<(), Refusal> {
        match &self.head {
            Head::Request => Ok(()),
            Head::Reply(head) => self.stream.end(head, trailers).await,
        }
    }

    async fn refuse(&self, refusal: Refusal) -> Result<Piece, Broken> {
        if let Head::Reply(_) = self.head {
            return Ok(self.last_word(&refusal, Side::Reply));
        }
        // A reset discards what the connection has queued, so let it write the good messages.
        tokio::task::yield_now().await;
        self.stream.refused.set(Some(refusal));
        // Ending the requests in good order would have the server act on a part of them.
        Err(Broken::Reset(Reason::CANCEL))
    }

    fn broken(&self, broken: Broken) -> Result<Piece, Broken> {
        let refusal = self.stream.refused.take().ok_or(broken)?;
        Ok(self.last_word(&refusal, Side::Request))
    }

    fn last_word(&self, refusal: &Refusal, side: Side) -> Piece {
        self.stream.close_open(Some(Failure::Indefinite));
        self.stream.exchange.route.counters.count(Event::Refusal);
        Piece::End(Some(refusals::trailers(refusal, side)))
    }
}
