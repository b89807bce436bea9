//! What a replay found, for somebody who is about to enforce the protocol.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use sessc_ir::monitor::{Monitor, StateId, ViolationKind};
use sessc_ir::session::EdgeId;

use crate::records::{Record, RecordEvent};

/// The line of a clause, and the reason for a violation of it.
type Clause = (String, String);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Messages in which the role took part.
    pub messages: u64,
    pub violations: u64,
    pub unchecked: u64,
    pub incomplete: u64,
    /// Messages that would have been refused at a limit.
    pub over_limit: u64,
    pub by_clause: BTreeMap<Clause, u64>,
    /// Violations in sessions that had broken another clause. A refused message leaves its session
    /// behind the trace, so these may be mere consequences.
    pub later_by_clause: BTreeMap<Clause, u64>,
    /// The first clause that each session broke.
    first_broken: HashMap<Arc<str>, Clause>,
    /// The first line whose `at` is before that of an earlier one.
    pub first_backwards: Option<u64>,
    /// The line and the label of each message of the role that never passed.
    pub never_taken: Vec<(String, String)>,
}

impl Summary {
    /// Whether an enforcing proxy would have refused or reported anything.
    pub fn is_at_fault(&self) -> bool {
        self.violations + self.over_limit > 0
    }

    pub(super) fn count(&mut self, record: &Record) {
        match record.event {
            RecordEvent::Unchecked => self.unchecked += 1,
            RecordEvent::Incomplete => self.incomplete += 1,
            RecordEvent::Limit => self.over_limit += 1,
            RecordEvent::Aborted | RecordEvent::Denied => {}
            RecordEvent::Violation => {
                self.violations += 1;
                // These reasons vary with the state or the value, and the clause does not.
                let varies = matches!(
                    record.kind,
                    Some(ViolationKind::Order | ViolationKind::Payload)
                );
                let cut = record.reason.split_once(": ").filter(|_| varies);
                let reason = cut.map_or(record.reason.as_str(), |(head, _)| head);
                let clause = (record.source.clone().unwrap_or_default(), reason.into());
                let is_first = record.session.clone().is_none_or(|session| {
                    *(self.first_broken.entry(session)).or_insert_with(|| clause.clone()) == clause
                });
                let counts = match is_first {
                    true => &mut self.by_clause,
                    false => &mut self.later_by_clause,
                };
                *counts.entry(clause).or_default() += 1;
            }
        }
    }

    /// One line of a protocol can be several edges. It counts as taken if any of them was.
    pub(super) fn note_coverage(&mut self, monitor: &Monitor, taken: &BTreeSet<EdgeId>) {
        let edges = || {
            (0..).zip(&monitor.states).flat_map(|(state, contents)| {
                let state = StateId(state);
                let edges = (0..).zip(&contents.edges);
                edges.map(move |(index, edge)| (EdgeId { state, index }, edge))
            })
        };
        let covered = edges().filter(|(id, _)| taken.contains(id));
        let mut seen: BTreeSet<_> = covered.map(|(_, e)| (&e.source, e.message)).collect();
        let missed = edges().filter(|(_, edge)| seen.insert((&edge.source, edge.message)));
        let missed = missed.map(|(_, e)| (e.source.clone(), monitor.label(e.message).into()));
        self.never_taken = missed.collect();
        (self.never_taken).sort_by(|(a, _), (b, _)| by_line(a).cmp(&by_line(b)));
    }
}

fn by_line(source: &str) -> (&str, u64) {
    let (file, line) = source.rsplit_once(':').unwrap_or((source, ""));
    (file, line.parse().unwrap_or(0))
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count: u64| if count == 1 { "" } else { "s" };
        let (messages, violations) = (self.messages, self.violations);
        write!(f, "{messages} message{}, ", plural(messages))?;
        write!(f, "{violations} violation{}", plural(violations))?;
        let others = [
            (self.over_limit, "over a limit"),
            (self.unchecked, "unchecked"),
            (self.incomplete, "incomplete"),
        ];
        for (count, name) in others.into_iter().filter(|(count, _)| *count > 0) {
            write!(f, ", {count} {name}")?;
        }
        if let Some(line) = self.first_backwards {
            write!(
                f,
                "\nwarning: `at` goes back at line {line}, and time cannot: sort the trace"
            )?;
        }
        for (heading, counts) in [
            ("violations by clause", &self.by_clause),
            (
                "later in those sessions, and perhaps only a consequence",
                &self.later_by_clause,
            ),
        ] {
            if !counts.is_empty() {
                write!(f, "\n{heading}:")?;
            }
            let mut clauses: Vec<_> = counts.iter().collect();
            clauses.sort_by_key(|((source, _), _)| by_line(source));
            for ((source, reason), count) in clauses {
                write!(f, "\n{count:>7}  {source}  {reason}")?;
            }
        }
        if !self.never_taken.is_empty() {
            write!(f, "\nnever taken:")?;
        }
        for (source, label) in &self.never_taken {
            write!(f, "\n         {source}  `{label}`")?;
        }
        Ok(())
    }
}
