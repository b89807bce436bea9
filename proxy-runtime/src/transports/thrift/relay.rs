//! Forwards the original bytes of calls and replies, and has them judged.
//!
//! A client may have several calls open on one connection. Each is judged once the earlier calls of
//! its session have their replies, and a refusal takes its turn among the replies.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;

use sessc_ir::wire::{Source, ThriftFormat};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, Notify};

use super::incoming::Incoming;
use super::{Arrival, parts, reader};
use crate::codecs::{Origin, Side, ThriftCall};
use crate::sessions::{Call, Engine, Failure, Refusal, Sighting};
use crate::transports::dial::Speech;
use crate::transports::socket::Writer;
use crate::transports::{Closing, Event, Lane, Route, Visitor, settle};

/// Past this many open calls, a client's next one waits.
const MAX_OPEN: usize = 1024;

/// What the client is due, in the order of its calls.
enum Due {
    Reply(Box<Open>),
    Refusal(Vec<u8>),
    /// A `oneway` call that has gone on, and is to be observed in its turn.
    Observed(Engine, Sighting),
}

struct Open {
    call: ThriftCall,
    session: Option<Arc<str>>,
    judged: Judged,
    _closing: Option<Closing>,
}

enum Judged {
    Unbound,
    Accepted(Call),
    /// It has gone on, and is to be observed when its reply comes.
    Later(Engine, Sighting),
}

struct Relay<'a> {
    lane: &'a Lane,
    route: &'a Route,
    visitor: &'a Visitor,
    origin: Origin,
    client: Mutex<Writer>,
    due: RefCell<VecDeque<Due>>,
    progress: Notify,
    /// Held while a shared store judges a call whose reply has come, so that no call gets between.
    judging_late: Mutex<()>,
}

