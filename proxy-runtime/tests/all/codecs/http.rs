use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use sessc_proxy_runtime::codecs::{Body, HttpCall, Side};

use super::*;

const S3: &str = r#"
type Part { n: int, etag: string }
global protocol Upload(role C, role S) {
  create() from C to S;
  created() from S to C;
  part(n: int) from C to S;
  stored(etag: string) from S to C;
  complete(parts: list<Part>) from C to S;
  completed() from S to C;
}
wire Rest: http {
  session = query["uploadId"];
  host signed;
  refuse = 409 xml Error { Code = "ProtocolViolation", Message = violation.message };
  create = request POST "/**" if "uploads" in query;
  created = reply create { session = body.UploadId };
  part = request PUT "/**" if "uploadId" in query { n = query["partNumber"] };
  stored = reply part { etag = (has(body.ETag) ? body.ETag : header["etag"]).replace("\"", "") };
  complete = request POST "/**" if "uploadId" in query {
    parts = body.Part.map(p, Part { n: p.PartNumber, etag: p.ETag.replace("\"", "") })
  };
  completed = reply complete;
  undo reply complete if has(body.Code);
}
link C, S over Rest;"#;

const SHOP: &str = r#"
type Line { sku: string, gift: bool }
global protocol Shop(role C, role S) {
  pay(amount: int, lines: list<Line>) from C to S;
  choice at S { paid() from S to C; } or { declined(code: string) from S to C; }
  item(id: int) from C to S;
  latest() from C to S;
  hook(note: string) from C to S;
}
wire Api: http {
  session = body.order;
  pay = request POST "/pay";
  paid = reply pay;
  declined = reply pay status 402 { code = body.error.code };
  undo reply status 503;
  item = request GET "/items/{id}" { session = path.id };
  latest = request GET "/items/latest" { session = connection };
  hook = request POST "/hook" if body.type == "paid" || body.events.exists(e, e.type == "paid") { note = has(body.note) ? body.note : "none" };
}
link C, S over Api;"#;

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

fn open(server: &Server, line: &str, headers: Headers, body: &[u8]) -> Option<(HttpCall, Json)> {
    let (method, target) = line.split_once(' ').unwrap();
    let head = request_head(method, target, headers);
    let mut call = server.codecs.http(&head, ORIGIN)?;
    let body = if call.reads_request() {
        Body::Whole(body)
    } else {
        Body::Unread
    };
    let seen = server.show(call.request(&head, body));
    Some((call, seen))
}

fn send(server: &Server, line: &str, headers: Headers, body: &str) -> Json {
    open(server, line, headers, body.as_bytes()).map_or(Json::Null, |(_, seen)| seen)
}

fn answer(server: &Server, line: &str, status: u16, headers: Headers, body: &[u8]) -> Json {
    let (call, _) = open(server, line, &[], b"").unwrap();
    let head = reply_head(status, headers);
    let body = if call.reads_reply(&head) {
        Body::Whole(body)
    } else {
        Body::Unread
    };
    server.outcome(call.reply(&head, body))
}

#[track_caller]
fn assert_fault(seen: &Json, cause: &str) {
    assert!(
        seen[2].as_str().is_some_and(|text| text.starts_with(cause)),
        "{cause}: {seen}"
    );
}

