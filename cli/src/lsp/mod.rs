//! The Language Server Protocol, over [`sessc_compiler::editor`].
//!
//! One thread reads messages and keeps the open documents, and never waits for the compiler.
//! Another checks them after each edit, and each request gets a thread of its own. Those work on a
//! copy of the [`Workspace`], and are stopped when their answer is no longer wanted.

mod checker;
mod client;
mod requests;
mod text;
mod uris;
mod workspace;

use std::collections::HashMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope};

use lsp_server::{Connection, ErrorCode, Message, Notification, Request, RequestId, Response};
use lsp_types::notification::{self as told, Notification as _};
use lsp_types::request::{self as asked, Request as _};
use lsp_types::*;
use serde_json::{Value, json};
use sessc_compiler::Compiler;

use self::checker::Change;
use self::client::{Client, Interrupt};
pub use self::uris::real_path;
use self::workspace::Workspace;
use crate::{Failure, console};

/// What the main thread has, on which the compiler's limits on nesting rely.
const STACK_BYTES: usize = 8 << 20;

struct Server<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    compiler: &'env Compiler,
    client: &'env Client,
    workspace: Workspace,
    changes: Sender<Change>,
    /// Stops the check of the workspace as it now is.
    checking: Interrupt,
    running: HashMap<RequestId, Running<'scope>>,
}

struct Running<'scope> {
    thread: thread::ScopedJoinHandle<'scope, ()>,
    interrupt: Interrupt,
    /// A client can use completions for a word that has grown since.
    outlives_edits: bool,
}

/// Returns when the client leaves. `folders` are searched for uses of a name, besides the client's.
pub fn serve(compiler: &Compiler, folders: Vec<PathBuf>) -> Result<(), Failure> {
    let broken = |cause: &dyn std::fmt::Display| Failure::Usage(format!("the editor: {cause}"));
    let (connection, pipes) = Connection::stdio();
    let (id, mut parameters) = connection.initialize_start().map_err(|it| broken(&it))?;
    uris::make_strict(&mut parameters);
    let parameters: InitializeParams =
        serde_json::from_value(parameters).map_err(|it| broken(&it))?;
    let about = json!({"name": "sessc", "version": env!("CARGO_PKG_VERSION")});
    let result = json!({"capabilities": capabilities(), "serverInfo": about});
    connection
        .initialize_finish(id, result)
        .map_err(|it| broken(&it))?;

    let client = Client::new(connection, &parameters.capabilities);
    let workspace = Workspace::new(&parameters, folders);
    let was_shut_down = thread::scope(|scope| {
        let (changes, queue) = mpsc::channel();
        let client = &client;
        spawn(scope, move || checker::run(compiler, client, &queue))?;
        let server = Server {
            scope,
            compiler,
            client,
            workspace,
            changes,
            checking: Interrupt::default(),
            running: HashMap::new(),
        };
        server.run()
    })?;
    drop(client);
    pipes.join().map_err(|it| broken(&it))?;
    // The protocol asks for the exit code 1 then.
    was_shut_down.then_some(()).ok_or(Failure::Verdict)
}

fn capabilities() -> Value {
    json!({
        "textDocumentSync": {"openClose": true, "change": TextDocumentSyncKind::INCREMENTAL, "save": true},
        "hoverProvider": true,
        "definitionProvider": true,
        "referencesProvider": true,
        "renameProvider": {"prepareProvider": true},
        "completionProvider": {"triggerCharacters": ["."]},
        "documentFormattingProvider": true,
        "codeActionProvider": {"codeActionKinds": [CodeActionKind::QUICKFIX]},
        "workspace": {"workspaceFolders": {"supported": true, "changeNotifications": true}},
    })
}

fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() + Send + 'scope,
) -> Result<thread::ScopedJoinHandle<'scope, ()>, Failure> {
    let spawned = thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn_scoped(scope, work);
    spawned.map_err(|cause| Failure::Usage(format!("cannot start a thread: {cause}")))
}

