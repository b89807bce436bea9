//! Takes one bound call past the engine, to the inner service and back.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, Request, Response, request, response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame as Piece;
use sessc_proxy_runtime::codecs::{self, ABORTED, Frame, Frames, GrpcCall, Outcome, Side};
use sessc_proxy_runtime::sessions::{Abort, Failure, Refusal, Sighting, StreamedRequests};
use tonic::Status;
use tonic::body::Body;

use super::{MAX_MESSAGE, Shared};

pub(super) struct Relay {
    monitor: Arc<Shared>,
    state: Mutex<State>,
    /// The session that is named after this call, and so ends with it.
    session: Option<Arc<str>>,
}

struct State {
    binding: GrpcCall,
    requests: StreamedRequests,
    /// Why a stream's requests were cut off, for the reply to tell the client.
    refused: Option<Status>,
}

/// A body of one message, as far as it has been read.
struct Held {
    data: Bytes,
    trailers: Option<HeaderMap>,
    /// Present if the body is too large to hold.
    rest: Option<Body>,
}

impl Held {
    async fn read(mut body: Body) -> Result<Held, Status> {
        let (mut data, mut trailers) = (BytesMut::new(), None);
        let fits = |data: &BytesMut| data.len() <= MAX_MESSAGE + 5;
        while fits(&data)
            && let Some(piece) = body.frame().await
        {
            match piece?.into_data() {
                Ok(more) => data.extend_from_slice(&more),
                Err(piece) => trailers = piece.into_trailers().ok(),
            }
        }
        Ok(Held {
            rest: (!fits(&data)).then_some(body),
            data: data.freeze(),
            trailers,
        })
    }

    fn seen(&self) -> codecs::Body<'_> {
        match self.rest {
            None => codecs::Body::Whole(&self.data),
            Some(_) => codecs::Body::TooLarge,
        }
    }

    fn into_body(self) -> Body {
        let data = (!self.data.is_empty()).then(|| Piece::data(self.data));
        let pieces = data.into_iter().chain(self.trailers.map(Piece::trailers));
        let pieces: Vec<_> = pieces.map(Ok).collect();
        if pieces.is_empty() {
            return Body::empty();
        }
        let rest = http_body_util::BodyStream::new(self.rest.unwrap_or_default());
        Body::new(StreamBody::new(stream::iter(pieces).chain(rest)))
    }
}

