//! gRPC frame by frame, on `h2`.

use std::future::poll_fn;
use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::{HeaderMap, Request, Response, request};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet};

use crate::proxy::soon;

/// A framed `Item`.
pub fn item(n: u64) -> Bytes {
    full_item(n, "", 0)
}

pub fn full_item(n: u64, key: &str, padding: usize) -> Bytes {
    let mut message = [&[0x08][..], &varint(n)].concat();
    for (tag, value) in [(0x12, key.as_bytes()), (0x1a, &vec![7; padding])] {
        if !value.is_empty() {
            message.extend([&[tag][..], &varint(value.len() as u64), value].concat());
        }
    }
    framed(0, &message)
}

pub fn gzipped(item: &[u8]) -> Bytes {
    framed(1, &gzip(&item[5..]))
}

pub fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

pub fn framed(flag: u8, message: &[u8]) -> Bytes {
    [&[flag][..], &(message.len() as u32).to_be_bytes(), message]
        .concat()
        .into()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

pub fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    let pairs = pairs
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    pairs.collect()
}

/// Reads at least `length` bytes.
pub async fn take(body: &mut RecvStream, length: usize) -> Bytes {
    let mut taken = Vec::new();
    while taken.len() < length {
        let data = soon(body.data()).await.expect("the stream ended").unwrap();
        body.flow_control().release_capacity(data.len()).unwrap();
        taken.extend_from_slice(&data);
    }
    taken.into()
}

pub async fn drain(body: &mut RecvStream) -> Result<Bytes, h2::Error> {
    let mut all = Vec::new();
    while let Some(data) = soon(body.data()).await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        all.extend_from_slice(&data);
    }
    Ok(all.into())
}

#[derive(Clone)]
pub struct Client(pub SendRequest<Bytes>);

pub struct Outgoing {
    pub send: SendStream<Bytes>,
    pub reply: ResponseFuture,
}

#[derive(Debug)]
pub struct Reply {
    pub head: HeaderMap,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
}

impl Client {
    pub async fn connect(address: SocketAddr) -> Client {
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let mut builder = h2::client::Builder::new();
        builder.initial_connection_window_size(1 << 30);
        let (sender, connection) = builder.handshake(socket).await.unwrap();
        tokio::spawn(connection);
        Client(sender)
    }

    pub fn begin(&self, method: &str, session: &str) -> Outgoing {
        self.begin_with(method, &[("x-session", session)])
    }

    pub fn begin_with(&self, method: &str, more: &[(&'static str, &str)]) -> Outgoing {
        let mut request = Request::post(format!("http://shop.test/Shop/{method}"))
            .body(())
            .unwrap();
        *request.headers_mut() =
            headers(&[("content-type", "application/grpc"), ("te", "trailers")]);
        request.headers_mut().extend(headers(more));
        self.request(request)
    }

    pub fn request(&self, request: Request<()>) -> Outgoing {
        let (reply, send) = self.0.clone().send_request(request, false).unwrap();
        Outgoing { send, reply }
    }

    pub fn unary(&self, method: &str, session: &str, message: Bytes) -> Outgoing {
        self.begin(method, session).last(message)
    }

    pub async fn call(&self, method: &str, session: &str, message: Bytes) -> Reply {
        self.unary(method, session, message).finish().await.unwrap()
    }
}

impl Outgoing {
    pub fn message(&mut self, data: Bytes) {
        self.send.send_data(data, false).unwrap();
    }

    pub fn last(mut self, data: Bytes) -> Outgoing {
        self.send.send_data(data, true).unwrap();
        self
    }

    pub async fn replies(&mut self) -> RecvStream {
        soon(&mut self.reply).await.unwrap().into_body()
    }

    pub async fn finish(self) -> Result<Reply, h2::Error> {
        let (head, body) = soon(self.reply).await?.into_parts();
        Reply::rest(head.headers, body).await
    }
}

impl Reply {
    pub async fn rest(head: HeaderMap, mut stream: RecvStream) -> Result<Reply, h2::Error> {
        let body = drain(&mut stream).await?;
        Ok(Reply {
            head,
            body,
            trailers: soon(stream.trailers()).await?,
        })
    }

    pub fn ending(&self, name: &str) -> &str {
        let ending = self.trailers.as_ref().unwrap_or(&self.head);
        ending.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The status, and `sessc-refused`.
    pub fn verdict(&self) -> (&str, &str) {
        (self.ending("grpc-status"), self.ending("sessc-refused"))
    }
}

pub const OK: (&str, &str) = ("0", "");
pub const BAD_REQUEST: (&str, &str) = ("9", "request");
pub const BAD_REPLY: (&str, &str) = ("13", "reply");

pub struct Server {
    pub address: SocketAddr,
    pub connections: Arc<AtomicUsize>,
    calls: mpsc::UnboundedReceiver<Incoming>,
    go_away: watch::Sender<()>,
    task: JoinHandle<()>,
}

pub struct Incoming {
    pub head: request::Parts,
    pub body: RecvStream,
    pub respond: SendResponse<Bytes>,
}

impl Server {
    pub async fn new() -> Server {
        Server::on(TcpListener::bind("127.0.0.1:0").await.unwrap(), 10_000)
    }

    pub fn on(listener: TcpListener, max_streams: u32) -> Server {
        let address = listener.local_addr().unwrap();
        let (found, calls) = mpsc::unbounded_channel();
        let (go_away, connections) = (watch::Sender::new(()), Arc::new(AtomicUsize::new(0)));
        let (signal, count) = (go_away.clone(), connections.clone());
        let task = tokio::spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                count.fetch_add(1, Ordering::Relaxed);
                open.spawn(serve(
                    socket,
                    max_streams,
                    found.clone(),
                    signal.subscribe(),
                ));
            }
        });
        Server {
            address,
            connections,
            calls,
            go_away,
            task,
        }
    }

