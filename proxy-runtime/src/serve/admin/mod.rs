//! Health checks and counters, on a port of their own.

mod metrics;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use sessc_ir::Ir;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::sessions::Engine;
use crate::transports::{Budget, Draining, Route};

const MAX_CONNECTIONS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Subject {
    pub ir: Arc<Ir>,
    pub engine: Engine,
    pub routes: Vec<Arc<Route>>,
    pub budget: Arc<Budget>,
    pub draining: Draining,
}

pub(super) async fn serve(listener: TcpListener, subject: Subject) {
    let subject = Arc::new(subject);
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let socket = TokioIo::new(super::listener::accept(&listener).await);
        let subject = Arc::clone(&subject);
        let service = service_fn(move |request| {
            std::future::ready(Ok::<_, Infallible>(subject.answer(&request)))
        });
        connections.spawn(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(PATIENCE)
                .serve_connection(socket, service),
        );
    }
}

impl Subject {
    fn answer<B>(&self, request: &Request<B>) -> Response<String> {
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        let (status, text) = match request.uri().path() {
            _ if !reads => (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into()),
            "/readyz" if *self.draining.borrow() => {
                (StatusCode::SERVICE_UNAVAILABLE, "draining\n".into())
            }
            // A proxy that only observes still serves, and must not be taken out of the path.
            "/readyz" if self.engine.store_is_down() => match self.engine.edition().enforces() {
                true => (StatusCode::SERVICE_UNAVAILABLE, "store down\n".into()),
                false => (StatusCode::OK, "store down: unchecked\n".into()),
            },
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
            "/metrics" => (StatusCode::OK, metrics::text(self)),
            _ => (
                StatusCode::NOT_FOUND,
                "try /healthz, /readyz or /metrics\n".into(),
            ),
        };
        let mut response = Response::new(text);
        *response.status_mut() = status;
        let plain = HeaderValue::from_static(metrics::CONTENT_TYPE);
        response.headers_mut().insert(CONTENT_TYPE, plain);
        response
            .headers_mut()
            .insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        response
    }
}
