//! Changes the protocol and the certificates of a running proxy.

use std::sync::Arc;

use serde_json::json;
use sessc_ir::Ir;

use super::{Hangups, StartError};
use crate::options::check_missing;
use crate::records::Records;
use crate::sessions::Engine;
use crate::tls::Tls;
use crate::transports::{Counters, Event};

/// What SIGHUP does, for a program that embeds a proxy. The store stays locked while one is kept.
#[derive(Clone)]
pub struct Reloader {
    pub(super) engine: Engine,
    pub(super) records: Records,
    /// The callees that have a route, each with what it has counted.
    pub(super) routed: Vec<(String, Arc<Counters>)>,
    pub(super) tls: Tls,
    pub(super) has_broker: bool,
}

impl Reloader {
    /// Reads the certificates again, and lets new sessions begin under `ir` if there is one. On an
    /// error, nothing has changed.
    pub fn reload(&self, ir: Option<Ir>) -> Result<(), StartError> {
        let applied = (self.tls.read()).and_then(|fresh| Ok((fresh, self.apply(ir)?)));
        let (fresh, changed) = applied.inspect_err(|cause| self.fail(cause))?;
        self.tls.install(fresh);
        self.engine.count_reload(true);
        self.records.write(&json!({
            "event": "reloaded",
            "protocol_changed": changed,
            "older_sessions": self.engine.counters().older_sessions,
        }));
        Ok(())
    }

    /// Works on another thread, so that connections are accepted meanwhile.
    pub(super) async fn on_each(
        self,
        mut hangups: Hangups,
        load: Arc<dyn Fn() -> Result<Option<Ir>, String> + Send + Sync>,
    ) {
        loop {
            hangups.next().await;
            let (load, this) = (Arc::clone(&load), self.clone());
            let reload = move || load().map(|ir| _ = this.reload(ir));
            let loaded = tokio::task::spawn_blocking(reload).await;
            if let Err(cause) = loaded.unwrap_or_else(|panic| Err(panic.to_string())) {
                self.fail(&StartError::new(cause));
            }
        }
    }

    fn fail(&self, cause: &StartError) {
        log!("not reloaded, so all stays as it was: {cause}");
        self.engine.count_reload(false);
        let record = json!({"event": "reload_failed", "reason": cause.to_string()});
        self.records.write(&record);
    }

    /// Whether the protocol has changed.
    fn apply(&self, ir: Option<Ir>) -> Result<bool, StartError> {
        let Some(ir) = ir else {
            return Ok(false);
        };
        let first = &self.engine.edition().ir;
        if ir.protocol != first.protocol {
            // The name is in the store's default path, so a restart would look elsewhere.
            return Err(StartError::new(format!(
                "the protocol is no longer called {}, which takes a restart",
                first.protocol
            )));
        }
        if self.has_broker && ir.outline != first.outline {
            let cause =
                "the broker has admitted this proxy with another protocol, which takes a restart";
            return Err(StartError::new(cause));
        }
        let edition = self.engine.next_edition(Arc::new(ir))?;
        let monitor = &edition.ir.monitor;
        check_missing(&edition.ir, |callee| {
            self.routed
                .iter()
                .any(|(it, _)| it == monitor.role_name(callee))
        })?;
        let editions = self.engine.editions();
        let changed = (editions.first()).is_none_or(|it| it.edition().id != edition.id);
        let has_unbound = (self.routed.iter()).any(|(_, it)| it.get(Event::UnboundCall) > 0);
        self.engine.upgrade(edition, has_unbound)?;
        Ok(changed)
    }
}
