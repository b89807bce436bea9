//! Expressions as resolved trees: the one language of guards, assignments and wire mappings.

mod arithmetic;
mod compare;
mod conversions;
mod eval;
mod functions;
mod pattern;
mod strings;
mod work;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::functions::{Function, TimePart};
pub use self::pattern::Pattern;
pub use self::work::WORK_LIMIT;
use crate::Time;
use crate::monitor::SlotId;
use crate::types::Type;
use crate::value::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expr {
    Const(Value),
    /// In a monitor, a field of the message being judged. In a wire mapping, one of its inputs.
    Input(u32),
    /// A value that the session keeps.
    Slot(SlotId),
    /// When the message being judged arrived, as a timestamp. In an assignment it is when the message
    /// was last passed on, as for a clock that restarts on a retry.
    Now,
    /// The item of an enclosing [`Expr::Each`], counted from the innermost, which is 0.
    Item(u32),
    Not(Box<Expr>),
    /// False if any operand is false, even if another fails.
    And(Vec<Expr>),
    /// True if any operand is true, even if another fails.
    Or(Vec<Expr>),
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    Compare(Relation, Box<Expr>, Box<Expr>),
    Arithmetic(Operator, Box<Expr>, Box<Expr>),
    /// Whether the first is an item of a list, or a key of a map.
    In(Box<Expr>, Box<Expr>),
    /// A record's field, by its position.
    Field(Box<Expr>, u32),
    Index(Box<Expr>, Box<Expr>),
    /// A method's receiver is the first argument.
    Call(Function, Vec<Expr>),
    /// Whether the pattern matches anywhere in a string.
    Matches(Box<Expr>, Pattern),
    List(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    Record(Vec<Expr>),
    /// Evaluates the second expression for each item, or key, of the first.
    Each(Fold, Box<Expr>, Box<Expr>),
    /// Follows member names into a dynamic value and converts what it finds. Absent is zero.
    Read(Box<Expr>, Vec<Arc<str>>, Box<Type>),
    /// Whether member names lead to something other than null in a dynamic value.
    Present(Box<Expr>, Vec<Arc<str>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Equal,
    Unequal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// What a comprehension makes of its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fold {
    All,
    Exists,
    ExistsOne,
    Map,
    Filter,
}

/// What an expression can read.
pub trait Scope {
    fn input(&self, index: u32) -> Option<&Value>;
    fn slot(&self, slot: SlotId) -> Option<&Value>;
    fn now(&self) -> Time;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvalError {
    /// The result depends on a [`Value::Unknown`].
    Unknown,
    /// The cause, which never quotes a value.
    Failed(&'static str),
    /// The evaluation was given up at [`WORK_LIMIT`], so it is neither true nor false.
    TooCostly,
}

type Outcome<T = Value> = Result<T, EvalError>;

/// Only a damaged IR, or a dynamic value, gives an operation the wrong type.
pub const MISTYPED: EvalError = EvalError::Failed("a value has the wrong type");
pub const OVERFLOW: EvalError = EvalError::Failed("a result is out of range");

impl fmt::Display for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            EvalError::Unknown => f.write_str("a value is not known here"),
            EvalError::Failed(cause) => f.write_str(cause),
            EvalError::TooCostly => write!(f, "evaluation takes more than {WORK_LIMIT} steps"),
        }
    }
}

impl std::error::Error for EvalError {}

/// The body of both walks, which differ only in how they borrow.
macro_rules! each_operand {
    ($expr:expr, $visit:ident) => {
        match $expr {
            Expr::Const(_) | Expr::Input(_) | Expr::Slot(_) | Expr::Now | Expr::Item(_) => {}
            Expr::Not(a)
            | Expr::Field(a, _)
            | Expr::Matches(a, _)
            | Expr::Read(a, ..)
            | Expr::Present(a, _) => $visit(a),
            Expr::Compare(_, a, b)
            | Expr::Arithmetic(_, a, b)
            | Expr::In(a, b)
            | Expr::Index(a, b)
            | Expr::Each(_, a, b) => {
                $visit(a);
                $visit(b);
            }
            Expr::If(a, b, c) => {
                $visit(a);
                $visit(b);
                $visit(c);
            }
            Expr::And(all)
            | Expr::Or(all)
            | Expr::Call(_, all)
            | Expr::List(all)
            | Expr::Record(all) => {
                for a in all {
                    $visit(a);
                }
            }
            Expr::Map(entries) => {
                for (key, value) in entries {
                    $visit(key);
                    $visit(value);
                }
            }
        }
    };
}

impl Expr {
    /// Calls `visit` on this expression and on every one inside it.
    pub fn walk(&self, visit: &mut impl FnMut(&Expr)) {
        visit(self);
        let mut descend = |operand: &Expr| operand.walk(visit);
        each_operand!(self, descend);
    }

    /// Calls `visit` on the expressions directly inside this one.
    pub fn each_operand(&self, mut visit: impl FnMut(&Expr)) {
        each_operand!(self, visit);
    }

    /// Lets `change` replace every expression inside this one, and then this one.
    pub fn rewrite(&mut self, change: &mut impl FnMut(&mut Expr)) {
        let mut descend = |operand: &mut Expr| operand.rewrite(change);
        each_operand!(&mut *self, descend);
        change(self);
    }

    /// The levels of the tree: 1 for a leaf.
    pub fn depth(&self) -> usize {
        let mut deepest = 0;
        let mut descend = |operand: &Expr| deepest = deepest.max(operand.depth());
        each_operand!(self, descend);
        deepest + 1
    }
}
