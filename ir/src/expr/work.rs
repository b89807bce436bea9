//! Bounds the time and memory that a peer's payload can make one evaluation take.

use std::cell::Cell;

use super::{EvalError, Outcome};
use crate::value::Value;

/// The most steps in one evaluation. A step is one operation, one item visited, 64 bytes read or
/// 4 bytes built.
pub const WORK_LIMIT: usize = 10_000_000;

pub(super) struct Work {
    left: Cell<usize>,
}

impl Work {
    pub fn new() -> Work {
        Work {
            left: Cell::new(WORK_LIMIT),
        }
    }

    #[inline]
    pub fn spend(&self, steps: usize) -> Outcome<()> {
        let left = self.left.get().checked_sub(steps);
        self.left.set(left.unwrap_or(0));
        left.map(drop).ok_or(EvalError::TooCostly)
    }

    #[inline]
    pub fn read_bytes(&self, count: usize) -> Outcome<()> {
        self.spend(count / 64)
    }

    pub fn build_bytes(&self, count: usize) -> Outcome<()> {
        self.spend(count / 4)
    }

    pub fn build_items(&self, count: usize) -> Outcome<()> {
        self.build_bytes(count.saturating_mul(size_of::<Value>()))
    }

    /// Pays for building a value like this one.
    pub fn build_copy(&self, value: &Value) -> Outcome<()> {
        self.build_items(1)?;
        match value {
            Value::String(text) => self.read_bytes(text.len()),
            Value::List(items) => items.iter().try_for_each(|item| self.build_copy(item)),
            Value::Map(entries) => entries.values().try_for_each(|item| self.build_copy(item)),
            _ => Ok(()),
        }
    }
}
