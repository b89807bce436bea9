//! What the engine calls, from any thread.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use sessc_ir::monitor::{Carriage, MessageId};
use sessc_ir::session::{CallId, Ending};
use sessc_ir::types::Field;
use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{Notify, oneshot};

use super::catalog::Catalog;
use super::job::{Job, Message, Step, Task};
use super::node::Node;
use super::roster::ReplicaId;
use super::stored::{Place, Vault};
use super::{BEAT, OBSERVER_PATIENCE, PARTITIONS, Report, SharedLocation};
use crate::sessions::call::Decision;
use crate::sessions::store::{random_bytes, read_key};
use crate::sessions::{Edition, Key, OpenError, Refusal, Settings};

/// Long enough for every other replica to learn an IR that this one has announced.
pub const INTRODUCTION: Duration = BEAT.saturating_mul(3);

pub struct Replica {
    common: Arc<Common>,
    calls: AtomicU32,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// What the workers and the store's thread both use.
pub struct Common {
    pub me: ReplicaId,
    pub vault: Vault,
    pub catalog: Catalog,
    inbox: Mutex<Vec<(Key, Place, Job)>>,
    pub posted: Notify,
    pub is_stopping: AtomicBool,
    /// Every partition is.
    pub is_up: AtomicBool,
    /// For each partition, whether it is down or slow.
    lagging: [AtomicBool; PARTITIONS],
    pub sessions: AtomicUsize,
}

/// What replicas derive their keys from. With no file it is no secret, and protects none.
pub fn read_secret(settings: &Settings) -> Result<Vec<u8>, OpenError> {
    match &settings.key_file {
        Some(path) => read_key(path).map_err(OpenError::at(path)),
        None => Ok(Vec::new()),
    }
}

/// Whether replicas with these settings can run the edition.
pub fn check_edition(edition: &Edition, settings: &Settings) -> Result<(), OpenError> {
    let fault = if edition.ir.component_side().is_some() {
        "a proxy that translates cannot share its --state, since only the replica with a call's \
         connection could answer it; give it a folder"
    } else if settings.session_wire {
        "a proxy on the session wire cannot share its --state, since its peers' receipts go to \
         one process; give it a folder"
    } else if settings.record.is_some() {
        "--record cannot go with a shared --state, since one replica's trace would lack the \
         others' messages"
    } else if settings.key_file.is_none()
        && (edition.intake.keeps_secrets || digests_secrets(edition))
    {
        "this protocol's sessions hold secrets, so a shared --state needs --key-file: give every \
         replica the same file, such as that of `head -c 32 /dev/urandom`"
    } else {
        return Ok(());
    };
    Err(OpenError::Shared(fault.into()))
}

/// Whether a request that can be retried, and so is remembered by its digest, has a secret.
fn digests_secrets(edition: &Edition) -> bool {
    let exchanges = || edition.ir.wires.iter().flat_map(|wire| &wire.exchanges);
    let has_retry_key = |id| {
        let requests = exchanges().filter(|it| it.retry.is_some());
        requests
            .flat_map(|it| &it.request)
            .any(|it| it.message == id)
    };
    let mut messages = (0..).map(MessageId).zip(&edition.ir.monitor.messages);
    messages.any(|(id, message)| {
        let repeats =
            matches!(message.carriage, Carriage::Request { idempotent, .. } if idempotent);
        message.fields.iter().any(Field::holds_secret) && (repeats || has_retry_key(id))
    })
}

impl Common {
    pub fn take_posted(&self) -> (Vec<(Key, Place, Job)>, Instant) {
        let mut inbox = self.inbox.lock().unwrap_or_else(PoisonError::into_inner);
        (std::mem::take(&mut inbox), Instant::now())
    }

    pub fn set_lagging(&self, partition: usize, is_lagging: bool) {
        (self.lagging.get(partition)).inspect(|it| it.store(is_lagging, Ordering::Relaxed));
    }

