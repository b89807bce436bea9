//! Opens connections to an upstream.

#[cfg(feature = "tls")]
mod tls;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::StartError;
use crate::options::UpstreamAddress;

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
    #[cfg(feature = "tls")]
    tls: Option<tls::Tls>,
    down: AtomicBool,
}

impl Dialer {
    pub(crate) fn new(upstream: UpstreamAddress, ca: Option<&Path>) -> Result<Dialer, StartError> {
        #[cfg(not(feature = "tls"))]
        if upstream.https.is_some() {
            return Err(StartError::missing_feature(&upstream.to_string(), "tls"));
        }
        Ok(Dialer {
            #[cfg(feature = "tls")]
            tls: (upstream.https.as_ref())
                .map(|_| tls::Tls::new(&upstream.address.host, ca))
                .transpose()?,
            upstream,
            down: AtomicBool::new(false),
        })
    }

    /// There is no back-off: an upstream that has come back serves the very next call.
    pub(crate) async fn dial(&self, speech: Speech) -> io::Result<Box<dyn Socket>> {
        let address = &self.upstream.address;
        let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
        tune(&socket)?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return Ok(Box::new(tls.connect(socket, speech).await?));
        }
        Ok(Box::new(socket))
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
