//! One role's end of the session wire, whatever carries its frames.

mod channel;
mod conversation;
mod links;
mod node;
mod traffic;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use sessc_ir::Time;
use sessc_proxy_runtime::broker::Directory;
use sessc_proxy_runtime::rpc::messages::MAX_SESSION_BYTES;

use crate::{Cursor, Error, Network, Role, Violation};
pub(crate) use links::Link;
pub(crate) use node::Node;

/// The greatest number of a run or of an envelope.
const MAX_NUMBER: u64 = (1 << 53) - 1;
/// How long closing waits for the last envelopes and receipts.
const DRAIN: Duration = Duration::from_secs(3);

type Listener = Arc<dyn Fn(&str, &Violation) + Send + Sync>;

/// What a change to a session reads.
pub(crate) struct Context<'a> {
    role: &'a Role,
    peers: &'a [String],
    addresses: &'a BTreeMap<String, String>,
    is_brokered: bool,
    now: Time,
    /// For the program's listener, which is called once the lock is free.
    found: RefCell<Vec<Violation>>,
}

/// Dropping it fails its sessions.
pub struct Endpoint {
    pub(crate) node: Arc<Node>,
    pub(crate) address: Option<SocketAddr>,
    pub(crate) broker: Option<Arc<Directory>>,
    /// The network's streams, which can be told to end once their frames are written.
    pub(crate) streams: Option<Arc<crate::network::Streams>>,
}

impl Context<'_> {
    fn report(&self, violation: &Violation) {
        self.found.borrow_mut().push(violation.clone());
    }
}

impl Endpoint {
    pub async fn open(ir: &str, network: Network) -> Result<Endpoint, Error> {
        network.open(Role::new(ir)?.on_session_wire()).await
    }

    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    pub fn on_violation(&self, listener: impl Fn(&str, &Violation) + Send + Sync + 'static) {
        self.node.listen(Arc::new(listener));
    }

    pub async fn start(&self) -> Result<Cursor, Error> {
        self.join(&random_id()?).await
    }

    pub async fn join(&self, id: &str) -> Result<Cursor, Error> {
        if !(1..=MAX_SESSION_BYTES).contains(&id.len()) {
            let rule = format!("a session id has 1 to {MAX_SESSION_BYTES} bytes");
            return Err(Error::failed(rule));
        }
        let mut peers = BTreeMap::new();
        if let Some(broker) = &self.broker {
            peers = broker.join(id).await.map_err(|status| Error::Failed {
                reason: status.message().to_owned(),
                retryable: status.code() == tonic::Code::Unavailable,
                indefinite: false,
            })?;
        }
        self.node.claim(id, peers)?;
        Ok(Cursor::new(self.node.clone(), id.into()))
    }

    pub async fn accept(&self) -> Result<Cursor, Error> {
        let id = self.node.accept().await.ok_or_else(Error::closed)?;
        Ok(Cursor::new(self.node.clone(), id))
    }

    pub async fn close(self) {
        let drained = async {
            self.node.drain().await;
            if let Some(streams) = &self.streams {
                streams.finish().await;
            }
        };
        let _ = tokio::time::timeout(DRAIN, drained).await;
        self.node.shut();
        if let Some(broker) = self.broker.as_ref().filter(|_| self.address.is_some()) {
            broker.withdraw().await;
        }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.node.shut();
    }
}

pub(crate) fn random() -> Result<u64, Error> {
    getrandom::u64().map_err(Error::failed)
}

fn random_id() -> Result<String, Error> {
    Ok(format!("{:016x}{:016x}", random()?, random()?))
}
