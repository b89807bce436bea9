//! Bound streaming calls.

use bytes::Bytes;
use h2::Reason;

use crate::peers::grpc::*;
use crate::proxy::until;

const FEED: &str = r#"
use refinements;
global protocol Feed(role C, role S) {
  watch(n: int) from C to S where n > 0;
  rec More { event(k: int) from S to C where k > 0; continue More; }
}
wire Rpc: grpc "shop.proto" {
  session = header["x-session"];
  watch = request Shop.Feed;
  event = reply watch { k = body.n };
}
link C, S over Rpc;"#;

const FILL: &str = r#"
use refinements;
global protocol Fill(role C, role S) {
  var count: int = 0;
  rec More { add(n: int) from C to S where n == count + 1 set count = n; continue More; }
}
wire Rpc: grpc "shop.proto" {
  session = body.key;
  add = request Shop.Fill;
}
link C, S over Rpc;"#;

const CHAT: &str = r#"
use refinements;
global protocol Chat(role C, role S) {
  rec More {
    ping(n: int) from C to S where n > 0;
    pong(k: int) from S to C where k == n;
    continue More;
  }
}
wire Rpc: grpc "shop.proto" {
  session = body.key;
  ping = request Shop.Chat;
  pong = reply ping { k = body.n, session = body.key };
}
link C, S over Rpc;"#;

fn keyed(n: u64, key: &str) -> Bytes {
    full_item(n, key, 0)
}

#[tokio::test]
async fn three_messages_in_one_frame_are_three_events_and_a_cancel_is_no_fault() {
    for mode in ["--mode enforce", "--mode observe"] {
        let (client, proxy, mut server) = scene(FEED, mode).await;
        let mut call = client.unary("Feed", "a", item(1));
        let mut send = server.next().await.begin(&[]);
        let three: Bytes = [item(1), item(2), item(3)].concat().into();
        send.send_data(three.clone(), false).unwrap();
        let mut replies = call.replies().await;
        assert_eq!(take(&mut replies, three.len()).await, three);
        assert_eq!(proxy.metric("messages_total passed").await, 4);

        call.send.send_reset(Reason::CANCEL);
        assert_eq!(reset_of(&mut send).await, Reason::CANCEL);
        assert!(proxy.records().is_empty());
    }
}

#[tokio::test]
async fn a_bad_message_from_the_server_ends_the_call_after_the_good_ones() {
    let (client, proxy, mut server) = scene(FEED, "").await;
    assert_eq!(
        client.call("Feed", "a", item(0)).await.verdict(),
        BAD_REQUEST
    );
    let call = client.unary("Feed", "a", item(1));
    let mut send = server.next().await.begin(&[("grpc-encoding", "gzip")]);
    send.send_data(
        [gzipped(&item(1)), gzipped(&item(0)), item(2)]
            .concat()
            .into(),
        false,
    )
    .unwrap();
    let reply = call.finish().await.unwrap();
    assert_eq!(
        (reply.verdict(), &reply.body),
        (BAD_REPLY, &gzipped(&item(1)))
    );
    assert_eq!(reset_of(&mut send).await, Reason::CANCEL);
    assert_eq!(
        proxy.records(),
        ["refinement C watch", "refinement S event"]
    );
}

#[tokio::test]
async fn later_messages_join_the_session_that_the_first_one_named() {
    let (client, proxy, mut server) = scene(FILL, "").await;
    let all: Bytes = [keyed(1, "a"), item(2), item(3)].concat().into();
    let (reply, ()) = tokio::join!(
        client.call("Fill", "", all.clone()),
        server.answer(all, item(0))
    );
    assert_eq!(reply.verdict(), OK);
    server.echo();
    assert_eq!(client.call("Fill", "", keyed(4, "a")).await.verdict(), OK);
    assert!(proxy.records().is_empty());
}

#[tokio::test]
async fn a_bad_message_from_the_client_cancels_the_call_rather_than_ending_it() {
    let (client, _proxy, mut server) = scene(FILL, "").await;
    let mut call = client.begin("Fill", "");
    call.message(keyed(1, "a"));
    let mut seen = server.next().await;
    assert_eq!(take(&mut seen.body, 1).await, keyed(1, "a"));
    assert_eq!(
        call.last(item(7)).finish().await.unwrap().verdict(),
        BAD_REQUEST
    );
    assert_eq!(
        drain(&mut seen.body).await.unwrap_err().reason(),
        Some(Reason::CANCEL)
    );
}

#[tokio::test]
async fn a_stream_that_fails_definitely_is_undone() {
    let (client, proxy, mut server) = scene(FILL, "").await;
    for _ in 0..2 {
        let call = client.unary("Fill", "", [keyed(1, "a"), item(2)].concat().into());
        let mut seen = server.next().await;
        drain(&mut seen.body).await.unwrap();
        seen.fail("16");
        assert_eq!(call.finish().await.unwrap().verdict(), ("16", ""));
    }
    assert!(proxy.records().is_empty());
}

