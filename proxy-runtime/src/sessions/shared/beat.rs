//! Five times a second, a replica tells each partition that it is up, and is given its work.

use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use sessc_ir::Time;

use super::clock::{StoreClock, before, from_millis, to_millis};
use super::job::{Job, Task};
use super::node::Node;
use super::partition::Partition;
use super::roster::{Member, Roster, Standing};
use super::stored::{FORMAT_VERSION, Place};
use super::{BEAT, OBSERVER_PATIENCE, PARTITIONS, Rows, Trouble, text};
use crate::sessions::EditionId;

/// Timers fire this late, so that a message whose refusal is in question is settled first.
const TIMER_LAG: Duration = Duration::from_millis(250);

/// The store's answer.
struct News {
    roster: Roster,
    writes: u64,
    sessions: usize,
    spare: usize,
    editions: Vec<EditionId>,
    due: Vec<String>,
    shed: Vec<String>,
    mail: Vec<String>,
}

impl Node {
    pub async fn keep_beating(self: Rc<Self>, partition: Rc<Partition>) {
        // When this replica's latest outage began, until its effect on the others is known.
        let mut outage = None;
        let mut heard = Instant::now();
        loop {
            let began = Instant::now();
            if partition.is_down() && partition.store_clock.get().is_some() {
                partition.note_trouble_since(heard);
                outage = Some(partition.clock().at(heard));
            }
            if self.beat(&partition, self.standing()).await.is_ok() {
                heard = began;
                let roster = partition.roster();
                let has_lost = outage.take_if(|from| roster.lost_an_observer_in(*from));
                if has_lost.is_some() || roster.lost_an_observer_in_the_pause() {
                    partition.forget();
                }
            }
            tokio::time::sleep_until((began + BEAT).into()).await;
        }
    }

    pub async fn beat(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        standing: Standing,
    ) -> Result<(), Trouble> {
        let (mut beaten, editions) = (Ok(()), partition.editions.borrow().clone());
        // The first only sets the clock, without which this replica can tell of nothing.
        if partition.store_clock.get().is_none() {
            beaten = self.exchange(partition, standing).await;
        }
        if beaten.is_ok() {
            beaten = self.exchange(partition, standing).await;
        }
        // Before the partition counts as up.
        if beaten.is_ok() && (partition.is_down() || editions != *partition.editions.borrow()) {
            beaten = self.learn_all(partition).await;
        }
        match &beaten {
            Ok(()) => self.note_recovery(partition),
            Err(trouble) => self.note_trouble(partition, trouble),
        }
        beaten
    }

    async fn exchange(
        self: &Rc<Self>,
        partition: &Rc<Partition>,
        standing: Standing,
    ) -> Result<(), Trouble> {
        let me = self.common.me;
        let clock = partition.store_clock.get();
        let edition = self.common.catalog.announced();
        if clock.is_some() {
            self.publish(partition, &edition).await?;
        }
        let asked = self.admit();
        let caught_up = partition.oldest_news().unwrap_or(asked);
        let trouble_since = clock.and_then(|_| partition.trouble_since.take());
        let has_forgotten = partition.has_forgotten.take();
        let earlier = partition.roster();
        let horizon = before(earlier.horizon(), TIMER_LAG);
        let surplus = (self.session_count()).saturating_sub(self.settings.max_sessions);
        let in_millis = |moment: Option<Instant>| Some(to_millis(clock?.at(moment?)));
        let words = [
            me.0.to_string(),
            FORMAT_VERSION.to_string(),
            self.common.vault.check.clone(),
            partition.counted.get().to_string(),
            standing.name().into(),
            in_millis(Some(caught_up)).unwrap_or("0".into()),
            in_millis(trouble_since).unwrap_or_default(),
            if has_forgotten { "yes" } else { "" }.into(),
            to_millis(horizon),
            surplus.div_ceil(PARTITIONS).to_string(),
            self.linger.clone(),
            edition.id.0.to_string(),
        ];
        let arguments = words.each_ref().map(String::as_bytes);
        let names = [
            "meta", "members", "outages", "timers", "spare", "evicted", "editions", "irs",
        ];
        let mut keys = Vec::from(names.map(|name| partition.key(name)));
        keys.extend([partition.count_key(me), partition.mailbox_key(me)]);

        let mut run = std::pin::pin!(self.valkey.run(&self.beat, &keys, &arguments));
        let prompt = tokio::time::timeout(OBSERVER_PATIENCE, &mut run).await;
        (self.common).set_lagging(partition.index, !matches!(prompt, Ok(Ok(_))));
        let rows = match prompt {
            Ok(rows) => rows,
            Err(_) => run.await,
        };
        let news = rows.and_then(News::read).inspect_err(|_| {
            trouble_since.inspect(|since| partition.note_trouble_since(*since));
            (partition.has_forgotten).update(|again| again || has_forgotten);
        })?;
        let clock = StoreClock::read(clock, news.roster.time, asked, Instant::now());
        partition.store_clock.set(Some(clock));
        if news.roster.forgot > earlier.forgot && earlier.time > Time(0) {
            self.log_loss();
        }
        self.take_in(partition, news, horizon);
        Ok(())
    }

