//! The sessions and streams of one endpoint, behind one lock.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use sessc_ir::Time;
use sessc_ir::monitor::MessageId;
use sessc_ir::value::Value;
use sessc_proxy_runtime::rpc::messages::{Envelope, Frame, Hello, Kind, MAX_SESSION_BYTES};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tonic::Status;

use super::channel::{Channel, receipt};
use super::conversation::{Conversation, Tenure};
use super::links::{Link, Links};
use super::traffic::Delivery;
use super::{Context, Listener, MAX_NUMBER, random_id};
use crate::{Error, Role};

const MAX_SESSIONS: usize = 1_000_000;
/// How long a session that the program does not have is kept, so that a late repeat is known.
const REMEMBER: Duration = Duration::from_secs(3600);

pub(crate) struct Node {
    pub role: Role,
    pub peers: Vec<String>,
    pub endpoint: String,
    /// The peers' addresses that the program gave, by role.
    addresses: BTreeMap<String, String>,
    is_brokered: bool,
    /// Tokio's clock, which tests can pause, and the time of day that it started at.
    epoch: (Instant, Time),
    state: Mutex<State>,
    /// A session is on offer, an address is to be dialled, or the last envelope has gone.
    news: Notify,
    alarm_moved: Notify,
    pub closed: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    sessions: HashMap<Arc<str>, Conversation>,
    offered: VecDeque<Arc<str>>,
    /// The sessions that keep an envelope.
    posting: HashSet<Arc<str>>,
    alarms: BTreeSet<(Time, Arc<str>)>,
    links: Links,
    listener: Option<Listener>,
}

impl Node {
    pub fn new(
        role: Role,
        addresses: BTreeMap<String, String>,
        is_brokered: bool,
    ) -> Result<Arc<Node>, Error> {
        let mut state = State::default();
        for (peer, address) in &addresses {
            state.links.at(peer, address);
        }
        let today = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let node = Arc::new(Node {
            peers: role.peers(),
            role,
            endpoint: random_id()?,
            addresses,
            is_brokered,
            epoch: (Instant::now(), Time(0).after(today)),
            state: Mutex::new(state),
            news: Notify::new(),
            alarm_moved: Notify::new(),
            closed: watch::Sender::new(false),
        });
        node.spawn(node.clone().keep_time());
        Ok(node)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Time {
        self.epoch.1.after(self.epoch.0.elapsed())
    }

    async fn sleep_until(&self, moment: Time) {
        let left = u64::try_from(moment.0.saturating_sub(self.now().0)).unwrap_or(0);
        tokio::time::sleep(Duration::from_nanos(left)).await;
    }

    /// None if the endpoint closes first.
    async fn while_open<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut closed = self.closed.subscribe();
        tokio::select! {
            biased;
            result = work => Some(result),
            _ = closed.wait_for(|closed| *closed) => None,
        }
    }

    /// The task ends when the endpoint closes.
    pub fn spawn(self: &Arc<Self>, task: impl Future<Output = ()> + Send + 'static) {
        let node = self.clone();
        tokio::spawn(async move { node.while_open(task).await });
    }

    pub fn shut(&self) {
        self.closed.send_replace(true);
        // Dropping the kept envelopes fails the sends that wait for them.
        let state = std::mem::take(&mut *self.lock());
        drop(state);
    }

    pub fn listen(&self, listener: Listener) {
        self.lock().listener = Some(listener);
    }