#[tokio::test]
async fn on_a_shared_stream_only_the_bad_message_is_dropped() {
    let (client, proxy, mut server) = scene(CHAT, "--max-message-size 1KiB").await;
    let mut call = client.begin("Chat", "");
    let mut seen = server.next().await;
    let mut send = seen.begin(&[]);
    let mut replies = call.replies().await;

    for message in [
        keyed(1, "a"),
        keyed(0, "b"),
        full_item(1, "c", 50_000),
        keyed(2, "b"),
    ] {
        call.message(message);
    }
    let good = [keyed(1, "a"), keyed(2, "b")].concat();
    assert_eq!(take(&mut seen.body, good.len()).await, good);
    send.send_data([keyed(9, "a"), keyed(2, "b")].concat().into(), false)
        .unwrap();
    assert_eq!(take(&mut replies, 1).await, keyed(2, "b"));

    end(&mut send, "0");
    assert_eq!(
        Reply::rest(headers(&[]), replies).await.unwrap().verdict(),
        OK
    );
    assert_eq!(
        proxy.records(),
        ["refinement C ping", "payload C ping", "refinement S pong"]
    );
}

#[tokio::test]
async fn a_refusal_amid_a_conversation_comes_as_its_status() {
    let (client, _proxy, mut server) = scene(CHAT, "").await;
    let mut call = client.begin("Chat", "");
    call.message(keyed(1, "a"));
    let mut seen = server.next().await;
    let mut send = seen.begin(&[]);
    send.send_data(take(&mut seen.body, 1).await, false)
        .unwrap();
    let mut replies = call.replies().await;
    assert_eq!(take(&mut replies, 1).await, keyed(1, "a"));

    call.message(keyed(0, "a"));
    assert_eq!(
        Reply::rest(headers(&[]), replies).await.unwrap().verdict(),
        BAD_REQUEST
    );
    assert_eq!(reset_of(&mut send).await, Reason::CANCEL);
}

#[tokio::test]
async fn an_observed_stream_keeps_every_byte_even_past_the_limits() {
    let (client, proxy, mut server) = scene(
        FILL,
        "--mode observe --max-message-size 100KiB --max-buffered 100KiB",
    )
    .await;
    let mut hog = client.begin("Fill", "");
    hog.message(full_item(1, "h", 100_000).slice(..99_000));
    let mut hogged = server.next().await;
    take(&mut hogged.body, 99_000).await;

    let all: Bytes = [
        keyed(5, "a"),
        full_item(1, "b", 200_000),
        full_item(1, "c", 90_000),
        keyed(1, "d"),
        item(2).slice(..6),
    ]
    .concat()
    .into();
    let (reply, ()) = tokio::join!(
        client.call("Fill", "", all.clone()),
        server.answer(all, item(0))
    );
    assert_eq!(reply.verdict(), OK);
    assert_eq!(proxy.records()[0], "refinement C add");
    assert_eq!(proxy.metric("buffer_overflows").await, 1);
    hog.send.send_reset(Reason::CANCEL);
    until(async || proxy.metric("buffered_bytes").await == 0).await;
}

#[tokio::test]
async fn a_session_that_is_named_after_its_stream_ends_with_it() {
    let (client, proxy, mut server) = scene(&FILL.replace("body.key", "stream"), "").await;
    server.echo();
    for _ in 0..2 {
        assert_eq!(client.call("Fill", "", item(1)).await.verdict(), OK);
    }
    assert_eq!(proxy.metric("messages_total passed").await, 2);
    until(async || proxy.metric("sessc_sessions").await == 0).await;
}

#[tokio::test]
async fn a_stream_outlives_the_sessions_on_it() {
    let (client, proxy, mut server) = scene(CHAT, "--idle 50ms").await;
    let mut call = client.begin("Chat", "");
    call.message(keyed(1, "a"));
    let mut seen = server.next().await;
    let mut send = seen.begin(&[]);
    send.send_data(take(&mut seen.body, 1).await, false)
        .unwrap();
    let mut replies = call.replies().await;
    take(&mut replies, 1).await;
    until(async || proxy.metric("sessc_sessions").await == 0).await;

    call.message(keyed(2, "a"));
    send.send_data(take(&mut seen.body, 1).await, false)
        .unwrap();
    assert_eq!(take(&mut replies, 1).await, keyed(2, "a"));
}

#[tokio::test]
async fn a_client_may_start_again_after_a_stream_that_is_too_long_to_undo() {
    let (client, proxy, mut server) = scene(FILL, "").await;
    let all = Vec::from_iter((1..=40).map(|n| keyed(n, "a")));
    let all = Bytes::from(all.concat());
    let refuse = async {
        let mut seen = server.next().await;
        drain(&mut seen.body).await.unwrap();
        let mut send = seen.begin(&[]);
        send.send_trailers(headers(&[("grpc-status", "7")]))
            .unwrap();
    };
    tokio::join!(client.call("Fill", "", all.clone()), refuse);
    server.echo();
    assert_eq!(client.call("Fill", "", all).await.verdict(), OK);
    assert_eq!(proxy.records(), ["unchecked"]);
}