    fn take_in(self: &Rc<Self>, partition: &Rc<Partition>, news: News, horizon: Time) {
        let settled = news.roster.settled();
        partition.count(news.writes);
        partition.sessions.set(news.sessions);
        partition.spare.set(news.spare);
        partition.latest_roster.replace(Rc::new(news.roster));
        (self.common.sessions).store(self.session_count(), Ordering::Relaxed);
        partition.editions.replace(news.editions);

        let due = news.due.into_iter().map(|id| (id, Task::Sweep(horizon)));
        let shed = news.shed.into_iter().map(|id| (id, Task::Shed));
        let mail = news.mail.into_iter().map(|id| (id, Task::Look));
        for (id, task) in due.chain(shed).chain(mail) {
            let partition = partition.index;
            self.lane(Place { partition, id }).push(Job::new(task));
        }
        let mut findings = partition.findings.borrow_mut();
        for finding in findings.extract_if(.., |finding| finding.at < settled) {
            let key = finding.key.clone();
            self.post(&key, Job::new(Task::Confirm(finding.into())));
        }
    }
}

impl News {
    fn read(rows: Rows) -> Result<News, Trouble> {
        let to_text = |row: Vec<Vec<u8>>| row.iter().map(|it| text(it).to_owned()).collect();
        let rows: Vec<Vec<String>> = rows.into_iter().map(to_text).collect();
        let status = rows.first().map_or(&[][..], Vec::as_slice);
        match status {
            [status, format] if status == "format" => Err(Trouble::lasting(format!(
                "it has format {format}, and this sessc reads format {FORMAT_VERSION}"
            ))),
            [status] if status == "key" => Err(Trouble::lasting(
                "it was written with another key; every replica needs the same --key-file",
            )),
            _ => News::parse(rows).ok_or(Trouble::lasting("it holds what sessc did not write")),
        }
    }

    fn parse(rows: Vec<Vec<String>>) -> Option<News> {
        let [head, members, outages, editions, due, shed, mail] = rows.try_into().ok()?;
        let mut numbers = head.get(1)?.split(' ');
        let mut number = || numbers.next()?.parse::<u64>().ok();
        let time = Duration::from_secs(number()?).checked_add(Duration::from_micros(number()?))?;
        let (writes, sessions, spare) = (number()?, number()?, number()?);
        let mut moment = || from_millis(numbers.next()?);
        let outage = |text: &String| {
            let (from, to) = text.split_once(' ')?;
            Some((from_millis(from)?, from_millis(to)?))
        };
        let editions = editions.iter().map(|id| id.parse().ok().map(EditionId));
        Some(News {
            roster: Roster {
                time: Time(0).after(time),
                members: (members.iter().map(|it| Member::parse(it))).collect::<Option<_>>()?,
                outages: outages.iter().map(outage).collect::<Option<_>>()?,
                made: moment()?,
                forgot: moment()?,
                pause: (moment()?, moment()?),
            },
            writes,
            sessions: sessions.try_into().ok()?,
            spare: spare.try_into().ok()?,
            editions: editions.collect::<Option<_>>()?,
            due,
            shed,
            mail,
        })
    }
}
