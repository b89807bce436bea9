//! The folders of the adapter targets: a `target.toml`, templates, and files to copy as they are.

use include_dir::{Dir, DirEntry, include_dir};

use crate::{Template, escape};

static TARGETS: Dir = include_dir!("$CARGO_MANIFEST_DIR/adapters");

/// The files of a built-in target, with paths relative to its folder.
pub fn files(target: &str) -> Vec<(String, Vec<u8>)> {
    let mut found = Vec::new();
    let mut folders: Vec<&Dir> = TARGETS.get_dir(target).into_iter().collect();
    while let Some(folder) = folders.pop() {
        for entry in folder.entries() {
            match entry {
                DirEntry::Dir(inner) => folders.push(inner),
                DirEntry::File(file) => {
                    let parts = file.path().iter().skip(1);
                    let parts: Vec<_> = parts.map(|part| part.to_string_lossy()).collect();
                    found.push((parts.join("/"), file.contents().to_vec()));
                }
            }
        }
    }
    found
}

/// The template of the file `path`, whose ending picks the escaping.
pub fn template<'a>(path: &str, text: &'a str) -> Template<'a> {
    let escape = match path.rsplit_once('.') {
        Some((_, "md")) => escape::markdown,
        Some((_, "rs")) => escape::rust_string,
        _ => escape::quoted_or_commented,
    };
    Template { text, escape }
}
