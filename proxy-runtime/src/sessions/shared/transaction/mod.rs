//! Lends a stored session to a table of its own, lets jobs work on it, and takes it back.
//! Nothing here touches the network.

mod outcome;

use sessc_ir::Time;
use sessc_ir::session::{CallId, Ending, Failure, Session, Verdict};

use super::clock::StoreClock;
use super::findings::Finding;
use super::job::{Job, Message, Task};
use super::node::Node;
use super::roster::{ReplicaId, Roster};
use super::stored::{Found, Stored};
use crate::codecs::Side;
use crate::records::{Record, RecordEvent};
use crate::sessions::{Key, Table};
pub use outcome::{Outcome, Write};

/// The length of each of a stored session's lists of recent things.
const RECENT: usize = 8;
const FORGOTTEN: &str = "the session store may have lost steps of this session";
const MISSED: &str = "a message of this session could not be judged in its turn";
const UNSERVED: &str = "this replica is not set up for the session's version of the protocol";

/// What became of a job.
#[derive(Clone)]
pub enum Fate {
    Done,
    Judged(Option<Key>, Verdict),
    Told(bool),
    /// It would be refused, but another replica may have news that lets it pass.
    Appealed,
    /// It answers a call that other replicas gave up for lost.
    Lost,
}

/// What a transaction goes by.
pub struct Setting<'a> {
    pub node: &'a Node,
    pub roster: &'a Roster,
    pub clock: StoreClock,
    pub now: Time,
    pub key: &'a Key,
    pub found: &'a Found,
    /// The key that the only job, a reply, gives, with what is under it.
    pub born: Option<(&'a Key, &'a Found)>,
    pub token: u64,
}

struct Transaction<'a> {
    at: &'a Setting<'a>,
    table: Table,
    /// Without its session, which the table has.
    stored: Stored,
    changed: bool,
    /// Records that need no confirming.
    records: Vec<Record>,
    findings: Vec<Finding>,
}

pub fn run(setting: &Setting, jobs: &[Job]) -> Outcome {
    let mut fates = vec![Fate::Done; jobs.len()];
    'anew: loop {
        let mut transaction = Transaction::begin(setting);
        for (job, fate) in jobs.iter().zip(&mut fates) {
            if !matches!(fate, Fate::Appealed) {
                *fate = transaction.take(job);
                // The refusal has left its marks, so start again without it.
                if matches!(fate, Fate::Appealed) {
                    continue 'anew;
                }
            }
        }
        return transaction.end(fates);
    }
}

fn remember<T>(recent: &mut Vec<T>, item: T) {
    recent.push(item);
    recent.drain(..recent.len().saturating_sub(RECENT));
}

