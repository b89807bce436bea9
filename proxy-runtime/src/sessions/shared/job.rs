//! What is to be done to one session.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use sessc_ir::Time;
use sessc_ir::monitor::MessageId;
use sessc_ir::session::{CallId, Ending, Failure, Mode, Verdict};
use tokio::sync::oneshot;

use super::findings::Finding;
use crate::TraceId;
use crate::codecs::Side;
use crate::sessions::call::{Decision, Release};
use crate::sessions::{Edition, Key, Table};

/// It runs again if another replica was first, so it must change nothing but the table.
pub type Step<T> = Box<dyn Fn(&mut Table) -> T + Send>;

pub struct Message {
    pub edition: Arc<Edition>,
    pub id: MessageId,
    pub call: CallId,
    pub trace_id: Option<TraceId>,
    pub mode: Mode,
    pub side: Side,
    /// The key that a reply gives the session, if it is another one.
    pub born: Option<Key>,
    /// Gives the key that the call goes on under.
    pub step: Step<io::Result<(Option<Key>, Verdict)>>,
}

pub type Answer = oneshot::Sender<(Option<Key>, Decision)>;

pub enum Task {
    Judge(Message, Answer),
    /// The sender hears when the ending is stored.
    End(CallId, Ending, Option<oneshot::Sender<()>>),
    Change(Step<()>),
    Ask(Step<bool>, oneshot::Sender<bool>),
    /// The call's reply was refused for want of the store.
    Undelivered {
        call: CallId,
        maybe_stored: bool,
    },
    /// A message went on without being judged.
    Unfollow,
    /// The session has moved to the key that a reply gave it.
    Vacate,
    /// That reply is held.
    Await(CallId, Release),
    /// Fires the timers that are due before this.
    Sweep(Time),
    /// Drops an ended session, to make room.
    Shed,
    /// Sees what other replicas have done.
    Look,
    Confirm(Box<Finding>),
}

pub struct Job {
    pub task: Task,
    pub at: Instant,
    /// It has been refused once, and waits to see whether that stands.
    pub on_appeal: bool,
}

impl Message {
    pub fn is_observed(&self) -> bool {
        self.mode == Mode::Observe
    }

    /// Whether it goes nowhere unless somebody hears its verdict.
    pub fn is_enforced_request(&self) -> bool {
        !self.is_observed() && self.side == Side::Request
    }
}

impl Task {
    /// What the session must be told of a message that was refused for want of the store.
    pub fn refused(call: CallId, side: Side, maybe_stored: bool) -> Option<Task> {
        let never_sent = Task::End(call, Ending::Failed(Failure::Definite), None);
        match side {
            Side::Request => maybe_stored.then_some(never_sent),
            Side::Reply => Some(Task::Undelivered { call, maybe_stored }),
        }
    }
}

impl Job {
    pub fn new(task: Task) -> Job {
        Job::at(task, Instant::now())
    }

    pub fn at(task: Task, at: Instant) -> Job {
        Job {
            task,
            at,
            on_appeal: false,
        }
    }

    /// Whether it tells of traffic, so that other replicas must not think themselves up to date.
    pub fn is_news(&self) -> bool {
        match self.task {
            Task::Judge(..) => !self.on_appeal,
            Task::End(..) | Task::Change(_) => true,
            Task::Undelivered { .. } | Task::Unfollow | Task::Vacate => true,
            Task::Ask(..) | Task::Await(..) | Task::Confirm(_) => false,
            Task::Sweep(_) | Task::Shed | Task::Look => false,
        }
    }

    /// The other key that the session may move to.
    pub fn born(&self) -> Option<&Key> {
        match &self.task {
            Task::Judge(message, _) => message.born.as_ref(),
            _ => None,
        }
    }

    pub fn runs_alone(&self) -> bool {
        self.born().is_some() || matches!(self.task, Task::Vacate)
    }
}
