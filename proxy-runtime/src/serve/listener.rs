//! Takes connections, and hands them to the workers.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::StartError;
use super::worker::{Accepted, Inbox};
use crate::options::Address;
use crate::transports::{self, Event, Route};

pub(crate) async fn listen(address: &Address) -> Result<TcpListener, StartError> {
    let bound = TcpListener::bind((address.host.as_str(), address.port)).await;
    let listener = bound.and_then(|listener| {
        // The default backlog of 128 would drop connections when many clients come at once.
        socket2::SockRef::from(&listener).listen(4096)?;
        Ok(listener)
    });
    listener.map_err(|cause| StartError::new(format!("cannot listen on {address}: {cause}")))
}

/// The next connection. Failures, such as too many open files, pass with time.
pub(crate) async fn accept(listener: &TcpListener) -> TcpStream {
    let mut logged = false;
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(cause) => {
                if !std::mem::replace(&mut logged, true) {
                    log!("cannot accept a connection: {cause}");
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

/// Gives a listener's connections to the workers in turn.
pub(super) async fn hand_out(
    listener: TcpListener,
    index: usize,
    route: Arc<Route>,
    room: Arc<Semaphore>,
    inboxes: Vec<Inbox>,
) {
    let mut full = false;
    for inbox in inboxes.iter().cycle() {
        let socket = accept(&listener).await;
        let Ok(permit) = Arc::clone(&room).try_acquire_owned() else {
            route.counters.count(Event::ConnectionLimit);
            if !std::mem::replace(&mut full, true) {
                log!("closing new connections: --max-connections is reached");
            }
            continue;
        };
        full = false;
        route.counters.count(Event::Connection);
        if let Ok(socket) = transports::tune(&socket).and_then(|()| socket.into_std()) {
            let _ = inbox.send(Accepted {
                route: index,
                socket,
                permit,
            });
        }
    }
}
