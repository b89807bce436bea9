//! A `sessc` that also has the `rate_limit` plugin.

mod plugin;

fn main() -> std::process::ExitCode {
    sessc::main(sessc::Compiler::new().with_plugin(plugin::RateLimit))
}
