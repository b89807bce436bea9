//! A file as tokens and comments, each marked with what the syntax tree says about it.

use std::collections::{BTreeMap, HashSet};

use crate::source::Span;
use crate::syntax::tree::{Block, Extension, File, ItemKind, StatementKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Comment,
    /// A comment that runs to the end of its line.
    LineComment,
    /// The braces around statements, unlike those of records, maps and mappings.
    BlockStart,
    BlockEnd,
}

#[derive(Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    pub span: Span,
    pub kind: Kind,
    /// The white space before it.
    pub gap: &'a str,
    /// It is the first token of a top-level item or of a statement.
    pub starts_statement: bool,
    /// It is a label or a protocol's name, which its brackets follow with no blank.
    pub is_callable: bool,
    /// It follows the keyword of a message's clause or a field's refinement.
    pub in_clause: bool,
}

impl Token<'_> {
    pub fn is_comment(&self) -> bool {
        matches!(self.kind, Kind::Comment | Kind::LineComment)
    }

    /// Comments may differ in their indentation.
    pub fn is_same(&self, other: &Token) -> bool {
        match self.is_comment() {
            true => self
                .text
                .split_whitespace()
                .eq(other.text.split_whitespace()),
            false => self.text == other.text,
        }
    }
}

pub fn of<'a>(file: &File, text: &'a str) -> Vec<Token<'a>> {
    let marks = Marks::of(file);
    let code = file.tokens.iter().map(|&span| (span, false));
    let mut pieces: Vec<_> = code
        .chain(file.comments.iter().map(|&span| (span, true)))
        .collect();
    pieces.sort();

    let mut tokens = Vec::new();
    let mut end = 0;
    for (mut span, is_comment) in pieces {
        if span.start < end {
            continue;
        }
        // Text that a plugin read without the `token` parser stays glued to what follows it.
        let rest = text[end as usize..span.start as usize].trim_start();
        span.start -= rest.len() as u32;
        let written = text[span.range()].trim_end();
        tokens.push(Token {
            text: written,
            span,
            kind: match written {
                _ if is_comment && (written.starts_with("//") || written.starts_with("(*)")) => {
                    Kind::LineComment
                }
                _ if is_comment => Kind::Comment,
                _ if marks.blocks.contains(&span.start) => Kind::BlockStart,
                _ => Kind::Plain,
            },
            gap: &text[end as usize..span.start as usize],
            starts_statement: marks.statements.contains(&span.start),
            is_callable: marks.callables.contains(&span.end),
            in_clause: (marks.clauses.range(..span.start).next_back())
                .is_some_and(|(_, &end)| span.end <= end),
        });
        end = span.end;
    }
    match_braces(&mut tokens);
    tokens
}

/// Braces that hold a `;` or a block are a block too, as in a `wire`.
fn match_braces(tokens: &mut [Token]) {
    let mut open: Vec<usize> = Vec::new();
    for index in 0..tokens.len() {
        let ends_statement = match tokens[index].text {
            "{" => {
                open.push(index);
                false
            }
            "}" => open
                .pop()
                .is_some_and(|start| tokens[start].kind == Kind::BlockStart),
            text => text == ";",
        };
        if ends_statement {
            if tokens[index].text == "}" {
                tokens[index].kind = Kind::BlockEnd;
            }
            if let Some(&around) = open.last() {
                tokens[around].kind = Kind::BlockStart;
            }
        }
    }
}

/// Offsets in the file.
#[derive(Default)]
struct Marks {
    statements: HashSet<u32>,
    blocks: HashSet<u32>,
    /// Where each ends.
    callables: HashSet<u32>,
    /// The end of each, by its start.
    clauses: BTreeMap<u32, u32>,
}

impl Marks {
    fn of(file: &File) -> Marks {
        let mut marks = Marks::default();
        for item in &file.items {
            marks.statements.insert(item.span.start);
            if let Some(protocol) = item.protocol() {
                let name = protocol.at.as_ref().unwrap_or(&protocol.name);
                marks.callables.insert(name.span.end);
                marks.block(&protocol.body);
            }
            if let ItemKind::Component(component) = &item.kind {
                let inserts = component.inserts.iter().map(|insert| &insert.message);
                for message in inserts.chain(&component.maps) {
                    marks.callables.insert(message.selector.label.span.end);
                    let values = message.fields.iter();
                    (marks.clauses).extend(values.map(|(name, it)| (name.span.start, it.span.end)));
                }
            }
        }
        marks
    }

    fn block(&mut self, block: &Block) {
        self.blocks.insert(block.span.start);
        for statement in &block.statements {
            self.statements.insert(statement.span.start);
            match &statement.kind {
                StatementKind::Message(message) => {
                    self.callables.insert(message.signature.label.span().end);
                    let fields = message.signature.fields.iter().flatten();
                    let refinements = fields.filter_map(|field| field.refinement.as_ref());
                    let extent = |clause: &Extension| (clause.span.start, clause.span.end);
                    self.clauses
                        .extend(refinements.chain(&message.clauses).map(extent));
                }
                StatementKind::Do { protocol, .. } => {
                    self.callables.insert(protocol.span().end);
                }
                StatementKind::Rec { body, .. } => self.block(body),
                StatementKind::Choice {
                    branches: blocks, ..
                }
                | StatementKind::Region { blocks, .. } => {
                    blocks.iter().for_each(|block| self.block(block));
                }
                _ => {}
            }
        }
    }
}
