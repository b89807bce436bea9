//! Thrift over TCP. Each client has its own connection to the upstream, unless the proxy translates.

mod incoming;
mod relay;
mod translating;

use sessc_ir::wire::ThriftFormat;
use tokio::net::TcpStream;

use super::{Draining, Route, linger, may_hang_up};
use crate::codecs::Origin;
use crate::codecs::thrift::{Garbled, Header, Message};
use crate::sessions::Fault;

pub(super) async fn serve(
    route: &Route,
    format: ThriftFormat,
    origin: Origin,
    client: TcpStream,
    mut draining: Draining,
) {
    let (mut reader, writer) = client.into_split();
    let closing = route.closes_with_connection(origin);
    let stop = may_hang_up(closing.is_some(), draining.clone());
    let client = (incoming::Incoming::new(route, format, &mut reader), writer);
    match &route.translation {
        Some(translation) => {
            drop(translating::serve(route, translation, origin, client, stop).await)
        }
        None => drop(relay::serve(route, format, origin, client, stop).await),
    }
    drop(closing);
    linger(reader, &mut draining).await;
}

/// A message, or as much as is known of one that cannot be read.
type Arrival = Result<Message, Garbled>;

fn parts(arrival: &Arrival) -> Option<(&Header, Result<&[u8], Fault>)> {
    match arrival {
        Ok(message) => Some((&message.header, Ok(&message.body))),
        Err(Garbled { header, cause }) => {
            Some((header.as_ref()?, Err(Fault::Unreadable(cause.clone()))))
        }
    }
}
