//! `on violation drop` and `on violation abort`, at a transparent proxy.

use crate::peers::grpc::*;
use crate::proxy::{Running, SHOP};

const NOTES: &str = r#"
use refinements;
global protocol Notes(role C, role S) { rec X { note(n: int) from C to S where n > 1; continue X; } }
wire Rpc: grpc "shop.proto" { session = header["x-session"]; note = request Shop.Open; }
link C, S over Rpc;
on violation drop;"#;

fn aborting() -> String {
    format!("{SHOP}\non violation abort;")
}

#[tokio::test]
async fn a_dropped_message_never_arrives_and_its_sender_is_not_told() {
    let (client, proxy, mut server) = scene(NOTES, "").await;
    let dropped = client.call("Open", "a", item(1)).await;
    assert_eq!((dropped.verdict(), &dropped.body), (OK, &framed(0, b"")));
    let (reply, ()) = tokio::join!(
        client.call("Open", "a", item(2)),
        server.answer(item(2), item(7))
    );
    assert_eq!(reply.body, item(7));
    assert_eq!(proxy.records(), ["refinement C note"]);
}

#[tokio::test]
async fn a_request_that_awaits_a_labelled_reply_is_refused_and_not_dropped() {
    let (client, _proxy, _server) = scene(&format!("{SHOP}\non violation drop;"), "").await;
    assert_eq!(
        client.call("Open", "a", item(0)).await.verdict(),
        BAD_REQUEST
    );
}

#[tokio::test]
async fn an_abort_ends_the_open_call_and_refuses_what_follows() {
    let (client, proxy, mut server) = scene(&aborting(), "").await;
    let waiting = client.unary("Open", "a", item(1));
    let _unanswered = server.next().await;
    let early = client.call("Buy", "a", item(1)).await;
    assert_eq!(
        (early.verdict(), early.ending("sessc-aborted")),
        (BAD_REQUEST, "C")
    );
    let cut = waiting.finish().await.unwrap();
    assert_eq!(
        (cut.verdict(), cut.ending("sessc-aborted")),
        (BAD_REPLY, "C")
    );
    let later = client.call("Open", "a", item(1)).await;
    assert!(
        later.ending("grpc-message").contains("C is to blame"),
        "{later:?}"
    );
    assert_eq!(proxy.records(), ["order C buy"]);
}

#[tokio::test]
async fn the_callers_proxy_learns_of_an_abort_from_the_callees() {
    let mut server = Server::new().await;
    let far = Running::start_as(&aborting(), "S", server.address, "").await;
    let near = Running::start(&aborting(), far.address, "").await;
    let client = Client::connect(near.address).await;
    let (reply, ()) = tokio::join!(
        client.call("Open", "a", item(1)),
        server.answer(item(1), item(0))
    );
    assert_eq!(reply.ending("sessc-aborted"), "S");
    let again = client.call("Open", "a", item(1)).await;
    assert!(
        again.ending("grpc-message").contains("the proxy of S"),
        "{again:?}"
    );
    assert_eq!(near.records(), ["aborted"]);
}

#[tokio::test]
async fn observe_aborts_nothing() {
    let (client, proxy, mut server) = scene(&aborting(), "--mode observe").await;
    server.echo();
    assert_eq!(client.call("Open", "a", item(1)).await.verdict(), OK);
    assert_eq!(client.call("Buy", "a", item(2)).await.verdict(), OK);
    assert_eq!(client.call("Buy", "a", item(2)).await.verdict(), OK);
    assert_eq!(proxy.records(), ["refinement C buy", "order C buy"]);
}
