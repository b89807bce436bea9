//! The calls that one session has open, on either face.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use sessc_ir::monitor::{MessageId, RoleId};
use sessc_ir::session::Violation;
use tokio::sync::oneshot;

use super::mediation::Inbox;
use super::{Admitted, Cause, Face, Parcel, Response, Shared};
use crate::TraceId;
use crate::codecs::Side;
use crate::sessions::{Call, Refusal, Sighting};

pub(super) type CallerId = u64;

pub(super) struct Conversation {
    pub shared: Arc<Shared>,
    /// None for a request whose key is born in its reply.
    pub key: Option<Arc<str>>,
    pub inbox: Inbox,
    /// Held while the session's stored memory is read and written back.
    pub remembering: Mutex<()>,
    /// Held while a message is let in, though not while it waits.
    pub admitting: Mutex<()>,
    /// Oldest first.
    callers: Mutex<Vec<Caller>>,
    /// For each receiver, what ends when the latest call to it does.
    latest_calls: Mutex<Vec<(RoleId, oneshot::Receiver<()>)>>,
}

/// A call that has come in and has not been answered.
pub(super) struct Caller {
    id: CallerId,
    pub face: Face,
    pub message: MessageId,
    pub run: u64,
    pub cause: Option<Cause>,
    /// Shared by a request whose retries the proxy answers, and by those retries.
    pub ticket: Option<u64>,
    /// The monitor's call: this one if it is the network's, or the request that it has become on a
    /// one-way wire, where the reply comes on its own.
    call: Option<Call>,
    respond: oneshot::Sender<Response>,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Conversation {
    pub fn of(shared: &Arc<Shared>, key: Option<Arc<str>>) -> Arc<Conversation> {
        let mut all = lock(&shared.conversations);
        if let Some(open) = key.as_ref().and_then(|key| all.get(key)?.upgrade()) {
            return open;
        }
        let talk = Arc::new(Conversation {
            shared: shared.clone(),
            key: key.clone(),
            inbox: Inbox::default(),
            remembering: Mutex::default(),
            admitting: Mutex::default(),
            callers: Mutex::default(),
            latest_calls: Mutex::default(),
        });
        all.extend(key.map(|key| (key, Arc::downgrade(&talk))));
        talk
    }

    pub fn open_caller(
        &self,
        face: Face,
        parcel: &Parcel,
        call: Option<Call>,
    ) -> (CallerId, Admitted, oneshot::Receiver<()>) {
        let id = self.shared.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let ((respond, response), (present, gone)) = (oneshot::channel(), oneshot::channel());
        lock(&self.callers).push(Caller {
            id,
            face,
            message: parcel.sighting.message,
            run: parcel.run,
            cause: parcel.extras.get().copied(),
            ticket: None,
            call,
            respond,
        });
        let _present = Some(present);
        (id, Admitted { response, _present }, gone)
    }

    /// An open call of one of `requests`: the preferred one, or else the oldest that is in `run`
    /// or may be.
    pub fn find_caller(
        &self,
        face: Face,
        requests: &[MessageId],
        preferred: Option<CallerId>,
        run: u64,
    ) -> Option<CallerId> {
        let callers = lock(&self.callers);
        let fitting = (callers.iter()).filter(|c| c.face == face && requests.contains(&c.message));
        let in_run = fitting.filter(|caller| run == 0 || [0, run].contains(&caller.run));
        let best = in_run.min_by_key(|c| (Some(c.id) != preferred, run != 0 && c.run != run));
        best.map(|caller| caller.id)
    }

    /// The caller on the other face whose reply this message becomes.
    pub fn caller_answered_by(&self, face: Face, parcel: &Parcel) -> Option<CallerId> {
        let faces = &self.shared.faces;
        let reply = faces.counterpart(face, parcel.sighting.message)?;
        let requests = faces.answered_by(face.other(), reply);
        self.find_caller(face.other(), requests, None, parcel.run)
    }

    pub fn has_caller(&self, id: CallerId) -> bool {
        lock(&self.callers).iter().any(|caller| caller.id == id)
    }

    pub fn mark(&self, id: CallerId, ticket: Option<u64>, run: u64) {
        if let Some(caller) = lock(&self.callers).iter_mut().find(|c| c.id == id) {
            (caller.ticket, caller.run) = (ticket, run);
        }
    }

    pub fn has_ticket(&self, ticket: u64) -> bool {
        (lock(&self.callers).iter()).any(|caller| caller.ticket == Some(ticket))
    }

    pub fn take_caller(&self, id: CallerId) -> Option<Caller> {
        let mut callers = lock(&self.callers);
        let index = callers.iter().position(|caller| caller.id == id)?;
        Some(callers.remove(index))
    }

    /// Keeps the monitor's call with the caller who awaits its reply. Gives it back if there is none.
    pub fn park_forwarded(&self, id: CallerId, call: Call) -> Option<Call> {
        match lock(&self.callers).iter_mut().find(|c| c.id == id) {
            Some(caller) => caller.call.replace(call),
            None => Some(call),
        }
    }

    pub fn take_forwarded(&self, id: CallerId) -> Option<Call> {
        let mut callers = lock(&self.callers);
        callers.iter_mut().find(|c| c.id == id)?.call.take()
    }

    /// Ends a call with anything but a labelled reply.
    pub fn settle(&self, id: CallerId, response: Response) {
        if let Some(caller) = self.take_caller(id) {
            self.respond(caller, response);
        }
    }

    pub fn settle_any(&self, id: Option<CallerId>, response: Response) {
        if let Some(id) = id {
            self.settle(id, response);
        }
    }

    /// Whether there was a call to end.
    pub fn settle_all(&self, response: &Response) -> bool {
        let callers = std::mem::take(&mut *lock(&self.callers));
        let any = callers.iter().any(|caller| !caller.respond.is_closed());
        for caller in callers {
            self.respond(caller, response.clone());
        }
        any
    }

    /// The monitor hears first, since the caller may go on at once.
    pub fn respond(&self, caller: Caller, mut response: Response) {
        if let Some(ticket) = caller.ticket.filter(|_| response.error().is_some()) {
            self.forget_unanswered(ticket);
        }
        let is_retry = |other: &mut Caller| other.ticket.is_some() && other.ticket == caller.ticket;
        let retries: Vec<_> = lock(&self.callers).extract_if(.., is_retry).collect();
        (retries.into_iter()).for_each(|retry| self.respond(retry, response.clone()));
        match (caller.call, response.error()) {
            (Some(call), Some(error)) => call.fail(error.failure),
            (Some(call), None) => call.acknowledge(),
            (None, _) => {}
        }
        if response == Response::Acknowledged {
            response = (self.shared.faces).acknowledgement(caller.face, caller.message);
        }
        let _ = caller.respond.send(response);
    }

    /// Has the monitor judge a reply that is about to cross the network.
    pub async fn judge_reply(&self, caller: &mut Caller, reply: &Sighting) -> Result<(), Response> {
        let judged = match caller.call.take() {
            Some(call) if caller.face == Face::Network => call.reply(reply.clone()).await,
            Some(forwarded) => {
                forwarded.acknowledge();
                Ok(())
            }
            None => Ok(()),
        };
        judged.map_err(|refusal| Response::Refused(refusal, Side::Reply))
    }

    /// Joins the line of calls to a receiver. The first result ends when it is this call's turn, and
    /// dropping the second ends that turn.
    pub fn queue_for(
        &self,
        receiver: RoleId,
    ) -> (Option<oneshot::Receiver<()>>, oneshot::Sender<()>) {
        let (turn, over) = oneshot::channel();
        let mut latest = lock(&self.latest_calls);
        let index = latest.iter().position(|(role, _)| *role == receiver);
        let ahead = index.map(|index| latest.swap_remove(index).1);
        latest.push((receiver, over));
        (ahead, turn)
    }

    pub fn report(
        &self,
        face: Face,
        violation: Box<Violation>,
        trace_id: Option<TraceId>,
    ) -> Refusal {
        let Shared { engine, faces, .. } = &*self.shared;
        engine.report(self.key.as_ref(), faces.names(face), &violation, trace_id);
        Refusal::Violation(violation)
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let mut all = lock(&self.shared.conversations);
        let is_gone = |talk: &Weak<Conversation>| talk.strong_count() == 0;
        if let Some(key) = self
            .key
            .as_ref()
            .filter(|key| all.get(*key).is_some_and(is_gone))
        {
            all.remove(key);
        }
    }
}
