//! What a transport hands to the engine, and what it gets back.

use std::fmt;
use std::sync::Arc;

use sessc_ir::monitor::{MessageId, OnViolation, RoleId};
use sessc_ir::session::{CallId, Ending, Failure, Fault, Limit, Verdict, Violation};
use sessc_ir::value::Value;
use tokio::sync::oneshot;

use super::engine::Echoes;
use super::{Abort, Engine, Key};
use crate::TraceId;
use crate::identity::Peer;

/// A bound message, as a codec read it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sighting {
    pub message: MessageId,
    /// On a reply, only a key that is born in it.
    pub session: Option<Arc<str>>,
    pub retry_key: Option<Vec<u8>>,
    /// One value for each of the message's fields.
    pub payload: Vec<Value>,
    pub fault: Option<Fault>,
    /// That of its call. A reply to a [`Call`] needs none.
    pub trace_id: Option<TraceId>,
    /// The client that sent it, if that has shown a certificate.
    pub sender: Option<Arc<Peer>>,
}

/// Why a message does not go on.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Violation(Box<Violation>),
    /// Its sender may not play its role, or not in this session.
    Denied(String),
    Limit(Limit),
    Unavailable(String),
}

pub(super) enum Decision {
    Made(Result<(), Refusal>),
    Held(oneshot::Receiver<Result<(), Refusal>>),
}

/// Ends the wait of a held message.
pub(super) type Release = oneshot::Sender<Result<(), Refusal>>;

/// A request that has been judged, or is held. Dropping it discards the message.
pub struct Judged(pub(super) Call, pub(super) Decision);

/// A request that has gone on. Dropping it is an indefinite failure.
pub struct Call {
    pub(super) engine: Engine,
    pub(super) id: CallId,
    /// None once the call has ended, or if no session follows it.
    pub(super) key: Option<Key>,
    pub(super) echoes: Echoes,
    pub(super) trace_id: Option<TraceId>,
    pub(super) when_dropped: Failure,
    pub(super) abort: Option<oneshot::Receiver<Refusal>>,
}

impl Refusal {
    /// Otherwise the message may be tried again.
    pub fn is_final(&self) -> bool {
        matches!(self, Refusal::Violation(_) | Refusal::Denied(_))
    }

    pub(super) fn stopping() -> Refusal {
        Refusal::Unavailable("the proxy is stopping".into())
    }

    /// Whether the sender is to be told that all went well.
    pub fn is_silent(&self) -> bool {
        matches!(self, Refusal::Violation(violation) if violation.consequence == OnViolation::Drop)
    }

    /// The role to blame, if the session is over because of this.
    pub fn aborted_by(&self) -> Option<RoleId> {
        match self {
            Refusal::Violation(violation) if violation.consequence == OnViolation::Abort => {
                Some(violation.blame)
            }
            _ => None,
        }
    }
}

impl Decision {
    pub(super) fn of(verdict: Verdict) -> Result<(), Refusal> {
        match verdict {
            Verdict::Pass | Verdict::Unchecked | Verdict::Held => Ok(()),
            Verdict::Refused(violation) => Err(Refusal::Violation(violation)),
            Verdict::Denied(cause) => Err(Refusal::Denied(cause)),
            Verdict::OverLimit(limit) => Err(Refusal::Limit(limit)),
        }
    }

    pub(super) async fn wait(self) -> Result<(), Refusal> {
        match self {
            Decision::Made(result) => result,
            Decision::Held(turn) => turn.await.unwrap_or_else(|_| Err(Refusal::stopping())),
        }
    }
}

impl Judged {
    /// This is pending while the message is held.
    pub async fn turn(self) -> Result<Call, Refusal> {
        let Judged(mut call, decision) = self;
        if let Err(refusal) = decision.wait().await {
            call.key = None;
            call.engine.unwatch(call.id);
            return Err(refusal);
        }
        call.when_dropped = Failure::Indefinite;
        Ok(call)
    }
}

impl Call {
    /// Judges the reply. This is pending while the reply is held.
    pub async fn reply(mut self, mut sighting: Sighting) -> Result<(), Refusal> {
        sighting.trace_id = self.trace_id;
        let (engine, echoes) = (&self.engine, &self.echoes);
        let decision;
        if let Some(replica) = engine.replica()
            && let Some(key) = self.key.take()
        {
            let judged = Box::pin(engine.share_reply(replica, self.id, key, echoes, sighting));
            (self.key, decision) = judged.await;
        } else {
            decision = engine.judge_reply(self.id, &mut self.key, echoes, sighting);
        }
        let result = decision.wait().await;
        self.key = None;
        result
    }

    /// Gives the refusal for the caller if the session is aborted while the call is open, and
    /// never ends otherwise. Only the first such future of a call is live.
    pub fn aborted(&mut self) -> impl Future<Output = Refusal> + use<> {
        let abort = self.abort.take();
        async move {
            if let Some(abort) = abort
                && let Ok(refusal) = abort.await
            {
                return refusal;
            }
            std::future::pending().await
        }
    }

    /// Another proxy on the path has aborted the session.
    pub fn abort(&self, abort: &Abort) {
        if let Some(session) = self.key.as_ref().and_then(Key::name) {
            self.engine.abort(session.clone(), abort);
        }
    }

    /// Lets the rest of this call's session pass unchecked.
    pub fn give_up(&self, reason: &str) {
        if let Some(session) = self.key.as_ref().and_then(Key::name) {
            self.engine.give_up(session.clone(), reason);
        }
    }

    /// The call succeeded, with a reply that no label names.
    pub fn acknowledge(mut self) {
        self.end(Ending::Acknowledged);
    }

    pub fn fail(mut self, failure: Failure) {
        self.end(Ending::Failed(failure));
    }

    /// Ends the call, and gives other replicas the time to hear of it before the caller does.
    pub async fn finish(mut self, ending: Ending) {
        if let Some(replica) = self.engine.replica()
            && let Some(key) = self.key.take()
        {
            self.engine.unwatch(self.id);
            Box::pin(replica.finish_call(key, self.id, ending)).await;
        }
        self.end(ending);
    }

    fn end(&mut self, ending: Ending) {
        if let Some(key) = self.key.take() {
            self.engine.end_call(&key, self.id, ending);
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.end(Ending::Failed(self.when_dropped));
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.id.0).finish()
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Refusal::Violation(violation) => {
                write!(f, "{} ({})", violation.reason, violation.source)
            }
            Refusal::Limit(limit) => write!(f, "the message is past {limit}"),
            Refusal::Denied(cause) | Refusal::Unavailable(cause) => f.write_str(cause),
        }
    }
}

impl std::error::Error for Refusal {}
