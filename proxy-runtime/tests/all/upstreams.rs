//! Upstreams that die, return, go away or limit their streams.

use std::sync::atomic::Ordering;

use tokio::io::AsyncReadExt;
use tokio::net::TcpSocket;
use tokio::task::JoinSet;

use crate::peers::grpc::*;
use crate::peers::text::{Listener, Socket};
use crate::proxy::{Running, SHOP, soon};

/// A port that refuses connections, and that no other test can take.
pub fn closed_port() -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    socket
}

#[tokio::test]
async fn a_dead_upstream_refuses_calls_until_the_moment_it_returns() {
    let port = closed_port();
    let proxy = Running::start(SHOP, port.local_addr().unwrap(), "").await;
    let client = Client::connect(proxy.address).await;
    for method in ["Open", "Open", "Poll"] {
        assert_eq!(
            client.call(method, "a", item(1)).await.verdict(),
            ("14", "request")
        );
    }
    let mut plain = Socket::connect(proxy.address).await;
    plain.send("GET /health HTTP/1.1\r\nHost: s\r\n\r\n").await;
    let refusal = plain.message().await;
    assert!(refusal.starts_with("HTTP/1.1 503") && refusal.contains("sessc-refused: request"));

    let mut server = Server::on(port.listen(16).unwrap(), 100);
    server.echo();
    assert_eq!(client.call("Open", "a", item(1)).await.verdict(), OK);
    assert!(proxy.records().is_empty());
    assert_eq!(proxy.metric("upstream_failures").await, 4);
}

#[tokio::test]
async fn a_call_that_was_cut_off_may_have_happened() {
    let (client, proxy, mut server) = scene(SHOP, "").await;
    tokio::join!(
        client.call("Open", "a", item(1)),
        server.answer(item(1), item(5))
    );
    let call = client.unary("Buy", "a", item(5));
    let _unanswered = server.next().await;
    let mut stream = client.begin("Chat", "");
    let mut seen = server.next().await;
    let _send = seen.begin(&[]);
    let replies = stream.replies().await;
    server.die().await;

    assert_eq!(call.finish().await.unwrap().verdict(), ("14", ""));
    assert_eq!(
        Reply::rest(headers(&[]), replies).await.unwrap().verdict(),
        ("14", "")
    );
    assert_eq!(
        client.call("Buy", "a", item(5)).await.verdict(),
        BAD_REQUEST
    );
    assert_eq!(proxy.records(), ["order C buy"]);
}

#[tokio::test]
async fn no_request_is_risked_on_a_peer_that_is_not_http2() {
    let server = Listener::new().await;
    let proxy = Running::start(SHOP, server.address, "").await;
    let call = Client::connect(proxy.address)
        .await
        .unary("Open", "a", item(1));
    server
        .accept()
        .await
        .send("HTTP/1.1 400 Bad Request\r\n\r\n")
        .await;
    assert_eq!(call.finish().await.unwrap().verdict(), ("14", "request"));
}

#[tokio::test]
async fn sessions_go_on_across_goaways() {
    let mut server = Server::new().await;
    server.echo();
    let proxy = Running::start(SHOP, server.address, "--workers 2").await;
    let clients = [
        Client::connect(proxy.address).await,
        Client::connect(proxy.address).await,
    ];
    let mut sessions = JoinSet::new();
    for n in 1..=2500 {
        let [first, second] = clients.clone();
        sessions.spawn(async move {
            assert_eq!(
                first.call("Open", &n.to_string(), item(n)).await.verdict(),
                OK
            );
            assert_eq!(
                second.call("Buy", &n.to_string(), item(n)).await.verdict(),
                OK
            );
        });
        if sessions.len() == 50 {
            sessions.join_next().await.unwrap().unwrap();
        }
        if n % 250 == 0 {
            server.go_away();
        }
    }
    sessions.join_all().await;
    assert!(server.connections.load(Ordering::Relaxed) > 10);
    assert!(proxy.records().is_empty());
    assert_eq!(proxy.metric("messages_total passed").await, 10_000);
}

#[tokio::test]
async fn a_request_that_a_goaway_turns_away_is_sent_again_unseen() {
    const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";
    const GOAWAY_BEFORE_ANY_STREAM: &[u8] = b"\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0";
    for (method, mode) in [
        ("Open", "enforce"),
        ("Open", "observe"),
        ("Poll", "enforce"),
    ] {
        let listener = Listener::new().await;
        let proxy = Running::start(SHOP, listener.address, &format!("--mode {mode}")).await;
        let request = full_item(1, "marker", 0);
        let call = Client::connect(proxy.address)
            .await
            .unary(method, "a", request.clone());

        let mut first = listener.accept().await;
        first.send(SETTINGS).await;
        let mut heard = Vec::new();
        while !heard.windows(6).any(|bytes| bytes == b"marker") {
            soon(first.0.read_buf(&mut heard)).await.unwrap();
        }
        first.send(GOAWAY_BEFORE_ANY_STREAM).await;
        Server::on(listener.listener, 100)
            .answer(request, item(5))
            .await;
        assert_eq!(call.finish().await.unwrap().verdict(), OK);
        assert!(proxy.records().is_empty());
    }
}

#[tokio::test]
async fn calls_beyond_a_servers_stream_limit_get_another_connection() {
    let mut server = Server::on(closed_port().listen(16).unwrap(), 2);
    let proxy = Running::start(SHOP, server.address, "").await;
    let client = Client::connect(proxy.address).await;
    for _ in 0..2 {
        let polls: Vec<_> = (0..5).map(|_| client.unary("Poll", "", item(1))).collect();
        let mut seen = Vec::new();
        for _ in &polls {
            seen.push(server.next().await);
        }
        seen.into_iter().for_each(|poll| poll.reply(item(1)));
        for poll in polls {
            assert_eq!(poll.finish().await.unwrap().verdict(), OK);
        }
        assert_eq!(server.connections.load(Ordering::Relaxed), 3);
    }
}
