//! Reads `.proto` files and descriptor sets, through the source loader.

pub mod types;

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use miette::Diagnostic as _;
use prost::Message;
use prost_reflect::DescriptorPool;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::codes::SCHEMA;
use crate::diagnostic::Diagnostic;
use crate::load::Files;
use crate::source::{FileId, Span};
use crate::syntax::tree::Name;

/// protox follows imports by recursion.
const MAX_FILES: usize = 1000;

/// The files of one wire, by the names under which they are imported.
#[derive(Clone, Default)]
struct Parsed(BTreeMap<String, File>);

impl FileResolver for Parsed {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match self.0.get(name) {
            Some(file) => Ok(file.clone()),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

/// Its files stay encoded, since prost's own types would drop options such as `debug_redact`.
#[derive(Message)]
struct DescriptorSet {
    #[prost(bytes = "vec", repeated, tag = "1")]
    file: Vec<Vec<u8>>,
}

impl DescriptorSet {
    fn files(bytes: &[u8]) -> Option<Vec<File>> {
        let encoded = DescriptorSet::decode(bytes).ok()?.file;
        let decode = |file: &Vec<u8>| File::decode_file_descriptor_proto(file.as_slice()).ok();
        encoded.iter().map(decode).collect()
    }
}

struct Reading<'a, 'f> {
    files: &'a mut Files<'f>,
    parsed: Parsed,
    /// Where each file of text was found.
    found: BTreeMap<String, (PathBuf, FileId)>,
}

pub fn load(schemas: &[Name], files: &mut Files) -> Result<DescriptorPool, Diagnostic> {
    let mut reading = Reading {
        files,
        parsed: Parsed::default(),
        found: BTreeMap::new(),
    };
    let mut roots = Vec::new();
    for schema in schemas {
        let names = reading.root(schema)?;
        reading.imports(&names, schema)?;
        roots.extend(names.into_iter().map(|name| (name, schema.span)));
    }
    let mut compiler = protox::Compiler::with_file_resolver(reading.parsed.clone());
    for (name, span) in roots
        .iter()
        .filter(|(name, _)| !reading.is_imported_as_other(name))
    {
        (compiler.open_file(name)).map_err(|error| reading.explain(&error, *span))?;
    }
    Ok(compiler.descriptor_pool())
}

impl Reading<'_, '_> {
    /// Reads a file that the wire names, and gives the names of the files in it.
    fn root(&mut self, schema: &Name) -> Result<Vec<String>, Diagnostic> {
        let fault = |message: String| Diagnostic::new(SCHEMA, schema.span, message);
        let (path, bytes) = (self.files.find(Path::new(&schema.text), schema.span.file))
            .map_err(|cause| fault(format!("cannot read `{schema}`: {cause}")))?;
        if !schema.text.to_ascii_lowercase().ends_with(".proto") {
            let set = DescriptorSet::files(&bytes);
            let set = set.filter(|files| !files.is_empty()).ok_or_else(|| {
                fault(format!(
                    "`{schema}` is neither a `.proto` file nor a descriptor set"
                ))
            })?;
            let mut names = Vec::new();
            for file in set {
                let name = file.name().to_owned();
                if !matches!(
                    file.file_descriptor_proto().syntax(),
                    "" | "proto2" | "proto3"
                ) {
                    return Err(fault(format!("`{name}` is neither proto2 nor proto3")));
                }
                if !is_built_in(&name) {
                    (self.parsed.0).insert(name.clone(), file);
                    names.push(name);
                }
            }
            return Ok(names);
        }
        // An import's name has no `..` and no root.
        let parts = schema.text.split(['/', '\\']);
        let parts: Vec<&str> = parts.filter(|p| !matches!(*p, "" | "." | "..")).collect();
        let name = parts.join("/");
        self.parse(&name, path, &bytes, schema.span)?;
        Ok(vec![name])
    }

    fn imports(&mut self, roots: &[String], schema: &Name) -> Result<(), Diagnostic> {
        let mut queue: VecDeque<String> = roots.iter().cloned().collect();
        while let Some(importer) = queue.pop_front() {
            let file = self.parsed.0.get(&importer);
            let imports = file.map(|file| file.file_descriptor_proto().dependency.clone());
            for import in imports.unwrap_or_default() {
                if self.parsed.0.contains_key(&import) || is_built_in(&import) {
                    continue;
                }
                if self.parsed.0.len() >= MAX_FILES {
                    let message = format!("`{schema}` imports more than {MAX_FILES} files");
                    return Err(Diagnostic::new(SCHEMA, schema.span, message));
                }
                // Any folder above the wire's own file may be the root that imports start from.
                let folders = Path::new(&schema.text).ancestors().skip(1);
                let mut places = folders.map(|folder| folder.join(&import));
                let found = places.find_map(|at| self.files.find(&at, schema.span.file).ok());
                if let Some((path, bytes)) = found {
                    self.parse(&import, path, &bytes, schema.span)?;
                    queue.push_back(import);
                }
            }
        }
        Ok(())
    }

    fn parse(
        &mut self,
        name: &str,
        path: PathBuf,
        bytes: &[u8],
        by: Span,
    ) -> Result<(), Diagnostic> {
        let id = self
            .files
            .sources
            .add(&path, &String::from_utf8_lossy(bytes));
        self.found.insert(name.to_owned(), (path, id));
        let file = File::from_source(name, &self.files.sources.file(id).text);
        let file = file.map_err(|error| self.explain(&error, by))?;
        self.parsed.0.insert(name.to_owned(), file);
        Ok(())
    }

    /// Whether another file imports this one under a second name, which would define all twice.
    fn is_imported_as_other(&self, name: &str) -> bool {
        let path_of = |name: &str| self.found.get(name).map(|(path, _)| path);
        let files = self.parsed.0.values();
        let mut imports = files.flat_map(|file| &file.file_descriptor_proto().dependency);
        path_of(name).is_some() && imports.any(|i| i != name && path_of(i) == path_of(name))
    }

    /// Marks the place inside the `.proto` file if there is one, and else its name in the wire.
    fn explain(&self, error: &protox::Error, named_at: Span) -> Diagnostic {
        let name = error.source_code().and_then(|code| {
            let contents = code.read_span(&(0, 0).into(), 0, 0).ok()?;
            contents.name().map(str::to_owned)
        });
        let file = name
            .as_deref()
            .or(error.file())
            .and_then(|name| self.found.get(name));
        let label = error.labels().and_then(Iterator::last);
        let message = error.to_string().replace('\'', "`");
        let diagnostic = match file.zip(label) {
            Some(((_, file), label)) => {
                let (start, end) = (label.offset() as u32, (label.offset() + label.len()) as u32);
                let file = *file;
                Diagnostic::new(SCHEMA, Span { file, start, end }, message)
            }
            None => Diagnostic::new(SCHEMA, named_at, message),
        };
        if error.is_file_not_found() {
            diagnostic.help("name the folder that imports start from with `-I DIR`")
        } else if self.files.sources.text(diagnostic.primary.span) == "edition" {
            let error = Diagnostic::new(
                SCHEMA,
                diagnostic.primary.span,
                "editions are not supported",
            );
            error.help("copy what the wire reads into a proto3 file")
        } else {
            diagnostic
        }
    }
}

fn is_built_in(name: &str) -> bool {
    name.starts_with("google/protobuf/") && GoogleFileResolver::new().open_file(name).is_ok()
}
