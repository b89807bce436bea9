//! Keeps an observed connection in step with its observer, who may have to ask a shared store.
//!
//! An observer that fell behind would time messages late, and take a command for one that was sent
//! before the last reply. Under `observe`, nothing waits for a store that is slow.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

#[derive(Clone, Default)]
pub(super) struct Errand(Rc<Cell<bool>>);

impl Errand {
    pub async fn run<T>(&self, question: impl Future<Output = T>) -> T {
        self.0.set(true);
        let answer = question.await;
        self.0.set(false);
        answer
    }

    /// Runs `relay` between errands. It must be polled in the observer's task, and after it.
    pub async fn between<T>(&self, relay: impl Future<Output = T>) -> T {
        let mut relay = pin!(relay);
        poll_fn(|cx| match self.0.get() {
            true => Poll::Pending,
            false => relay.as_mut().poll(cx),
        })
        .await
    }
}
