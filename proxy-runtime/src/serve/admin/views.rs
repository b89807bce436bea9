//! The JSON that the live page draws. `page/types.d.ts` describes it from the other side.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};
use sessc_ir::monitor::{Edge, MessageId, Monitor, State, ViolationKind};

use super::Subject;
use crate::records::Record;
use crate::sessions::history::{Fate, History, Incident, SessionId, Step};
use crate::sessions::{Edition, Mode};
use crate::trace::seconds;

/// Changes whenever the page must ask for the machine again.
fn edition_name(subject: &Subject, edition: &Edition) -> String {
    format!("{:x}-{}", edition.id.0, subject.engine.revision())
}

pub fn machine(subject: &Subject) -> Option<Json> {
    let edition = subject.engine.history(|it| it.counts.edition.clone())?;
    let monitor = &edition.ir.monitor;
    let state = |state: &State| {
        let edges = state.edges.iter().filter_map(|it| edge(monitor, it));
        json!({
            "final": state.is_final,
            "starts": state.starts,
            "forks": state.forks,
            "expiry": state.expiry.as_ref().map(|bound| &bound.clause.text),
            "edges": edges.collect::<Json>(),
        })
    };
    let mut messages = (0..monitor.messages.len() as u32).map(MessageId);
    let observes = messages.any(|message| edition.mode(message) == Mode::Observe);
    Some(json!({
        "edition": edition_name(subject, &edition),
        "protocol": edition.ir.protocol,
        "role": monitor.role_name(monitor.role),
        "mode": match (edition.enforces(), observes) {
            (true, false) => "enforce",
            (true, true) => "enforce some labels",
            (false, _) => "observe",
        },
        "initial": monitor.initial,
        "anytime": monitor.anytime,
        "states": monitor.states.iter().map(state).collect::<Json>(),
    }))
}

fn edge(monitor: &Monitor, edge: &Edge) -> Option<Json> {
    let message = monitor.message(edge.message)?;
    let sends = message.from == monitor.role;
    let mut checks: Vec<_> = edge.clauses().collect();
    checks.dedup();
    Some(json!({
        "to": edge.to,
        "label": message.label,
        "peer": monitor.role_name(if sends { message.to } else { message.from }),
        "sends": sends,
        "checks": checks,
    }))
}

pub fn now(subject: &Subject) -> Option<Json> {
    let seen = subject.engine.counters();
    let (counts, incidents, sessions) =
        (subject.engine).history(|it| (it.counts.clone(), it.incidents.clone(), it.sessions()))?;
    let violations = (incidents.iter().rev())
        .map(|incident| json!({ "number": incident.number, "record": incident.record }));
    let sessions = sessions.iter().map(
        |it| json!({ "id": format!("{:x}", it.id), "name": it.name, "latest": Row::of(&it.latest) }),
    );
    Some(json!({
        "edition": edition_name(subject, &counts.edition),
        "draining": *subject.draining.borrow(),
        "totals": [
            ("passed", seen.passed),
            ("unchecked", seen.unchecked),
            ("refused", seen.refused),
            ("violations", seen.violations()),
            ("open sessions", seen.open_sessions),
        ],
        "edges": counts.edges,
        "violations": violations.collect::<Json>(),
        "sessions": sessions.collect::<Json>(),
    }))
}

/// `query` is `violation=NUMBER`, `id=ID` or `key=KEY`.
pub fn session(subject: &Subject, query: &str) -> Option<Json> {
    let (by, value) = query.split_once('=')?;
    let value = percent_decode_str(value).decode_utf8().ok()?;
    let story = subject.engine.history(|history| match by {
        "violation" => Story::of_violation(history, value.parse().ok()?),
        "id" => Story::of_session(history, SessionId::from_str_radix(&value, 16).ok()?),
        "key" => Story::of_session(history, history.id(value.into())),
        _ => None,
    })??;
    let monitor = &subject.ir.monitor;
    Some(json!({
        "name": story.name,
        "own": monitor.role_name(monitor.role),
        "is_cut": story.is_cut(),
        "rows": story.rows(),
    }))
}