impl<'a> Transaction<'a> {
    fn begin(at: &'a Setting<'a>) -> Transaction<'a> {
        let blank = || Stored {
            key: at.key.clone(),
            kept: None,
            begun: at.now,
            now: Time(0),
            informed: Time(0),
            letters: Vec::new(),
            bereft: Vec::new(),
            overtaken: Vec::new(),
            commits: Vec::new(),
        };
        let mut it = Transaction {
            at,
            table: at.node.table(at.now),
            stored: blank(),
            changed: false,
            records: Vec::new(),
            findings: Vec::new(),
        };
        if let Some(stored) = it.lend(at.key, at.found, true) {
            it.stored = stored;
            it.catch_up();
        }
        it
    }

    /// A session that cannot be read, or whose IR is gone, is as good as evicted.
    fn lend(&mut self, key: &Key, found: &Found, sets_time: bool) -> Option<Stored> {
        let mut stored = self.at.node.common.vault.open_session(found);
        let mut is_lost = stored.is_none() && !found.is_nothing();
        if let Some(stored) = &mut stored
            && let Some(kept) = stored.kept.take()
        {
            if sets_time {
                self.table.advance(stored.now);
            }
            match self.at.node.common.catalog.get(kept.edition) {
                Some(edition) => {
                    (self.table).lend(key, &edition, kept.session, kept.active, kept.traces)
                }
                None => is_lost = true,
            }
        }
        if is_lost {
            self.table.mark_evicted(key);
        }
        stored
    }

    /// Tells the session of the outages and the deaths since it was last written.
    fn catch_up(&mut self) {
        let Setting { roster, key, .. } = *self.at;
        let informed = self.stored.informed;
        let is_suspect = informed.max(self.stored.begun) < roster.forgot.max(roster.made);
        if is_suspect && !self.table.has_ended(key) {
            self.unfollow(Some(FORGOTTEN));
        }
        for &(from, to) in roster.outages.iter().filter(|(_, to)| *to > informed) {
            self.table.interrupt(key, from, to, Vec::new());
            self.changed = true;
        }
        for caller in self.other_callers() {
            if let Some(since) = roster.gone_since(caller, informed.max(self.stored.now)) {
                let lost = self.open_calls().filter(|it| ReplicaId::of(*it) == caller);
                (self.table).interrupt(key, since, self.at.now, lost.collect());
                remember(&mut self.stored.bereft, caller);
                self.changed = true;
            }
        }
        self.sort_records(&[], false);
    }

    fn open_calls(&self) -> impl Iterator<Item = CallId> {
        (self.table.session(self.at.key).into_iter()).flat_map(Session::open_calls)
    }

    fn other_callers(&self) -> Vec<ReplicaId> {
        let mut callers = Vec::new();
        for caller in self.open_calls().map(ReplicaId::of) {
            if caller != self.at.node.common.me && !callers.contains(&caller) {
                callers.push(caller);
            }
        }
        callers
    }

    fn take(&mut self, job: &Job) -> Fate {
        let (key, at) = (self.at.key, self.at.clock.at(job.at));
        let callers = self.other_callers();
        let was_overtaken = at < self.table.now();
        let mut fate = Fate::Done;
        match &job.task {
            Task::Judge(message, answer) => {
                if message.is_observed() && answer.is_closed() && was_overtaken {
                    self.note_overtaken(at);
                    self.unfollow(Some(MISSED));
                }
                self.table.advance(at);
                self.sort_records(&callers, false);
                fate = self.judge(message, &callers, at);
            }
            Task::End(call, ending, _) => {
                if was_overtaken && *ending != Ending::Acknowledged {
                    self.note_overtaken(at);
                }
                // The session has taken it to be in doubt, and the caller knows better.
                if *ending == Ending::Failed(Failure::Definite) && self.was_lost(*call) {
                    self.unfollow(Some(MISSED));
                }
                self.table.advance(at);
                self.table.end_call(key, *call, *ending);
            }
            Task::Change(change) => {
                self.table.advance(at);
                change(&mut self.table);
            }
            Task::Ask(question, _) => {
                let is_due = self.table.next_wakeup().is_some_and(|wakeup| wakeup < at);
                self.table.advance(at);
                fate = Fate::Told(question(&mut self.table));
                if !is_due {
                    return fate;
                }
            }
            Task::Undelivered { call, maybe_stored } => {
                if self.table.is_open(key, *call) {
                    self.table.interrupt(key, at, self.at.now, vec![*call]);
                } else if *maybe_stored {
                    self.unfollow(Some(MISSED));
                }
            }
            Task::Unfollow => {
                self.note_overtaken(at);
                self.unfollow(None);
            }
            Task::Vacate => drop(self.table.take_back(key)),
            Task::Sweep(until) => {
                if self.is_out_of_sight() {
                    self.unfollow(Some(UNSERVED));
                }
                self.table.advance(*until);
            }
            Task::Shed => self.table.shed(),
            Task::Await(..) | Task::Look => return fate,
            Task::Confirm(finding) => {
                if !finding.is_in_doubt(self.at.roster, &self.stored.overtaken) {
                    self.records.push(finding.record.clone());
                    return fate;
                }
                self.records.push(finding.clone().withdrawn());
                self.unfollow(None);
            }
        }
        self.changed = true;
        self.sort_records(
            &callers,
            matches!(fate, Fate::Judged(_, Verdict::Refused(_))),
        );
        fate
    }

    fn judge(&mut self, message: &Message, callers: &[ReplicaId], at: Time) -> Fate {
        let Setting { roster, node, .. } = *self.at;
        match message.side {
            Side::Request if self.may_resume_forgotten(message) => self.unfollow(Some(FORGOTTEN)),
            Side::Reply if self.was_lost(message.call) => match message.is_observed() {
                true => self.unfollow(Some(MISSED)),
                false => return Fate::Lost,
            },
            _ => {}
        }
        if let Some((born, found)) = self.at.born {
            self.lend(born, found, false);
        }
        match (message.step)(&mut self.table) {
            Ok((_, Verdict::Refused(_))) if roster.may_hear_more(node.common.me, callers, at) => {
                Fate::Appealed
            }
            Ok((key, verdict)) => Fate::Judged(key, verdict),
            Err(_) => Fate::Lost,
        }
    }

    /// After the store has lost data, an unknown key is new only if its message can open a session.
    fn may_resume_forgotten(&self, message: &Message) -> bool {
        let monitor = &message.edition.ir.monitor;
        let Setting { roster, key, .. } = *self.at;
        self.at.now < roster.forgot.after(self.table.retention.idle)
            && self.table.session(key).is_none()
            && !(Session::start(monitor, self.at.now).expected(monitor)).contains(&message.id)
    }

    /// Whether the session may have made calls that a proxy set up as this one is never sees.
    fn is_out_of_sight(&self) -> bool {
        let current = self.table.editions.current();
        let own = (self.table.edition_of(self.at.key)).filter(|own| own.id != current.id);
        own.is_some_and(|own| own.needs_beyond(current).is_some())
            && !self.table.has_ended(self.at.key)
    }

    fn was_lost(&self, call: CallId) -> bool {
        self.stored.bereft.contains(&ReplicaId::of(call))
            && self.table.is_followed(self.at.key)
            && !self.table.is_open(self.at.key, call)
    }

    fn note_overtaken(&mut self, at: Time) {
        if self.at.roster.has_observers() {
            remember(&mut self.stored.overtaken, (at, self.table.now()));
        }
    }

    fn unfollow(&mut self, reason: Option<&str>) {
        if self.table.session(self.at.key).is_none() {
            self.table.advance(self.at.now);
        }
        self.table.unfollow(self.at.key, reason);
        self.changed = true;
    }

    fn sort_records(&mut self, callers: &[ReplicaId], was_refused: bool) {
        let at = self.table.now();
        for record in self.table.effects.records.drain(..) {
            let is_violation = record.event == RecordEvent::Violation;
            if is_violation && !was_refused && self.at.roster.has_observers() {
                let key = record.session.clone().map(Key::Named);
                self.findings.push(Finding {
                    key: key.unwrap_or_else(|| self.at.key.clone()),
                    record,
                    at,
                    callers: callers.to_vec(),
                });
            } else {
                self.records.push(record);
            }
        }
    }
}
