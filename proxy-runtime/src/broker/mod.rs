//! The broker, which tells each session's roles where the others are. No message goes through it.

mod client;
mod journal;
mod registry;
mod service;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::task::JoinSet;

use crate::identity::{Grant, Roles};
use crate::options::{ListenAddress, Occupancy, UpstreamAddress, values};
use crate::records::Records;
use crate::serve::{Hangups, Rooms, Signals};
use crate::tls::{Files, Tls};
use crate::transports::{Counters, Event};
use crate::{StartError, rpc};
pub use client::Directory;
pub(crate) use client::nobody_offers;
use journal::Journal;
use registry::{Change, Player, Registry};
use service::Service;

const REPORT_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct BrokerOptions {
    /// Where proxies reach the broker: [https://][HOST:]PORT; port 0 picks a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7400")]
    listen: ListenAddress,

    /// The broker's PEM certificate chain, for an https:// address
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// Its private key [default: in the certificate's file]
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// Clients need a certificate from one of these PEM authorities
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    client_ca: Option<PathBuf>,

    /// A certificate with this DNS name or SPIFFE id may play the role; may be repeated. Once one
    /// is given, every role needs one
    #[arg(long, value_name = "PROTOCOL.ROLE=NAME", requires = "client_ca", value_parser = grant)]
    identity: Vec<Grant>,

    /// Where offers and sessions are kept: a folder, or `memory`
    #[arg(long, value_name = "DIR|memory", default_value = ".sessc/broker", value_parser = values::state)]
    state: PathBuf,

    /// List a program that cannot register, such as an API with no proxy; may be repeated
    #[arg(long, value_name = "PROTOCOL.ROLE=ADDR", value_parser = listed_offer)]
    offer: Vec<Change>,

    /// An offer expires if it is not renewed for this long
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = ttl)]
    ttl: Duration,

    /// Keep a session's addresses this long after its start
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = humantime::parse_duration)]
    remember: Duration,

    /// The most sessions kept at once; the oldest go first
    #[arg(long, value_name = "N", default_value = "1000000")]
    max_sessions: NonZeroUsize,

    /// The most client connections at once [default: 10000]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZeroU32>,

    /// The most TLS handshakes under way at once [default: 4096]
    #[arg(long, value_name = "N")]
    max_handshakes: Option<NonZeroU32>,

    /// A client that takes this long over its first call gives way when another needs the room
    /// [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    slow_after: Option<Duration>,
}

/// A broker that is listening. Dropping it stops it.
pub struct Broker {
    pub address: SocketAddr,
    pub tls: Tls,
    _tasks: JoinSet<()>,
}

/// Runs a broker until SIGTERM or SIGINT, with its records on standard output.
pub fn serve(options: BrokerOptions) -> Result<(), StartError> {
    let _log = crate::log::Flushed;
    let runtime = (tokio::runtime::Builder::new_current_thread().enable_all()).build()?;
    runtime.block_on(async {
        let (mut signals, hangups) = (Signals::new()?, Hangups::new()?);
        let records = Records::stdout();
        let broker = Broker::start(options, records.clone()).await?;
        tokio::spawn(reload_on_each(hangups, broker.tls.clone(), records.clone()));
        signals.next().await;
        records.flush();
        Ok(())
    })
}