/// What is remembered of one session.
struct Story {
    name: Option<String>,
    steps: Vec<Step>,
    incidents: Vec<Arc<Incident>>,
}

#[derive(serde::Serialize)]
struct Row<'a> {
    at: f64,
    from: &'a str,
    to: &'a str,
    label: &'a str,
    fate: Option<Fate>,
    waited: bool,
    fault: Option<ViolationKind>,
    violation: Option<&'a Record>,
}

impl Story {
    fn of_session(history: &History, session: SessionId) -> Option<Story> {
        let incidents = history.incidents.iter();
        let incidents = incidents.filter(|it| it.session == Some(session));
        let incidents: Vec<_> = incidents.cloned().collect();
        let steps = history.steps(session);
        match incidents.last() {
            Some(latest) if steps.is_empty() => Story::of_violation(history, latest.number),
            _ => Some(Story {
                name: Some(history.name(session)?),
                steps,
                incidents,
            }),
        }
    }

    /// With what came afterwards, for as long as the ring has all that came before.
    fn of_violation(history: &History, number: u64) -> Option<Story> {
        let incident = history.incidents.iter().find(|it| it.number == number)?;
        let live = incident
            .session
            .map_or_else(Vec::new, |it| history.steps(it));
        let began = |steps: &[Step]| steps.first().map(|step| (step.call, step.message));
        let is_live = match incident.steps.is_empty() {
            true => live.first().is_some_and(|first| first.opens),
            false => began(&live) == began(&incident.steps),
        };
        let belongs = |other: &&Arc<Incident>| match incident.session {
            None => other.number == number,
            session => other.session == session && (is_live || other.number <= number),
        };
        Some(Story {
            name: incident.record.session.as_deref().map(Into::into),
            steps: if is_live {
                live
            } else {
                incident.steps.clone()
            },
            incidents: history.incidents.iter().filter(belongs).cloned().collect(),
        })
    }

    fn is_cut(&self) -> bool {
        self.steps.first().is_some_and(|first| !first.opens)
    }

    fn reaches_back_to(&self, record: &Record) -> bool {
        let first = self.steps.first();
        first.is_none_or(|first| first.opens || seconds(first.at) <= record.at)
    }

    fn rows(&self) -> Vec<Row<'_>> {
        let mut rows: Vec<_> = self.steps.iter().map(Row::of).collect();
        let mut others = Vec::new();
        for Incident { record, .. } in self.incidents.iter().map(Arc::as_ref) {
            let steps = self.steps.iter().zip(&mut rows);
            let mut at_fault = steps.filter(|(step, row)| {
                step.call == record.call && Some(row.label) == record.label.as_deref()
            });
            match at_fault.next_back() {
                Some((_, row)) => row.violation = Some(record),
                None if self.reaches_back_to(record) => others.push(Row::of_record(record)),
                None => {}
            }
        }
        rows.extend(others);
        rows.sort_by(|a, b| a.at.total_cmp(&b.at));
        rows
    }
}

impl Row<'_> {
    fn of(step: &Step) -> Row<'_> {
        let monitor = &step.edition.ir.monitor;
        let message = monitor.message(step.message);
        Row {
            at: seconds(step.at),
            from: message.map_or("", |it| monitor.role_name(it.from)),
            to: message.map_or("", |it| monitor.role_name(it.to)),
            label: monitor.label(step.message),
            fate: Some(step.fate),
            waited: step.waited,
            fault: step.fault,
            violation: None,
        }
    }

    /// For a message that never came, or that the monitor did not judge in a session.
    fn of_record(record: &Record) -> Row<'_> {
        let is_silence = record.kind == Some(ViolationKind::Timing) && record.call.is_none();
        Row {
            at: record.at,
            from: record.blame.as_deref().unwrap_or_default(),
            to: record.receiver.as_deref().unwrap_or_default(),
            label: record.label.as_deref().unwrap_or_default(),
            fate: is_silence.then_some(Fate::Missing),
            waited: false,
            fault: record.kind,
            violation: Some(record),
        }
    }
}
