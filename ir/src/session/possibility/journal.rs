//! Taking the journal's messages again, and letting go of those that can no longer change.

use super::{Entry, Fate, Possibility, Remembered, Standing};
use crate::monitor::{Carriage, MessageId, SlotId};
use crate::session::context::Context;
use crate::session::matching::{Query, Rejection};
use crate::session::position::{Move, Position, Serial};

/// Past this length, the journal keeps only what an open call may have to undo.
const JOURNAL_WINDOW: usize = 256;
/// An empty journal keeps room for this many entries, since most calls need one.
const JOURNAL_ROOM: usize = 4;
/// Requests with a retry key that are remembered after they have left the journal.
const REMEMBERED: usize = 1024;

impl Entry {
    pub(super) fn starts_run(&self) -> bool {
        self.owner.began_with(self.serial)
    }

    /// Whether removing its run is all that undoing it takes.
    pub(super) fn touches_only_its_run(&self, cx: &Context) -> bool {
        let is_shared =
            |slot: &SlotId| (cx.monitor.slots.get(slot.index())).is_some_and(|slot| slot.shared);
        self.starts_run()
            && cx.edge(self.edge).is_some_and(|edge| {
                let assigned = edge.assignments.iter().map(|assignment| &assignment.slot);
                !assigned.chain(&edge.resets).any(is_shared)
            })
    }

    /// Takes the message at `position`. It has gone on already, so with `lenient` a guard that
    /// fails now does not stop it.
    pub(super) fn retake<'a>(
        &mut self,
        cx: &Context<'a>,
        position: &mut Position,
        lenient: bool,
    ) -> Result<(), Rejection<'a>> {
        let mut query = Query {
            message: self.message,
            payload: &self.payload,
            arrived: self.moments.arrived,
            retried: self.moments.retried,
            owner: (!self.starts_run()).then_some(self.owner),
            run: self.owner.given_number(),
            forced: false,
            is_at_fault: self.forced,
        };
        let mut chosen: Option<(Move, _)> = None;
        let mut choose = |step: Move, writes| {
            let is_better =
                |(other, _): &(Move, _)| other.edge != self.edge && step.edge == self.edge;
            if chosen.as_ref().is_none_or(is_better) {
                chosen = Some((step, writes));
            }
        };
        if let Err(rejection) = position.moves(cx, &query, &mut choose) {
            query.forced = lenient || self.forced;
            (position.moves(cx, &query, choose)).map_err(|_| rejection)?;
        }
        let (step, writes) = chosen.ok_or_else(Rejection::default)?;
        self.edge = step.edge;
        self.owner = position.take(cx, &step, writes, self.serial, self.moments);
        if self.abandons_run {
            position.remove(cx, self.owner);
        }
        Ok(())
    }
}

impl Possibility {
    /// Call this before the position changes by an entry that will be kept.
    pub(super) fn open_journal(&mut self) {
        if self.base.is_none() {
            self.base = Some(self.position.clone());
        }
    }

