//! Takes a translator's calls to the workers, which own the connections to the upstreams.

use std::hash::{BuildHasher, RandomState};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{mpsc, oneshot};

use super::Passage;
use crate::codecs::grpc::status;
use crate::codecs::write::Outgoing;
use crate::codecs::{Codecs, Side};
use crate::sessions::{Abort, Failure, Refusal};
use crate::translation::{CallError, Outlet, Parcel, Response};
use crate::transports::Lane;

/// The way to one route's upstream.
pub(crate) struct WireOutlet {
    route: usize,
    /// The upstream's wire, in the translator's edition.
    outgoing: Codecs,
    /// Each job has a caller who waits for it, and the limits on connections bound those.
    workers: Vec<mpsc::UnboundedSender<Job>>,
    hasher: RandomState,
}

pub(crate) struct Job {
    route: usize,
    task: Task,
}

enum Task {
    Call(Codecs, Box<Parcel>, oneshot::Sender<Response>),
    Close(Arc<str>),
}

impl WireOutlet {
    /// `route` is a position in the proxy's routes.
    pub fn new(
        route: usize,
        outgoing: Codecs,
        workers: Vec<mpsc::UnboundedSender<Job>>,
    ) -> WireOutlet {
        let hasher = RandomState::new();
        WireOutlet {
            route,
            outgoing,
            workers,
            hasher,
        }
    }

    /// A session stays with one worker, since it may have a connection of its own.
    fn post(&self, session: Option<&str>, task: Task) -> bool {
        let turn = (self.hasher.hash_one(session) as usize).checked_rem(self.workers.len());
        let (worker, route) = (turn.and_then(|turn| self.workers.get(turn)), self.route);
        worker.is_some_and(|worker| worker.send(Job { route, task }).is_ok())
    }
}

impl Outlet for WireOutlet {
    fn send(&self, parcel: Parcel) -> Pin<Box<dyn Future<Output = Response> + Send>> {
        let (respond, response) = oneshot::channel();
        let session = parcel.sighting.session.clone();
        let posted = self.post(
            session.as_deref(),
            Task::Call(self.outgoing.clone(), parcel.into(), respond),
        );
        Box::pin(async move {
            let (stopping, side) = (
                "the proxy is stopping",
                if posted { Side::Reply } else { Side::Request },
            );
            (response.await)
                .unwrap_or_else(|_| Response::Refused(Refusal::Unavailable(stopping.into()), side))
        })
    }

    fn is_one_way(&self) -> bool {
        false
    }

    fn close(&self, session: &str, _: Option<&Abort>) {
        self.post(Some(session), Task::Close(session.into()));
    }
}

impl Job {
    pub fn start(self, lanes: &[Rc<Lane>]) {
        let Some(lane) = lanes.get(self.route).cloned() else {
            return;
        };
        match self.task {
            Task::Call(outgoing, parcel, mut respond) => {
                drop(tokio::task::spawn_local(async move {
                    let response = tokio::select! {
                        biased;
                        () = respond.closed() => return,
                        response = lane.find_and_call(&outgoing, &parcel) => response,
                    };
                    let _ = respond.send(response);
                    #[cfg(any(feature = "lines", feature = "thrift"))]
                    if let Some(session) = { parcel }.sighting.session {
                        lane.sockets.hang_up_at_end(&lane.route, session).await;
                    }
                }))
            }
            Task::Close(session) => lane.hang_up(&session),
        }
    }
}

impl Lane {
    async fn find_and_call(self: &Rc<Self>, outgoing: &Codecs, parcel: &Parcel) -> Response {
        match self.toward(parcel.sighting.session.clone()).await {
            Ok(lane) => lane.call_in_time(outgoing, parcel).await,
            Err(error) => Response::Failed(error),
        }
    }

    async fn call_in_time(&self, outgoing: &Codecs, parcel: &Parcel) -> Response {
        let late = |failure, refused| {
            let text = b"the caller's deadline has passed";
            Response::Failed(CallError::new(
                failure,
                status::DEADLINE_EXCEEDED,
                text,
                refused,
            ))
        };
        match parcel.deadline {
            None => self.call(outgoing, parcel).await,
            Some(deadline) if deadline <= Instant::now() => {
                late(Failure::Definite, Some(Side::Request))
            }
            Some(deadline) => {
                (tokio::time::timeout_at(deadline.into(), self.call(outgoing, parcel)).await)
                    .unwrap_or_else(|_| late(Failure::Indefinite, None))
            }
        }
    }

    async fn call(&self, outgoing: &Codecs, parcel: &Parcel) -> Response {
        let passage = Passage::of(parcel, &self.route);
        // Where the connection is the session, each session has one of its own.
        let own = (parcel.sighting.session.clone())
            .filter(|_| outgoing.keys_by(&sessc_ir::wire::Source::Connection));
        let cause = match outgoing.write_request(&parcel.sighting, passage.request.as_ref()) {
            #[cfg(feature = "grpc")]
            Ok(Outgoing::Grpc(call, head, body)) => {
                return self.call_grpc(call, head, body, parcel, &passage).await;
            }
            #[cfg(feature = "http")]
            Ok(Outgoing::Http(call, head, body)) => {
                return self.call_http(call, head, body, parcel, &passage).await;
            }
            #[cfg(feature = "lines")]
            Ok(Outgoing::Line(call, line)) => {
                return self.call_lines(outgoing, call, &line, own).await;
            }
            #[cfg(feature = "thrift")]
            Ok(Outgoing::Thrift(call, message)) => {
                return self.call_thrift(call, &message, own).await;
            }
            #[cfg(not(all(feature = "grpc", feature = "lines")))]
            Ok(_) => "this proxy was built without the upstream's wire".into(),
            Err(cause) => cause,
        };
        let (code, refused) = (status::FAILED_PRECONDITION, Some(Side::Request));
        Response::Failed(CallError::new(
            Failure::Definite,
            code,
            cause.as_bytes(),
            refused,
        ))
    }

    fn hang_up(&self, session: &Arc<str>) {
        (self.detours.borrow().values()).for_each(|lane| lane.hang_up(session));
        #[cfg(any(feature = "lines", feature = "thrift"))]
        self.sockets.hang_up(session);
    }
}
