//! Opens connections to an upstream.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::StartError;
use crate::identity::{Pattern, Peer};
use crate::options::UpstreamAddress;
use crate::tls::{Connector, Tls};

pub(crate) trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

/// What will be spoken on a connection, which TLS announces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Speech {
    Http2,
    Other,
}

pub struct Dialer {
    pub(crate) upstream: UpstreamAddress,
    connector: Option<Connector>,
    down: AtomicBool,
}

impl Dialer {
    /// An `https://` upstream must have one of `names`, or with none the name of its host.
    pub(crate) fn new(
        upstream: UpstreamAddress,
        tls: &Tls,
        names: Vec<Pattern>,
    ) -> Result<Dialer, StartError> {
        let connector = |_| Connector::new(tls, &upstream.address, names);
        Ok(Dialer {
            connector: upstream.https.as_ref().map(connector).transpose()?,
            upstream,
            down: AtomicBool::new(false),
        })
    }

    /// To the program that plays a role, at `host:port` or `https://host[:port]`.
    pub fn to_peer(address: &str, tls: &Tls, role: &str) -> Result<Dialer, StartError> {
        let upstream: UpstreamAddress = address.parse().map_err(StartError::new)?;
        let names = tls.roles().required_of(role);
        if upstream.https.is_none() && !names.is_empty() {
            return Err(StartError::new(format!(
                "{role} has an identity, which it cannot prove at an address with no https://"
            )));
        }
        Dialer::new(upstream, tls, names)
    }

    /// To a broker at such an address.
    pub fn to_broker(address: &str, tls: &Tls, names: Vec<Pattern>) -> Result<Dialer, StartError> {
        Dialer::new(address.parse().map_err(StartError::new)?, tls, names)
    }

    /// There is no back-off: an upstream that has come back serves the very next call.
    pub(crate) async fn dial(
        &self,
        speech: Speech,
    ) -> io::Result<(Box<dyn Socket>, Option<Arc<Peer>>)> {
        let address = &self.upstream.address;
        let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
        tune(&socket)?;
        let Some(connector) = &self.connector else {
            return Ok((Box::new(socket), None));
        };
        let protocols: &[&str] = match speech {
            Speech::Http2 => &["h2"],
            Speech::Other => &[],
        };
        // Boxed, or every call's future would have room for a handshake.
        let (socket, peer) = Box::pin(connector.connect(socket, protocols)).await?;
        Ok((Box::new(socket), peer))
    }

    /// Logs when the upstream goes down or comes back, rather than at every attempt.
    pub fn note<T>(&self, attempt: io::Result<T>) -> io::Result<T> {
        let was_down = self.down.swap(attempt.is_err(), Ordering::Relaxed);
        match &attempt {
            Err(cause) if !was_down => log!("cannot reach {}: {cause}", self.upstream),
            Ok(_) if was_down => log!("{} is back", self.upstream),
            _ => {}
        }
        attempt
    }
}

/// Nothing above TCP times out, so only its keep-alive probes find a host that has vanished.
pub(crate) fn tune(socket: &TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(60))
        .with_interval(Duration::from_secs(10));
    SockRef::from(socket).set_tcp_keepalive(&probes)
}
