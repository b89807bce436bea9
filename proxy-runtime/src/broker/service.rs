//! The broker's three calls.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use hyper::body::Incoming;
use serde_json::json;
use tonic::body::Body;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use super::journal::Journal;
use super::registry::{Change, Player, Registry};
use crate::identity::Peer;
use crate::options::UpstreamAddress;
use crate::records::Records;
use crate::rpc::Handler;
use crate::rpc::messages::{
    JOIN, JoinRequest, Lease, MAX_ENDPOINT_BYTES, MAX_SESSION_BYTES, Party, REGISTER, Session,
    WITHDRAW, Withdrawn,
};
use crate::sessions::random_bytes;
use crate::transports::{Counters, Event};

const MAX_NAME_BYTES: usize = 512;

pub struct Service {
    pub registry: Registry,
    pub journal: Option<Journal>,
    pub records: Records,
    pub counters: Arc<Counters>,
}

pub type Shared = Arc<Mutex<Service>>;

pub async fn answer(
    service: Shared,
    request: http::Request<Incoming>,
    peer: Option<Arc<Peer>>,
) -> http::Response<Body> {
    match request.uri().path() {
        REGISTER => unary(service, request, peer, Service::register).await,
        WITHDRAW => unary(service, request, peer, Service::withdraw).await,
        JOIN => unary(service, request, peer, Service::join).await,
        _ => Status::unimplemented("this is a sessc broker").into_http(),
    }
}

async fn unary<Input, Output>(
    service: Shared,
    request: http::Request<Incoming>,
    peer: Option<Arc<Peer>>,
    call: fn(&mut Service, Input, Option<&Peer>, SystemTime) -> Result<Output, Status>,
) -> http::Response<Body>
where
    Input: prost::Message + Default + 'static,
    Output: prost::Message + 'static,
{
    let handler = Handler(|input| {
        let mut service = service.lock().unwrap_or_else(PoisonError::into_inner);
        let now = SystemTime::now();
        let output =
            (service.expire(now)).and_then(|()| call(&mut service, input, peer.as_deref(), now));
        std::future::ready(output.map(tonic::Response::new))
    });
    let mut server = tonic::server::Grpc::new(ProstCodec::<Output, Input>::default());
    let response = server.unary(handler, request).await;
    let event = match Status::from_header_map(response.headers()).map(|it| it.code()) {
        None => return response,
        Some(Code::OutOfRange) => Event::MessageLimit,
        Some(_) => Event::Refusal,
    };
    (service.lock().unwrap_or_else(PoisonError::into_inner))
        .counters
        .count(event);
    response
}

impl Service {
    pub fn expire(&mut self, now: SystemTime) -> Result<(), Status> {
        let expired = self.registry.expire(now);
        self.commit(expired, "expired", now)
    }

    fn register(
        &mut self,
        party: Party,
        peer: Option<&Peer>,
        now: SystemTime,
    ) -> Result<Lease, Status> {
        let player = self.identify(&party, peer)?;
        self.admit(&party)?;
        if !party.address.is_empty() {
            match self.registry.register(party, player)? {
                (renewal, true) => {
                    (renewal.into_iter()).for_each(|it| self.registry.apply(it, now))
                }
                (changes, false) => self.commit(changes, "registered", now)?,
            }
        }
        let ttl_ms = self.registry.ttl.as_millis().try_into().unwrap_or(u32::MAX);
        Ok(Lease { ttl_ms })
    }

    fn withdraw(
        &mut self,
        party: Party,
        peer: Option<&Peer>,
        now: SystemTime,
    ) -> Result<Withdrawn, Status> {
        if self
            .registry
            .is_offered_by(&party, &self.identify(&party, peer)?)
        {
            let withdrawal = Change::Withdrawal {
                protocol: party.protocol,
                role: party.role,
                address: party.address,
            };
            self.commit(vec![withdrawal], "withdrawn", now)?;
        }
        Ok(Withdrawn {})
    }

