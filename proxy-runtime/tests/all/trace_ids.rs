//! Records name the distributed trace of the call that they are about.

use serde_json::{Value, json};
use sessc_proxy_runtime::TraceId;

use crate::peers::grpc::*;
use crate::peers::text::Socket;
use crate::proxy::{Running, SHOP, until};

fn id(number: u8) -> String {
    format!("{number:032x}")
}

fn parent(number: u8) -> String {
    format!("00-{}-00f067aa0ba902b7-01", id(number))
}

fn traced(client: &Client, method: &str, trace: u8, n: u64) -> Outgoing {
    let headers = [("x-session", "a"), ("traceparent", &parent(trace))];
    client.begin_with(method, &headers).last(item(n))
}

fn over_shop(body: &str, bindings: &str) -> String {
    format!(
        r#"use refinements, timing; tolerance 1h;
        global protocol P(role C, role S) {{ {body} }}
        wire Rpc: grpc "shop.proto" {{ session = header["x-session"]; {bindings} }}
        link C, S over Rpc;"#
    )
}

#[test]
fn only_what_a_tracer_would_accept_gives_an_id() {
    let (trace, span) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    let read = |values: &[&str]| {
        let pairs: Vec<_> = values.iter().map(|value| ("traceparent", *value)).collect();
        TraceId::of(&headers(&pairs)).map(|id| id.to_string())
    };
    let good = format!("00-{trace}-{span}-01");
    for value in [
        &good,
        &format!(" {good}\t"),
        &format!("cc-{trace}-{span}-00-more"),
    ] {
        assert_eq!(read(&[value]).as_deref(), Some(trace), "{value}");
    }
    for value in [
        String::new(),
        format!("{good}-more"),
        format!("{good},{good}"),
        good.to_uppercase(),
        format!("ff-{trace}-{span}-01"),
        format!("00-{trace}-{span}"),
        format!("00-{trace}0-{span}-01"),
        format!("00-+{}-{span}-01", &trace[1..]),
        format!("00-{}-{span}-01", id(0)),
        format!("00-{trace}-{:016}-01", 0),
    ] {
        assert_eq!(read(&[&value]), None, "{value}");
    }
    assert_eq!(read(&[&good, &good]), None);
}

#[tokio::test]
async fn a_request_and_its_reply_have_their_calls_trace_and_no_other() {
    let (client, proxy, mut server) = scene(SHOP, "").await;
    traced(&client, "Open", 1, 0).finish().await.unwrap();
    let call = traced(&client, "Open", 2, 1);
    server.next().await.reply(item(0));
    call.finish().await.unwrap();
    client.call("Open", "a", item(0)).await;
    let keyless = client.begin_with("Open", &[("traceparent", &parent(3))]);
    keyless.last(item(1)).finish().await.unwrap();
    assert_eq!(
        proxy.records(),
        [
            "refinement C open",
            "refinement S opened",
            "refinement C open",
            "payload C open"
        ]
    );
    assert_eq!(
        proxy.trace_ids(),
        [json!(id(1)), json!(id(2)), Value::Null, json!(id(3))]
    );
}

#[tokio::test]
async fn a_held_message_keeps_its_own_trace_when_another_call_releases_it() {
    let protocol = over_shop(
        "first() from C to S; second(n: int) from C to S where n > 0;",
        "first = request Shop.Open; second = request Shop.Buy;",
    );
    for mode in ["enforce", "observe"] {
        let mut server = Server::new().await;
        let proxy =
            Running::start_as(&protocol, "S", server.address, &format!("--mode {mode}")).await;
        server.echo();
        let client = Client::connect(proxy.address).await;
        let early = tokio::spawn(traced(&client, "Buy", 1, 0).finish());
        match mode {
            "enforce" => until(async || proxy.metric("held_messages").await == 1).await,
            _ => until(async || early.is_finished()).await,
        }
        traced(&client, "Open", 2, 1).finish().await.unwrap();
        assert_eq!(proxy.records(), ["refinement C second"], "{mode}");
        assert_eq!(proxy.trace_ids(), [id(1)], "{mode}");
    }
}

#[tokio::test]
async fn a_missed_deadline_has_the_trace_of_the_sessions_latest_call() {
    let protocol = over_shop(
        "a() from C to S; b() from C to S; c() from C to S within 10ms;",
        "a = request Shop.Open; b = request Shop.Buy; c = request Shop.Fill;",
    );
    let (client, proxy, mut server) = scene(&protocol, "").await;
    server.echo();
    traced(&client, "Open", 1, 1).finish().await.unwrap();
    traced(&client, "Buy", 2, 1).finish().await.unwrap();
    until(async || proxy.records() == ["timing C c"]).await;
    assert_eq!(proxy.trace_ids(), [id(2)]);
}

#[tokio::test]
async fn a_streamed_reply_has_the_trace_of_its_request() {
    let protocol = over_shop(
        "feed() from C to S; fed(n: int) from S to C where n > 5;",
        "feed = request Shop.Feed; fed = reply feed;",
    );
    let (client, proxy, mut server) = scene(&protocol, "").await;
    server.echo();
    let _ = traced(&client, "Feed", 7, 1).finish().await;
    assert_eq!(proxy.records(), ["refinement S fed"]);
    assert_eq!(proxy.trace_ids(), [id(7)]);
}

#[tokio::test]
async fn a_call_over_http_has_its_trace() {
    let protocol = r#"
        global protocol P(role C, role S) { a() from C to S; b() from C to S; }
        wire Api: http { session = header["k"]; a = request POST "/a"; b = request POST "/b"; }
        link C, S over Api;"#;
    let server = Server::new().await;
    let proxy = Running::start(protocol, server.address, "").await;
    let mut client = Socket::connect(proxy.address).await;
    let head = format!(
        "POST /b HTTP/1.1\r\nHost: s\r\nK: 1\r\nTraceParent: {}\r\n\r\n",
        parent(9)
    );
    client.send(head).await;
    assert!(client.head().await.starts_with("HTTP/1.1 409"));
    assert_eq!(proxy.trace_ids(), [id(9)]);
}
