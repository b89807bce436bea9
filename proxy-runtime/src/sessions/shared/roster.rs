//! What a beat tells of the other replicas, and of the store's past.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sessc_ir::Time;
use sessc_ir::session::CallId;

use super::clock::from_millis;

/// A replica that is silent for this long has lost its open calls.
const LEASE: Duration = Duration::from_secs(3);
/// One that observes may be cut off and still let messages through, so it is awaited for longer.
const ABSENCE: Duration = Duration::from_secs(30);

/// Drawn at each start. It is the upper half of the number of each of the replica's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReplicaId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Enforcing,
    /// For one label at least.
    Observing,
    /// It stopped with everything stored.
    Left,
}

pub struct Member {
    id: ReplicaId,
    standing: Standing,
    beat: Time,
    /// All that reached it before this is in the store.
    caught_up: Time,
}

#[derive(Default)]
pub struct Roster {
    /// When the store told this.
    pub time: Time,
    pub members: Vec<Member>,
    /// Times when some replica could not use the store.
    pub outages: Vec<(Time, Time)>,
    /// When the store was first written to.
    pub made: Time,
    /// Steps from before this may be missing.
    pub forgot: Time,
    /// The latest time when no replica was heard.
    pub pause: (Time, Time),
}

impl ReplicaId {
    pub fn of(call: CallId) -> ReplicaId {
        ReplicaId((call.0 >> 32) as u32)
    }

    pub fn call(self, number: u32) -> CallId {
        CallId(u64::from(self.0) << 32 | u64::from(number))
    }
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Standing::Enforcing => "enforcing",
            Standing::Observing => "observing",
            Standing::Left => "left",
        }
    }
}

impl Member {
    pub fn parse(text: &str) -> Option<Member> {
        let mut words = text.split(' ');
        let (id, standing) = (words.next()?, words.next()?);
        let standings = [Standing::Enforcing, Standing::Observing, Standing::Left];
        Some(Member {
            id: ReplicaId(id.parse().ok()?),
            standing: standings.into_iter().find(|it| it.name() == standing)?,
            beat: from_millis(words.next()?)?,
            caught_up: from_millis(words.next()?)?,
        })
    }

    fn observes(&self) -> bool {
        self.standing == Standing::Observing
    }
}

impl Roster {
    /// A pause of all counts against none.
    fn was_heard(&self, member: &Member, within: Duration) -> bool {
        let (paused, resumed) = self.pause;
        let heard = match member.beat.after(within) >= paused {
            true => member.beat.max(resumed),
            false => member.beat,
        };
        member.standing != Standing::Left && heard.after(within) >= self.time
    }

    fn living(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|it| self.was_heard(it, LEASE))
    }

    fn member(&self, id: ReplicaId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    /// When a replica was last heard, if it is gone. It had a part in a session by `seen`, so one
    /// that is not listed has either just joined, or went long ago.
    pub fn gone_since(&self, id: ReplicaId, seen: Time) -> Option<Time> {
        match self.member(id) {
            Some(member) => (!self.was_heard(member, LEASE)).then_some(member.caught_up),
            None => (seen.after(LEASE) < self.time).then_some(seen),
        }
    }

    /// Whether a replica that went without a word may have taken steps from before `at` with it.
    pub fn has_died_before(&self, id: ReplicaId, at: Time) -> bool {
        self.gone_since(id, at).is_some_and(|since| since <= at)
    }

    /// Whether another replica may yet store something that happened to a session before `at`.
    /// It may have passed on the failure of a call, or, if it observes, any message.
    pub fn may_hear_more(&self, me: ReplicaId, callers: &[ReplicaId], at: Time) -> bool {
        let has_part = |it: &&Member| it.id != me && (it.observes() || callers.contains(&it.id));
        callers.iter().any(|id| self.member(*id).is_none())
            || self.living().filter(has_part).any(|it| it.caught_up <= at)
    }

    /// No living replica has anything from before this still to store.
    pub fn horizon(&self) -> Time {
        let each = self.living().map(|member| member.caught_up);
        each.fold(self.time, Time::min)
    }

    fn absent_or_living_observers(&self) -> impl Iterator<Item = &Member> {
        (self.members.iter()).filter(|it| it.observes() && self.was_heard(it, ABSENCE))
    }

    pub fn has_observers(&self) -> bool {
        self.absent_or_living_observers().next().is_some()
    }

    /// Nothing that is still to come can overturn a finding from before this.
    pub fn settled(&self) -> Time {
        let each = self.absent_or_living_observers().map(|it| it.caught_up);
        each.fold(self.horizon(), Time::min)
    }

    /// Whether a replica that observes has never come back from an outage that began at `from`.
    /// Only it knew which sessions it let through meanwhile.
    pub fn lost_an_observer_in(&self, from: Time) -> bool {
        let went_then = |it: &Member| it.beat.0.abs_diff(from.0) < LEASE.as_nanos() as u64 / 2;
        (self.members.iter()).any(|it| it.observes() && went_then(it) && !self.was_heard(it, LEASE))
    }

    /// The same for the latest pause of all, until the store has been told. A replica that started
    /// afterwards cannot tell whether that was an outage.
    pub fn lost_an_observer_in_the_pause(&self) -> bool {
        let (paused, resumed) = self.pause;
        self.forgot < resumed && self.lost_an_observer_in(paused)
    }

    /// No outage or loss in this roster is later.
    pub fn latest_news(&self) -> Time {
        let ends = self.outages.iter().map(|(_, to)| *to);
        ends.fold(self.time.max(self.forgot), Time::max)
    }
}
