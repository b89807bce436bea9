//! gRPC streams: dialling, accepting and saying hello.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use http::uri::PathAndQuery;
use hyper::body::Incoming;
use sessc_proxy_runtime::identity::Peer;
use sessc_proxy_runtime::rpc::messages::{Frame, Kind, LINK, MAX_ENDPOINT_BYTES};
use sessc_proxy_runtime::rpc::{self, Dialer, Handler};
use sessc_proxy_runtime::tls::Tls;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tonic::body::Body;
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;

use crate::endpoint::{Link, Node};

const HELLO_WITHIN: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A peer that leaves this many receipts unread loses its stream.
const MAX_UNREAD_RECEIPTS: usize = 1 << 16;
/// How long a closing endpoint waits for a peer to end its half of a stream.
const LINGER: Duration = Duration::from_millis(250);

pub(crate) struct Streams {
    node: Arc<Node>,
    tls: Tls,
    /// True once the endpoint is closing. Each stream holds a receiver.
    finishing: watch::Sender<bool>,
}

/// This end's hold on the frames that go out. Dropping it ends them in good order.
struct Outgoing {
    frames: mpsc::UnboundedSender<Frame>,
    unread_receipts: Arc<AtomicUsize>,
    end: oneshot::Sender<Status>,
}

fn outgoing() -> (Outgoing, impl Stream<Item = Result<Frame, Status>>) {
    let (frames, queue) = mpsc::unbounded_channel::<Frame>();
    let (end, ended) = oneshot::channel();
    let outgoing = Outgoing {
        frames,
        unread_receipts: Arc::default(),
        end,
    };
    let start = Some((queue, ended, outgoing.unread_receipts.clone()));
    let stream = stream::unfold(start, async |state| {
        let (mut queue, mut ended, unread) = state?;
        tokio::select! {
            biased;
            Some(frame) = queue.recv() => {
                if let Some(Kind::Receipt(_)) = frame.kind {
                    let fewer = |count: usize| count.checked_sub(1);
                    let _ = unread.try_update(Ordering::Relaxed, Ordering::Relaxed, fewer);
                }
                Some((Ok(frame), Some((queue, ended, unread))))
            }
            end = &mut ended => Some((Err(end.ok()?), None)),
        }
    });
    (outgoing, stream)
}

impl Streams {
    /// Dials each address that the node comes to need.
    pub fn start(node: Arc<Node>, tls: Tls) -> Arc<Streams> {
        let streams = Arc::new(Streams {
            node,
            tls,
            finishing: watch::Sender::new(false),
        });
        let this = streams.clone();
        streams.node.spawn(async move {
            while let Some(dial) = this.node.next_dial().await {
                this.node.spawn(this.clone().keep_dialling(dial));
            }
        });
        streams
    }

    /// Ends every stream after the frames that it has queued.
    pub async fn finish(&self) {
        self.finishing.send_replace(true);
        self.finishing.closed().await;
    }

