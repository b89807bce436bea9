//! The `http` wire.

use bytes::Bytes;
use http::{Request, Response};

use crate::peers::grpc::{self, drain, gzip};
use crate::peers::text::{Listener, Socket};
use crate::proxy::{Running, soon, until};

pub const ITEMS: &str = r#"
use refinements, timing;
global protocol Items(role C, role S) {
  create(amount: int) from C to S where amount > 0;
  created(id: int) from S to C where id > 0;
  upload(target: int) from C to S where target == id;
}
wire Rest: http {
  session = header["x-session"];
  create = request POST "/items";
  created = reply create;
  upload = request PUT "/items/{target}";
}
link C, S over Rest;"#;

const MODES: [&str; 2] = ["--mode enforce", "--mode observe"];
const DONE: &str = "HTTP/1.1 204 No Content\r\n\r\n";

fn request(line: &str, more: &str, body: &str) -> String {
    let length = body.len();
    format!(
        "{line} HTTP/1.1\r\nHost: api.test\r\nX-Session: a\r\n{more}Content-Length: {length}\r\n\r\n{body}"
    )
}

fn create(body: &str) -> String {
    request("POST /items", "Content-Type: application/json\r\n", body)
}

fn json_reply(body: &str) -> String {
    let length = body.len();
    format!(
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
    )
}

async fn scene(source: &str, options: &str) -> (Socket, Running, Listener) {
    let server = Listener::new().await;
    let proxy = Running::start(source, server.address, options).await;
    (Socket::connect(proxy.address).await, proxy, server)
}

/// Sends the first request of a connection, which must arrive unchanged.
async fn first(client: &mut Socket, request: impl AsRef<[u8]>, server: &Listener) -> Socket {
    client.send(&request).await;
    let mut server = server.accept().await;
    server.expect(request).await;
    server
}