impl Broker {
    /// Opens the state and the listener, and writes the `ready` record.
    pub async fn start(options: BrokerOptions, records: Records) -> Result<Broker, StartError> {
        if options.tls_cert.is_some() && !options.listen.is_tls {
            let cause = "--tls-cert would be shown to nobody: start --listen with https://";
            return Err(StartError::new(cause));
        }
        let files = Files {
            cert: options.tls_cert,
            key: options.tls_key,
            client_ca: options.client_ca,
            ..Files::default()
        };
        let tls = Tls::load(files, Roles::new(options.identity))?;
        let limits = Occupancy::new(
            options.max_connections,
            options.max_handshakes,
            options.slow_after,
        );
        let port = rpc::Port {
            service: "the broker",
            clients: tls.roles().everybody(),
            rooms: Rooms::new(limits),
            counters: Arc::default(),
        };
        let listener = port.bind(&options.listen, &tls).await?;
        let (address, counters) = (listener.address(), listener.counters());
        let now = SystemTime::now();
        let mut registry = Registry::new(options.ttl, options.remember, options.max_sessions.get());
        for listed in options.offer {
            registry.apply(listed, now);
        }
        // Nobody could renew while the broker was down, so each stored offer gets a whole lease.
        let journal = (options.state.as_os_str() != values::MEMORY)
            .then(|| Journal::open(&options.state, |change| registry.apply(change, now)))
            .transpose()
            .map_err(|cause| StartError::new(cause.to_string()))?;
        let mut service = Service {
            registry,
            journal,
            records: records.clone(),
            counters: counters.clone(),
        };
        service.store(&[])?;
        let service = Arc::new(Mutex::new(service));

        let mut tasks = JoinSet::new();
        let (expiring, ttl) = (service.clone(), options.ttl);
        tasks.spawn(async move {
            loop {
                tokio::time::sleep(ttl / 3).await;
                let mut service = expiring.lock().unwrap_or_else(PoisonError::into_inner);
                if let Err(status) = service.expire(SystemTime::now()) {
                    log!("{}", status.message());
                }
            }
        });
        tasks.spawn(report_limits(counters, records.clone()));
        tasks.spawn(rpc::serve(listener, move |request, peer| {
            service::answer(service.clone(), request, peer)
        }));
        records.write(&json!({"event": "ready", "listen": address}));
        Ok(Broker {
            address,
            tls,
            _tasks: tasks,
        })
    }
}

async fn reload_on_each(mut hangups: Hangups, tls: Tls, records: Records) {
    loop {
        hangups.next().await;
        records.write(&match tls.read().map(|fresh| tls.install(fresh)) {
            Ok(()) => json!({"event": "reloaded"}),
            Err(cause) => {
                log!("not reloaded, so all stays as it was: {cause}");
                json!({"event": "reload_failed", "reason": cause.to_string()})
            }
        });
    }
}

/// The broker has no metrics, so its counters are records, whenever one has risen.
async fn report_limits(counters: Arc<Counters>, records: Records) {
    let mut reported = BTreeMap::new();
    loop {
        tokio::time::sleep(REPORT_EVERY).await;
        let troubles = Event::ALL
            .into_iter()
            .filter(|it| !matches!(it, Event::Connection));
        let counts = troubles.map(|event| (event.describe().0, counters.get(event)));
        let counts: BTreeMap<_, _> = counts.filter(|(_, count)| *count > 0).collect();
        if counts != reported {
            records.write(&json!({"event": "counters", "counters": counts}));
            reported = counts;
        }
    }
}

fn grant(text: &str) -> Result<Grant, &'static str> {
    match text.split_once('=') {
        Some((role, _)) if role.contains('.') => text.parse(),
        _ => Err("expected PROTOCOL.ROLE=NAME, such as Travel.Agent=agent.example"),
    }
}

fn listed_offer(text: &str) -> Result<Change, String> {
    let wrong = "expected PROTOCOL.ROLE=ADDR, such as Travel.Provider=https://provider.example";
    let (name, address) = text.split_once('=').ok_or(wrong)?;
    let names = name.trim().rsplit_once('.');
    let (protocol, role) = (names.filter(|(a, b)| !a.is_empty() && !b.is_empty())).ok_or(wrong)?;
    Ok(Change::Offer {
        protocol: protocol.into(),
        role: role.into(),
        player: Player {
            address: address.parse::<UpstreamAddress>()?.to_string(),
            ..Player::default()
        },
    })
}

fn ttl(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
    (humantime::parse_duration(text).ok())
        .filter(|ttl| allowed.contains(ttl))
        .ok_or("expected a duration from 100ms to 24h")
}
