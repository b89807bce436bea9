//! Expressions as resolved trees: the one language of guards, assignments and wire mappings.

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::monitor::SlotId;
use crate::value::{Nanos, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expr {
    Const(Value),
    /// In a monitor, a field of the message being judged. In a wire mapping, one of its inputs.
    Input(u32),
    /// A value that the session keeps.
    Slot(SlotId),
    /// When the message being judged arrived, as a timestamp.
    Now,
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
}

impl Expr {
    pub fn eval(&self, scope: &impl Scope) -> Result<Value, EvalError> {
        let value = match self {
            Expr::Const(value) => Some(value.clone()),
            Expr::Input(index) => scope.input(*index).cloned(),
            Expr::Slot(slot) => scope.slot(*slot).cloned(),
            Expr::Now => Nanos::new(scope.now().0.into()).map(Value::Timestamp),
        };
        match value {
            Some(Value::Unknown) => Err(EvalError::Unknown),
            Some(value) => Ok(value),
            None => Err(EvalError::Failed("no such value")),
        }
    }

    /// Calls `visit` on this expression and on every one inside it.
    pub fn walk(&self, visit: &mut impl FnMut(&Expr)) {
        visit(self);
    }
}
