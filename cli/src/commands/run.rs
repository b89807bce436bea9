use clap::Args;
use sessc_compiler::Compiler;
use sessc_proxy_runtime::{Options, serve};

use crate::Failure;
use crate::input::RoleSource;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    source: RoleSource,

    #[command(flatten, next_help_heading = "Proxy options")]
    options: Options,
}

impl Run {
    pub fn run(self, compiler: Compiler) -> Result<(), Failure> {
        Ok(serve(self.source.load(compiler)?, self.options)?)
    }
}
