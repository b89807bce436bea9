//! The grammar of blocks and statements.

use nom::Parser;
use nom::sequence::{preceded, terminated};

use super::Grammar;
use super::file::annotation;
use super::message::{message, role, signature, unsupported};
use super::toolkit::*;
use super::tree::{Block, Statement, StatementKind};
use crate::plugin::Place;

const OPENING_WORDS: [&str; 7] = [
    "choice",
    "rec",
    "continue",
    "do",
    "connect",
    "disconnect",
    "wrap",
];

impl Grammar<'_> {
    pub(super) fn block<'a>(&self, input: Input<'a>) -> Parsed<'a, Block> {
        let statement = |input| {
            let (rest, (kind, span)) = spanned(|input| self.statement(input))(input)?;
            let (rest, ()) = annotation(rest)?;
            Ok((rest, Statement { kind, span }))
        };
        let (rest, (statements, span)) = spanned(braced(statement))(input)?;
        Ok((rest, Block { statements, span }))
    }

    fn statement<'a>(&self, input: Input<'a>) -> Parsed<'a, StatementKind> {
        offer(input, OPENING_WORDS);
        let opening = peek_word(input);
        let after = word(input).map_or(input, |(rest, _)| rest);
        // Any word can be a label, so what follows it decides.
        let is_label = symbol("(")(after).is_ok()
            || (keyword("from"), word, keyword("to")).parse(after).is_ok();
        match opening {
            _ if is_label => message(self, input),
            "choice" => self.choice(after),
            "rec" => self.recursion(after),
            "continue" => self.jump(after),
            "do" => self.call(after),
            "disconnect" => (role, keyword("and"), role, symbol(";"))
                .map(|(one, _, other, _)| StatementKind::Disconnect(one, other))
                .parse(after),
            "connect" | "wrap" => message(self, input),
            "nested" => unsupported(input, "nested protocols"),
            "interruptible" => unsupported(input, "interruptible blocks"),
            _ if peek_word(after) == "calls" => unsupported(after, "nested protocols"),
            _ => match self.extension(Place::Statement, input)? {
                (rest, Some((extension, None))) => Ok((rest, StatementKind::Extension(extension))),
                (rest, Some((extension, Some((kind, blocks))))) => Ok((
                    rest,
                    StatementKind::Region {
                        extension,
                        kind,
                        blocks,
                    },
                )),
                (_, None) => self.bare_message(opening, input),
            },
        }
    }

    /// A message with no brackets after its label, or else a slip for some other statement.
    fn bare_message<'a>(&self, opening: &str, input: Input<'a>) -> Parsed<'a, StatementKind> {
        match described("a statement", |input| message(self, input))(input) {
            Err(nom::Err::Error(error)) => {
                let known = OPENING_WORDS
                    .into_iter()
                    .chain(self.keywords(Place::Statement));
                fail(error.into_diagnostic(input.extra).suggest(opening, known))
            }
            parsed => parsed,
        }
    }

    fn choice<'a>(&self, input: Input<'a>) -> Parsed<'a, StatementKind> {
        let (rest, at) = preceded(keyword("at"), role).parse(input)?;
        let others = nom::multi::many0(preceded(symbol(","), nom::combinator::cut(role)));
        let is_local = self.local_role.borrow().is_some();
        let (rest, others) = nom::combinator::cond(is_local, others).parse(rest)?;
        let others = others.unwrap_or_default();
        let (mut rest, first) = self.block(rest)?;
        let mut branches = vec![first];
        while let Ok((after, _)) = (keyword("or"), nom::combinator::peek(symbol("{"))).parse(rest) {
            let (after, branch) = self.block(after)?;
            branches.push(branch);
            rest = after;
        }
        Ok((
            rest,
            StatementKind::Choice {
                at,
                others,
                branches,
            },
        ))
    }

    fn recursion<'a>(&self, input: Input<'a>) -> Parsed<'a, StatementKind> {
        let (rest, label) = described("the loop's name", word)(input)?;
        let (rest, variables) = self.attachment(Place::Rec, rest)?;
        let (rest, body) = self.block(rest)?;
        Ok((
            rest,
            StatementKind::Rec {
                label,
                variables,
                body,
            },
        ))
    }

    fn jump<'a>(&self, input: Input<'a>) -> Parsed<'a, StatementKind> {
        let (rest, label) = described("a loop's name", word)(input)?;
        let (rest, updates) = self.attachment(Place::Continue, rest)?;
        let (rest, _) = symbol(";")(rest)?;
        Ok((rest, StatementKind::Continue { label, updates }))
    }

    fn call<'a>(&self, input: Input<'a>) -> Parsed<'a, StatementKind> {
        let (rest, protocol) = described("a protocol's name", qualified_name)(input)?;
        let (rest, arguments) = match symbol("<")(rest) {
            Ok(_) => comma_list("<", |input| signature(self, input), ">")(rest)?,
            Err(_) => (rest, Vec::new()),
        };
        let no_roles = symbol(";").map(|_| Vec::new());
        let roles = terminated(comma_list("(", role, ")"), symbol(";"));
        let (rest, roles) = roles.or(no_roles).parse(rest)?;
        Ok((
            rest,
            StatementKind::Do {
                protocol,
                arguments,
                roles,
            },
        ))
    }
}
