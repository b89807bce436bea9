//! Commands and replies as lines over TCP. Each client has its own connection to the upstream.

mod conversation;
mod edition;
mod errand;
pub(crate) mod reader;
pub(crate) mod terminator;
mod translating;
mod unheard;

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};

use super::dial::Speech;
use super::{Draining, Event, Halves, Lane, Visitor, linger};
use crate::codecs::Origin;
use conversation::{Conversation, Ending, Peer};
use edition::Edition;
use errand::Errand;

/// How far one side may run ahead of an observer that is waiting for the other.
const OBSERVER_BACKLOG: usize = 1 << 20;

pub(super) async fn serve(
    lane: &Lane,
    origin: Origin,
    client: Halves,
    visitor: &Visitor,
    mut draining: Draining,
) {
    let route = &*lane.route;
    let Some(edition) = Edition::current(lane, origin) else {
        return;
    };
    if route.translation.is_some() {
        return drop(translating::serve(edition, origin, client, visitor, draining).await);
    }
    // With no upstream the client's connection just closes, which every client takes as passing.
    let Ok(server) = route
        .upstream
        .note(route.upstream.dial(Speech::Other).await)
    else {
        return route.counters.count(Event::UpstreamFailure);
    };
    let (Halves { mut reader, writer }, server) = (client, tokio::io::split(server));
    let closing = route.closes_with_connection(origin);
    let session = closing.as_ref().map(|closing| Arc::clone(&closing.session));
    if route.enforces {
        let _ = enforce(edition, visitor, session, (&mut reader, writer), server).await;
    } else {
        observe(edition, visitor, session, (&mut reader, writer), server).await;
    }
    drop(closing);
    linger(reader, &mut draining).await;
}

async fn enforce(
    edition: Edition<'_>,
    visitor: &Visitor,
    session: Option<Arc<str>>,
    client: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    server: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let limit = edition.route.limits.header_size;
    let (mut client, mut server) = (Peer::new(client, limit), Peer::new(server, limit));
    let ending = Conversation::new(edition, visitor, session, &mut client, &mut server)
        .follow()
        .await?;
    client.writer.flush().await?;
    if ending == Ending::Unread {
        server.writer.flush().await?;
        tokio::try_join!(
            copy(
                client.lines.into_rest(),
                server.writer.into_inner(),
                async |_| ()
            ),
            copy(
                server.lines.into_rest(),
                client.writer.into_inner(),
                async |_| ()
            ),
        )?;
    }
    Ok(())
}

/// Bytes go on as they come, and the conversation is followed in copies of them.
async fn observe(
    edition: Edition<'_>,
    visitor: &Visitor,
    session: Option<Arc<str>>,
    client: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    server: (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
) {
    let (overrun, errand) = (Cell::new(false), Errand::default());
    let (commands, commands_seen) = tokio::io::duplex(OBSERVER_BACKLOG);
    let (replies, replies_seen) = tokio::io::duplex(OBSERVER_BACKLOG);
    let relay = async {
        let _ = tokio::try_join!(
            copy(client.0, server.1, tap(commands, &overrun)),
            copy(server.0, client.1, tap(replies, &overrun)),
        );
    };
    let follow = async {
        let (limit, counters) = (
            edition.route.limits.header_size,
            edition.route.counters.clone(),
        );
        let peer = |seen| Peer::new((seen, tokio::io::sink()), limit);
        let (mut client, mut server) = (peer(commands_seen), peer(replies_seen));
        let mut conversation =
            Conversation::new(edition, visitor, session, &mut client, &mut server);
        conversation.errand = errand.clone();
        tokio::select! {
            biased;
            // No waker is needed: whoever sets this runs in the same task, and then yields.
            () = std::future::poll_fn(|_| match overrun.get() {
                true => std::task::Poll::Ready(()),
                false => std::task::Poll::Pending,
            }) => {
                counters.count(Event::QueueLimit);
                conversation.give_up("one side ran too far ahead of the other to be followed");
            }
            _ = conversation.follow() => {}
        }
    };
    tokio::join!(biased; follow, errand.between(relay));
}

/// Feeds the observer without ever waiting for it.
fn tap(mut pipe: DuplexStream, overrun: &Cell<bool>) -> impl AsyncFnMut(&[u8]) {
    async move |data| {
        tokio::select! {
            biased;
            _ = tokio::task::coop::unconstrained(pipe.write_all(data)) => {}
            () = std::future::ready(()) => overrun.set(true),
        }
        tokio::task::yield_now().await;
    }
}

/// Copies one direction up to and including its end.
async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut tap: impl AsyncFnMut(&[u8]),
) -> io::Result<()> {
    let mut chunk = Vec::with_capacity(16 << 10);
    while from.read_buf(&mut chunk).await? > 0 {
        tap(&chunk).await;
        to.write_all(&chunk).await?;
        to.flush().await?;
        chunk.clear();
    }
    to.shutdown().await
}
