//! Calls, streams and connections that are open while the protocol changes.

use crate::peers::grpc::*;
use crate::peers::text::{Listener, Socket};
use crate::proxy::{Running, SHOP, until};

#[tokio::test]
async fn an_open_call_gets_its_reply_under_its_own_version() {
    let (client, proxy, mut server) = scene(SHOP, "").await;
    let call = client.unary("Open", "old", item(1));
    let waiting = server.next().await;
    proxy.reload(&SHOP.replace("ticket > 0", "ticket > 5"));
    waiting.reply(item(2));
    assert_eq!(call.finish().await.unwrap().verdict(), OK);
    server.echo();
    assert_eq!(client.call("Buy", "old", item(2)).await.verdict(), OK);
    let fresh = client.call("Open", "new", item(2)).await;
    assert_eq!(fresh.verdict(), BAD_REPLY);
}

#[tokio::test]
async fn a_call_that_was_half_read_brings_its_version_back() {
    let (client, proxy, mut server) = scene(SHOP, "").await;
    server.echo();
    let mut call = client.begin("Open", "slow");
    call.message(item(2).slice(..3));
    until(async || proxy.metric("sessc_bound_calls").await == 1).await;
    proxy.reload(&SHOP.replace("shown == ticket", "shown != ticket"));
    assert_eq!(client.call("Open", "new", item(2)).await.verdict(), OK);
    let reply = call.last(item(2).slice(3..)).finish().await.unwrap();
    assert_eq!(reply.verdict(), OK);
    for (session, verdict) in [("slow", OK), ("new", BAD_REQUEST)] {
        let reply = client.call("Buy", session, item(2)).await;
        assert_eq!(reply.verdict(), verdict);
    }
}

fn chat(guard: &str) -> String {
    format!(
        r#"use refinements;
        global protocol Chat(role C, role S) {{
          rec More {{
            ping(n: int) from C to S where {guard};
            pong(k: int) from S to C where k == n;
            continue More;
          }}
        }}
        wire Rpc: grpc "shop.proto" {{
          session = body.key;
          ping = request Shop.Chat;
          pong = reply ping {{ k = body.n, session = body.key }};
        }}
        link C, S over Rpc;"#
    )
}

#[tokio::test]
async fn one_stream_carries_sessions_from_before_and_after() {
    for mode in ["--mode enforce", "--mode observe"] {
        let (client, proxy, mut server) = scene(&chat("n < 10"), mode).await;
        let mut call = client.begin("Chat", "");
        let mut incoming = server.next().await;
        let mut send = incoming.begin(&[]);
        let mut replies = call.replies().await;
        let mut round = async |n, key| {
            let message = full_item(n, key, 0);
            call.message(message.clone());
            assert_eq!(take(&mut incoming.body, message.len()).await, message);
            send.send_data(message.clone(), false).unwrap();
            assert_eq!(take(&mut replies, message.len()).await, message);
        };
        round(1, "old").await;
        proxy.reload(&chat("n > 10"));
        // With no key, a message joins the one before it.
        for (n, key) in [(2, ""), (20, "new"), (21, ""), (3, "old"), (22, "new")] {
            round(n, key).await;
        }
        assert_eq!(proxy.metric("messages_total passed").await, 12);
        call.message(full_item(20, "old", 0));
        call.message(full_item(2, "new", 0));
        until(async || proxy.records().len() == 3).await;
        assert_eq!(proxy.records()[1..], ["refinement C ping"; 2]);
    }
}

#[tokio::test]
async fn a_connection_that_is_a_session_keeps_its_version_from_its_first_line() {
    let version = |first: &str, second: &str| {
        format!(
            r#"global protocol Two(role C, role S) {{
              {first}() from C to S; {second}() from C to S;
            }}
            wire Text: lines {{ a = request "A"; b = request "B"; }}
            link C, S over Text;"#
        )
    };
    let listener = Listener::new().await;
    let proxy = Running::start(&version("a", "b"), listener.address, "").await;
    let connect = async || {
        (
            Socket::connect(proxy.address).await,
            listener.accept().await,
        )
    };
    let (mut begun, mut silent) = (connect().await, connect().await);
    let say = async |(client, server): &mut (Socket, Socket), line| {
        client.pass(line, server).await;
        server.pass("250 ok\r\n", client).await;
    };
    say(&mut begun, "NOOP\r\n").await;
    proxy.reload(&version("b", "a"));
    for (old, new) in [("A\r\n", "B\r\n"), ("B\r\n", "A\r\n")] {
        say(&mut begun, old).await;
        say(&mut silent, new).await;
    }
    assert_eq!(proxy.metric("messages_total passed").await, 4);
    assert_eq!(proxy.records(), ["reloaded"]);
}