    /// Recomputes the position. An entry that no longer fits is parked if it is `lenient`, and
    /// refutes this possibility otherwise. Returns the entries that were parked.
    pub(super) fn rebuild<'a>(
        &mut self,
        cx: &Context<'a>,
        lenient: impl Fn(&Entry) -> bool,
    ) -> Result<Vec<Serial>, Rejection<'a>> {
        let Some(mut position) = self.base.clone() else {
            return Ok(Vec::new());
        };
        let mut orphans = Vec::new();
        for entry in self.journal.iter_mut().filter(|entry| !entry.parked) {
            let lenient = lenient(entry);
            if !(entry.answers).is_some_and(|request| orphans.contains(&request)) {
                match entry.retake(cx, &mut position, lenient) {
                    Ok(()) => continue,
                    Err(rejection) if !lenient => return Err(rejection),
                    Err(_) => {}
                }
            }
            entry.parked = true;
            orphans.push(entry.serial);
        }
        self.position = position;
        Ok(orphans)
    }

    /// As [`Self::rebuild`], when nothing can refute the possibility.
    pub(super) fn rebuild_leniently(&mut self, cx: &Context) -> Vec<Serial> {
        self.rebuild(cx, |_| true).unwrap_or_default()
    }

    pub(super) fn position_before(&self, cx: &Context, index: usize) -> Option<Position> {
        let mut position = self.base.clone()?;
        for entry in self.journal.range(..index).filter(|entry| !entry.parked) {
            entry.clone().retake(cx, &mut position, true).ok()?;
        }
        Some(position)
    }

    /// Takes the parked entries that fit by now, in their order.
    pub(super) fn unpark(&mut self, cx: &Context) {
        while let Some(index) = self.journal.iter().position(|entry| entry.parked) {
            let Some(entry) = self.journal.get_mut(index) else {
                return;
            };
            if entry.retake(cx, &mut self.position, true).is_err() {
                return;
            }
            entry.parked = false;
            let entry = self.journal.remove(index);
            self.journal.extend(entry);
        }
    }

    pub(super) fn discard(&mut self, serials: &[Serial]) {
        self.journal.retain(|e| !serials.contains(&e.serial));
        for attempt in (self.attempts.iter_mut()).filter(|a| serials.contains(&a.request)) {
            attempt.standing = Standing::Void;
        }
    }

    fn may_be_retried(&self, cx: &Context, index: usize, entry: &Entry) -> bool {
        let supersedes = |later: &Entry| {
            later.fate == Fate::Happened && is_request_like(cx, later.message, entry.message)
        };
        entry.identity.is_some_and(|identity| {
            identity.retry_key.is_some() || !self.journal.range(index + 1..).any(supersedes)
        })
    }

    fn must_stay(&self, cx: &Context, index: usize, entry: &Entry) -> bool {
        let old = self.journal.len() - index > JOURNAL_WINDOW;
        match entry.fate {
            Fate::Open | Fate::Doubtful { .. } if self.is_attempted(entry.serial) => {
                !(old && entry.touches_only_its_run(cx))
            }
            Fate::Open | Fate::Doubtful { .. } => true,
            Fate::Happened => !old && (entry.parked || self.may_be_retried(cx, index, entry)),
        }
    }

    /// Moves the entries that can no longer change out of the journal.
    pub fn settle(&mut self, cx: &Context) {
        let mut entries = self.journal.iter().enumerate();
        let first_kept = entries.position(|(index, entry)| self.must_stay(cx, index, entry));
        let count = first_kept.unwrap_or(self.journal.len());
        if first_kept.is_none() {
            self.base = None;
        }
        for _ in 0..count {
            let Some(mut entry) = self.journal.pop_front() else {
                break;
            };
            (self.attempts).retain(|a| a.call.is_some() || a.request != entry.serial);
            if entry.parked {
                self.discard(&[entry.serial]);
                continue;
            }
            if let Some(base) = &mut self.base {
                // The position was reached by this entry from this base, so it fits.
                let _ = entry.retake(cx, base, true);
            }
            self.remember(cx, &entry);
        }
        if self.journal.is_empty() {
            self.journal.shrink_to(JOURNAL_ROOM);
        }
    }

    pub(super) fn remember(&mut self, cx: &Context, entry: &Entry) {
        self.remembered.retain_mut(|earlier| {
            earlier.answered |= entry.answers == Some(earlier.serial);
            earlier.last &= !is_request_like(cx, entry.message, earlier.message);
            earlier.last || earlier.identity.retry_key.is_some()
        });
        // A run that was abandoned cannot be revived from here, so its retry must start a new one.
        if let Some(identity) = entry.identity.filter(|_| !entry.abandons_run) {
            if self.remembered.len() >= REMEMBERED {
                self.remembered.pop_front();
            }
            self.remembered.push_back(Remembered {
                serial: entry.serial,
                message: entry.message,
                owner: entry.owner,
                identity,
                answered: false,
                last: true,
            });
        }
    }

    /// The doubt that keeps an overlong journal from being settled.
    pub fn stale_doubt(&self) -> Option<Serial> {
        let oldest = self.journal.front()?;
        (self.journal.len() > JOURNAL_WINDOW && self.is_in_doubt(oldest)).then_some(oldest.serial)
    }
}

/// Whether `message` is a request from the caller of `like` to its callee.
pub(super) fn is_request_like(cx: &Context, message: MessageId, like: MessageId) -> bool {
    matches!(cx.carriage(message), Carriage::Request { .. }) && cx.ends(message) == cx.ends(like)
}
