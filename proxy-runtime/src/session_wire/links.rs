//! Streams: dialling, accepting, saying hello and reading frames.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt};
use http::uri::PathAndQuery;
use hyper::body::Incoming;
use sessc_ir::session::Owner;
use tokio::sync::{Notify, mpsc, oneshot};
use tonic::body::Body;
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstCodec;

use super::ledger::Binding;
use super::{Face, State, Way, Wire};
use crate::identity::Peer;
use crate::rpc::messages::{Envelope, Frame, Hello, Kind, LINK, MAX_ENDPOINT_BYTES, Receipt};
use crate::rpc::{self, Handler};
use crate::transports::{Dialer, Event};

const HELLO_WITHIN: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A peer that leaves this many receipts unread loses its stream.
const MAX_UNREAD_RECEIPTS: usize = 1 << 16;

/// A stream on which both ends have said hello.
pub(super) struct Link {
    pub way: Way,
    pub binding: Binding,
    queues: Queues,
}

struct Queues {
    envelopes: mpsc::Sender<Envelope>,
    /// Apart from the envelopes, so that the reader never waits for the writer.
    receipts: mpsc::Sender<Frame>,
    overflow: Notify,
}

/// The frames that go out on a stream.
struct Outgoing {
    envelopes: mpsc::Receiver<Envelope>,
    receipts: mpsc::Receiver<Frame>,
    /// None once the stream is over.
    end: Option<oneshot::Receiver<Status>>,
}

#[derive(Default)]
pub(super) struct Links {
    /// For each endpoint, oldest first.
    live: HashMap<Way, HashMap<String, Vec<Arc<Link>>>>,
    dials: HashMap<(Way, String), Dial>,
}

struct Dial {
    link: Option<Arc<Link>>,
    /// None for an address that the operator gave, which is dialled for good.
    last_used: Option<Instant>,
}

impl Link {
    /// If the stream has ended, the envelope goes again on the next.
    pub async fn send(&self, envelope: Envelope) {
        let _ = self.queues.envelopes.send(envelope).await;
    }

    pub fn receipt(&self, receipt: Receipt) {
        if (self.queues.receipts.try_send(Kind::Receipt(receipt).into())).is_err() {
            self.queues.overflow.notify_one();
        }
    }

    pub fn has_ended(&self) -> bool {
        self.queues.receipts.is_closed()
    }
}

impl Links {
    /// The newest, since an older one may be dead with nobody knowing.
    pub fn to_endpoint(&self, way: Way, bound: &Binding) -> Option<Arc<Link>> {
        let mut links = self.live.get(&way)?.get(&bound.endpoint)?.iter();
        links.rfind(|link| link.binding.is_same(bound)).cloned()
    }

    /// One for each endpoint.
    pub fn all(&self, way: Way) -> impl Iterator<Item = &Arc<Link>> {
        let endpoints = self.live.get(&way).into_iter().flat_map(HashMap::values);
        endpoints.filter_map(|links| links.last())
    }

    fn add(&mut self, link: &Arc<Link>) {
        let endpoints = self.live.entry(link.way).or_default();
        let links = endpoints.entry(link.binding.endpoint.clone()).or_default();
        links.push(link.clone());
    }

    fn remove(&mut self, link: &Arc<Link>) {
        let endpoints = self.live.entry(link.way).or_default();
        if let Some(links) = endpoints.get_mut(&link.binding.endpoint) {
            links.retain(|other| !Arc::ptr_eq(other, link));
            if links.is_empty() {
                endpoints.remove(&link.binding.endpoint);
            }
        }
    }
}

fn queues() -> (Queues, oneshot::Sender<Status>, Outgoing) {
    let (envelopes, receipts) = (mpsc::channel(16), mpsc::channel(MAX_UNREAD_RECEIPTS));
    let (end, ended) = oneshot::channel();
    let queues = Queues {
        envelopes: envelopes.0,
        receipts: receipts.0,
        overflow: Notify::new(),
    };
    let outgoing = Outgoing {
        envelopes: envelopes.1,
        receipts: receipts.1,
        end: Some(ended),
    };
    (queues, end, outgoing)
}

impl Stream for Outgoing {
    type Item = Result<Frame, Status>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.end.is_none() {
            return Poll::Ready(None);
        }
        if let Poll::Ready(Some(frame)) = self.receipts.poll_recv(context) {
            return Poll::Ready(Some(Ok(frame)));
        }
        if let Some(Poll::Ready(end)) = self.end.as_mut().map(|end| Pin::new(end).poll(context)) {
            self.end = None;
            return Poll::Ready(end.ok().map(Err));
        }
        match self.envelopes.poll_recv(context) {
            Poll::Ready(Some(envelope)) => Poll::Ready(Some(Ok(Kind::Envelope(envelope).into()))),
            _ => Poll::Pending,
        }
    }
}

