//! Translation by a plan: one task at a time takes a session's messages through its mediator.
//!
//! The stored state moves on only when a caller is told that all is well. If a call fails before
//! that, the caller gets the failure and may send its message again; the mediator then skips the
//! calls that had succeeded. If no caller is waiting, the component's next call gets the news.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use sessc_ir::mediator::{Action, Input, MAX_UNREAD, Mediator, MediatorState, Rejection};
use sessc_ir::monitor::{MessageId, OnViolation};
use sessc_ir::session::Limit;
use sessc_ir::value::Value;
use tokio::sync::Notify;

use super::conversation::{CallerId, Conversation, lock};
use super::memory::{Done, Memory, Success};
use super::sending::Delivery;
use super::{Borrowed, CallError, Face, Inbound, Parcel, Response, Ticket};
use crate::codecs::Side;
use crate::sessions::{Failure, Refusal, Sighting};

#[derive(Default)]
pub(super) struct Inbox {
    /// None while no task is at work on the session.
    jobs: Mutex<Option<VecDeque<Job>>>,
    arrived: Notify,
}

enum Job {
    Inbound(Box<Inbound>),
    /// The end of a call that was left open to take a message from its callee.
    Late(Sent, Box<Response>),
}

#[derive(Clone, Copy)]
struct Sent {
    to: Face,
    message: MessageId,
    /// The other face's message, if an acknowledgement of this one is passed on to its caller.
    settles: Option<MessageId>,
}

/// One job's way through the mediator.
struct Turn<'a> {
    talk: &'a Arc<Conversation>,
    mediator: &'a Mediator,
    state: MediatorState,
    /// The calls that succeeded before an earlier try at this turn failed.
    done: Vec<Done>,
    /// The call that brought the job, with what travels on from it.
    caller: Option<CallerId>,
    beside: Parcel,
    /// The message that it brought, if the next of its kind to go on is that very one.
    brought: Option<(Face, MessageId)>,
    /// The job's request, until it is stored with the state that it has led to.
    request: Option<(Face, Sighting, CallerId)>,
    /// The messages that have gone out since the state was stored.
    sends: u64,
    commits: u64,
}

type Failed = Box<Response>;

impl Conversation {
    pub fn mediate(self: &Arc<Self>, inbound: Inbound) {
        if lock(&self.inbox.jobs)
            .as_ref()
            .is_some_and(|jobs| jobs.len() >= MAX_UNREAD)
        {
            return self.settle(
                inbound.caller,
                Response::refusing(Refusal::Limit(Limit::Held)),
            );
        }
        self.post(Job::Inbound(inbound.into()));
    }

    fn post(self: &Arc<Self>, job: Job) {
        let mut jobs = lock(&self.inbox.jobs);
        if jobs.is_none() {
            tokio::spawn(self.clone().work());
        }
        jobs.get_or_insert_default().push_back(job);
        self.inbox.arrived.notify_one();
    }

    fn next_job(&self) -> Option<Job> {
        let mut jobs = lock(&self.inbox.jobs);
        let job = jobs.as_mut().and_then(VecDeque::pop_front);
        jobs.take_if(|_| job.is_none());
        job
    }