    fn context(&self) -> Context<'_> {
        Context {
            role: &self.role,
            peers: &self.peers,
            addresses: &self.addresses,
            is_brokered: self.is_brokered,
            now: self.now(),
            found: Default::default(),
        }
    }

    /// Brings a session up to the present, lets `act` change it, and carries out the effects.
    fn change<T>(
        &self,
        id: &str,
        act: impl FnOnce(&mut Conversation, &Context) -> T,
    ) -> Result<T, Error> {
        let mut guard = self.lock();
        let (state, cx) = (&mut *guard, self.context());
        let it = state.sessions.get_mut(id).ok_or_else(Error::closed)?;
        it.tick(&cx);
        let result = act(it, &cx);
        let mut is_news = match it.flush(&cx, &mut state.links) {
            true => {
                state.posting.insert(it.id.clone());
                !state.links.to_dial.is_empty() || !it.channels.values().any(Channel::is_in_flight)
            }
            false => state.posting.remove(id),
        };
        if it.tenure == Tenure::Unseen && !it.inbox.is_empty() {
            it.tenure = Tenure::Offered;
            state.offered.push_back(it.id.clone());
            is_news = true;
        }
        let alarm = it.next_alarm(&cx);
        if let Some(old) = std::mem::replace(&mut it.alarm, alarm) {
            state.alarms.remove(&(old, it.id.clone()));
        }
        if let Some(alarm) = alarm {
            if state.alarms.first().is_none_or(|first| alarm < first.0) {
                self.alarm_moved.notify_one();
            }
            state.alarms.insert((alarm, it.id.clone()));
        }
        it.changed.notify_waiters();
        let listener = state.listener.clone();
        drop(guard);
        if is_news {
            self.news.notify_waiters();
        }
        if let Some(listener) = listener {
            cx.found.take().iter().for_each(|it| listener(id, it));
        }
        Ok(result)
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            let first = self.lock().alarms.first().cloned();
            match first {
                Some((moment, id)) if self.now() >= moment => {
                    let _ = self.change(&id, |_, _| ());
                    let mut state = self.lock();
                    let is_due = |it: &Conversation| it.forget_at().is_some_and(|at| at <= moment);
                    if state.sessions.get(&id).is_some_and(is_due) {
                        state.sessions.remove(&id);
                        state.posting.remove(&id);
                    }
                    state.alarms.remove(&(moment, id));
                }
                Some((moment, _)) => tokio::select! {
                    () = self.sleep_until(moment) => {}
                    () = self.alarm_moved.notified() => {}
                },
                None => self.alarm_moved.notified().await,
            }
        }
    }

    /// Asks `look` after each change to a session, until it has an answer.
    pub async fn watch<T>(
        &self,
        id: &str,
        mut look: impl FnMut(&mut Conversation, &Context) -> Option<T>,
    ) -> Result<T, Error> {
        loop {
            let changed = {
                let mut state = self.lock();
                let it = state.sessions.get_mut(id).ok_or_else(Error::closed)?;
                if let Some(answer) = look(it, &self.context()) {
                    return Ok(answer);
                }
                it.changed.clone().notified_owned()
            };
            self.while_open(changed).await.ok_or_else(Error::closed)?;
        }
    }

    /// Asks `look` after each piece of news. None if the endpoint closes first.
    async fn await_news<T>(&self, mut look: impl FnMut(&mut State) -> Option<T>) -> Option<T> {
        loop {
            let news = self.news.notified();
            if let Some(answer) = look(&mut self.lock()) {
                return Some(answer);
            }
            self.while_open(news).await?;
        }
    }

    fn ensure(&self, id: &str) -> Result<(), Error> {
        let mut state = self.lock();
        if *self.closed.borrow() {
            return Err(Error::closed());
        }
        if !state.sessions.contains_key(id) {
            if state.sessions.len() >= MAX_SESSIONS {
                let limit = format!("the limit of {MAX_SESSIONS} sessions");
                return Err(Error::at_limit(limit));
            }
            let new = Conversation::new(&self.context(), id.into());
            state.sessions.insert(new.id.clone(), new);
        }
        Ok(())
    }

    /// Gives the program a session, which a peer may have begun.
    pub fn claim(&self, id: &str, peers: BTreeMap<String, String>) -> Result<(), Error> {
        self.ensure(id)?;
        self.lock().offered.retain(|offered| **offered != *id);
        self.change(id, |it, _| {
            if matches!(it.tenure, Tenure::Held | Tenure::Released) {
                return Err(Error::failed("this session id has been used"));
            }
            it.tenure = Tenure::Held;
            it.peers.extend(peers);
            Ok(())
        })?
    }

    pub async fn accept(&self) -> Option<Arc<str>> {
        let next = self.await_news(|state| {
            let id = state.offered.pop_front()?;
            state.sessions.get_mut(&id)?.tenure = Tenure::Held;
            Some(id)
        });
        next.await
    }

    pub fn release(&self, id: &str) {
        let _ = self.change(id, |it, cx| {
            it.last_event = cx.now;
            it.release(cx);
        });
    }

    pub fn send(
        &self,
        id: &str,
        message: MessageId,
        run: u64,
        record: &Value,
    ) -> Result<Delivery, Error> {
        let payload = self.role.write(message, record);
        self.change(id, |it, cx| it.send(cx, message, run, payload))?
    }

    pub async fn wait_for(&self, id: &str, message: MessageId, run: u64) {
        let moment = |it: &Conversation| it.session.earliest(self.role.monitor(), message, run);
        // Another run or branch may restart the clock meanwhile.
        while let Ok(Some(first)) = self.watch(id, |it, _| Some(moment(it))).await
            && first > self.now()
        {
            tokio::select! {
                () = self.sleep_until(first) => {}
                _ = self.watch(id, |it, _| (moment(it) != Some(first)).then_some(())) => {}
            }
        }
    }

    /// Waits until no envelope is on its way to a peer that can be reached.
    pub async fn drain(&self) {
        let is_drained = |state: &mut State| {
            let sessions = state.posting.iter().filter_map(|id| state.sessions.get(id));
            let mut channels = sessions.flat_map(|it| it.channels.values());
            (!channels.any(Channel::is_in_flight)).then_some(())
        };
        self.await_news(is_drained).await;
    }

    /// The next role and address that nothing dials yet.
    pub async fn next_dial(&self) -> Option<(String, String)> {
        self.await_news(|state| state.links.to_dial.pop()).await
    }

    /// An address from a broker is given up once it is down and no open session has it.
    pub fn keeps_dialling(&self, dial: &(String, String)) -> bool {
        let (state, (peer, address)) = (&mut *self.lock(), dial);
        let is_open =
            |it: &&Conversation| it.forget_at().is_none() || state.posting.contains(&it.id);
        let mut open = state.sessions.values().filter(is_open);
        let is_wanted = self.addresses.get(peer) == Some(address)
            || open.any(|it| it.peers.get(peer) == Some(address));
        if !is_wanted {
            state.links.forget(dial);
        }
        is_wanted
    }

    pub fn hello(&self, peer: &str) -> Hello {
        Hello {
            protocol: self.role.ir.protocol.clone(),
            from: self.role.name().into(),
            to: peer.into(),
            endpoint: self.endpoint.clone(),
        }
    }

    pub fn attach(&self, link: &Arc<Link>) {
        self.lock().links.add(link);
        self.reroute();
    }

    /// Call this when a stream has begun or ended.
    pub fn reroute(&self) {
        let posting = self.lock().posting.clone();
        for id in posting {
            let _ = self.change(&id, |_, _| ());
        }
        self.news.notify_waiters();
    }

    /// An error ends the stream.
    pub fn take_frame(&self, link: &Arc<Link>, frame: Frame) -> Result<(), Status> {
        match frame.kind {
            Some(Kind::Envelope(envelope)) => self.take_envelope(link, envelope)?,
            Some(Kind::Receipt(receipt)) => {
                let id = receipt.session.clone();
                let _ = self.change(&id, |it, cx| it.take_receipt(cx, link, receipt));
            }
            Some(Kind::Hello(_)) => return Err(Status::invalid_argument("a second hello")),
            None => {}
        }
        Ok(())
    }

    fn take_envelope(&self, link: &Arc<Link>, envelope: Envelope) -> Result<(), Status> {
        let id = envelope.session.clone();
        if (&envelope.from, envelope.to.as_str()) != (&link.peer, self.role.name())
            || !(1..=MAX_SESSION_BYTES).contains(&id.len())
            || !(1..=MAX_NUMBER).contains(&envelope.sequence)
            || envelope.run > MAX_NUMBER
        {
            return Err(Status::invalid_argument(
                "an envelope has the wrong roles, or its session, sequence or run is out of range",
            ));
        }
        if let Err(error) = self.ensure(&id) {
            let refused = receipt(&id, envelope.sequence, Some(error.to_refusal()));
            link.send(Kind::Receipt(refused));
            return Ok(());
        }
        let _ = self.change(&id, |it, cx| {
            it.last_event = cx.now;
            it.take_envelope(cx, link, envelope);
        });
        Ok(())
    }
}

impl Conversation {
    fn forget_at(&self) -> Option<Time> {
        matches!(self.tenure, Tenure::Unseen | Tenure::Released)
            .then(|| self.last_event.after(REMEMBER))
    }

    fn next_alarm(&self, cx: &Context) -> Option<Time> {
        let monitor = cx.role.monitor();
        let last_moments = [
            self.session.next_timer(monitor),
            self.session.expiry(monitor),
        ];
        let due = last_moments
            .into_iter()
            .flatten()
            .map(|last| last.offset(1));
        (due.filter(|due| *due > cx.now).chain(self.forget_at())).min()
    }
}
