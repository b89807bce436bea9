//! The record that says where a proxy listens.

use std::net::SocketAddr;

use serde::Serialize;

use crate::options::SESSION_SUFFIX;

#[derive(Serialize)]
pub(super) struct Ready<'a> {
    pub event: &'a str,
    pub protocol: &'a str,
    pub role: &'a str,
    pub routes: &'a [Described],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin: Option<SocketAddr>,
}

#[derive(Serialize)]
pub(super) struct Described {
    pub callee: String,
    pub listen: Option<SocketAddr>,
    pub upstream: Option<String>,
}

pub(super) fn address(routes: &[Described], callee: &str) -> Option<SocketAddr> {
    routes.iter().find(|route| route.callee == callee)?.listen
}

/// Puts the halves of each route together again, as they were given.
pub(super) fn add_session_routes(routes: &mut Vec<Described>, more: Vec<Described>) {
    for mut half in more {
        match routes.iter_mut().find(|route| route.callee == half.callee) {
            None => routes.push(half),
            Some(route)
                if (route.listen.is_some() && half.listen.is_some())
                    || (route.upstream.is_some() && half.upstream.is_some()) =>
            {
                half.callee += SESSION_SUFFIX;
                routes.push(half);
            }
            Some(route) => {
                route.listen = route.listen.or(half.listen);
                route.upstream = route.upstream.take().or(half.upstream);
            }
        }
    }
}
