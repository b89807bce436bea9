//! Expressions as they were written.

use sessc_ir::expr::{Operator, Relation};
use sessc_ir::value::Value;

use crate::source::Span;
use crate::syntax::tree::Name;

#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Literal(Value),
    Name(Name),
    Not(Box<Expression>),
    Negate(Box<Expression>),
    And(Vec<Expression>),
    Or(Vec<Expression>),
    If(Box<Expression>, Box<Expression>, Box<Expression>),
    Compare(Relation, Box<Expression>, Box<Expression>),
    Arithmetic(Operator, Box<Expression>, Box<Expression>),
    In(Box<Expression>, Box<Expression>),
    Member(Box<Expression>, Name),
    Index(Box<Expression>, Box<Expression>),
    /// Macros such as `has` and `all` are calls too.
    Call {
        receiver: Option<Box<Expression>>,
        name: Name,
        arguments: Vec<Expression>,
    },
    List(Vec<Expression>),
    Map(Vec<(Expression, Expression)>),
    Record(Name, Vec<(Name, Expression)>),
}

impl Expression {
    /// The names and constant string keys of `a.b["c"]`, if that is all there is to it.
    pub fn as_path(&self) -> Option<Vec<Name>> {
        let (parent, last) = match &self.kind {
            Kind::Name(name) => return Some(vec![name.clone()]),
            Kind::Member(parent, name) => (parent, name.clone()),
            Kind::Index(parent, key) => (parent, key.as_text()?),
            _ => return None,
        };
        let mut path = parent.as_path()?;
        path.push(last);
        Some(path)
    }

    /// The text of a string literal.
    pub fn as_text(&self) -> Option<Name> {
        match &self.kind {
            Kind::Literal(Value::String(text)) => Some(Name {
                text: text.to_string(),
                span: self.span,
            }),
            _ => None,
        }
    }

    /// The parts that `&&` joins, at any depth of brackets.
    pub fn conjuncts(&self) -> Vec<&Expression> {
        match &self.kind {
            Kind::And(parts) => parts.iter().flat_map(Expression::conjuncts).collect(),
            _ => vec![self],
        }
    }

    /// The expressions directly inside this one.
    pub fn operands(&self) -> Vec<&Expression> {
        match &self.kind {
            Kind::Literal(_) | Kind::Name(_) => Vec::new(),
            Kind::Not(a) | Kind::Negate(a) | Kind::Member(a, _) => vec![a],
            Kind::Compare(_, a, b)
            | Kind::Arithmetic(_, a, b)
            | Kind::In(a, b)
            | Kind::Index(a, b) => vec![a, b],
            Kind::If(a, b, c) => vec![a, b, c],
            Kind::And(all) | Kind::Or(all) | Kind::List(all) => all.iter().collect(),
            Kind::Call {
                receiver,
                arguments,
                ..
            } => receiver.as_deref().into_iter().chain(arguments).collect(),
            Kind::Map(entries) => entries.iter().flat_map(|(k, v)| [k, v]).collect(),
            Kind::Record(_, fields) => fields.iter().map(|(_, value)| value).collect(),
        }
    }

    /// Every name that it reads from its environment, once for each place.
    pub fn free_names(&self) -> Vec<&Name> {
        let item = match &self.kind {
            Kind::Name(name) => return vec![name],
            _ => self.item(),
        };
        let operands = self.operands().into_iter().enumerate();
        let inside = operands.flat_map(|(position, operand)| {
            let hidden = item.filter(|_| position > 0).map(|item| &item.text);
            let names = operand.free_names().into_iter();
            names.filter(move |name| Some(&name.text) != hidden)
        });
        inside.collect()
    }

    /// The `x` of `list.all(x, …)` and of the other comprehensions.
    pub(super) fn item(&self) -> Option<&Name> {
        match &self.kind {
            Kind::Call {
                receiver: Some(_),
                name,
                arguments,
            } if COMPREHENSIONS.contains(&name.text.as_str()) => match &arguments.first()?.kind {
                Kind::Name(item) => Some(item),
                _ => None,
            },
            _ => None,
        }
    }

    pub(super) fn depth(&self) -> usize {
        let operands = self.operands().into_iter();
        1 + operands.map(Expression::depth).max().unwrap_or(0)
    }
}

pub(super) const COMPREHENSIONS: [&str; 5] = ["all", "exists", "exists_one", "map", "filter"];
