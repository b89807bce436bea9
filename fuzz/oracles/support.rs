//! The repository's files, and the plumbing that several oracles need.

use std::path::{Path, PathBuf};
use std::{fs, io, iter};

use fastrand::Rng;
use http::request;
use sessc_compiler::source::SourceLoader;
use sessc_compiler::{Checked, Compiler};
use sessc_ir::Ir;

pub const LIMIT: usize = 4 << 20;
pub const MAIN: &str = "main.scr";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// The repository's files that have this extension, in order.
pub fn files(extension: &str) -> Vec<PathBuf> {
    let mut folders = Vec::from(["docs", "protocols", "tests"].map(|it| repository().join(it)));
    let mut found = Vec::new();
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == extension) {
                found.push(path);
            }
        }
    }
    found.sort();
    found
}

/// An input that has two parts has a zero byte between them.
pub fn halves(input: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = input.splitn(2, |byte| *byte == 0);
    (parts.next().unwrap(), parts.next().unwrap_or_default())
}

/// `bytes` in chunks of random lengths, from 1 to `most`.
pub fn chunks(mut bytes: &[u8], most: usize) -> impl Iterator<Item = &[u8]> {
    let mut rng = Rng::with_seed(bytes.len() as u64);
    iter::from_fn(move || {
        let length = rng.usize(1..=most).min(bytes.len());
        bytes.split_off(..length).filter(|chunk| !chunk.is_empty())
    })
}

/// A protocol, and the text of whichever schema it names.
pub struct Sources<'a> {
    pub protocol: &'a [u8],
    pub schema: &'a [u8],
}

impl SourceLoader for Sources<'_> {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let quoted = format!("\"{}\"", path.display());
        if path == Path::new(MAIN) {
            Ok(self.protocol.into())
        } else if String::from_utf8_lossy(self.protocol).contains(&quoted) {
            Ok(self.schema.into())
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    }
}

impl Sources<'_> {
    pub fn check(&self) -> Checked {
        Compiler::new().check(Path::new(MAIN), None, self).unwrap()
    }
}

/// The IR of each role, and then of each component, if the file has no errors.
pub fn lower(checked: &Checked) -> Vec<Ir> {
    if checked.has_errors() {
        return Vec::new();
    }
    let roles = (checked.protocols.iter())
        .flat_map(|protocol| protocol.roles().map(|(role, _)| checked.ir(protocol, role)));
    let components = checked.components.iter().map(|it| checked.component_ir(it));
    roles.chain(components).flatten().collect()
}

pub fn compile(protocol: &str, schema: &str) -> Vec<Ir> {
    let (protocol, schema) = (protocol.as_bytes(), schema.as_bytes());
    let checked = Sources { protocol, schema }.check();
    assert!(!checked.has_errors(), "{:#?}", checked.diagnostics);
    lower(&checked)
}

pub fn request_head(method: &str, target: &str, content_type: &str) -> request::Parts {
    let request = http::Request::builder().method(method).uri(target);
    let request = request.header("content-type", content_type).body(());
    request.unwrap_or_default().into_parts().0
}

pub fn grpc_frame(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}
