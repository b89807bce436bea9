//! sessc's own gRPC services, on tonic with no generated code.

pub mod messages;
mod server;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tonic::Status;
use tonic::body::Body;

use crate::identity::Peer;
pub use crate::serve::Listener;
pub use crate::transports::Dialer;
use crate::transports::Speech;
pub(crate) use server::Port;
pub use server::{is_wildcard, listen, serve};

pub type Client = tonic::client::Grpc<Connection>;

/// It closes when the last clone and the last call have gone.
#[derive(Clone)]
pub struct Connection(SendRequest<Body>);

/// Makes a tonic handler of an async function.
pub struct Handler<F>(pub F);

/// With the server's certificate, if it has shown one.
pub async fn connect(dialer: &Dialer) -> Result<(Client, Option<Arc<Peer>>), Status> {
    let upstream = &dialer.upstream;
    let unreachable = |cause: &dyn std::fmt::Display| Status::unavailable(cause.to_string());
    let (socket, peer) = (dialer.dial(Speech::Http2).await).map_err(|cause| unreachable(&cause))?;
    let handshake =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(socket));
    let (calls, connection) = handshake.await.map_err(|cause| unreachable(&cause))?;
    tokio::spawn(connection);
    let origin = match upstream.https {
        Some(_) => upstream.to_string(),
        None => format!("http://{upstream}"),
    };
    let origin = origin.parse().map_err(|cause| unreachable(&cause))?;
    Ok((Client::with_origin(Connection(calls), origin), peer))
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
