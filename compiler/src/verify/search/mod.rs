//! The explorer: every state that a system can reach, with queues and overlapping runs up to a
//! bound that is raised until it hides nothing.

mod bound;
mod machines;
mod moment;
mod payloads;
mod reach;
mod run;
mod space;
mod steering;
mod symmetry;
mod uses;

use std::cell::Cell;
use std::fmt;

use sessc_ir::value::Value;

pub use self::machines::{Local, Move};
pub use self::moment::Moment;
pub(super) use self::reach::Backwards;
pub use self::run::Run;
pub use self::space::{Space, Step};
use super::{Invariant, Limits, System};

/// What the caller will look at, which no reduction may hide. What one role can do by itself, and
/// whether a message is read or a role moves again, are never hidden.
#[derive(Clone, Default)]
pub struct Observed<'a> {
    pub invariants: Vec<&'a Invariant>,
    /// How full the queues with a capacity get.
    pub capacities: bool,
    /// The states in which a role may stop and not send.
    pub stops: bool,
    /// Values to try first, where payloads are sampled.
    pub hints: Vec<Value>,
}

/// Why a search proves nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Limit {
    States(usize),
    Mebibytes(usize),
    Queues(usize),
    Runs(usize),
    /// The label of a message with too many payloads.
    Values(String),
}

pub struct Search<'a> {
    system: &'a System,
    observed: Observed<'a>,
    limits: Limits,
    states: Cell<usize>,
    /// The states of searches that only confirm what a reduced one has found.
    confirming: Cell<usize>,
    bound: Cell<usize>,
}

impl<'a> Search<'a> {
    pub fn new(system: &'a System, observed: Observed<'a>, limits: Limits) -> Self {
        Search {
            system,
            observed,
            limits,
            states: Cell::new(0),
            confirming: Cell::new(0),
            bound: Cell::new(0),
        }
    }

    /// How many it has seen, over all bounds.
    pub fn states(&self) -> usize {
        self.states.get() + self.confirming.get()
    }

    /// The last one that was searched in full.
    pub fn bound(&self) -> usize {
        self.bound.get()
    }

    /// Shows `inspect` a space as it grows, and then the one of the next bound, until it answers.
    pub fn deepen<T>(&self, mut inspect: impl FnMut(&Space<'a>) -> Option<T>) -> Result<T, Limit> {
        let mut limit = Limit::Queues(0);
        for bound in 1..=self.limits.bound {
            let mut space = Space::new(self.system, &self.observed, bound, self.limits);
            let (before, most) = (self.states.get(), self.limits.states);
            let room = most.saturating_sub(before);
            loop {
                let grown = space.double(room);
                self.states.set(before + space.len());
                if space.is_complete() {
                    self.bound.set(bound);
                }
                if let Some(answer) = inspect(&space) {
                    return Ok(answer);
                }
                grown.map_err(|met| match met {
                    Limit::States(_) => space.left_out().unwrap_or(met),
                    _ => met,
                })?;
                // This one can only refute, and the fault may need a higher bound.
                let share = if bound == 1 { room / 32 } else { room / 4 };
                let is_spent = space.left_out().is_some() && space.len() > share;
                if space.is_complete() || (is_spent && space.meets_bound()) {
                    break;
                }
            }
            limit = space.left_out().unwrap_or(Limit::Queues(bound));
            if !space.meets_bound() {
                break;
            }
        }
        Err(limit)
    }

    /// The space of one bound with no reduction, as it grows, until `inspect` answers.
    pub fn in_full<T>(
        &self,
        bound: usize,
        mut inspect: impl FnMut(&Space<'a>) -> Option<T>,
    ) -> Option<T> {
        let limits = Limits {
            reduce: false,
            symmetry: false,
            ..self.limits
        };
        let mut space = Space::new(self.system, &self.observed, bound, limits);
        loop {
            let is_last = space.double(limits.states).is_err() || space.is_complete();
            let answer = inspect(&space);
            if answer.is_some() || is_last {
                return answer;
            }
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Limit::States(most) => write!(f, "the search stopped at {most} states"),
            Limit::Mebibytes(most) => write!(f, "the search stopped at {most} MiB of memory"),
            Limit::Queues(most) => {
                write!(f, "queues of {most} messages were not shown to be enough")
            }
            Limit::Runs(most) => write!(f, "no more than {most} overlapping runs were tried"),
            Limit::Values(label) => write!(f, "only some of the payloads of `{label}` were tried"),
        }
    }
}