    fn is_lagging(&self, partition: usize) -> bool {
        (self.lagging.get(partition)).is_some_and(|it| it.load(Ordering::Relaxed))
    }
}

impl Replica {
    pub fn start(
        location: &SharedLocation,
        secret: &[u8],
        settings: &Settings,
        edition: Arc<Edition>,
        revision: Arc<AtomicU64>,
        report: Box<dyn Fn(Report) + Send>,
    ) -> Result<Replica, OpenError> {
        let common = Arc::new(Common {
            me: ReplicaId(u32::from_le_bytes(
                random_bytes().map_err(OpenError::System)?,
            )),
            vault: Vault::new(secret),
            catalog: Catalog::new(edition, revision),
            inbox: Mutex::default(),
            posted: Notify::new(),
            is_stopping: AtomicBool::new(false),
            is_up: AtomicBool::new(false),
            lagging: Default::default(),
            sessions: AtomicUsize::new(0),
        });
        let (tell, started) = mpsc::channel();
        let parts = (common.clone(), location.clone(), settings.clone());
        let run = move || {
            let runtime = (Builder::new_current_thread().enable_all())
                .build_local(LocalOptions::default())
                .map_err(OpenError::System)?;
            let node = Node::new(parts.0, &parts.1, parts.2, report).map_err(OpenError::Shared)?;
            let beats = runtime.block_on(node.join()).map_err(OpenError::Shared)?;
            Ok((runtime, node, beats))
        };
        let thread = std::thread::Builder::new().name("replica".into());
        let thread = thread.spawn(move || match run() {
            Err(error) => drop(tell.send(Err(error))),
            Ok((runtime, node, beats)) => {
                let _ = tell.send(Ok(()));
                runtime.block_on(node.serve(beats));
                // A name lookup cannot be cancelled, and is not worth waiting for.
                runtime.shutdown_background();
            }
        });
        let thread = thread.map_err(OpenError::System)?;
        let started = started.recv().map_err(std::io::Error::other);
        started.map_err(OpenError::System)??;
        Ok(Replica {
            common,
            calls: AtomicU32::new(0),
            thread: Mutex::new(Some(thread)),
        })
    }

    /// Returns once the store has all that it can be given.
    pub fn stop(&self) {
        self.begin_to_stop();
        let mut thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner);
        thread.take().map(JoinHandle::join);
    }

    pub fn is_up(&self) -> bool {
        self.common.is_up.load(Ordering::Relaxed)
    }

    /// Those of all replicas.
    pub fn session_count(&self) -> usize {
        self.common.sessions.load(Ordering::Relaxed)
    }

    pub fn editions(&self) -> Vec<Arc<Edition>> {
        self.common.catalog.served()
    }

    /// Blocks while the other replicas learn the edition, before it has any session.
    pub fn upgrade(&self, edition: Arc<Edition>) {
        if self.common.catalog.get(edition.id).is_none() {
            self.common.catalog.announce(edition.clone());
            std::thread::sleep(INTRODUCTION);
        }
        self.common.catalog.make_current(edition);
    }

    pub fn next_call(&self) -> CallId {
        (self.common.me).call(self.calls.fetch_add(1, Ordering::Relaxed))
    }

    /// Gives the key that the call goes on under.
    pub async fn judge(&self, key: Key, message: Message) -> (Option<Key>, Decision) {
        let (answer, answered) = oneshot::channel();
        let is_observed = message.is_observed();
        let partition = self.post(key.clone(), Task::Judge(message, answer));
        if is_observed {
            let judged = self.briefly(partition, answered).await;
            return judged.unwrap_or((Some(key), Decision::Made(Ok(()))));
        }
        (answered.await).unwrap_or((None, Decision::Made(Err(Refusal::stopping()))))
    }

    /// None if the store does not say, or, without `is_patient`, not at once.
    pub async fn ask(&self, key: Key, is_patient: bool, question: Step<bool>) -> Option<bool> {
        let (answer, answered) = oneshot::channel();
        let partition = self.post(key, Task::Ask(question, answer));
        match is_patient {
            true => answered.await.ok(),
            false => self.briefly(partition, answered).await,
        }
    }

    pub fn change(&self, key: Key, change: Step<()>) {
        self.post(key, Task::Change(change));
    }

    pub fn end_call(&self, key: Key, call: CallId, ending: Ending) {
        self.post(key, Task::End(call, ending, None));
    }

    /// The same, and unless the store is slow, other replicas know of it afterwards.
    pub async fn finish_call(&self, key: Key, call: CallId, ending: Ending) {
        let (tell, stored) = oneshot::channel();
        let partition = self.post(key, Task::End(call, ending, Some(tell)));
        self.briefly(partition, stored).await;
    }

    fn post(&self, key: Key, task: Task) -> usize {
        let common = &self.common;
        let place = common.vault.place(&key);
        let partition = place.partition;
        let mut inbox = common.inbox.lock().unwrap_or_else(PoisonError::into_inner);
        if !common.is_stopping.load(Ordering::Acquire) {
            // Timed under the lock, so that no beat claims to have caught up with it too soon.
            inbox.push((key, place, Job::new(task)));
            common.posted.notify_one();
        }
        partition
    }

    async fn briefly<T>(&self, partition: usize, answer: oneshot::Receiver<T>) -> Option<T> {
        if self.common.is_lagging(partition) {
            return None;
        }
        let answer = tokio::time::timeout(OBSERVER_PATIENCE, answer).await;
        let answer = answer.inspect_err(|_| self.common.set_lagging(partition, true));
        answer.ok()?.ok()
    }

    fn begin_to_stop(&self) {
        self.common.is_stopping.store(true, Ordering::Release);
        self.common.posted.notify_one();
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.begin_to_stop();
    }
}
