//! What `wire` and `link` accept, and what they say when they do not.

use std::path::Path;

use prost::Message;
use sessc_compiler::diagnostic::{Colour, render};
use sessc_compiler::source::MemoryLoader;
use sessc_compiler::{Checked, Compiler};
use sessc_ir::Ir;

const PROTO: &str = r#"syntax = "proto3";
package shop;
service Api {
  rpc Buy(Order) returns (Receipt);
  rpc Other(Order) returns (Receipt);
}
message Order { string item = 1; int64 count = 2; Card card = 3; }
message Card { string number = 1 [debug_redact = true]; string holder = 2; }
message Receipt { string id = 1; }
"#;

const SHOP: &str = "global protocol Shop(role C, role S) {
  buy(item: string) from C to S;
  ok() from S to C;
}
";
const LINK: &str = "link C, S over W;\n";
const GRPC: &str = "grpc \"api.proto\"";
const BOUND: &str = "session = stream; buy = request Api.Buy; ok = reply buy;";

fn schema() -> MemoryLoader {
    MemoryLoader::default().with("api.proto", PROTO)
}

pub fn check(source: &str, files: MemoryLoader) -> Checked {
    let compiler = Compiler::new().with_import_path("include");
    let files = files.with("shop.scr", source);
    compiler.check(Path::new("shop.scr"), None, &files).unwrap()
}

pub fn messages(checked: &Checked) -> String {
    let rendered = checked
        .diagnostics
        .iter()
        .map(|d| render(d, &checked.sources, Colour::Plain));
    rendered.collect::<Vec<_>>().join("\n")
}

fn ir(source: &str, files: MemoryLoader, role: &str) -> Ir {
    let checked = check(source, files);
    assert_eq!(messages(&checked), "");
    let protocol = checked.protocol().unwrap();
    checked.ir(protocol, protocol.role(role).unwrap()).unwrap()
}

/// The shop on one wire, with a line for each statement.
fn shop(kind: &str, statements: &str) -> String {
    let statements = statements.replace("; ", ";\n  ");
    format!("{SHOP}wire W: {kind} {{\n  {statements}\n}}\n{LINK}")
}

/// Each case must give `code` and nothing else.
pub fn snapshot(code: &str, cases: impl IntoIterator<Item = (String, MemoryLoader)>) {
    let shown = cases.into_iter().map(|(source, files)| {
        let checked = check(&source, files);
        let codes: Vec<&str> = checked.diagnostics.iter().map(|d| d.code.id).collect();
        assert_eq!(codes, [code], "{source}\n{}", messages(&checked));
        messages(&checked)
    });
    insta::assert_snapshot!(code, shown.collect::<Vec<_>>().join("\n"));
}

fn rejects<const N: usize>(code: &str, sources: [String; N]) {
    snapshot(code, sources.map(|source| (source, schema())));
}

fn grpc(from: &str, to: &str) -> String {
    shop(GRPC, &BOUND.replace(from, to))
}

fn http(request: &str, more: &str) -> String {
    shop(
        "http",
        &format!("session = connection; buy = request {request}; ok = reply buy; {more}"),
    )
}

#[test]
fn a_schema_that_cannot_be_used() {
    let proto = |text: &str| {
        (
            shop(GRPC, BOUND),
            MemoryLoader::default().with("api.proto", text),
        )
    };
    snapshot(
        "E0701",
        [
            (shop(GRPC, BOUND), MemoryLoader::default()),
            proto(&PROTO.replace("= 2;", "= 2")),
            proto(&PROTO.replace("Card card", "Cart card")),
            proto(&PROTO.replace("package", "import \"money.proto\";\npackage")),
            proto(&PROTO.replace("syntax = \"proto3\"", "edition = \"2023\"")),
            (
                shop("grpc \"api.pb\"", BOUND),
                schema().with("api.pb", PROTO),
            ),
        ],
    );
}

#[test]
fn an_unknown_method() {
    let twin = schema().with("twin.proto", PROTO.replace("shop", "twin"));
    snapshot(
        "E0702",
        [
            (grpc("Api.Buy", "Api.Bye"), schema()),
            (shop("grpc \"api.proto\", \"twin.proto\"", BOUND), twin),
        ],
    );
}