/// A session in which item `id` has been created.
async fn created(id: &str, options: &str) -> (Socket, Running, Socket) {
    let (mut client, proxy, server) = scene(ITEMS, options).await;
    let mut server = first(&mut client, create(r#"{"amount": 1}"#), &server).await;
    server
        .pass(json_reply(&format!(r#"{{"id": {id}}}"#)), &mut client)
        .await;
    (client, proxy, server)
}

async fn refusal(client: &mut Socket, request: String) -> String {
    client.send(request).await;
    let refusal = client.message().await;
    assert!(
        refusal.starts_with("HTTP/1.1 409") && refusal.contains("sessc-refused: request"),
        "{refusal}"
    );
    refusal
}

#[tokio::test]
async fn an_id_from_a_body_equals_the_one_in_a_path() {
    for (sent, right, wrong) in [
        ("17", "17", "18"),
        (
            "\"9007199254740993\"",
            "9007199254740993",
            "9007199254740992",
        ),
    ] {
        let (mut client, proxy, mut server) = created(sent, "").await;
        refusal(&mut client, request(&format!("PUT /items/{wrong}"), "", "")).await;
        client
            .pass(
                request(&format!("PUT /items/{right}"), "", "data"),
                &mut server,
            )
            .await;
        server.pass(DONE, &mut client).await;
        assert_eq!(proxy.records(), ["refinement C upload"]);
    }
}

#[tokio::test]
async fn a_null_is_a_violation_that_names_its_field() {
    let (mut client, proxy, _server) = scene(ITEMS, "").await;
    assert!(
        refusal(&mut client, create(r#"{"amount": null}"#))
            .await
            .contains("amount")
    );
    assert_eq!(proxy.records(), ["payload C create"]);
}

#[tokio::test]
async fn paths_header_case_and_trailers_are_left_alone() {
    let (mut client, _proxy, server) = scene(ITEMS, "").await;
    let request = "POST /x//y/../z%2f?b=%7e&a HTTP/1.1\r\nhOsT: signed.test\r\nX-AMZ-Date: 1\r\nTE: trailers\r\n\
        Trailer: x-sum\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nx-sum: 1\r\n\r\n";
    let mut server = first(&mut client, request, &server).await;
    let reply = "HTTP/1.1 200 Very Well\r\nETag: \"1\"\r\nTrailer: x-sum\r\nTransfer-Encoding: chunked\r\n\r\n\
        2\r\nho\r\n0\r\nx-sum: 2\r\n\r\n";
    server.pass(reply, &mut client).await;
}

#[tokio::test]
async fn a_gzip_reply_is_read_from_a_copy() {
    for mode in MODES {
        let (mut client, proxy, server) = scene(ITEMS, mode).await;
        let mut server = first(&mut client, create(r#"{"amount": 1}"#), &server).await;
        let body = gzip(br#"{"id": 17}"#);
        let head = format!(
            "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Encoding: gzip\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        server
            .pass([head.as_bytes(), &body].concat(), &mut client)
            .await;
        client
            .pass(request("PUT /items/17", "", ""), &mut server)
            .await;
        assert_eq!(proxy.metric("messages_total passed").await, 3);
    }
}

#[tokio::test]
async fn a_bad_reply_is_a_502_that_blames_the_server() {
    let (mut client, proxy, server) = scene(ITEMS, "").await;
    let mut server = first(&mut client, create(r#"{"amount": 1}"#), &server).await;
    server.send(json_reply(r#"{"id": -4}"#)).await;
    let reply = client.message().await;
    assert!(reply.starts_with("HTTP/1.1 502") && reply.contains("sessc-refused: reply"));
    assert_eq!(proxy.records(), ["refinement S created"]);
}

#[tokio::test]
async fn a_body_that_no_mapping_reads_is_streamed_past_any_limit() {
    let (mut client, _proxy, mut server) = created("17", "--max-message-size 1KiB").await;
    let upload = request("PUT /items/17", "", &"x".repeat(100_000));
    for part in upload.as_bytes().chunks(10_000) {
        client.pass(part, &mut server).await;
    }
    server.pass(DONE, &mut client).await;
}

#[tokio::test]
async fn a_client_that_writes_all_before_it_reads_still_sees_its_refusal() {
    let (mut client, _proxy, _server) = scene(ITEMS, "--max-message-size 1KiB").await;
    assert!(
        refusal(&mut client, create(&" ".repeat(20 << 20)))
            .await
            .contains("1024 bytes")
    );
}

fn expecting(request: &str) -> (String, &str) {
    let (head, body) = request.split_once("\r\n\r\n").unwrap();
    (format!("{head}\r\nExpect: 100-continue\r\n\r\n"), body)
}

const GO_ON: &str = "HTTP/1.1 100 Continue\r\n\r\n";

#[tokio::test]
async fn an_expectation_is_relayed() {
    for mode in MODES {
        let (mut client, _proxy, mut server) = created("17", mode).await;
        let upload = request("PUT /items/17", "", "data");
        let (head, body) = expecting(&upload);
        client.pass(&head, &mut server).await;
        server.pass(GO_ON, &mut client).await;
        client.pass(body, &mut server).await;
        server.pass(DONE, &mut client).await;

        // This server ignores it, and the client sends the body anyway.
        client.pass(&head, &mut server).await;
        client.pass(body, &mut server).await;
    }
}

#[tokio::test]
async fn an_early_403_arrives_with_no_body_sent() {
    let (mut client, _proxy, mut server) = created("17", "").await;
    let (head, _) = expecting(&request("PUT /items/17", "", "data"));
    client.send(&head).await;
    server.head().await;
    server
        .send("HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno")
        .await;
    let reply = client.rest().await;
    assert!(
        reply.starts_with("HTTP/1.1 403") && reply.ends_with("no"),
        "{reply}"
    );
    assert_eq!(server.rest().await, "");
}

#[tokio::test]
async fn the_proxy_answers_an_expectation_where_it_must_read_the_body() {
    let (mut client, _proxy, server) = scene(ITEMS, "").await;
    let create = create(r#"{"amount": 1}"#);
    let (head, body) = expecting(&create);
    client.send(&head).await;
    client.expect(GO_ON).await;
    client.send(body).await;
    let mut server = server.accept().await;
    server.expect(head + body).await;
    server.send(GO_ON).await;
    server.pass(json_reply(r#"{"id": 1}"#), &mut client).await;
}

#[tokio::test]
async fn ambiguous_framing_never_reaches_the_server() {
    let (mut client, proxy, server) = scene(ITEMS, "").await;
    for framing in [
        "Content-Length: 5\r\nContent-Length: 6",
        "Content-Length: +5",
        "Content-Length : 5",
        "Transfer-Encoding: gzip, chunked",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked, identity",
        "Host: other",
    ] {
        let mut client = Socket::connect(proxy.address).await;
        client
            .send(format!(
                "POST /x HTTP/1.1\r\nHost: s\r\n{framing}\r\n\r\n0\r\n\r\n"
            ))
            .await;
        assert!(client.rest().await.starts_with("HTTP/1.1 400"), "{framing}");
    }
    // With both, the length is dropped, and nothing more is read from the connection.
    let chunks = "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";
    let next = "GET /next HTTP/1.1\r\nHost: s\r\n\r\n";
    client
        .send(format!(
            "POST /x HTTP/1.1\r\nHost: s\r\nContent-Length: 3\r\n{chunks}{next}"
        ))
        .await;
    let mut server = server.accept().await;
    server
        .expect(format!("POST /x HTTP/1.1\r\nHost: s\r\n{chunks}"))
        .await;
    server.send(DONE).await;
    assert!(client.rest().await.starts_with("HTTP/1.1 204"));
    assert_eq!(server.rest().await, "");
}

#[tokio::test]
async fn an_upstream_that_closes_is_dialled_again_and_a_lost_reply_is_no_refusal() {
    let (mut client, _proxy, listener) = scene(ITEMS, "").await;
    let get = "GET / HTTP/1.1\r\nHost: s\r\n\r\n";
    drop(first(&mut client, get, &listener).await);
    let lost = client.message().await;
    assert!(
        lost.starts_with("HTTP/1.1 502") && !lost.contains("sessc-refused"),
        "{lost}"
    );

    let mut server = first(&mut client, get, &listener).await;
    server.pass(DONE, &mut client).await;
    tokio::io::AsyncWriteExt::shutdown(&mut server.0)
        .await
        .unwrap();
    assert_eq!(server.rest().await, "");
    let mut server = first(&mut client, get, &listener).await;
    server.pass(DONE, &mut client).await;

    // On a connection that was in use before, the client sees what it would with no proxy.
    client.pass(get, &mut server).await;
    drop(server);
    assert_eq!(client.rest().await, "");
}

#[tokio::test]
async fn a_client_that_leaves_takes_its_upstream_connection_along() {
    let (mut client, _proxy, server) = scene(ITEMS, "").await;
    let mut server = first(&mut client, create(r#"{"amount": 1}"#), &server).await;
    drop(client);
    assert_eq!(server.rest().await, "");
}

#[tokio::test]
async fn a_call_that_never_follows_is_reported_with_no_further_traffic() {
    let timed = ITEMS.replace("where target == id", "within 100ms");
    let (mut client, proxy, server) = scene(&timed, "").await;
    let mut server = first(&mut client, create(r#"{"amount": 1}"#), &server).await;
    server.pass(json_reply(r#"{"id": 1}"#), &mut client).await;
    until(async || proxy.records() == ["timing C upload"]).await;
}

#[tokio::test]
async fn http2_is_judged_alike_and_relays_expectations() {
    let (client, proxy, mut server) = grpc::scene(ITEMS, "").await;
    let begin = |request: http::request::Builder| {
        let request = request
            .header("x-session", "a")
            .header("content-type", "application/json");
        client.request(request.body(()).unwrap())
    };
    let create =
        |body| begin(Request::post("http://api.test/items")).last(Bytes::from_static(body));
    assert_eq!(
        soon(create(br#"{"amount": 0}"#).reply)
            .await
            .unwrap()
            .status(),
        409
    );

    let call = create(br#"{"amount": 1}"#);
    let head = Response::builder()
        .header("content-type", "application/json")
        .body(())
        .unwrap();
    let mut send = server
        .next()
        .await
        .respond
        .send_response(head, false)
        .unwrap();
    send.send_data(r#"{"id": 17}"#.into(), true).unwrap();
    assert_eq!(call.finish().await.unwrap().body, r#"{"id": 17}"#);

    let mut call = begin(Request::put("http://api.test/items/17").header("expect", "100-continue"));
    let mut seen = server.next().await;
    seen.respond
        .send_informational(Response::builder().status(100).body(()).unwrap())
        .unwrap();
    let interim = soon(std::future::poll_fn(|cx| call.reply.poll_informational(cx))).await;
    assert_eq!(interim.unwrap().unwrap().status(), 100);
    let _call = call.last("data".into());
    assert_eq!(drain(&mut seen.body).await.unwrap(), "data");
    assert_eq!(proxy.records(), ["refinement C create"]);
}
