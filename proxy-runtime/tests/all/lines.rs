//! The `lines` wire.

use tokio::io::AsyncWriteExt;

use crate::peers::text::{Listener, Socket};
use crate::proxy::{Running, until};
use crate::upstreams::closed_port;

const MAIL: &str = r#"
use refinements;
global protocol Mail(role C, role S) {
  ready() from S to C;
  mail() from C to S;
  rcpt() from C to S;
  accepted(code: int) from S to C where code == 250;
  data() from C to S;
  text() from C to S;
}
wire Smtp: lines {
  session = connection;
  continued if line.matches("^[0-9]{3}-");
  after "DATA" status 354 body until ".";
  after "AUTH" status 334 body line;
  after "LIST" reply until ".";
  after "STARTTLS" status 220 unchecked;
  after "BDAT" unchecked at once;
  ready = reply connection;
  mail = request "MAIL";
  rcpt = request "RCPT";
  accepted = reply rcpt { code = status.code };
  data = request "DATA";
  text = request body after "DATA";
}
link C, S over Smtp;"#;

const MODES: [&str; 2] = ["--mode enforce", "--mode observe"];

struct Scene {
    client: Socket,
    proxy: Running,
    server: Socket,
}

impl Scene {
    async fn greeted(options: &str) -> Scene {
        let listener = Listener::new().await;
        let proxy = Running::start(MAIL, listener.address, options).await;
        let mut client = Socket::connect(proxy.address).await;
        let mut server = listener.accept().await;
        server.pass("220-hello\r\n220 ready\r\n", &mut client).await;
        Scene {
            client,
            proxy,
            server,
        }
    }

    async fn in_body(options: &str) -> Scene {
        let mut scene = Scene::greeted(options).await;
        scene.turn("mail from:<a>\r\n", "250 ok\r\n").await;
        scene.turn("RCPT TO:<b>\r\n", "250 ok\r\n").await;
        scene.turn("DATA\r\n", "354 go on\r\n").await;
        scene
    }

    async fn turn(&mut self, command: &str, reply: &str) {
        self.client.pass(command, &mut self.server).await;
        self.server.pass(reply, &mut self.client).await;
    }

    async fn expect_refusal(&mut self, side: &str) {
        let line = self.client.line().await;
        assert!(
            line.starts_with("503 ") && line.ends_with(&format!("(sessc-refused: {side})\r\n")),
            "{line}"
        );
    }

    /// The records, once the connection has closed and its session is gone.
    async fn end(self) -> Vec<String> {
        drop((self.client, self.server));
        until(async || self.proxy.metric("sessc_sessions").await == 0).await;
        self.proxy.records()
    }
}

#[tokio::test]
async fn a_body_is_not_read_as_commands() {
    for mode in MODES {
        let mut scene = Scene::in_body(mode).await;
        let body = format!(
            "QUIT\r\nMAIL again\r\n..\r\n{}.\r\n.\r\n",
            "x".repeat(3 << 20)
        );
        scene.turn(&body, "250 queued\r\n").await;
        scene
            .turn("LIST\r\n", "250 all\r\n550 is no reply\r\n.\r\n")
            .await;
        scene.turn("AUTH\r\n", "334 name?\r\n").await;
        scene.turn("MAIL\r\n", "235 welcome\r\n").await;
        until(async || scene.proxy.metric("messages_total passed").await == 6).await;
        assert!(scene.end().await.is_empty());
    }
}

#[tokio::test]
async fn lines_may_arrive_a_byte_at_a_time() {
    let mut scene = Scene::greeted("").await;
    let (command, reply) = ("MAIL FROM:<a>\r\n", "250-one\r\n250-two\r\n250 three\r\n");
    for byte in command.bytes() {
        scene.client.send([byte]).await;
        scene.proxy.admin("/healthz").await;
    }
    scene.server.expect(command).await;
    for byte in reply.bytes() {
        scene.server.send([byte]).await;
        scene.proxy.admin("/healthz").await;
    }
    scene.client.expect(reply).await;
    scene.turn("RCPT TO:<b>\r\n", "250 ok\r\n").await;
    assert_eq!(scene.end().await, ["incomplete"]);
}

#[tokio::test]
async fn a_refusal_takes_its_turn_among_pipelined_replies() {
    let mut scene = Scene::greeted("").await;
    scene
        .client
        .send("RCPT 0\r\nMAIL\r\nRCPT 1\r\nMAIL\r\nNOOP\r\n")
        .await;
    scene.client.0.shutdown().await.unwrap();
    for (command, reply) in [
        ("MAIL\r\n", "250 ok\r\n"),
        ("RCPT 1\r\n", "550 who?\r\n"),
        ("NOOP\r\n", "250 fine\r\n"),
    ] {
        scene.server.expect(command).await;
        scene.server.send(reply).await;
    }
    scene.expect_refusal("request").await;
    scene.client.expect("250 ok\r\n550 who?\r\n").await;
    scene.expect_refusal("request").await;
    scene.client.expect("250 fine\r\n").await;
    assert_eq!(scene.server.rest().await, "");
    assert_eq!(
        scene.end().await,
        ["order C rcpt", "order C mail", "incomplete"]
    );
}

