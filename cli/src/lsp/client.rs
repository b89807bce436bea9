//! The editor at the other end, and its way to call work off.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use lsp_server::{Connection, ErrorCode, Message, Request};
use lsp_types::notification::Notification as _;
use lsp_types::request::{RegisterCapability, Request as _};
use lsp_types::{ClientCapabilities, notification};
use serde_json::json;
use sessc_compiler::progress::{self, Stopped};

pub struct Client {
    connection: Connection,
    /// It tells of changes on disk.
    pub watches_files: bool,
    /// It refuses edits that were made for an older version of a document.
    pub checks_versions: bool,
}

impl Client {
    pub fn new(connection: Connection, capabilities: &ClientCapabilities) -> Client {
        let workspace = capabilities.workspace.as_ref();
        let watching = workspace.and_then(|it| it.did_change_watched_files?.dynamic_registration);
        let versions = workspace.and_then(|it| it.workspace_edit.as_ref()?.document_changes);
        let client = Client {
            connection,
            watches_files: watching == Some(true),
            checks_versions: versions == Some(true),
        };
        if client.watches_files {
            let registration = json!({
                "id": "files",
                "method": notification::DidChangeWatchedFiles::METHOD,
                "registerOptions": {"watchers": [{"globPattern": "**/*.{scr,proto,thrift,pb,binpb,desc}"}]},
            });
            let parameters = json!({"registrations": [registration]});
            client.send(Request::new(
                0.into(),
                RegisterCapability::METHOD.to_owned(),
                parameters,
            ));
        }
        client
    }

    /// Nothing once it has said `exit`, or has gone.
    pub fn receive(&self) -> Option<Message> {
        self.connection.receiver.recv().ok()
    }

    pub fn send(&self, message: impl Into<Message>) {
        // If it has gone, the reader finds that out too.
        let _ = self.connection.sender.send(message.into());
    }
}

/// Stops work in the compiler from another thread, with the code that says why.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<OnceLock<i32>>);

impl Interrupt {
    pub fn raise(&self, why: ErrorCode) {
        self.0.get_or_init(|| why as i32);
    }

    pub fn is_raised(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn unless_raised<T>(&self, work: impl FnOnce() -> T) -> Result<T, i32> {
        let why = || self.0.get().copied().unwrap_or_default();
        self.until(None, work).map_err(|Stopped| why())
    }

    /// It also stops at `deadline`.
    pub fn until<T>(
        &self,
        deadline: Option<Instant>,
        work: impl FnOnce() -> T,
    ) -> Result<T, Stopped> {
        let interrupt = self.clone();
        let watcher = move |_| match interrupt.is_raised()
            || deadline.is_some_and(|it| Instant::now() > it)
        {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        progress::watch(watcher, work)
    }
}
