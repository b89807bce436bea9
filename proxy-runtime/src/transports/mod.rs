//! Turns bytes into events for the session engine, and its verdicts back into bytes.

mod budget;
mod counters;
mod dial;
mod editions;
mod faces;
#[cfg(feature = "lines")]
pub(crate) mod lines;
mod socket;
#[cfg(feature = "thrift")]
mod thrift;
mod translating;
mod upstream;
mod visitor;
#[cfg(any(feature = "grpc", feature = "http"))]
mod web;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use sessc_ir::wire::Source;
use tokio::io::AsyncRead;
use tokio::sync::watch;

use crate::StartError;
use crate::codecs::{Codecs, Origin, Outcome};
use crate::options::Limits;
use crate::sessions::{Call, Ending, Engine, Refusal};
pub(crate) use budget::{Budget, Share};
pub(crate) use counters::{Counters, Event};
pub use dial::Dialer;
pub(crate) use dial::{Speech, tune};
use editions::Editions;
pub(crate) use faces::Faces;
pub(crate) use socket::Halves;
pub(crate) use translating::{Job, Translation, WireOutlet};
pub(crate) use upstream::{Finder, Upstream};
pub(crate) use visitor::{Probation, Visitor};

/// How long a client that has had its last reply may go on sending.
const LINGER: Duration = Duration::from_secs(30);

/// Becomes true when the proxy begins to stop.
pub(crate) type Draining = watch::Receiver<bool>;

/// The way to one callee, under one edition of the protocol.
#[derive(Clone)]
pub(crate) struct Route {
    pub callee: String,
    /// The listener's wire.
    pub codecs: Codecs,
    pub translation: Option<Translation>,
    pub upstream: Upstream,
    pub engine: Engine,
    /// Some label is enforced, so messages wait for their verdict. Otherwise copies are judged.
    pub enforces: bool,
    pub limits: Limits,
    pub budget: Arc<Budget>,
    pub counters: Arc<Counters>,
}

/// One worker's side of a route.
pub(crate) struct Lane {
    /// Under the edition that the proxy started with. Calls are read under `editions`.
    route: Arc<Route>,
    editions: std::cell::RefCell<Rc<Editions>>,
    /// By address, where the broker names the upstream.
    detours: std::cell::RefCell<std::collections::HashMap<String, Rc<Lane>>>,
    #[cfg(any(feature = "grpc", feature = "http"))]
    pool: web::Pool,
    /// The connections on which a translating proxy makes its own calls.
    #[cfg(feature = "http")]
    idle: std::cell::RefCell<Vec<web::Http1>>,
    #[cfg(any(feature = "lines", feature = "thrift"))]
    sockets: translating::Sockets,
}

impl Lane {
    pub fn new(route: Arc<Route>) -> Lane {
        Lane {
            editions: Rc::new(Editions::of(&route)).into(),
            route,
            detours: Default::default(),
            #[cfg(any(feature = "grpc", feature = "http"))]
            pool: Default::default(),
            #[cfg(feature = "http")]
            idle: Default::default(),
            #[cfg(any(feature = "lines", feature = "thrift"))]
            sockets: Default::default(),
        }
    }

    pub async fn serve(
        self: Rc<Self>,
        socket: Halves,
        visitor: Visitor,
        connection: u128,
        draining: Draining,
    ) {
        if self.route.translation.is_some() {
            return self.relay(socket, visitor, connection, draining).await;
        }
        // A connection is relayed whole, so no single session can choose where it goes.
        match self.toward(None).await {
            Ok(lane) => lane.relay(socket, visitor, connection, draining).await,
            Err(error) => {
                self.route.counters.count(Event::UpstreamFailure);
                log!(
                    "closing a connection for {}: {}",
                    self.route.callee,
                    error.message
                );
            }
        }
    }

    async fn relay(
        self: Rc<Self>,
        socket: Halves,
        visitor: Visitor,
        connection: u128,
        draining: Draining,
    ) {
        let origin = Origin {
            connection,
            stream: 0,
        };
        #[cfg(feature = "lines")]
        if self.route.codecs.has_lines() {
            return Box::pin(lines::serve(&self, origin, socket, &visitor, draining)).await;
        }
        #[cfg(feature = "thrift")]
        if let Some(format) = self.route.codecs.thrift_format() {
            return Box::pin(thrift::serve(
                &self, format, origin, socket, &visitor, draining,
            ))
            .await;
        }
        #[cfg(any(feature = "grpc", feature = "http"))]
        web::serve(self, socket, visitor, origin, draining).await;
    }
}