impl Server<'_, '_> {
    /// Says whether the client asked for a shutdown before it left.
    fn run(mut self) -> Result<bool, Failure> {
        let mut is_shut_down = false;
        while let Some(message) = self.client.receive() {
            match message {
                Message::Request(request) if is_shut_down => {
                    let cause = "the server is shut down".to_owned();
                    (self.client).send(Response::new_err(
                        request.id,
                        ErrorCode::InvalidRequest as i32,
                        cause,
                    ));
                }
                Message::Request(request) if request.method == asked::Shutdown::METHOD => {
                    is_shut_down = true;
                    self.client.send(Response::new_ok(request.id, ()));
                }
                Message::Request(request) => self.start(request)?,
                Message::Notification(notification) => {
                    let method = notification.method.clone();
                    if let Err(cause) = self.take(notification) {
                        console::log(format!("cannot read {method}: {cause}"));
                    }
                }
                Message::Response(_) => {}
            }
        }
        self.checking.raise(ErrorCode::RequestCanceled);
        (self.running.values()).for_each(|it| it.interrupt.raise(ErrorCode::RequestCanceled));
        Ok(is_shut_down)
    }

    fn start(&mut self, request: Request) -> Result<(), Failure> {
        let Request {
            id,
            method,
            mut params,
        } = request;
        uris::make_strict(&mut params);
        let (compiler, client, workspace) = (self.compiler, self.client, self.workspace.clone());
        let (interrupt, outlives_edits) =
            (Interrupt::default(), method == asked::Completion::METHOD);
        let (own_id, own_interrupt) = (id.clone(), interrupt.clone());
        let thread = spawn(self.scope, move || {
            let answer = || {
                own_interrupt.unless_raised(|| {
                    requests::answer(compiler, client, &workspace, &method, params)
                })
            };
            let failed = |_| {
                Ok(Err((
                    ErrorCode::InternalError as i32,
                    "sessc failed; see its log".to_owned(),
                )))
            };
            let answer = panic::catch_unwind(AssertUnwindSafe(answer)).unwrap_or_else(failed);
            client.send(
                match answer.unwrap_or_else(|code| Err((code, "no longer wanted".to_owned()))) {
                    Ok(result) => Response::new_ok(own_id, result),
                    Err((code, cause)) => Response::new_err(own_id, code, cause),
                },
            );
        })?;
        self.running.retain(|_, it| !it.thread.is_finished());
        self.running.insert(
            id,
            Running {
                thread,
                interrupt,
                outlives_edits,
            },
        );
        Ok(())
    }

    fn take(
        &mut self,
        Notification { method, mut params }: Notification,
    ) -> serde_json::Result<()> {
        use serde_json::from_value as read;
        uris::make_strict(&mut params);
        match method.as_str() {
            told::DidOpenTextDocument::METHOD => {
                let path = self.workspace.open(read(params)?);
                self.recheck(vec![path]);
            }
            told::DidChangeTextDocument::METHOD => {
                let path = self.workspace.edit(read(params)?);
                let outdated = self.running.values().filter(|it| !it.outlives_edits);
                outdated.for_each(|it| it.interrupt.raise(ErrorCode::ContentModified));
                self.recheck(vec![path]);
            }
            told::DidCloseTextDocument::METHOD => {
                let path = self.workspace.close(&read(params)?);
                self.recheck(vec![path]);
            }
            // For a client that watches no files, a save is the moment to read the disk again.
            told::DidSaveTextDocument::METHOD if !self.client.watches_files => {
                self.recheck(self.workspace.open_paths().cloned().collect());
            }
            told::DidChangeWatchedFiles::METHOD => {
                let DidChangeWatchedFilesParams { changes } = read(params)?;
                let paths = changes.iter().map(|change| uris::path(&change.uri));
                let closed = paths.filter(|path| self.workspace.document(path).is_none());
                self.recheck(closed.collect());
            }
            told::DidChangeWorkspaceFolders::METHOD => {
                self.workspace.change_folders(&read(params)?)
            }
            told::Cancel::METHOD => {
                if let Some(running) = self.running.get(&read(params["id"].take())?) {
                    running.interrupt.raise(ErrorCode::RequestCanceled);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn recheck(&mut self, paths: Vec<PathBuf>) {
        if paths.is_empty() {
            return;
        }
        std::mem::take(&mut self.checking).raise(ErrorCode::ContentModified);
        // The checker ends only when this sender has gone.
        let _ = self.changes.send(Change {
            paths,
            workspace: self.workspace.clone(),
            interrupt: self.checking.clone(),
        });
    }
}
