//! The thread that talks to the store.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::task::{JoinSet, spawn_local};
use tokio::time::sleep;

use super::job::{Job, Task};
use super::lane::{Lane, Runner};
use super::partition::Partition;
use super::replica::{Common, INTRODUCTION};
use super::roster::Standing;
use super::stored::Place;
use super::valkey::{Script, Valkey};
use super::{PARTITIONS, Report, SharedLocation, TIMEOUT, Trouble};
use crate::sessions::{Key, Mode, Settings, Table};

/// Transactions on their way at once.
const MAX_IN_FLIGHT: usize = 512;
/// With no replica up, keys outlast their timers by `--idle`, and by this at least.
const MIN_LINGER: Duration = Duration::from_secs(3600);

pub struct Node {
    pub common: Arc<Common>,
    pub settings: Settings,
    pub report: Box<dyn Fn(Report) + Send>,
    pub valkey: Valkey,
    pub swap: Script,
    pub beat: Script,
    pub edition: Script,
    /// In milliseconds.
    pub linger: String,
    pub partitions: [Rc<Partition>; PARTITIONS],
    pub room: Semaphore,
    transactions: Cell<u32>,
    /// Whether the latest word in the log is that the store is down. None while starting.
    logged_as_down: Cell<Option<bool>>,
    logged_loss: Cell<Option<Instant>>,
}

impl Node {
    pub fn new(
        common: Arc<Common>,
        location: &SharedLocation,
        settings: Settings,
        report: Box<dyn Fn(Report) + Send>,
    ) -> Result<Rc<Node>, String> {
        let valkey = Valkey::new(location)?;
        let edition = common.catalog.current();
        let (protocol, monitor) = (&edition.ir.protocol, &edition.ir.monitor);
        let role = monitor.role_name(monitor.role);
        let partition = |index| Rc::new(Partition::new(valkey.prefix(), protocol, role, index));
        let linger = (settings.idle).clamp(MIN_LINGER, Duration::from_secs(u32::MAX.into()));
        Ok(Rc::new(Node {
            partitions: std::array::from_fn(partition),
            common,
            settings,
            report,
            valkey,
            swap: Script::new(include_str!("swap.lua")),
            beat: Script::new(include_str!("beat.lua")),
            edition: Script::new(include_str!("edition.lua")),
            linger: linger.as_millis().to_string(),
            room: Semaphore::new(MAX_IN_FLIGHT),
            transactions: Cell::new(0),
            logged_as_down: Cell::new(None),
            logged_loss: Cell::new(None),
        }))
    }

    /// A store that is merely down is no error: the replica starts without it.
    pub async fn join(self: &Rc<Self>) -> Result<JoinSet<()>, String> {
        self.valkey.connect().await;
        let troubles = self.beat_all(|_| self.standing()).await;
        let trouble = troubles.iter().max_by_key(|trouble| trouble.is_lasting);
        if let Some(trouble) = trouble.filter(|trouble| trouble.is_lasting) {
            return Err(self.describe(trouble));
        }
        self.logged_as_down.set(Some(false));
        trouble.inspect(|trouble| self.log_trouble(trouble));
        let node = Rc::clone(self);
        spawn_local(async move { node.valkey.stay_connected().await });
        let mut beats = JoinSet::new();
        for partition in &self.partitions {
            beats.spawn_local(Rc::clone(self).keep_beating(Rc::clone(partition)));
        }
        if (self.partitions.iter()).any(|it| it.editions.borrow().len() > 1) {
            sleep(INTRODUCTION).await;
        }
        Ok(beats)
    }

    pub async fn serve(self: &Rc<Self>, mut beats: JoinSet<()>) {
        while !self.common.is_stopping.load(Ordering::Acquire) {
            self.common.posted.notified().await;
            self.admit();
        }
        let is_settled = |it: &Partition| it.is_idle() && it.findings.borrow().is_empty();
        self.wait_for_each(is_settled).await;
        beats.shutdown().await;
        self.wait_for_each(Partition::is_idle).await;
        let mut report = Report::default();
        let unsettled = self.partitions.iter().flat_map(|it| it.findings.take());
        report.effects.records = unsettled.map(|finding| finding.withdrawn()).collect();
        (self.report)(report);
        self.beat_all(|partition| match partition.oldest_news() {
            None => Standing::Left,
            Some(_) => self.standing(),
        })
        .await;
    }

    async fn beat_all(self: &Rc<Self>, standing: impl Fn(&Partition) -> Standing) -> Vec<Trouble> {
        let mut beats = JoinSet::new();
        for partition in &self.partitions {
            let (node, standing) = (Rc::clone(self), standing(partition));
            let partition = Rc::clone(partition);
            beats.spawn_local(async move { node.beat(&partition, standing).await });
        }
        let beaten = beats.join_all().await;
        beaten.into_iter().filter_map(Result::err).collect()
    }

