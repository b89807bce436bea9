//! Takes an outbox to its peer: one task for each that is not empty.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot};
use tonic::Code;

use super::ledger::{Content, Ledger, Letter};
use super::links::Link;
use super::refusals::{failure, uncertain};
use super::routing::Route;
use super::{State, WINDOW, Way, Wire};
use crate::rpc::messages::{Envelope, Receipt, Refusal as Refused};
use crate::sessions::Abort;

/// After the broker or the store has failed.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Post {
    /// By sequence, the callers who await a first receipt.
    pub waiters: BTreeMap<u64, Waiter>,
    wake: Arc<Notify>,
}

pub(super) struct Waiter {
    tell: oneshot::Sender<Option<Refused>>,
    deadline: Option<Instant>,
}

/// What a post has done so far.
#[derive(Default)]
struct Progress {
    link: Option<Arc<Link>>,
    /// The last sequence that has gone on `link`.
    written: u64,
    /// The last that may have left at all.
    risked: u64,
}

enum Next {
    Write(Arc<Link>, Vec<Envelope>),
    AskBroker,
    Wait(Option<Instant>),
    Retire,
}

impl Waiter {
    pub fn new(tell: oneshot::Sender<Option<Refused>>, deadline: Option<Instant>) -> Waiter {
        Waiter { tell, deadline }
    }

    pub fn tell(self, refusal: Option<Refused>) {
        let _ = self.tell.send(refusal);
    }
}

