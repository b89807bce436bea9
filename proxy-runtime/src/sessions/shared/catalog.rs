//! The editions that sessions in the store run under. During a rolling upgrade, each replica
//! learns the others' IRs from the store, and so serves every session under its own.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Trouble;
use super::node::Node;
use super::partition::Partition;
use crate::sessions::stragglers::Stragglers;
use crate::sessions::{Edition, EditionId};

pub struct Catalog {
    known: Mutex<Known>,
    revision: Arc<AtomicU64>,
}

struct Known {
    current: Arc<Edition>,
    current_since: Instant,
    /// The current one, or the one that is about to be.
    announced: Arc<Edition>,
    others: Vec<Arc<Edition>>,
    /// With when the latest edition was met. Under any but the current one, some replica may have
    /// let calls pass unbound.
    stragglers: Option<(Arc<Stragglers>, Instant)>,
}

impl Catalog {
    pub fn new(current: Arc<Edition>, revision: Arc<AtomicU64>) -> Catalog {
        let known = Known {
            announced: current.clone(),
            current,
            current_since: Instant::now(),
            others: Vec::new(),
            stragglers: None,
        };
        Catalog {
            known: Mutex::new(known),
            revision,
        }
    }

    pub fn current(&self) -> Arc<Edition> {
        self.lock().current.clone()
    }

    pub fn current_since(&self) -> Instant {
        self.lock().current_since
    }

    pub fn announced(&self) -> Arc<Edition> {
        self.lock().announced.clone()
    }

    pub fn get(&self, id: EditionId) -> Option<Arc<Edition>> {
        self.lock().all().find(|it| it.id == id).cloned()
    }

    /// Those whose calls this proxy is set up to see. The current one comes first.
    pub fn served(&self) -> Vec<Arc<Edition>> {
        let known = self.lock();
        let served = (known.all()).filter(|it| it.needs_beyond(&known.current).is_none());
        served.cloned().collect()
    }

    /// With the time for which they may still come.
    pub fn stragglers(&self, idle: Duration) -> Option<(Arc<Stragglers>, Duration)> {
        let stragglers = &mut self.lock().stragglers;
        stragglers.take_if(|(_, since)| since.elapsed() >= idle);
        let (stragglers, since) = stragglers.as_ref()?;
        Some((stragglers.clone(), idle.saturating_sub(since.elapsed())))
    }

    pub fn announce(&self, edition: Arc<Edition>) {
        self.lock().announced = edition;
    }

    pub fn make_current(&self, edition: Arc<Edition>) {
        self.revise(|known| {
            if known.current.id != edition.id {
                known.others.retain(|it| it.id != edition.id);
                let former = std::mem::replace(&mut known.current, edition.clone());
                known.add(former);
                known.current_since = Instant::now();
            }
            known.announced = edition.clone();
            known.current = edition;
        });
    }

    fn add(&self, edition: Arc<Edition>) {
        self.revise(|known| {
            if known.all().all(|it| it.id != edition.id) {
                known.add(edition);
            }
        });
    }

    fn keep_only(&self, is_used: impl Fn(EditionId) -> bool) {
        if !self.lock().others.iter().all(|it| is_used(it.id)) {
            self.revise(|known| known.others.retain(|it| is_used(it.id)));
        }
    }

    fn revise(&self, change: impl FnOnce(&mut Known)) {
        change(&mut self.lock());
        self.revision.fetch_add(1, Ordering::Release);
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    fn add(&mut self, other: Arc<Edition>) {
        let earlier = self.stragglers.take().map(|(it, _)| it).unwrap_or_default();
        self.stragglers = Some((earlier.with(&other, &self.current).into(), Instant::now()));
        self.others.push(other);
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Edition>> {
        std::iter::once(&self.current).chain(&self.others)
    }
}

impl Node {
    /// Makes sure that the partition holds the edition's IR.
    pub async fn publish(&self, partition: &Partition, edition: &Edition) -> Result<(), Trouble> {
        if !partition.editions.borrow().contains(&edition.id) {
            let ir = self.common.vault.close_ir(&edition.ir)?;
            let id = edition.id.0.to_string();
            let arguments = [id.as_bytes(), &ir, self.linger.as_bytes()];
            let keys = ["irs", "editions"].map(|name| partition.key(name));
            self.valkey.run(&self.edition, &keys, &arguments).await?;
        }
        Ok(())
    }

    /// An IR that is gone, or that this sessc cannot read, stays unknown.
    pub async fn learn(&self, partition: &Partition, id: EditionId) -> Result<(), Trouble> {
        if self.common.catalog.get(id).is_none() {
            let (keys, name) = ([partition.key("irs")], id.0.to_string());
            let rows = (self.valkey.run(&self.edition, &keys, &[name.as_bytes()])).await?;
            let sealed = rows.into_iter().flatten().next().unwrap_or_default();
            // Every partition asks at once, and an IR takes a while to read.
            if self.common.catalog.get(id).is_none()
                && let Some(ir) = self.common.vault.open_ir(&sealed)
            {
                (self.common.catalog).add(Edition::known_as(id, ir.into(), &self.settings));
            }
        }
        Ok(())
    }

    /// Ahead of their sessions, since a call is read before its session is found.
    pub async fn learn_all(&self, partition: &Partition) -> Result<(), Trouble> {
        let ids = partition.editions.borrow().clone();
        for id in ids {
            self.learn(partition, id).await?;
        }
        let holds = |it: &Rc<Partition>, id| it.editions.borrow().contains(&id);
        (self.common.catalog).keep_only(|id| self.partitions.iter().any(|it| holds(it, id)));
        Ok(())
    }
}
