//! Thrift over TCP. Each client has its own connection to the upstream, unless the proxy translates.

mod incoming;
mod relay;
mod translating;

use std::rc::Rc;

use sessc_ir::wire::ThriftFormat;

use super::editions::Editions;
use super::{Draining, Halves, Lane, Route, Visitor, linger, may_hang_up};
use crate::codecs::Origin;
use crate::codecs::thrift::{Garbled, Header, Message};
use crate::sessions::Fault;

pub(super) async fn serve(
    lane: &Lane,
    format: ThriftFormat,
    origin: Origin,
    Halves { mut reader, writer }: Halves,
    visitor: &Visitor,
    mut draining: Draining,
) {
    let route = &*lane.route;
    let closing = route.closes_with_connection(origin);
    let stop = may_hang_up(closing.is_some(), draining.clone());
    let client = (incoming::Incoming::new(route, format, &mut reader), writer);
    match &route.translation {
        Some(_) => drop(translating::serve(lane, origin, client, visitor, stop).await),
        None => drop(relay::serve(lane, format, origin, client, visitor, stop).await),
    }
    drop(closing);
    linger(reader, &mut draining).await;
}

/// A message, or as much as is known of one that cannot be read.
type Arrival = Result<Message, Garbled>;

fn parts(arrival: &Arrival) -> Option<(&Header, Result<&[u8], Fault>)> {
    match arrival {
        Ok(message) => Some((&message.header, Ok(&message.body))),
        Err(Garbled { header, cause, .. }) => {
            Some((header.as_ref()?, Err(Fault::Unreadable(cause.clone()))))
        }
    }
}

/// The edition that is to read a call.
async fn reader(
    editions: &Editions,
    header: &Header,
    body: &Result<&[u8], Fault>,
    origin: Origin,
) -> Rc<Route> {
    let read = |route: &Route| route.codecs.thrift(header.clone(), body.clone(), origin).1;
    editions.reader(read).await
}
