//! The editor's questions, asked of files in memory. A `§` in a file is the cursor.

mod completion;
mod fixes;
mod navigation;
mod rename;

use std::path::{Path, PathBuf};

use sessc_compiler::Compiler;
use sessc_compiler::editor::{Edit, Edited, Editor};
use sessc_compiler::source::{MemoryLoader, SourceLoader};

struct Project {
    compiler: Compiler,
    loader: MemoryLoader,
    paths: Vec<PathBuf>,
    /// The file with the cursor, or else the first.
    path: PathBuf,
    offset: usize,
}

impl Project {
    fn new(files: &[(&str, &str)]) -> Project {
        let cursor = files
            .iter()
            .find_map(|(path, text)| Some((*path, text.find('§')?)));
        let (path, offset) = cursor.unwrap_or((files[0].0, 0));
        let add = |loader: MemoryLoader, (path, text): &(&str, &str)| {
            loader.with(path, text.replace('§', ""))
        };
        let protocols = files.iter().filter(|(path, _)| path.ends_with(".scr"));
        Project {
            compiler: Compiler::new(),
            loader: files.iter().fold(MemoryLoader::default(), add),
            paths: protocols.map(|(path, _)| path.into()).collect(),
            path: path.into(),
            offset,
        }
    }

    fn of(text: &str) -> Project {
        Project::new(&[("main.scr", text)])
    }

    fn ask<T>(&self, question: impl FnOnce(Editor, &Path, usize) -> T) -> T {
        let editor = Editor {
            compiler: &self.compiler,
            loader: &self.loader,
            neighbours: &|| self.paths.clone(),
        };
        question(editor, &self.path, self.offset)
    }

    fn text_after(&self, edits: &[Edit], path: impl AsRef<Path>) -> String {
        let loader = &self.loader;
        String::from_utf8(Edited { loader, edits }.read(path.as_ref()).unwrap()).unwrap()
    }
}
