//! One account of what has happened in a session.
//!
//! A failed call must be undone, and a retried one gets a new reply, while the effects of later
//! messages stay. So a possibility keeps a journal of the messages that may still change, and the
//! position before them. To change one, it edits the journal and takes the messages again.

mod calls;
mod journal;
mod judging;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::context::Context;
use super::position::{Moments, Position, Serial, StrandId};
use super::{CallId, EdgeId, Identity, MAX_HISTORY, MAX_OVERLAP};
use crate::monitor::MessageId;
use crate::value::Value;
pub use judging::{Candidate, Way, Ways};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Possibility {
    pub position: Position,
    /// The position before the journal's first entry. None while the journal is empty.
    base: Option<Position>,
    journal: VecDeque<Entry>,
    attempts: SmallVec<[Attempt; 1]>,
    /// Requests that have left the journal and can still be retried, oldest first.
    remembered: VecDeque<Remembered>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    serial: Serial,
    message: MessageId,
    payload: Vec<Value>,
    moments: Moments,
    /// The run that took it, and the edge: taking it again prefers the same.
    owner: StrandId,
    edge: EdgeId,
    /// The request that it answers.
    answers: Option<Serial>,
    identity: Option<Identity>,
    fate: Fate,
    /// It went on although its guard failed.
    forced: bool,
    /// Its run ends here, since the reply that would have finished it was lost.
    abandons_run: bool,
    /// It went on, but depends on a request that was then undone. It counts once that is resent.
    parked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Fate {
    /// No attempt at the call has ended yet.
    Open,
    /// An attempt failed indefinitely, just before the message `before` came. This possibility
    /// stands for both outcomes, and assumes that it happened until a message needs the other.
    Doubtful {
        before: Serial,
    },
    Happened,
}

/// One sending of a request, which awaits its end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Attempt {
    /// None for a retry in a trace that does not number its calls.
    call: Option<CallId>,
    request: Serial,
    message: MessageId,
    owner: StrandId,
    /// Another attempt was open beside it, so the caller may act on either's reply.
    overlapped: bool,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Standing {
    Taken,
    /// Its request was dropped along with one that it depended on, so its end changes nothing.
    Void,
    /// Only other possibilities allow the request. This one lies dormant, and is refuted unless
    /// the call fails: a caller who resends a lost request may well be told that it had arrived.
    Refuting {
        /// It resends a request in doubt here, so a new doubt about it would say the same.
        resends: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Remembered {
    serial: Serial,
    message: MessageId,
    owner: StrandId,
    identity: Identity,
    answered: bool,
    /// No later request to the same callee has left the journal.
    last: bool,
}

impl Possibility {
    pub fn start(cx: &Context) -> Possibility {
        Possibility {
            position: Position::start(cx),
            base: None,
            journal: VecDeque::new(),
            attempts: SmallVec::new(),
            remembered: VecDeque::new(),
        }
    }

    fn entry(&self, serial: Serial) -> Option<&Entry> {
        self.journal.iter().rfind(|entry| entry.serial == serial)
    }

    fn entry_mut(&mut self, serial: Serial) -> Option<&mut Entry> {
        self.journal.iter_mut().rfind(|e| e.serial == serial)
    }

    fn is_attempted(&self, request: Serial) -> bool {
        (self.attempts.iter()).any(|a| a.request == request && a.call.is_some())
    }

    /// The request of an open call.
    pub fn request_of(&self, call: CallId) -> Option<MessageId> {
        let attempt = self.attempts.iter().find(|a| a.call == Some(call));
        attempt.map(|attempt| attempt.message)
    }

    /// The run that made an open call, unless this possibility does not allow it.
    pub fn caller(&self, call: CallId) -> Option<StrandId> {
        let is_taken = |a: &&Attempt| a.call == Some(call) && a.standing == Standing::Taken;
        self.attempts.iter().find(is_taken).map(|it| it.owner)
    }

    /// The open calls, oldest first.
    pub fn open_calls(&self) -> impl Iterator<Item = CallId> {
        self.attempts.iter().filter_map(|attempt| attempt.call)
    }

    /// The requests that a retry could repeat.
    pub fn identities(&self) -> impl Iterator<Item = (MessageId, Identity)> {
        let recent = (self.journal.iter()).filter_map(|e| Some((e.message, e.identity?)));
        recent.chain(self.remembered.iter().map(|r| (r.message, r.identity)))
    }

    pub fn is_dormant(&self) -> bool {
        (self.attempts.iter()).any(|a| matches!(a.standing, Standing::Refuting { .. }))
    }

    pub fn is_crowded(&self) -> bool {
        self.journal.len() >= MAX_HISTORY || self.attempts.len() >= MAX_OVERLAP
    }

    /// The runs that await the end of one of these calls.
    pub fn callers(&self, calls: &[CallId]) -> impl Iterator<Item = StrandId> {
        let open = (self.attempts.iter()).filter(|a| a.call.is_some_and(|it| calls.contains(&it)));
        open.map(|attempt| attempt.owner)
    }

    /// Whether nothing has happened that a session starting now would not know.
    pub fn is_blank(&self, cx: &Context) -> bool {
        self.journal.is_empty()
            && self.attempts.is_empty()
            && self.remembered.is_empty()
            && self.position.is_start(cx)
    }

    /// Whether the two would judge every later event alike.
    pub fn is_equivalent(&self, cx: &Context, other: &Possibility) -> bool {
        if self.position != other.position || self.attempts != other.attempts {
            return false;
        }
        let undecided = |possibility: &Possibility| {
            let mut entries = possibility.journal.iter();
            entries.position(|entry| entry.fate != Fate::Happened || entry.parked)
        };
        match (undecided(self), undecided(other)) {
            (None, None) => true,
            (Some(mine), Some(theirs)) => {
                self.journal.range(mine..).eq(other.journal.range(theirs..))
                    && self.position_before(cx, mine) == other.position_before(cx, theirs)
            }
            _ => false,
        }
    }
}
