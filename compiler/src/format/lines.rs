//! Where lines break, and how far they are indented.

use super::spacing::Spacing;
use super::tokens::{Kind, Token};

const INDENT: &str = "  ";

pub fn lay_out(tokens: &[Token]) -> String {
    let mut page = Page::default();
    let mut spacing = Spacing::default();
    // The first token, at or after the present one, that is not a comment.
    let mut code = 0;
    for (index, token) in tokens.iter().enumerate() {
        while code < index || tokens.get(code).is_some_and(Token::is_comment) {
            code += 1;
        }
        let starts_statement = page.starts_statement(&tokens[code..]);
        if let Some(previous) = index.checked_sub(1).map(|index| &tokens[index]) {
            let has_blank = spacing.has_blank(previous, token);
            match page.line_breaks(previous, token, starts_statement) {
                0 if has_blank => page.text.push(' '),
                0 => {}
                breaks => page.start_line(breaks, token, starts_statement),
            }
        }
        page.write(token);
    }
    if !page.text.is_empty() {
        page.text.push('\n');
    }
    page.text
}

#[derive(Default)]
struct Page<'a> {
    text: String,
    /// The brackets that are open.
    open: Vec<Bracket>,
    /// Of the line being written.
    indent: usize,
    /// The last token that is not a comment.
    last_code: Option<&'a Token<'a>>,
}

struct Bracket {
    is_block: bool,
    /// Of a line inside it.
    indent: usize,
}

impl<'a> Page<'a> {
    /// Whether the first of `rest` does. The end of a block or of the file counts as one.
    fn starts_statement(&self, rest: &[Token]) -> bool {
        let (Some(last), Some(next)) = (self.last_code, rest.first()) else {
            return true;
        };
        let opens_block = rest.iter().skip(1).find(|token| !token.is_comment());
        let opens_block = opens_block.is_some_and(|token| token.kind == Kind::BlockStart);
        next.starts_statement
            || next.kind == Kind::BlockEnd
            || match (last.kind, next.text) {
                (Kind::BlockEnd, "or" | "and") => !opens_block,
                (_, ";" | "@") => false,
                (Kind::BlockStart | Kind::BlockEnd, _) => true,
                _ => last.text == ";",
            }
    }

    fn line_breaks(&self, previous: &Token, token: &Token, starts_statement: bool) -> usize {
        let written = token.gap.matches('\n').count();
        let ends_item = previous.kind == Kind::BlockEnd && self.open.is_empty() && starts_statement;
        match (previous.kind, token.kind) {
            (Kind::BlockStart, Kind::BlockEnd) => 0,
            (_, Kind::BlockEnd) => 1,
            (Kind::LineComment, _) if !starts_statement => 1,
            (Kind::LineComment, _) => written.clamp(1, 2),
            (_, Kind::Comment | Kind::LineComment) if written == 0 => 0,
            (Kind::BlockStart, _) => 1,
            _ if ends_item => 2,
            (Kind::Comment, _) | (_, Kind::Comment | Kind::LineComment) if starts_statement => {
                written.min(2)
            }
            _ if starts_statement => written.clamp(1, 2),
            (Kind::Comment, _) | (_, Kind::Comment | Kind::LineComment) => written.min(1),
            (Kind::BlockEnd, _) | (_, Kind::BlockStart) => 0,
            _ if matches!(token.text, ";" | ",") => 0,
            _ if previous.is_callable && token.text == "(" => 0,
            _ => written.min(1),
        }
    }

    fn start_line(&mut self, breaks: usize, token: &Token, starts_statement: bool) {
        let (inside, in_block) = self
            .open
            .last()
            .map_or((0, true), |open| (open.indent, open.is_block));
        let between_blocks = token.kind == Kind::BlockStart
            || self
                .last_code
                .is_some_and(|last| last.kind == Kind::BlockEnd);
        self.indent = match closes(token) {
            true => inside.saturating_sub(1),
            false => inside + usize::from(in_block && !starts_statement && !between_blocks),
        };
        self.text += &"\n".repeat(breaks);
        self.text += &INDENT.repeat(self.indent);
    }

    fn write(&mut self, token: &'a Token<'a>) {
        if token.is_comment() {
            return self.write_comment(token);
        }
        self.text += token.text;
        self.last_code = Some(token);
        if matches!(token.text, "(" | "[" | "{" | "(*#") {
            let is_block = token.kind == Kind::BlockStart;
            let statement = self.open.last().map_or(0, |open| open.indent);
            let indent = 1 + if is_block { statement } else { self.indent };
            self.open.push(Bracket { is_block, indent });
        } else if closes(token) {
            self.open.pop();
        }
    }

    /// The later lines of a comment that starts its line move along with the first.
    fn write_comment(&mut self, comment: &Token) {
        let old_indent = comment.gap.rsplit_once('\n').map(|(_, indent)| indent);
        let mut lines = comment.text.lines().map(str::trim_end);
        self.text.extend(lines.next());
        let moves = |old: &&str| {
            lines
                .clone()
                .all(|line| line.is_empty() || line.starts_with(old))
        };
        let old_indent = old_indent.filter(moves);
        for line in lines {
            self.text.push('\n');
            match old_indent {
                Some(old) if !line.is_empty() => {
                    self.text += &INDENT.repeat(self.indent);
                    self.text += &line[old.len()..];
                }
                _ => self.text += line,
            }
        }
    }
}

fn closes(token: &Token) -> bool {
    matches!(token.text, ")" | "]" | "}" | "#*)")
}
