//! The core of a translating proxy, which knows no wire.
//!
//! It has two faces: the component's and the network's. A message comes in on one, is made anew
//! for the other, and goes out as a call or as the reply to a call that is open there. The monitor
//! judges what crosses the network. Without a plan each message is relayed on its own, and with
//! one a session's messages take turns through its mediator.

mod conversation;
mod editions;
mod faces;
mod mediation;
mod memory;
mod ports;
mod relay;
mod sending;

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Instant, UNIX_EPOCH};

use sessc_ir::Ir;
pub use sessc_ir::mediator::Side as Face;
use sessc_ir::monitor::{Carriage, MessageId, RoleId};
use tokio::sync::oneshot;

use crate::codecs::Side;
pub use crate::sessions::Abort;
use crate::sessions::{Call, Engine, Refusal};
use conversation::{CallerId, Conversation, lock};
pub(crate) use editions::Translators;
use faces::Faces;
pub use ports::{Admitted, Borrowed, CallError, Cause, Fits, Outlet, Parcel, Response, Ticket};

#[derive(Clone)]
pub struct Translator(Arc<Shared>);

struct Shared {
    faces: Faces,
    engine: Engine,
    outlets: Vec<(Face, RoleId, Arc<dyn Outlet>)>,
    /// The sessions that have a call open.
    conversations: Mutex<HashMap<Arc<str>, Weak<Conversation>>>,
    /// From the clock, since runs and tickets outlive the process.
    first_id: CallerId,
    last_id: AtomicU64,
}

/// A message that has come in, and that the monitor has accepted if it came from the network.
struct Inbound {
    face: Face,
    parcel: Parcel,
    caller: CallerId,
    /// The open call on the other face that this is the reply to.
    answers: Option<CallerId>,
    /// Ends when the caller has been answered or has gone.
    gone: oneshot::Receiver<()>,
}

impl Translator {
    /// Each outlet takes the messages for one receiver on one face. Call this on a Tokio runtime.
    pub fn new(
        ir: Arc<Ir>,
        engine: Engine,
        outlets: Vec<(Face, RoleId, Arc<dyn Outlet>)>,
        fits: Fits,
    ) -> Translator {
        let mut aborts = engine.listen_for_aborts();
        let first_id = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let shared = Arc::new(Shared {
            faces: Faces::new(ir, fits),
            engine,
            outlets,
            conversations: Mutex::default(),
            first_id,
            last_id: AtomicU64::new(first_id),
        });
        let translator = Arc::downgrade(&shared);
        tokio::spawn(async move {
            while let Some((session, abort, refusal)) = aborts.recv().await
                && let Some(shared) = translator.upgrade()
            {
                shared.tell_everybody(&session, &abort, &refusal);
            }
        });
        Translator(shared)
    }

    /// Returns once the message has had its turn, so that a wire can keep its sender's order.
    pub async fn admit(&self, face: Face, parcel: Parcel) -> Admitted {
        let talk = Conversation::of(&self.0, parcel.sighting.session.clone());
        let mut admitting = pin!(self.admit_to(&talk, face, parcel));
        // A retry and the first attempt's reply can come at once on two threads. Each must find
        // the other either wholly in or not yet begun.
        poll_fn(|context| {
            let _alone = lock(&talk.admitting);
            admitting.as_mut().poll(context)
        })
        .await
    }

    async fn admit_to(&self, talk: &Arc<Conversation>, face: Face, mut parcel: Parcel) -> Admitted {
        let arrived = Instant::now();
        let (call, answers) = match talk.judge_inbound(face, &parcel).await {
            Ok(judged) => judged,
            Err(refusal) => return Admitted::at_once(Response::refusing(refusal)),
        };
        // The sender of a held message may have been told to go on, and then waits for nothing.
        parcel.deadline = parcel.deadline.map(|at| at + arrived.elapsed());
        let (caller, admitted, gone) = talk.open_caller(face, &parcel, call);
        let inbound = Inbound {
            face,
            parcel,
            caller,
            answers,
            gone,
        };
        match self.0.faces.has_plan() {
            true => talk.mediate(inbound),
            false => talk.relay(inbound).await,
        }
        admitted
    }

    /// Whether no program would be harmed if a crash made this message come in a second time.
    pub fn can_admit_twice(&self, face: Face, message: MessageId) -> bool {
        let (faces, onward) = (&self.0.faces, face.other());
        let is_harmless = |id: MessageId| {
            let carriage = faces.message(onward, id).map(|it| &it.carriage);
            !matches!(
                carriage,
                Some(Carriage::Request {
                    idempotent: false,
                    ..
                })
            ) || (self.0.outlet(onward, id)).is_none_or(|outlet| outlet.is_one_way())
        };
        match faces.has_plan() {
            true => (0..faces.names(onward).messages.len() as u32)
                .map(MessageId)
                .all(is_harmless),
            false => faces.counterpart(face, message).is_none_or(is_harmless),
        }
    }

    pub fn aborted_by_peer(&self, session: Arc<str>, abort: &Abort) {
        self.0.engine.abort(session, abort);
    }
}

impl Shared {
    fn outlet(&self, face: Face, message: MessageId) -> Option<&Arc<dyn Outlet>> {
        let (_, receiver) = self.faces.ends(face, message);
        let mut outlets = self.outlets.iter();
        let found =
            outlets.find(|(f, role, it)| (*f, *role) == (face, receiver) && it.carries(message));
        found.map(|(.., outlet)| outlet)
    }

    fn tell_everybody(&self, session: &Arc<str>, abort: &Abort, refusal: &Refusal) {
        for (.., outlet) in &self.outlets {
            outlet.close(session, Some(abort));
        }
        let talk = lock(&self.conversations)
            .get(session)
            .and_then(Weak::upgrade);
        if let Some(talk) = talk {
            talk.settle_all(&Response::Refused(refusal.clone(), Side::Request));
        }
    }
}

impl Conversation {
    /// Gives the monitor a message from the network. Returns the call that it opens, or the caller
    /// whose forwarded request it answers.
    async fn judge_inbound(
        &self,
        face: Face,
        parcel: &Parcel,
    ) -> Result<(Option<Call>, Option<CallerId>), Refusal> {
        let (shared, sighting) = (&self.shared, &parcel.sighting);
        let answers = self.caller_answered_by(face, parcel);
        if face == Face::Component {
            shared.engine.claim(sighting, shared.faces.has_plan())?;
            return match shared.faces.fault(sighting, shared.faces.has_plan()) {
                Some(violation) => Err(self.report(face, violation, sighting.trace_id)),
                None => Ok((None, answers)),
            };
        }
        let Some(call) = answers.and_then(|caller| self.take_forwarded(caller)) else {
            let call = shared.engine.request(sighting.clone()).await?;
            return Ok((Some(call), answers));
        };
        if let Err(refusal) = call.reply(sighting.clone()).await {
            self.settle_any(answers, Response::Refused(refusal.clone(), Side::Reply));
            return Err(refusal);
        }
        Ok((None, answers))
    }
}
