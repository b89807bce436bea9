//! Finds a statement in a protocol, and writes statements out as one role would see them.

use crate::source::{SourceMap, Span};
use crate::syntax::tree::{Block, File, Message, Name, Protocol, Statement, StatementKind};

pub(super) const INDENT: &str = "  ";

/// A statement, with what is around it.
pub(super) struct Spot<'t> {
    pub protocol: &'t Protocol,
    /// The statements that hold it, outermost first.
    pub around: Vec<&'t Statement>,
    /// It, and those after it in its block.
    pub onward: &'t [Statement],
    pub is_first: bool,
}

impl<'t> Spot<'t> {
    /// The statement that starts where `span` does.
    pub fn at(files: &'t [File], span: Span) -> Option<Spot<'t>> {
        let items = &files.get(span.file.0 as usize)?.items;
        let protocol = items
            .iter()
            .find(|item| item.span.contains(span))?
            .protocol()?;
        let (mut block, mut around) = (&protocol.body, Vec::new());
        loop {
            let index = block
                .statements
                .iter()
                .position(|it| it.span.contains(span))?;
            let statement = &block.statements[index];
            if statement.span.start == span.start {
                return Some(Spot {
                    protocol,
                    around,
                    onward: &block.statements[index..],
                    is_first: index == 0,
                });
            }
            around.push(statement);
            block = statement
                .blocks()
                .iter()
                .find(|it| it.span.contains(span))?;
        }
    }

    pub fn statement(&self) -> &'t Statement {
        &self.onward[0]
    }

    /// The names of the loops around it, innermost first.
    pub fn loops(&self) -> impl Iterator<Item = &'t Name> {
        self.around.iter().rev().filter_map(|it| loop_name(it))
    }
}

pub(super) fn loop_name(statement: &Statement) -> Option<&Name> {
    match &statement.kind {
        StatementKind::Rec { label, .. } => Some(label),
        _ => None,
    }
}

pub(super) fn message_of(statement: &Statement) -> Option<&Message> {
    match &statement.kind {
        StatementKind::Message(message) => Some(message),
        _ => None,
    }
}

/// Writes what one role does in statements of any protocol, as lines of its local protocol.
pub(super) struct View<'a> {
    pub sources: &'a SourceMap,
    pub role: &'a str,
    /// What a `continue` goes to, if its loop is not among the statements.
    pub outer_loop: Option<&'a str>,
}

impl View<'_> {
    /// Nothing, if the role is at neither end.
    pub fn message(&self, message: &Message) -> Option<String> {
        let signature = &message.signature;
        let label = self.sources.one_line(signature.span);
        if message.from.text == self.role {
            let receivers = Vec::from_iter(message.to.iter().map(|it| it.text.as_str()));
            return Some(format!("{label} to {};", receivers.join(", ")));
        }
        let receives = message.to.iter().any(|it| it.text == self.role);
        receives.then(|| format!("{label} from {};", message.from))
    }

    pub fn lines(&self, statements: &[Statement], loops: &[&str]) -> Vec<String> {
        let mut lines = Vec::new();
        for statement in statements {
            match &statement.kind {
                StatementKind::Message(message) => lines.extend(self.message(message)),
                StatementKind::Choice { branches, .. } => {
                    lines.extend(self.choice(branches, loops))
                }
                StatementKind::Rec { label, body, .. } => {
                    let inner = self.lines(&body.statements, &[loops, &[&*label.text]].concat());
                    if self.first_sender(body).is_some() {
                        lines.extend(blocks(&format!("rec {label}"), &[inner]));
                    }
                }
                StatementKind::Continue { label, .. } => {
                    let own = loops.iter().copied().find(|name| *name == label.text);
                    lines.extend(
                        own.or(self.outer_loop)
                            .map(|name| format!("continue {name};")),
                    );
                }
                StatementKind::Do { .. } => lines.push(self.sources.one_line(statement.span)),
                _ => {}
            }
        }
        lines
    }

    fn choice(&self, branches: &[Block], loops: &[&str]) -> Vec<String> {
        let mut senders = Vec::from_iter(branches.iter().filter_map(|it| self.first_sender(it)));
        senders.sort_unstable();
        senders.dedup();
        if senders.is_empty() {
            return Vec::new();
        }
        let bodies = Vec::from_iter(branches.iter().map(|it| self.lines(&it.statements, loops)));
        blocks(&format!("choice at {}", senders.join(", ")), &bodies)
    }

    fn first_sender<'b>(&self, block: &'b Block) -> Option<&'b str> {
        let mut messages = block.all_statements().into_iter().filter_map(message_of);
        Some(&messages.find(|it| self.message(it).is_some())?.from.text)
    }
}

/// `opening { … } or { … }`
pub(super) fn blocks(opening: &str, bodies: &[Vec<String>]) -> Vec<String> {
    let mut lines = Vec::new();
    for body in bodies {
        lines.push(match lines.is_empty() {
            true => format!("{opening} {{").trim_start().to_owned(),
            false => "} or {".to_owned(),
        });
        lines.extend(body.iter().map(|line| format!("{INDENT}{line}")));
    }
    lines.push("}".to_owned());
    lines
}
