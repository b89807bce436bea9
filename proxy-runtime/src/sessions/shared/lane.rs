//! The jobs of one session in this replica, done in the order in which they came.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use sessc_ir::Time;
use sessc_ir::session::Verdict;
use tokio::sync::{Notify, oneshot};

use super::commit::Failed;
use super::held::Held;
use super::job::{Answer, Job, Message, Task};
use super::node::Node;
use super::partition::Partition;
use super::stored::{Found, Place};
use super::transaction::{Fate, Outcome};
use super::{BEAT, Report, TIMEOUT, unavailable};
use crate::codecs::Side;
use crate::records::{Record, Subject};
use crate::sessions::call::Decision;
use crate::sessions::{Key, Refusal};

/// Jobs in one transaction.
const BATCH: usize = 64;
/// The first pause between two looks at a session that a message waits on. Each is twice the last.
const FIRST_PAUSE: Duration = Duration::from_millis(3);
/// How long a session is kept at hand for the end of a call.
const AT_HAND: Duration = Duration::from_secs(5);
/// Long enough for a dead replica to be given up.
const LONGEST_APPEAL: Duration = Duration::from_secs(6);

#[derive(Default)]
pub struct Lane {
    /// None while only the store has spoken of the session.
    pub key: RefCell<Option<Key>>,
    queue: RefCell<VecDeque<Job>>,
    is_busy: Cell<bool>,
    /// The oldest news among the jobs that are on their way to the store.
    busy_since: Cell<Option<Instant>>,
    posted: Notify,
}

pub struct Runner {
    node: Rc<Node>,
    place: Place,
    lane: Rc<Lane>,
    /// The session as it was last seen, which is also the best guess at how it is.
    found: Found,
    has_open_calls: bool,
    appeals: Vec<Job>,
    held: Held,
    pause: Duration,
    next_look: Instant,
}

fn oldest_news<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Option<Instant> {
    let news = jobs.into_iter().filter(|job| job.is_news());
    news.map(|job| job.at).min()
}

impl Lane {
    pub fn push(&self, job: Job) {
        self.queue.borrow_mut().push_back(job);
        self.wake();
    }

    pub fn wake(&self) {
        self.posted.notify_one();
    }

    pub fn is_idle(&self) -> bool {
        !self.is_busy.get() && self.queue.borrow().is_empty()
    }

    pub fn oldest_news(&self) -> Option<Instant> {
        let queued = oldest_news(&*self.queue.borrow());
        queued.into_iter().chain(self.busy_since.get()).min()
    }

    fn put_back(&self, jobs: Vec<Job>) {
        let mut queue = self.queue.borrow_mut();
        jobs.into_iter().rev().for_each(|job| queue.push_front(job));
    }

    fn next_batch(&self) -> Vec<Job> {
        let mut queue = self.queue.borrow_mut();
        let together = queue.iter().take(BATCH).take_while(|it| !it.runs_alone());
        let count = together.count().max(1).min(queue.len());
        queue.drain(..count).collect()
    }
}

impl Runner {
    pub fn new(node: Rc<Node>, place: Place, lane: Rc<Lane>) -> Runner {
        Runner {
            node,
            place,
            lane,
            found: Found::default(),
            has_open_calls: false,
            appeals: Vec::new(),
            held: Held::default(),
            pause: FIRST_PAUSE,
            next_look: Instant::now(),
        }
    }

    pub async fn run(mut self, partition: Rc<Partition>) {
        loop {
            self.look_if_due();
            if partition.is_down() {
                let jobs = self.lane.queue.take().into();
                self.turn_away(&partition, jobs, false);
            } else if !self.lane.queue.borrow().is_empty() {
                self.do_batch(&partition).await;
                continue;
            }
            let is_awaited = !self.held.is_empty() || !self.appeals.is_empty();
            if !is_awaited && !self.has_open_calls && self.lane.queue.borrow().is_empty() {
                return partition.close_lane(&self.place.id);
            }
            let until = match is_awaited {
                true => self.next_look,
                false => Instant::now() + AT_HAND,
            };
            let posted = tokio::time::timeout_at(until.into(), self.lane.posted.notified());
            self.has_open_calls &= posted.await.is_ok();
        }
    }

