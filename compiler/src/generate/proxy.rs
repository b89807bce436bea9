//! The `proxy` target: a Cargo workspace that builds with nothing of sessc but what it holds.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;
use sessc_ir::Ir;
use sessc_ir::wire::{Format, Wire};
use sessc_templates::proxy as templates;

use super::runtime::{LICENSE, Runtime, version_of};
use super::sidecar::{self, Sidecar};
use super::{File, FileKind, GenerateError, names};

#[derive(Serialize)]
struct Proxy<'a> {
    role: &'a str,
    binary: String,
    about: String,
    /// The options that it needs to start.
    routes: Vec<String>,
}

/// A workspace with a binary `<role in lower case>-proxy` for each IR, all of one protocol.
pub fn proxy_project(irs: &[Ir], runtime: &Runtime) -> Result<Vec<File>, GenerateError> {
    let mut files = runtime.files("runtime", "")?;

    let proxies: Vec<Proxy> = irs.iter().map(Proxy::new).collect();
    for (proxy, ir) in proxies.iter().zip(irs) {
        let binary = &proxy.binary;
        let main = templates::BINARY.render(proxy)?;
        files.push(File::plain(format!("src/bin/{binary}.rs"), main));
        files.push(File::plain(format!("ir/{binary}.json"), ir.to_json()?));
        let example = templates::SIDECAR.render(&Sidecar::new(ir, binary))?;
        files.push(File::plain(format!("kubernetes/{binary}.yaml"), example));
    }

    let project = json!({
        "protocol": irs.first().map(|ir| &ir.protocol),
        "image": irs.first().map(|ir| sidecar::image(&ir.protocol)),
        "version": version_of(&files),
        "rust_version": env!("CARGO_PKG_RUST_VERSION"),
        "license": LICENSE,
        "proxies": proxies,
        "wire_formats": wire_formats(irs),
    });
    for (path, template) in [
        ("Cargo.toml", templates::MANIFEST),
        ("src/lib.rs", templates::LIBRARY),
        ("README.md", templates::README),
        (".gitignore", templates::GITIGNORE),
        ("Dockerfile", templates::DOCKERFILE),
        (".dockerignore", templates::DOCKERIGNORE),
    ] {
        files.push(File::plain(path, template.render(&project)?));
    }
    files.push(File {
        kind: FileKind::Lock,
        ..File::plain("Cargo.lock", runtime.lock_file)
    });
    Ok(files)
}

impl<'a> Proxy<'a> {
    fn new(ir: &'a Ir) -> Proxy<'a> {
        let monitor = &ir.monitor;
        let role = monitor.role_name(monitor.role);
        let (mut callees, peers) = (ir.callees(), ir.unlinked_peers());
        if ir.component.is_none() && !peers.is_empty() {
            callees.extend(peers.into_iter().chain([monitor.role]));
            callees.sort_unstable();
            callees.dedup();
        }
        let routes = match callees.as_slice() {
            [_] => vec!["--listen LISTEN --upstream UPSTREAM".to_owned()],
            callees => (callees.iter())
                .map(|&callee| monitor.role_name(callee).replace('\'', "\\'"))
                .map(|callee| format!("--route {callee}=LISTEN,UPSTREAM"))
                .collect(),
        };
        Proxy {
            role,
            binary: format!("{}-proxy", names::file_stem(monitor)),
            about: format!("Holds {role} and its peers to the protocol {}", ir.protocol),
            routes,
        }
    }
}

/// The runtime has a feature for each.
fn wire_formats(irs: &[Ir]) -> BTreeSet<&'static str> {
    let name = |wire: &Wire| match wire.format {
        Format::Grpc => "grpc",
        Format::Http(_) => "http",
        Format::Lines(_) => "lines",
        Format::Thrift(_) => "thrift",
    };
    let spoken = (irs.iter().flat_map(|ir| &ir.component)).flat_map(|component| &component.wires);
    (irs.iter().flat_map(|ir| &ir.wires).chain(spoken))
        .map(name)
        .collect()
}
