use clap::Args;
use sessc_compiler::Compiler;
use sessc_compiler::diagnostic::Code;

use crate::{Failure, console};

#[derive(Args)]
pub struct Explain {
    /// As E0001; with none, lists them all
    code: Option<String>,
}

impl Explain {
    pub fn run(self, compiler: &Compiler) -> Result<(), Failure> {
        let heading = |code: &Code| format!("{}: {}\n", code.id, code.title);
        let Some(id) = self.code else {
            return console::print(
                &compiler
                    .codes()
                    .into_iter()
                    .map(heading)
                    .collect::<String>(),
            );
        };
        match compiler.explain(&id) {
            Some(code) => console::print(&format!("{}\n{}", heading(code), code.explanation)),
            None => Err(Failure::Usage(format!(
                "there is no code {id}; `sessc explain` lists them"
            ))),
        }
    }
}
