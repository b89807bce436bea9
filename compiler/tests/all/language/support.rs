use std::path::Path;

use sessc_compiler::diagnostic::{Colour, render};
use sessc_compiler::source::MemoryLoader;
use sessc_compiler::{Checked, Compiler, views};
use sessc_ir::Time;
use sessc_ir::monitor::{MessageId, Monitor};
use sessc_ir::session::{Arrival, CallId, Event, Session, Verdict};
use sessc_ir::value::Value;

pub fn check_with(source: impl Into<Vec<u8>>, others: MemoryLoader) -> Checked {
    let files = others.with("test.scr", source);
    Compiler::new()
        .check(Path::new("test.scr"), None, &files)
        .unwrap()
}

pub fn check(source: &str) -> Checked {
    check_with(source, MemoryLoader::default())
}

/// A file whose one protocol has the roles A, B and C, and may use every plugin.
pub fn protocol(body: &str) -> String {
    format!(
        "use concurrency, refinements, timing;\nglobal protocol P(role A, role B, role C) {{\n{body}\n}}\n"
    )
}

pub fn rendered(checked: &Checked) -> String {
    let each = checked
        .diagnostics
        .iter()
        .map(|found| render(found, &checked.sources, Colour::Plain));
    each.collect::<Vec<_>>().join("\n\n")
}

pub fn errors(checked: &Checked) -> Vec<&'static str> {
    checked
        .diagnostics
        .iter()
        .filter(|found| found.is_error())
        .map(|found| found.code.id)
        .collect()
}

#[track_caller]
pub fn accepted(source: &str) -> Checked {
    let checked = check(source);
    assert!(!checked.has_errors(), "{source}\n{}", rendered(&checked));
    checked
}

#[track_caller]
pub fn local_of(checked: &Checked, role: &str) -> String {
    assert!(!checked.has_errors(), "{}", rendered(checked));
    let protocol = checked.protocol().unwrap();
    views::local(protocol, protocol.role(role).unwrap(), &checked.sources)
}

/// The body of a role's local protocol, on one line.
#[track_caller]
pub fn body_of(checked: &Checked, role: &str) -> String {
    let text = local_of(checked, role);
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    lines[1..lines.len() - 1].join(" ")
}

#[track_caller]
pub fn monitor(source: &str, role: &str) -> Monitor {
    let checked = accepted(source);
    let protocol = checked.protocol().unwrap();
    let ir = checked.ir(protocol, protocol.role(role).unwrap()).unwrap();
    ir.validate().unwrap();
    ir.monitor
}

/// Plays steps such as `put:7@2`: a label, its whole-number fields, and the time in seconds. Gives
/// each one's fate: `ok`, `held`, or the kind of violation, with a `+` for each that it released.
pub fn play(monitor: &Monitor, steps: &str) -> String {
    let mut session = Session::start(monitor, Time(0));
    let mut now = Time(0);
    let fates = steps.split(' ').zip(0..).map(|(step, call)| {
        let (message, seconds) = step.split_once('@').unwrap_or((step, ""));
        now = seconds
            .parse::<i64>()
            .map_or(now, |seconds| Time(seconds * 1_000_000_000));
        let mut parts = message.split(':');
        let label = parts.next().unwrap();
        let message = monitor
            .messages
            .iter()
            .position(|message| message.label == label)
            .unwrap();
        let arrival = Arrival {
            message: MessageId(message as u32),
            payload: parts
                .map(|value| Value::Int(value.parse().unwrap()))
                .collect(),
            call: Some(CallId(call)),
            ordered: true,
            ..Arrival::default()
        };
        let outcome = session.step(monitor, Event::Message(arrival), now);
        let fate = match outcome.verdict {
            Verdict::Pass => "ok".to_owned(),
            Verdict::Refused(violation) => format!("{:?}", violation.kind).to_lowercase(),
            other => format!("{other:?}").to_lowercase(),
        };
        let released = outcome
            .released
            .iter()
            .filter(|(_, verdict)| *verdict == Verdict::Pass);
        fate + &"+".repeat(released.count())
    });
    fates.collect::<Vec<_>>().join(" ")
}
