//! A thread that serves its share of the connections. Nothing of a call leaves its thread.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::mpsc;

use super::listener::{Connection, Listener};
use crate::sessions::random_bytes;
use crate::transports::{Draining, Job, Lane, Route};

pub(super) struct Accepted {
    /// A position in the proxy's routes.
    pub route: usize,
    pub client: Connection,
}

/// The limit on connections bounds it.
pub(super) type Inbox = mpsc::UnboundedSender<Accepted>;

pub(super) struct Worker {
    inbox: Inbox,
    thread: JoinHandle<()>,
}

impl Worker {
    pub fn spawn(
        routes: Vec<Arc<Route>>,
        jobs: mpsc::UnboundedReceiver<Job>,
        draining: Draining,
    ) -> io::Result<Worker> {
        // Connections can name sessions, which outlive the process, so their numbers never repeat.
        let first_connection = u128::from_le_bytes(random_bytes()?);

        let (inbox, accepted) = mpsc::unbounded_channel();
        let (report, started) = std::sync::mpsc::channel();
        let thread = std::thread::Builder::new()
            .name("worker".into())
            .spawn(move || {
                match Builder::new_current_thread()
                    .enable_all()
                    .build_local(LocalOptions::default())
                {
                    Ok(runtime) => {
                        let _ = report.send(Ok(()));
                        runtime.block_on(work(routes, accepted, jobs, first_connection, draining));
                        // A name lookup cannot be cancelled, and is not worth waiting for.
                        runtime.shutdown_background();
                    }
                    Err(cause) => drop(report.send(Err(cause))),
                }
            })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Worker { inbox, thread })
    }

    pub fn inbox(&self) -> Inbox {
        self.inbox.clone()
    }

    /// Cuts the connections that are left. Every other [`Inbox`] must be gone.
    pub fn stop(self) {
        drop(self.inbox);
        let _ = self.thread.join();
    }
}

/// Gives the connections of a route's listener to the workers in turn.
pub(super) async fn hand_out(listener: Listener, route: usize, inboxes: Vec<Inbox>) {
    for inbox in inboxes.iter().cycle() {
        let client = listener.accept().await;
        let _ = inbox.send(Accepted { route, client });
    }
}

async fn work(
    routes: Vec<Arc<Route>>,
    mut accepted: mpsc::UnboundedReceiver<Accepted>,
    mut jobs: mpsc::UnboundedReceiver<Job>,
    mut connection: u128,
    draining: Draining,
) {
    let lanes: Vec<Rc<Lane>> = routes.into_iter().map(Lane::new).map(Rc::new).collect();
    let callers = lanes.clone();
    tokio::task::spawn_local(async move {
        while let Some(job) = jobs.recv().await {
            job.start(&callers);
        }
    });
    while let Some(Accepted { route, client }) = accepted.recv().await {
        let Some(lane) = lanes.get(route).cloned() else {
            continue;
        };
        connection = connection.wrapping_add(1);
        let draining = draining.clone();
        tokio::task::spawn_local(
            client.serve(move |socket, visitor| lane.serve(socket, visitor, connection, draining)),
        );
    }
}