    /// A short wait is served by looking, and a long one by the letter that ends it.
    fn look_if_due(&mut self) {
        if Instant::now() < self.next_look {
            return;
        }
        self.next_look = Instant::now() + self.pause;
        self.pause = BEAT.min(self.pause * 2);
        self.lane.put_back(std::mem::take(&mut self.appeals));
        for task in self.held.drop_cancelled() {
            self.lane.push(Job::new(task));
        }
        if !self.held.is_empty() && self.pause < BEAT {
            self.lane.push(Job::new(Task::Look));
        }
    }

    fn look_soon(&mut self) {
        self.pause = FIRST_PAUSE;
        self.next_look = self.next_look.min(Instant::now() + FIRST_PAUSE);
    }

    async fn do_batch(&mut self, partition: &Partition) {
        let node = Rc::clone(&self.node);
        let _turn = node.room.acquire().await;
        let mut jobs = self.lane.next_batch();
        jobs.retain(|job| match &job.task {
            Task::Judge(message, answer) => !(message.is_enforced_request() && answer.is_closed()),
            _ => true,
        });
        let is_stale = |job: &Job| {
            let patience = if job.on_appeal {
                LONGEST_APPEAL
            } else {
                TIMEOUT
            };
            matches!(job.task, Task::Judge(..) | Task::Ask(..)) && job.at.elapsed() > patience
        };
        if partition.is_down() || jobs.iter().any(is_stale) {
            return self.turn_away(partition, jobs, false);
        }
        self.lane.is_busy.set(true);
        self.lane.busy_since.set(oldest_news(&jobs));
        let committed = node.commit(&self.place, &self.lane, &mut self.found, &jobs);
        match committed.await {
            Ok(outcome) => self.conclude(partition, jobs, outcome),
            Err(Failed { maybe_stored }) => self.turn_away(partition, jobs, maybe_stored),
        }
        self.lane.is_busy.set(false);
        self.lane.busy_since.set(None);
    }

    fn conclude(&mut self, partition: &Partition, jobs: Vec<Job>, outcome: Outcome) {
        let mut report = Report {
            effects: outcome.effects,
            ..Report::default()
        };
        let mut answers = Vec::new();
        for (mut job, fate) in jobs.into_iter().zip(outcome.fates) {
            if matches!(fate, Fate::Appealed) {
                if !std::mem::replace(&mut job.on_appeal, true) {
                    self.look_soon();
                }
                self.appeals.push(job);
                continue;
            }
            match (job.task, fate) {
                (Task::Judge(message, answer), Fate::Judged(key, verdict)) => {
                    report.verdicts.push(verdict.clone());
                    let moved_to = key.as_ref().filter(|_| outcome.moved);
                    let decision = self.decide(&message, verdict, moved_to);
                    answers.push((message, answer, key, decision));
                    if outcome.moved {
                        self.lane.put_back(vec![Job::at(Task::Vacate, job.at)]);
                    }
                }
                (Task::Judge(_, answer), _) => {
                    let _ = answer.send((None, Decision::Made(Err(unavailable()))));
                }
                (Task::End(call, _, stored), _) => {
                    self.held.remove(call);
                    let _ = stored.map(|stored| stored.send(()));
                }
                (Task::Ask(_, answer), Fate::Told(truth)) => drop(answer.send(truth)),
                (Task::Await(call, release), _) => {
                    self.held.insert(call, Side::Reply, release);
                    self.look_soon();
                }
                _ => {}
            }
        }
        let mut releases = Vec::new();
        for (call, verdict) in outcome.letters {
            if let Some(release) = self.held.remove(call) {
                report.verdicts.push(verdict.clone());
                releases.push((release, Decision::of(verdict)));
            } else if let Verdict::Refused(refusal) = verdict {
                report.aborted.push((call, Refusal::Violation(refusal)));
            }
        }
        self.held.keep_only(&outcome.open_calls);
        self.has_open_calls = !outcome.open_calls.is_empty();
        for finding in outcome.findings {
            report.effects.records.extend(partition.keep_back(finding));
        }

        // Counted first, so that whoever has an answer finds it in the counters.
        (self.node.report)(report);
        for (message, answer, key, decision) in answers {
            if answer.send((key, decision)).is_err()
                && message.is_enforced_request()
                && let Some(task) = Task::refused(message.call, message.side, true)
            {
                self.lane.push(Job::new(task));
            }
        }
        for (release, result) in releases {
            let _ = release.send(result);
        }
    }

