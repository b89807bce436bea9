//! Starts a proxy in this process, from a protocol's text and a command line.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clap::Parser;
use serde_json::Value;
use sessc_compiler::Compiler;
use sessc_compiler::source::MemoryLoader;
use sessc_ir::Ir;
use sessc_proxy_runtime::records::Records;
use sessc_proxy_runtime::{Options, Proxy, Reloader};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::peers::text::Socket;

const PROTO: &str = r#"
syntax = "proto3";
message Item { int64 n = 1; string key = 2; bytes pad = 3; }
service Shop {
  rpc Open(Item) returns (Item);
  rpc Buy(Item) returns (Item);
  rpc Feed(Item) returns (stream Item);
  rpc Fill(stream Item) returns (Item);
  rpc Chat(stream Item) returns (stream Item);
}"#;

pub const SHOP: &str = r#"
use refinements;
global protocol Shop(role C, role S) {
  open(n: int) from C to S where n > 0;
  choice at S {
    opened(ticket: int) from S to C where ticket > 0;
    buy(shown: int) from C to S where shown == ticket;
    bought() from S to C;
  } or {
    denied() from S to C;
  }
}
wire Rpc: grpc "shop.proto" {
  session = header["x-session"];
  open = request Shop.Open;
  opened = reply open { ticket = body.n };
  denied = reply open status ABORTED;
  buy = request Shop.Buy once { shown = body.n };
  bought = reply buy;
}
link C, S over Rpc;"#;

pub fn compile(source: &str, role: &str) -> Ir {
    let loader = MemoryLoader::default()
        .with("test.scr", source)
        .with("shop.proto", PROTO);
    let checked = Compiler::new()
        .check(Path::new("test.scr"), None, &loader)
        .unwrap();
    assert!(!checked.has_errors(), "{:#?}", checked.diagnostics);
    let protocol = checked.protocol().unwrap();
    checked.ir(protocol, protocol.role(role).unwrap()).unwrap()
}

/// Fails a test that would otherwise hang.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    (tokio::time::timeout(Duration::from_secs(60), future).await).expect("it never happened")
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Write for Output {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Running {
    /// The first route's address.
    pub address: SocketAddr,
    pub ready: Value,
    records: (Records, Output),
    reloader: Option<Reloader>,
    stop: Option<oneshot::Sender<()>>,
    pub stopped: JoinHandle<()>,
}

impl Running {
    /// The client's proxy, in memory.
    pub async fn start(source: &str, upstream: impl ToString, more: &str) -> Running {
        Running::start_as(source, "C", upstream, more).await
    }

    pub async fn start_as(
        source: &str,
        role: &str,
        upstream: impl ToString,
        more: &str,
    ) -> Running {
        let line = format!(
            "--listen 127.0.0.1:0 --upstream {} --admin 127.0.0.1:0 --state memory {more}",
            upstream.to_string()
        );
        Running::with(compile(source, role), &line).await.unwrap()
    }

    pub async fn with(ir: Ir, line: &str) -> Result<Running, String> {
        let words = ["proxy"].into_iter().chain(line.split_whitespace());
        let options = CommandLine::try_parse_from(words)
            .map_err(|e| e.to_string())?
            .options;
        let output = Output::default();
        let records = (Records::to(output.clone()), output);
        let proxy = Proxy::start(ir, options, records.0.clone())
            .await
            .map_err(|e| e.to_string())?;
        let ready = read(&records).remove(0);
        let (stop, stopping) = oneshot::channel();
        Ok(Running {
            address: ready["routes"][0]["listen"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap(),
            ready,
            records,
            reloader: Some(proxy.reloader()),
            stop: Some(stop),
            stopped: tokio::spawn(proxy.run_until(stopping, std::future::pending::<()>())),
        })
    }

    pub fn reload(&self, source: &str) {
        let reloader = self.reloader.as_ref().unwrap();
        reloader.reload(Some(compile(source, "C"))).unwrap();
    }

    pub fn begin_to_stop(&mut self) {
        (self.stop, self.reloader) = (None, None);
    }

    /// The records after `ready`, each as `kind blame label`, or as its event.
    pub fn records(&self) -> Vec<String> {
        let brief = |record: &Value| match record["event"].as_str().unwrap() {
            "violation" => ["kind", "blame", "label"]
                .map(|k| record[k].as_str().unwrap())
                .join(" "),
            event => event.to_owned(),
        };
        read(&self.records)[1..].iter().map(brief).collect()
    }

    /// The `trace_id` of each record after `ready`.
    pub fn trace_ids(&self) -> Vec<Value> {
        let records = read(&self.records).into_iter().skip(1);
        records.map(|record| record["trace_id"].clone()).collect()
    }

    pub async fn admin(&self, path: &str) -> String {
        let mut admin = Socket::connect(self.ready["admin"].as_str().unwrap()).await;
        admin.send(format!("GET {path} HTTP/1.0\r\n\r\n")).await;
        admin.rest().await
    }

    /// The sum of the series whose name and labels hold all of `words`.
    pub async fn metric(&self, words: &str) -> u64 {
        let page = self.admin("/metrics").await;
        let series = page.lines().filter(|line| line.starts_with("sessc_"));
        let series = series.filter(|line| words.split(' ').all(|word| line.contains(word)));
        let values = series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        values
            .reduce(|a, b| a + b)
            .unwrap_or_else(|| panic!("no {words} in {page}"))
    }
}

fn read((records, output): &(Records, Output)) -> Vec<Value> {
    records.flush();
    let text = String::from_utf8(output.0.lock().unwrap().clone()).unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}
