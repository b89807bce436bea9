//! The side that faces servers.

mod http1;
mod http2;
mod permission;

use std::io;

use h2::Reason;
use http::header::HOST;
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Response, Uri, Version, request};
use tokio::task::AbortHandle;

use super::Client;
use super::body::{Body, Broken};
use crate::sessions::Failure;
pub(crate) use http1::Http1;
pub(super) use http1::MAX_HEADERS;
pub(crate) use http2::Pool;

/// Why a request got no reply.
pub(super) enum Unanswered {
    /// No byte of it has left.
    Unreachable(io::Error),
    /// The server reset the stream, or turned it away by going away.
    Reset(Reason),
    /// The connection failed, perhaps after the server had acted.
    Lost,
    /// As `Lost`, on an HTTP/1 connection that the server may have closed for being idle.
    Stale,
    /// The request's own body broke off.
    Abandoned(Broken),
}

impl Unanswered {
    pub fn failure(&self) -> Failure {
        match self {
            Unanswered::Unreachable(_) | Unanswered::Reset(Reason::REFUSED_STREAM) => {
                Failure::Definite
            }
            _ => Failure::Indefinite,
        }
    }
}

pub(super) async fn send(
    client: &Client,
    mut head: request::Parts,
    body: Body,
) -> Result<Response<Body>, Unanswered> {
    let route = client.route();
    if let Some(name) = route.upstream.https() {
        let signed = (client.lane.editions().all()).any(|it| it.outgoing().signs_host());
        address_to(&mut head, (!signed).then_some(name));
    }
    if head.version == Version::HTTP_2 {
        route.outgoing().exempt_from_indexing(&mut head.headers);
        client.lane.pool.send(route, head, body).await
    } else {
        Box::pin(client.http1.send(route, head, body)).await
    }
}

/// Points a request at an `https://` upstream, under `name` if the client's may be replaced.
fn address_to(head: &mut request::Parts, name: Option<&Authority>) {
    let is_http2 = head.version == Version::HTTP_2;
    let mut uri = head.uri.clone().into_parts();
    // An HTTP/1 client that takes this for its HTTP proxy names the host in its request line too.
    uri.scheme = is_http2.then_some(Scheme::HTTPS);
    uri.authority = name.cloned().or(uri.authority).filter(|_| is_http2);
    if let Ok(uri) = Uri::from_parts(uri) {
        head.uri = uri;
    }
    if let Some(Ok(name)) = name.map(|name| HeaderValue::from_str(name.as_str()))
        && (!is_http2 || head.headers.contains_key(HOST))
    {
        head.headers.insert(HOST, name);
    }
}

/// A task that ends when this is dropped, unless it was released.
struct Tethered(Option<AbortHandle>);

impl Tethered {
    fn spawn(task: impl Future + 'static) -> Tethered {
        Tethered(Some(tokio::task::spawn_local(task).abort_handle()))
    }

    fn release(&mut self) {
        self.0 = None;
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        if let Some(task) = &self.0 {
            task.abort();
        }
    }
}