    pub async fn next(&mut self) -> Incoming {
        soon(self.calls.recv()).await.unwrap()
    }

    /// Checks that the next call brings `request`, and answers it.
    pub async fn answer(&mut self, request: Bytes, reply: Bytes) {
        let mut call = self.next().await;
        assert_eq!(drain(&mut call.body).await.unwrap(), request);
        call.reply(reply);
    }

    /// From now on, each call gets its own request back.
    pub fn echo(&mut self) {
        let mut calls = std::mem::replace(&mut self.calls, mpsc::unbounded_channel().1);
        tokio::spawn(async move {
            while let Some(mut call) = calls.recv().await {
                tokio::spawn(async move {
                    if let Ok(request) = drain(&mut call.body).await {
                        call.reply(request);
                    }
                });
            }
        });
    }

    pub fn go_away(&self) {
        self.go_away.send_replace(());
    }

    /// Cuts every connection, and stops listening.
    pub async fn die(self) {
        self.task.abort();
        let _ = self.task.await;
    }
}

pub async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    max_streams: u32,
    found: mpsc::UnboundedSender<Incoming>,
    mut go_away: watch::Receiver<()>,
) {
    let mut builder = h2::server::Builder::new();
    builder
        .max_concurrent_streams(max_streams)
        .max_pending_accept_reset_streams(10_000);
    builder.initial_connection_window_size(1 << 30);
    let Ok(mut connection) = builder.handshake(socket).await else {
        return;
    };
    loop {
        tokio::select! {
            next = connection.accept() => {
                let Some(Ok((request, respond))) = next else { return };
                let (head, body) = request.into_parts();
                let _ = found.send(Incoming { head, body, respond });
            }
            Ok(()) = go_away.changed() => connection.graceful_shutdown(),
        }
    }
}

impl Incoming {
    fn head(&mut self, more: &[(&'static str, &str)], ends: bool) -> SendStream<Bytes> {
        let mut response = Response::new(());
        *response.headers_mut() =
            headers(&[&[("content-type", "application/grpc")], more].concat());
        self.respond.send_response(response, ends).unwrap()
    }

    pub fn begin(&mut self, more: &[(&'static str, &str)]) -> SendStream<Bytes> {
        self.head(more, false)
    }

    pub fn reply(mut self, message: Bytes) {
        let mut send = self.begin(&[]);
        send.send_data(message, false).unwrap();
        end(&mut send, "0");
    }

    pub fn fail(mut self, status: &str) {
        self.head(&[("grpc-status", status)], true);
    }

    pub async fn reset(&mut self) -> Reason {
        soon(poll_fn(|cx| self.respond.poll_reset(cx)))
            .await
            .unwrap()
    }
}

pub fn end(send: &mut SendStream<Bytes>, status: &str) {
    send.send_trailers(headers(&[("grpc-status", status)]))
        .unwrap();
}

pub async fn reset_of(send: &mut SendStream<Bytes>) -> Reason {
    soon(poll_fn(|cx| send.poll_reset(cx))).await.unwrap()
}

/// A client, a proxy for it, and a server.
pub async fn scene(source: &str, options: &str) -> (Client, crate::proxy::Running, Server) {
    let server = Server::new().await;
    let proxy = crate::proxy::Running::start(source, server.address, options).await;
    (Client::connect(proxy.address).await, proxy, server)
}
