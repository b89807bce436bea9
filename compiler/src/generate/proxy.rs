//! The `proxy` target: a Cargo workspace that builds with nothing of sessc but what it holds.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;
use sessc_ir::Ir;
use sessc_ir::wire::{Format, Wire};
use sessc_templates::proxy as templates;
use toml::{Table, Value};

use super::{File, FileKind, GenerateError, names};

const LICENSE: &str = env!("CARGO_PKG_LICENSE");

/// The sources that a project carries, since no registry has them.
pub struct Runtime<'a> {
    pub crates: Vec<Crate<'a>>,
    /// Pins at least the dependencies of `crates`.
    pub lock_file: &'a str,
}

pub struct Crate<'a> {
    pub name: &'a str,
    /// Its `Cargo.toml`, as in a checkout or as `cargo package` rewrites it.
    pub manifest: &'a str,
    /// The files under `src/`, with paths relative to it.
    pub sources: Vec<File>,
}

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
    let mut files = Vec::new();
    for member in &runtime.crates {
        files.extend(runtime_crate(member, runtime)?);
    }

    let proxies: Vec<Proxy> = irs.iter().map(Proxy::new).collect();
    for (proxy, ir) in proxies.iter().zip(irs) {
        let binary = &proxy.binary;
        let main = templates::BINARY.render(proxy)?;
        files.push(File::plain(format!("src/bin/{binary}.rs"), main));
        files.push(File::plain(format!("ir/{binary}.json"), ir.to_json()?));
    }

    let project = json!({
        "protocol": irs.first().map(|ir| &ir.protocol),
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

fn runtime_crate(member: &Crate, runtime: &Runtime) -> Result<Vec<File>, GenerateError> {
    let name = member.name;
    let in_place = |file: &File| File {
        path: format!("runtime/{name}/src/{}", file.path),
        ..file.clone()
    };
    let mut files: Vec<File> = member.sources.iter().map(in_place).collect();
    let manifest = templates::RUNTIME_MANIFEST.render(&json!({
        "name": name,
        "version": version_of(&files),
        "license": LICENSE,
        "tables": build_tables(member.manifest, runtime)?.trim_end(),
    }))?;
    files.push(File::plain(format!("runtime/{name}/Cargo.toml"), manifest));
    Ok(files)
}

/// The tables of a manifest that a build needs, with the other runtime crates found beside it.
fn build_tables(manifest: &str, runtime: &Runtime) -> Result<String, GenerateError> {
    let mut tables: Table = manifest.parse()?;
    tables.retain(|name, _| matches!(name, "dependencies" | "features" | "target"));
    for Crate { name, .. } in &runtime.crates {
        let dependency = (tables.get_mut("dependencies")).and_then(|all| all.get_mut(name));
        if let Some(Value::Table(dependency)) = dependency {
            dependency.retain(|key, _| !matches!(key, "workspace" | "version"));
            dependency.insert("path".to_owned(), format!("../{name}").into());
        }
    }
    Ok(toml::to_string(&tables)?)
}

/// A version that changes with the files.
///
/// Projects that share a target folder are told apart by name, version and file times alone. With
/// equal versions, Cargo would take a newer build of another protocol for a fresh build of this one.
fn version_of(files: &[File]) -> String {
    let mut digest = blake3::Hasher::new();
    for file in files {
        digest.update(file.path.as_bytes());
        digest.update(blake3::hash(&file.content).as_bytes());
    }
    format!(
        "{}+{:.12}",
        env!("CARGO_PKG_VERSION"),
        digest.finalize().to_hex()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packaged_manifest_gives_the_same_tables_as_the_original() {
        let original = r#"
            package = { name = "b", version.workspace = true }
            lints.workspace = true
            dependencies = { a.workspace = true, h2 = { version = "0.4" } }
            dev-dependencies.tempfile = "3"
        "#;
        let packaged = r#"
            package = { name = "b", version = "0.1.0" }
            test = [{ name = "all", path = "tests/all/main.rs" }]
            dependencies = { a.version = "0.1.0", h2.version = "0.4" }
        "#;
        let runtime = Runtime {
            crates: vec![Crate {
                name: "a",
                manifest: "",
                sources: Vec::new(),
            }],
            lock_file: "",
        };
        let expected =
            "[dependencies.a]\npath = \"../a\"\n\n[dependencies.h2]\nversion = \"0.4\"\n";
        for manifest in [original, packaged] {
            assert_eq!(
                build_tables(manifest, &runtime).ok().as_deref(),
                Some(expected)
            );
        }
    }
}
