//! Takes the session back from the table, and says what is to be written and told.

use std::time::Duration;

use sessc_ir::Time;
use sessc_ir::session::{CallId, Verdict};

use super::{Fate, Setting, Transaction, remember};
use crate::sessions::shared::findings::Finding;
use crate::sessions::shared::roster::ReplicaId;
use crate::sessions::shared::stored::{Kept, Stored};
use crate::sessions::table::Effects;

/// How often a session with open calls is looked at, in case their replica has died.
const REVISIT: Duration = Duration::from_secs(5);

/// What is to be written under one key.
pub struct Write {
    pub stored: Option<Stored>,
    pub wakeup: Time,
    /// It may go when room is short.
    pub is_spare: bool,
    pub is_evicted: bool,
    /// The replicas that have new letters in it.
    pub addressees: Vec<ReplicaId>,
}

/// All of this counts only once the write has succeeded.
pub struct Outcome {
    /// None if nothing has changed.
    pub write: Option<Write>,
    /// The write is for the key that the reply gave.
    pub moved: bool,
    pub fates: Vec<Fate>,
    pub effects: Effects,
    pub findings: Vec<Finding>,
    /// Those for this replica.
    pub letters: Vec<(CallId, Verdict)>,
    /// This replica's calls that are still open.
    pub open_calls: Vec<CallId>,
}

impl Transaction<'_> {
    pub(super) fn end(mut self, fates: Vec<Fate>) -> Outcome {
        let Setting { roster, node, .. } = *self.at;
        let born = self.at.born.map(|(born, _)| born);
        let moved = matches!(&fates[..], [Fate::Judged(key @ Some(_), _)] if key.as_ref() == born);
        let key = born.filter(|_| moved).unwrap_or(self.at.key);
        let loan = self.table.take_back(key);
        // A sweep knows no key for a session that the server has dropped.
        let is_evicted = self.table.is_evicted(key) || self.at.found.is_evicted();
        let mut effects = std::mem::take(&mut self.table.effects);
        effects.records = self.records;

        let aborted = effects.aborted.drain(..).flat_map(|it| {
            let refusal = Verdict::Refused(it.refusal.into());
            it.calls
                .into_iter()
                .map(move |call| (call, refusal.clone()))
        });
        let fresh: Vec<_> = effects.released.drain(..).chain(aborted).collect();
        let mut addressees: Vec<_> = fresh.iter().map(|it| ReplicaId::of(it.0)).collect();
        addressees.sort_unstable();
        addressees.dedup();
        addressees.retain(|id| *id != node.common.me);
        let mut stored = self.stored;
        let is_mine = |call: &CallId| ReplicaId::of(*call) == node.common.me;
        self.changed |= stored.letters.iter().any(|(call, _)| is_mine(call));
        let all = stored.letters.drain(..).chain(fresh);
        let (letters, mut others): (Vec<_>, Vec<_>) = all.partition(|(call, _)| is_mine(call));
        stored.now = stored.now.max(self.table.now());
        others.retain(|(call, _)| (roster.gone_since(ReplicaId::of(*call), stored.now)).is_none());

        let calls = loan.iter().flat_map(|loan| loan.session.open_calls());
        let calls: Vec<_> = calls.collect();
        let mut wakeup = loan.as_ref().and_then(|loan| loan.wakeup);
        if !calls.is_empty() || !others.is_empty() {
            let revisit = self.at.now.after(REVISIT);
            wakeup = Some(wakeup.map_or(revisit, |wakeup| wakeup.min(revisit)));
        }
        let is_spare = loan.as_ref().is_some_and(|loan| loan.is_dispensable);
        stored.key = key.clone();
        stored.letters = others;
        stored.informed = stored.informed.max(roster.latest_news());
        stored.kept = loan.map(|loan| Kept {
            edition: loan.edition,
            session: loan.session,
            active: loan.active,
            traces: loan.traces,
        });
        remember(&mut stored.commits, self.at.token);
        let stored = Some(stored).filter(|it| it.kept.is_some() || !it.letters.is_empty());
        let leaves_nothing = stored.is_none() && !is_evicted && self.at.found.is_nothing();
        Outcome {
            write: (self.changed && !leaves_nothing).then(|| Write {
                stored,
                wakeup: wakeup.unwrap_or(self.at.now),
                is_spare,
                is_evicted,
                addressees,
            }),
            moved,
            fates,
            effects,
            findings: self.findings,
            letters,
            open_calls: calls.into_iter().filter(is_mine).collect(),
        }
    }
}