    async fn keep_dialling(self: Arc<Self>, dial: (String, String)) {
        let (peer, address) = &dial;
        let dialer = match Dialer::to_peer(address, &self.tls, peer) {
            Ok(dialer) => dialer,
            Err(cause) => return eprintln!("sessc: cannot dial {peer}: {cause}"),
        };
        let mut pause = FIRST_PAUSE;
        while self.node.keeps_dialling(&dial) && !*self.finishing.borrow() {
            let greeted = self.greet(peer, address, &dialer).await;
            let greeted = greeted.map_err(|status| std::io::Error::other(rpc::one_line(&status)));
            if let Ok((link, outgoing, incoming)) = dialer.note(greeted) {
                let since = Instant::now();
                self.converse(link, outgoing, incoming).await;
                if since.elapsed() > LONGEST_PAUSE {
                    pause = FIRST_PAUSE;
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn greet(
        &self,
        peer: &str,
        address: &str,
        dialer: &Dialer,
    ) -> Result<(Link, Outgoing, Streaming<Frame>), Status> {
        let (outgoing, frames) = outgoing();
        let _ = outgoing
            .frames
            .send(Kind::Hello(self.node.hello(peer)).into());
        let frames = frames.filter_map(|frame| std::future::ready(frame.ok()));
        let call = async {
            let (request, path) = (tonic::Request::new(frames), PathAndQuery::from_static(LINK));
            let (mut client, server) = rpc::connect(dialer).await?;
            let response = client
                .streaming(request, path, ProstCodec::default())
                .await?;
            Ok::<_, Status>((response, server))
        };
        let (response, server) = timeout(HELLO_WITHIN, call)
            .await
            .map_err(|_| no_hello())??;
        let mut incoming = response.into_inner();
        let mut link = self.hear_hello(&mut incoming, &outgoing).await?;
        if link.peer != peer {
            return Err(Status::failed_precondition("it plays another role"));
        }
        // A server whose role has no identity was taken at its host's name.
        let _ = self.identify(&mut link, server);
        link.address = Some(address.to_owned());
        Ok((link, outgoing, incoming))
    }

    pub async fn answer(
        self: Arc<Self>,
        request: http::Request<Incoming>,
        client: Option<Arc<Peer>>,
    ) -> http::Response<Body> {
        if request.uri().path() != LINK {
            return Status::unimplemented("this port speaks sessc's session wire").into_http();
        }
        let handler = Handler(move |incoming| {
            let (outgoing, frames) = outgoing();
            self.node
                .spawn(self.clone().accept(outgoing, incoming, client.clone()));
            std::future::ready(Ok(tonic::Response::new(frames)))
        });
        let mut server = tonic::server::Grpc::new(ProstCodec::<Frame, Frame>::default());
        server.streaming(handler, request).await
    }

    async fn accept(
        self: Arc<Self>,
        outgoing: Outgoing,
        mut incoming: Streaming<Frame>,
        client: Option<Arc<Peer>>,
    ) {
        let heard = self.hear_hello(&mut incoming, &outgoing).await;
        match heard.and_then(|mut link| self.identify(&mut link, client).map(|()| link)) {
            Ok(link) => {
                link.send(Kind::Hello(self.node.hello(&link.peer)));
                self.converse(link, outgoing, incoming).await;
            }
            Err(status) => drop(outgoing.end.send(status)),
        }
    }

    /// Anybody can name an endpoint, so under mutual TLS its owner becomes a part of it.
    fn identify(&self, link: &mut Link, peer: Option<Arc<Peer>>) -> Result<(), Status> {
        if let Some(peer) = peer.filter(|_| self.tls.verifies_clients()) {
            let owner = peer
                .playing(&link.peer)
                .map_err(Status::permission_denied)?;
            link.endpoint = format!("{owner}\n{}", link.endpoint);
        }
        Ok(())
    }

    async fn hear_hello(
        &self,
        incoming: &mut Streaming<Frame>,
        outgoing: &Outgoing,
    ) -> Result<Link, Status> {
        let first = timeout(HELLO_WITHIN, incoming.message()).await;
        let hello = match first.map_err(|_| no_hello())??.and_then(|it| it.kind) {
            Some(Kind::Hello(it)) if (1..=MAX_ENDPOINT_BYTES).contains(&it.endpoint.len()) => it,
            _ => return Err(Status::invalid_argument("the first frame must be a hello")),
        };
        let Node { role, peers, .. } = &*self.node;
        let (protocol, name) = (&role.ir.protocol, role.name());
        if hello.protocol != *protocol || hello.to != name || !peers.contains(&hello.from) {
            let peers = peers.join(" or ");
            let cause = format!("expected a hello for {protocol}, from {peers} to {name}");
            return Err(Status::failed_precondition(cause));
        }
        Ok(Link {
            peer: hello.from,
            endpoint: hello.endpoint,
            address: None,
            frames: outgoing.frames.clone(),
            ended: Default::default(),
        })
    }

    /// Reads frames until the stream ends.
    async fn converse(&self, link: Link, outgoing: Outgoing, mut incoming: Streaming<Frame>) {
        let (link, mut finishing) = (Arc::new(link), self.finishing.subscribe());
        self.node.attach(&link);
        let reading = async {
            while let Some(frame) = incoming.message().await? {
                if let Some(Kind::Envelope(_)) = frame.kind
                    && outgoing.unread_receipts.fetch_add(1, Ordering::Relaxed)
                        > MAX_UNREAD_RECEIPTS
                {
                    return Err(Status::resource_exhausted("too many receipts are unread"));
                }
                self.node.take_frame(&link, frame)?;
            }
            Ok(())
        };
        let outcome = tokio::select! {
            outcome = reading => outcome,
            () = link.frames.closed() => Ok(()),
            _ = finishing.wait_for(|finishing| *finishing) => Ok(()),
        };
        link.ended.store(true, Ordering::Relaxed);
        self.node.reroute();
        match outcome {
            Ok(()) => drop(outgoing),
            Err(status) => drop(outgoing.end.send(status)),
        }
        if *self.finishing.borrow() {
            // The peer's own end shows that it has read the last receipts.
            let rest = async { while let Ok(Some(_)) = incoming.message().await {} };
            let _ = timeout(LINGER, rest).await;
        }
    }
}

fn no_hello() -> Status {
    Status::deadline_exceeded("no hello came")
}
