//! The broker, which tells each session's roles where the others are. No message goes through it.

mod client;
mod journal;
mod registry;
mod service;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde_json::json;
use tokio::task::JoinSet;

use crate::options::{Address, UpstreamAddress, values};
use crate::records::Records;
use crate::serve::{Signals, listen};
use crate::{StartError, rpc};
pub use client::Directory;
pub(crate) use client::nobody_offers;
use journal::Journal;
use registry::{Change, Player, Registry};
use service::Service;

const MAX_CONNECTIONS: u32 = 10_000;

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct BrokerOptions {
    /// Where proxies reach the broker; port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7400")]
    listen: Address,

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
}

/// A broker that is listening. Dropping it stops it.
pub struct Broker {
    pub address: SocketAddr,
    _tasks: JoinSet<()>,
}

/// Runs a broker until SIGTERM or SIGINT, with its records on standard output.
pub fn serve(options: BrokerOptions) -> Result<(), StartError> {
    let runtime = (tokio::runtime::Builder::new_current_thread().enable_all()).build()?;
    runtime.block_on(async {
        let mut signals = Signals::new()?;
        let records = Records::stdout();
        let _broker = Broker::start(options, records.clone()).await?;
        signals.next().await;
        records.flush();
        Ok(())
    })
}

impl Broker {
    /// Opens the state and the listener, and writes the `ready` record.
    pub async fn start(options: BrokerOptions, records: Records) -> Result<Broker, StartError> {
        let listener = listen(&options.listen).await?;
        let address = listener.local_addr()?;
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
        tasks.spawn(rpc::serve(listener, MAX_CONNECTIONS, move |request| {
            service::answer(service.clone(), request)
        }));
        rpc::warn_if_exposed("the broker", address);
        records.write(&json!({"event": "ready", "listen": address}));
        Ok(Broker {
            address,
            _tasks: tasks,
        })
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
            endpoint: String::new(),
        },
    })
}

fn ttl(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(24 * 3600);
    (humantime::parse_duration(text).ok())
        .filter(|ttl| allowed.contains(ttl))
        .ok_or("expected a duration from 100ms to 24h")
}
