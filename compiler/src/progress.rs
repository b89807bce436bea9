//! Lets a caller follow a long check or search, and stop it.
//!
//! Stopping unwinds the stack, so a pass needs no way out of its own, and a search that was cut
//! short can never be taken for one that found nothing.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::panic::{self, AssertUnwindSafe};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// A step of a pass that has nothing to count.
    Working,
    /// `verify` has seen this many states with queues of this length.
    Searching { bound: usize, states: usize },
}

/// The watcher stopped the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped;

type Watcher = Box<dyn Fn(Progress) -> ControlFlow<()>>;

thread_local! {
    static WATCHER: RefCell<Option<Watcher>> = const { RefCell::new(None) };
}

/// Runs `work` on this thread. `watcher` is called very often, so it should be cheap.
pub fn watch<T>(
    watcher: impl Fn(Progress) -> ControlFlow<()> + 'static,
    work: impl FnOnce() -> T,
) -> Result<T, Stopped> {
    let outer = WATCHER.replace(Some(Box::new(watcher)));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    WATCHER.set(outer);
    outcome.map_err(|cause| match cause.downcast::<Stopped>() {
        Ok(_) => Stopped,
        Err(other) => panic::resume_unwind(other),
    })
}

/// Tells the watcher, if there is one. Every loop that can run long calls this in each round.
pub fn report(progress: Progress) {
    let asked = WATCHER.with_borrow(|watcher| watcher.as_ref().map(|watcher| watcher(progress)));
    if asked.is_some_and(|answer| answer.is_break()) {
        panic::resume_unwind(Box::new(Stopped));
    }
}
