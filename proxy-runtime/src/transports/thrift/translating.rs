//! Thrift calls to a proxy that translates, and those that it makes.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWriteExt};

use super::incoming::Incoming;
use super::{parts, reader};
use crate::codecs::{Origin, ThriftCall};
use crate::translation::Response;
use crate::transports::socket::Writer;
use crate::transports::{Lane, Visitor, translating};

/// Answers a connection's calls one after another, as Thrift's own servers do.
pub(super) async fn serve(
    lane: &Lane,
    origin: Origin,
    (mut calls, mut client): (Incoming<'_, impl AsyncRead + Unpin>, Writer),
    visitor: &Visitor,
    stop: impl Future,
) -> io::Result<()> {
    let mut stop = pin!(stop);
    for stream in 1.. {
        let arrival = tokio::select! {
            biased;
            arrival = calls.next() => arrival.transpose(),
            _ = &mut stop => None,
        };
        let Some(arrival) = arrival else { break };
        if let Some((header, body)) = parts(&arrival) {
            visitor.has_spoken();
            let origin = Origin { stream, ..origin };
            let editions = lane.editions();
            let _closing = editions.closes_with_stream(origin);
            let route = &*reader(&editions, header, &body, origin).await;
            let (call, mut sighting) = route.codecs.thrift(header.clone(), body.clone(), origin);
            if let (Some(sighting), Err(fault)) = (&mut sighting, body) {
                sighting.fault = Some(fault);
            }
            let response = match sighting.zip(route.translation.as_ref()) {
                None => Response::Failed(translating::untranslatable(route)),
                Some((sighting, translation)) => tokio::select! {
                    biased;
                    response = translation.cross(route, translating::parcel(visitor.sign(sighting))) => response,
                    () = calls.exhausted(), if !call.is_oneway() => break,
                },
            };
            if !call.is_oneway() {
                client.send(&written(&call, response)).await?;
            }
        }
        if let Err(garbled) = arrival {
            log!(
                "closing a connection to {}: {}",
                lane.route.callee,
                garbled.cause
            );
            break;
        }
    }
    Ok(())
}

fn written(call: &ThriftCall, response: Response) -> Vec<u8> {
    match response {
        Response::Reply(reply) => (call.write_reply(&reply))
            .unwrap_or_else(|cause| call.write_error(&translating::bad_reply(&cause))),
        Response::Acknowledged | Response::Answer(_) => call.write_acknowledgement(),
        Response::Refused(refusal, side) => call.refuse(&refusal, side),
        Response::Failed(error) => call.write_error(&error),
    }
}

impl Lane {
    /// `own` is the session, if it has a connection to itself.
    pub(in crate::transports) async fn call_thrift(
        &self,
        call: ThriftCall,
        message: &[u8],
        own: Option<Arc<str>>,
    ) -> Response {
        let route = &*self.route;
        let mut taken = match self.sockets.take(route, own).await {
            Ok(taken) => taken,
            Err(cause) => return translating::unreachable(route, &cause),
        };
        let socket = &mut taken.socket;
        if socket.write_all(message).await.is_err() || socket.flush().await.is_err() {
            return translating::lost(route);
        }
        if call.is_oneway() {
            taken.give_back();
            return Response::Acknowledged;
        }
        let mut replies = Incoming::new(route, call.format(), socket);
        let reply = match replies.next().await {
            Ok(Some(reply)) => reply,
            Ok(None) => return translating::lost(route),
            Err(garbled) => return Response::Failed(translating::bad_reply(&garbled.cause)),
        };
        let is_its_own = call.is_answered_by(&reply.header);
        if is_its_own && replies.is_between_messages() {
            taken.give_back();
        }
        if !is_its_own && !reply.header.is_exception() {
            return Response::Failed(translating::bad_reply("the reply is to another call"));
        }
        let outcome = call.reply(&reply.header, Ok(&reply.body));
        translating::response(outcome, |_| call.read_error(&reply.header, &reply.body))
    }
}
