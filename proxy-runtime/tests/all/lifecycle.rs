//! The admin port, the limit on connections, and stopping.

use tokio::net::TcpStream;

use crate::peers::grpc::*;
use crate::peers::text::Socket;
use crate::proxy::{Running, SHOP, compile, soon, until};

#[tokio::test]
async fn open_calls_finish_while_the_proxy_drains_and_their_steps_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Server::new().await;
    let line = format!(
        "--listen 127.0.0.1:0 --upstream {} --admin 127.0.0.1:0 --drain 1h --state {}",
        server.address,
        folder.path().display()
    );
    let mut proxy = Running::with(compile(SHOP, "C"), &line).await.unwrap();
    assert!(proxy.admin("/readyz").await.starts_with("HTTP/1.0 200"));
    let _idle = (
        Client::connect(proxy.address).await,
        Socket::connect(proxy.address).await,
    );
    let call = Client::connect(proxy.address)
        .await
        .unary("Open", "a", item(1));
    let waiting = server.next().await;

    proxy.begin_to_stop();
    until(async || proxy.admin("/readyz").await.starts_with("HTTP/1.0 503")).await;
    assert!(proxy.admin("/healthz").await.starts_with("HTTP/1.0 200"));
    assert!(TcpStream::connect(proxy.address).await.is_err());
    waiting.reply(item(5));
    assert_eq!(call.finish().await.unwrap().verdict(), OK);
    soon(proxy.stopped).await.unwrap();

    let proxy = Running::with(compile(SHOP, "C"), &line).await.unwrap();
    server.echo();
    let client = Client::connect(proxy.address).await;
    assert_eq!(
        client.call("Buy", "a", item(4)).await.verdict(),
        BAD_REQUEST
    );
    assert_eq!(client.call("Buy", "a", item(5)).await.verdict(), OK);
}

#[tokio::test]
async fn a_call_that_outlasts_the_drain_is_cut() {
    let (client, mut proxy, mut server) = scene(SHOP, "--drain 10ms").await;
    let call = client.unary("Poll", "", item(1));
    let _never_answered = server.next().await;
    proxy.begin_to_stop();
    soon(proxy.stopped).await.unwrap();
    assert!(call.finish().await.is_err());
}

#[tokio::test]
async fn a_connection_past_the_limit_is_closed_and_the_others_are_served() {
    let (client, proxy, mut server) = scene(SHOP, "--max-connections 1").await;
    server.echo();
    assert_eq!(Socket::connect(proxy.address).await.rest().await, "");
    assert_eq!(proxy.metric("connections_shed").await, 1);
    assert_eq!(client.call("Open", "a", item(1)).await.verdict(), OK);
}

#[tokio::test]
async fn a_head_past_the_limit_fails_only_its_own_call() {
    let (client, proxy, mut server) = scene(SHOP, "--max-header-size 4KiB").await;
    server.echo();
    let long = "x".repeat(5000);
    let call = client.begin_with("Poll", &[("long", &long)]).last(item(1));
    assert_eq!(soon(call.reply).await.unwrap().status(), 431);
    assert_eq!(client.call("Open", "a", item(1)).await.verdict(), OK);

    let mut plain = Socket::connect(proxy.address).await;
    plain
        .send(format!("GET / HTTP/1.1\r\nLong: {long}\r\n\r\n"))
        .await;
    assert!(plain.head().await.starts_with("HTTP/1.1 431"));
}
