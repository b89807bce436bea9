use sessc_ir::wire::Next;
use sessc_proxy_runtime::codecs::{LinesCodec, Side};

use super::*;

const SMTP: &str = r#"
global protocol Mail(role C, role S) {
  ready(host: string) from S to C;
  mail(sender: string) from C to S;
  rcpt(address: string) from C to S;
  choice at S { accepted() from S to C; } or { unknown(code: int) from S to C; }
  data() from C to S;
  content() from C to S;
}
wire Smtp: lines {
  continued if line.matches("^[0-9]{3}-");
  busy = "452 4.3.1 " + violation.message;
  after "DATA" status 354 body until ".";
  after "AUTH" status 334 body line;
  after "STARTTLS" status 220 unchecked;
  after "BDAT" unchecked at once;
  ready = reply connection "220 {host} {text}";
  mail = request "MAIL FROM:<{sender}>";
  rcpt = request "RCPT TO:{address}";
  accepted = reply rcpt;
  unknown = reply rcpt status 45x { code = status.code };
  data = request "DATA";
  content = request body after "DATA";
}
link C, S over Smtp;"#;

fn connect() -> (Server, LinesCodec) {
    let server = Server::new(SMTP, "");
    let lines = server.codecs.lines(ORIGIN).unwrap();
    (server, lines)
}

#[test]
fn a_command_binds_in_any_case_and_spacing() {
    let (server, lines) = connect();
    let send = |line: &str| server.show(lines.command(line.as_bytes(), false).1);
    for line in [
        "MAIL FROM:<A@b>\r\n",
        "mail from: <A@b> SIZE=3\n",
        " Mail\tFrom :<A@b>",
    ] {
        assert_eq!(
            send(line),
            json!(["mail", "c0", {"sender": "A@b"}]),
            "{line}"
        );
    }
    assert_eq!(send("data \r\n")[0], "data");
    assert_eq!(send("DATABASE\r\n"), Json::Null);
    assert_eq!(send("NOOP\r\n"), Json::Null);
    let cut = server.show(lines.command(b"RCPT TO:<a", true).1);
    assert_eq!(
        cut[2],
        "unreadable: the line is longer than the limit of 10 bytes"
    );
}

#[test]
fn a_reply_is_judged_by_its_last_line() {
    let (server, lines) = connect();
    assert!(!lines.ends_reply(b"250-first\r\n") && lines.ends_reply(b"250 last-one\r\n"));
    let greeted = lines.greeting().unwrap().reply(b"220 mx ESMTP ready\r\n").0;
    assert_eq!(
        server.outcome(greeted),
        json!(["ready", "c0", {"host": "mx"}])
    );
    let rcpt = |reply: &[u8]| server.outcome(lines.command(b"RCPT TO:<a>", false).0.reply(reply).0);
    assert_eq!(rcpt(b"250 OK\r\n")[0], "accepted");
    assert_eq!(rcpt(b"450 no\r\n"), json!(["unknown", null, {"code": 450}]));
    assert_eq!(rcpt(b"550 never\r\n"), "definite");
    assert_eq!(
        rcpt(&lines.refusal(&hostile_refusal(), Side::Request)),
        "definite"
    );
    assert_eq!(
        rcpt(&lines.refusal(&hostile_refusal(), Side::Reply)),
        "indefinite"
    );
}

#[test]
fn a_reply_says_what_comes_next() {
    let (server, lines) = connect();
    let command = |line: &[u8]| lines.command(line, false).0;
    assert!(lines.is_last_readable(b"bdat 9\r\n") && !lines.is_last_readable(b"DATA\r\n"));
    let data = command(b"DATA\r\n");
    assert!(data.may_switch() && !command(b"NOOP\r\n").may_switch());
    assert_eq!(data.reply(b"503 no\r\n").1, None);
    assert_eq!(
        data.reply(b"354 go\r\n").1,
        Some(Next::BodyUntil(".".into()))
    );
    assert_eq!(server.show(data.body(b"").1), json!(["content", "c0", {}]));
    let (user, seen) = command(b"auth LOGIN\r\n").body(b"DATA\r\n");
    assert_eq!(
        (seen, user.reply(b"334 UGFzcw==\r\n").1),
        (None, Some(Next::BodyLine))
    );
    assert_eq!(
        command(b"STARTTLS\r\n").reply(b"220 go\r\n").1,
        Some(Next::Unchecked)
    );
}

#[test]
fn a_refusal_is_one_line() {
    let line = String::from_utf8(connect().1.refusal(&hostile_refusal(), Side::Request)).unwrap();
    assert!(line.starts_with("452 4.3.1 "), "{line}");
    assert!(
        line.ends_with("a  250 <b>&\"?  (sessc-refused: request)\r\n"),
        "{line}"
    );
}
