//! Finds the session of a message, or starts one.

use std::io;
use std::sync::Arc;

use sessc_ir::monitor::Opens;
use sessc_ir::session::{
    Arrival, CallId, Ending, Event, Failure, Fault, Limit, Mode, Phase, Session, Verdict,
};

use super::{Key, Table};
use crate::sessions::Edition;

/// A longer key is a `payload` violation.
pub const MAX_KEY_BYTES: usize = 4096;

impl Table {
    /// Whether a message belongs to the session that has its key, or is as if there were none.
    pub(super) fn joins(&self, slot: usize, opens: Opens) -> bool {
        match opens {
            Opens::NewKey => true,
            Opens::NewOrEndedKey => matches!(self.phase(slot), Some(Phase::Open | Phase::Blank)),
            // The attempt to open it may have failed because it had begun elsewhere.
            Opens::Never => self.phase(slot) != Some(Phase::Blank),
        }
    }

    /// Judges a message that answers no open call. Returns the key that its call goes on under.
    pub fn request(
        &mut self,
        edition: &Arc<Edition>,
        name: Option<Arc<str>>,
        arrival: Arrival,
    ) -> io::Result<(Option<Key>, Verdict)> {
        let (opens, key_in_reply) = edition.opening(arrival.message);
        let key = match (name, arrival.call) {
            (Some(name), _) if name.len() > MAX_KEY_BYTES => {
                let cause = format!("its session key is longer than {MAX_KEY_BYTES} bytes");
                return Ok((None, self.judge_keyless(edition, arrival, cause)));
            }
            (Some(name), _) => Key::Named(name),
            (None, Some(call)) if key_in_reply => Key::Unborn(call),
            (None, _) => {
                let cause = "it has no session key".into();
                return Ok((None, self.judge_keyless(edition, arrival, cause)));
            }
        };
        let known = self.slot_of(&key);
        let known = known.filter(|slot| self.joins(*slot, opens));
        if let Some(verdict) = known.and_then(|_| self.deny(edition, &key, &arrival)) {
            return Ok((None, verdict));
        }
        let slot = match known {
            Some(slot) if self.is_foreign(slot, edition) => {
                self.pass_by(slot, &key, edition, arrival.message);
                return Ok((None, Verdict::Unchecked));
            }
            Some(slot) => slot,
            None => match self.open(edition, &key, opens, &arrival) {
                Ok(slot) => slot,
                Err(verdict) => return Ok((None, verdict)),
            },
        };
        self.restart_if_only_ledger(slot);
        let verdict = self.deliver(slot, arrival);
        if !matches!(
            verdict,
            Ok(Verdict::Pass | Verdict::Held | Verdict::Unchecked)
        ) && known.is_none()
            && !self.has_only_ledger(slot)
            && self
                .session(&key)
                .is_none_or(|session| session.aborted().is_none())
        {
            self.remove(slot);
        }
        Ok((Some(key), verdict?))
    }

    /// Judges the reply to an open call. `born` is the key that it gives the session.
    pub fn reply(
        &mut self,
        key: Key,
        born: Option<Arc<str>>,
        mut arrival: Arrival,
    ) -> io::Result<(Key, Verdict)> {
        let slot = self.slot_of(&key);
        let Some((slot, tracked)) = slot.and_then(|slot| Some((slot, self.sessions.get(slot)?)))
        else {
            return Ok((key, Verdict::Unchecked));
        };
        if let Some(refusal) = tracked.session.aborted().cloned() {
            return Ok((key, Verdict::Refused(refusal.into())));
        }
        if !tracked
            .session
            .open_calls()
            .any(|open| Some(open) == arrival.call)
        {
            return Ok((key, Verdict::Unchecked));
        }
        let born = born.filter(|name| name.len() <= MAX_KEY_BYTES && key.name() != Some(name));
        if let Some(name) = born.filter(|name| self.is_free(name, &key, arrival.call)) {
            return self.give_birth(slot, key, Key::Named(name), arrival);
        }
        if key.name().is_some() {
            return Ok((key, self.deliver(slot, arrival)?));
        }
        // No later message can find this session, so nothing can release its reply.
        arrival.ordered = true;
        let verdict = self.deliver(slot, arrival);
        self.remove(slot);
        match verdict? {
            Verdict::Held => Ok((key, Verdict::Unchecked)),
            verdict => Ok((key, verdict)),
        }
    }

    fn give_birth(
        &mut self,
        slot: usize,
        own: Key,
        born: Key,
        arrival: Arrival,
    ) -> io::Result<(Key, Verdict)> {
        self.rename(slot, born.clone());
        let verdict = self.deliver(slot, arrival);
        let is_aborted = self.session(&born).and_then(Session::aborted).is_some();
        if is_aborted
            || !matches!(
                verdict,
                Ok(Verdict::Refused(_) | Verdict::OverLimit(_)) | Err(_)
            )
        {
            return Ok((born, verdict?));
        }
        // The caller never learns the key, so the reply to its next attempt may bring it again.
        match own {
            Key::Named(_) => self.rename(slot, own.clone()),
            Key::Unborn(_) => drop(self.remove(slot)),
        }
        Ok((own, verdict?))
    }

