//! A proxy's life: starting up, accepting connections, draining.

mod admin;
mod listener;
#[cfg_attr(not(feature = "session-wire"), path = "no_meeting.rs")]
mod meeting;
mod ready;
mod reload;
mod room;
mod signals;
mod translation;
mod worker;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use sessc_ir::Ir;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use crate::Options;
use crate::options::{Plan, Speech};
use crate::records::Records;
use crate::sessions::{Engine, OpenError};
use crate::tls::Clients;
use crate::translation::Translators;
use crate::transports::{self, Budget, Dialer, Faces, Route, Translation, Upstream};
pub use listener::Listener;
pub(crate) use listener::{Purpose, Rooms};
use meeting::{Meeting, Prepared};
use ready::{Described, Ready};
pub use reload::Reloader;
pub(crate) use signals::{Hangups, Signals};
use translation::Wiring;
use worker::{Worker, hand_out};

/// A protocol is compiled on a thread with the stack that a main thread has.
const LOADER_STACK_BYTES: usize = 8 << 20;

/// Why a proxy could not start or reload, in one line.
#[derive(Debug)]
pub struct StartError(String);

/// Runs a proxy until SIGTERM or SIGINT, with its records on standard output. SIGHUP leaves its
/// protocol as it is.
pub fn serve(ir: Ir, options: Options) -> Result<(), StartError> {
    serve_reloading(ir, options, || Ok(None))
}

/// As [`serve`], and each SIGHUP asks `load` for the protocol anew.
pub fn serve_reloading(
    ir: Ir,
    options: Options,
    load: impl Fn() -> Result<Option<Ir>, String> + Send + Sync + 'static,
) -> Result<(), StartError> {
    let _log = crate::log::Flushed;
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = (builder.enable_all().thread_stack_size(LOADER_STACK_BYTES)).build()?;
    let served = runtime.block_on(async {
        // Before `ready` is written, so that no signal right after it kills the proxy.
        let (mut signals, hangups) = (Signals::new()?, Hangups::new()?);
        let proxy = Proxy::start(ir, options, Records::stdout()).await?;
        let reloading = tokio::spawn(proxy.reloader().on_each(hangups, Arc::new(load)));
        let (stop, stopped) = oneshot::channel();
        let (hurry, hurried) = oneshot::channel();
        tokio::spawn(async move {
            for step in [stop, hurry] {
                signals.next().await;
                reloading.abort();
                let _ = step.send(());
            }
        });
        proxy.run_until(stopped, hurried).await;
        Ok(())
    });
    // A protocol that is still being compiled is not worth waiting for.
    runtime.shutdown_background();
    served
}

/// A proxy that is listening, for a program that embeds one and handles signals itself.
pub struct Proxy {
    engine: Engine,
    reloader: Reloader,
    routes: Vec<Described>,
    meeting: Option<Meeting>,
    admin: Option<SocketAddr>,
    acceptors: JoinSet<()>,
    _admin_server: JoinSet<()>,
    workers: Vec<Worker>,
    rooms: Arc<Rooms>,
    draining: watch::Sender<bool>,
    drain: Duration,
}

