//! From a `wire` declaration and a call's bytes to a payload, with no socket.

mod grpc;
mod http;
mod lines;
mod protobuf;
mod thrift;
mod writing;

use std::path::Path;

use ::http::{HeaderMap, Request, Response, request, response};
use serde_json::{Value as Json, json};
use sessc_compiler::Compiler;
use sessc_compiler::diagnostic::{Colour, render};
use sessc_compiler::source::MemoryLoader;
use sessc_ir::Ir;
use sessc_ir::json::{Secrets, write_fields};
use sessc_proxy_runtime::codecs::{Codecs, Origin, Outcome};
use sessc_proxy_runtime::sessions::{Fault, Refusal, Sighting};

const LIMIT: usize = 5 << 20;
const ORIGIN: Origin = Origin {
    connection: 0xc0,
    stream: 3,
};

type Headers<'a> = &'a [(&'a str, &'a str)];

/// The codecs of the role `S` in a protocol whose schema, if any, is `api.proto`.
struct Server {
    ir: Ir,
    codecs: Codecs,
}

impl Server {
    fn new(source: &str, proto: &str) -> Server {
        let files = (MemoryLoader::default().with("test.scr", source)).with("api.proto", proto);
        let checked = Compiler::new()
            .check(Path::new("test.scr"), None, &files)
            .unwrap();
        let errors = checked.diagnostics.iter().filter(|d| d.is_error());
        let errors: String = errors
            .map(|d| render(d, &checked.sources, Colour::Plain))
            .collect();
        assert!(errors.is_empty(), "{errors}");
        let protocol = checked.protocol().unwrap();
        let role = protocol.role("S").unwrap();
        let ir = checked.ir(protocol, role).unwrap();
        let ir = Ir::from_json(&ir.to_json().unwrap()).unwrap();
        let codecs = Codecs::new(&ir, role, LIMIT);
        Server { ir, codecs }
    }

    /// `[label, session, payload]`, with the fault in place of the payload, or null if unbound.
    fn show(&self, sighting: Option<Sighting>) -> Json {
        let Some(sighting) = sighting else {
            return Json::Null;
        };
        let message = self.ir.monitor.message(sighting.message).unwrap();
        let payload = match sighting.fault {
            None => write_fields(&sighting.payload, &message.fields, Secrets::Reveal),
            Some(Fault::Invalid(cause)) => json!(format!("invalid: {cause}")),
            Some(Fault::Unreadable(cause)) => json!(format!("unreadable: {cause}")),
        };
        json!([message.label, sighting.session.as_deref(), payload])
    }

    fn outcome(&self, outcome: Outcome) -> Json {
        match outcome {
            Outcome::Reply(sighting) => self.show(Some(sighting)),
            Outcome::Acknowledged => json!("acknowledged"),
            Outcome::Failed(failure) => json!(failure),
        }
    }
}

fn header_map(headers: Headers) -> HeaderMap {
    let parsed = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    parsed.collect()
}

fn request_head(method: &str, target: &str, headers: Headers) -> request::Parts {
    let request = Request::builder().method(method).uri(target).body(());
    let (mut head, ()) = request.unwrap().into_parts();
    head.headers = header_map(headers);
    head
}

fn reply_head(status: u16, headers: Headers) -> response::Parts {
    let (mut head, ()) = Response::builder()
        .status(status)
        .body(())
        .unwrap()
        .into_parts();
    head.headers = header_map(headers);
    head
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let level = flate2::Compression::fast();
    read_all(flate2::read::GzEncoder::new(bytes, level))
}

fn read_all(mut reader: impl std::io::Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

/// A refusal whose text would break each format if it were not escaped.
fn hostile_refusal() -> Refusal {
    Refusal::Unavailable("a\r\n250 <b>&\"é\u{1}".into())
}
