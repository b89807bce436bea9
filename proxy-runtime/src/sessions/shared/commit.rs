//! Runs a transaction until the store takes it.

use std::time::{Duration, Instant};

use sessc_ir::session::CallId;

use super::TIMEOUT;
use super::clock::to_millis;
use super::job::Job;
use super::lane::Lane;
use super::node::Node;
use super::stored::{Found, Place};
use super::transaction::{self, Outcome, Setting, Write};
use super::{PARTITIONS, Trouble, text};
use crate::sessions::Key;
use crate::sessions::evicted::CAPACITY;

/// Between two tries at a session whose turn another replica has.
const TURN_PAUSE: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Failed {
    /// The store may have taken the write, and its answer been lost.
    pub maybe_stored: bool,
}

enum Swapped {
    /// With what is there now.
    Done(Found),
    Differs(Found),
}

impl Node {
    /// `found` is a guess at what the store holds, and is brought up to date.
    pub async fn commit(
        &self,
        place: &Place,
        lane: &Lane,
        found: &mut Found,
        jobs: &[Job],
    ) -> Result<Outcome, Failed> {
        let began = Instant::now();
        let (partition, token) = (self.partition(place), self.next_token());
        let born = jobs.first().and_then(Job::born);
        let born = born.map(|key| (key, self.common.vault.place(key)));
        let mut former = Found::default();
        if let Some((_, born)) = &born {
            // Only one of the two is written, so neither may be a guess.
            let (own, other) = tokio::join!(self.read(place, found), self.read(born, &former));
            (*found, former) = (own?, other?);
        }
        // The first try is only a guess, so to lose it is no sign of a race.
        let mut wants_turn = false;
        while began.elapsed() < TIMEOUT {
            let stored = self.open(place, found).await?;
            if let Some((_, born)) = &born {
                self.open(born, &former).await?;
            }
            let key = lane.key.borrow().clone().or(stored);
            // With no key there is no session, but there may be a timer to clear.
            let key = key.unwrap_or(Key::Unborn(CallId(0)));
            let clock = partition.clock();
            let setting = Setting {
                node: self,
                roster: &partition.roster(),
                clock,
                now: clock.at(Instant::now()),
                key: &key,
                found,
                born: born.as_ref().map(|(key, _)| (*key, &former)),
                token,
            };
            let mut outcome = transaction::run(&setting, jobs);
            let (place, found) = match &born {
                Some((_, born)) if outcome.moved => (born, &mut former),
                _ => (place, &mut *found),
            };
            let write = outcome.write.take();
            let (now, is_done) = match self.swap(place, found, write.as_ref(), wants_turn).await? {
                Swapped::Done(now) => (now, true),
                Swapped::Differs(now) => {
                    let stored = self.common.vault.open_session(&now);
                    (now, stored.is_some_and(|it| it.commits.contains(&token)))
                }
            };
            (*found, wants_turn) = (now, true);
            if is_done {
                return Ok(outcome);
            }
        }
        Err(Failed::default())
    }

    /// Makes sure that the session's IR is known, and gives its key.
    async fn open(&self, place: &Place, found: &Found) -> Result<Option<Key>, Failed> {
        let Some(stored) = self.common.vault.open_session(found) else {
            return Ok(None);
        };
        if let Some(kept) = stored.kept {
            let learnt = self.learn(self.partition(place), kept.edition).await;
            learnt.map_err(|trouble| self.failure(place, &trouble, false))?;
        }
        Ok(Some(stored.key))
    }

    fn failure(&self, place: &Place, trouble: &Trouble, maybe_stored: bool) -> Failed {
        self.note_trouble(self.partition(place), trouble);
        Failed { maybe_stored }
    }

    async fn read(&self, place: &Place, guess: &Found) -> Result<Found, Failed> {
        let (Swapped::Done(found) | Swapped::Differs(found)) =
            self.swap(place, guess, None, false).await?;
        Ok(found)
    }

