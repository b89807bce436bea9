//! Finds the stream that leads to a session's peer.

use std::collections::BTreeMap;
use std::sync::Arc;

use sessc_ir::monitor::RoleId;
use tonic::Status;

use super::ledger::Ledger;
use super::links::Link;
use super::{Face, State, Way, Wire};
use crate::StartError;
use crate::broker::nobody_offers;
use crate::options::UpstreamAddress;
use crate::transports::Dialer;

const MAX_ADDRESS_BYTES: usize = 512;

pub(super) enum Route {
    Link(Arc<Link>),
    /// There is no stream at the moment.
    Down,
    /// The broker has yet to be asked.
    Unknown,
    /// The endpoint that had the session has been replaced.
    Lost,
}

impl Wire {
    pub(super) fn route(self: &Arc<Self>, state: &mut State, ledger: &Ledger, way: Way) -> Route {
        let address = self.address(state, ledger, way);
        let at_address = (address.as_ref()).and_then(|address| self.link_at(state, way, address));
        if let Some(bound) = ledger.find(way).and_then(|it| it.binding.as_ref()) {
            return match state.links.to_endpoint(way, bound) {
                Some(link) => Route::Link(link),
                None if bound.dialled && at_address.is_some() => Route::Lost,
                None => Route::Down,
            };
        }
        let link = match address {
            Some(_) => at_address,
            None if way.face == Face::Network && self.broker.is_some() => return Route::Unknown,
            None => self.volunteer(state, ledger, way),
        };
        link.map_or(Route::Down, Route::Link)
    }

    pub(super) fn address(&self, state: &State, ledger: &Ledger, way: Way) -> Option<String> {
        let brokered = || {
            let peer = self.role_names(self.outward(way)).1;
            ledger.peers.get(peer).filter(|_| way.face == Face::Network)
        };
        state.upstreams.get(&way).or_else(brokered).cloned()
    }

    /// An endpoint that has dialled in, for a session that has no address for it.
    pub(super) fn volunteer(&self, state: &State, ledger: &Ledger, way: Way) -> Option<Arc<Link>> {
        let mut links = state.links.all(way);
        if way.face == Face::Network {
            // Among several, the session's other roles might choose another.
            let only = links.next().filter(|_| links.next().is_none());
            return only.filter(|_| self.broker.is_none()).cloned();
        }
        // One instance of the program has all of a session's streams.
        let siblings = (ledger.channels.iter()).filter(|(other, _)| other.face == way.face);
        match siblings.filter_map(|(_, it)| it.binding.as_ref()).next() {
            Some(bound) => state.links.to_endpoint(way, bound),
            None => links.next().cloned(),
        }
    }

    /// To an address that a broker or a peer has named.
    pub(super) fn dialer(&self, role: RoleId, address: &str) -> Result<Dialer, StartError> {
        Dialer::to_peer(
            address,
            &self.tls,
            self.first.network.monitor.role_name(role),
        )
    }

    /// A stream carries both directions, so one that this end dials must prove as much as one
    /// that it accepts.
    pub(super) fn link_dialer(&self, way: Way, address: &str) -> Result<Dialer, StartError> {
        let dialer = self.dialer(way.peer, address)?;
        match self.tls.verifies_clients() && dialer.upstream.https.is_none() {
            true => Err(StartError::new("with --client-ca, it must be https://")),
            false => Ok(dialer),
        }
    }

    /// A role's address in a session, from the session's ledger or else from the broker.
    pub(super) async fn ask_broker(
        &self,
        session: &Arc<str>,
        role: RoleId,
    ) -> Result<String, Status> {
        let role = self.first.network.monitor.role_name(role);
        let known = || self.lock().ledger(session).peers.remove(role);
        if let (None, Some(broker)) = (known(), &self.broker) {
            let peers = broker.join(session).await?;
            let stored = self
                .lock()
                .update(session, |it| self.learn_peers(it, &peers));
            stored.map_err(|refusal| Status::unavailable(refusal.to_string()))?;
        }
        known().ok_or_else(|| nobody_offers(role))
    }

    /// The first address that a session learns for a role stands.
    pub(super) fn learn_peers(&self, ledger: &mut Ledger, peers: &BTreeMap<String, String>) {
        let roles = self.first.network.monitor.roles.iter();
        for role in roles.filter(|_| self.broker.is_some()) {
            if let Some(address) = peers.get(role).filter(|it| it.len() <= MAX_ADDRESS_BYTES)
                && !ledger.peers.contains_key(role)
                && address.parse::<UpstreamAddress>().is_ok()
            {
                ledger.peers.insert(role.clone(), address.clone());
            }
        }
    }
}
