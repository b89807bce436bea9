//! Bound unary calls.

use bytes::Bytes;
use h2::Reason;

use crate::peers::grpc::*;
use crate::proxy::{Running, SHOP, soon, until};

const MODES: [&str; 2] = ["--mode enforce", "--mode observe"];

#[tokio::test]
async fn bytes_metadata_and_trailers_pass_unchanged() {
    for mode in MODES {
        let (client, proxy, mut server) = scene(SHOP, mode).await;
        // Field 15 is not in the descriptors.
        let request = framed(0, b"\x08\x01\x7a\x03new");
        let metadata = [
            ("x-session", "a"),
            ("trace-bin", "AAEC"),
            ("twice", "1"),
            ("twice", "2"),
        ];
        let call = client.begin_with("Open", &metadata).last(request.clone());

        let mut seen = server.next().await;
        assert_eq!(seen.head.uri, "http://shop.test/Shop/Open");
        let usual = [("content-type", "application/grpc"), ("te", "trailers")];
        assert_eq!(
            seen.head.headers,
            headers(&[&usual[..], &metadata].concat())
        );
        assert_eq!(drain(&mut seen.body).await.unwrap(), request);
        let trailers = headers(&[
            ("grpc-status", "0"),
            ("cost", "3"),
            ("cost", "4"),
            ("x-bin", "/w"),
        ]);
        let mut send = seen.begin(&[("served-by", "s1")]);
        send.send_data(item(5), false).unwrap();
        send.send_trailers(trailers.clone()).unwrap();

        let reply = call.finish().await.unwrap();
        assert_eq!(reply.head, headers(&[usual[0], ("served-by", "s1")]));
        assert_eq!((reply.body, reply.trailers), (item(5), Some(trailers)));
        assert_eq!(proxy.metric("messages_total passed").await, 2);
        assert!(proxy.records().is_empty());
    }
}

#[tokio::test]
async fn a_bad_request_never_arrives_and_can_be_corrected() {
    let (client, proxy, mut server) = scene(SHOP, "").await;
    let early = client.call("Buy", "a", item(1)).await;
    assert_eq!(early.verdict(), BAD_REQUEST);
    assert!(early.ending("grpc-message").contains("`open`"), "{early:?}");
    assert_eq!(
        client.call("Open", "a", item(0)).await.verdict(),
        BAD_REQUEST
    );

    let (reply, ()) = tokio::join!(
        client.call("Open", "a", item(1)),
        server.answer(item(1), item(5))
    );
    assert_eq!(reply.verdict(), OK);
    assert_eq!(proxy.records(), ["order C buy", "refinement C open"]);
    assert_eq!(proxy.metric("refusals_total").await, 2);
}

#[tokio::test]
async fn integers_are_exact_past_two_to_the_53() {
    let (client, _proxy, mut server) = scene(SHOP, "").await;
    server.echo();
    assert_eq!(
        client
            .call("Open", "a", item(9007199254740993))
            .await
            .verdict(),
        OK
    );
    assert_eq!(
        client
            .call("Buy", "a", item(9007199254740992))
            .await
            .verdict(),
        BAD_REQUEST
    );
    assert_eq!(
        client
            .call("Buy", "a", item(9007199254740993))
            .await
            .verdict(),
        OK
    );
}

#[tokio::test]
async fn no_byte_of_a_bad_reply_reaches_the_client() {
    let (client, proxy, mut server) = scene(SHOP, "").await;
    let (reply, ()) = tokio::join!(
        client.call("Open", "a", item(1)),
        server.answer(item(1), item(0))
    );
    assert_eq!((reply.verdict(), reply.body.len()), (BAD_REPLY, 0));
    assert_eq!(proxy.records(), ["refinement S opened"]);
}

#[tokio::test]
async fn the_final_status_decides_what_a_reply_is() {
    let (client, proxy, mut server) = scene(SHOP, "").await;
    let call = client.unary("Open", "a", item(1));
    let mut send = server.next().await.begin(&[]);
    send.send_data(item(5), false).unwrap();
    end(&mut send, "10");
    assert_eq!(call.finish().await.unwrap().verdict(), ("10", ""));
    // That was `denied`, so the ticket that came with it is worth nothing.
    assert_eq!(
        client.call("Buy", "a", item(5)).await.verdict(),
        BAD_REQUEST
    );
    assert_eq!(proxy.records(), ["order C buy"]);
}

#[tokio::test]
async fn an_error_with_no_body_stays_one_frame_and_is_undone() {
    for mode in MODES {
        let (client, proxy, mut server) = scene(SHOP, mode).await;
        for _ in 0..2 {
            let call = client.unary("Open", "a", item(1));
            server.next().await.fail("5");
            let response = soon(call.reply).await.unwrap();
            assert!(response.body().is_end_stream());
            assert_eq!(response.headers()["grpc-status"], "5");
        }
        assert!(proxy.records().is_empty());
    }
}

