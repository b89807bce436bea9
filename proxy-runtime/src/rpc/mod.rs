//! sessc's own gRPC services, on tonic with no generated code.

pub mod messages;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tonic::Status;
use tonic::body::Body;

use crate::StartError;
use crate::serve::accept;
pub use crate::transports::Dialer;
use crate::transports::{Speech, tune};

pub type Client = tonic::client::Grpc<Connection>;

/// It closes when the last clone and the last call have gone.
#[derive(Clone)]
pub struct Connection(SendRequest<Body>);

/// Makes a tonic handler of an async function.
pub struct Handler<F>(pub F);

/// For `host:port` or `https://host[:port]`.
pub fn dialer(address: &str, ca: Option<&std::path::Path>) -> Result<Dialer, StartError> {
    Dialer::new(address.parse().map_err(StartError::new)?, ca)
}

pub async fn connect(dialer: &Dialer) -> Result<Client, Status> {
    let upstream = &dialer.upstream;
    let unreachable = |cause: &dyn std::fmt::Display| Status::unavailable(cause.to_string());
    let socket = (dialer.dial(Speech::Http2).await).map_err(|cause| unreachable(&cause))?;
    let handshake =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(socket));
    let (calls, connection) = handshake.await.map_err(|cause| unreachable(&cause))?;
    tokio::spawn(connection);
    let origin = match upstream.https {
        Some(_) => upstream.to_string(),
        None => format!("http://{upstream}"),
    };
    let origin = origin.parse().map_err(|cause| unreachable(&cause))?;
    Ok(Client::with_origin(Connection(calls), origin))
}

/// Dropping this closes the connections too.
pub async fn serve<F>(
    listener: TcpListener,
    max_connections: u32,
    answer: impl Fn(http::Request<Incoming>) -> F + Clone + Send + 'static,
) where
    F: Future<Output = http::Response<Body>> + Send + 'static,
{
    let room = Arc::new(Semaphore::new(max_connections as usize));
    let mut connections = JoinSet::new();
    loop {
        let socket = accept(&listener).await;
        while connections.try_join_next().is_some() {}
        let (Ok(permit), Ok(())) = (room.clone().try_acquire_owned(), tune(&socket)) else {
            continue;
        };
        let answer = answer.clone();
        let service = hyper::service::service_fn(move |request| {
            let response = answer(request);
            async { Ok::<_, Infallible>(response.await) }
        });
        connections.spawn(async move {
            let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            let _ = server.serve_connection(TokioIo::new(socket), service).await;
            drop(permit);
        });
    }
}

impl tower_service::Service<http::Request<Body>> for Connection {
    type Response = http::Response<Incoming>;
    type Error = hyper::Error;
    type Future = Pin<Box<dyn Future<Output = hyper::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        Box::pin(self.0.send_request(request))
    }
}

impl<F, Input, Output, Answer> tower_service::Service<tonic::Request<Input>> for Handler<F>
where
    F: FnMut(Input) -> Answer,
    Answer: Future<Output = Result<tonic::Response<Output>, Status>>,
{
    type Response = tonic::Response<Output>;
    type Error = Status;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: tonic::Request<Input>) -> Answer {
        self.0(request.into_inner())
    }
}

/// A peer's text, made fit for one line of a log.
pub fn one_line(status: &Status) -> String {
    let shown = status.message().chars().take(2000);
    shown.filter(|letter| !letter.is_control()).collect()
}

pub(crate) fn warn_if_exposed(service: &str, address: std::net::SocketAddr) {
    if !address.ip().is_loopback() {
        log!("{service} has no authentication, and trusts whoever can reach {address}");
    }
}
