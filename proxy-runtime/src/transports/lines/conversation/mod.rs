//! Follows one connection, turn by turn.
//!
//! A pipelined command that would not pass at once waits for the replies to those before it. So it
//! is judged knowing how they fared, and a refusal takes its turn among the replies. But it is not
//! blamed for a failure that its client had yet to hear of.

mod bodies;
mod pipeline;

use std::io;
use std::sync::Arc;

use sessc_ir::wire::Next;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufWriter};

use super::edition::Edition;
use super::errand::Errand;
use super::reader::{Line, Lines};
use super::terminator::{Found, Terminator};
use super::unheard::Unheard;
use crate::codecs::{LineCall, Outcome, Side};
use crate::sessions::{Call, Failure, Refusal, Sighting};
use crate::transports::{Event, Visitor, settle};

pub(super) struct Peer<R, W> {
    pub lines: Lines<R>,
    pub writer: BufWriter<W>,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite> Peer<R, W> {
    pub fn new((reader, writer): (R, W), limit: usize) -> Self {
        Peer {
            lines: Lines::new(reader, limit),
            writer: BufWriter::new(writer),
        }
    }
}

#[derive(PartialEq, Eq)]
pub(super) enum Ending {
    /// Both connections are to be closed.
    Closed,
    /// Whatever else comes is to be copied.
    Unread,
}

/// Leaves the conversation.
enum Stop {
    Ended(Ending),
    Failed(io::Error),
}

const CLOSED: Stop = Stop::Ended(Ending::Closed);

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Stop {
        Stop::Failed(error)
    }
}

/// What the server is due to answer.
struct Awaited {
    line: LineCall,
    call: Option<Call>,
}

pub(super) struct Conversation<'a, CR, CW, SR, SW> {
    edition: Edition<'a>,
    visitor: &'a Visitor,
    client: &'a mut Peer<CR, CW>,
    server: &'a mut Peer<SR, SW>,
    /// The session of the latest message, or else the one that the connection names.
    session: Option<Arc<str>>,
    /// Whether the latest command ended in CRLF, as the lines of its body then must.
    crlf: bool,
    unheard: Unheard,
    pub errand: Errand,
}

