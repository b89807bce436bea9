//! Takes connections, within the limits and through TLS. Every port of sessc's is one of these.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use super::StartError;
use super::room::{Place, Room};
use crate::identity::Peer;
use crate::log::Complaints;
use crate::options::{ListenAddress, Occupancy};
use crate::tls::{self, Acceptor, Clients, Tls};
use crate::transports::{self, Counters, Event, Halves, Visitor};

/// How long a client whose certificate was refused may go on sending.
const LINGER: Duration = Duration::from_secs(1);

/// What a port is for.
pub(crate) struct Purpose {
    /// For ALPN, the best first.
    pub protocols: &'static [&'static str],
    pub clients: Clients,
    /// Why it must not listen beyond loopback, if it must not.
    pub confinement: Option<String>,
    pub counters: Arc<Counters>,
}

/// The limits that some listeners share.
pub(crate) struct Rooms {
    pub connections: Room,
    handshakes: Room,
}

pub struct Listener {
    socket: TcpListener,
    door: Arc<Door>,
}

struct Door {
    address: SocketAddr,
    acceptor: Option<Acceptor>,
    rooms: Arc<Rooms>,
    counters: Arc<Counters>,
    complaints: Complaints,
}

/// A connection that has a place, and that any thread may serve.
pub(crate) struct Connection {
    socket: std::net::TcpStream,
    from: SocketAddr,
    door: Arc<Door>,
    place: Place,
    handshake: Option<Place>,
}

impl Rooms {
    pub fn new(limits: Occupancy) -> Arc<Rooms> {
        Arc::new(Rooms {
            connections: Room::new(limits.connections, limits.slow_after),
            handshakes: Room::new(limits.handshakes, limits.slow_after),
        })
    }
}

impl Listener {
    pub(crate) async fn bind(
        at: &ListenAddress,
        tls: &Tls,
        purpose: Purpose,
        rooms: Arc<Rooms>,
    ) -> Result<Listener, StartError> {
        let failed = |cause: &dyn ToString| {
            StartError::new(format!("cannot listen on {at}: {}", cause.to_string()))
        };
        let acceptor = at.is_tls.then(|| {
            Acceptor::new(tls, purpose.protocols, purpose.clients)
                .ok_or_else(|| failed(&"it needs a certificate, from --tls-cert"))
        });
        let acceptor = acceptor.transpose()?;
        let found = tokio::net::lookup_host((at.address.host.as_str(), at.address.port)).await;
        let found: Vec<_> = found.map_err(|cause| failed(&cause))?.collect();
        let is_exposed = found.iter().any(|it| !it.ip().to_canonical().is_loopback());
        if let Some(cause) = purpose.confinement.filter(|_| is_exposed) {
            return Err(failed(&cause));
        }
        let socket = TcpListener::bind(found.as_slice()).await;
        let socket = socket.map_err(|cause| failed(&cause))?;
        // The default backlog of 128 would drop connections when many clients come at once.
        socket2::SockRef::from(&socket).listen(4096)?;
        let door = Arc::new(Door {
            address: socket.local_addr()?,
            acceptor,
            rooms,
            counters: purpose.counters,
            complaints: Complaints::default(),
        });
        Ok(Listener { socket, door })
    }

    pub fn address(&self) -> SocketAddr {
        self.door.address
    }

    /// Its address as a peer dials it.
    pub fn url(&self) -> String {
        match self.door.acceptor {
            Some(_) => format!("https://{}", self.address()),
            None => self.address().to_string(),
        }
    }

    pub(crate) fn counters(&self) -> Arc<Counters> {
        Arc::clone(&self.door.counters)
    }

    /// The next connection that there is room for. The others are closed.
    pub(crate) async fn accept(&self) -> Connection {
        let door = &self.door;
        loop {
            let (socket, from) = self.next().await;
            let mut handshake = None;
            if door.acceptor.is_some() {
                handshake = door.rooms.handshakes.enter().await;
                if handshake.is_none() {
                    door.shed(Event::HandshakeLimit, "--max-handshakes");
                    continue;
                }
            }
            let Some(place) = door.rooms.connections.enter().await else {
                door.shed(Event::ConnectionLimit, "the limit on connections");
                continue;
            };
            door.counters.count(Event::Connection);
            if let Ok(socket) = transports::tune(&socket).and_then(|()| socket.into_std()) {
                return Connection {
                    socket,
                    from,
                    door: Arc::clone(door),
                    place,
                    handshake,
                };
            }
        }
    }

    /// Failures, such as too many open files, pass with time.
    async fn next(&self) -> (TcpStream, SocketAddr) {
        loop {
            match self.socket.accept().await {
                Ok(accepted) => return accepted,
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(cause) => {
                    (self.door).complain(format_args!("cannot accept a connection: {cause}"));
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }
}

impl Door {
    fn shed(&self, event: Event, limit: &str) {
        self.counters.count(event);
        self.complain(format_args!("closing new connections: {limit} is reached"));
    }

    fn complain(&self, complaint: std::fmt::Arguments) {
        (self.complaints).log(format_args!("{}: {complaint}", self.address));
    }

    async fn greet(
        &self,
        socket: TcpStream,
        from: SocketAddr,
    ) -> Option<(Halves, Option<Arc<Peer>>)> {
        let Some(acceptor) = &self.acceptor else {
            return Some((socket.into(), None));
        };
        // A probe that connects and leaves has failed at nothing.
        socket.peek(&mut [0]).await.ok().filter(|read| *read > 0)?;
        match acceptor.accept(socket).await {
            Ok((socket, peer)) => Some((socket.into(), peer)),
            Err((cause, mut socket)) => {
                self.counters.count(Event::HandshakeFailure);
                let cause = tls::explain(cause);
                self.complain(format_args!("no TLS with the client at {from}: {cause}"));
                // Closing on its unread request would reset the connection, and lose the alert.
                let _ = socket.shutdown().await;
                let mut nowhere = tokio::io::sink();
                let rest = tokio::io::copy(&mut socket, &mut nowhere);
                let _ = tokio::time::timeout(LINGER, rest).await;
                None
            }
        }
    }
}

impl Connection {
    /// Shakes hands if the listener has TLS, and then lets `talk` have the connection.
    pub async fn serve<F: Future>(self, talk: impl FnOnce(Halves, Visitor) -> F) {
        let Connection {
            socket,
            from,
            door,
            place,
            handshake,
        } = self;
        let Ok(socket) = TcpStream::from_std(socket) else {
            return;
        };
        let probation = &place.probation;
        let served = probation.guard(async {
            // Boxed, so that an open connection does not keep the room that its handshake took.
            let greeting = Box::pin(door.greet(socket, from));
            let greeted = match handshake {
                Some(place) => place.probation.guard(greeting).await?,
                None => greeting.await,
            };
            if let Some((socket, peer)) = greeted {
                let probation = Arc::clone(probation);
                talk(socket, Visitor { peer, probation }).await;
            }
            Some(())
        });
        if served.await.flatten().is_none() {
            door.counters.count(Event::SlowSender);
        }
    }
}