    fn decide(&mut self, message: &Message, verdict: Verdict, moved_to: Option<&Key>) -> Decision {
        if verdict != Verdict::Held {
            return Decision::Made(Decision::of(verdict));
        }
        let (release, turn) = oneshot::channel();
        if let Some(key) = moved_to {
            self.node
                .post(key, Job::new(Task::Await(message.call, release)));
        } else {
            self.held.insert(message.call, message.side, release);
            self.look_soon();
        }
        Decision::Held(turn)
    }

    /// Answers those who wait, and keeps what the store must still be told.
    fn turn_away(&mut self, partition: &Partition, jobs: Vec<Job>, maybe_stored: bool) {
        let mut report = Report::default();
        let mut kept: Vec<Job> = Vec::new();
        let mut is_unfollowed = false;
        for job in jobs {
            let task = match job.task {
                Task::Judge(message, answer) => {
                    partition.note_trouble_since(job.at);
                    report.store_errors += 1;
                    if message.is_observed() {
                        report.verdicts.push(Verdict::Unchecked);
                    }
                    if message.is_observed() && !is_unfollowed {
                        let record = self.unchecked(&message, partition.clock().at(job.at));
                        report.effects.records.push(record);
                    }
                    self.fail(&message, answer, job.at, maybe_stored)
                }
                Task::End(call, ending, _) => Some(Task::End(call, ending, None)),
                // The store asks for these again.
                Task::Ask(..) | Task::Sweep(_) | Task::Shed | Task::Look => None,
                task => Some(task),
            };
            let is_moot = matches!(task, Some(Task::Unfollow | Task::End(..))) && is_unfollowed;
            is_unfollowed |= matches!(task, Some(Task::Unfollow));
            kept.extend(task.filter(|_| !is_moot).map(|task| Job::at(task, job.at)));
        }
        if partition.is_down() || maybe_stored {
            kept.extend(self.held.refuse_all().map(Job::new));
        }
        if partition.is_overfull() && kept.iter().any(Job::is_news) {
            partition.forget();
            kept.retain(|job| !job.is_news());
        }
        self.lane.put_back(kept);
        (self.node.report)(report);
    }

    fn unchecked(&self, message: &Message, at: Time) -> Record {
        let key = self.lane.key.borrow();
        let subject = Subject {
            monitor: &message.edition.ir.monitor,
            session: key.as_ref().and_then(Key::name),
            at,
            trace_id: message.trace_id,
        };
        subject.unchecked(Some(message.id), "the session store cannot be used".into())
    }

    /// What the session must be told of a message that was not judged.
    fn fail(
        &self,
        message: &Message,
        answer: Answer,
        at: Instant,
        maybe_stored: bool,
    ) -> Option<Task> {
        if let Some(born) = &message.born
            && (maybe_stored || message.is_observed())
        {
            self.node.post(born, Job::at(Task::Unfollow, at));
        }
        if message.is_observed() {
            return Some(Task::Unfollow);
        }
        let _ = answer.send((None, Decision::Made(Err(unavailable()))));
        Task::refused(message.call, message.side, maybe_stored)
    }
}
