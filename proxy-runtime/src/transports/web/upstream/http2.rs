//! A worker's HTTP/2 connections to one upstream, which all its clients share.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::client::{Builder, ResponseFuture, SendRequest};
use h2::{Reason, RecvStream};
use http::{Request, Response, StatusCode, Version, request};
use tokio::sync::Mutex;

use super::permission::Permission;
use super::{Tethered, Unanswered};
use crate::transports::Route;
use crate::transports::dial::Speech;
use crate::transports::web::STREAM_WINDOW;
use crate::transports::web::body::{Body, Broken, Piece};
use crate::transports::web::coalesce::Coalesced;
use crate::transports::web::pump::{Pump, Stopped};

/// So wide that the streams of slow clients do not starve the others.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

/// How many connections in a row may turn a request away unread before its client hears of it.
const ATTEMPTS: usize = 8;

/// Each open stream holds one, so their count is the connection's load.
type Lease = Rc<Cell<bool>>;

#[derive(Default)]
pub(crate) struct Pool {
    connections: RefCell<Vec<Connection>>,
    /// Calls that find no room wait for one new connection, instead of opening one each.
    connecting: Mutex<()>,
}

struct Connection {
    sender: SendRequest<Bytes>,
    leases: Lease,
}

impl Pool {
    pub(in crate::transports::web) async fn send(
        &self,
        route: &Route,
        mut head: request::Parts,
        body: Body,
    ) -> Result<Response<Body>, Unanswered> {
        if head.uri.authority().is_none() {
            // `h2` sends a request without `:authority` only as a relayed HTTP/1 one.
            head.version = Version::HTTP_11;
        }
        let (mut body, permission) = Permission::guard(&head.headers, body);
        for _ in 0..ATTEMPTS {
            let (mut sender, lease) = match self.lease() {
                Some(leased) => leased,
                None => Box::pin(self.grow(route))
                    .await
                    .map_err(Unanswered::Unreachable)?,
            };
            let request = Request::from_parts(head.clone(), ());
            let Ok((reply, stream)) = sender.send_request(request, body.is_empty()) else {
                // It has just closed, or has used up its stream numbers.
                (self.connections.borrow_mut()).retain(|other| !Rc::ptr_eq(&other.leases, &lease));
                continue;
            };
            let mut attempt = Attempt {
                reply,
                sending: !body.is_empty(),
                pump: Pump::replayable(body, stream),
            };
            let error = match poll_fn(|cx| attempt.poll(cx, permission.as_ref())).await? {
                Ok(response) => return Ok(attempt.finish(response, lease)),
                Err(error) => error,
            };
            // Only streams past the last one that a GOAWAY names get it as their error.
            if !(error.is_go_away() && error.is_remote()) {
                return Err(match Broken::from(error) {
                    Broken::Reset(reason) => Unanswered::Reset(reason),
                    Broken::Lost => Unanswered::Lost,
                });
            }
            body = attempt
                .pump
                .rewind()
                .ok_or(Unanswered::Reset(Reason::REFUSED_STREAM))?;
        }
        Err(Unanswered::Reset(Reason::REFUSED_STREAM))
    }

    /// Room for one more stream on a connection that is neither closed nor going away.
    fn lease(&self) -> Option<(SendRequest<Bytes>, Lease)> {
        let mut connections = self.connections.borrow_mut();
        let mut cx = Context::from_waker(Waker::noop());
        connections.retain_mut(|c| !matches!(c.sender.poll_ready(&mut cx), Poll::Ready(Err(_))));
        (connections.iter())
            .find(|c| Rc::strong_count(&c.leases) <= c.sender.current_max_send_streams())
            .map(Connection::lease)
    }

    async fn grow(&self, route: &Route) -> io::Result<(SendRequest<Bytes>, Lease)> {
        let _turn = self.connecting.lock().await;
        if let Some(leased) = self.lease() {
            return Ok(leased);
        }
        let connection = route.upstream.note(Connection::open(route).await)?;
        let leased = connection.lease();
        self.connections.borrow_mut().push(connection);
        Ok(leased)
    }
}

impl Connection {
    fn lease(&self) -> (SendRequest<Bytes>, Lease) {
        (self.sender.clone(), Rc::clone(&self.leases))
    }

    /// Waits for the server's SETTINGS. They give its limit on streams, and until they come, no
    /// request is risked on a peer that may not be an HTTP/2 server at all.
    async fn open(route: &Route) -> io::Result<Connection> {
        let (socket, writes) = Coalesced::pair(route.upstream.dial(Speech::Http2).await?);
        let (sender, mut connection) = Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_max_send_streams(0)
            .max_header_list_size(u32::try_from(route.limits.header_size).unwrap_or(u32::MAX))
            .max_local_error_reset_streams(None)
            .enable_push(false)
            .handshake::<_, Bytes>(socket)
            .await
            .map_err(io::Error::other)?;
        let mut closed = move |cx: &mut Context<'_>| {
            Pin::new(&mut connection).poll(cx).is_ready() || writes.send(cx).is_err()
        };
        poll_fn(|cx| match closed(cx) {
            true => Poll::Ready(Err(io::Error::other("it did not answer in HTTP/2"))),
            false if sender.current_max_send_streams() > 0 => Poll::Ready(Ok(())),
            false => Poll::Pending,
        })
        .await?;
        tokio::task::spawn_local(poll_fn(move |cx| match closed(cx) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }));
        Ok(Connection {
            sender,
            leases: Lease::default(),
        })
    }
}

/// A request on one stream, until the head of its reply.
struct Attempt {
    reply: ResponseFuture,
    pump: Pump,
    sending: bool,
}

impl Attempt {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        permission: Option<&Permission>,
    ) -> Poll<Result<Result<Response<RecvStream>, h2::Error>, Unanswered>> {
        if let Some(permission) = permission {
            while let Poll::Ready(Some(Ok(interim))) = self.reply.poll_informational(cx) {
                if interim.status() == StatusCode::CONTINUE {
                    permission.grant();
                }
            }
        }
        if self.sending
            && let Poll::Ready(sent) = self.pump.poll(cx)
        {
            self.sending = false;
            if let Err(Stopped::Sender(broken)) = sent {
                return Poll::Ready(Err(Unanswered::Abandoned(broken)));
            }
        }
        let reply = std::task::ready!(Pin::new(&mut self.reply).poll(cx));
        if reply.is_ok() && permission.is_some_and(Permission::deny) {
            self.sending = false;
        }
        Poll::Ready(Ok(reply))
    }

    /// Leaves the rest of the request to a task of its own, so that neither direction waits for
    /// the other.
    fn finish(self, response: Response<RecvStream>, lease: Lease) -> Response<Body> {
        let response = response.map(|stream| Body::http2(stream, Some(lease)));
        let Attempt {
            mut pump,
            sending: true,
            ..
        } = self
        else {
            return response;
        };
        pump.forget_taken();
        let mut rest = Tethered::spawn(async move {
            if let Err(Stopped::Sender(_)) = poll_fn(|cx| pump.poll(cx)).await {
                pump.stream.send_reset(Reason::CANCEL);
            }
        });
        if response.body().is_empty() {
            rest.release();
            return response;
        }
        // A reply that is dropped early cancels the call, even while the request is stalled.
        response.map(|body| {
            Body::made((body, rest), async |(body, rest)| {
                let piece = body.next().await?;
                if !matches!(piece, Piece::Data(_)) {
                    rest.release();
                }
                Ok(piece)
            })
        })
    }
}