/// Ends, when it is dropped, a session that is named after a connection or a stream.
struct Closing {
    engine: Engine,
    session: Arc<str>,
}

impl Drop for Closing {
    fn drop(&mut self) {
        self.engine.close(Arc::clone(&self.session));
    }
}

impl Route {
    /// The upstream's wire.
    fn outgoing(&self) -> &Codecs {
        (self.translation.as_ref()).map_or(&self.codecs, |translation| &translation.outgoing)
    }

    fn closes_with_connection(&self, origin: Origin) -> Option<Closing> {
        (self.codecs.keys_by(&Source::Connection)).then(|| Closing {
            engine: self.engine.clone(),
            session: origin.connection_name().into(),
        })
    }

    /// The refusal of a message that would take the proxy past its memory for messages.
    fn no_room(&self) -> Refusal {
        self.counters.count(Event::BufferLimit);
        Refusal::Unavailable(format!(
            "the proxy is at its limit of {} bytes of buffered messages (--max-buffered)",
            self.limits.buffered
        ))
    }

    /// The refusal of a message that has held memory for long, which another now needs.
    fn too_slow(&self) -> Refusal {
        self.counters.count(Event::SlowSender);
        Refusal::Unavailable(format!(
            "the message took more than {} to arrive (--slow-after), and its memory was needed",
            humantime::format_duration(self.limits.occupancy.slow_after)
        ))
    }

    /// The refusal of a request that never left, because there is no connection for it.
    fn unreachable(&self, cause: &std::io::Error) -> Refusal {
        self.counters.count(Event::UpstreamFailure);
        Refusal::Unavailable(format!("cannot reach {}: {cause}", self.callee))
    }
}

pub(crate) fn check_support(callee: &str, codecs: &Codecs) -> Result<(), StartError> {
    let wires = [
        ("grpc", codecs.has_grpc(), cfg!(feature = "grpc")),
        ("http", codecs.has_http(), cfg!(feature = "http")),
        ("lines", codecs.has_lines(), cfg!(feature = "lines")),
        ("thrift", codecs.has_thrift(), cfg!(feature = "thrift")),
    ];
    if let Some((feature, ..)) = wires.iter().find(|&&(_, used, built)| used && !built) {
        return Err(StartError::missing_feature(
            &format!("the wire to {callee}"),
            feature,
        ));
    }
    let kinds = [
        codecs.has_lines(),
        codecs.has_thrift(),
        codecs.has_grpc() || codecs.has_http(),
    ];
    if kinds.into_iter().filter(|&used| used).count() > 1 {
        return Err(StartError::new(format!(
            "{callee} is called over two wires that cannot share a port"
        )));
    }
    Ok(())
}

/// What a listener with TLS offers by ALPN. A request goes on in the version that it came in, so
/// a client that speaks both is steered to the one that its server surely has.
pub(crate) fn protocols(codecs: &Codecs) -> &'static [&'static str] {
    match (codecs.has_http(), codecs.has_grpc()) {
        (true, _) => &["http/1.1", "h2", "http/1.0"],
        (false, true) => &["h2", "http/1.1", "http/1.0"],
        (false, false) => &[],
    }
}

/// Tells the engine what became of a call. Only a reply with a label can be refused.
async fn settle(call: Call, outcome: Outcome) -> Result<(), Refusal> {
    match outcome {
        Outcome::Reply(reply) => return call.reply(reply).await,
        Outcome::Acknowledged => call.finish(Ending::Acknowledged).await,
        Outcome::Failed(failure) => call.finish(Ending::Failed(failure)).await,
    }
    Ok(())
}

/// Waits for a client to close its side. Closing on unread bytes resets the connection, and a
/// client that writes all it has before it reads would never see its refusal.
async fn linger(mut client: impl AsyncRead + Unpin, draining: &mut Draining) {
    let mut nowhere = tokio::io::sink();
    tokio::select! {
        _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut client, &mut nowhere)) => {}
        () = drain_begins(draining) => {}
    }
}

/// Ready when a connection that is between calls should close. One that is a session is an open
/// call as much as any.
async fn may_hang_up(is_session: bool, mut draining: Draining) {
    match is_session {
        true => std::future::pending().await,
        false => drain_begins(&mut draining).await,
    }
}

async fn drain_begins(draining: &mut Draining) {
    let _ = draining.wait_for(|&draining| draining).await;
}
