//! Any body is read or refused. Valid JSON is never unreadable, and gives the values that
//! `serde_json` finds in it.

use std::sync::LazyLock;

use serde::de::IgnoredAny;
use sessc_ir::json::{self, read_fields};
use sessc_ir::monitor::RoleId;
use sessc_ir::types::Field;
use sessc_proxy_runtime::codecs::{Body, Codecs, Origin};
use sessc_proxy_runtime::sessions::{Fault, Sighting};

use super::support::{LIMIT, compile, request_head};

pub const PROTOCOL: &str = r#"type Item { n: int, on: bool }
global protocol P(role C, role S) {
  plain(s: string, d: double, b: bytes, w: duration, t: timestamp, l: list<Item>, m: map<int, uint>) from C to S;
  mapped(n: int, on: bool) from C to S;
}
wire W: http {
  session = "k";
  plain = request POST "/plain";
  mapped = request POST "/mapped" { n = size(body.l.filter(x, x.n > 0)), on = has(body.m.a) };
}
link C, S over W;"#;

const CONTENT_TYPES: [&str; 3] = [
    "application/json",
    "application/x-www-form-urlencoded",
    "multipart/form-data; boundary=x",
];

static SERVER: LazyLock<(Codecs, Vec<Field>)> = LazyLock::new(|| {
    let ir = &compile(PROTOCOL, "")[1];
    let plain = ir.monitor.messages.iter().find(|it| it.label == "plain");
    (
        Codecs::new(ir, RoleId(1), LIMIT),
        plain.unwrap().fields.clone(),
    )
});

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = [
        r#"{"s":"\ud83d\ude00","d":-1.5e3,"b":"YQ==","w":"1h2.5s","t":"2024-02-29T12:00:00+01:00","l":[{"n":"1","on":true}],"m":{"1":2},"x":[null,1e999,"\ud83d"]}"#,
        r#"<?xml version="1.0"?><r xmlns:a="b" d="1.5"><s>&lt;&#233;<![CDATA[a]]></s><l><n>1</n></l><l on="1"/><!-- c --></r>"#,
        "s=a+%C3%A9&w=5s&l[0][n]=1&l[1][on]=True&m[1]=2&x[]=1",
        "--x\r\nContent-Disposition: form-data; name=\"l[0][n]\"\r\nContent-Transfer-Encoding: 8bit\r\n\r\n1\r\n--x--\r\n",
    ];
    seeds.map(Vec::from).into()
}

pub fn check(body: &[u8]) -> bool {
    let [as_json, as_form, as_parts] = CONTENT_TYPES.map(|content_type| {
        sight("/mapped", content_type, body);
        sight("/plain", content_type, body)
    });
    let is_json =
        str::from_utf8(body).is_ok_and(|it| serde_json::from_str::<IgnoredAny>(it).is_ok());
    match &as_json.fault {
        Some(Fault::Unreadable(cause)) => assert!(!is_json || cause.contains("limit"), "{cause}"),
        Some(Fault::Invalid(_)) => {}
        None => {
            assert!(is_json || !body.starts_with(b"{"), "it is not JSON");
            if let Ok(parsed) = serde_json::from_slice(body) {
                let wanted = read_fields(&parsed, &SERVER.1, json::Origin::Body).unwrap();
                // As text, so that a NaN equals itself.
                assert_eq!(format!("{:?}", as_json.payload), format!("{wanted:?}"));
            }
        }
    }
    [as_json, as_form, as_parts]
        .iter()
        .any(|it| it.fault.is_none())
}

fn sight(path: &str, content_type: &str, body: &[u8]) -> Sighting {
    let head = request_head("POST", path, content_type);
    let mut call = SERVER.0.http(&head, Origin::default()).unwrap();
    call.request(&head, Body::Whole(body)).unwrap()
}
