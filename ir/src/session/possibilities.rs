//! Every account of a session that is still open. A message passes if any of them allows it.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::context::Context;
use super::deadline::{Deadline, Spent};
use super::matching::Rejection;
use super::position::Serial;
use super::possibility::{Candidate, Possibility, Way, Ways};
use super::{CallId, EdgeId, Ending, Limit, MAX_POSSIBILITIES};
use crate::monitor::MessageId;

/// A client that polls repeats itself without end, and each repeat may be a retry or new. Only
/// this many readings are kept: those with the most retries, and those with the fewest.
const READINGS_OF_REPEATS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Possibilities {
    all: SmallVec<[Possibility; 1]>,
    /// Some were dropped at the limit, so nobody can be blamed with certainty.
    pub pruned: bool,
}

impl Possibilities {
    pub fn start(cx: &Context) -> Possibilities {
        Possibilities {
            all: smallvec![Possibility::start(cx)],
            pruned: false,
        }
    }

    /// Those that are not dormant. There is always one, unless the session is unchecked.
    pub fn iter(&self) -> impl Iterator<Item = &Possibility> {
        self.all
            .iter()
            .filter(|possibility| !possibility.is_dormant())
    }

    /// Keeps the possibilities that allow the message, or changes nothing if none does.
    pub fn judge<'a>(
        &mut self,
        cx: &Context<'a>,
        it: &Candidate,
    ) -> Result<Option<EdgeId>, Rejection<'a>> {
        // Nearly always there is one account, and one way for it to go on.
        let mut ways = Ways::new();
        if let [only] = &mut self.all[..]
            && !only.is_dormant()
            && only.ways(cx, it, &mut ways).is_ok()
            && ways.len() == 1
            && let Some(way) = ways.pop()
        {
            let edge = way.edge();
            only.accept(cx, it, way);
            self.tidy(cx);
            return Ok(edge);
        }
        self.judge_each(cx, it)
    }

    fn judge_each<'a>(
        &mut self,
        cx: &Context<'a>,
        it: &Candidate,
    ) -> Result<Option<EdgeId>, Rejection<'a>> {
        let mut rejection = Rejection::default();
        let mut accepting = Vec::new();
        let mut revived = Vec::new();
        let mut complete = !self.pruned;
        let mut allowed = false;
        for possibility in &mut self.all {
            if possibility.is_dormant() {
                let mut ways = Ways::new();
                let _decides_nothing = possibility.ways(cx, it, &mut ways);
                accepting.push(ways);
                continue;
            }
            let mut ways_of = |possibility: &Possibility| {
                let mut ways = Ways::new();
                match possibility.ways(cx, it, &mut ways) {
                    Ok(()) => allowed = true,
                    Err(more) => rejection.merge(more),
                }
                ways
            };
            let ways = ways_of(possibility);
            if ways.is_empty() {
                let doubts = possibility.weighty_doubts(cx);
                let alternatives = possibility.alternatives(cx, &doubts);
                complete &= alternatives.complete;
                let tried = alternatives.found.into_iter().map(|p| (ways_of(&p), p));
                revived.extend(tried.filter(|(ways, _)| !ways.is_empty()));
            }
            accepting.push(ways);
        }
        let all_ways = || (accepting.iter().chain(revived.iter().map(|(ways, _)| ways))).flatten();
        if !allowed {
            if !complete {
                rejection.merge(Rejection::over_limit(Limit::Possibilities));
            }
            return Err(rejection);
        }
        let edge = all_ways().find_map(Way::edge);
        let repeats = all_ways().any(Way::is_retry) && edge.is_some();
        self.pruned = !complete;
        let before = self.iter().count();
        let current = accepting.into_iter().zip(std::mem::take(&mut self.all));
        let mut all: Vec<_> = current.chain(revived).collect();
        // Those that will be dormant go last, where a limit drops them first.
        all.sort_by_key(|(ways, possibility)| ways.is_empty() || possibility.is_dormant());
        self.branch(cx, it, all.into_iter());
        self.merge_equivalent(cx);
        if repeats {
            let keep = READINGS_OF_REPEATS.max(before);
            let middle = keep / 2..self.iter().count().saturating_sub(keep - keep / 2);
            if !middle.is_empty() {
                self.all.drain(middle);
            }
        }
        self.tidy(cx);
        Ok(edge)
    }

    fn branch(
        &mut self,
        cx: &Context,
        it: &Candidate,
        accepting: impl Iterator<Item = (Ways, Possibility)>,
    ) {
        for (ways, mut possibility) in accepting {
            if ways.is_empty() {
                if possibility.lie_dormant(cx, it) {
                    self.all.push(possibility);
                }
                continue;
            }
            let copies = std::iter::repeat_n(possibility, ways.len());
            for (way, mut copy) in ways.into_iter().zip(copies) {
                // Twice the limit, since many of them may turn out to be the same.
                if self.all.len() >= 2 * MAX_POSSIBILITIES {
                    self.pruned = true;
                    return;
                }
                copy.accept(cx, it, way);
                self.all.push(copy);
            }
        }
    }

    pub fn end_call(&mut self, cx: &Context, call: CallId, ending: Ending, next: Serial) {
        self.all.retain(|p| !p.is_refuted_by(cx, call, ending));
        let each = self.all.iter_mut();
        let more: Vec<_> = (each.filter_map(|p| p.end_call(cx, call, ending, next))).collect();
        self.all.extend(more);
        self.tidy(cx);
    }

    /// Spells out every possibility that a doubt stands for.
    pub fn decide_doubts(&mut self, cx: &Context) {
        self.decide(cx, |possibility| possibility.weighty_doubts(cx));
        self.tidy(cx);
    }

    fn decide(&mut self, cx: &Context, doubts_of: impl Fn(&mut Possibility) -> Vec<Serial>) {
        let mut more = Vec::new();
        for possibility in &mut self.all {
            let doubts = doubts_of(possibility);
            let alternatives = possibility.decide(cx, &doubts);
            let room = MAX_POSSIBILITIES.saturating_sub(more.len());
            self.pruned |= !alternatives.complete || alternatives.found.len() > room;
            more.extend(alternatives.found.into_iter().take(room));
        }
        self.all.extend(more);
    }

    fn tidy(&mut self, cx: &Context) {
        loop {
            self.all.iter_mut().for_each(|p| p.settle(cx));
            self.merge_equivalent(cx);
            if self.all.len() > MAX_POSSIBILITIES {
                self.all.sort_by_key(Possibility::is_dormant);
                self.all.truncate(MAX_POSSIBILITIES);
                self.pruned = true;
            }
            if self.all.iter().all(|p| p.stale_doubt().is_none()) {
                return;
            }
            self.decide(cx, |possibility| {
                let stale = possibility.stale_doubt();
                possibility.forget_if_moot(cx, stale.as_slice());
                let remains = stale.filter(|_| possibility.stale_doubt() == stale);
                remains.into_iter().collect()
            });
        }
    }

    fn merge_equivalent(&mut self, cx: &Context) {
        if self.all.len() > 1 {
            for next in std::mem::take(&mut self.all) {
                if !self.all.iter().any(|kept| kept.is_equivalent(cx, &next)) {
                    self.all.push(next);
                }
            }
        }
    }

    /// The last moment that any possibility permits silence until.
    pub fn deadline<'a>(&self, cx: &Context<'a>, spent: &[Spent]) -> Option<Deadline<'a>> {
        let mut latest: Option<Deadline> = None;
        for possibility in self.iter() {
            let deadline = possibility.position.next_deadline(cx, spent)?;
            latest = latest.filter(|l| l.at >= deadline.at).or(Some(deadline));
        }
        latest
    }

    pub fn has_doubts(&self) -> bool {
        self.iter().any(|p| p.doubts().next().is_some())
    }

    pub fn expected(&self, cx: &Context) -> Vec<MessageId> {
        let mut expected = Vec::new();
        for possibility in self.iter() {
            possibility.position.collect_expected(cx, &mut expected);
            let doubts: Vec<_> = possibility.doubts().collect();
            for other in possibility.alternatives(cx, &doubts).found {
                other.position.collect_expected(cx, &mut expected);
            }
        }
        expected.sort_unstable();
        expected.dedup();
        expected
    }
}
