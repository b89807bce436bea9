//! Commands to a proxy that translates, and those that it gives.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWriteExt};

use super::edition::Edition;
use super::reader::{Line, Lines};
use crate::codecs::write::NOWHERE;
use crate::codecs::{Codecs, LineCall, LinesCodec, Origin, Outcome};
use crate::translation::Response;
use crate::transports::translating;
use crate::transports::{Draining, Event, Halves, Lane, Visitor, may_hang_up};

pub(super) async fn serve(
    mut edition: Edition<'_>,
    origin: Origin,
    Halves { reader, mut writer }: Halves,
    visitor: &Visitor,
    draining: Draining,
) -> io::Result<()> {
    let Edition { route, codec, .. } = &edition;
    let closing = route.closes_with_connection(origin);
    let mut stop = std::pin::pin!(may_hang_up(closing.is_some(), draining));
    let mut lines = Lines::new(reader, route.limits.header_size);
    writer
        .send(&codec.write_greeting().unwrap_or_default())
        .await?;
    loop {
        let next = tokio::select! {
            biased;
            line = whole_line(&mut lines) => line?,
            () = &mut stop => None,
        };
        let Some(line) = next else { break };
        visitor.has_spoken();
        edition.follow(&line).await;
        let Edition { route, codec, .. } = &edition;
        if line.cut {
            route.counters.count(Event::HeaderLimit);
        }
        let (call, sighting) = codec.command(&line.bytes, line.cut);
        let response = match sighting.zip(route.translation.as_ref()) {
            Some((sighting, translation)) => {
                translation
                    .cross(route, translating::parcel(visitor.sign(sighting)))
                    .await
            }
            None => Response::Failed(translating::untranslatable(route)),
        };
        let reply = match response {
            Response::Reply(reply) => (call.write_reply(&reply))
                .unwrap_or_else(|cause| codec.write_error(&translating::bad_reply(&cause))),
            Response::Acknowledged => codec.write_answer(None),
            Response::Answer(answer) => codec.write_answer(Some(&answer)),
            Response::Refused(refusal, side) => codec.refusal(&refusal, side),
            Response::Failed(error) => codec.write_error(&error),
        };
        writer.send(&reply).await?;
        // The bytes that follow would pass for commands.
        if codec.is_last_readable(&line.bytes) {
            break;
        }
    }
    Ok(())
}

impl Lane {
    /// `own` is the session, if it has a connection to itself.
    pub(in crate::transports) async fn call_lines(
        &self,
        outgoing: &Codecs,
        call: LineCall,
        command: &[u8],
        own: Option<Arc<str>>,
    ) -> Response {
        let route = &*self.route;
        let (mut taken, codec) =
            match (self.sockets.take(route, own).await, outgoing.lines(NOWHERE)) {
                (Ok(taken), Some(codec)) => (taken, codec),
                (Err(cause), _) => return translating::unreachable(route, &cause),
                (_, None) => return translating::lost(route),
            };
        let (reader, mut writer) = tokio::io::split(&mut taken.socket);
        let mut lines = Lines::new(reader, route.limits.header_size);
        if let Some(greeting) = codec.greeting().filter(|_| taken.is_new) {
            let last = last_of_reply(&codec, &mut lines).await.ok();
            if !last
                .is_some_and(|last| matches!(greeting.reply(&last.bytes).0, Outcome::Acknowledged))
            {
                return translating::unreachable(
                    route,
                    &io::Error::other("its greeting is no success"),
                );
            }
        }
        let called = async {
            writer.write_all(command).await?;
            writer.flush().await?;
            last_of_reply(&codec, &mut lines).await
        };
        let Ok(last) = called.await else {
            return translating::lost(route);
        };
        if last.cut {
            let text = format!(
                "the reply is longer than the limit of {} bytes",
                last.bytes.len()
            );
            return Response::Failed(translating::bad_reply(&text));
        }
        let (outcome, next) = call.reply(&last.bytes);
        if next.is_none() && lines.buffered().is_none() {
            taken.give_back();
        }
        translating::response(outcome, |failure| {
            LinesCodec::read_error(failure, &last.bytes)
        })
    }
}

/// The next line, or the start of one that is past the limit, whose rest is dropped.
async fn whole_line(lines: &mut Lines<impl AsyncRead + Unpin>) -> io::Result<Option<Line>> {
    let first = lines.next().await?;
    let mut cut = first.as_ref().is_some_and(|line| line.cut);
    while cut {
        cut = lines.next().await?.is_some_and(|line| line.cut);
    }
    Ok(first)
}

async fn last_of_reply(
    codec: &LinesCodec,
    lines: &mut Lines<impl AsyncRead + Unpin>,
) -> io::Result<Line> {
    loop {
        let line = whole_line(lines)
            .await?
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        if codec.ends_reply(&line.bytes) {
            return Ok(line);
        }
    }
}
