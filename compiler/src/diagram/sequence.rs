//! A global protocol as a sequence diagram: a column for each role, and time running down.

use std::collections::HashMap;

use super::canvas::{Canvas, LINE_HEIGHT, text_width, widest};
use super::{DiagramError, wrap};
use crate::source::{SourceMap, Span};
use crate::syntax::tree::{Block, Message, MessageKind, Name, Protocol, Statement, StatementKind};

const TEXT_COLUMNS: usize = 52;
/// How far a frame lies inside the one around it.
const INSET: f64 = 10.0;
const HEADING_HEIGHT: f64 = 28.0;

/// `protocol` is from one of the files in `sources`.
pub fn sequence_svg(protocol: &Protocol, sources: &SourceMap) -> Result<String, DiagramError> {
    let numbered = protocol.roles.iter().enumerate();
    let mut reader = Reader {
        sources,
        columns: numbered
            .map(|(column, role)| (role.text.as_str(), column))
            .collect(),
        rows: Vec::new(),
    };
    reader.block(&protocol.body);
    let canvas = Sheet::new(&protocol.roles, &reader.rows).draw(&protocol.roles, &reader.rows);
    Ok(canvas.svg(&format!("The protocol {}", protocol.name))?)
}

enum Row {
    Arrow {
        from: usize,
        to: usize,
        signature: Vec<String>,
        clauses: Vec<String>,
    },
    /// A statement that is shown as it was written.
    Note(Vec<String>),
    /// The top of a frame.
    Open(String),
    /// Between two blocks of a frame.
    Divide(String),
    Close,
}

struct Reader<'a> {
    sources: &'a SourceMap,
    columns: HashMap<&'a str, usize>,
    rows: Vec<Row>,
}

impl Reader<'_> {
    fn block(&mut self, block: &Block) {
        for statement in &block.statements {
            match &statement.kind {
                StatementKind::Message(message) => self.message(message),
                StatementKind::Choice { branches, .. } => self.frame(statement, branches),
                StatementKind::Rec { body, .. } => {
                    self.frame(statement, std::slice::from_ref(body))
                }
                StatementKind::Region { blocks, .. } => self.frame(statement, blocks),
                _ => {
                    let text = self.sources.one_line(statement.span);
                    self.rows
                        .push(Row::Note(wrap(text.trim_end_matches(';'), TEXT_COLUMNS)));
                }
            }
        }
    }

    /// Each block is headed by the words before it: `choice at A`, then `or`.
    fn frame(&mut self, statement: &Statement, blocks: &[Block]) {
        let mut start = statement.span.start;
        for (index, block) in blocks.iter().enumerate() {
            let end = block.span.start;
            let heading = self.sources.one_line(Span {
                start,
                end,
                ..block.span
            });
            self.rows.push(if index == 0 {
                Row::Open(heading)
            } else {
                Row::Divide(heading)
            });
            self.block(block);
            start = block.span.end;
        }
        self.rows.push(Row::Close);
    }

    fn message(&mut self, message: &Message) {
        let written = self.sources.one_line(message.signature.span);
        let signature = match message.kind {
            MessageKind::Plain => written,
            MessageKind::Connect => format!("connect {written}"),
            MessageKind::Wrap => "wrap".to_owned(),
        };
        let clauses = message
            .clauses
            .iter()
            .map(|clause| self.sources.one_line(clause.span));
        let clauses: Vec<String> = clauses.flat_map(|text| wrap(&text, TEXT_COLUMNS)).collect();
        let column = |role: &Name| self.columns.get(role.text.as_str()).copied();
        let arrow = |to| {
            Some(Row::Arrow {
                from: column(&message.from)?,
                to: column(to)?,
                signature: wrap(&signature, TEXT_COLUMNS),
                clauses: clauses.clone(),
            })
        };
        self.rows.extend(message.to.iter().filter_map(arrow));
    }
}

struct Sheet {
    canvas: Canvas,
    /// Where each role's line runs.
    columns: Vec<f64>,
    /// The sides of the innermost open frame, or of the sheet.
    left: f64,
    right: f64,
    /// The top of each open frame.
    frames: Vec<f64>,
    y: f64,
}

