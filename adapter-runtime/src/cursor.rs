//! A place in a session, which each generated state type wraps.

use std::fmt;
use std::sync::Arc;

use sessc_ir::monitor::MessageId;
use sessc_ir::value::Value;

use crate::endpoint::{Node, random};
use crate::{Error, Payload, SendError};

/// The program's hold on a session. When the last cursor goes, the program has left it.
struct Hold {
    node: Arc<Node>,
    session: Arc<str>,
}

#[derive(Clone)]
pub struct Cursor {
    hold: Arc<Hold>,
    /// The monitor's number for the run, or 0 outside runs.
    run: u64,
}

/// A message that a state awaits, by its position among the monitor's.
#[derive(Clone, Copy)]
pub enum Wanted {
    Next(u32),
    /// It starts a run.
    Opener(u32),
}

/// A message that the monitor has passed.
pub struct Received {
    pub(crate) message: MessageId,
    pub(crate) record: Value,
    pub(crate) run: u64,
}

impl Wanted {
    pub(crate) fn message(self) -> MessageId {
        let (Wanted::Next(id) | Wanted::Opener(id)) = self;
        MessageId(id)
    }
}

impl Received {
    pub fn id(&self) -> u32 {
        self.message.0
    }

    pub fn payload<P: Payload>(&self) -> P {
        P::from_value(&self.record).unwrap_or_default()
    }
}

impl Cursor {
    pub(crate) fn new(node: Arc<Node>, session: Arc<str>) -> Cursor {
        Cursor {
            hold: Arc::new(Hold { node, session }),
            run: 0,
        }
    }

    pub fn session_id(&self) -> &str {
        &self.hold.session
    }

    fn in_run(&self, run: u64) -> Cursor {
        let hold = self.hold.clone();
        Cursor { hold, run }
    }

    /// The first state of the run that a message has started.
    pub fn run_of<Run: From<Cursor>>(&self, opener: &Received) -> Run {
        self.in_run(opener.run).into()
    }

    async fn post(&self, id: u32, record: Value) -> Result<(), Error> {
        let Hold { node, session } = &*self.hold;
        let receipt = node.send(session, MessageId(id), self.run, &record)?;
        receipt.await.unwrap_or_else(|_| Err(Error::closed()))
    }

    pub async fn send<This: From<Cursor>, Next: From<Cursor>>(
        self,
        id: u32,
        payload: impl Payload,
    ) -> Result<Next, SendError<This>> {
        match self.post(id, payload.into_value()).await {
            Ok(()) => Ok(self.into()),
            Err(error) => Err(SendError {
                state: self.into(),
                error,
            }),
        }
    }

    /// Sends the first message of a new run.
    pub async fn start<Run: From<Cursor>>(
        &self,
        id: u32,
        payload: impl Payload,
    ) -> Result<Run, Error> {
        // At random, so that it also differs from the numbers that peers give their runs.
        let run = self.in_run((random()? >> 11).max(1));
        run.post(id, payload.into_value()).await?;
        Ok(run.into())
    }

    pub async fn receive(&self, wanted: &[Wanted]) -> Result<Received, Error> {
        let Hold { node, session } = &*self.hold;
        let next = node.watch(session, |it, cx| it.take(cx, wanted, self.run));
        next.await?
    }

    /// None if no message will come, since its senders have finished or the session has expired.
    pub async fn receive_unless_ended(&self, wanted: &[Wanted]) -> Result<Option<Received>, Error> {
        match self.receive(wanted).await {
            Err(Error::Ended) => Ok(None),
            received => received.map(Some),
        }
    }

    /// Waits until [`Cursor::receive`] would not.
    pub async fn ready(&self, wanted: &[Wanted]) {
        let Hold { node, session } = &*self.hold;
        let found = node.watch(session, |it, cx| it.find(cx, wanted, self.run));
        let _reported_by_receive = found.await;
    }

    /// Waits until the message is no longer too early, or the session has failed.
    pub async fn wait_for(&self, id: u32) {
        let Hold { node, session } = &*self.hold;
        node.wait_for(session, MessageId(id), self.run).await;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.node.release(&self.session);
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.session_id().fmt(f)
    }
}
