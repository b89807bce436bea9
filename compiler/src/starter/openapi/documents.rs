//! Reads an OpenAPI file and those that it refers to, and follows `$ref`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

use crate::source::SourceLoader;

const MAX_FILES: usize = 10_000;
const MAX_FILE_BYTES: usize = 64 << 20;
/// A longer chain of `$ref` is taken for a circle.
const MAX_HOPS: usize = 32;

pub struct Documents {
    pub root: Json,
    /// By path. In all documents, a `$ref` has been rewritten to start with such a path, or with
    /// none for the root.
    others: BTreeMap<String, Json>,
    /// The files that could not be read.
    pub notes: Vec<String>,
}

pub fn is_document(path: &Path) -> bool {
    ["json", "yaml", "yml"]
        .iter()
        .any(|it| has_extension(path, it))
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case(wanted))
}

impl Documents {
    pub fn load(path: &Path, loader: &dyn SourceLoader) -> Result<Documents, String> {
        let root_path = without_dots(path);
        let mut wanted = Vec::new();
        let mut root = parse(path, loader)?;
        anchor(&mut root, &root_path, &root_path, &mut wanted);
        let (mut others, mut notes) = (BTreeMap::new(), Vec::new());
        while let Some(name) = wanted.pop() {
            if others.contains_key(&name) {
                continue;
            }
            if others.len() >= MAX_FILES {
                return Err(format!("it refers to more than {MAX_FILES} files"));
            }
            let path = Path::new(&name);
            let parsed = match is_document(path) && !name.contains("://") {
                true => parse(path, loader),
                false => Err("only JSON and YAML files on disk are read".into()),
            };
            let mut document = parsed.unwrap_or_else(|cause| {
                notes.push(format!("What `{name}` describes is left out: {cause}."));
                Json::Null
            });
            anchor(&mut document, path, &root_path, &mut wanted);
            others.insert(name, document);
        }
        Ok(Documents {
            root,
            others,
            notes,
        })
    }

    /// What a `$ref` points to, if `node` has one and that exists.
    pub fn target(&self, node: &Json) -> Option<&Json> {
        let (file, pointer) = node["$ref"].as_str()?.rsplit_once('#')?;
        let document = if file.is_empty() {
            &self.root
        } else {
            self.others.get(file)?
        };
        document.pointer(&percent_decode_str(pointer).decode_utf8_lossy())
    }

    /// The end of a chain of `$ref`.
    pub fn resolve<'a>(&'a self, node: &'a Json) -> &'a Json {
        let chain = std::iter::successors(Some(node), |node| self.target(node));
        chain.take(MAX_HOPS).last().unwrap_or(node)
    }
}

fn parse(path: &Path, loader: &dyn SourceLoader) -> Result<Json, String> {
    let bytes = loader.read(path).map_err(|cause| cause.to_string())?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20));
    }
    let text = str::from_utf8(&bytes).map_err(|_| "it is not UTF-8: save it again as that")?;
    let text = text.trim_start_matches('\u{feff}');
    if has_extension(path, "json") {
        return serde_json::from_str(text).map_err(|cause| format!("it is not JSON: {cause}"));
    }
    let options = serde_saphyr::options! {
        // A property may well be called `on` or `y`.
        strict_booleans: true,
        with_snippet: false,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_FILE_BYTES / 8,
            max_events: MAX_FILE_BYTES / 4,
            enforce_alias_anchor_ratio: false,
        },
    };
    let parsed = serde_saphyr::from_str_with_options(text, options);
    parsed.map_err(|cause| format!("it is not YAML: {cause}"))
}

/// Makes each `$ref` independent of the `file` that it stands in, and lists the files that they name.
fn anchor(node: &mut Json, file: &Path, root: &Path, wanted: &mut Vec<String>) {
    if let Some(Json::String(reference)) = node.get_mut("$ref") {
        let (relative, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let path = match relative {
            "" => file.to_owned(),
            url if url.contains("://") => url.into(),
            _ => {
                let relative = percent_decode_str(relative).decode_utf8_lossy();
                without_dots(&file.with_file_name("").join(&*relative))
            }
        };
        let name = if path == root {
            "".into()
        } else {
            path.to_string_lossy()
        };
        *reference = format!("{name}#{pointer}");
        if path != root && path != file {
            wanted.push(name.into());
        }
    }
    let inner = |item| anchor(item, file, root, wanted);
    match node {
        Json::Object(members) => members.values_mut().for_each(inner),
        Json::Array(items) => items.iter_mut().for_each(inner),
        _ => {}
    }
}

/// One spelling for each file, so that files which refer to each other are read once.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}