    fn work(self: Arc<Self>) -> std::pin::Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async move {
            while let Some(job) = self.next_job() {
                match job {
                    Job::Inbound(inbound) => self.take_inbound(*inbound).await,
                    Job::Late(sent, response) => self.take_late(sent, *response).await,
                }
            }
        })
    }

    fn begin_turn(self: &Arc<Self>, caller: Option<CallerId>) -> Result<Turn<'_>, Failed> {
        let memory = self.load()?;
        let mediator = self.shared.faces.mediator();
        Ok(Turn {
            talk: self,
            mediator: mediator.ok_or_else(|| Response::lost("there is no mediator"))?,
            state: memory.checkpoint,
            done: memory.done,
            caller,
            beside: Parcel::default(),
            brought: None,
            request: None,
            sends: 0,
            commits: memory.commits,
        })
    }

    async fn take_inbound(self: &Arc<Self>, inbound: Inbound) {
        let Inbound {
            face,
            mut parcel,
            caller,
            gone,
            ..
        } = inbound;
        let request = std::mem::take(&mut parcel.sighting);
        let taken = async {
            let mut turn = self.begin_turn(Some(caller))?;
            turn.beside = parcel;
            turn.admit(face, &request, caller)?;
            turn.run().await.inspect_err(|failure| {
                if !self.has_caller(caller) {
                    self.break_news(failure);
                }
            })
        };
        let is_envelope = self.shared.faces.is_envelope(face, request.message);
        match taken.await {
            Ok(()) if is_envelope => self.settle(caller, Response::Acknowledged),
            Ok(()) => drop(tokio::spawn(self.clone().await_reply(caller, gone))),
            Err(failure) => self.settle(caller, self.hush(face, request.message, *failure)),
        }
    }

    /// Keeps a dropped message from its caller, unless that waits for a reply with a label.
    fn hush(&self, face: Face, request: MessageId, failure: Response) -> Response {
        let Response::Refused(Refusal::Violation(mut violation), half) = failure else {
            return failure;
        };
        if violation.consequence == OnViolation::Drop {
            if !self.shared.faces.has_labelled_reply(face, request) {
                return Response::Acknowledged;
            }
            violation.consequence = OnViolation::Refuse;
        }
        Response::Refused(Refusal::Violation(violation), half)
    }

    async fn take_late(self: &Arc<Self>, sent: Sent, response: Response) {
        let taken = async {
            let mut turn = self.begin_turn(None)?;
            turn.take_outcome(sent, response)?;
            turn.commit()?;
            turn.run().await
        };
        if let Err(failure) = taken.await {
            self.break_news(&failure);
        }
    }

    /// Tells of a failure that came after its own caller was answered.
    fn break_news(&self, failure: &Response) {
        let Some(error) = failure.error() else {
            return;
        };
        let news = CallError {
            failure: Failure::Definite,
            message: format!("an earlier message did not go through: {}", error.message),
            refused: Some(Side::Request),
            ..error
        };
        let unsure = CallError {
            failure: Failure::Indefinite,
            refused: None,
            ..news.clone()
        };
        // Callers whose messages are still in the inbox get it as their turn comes.
        let queued = lock(&self.inbox.jobs)
            .as_ref()
            .is_some_and(|jobs| !jobs.is_empty());
        if queued || !self.settle_all(&Response::Failed(unsure)) {
            let _ = self.update(|memory| memory.bad_news = Some(news));
        }
    }

    /// Ends once the inbox has a message from the callee of `sent`, which may be waiting on it.
    async fn callback_from(&self, sent: Sent) {
        let faces = &self.shared.faces;
        let (_, callee) = faces.ends(sent.to, sent.message);
        let from_callee = |job: &Job| {
            matches!(job, Job::Inbound(it) if it.face == sent.to
                && faces.ends(it.face, it.parcel.sighting.message).0 == callee)
        };
        while !(lock(&self.inbox.jobs).iter().flatten()).any(from_callee) {
            self.inbox.arrived.notified().await;
        }
    }
}

