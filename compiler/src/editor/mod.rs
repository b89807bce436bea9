//! What an editor asks about text that may be unsaved or broken. It knows no editor's protocol.
//!
//! Nothing is kept between questions: each reads its files again through the loader.

mod completion;
mod fixes;
mod hover;
mod model;
mod problems;
mod references;
mod rename;
mod statements;
mod symbols;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use self::completion::{Completion, Completions};
pub use self::fixes::Fix;
pub use self::problems::{Problem, Report};
pub use self::references::Reference;
pub use self::symbols::Kind;
use crate::Compiler;
use crate::source::{SourceLoader, SourceMap, Span};

/// Offsets count the bytes of a file's text, without any byte-order mark.
#[derive(Clone, Copy)]
pub struct Editor<'a> {
    pub compiler: &'a Compiler,
    pub loader: &'a dyn SourceLoader,
    /// Lists the files that may import those which are asked about.
    pub neighbours: &'a dyn Fn() -> Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub path: PathBuf,
    pub start: usize,
    pub end: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub place: Place,
    pub text: String,
}

impl Place {
    fn of(span: Span, sources: &SourceMap) -> Place {
        let Range { start, end } = span.range();
        let path = sources.file(span.file).path.clone();
        Place { path, start, end }
    }
}

/// The files as they would be after some edits, which are in order and do not overlap.
pub struct Edited<'a> {
    pub loader: &'a dyn SourceLoader,
    pub edits: &'a [Edit],
}

impl SourceLoader for Edited<'_> {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let bytes = self.loader.read(path)?;
        let old = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let mut new = bytes[..bytes.len() - old.len()].to_vec();
        let changed = || io::Error::other("the file has changed");
        let mut done = 0;
        for edit in self.edits.iter().filter(|edit| edit.place.path == path) {
            new.extend(old.get(done..edit.place.start).ok_or_else(changed)?);
            new.extend(edit.text.as_bytes());
            done = edit.place.end;
        }
        new.extend(old.get(done..).ok_or_else(changed)?);
        Ok(new)
    }
}
