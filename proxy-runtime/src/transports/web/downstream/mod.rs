//! The side that faces clients.

mod http1;
mod http2;

use std::cell::Cell;
use std::io::Cursor;
use std::rc::Rc;

use tokio::io::{AsyncReadExt, Chain, Join};

use super::Client;
use crate::codecs::Origin;
use crate::transports::socket::{Halves, Reader, Writer};
use crate::transports::{Draining, Lane, Visitor, drain_begins};

/// How HTTP/2's preface begins. No HTTP/1 request may use this method.
const HTTP2: [u8; 4] = *b"PRI ";

/// A socket with its first bytes put back.
type Sniffed = Join<Chain<Cursor<[u8; HTTP2.len()]>, Reader>, Writer>;

pub(crate) async fn serve(
    lane: Rc<Lane>,
    Halves { mut reader, writer }: Halves,
    visitor: Visitor,
    origin: Origin,
    mut draining: Draining,
) {
    let mut start = [0; HTTP2.len()];
    tokio::select! {
        biased;
        read = reader.read_exact(&mut start) => if read.is_err() { return },
        () = drain_begins(&mut draining) => return,
    }
    let socket = tokio::io::join(Cursor::new(start).chain(reader), writer);
    let client = Rc::new(Client {
        _closing: lane.route.closes_with_connection(origin),
        lane,
        visitor,
        latest: Cell::new(origin),
        http1: Default::default(),
    });
    // Boxed, so that a connection pays only for the version that it speaks.
    if start == HTTP2 {
        Box::pin(http2::serve(client, socket, draining)).await;
    } else {
        Box::pin(http1::serve(client, socket, draining)).await;
    }
}
