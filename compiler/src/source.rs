//! Source files, positions in them, and the one door through which the compiler reads.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

/// Reads files for the compiler, which does no other I/O.
pub trait SourceLoader {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
}

/// Files held in memory, by path.
#[derive(Clone, Debug, Default)]
pub struct MemoryLoader(BTreeMap<PathBuf, Vec<u8>>);

impl MemoryLoader {
    pub fn with(mut self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> Self {
        self.0.insert(path.into(), contents.into());
        self
    }
}

impl SourceLoader for MemoryLoader {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let found = self.0.get(path).cloned();
        found.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId(pub u32);

/// A range of bytes in a [`SourceFile::text`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span {
            end: last.end,
            ..self
        }
    }

    /// Whether `inner` lies within it. An empty span does at either end.
    pub fn contains(self, inner: Span) -> bool {
        self.file == inner.file && self.start <= inner.start && inner.end <= self.end
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A place as people count it: from 1, and columns in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    /// The file's text, without a byte-order mark, and with a line feed for each lone carriage return.
    pub text: String,
    line_starts: Vec<u32>,
}

impl SourceFile {
    pub fn line(&self, offset: u32) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }

    /// Where a line begins, or the end of the text if there is no such line.
    pub fn line_start(&self, line: usize) -> usize {
        let start = self.line_starts.get(line.saturating_sub(1));
        start.map_or(self.text.len(), |start| *start as usize)
    }

    pub fn position(&self, offset: u32) -> Position {
        let line = self.line(offset);
        let before = self.text.get(self.line_start(line)..offset as usize);
        let column = before.map_or(0, |text| text.chars().count()) + 1;
        Position { line, column }
    }
}

/// Every file that one compilation has read.
#[derive(Clone, Debug, Default)]
pub struct SourceMap {
    files: Vec<SourceFile>,
}

impl SourceMap {
    pub fn add(&mut self, path: impl Into<PathBuf>, text: &str) -> FileId {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let parts = text.split("\r\n").map(|part| part.replace('\r', "\n"));
        let text = Vec::from_iter(parts).join("\r\n");
        let breaks = text.match_indices('\n').map(|(at, _)| at as u32 + 1);
        self.files.push(SourceFile {
            path: path.into(),
            line_starts: [0].into_iter().chain(breaks).collect(),
            text,
        });
        FileId(self.files.len() as u32 - 1)
    }

    pub fn file(&self, id: FileId) -> &SourceFile {
        &self.files[id.0 as usize]
    }

    pub fn text(&self, span: Span) -> &str {
        self.file(span.file).text.get(span.range()).unwrap_or("")
    }

    /// The text of a span, with each run of white space as one blank.
    pub fn one_line(&self, span: Span) -> String {
        let words: Vec<&str> = self.text(span).split_whitespace().collect();
        words.join(" ")
    }

    /// As `travel.scr:15`. It leaves out the folder, so that output is the same anywhere.
    pub fn location(&self, span: Span) -> String {
        let file = self.file(span.file);
        let name = file.path.file_name().unwrap_or_default();
        format!("{}:{}", name.to_string_lossy(), file.line(span.start))
    }

    /// A check written at `span`, as the IR records it.
    pub fn clause(&self, span: Span) -> sessc_ir::monitor::Clause {
        sessc_ir::monitor::Clause {
            source: self.location(span),
            text: self.one_line(span),
        }
    }
}