impl Turn<'_> {
    /// A retry is answered, or waits for the first one's reply. Its turn only takes up the steps
    /// that a restart has cut short.
    fn admit(&mut self, from: Face, request: &Sighting, caller: CallerId) -> Result<(), Failed> {
        let talk = self.talk;
        if from == Face::Component
            && let Some(news) = talk.update(|memory| memory.bad_news.take())?
        {
            return Err(Response::Failed(news).into());
        }
        let may_be_new = request.retry_key.is_none()
            && (self.state.expected(self.mediator, from)).contains(&request.message);
        if let Some(earlier) = talk.recall(from, request).filter(|_| !may_be_new) {
            match earlier.response {
                Some(response) => talk.settle(caller, response),
                None => talk.mark(caller, Some(earlier.ticket), 0),
            }
            return Ok(());
        }
        self.brought =
            (!self.state.holds(from, request.message)).then_some((from, request.message));
        self.accept(from, request, Side::Request)?;
        talk.mark(caller, Some(caller), 0);
        self.request = Some((from, request.clone(), caller));
        Ok(())
    }

    fn accept(&mut self, from: Face, sighting: &Sighting, half: Side) -> Result<(), Failed> {
        let (talk, message) = (self.talk, sighting.message);
        let faces = &talk.shared.faces;
        let input = Input {
            from,
            message,
            payload: sighting.payload.clone(),
        };
        let fault = faces.fault_on(from, sighting, false);
        let violation = match fault.or_else(|| faces.foresee_misfit(from, sighting)) {
            Some(violation) => violation,
            None => match self.state.accept(self.mediator, input) {
                Ok(()) => return Ok(()),
                Err(Rejection::Full) => {
                    return Err(Response::Refused(Refusal::Limit(Limit::Held), half).into());
                }
                Err(rejection) => faces.violation(from, message, rejection),
            },
        };
        let trace_id = sighting.trace_id.or(self.beside.sighting.trace_id);
        let refusal = talk.report(from, violation, trace_id);
        Err(Box::new(match half {
            Side::Request => Response::refusing(refusal),
            Side::Reply => Response::Refused(refusal, half),
        }))
    }

    async fn run(&mut self) -> Result<(), Failed> {
        loop {
            match self.state.step(self.mediator) {
                Ok(Some(Action::Answer { to, message })) => self.acknowledge(to, message)?,
                Ok(Some(Action::Send {
                    to,
                    message,
                    payload,
                    source,
                    settles,
                })) => {
                    let own =
                        (self.brought).take_if(|it| Some(*it) == source.map(|id| (to.other(), id)));
                    self.beside.extras.insert(Borrowed(own.is_none()));
                    let settles = source.filter(|_| settles);
                    self.send(
                        Sent {
                            to,
                            message,
                            settles,
                        },
                        payload,
                    )
                    .await?;
                }
                Ok(None) => return self.commit(),
                Err(rejection) => {
                    let cause = match rejection {
                        Rejection::Unfit { field, .. } => format!("`{field}` cannot be computed"),
                        _ => "the mediator cannot go on".into(),
                    };
                    return Err(Response::turned_away(cause).into());
                }
            }
        }
    }

    fn commit(&mut self) -> Result<(), Failed> {
        self.commit_with(|_| {})
    }

    /// Stores the state, and in the same write what a retry is to be told.
    fn commit_with(&mut self, note: impl FnOnce(&mut Memory)) -> Result<(), Failed> {
        // A turn that sends nothing, such as a retry's, leaves a failed one still to be finished.
        if std::mem::take(&mut self.sends) > 0 {
            self.done.clear();
            self.commits += 1;
        }
        let request = self.request.take();
        self.talk.update(|memory| {
            memory.checkpoint = self.state.clone();
            memory.commits = self.commits;
            memory.done.clone_from(&self.done);
            if let Some((face, request, ticket)) = &request {
                self.talk.note_request(memory, *face, request, *ticket);
            }
            note(memory);
        })
    }

    fn acknowledge(&mut self, face: Face, request: MessageId) -> Result<(), Failed> {
        self.commit_with(|memory| memory.note_outcome(face, &[request], Success::Acknowledged))?;
        let caller = self.talk.find_caller(face, &[request], None, 0);
        self.talk.settle_any(caller, Response::Acknowledged);
        Ok(())
    }

    async fn send(&mut self, sent: Sent, payload: Vec<Value>) -> Result<(), Failed> {
        let (talk, Sent { to, message, .. }) = (self.talk, sent);
        let digest = talk.shared.engine.digest(&payload);
        self.sends += 1;
        let same = |done: &Done| (done.face, done.message, done.digest) == (to, message, digest);
        if let Some(index) = self.done.iter().position(same) {
            let outcome = self.done.remove(index).outcome;
            return self.take_outcome(sent, outcome.response());
        }
        let is_reply = !talk.shared.faces.answered_by(to, message).is_empty();
        let sighting = Sighting {
            message,
            payload,
            session: talk.key.clone().filter(|_| !is_reply),
            trace_id: self.beside.sighting.trace_id,
            ..Sighting::default()
        };
        let fits = talk.shared.faces.fits(to, &sighting);
        fits.map_err(Response::turned_away)?;
        let mut parcel = Parcel {
            sighting,
            run: 0,
            ..self.beside.clone()
        };
        // The caller's deadline binds only the calls that it waits for.
        parcel.deadline = parcel
            .deadline
            .filter(|_| self.caller.is_some_and(|id| talk.has_caller(id)));
        let place = [self.commits, self.sends, message.0.into(), digest].map(Value::Uint);
        (parcel.extras).insert(Ticket(talk.shared.engine.digest(&place)));
        if is_reply && to == Face::Component {
            self.commit_with(|memory| talk.note_reply(memory, to, &parcel.sighting))?;
        }
        let sent_reply = parcel.sighting.clone();
        let mut delivery = talk.send(to, parcel, None, None).await;
        let response = tokio::select! {
            biased;
            response = &mut delivery => response,
            () = talk.callback_from(sent) => return self.leave_open(sent, delivery),
        };
        let outcome = match &response {
            Response::Reply(reply) => Success::Reply(reply.message, reply.payload.clone()),
            _ => Success::Acknowledged,
        };
        if is_reply && response.error().is_none() {
            self.commit_with(|memory| talk.note_reply(memory, to, &sent_reply))?;
        } else if response.error().is_none()
            && !matches!(&response, Response::Reply(r) if r.fault.is_some())
        {
            talk.update(|memory| {
                memory.done.push(Done {
                    face: to,
                    message,
                    digest,
                    outcome,
                })
            })?;
        }
        self.take_outcome(sent, response)
    }

    /// The callee has acted on the message, so there is no going back.
    fn leave_open(&mut self, sent: Sent, delivery: Delivery) -> Result<(), Failed> {
        let talk = self.talk.clone();
        tokio::spawn(async move {
            let response = delivery.await;
            talk.post(Job::Late(sent, response.into()));
        });
        self.commit()
    }

    fn take_outcome(&mut self, sent: Sent, response: Response) -> Result<(), Failed> {
        match (response, sent.settles) {
            (Response::Reply(reply), _) => self.accept(sent.to, &reply, Side::Reply),
            (failure, _) if failure.error().is_some() => Err(failure.into()),
            (_, Some(source)) => self.acknowledge(sent.to.other(), source),
            (_, None) => Ok(()),
        }
    }
}
