//! One client's HTTP/1 connection to the upstream.

use std::cell::Cell;
use std::io;

use http::header::CONNECTION;
use http::{HeaderValue, Request, Response, StatusCode, request};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;

use super::permission::Permission;
use super::{Tethered, Unanswered};
use crate::transports::Route;
use crate::transports::dial::Speech;
use crate::transports::web::body::{Body, Broken};

/// The most header lines in a request or a reply.
pub(crate) const MAX_HEADERS: usize = 1000;

#[derive(Default)]
pub(crate) struct Http1(Cell<Option<Connection>>);

struct Connection {
    sender: SendRequest<Body>,
    _driver: Tethered,
}

impl Http1 {
    pub(in crate::transports::web) async fn send(
        &self,
        route: &Route,
        head: request::Parts,
        body: Body,
    ) -> Result<Response<Body>, Unanswered> {
        let (body, permission) = Permission::guard(&head.headers, body);
        let mut request = Request::from_parts(head, body);
        if let Some(permission) = permission.clone() {
            hyper::ext::on_informational(&mut request, move |interim| {
                if interim.status() == StatusCode::CONTINUE {
                    permission.grant();
                }
            });
        }
        loop {
            let kept = self.take_idle().await;
            let reused = kept.is_some();
            let mut connection = match kept {
                Some(connection) => connection,
                None => route
                    .upstream
                    .note(connect(route).await)
                    .map_err(Unanswered::Unreachable)?,
            };
            let mut error = match connection.sender.try_send_request(request).await {
                Ok(response) => {
                    self.0.set(Some(connection));
                    let mut response = response.map(Body::http1);
                    if permission.is_some_and(|permission| permission.deny()) {
                        // The client may or may not send the body now, so nothing can follow it.
                        response
                            .headers_mut()
                            .insert(CONNECTION, HeaderValue::from_static("close"));
                    }
                    return Ok(response);
                }
                Err(error) => error,
            };
            request = match error.take_message() {
                Some(unsent) if reused => unsent,
                Some(_) => {
                    return Err(Unanswered::Unreachable(
                        io::ErrorKind::ConnectionReset.into(),
                    ));
                }
                None if error.error().is_user() => return Err(Unanswered::Abandoned(Broken::Lost)),
                None if reused && !error.error().is_parse() => return Err(Unanswered::Stale),
                None => return Err(Unanswered::Lost),
            };
        }
    }

    async fn take_idle(&self) -> Option<Connection> {
        let connection = self.0.take()?;
        if !connection.sender.is_ready() {
            // Its task may not have had a turn since the last reply ended.
            tokio::task::yield_now().await;
        }
        connection.sender.is_ready().then_some(connection)
    }
}

async fn connect(route: &Route) -> io::Result<Connection> {
    let socket = TokioIo::new(route.upstream.dial(Speech::Other).await?);
    let header_size = route.limits.header_size;
    let (sender, connection) = Builder::new()
        .preserve_header_case(true)
        .max_headers(MAX_HEADERS)
        .max_header_size(header_size)
        .max_buf_size(header_size.max(256 << 10))
        .handshake(socket)
        .await
        .map_err(io::Error::other)?;
    Ok(Connection {
        sender,
        _driver: Tethered::spawn(connection.with_upgrades()),
    })
}