pub(super) async fn serve(
    lane: &Lane,
    format: ThriftFormat,
    origin: Origin,
    (calls, client): (Incoming<'_, impl AsyncRead + Unpin>, Writer),
    visitor: &Visitor,
    stop: impl Future,
) -> io::Result<()> {
    let route = &*lane.route;
    // With no upstream the client's connection just closes, as it would with no proxy.
    let server = route
        .upstream
        .note(route.upstream.dial(Speech::Other).await);
    let server = server.inspect_err(|_| route.counters.count(Event::UpstreamFailure))?;
    let (replies, server) = tokio::io::split(server);
    let relay = Relay {
        lane,
        route,
        visitor,
        origin,
        client: Mutex::new(client),
        due: RefCell::default(),
        progress: Notify::new(),
        judging_late: Mutex::new(()),
    };
    let mut replies = pin!(relay.replies(Incoming::new(route, format, replies)));
    tokio::select! {
        ended = &mut replies => ended,
        ended = relay.calls(calls, server, stop) => match ended? {
            true => replies.await,
            false => Ok(()),
        },
    }
}

impl Relay<'_> {
    /// Whether the server may have more to say.
    async fn calls(
        &self,
        mut calls: Incoming<'_, impl AsyncRead + Unpin>,
        mut server: impl AsyncWrite + Unpin,
        stop: impl Future,
    ) -> io::Result<bool> {
        let mut stop = pin!(stop);
        for stream in 1.. {
            let arrival = tokio::select! {
                biased;
                arrival = calls.next() => arrival.transpose(),
                _ = &mut stop => {
                    self.until(VecDeque::is_empty).await;
                    return Ok(false);
                }
            };
            let Some(arrival) = arrival else { break };
            let gone = async {
                match arrival.as_ref().is_ok_and(|m| !m.header.is_oneway()) {
                    true => calls.exhausted().await,
                    false => std::future::pending().await,
                }
            };
            let origin = Origin {
                stream,
                ..self.origin
            };
            let Some(passes) = self.admit(&arrival, origin, pin!(gone)).await? else {
                return Ok(false);
            };
            match arrival {
                Ok(message) if passes => {
                    server.write_all(&message.bytes).await?;
                    server.flush().await?;
                }
                Ok(_) => {}
                Err(garbled) if self.route.enforces => {
                    log!(
                        "closing a connection to {}: {}",
                        self.route.callee,
                        garbled.cause
                    );
                    self.until(VecDeque::is_empty).await;
                    drop(self.client.lock().await);
                    return Ok(false);
                }
                Err(garbled) => {
                    self.give_up(&garbled.cause);
                    tokio::io::copy(&mut calls.into_rest(), &mut server).await?;
                    break;
                }
            }
        }
        server.shutdown().await.map(|()| true)
    }

    /// Whether the call goes on. None if its client is `gone` while it waits for its turn.
    async fn admit(
        &self,
        arrival: &Arrival,
        origin: Origin,
        mut gone: Pin<&mut impl Future>,
    ) -> io::Result<Option<bool>> {
        let Some((header, body)) = parts(arrival) else {
            return Ok(Some(false));
        };
        let editions = self.lane.editions();
        let Route {
            codecs,
            engine,
            counters,
            enforces,
            ..
        } = &*reader(&editions, header, &body, origin).await;
        let (call, sighting) = codecs.thrift(header.clone(), body, origin);
        self.visitor.has_spoken();
        let sighting = sighting.map(|sighting| self.visitor.sign(sighting));
        counters.count(if sighting.is_some() {
            Event::BoundCall
        } else {
            Event::UnboundCall
        });
        let session = sighting
            .as_ref()
            .and_then(|sighting| sighting.session.clone());
        let has_turn = |due: &VecDeque<Due>| {
            session.is_none() || due.iter().all(|due| due.session() != session.as_ref())
        };
        tokio::select! {
            biased;
            () = self.until(|due| due.len() < MAX_OPEN && (!enforces || has_turn(due))) => {}
            _ = &mut gone => return Ok(None),
        }
        drop(self.judging_late.lock().await);
        let is_early = !has_turn(&self.due.borrow());
        let judged = match sighting {
            None => Ok(Judged::Unbound),
            Some(sighting) if is_early => Ok(Judged::Later(engine.clone(), sighting)),
            Some(sighting) => {
                let judged = engine.submit(sighting).await;
                tokio::select! {
                    biased;
                    call = judged.turn() => call.map(Judged::Accepted),
                    _ = gone => return Ok(None),
                }
            }
        };
        let refusal = match (judged, arrival) {
            (Err(refusal), _) => refusal,
            (Ok(judged), Err(garbled)) if *enforces => {
                if let Judged::Accepted(call) = judged {
                    call.fail(Failure::Definite);
                }
                Refusal::Unavailable(garbled.cause.clone())
            }
            (Ok(judged), _) => {
                match (judged, call.is_oneway()) {
                    (Judged::Accepted(call), true) => call.acknowledge(),
                    (Judged::Later(engine, sighting), true) => self
                        .due
                        .borrow_mut()
                        .push_back(Due::Observed(engine, sighting)),
                    (Judged::Unbound, true) => {}
                    (judged, false) => {
                        let _closing = editions.closes_with_stream(origin);
                        let open = Open {
                            call,
                            session,
                            judged,
                            _closing,
                        };
                        self.due.borrow_mut().push_back(Due::Reply(open.into()));
                    }
                }
                return Ok(Some(true));
            }
        };
        counters.count(Event::Refusal);
        if !call.is_oneway() {
            self.due.borrow_mut().push_back(Due::Refusal(in_place_of(
                &call,
                &refusal,
                Side::Request,
            )));
            self.catch_up(&mut *self.client.lock().await).await?;
        }
        Ok(Some(false))
    }

    async fn replies(&self, mut replies: Incoming<'_, impl AsyncRead + Unpin>) -> io::Result<()> {
        while let Some(arrival) = replies.next().await.transpose() {
            // Nothing else is said to the client from when this reply leaves the queue.
            let mut client = self.client.lock().await;
            match (self.judge_reply(&arrival).await, arrival) {
                (Some(refusal), Ok(_)) => client.send(&refusal).await?,
                (None, Ok(message)) => client.send(&message.bytes).await?,
                (refusal, Err(garbled)) if self.route.enforces => {
                    log!(
                        "closing a connection to {}: {}",
                        self.route.callee,
                        garbled.cause
                    );
                    return client.send(&refusal.unwrap_or_default()).await;
                }
                (_, Err(garbled)) => {
                    self.give_up(&garbled.cause);
                    return tokio::io::copy(&mut replies.into_rest(), &mut *client)
                        .await
                        .map(drop);
                }
            }
            self.catch_up(&mut client).await?;
        }
        Ok(())
    }

    /// What the client gets in place of this reply, if it is refused.
    async fn judge_reply(&self, arrival: &Arrival) -> Option<Vec<u8>> {
        let (header, body) = parts(arrival)?;
        let Open { call, judged, .. } = {
            let mut due = self.due.borrow_mut();
            let position_of = |fits: &dyn Fn(&ThriftCall) -> bool| {
                due.iter()
                    .position(|due| matches!(due, Due::Reply(open) if fits(&open.call)))
            };
            // Many clients give the oldest open call whatever reply comes.
            let position = position_of(&|call| call.is_answered_by(header))
                .or_else(|| position_of(&|_| true))?;
            let Due::Reply(open) = due.remove(position)? else {
                return None;
            };
            *open
        };
        let accepted = match judged {
            Judged::Unbound => return None,
            Judged::Accepted(accepted) => accepted,
            Judged::Later(engine, sighting) => {
                let _until_the_reply = self.judging_late.lock().await;
                engine.request(sighting).await.ok()?
            }
        };
        let refusal = settle(accepted, call.reply(header, body)).await.err()?;
        self.route.counters.count(Event::Refusal);
        Some(in_place_of(&call, &refusal, Side::Reply))
    }

    /// Deals with all that no open call is ahead of.
    async fn catch_up(&self, client: &mut Writer) -> io::Result<()> {
        loop {
            let first = self
                .due
                .borrow_mut()
                .pop_front_if(|due| !matches!(due, Due::Reply(_)));
            match first {
                Some(Due::Refusal(bytes)) => client.send(&bytes).await?,
                Some(Due::Observed(engine, sighting)) => _ = engine.one_way(sighting).await,
                _ => break,
            }
        }
        self.progress.notify_one();
        Ok(())
    }

    async fn until(&self, condition: impl Fn(&VecDeque<Due>) -> bool) {
        while !condition(&self.due.borrow()) {
            self.progress.notified().await;
        }
    }

    fn give_up(&self, reason: &str) {
        if self.route.codecs.keys_by(&Source::Connection) {
            (self.route.engine).give_up(self.origin.connection_name().into(), reason);
        }
    }
}

fn in_place_of(call: &ThriftCall, refusal: &Refusal, side: Side) -> Vec<u8> {
    match refusal.is_silent() {
        true => call.write_acknowledgement(),
        false => call.refuse(refusal, side),
    }
}

impl Due {
    fn session(&self) -> Option<&Arc<str>> {
        match self {
            Due::Reply(open) => open.session.as_ref(),
            Due::Observed(_, sighting) => sighting.session.as_ref(),
            Due::Refusal(_) => None,
        }
    }
}
