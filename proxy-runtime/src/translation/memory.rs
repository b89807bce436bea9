//! What a translator keeps with a session, in the session's store.

use serde::{Deserialize, Serialize};
use sessc_ir::mediator::MediatorState;
use sessc_ir::monitor::MessageId;
use sessc_ir::value::Value;

use super::conversation::{Conversation, lock};
use super::{CallError, Face, Response};
use crate::sessions::{Attached, Attachment, Sighting};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Memory {
    /// Where the mediator stood when it last told a caller that all was well.
    pub checkpoint: MediatorState,
    /// The calls that have succeeded since, which are not made again after a failure.
    pub done: Vec<Done>,
    /// How often the checkpoint has moved past a message that went out.
    pub commits: u64,
    /// Why a held message did not go through, for the component's next call.
    pub bad_news: Option<CallError>,
    /// The last request of each caller to each callee, if the proxy answers its retries.
    requests: Vec<Request>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Done {
    pub face: Face,
    pub message: MessageId,
    pub digest: u64,
    pub outcome: Success,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Success {
    Acknowledged,
    Reply(MessageId, Vec<Value>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Request {
    face: Face,
    message: MessageId,
    digest: u64,
    ticket: u64,
    outcome: Option<Success>,
}

/// A remembered request that has come again.
pub(super) struct Earlier {
    pub ticket: u64,
    pub response: Option<Response>,
}

impl Success {
    pub fn response(self) -> Response {
        match self {
            Success::Acknowledged => Response::Acknowledged,
            Success::Reply(message, payload) => Response::Reply(Sighting {
                message,
                payload,
                ..Sighting::default()
            }),
        }
    }
}

impl Conversation {
    /// An error is what to tell the caller.
    pub fn load(&self) -> Result<Memory, Box<Response>> {
        let lost = || {
            let cause = "the session was evicted or began elsewhere, so it cannot be mediated";
            Box::new(Response::turned_away(cause.into()))
        };
        let Some(key) = &self.key else {
            return Ok(Memory::default());
        };
        match self.shared.engine.attached(key) {
            Ok(Attached::Nothing) => Ok(Memory::default()),
            Ok(Attached::Kept(bytes)) => rmp_serde::from_slice(&bytes).map_err(|_| lost()),
            Ok(Attached::Lost) => Err(lost()),
            Err(aborted) => Err(Response::refusing(aborted).into()),
        }
    }

    /// Stores the change before it returns.
    pub fn update<T>(&self, change: impl FnOnce(&mut Memory) -> T) -> Result<T, Box<Response>> {
        let _alone = lock(&self.remembering);
        let before = self.load()?;
        let mut memory = before.clone();
        let result = change(&mut memory);
        if let Some(key) = self.key.clone().filter(|_| memory != before) {
            let mediator = self.shared.faces.mediator();
            let attachment = Attachment {
                at_rest: mediator.is_none_or(|mediator| memory.checkpoint.may_end(mediator)),
                bytes: rmp_serde::to_vec(&memory).unwrap_or_default(),
            };
            (self.shared.engine.attach(key, attachment)).map_err(Response::refusing)?;
        }
        Ok(result)
    }

    fn digest_of(&self, request: &Sighting) -> u64 {
        let key = Value::Bytes(request.retry_key.as_deref().unwrap_or_default().into());
        let payload = Value::List(request.payload.clone().into());
        self.shared.engine.digest(&[key, payload])
    }

    /// Notes the caller's last request to its callee, which replaces the one before.
    pub fn note_request(&self, memory: &mut Memory, face: Face, request: &Sighting, ticket: u64) {
        let faces = &self.shared.faces;
        let ends = faces.ends(face, request.message);
        (memory.requests).retain(|r| r.face != face || faces.ends(face, r.message) != ends);
        if faces.can_be_retried(face, request) {
            memory.requests.push(Request {
                face,
                message: request.message,
                digest: self.digest_of(request),
                ticket,
                outcome: None,
            });
        }
    }

    /// Failing to remember costs only the answer to a retry, which the monitor then judges.
    pub fn forget_unanswered(&self, ticket: u64) {
        let stays = |r: &Request| r.outcome.is_some() || r.ticket != ticket;
        let _ = self.update(|memory| memory.requests.retain(stays));
    }

    pub fn remember_outcome(&self, ticket: u64, outcome: Success) {
        let _ = self.update(|memory| {
            if let Some(request) = memory.requests.iter_mut().find(|r| r.ticket == ticket) {
                request.outcome.get_or_insert(outcome);
            }
        });
    }

    /// For a reply whose caller has gone. A run's number is the ticket of its first request.
    pub fn remember_reply(&self, face: Face, reply: &Sighting, run: u64) {
        let faces = &self.shared.faces;
        let mut requests = faces.answered_by(face, reply.message).iter();
        if run != 0 && requests.any(|request| faces.starts_run(face, *request)) {
            return self
                .remember_outcome(run, Success::Reply(reply.message, reply.payload.clone()));
        }
        let _ = self.update(|memory| self.note_reply(memory, face, reply));
    }

    pub fn note_reply(&self, memory: &mut Memory, face: Face, reply: &Sighting) {
        let requests = self.shared.faces.answered_by(face, reply.message);
        let outcome = Success::Reply(reply.message, reply.payload.clone());
        memory.note_outcome(face, requests, outcome);
    }

    pub fn recall(&self, face: Face, request: &Sighting) -> Option<Earlier> {
        let sought = (face, request.message, self.digest_of(request));
        let mut requests = self.load().ok()?.requests.into_iter();
        let earlier = requests.find(|r| (r.face, r.message, r.digest) == sought)?;
        Some(Earlier {
            ticket: earlier.ticket,
            response: earlier.outcome.map(Success::response),
        })
    }
}

impl Memory {
    pub fn note_outcome(&mut self, face: Face, of: &[MessageId], outcome: Success) {
        let mut open = self.requests.iter_mut().filter(|r| r.outcome.is_none());
        if let Some(request) = open.find(|r| r.face == face && of.contains(&r.message)) {
            request.outcome = Some(outcome);
        }
    }
}