#[test]
fn an_ill_formed_pattern() {
    rejects(
        "E0703",
        [
            http("POST \"buy\"", ""),
            http("POST \"/buy?now\"", ""),
            http("POST \"/**/buy\"", ""),
            http("POST \"/{a}/{a}\"", ""),
            http("PSOT \"/buy\"", ""),
            shop(
                "lines",
                "buy = request \"BUY {item}{more}\"; ok = reply buy;",
            ),
        ],
    );
}

#[test]
fn an_unknown_status() {
    rejects(
        "E0704",
        [
            grpc("reply buy", "reply buy status ABORT"),
            http("POST \"/\"", "undo reply status 5x3;"),
            http("POST \"/\"", "refuse = 200 text violation.message;"),
        ],
    );
}

#[test]
fn something_of_another_format() {
    rejects(
        "E0705",
        [
            grpc("session = stream;", "session = stream; host signed;"),
            grpc("Api.Buy", "Api.Buy { item = query[\"item\"] }"),
            grpc("reply buy", "reply buy status ABORTED if body.id == \"\""),
        ],
    );
}

#[test]
fn something_said_twice() {
    rejects(
        "E0706",
        [
            grpc(
                "session = stream;",
                "session = stream; session = connection;",
            ),
            grpc("Api.Buy", "Api.Buy once once"),
            grpc("Api.Buy", "Api.Buy { item = body.item, item = \"\" }"),
            shop(GRPC, BOUND) + "link S, C over W;",
        ],
    );
}

#[test]
fn an_unknown_name() {
    rejects(
        "E0707",
        [
            shop(GRPC, BOUND).replace("over W", "over V"),
            shop(GRPC, BOUND).replace("link C", "link Client"),
            grpc("ok =", "oks ="),
            grpc("Api.Buy", "Api.Buy { itme = body.item }"),
        ],
    );
}

#[test]
fn a_message_with_no_binding() {
    rejects("E0708", [grpc(" ok = reply buy;", "")]);
}

#[test]
fn bindings_that_cannot_be_told_apart() {
    let two_senders = grpc("ok = reply buy;", "").replace("role S", "role S, role D");
    rejects(
        "E0709",
        [
            grpc("Api.Buy;", "Api.Buy; buy = request shop.Api.Buy;"),
            grpc("reply buy;", "reply buy; undo reply buy;"),
            two_senders.replace("ok() from S to C", "buy(item: string) from D to S")
                + "link D, S over W;",
        ],
    );
}

#[test]
fn a_reply_with_no_request() {
    rejects(
        "E0710",
        [
            grpc("reply buy", "reply buys"),
            grpc("reply buy", "reply Api.Other"),
            grpc("reply buy", "reply buy opens"),
            grpc("reply buy;", "reply buy; buy = reply buy;"),
            grpc("reply buy;", "reply buy; ok = request Api.Other;"),
        ],
    );
}

#[test]
fn no_session_key() {
    rejects(
        "E0711",
        [
            grpc("session = stream; ", ""),
            grpc("stream", "body.count > 0"),
        ],
    );
}

#[test]
fn a_field_with_no_source() {
    let payload = |fields: &str| shop(GRPC, BOUND).replace("item: string", fields);
    rejects(
        "E0712",
        [
            payload("items: string"),
            payload("holder: string"),
            payload("count: string"),
            "type Card { holdr: string }\n".to_owned() + &payload("card: Card"),
            grpc("stream", "body.cart.holder"),
            http("GET \"/buy\"", ""),
            http("GET \"/{items}\" { item = path.item }", ""),
        ],
    );
}

#[test]
fn a_secret_as_a_key() {
    let by_header = grpc("stream", "header[\"Token\"]")
        .replace("Api.Buy", "Api.Buy { item = header[\"token\"] }");
    let by_card = |field: &str| {
        grpc("stream", &format!("body.card.{field}")).replace("item: string", "card: Card")
    };
    rejects(
        "E0713",
        [
            by_header.replace("(item", "(secret item"),
            by_card("number"),
        ],
    );
    ir(&by_card("holder"), schema(), "C");
}