impl Wire {
    pub(super) async fn answer(
        self: Arc<Self>,
        face: Face,
        request: http::Request<Incoming>,
        peer: Option<Arc<Peer>>,
    ) -> http::Response<Body> {
        if request.uri().path() != LINK {
            return Status::unimplemented("this port speaks sessc's session wire").into_http();
        }
        let handler = Handler(move |incoming| {
            let (queues, end, outgoing) = queues();
            let (wire, peer) = (self.clone(), peer.clone());
            self.spawn(async move {
                if let Err(status) = wire.accept(face, incoming, queues, peer).await {
                    let _ = end.send(status);
                }
            });
            std::future::ready(Ok(tonic::Response::new(outgoing)))
        });
        let mut server = tonic::server::Grpc::new(ProstCodec::<Frame, Frame>::default());
        server.streaming(handler, request).await
    }

    async fn accept(
        self: &Arc<Self>,
        face: Face,
        mut incoming: Streaming<Frame>,
        queues: Queues,
        peer: Option<Arc<Peer>>,
    ) -> Result<(), Status> {
        let hello = tokio::time::timeout(HELLO_WITHIN, hear_hello(&mut incoming)).await;
        let hello = hello.inspect_err(|_| self.counters.count(Event::SlowSender));
        let hello = hello.map_err(|_| Status::deadline_exceeded("no hello came"))?;
        let hello = hello.inspect_err(|status| self.count_if_oversized(status))?;
        let way = self.way_of(face, &hello)?;
        let owner = self.owner(peer, &hello.from).map_err(|cause| {
            Status::permission_denied(self.engine.deny(None, None, None, cause).to_string())
        })?;
        let _ = queues.receipts.try_send(self.hello(way));
        let binding = Binding {
            endpoint: hello.endpoint,
            dialled: false,
            owner,
        };
        let link = Arc::new(Link {
            way,
            binding,
            queues,
        });
        self.converse(&link, None, incoming).await
    }

    /// The stream to an address, which is dialled from now on if it is new.
    pub(super) fn link_at(
        self: &Arc<Self>,
        state: &mut State,
        way: Way,
        address: &str,
    ) -> Option<Arc<Link>> {
        if let Some(dial) = state.links.dials.get_mut(&(way, address.into())) {
            dial.last_used = dial.last_used.map(|_| Instant::now());
            return dial.link.clone();
        }
        match self.link_dialer(way, address) {
            Ok(dialer) => self.start_dialling(state, way, address, dialer, Some(Instant::now())),
            Err(cause) => log!("cannot dial an address from the broker: {cause}"),
        }
        None
    }

