use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use sessc_compiler::Compiler;
use sessc_compiler::diagnostic::list;
use sessc_compiler::generate::File;
use sessc_compiler::starter::StarterError;

use crate::input::FileSystem;
use crate::{Failure, console, output};

#[derive(Args)]
pub struct Init {
    #[arg(help = format!(
        "A ready protocol ({}), a .proto file, a descriptor set, or OpenAPI 3 in JSON or YAML",
        ready_names()
    ))]
    source: PathBuf,

    /// The folder to write to; no file in it is ever replaced
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,

    /// Look for imported .proto files here too
    #[arg(short = 'I', long = "import-path", value_name = "DIR")]
    import_paths: Vec<PathBuf>,
}

impl Init {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        if self.output.extension().is_some_and(|it| it == "scr") {
            return Err(Failure::Usage("-o takes a folder, not a file".into()));
        }
        let mut ready = sessc_protocols::ALL.iter();
        let files = match ready.find(|it| self.source.as_os_str().eq_ignore_ascii_case(it.name)) {
            Some(ready) => ready
                .files
                .iter()
                .map(|(path, text)| File::plain(*path, *text))
                .collect(),
            None => vec![self.starter(compiler)?],
        };
        output::write_new(&self.output, &files)?;
        for file in &files {
            let path = self.output.join(&file.path);
            let path = path.strip_prefix(".").unwrap_or(&path);
            console::log(format_args!("Wrote {}", path.display()));
        }
        Ok(())
    }

    fn starter(&self, compiler: Compiler) -> Result<File, Failure> {
        if !self.source.is_file() {
            return Err(Failure::Usage(format!(
                "{} is neither a file nor a ready protocol: {}",
                self.source.display(),
                ready_names()
            )));
        }
        let compiler = (self.import_paths.iter()).fold(compiler, Compiler::with_import_path);
        let starter = compiler.starter(&self.source, &self.reference()?, &FileSystem);
        let starter = starter.map_err(|error| match error {
            StarterError::Rejected(error, sources) => console::reject(&[error], &sources),
            unusable => unusable.into(),
        })?;
        for note in &starter.notes {
            console::log(format_args!("warning: {note}"));
        }
        Ok(starter.file)
    }

    /// The source as seen from the output folder. It ends as the user wrote it, since a `.proto`
    /// file's imports may start from any folder in that.
    fn reference(&self) -> Result<PathBuf, Failure> {
        let real = |path: &Path| fs::canonicalize(path).map_err(Failure::io("find", path));
        fs::create_dir_all(&self.output).map_err(Failure::io("create", &self.output))?;
        let back = pathdiff::diff_paths(real(Path::new("."))?, real(&self.output)?);
        Ok(back.unwrap_or_default().join(&self.source))
    }
}

fn ready_names() -> String {
    list(sessc_protocols::ALL.iter().map(|ready| ready.name), "or")
}