    fn join(
        &mut self,
        request: JoinRequest,
        peer: Option<&Peer>,
        now: SystemTime,
    ) -> Result<Session, Status> {
        let (party, mut id) = (request.party.unwrap_or_default(), request.session);
        let player = self.identify(&party, peer)?;
        self.admit(&party)?;
        if id.len() > MAX_SESSION_BYTES {
            let fault = format!("`session` is longer than {MAX_SESSION_BYTES} bytes");
            return Err(Status::invalid_argument(fault));
        }
        if id.is_empty() {
            let random = random_bytes::<16>()?.into_iter();
            id.extend(random.map(|byte| format!("{byte:02x}")));
        }
        let (cast, is_news) = self
            .registry
            .cast(&party, player, &id, request.replace_lapsed)?;
        let reachable = cast.iter().filter(|(_, player)| !player.address.is_empty());
        let peers = reachable.map(|(role, player)| (role.clone(), player.address.clone()));
        let peers = peers.collect();
        if is_news {
            let session = Change::Session {
                protocol: party.protocol,
                id: id.clone(),
                since: now,
                cast,
            };
            self.commit(vec![session], "joined", now)?;
        }
        Ok(Session { id, peers })
    }

    /// The party as a player, if its certificate may play its role.
    fn identify(&self, party: &Party, peer: Option<&Peer>) -> Result<Player, Status> {
        validate(party)?;
        let owner = peer.map(|peer| peer.playing(&format!("{}.{}", party.protocol, party.role)));
        let owner = owner.transpose().map_err(Status::permission_denied);
        Ok(Player {
            address: party.address.clone(),
            endpoint: party.endpoint.clone(),
            owner: owner.inspect_err(|status| self.turn_away(party, status))?,
        })
    }

    fn admit(&self, party: &Party) -> Result<(), Status> {
        self.registry.check(party).inspect_err(|status| {
            if status.code() == Code::FailedPrecondition {
                self.turn_away(party, status);
            }
        })
    }

    fn turn_away(&self, party: &Party, status: &Status) {
        self.records.write(&json!({
            "event": "turned_away",
            "protocol": party.protocol,
            "role": party.role,
            "reason": status.message(),
        }));
    }

    /// Stores changes, and then makes them. Each offer that comes or goes is recorded as `event`.
    fn commit(&mut self, changes: Vec<Change>, event: &str, now: SystemTime) -> Result<(), Status> {
        if changes.is_empty() {
            return Ok(());
        }
        self.store(&changes).map_err(|cause| {
            Status::unavailable(format!("the broker cannot write its state: {cause}"))
        })?;
        for change in changes {
            let offer = match &change {
                Change::Offer {
                    protocol,
                    role,
                    player,
                } => Some((protocol, role, &player.address)),
                Change::Withdrawal {
                    protocol,
                    role,
                    address,
                } => Some((protocol, role, address)),
                Change::Outline { .. } | Change::Session { .. } => None,
            };
            if let Some((protocol, role, address)) = offer {
                self.records.write(
                    &json!({"event": event, "protocol": protocol, "role": role, "address": address}),
                );
            }
            self.registry.apply(change, now);
        }
        Ok(())
    }

    pub fn store(&mut self, changes: &[Change]) -> io::Result<()> {
        let Some(journal) = &mut self.journal else {
            return Ok(());
        };
        if journal.needs_rewrite() {
            journal.rewrite(self.registry.snapshot())?;
        }
        journal.append(changes)
    }
}

fn validate(party: &Party) -> Result<(), Status> {
    for (field, text, limit) in [
        ("protocol", &party.protocol, MAX_NAME_BYTES),
        ("role", &party.role, MAX_NAME_BYTES),
        ("endpoint", &party.endpoint, MAX_ENDPOINT_BYTES),
    ] {
        if !(1..=limit).contains(&text.len()) {
            let fault = format!("`{field}` needs 1 to {limit} bytes");
            return Err(Status::invalid_argument(fault));
        }
    }
    let address = &party.address;
    if address.len() > MAX_NAME_BYTES
        || (!address.is_empty() && address.parse::<UpstreamAddress>().is_err())
    {
        let fault = "`address` must be HOST:PORT or https://HOST[:PORT]";
        return Err(Status::invalid_argument(fault));
    }
    Ok(())
}
