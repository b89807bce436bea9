//! Commands that have failed, while the client's next ones were already on their way.
//!
//! A client that pipelines `RCPT` and `DATA` cannot know that the recipient will be refused. So a
//! failed command counts as happened until all that was sent before its reply has been judged, or
//! until one of those needs it undone.

use std::collections::VecDeque;

use crate::sessions::{Call, Engine, Failure, Sighting};

/// Further failures are undone at once. In a long run of them, the first ones stand for the rest.
const MAX_UNHEARD: usize = 16;

/// Each call, with the number of bytes that the client had sent when it failed. Oldest first.
#[derive(Default)]
pub(super) struct Unheard(VecDeque<(Call, u64)>);

impl Unheard {
    pub fn add(&mut self, call: Call, sent: u64) {
        match self.0.len() < MAX_UNHEARD {
            true => self.0.push_back((call, sent)),
            false => call.fail(Failure::Definite),
        }
    }

    /// Undoes calls, latest first, for as long as the session would not take this command.
    pub async fn make_way(&mut self, engine: &Engine, command: &Sighting) {
        while !self.0.is_empty() {
            let is_accepted = engine.would_accept(command.clone()).await;
            if let (None, Some(session)) = (is_accepted, &command.session) {
                engine.give_up(session.clone(), "the session store did not answer in time");
            }
            match self.0.pop_back_if(|_| is_accepted == Some(false)) {
                Some((call, _)) => call.fail(Failure::Definite),
                None => return,
            }
        }
    }

    /// Undoes the calls whose failure the client may have heard of before it sent this byte.
    pub fn undo_before(&mut self, position: u64) {
        let heard = self.0.partition_point(|(_, sent)| *sent <= position);
        // Latest first, since it may rest on the earlier ones.
        for (call, _) in self.0.drain(..heard).rev() {
            call.fail(Failure::Definite);
        }
    }
}
