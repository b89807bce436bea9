//! Tells what happens to each session, where a history is kept.

use std::sync::Arc;

use sessc_ir::Time;
use sessc_ir::monitor::MessageId;
use sessc_ir::session::{CallId, EdgeId, Ending, Event, Failure, Outcome};
use smallvec::SmallVec;

use super::{Key, Table};
use crate::sessions::Edition;
use crate::sessions::history::Fate;

pub struct News {
    pub key: Key,
    pub edition: Arc<Edition>,
    pub at: Time,
    pub gist: Gist,
    pub verdict: Fate,
    /// Held messages that have now been judged.
    pub released: Vec<(CallId, Fate)>,
    pub taken: SmallVec<[EdgeId; 1]>,
}

/// An event, without its values.
pub enum Gist {
    Message {
        message: MessageId,
        call: Option<CallId>,
        opens: bool,
    },
    Failed(CallId, Failure),
    /// The session had this key until now.
    Renamed(Key),
    Other,
}

impl Table {
    /// Before the session takes the event.
    pub(super) fn gist(&self, slot: usize, event: &Event) -> Gist {
        match event {
            Event::Message(arrival) if self.tells_news => Gist::Message {
                message: arrival.message,
                call: arrival.call,
                opens: (self.sessions.get(slot)).is_some_and(|it| it.session.is_new()),
            },
            Event::Ended(call, Ending::Failed(failure)) => Gist::Failed(*call, *failure),
            _ => Gist::Other,
        }
    }

    pub(super) fn tell(&mut self, slot: usize, gist: Gist, outcome: &Outcome) {
        if let Some(tracked) = self.sessions.get(slot).filter(|_| self.tells_news) {
            let released = outcome.released.iter();
            self.effects.news.push(News {
                key: tracked.key.clone(),
                edition: tracked.edition.clone(),
                at: self.now,
                gist,
                verdict: Fate::of(&outcome.verdict),
                released: released.map(|(call, it)| (*call, Fate::of(it))).collect(),
                taken: outcome.taken.clone(),
            });
        }
    }
}
