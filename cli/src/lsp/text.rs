//! Between the compiler's offsets, in bytes after any byte-order mark, and the protocol's
//! positions, in lines and UTF-16 units.

use lsp_types::{Position, Range};

pub struct Text {
    pub whole: String,
    /// The bytes of a byte-order mark. Most editors hide it, and one that sends it counts it.
    mark: usize,
    line_starts: Vec<usize>,
}

impl Text {
    pub fn new(whole: String) -> Text {
        let ends = whole.match_indices(['\n', '\r']);
        let ends = ends.filter(|(at, _)| !whole[*at..].starts_with("\r\n"));
        Text {
            line_starts: [0].into_iter().chain(ends.map(|(at, _)| at + 1)).collect(),
            mark: whole.len() - without_mark(&whole).len(),
            whole,
        }
    }

    /// A position past the end of its line means that end.
    fn index(&self, position: Position) -> usize {
        let Some(&start) = self.line_starts.get(position.line as usize) else {
            return self.whole.len();
        };
        let line = self.whole[start..]
            .split(['\n', '\r'])
            .next()
            .unwrap_or_default();
        let mut units = 0;
        let found = line.char_indices().find(|(_, c)| {
            units += c.len_utf16();
            units > position.character as usize
        });
        start + found.map_or(line.len(), |(at, _)| at)
    }

    pub fn offset(&self, position: Position) -> usize {
        self.index(position).saturating_sub(self.mark)
    }

    fn position(&self, offset: usize) -> Position {
        let index = self.whole.floor_char_boundary(offset + self.mark);
        let line = self.line_starts.partition_point(|start| *start <= index) - 1;
        let before = self.whole[self.line_starts[line]..index].trim_end_matches('\r');
        Position::new(line as u32, before.encode_utf16().count() as u32)
    }

    pub fn range(&self, start: usize, end: usize) -> Range {
        Range::new(self.position(start), self.position(end))
    }

    pub fn replaced(&self, range: Range, new: &str) -> Text {
        let (start, end) = (self.index(range.start), self.index(range.end));
        Text::new([&self.whole[..start], new, &self.whole[end.max(start)..]].concat())
    }
}

pub fn without_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
