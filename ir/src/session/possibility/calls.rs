//! How calls end, and the other accounts that a failure leaves open.

use super::{Attempt, Entry, Fate, Possibility, Standing};
use crate::monitor::{Carriage, RoleId};
use crate::session::context::Context;
use crate::session::position::{Serial, StrandId};
use crate::session::{CallId, Ending, Failure, MAX_POSSIBILITIES};

const DOUBTS_IN_FULL: usize = MAX_POSSIBILITIES.ilog2() as usize;

/// What else may have happened, given the calls in doubt.
pub struct Alternatives {
    pub found: Vec<Possibility>,
    /// False if there were too many to try them all.
    pub complete: bool,
}

impl Attempt {
    fn is_once(&self, cx: &Context) -> bool {
        matches!(
            cx.carriage(self.message),
            Carriage::Request { once: true, .. }
        )
    }
}

impl Possibility {
    /// Whether this end of a call rules out a possibility that lay dormant for it.
    pub fn is_refuted_by(&self, cx: &Context, call: CallId, ending: Ending) -> bool {
        let attempt = self.attempts.iter().find(|a| a.call == Some(call));
        attempt.is_some_and(|attempt| match (attempt.standing, ending) {
            (Standing::Refuting { .. }, Ending::Acknowledged) => true,
            (Standing::Refuting { resends }, Ending::Failed(Failure::Indefinite)) => {
                resends || attempt.is_once(cx)
            }
            _ => false,
        })
    }

    pub(super) fn close(&mut self, call: Option<CallId>, request: Serial) {
        (self.attempts).retain(|attempt| (attempt.call, attempt.request) != (call, request));
    }

    pub(super) fn confirm(&mut self, request: Serial) {
        if let Some(entry) = self.entry_mut(request) {
            entry.fate = Fate::Happened;
        }
    }

    /// Ends a call, just before the message `next` comes. Undoing it may give a second possibility.
    pub fn end_call(
        &mut self,
        cx: &Context,
        call: CallId,
        ending: Ending,
        next: Serial,
    ) -> Option<Possibility> {
        let attempt = *self.attempts.iter().find(|a| a.call == Some(call))?;
        self.close(attempt.call, attempt.request);
        let failure = match ending {
            _ if attempt.standing != Standing::Taken => return None,
            Ending::Acknowledged => {
                self.confirm(attempt.request);
                return None;
            }
            Ending::Failed(failure) => failure,
        };

        let last_attempt = !self.is_attempted(attempt.request);
        let fate = self.entry_mut(attempt.request).map(|entry| {
            if failure == Failure::Indefinite && entry.fate != Fate::Happened {
                entry.fate = match attempt.is_once(cx) {
                    true => Fate::Happened,
                    false => Fate::Doubtful { before: next },
                };
            }
            entry.fate
        });
        if !last_attempt {
            return None;
        }
        if fate == Some(Fate::Open) {
            self.discard(&[attempt.request]);
            let orphans = self.rebuild_leniently(cx);
            return self.drop_orphans(cx, &orphans, cx.sender(attempt.message));
        }
        self.abandon_run(cx, &attempt, failure);
        None
    }

    /// Drops the entries that depended on a request which did not happen. If its caller sent them
    /// without waiting, it may resend only that request, so the result keeps them for that.
    fn drop_orphans(
        &mut self,
        cx: &Context,
        orphans: &[Serial],
        caller: RoleId,
    ) -> Option<Possibility> {
        let first = self.entry(*orphans.first()?)?;
        let sent_ahead = cx.sender(first.message) == caller;
        let kept = sent_ahead.then(|| self.clone());
        self.discard(orphans);
        kept
    }

    /// Ends a run whose last step would have been the reply that is now lost.
    fn abandon_run(&mut self, cx: &Context, attempt: &Attempt, failure: Failure) {
        let run = attempt.owner;
        let settled = self.entry(attempt.request).is_none();
        // Only a request that touches nothing but its run leaves the journal while it is open.
        let undone = settled && failure == Failure::Definite && run.began_with(attempt.request);
        if !undone && !self.position.only_awaits_reply(cx, run, attempt.message) {
            return;
        }
        self.position.remove(cx, run);
        match (self.journal.iter_mut()).rfind(|entry| entry.owner == run && !entry.parked) {
            Some(last) => {
                last.abandons_run = true;
                // With its run gone, it makes no difference whether it happened.
                if last.touches_only_its_run(cx) {
                    last.fate = Fate::Happened;
                }
            }
            None => {
                if let Some(base) = &mut self.base {
                    base.remove(cx, run);
                }
            }
        }
    }