#[test]
fn a_multipart_upload_is_read_from_queries_and_xml() {
    let server = Server::new(S3, "");
    assert!(server.codecs.signs_host());
    assert_eq!(
        send(&server, "POST /b/k?uploads", &[], ""),
        json!(["create", null, {}])
    );
    let created = b"\n<?xml version='1.0'?><R xmlns='urn:x'><UploadId>u&amp;1</UploadId></R>";
    assert_eq!(
        answer(&server, "POST /b/k?uploads", 200, &[], created),
        json!(["created", "u&1", {}])
    );

    let part = "PUT /b/x//y/../z?partNumber=2&upload%49d=u%261";
    let (call, seen) = open(&server, part, &[], b"").unwrap();
    assert_eq!(
        (call.reads_request(), seen),
        (false, json!(["part", "u&1", {"n": 2}]))
    );
    assert_eq!(
        answer(&server, part, 200, &[("etag", "\"e\"")], b"")[2],
        json!({"etag": "e"})
    );
    let copied = b"<CopyPartResult><ETag>&#34;c&quot;</ETag></CopyPartResult>";
    assert_eq!(
        answer(&server, part, 200, &[], copied)[2],
        json!({"etag": "c"})
    );
    assert_eq!(send(&server, "PUT /b/k", &[], ""), Json::Null);

    let complete = "POST /b/k?uploadId=u";
    let one = "<Part><ETag>\"a\"</ETag><PartNumber> 1 </PartNumber></Part>";
    for count in 0..3 {
        let body = format!("<Complete>{}</Complete>", one.repeat(count));
        let parts = vec![json!({"n": 1, "etag": "a"}); count];
        assert_eq!(
            send(&server, complete, &[], &body)[2],
            json!({"parts": parts})
        );
    }
    assert_eq!(
        answer(
            &server,
            complete,
            200,
            &[],
            b"<Error><Code>X</Code></Error>"
        ),
        "definite"
    );
    assert_eq!(
        answer(&server, complete, 200, &[], b"<Done/>")[0],
        "completed"
    );
    assert_fault(
        &answer(&server, complete, 200, &[], b"<Done>"),
        "unreadable",
    );
}

