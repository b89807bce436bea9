//! What a client sends when the reply to its command asks for more.

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::{Awaited, CLOSED, Conversation, Ending, Stop};
use crate::codecs::{LineCall, Side};
use crate::sessions::{Call, Failure, Fault, Refusal, Sighting};
use crate::transports::lines::terminator::{Found, Terminator};

impl<CR, CW, SR, SW> Conversation<'_, CR, CW, SR, SW>
where
    CR: AsyncRead + Unpin,
    CW: AsyncWrite + Unpin,
    SR: AsyncRead + Unpin,
    SW: AsyncWrite + Unpin,
{
    pub(super) async fn body_line(&mut self, command: &LineCall) -> Result<Awaited, Stop> {
        let first = self.client_line().await?;
        let (line, mut sighting) = command.body(&first.bytes);
        if let Some(sighting) = sighting.as_mut().filter(|_| first.cut) {
            let cause = format!(
                "the line is longer than the limit of {} bytes",
                first.bytes.len()
            );
            sighting.fault = Some(Fault::Unreadable(cause));
        }
        // After a refusal, the server would take the client's next command for this line.
        match self.request(first, line, sighting).await? {
            Ok(awaited) => Ok(awaited),
            Err(refusal) => self.refuse(&refusal, Side::Request).await.and(Err(CLOSED)),
        }
    }

    /// A body is judged as it begins, and streamed. The server cannot be told to forget it, so a
    /// refusal closes the connection before the body's end.
    pub(super) async fn body(&mut self, command: &LineCall, end: &str) -> Result<Awaited, Stop> {
        let mut part = self.client_line().await?;
        let (line, sighting) = command.body(b"");
        let mut verdict = self.judge_if_bound(sighting.clone()).await?;
        let mut terminator = Terminator::new(end, self.crlf);
        loop {
            let found = terminator.find(&part.bytes);
            if found == Found::Perhaps
                && let Ok(call) = verdict
            {
                verdict = Err(self.ambiguous_end(call, sighting.clone()).await?);
            }
            if verdict.is_ok() {
                self.server.writer.write_all(&part.bytes).await?;
            }
            if found != Found::No {
                break;
            }
            part = self.client_line().await?;
        }
        match verdict {
            Ok(call) => Ok(Awaited { line, call }),
            Err(refusal) => self.refuse(&refusal, Side::Request).await.and(Err(CLOSED)),
        }
    }

    /// Servers disagree on whether such a line ends the body, and so on what follows it.
    async fn ambiguous_end(
        &mut self,
        call: Option<Call>,
        body: Option<Sighting>,
    ) -> Result<Refusal, Stop> {
        let cause = "the line that ends the body has a bare CR or LF beside it";
        if !self.edition.route.enforces {
            self.give_up(cause);
            return Err(Stop::Ended(Ending::Unread));
        }
        if let Some(call) = call {
            call.fail(Failure::Definite);
        }
        let faulty = body.map(|body| Sighting {
            fault: Some(Fault::Invalid(cause.into())),
            ..body
        });
        let verdict = self.judge_if_bound(faulty).await?;
        Ok(verdict
            .err()
            .unwrap_or_else(|| Refusal::Unavailable(cause.into())))
    }
}
