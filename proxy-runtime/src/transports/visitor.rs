//! What a listener knows of the client on one connection.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use tokio::sync::Notify;

use crate::identity::Peer;
use crate::sessions::Sighting;

#[derive(Clone)]
pub(crate) struct Visitor {
    /// None if it has shown no certificate.
    pub peer: Option<Arc<Peer>>,
    pub probation: Arc<Probation>,
}

/// Lasts until a connection's first request, during which it can be closed to make room.
#[derive(Default)]
pub(crate) struct Probation {
    is_over: AtomicBool,
    evicted: Notify,
}

impl Visitor {
    pub fn has_spoken(&self) {
        self.probation.is_over.store(true, Ordering::Relaxed);
    }

    /// The message as one that this client has sent.
    pub fn sign(&self, mut sighting: Sighting) -> Sighting {
        sighting.sender.clone_from(&self.peer);
        sighting
    }
}

impl Probation {
    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    pub fn evict(&self) {
        self.evicted.notify_one();
    }

    /// None if the connection is evicted first.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut evicted) = (pin!(work), pin!(self.evicted.notified()));
        poll_fn(|cx| match work.as_mut().poll(cx) {
            Poll::Ready(done) => Poll::Ready(Some(done)),
            Poll::Pending if self.is_over() => Poll::Pending,
            Poll::Pending => evicted.as_mut().poll(cx).map(|()| None),
        })
        .await
    }
}