    /// Lets a retry finish the run that was abandoned for want of a reply.
    pub(super) fn revive_run(&mut self, run: StrandId) {
        for entry in self.journal.iter_mut().filter(|entry| entry.owner == run) {
            entry.abandons_run = false;
        }
    }

    /// While a retry is open, the request counts as happened.
    pub(super) fn is_in_doubt(&self, entry: &Entry) -> bool {
        matches!(entry.fate, Fate::Doubtful { .. }) && !self.is_attempted(entry.serial)
    }

    pub fn doubts(&self) -> impl Iterator<Item = Serial> {
        let doubtful = self.journal.iter().filter(|entry| self.is_in_doubt(entry));
        doubtful.map(|entry| entry.serial)
    }

    /// Forgets each of these doubtful requests whose effects later messages have all overwritten.
    pub fn forget_if_moot(&mut self, cx: &Context, doubts: &[Serial]) {
        for doubt in doubts {
            let mut others = self.without(cx, &[], &[*doubt]);
            if let Some(other) = others.pop_if(|other| other.position == self.position) {
                *self = other;
            }
        }
    }

    /// The doubts, which are first thinned out if there are too many to try every combination.
    pub fn weighty_doubts(&mut self, cx: &Context) -> Vec<Serial> {
        let doubts: Vec<_> = self.doubts().collect();
        if doubts.len() <= DOUBTS_IN_FULL {
            return doubts;
        }
        self.forget_if_moot(cx, &doubts);
        self.doubts().collect()
    }

    /// Settles these doubts as having happened, and returns the other ways to settle them.
    pub fn decide(&mut self, cx: &Context, doubts: &[Serial]) -> Alternatives {
        let alternatives = self.alternatives(cx, doubts);
        doubts.iter().for_each(|serial| self.confirm(*serial));
        alternatives
    }

    /// The possibilities in which some of these doubtful requests did not happen.
    pub fn alternatives(&self, cx: &Context, doubts: &[Serial]) -> Alternatives {
        let complete = doubts.len() <= DOUBTS_IN_FULL;
        let subsets: Vec<Vec<Serial>> = if complete {
            let members = |mask: usize| {
                let chosen = (0..).zip(doubts).filter(|(bit, _)| mask >> bit & 1 == 1);
                chosen.map(|(_, serial)| *serial).collect()
            };
            (1..1 << doubts.len()).map(members).collect()
        } else {
            // The likeliest: one lost request, or an outage that lost all from some moment on.
            let singles = doubts.iter().rev().map(|serial| vec![*serial]);
            let tails = (0..doubts.len() - 1).filter_map(|i| doubts.get(i..).map(<[_]>::to_vec));
            let half = MAX_POSSIBILITIES / 2;
            tails.take(half).chain(singles.take(half)).collect()
        };
        let found = (subsets.iter()).flat_map(|lost| self.without(cx, doubts, lost));
        Alternatives {
            found: found.collect(),
            complete,
        }
    }

    fn without(&self, cx: &Context, doubts: &[Serial], lost: &[Serial]) -> Vec<Possibility> {
        let lost_entries = || lost.iter().filter_map(|serial| self.entry(*serial));
        let open_spans: Vec<_> = lost_entries()
            .filter_map(|entry| match entry.fate {
                Fate::Doubtful { before } => Some(entry.serial..before),
                _ => None,
            })
            .collect();
        let mut other = self.clone();
        other.discard(lost);
        doubts.iter().for_each(|serial| other.confirm(*serial));
        // What came while the call was open relied on it in good faith; what came later did not.
        let in_good_faith = |entry: &Entry| open_spans.iter().any(|s| s.contains(&entry.serial));
        let (Ok(orphans), Some(first)) = (other.rebuild(cx, in_good_faith), lost_entries().next())
        else {
            return Vec::new();
        };
        let kept = other.drop_orphans(cx, &orphans, cx.sender(first.message));
        [other].into_iter().chain(kept).collect()
    }
}
