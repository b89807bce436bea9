//! A module for each command, with its arguments.

mod broker;
mod check;
mod compile;
mod completions;
mod diff;
mod doc;
mod explain;
mod fmt;
mod init;
mod lsp;
mod project;
mod replay;
mod run;
mod verify;

use clap::Subcommand;
use sessc_compiler::Compiler;

use crate::Failure;

#[derive(Subcommand)]
pub enum Command {
    /// Copy a ready protocol, or start one from a .proto or OpenAPI file
    Init(init::Init),
    /// Check that protocols can be implemented, and that their guards and wires fit
    Check(check::Check),
    /// Show what one role may send and receive
    Project(project::Project),
    /// Generate a proxy, or the IR, for each role
    Compile(compile::Compile),
    /// Run a role's proxy, with nothing to build
    Run(Box<run::Run>),
    /// Run a broker, through which proxies find each other
    Broker(broker::Broker),
    /// Print the records that an enforcing proxy would for a trace
    Replay(replay::Replay),
    /// Check that hand-written roles work together
    Verify(verify::Verify),
    /// Find the roles that a change to a protocol can break, and an order to roll it out in
    Diff(diff::Diff),
    /// Lay protocol files out in the standard way
    Fmt(fmt::Fmt),
    /// Serve an editor, by the Language Server Protocol on standard input and output
    Lsp(lsp::Lsp),
    /// Write one HTML page that shows a protocol
    Doc(doc::Doc),
    /// Say what a diagnostic's code means
    Explain(explain::Explain),
    /// Print a script that completes these commands in a shell
    Completions(completions::Completions),
}

impl Command {
    /// Gives the exit code.
    pub fn run(self, compiler: Compiler) -> u8 {
        match self {
            Command::Init(command) => exit_code(command.run(compiler)),
            Command::Check(command) => command.run(compiler),
            Command::Project(command) => exit_code(command.run(compiler)),
            Command::Compile(command) => exit_code(command.run(compiler)),
            Command::Run(command) => exit_code(command.run(compiler)),
            Command::Broker(command) => exit_code(command.run()),
            Command::Replay(command) => exit_code(command.run(compiler)),
            Command::Verify(command) => exit_code(command.run(compiler)),
            Command::Diff(command) => exit_code(command.run(compiler)),
            Command::Fmt(command) => command.run(&compiler),
            Command::Lsp(command) => exit_code(command.run(compiler)),
            Command::Doc(command) => exit_code(command.run(compiler)),
            Command::Explain(command) => exit_code(command.run(&compiler)),
            Command::Completions(command) => exit_code(command.run()),
        }
    }
}

fn exit_code(outcome: Result<(), Failure>) -> u8 {
    outcome.map_or_else(Failure::report, |()| 0)
}

/// Goes through every outcome, so that one bad file hides no other.
fn worst_exit_code(outcomes: impl Iterator<Item = Result<(), Failure>>) -> u8 {
    outcomes.map(exit_code).max().unwrap_or(0)
}