    /// Whether the session of `call` can take the name that its reply gives. A server may hand out
    /// the name of an ended session again, but the reply to a retry only repeats it.
    fn is_free(&self, name: &Arc<str>, own: &Key, call: Option<CallId>) -> bool {
        let (Some(edition), Some(own)) = (self.edition_of(own), self.session(own)) else {
            return false;
        };
        let request = call.and_then(|call| own.request_of(call));
        let reopens = request.is_some_and(|it| edition.opening(it).0 == Opens::NewOrEndedKey);
        let key = Key::Named(name.clone());
        let (Some(slot), Some(former)) = (self.slot_of(&key), self.session(&key)) else {
            return reopens || !self.evicted.contains(name);
        };
        let is_over = match reopens {
            true => !self.joins(slot, Opens::NewOrEndedKey),
            false => self.phase(slot) == Some(Phase::Ended) && former.aborted().is_none(),
        };
        is_over && !own.retries(former)
    }

    /// Under `observe`, a session whose step cannot be stored is no longer followed.
    fn deliver(&mut self, slot: usize, arrival: Arrival) -> io::Result<Verdict> {
        let (message, call, mode) = (arrival.message, arrival.call, arrival.mode);
        self.step(slot, Event::Message(arrival)).or_else(|error| {
            if mode == Mode::Observe
                && let Some(edition) = self.sessions.get(slot).map(|it| it.edition.clone())
            {
                let key = self.evict(slot);
                let reason = "the session store cannot be written".into();
                self.report(&edition, key.as_ref(), |s| {
                    s.unchecked(Some(message), reason)
                });
                return Ok(Verdict::Unchecked);
            }
            if let Some(call) = call {
                let lost = Ending::Failed(Failure::Indefinite);
                self.step_regardless(slot, Event::Ended(call, lost));
            }
            Err(error)
        })
    }

    fn judge_keyless(&mut self, edition: &Edition, mut arrival: Arrival, cause: String) -> Verdict {
        arrival.fault.get_or_insert(Fault::Invalid(cause));
        let observed = arrival.mode == Mode::Observe;
        let mut session = Session::start(&edition.ir.monitor, self.now);
        let outcome = session.step(&edition.ir.monitor, Event::Message(arrival), self.now);
        for finding in outcome.findings.into_iter().take(1) {
            self.report(edition, None, |subject| subject.finding(finding));
        }
        if observed {
            Verdict::Unchecked
        } else {
            outcome.verdict
        }
    }

    /// For what may come before any message of the session reaches the monitor.
    pub(super) fn find_or_open(
        &mut self,
        edition: &Arc<Edition>,
        key: &Key,
    ) -> Result<usize, Verdict> {
        match self.slot_of(key) {
            Some(slot) => Ok(slot),
            None if key.name().is_some_and(|it| it.len() > MAX_KEY_BYTES) => {
                Err(Verdict::Unchecked)
            }
            None => self.open(edition, key, Opens::NewKey, &Arrival::default()),
        }
    }

    fn open(
        &mut self,
        edition: &Arc<Edition>,
        key: &Key,
        opens: Opens,
        arrival: &Arrival,
    ) -> Result<usize, Verdict> {
        let message = arrival.message;
        let unfollowed = match key.name() {
            None => None,
            Some(_) if opens == Opens::Never => Some("the session began elsewhere or long ago"),
            Some(_) if self.now < self.adopt_until => Some("the session may predate this proxy"),
            Some(name) if opens == Opens::NewKey && self.evicted.contains(name) => {
                Some("the session was evicted before its end")
            }
            Some(_) if self.may_straggle(edition, arrival) => {
                Some("the session may have begun with calls that were unbound before")
            }
            Some(_) => None,
        };
        if let Some(reason) = unfollowed {
            self.report(edition, Some(key), |s| {
                s.unchecked(Some(message), reason.into())
            });
        }
        if self.slot_of(key).is_some() || self.make_room() {
            let session = match unfollowed {
                Some(_) => Session::unchecked(self.now),
                None => Session::start(&edition.ir.monitor, self.now),
            };
            return Ok(self.insert(edition, key.clone(), session, self.now));
        }
        let limit = Limit::Sessions(self.retention.max_sessions);
        if unfollowed.is_none() {
            if arrival.mode == Mode::Enforce {
                self.report(edition, Some(key), |subject| {
                    subject.over_limit(message, &limit)
                });
                return Err(Verdict::OverLimit(limit));
            }
            let reason = format!("the proxy has reached {limit}");
            self.report(edition, Some(key), |s| s.unchecked(Some(message), reason));
        }
        self.mark_evicted(key);
        Err(Verdict::Unchecked)
    }
}