impl Sheet {
    /// An arrow's text stands in the gap beside its sender, which is widened to fit it.
    fn new(roles: &[Name], rows: &[Row]) -> Sheet {
        let room = |role: &Name| text_width(&role.text) / 2.0 + 40.0;
        let mut gaps: Vec<f64> = roles
            .windows(2)
            .map(|two| room(&two[0]) + room(&two[1]))
            .collect();
        let (mut depth, mut deepest, mut least_width) = (0_u32, 0, 0.0_f64);
        for row in rows {
            match row {
                Row::Arrow {
                    from,
                    to,
                    signature,
                    clauses,
                } => {
                    if let Some(gap) = gaps.get_mut(gap_beside(*from, *to)) {
                        *gap = gap.max(widest(signature.iter().chain(clauses)) + 32.0);
                    }
                }
                Row::Note(lines) => least_width = least_width.max(widest(lines)),
                Row::Open(heading) | Row::Divide(heading) => {
                    least_width = least_width.max(text_width(heading));
                    depth += u32::from(matches!(row, Row::Open(_)));
                    deepest = deepest.max(depth);
                }
                Row::Close => depth -= 1,
            }
        }
        let mut columns = vec![0.0];
        for gap in &gaps {
            columns.push(columns[columns.len() - 1] + gap);
        }
        let margin = f64::from(deepest) * INSET + 20.0;
        Sheet {
            canvas: Canvas::default(),
            columns,
            left: -margin,
            right: gaps.iter().sum::<f64>().max(least_width) + margin,
            frames: Vec::new(),
            y: HEADING_HEIGHT,
        }
    }

    fn draw(mut self, roles: &[Name], rows: &[Row]) -> Canvas {
        rows.iter().for_each(|row| self.row(row));
        for (role, &x) in roles.iter().zip(&self.columns) {
            self.canvas.line("lifeline", &[(x, 0.0), (x, self.y + 4.0)]);
            let size = (text_width(&role.text) + 24.0, HEADING_HEIGHT);
            self.canvas.rectangle("state", (x, 0.0), size, 4.0);
            self.canvas.text("plain bold", (x, 0.0), &role.text);
        }
        self.canvas
    }

    fn row(&mut self, row: &Row) {
        match row {
            Row::Arrow {
                from,
                to,
                signature,
                clauses,
            } => {
                let gap = self.columns.iter().skip(gap_beside(*from, *to)).take(2);
                let middle = gap.sum::<f64>() / 2.0;
                self.lines("plain", middle, signature);
                self.y += 3.0;
                let ends = [from, to].map(|&column| (self.columns[column], self.y));
                self.canvas.line("line head", &ends);
                self.y += 3.0;
                self.lines("clause", middle, clauses);
            }
            Row::Note(lines) => {
                let middle = (self.left + self.right) / 2.0;
                let size = (widest(lines) + 16.0, lines.len() as f64 * LINE_HEIGHT + 6.0);
                self.canvas
                    .rectangle("silent", (middle, self.y + size.1 / 2.0), size, 4.0);
                self.y += 3.0;
                self.lines("plain", middle, lines);
                self.y += 3.0;
            }
            Row::Open(heading) => {
                self.frames.push(self.y);
                (self.left, self.right) = (self.left + INSET, self.right - INSET);
                self.heading(heading);
            }
            Row::Divide(heading) => {
                self.canvas
                    .line("frame dashed", &[(self.left, self.y), (self.right, self.y)]);
                self.heading(heading);
            }
            Row::Close => {
                let (left, right, bottom) = (self.left, self.right, self.y);
                let top = self.frames.pop().unwrap_or(bottom);
                let corners = [
                    (left, top),
                    (right, top),
                    (right, bottom),
                    (left, bottom),
                    (left, top),
                ];
                self.canvas.line("frame", &corners);
                (self.left, self.right) = (left - INSET, right + INSET);
            }
        }
        self.y += 10.0;
    }

    fn lines(&mut self, class: &'static str, x: f64, lines: &[String]) {
        for line in lines {
            self.canvas
                .text(class, (x, self.y + LINE_HEIGHT / 2.0), line);
            self.y += LINE_HEIGHT;
        }
    }

    fn heading(&mut self, text: &str) {
        let size = (text_width(text) + 14.0, LINE_HEIGHT + 4.0);
        let centre = (self.left + size.0 / 2.0, self.y + size.1 / 2.0);
        self.canvas.rectangle("tab", centre, size, 0.0);
        self.canvas.text("plain bold", centre, text);
        self.y += size.1 - 4.0;
    }
}

/// The gap that an arrow crosses first. Gap `n` lies to the right of column `n`.
fn gap_beside(from: usize, to: usize) -> usize {
    if to < from { from - 1 } else { from }
}
