//! Whether a blank stands between two tokens on one line.

use super::tokens::{Kind, Token};

/// They are never anything but operators between two operands.
const INFIXES: &[&str] = &[
    "=", "==", "!=", "<>", "<=", ">=", "&&", "||", "+", "*", "/", "%", "?",
];

#[derive(Default)]
pub struct Spacing {
    /// How many `?` still wait for their `:`, in each bracket that is open.
    conditions: Vec<usize>,
    after_infix: bool,
}

impl Spacing {
    /// To be asked about every pair of neighbours, in order.
    pub fn has_blank(&mut self, left: &Token, right: &Token) -> bool {
        let is_infix = self.is_infix(left, right);
        let after_infix = std::mem::replace(&mut self.after_infix, is_infix);
        match (left.text, right.text) {
            _ if right.kind == Kind::LineComment => true,
            (_, "," | ";" | ")" | "]") | ("(" | "[", _) | ("{", "}") => false,
            _ if is_infix || after_infix || left.is_comment() || right.is_comment() => true,
            ("," | ";" | ":" | "{" | "(*#", _) | (_, "{" | "}" | "@" | "#*)") => true,
            (_, ":" | ".") | ("." | "!" | "@", _) => false,
            (_, "(" | "<") if left.is_callable => false,
            ("}" | ")", _) if right.text.starts_with(is_word) => true,
            // Only the grammar could tell a comparison from a type's brackets, or a call from a keyword.
            _ => !right.gap.is_empty(),
        }
    }

    fn is_infix(&mut self, left: &Token, right: &Token) -> bool {
        if self.conditions.is_empty() {
            self.conditions.push(0);
        }
        let waiting = self.conditions.len() - 1;
        match right.text {
            "(" | "[" | "{" => self.conditions.push(0),
            ")" | "]" | "}" => drop(self.conditions.pop()),
            "?" => self.conditions[waiting] += 1,
            ":" if self.conditions[waiting] > 0 => {
                self.conditions[waiting] -= 1;
                return true;
            }
            "<" | ">" => return right.in_clause,
            "-" => return left.in_clause && ends_operand(left),
            _ => {}
        }
        INFIXES.contains(&right.text)
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn ends_operand(token: &Token) -> bool {
    let closes = |c| is_word(c) || ")]}\"'".contains(c);
    !token.is_comment() && !matches!(token.text, "in" | "not") && token.text.ends_with(closes)
}
