//! Reads and parses a file and everything that it imports.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::diagnostic::Diagnostic;
use crate::plugin::Plugin;
use crate::source::{FileId, SourceLoader, SourceMap, Span};
use crate::syntax::{self, tree};

crate::codes! {
    UNREADABLE = "E0010", "the file is empty, too large or not text",
"A protocol file is UTF-8 text of at most 16 MiB. A byte-order mark and either kind of line end
are fine. If an editor saved the file as UTF-16 or Latin-1, save it again as UTF-8.";

    NO_MODULE = "E0011", "an imported module cannot be read",
"`import shop.Orders;` reads `shop/Orders.scr`. sessc looks in the folder that the importing file's
own `module` name starts from, then in that file's folder, then in each folder given with `-I`.";

    MODULE_NAME = "W0012", "the module's name is not its file's name",
"`import` finds a module by its name, so `module shop.Orders;` belongs in `Orders.scr`. The file
works as it is, but no other file can import it by the name that it declares.";
}

const MAX_FILE_BYTES: usize = 16 << 20;

/// The sources read so far, and the way to more.
pub struct Files<'a> {
    pub sources: SourceMap,
    pub(crate) loader: &'a dyn SourceLoader,
    pub(crate) import_paths: &'a [PathBuf],
}

impl Files<'_> {
    /// Reads `relative` from the folder of the file `beside`, or else from an import path.
    pub fn find(&self, relative: &Path, beside: FileId) -> io::Result<(PathBuf, Vec<u8>)> {
        self.find_from(vec![self.folder(beside)], relative)
    }

    fn find_from(&self, folders: Vec<PathBuf>, relative: &Path) -> io::Result<(PathBuf, Vec<u8>)> {
        for folder in folders.iter().chain(self.import_paths) {
            let path = folder.join(relative);
            match self.loader.read(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                read => return read.map(|bytes| (path, bytes)),
            }
        }
        Err(io::Error::new(io::ErrorKind::NotFound, "no such file"))
    }

    fn folder(&self, file: FileId) -> PathBuf {
        let path = &self.sources.file(file).path;
        path.parent().map(Path::to_owned).unwrap_or_default()
    }
}

/// The parsed files of one compilation. The first is the root, and each stands at its `FileId`.
#[derive(Default)]
pub(crate) struct Loaded {
    pub files: Vec<tree::File>,
    /// The file that each `import` names, by the span of the name.
    pub imports: HashMap<Span, FileId>,
    /// Where text was skipped or a module is missing, in order.
    pub gaps: Vec<Span>,
    /// For each plugin, whether some file switched it on.
    pub plugins: Vec<bool>,
}

struct Loading<'a, 'f> {
    files: &'a mut Files<'f>,
    plugins: &'a [Box<dyn Plugin>],
    report: &'a mut Vec<Diagnostic>,
    loaded: Loaded,
    by_module: HashMap<String, FileId>,
    by_path: HashMap<PathBuf, FileId>,
}

pub(crate) fn load(
    path: &Path,
    bytes: &[u8],
    files: &mut Files<'_>,
    plugins: &[Box<dyn Plugin>],
    report: &mut Vec<Diagnostic>,
) -> Loaded {
    let loaded = Loaded {
        plugins: vec![false; plugins.len()],
        ..Loaded::default()
    };
    let (by_module, by_path) = Default::default();
    let mut loading = Loading {
        files,
        plugins,
        report,
        loaded,
        by_module,
        by_path,
    };
    loading.add(path, bytes);
    let mut next = 0;
    while let Some(file) = loading.loaded.files.get(next) {
        let (id, depth) = (
            file.id,
            file.module().map_or(0, |name| name.qualifier.len()),
        );
        let imports = file.items.iter().filter_map(|item| match &item.kind {
            tree::ItemKind::Import { module, .. } => Some(module.clone()),
            _ => None,
        });
        for module in imports.collect::<Vec<_>>() {
            loading.import(&module, id, depth);
        }
        next += 1;
    }
    let errors = loading.report.iter().filter(|found| found.is_error());
    let skipped = errors.filter(|error| error.code != syntax::PLUGIN_OFF);
    loading.loaded.gaps = skipped.map(|error| error.primary.span).collect();
    loading.loaded.gaps.sort();
    loading.loaded
}

impl Loading<'_, '_> {
    fn import(&mut self, module: &tree::QualifiedName, from: FileId, depth: usize) {
        let name = module.to_string();
        let known = self.by_module.get(&name).copied();
        let relative = PathBuf::from(name.replace('.', "/") + ".scr");
        let folder = self.files.folder(from);
        let mut root = folder.clone();
        for _ in 0..depth {
            match root.file_name() {
                Some(_) => drop(root.pop()),
                None => root.push(".."),
            }
        }
        let found = known.map(Ok).unwrap_or_else(|| {
            let (path, bytes) = self.files.find_from(vec![root, folder], &relative)?;
            let known = self.by_path.get(&path).copied();
            Ok::<_, io::Error>(known.unwrap_or_else(|| self.add(&path, &bytes)))
        });
        match found {
            Ok(file) => drop(self.loaded.imports.insert(module.span(), file)),
            Err(cause) => self.report.push(
                Diagnostic::new(
                    NO_MODULE,
                    module.span(),
                    format!("cannot read the module `{name}`"),
                )
                .label(format!("{}: {cause}", relative.display()))
                .help("name the folder to look in with `-I DIR`"),
            ),
        }
    }

    fn add(&mut self, path: &Path, bytes: &[u8]) -> FileId {
        let file = match decode(path, bytes, &mut self.files.sources) {
            Ok(id) => self.parse(id, path),
            Err(fault) => {
                let id = fault.primary.span.file;
                self.report.push(fault);
                tree::File {
                    id,
                    ..tree::File::default()
                }
            }
        };
        let id = file.id;
        self.by_path.insert(path.to_owned(), id);
        self.loaded.files.push(file);
        id
    }

    fn parse(&mut self, id: FileId, path: &Path) -> tree::File {
        let (file, used) = syntax::parse(id, &self.files.sources, self.plugins, self.report);
        for (any, used) in self.loaded.plugins.iter_mut().zip(used) {
            *any |= used;
        }
        if let Some(module) = file.module() {
            self.by_module.entry(module.to_string()).or_insert(id);
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            if module.last.text != stem {
                let message = format!("the module `{module}` is in a file named `{stem}`");
                self.report
                    .push(Diagnostic::new(MODULE_NAME, module.span(), message));
            }
        }
        file
    }
}

/// Adds as much of a file to `sources` as is text, and fails unless that is all of it.
pub(crate) fn decode(
    path: &Path,
    bytes: &[u8],
    sources: &mut SourceMap,
) -> Result<FileId, Diagnostic> {
    let (text, fault) = match std::str::from_utf8(bytes) {
        _ if bytes.len() > MAX_FILE_BYTES => ("", Some("the file is larger than 16 MiB")),
        Ok(text) => (text, None),
        Err(_) => {
            let before = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (before, Some("the file is not UTF-8 from here on"))
        }
    };
    let file = sources.add(path, text);
    let text = &sources.file(file).text;
    let Some(fault) = fault.or(text.trim().is_empty().then_some("the file is empty")) else {
        return Ok(file);
    };
    let (start, end) = (text.len() as u32, text.len() as u32);
    Err(Diagnostic::new(
        UNREADABLE,
        Span { file, start, end },
        fault,
    ))
}
