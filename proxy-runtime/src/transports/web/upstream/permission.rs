//! Relays `Expect: 100-continue`. Asking for a client's body is what sends it the 100, so the body
//! is not asked for until the upstream has sent its own.

use std::time::Duration;

use http::HeaderMap;
use tokio::sync::watch;

use crate::transports::web::body::Body;
use crate::transports::web::expects_continue;

/// A server may ignore the expectation. Clients then send the body after about this long.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Awaited,
    Granted,
    Denied,
}

#[derive(Clone)]
pub(super) struct Permission(watch::Sender<Verdict>);

impl Permission {
    /// The body, held back until the permission is given if the request asks for one.
    pub fn guard(headers: &HeaderMap, body: Body) -> (Body, Option<Permission>) {
        if body.has_arrived() || !expects_continue(headers) {
            return (body, None);
        }
        let permission = Permission(watch::Sender::new(Verdict::Awaited));
        let guarded = Body::made(
            (Some(body), permission.clone()),
            async |(body, permission)| {
                if !permission.wait().await {
                    *body = None;
                }
                match body {
                    Some(body) => body.next().await,
                    // Failing here would also cut the reply that denied the permission.
                    None => std::future::pending().await,
                }
            },
        );
        (guarded, Some(permission))
    }

    pub fn grant(&self) {
        self.decide(Verdict::Granted);
    }

    /// Says that the final reply has come. True if the body was never asked for.
    pub fn deny(&self) -> bool {
        self.decide(Verdict::Denied)
    }

    fn decide(&self, verdict: Verdict) -> bool {
        self.0.send_if_modified(|current| {
            let open = *current == Verdict::Awaited;
            if open {
                *current = verdict;
            }
            open
        })
    }

    async fn wait(&self) -> bool {
        if *self.0.borrow() == Verdict::Awaited {
            let _ = tokio::time::timeout(PATIENCE, self.0.subscribe().changed()).await;
            self.grant();
        }
        *self.0.borrow() == Verdict::Granted
    }
}
