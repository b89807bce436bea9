//! Builds and starts the proxies, with the commands that a user would type.

use std::env;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use crate::Result;

const PROTOCOL: &str = "protocols/travel/travel.scr";
const PATIENCE: Duration = Duration::from_secs(60);

/// What `sessc compile` wrote, and the proxies' state beside it.
pub struct Project(TempDir);

pub struct Proxy {
    ready: Value,
    records: Lines<BufReader<ChildStdout>>,
    _process: Child,
}

impl Project {
    pub async fn build() -> Result<Project> {
        let folder = TempDir::with_prefix("sessc-demo-")?;
        let out = folder.path().display();

        // The proxies need many of the crates that are already built in our own target folder.
        let program = env::current_exe()?;
        let target = program.ancestors().nth(2).ok_or("no target folder")?;
        let mut cargo = in_checkout(Path::new(env!("CARGO")), target);
        succeed(cargo.args(["build", "--bin", "sessc"])).await?;

        println!("$ sessc compile {PROTOCOL} -o {out} --build --debug");
        let mut sessc = in_checkout(&target.join("debug/sessc"), target);
        sessc.args(["compile", PROTOCOL, "--build", "--debug", "-o"]);
        succeed(sessc.arg(folder.path())).await?;
        Ok(Project(folder))
    }

    /// Starts a role's proxy, with a free port for each callee and its upstream.
    pub async fn start(&self, role: &str, upstreams: &[(&str, &str)]) -> Result<Proxy> {
        let binary = format!("bin/{role}-proxy");
        let route =
            |(callee, upstream): &(&str, &str)| format!("--route={callee}=127.0.0.1:0,{upstream}");
        let routes: Vec<String> = upstreams.iter().map(route).collect();
        println!("$ {binary} {}", routes.join(" "));

        let mut process = Command::new(self.0.path().join(binary))
            .args(routes)
            .current_dir(&self.0)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let output = process.stdout.take().ok_or("the proxy has no output")?;
        let mut proxy = Proxy {
            ready: Value::Null,
            records: BufReader::new(output).lines(),
            _process: process,
        };
        proxy.ready = proxy.next_record("ready").await?;
        Ok(proxy)
    }
}

fn in_checkout(program: &Path, target: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.."))
        .env("CARGO_TARGET_DIR", target)
        .kill_on_drop(true);
    // `cargo run` describes this crate in variables that build scripts watch, and would run again for.
    for (name, _) in env::vars_os() {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];
        if (prefixes.iter()).any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

async fn succeed(command: &mut Command) -> Result {
    match command.status().await?.success() {
        true => Ok(()),
        false => Err("the build failed".into()),
    }
}

impl Proxy {
    /// Where it listens for calls to `callee`.
    pub fn address(&self, callee: &str) -> Result<&str> {
        let mut routes = self.ready["routes"].as_array().into_iter().flatten();
        let route = routes.find(|route| route["callee"] == callee);
        let address = route.and_then(|route| route["listen"].as_str());
        Ok(address.ok_or("the proxy did not say where it listens")?)
    }

    pub async fn next_record(&mut self, event: &str) -> Result<Value> {
        while let Some(line) = timeout(PATIENCE, self.records.next_line()).await?? {
            let record: Value = serde_json::from_str(&line)?;
            if record["event"] == event {
                return Ok(record);
            }
        }
        Err("a proxy stopped".into())
    }
}
