//! The requests of one stream, which a failure of the stream may still undo.

use std::collections::VecDeque;

use super::{Call, Failure};

/// How many requests of a stream that has had no reply can still be undone if it is refused.
const UNDOABLE: usize = 16;

#[derive(Default)]
pub struct StreamedRequests {
    /// Those that the server has yet to show that it took.
    open: VecDeque<Call>,
    answered: bool,
    /// Some have been taken to have happened before the server had answered any.
    assumed: bool,
}

impl StreamedRequests {
    /// If so, no further request can be undone.
    pub fn are_answered(&self) -> bool {
        self.answered
    }

    pub fn push(&mut self, call: Call) {
        self.open.push_back(call);
        let kept = if self.answered { 0 } else { UNDOABLE };
        let taken = self.open.len().saturating_sub(kept);
        self.assumed |= taken > 0 && kept > 0;
        self.open.drain(..taken).for_each(Call::acknowledge);
    }

    /// For a call that has only one.
    pub fn take_first(&mut self) -> Option<Call> {
        self.open.pop_front()
    }

    /// Settles the open ones, as having happened unless there is a `failure`.
    pub fn settle(&mut self, failure: Option<Failure>) {
        self.answered = true;
        let assumed = std::mem::take(&mut self.assumed);
        let open = self.open.drain(..);
        match failure {
            None => open.for_each(Call::acknowledge),
            // The client may well start again, and would be blamed for repeating itself.
            Some(Failure::Definite) if assumed => {
                open.for_each(|call| call.give_up("a stream failed, and is too long to undo"));
            }
            // Latest first, since each may stand on the one before it.
            Some(failure) => open.rev().for_each(|call| call.fail(failure)),
        }
    }
}
