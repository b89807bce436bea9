//! Passes on together the commands that came together.
//!
//! A proxy further on must see that they were pipelined. Otherwise it would blame one for a failure
//! that the client had yet to hear of.

use tokio::io::{AsyncRead, AsyncWrite};

use super::{Awaited, Conversation, Stop};
use crate::sessions::Refusal;

/// Each is tried on a copy of a session that has all the earlier ones open.
const MAX_COMMANDS: usize = 256;

impl<CR, CW, SR, SW> Conversation<'_, CR, CW, SR, SW>
where
    CR: AsyncRead + Unpin,
    CW: AsyncWrite + Unpin,
    SR: AsyncRead + Unpin,
    SW: AsyncWrite + Unpin,
{
    /// The next command, and those behind it that need not wait for its reply.
    pub(super) async fn commands(&mut self) -> Result<Vec<Result<Awaited, Refusal>>, Stop> {
        let mut commands = vec![self.command().await?];
        while let Some(Ok(Awaited { line, .. })) = commands.last()
            && !line.may_switch()
            && !line.has_labelled_reply()
            && commands.len() < MAX_COMMANDS
            && self.next_may_follow().await
        {
            commands.push(self.command().await?);
        }
        Ok(commands)
    }

    async fn next_may_follow(&mut self) -> bool {
        // An observer holds nothing back, and judges each command in its turn.
        if !self.edition.route.enforces || !self.edition.will_stay() {
            return false;
        }
        if self.client.lines.has_more() {
            self.client.lines.arrived().await;
        }
        let (codec, position) = (&self.edition.codec, self.client.lines.taken());
        let next = self.client.lines.peek();
        let Some(next) = next.filter(|next| !codec.is_last_readable(next)) else {
            return false;
        };
        let (_, Some(sighting)) = codec.command(next, false) else {
            return true;
        };
        self.unheard.undo_before(position);
        self.edition.route.engine.would_accept(sighting).await == Some(true)
    }
}
