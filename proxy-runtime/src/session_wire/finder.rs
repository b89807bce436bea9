//! Gives the other wires their upstreams from the broker.

use std::pin::Pin;
use std::sync::Arc;

use sessc_ir::monitor::RoleId;

use super::Wire;
use crate::StartError;
use crate::translation::CallError;
use crate::transports::{Dialer, Finder};

struct CalleeFinder(Arc<Wire>, RoleId);

impl Wire {
    pub fn finder(self: &Arc<Self>, callee: RoleId) -> Arc<dyn Finder> {
        Arc::new(CalleeFinder(self.clone(), callee))
    }
}

impl Finder for CalleeFinder {
    fn find(
        &self,
        session: Option<Arc<str>>,
    ) -> Pin<Box<dyn Future<Output = Result<String, CallError>> + Send + '_>> {
        let CalleeFinder(wire, callee) = self;
        Box::pin(async move {
            let found = match (&session, &wire.broker) {
                (Some(session), _) => wire.ask_broker(session, *callee).await,
                (None, Some(broker)) => {
                    let callee = wire.first.network.monitor.role_name(*callee);
                    broker.standing_address(callee).await
                }
                (None, None) => Err(tonic::Status::unavailable("there is no broker")),
            };
            found.map_err(|status| CallError {
                code: status.code() as u16,
                ..CallError::not_sent(status.message().into())
            })
        })
    }

    fn dialer(&self, address: &str) -> Result<Dialer, StartError> {
        self.0.dialer(self.1, address)
    }
}
