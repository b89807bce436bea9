//! Thrift's IDL, and the proof that a wire can be written.

use sessc_compiler::source::MemoryLoader;

use crate::wires::{check, messages, snapshot};

const THRIFT: &str = r#"namespace py shop
include "lib/money.thrift"
exception SoldOut { 1: string why }
struct Order { 1: string item, 2: required money.Currency currency, 3: i32 count }
service Api {
  string buy(1: Order order) throws (1: SoldOut gone),
  oneway void log(1: string item),
}
"#;
const MONEY: &str = "enum Currency { EUR = 1, NOK }";
const PROTO: &str = r#"syntax = "proto2";
service Api {
  rpc Buy(Order) returns (Order);
  rpc Feed(Order) returns (stream Order);
}
message Order { optional string item = 1; required int32 count = 2; }
"#;

fn schemas() -> MemoryLoader {
    (MemoryLoader::default().with("api.thrift", THRIFT))
        .with("lib/money.thrift", MONEY)
        .with("api.proto", PROTO)
}

/// A client whose proxy must write `buy` on this wire.
fn translated(kind: &str, statements: &str) -> String {
    format!(
        "global protocol Shop(role C, role S) {{ buy(item: string) from C to S; }}
wire Old: lines {{ buy = request \"BUY {{item}}\"; }}
wire W: {kind} {{
  {}
}}
link C, S over W;
component Legacy plays C {{ speaks Old; }}
",
        statements.replace("; ", ";\n  ")
    )
}

fn http(request: &str) -> String {
    translated(
        "http",
        &format!("session = query[\"s\"]; buy = request {request};"),
    )
}

fn thrift(statements: &str) -> String {
    translated("thrift \"api.thrift\"", statements)
}

fn rejects<const N: usize>(code: &str, sources: [String; N]) {
    snapshot(code, sources.map(|source| (source, schemas())));
}

#[test]
fn an_idl_that_cannot_be_used() {
    let with = |from: &str, to: &str| {
        let files = schemas().with("api.thrift", THRIFT.replace(from, to));
        (thrift("buy = request Api.log;"), files)
    };
    snapshot(
        "E0715",
        [
            with("lib/", "library/"),
            with("2: required", "2 required"),
            with("3: i32", "2: i32"),
            with("(1: Order", "(1: Ordre"),
            with("i32 count", "i32 count = \"many\""),
            with("exception", "typedef list<A> A\nexception"),
            with("service Api", "service Api extends Api"),
            with("),\n}", "),"),
        ],
    );
}

#[test]
fn a_mapping_that_does_not_work_in_reverse() {
    rejects(
        "E0716",
        [
            http("POST \"/buy\" { item = body.brand + \"/\" + body.model }"),
            http("POST \"/buy\" if header[\"x-kind\"].startsWith(\"a\")"),
            http("POST \"/buy\" { session = query[\"s\"].lowerAscii() }"),
            http("POST \"/buy\" if has(body.a) { item = body.a.b.trim() }"),
        ],
    );
}

#[test]
fn a_value_that_nothing_gives() {
    rejects(
        "E0717",
        [
            http("POST \"/{shop}/buy\""),
            http("POST \"/*/buy\""),
            http("POST \"/buy\"; ok = reply buy { session = body.id }")
                .replace("to S; }", "to S; ok() from S to C; }")
                .replace("{item}\"; }", "{item}\"; ok = reply buy; }"),
            translated("lines", "buy = request \"GET {item} {count}\";"),
            translated(
                "grpc \"api.proto\"",
                "session = stream; buy = request Api.Buy;",
            ),
            thrift("buy = request Api.buy { item = body.order.item };"),
        ],
    );
}

#[test]
fn what_a_proxy_cannot_write() {
    let feed = "session = stream; buy = request Api.Feed write { body.count = 1 };";
    rejects(
        "E0718",
        [
            http("POST \"/buy\" { item = header[\"content-length\"] }"),
            http("POST \"/buy\" { session = connection }"),
            http("POST \"/buy\" write { body.a + 1 = 2 }"),
            translated("grpc \"api.proto\"", feed),
            translated(
                "lines",
                "after \"BUY\" body line; buy = request \"BUY {item}\";",
            ),
        ],
    );
}

#[test]
fn what_the_help_suggests_is_accepted() {
    let halves = "write { body.brand = item.split(\"/\")[0], body.model = item.split(\"/\")[1] }";
    for source in [
        http(&format!(
            "POST \"/buy\" {{ item = body.brand + \"/\" + body.model }} {halves}"
        )),
        http("POST \"/{shop}/buy\" if !has(body.dry_run) write { path.shop = \"main\" }"),
        thrift(
            "buy = request Api.buy { item = body.order.item } write { body.order.currency = \"EUR\" };",
        ),
    ] {
        assert_eq!(messages(&check(&source, schemas())), "", "{source}");
    }
}

#[test]
fn a_wire_that_is_only_read_need_not_work_in_reverse() {
    let source = http("POST \"/*/buy\" { item = body.a + body.b }").replace("speaks Old;", "");
    let source = source.replace("wire Old", "// wire Old");
    assert_eq!(messages(&check(&source, schemas())), "");
}

#[test]
fn mistakes_in_a_thrift_wire() {
    let transparent = |statements: &str| {
        format!(
            "global protocol Shop(role C, role S) {{ buy(item: string) from C to S; no() from S to C; }}
wire W: thrift \"api.thrift\" {{\n  {}\n}}\nlink C, S over W;",
            statements.replace("; ", ";\n  ")
        )
    };
    let buy = "buy = request Api.buy { item = body.order.item };";
    let shown = [
        "buy = request Api.by; no = reply buy;".into(),
        "buy = request Api.buy; no = reply buy;".into(),
        "buy = request Api.log; no = reply buy;".into(),
        format!("{buy} no = reply buy status Sold;"),
        format!(
            "{} no = reply buy;",
            buy.replace("order.item", "order.count")
        ),
        format!("session = header[\"x\"]; {buy} no = reply buy;"),
        format!("service Api = \"api\"; {buy} no = reply buy;"),
    ]
    .map(|statements: String| messages(&check(&transparent(&statements), schemas())));
    insta::assert_snapshot!(shown.join("\n"));
}

#[test]
fn an_idl_is_read_however_it_was_saved() {
    let idl = "\u{feff}# é\r\nnamespace * a.b\r\ninclude 'lib/money.thrift'\r\ncpp_include \"x.h\"\r\n/** doc */\r\n\
        const list<i32> PRIMES = [2; 3, 0x5];\r\nconst map<string,double> RATES = {'a': -1.5e3}\r\n\
        struct Order { string item (a.b = \"c\", d); list<i32> (x = 'y') counts = PRIMES,\r\n\
        7: optional money.Currency paid = money.Currency.NOK 8: Order & next = {\"item\": \"x\"} } (final)\r\n\
        service Api { oneway void log(1:string item); }";
    let checked = check(
        &thrift("buy = request Api.log;"),
        schemas().with("api.thrift", idl),
    );
    assert_eq!(messages(&checked), "");
}