impl Proxy {
    /// Opens the store and the listeners, and writes the `ready` record.
    pub async fn start(ir: Ir, options: Options, records: Records) -> Result<Proxy, StartError> {
        let Plan {
            routes: planned,
            meeting,
            tls,
            admin,
            workers,
            drain,
            limits,
            sessions,
        } = options.plan(&ir)?;
        let ir = Arc::new(ir);
        let has_broker = meeting.as_ref().is_some_and(|plan| plan.broker.is_some());

        // What can be wrong with the options comes first, and leaves no store behind.
        let mut listeners = Vec::new();
        let mut parts = Vec::new();
        let faces = Faces::of(&ir, limits.message_size);
        let mut described = Vec::new();
        let (speech, rooms) = (Speech::of(&ir), Rooms::new(limits.occupancy));
        let mut called_at = None;
        for route in planned {
            let callee = ir.monitor.role_name(route.callee).to_owned();
            let face = faces.listening(route.callee);
            let codecs = [face, face.other()].map(|face| faces.codecs(face, route.callee));
            (codecs.iter()).try_for_each(|it| transports::check_support(&callee, it))?;
            let dialer =
                (route.upstream).map(|it| Dialer::new(it, &tls, tls.roles().required_of(&callee)));
            let dialer = dialer.transpose()?;
            let callers = speech.callers(route.callee).into_iter();
            let callers = callers.map(|role| ir.monitor.role_name(role));
            let purpose = Purpose {
                protocols: transports::protocols(&codecs[0]),
                clients: Clients::Named(tls.roles().of_any(callers)),
                confinement: None,
                counters: Arc::default(),
            };
            let counters = Arc::clone(&purpose.counters);
            let listener = match &route.listen {
                Some(at) => Some(Listener::bind(at, &tls, purpose, rooms.clone()).await?),
                None => None,
            };
            if route.callee == ir.monitor.role {
                called_at = listener.as_ref().map(Listener::url);
            }
            described.push(Described {
                callee,
                listen: listener.as_ref().map(Listener::address),
                upstream: dialer.as_ref().map(|dialer| dialer.upstream.to_string()),
            });
            parts.push((route.callee, codecs, dialer, counters));
            listeners.push(listener);
        }
        let role = ir.monitor.role_name(ir.monitor.role);
        let mut prepared = None;
        if let Some(plan) = meeting {
            let mut it = Prepared::new(&ir, plan, &tls, limits.occupancy, called_at).await?;
            ready::add_session_routes(&mut described, std::mem::take(&mut it.described));
            prepared = Some(it);
        }
        let admin = match admin {
            Some(plan) => Some(admin::Port::bind(plan, &tls, limits.occupancy).await?),
            None => None,
        };
        let engine = Engine::open(Arc::clone(&ir), sessions.clone(), records.clone())?;

        let enforces = engine.edition().enforces();
        let budget = Budget::new(limits.buffered, limits.occupancy.slow_after);
        let (posts, jobs): (Vec<_>, Vec<_>) =
            (0..workers).map(|_| mpsc::unbounded_channel()).unzip();
        let mut meeting = None;
        if let Some(prepared) = prepared {
            let opened = prepared
                .open(&ir, engine.clone(), budget.clone(), &sessions)
                .await;
            meeting = Some(opened.inspect_err(|_| engine.shut_down())?);
        }
        let translators = (faces.translates() || sessions.session_wire).then(|| {
            let callees = parts
                .iter()
                .map(|(it, ..)| ir.monitor.role_name(*it).into());
            let wiring = Wiring {
                callees: callees.collect(),
                workers: posts,
                max_body: limits.message_size,
            };
            let outlets = meeting.as_ref().map(Meeting::outlets);
            Translators::new(&engine, move |engine| {
                let outlets = outlets.as_ref().map(|make| make(engine.clone()));
                wiring.translator(engine, outlets.unwrap_or_default())
            })
        });
        let routes = parts
            .into_iter()
            .map(|(callee, [codecs, outgoing], dialer, counters)| {
                let upstream = match (dialer, &meeting) {
                    (Some(dialer), _) => Upstream::Fixed(dialer.into()),
                    (None, Some(meeting)) if !outgoing.is_empty() => {
                        Upstream::Brokered(meeting.finder(callee))
                    }
                    (None, _) => Upstream::None,
                };
                let translators = translators.clone().filter(|_| faces.translates());
                Arc::new(Route {
                    callee: ir.monitor.role_name(callee).into(),
                    codecs,
                    translation: translators.map(|translators| Translation {
                        translator: translators.of(&engine),
                        translators,
                        face: faces.listening(callee),
                        outgoing,
                    }),
                    upstream,
                    engine: engine.clone(),
                    enforces,
                    limits,
                    budget: Arc::clone(&budget),
                    counters,
                })
            });
        let routes: Vec<Arc<Route>> = routes.collect();

        let draining = watch::Sender::new(false);
        let workers = jobs
            .into_iter()
            .map(|jobs| Worker::spawn(routes.clone(), jobs, draining.subscribe()));
        let workers = workers.collect::<io::Result<Vec<_>>>()?;
        if let (Some(meeting), Some(translators)) = (&mut meeting, translators) {
            meeting.start(translators);
        }
        let mut acceptors = JoinSet::new();
        for (index, listener) in listeners.into_iter().enumerate() {
            let Some(listener) = listener else {
                continue;
            };
            let inboxes = workers.iter().map(Worker::inbox).collect();
            acceptors.spawn(hand_out(listener, index, inboxes));
        }
        let admin_address = admin.as_ref().map(|port| port.listener.address());
        let mut admin_server = JoinSet::new();
        if let Some(port) = admin {
            let wire = meeting.iter().map(|it| ("/session", it.counters()));
            let ports = wire.chain([("/admin", port.listener.counters())]).collect();
            admin_server.spawn(admin::serve(
                port,
                admin::Subject {
                    ir: Arc::clone(&ir),
                    engine: engine.clone(),
                    routes: routes.clone(),
                    ports,
                    budget,
                    draining: draining.subscribe(),
                },
            ));
        }
        records.write(&Ready {
            event: "ready",
            protocol: &ir.protocol,
            role,
            routes: &described,
            admin: admin_address,
        });
        Ok(Proxy {
            reloader: Reloader {
                tls,
                engine: engine.clone(),
                records,
                routed: (routes
                    .iter()
                    .map(|it| (it.callee.clone(), it.counters.clone())))
                .collect(),
                has_broker,
            },
            engine,
            routes: described,
            meeting,
            admin: admin_address,
            acceptors,
            _admin_server: admin_server,
            workers,
            rooms,
            draining,
            drain,
        })
    }