    pub(super) fn start_dialling(
        self: &Arc<Self>,
        state: &mut State,
        way: Way,
        address: &str,
        dialer: Dialer,
        last_used: Option<Instant>,
    ) {
        let (key, link) = ((way, address.to_owned()), None);
        (state.links.dials).insert(key.clone(), Dial { link, last_used });
        let wire = self.clone();
        self.spawn(async move {
            let mut pause = FIRST_PAUSE;
            while wire.is_still_wanted(&key) {
                let greeted = tokio::time::timeout(HELLO_WITHIN, wire.greet(way, &dialer)).await;
                let greeted = greeted.unwrap_or(Err(Status::deadline_exceeded("no hello came")));
                let greeted = greeted.map_err(|it| std::io::Error::other(rpc::one_line(&it)));
                if let Ok((link, _end, incoming)) = dialer.note(greeted) {
                    let since = Instant::now();
                    let _ = wire.converse(&link, Some(&key), incoming).await;
                    if since.elapsed() > LONGEST_PAUSE {
                        pause = FIRST_PAUSE;
                    }
                }
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        });
    }

    /// An address from a broker is given up once its sessions must have gone idle.
    fn is_still_wanted(&self, key: &(Way, String)) -> bool {
        let dials = &mut self.lock().links.dials;
        let last_used = dials.get(key).and_then(|dial| dial.last_used);
        let is_idle = last_used.is_some_and(|used| used.elapsed() > self.idle);
        if is_idle {
            dials.remove(key);
        }
        !is_idle
    }

    async fn greet(
        &self,
        way: Way,
        dialer: &Dialer,
    ) -> Result<(Arc<Link>, oneshot::Sender<Status>, Streaming<Frame>), Status> {
        let (mut client, peer) = rpc::connect(dialer).await?;
        let (queues, end, outgoing) = queues();
        let _ = queues.receipts.try_send(self.hello(way));
        let frames = outgoing.filter_map(|frame| std::future::ready(frame.ok()));
        let (request, path) = (tonic::Request::new(frames), PathAndQuery::from_static(LINK));
        let response = client.streaming(request, path, ProstCodec::default());
        let mut incoming = response.await?.into_inner();
        let hello = hear_hello(&mut incoming).await?;
        if self.way_of(way.face, &hello)? != way {
            return Err(Status::failed_precondition("it plays another role"));
        }
        let binding = Binding {
            // A server whose role has no identity was taken at its host's name.
            owner: self.owner(peer, &hello.from).unwrap_or(None),
            endpoint: hello.endpoint,
            dialled: true,
        };
        let link = Link {
            way,
            binding,
            queues,
        };
        Ok((link.into(), end, incoming))
    }

    /// The same on every stream of one program, whichever end dialled.
    fn owner(&self, peer: Option<Arc<Peer>>, role: &str) -> Result<Option<Owner>, String> {
        let peer = peer.filter(|_| self.tls.verifies_clients());
        peer.map(|peer| peer.playing(role)).transpose()
    }

    fn count_if_oversized(&self, status: &Status) {
        if status.code() == Code::OutOfRange {
            self.counters.count(Event::MessageLimit);
        }
    }

    fn hello(&self, way: Way) -> Frame {
        let (from, to) = self.role_names(self.outward(way));
        Frame::from(Kind::Hello(Hello {
            protocol: self.protocol.clone(),
            from: from.into(),
            to: to.into(),
            endpoint: self.endpoint.clone(),
        }))
    }

    fn way_of(&self, face: Face, hello: &Hello) -> Result<Way, Status> {
        let ends = |way: &Way| self.role_names(self.inward(*way));
        let found = (self.ways(face)).find(|way| ends(way) == (&hello.from, &hello.to));
        found
            .filter(|_| hello.protocol == self.protocol)
            .ok_or_else(|| {
                let each = self.ways(face).map(|way| ends(&way));
                let each: Vec<_> = each
                    .map(|(from, to)| format!("from {from} to {to}"))
                    .collect();
                let (protocol, each) = (&self.protocol, each.join(" or "));
                Status::failed_precondition(format!("expected a hello for {protocol}, {each}"))
            })
    }

    /// Reads frames until the stream ends.
    async fn converse(
        self: &Arc<Self>,
        link: &Arc<Link>,
        dial: Option<&(Way, String)>,
        mut incoming: Streaming<Frame>,
    ) -> Result<(), Status> {
        let announce = |change: fn(&mut Links, &Arc<Link>), dialled: Option<&Arc<Link>>| {
            let links = &mut self.lock().links;
            change(links, link);
            if let Some(dial) = dial.and_then(|key| links.dials.get_mut(key)) {
                dial.link = dialled.cloned();
            }
            self.links_changed.send_replace(());
        };
        announce(Links::add, Some(link));
        let reading = async {
            while let Some(frame) = incoming.message().await? {
                match frame.kind {
                    Some(Kind::Envelope(envelope)) => self.receive(link, envelope)?,
                    Some(Kind::Receipt(receipt)) => self.take_receipt(link, receipt),
                    Some(Kind::Hello(_)) => return Err(Status::invalid_argument("a second hello")),
                    None => {}
                }
            }
            Ok(())
        };
        let outcome = tokio::select! {
            outcome = reading => outcome.inspect_err(|status| self.count_if_oversized(status)),
            () = link.queues.receipts.closed() => Ok(()),
            () = link.queues.overflow.notified() => {
                self.counters.count(Event::QueueLimit);
                Err(Status::resource_exhausted("too many receipts are unread"))
            }
        };
        announce(Links::remove, None);
        outcome
    }
}

async fn hear_hello(incoming: &mut Streaming<Frame>) -> Result<Hello, Status> {
    match incoming.message().await?.and_then(|frame| frame.kind) {
        Some(Kind::Hello(hello)) if (1..=MAX_ENDPOINT_BYTES).contains(&hello.endpoint.len()) => {
            Ok(hello)
        }
        _ => Err(Status::invalid_argument(format!(
            "the first frame must be a hello, with an `endpoint` of 1 to {MAX_ENDPOINT_BYTES} bytes"
        ))),
    }
}
