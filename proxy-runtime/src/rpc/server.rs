//! The listener of the session wire, and of the broker.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::task::JoinSet;
use tonic::body::Body;

use crate::StartError;
use crate::identity::{Pattern, Peer};
use crate::options::{ListenAddress, Occupancy};
use crate::serve::{Listener, Purpose, Rooms};
use crate::tls::{Clients, Tls};
use crate::transports::Counters;

const MAX_STREAMS: u32 = 200;
const MAX_HEADER_SIZE: u32 = 16 << 10;

pub(crate) struct Port {
    pub service: &'static str,
    pub clients: Arc<[Pattern]>,
    pub rooms: Arc<Rooms>,
    pub counters: Arc<Counters>,
}

impl Port {
    /// Whoever gets in is believed, so beyond loopback they must have a certificate.
    pub async fn bind(self, at: &ListenAddress, tls: &Tls) -> Result<Listener, StartError> {
        let exposed = format!(
            "beyond loopback, {} needs mutual TLS: an https:// address, a certificate and a client CA",
            self.service
        );
        let purpose = Purpose {
            protocols: &["h2"],
            clients: Clients::Named(self.clients),
            confinement: (!(at.is_tls && tls.verifies_clients())).then_some(exposed),
            counters: self.counters,
        };
        Listener::bind(at, tls, purpose, self.rooms).await
    }
}

/// For a program that speaks the session wire itself.
pub async fn listen(address: &str, tls: &Tls) -> Result<Listener, StartError> {
    let port = Port {
        service: "the session wire",
        clients: tls.roles().everybody(),
        rooms: Rooms::new(Occupancy::default()),
        counters: Arc::default(),
    };
    let wrong = |cause| StartError::new(format!("cannot listen on {address}: {cause}"));
    port.bind(&address.parse().map_err(wrong)?, tls).await
}

/// Whether a listener's URL is one that no peer can dial.
pub fn is_wildcard(url: &str) -> bool {
    let address = url.trim_start_matches("https://").parse::<SocketAddr>();
    address.is_ok_and(|address| address.ip().is_unspecified())
}

/// `answer` gets the client's certificate, if it has shown one. Dropping this closes the
/// connections too.
pub async fn serve<F>(
    listener: Listener,
    answer: impl Fn(http::Request<Incoming>, Option<Arc<Peer>>) -> F + Clone + Send + 'static,
) where
    F: Future<Output = http::Response<Body>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let client = listener.accept().await;
        while connections.try_join_next().is_some() {}
        let (answer, counters) = (answer.clone(), listener.counters());
        connections.spawn(client.serve(|socket, visitor| async move {
            let service = hyper::service::service_fn(move |request| {
                visitor.has_spoken();
                let response = answer(request, visitor.peer.clone());
                async { Ok::<_, Infallible>(response.await) }
            });
            let mut server = Builder::new(TokioExecutor::new());
            server.max_concurrent_streams(MAX_STREAMS);
            server.max_header_list_size(MAX_HEADER_SIZE);
            let served = server.serve_connection(TokioIo::new(socket.joined()), service);
            if let Err(error) = served.await
                && let Some(cause) =
                    std::error::Error::source(&error).and_then(|it| it.downcast_ref())
            {
                counters.count_if_flood(cause);
            }
        }));
    }
}
