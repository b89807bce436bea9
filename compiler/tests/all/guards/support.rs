//! Compiles a few lines of a protocol, and plays messages to its monitors.

use std::collections::BTreeSet;
use std::path::Path;

use sessc_compiler::diagnostic::{Colour, Diagnostic, render};
use sessc_compiler::expr::{self, Environment, Resolved, Typed};
use sessc_compiler::source::{FileId, MemoryLoader};
use sessc_compiler::syntax::toolkit::{Context, at_end};
use sessc_compiler::syntax::tree::Name;
use sessc_compiler::{Checked, Compiler, nom};
use sessc_ir::expr::{Expr, Scope};
use sessc_ir::json::{self, Origin};
use sessc_ir::monitor::{MessageId, Monitor, SlotId};
use sessc_ir::session::{Arrival, Event, Finding, Session, Verdict};
use sessc_ir::types::{Field, RecordType, Type};
use sessc_ir::value::Value;
use sessc_ir::{Ir, Time};

/// A seeded source of choices.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(seed)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = (self.0.wrapping_mul(6364136223846793005)).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    pub fn pick<'a, T>(&mut self, options: &'a [T]) -> &'a T {
        &options[self.below(options.len())]
    }
}

/// Named values for an expression that stands alone.
#[derive(Clone, Debug, Default)]
pub struct Inputs(pub Vec<(&'static str, Type, Value)>);

impl Inputs {
    pub fn with(mut self, name: &'static str, ty: Type, value: Value) -> Inputs {
        self.0.push((name, ty, value));
        self
    }

    pub fn check(&self, text: &str, wanted: Option<&Type>) -> Result<Typed, Diagnostic> {
        let context = Context::new(FileId(0), text);
        match expr::expression(context.input()) {
            Ok((rest, parsed)) if at_end(rest) => expr::check(&parsed, wanted, &mut &*self),
            Err(nom::Err::Error(error) | nom::Err::Failure(error)) => {
                Err(error.into_diagnostic(&context))
            }
            _ => panic!("{text} goes on after its expression"),
        }
    }
}

impl Environment for &Inputs {
    fn resolve(&mut self, path: &[Name], _: Option<&Type>) -> Result<Option<Resolved>, Diagnostic> {
        let found = (0..)
            .zip(&self.0)
            .find(|(_, (name, ..))| *name == path[0].text);
        Ok(found.map(|(index, (_, ty, _))| {
            let (expr, ty, secret) = (Expr::Input(index), ty.clone(), false);
            Resolved {
                steps: 1,
                value: Typed { expr, ty, secret },
            }
        }))
    }

    fn names(&self) -> Vec<String> {
        self.0.iter().map(|(name, ..)| name.to_string()).collect()
    }

    fn record(&self, name: &Name) -> Option<RecordType> {
        let field = |(name, ty): (&str, Type)| Field {
            name: name.into(),
            ty,
            secret: false,
        };
        let fields = [("n", Type::Int), ("etag", Type::String)].map(field).into();
        Some(RecordType {
            name: name.text.clone(),
            fields,
        })
    }
}

impl Scope for Inputs {
    fn input(&self, index: u32) -> Option<&Value> {
        self.0.get(index as usize).map(|(.., value)| value)
    }

    fn slot(&self, _: SlotId) -> Option<&Value> {
        None
    }

    fn now(&self) -> Time {
        Time::default()
    }
}

/// A whole file as it stands, or else the body of a protocol between A, B and perhaps C.
pub fn file(text: &str) -> String {
    if text.contains("global protocol") {
        return text.to_owned();
    }
    let third = if text.contains(" C") { ", role C" } else { "" };
    let overlaps = text.contains("many {") || text.contains("par {");
    let more = if overlaps { ", concurrency" } else { "" };
    let (head, body) = (
        format!("global protocol P(role A, role B{third})"),
        text.trim(),
    );
    format!("use refinements, timing{more};\n{head} {{\n  {body}\n}}\n")
}

pub fn check_with(compiler: Compiler, text: &str) -> Checked {
    let loader = MemoryLoader::default().with("p.scr", file(text));
    compiler.check(Path::new("p.scr"), None, &loader).unwrap()
}

pub fn check(text: &str) -> Checked {
    check_with(Compiler::new(), text)
}

pub fn shown(checked: &Checked) -> String {
    let each = checked
        .diagnostics
        .iter()
        .map(|found| render(found, &checked.sources, Colour::Plain));
    Vec::from_iter(each).join("\n")
}

/// The codes of all errors, and of the other diagnostics of these two plugins.
pub fn codes_of(checked: &Checked) -> Vec<&'static str> {
    let wanted =
        |found: &&Diagnostic| found.is_error() || matches!(&found.code.id[1..3], "05" | "06");
    checked
        .diagnostics
        .iter()
        .filter(wanted)
        .map(|found| found.code.id)
        .collect()
}

#[track_caller]
pub fn assert_codes(text: &str, wanted: &[&str]) {
    let checked = check(text);
    assert_eq!(
        codes_of(&checked),
        wanted,
        "{}\n{}",
        file(text),
        shown(&checked)
    );
}

/// Each role's monitor, as it is loaded from the IR's JSON.
pub struct Monitors(pub Vec<Monitor>);

impl Monitors {
    #[track_caller]
    pub fn of(text: &str) -> Monitors {
        Monitors::from(&check(text))
    }

    #[track_caller]
    pub fn from(checked: &Checked) -> Monitors {
        assert!(!checked.has_errors(), "{}", shown(checked));
        let protocol = checked.protocol().unwrap();
        let each = protocol.roles().map(|(role, _)| {
            let text = checked.ir(protocol, role).unwrap().to_json().unwrap();
            Ir::from_json(&text).unwrap().monitor
        });
        Monitors(each.collect())
    }

    /// The roles that check the clause with this text.
    pub fn checkers(&self, text: &str) -> String {
        let checks = |monitor: &&Monitor| {
            monitor
                .states
                .iter()
                .flat_map(|state| &state.edges)
                .any(|edge| {
                    edge.guards.iter().any(|guard| guard.clause.text == text)
                        || edge.bounds.iter().any(|bound| bound.clause.text == text)
                })
        };
        let roles = self
            .0
            .iter()
            .filter(checks)
            .map(|monitor| monitor.role_name(monitor.role));
        Vec::from_iter(roles).join(" ")
    }

    /// Plays lines such as `0.5 label {"x": 1}`, each to the monitors of its two ends. `label>C` is
    /// only the copy for C. Returns what they object to, as `B:label`.
    pub fn play<S: AsRef<str>>(&self, lines: &[S]) -> Vec<String> {
        let mut objections = BTreeSet::new();
        for monitor in &self.0 {
            let mut session: Option<Session> = None;
            for (number, line) in lines.iter().enumerate() {
                let mut words = line.as_ref().splitn(3, ' ');
                let now =
                    Time((words.next().unwrap().parse::<f64>().unwrap() * 1e9).round() as i64);
                let label = words.next().unwrap_or("");
                let (label, to) = label.split_once('>').unwrap_or((label, ""));
                let payload = serde_json::from_str(words.next().unwrap_or("{}")).unwrap();
                let mut events = Vec::new();
                for (id, message) in (0..)
                    .zip(&monitor.messages)
                    .filter(|(_, m)| m.label == label && monitor.role_name(m.to).starts_with(to))
                {
                    session.get_or_insert_with(|| Session::start(monitor, now));
                    events.push(Event::Message(Arrival {
                        message: MessageId(id),
                        payload: json::read_fields(&payload, &message.fields, Origin::Trace)
                            .unwrap(),
                        ordered: true,
                        ..Arrival::default()
                    }));
                }
                let Some(session) = &mut session else {
                    continue;
                };
                for event in events.into_iter().chain([Event::Tick]) {
                    let outcome = session.step(monitor, event, now);
                    let over = matches!(outcome.verdict, Verdict::OverLimit(_)).then_some("limit");
                    let found = outcome.findings.iter().filter_map(|finding| match finding {
                        Finding::Violation(violation) => Some(monitor.label(violation.message)),
                        _ => None,
                    });
                    let role = monitor.role_name(monitor.role);
                    objections.extend(
                        found
                            .chain(over)
                            .map(|what| (number, format!("{role}:{what}"))),
                    );
                }
            }
        }
        objections
            .into_iter()
            .map(|(_, objection)| objection)
            .collect()
    }
}

pub const NONE: [&str; 0] = [];
