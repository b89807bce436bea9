//! The `sessc` command, as a library: [`main`] with a [`Compiler`] that has more plugins is a
//! `sessc` of your own.

pub mod adapters;
mod cargo;
mod commands;
mod console;
mod failure;
mod input;
mod lsp;
pub mod output;
mod promela;
mod z3;

use std::process::ExitCode;

use clap::Parser;
pub use failure::Failure;
pub use input::FileSystem;
pub use sessc_compiler::Compiler;

use crate::commands::Command;

/// Checks the conversation between programs: the order of their messages, their deadlines, and the
/// values that one message carries over from another.
#[derive(Parser)]
#[command(name = "sessc", version)]
#[command(after_help = "Exit codes: 0 fine, 1 the protocol or trace is at fault, 2 wrong usage.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// Runs the command that the process's arguments name.
pub fn main(compiler: Compiler) -> ExitCode {
    let compiler = compiler.with_solver(z3::Z3);
    ExitCode::from(Arguments::parse().command.run(compiler))
}
