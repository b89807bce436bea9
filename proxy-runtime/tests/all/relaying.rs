//! Calls that the protocol does not bind, on a gRPC port.

use std::future::poll_fn;

use bytes::Bytes;
use h2::Reason;
use http::Request;

use crate::peers::grpc::*;
use crate::peers::text::{Listener, Socket};
use crate::proxy::{Running, SHOP, soon};

#[tokio::test]
async fn each_message_of_a_conversation_goes_on_at_once() {
    let (client, proxy, mut server) = scene(SHOP, "").await;
    let mut call = client.begin("Chat", "");
    let mut seen = server.next().await;
    let mut send = seen.begin(&[]);
    let mut replies = call.replies().await;
    for word in ["not", "even", "framed"] {
        call.message(word.into());
        send.send_data(take(&mut seen.body, 1).await, false)
            .unwrap();
        assert_eq!(take(&mut replies, 1).await, word);
    }
    call.send
        .send_trailers(headers(&[("from", "client")]))
        .unwrap();
    drain(&mut seen.body).await.unwrap();
    assert_eq!(
        soon(seen.body.trailers()).await.unwrap(),
        Some(headers(&[("from", "client")]))
    );
    send.send_reset(Reason::ENHANCE_YOUR_CALM);
    assert_eq!(
        drain(&mut replies).await.unwrap_err().reason(),
        Some(Reason::ENHANCE_YOUR_CALM)
    );
    assert_eq!(proxy.metric("unbound_calls").await, 1);
}

#[tokio::test]
async fn cancelled_long_polls_leave_their_connection_working() {
    let (client, _proxy, mut server) = scene(SHOP, "").await;
    let beside = client.unary("Open", "a", item(1));
    let waiting = server.next().await;
    for _ in 0..3 {
        let mut polls: Vec<_> = (0..500)
            .map(|_| client.unary("Poll", "", item(1)))
            .collect();
        let mut seen = Vec::new();
        for _ in &polls {
            seen.push(server.next().await);
        }
        polls
            .iter_mut()
            .for_each(|poll| poll.send.send_reset(Reason::CANCEL));
        for mut poll in seen {
            assert_eq!(poll.reset().await, Reason::CANCEL);
        }
    }
    // These are cancelled before the proxy has even looked at them.
    for _ in 0..500 {
        client.begin("Poll", "").send.send_reset(Reason::CANCEL);
    }
    waiting.reply(item(5));
    assert_eq!(beside.finish().await.unwrap().verdict(), OK);
    server.echo();
    assert_eq!(client.call("Buy", "a", item(5)).await.verdict(), OK);
}

/// Sends until the receiver's window stays shut across a whole round trip of other traffic.
async fn fill(send: &mut h2::SendStream<Bytes>, mut round_trip: impl AsyncFnMut()) -> usize {
    let mut sent = 0;
    loop {
        send.reserve_capacity(1 << 20);
        for _ in 0..3 {
            round_trip().await;
        }
        let room = send.capacity();
        if room == 0 {
            return sent;
        }
        send.send_data(vec![0; room].into(), false).unwrap();
        sent += room;
        assert!(sent < 4 << 20, "the proxy takes whatever it is sent");
    }
}

#[tokio::test]
async fn a_slow_reader_slows_its_sender_and_nobody_else() {
    let (client, _proxy, mut server) = scene(SHOP, "").await;
    let mut call = client.begin("Chat", "");
    let mut seen = server.next().await;
    let mut send = seen.begin(&[]);
    let mut replies = call.replies().await;
    server.echo();
    let other = async || assert_eq!(client.call("Poll", "", item(1)).await.verdict(), OK);

    let sent = fill(&mut send, other).await;
    assert_eq!(take(&mut replies, sent).await.len(), sent);
    soon(poll_fn(|cx| send.poll_capacity(cx)))
        .await
        .unwrap()
        .unwrap();

    // A cancel gets through even while the request is stalled.
    fill(&mut call.send, other).await;
    call.send.send_reset(Reason::CANCEL);
    assert_eq!(reset_of(&mut send).await, Reason::CANCEL);
}