impl Wire {
    pub(super) fn wake_post<'a>(
        self: &Arc<Self>,
        state: &'a mut State,
        session: &Arc<str>,
        way: Way,
    ) -> &'a mut Post {
        let post = state
            .posts
            .entry((session.clone(), way))
            .or_insert_with(|| {
                let post = Post::default();
                self.spawn(
                    self.clone()
                        .run_post(session.clone(), way, post.wake.clone()),
                );
                post
            });
        post.wake.notify_one();
        post
    }

    async fn run_post(self: Arc<Self>, session: Arc<str>, way: Way, wake: Arc<Notify>) {
        let mut links_changed = self.links_changed.subscribe();
        let mut progress = Progress {
            // An earlier start of the proxy may have sent any of its letters.
            risked: self.started,
            ..Progress::default()
        };
        loop {
            links_changed.mark_unchanged();
            let until = match self.next_step(&session, way, &mut progress) {
                Next::Retire => return,
                Next::Wait(until) => until,
                Next::Write(link, envelopes) => {
                    for envelope in envelopes {
                        link.send(envelope).await;
                    }
                    continue;
                }
                Next::AskBroker => match self.ask_broker(&session, way.peer).await {
                    Ok(_) => continue,
                    Err(status) => {
                        let refused = failure(status.code(), status.message());
                        self.withdraw(&mut self.lock(), &session, way, &refused, |_, _| true);
                        Some(Instant::now() + RETRY)
                    }
                },
            };
            let alarm = tokio::time::sleep_until(until.unwrap_or_else(Instant::now).into());
            tokio::select! {
                () = wake.notified() => {}
                _ = links_changed.changed() => {}
                () = alarm, if until.is_some() => {}
            }
        }
    }

    fn next_step(self: &Arc<Self>, session: &Arc<str>, way: Way, progress: &mut Progress) -> Next {
        let (state, key) = (&mut *self.lock(), (session.clone(), way));
        let (now, risked) = (Instant::now(), progress.risked);
        let late = failure(
            Code::DeadlineExceeded,
            "the receiver could not be reached in time",
        );
        self.withdraw(state, session, way, &late, |sequence, waiter| {
            sequence > risked && waiter.deadline.is_some_and(|deadline| deadline <= now)
        });
        let ledger = state.ledger(session);
        let Some(channel) = ledger.find(way).filter(|it| !it.outbox.is_empty()) else {
            state.posts.remove(&key);
            return Next::Retire;
        };
        let route = self.route(state, &ledger, way);
        let waiters = state.posts.get(&key).map(|post| &post.waiters);
        let unsent = waiters.into_iter().flat_map(|all| all.range(risked + 1..));
        let wait = Next::Wait(unsent.filter_map(|(_, waiter)| waiter.deadline).min());
        let link = match route {
            Route::Link(link) => link,
            Route::Unknown => return Next::AskBroker,
            Route::Down => return wait,
            Route::Lost => {
                let peer = self.role_names(self.outward(way)).1;
                let lost = format!("{peer} has restarted, and has lost this session");
                let lost = Some(uncertain(Code::DataLoss, &lost));
                for letter in &channel.outbox {
                    self.conclude(state, session, way, letter.sequence, lost.clone());
                }
                return Next::Wait(Some(now + RETRY));
            }
        };
        let bind = |ledger: &mut Ledger| ledger.with(way, |it| it.bind(link.binding.clone()));
        if channel.binding.is_none() && state.update(session, bind).is_err() {
            return Next::Wait(Some(now + RETRY));
        }
        if !(progress.link.as_ref()).is_some_and(|last| Arc::ptr_eq(last, &link)) {
            progress.link = Some(link.clone());
            progress.written = 0;
        }
        let window = channel.outbox.iter().take(WINDOW);
        let fresh = window.filter(|letter| letter.sequence > progress.written);
        let envelope = |letter: &Letter| {
            let waiter = (state.posts.get(&key)).and_then(|it| it.waiters.get(&letter.sequence));
            let left = waiter
                .and_then(|it| it.deadline)
                .map(|at| at.duration_since(now));
            Envelope {
                session: session.to_string(),
                peers: ledger.peers.clone(),
                timeout_ms: left.map_or(0, |it| it.as_millis().clamp(1, u32::MAX.into()) as u32),
                ..self.envelope(way, letter)
            }
        };
        let envelopes: Vec<_> = fresh.map(envelope).collect();
        let Some(last) = envelopes.last() else {
            return wait;
        };
        progress.written = last.sequence;
        progress.risked = risked.max(last.sequence);
        Next::Write(link, envelopes)
    }

    fn envelope(&self, way: Way, letter: &Letter) -> Envelope {
        let (from, to) = self.role_names(self.outward(way));
        let mut envelope = Envelope {
            from: from.into(),
            to: to.into(),
            sequence: letter.sequence,
            ..Envelope::default()
        };
        match &letter.content {
            Content::Close(close) => envelope.close = Some(close.clone()),
            Content::Message {
                label,
                run,
                payload,
            } => {
                envelope.run = *run;
                envelope.label.clone_from(label);
                envelope.payload.clone_from(payload);
            }
        }
        envelope
    }

    /// Gives letters that have never left back to the callers who await them.
    fn withdraw(
        self: &Arc<Self>,
        state: &mut State,
        session: &Arc<str>,
        way: Way,
        refused: &Refused,
        is_chosen: impl Fn(u64, &Waiter) -> bool,
    ) {
        let post = state.posts.get(&(session.clone(), way));
        let waiters = post.into_iter().flat_map(|post| &post.waiters);
        let chosen = waiters.filter(|(sequence, waiter)| is_chosen(**sequence, waiter));
        for sequence in chosen.map(|(sequence, _)| *sequence).collect::<Vec<_>>() {
            self.conclude(state, session, way, sequence, Some(refused.clone()));
        }
    }

    pub(super) fn take_receipt(self: &Arc<Self>, link: &Link, receipt: Receipt) {
        let (session, way, sequence) = (receipt.session.into(), link.way, receipt.sequence);
        let state = &mut *self.lock();
        let ledger = state.ledger(&session);
        let binding = ledger.find(way).and_then(|it| it.binding.as_ref());
        if binding.is_none_or(|bound| !bound.is_same(&link.binding)) {
            return;
        }
        if !receipt.held || receipt.refusal.is_some() {
            return self.conclude(state, &session, way, sequence, receipt.refusal);
        }
        let _ = state.update(&session, |ledger| {
            ledger.with(way, |channel| {
                let held = (channel.outbox.iter_mut()).filter(|it| it.sequence == sequence);
                held.for_each(|letter| letter.vouched = true);
            });
        });
        let post = state.posts.get_mut(&(session, way));
        if let Some(waiter) = post.and_then(|post| post.waiters.remove(&sequence)) {
            waiter.tell(None);
        }
    }

    /// Takes a letter out of its outbox, with its final receipt.
    fn conclude(
        self: &Arc<Self>,
        state: &mut State,
        session: &Arc<str>,
        way: Way,
        sequence: u64,
        refusal: Option<Refused>,
    ) {
        let taken = state.update(session, |ledger| {
            ledger.with(way, |channel| {
                let index = (channel.outbox.iter()).position(|it| it.sequence == sequence)?;
                let letter = channel.outbox.remove(index);
                if refusal.is_none() {
                    channel.used = true;
                    channel.delivered_ticket = letter.ticket;
                }
                Some(letter)
            })
        });
        let post = self.wake_post(state, session, way);
        match (post.waiters.remove(&sequence), taken, refusal) {
            // The letter is still stored, and will go again after the next dropped connection.
            (Some(waiter), Err(_), Some(_)) => {
                waiter.tell(Some(uncertain(
                    Code::Unavailable,
                    "the proxy cannot write its store",
                )));
            }
            (Some(waiter), _, refusal) => waiter.tell(refusal),
            (None, Ok(Some(letter)), Some(refused)) if letter.vouched => {
                state
                    .engine
                    .abort(session.clone(), &self.too_late(way, &letter, refused));
            }
            (None, ..) => {}
        }
    }

    /// The sender has gone on and cannot step back, so nothing is left but to tell everybody.
    fn too_late(&self, way: Way, letter: &Letter, refused: Refused) -> Abort {
        let Envelope { label, to, .. } = self.envelope(way, letter);
        let reason = format!("`{label}` to {to} was refused after its sender had gone on");
        let is_role = self
            .first
            .names(way.face)
            .monitor
            .roles
            .contains(&refused.blame);
        Abort {
            blame: if is_role { refused.blame } else { to },
            reason: format!("{reason}: {}", refused.reason),
        }
    }
}
