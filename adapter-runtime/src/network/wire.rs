//! The session wire's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use sessc_proxy_runtime::broker::Directory;
use sessc_proxy_runtime::identity::{Grant, Roles};
use sessc_proxy_runtime::rpc::{self, Dialer, Listener};
use sessc_proxy_runtime::tls::{Files, Tls};

use super::Streams;
use crate::endpoint::Node;
use crate::{Endpoint, Error, Role};

/// The network on which adapters and proxies talk. Of two roles, at least one must be able to
/// dial the other. An address is `host:port` or `https://host[:port]`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SessionWire {
    listen: Option<String>,
    advertise: Option<String>,
    peers: BTreeMap<String, String>,
    broker: Option<String>,
    files: Box<Files>,
    identities: Vec<(String, String)>,
    broker_names: Vec<String>,
}

impl SessionWire {
    pub fn new() -> SessionWire {
        SessionWire::default()
    }

    /// Lets peers dial in. Port 0 picks a free port. Beyond loopback it must be `https://`, with a
    /// certificate and a client CA.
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
        self.files.upstream_ca = Some(file.into());
        self
    }

    /// This program's PEM chain and key, to listen with and to show when it dials.
    pub fn certificate(
        mut self,
        chain: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> SessionWire {
        (self.files.cert, self.files.key) = (Some(chain.into()), Some(key.into()));
        self
    }

    /// Peers that dial in need a certificate from an authority in this PEM file.
    pub fn client_ca(mut self, file: impl Into<PathBuf>) -> SessionWire {
        self.files.client_ca = Some(file.into());
        self
    }

    /// Lets a certificate with this DNS name or SPIFFE id play a role, as a proxy's `--identity`.
    pub fn identity(mut self, role: impl Into<String>, name: impl Into<String>) -> SessionWire {
        self.identities.push((role.into(), name.into()));
        self
    }

    /// The name that the broker's certificate must have, if that is not its host.
    pub fn broker_identity(mut self, name: impl Into<String>) -> SessionWire {
        self.broker_names.push(name.into());
        self
    }

    fn tls(&self) -> Result<Tls, Error> {
        let grants = self.identities.iter().map(|(role, name)| {
            let (role, pattern) = (role.clone(), name.parse().map_err(Error::failed)?);
            Ok(Grant { role, pattern })
        });
        let roles = Roles::new(grants.collect::<Result<_, Error>>()?);
        let has_ca = self.files.client_ca.is_some();
        let is_mutual = |address: &String| has_ca && address.starts_with("https://");
        if (has_ca || !self.identities.is_empty()) && !self.listen.iter().all(is_mutual) {
            let cause = "to check who dials in, `listen` needs `client_ca` and an https:// address";
            return Err(Error::failed(cause));
        }
        Tls::load(Files::clone(&self.files), roles).map_err(Error::failed)
    }

    pub(super) async fn open(self, role: Role) -> Result<Endpoint, Error> {
        let tls = self.tls()?;
        for (peer, address) in &self.peers {
            let (name, peers) = (role.name(), role.peers());
            if !peers.contains(peer) {
                let peers = peers.join(", ");
                let cause = format!("{peer} is no peer of {name}, which talks to {peers}");
                return Err(Error::failed(cause));
            }
            Dialer::to_peer(address, &tls, peer).map_err(Error::failed)?;
        }
        let names = self.broker_names.iter().map(|name| name.parse());
        let names = names.collect::<Result<_, _>>().map_err(Error::failed)?;
        let broker = (self.broker.as_deref()).map(|it| Dialer::to_broker(it, &tls, names));
        let broker = broker.transpose().map_err(Error::failed)?;
        let mut listener = None;
        if let Some(asked) = &self.listen {
            listener = Some(rpc::listen(asked, &tls).await.map_err(Error::failed)?);
        }
        let address = listener.as_ref().map(Listener::address);
        let url = listener.as_ref().map(Listener::url);
        let is_wildcard = url.as_deref().is_some_and(rpc::is_wildcard);
        if broker.is_some() && is_wildcard && self.advertise.is_none() {
            let cause =
                "peers cannot dial a wildcard address: give the broker one with `advertise`";
            return Err(Error::failed(cause));
        }

        let node = Node::new(role, self.peers, broker.is_some())?;
        let offered = url.map(|url| self.advertise.unwrap_or(url));
        let directory =
            |dialer| Directory::new(dialer, &node.role.ir, node.endpoint.clone(), offered);
        let streams = Streams::start(node.clone(), tls);
        let endpoint = Endpoint {
            broker: broker.map(directory).map(Arc::new),
            streams: Some(streams.clone()),
            node: node.clone(),
            address,
        };
        if let Some(listener) = listener {
            let answer = move |request, peer| streams.clone().answer(request, peer);
            node.spawn(rpc::serve(listener, answer));
            if let Some(broker) = endpoint.broker.clone() {
                node.spawn(broker.register().await.map_err(Error::failed)?);
            }
        }
        Ok(endpoint)
    }
}
