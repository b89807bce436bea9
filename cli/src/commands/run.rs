use clap::Args;
use sessc_compiler::Compiler;
use sessc_proxy_runtime::{Options, serve_reloading};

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
        let Run { source, options } = self;
        let compiler = source.configure(compiler);
        let ir = source.load(&compiler)?;
        Ok(serve_reloading(ir, options, move || {
            match source.load(&compiler) {
                Ok(ir) => Ok(Some(ir)),
                Err(Failure::Verdict) => Err("the protocol has errors".into()),
                Err(Failure::Usage(cause)) => Err(cause),
            }
        })?)
    }
}