    /// Where calls to `callee` arrive.
    pub fn address(&self, callee: &str) -> Option<SocketAddr> {
        ready::address(&self.routes, callee)
    }

    pub fn reloader(&self) -> Reloader {
        self.reloader.clone()
    }

    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin
    }

    /// Serves until `stop`. Open calls then have until `hurry`, or the end of `--drain`.
    pub async fn run_until(mut self, stop: impl Future, hurry: impl Future) {
        stop.await;
        self.acceptors.shutdown().await;
        self.draining.send_replace(true);
        let mut quiet = None;
        let drained = async {
            if let Some(meeting) = &mut self.meeting {
                quiet = Some(meeting.drain().await);
            }
            self.rooms.connections.emptied().await
        };
        let finished = tokio::select! {
            biased;
            _ = drained => true,
            () = tokio::time::sleep(self.drain) => false,
            _ = hurry => false,
        };
        if !finished {
            let open = self.rooms.connections.occupied();
            log!("stopping, and cutting the connections that are still open: {open}");
        }
        if let Some(meeting) = &self.meeting {
            meeting.stop().await;
        }
        let _until_the_end = quiet;
        let (workers, engine) = (self.workers, self.engine);
        // Calls that are cut fail as their workers stop, and the store must still hear of that.
        let stopping = tokio::task::spawn_blocking(move || {
            workers.into_iter().for_each(Worker::stop);
            engine.shut_down();
        });
        let _ = stopping.await;
    }
}

impl StartError {
    pub(crate) fn new(cause: impl Into<String>) -> StartError {
        StartError(cause.into())
    }

    pub(crate) fn missing_feature(subject: &str, feature: &str) -> StartError {
        StartError(format!(
            "{subject} needs the Cargo feature `{feature}`, and this proxy was built without it"
        ))
    }
}

impl From<io::Error> for StartError {
    fn from(cause: io::Error) -> StartError {
        StartError(format!("cannot start: {cause}"))
    }
}

impl From<OpenError> for StartError {
    fn from(cause: OpenError) -> StartError {
        StartError(cause.to_string())
    }
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for StartError {}
