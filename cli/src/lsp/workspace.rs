//! The files as the user sees them: open documents over what is on disk. A copy is cheap.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use lsp_types::*;
use sessc_compiler::editor::Place;
use sessc_compiler::source::SourceLoader;

use super::text::{Text, without_mark};
use super::uris;

/// Folders that hold what tools have fetched or built. Hidden ones are passed over too.
const NOT_SEARCHED: [&str; 2] = ["node_modules", "target"];

#[derive(Clone)]
pub struct Workspace {
    documents: BTreeMap<PathBuf, Document>,
    folders: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct Document {
    /// As the client spells it.
    pub uri: Uri,
    pub version: i32,
    pub text: Arc<Text>,
}

impl Workspace {
    pub fn new(client: &InitializeParams, mut folders: Vec<PathBuf>) -> Workspace {
        #[expect(
            deprecated,
            reason = "a client with no workspace folders still sends it"
        )]
        let root = client.root_uri.iter();
        let named = client.workspace_folders.iter().flatten().map(|it| &it.uri);
        folders.extend(root.chain(named).map(uris::path));
        let documents = BTreeMap::new();
        Workspace { documents, folders }
    }

    pub fn change_folders(&mut self, change: &DidChangeWorkspaceFoldersParams) {
        let [added, removed] = [&change.event.added, &change.event.removed]
            .map(|folders| Vec::from_iter(folders.iter().map(|it| uris::path(&it.uri))));
        self.folders.retain(|folder| !removed.contains(folder));
        self.folders.extend(added);
    }

    pub fn open(&mut self, opened: DidOpenTextDocumentParams) -> PathBuf {
        let TextDocumentItem {
            uri, version, text, ..
        } = opened.text_document;
        let (path, text) = (uris::path(&uri), Text::new(text).into());
        self.documents
            .insert(path.clone(), Document { uri, version, text });
        path
    }

    pub fn edit(&mut self, edited: DidChangeTextDocumentParams) -> PathBuf {
        let path = uris::path(&edited.text_document.uri);
        if let Some(document) = self.documents.get_mut(&path) {
            document.version = edited.text_document.version;
            for change in edited.content_changes {
                document.text = Arc::new(match change.range {
                    Some(range) => document.text.replaced(range, &change.text),
                    None => Text::new(change.text),
                });
            }
        }
        path
    }

    pub fn close(&mut self, closed: &DidCloseTextDocumentParams) -> PathBuf {
        let path = uris::path(&closed.text_document.uri);
        self.documents.remove(&path);
        path
    }

    pub fn document(&self, path: &Path) -> Option<&Document> {
        self.documents.get(&uris::real_path(path))
    }

    pub fn open_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.documents.keys()
    }

    pub fn uri(&self, path: &Path) -> Option<Uri> {
        let open = self.document(path).map(|it| it.uri.clone());
        open.or_else(|| uris::uri(path))
    }

    /// The open ones, those beside them, and those anywhere in the workspace's folders.
    pub fn protocol_files(&self) -> Vec<PathBuf> {
        let mut found = Vec::from_iter(self.open_paths().cloned());
        let beside = self
            .open_paths()
            .filter_map(|path| Some((path.parent()?.to_owned(), false)));
        let mut pending = Vec::from_iter(
            self.folders
                .iter()
                .map(|it| (it.clone(), true))
                .chain(beside),
        );
        pending.sort();
        pending.dedup();
        while let Some((folder, is_deep)) = pending.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let (path, name) = (entry.path(), entry.file_name());
                let name = name.to_string_lossy();
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    found.extend(name.ends_with(".scr").then_some(path));
                } else if is_deep && !name.starts_with('.') && !NOT_SEARCHED.contains(&&*name) {
                    pending.push((path, true));
                }
            }
        }
        found
    }

    pub fn locator(&self) -> Locator<'_> {
        let files = HashMap::new();
        Locator {
            workspace: self,
            files,
        }
    }
}

impl SourceLoader for Workspace {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let open = self
            .document(path)
            .map(|it| it.text.whole.clone().into_bytes());
        open.map_or_else(|| fs::read(path), Ok)
    }
}

/// Turns places into locations, and reads each file once.
pub struct Locator<'a> {
    workspace: &'a Workspace,
    files: HashMap<PathBuf, Option<(Uri, Arc<Text>)>>,
}

impl Locator<'_> {
    pub fn locate(&mut self, place: &Place) -> Option<Location> {
        let file = self
            .files
            .entry(place.path.clone())
            .or_insert_with_key(|path| {
                let text = match self.workspace.document(path) {
                    Some(open) => open.text.clone(),
                    None => {
                        let bytes = fs::read(path).ok()?;
                        Text::new(without_mark(&String::from_utf8_lossy(&bytes)).to_owned()).into()
                    }
                };
                Some((self.workspace.uri(path)?, text))
            });
        let (uri, text) = file.as_ref()?;
        Some(Location::new(
            uri.clone(),
            text.range(place.start, place.end),
        ))
    }
}