#[tokio::test]
async fn a_refused_stream_keeps_its_code_and_its_retry_is_no_duplicate() {
    let (client, proxy, mut server) = scene(SHOP, "").await;
    tokio::join!(
        client.call("Open", "a", item(1)),
        server.answer(item(1), item(5))
    );
    let call = client.unary("Buy", "a", item(5));
    server
        .next()
        .await
        .respond
        .send_reset(Reason::REFUSED_STREAM);
    assert_eq!(
        call.finish().await.unwrap_err().reason(),
        Some(Reason::REFUSED_STREAM)
    );

    let call = client.unary("Buy", "a", item(5));
    server
        .next()
        .await
        .respond
        .send_reset(Reason::INTERNAL_ERROR);
    assert_eq!(
        call.finish().await.unwrap_err().reason(),
        Some(Reason::INTERNAL_ERROR)
    );
    assert!(proxy.records().is_empty());
    // That one may have happened.
    assert_eq!(
        client.call("Buy", "a", item(5)).await.verdict(),
        BAD_REQUEST
    );
}

#[tokio::test]
async fn a_message_in_many_frames_is_one_event() {
    for mode in MODES {
        let (client, proxy, mut server) = scene(SHOP, mode).await;
        server.echo();
        let message = full_item(1, "", 3 << 20);
        let mut call = client.begin("Open", "a");
        message
            .chunks(1024)
            .for_each(|part| call.message(message.slice_ref(part)));
        let reply = call.last(Bytes::new()).finish().await.unwrap();
        assert!(reply.verdict() == OK && reply.body == message);
        assert_eq!(proxy.metric("messages_total").await, 2);
        until(async || proxy.metric("buffered_bytes").await == 0).await;
    }
}

#[tokio::test]
async fn compressed_messages_are_read_from_a_copy() {
    let (client, _proxy, mut server) = scene(SHOP, "").await;
    let begin = || client.begin_with("Open", &[("x-session", "a"), ("grpc-encoding", "gzip")]);
    assert_eq!(
        begin()
            .last(gzipped(&item(0)))
            .finish()
            .await
            .unwrap()
            .verdict(),
        BAD_REQUEST
    );

    let call = begin().last(gzipped(&item(1)));
    let mut seen = server.next().await;
    assert_eq!(drain(&mut seen.body).await.unwrap(), gzipped(&item(1)));
    let mut send = seen.begin(&[("grpc-encoding", "gzip")]);
    send.send_data(gzipped(&item(5)), false).unwrap();
    end(&mut send, "0");
    assert_eq!(call.finish().await.unwrap().body, gzipped(&item(5)));
    assert_eq!(
        client.call("Buy", "a", item(6)).await.verdict(),
        BAD_REQUEST
    );
}

#[tokio::test]
async fn a_malformed_or_oversized_message_fails_only_its_own_call() {
    let (client, _proxy, mut server) = scene(SHOP, "--max-message-size 1KiB").await;
    let beside = client.unary("Open", "b", item(1));
    let waiting = server.next().await;

    let two = [item(1), item(0)].concat().into();
    for bad in [
        framed(0, b"\x08"),
        item(1).slice(..6),
        two,
        Bytes::new(),
        full_item(1, "", 1024),
    ] {
        assert_eq!(client.call("Open", "a", bad).await.verdict(), BAD_REQUEST);
    }
    // Its length alone is enough.
    let mut call = client.begin("Open", "a");
    call.message(Bytes::from_static(b"\0\x7f\xff\xff\xff"));
    assert!(
        call.finish()
            .await
            .unwrap()
            .ending("grpc-message")
            .contains("1024 bytes")
    );

    waiting.reply(full_item(5, "", 2000));
    assert_eq!(beside.finish().await.unwrap().verdict(), BAD_REPLY);
    let largest = full_item(1, "", 1019);
    let (reply, ()) = tokio::join!(
        client.call("Open", "a", largest.clone()),
        server.answer(largest, item(5))
    );
    assert_eq!(reply.verdict(), OK);
}

#[tokio::test]
async fn messages_that_no_mapping_reads_have_no_limit() {
    let (client, proxy, mut server) = scene(SHOP, "--max-message-size 1KiB").await;
    tokio::join!(
        client.call("Open", "a", item(1)),
        server.answer(item(1), item(5))
    );
    let large = full_item(1, "", 2 << 20);
    let (reply, ()) = tokio::join!(
        client.call("Buy", "a", item(5)),
        server.answer(item(5), large.clone())
    );
    assert!(reply.verdict() == OK && reply.body == large);
    assert_eq!(proxy.metric("messages_total passed").await, 4);
}

