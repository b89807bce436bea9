//! A worker's idle connections to an upstream that takes one call at a time.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use tokio::io::{AsyncRead, ReadBuf};

use crate::transports::Route;
use crate::transports::dial::{Socket, Speech};

const MAX_SHARED: usize = 32;

/// How soon, and then how seldom, an idle connection's session is looked at.
const FIRST_LOOK: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(crate) struct Sockets {
    shared: RefCell<Vec<Box<dyn Socket>>>,
    /// By session. A session whose connection is in use has `None`.
    own: RefCell<HashMap<Arc<str>, Kept>>,
    uses: Cell<u64>,
}

struct Kept {
    socket: Option<Box<dyn Socket>>,
    last_use: u64,
}

/// A connection, and whether it has just been made.
pub(crate) struct Taken<'a> {
    pub socket: Box<dyn Socket>,
    pub is_new: bool,
    lease: Lease<'a>,
}

/// Forgets a session whose connection does not come back.
struct Lease<'a> {
    sockets: &'a Sockets,
    session: Option<Arc<str>>,
}

impl Sockets {
    /// With a session, the connection that is its alone.
    pub async fn take(&self, route: &Route, session: Option<Arc<str>>) -> io::Result<Taken<'_>> {
        let kept = match &session {
            Some(session) => {
                let last_use = self.uses.replace(self.uses.get() + 1);
                let mut own = self.own.borrow_mut();
                let kept = own.insert(
                    Arc::clone(session),
                    Kept {
                        socket: None,
                        last_use,
                    },
                );
                if own.len() > route.limits.occupancy.connections as usize {
                    let idle = own.iter().filter(|(_, kept)| kept.socket.is_some());
                    let oldest = idle
                        .min_by_key(|(_, kept)| kept.last_use)
                        .map(|(key, _)| Arc::clone(key));
                    oldest.and_then(|oldest| own.remove(&oldest));
                }
                kept.and_then(|kept| kept.socket).and_then(if_quiet)
            }
            None => std::iter::from_fn(|| self.shared.borrow_mut().pop()).find_map(if_quiet),
        };
        let (lease, is_new) = (
            Lease {
                sockets: self,
                session,
            },
            kept.is_none(),
        );
        let socket = match kept {
            Some(socket) => socket,
            None => route
                .upstream
                .note(route.upstream.dial(Speech::Other).await)?,
        };
        Ok(Taken {
            socket,
            is_new,
            lease,
        })
    }

    /// Watches a session that has a connection of its own, until that is used again.
    pub async fn hang_up_at_end(&self, route: &Route, session: Arc<str>) {
        let last_use = || self.own.borrow().get(&session).map(|kept| kept.last_use);
        let (watched, mut pause) = (last_use(), FIRST_LOOK);
        while watched.is_some() {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            if last_use() != watched {
                return;
            }
            if route.engine.is_over(&session) {
                return self.hang_up(&session);
            }
        }
    }

    pub fn hang_up(&self, session: &str) {
        self.own.borrow_mut().remove(session);
    }
}

impl Taken<'_> {
    /// For a connection that stands between two calls.
    pub fn give_back(mut self) {
        let Sockets { shared, own, .. } = self.lease.sockets;
        match self.lease.session.take() {
            Some(session) => {
                if let Some(kept) = own.borrow_mut().get_mut(&session) {
                    kept.socket = Some(self.socket);
                }
            }
            None if shared.borrow().len() < MAX_SHARED => shared.borrow_mut().push(self.socket),
            None => {}
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.session
            .iter()
            .for_each(|session| self.sockets.hang_up(session));
    }
}

/// A server that has spoken out of turn, or hung up, takes no more calls.
fn if_quiet(mut socket: Box<dyn Socket>) -> Option<Box<dyn Socket>> {
    let mut context = Context::from_waker(Waker::noop());
    let read = Pin::new(&mut socket).poll_read(&mut context, &mut ReadBuf::new(&mut [0]));
    read.is_pending().then_some(socket)
}
