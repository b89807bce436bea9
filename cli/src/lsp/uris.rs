//! Between a client's URIs and paths.

use std::fs;
use std::path::{Path, PathBuf};

use lsp_types::Uri;
use serde_json::Value;
use url::Url;

/// A document that is no file, such as `untitled:1`, has its URI for a path.
pub fn path(uri: &Uri) -> PathBuf {
    let url = Url::parse(uri.as_str())
        .ok()
        .filter(|url| url.scheme() == "file");
    let path = url.and_then(|url| url.to_file_path().ok());
    path.map_or_else(|| uri.as_str().into(), |path| real_path(&path))
}

pub fn uri(path: &Path) -> Option<Uri> {
    strict(Url::from_file_path(path).ok()?.as_str())
        .parse()
        .ok()
}

/// One spelling for a file, however its folder is reached. It need not exist. A link to a file
/// stays as it is, since its imports are looked for beside the link.
pub fn real_path(path: &Path) -> PathBuf {
    let real = match path.is_dir() {
        true => fs::canonicalize(path).ok(),
        false => {
            (path.parent().zip(path.file_name())).map(|(folder, name)| real_path(folder).join(name))
        }
    };
    real.unwrap_or_else(|| path.to_owned())
}

/// Browsers' URLs leave these characters as they are, and so do some editors. [`Uri`] refuses them.
fn strict(url: &str) -> String {
    let escape = |c: char| match "[]^|".contains(c) {
        true => format!("%{:02X}", u32::from(c)),
        false => c.into(),
    };
    url.chars().map(escape).collect()
}

/// Applies [`strict`] to each URI in a message's parameters.
pub fn make_strict(parameters: &mut Value) {
    match parameters {
        Value::Array(items) => items.iter_mut().for_each(make_strict),
        Value::Object(members) => {
            for (key, value) in members {
                match (key.as_str(), value) {
                    ("uri" | "rootUri", Value::String(url)) => *url = strict(url),
                    (_, other) => make_strict(other),
                }
            }
        }
        _ => {}
    }
}