#[test]
fn a_field_that_reads_a_secret_s_place_is_secret() {
    let source = grpc("Api.Buy", "Api.Buy { length = size(body.item) }");
    let source = source.replace(
        "item: string",
        "secret item: string, length: int, count: int",
    );
    let fields = &ir(&source, schema(), "C").monitor.messages[0].fields;
    assert_eq!(
        fields.iter().map(|f| f.secret).collect::<Vec<_>>(),
        [true, true, false]
    );
}

#[test]
fn a_secret_header_is_secret_in_every_message() {
    let source = r#"global protocol P(role C, role S) {
      login(secret token: string) from C to S;
      get(who: string, agent: string) from C to S;
    }
    wire W: http {
      session = connection;
      login = request POST "/login" { token = header["Authorization"] };
      get = request GET "/" { who = header["authorization"], agent = header["user-agent"] };
    }
    link C, S over W;"#;
    let messages = ir(source, schema(), "C").monitor.messages;
    let fields = messages.iter().flat_map(|message| &message.fields);
    let public: Vec<_> = fields.filter(|f| !f.secret).map(|f| &f.name).collect();
    assert_eq!(public, ["agent"]);
}

#[test]
fn a_wire_or_a_binding_with_no_link() {
    let third = grpc("reply buy;", "reply buy; log = request Api.Other;")
        .replace("role S", "role S, role L");
    rejects(
        "W0714",
        [
            shop(GRPC, BOUND).replace(LINK, ""),
            third.replace("to C;", "to C;\n  log() from S to L;"),
        ],
    );
}

#[test]
fn every_way_to_give_a_schema_gives_the_same_ir() {
    let plain = ir(&shop(GRPC, BOUND), schema(), "C");
    let (service, types) = PROTO.split_at(PROTO.find("message").unwrap());
    let service = service.replace(
        "package",
        "import \"v1/types.proto\";\nimport \"google/protobuf/any.proto\";\npackage",
    );
    let types = format!("syntax = \"proto3\"; package shop; {types}");
    let set = prost_reflect::prost_types::FileDescriptorSet {
        file: vec![
            protox::file::File::from_source("api.proto", PROTO)
                .unwrap()
                .into(),
        ],
    };
    let empty = MemoryLoader::default;
    let split = |at: &str, beside: &str| empty().with(at, &*service).with(beside, &*types);
    let cases = [
        (
            "\"api.proto\"",
            empty().with(
                "api.proto",
                format!("\u{feff}{}", PROTO.replace('\n', "\r\n")),
            ),
        ),
        (
            "\"api.proto\"",
            split("api.proto", "include/v1/types.proto"),
        ),
        (
            "\"protos/v1/api.proto\"",
            split("protos/v1/api.proto", "protos/v1/types.proto"),
        ),
        (
            "\"p/api.proto\", \"p/v1/types.proto\"",
            split("p/api.proto", "p/v1/types.proto"),
        ),
        ("\"api.pb\"", empty().with("api.pb", set.encode_to_vec())),
    ];
    for (schemas, files) in cases {
        assert_eq!(
            ir(&shop(&format!("grpc {schemas}"), BOUND), files, "C"),
            plain,
            "{schemas}"
        );
    }
}

#[test]
fn a_setting_s_name_can_be_a_label() {
    let source = shop(GRPC, BOUND)
        .replace("buy", "retry")
        .replace("ok", "undo");
    let exchange = &ir(&source, schema(), "S").wires[0].exchanges[0];
    assert!(exchange.request.is_some() && exchange.replies[0].binding().is_some());
}

#[test]
fn a_role_gets_only_its_own_calls() {
    let travel = |role| {
        let proto = include_str!("../../../protocols/travel/travel.proto");
        let source = include_str!("../../../protocols/travel/travel.scr");
        let source = source.replace("module travel", "module shop");
        let ir = ir(
            &source,
            MemoryLoader::default().with("travel.proto", proto),
            role,
        );
        ir.validate().unwrap();
        (ir.wires[0].exchanges.len(), ir.callees().len())
    };
    assert_eq!(
        ["Customer", "Agent", "Provider"].map(travel),
        [(5, 2), (3, 1), (2, 1)]
    );
}

#[test]
fn a_wire_may_serve_one_of_several_protocols() {
    let other = "global protocol Other(role C, role S) { hello() from C to S; }\n";
    assert_eq!(messages(&check(&(shop(GRPC, BOUND) + other), schema())), "");
}