    async fn wait_for_each(self: &Rc<Self>, condition: impl Fn(&Partition) -> bool) {
        let began = self.admit();
        while began.elapsed() < 2 * TIMEOUT
            && !self
                .partitions
                .iter()
                .all(|it| it.is_down() || condition(it))
        {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Gives the posted jobs to their lanes. Any later job has a later time than the result.
    pub fn admit(self: &Rc<Self>) -> Instant {
        let (posted, now) = self.common.take_posted();
        for (key, place, job) in posted {
            self.enqueue(key, place, job);
        }
        now
    }

    pub fn post(self: &Rc<Self>, key: &Key, job: Job) {
        self.enqueue(key.clone(), self.common.vault.place(key), job);
    }

    fn enqueue(self: &Rc<Self>, key: Key, place: Place, job: Job) {
        let lane = self.lane(place);
        lane.key.replace(Some(key));
        lane.push(job);
    }

    pub fn lane(self: &Rc<Self>, place: Place) -> Rc<Lane> {
        let partition = self.partition(&place);
        let mut lanes = partition.lanes.borrow_mut();
        let lane = lanes.entry(place.id.clone()).or_insert_with(|| {
            let lane = Rc::new(Lane::default());
            let runner = Runner::new(Rc::clone(self), place, Rc::clone(&lane));
            spawn_local(runner.run(Rc::clone(partition)));
            lane
        });
        Rc::clone(lane)
    }

    pub fn partition(&self, place: &Place) -> &Rc<Partition> {
        let [first, ..] = &self.partitions;
        self.partitions.get(place.partition).unwrap_or(first)
    }

    /// An empty table that counts the store's sessions against the limit.
    pub fn table(&self, partition_now: sessc_ir::Time) -> Table {
        let catalog = &self.common.catalog;
        let mut table = Table::new(catalog.current(), self.settings.retention());
        let spare: usize = self.partitions.iter().map(|it| it.spare.get()).sum();
        table.tells_news = self.settings.history;
        table.sessions_elsewhere = self.session_count().saturating_sub(spare);
        if let Some(left) = (self.settings.adopt).checked_sub(catalog.current_since().elapsed()) {
            table.adopt_until = partition_now.after(left);
        }
        if self.settings.adopt.is_zero() {
            let stragglers = catalog.stragglers(self.settings.idle);
            table.stragglers = stragglers.map(|(it, left)| (it, partition_now.after(left)));
        }
        table
    }

    pub fn session_count(&self) -> usize {
        self.partitions.iter().map(|it| it.sessions.get()).sum()
    }

    /// Names a transaction among those of all replicas.
    pub fn next_token(&self) -> u64 {
        self.transactions.update(|count| count.wrapping_add(1));
        self.common.me.call(self.transactions.get()).0
    }

    pub fn standing(&self) -> Standing {
        let labels = self.settings.label_modes.iter().map(|(_, mode)| *mode);
        match labels
            .chain([self.settings.mode])
            .any(|it| it == Mode::Observe)
        {
            true => Standing::Observing,
            false => Standing::Enforcing,
        }
    }

    pub fn note_trouble(&self, partition: &Partition, trouble: &Trouble) {
        self.common.set_lagging(partition.index, true);
        self.log_trouble(trouble);
        if partition.is_up.replace(false) {
            self.common.is_up.store(false, Ordering::Relaxed);
            partition.wake_lanes();
        }
    }

    pub fn note_recovery(&self, partition: &Partition) {
        if partition.is_up.replace(true) {
            return;
        }
        // Letters may have gone astray.
        for lane in partition.lanes.borrow().values() {
            lane.push(Job::new(Task::Look));
        }
        if !self.partitions.iter().any(|it| it.is_down()) {
            self.common.is_up.store(true, Ordering::Relaxed);
            if self.logged_as_down.get() == Some(true) {
                self.logged_as_down.set(Some(false));
                log!("the session store at {} is back", self.valkey.address());
            }
        }
    }

    /// Once for all partitions.
    pub fn log_loss(&self) {
        let last = self.logged_loss.replace(Some(Instant::now()));
        if last.is_none_or(|last| last.elapsed() > 5 * TIMEOUT) {
            log!("the session store may have lost steps, so the open sessions go unchecked");
        }
    }

    fn log_trouble(&self, trouble: &Trouble) {
        if self.logged_as_down.get() == Some(false) {
            self.logged_as_down.set(Some(true));
            log!("{}", self.describe(trouble));
        }
    }

    fn describe(&self, trouble: &Trouble) -> String {
        let address = self.valkey.address();
        format!(
            "cannot use the session store at {address}: {}",
            trouble.cause
        )
    }
}
