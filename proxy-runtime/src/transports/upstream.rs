//! Where a route's calls go: to one address, or to whichever a broker names.

use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use super::dial::{Socket, Speech};
use super::{Dialer, Lane, Route};
use crate::StartError;
use crate::options::UpstreamAddress;
use crate::translation::CallError;

/// A worker keeps its connections to this many of a route's addresses.
const MAX_DETOURS: usize = 256;

#[derive(Clone)]
pub(crate) enum Upstream {
    Fixed(Arc<Dialer>),
    Brokered(Arc<dyn Finder>),
    /// The calls that come in go on over the session wire.
    None,
}

pub(crate) trait Finder: Send + Sync {
    /// The callee's address in one session, or else for all of this proxy's traffic.
    fn find(
        &self,
        session: Option<Arc<str>>,
    ) -> Pin<Box<dyn Future<Output = Result<String, CallError>> + Send + '_>>;

    fn dialer(&self, address: &str) -> Result<Dialer, StartError>;
}

impl Upstream {
    fn dialer(&self) -> Option<&Dialer> {
        match self {
            Upstream::Fixed(dialer) => Some(dialer),
            Upstream::Brokered(_) | Upstream::None => None,
        }
    }

    pub fn address(&self) -> Option<&UpstreamAddress> {
        self.dialer().map(|dialer| &dialer.upstream)
    }

    pub fn https(&self) -> Option<&http::uri::Authority> {
        self.address()?.https.as_ref()
    }

    pub async fn dial(&self, speech: Speech) -> io::Result<Box<dyn Socket>> {
        let nowhere = || io::Error::other("this call has no binding, and so no address");
        Ok(self.dialer().ok_or_else(nowhere)?.dial(speech).await?.0)
    }

    pub fn note<T>(&self, attempt: io::Result<T>) -> io::Result<T> {
        match self.dialer() {
            Some(dialer) => dialer.note(attempt),
            None => attempt,
        }
    }
}

impl Lane {
    /// This lane, or one like it to the address that the broker names.
    pub(super) async fn toward(
        self: &Rc<Self>,
        session: Option<Arc<str>>,
    ) -> Result<Rc<Lane>, CallError> {
        let Upstream::Brokered(finder) = &self.route.upstream else {
            return Ok(self.clone());
        };
        let address = finder.find(session).await?;
        let mut detours = self.detours.borrow_mut();
        if let Some(lane) = detours.get(&address) {
            return Ok(lane.clone());
        }
        let dialer = finder.dialer(&address);
        let dialer = dialer.map_err(|cause| CallError::not_sent(cause.to_string()))?;
        let lane = Rc::new(Lane::new(Arc::new(Route {
            upstream: Upstream::Fixed(dialer.into()),
            ..Route::clone(&self.route)
        })));
        if detours.len() >= MAX_DETOURS {
            detours.clear();
        }
        detours.insert(address, lane.clone());
        Ok(lane)
    }
}
