//! What a generated Cargo project needs from outside the compiler: the runtime's sources, and Cargo.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use include_dir::Dir;
use serde_json::Value;
use sessc_compiler::generate::{Crate, File, FileKind, Runtime};

use crate::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Debug,
    Release,
}

/// The runtime that this program was built with.
pub fn runtime() -> Runtime<'static> {
    let member = |name, manifest, sources| Crate {
        name,
        manifest,
        sources: files_under(sources),
    };
    Runtime {
        crates: vec![
            member("sessc-ir", sessc_ir::MANIFEST, &sessc_ir::SOURCES),
            member(
                "sessc-proxy-runtime",
                sessc_proxy_runtime::MANIFEST,
                &sessc_proxy_runtime::SOURCES,
            ),
        ],
        lock_file: include_str!(concat!(env!("OUT_DIR"), "/Cargo.lock")),
    }
}

/// What a generated adapter crate is built on.
pub fn adapter_runtime() -> Runtime<'static> {
    let mut runtime = runtime();
    runtime.crates.push(Crate {
        name: "sessc-adapter",
        manifest: sessc_adapter::MANIFEST,
        sources: files_under(&sessc_adapter::SOURCES),
    });
    runtime
}

fn files_under(folder: &Dir) -> Vec<File> {
    let own =
        (folder.files()).map(|file| File::plain(file.path().to_string_lossy(), file.contents()));
    own.chain(folder.dirs().flat_map(files_under)).collect()
}

/// Builds the project in `folder`, with Cargo's progress on standard error, and gives its binaries.
pub fn build(folder: &Path, profile: Profile) -> Result<Vec<File>, Failure> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--message-format=json-render-diagnostics"]);
    cargo.arg("--manifest-path").arg(folder.join("Cargo.toml"));
    if profile == Profile::Release {
        cargo.arg("--release");
    }
    let output = cargo.stderr(Stdio::inherit()).output().map_err(|cause| {
        Failure::Usage(format!(
            "cannot run cargo: {cause}. `--build` needs a Rust toolchain, and `sessc run` does not"
        ))
    })?;
    if !output.status.success() {
        let folder = folder.display();
        return Err(Failure::Usage(format!("cargo could not build {folder}")));
    }

    // Cargo says where it put them, whatever its target folder and platform are.
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    (messages.map_while(Result::ok))
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .map(|path| read_binary(&path))
        .collect()
}

fn read_binary(path: &Path) -> Result<File, Failure> {
    Ok(File {
        path: path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        content: fs::read(path).map_err(Failure::io("read", path))?,
        kind: FileKind::Executable,
    })
}