#[tokio::test]
async fn memory_for_messages_is_bounded_and_small_calls_still_pass() {
    let (client, proxy, mut server) =
        scene(SHOP, "--max-message-size 1MiB --max-buffered 1MiB").await;
    server.echo();
    let large = full_item(1, "", 900_000);
    let mut stalled = client.begin("Open", "a");
    stalled.message(large.slice(..800_000));
    until(async || proxy.metric("buffered_bytes").await > 750_000).await;

    let crowded = client.call("Open", "b", large.clone()).await;
    assert_eq!(crowded.verdict(), ("14", "request"));
    assert!(crowded.ending("grpc-message").contains("--max-buffered"));
    assert_eq!(client.call("Open", "c", item(1)).await.verdict(), OK);

    stalled.send.send_reset(Reason::CANCEL);
    until(async || proxy.metric("buffered_bytes").await == 0).await;
    assert_eq!(client.call("Open", "b", large).await.verdict(), OK);
}

#[tokio::test]
async fn observing_changes_and_delays_nothing() {
    let (client, proxy, mut server) = scene(SHOP, "--mode observe --max-message-size 1KiB").await;
    let mut call = client.begin("Open", "a");
    call.message(item(0).slice(..3));
    let mut seen = server.next().await;
    assert_eq!(take(&mut seen.body, 3).await, item(0).slice(..3));
    // The server answers without waiting for the end of the stream.
    call.message(item(0).slice(3..));
    take(&mut seen.body, 4).await;
    let mut send = seen.begin(&[]);
    let mut replies = call.replies().await;
    send.send_data(item(0), false).unwrap();
    assert_eq!(take(&mut replies, 7).await, item(0));
    end(&mut send, "0");
    assert_eq!(
        Reply::rest(headers(&[]), replies).await.unwrap().verdict(),
        OK
    );

    let large = full_item(1, "", 100_000);
    let (reply, ()) = tokio::join!(
        client.call("Open", "b", large.clone()),
        server.answer(large, item(5))
    );
    assert_eq!(reply.verdict(), OK);
    assert_eq!(
        proxy.records(),
        ["refinement C open", "refinement S opened", "unchecked"]
    );
}

#[tokio::test]
async fn a_label_can_have_a_mode_of_its_own() {
    let (client, proxy, mut server) = scene(SHOP, "--mode observe,buy=enforce").await;
    server.echo();
    assert_eq!(client.call("Open", "a", item(0)).await.verdict(), OK);
    assert_eq!(
        client.call("Buy", "a", item(9)).await.verdict(),
        BAD_REQUEST
    );
    assert_eq!(proxy.records().len(), 3);
}

#[tokio::test]
async fn two_proxies_in_a_row_agree_on_a_refusal() {
    let mut server = Server::new().await;
    server.echo();
    let far = Running::start_as(SHOP, "S", server.address, "--max-sessions 1").await;
    let near = Running::start(SHOP, far.address, "").await;
    let client = Client::connect(near.address).await;
    assert_eq!(client.call("Open", "a", item(1)).await.verdict(), OK);
    assert_eq!(
        client.call("Open", "b", item(1)).await.verdict(),
        ("8", "request")
    );
    // The near proxy knows that `open` did not happen.
    assert_eq!(
        client.call("Buy", "b", item(1)).await.verdict(),
        BAD_REQUEST
    );
    assert_eq!(
        (near.records(), far.records()),
        (vec!["order C buy".into()], vec!["limit".into()])
    );
}

#[tokio::test]
async fn a_held_message_is_delivered_in_its_turn_unless_it_is_cancelled() {
    const TWO_PEERS: &str = r#"
    global protocol P(role A, role B, role S) { first() from A to S; second(n: int) from B to S; }
    wire Rpc: grpc "shop.proto" {
      session = header["x-session"];
      first = request Shop.Open;
      second = request Shop.Buy;
    }
    link A, S over Rpc;
    link B, S over Rpc;"#;
    let mut server = Server::new().await;
    let proxy = Running::start_as(TWO_PEERS, "S", server.address, "").await;
    let client = Client::connect(proxy.address).await;

    let mut cancelled = client.unary("Buy", "a", item(1));
    until(async || proxy.metric("held_messages").await == 1).await;
    cancelled.send.send_reset(Reason::CANCEL);
    let held = client.unary("Buy", "a", item(2));
    until(async || proxy.metric("held_messages").await == 2).await;

    let first = client.unary("Open", "a", item(3));
    server.answer(item(3), item(0)).await;
    server.answer(item(2), item(0)).await;
    assert_eq!(first.finish().await.unwrap().verdict(), OK);
    assert_eq!(held.finish().await.unwrap().verdict(), OK);
    assert!(proxy.records().is_empty());
}