    async fn swap(
        &self,
        place: &Place,
        expected: &Found,
        write: Option<&Write>,
        wants_turn: bool,
    ) -> Result<Swapped, Failed> {
        let partition = self.partition(place);
        if partition.is_down() {
            return Err(Failed::default());
        }
        let kept = write.and_then(|write| write.stored.as_ref()?.kept.as_ref());
        if let Some(edition) = kept.and_then(|kept| self.common.catalog.get(kept.edition)) {
            let published = self.publish(partition, &edition).await;
            published.map_err(|trouble| self.failure(place, &trouble, false))?;
        }
        let swapped = self.run_swap(place, expected, write, wants_turn).await;
        swapped.map_err(|trouble| self.failure(place, &trouble, write.is_some()))
    }

    async fn run_swap(
        &self,
        place: &Place,
        expected: &Found,
        write: Option<&Write>,
        wants_turn: bool,
    ) -> Result<Swapped, Trouble> {
        let partition = self.partition(place);
        let names = ["timers", "spare", "evicted", "editions"];
        let mut keys = vec![partition.key(format_args!("session:{}", place.id))];
        keys.extend(names.map(|name| partition.key(name)));
        keys.push(partition.key(format_args!("turn:{}", place.id)));
        keys.push(partition.count_key(self.common.me));
        let counted = partition.counted.get().to_string();
        let me = self.common.me.0.to_string();
        let mut arguments = vec![place.id.as_bytes(), me.as_bytes(), counted.as_bytes()];
        arguments.extend([expected.version(), if wants_turn { b"yes" } else { b"" }]);

        let mut value = expected.clone();
        let details;
        if let Some(write) = write {
            let now = partition.clock().at(Instant::now());
            let stored = write.stored.as_ref();
            let sealed = stored.map(|stored| self.common.vault.close_session(stored));
            value = sealed.transpose()?.unwrap_or_default();
            let edition = stored.and_then(|stored| stored.kept.as_ref());
            details = [
                Some(to_millis(now.after(TIMEOUT * 9 / 10))),
                Some(to_millis(write.wakeup.offset(1_000_000))),
                Some(self.linger.clone()),
                write.is_spare.then(|| to_millis(now)),
                edition.map(|kept| kept.edition.0.to_string()),
                (write.is_evicted).then(|| (CAPACITY / PARTITIONS).to_string()),
            ];
            arguments.push(&value.0);
            arguments.extend(
                details
                    .iter()
                    .map(|it| it.as_deref().unwrap_or("").as_bytes()),
            );
            keys.extend(write.addressees.iter().map(|id| partition.mailbox_key(*id)));
        }
        let began = Instant::now();
        let mut rows = self.valkey.run(&self.swap, &keys, &arguments).await?;
        while rows == [[b"busy"]] {
            if began.elapsed() > TIMEOUT / 2 {
                return Ok(Swapped::Differs(expected.clone()));
            }
            tokio::time::sleep(TURN_PAUSE).await;
            if let Some(wants_turn) = arguments.get_mut(4) {
                *wants_turn = b"yes";
            }
            rows = self.valkey.run(&self.swap, &keys, &arguments).await?;
        }
        let mut row = rows.into_iter().flatten();
        match (text(&row.next().unwrap_or_default()), row.next()) {
            ("same", _) => Ok(Swapped::Done(value)),
            ("differs", Some(found)) => Ok(Swapped::Differs(Found(found))),
            ("written", Some(count)) => {
                partition.count(text(&count).parse().unwrap_or(0));
                let is_evicted = value.is_nothing() && write.is_some_and(|it| it.is_evicted);
                Ok(Swapped::Done(if is_evicted {
                    Found::evicted()
                } else {
                    value
                }))
            }
            ("forgotten", _) => Err(Trouble::passing("it has lost data")),
            _ => Err(Trouble::passing("it does not answer in time")),
        }
    }
}
