//! Starts and stops the session wire, and the proxy's offer at a broker.

use std::io;
use std::sync::Arc;

use sessc_ir::Ir;
use sessc_ir::monitor::RoleId;
use tokio::task::JoinSet;

use super::translation::Outlets;
use super::{Described, Listener, Rooms, StartError};
use crate::broker::Directory;
use crate::options::{MeetingPlan, Occupancy, Speech, UpstreamAddress};
use crate::rpc;
use crate::session_wire::{Parts, Wire};
use crate::sessions::{Engine, Settings, StateLocation, random_bytes};
use crate::tls::Tls;
use crate::translation::{Face, Translators};
use crate::transports::{Budget, Counters, Dialer, Finder};

/// What can be opened before the store.
pub(super) struct Prepared {
    pub described: Vec<Described>,
    listeners: Vec<(Face, Listener)>,
    upstreams: Vec<(Face, RoleId, Dialer)>,
    broker: Option<Dialer>,
    address: Option<String>,
    tls: Tls,
    counters: Arc<Counters>,
}

pub(super) struct Meeting {
    wire: Arc<Wire>,
    directory: Option<Arc<Directory>>,
    listeners: Vec<(Face, Listener)>,
    upstreams: Vec<(Face, RoleId, Dialer)>,
    renewing: JoinSet<()>,
}

impl Prepared {
    /// `called_at` is where the role takes calls on its other wires, if it does.
    pub async fn new(
        ir: &Ir,
        plan: MeetingPlan,
        tls: &Tls,
        limits: Occupancy,
        called_at: Option<String>,
    ) -> Result<Prepared, StartError> {
        let speech = Speech::of(ir);
        let (mut described, mut listeners, mut upstreams) = (Vec::new(), Vec::new(), Vec::new());
        let mut reached_at = called_at;
        let counters = Arc::<Counters>::default();
        let name = |role| ir.monitor.role_name(role);
        for route in plan.routes {
            let face = speech.listening(route.callee);
            let mut bound = None;
            if let Some(address) = &route.listen {
                let diallers = speech.diallers(route.callee).into_iter().map(name);
                let port = rpc::Port {
                    service: "the session wire",
                    clients: tls.roles().of_any(diallers),
                    // Apart from the routes', which a drain waits to see empty.
                    rooms: Rooms::new(limits),
                    counters: counters.clone(),
                };
                let listener = port.bind(address, tls).await?;
                bound = Some(listener.address());
                if face == Face::Network {
                    reached_at = Some(listener.url());
                }
                listeners.push((face, listener));
            }
            if let Some(upstream) = &route.upstream {
                for peer in speech.peers(face.other(), route.callee) {
                    upstreams.push((
                        face.other(),
                        peer,
                        Dialer::new(
                            upstream.clone(),
                            tls,
                            tls.roles().required_of(name(route.callee)),
                        )?,
                    ));
                }
            }
            described.push(Described {
                callee: ir.monitor.role_name(route.callee).into(),
                listen: bound,
                upstream: route.upstream.as_ref().map(UpstreamAddress::to_string),
            });
        }
        let anywhere = reached_at.as_deref().filter(|url| rpc::is_wildcard(url));
        if let (Some(address), Some(_), None) = (anywhere, &plan.broker, &plan.advertise) {
            return Err(StartError::new(format!(
                "peers cannot dial {address}: tell the broker where this proxy is with --advertise"
            )));
        }
        let advertised = plan.advertise.as_ref().map(UpstreamAddress::to_string);
        Ok(Prepared {
            described,
            listeners,
            upstreams,
            broker: (plan
                .broker
                .map(|it| Dialer::new(it, tls, plan.broker_names))
                .transpose())?,
            address: advertised.or(reached_at),
            tls: tls.clone(),
            counters,
        })
    }

    /// Registers at the broker, which may turn the proxy away.
    pub async fn open(
        self,
        ir: &Ir,
        engine: Engine,
        budget: Arc<Budget>,
        settings: &Settings,
    ) -> Result<Meeting, StartError> {
        let endpoint = endpoint(&settings.state)?;
        let directory = |dialer| Directory::new(dialer, ir, endpoint.clone(), self.address);
        let directory = self.broker.map(directory).map(Arc::new);
        let mut renewing = JoinSet::new();
        if let Some(directory) = directory.clone() {
            renewing.spawn(directory.register().await?);
        }
        let parts = Parts {
            engine,
            budget,
            endpoint,
            broker: directory.clone(),
            tls: self.tls,
            counters: self.counters,
            idle: settings.idle,
        };
        Ok(Meeting {
            wire: Wire::new(ir, parts),
            directory,
            listeners: self.listeners,
            upstreams: self.upstreams,
            renewing,
        })
    }
}

impl Meeting {
    /// Makes those of an edition.
    pub fn outlets(&self) -> impl Fn(Engine) -> Outlets + use<> {
        let wire = Arc::clone(&self.wire);
        move |engine| wire.outlets(engine)
    }

    pub fn counters(&self) -> Arc<Counters> {
        self.wire.counters.clone()
    }

    pub fn finder(&self, callee: RoleId) -> Arc<dyn Finder> {
        self.wire.finder(callee)
    }

    pub fn start(&mut self, translators: Arc<Translators>) {
        (self.wire).start(translators, std::mem::take(&mut self.upstreams));
        for (face, listener) in self.listeners.drain(..) {
            self.wire.listen(face, listener);
        }
    }

    /// No call whose fate matters is made while the result is kept.
    pub async fn drain(&mut self) -> impl Sized + use<> {
        self.renewing.shutdown().await;
        if let Some(directory) = &self.directory {
            directory.withdraw().await;
        }
        self.wire.drain().await
    }

    pub async fn stop(&self) {
        self.wire.stop().await;
    }
}

impl Drop for Meeting {
    fn drop(&mut self) {
        self.wire.release();
    }
}

/// The proxy's name on the wire, which lasts as long as its sessions do.
fn endpoint(state: &StateLocation) -> io::Result<String> {
    let random = random_bytes::<16>()?.into_iter();
    let fresh: String = random.map(|byte| format!("{byte:02x}")).collect();
    let StateLocation::Directory(folder) = state else {
        return Ok(fresh);
    };
    let path = folder.join("endpoint");
    match std::fs::read_to_string(&path) {
        Ok(kept) if kept.len() == fresh.len() => Ok(kept),
        _ => {
            let mut file = crate::sessions::private_file()
                .write(true)
                .truncate(true)
                .open(path)?;
            io::Write::write_all(&mut file, fresh.as_bytes())?;
            file.sync_all().map(|()| fresh)
        }
    }
}