#[tokio::test]
async fn a_command_is_not_blamed_for_a_failure_that_it_had_not_heard_of() {
    let mut scene = Scene::greeted("").await;
    scene.client.send("MAIL\r\nRCPT 1\r\n").await;
    for (command, reply) in [("MAIL\r\n", "550 no\r\n"), ("RCPT 1\r\n", "503 no\r\n")] {
        scene.server.expect(command).await;
        scene.server.pass(reply, &mut scene.client).await;
    }
    // Now it has heard.
    scene.client.send("RCPT 1\r\n").await;
    scene.expect_refusal("request").await;
    assert_eq!(scene.end().await, ["order C rcpt", "incomplete"]);
}

#[tokio::test]
async fn an_observer_lets_a_pipeline_run_ahead_and_judges_it_in_turn() {
    let mut scene = Scene::greeted("--mode observe").await;
    scene
        .turn(
            "MAIL\r\nRCPT 1\r\nRCPT 2\r\nDA",
            "250 ok\r\n550 who?\r\n251 odd\r\n",
        )
        .await;
    scene.turn("TA\r\n", "354 go on\r\n").await;
    scene.turn(".\r\n", "250 queued\r\n").await;
    assert_eq!(scene.end().await, ["refinement S accepted"]);
}

#[tokio::test]
async fn an_observer_gives_up_rather_than_hold_a_client_back() {
    let mut scene = Scene::greeted("--mode observe").await;
    scene
        .turn(
            &format!("MAIL\r\n{}", "NOOP\r\n".repeat(400_000)),
            "250 ok\r\n",
        )
        .await;
    assert_eq!(scene.end().await, ["unchecked"]);
}

#[tokio::test]
async fn a_bad_reply_is_replaced_whole() {
    let mut scene = Scene::greeted("").await;
    scene.turn("MAIL\r\n", "250 ok\r\n").await;
    scene.client.pass("RCPT\r\n", &mut scene.server).await;
    scene.server.send("251-odd\r\n251 indeed\r\n").await;
    scene.expect_refusal("reply").await;
    scene.turn("NOOP\r\n", "250 fine\r\n").await;
}

#[tokio::test]
async fn after_starttls_bytes_are_copied() {
    for mode in MODES {
        let mut scene = Scene::greeted(mode).await;
        scene.turn("STARTTLS\r\n", "454 not now\r\n").await;
        scene.turn("STARTTLS\r\n", "220 go ahead\r\n").await;
        scene
            .turn("\x16\x03\x01 no line ending", "\x16\x03\x03")
            .await;
        scene.turn("\nDATA\r\n", "\x17").await;
        assert_eq!(scene.end().await, ["unchecked"]);
    }
}

#[tokio::test]
async fn going_unchecked_before_any_message_is_reported_too() {
    let source = MAIL
        .replace("ready() from S to C;", "")
        .replace("ready = reply connection;", "");
    let listener = Listener::new().await;
    let proxy = Running::start(&source, listener.address, "").await;
    let (client, server) = (
        Socket::connect(proxy.address).await,
        listener.accept().await,
    );
    let mut scene = Scene {
        client,
        proxy,
        server,
    };
    scene.turn("STARTTLS\r\n", "220 go ahead\r\n").await;
    assert_eq!(scene.end().await, ["unchecked"]);
}

#[tokio::test]
async fn a_counted_body_does_not_wait_for_a_reply() {
    let mut scene = Scene::greeted("").await;
    scene.turn("BDAT 8 LAST\r\nDATA\r\nhi", "250 ok\r\n").await;
    assert_eq!(scene.end().await, ["unchecked"]);
}

#[tokio::test]
async fn an_end_of_body_that_servers_disagree_on_never_reaches_one() {
    let mut scene = Scene::in_body("").await;
    scene
        .client
        .send("hello\r\n.\nMAIL FROM:<unseen>\r\n")
        .await;
    scene.expect_refusal("request").await;
    assert!("hello\r\n".starts_with(&scene.server.rest().await));
    assert_eq!(scene.end().await[0], "payload C text");
}

#[tokio::test]
async fn a_line_past_the_limit_is_refused_if_it_is_bound() {
    let mut scene = Scene::greeted("--max-header-size 1KiB").await;
    let long = "x".repeat(5000);
    scene.client.send(format!("MAIL {long}\r\n")).await;
    scene.expect_refusal("request").await;
    scene
        .turn(
            &format!("HELP {long}\r\n"),
            &format!("214-{long}\r\n214 {long}\r\n"),
        )
        .await;
    scene.turn("MAIL\r\n", "250 ok\r\n").await;
}

#[tokio::test]
async fn a_server_may_speak_unasked_and_hang_up() {
    for mode in MODES {
        let Scene {
            mut client,
            proxy: _proxy,
            mut server,
        } = Scene::greeted(mode).await;
        server.send("421 too slow\r\n").await;
        drop(server);
        assert_eq!(client.rest().await, "421 too slow\r\n");
    }
}

#[tokio::test]
async fn with_no_upstream_the_connection_closes() {
    let port = closed_port();
    let proxy = Running::start(MAIL, port.local_addr().unwrap(), "").await;
    assert_eq!(Socket::connect(proxy.address).await.rest().await, "");
    assert_eq!(proxy.metric("upstream_failures").await, 1);
}