#[tokio::test]
async fn a_client_that_vanishes_cancels_its_calls() {
    let mut server = Server::new().await;
    let proxy = Running::start(SHOP, server.address, "").await;
    let socket = tokio::net::TcpStream::connect(proxy.address).await.unwrap();
    let (sender, connection) = h2::client::handshake(socket).await.unwrap();
    let connection = tokio::spawn(connection);
    let _call = Client(sender).unary("Open", "a", item(1));
    let mut seen = server.next().await;
    connection.abort();
    assert_eq!(seen.reset().await, Reason::CANCEL);
}

#[tokio::test]
async fn an_http2_tunnel_is_refused() {
    let (client, _proxy, _server) = scene(SHOP, "").await;
    let call = client.request(Request::connect("shop.test:80").body(()).unwrap());
    assert_eq!(soon(call.reply).await.unwrap().status(), 501);
}

async fn over_http1(request: impl AsRef<[u8]>) -> (Socket, Running, Listener) {
    let server = Listener::new().await;
    let proxy = Running::start(SHOP, server.address, "").await;
    let mut client = Socket::connect(proxy.address).await;
    client.send(request).await;
    (client, proxy, server)
}

#[tokio::test]
async fn http1_passes_and_is_counted() {
    let request = "GET /health HTTP/1.1\r\nHost: etcd\r\n\r\n";
    let (mut client, proxy, server) = over_http1(request).await;
    let mut server = server.accept().await;
    server.expect(request).await;
    server
        .pass(
            "HTTP/1.1 200 Fine\r\nContent-Length: 2\r\n\r\nok",
            &mut client,
        )
        .await;
    client
        .pass("HEAD /health HTTP/1.1\r\nHost: etcd\r\n\r\n", &mut server)
        .await;
    server
        .pass("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n", &mut client)
        .await;
    client.pass("GET /old HTTP/1.0\r\n\r\n", &mut server).await;
    server.send("HTTP/1.0 200 OK\r\n\r\nuntil the end").await;
    drop(server);
    assert_eq!(client.rest().await, "HTTP/1.0 200 OK\r\n\r\nuntil the end");
    assert_eq!(proxy.metric("unbound_calls").await, 3);
}

#[tokio::test]
async fn a_bound_method_is_judged_over_http1_too() {
    let request = "POST /Shop/Buy HTTP/1.1\r\nHost: s\r\nx-session: a\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}";
    let (mut client, proxy, _server) = over_http1(request).await;
    assert!(client.message().await.starts_with("HTTP/1.1 409"));
    assert_eq!(proxy.records().len(), 1);
}

#[tokio::test]
async fn no_upgrade_or_tunnel_leads_round_the_monitor() {
    let offer = "GET / HTTP/1.1\r\nHost: s\r\nConnection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n\r\n";
    let (mut client, proxy, server) = over_http1(offer).await;
    let mut server = server.accept().await;
    assert_eq!(server.head().await, "GET / HTTP/1.1\r\nHost: s\r\n\r\n");
    server
        .send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n")
        .await;
    assert_eq!(client.rest().await, "");

    let mut client = Socket::connect(proxy.address).await;
    client
        .send("CONNECT shop.test:80 HTTP/1.1\r\nHost: shop.test:80\r\n\r\n")
        .await;
    assert!(client.message().await.starts_with("HTTP/1.1 501"));
}

#[tokio::test]
async fn a_websocket_passes() {
    let offer = "GET /ws HTTP/1.1\r\nHost: s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let (mut client, _proxy, server) = over_http1(offer).await;
    let mut server = server.accept().await;
    server.expect(offer).await;
    let switch = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nearly";
    server.pass(switch, &mut client).await;
    client.pass("frames", &mut server).await;
    server.pass("more frames", &mut client).await;
    drop(client);
    assert_eq!(server.rest().await, "");
}
