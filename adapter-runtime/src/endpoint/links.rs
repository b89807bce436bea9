//! The streams to peers, and which of them a session's envelopes take.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use sessc_proxy_runtime::rpc::messages::{Frame, Kind};
use tokio::sync::mpsc;

/// A stream on which both ends have said hello.
pub(crate) struct Link {
    pub peer: String,
    pub endpoint: String,
    /// Where it was dialled, if this end did.
    pub address: Option<String>,
    pub frames: mpsc::UnboundedSender<Frame>,
    /// Set when nothing reads the stream any more, which may be before its writer knows.
    pub ended: AtomicBool,
}

#[derive(Default)]
pub(super) struct Links {
    /// By role and endpoint, oldest first.
    live: HashMap<String, HashMap<String, Vec<Arc<Link>>>>,
    /// By role and address. None while it is down.
    dials: HashMap<(String, String), Option<Arc<Link>>>,
    /// Addresses that nothing dials yet.
    pub to_dial: Vec<(String, String)>,
}

pub(super) struct Binding {
    pub endpoint: String,
    /// It was found at an address, and did not dial in.
    pub dialled: bool,
}

pub(super) enum Route {
    Link(Arc<Link>),
    Down,
    /// The endpoint that had the session has been replaced.
    Lost,
}

impl Link {
    /// If the stream has ended, the envelope or its repeat goes on the next.
    pub fn send(&self, frame: Kind) {
        let _ = self.frames.send(frame.into());
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Ordering::Relaxed) || self.frames.is_closed()
    }
}

impl Links {
    pub fn add(&mut self, link: &Arc<Link>) {
        let endpoints = self.live.entry(link.peer.clone()).or_default();
        endpoints.retain(|_, links| {
            links.retain(|link| !link.has_ended());
            !links.is_empty()
        });
        (endpoints.entry(link.endpoint.clone()).or_default()).push(link.clone());
        if let Some(address) = link.address.clone() {
            (self.dials).insert((link.peer.clone(), address), Some(link.clone()));
        }
    }

    /// The stream to an address, which is dialled from now on if it is new.
    pub fn at(&mut self, peer: &str, address: &str) -> Option<Arc<Link>> {
        let dial = self.dials.entry((peer.into(), address.into()));
        let link = dial.or_insert_with_key(|key| {
            self.to_dial.push(key.clone());
            None
        });
        link.clone().filter(|link| !link.has_ended())
    }

    pub fn forget(&mut self, dial: &(String, String)) {
        self.dials.remove(dial);
    }

    pub fn route(
        &mut self,
        peer: &str,
        address: Option<&String>,
        bound: Option<&Binding>,
    ) -> Route {
        let at_address = address.and_then(|address| self.at(peer, address));
        let endpoints = self.live.get(peer);
        // The newest, since an older one may be dead with nobody knowing.
        let newest = |links: &Vec<Arc<Link>>| links.iter().rfind(|it| !it.has_ended()).cloned();
        let link = match (bound, address) {
            (Some(bound), _) => match endpoints.and_then(|all| newest(all.get(&bound.endpoint)?)) {
                None if bound.dialled && at_address.is_some() => return Route::Lost,
                link => link,
            },
            (None, Some(_)) => at_address,
            (None, None) => {
                let mut links = endpoints
                    .into_iter()
                    .flat_map(HashMap::values)
                    .filter_map(newest);
                links.next().filter(|_| links.next().is_none())
            }
        };
        link.map_or(Route::Down, Route::Link)
    }
}
