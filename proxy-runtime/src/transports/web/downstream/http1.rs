//! HTTP/1 from clients.

use std::cell::Cell;
use std::rc::Rc;

use http::header::{CONNECTION, HOST, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::Sniffed;
use crate::transports::web::Client;
use crate::transports::web::body::{Body, Broken};
use crate::transports::web::calls::{self, refusals};
use crate::transports::web::upstream::MAX_HEADERS;
use crate::transports::{Draining, Event, drain_begins, linger};

/// The client's and the upstream's ends of a WebSocket.
type Tunnel = Cell<Option<(OnUpgrade, OnUpgrade)>>;

pub(super) async fn serve(client: Rc<Client>, socket: Sniffed, mut draining: Draining) {
    let tunnel = Tunnel::default();
    let header_size = client.route().limits.header_size;
    let service = service_fn(|request| answer(&client, request, &tunnel));
    let mut connection = Builder::new()
        .preserve_header_case(true)
        .auto_date_header(false)
        .header_read_timeout(None)
        .max_headers(MAX_HEADERS)
        .max_header_size(header_size)
        .max_buf_size(header_size.max(256 << 10))
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades();
    let ended = tokio::select! {
        biased;
        ended = &mut connection => ended,
        () = drain_begins(&mut draining) => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    if ended.is_err_and(|error| error.is_parse_too_large()) {
        client.route().counters.count(Event::HeaderLimit);
    }
    let socket = connection.into_parts().map(|parts| parts.io.into_inner());

    if let Some((near, far)) = tunnel.take() {
        if let Ok((near, far)) = tokio::try_join!(near, far) {
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut TokioIo::new(far))
                .await;
        }
    } else if let Some(socket) = socket {
        drop(client);
        let (reader, writer) = socket.into_inner();
        drop(writer);
        linger(reader, &mut draining).await;
    }
}

async fn answer(
    client: &Client,
    mut request: Request<Incoming>,
    tunnel: &Tunnel,
) -> Result<Response<Body>, Broken> {
    if let Some(cause) = ambiguity(request.headers()) {
        let mut response = refusals::malformed(client.route(), StatusCode::BAD_REQUEST, cause);
        response
            .headers_mut()
            .insert(CONNECTION, HeaderValue::from_static("close"));
        return Ok(response);
    }
    let near = is_websocket(request.headers()).then(|| hyper::upgrade::on(&mut request));
    if near.is_none() {
        decline_upgrade(request.headers_mut());
    }
    let mut response = calls::answer(client, request.map(Body::http1)).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let near = near
            .filter(|_| is_websocket(response.headers()))
            .ok_or(Broken::Lost)?;
        tunnel.set(Some((near, hyper::upgrade::on(&mut response))));
    }
    Ok(response)
}

/// What servers read in different ways. hyper has refused conflicting lengths already, and has
/// removed a length that came with chunks.
fn ambiguity(headers: &HeaderMap) -> Option<&'static str> {
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    let first = codings.next().map(HeaderValue::as_bytes);
    if first.is_some_and(|coding| !coding.eq_ignore_ascii_case(b"chunked"))
        || codings.next().is_some()
    {
        return Some("Transfer-Encoding must be exactly `chunked`");
    }
    (headers.get_all(HOST).iter().nth(1)).map(|_| "the request has two Host headers")
}

fn is_websocket(headers: &HeaderMap) -> bool {
    let mut offers = headers.get_all(UPGRADE).iter();
    let first = offers.next().map(HeaderValue::as_bytes);
    first.is_some_and(|offer| offer.eq_ignore_ascii_case(b"websocket")) && offers.next().is_none()
}

/// After an upgrade to h2c or TLS, bound calls would pass unseen. Any server may ignore the offer.
fn decline_upgrade(headers: &mut HeaderMap) {
    if headers.remove(UPGRADE).is_none() {
        return;
    }
    headers.remove("http2-settings");
    let options = headers
        .get_all(CONNECTION)
        .iter()
        .filter_map(|value| value.to_str().ok());
    let kept: Vec<&str> = (options.flat_map(|list| list.split(',')).map(str::trim))
        .filter(|name| {
            !["upgrade", "http2-settings"]
                .iter()
                .any(|n| n.eq_ignore_ascii_case(name))
        })
        .collect();
    match HeaderValue::try_from(kept.join(", ")) {
        Ok(value) if !value.is_empty() => headers.insert(CONNECTION, value),
        _ => headers.remove(CONNECTION),
    };
}
