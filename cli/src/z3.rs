//! z3 as a separate process, where it is on `PATH`.

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use sessc_compiler::solver::Solver;

pub struct Z3;

impl Solver for Z3 {
    fn run(&self, script: &str) -> Option<String> {
        // The limit on resources gives the same answer on any machine. That on time is a backstop.
        let mut z3 = Command::new("z3")
            .args(["-in", "-T:2", "rlimit=500000"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let written = z3.stdin.take()?.write_all(script.as_bytes());
        let output = z3.wait_with_output().ok()?;
        written.ok().and(String::from_utf8(output.stdout).ok())
    }
}

/// For an editor, where most edits leave every question as it was.
#[derive(Default)]
pub struct Remembering(Mutex<HashMap<blake3::Hash, String>>);

impl Solver for Remembering {
    fn run(&self, script: &str) -> Option<String> {
        const MOST_ANSWERS: usize = 10_000;
        let key = blake3::hash(script.as_bytes());
        let known = self.0.lock().ok()?.get(&key).cloned();
        let answer = known.or_else(|| Z3.run(script))?;
        let mut answers = self.0.lock().ok()?;
        if answers.len() >= MOST_ANSWERS {
            answers.clear();
        }
        answers.insert(key, answer.clone());
        Some(answer)
    }
}
