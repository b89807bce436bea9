//! The session wire, on either face of a proxy. `docs/session-wire.md` has its rules.
//!
//! A sender keeps each envelope in the session's ledger until its final receipt, and a receiver
//! keeps only what became of it. So whatever a crash interrupts, the envelope comes again.

mod finder;
mod ledger;
mod links;
mod names;
mod outlet;
pub mod payload;
mod posting;
mod receiving;
mod refusals;
mod routing;
mod turns;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sessc_ir::Ir;
use sessc_ir::monitor::RoleId;
use tokio::runtime::Handle;
use tokio::sync::{OwnedRwLockWriteGuard, RwLock, watch};

use crate::broker::Directory;
use crate::rpc;
use crate::sessions::{EditionId, Engine};
use crate::tls::Tls;
use crate::translation::{Cause, Face, Outlet, Translator, Translators};
use crate::transports::{Budget, Counters, Dialer};
use links::Links;
use names::Vocabulary;
use outlet::FaceOutlet;
use posting::Post;
use receiving::{Lane, LaneKey};

/// The most envelopes of one sequence that may be sent and lack a final receipt.
const WINDOW: usize = 64;

/// The talk with one peer role: with the peer itself on the network's face, and with the program
/// in that peer's name on the component's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Way {
    face: Face,
    peer: RoleId,
}

pub(crate) struct Parts {
    pub engine: Engine,
    pub budget: Arc<Budget>,
    pub endpoint: String,
    pub broker: Option<Arc<Directory>>,
    pub tls: Tls,
    pub counters: Arc<Counters>,
    pub idle: Duration,
}

pub(crate) struct Wire {
    protocol: String,
    endpoint: String,
    /// The edition that the proxy started with, for what all editions have in common.
    first: Arc<Vocabulary>,
    engine: Engine,
    budget: Arc<Budget>,
    broker: Option<Arc<Directory>>,
    tls: Tls,
    pub counters: Arc<Counters>,
    idle: Duration,
    /// No sequence from an earlier start of the proxy is above this.
    started: u64,
    state: Mutex<State>,
    links_changed: watch::Sender<()>,
    /// Read while a program has a call that could not be made again, and written to drain.
    exposures: Arc<RwLock<()>>,
    runtime: Handle,
    /// Each task holds a receiver.
    stopping: watch::Sender<bool>,
}

struct State {
    engine: Engine,
    roles: Vec<String>,
    /// They hold this wire's outlets, so they are let go at the end.
    translators: Option<Arc<Translators>>,
    /// For the editions that envelopes have come for, as of the engine's revision.
    readers: (u64, HashMap<EditionId, Reader>),
    /// The addresses that the operator gave.
    upstreams: HashMap<Way, String>,
    links: Links,
    lanes: HashMap<LaneKey, Lane>,
    posts: HashMap<(Arc<str>, Way), Post>,
}

/// What takes the envelopes of one edition.
type Reader = (Arc<Vocabulary>, Translator);

impl Way {
    fn of(cause: Cause) -> Way {
        Way {
            face: cause.face,
            peer: cause.peer,
        }
    }
}

impl Wire {
    /// Call this on the runtime that is to do the wire's work.
    pub fn new(ir: &Ir, parts: Parts) -> Arc<Wire> {
        Arc::new(Wire {
            protocol: ir.protocol.clone(),
            endpoint: parts.endpoint,
            first: Vocabulary::new(parts.engine.clone()),
            engine: parts.engine.clone(),
            budget: parts.budget,
            broker: parts.broker,
            tls: parts.tls,
            counters: parts.counters,
            idle: parts.idle,
            started: clock_sequence(),
            state: Mutex::new(State {
                engine: parts.engine,
                roles: ir.monitor.roles.clone(),
                translators: None,
                readers: Default::default(),
                upstreams: HashMap::new(),
                links: Links::default(),
                lanes: HashMap::new(),
                posts: HashMap::new(),
            }),
            links_changed: watch::Sender::new(()),
            exposures: Arc::default(),
            runtime: Handle::current(),
            stopping: watch::Sender::new(false),
        })
    }