impl<'a, CR, CW, SR, SW> Conversation<'a, CR, CW, SR, SW>
where
    CR: AsyncRead + Unpin,
    CW: AsyncWrite + Unpin,
    SR: AsyncRead + Unpin,
    SW: AsyncWrite + Unpin,
{
    pub fn new(
        edition: Edition<'a>,
        visitor: &'a Visitor,
        session: Option<Arc<str>>,
        client: &'a mut Peer<CR, CW>,
        server: &'a mut Peer<SR, SW>,
    ) -> Self {
        Conversation {
            edition,
            visitor,
            client,
            server,
            session,
            crlf: true,
            unheard: Unheard::default(),
            errand: Errand::default(),
        }
    }

    pub async fn follow(&mut self) -> io::Result<Ending> {
        let Err(stop) = self.turns().await;
        self.unheard.undo_before(u64::MAX);
        match stop {
            Stop::Ended(ending) => Ok(ending),
            Stop::Failed(error) => Err(error),
        }
    }

    pub fn give_up(&self, reason: &str) {
        if let Some(session) = &self.session {
            self.edition
                .route
                .engine
                .give_up(Arc::clone(session), reason);
        }
    }

    async fn turns(&mut self) -> Result<std::convert::Infallible, Stop> {
        if let Some(greeting) = self.edition.codec.greeting() {
            self.greeting(&greeting).await?;
        }
        loop {
            for command in self.commands().await? {
                match command {
                    Ok(awaited) => self.answer(awaited).await?,
                    Err(refusal) => self.refuse(&refusal, Side::Request).await?,
                }
            }
        }
    }

    /// Relays a command's reply, and all that this makes a part of the command.
    async fn answer(&mut self, mut awaited: Awaited) -> Result<(), Stop> {
        loop {
            let Awaited { line, call } = awaited;
            awaited = match self.reply(&line, call).await? {
                None => return Ok(()),
                Some(Next::BodyLine) => self.body_line(&line).await?,
                Some(Next::BodyUntil(end)) => self.body(&line, &end).await?,
                Some(Next::ReplyUntil(end)) => return self.rest_of_reply(&end).await,
                Some(Next::Unchecked) => {
                    self.give_up("the rest of the connection cannot be read");
                    return Err(Stop::Ended(Ending::Unread));
                }
            };
        }
    }

    async fn greeting(&mut self, greeting: &LineCall) -> Result<(), Stop> {
        let (earlier, last) = self.hold_reply().await?;
        if let (Outcome::Reply(sighting), _) = greeting.reply(&last.bytes) {
            match self.judge(sighting).await? {
                Ok(call) => call.acknowledge(),
                Err(refusal) => return self.refuse(&refusal, Side::Reply).await.and(Err(CLOSED)),
            }
        }
        self.client.writer.write_all(&earlier).await?;
        self.finish_reply_line(last, true).await
    }

    async fn command(&mut self) -> Result<Result<Awaited, Refusal>, Stop> {
        self.unheard.undo_before(self.client.lines.taken());
        let first = self.client_line().await?;
        self.visitor.has_spoken();
        self.errand.run(self.edition.follow(&first)).await;
        if first.cut {
            self.edition.route.counters.count(Event::HeaderLimit);
        }
        self.crlf = first.bytes.ends_with(b"\r\n");
        let (line, sighting) = self.edition.codec.command(&first.bytes, first.cut);
        self.edition.route.counters.count(match sighting {
            Some(_) => Event::BoundCall,
            None => Event::UnboundCall,
        });
        let is_last = self.edition.codec.is_last_readable(&first.bytes);
        match self.request(first, line, sighting).await? {
            // The bytes that follow a refused command would pass for commands.
            Err(refusal) if is_last => self.refuse(&refusal, Side::Request).await.and(Err(CLOSED)),
            Ok(_) if is_last => {
                self.give_up("the rest of the connection cannot be read");
                Err(Stop::Ended(Ending::Unread))
            }
            awaited => Ok(awaited),
        }
    }

    async fn request(
        &mut self,
        mut part: Line,
        line: LineCall,
        sighting: Option<Sighting>,
    ) -> Result<Result<Awaited, Refusal>, Stop> {
        let verdict = self.judge_if_bound(sighting).await?;
        loop {
            if verdict.is_ok() {
                self.server.writer.write_all(&part.bytes).await?;
            }
            if !part.cut {
                break;
            }
            part = self.client_line().await?;
        }
        Ok(verdict.map(|call| Awaited { line, call }))
    }

    /// Relays a reply, and says what follows it.
    async fn reply(&mut self, line: &LineCall, call: Option<Call>) -> Result<Option<Next>, Stop> {
        let (earlier, last) = self.hold_reply().await?;
        let (outcome, next) = line.reply(&last.bytes);
        let verdict = match (call, outcome) {
            (Some(call), Outcome::Failed(Failure::Definite)) => {
                self.unheard.add(call, self.client.lines.arrived().await);
                Ok(())
            }
            (Some(call), outcome) => self.errand.run(settle(call, outcome)).await,
            (None, _) => Ok(()),
        };
        if verdict.is_ok() {
            self.client.writer.write_all(&earlier).await?;
        }
        self.finish_reply_line(last, verdict.is_ok()).await?;
        if let Err(refusal) = verdict {
            self.refuse(&refusal, Side::Reply).await?;
            // The server has switched, and the client has not heard.
            if next.is_some() {
                return Err(CLOSED);
            }
        }
        Ok(next)
    }

    /// The last line of a reply, which decides its label, and those before it that are still held.
    async fn hold_reply(&mut self) -> Result<(Vec<u8>, Line), Stop> {
        let mut earlier = Vec::new();
        let mut within_line = false;
        loop {
            let line = self.server_line().await?;
            if !within_line && self.edition.codec.ends_reply(&line.bytes) {
                return Ok((earlier, line));
            }
            within_line = line.cut;
            earlier.extend_from_slice(&line.bytes);
            if earlier.len() > self.edition.route.limits.header_size {
                self.client
                    .writer
                    .write_all(&std::mem::take(&mut earlier))
                    .await?;
            }
        }
    }

    async fn finish_reply_line(&mut self, mut part: Line, passes: bool) -> Result<(), Stop> {
        loop {
            if passes {
                self.client.writer.write_all(&part.bytes).await?;
            }
            if !part.cut {
                return Ok(());
            }
            part = self.server_line().await?;
        }
    }

    async fn rest_of_reply(&mut self, end: &str) -> Result<(), Stop> {
        let mut terminator = Terminator::new(end, false);
        loop {
            let line = self.server_line().await?;
            self.client.writer.write_all(&line.bytes).await?;
            if terminator.find(&line.bytes) == Found::Yes {
                return Ok(());
            }
        }
    }

    async fn judge_if_bound(
        &mut self,
        sighting: Option<Sighting>,
    ) -> Result<Result<Option<Call>, Refusal>, Stop> {
        match sighting {
            Some(sighting) => Ok(self.judge(self.visitor.sign(sighting)).await?.map(Some)),
            None => Ok(Ok(None)),
        }
    }

    /// A message that is held is discarded if its client leaves.
    async fn judge(&mut self, sighting: Sighting) -> Result<Result<Call, Refusal>, Stop> {
        if sighting.session.is_some() {
            self.session.clone_from(&sighting.session);
        }
        let engine = &self.edition.route.engine;
        (self.errand.run(self.unheard.make_way(engine, &sighting))).await;
        self.client.writer.flush().await?;
        let judged = self.errand.run(engine.submit(sighting)).await;
        let client_leaves = async {
            // Its turn may depend on the commands that went ahead of it.
            self.server.writer.flush().await?;
            self.client.lines.exhausted().await
        };
        tokio::select! {
            biased;
            verdict = judged.turn() => Ok(verdict),
            _ = client_leaves => Err(CLOSED),
        }
    }

    async fn refuse(&mut self, refusal: &Refusal, side: Side) -> Result<(), Stop> {
        self.edition.route.counters.count(Event::Refusal);
        Ok(self
            .client
            .writer
            .write_all(&self.edition.codec.refusal(refusal, side))
            .await?)
    }

    /// The client's next line. What the server says meanwhile answers nothing, and just passes.
    async fn client_line(&mut self) -> Result<Line, Stop> {
        if let Some(line) = self.client.lines.buffered() {
            return Ok(line);
        }
        self.server.writer.flush().await?;
        loop {
            self.client.writer.flush().await?;
            let unasked = tokio::select! {
                biased;
                line = self.client.lines.next() => return line?.ok_or(Stop::Ended(Ending::Unread)),
                line = self.server.lines.next() => line?.ok_or(CLOSED)?,
            };
            self.client.writer.write_all(&unasked.bytes).await?;
        }
    }

    /// The server's next line. If the client closes its side meanwhile, the server sees that.
    async fn server_line(&mut self) -> Result<Line, Stop> {
        if let Some(line) = self.server.lines.buffered() {
            return Ok(line);
        }
        self.server.writer.flush().await?;
        self.client.writer.flush().await?;
        tokio::select! {
            biased;
            line = self.server.lines.next() => return line?.ok_or(CLOSED),
            closed = self.client.lines.exhausted() => closed?,
        }
        let _already_closed = self.server.writer.shutdown().await;
        self.server.lines.next().await?.ok_or(CLOSED)
    }
}
