//! HTTP/2 from clients, with a task for each stream.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

use bytes::Bytes;
use h2::server::{Builder, Connection, SendResponse};
use h2::{Reason, RecvStream};
use http::{Method, Request, Response, StatusCode};

use super::Sniffed;
use crate::transports::web::body::{Body, Broken};
use crate::transports::web::calls::{self, refusals};
use crate::transports::web::coalesce::Coalesced;
use crate::transports::web::pump::{Pump, Stopped};
use crate::transports::web::{Client, STREAM_WINDOW, expects_continue, is_grpc};
use crate::transports::{Draining, Event, drain_begins};

/// The most that all the streams of one client have buffered.
const CONNECTION_WINDOW: u32 = 32 * STREAM_WINDOW;

pub(super) async fn serve(client: Rc<Client>, socket: Sniffed, mut draining: Draining) {
    let limits = client.route().limits;
    let (socket, writes) = Coalesced::pair(socket);
    let handshake = Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        // A slow reader may leave whole windows of tiny messages waiting, through no fault.
        .data_frame_budget(4 * CONNECTION_WINDOW as usize)
        .max_concurrent_streams(limits.streams)
        .max_header_list_size(u32::try_from(limits.header_size).unwrap_or(u32::MAX))
        // Cancelling is how long polls end, and a client may cancel all of its calls at once.
        .max_pending_accept_reset_streams((limits.streams as usize).max(1024))
        // This one counts over the connection's whole life, so any figure would be reached.
        .max_local_error_reset_streams(None)
        .handshake::<_, Bytes>(socket);
    let mut connection = tokio::select! {
        biased;
        connection = handshake => match connection {
            Ok(connection) => connection,
            Err(_) => return,
        },
        () = drain_begins(&mut draining) => return,
    };

    tokio::select! {
        biased;
        () = accept(&mut connection, &writes, &client) => return,
        () = drain_begins(&mut draining) => {}
    }
    // An idle client may not be reading, and would never answer a graceful shutdown's ping.
    if connection.has_streams() {
        connection.graceful_shutdown();
    } else {
        connection.abrupt_shutdown(Reason::NO_ERROR);
    }
    accept(&mut connection, &writes, &client).await;
}

/// Drives the connection until it is closed.
async fn accept(
    connection: &mut Connection<Coalesced<Sniffed>, Bytes>,
    writes: &Coalesced<Sniffed>,
    client: &Rc<Client>,
) {
    poll_fn(|cx| {
        while let Poll::Ready(next) = connection.poll_accept(cx) {
            let route = client.route();
            let next =
                next.and_then(|it| it.inspect_err(|e| route.counters.count_if_flood(e)).ok());
            let Some((request, respond)) = next else {
                return Poll::Ready(());
            };
            // The connection has one reference, and each open call another.
            if Rc::strong_count(client) == route.limits.streams as usize {
                route.counters.count(Event::StreamLimit);
            }
            // Boxed, since Tokio would copy these few kilobytes seven times over.
            tokio::task::spawn_local(Box::pin(stream(Rc::clone(client), request, respond)));
        }
        match writes.send(cx) {
            Ok(()) => Poll::Pending,
            Err(_) => Poll::Ready(()),
        }
    })
    .await;
}

async fn stream(
    client: Rc<Client>,
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
) {
    let wants_body = request.method() != Method::HEAD;
    let Some(answer) = answer(&client, request, &mut respond).await else {
        return;
    };
    let (head, body) = match answer {
        Ok(response) => response.into_parts(),
        Err(broken) => return respond.send_reset(reason(broken)),
    };
    let grpc = is_grpc(&head.headers);
    let ends = body.is_empty() || !wants_body;
    let Ok(sending) = respond.send_response(Response::from_parts(head, ()), ends) else {
        return;
    };
    if ends {
        return;
    }
    let mut pump = Pump::new(body, sending);
    let Err(Stopped::Sender(broken)) = poll_fn(|cx| pump.poll(cx)).await else {
        return;
    };
    if broken == Broken::Lost {
        client.route().counters.count(Event::UpstreamFailure);
    }
    // A gRPC client takes a reset for INTERNAL, but its own lost connection for UNAVAILABLE.
    if broken == Broken::Lost && grpc {
        let _ = pump
            .stream
            .send_trailers(refusals::lost_trailers(client.route()));
    } else {
        pump.stream.send_reset(reason(broken));
    }
}

/// `None` if the client cancels first, which drops the call wherever it stands.
async fn answer(
    client: &Client,
    request: Request<RecvStream>,
    respond: &mut SendResponse<Bytes>,
) -> Option<Result<Response<Body>, Broken>> {
    let mut wanted = expects_continue(request.headers()).then(|| Rc::new(Cell::new(false)));
    let request = request.map(|stream| Body::http2(stream, wanted.clone()));
    let mut answer = pin!(calls::answer(client, request));
    poll_fn(|cx| {
        if respond.poll_reset(cx).is_ready() {
            return Poll::Ready(None);
        }
        let polled = answer.as_mut().poll(cx).map(Some);
        if wanted.take_if(|wanted| wanted.get()).is_some() {
            let mut go_on = Response::new(());
            *go_on.status_mut() = StatusCode::CONTINUE;
            let _ = respond.send_informational(go_on);
        }
        polled
    })
    .await
}

fn reason(broken: Broken) -> Reason {
    match broken {
        Broken::Reset(reason) => reason,
        Broken::Lost => Reason::INTERNAL_ERROR,
    }
}
