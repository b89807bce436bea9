//! A proxy's dealings with its broker.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use http::uri::PathAndQuery;
use sessc_ir::Ir;
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use crate::StartError;
use crate::rpc::messages::{
    JOIN, JoinRequest, Lease, Party, REGISTER, Session, WITHDRAW, Withdrawn,
};
use crate::rpc::{self, Client};
use crate::transports::Dialer;

/// A broker that takes longer counts as down.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);

pub struct Directory {
    dialer: Dialer,
    party: Party,
    client: Mutex<Option<Client>>,
    standing: Mutex<BTreeMap<String, String>>,
}

impl Directory {
    /// `address` is where peers reach this proxy, if they can.
    pub fn new(dialer: Dialer, ir: &Ir, endpoint: String, address: Option<String>) -> Directory {
        Directory {
            dialer,
            party: Party {
                protocol: ir.protocol.clone(),
                role: ir.monitor.role_name(ir.monitor.role).into(),
                endpoint,
                address: address.unwrap_or_default(),
                outline: serde_json::to_string(&ir.outline).unwrap_or_default(),
            },
            client: Mutex::default(),
            standing: Mutex::default(),
        }
    }

    /// Gives the work of keeping the offer alive. A broker that is down is no reason not to start,
    /// since stored sessions go on without it.
    pub async fn register(self: Arc<Self>) -> Result<impl Future<Output = ()>, StartError> {
        let broker = self.dialer.upstream.to_string();
        let mut outcome: Result<Lease, _> = self.call(REGISTER, self.party.clone()).await;
        if let Some(status) = outcome.as_ref().err().filter(|status| is_final(status)) {
            let cause = rpc::one_line(status);
            let refusal = format!("the broker at {broker} turned this proxy away: {cause}");
            return Err(StartError::new(refusal));
        }
        Ok(async move {
            let mut failure = None;
            loop {
                let latest = outcome.as_ref().err();
                match (latest, failure) {
                    (Some(status), before) if before != Some(status.code()) => {
                        log!("cannot register at {broker}: {}", rpc::one_line(status));
                    }
                    (None, Some(_)) => log!("registered at {broker}"),
                    _ => {}
                }
                failure = latest.map(Status::code);
                let third = |lease: Lease| Duration::from_millis(lease.ttl_ms.max(100).into()) / 3;
                tokio::time::sleep(outcome.map_or(RETRY, third)).await;
                outcome = self.call(REGISTER, self.party.clone()).await;
            }
        })
    }

    /// If this fails, the offer expires by itself.
    pub async fn withdraw(&self) {
        let _: Result<Withdrawn, _> = self.call(WITHDRAW, self.party.clone()).await;
    }

    /// The addresses of a session's roles. The broker starts the session if it is new.
    pub async fn join(&self, session: &str) -> Result<BTreeMap<String, String>, Status> {
        self.ask(session, false).await
    }

    /// One address for all of this proxy's traffic to a role, which stays while its offer does, or
    /// while the broker is down.
    pub async fn standing_address(&self, role: &str) -> Result<String, Status> {
        let asked = self.ask(&self.party.endpoint, true).await;
        let mut known = self.standing.lock().unwrap_or_else(PoisonError::into_inner);
        let failure = asked.map(|peers| known.extend(peers)).err();
        (known.get(role).cloned()).ok_or_else(|| failure.unwrap_or_else(|| nobody_offers(role)))
    }

    async fn ask(
        &self,
        session: &str,
        replace_lapsed: bool,
    ) -> Result<BTreeMap<String, String>, Status> {
        let request = JoinRequest {
            replace_lapsed,
            party: Some(self.party.clone()),
            session: session.into(),
        };
        let joined: Result<Session, _> = self.call(JOIN, request).await;
        joined.map(|session| session.peers).map_err(|status| {
            let cause = rpc::one_line(&status);
            match is_final(&status) {
                true => Status::new(status.code(), format!("the broker refuses: {cause}")),
                false => Status::unavailable(format!("the broker cannot be reached: {cause}")),
            }
        })
    }

    /// Every call may be repeated, so one that fails on a kept connection is tried on a new one.
    async fn call<Input, Output>(&self, path: &'static str, input: Input) -> Result<Output, Status>
    where
        Input: prost::Message + Clone + 'static,
        Output: prost::Message + Default + 'static,
    {
        let slot = || self.client.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = slot().clone();
        let attempts = async {
            if let Some(client) = kept {
                match unary(client, path, input.clone()).await {
                    Err(status) if !is_final(&status) => {}
                    outcome => return outcome,
                }
            }
            let (client, _) = rpc::connect(&self.dialer).await?;
            *slot() = Some(client.clone());
            unary(client, path, input).await
        };
        let outcome = tokio::time::timeout(PATIENCE, attempts).await;
        outcome.unwrap_or_else(|_| {
            *slot() = None;
            Err(Status::unavailable("it does not answer"))
        })
    }
}

async fn unary<Input, Output>(
    mut client: Client,
    path: &'static str,
    input: Input,
) -> Result<Output, Status>
where
    Input: prost::Message + 'static,
    Output: prost::Message + Default + 'static,
{
    let (request, path) = (tonic::Request::new(input), PathAndQuery::from_static(path));
    let response = client.unary(request, path, ProstCodec::default()).await?;
    Ok(response.into_inner())
}

pub(crate) fn nobody_offers(role: &str) -> Status {
    Status::unavailable(format!("nobody offers {role} at the broker"))
}

/// Whether asking again would get the same answer.
fn is_final(status: &Status) -> bool {
    matches!(
        status.code(),
        Code::FailedPrecondition
            | Code::AlreadyExists
            | Code::PermissionDenied
            | Code::InvalidArgument
            | Code::OutOfRange
            | Code::Unimplemented
    )
}
