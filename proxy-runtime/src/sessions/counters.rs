//! What an engine has seen since it started.

use sessc_ir::monitor::ViolationKind;
use sessc_ir::session::Verdict;

use crate::records::{Record, RecordEvent};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Messages that were judged and went on.
    pub passed: u64,
    /// Messages that went on without being judged.
    pub unchecked: u64,
    /// Messages that were refused, for a violation or at a limit.
    pub refused: u64,
    /// Messages that had to wait for their turn.
    pub held: u64,
    pub order_violations: u64,
    pub refinement_violations: u64,
    pub timing_violations: u64,
    pub payload_violations: u64,
    /// Refusals at a limit, by the limit's name.
    pub limits: std::collections::BTreeMap<&'static str, u64>,
    /// Messages and streams whose sender may not play their role, or not in their session.
    pub denied: u64,
    pub incomplete: u64,
    pub store_errors: u64,
    pub reloads: u64,
    pub failed_reloads: u64,
    pub lost_records: u64,
    /// Sessions in memory now, ended ones included.
    pub sessions: u64,
    /// Those of them that cannot make room for a new one.
    pub open_sessions: u64,
    /// Those of them that run under another edition than the current one.
    pub older_sessions: u64,
}

impl Counters {
    pub fn violations(&self) -> u64 {
        self.order_violations
            + self.refinement_violations
            + self.timing_violations
            + self.payload_violations
    }

    pub(crate) fn count_verdict(&mut self, verdict: &Verdict) {
        *match verdict {
            Verdict::Pass => &mut self.passed,
            Verdict::Unchecked => &mut self.unchecked,
            Verdict::Held => &mut self.held,
            Verdict::Refused(_) | Verdict::OverLimit(_) | Verdict::Denied(_) => &mut self.refused,
        } += 1;
    }

    pub(crate) fn count_record(&mut self, record: &Record) {
        *match (record.event, record.kind, record.limit) {
            (_, Some(ViolationKind::Order), _) => &mut self.order_violations,
            (_, Some(ViolationKind::Refinement), _) => &mut self.refinement_violations,
            (_, Some(ViolationKind::Timing), _) => &mut self.timing_violations,
            (_, Some(ViolationKind::Payload), _) => &mut self.payload_violations,
            (_, _, Some(limit)) => self.limits.entry(limit).or_default(),
            (RecordEvent::Denied, ..) => &mut self.denied,
            (RecordEvent::Incomplete, ..) => &mut self.incomplete,
            _ => return,
        } += 1;
    }
}
