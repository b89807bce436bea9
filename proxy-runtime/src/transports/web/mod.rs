//! gRPC and HTTP, which share their connections.
//!
//! `downstream` takes requests from clients, `calls` has them judged, and `upstream` sends them on.
//! A request goes on in the version of HTTP that it came in.

mod body;
mod buffer;
mod calls;
mod coalesce;
mod downstream;
mod pump;
mod upstream;

use std::cell::Cell;
use std::rc::Rc;

use http::HeaderMap;
use http::header::{CONTENT_TYPE, EXPECT};

use super::{Closing, Lane, Route, Visitor};
use crate::codecs::Origin;
pub(super) use downstream::serve;
pub(super) use upstream::{Http1, Pool};

/// What one HTTP/2 stream may send ahead of its receiver, and so the most that it has buffered.
const STREAM_WINDOW: u32 = 512 << 10;

/// One connection from a client.
struct Client {
    lane: Rc<Lane>,
    visitor: Visitor,
    latest: Cell<Origin>,
    /// HTTP/1 ties state to a connection, so each client has its own to the upstream.
    http1: upstream::Http1,
    _closing: Option<Closing>,
}

impl Client {
    fn route(&self) -> &Route {
        &self.lane.route
    }

    fn next_origin(&self) -> Origin {
        self.latest.update(|origin| Origin {
            stream: origin.stream + 1,
            ..origin
        });
        self.latest.get()
    }
}

fn is_grpc(headers: &HeaderMap) -> bool {
    let grpc = b"application/grpc";
    let content_type = headers.get(CONTENT_TYPE).map(|value| value.as_bytes());
    (content_type.and_then(|value| value.get(..grpc.len())))
        .is_some_and(|start| start.eq_ignore_ascii_case(grpc))
}

fn expects_continue(headers: &HeaderMap) -> bool {
    (headers.get(EXPECT))
        .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"))
}
