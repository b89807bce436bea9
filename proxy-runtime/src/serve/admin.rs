//! Health checks and counters, on a port of their own.

use std::convert::Infallible;
use std::fmt::Write;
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
use crate::transports::{Budget, Draining, Event, Route};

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
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
            "/metrics" => (StatusCode::OK, self.metrics()),
            _ => (
                StatusCode::NOT_FOUND,
                "try /healthz, /readyz or /metrics\n".into(),
            ),
        };
        let mut response = Response::new(text);
        *response.status_mut() = status;
        let plain = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, plain);
        response
            .headers_mut()
            .insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        response
    }

    /// Prometheus's text format.
    fn metrics(&self) -> String {
        let monitor = &self.ir.monitor;
        let own = format!(
            "protocol={},role={}",
            quoted(&self.ir.protocol),
            quoted(monitor.role_name(monitor.role))
        );
        let mut text = String::new();
        let mut family = |name: &str, help: &str, series: &[(String, u64)]| {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            let _ = writeln!(
                text,
                "# HELP sessc_{name} {help}\n# TYPE sessc_{name} {kind}"
            );
            for (labels, value) in series {
                let _ = writeln!(text, "sessc_{name}{{{own}{labels}}} {value}");
            }
        };
        let one = |value| [(String::new(), value)];
        let by =
            |label: &str, (name, value): (&str, u64)| (format!(",{label}={}", quoted(name)), value);
        let seen = self.engine.counters();
        let verdicts = [
            ("passed", seen.passed),
            ("unchecked", seen.unchecked),
            ("refused", seen.refused),
        ];
        family(
            "messages_total",
            "Messages by verdict.",
            &verdicts.map(|v| by("verdict", v)),
        );
        family(
            "held_messages_total",
            "Messages that waited for their turn.",
            &one(seen.held),
        );
        let kinds = [
            ("order", seen.order_violations),
            ("refinement", seen.refinement_violations),
            ("timing", seen.timing_violations),
            ("payload", seen.payload_violations),
        ];
        family(
            "violations_total",
            "Violations by kind.",
            &kinds.map(|kind| by("kind", kind)),
        );
        let limits: Vec<_> = seen
            .limits
            .into_iter()
            .map(|limit| by("limit", limit))
            .collect();
        family(
            "limits_total",
            "Messages refused at a limit on sessions.",
            &limits,
        );
        family(
            "sessions",
            "Sessions in memory, ended ones included.",
            &one(seen.sessions),
        );
        family(
            "incomplete_sessions_total",
            "Sessions that were left unfinished.",
            &one(seen.incomplete),
        );
        family(
            "store_errors_total",
            "Failed writes to the session store.",
            &one(seen.store_errors),
        );
        family(
            "lost_records_total",
            "Records that their reader was too slow for.",
            &one(seen.lost_records),
        );
        for event in Event::ALL {
            let series = self.routes.iter().map(|route| {
                (
                    format!(",callee={}", quoted(&route.callee)),
                    route.counters.get(event),
                )
            });
            let (name, help) = event.describe();
            family(name, help, &series.collect::<Vec<_>>());
        }
        let buffered = one(self.budget.used() as u64);
        family(
            "buffered_bytes",
            "Memory that counts against --max-buffered.",
            &buffered,
        );
        text
    }
}

fn quoted(value: &str) -> String {
    let escaped = value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n");
    format!("\"{escaped}\"")
}