#[test]
fn json_xml_and_forms_give_one_payload() {
    let server = Server::new(SHOP, "");
    let json = r#"{"order": 17, "amount": "9007199254740993", "lines": [{"sku": "a b", "gift": true}], "x": 1, "x": 2}"#;
    let part = |name, value| {
        format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    let fields = [
        ("order", "17"),
        ("amount", "9007199254740993"),
        ("lines[0][sku]", "a b"),
        ("lines[0][gift]", "1"),
    ];
    let multipart = fields.map(|(name, value)| part(name, value)).concat() + "--b--\r\n";
    let bodies: [(Headers, &str); 6] = [
        (&[("content-type", "application/json")], json),
        (&[FORM], json),
        (&[], &format!("\u{feff}{json}")),
        (
            &[],
            "<p order='17'><amount>9007199254740993</amount><lines gift='1'><sku>a<!-- -->&#32;<![CDATA[b]]></sku></lines></p>",
        ),
        (
            &[FORM],
            "order=17&amount=9007199254740993&lines[0][sku]=a+b&lines%5B0%5D[gift]=True",
        ),
        (
            &[("content-type", "multipart/form-data; boundary=\"b\"")],
            &multipart,
        ),
    ];
    let payload =
        json!({"amount": 9_007_199_254_740_993_i64, "lines": [{"sku": "a b", "gift": true}]});
    for (headers, body) in bodies {
        assert_eq!(
            send(&server, "POST /pay", headers, body),
            json!(["pay", "17", payload]),
            "{body}"
        );
    }
    let (_, zipped) = open(
        &server,
        "POST /pay",
        &[("content-encoding", "GZIP")],
        &gzip(json.as_bytes()),
    )
    .unwrap();
    assert_eq!(zipped[2], payload);
    assert_eq!(
        send(&server, "POST /pay", &[], "{}"),
        json!(["pay", null, {"amount": 0, "lines": []}])
    );
}

#[test]
fn what_servers_would_read_differently_is_a_fault() {
    let server = Server::new(SHOP, "");
    let cases = [
        (r#"{"amount": null}"#, "`body.amount` is null"),
        (
            r#"{"amount": 1.5}"#,
            "`body.amount` is a number that does not fit `int`",
        ),
        (
            r#"{"amount": 1, "\u0061mount": 9}"#,
            "`body.amount` is given more than once",
        ),
        (
            r#"{"Amount": 9}"#,
            "`body.amount` is given in another letter case",
        ),
        (
            r#"{"lines": [{"sku": 7}]}"#,
            "`body.lines` has a field `sku` that is a number",
        ),
        (r#"{"lines": {}}"#, "`body.lines` is not a list"),
        (
            r#"{"order": 1e30}"#,
            "`body.order` is neither a string nor an integer",
        ),
        (
            r#"{"x": "&amount=9&"}"#,
            "`body.amount` is in a body that reads both",
        ),
        (
            "[]",
            "`body.order` is inside something that is not an object",
        ),
        (
            "<p><amount>1</amount><amount>9</amount></p>",
            "`body.amount` is given more than once",
        ),
        ("amount=1&amount=9", "`body.amount` is given more than once"),
    ];
    for (body, cause) in cases {
        assert_fault(
            &send(&server, "POST /pay", &[FORM], body),
            &format!("invalid: {cause}"),
        );
    }
    let s3 = Server::new(S3, "");
    let twice = send(&s3, "PUT /k?uploadId=a&uploadId=b", &[], "");
    assert_fault(
        &twice,
        "invalid: `query[\"uploadId\"]` is given more than once",
    );
    for part in [
        r#"{"ETag": "a", "ETag": "b"}"#,
        r#"{"etag": "b"}"#,
        r#"{"ETag": null}"#,
    ] {
        let seen = send(
            &s3,
            "POST /k?uploadId=a",
            &[],
            &format!(r#"{{"Part": [{part}]}}"#),
        );
        assert_fault(&seen, "invalid");
    }
}

#[test]
fn half_of_a_surrogate_pair_is_no_fault() {
    let body = r#"{"type": "paid", "order": "o", "cut": "\ud83d", "note": "\udc00\ud83d\ud83d\ude00\\ud83d"}"#;
    assert_eq!(
        send(&Server::new(SHOP, ""), "POST /hook", &[], body),
        json!(["hook", "o", {"note": "\u{fffd}\u{fffd}\u{1f600}\\ud83d"}])
    );
}

#[test]
fn a_number_past_the_range_of_a_double_reads_as_the_largest() {
    let source = r#"global protocol P(role C, role S) { m(x: double, n: int, s: string) from C to S; }
        wire W: http { session = "k"; m = request POST "/"; }
        link C, S over W;"#;
    let server = Server::new(source, "");
    let read = |body: &str| send(&server, "POST /", &[], body);
    for huge in ["1e999", "2.5E+308", &"9".repeat(400)] {
        let body = format!(r#"{{"s": "\" 1e999", "unread": [{huge}], "x": -{huge}, "n": 7}}"#);
        assert_eq!(
            read(&body)[2],
            json!({"x": f64::MIN, "n": 7, "s": "\" 1e999"})
        );
        assert_fault(&read(&format!(r#"{{"n": {huge}}}"#)), "invalid");
        assert_fault(&read(&format!(r#"{{"s": {huge}}}"#)), "invalid");
    }
    assert_fault(&read(r#"{"a": 1e999, "b": 01e999}"#), "unreadable");
}

#[test]
fn a_body_past_a_limit_or_ill_formed_is_unreadable() {
    let server = Server::new(SHOP, "");
    let deep = "the body is nested deeper than the limit of 128";
    let many = "the body holds more than the limit of 1000000 values";
    let cases = [
        (format!("[{}0]", "0,".repeat(1_000_000)), many),
        (format!("<a {}/>", "b='' ".repeat(1_000_000)), many),
        (format!("a{}=1&", "[a]".repeat(100)).repeat(10_000), many),
        ("[".repeat(100_000), deep),
        ("<a>".repeat(100_000), deep),
        (format!("a{}=1", "[a]".repeat(200)), deep),
        (
            "{\"amount\": 1} {}".into(),
            "the body is not JSON: trailing characters",
        ),
        (
            "<!DOCTYPE a [<!ENTITY e 'x'>]><a/>".into(),
            "the body is not XML: it has a DTD",
        ),
        ("plain words".into(), "the body is not JSON, XML or a form"),
        ("<a/><b/>".into(), "the body is not XML: it has two roots"),
        (
            "<a><card4111></b></a>".into(),
            "the body is not XML: it is ill-formed at byte 13",
        ),
        (" ".repeat(LIMIT + 1), "the body is larger than the limit"),
    ];
    for (body, cause) in cases {
        assert_fault(
            &send(&server, "POST /pay", &[], &body),
            &format!("unreadable: {cause}"),
        );
    }
    let bomb = gzip(&vec![b' '; LIMIT + 1]);
    let (_, seen) = open(&server, "POST /pay", &[("content-encoding", "gzip")], &bomb).unwrap();
    assert_fault(&seen, "unreadable: the body decompresses to more");
}

#[test]
fn a_path_binds_in_any_spelling_and_the_narrowest_template_wins() {
    let server = Server::new(SHOP, "");
    for target in [
        "/items/17",
        "/items/%31%37",
        "/ITEMS/17/",
        "//items/x/../17",
        "http://h/items/17?a",
    ] {
        let seen = send(&server, &format!("GET {target}"), &[], "");
        assert_eq!(seen, json!(["item", "17", {"id": 17}]), "{target}");
    }
    assert_eq!(
        send(&server, "GET /items/latest", &[], ""),
        json!(["latest", "c0", {}])
    );
    assert_fault(
        &send(&server, "GET /items/x", &[], ""),
        "invalid: `path.id` does not fit `int`",
    );
    for unbound in ["GET /items", "GET /items/17/tags", "POST /items/17"] {
        assert_eq!(send(&server, unbound, &[], ""), Json::Null, "{unbound}");
    }
}

#[test]
fn a_condition_on_the_body_cannot_be_dodged() {
    let server = Server::new(SHOP, "");
    let hook = |body| send(&server, "POST /hook", &[], body);
    assert_eq!(hook(r#"{"type": "other"}"#), Json::Null);
    assert_eq!(
        hook(r#"{"type": "paid", "order": "o", "note": null}"#),
        json!(["hook", "o", {"note": "none"}])
    );
    assert_fault(&hook(r#"{"type": "other", "type": "paid"}"#), "invalid");
    assert_fault(
        &hook("<h><events><type>x</type><type>paid</type></events></h>"),
        "invalid",
    );
    assert_fault(&hook(r#"{"type": "paid""#), "unreadable");
}

#[test]
fn a_reply_is_read_in_each_encoding_that_clients_ask_for() {
    let server = Server::new(SHOP, "");
    let plain: &[u8] = br#"{"error":{"code":"c"}}"#;
    let zstd = |part| compress_to_vec(part, CompressionLevel::Fastest);
    let bodies = [
        (
            "deflate",
            read_all(flate2::read::DeflateEncoder::new(plain, Default::default())),
        ),
        ("gzip, gzip", gzip(&gzip(plain))),
        // One stored block.
        ("br", [b"\x8b\x0a\x80", plain, b"\x03"].concat()),
        ("zstd", [zstd(&plain[..5]), zstd(&plain[5..])].concat()),
    ];
    for (coding, body) in bodies {
        let seen = answer(
            &server,
            "POST /pay",
            402,
            &[("content-encoding", coding)],
            &body,
        );
        assert_eq!(seen[2], json!({"code": "c"}), "{coding}");
    }
}

#[test]
fn each_status_has_its_meaning() {
    let server = Server::new(SHOP, "");
    let pay = |status, headers| {
        answer(
            &server,
            "POST /pay",
            status,
            headers,
            br#"{"error": {"code": "c"}}"#,
        )
    };
    assert_eq!(pay(402, &[]), json!(["declined", null, {"code": "c"}]));
    assert_eq!(pay(402, &[("sessc-refused", "request")]), "definite");
    for status in [200, 204, 303] {
        assert_eq!(pay(status, &[])[0], "paid");
    }
    for status in [307, 308, 400, 409, 503] {
        assert_eq!(pay(status, &[]), "definite");
    }
    assert_eq!(pay(500, &[]), "indefinite");
    assert_eq!(
        answer(&server, "GET /items/1", 200, &[], b""),
        "acknowledged"
    );
}

#[test]
fn a_refusal_is_escaped_for_the_wires_format() {
    let refuse = |source, line, side| {
        let (call, _) = open(&Server::new(source, ""), line, &[], b"").unwrap();
        call.refusal(&hostile_refusal(), side)
    };
    let xml = refuse(S3, "POST /k?uploads", Side::Request);
    assert_eq!(
        (xml.status().as_u16(), &xml.headers()["sessc-refused"]),
        (503, &"request".parse().unwrap())
    );
    let text = str::from_utf8(xml.body()).unwrap();
    assert!(
        text.contains("<Error><Code>ProtocolViolation</Code><Message>"),
        "{text}"
    );
    assert!(
        text.ends_with("a \n250 &lt;b&gt;&amp;&quot;é </Message></Error>"),
        "{text}"
    );
    let json = refuse(SHOP, "POST /pay", Side::Reply);
    assert_eq!(json.status(), 502);
    let body: Json = serde_json::from_slice(json.body()).unwrap();
    assert_eq!(
        body,
        json!({"kind": "unavailable", "message": hostile_refusal().to_string()})
    );
}