impl Relay {
    pub fn new(monitor: Arc<Shared>, binding: GrpcCall, session: Option<Arc<str>>) -> Arc<Relay> {
        let state = Mutex::new(State {
            binding,
            requests: StreamedRequests::default(),
            refused: None,
        });
        Arc::new(Relay {
            monitor,
            state,
            session,
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn run<E, Sent: Future<Output = Result<Response<Body>, E>>>(
        self: Arc<Self>,
        head: request::Parts,
        body: Body,
        send: impl FnOnce(Request<Body>) -> Sent,
    ) -> Result<Response<Body>, E> {
        let body = match self.admit(&head, body).await {
            Ok(body) => body,
            Err(status) => return Ok(respond(status)),
        };
        let sent = send(Request::from_parts(head, body)).await;
        if let Some(status) = self.take_refusal() {
            return Ok(status.into_http());
        }
        let (head, body) = sent?.into_parts();
        let is_unary = self.lock().binding.is_unary();
        let body = match is_unary {
            true => self.unary_reply(&head, body).await,
            false if hyper::body::Body::is_end_stream(&body) => {
                self.end(&head, None).await.map(|()| body)
            }
            false => Ok(Messages::of(&self, Head::Reply(head.clone()), body)),
        };
        Ok(body.map_or_else(respond, |body| Response::from_parts(head, body)))
    }

    async fn admit(self: &Arc<Self>, head: &request::Parts, body: Body) -> Result<Body, Status> {
        if self.lock().binding.streams_requests() {
            return Ok(Messages::of(self, Head::Request(head.clone()), body));
        }
        let held = Held::read(body).await?;
        let sighting = self.lock().binding.request(head, held.seen());
        let judged = self.request(sighting).await;
        judged.map_err(|refusal| self.monitor.status(&refusal, Side::Request))?;
        Ok(held.into_body())
    }

    async fn request(&self, sighting: Option<Sighting>) -> Result<(), Refusal> {
        let Some(sighting) = sighting else {
            return Ok(());
        };
        let call = self.monitor.engine.request(sighting).await?;
        self.lock().requests.push(call);
        Ok(())
    }

    async fn unary_reply(&self, head: &response::Parts, body: Body) -> Result<Body, Status> {
        let Some(call) = self.lock().requests.take_first() else {
            return Ok(body);
        };
        if let Some(Ok(blame)) = head.headers.get(ABORTED).map(HeaderValue::to_str) {
            call.abort(&Abort {
                blame: blame.into(),
                reason: "the callee's monitor has found a violation".into(),
            });
            return Ok(body);
        }
        let held = Held::read(body).await?;
        // The status of an oversized reply is out of reach, but only a success has a message.
        let success = held.rest.is_some().then(|| trailers(&Status::ok("")));
        let ending = success.as_ref().or(held.trailers.as_ref());
        let outcome = self.lock().binding.reply(head, held.seen(), ending);
        match outcome {
            Outcome::Reply(sighting) => (call.reply(sighting).await)
                .map_err(|refusal| self.monitor.status(&refusal, Side::Reply))?,
            Outcome::Acknowledged => call.acknowledge(),
            Outcome::Failed(failure) => call.fail(failure),
        }
        Ok(held.into_body())
    }

    /// Judges a message that the server sends on a stream.
    async fn streamed(&self, sighting: Option<Sighting>) -> Result<(), Refusal> {
        self.close_open(None);
        match sighting {
            Some(it) => self.monitor.engine.one_way(it).await,
            None => Ok(()),
        }
    }

    /// Judges the end of a stream.
    async fn end(
        &self,
        head: &response::Parts,
        trailers: Option<&HeaderMap>,
    ) -> Result<(), Status> {
        self.take_refusal().map_or(Ok(()), Err)?;
        let outcome = (self.lock().binding).reply(head, codecs::Body::Unread, trailers);
        match outcome {
            Outcome::Reply(sighting) => (self.streamed(Some(sighting)).await)
                .map_err(|refusal| self.monitor.status(&refusal, Side::Reply))?,
            Outcome::Acknowledged => self.close_open(None),
            Outcome::Failed(failure) => self.close_open(Some(failure)),
        }
        Ok(())
    }

    fn take_refusal(&self) -> Option<Status> {
        let status = self.lock().refused.take()?;
        self.close_open(Some(Failure::Indefinite));
        Some(status)
    }

    fn close_open(&self, failure: Option<Failure>) {
        self.lock().requests.settle(failure);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.close_open(Some(Failure::Indefinite));
        if let Some(session) = self.session.take() {
            self.monitor.engine.close(session);
        }
    }
}

enum Head {
    Request(request::Parts),
    Reply(response::Parts),
}

/// One direction of a stream.
struct Messages {
    relay: Arc<Relay>,
    head: Head,
    body: Body,
    frames: Frames,
    /// Whether the latest message went on. The rest of an oversized one shares its fate.
    passing: bool,
}

impl Messages {
    fn of(relay: &Arc<Relay>, head: Head, body: Body) -> Body {
        let messages = Messages {
            relay: relay.clone(),
            head,
            body,
            frames: Frames::new(MAX_MESSAGE),
            passing: true,
        };
        let pieces = stream::unfold(Some(messages), async |messages| {
            let mut messages = messages?;
            let piece = match messages.next().await {
                Ok(piece) => Ok(piece?),
                Err(status) if matches!(messages.head, Head::Reply(_)) => {
                    let status = messages.relay.take_refusal().unwrap_or(status);
                    Ok(Piece::trailers(trailers(&status)))
                }
                // Ending the requests in good order would have the server act on a part of them.
                Err(status) => Err(status),
            };
            let goes_on = piece.as_ref().is_ok_and(Piece::is_data);
            Some((piece, goes_on.then_some(messages)))
        });
        Body::new(StreamBody::new(pieces.fuse()))
    }

    /// The next message that passes, or the end.
    async fn next(&mut self) -> Result<Option<Piece<Bytes>>, Status> {
        loop {
            while let Some(frame) = self.frames.next_frame() {
                if let Some(data) = self.judge(frame).await? {
                    return Ok(Some(Piece::data(data)));
                }
            }
            let ending = match self.body.frame().await.transpose()?.map(Piece::into_data) {
                Some(Ok(data)) => {
                    self.frames.push(data);
                    continue;
                }
                Some(Err(piece)) => piece.into_trailers().ok(),
                None => None,
            };
            if !self.frames.rest().is_empty() {
                return Err(Status::internal("the stream ended inside a message"));
            }
            if let Head::Reply(head) = &self.head {
                self.relay.end(head, ending.as_ref()).await?;
            }
            return Ok(ending.map(Piece::trailers));
        }
    }

    /// The frame's bytes, unless they are dropped. An error ends the call.
    async fn judge(&mut self, frame: Frame) -> Result<Option<Bytes>, Status> {
        let (data, is_whole) = match frame {
            Frame::Message(data) => (data, true),
            Frame::TooLarge(data) => (data, false),
            Frame::Overflow(data) => return Ok(self.passing.then_some(data)),
        };
        let seen = match is_whole {
            true => codecs::Body::Whole(&data),
            false => codecs::Body::TooLarge,
        };
        let relay = &self.relay;
        let (verdict, side) = match &self.head {
            Head::Request(head) => {
                let sighting = relay.lock().binding.request(head, seen);
                (relay.request(sighting).await, Side::Request)
            }
            Head::Reply(head) => {
                let sighting = relay.lock().binding.streamed_reply(head, seen);
                (relay.streamed(sighting).await, Side::Reply)
            }
        };
        self.passing = verdict.is_ok();
        let mut state = relay.lock();
        match verdict {
            Ok(()) => Ok(Some(data)),
            // Ending the call would punish the other sessions on it.
            Err(Refusal::Violation(_)) if state.binding.is_shared() => Ok(None),
            Err(refusal) if refusal.is_silent() => Ok(None),
            Err(refusal) => Err(state
                .refused
                .insert(relay.monitor.status(&refusal, side))
                .clone()),
        }
    }
}

/// The reply to a call that ends here. A success needs a message, so it has an empty one.
fn respond(status: Status) -> Response<Body> {
    if status.code() != tonic::Code::Ok {
        return status.into_http();
    }
    let empty = Held {
        data: Bytes::from_static(&[0; 5]),
        trailers: Some(trailers(&status)),
        rest: None,
    };
    let mut response = Response::new(empty.into_body());
    let grpc = HeaderValue::from_static("application/grpc");
    response.headers_mut().insert("content-type", grpc);
    response
}

fn trailers(status: &Status) -> HeaderMap {
    let mut trailers = HeaderMap::new();
    // Only a message that cannot be encoded fails, and the code is written before it.
    let _ = status.add_header(&mut trailers);
    trailers
}
