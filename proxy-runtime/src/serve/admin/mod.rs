//! Health checks, counters and the live page, on a port of their own.

mod browsers;
mod gate;
mod metrics;
mod views;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use sessc_ir::Ir;
use tokio::task::JoinSet;

use crate::sessions::Engine;
use crate::transports::{Budget, Counters, Draining, Route};
pub(super) use gate::Port;

const PATIENCE: Duration = Duration::from_secs(10);

/// Each file of the page, with its path and its type.
const FILES: [(&str, &str, &str); 7] = [
    ("/", HTML, include_str!("page/index.html")),
    ("/page/style.css", CSS, include_str!("page/style.css")),
    ("/page/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/page/layout.js", SCRIPT, include_str!("page/layout.js")),
    ("/page/machine.js", SCRIPT, include_str!("page/machine.js")),
    ("/page/main.js", SCRIPT, include_str!("page/main.js")),
    (
        "/page/sequence.js",
        SCRIPT,
        include_str!("page/sequence.js"),
    ),
];
const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

pub(super) struct Subject {
    pub ir: Arc<Ir>,
    pub engine: Engine,
    pub routes: Vec<Arc<Route>>,
    /// The listeners that are no route's, by the name that metrics give them.
    pub ports: Vec<(&'static str, Arc<Counters>)>,
    pub budget: Arc<Budget>,
    pub draining: Draining,
}

pub(super) async fn serve(Port { listener, gate }: Port, subject: Subject) {
    let shared = Arc::new((subject, gate));
    let mut connections = JoinSet::new();
    loop {
        let (client, shared) = (listener.accept().await, Arc::clone(&shared));
        while connections.try_join_next().is_some() {}
        connections.spawn(client.serve(|socket, visitor| {
            let service = service_fn(move |request| {
                let (subject, gate) = &*shared;
                visitor.has_spoken();
                let response = subject.answer(&request, gate.refusal(&visitor, request.headers()));
                std::future::ready(Ok::<_, Infallible>(response))
            });
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(PATIENCE)
                .serve_connection(TokioIo::new(socket.joined()), service)
        }));
    }
}

impl Subject {
    /// `refusal` is for all but the probes: a kubelet has no credentials, and they tell nothing.
    fn answer<B>(
        &self,
        request: &Request<B>,
        refusal: Option<Response<String>>,
    ) -> Response<String> {
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        match request.uri().path() {
            _ if !reads => plain(StatusCode::METHOD_NOT_ALLOWED, "use GET"),
            "/readyz" if *self.draining.borrow() => {
                plain(StatusCode::SERVICE_UNAVAILABLE, "draining")
            }
            // A proxy that only observes still serves, and must not be taken out of the path.
            "/readyz" if self.engine.store_is_down() => match self.engine.edition().enforces() {
                true => plain(StatusCode::SERVICE_UNAVAILABLE, "store down"),
                false => plain(StatusCode::OK, "store down: unchecked"),
            },
            "/healthz" | "/readyz" => plain(StatusCode::OK, "ok"),
            _ if let Some(refusal) = refusal => refusal,
            _ => (self.content(request.uri())).unwrap_or_else(|| {
                plain(
                    StatusCode::NOT_FOUND,
                    "try /, /metrics, /healthz or /readyz",
                )
            }),
        }
    }

    fn content(&self, uri: &Uri) -> Option<Response<String>> {
        let json = |view: serde_json::Value| ("application/json", view.to_string());
        let (content_type, body) = match uri.path() {
            "/metrics" => (metrics::CONTENT_TYPE, metrics::text(self)),
            "/page/machine.json" => json(views::machine(self)?),
            "/page/now.json" => json(views::now(self)?),
            "/page/session.json" => json(views::session(self, uri.query()?)?),
            path => {
                let (_, content_type, text) = FILES.into_iter().find(|file| file.0 == path)?;
                (content_type, text.into())
            }
        };
        Some(respond(StatusCode::OK, content_type, body))
    }
}

fn plain(status: StatusCode, line: &str) -> Response<String> {
    respond(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    browsers::restrict(headers);
    response
}
