//! The session wire's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use sessc_proxy_runtime::broker::Directory;
use sessc_proxy_runtime::rpc;
use tokio::net::TcpListener;

use super::Streams;
use crate::endpoint::Node;
use crate::{Endpoint, Error, Role};

const MAX_CONNECTIONS: u32 = 10_000;

/// The network on which adapters and proxies talk. Of two roles, at least one must be able to
/// dial the other. An address is `host:port` or `https://host[:port]`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SessionWire {
    listen: Option<String>,
    advertise: Option<String>,
    peers: BTreeMap<String, String>,
    broker: Option<String>,
    ca: Option<PathBuf>,
}

impl SessionWire {
    pub fn new() -> SessionWire {
        SessionWire::default()
    }

    /// Lets peers dial in, with no authentication. Port 0 picks a free port.
    pub fn listen(mut self, address: impl Into<String>) -> SessionWire {
        self.listen = Some(address.into());
        self
    }

    /// Says where a role is.
    pub fn peer(mut self, role: impl Into<String>, address: impl Into<String>) -> SessionWire {
        self.peers.insert(role.into(), address.into());
        self
    }

    /// Finds the other roles through a broker, and offers this one there if it listens.
    pub fn broker(mut self, address: impl Into<String>) -> SessionWire {
        self.broker = Some(address.into());
        self
    }

    /// The address for the broker to give out, if it is not the one that is listened on.
    pub fn advertise(mut self, address: impl Into<String>) -> SessionWire {
        self.advertise = Some(address.into());
        self
    }

    /// Trusts the certificates in this PEM file for `https://` addresses.
    pub fn ca(mut self, file: impl Into<PathBuf>) -> SessionWire {
        self.ca = Some(file.into());
        self
    }

    pub(super) async fn open(self, role: Role) -> Result<Endpoint, Error> {
        let dialer =
            |address: &str| rpc::dialer(address, self.ca.as_deref()).map_err(Error::failed);
        for (peer, address) in &self.peers {
            let (name, peers) = (role.name(), role.peers());
            if !peers.contains(peer) {
                let peers = peers.join(", ");
                let cause = format!("{peer} is no peer of {name}, which talks to {peers}");
                return Err(Error::failed(cause));
            }
            dialer(address)?;
        }
        let broker = self.broker.as_deref().map(dialer).transpose()?;
        let (mut listener, mut address) = (None, None);
        if let Some(asked) = &self.listen {
            let failed = |cause| Error::failed(format!("cannot listen on {asked}: {cause}"));
            let bound = TcpListener::bind(asked).await.map_err(failed)?;
            address = Some(bound.local_addr().map_err(failed)?);
            listener = Some(bound);
        }
        let is_wildcard = address.is_some_and(|address| address.ip().is_unspecified());
        if broker.is_some() && is_wildcard && self.advertise.is_none() {
            let cause =
                "peers cannot dial a wildcard address: give the broker one with `advertise`";
            return Err(Error::failed(cause));
        }

        let node = Node::new(role, self.peers, broker.is_some())?;
        let offered = address.map(|it| self.advertise.unwrap_or_else(|| it.to_string()));
        let directory =
            |dialer| Directory::new(dialer, &node.role.ir, node.endpoint.clone(), offered);
        let streams = Streams::start(node.clone(), self.ca);
        let endpoint = Endpoint {
            broker: broker.map(directory).map(Arc::new),
            streams: Some(streams.clone()),
            node: node.clone(),
            address,
        };
        if let Some(listener) = listener {
            let answer = move |request| streams.clone().answer(request);
            node.spawn(rpc::serve(listener, MAX_CONNECTIONS, answer));
            if let Some(broker) = endpoint.broker.clone() {
                node.spawn(broker.register().await.map_err(Error::failed)?);
            }
        }
        Ok(endpoint)
    }
}
