use std::path::PathBuf;

use clap::Args;
use sessc_compiler::Compiler;

use crate::{Failure, lsp, z3};

#[derive(Args)]
pub struct Lsp {
    /// Look for imported modules and .proto files here too
    #[arg(short = 'I', long = "import-path", value_name = "DIR")]
    import_paths: Vec<PathBuf>,

    /// Many clients pass this. There is no other way to talk to the server
    #[arg(long, hide = true)]
    stdio: bool,
}

impl Lsp {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        let folders = Vec::from_iter(self.import_paths.iter().map(|it| lsp::real_path(it)));
        let compiler = folders.iter().fold(compiler, Compiler::with_import_path);
        lsp::serve(&compiler.with_solver(z3::Remembering::default()), folders)
    }
}