    pub fn outlets(self: &Arc<Self>, engine: Engine) -> Vec<(Face, RoleId, Arc<dyn Outlet>)> {
        let words = Vocabulary::new(engine);
        let own =
            (self.ways(Face::Component).take(1)).map(|way| (way, self.first.network.monitor.role));
        let peers = self.ways(Face::Network).map(|way| (way, way.peer));
        let outlet = |(way, receiver): (Way, RoleId)| {
            let outlet: Arc<dyn Outlet> = Arc::new(FaceOutlet {
                wire: self.clone(),
                words: words.clone(),
                face: way.face,
                receiver,
            });
            (way.face, receiver, outlet)
        };
        own.chain(peers).map(outlet).collect()
    }

    /// Begins to dial, and takes up the stored sessions where they were.
    pub fn start(
        self: &Arc<Self>,
        translators: Arc<Translators>,
        upstreams: Vec<(Face, RoleId, Dialer)>,
    ) {
        let mut state = self.lock();
        state.translators = Some(translators);
        for (face, peer, dialer) in upstreams {
            let (way, address) = (Way { face, peer }, dialer.upstream.to_string());
            self.start_dialling(&mut state, way, &address, dialer, None);
            state.upstreams.insert(way, address);
        }
        for session in self.engine.sessions_with_ledgers() {
            let ledger = state.ledger(&session);
            for (way, channel) in &ledger.channels {
                // The peer may have no address for this proxy, and so wait to be dialled.
                if let Some(address) = self.address(&state, &ledger, *way) {
                    self.link_at(&mut state, *way, &address);
                }
                if !channel.outbox.is_empty() {
                    self.wake_post(&mut state, &session, *way);
                }
            }
        }
        drop(state);
        self.engine.announce_aborts_again();
    }

    pub fn listen(self: &Arc<Self>, face: Face, listener: rpc::Listener) {
        let wire = self.clone();
        self.spawn(rpc::serve(listener, move |request, peer| {
            wire.clone().answer(face, request, peer)
        }));
    }

    /// Ends once stopping would cut no call whose fate matters. No such call begins meanwhile, or
    /// while the result is kept.
    pub async fn drain(&self) -> OwnedRwLockWriteGuard<()> {
        self.exposures.clone().write_owned().await
    }

    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        self.stopping.closed().await;
    }

    /// Fails the calls that still wait. Call it once the engine has shut down, so that the store
    /// does not hear of that: their envelopes go on after a restart.
    pub fn release(&self) {
        let mut state = self.lock();
        state.translators = None;
        state.readers.1.clear();
        state.lanes.clear();
        state.posts.clear();
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut stopping = self.stopping.subscribe();
        self.runtime.spawn(async move {
            tokio::select! {
                biased;
                _ = stopping.wait_for(|stopping| *stopping) => {}
                () = work => {}
            }
        });
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// That of the session's edition. None once the proxy has stopped.
    fn reader(&self, session: &Arc<str>) -> Option<Reader> {
        let (revision, engine) = (self.engine.revision(), self.engine.for_session(session));
        let mut state = self.lock();
        let translators = state.translators.clone()?;
        if state.readers.0 != revision {
            state.readers = (revision, HashMap::new());
        }
        let reader = state.readers.1.entry(engine.edition().id);
        let make = || (Vocabulary::new(engine.clone()), translators.of(&engine));
        Some(reader.or_insert_with(make).clone())
    }

    fn ways(&self, face: Face) -> impl Iterator<Item = Way> {
        let peers = self.first.names(face).peers.iter();
        peers.map(move |&peer| Way { face, peer })
    }

    /// The sender and the receiver of what comes in.
    fn inward(&self, way: Way) -> (RoleId, RoleId) {
        let own = self.first.network.monitor.role;
        match way.face {
            Face::Network => (way.peer, own),
            Face::Component => (own, way.peer),
        }
    }

    fn outward(&self, way: Way) -> (RoleId, RoleId) {
        let (from, to) = self.inward(way);
        (to, from)
    }

    fn role_names(&self, (from, to): (RoleId, RoleId)) -> (&str, &str) {
        let monitor = &self.first.network.monitor;
        (monitor.role_name(from), monitor.role_name(to))
    }
}

/// Sequences come from the clock, so that they still rise if this end forgets a key before the
/// other does.
fn clock_sequence() -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.as_micros() as u64
}
