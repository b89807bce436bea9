//! What the admin port shows of recent traffic. It holds no payload, and its size is fixed.

mod counts;
mod ring;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use serde::Serialize;
use sessc_ir::session::{Failure, Verdict};

use super::table::{Effects, Gist, News};
use super::{Edition, Key};
use crate::records::{Record, RecordEvent};
pub use counts::Counts;
use ring::Ring;
pub use ring::{SessionId, Step};

const VIOLATIONS: usize = 100;
const LISTED_SESSIONS: usize = 30;
/// The most messages that are shown of one session.
const STEPS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Passed,
    Unchecked,
    Held,
    Refused,
    OverLimit,
    /// Its call failed, and had no effect.
    Undone,
    /// Its call failed, and may have had its effect.
    InDoubt,
    /// Its deadline passed before it came.
    Missing,
}

/// A violation, with what led to it: in heavy traffic the ring forgets that within a second.
pub struct Incident {
    /// Counts from 1.
    pub number: u64,
    pub record: Record,
    pub session: Option<SessionId>,
    /// Oldest first.
    pub steps: Vec<Step>,
}

pub struct Listed {
    pub id: SessionId,
    pub name: String,
    pub latest: Step,
}

pub struct History {
    pub counts: Counts,
    /// Oldest first.
    pub incidents: VecDeque<Arc<Incident>>,
    ring: Ring,
}

impl Fate {
    pub fn of(verdict: &Verdict) -> Fate {
        match verdict {
            Verdict::Pass => Fate::Passed,
            Verdict::Unchecked => Fate::Unchecked,
            Verdict::Held => Fate::Held,
            Verdict::Refused(_) | Verdict::Denied(_) => Fate::Refused,
            Verdict::OverLimit(_) => Fate::OverLimit,
        }
    }
}

impl History {
    pub fn new(edition: Arc<Edition>) -> History {
        History {
            counts: Counts::new(edition),
            incidents: VecDeque::new(),
            ring: Ring::new(),
        }
    }

    /// Takes the news out of `effects`, and reads its records.
    pub(super) fn note(&mut self, current: &Arc<Edition>, effects: &mut Effects) {
        self.counts.follow(current);
        effects.news.drain(..).for_each(|news| self.hear(news));
        for record in &effects.records {
            if record.event == RecordEvent::Violation {
                self.note_violation(record);
            }
        }
    }

    pub fn id(&self, name: Arc<str>) -> SessionId {
        self.ring.id(&Key::Named(name))
    }

    pub fn name(&self, session: SessionId) -> Option<String> {
        self.ring.of(session).next()?.name()
    }

    /// The session's latest messages, oldest first.
    pub fn steps(&self, session: SessionId) -> Vec<Step> {
        let entries = self.ring.of(session).take(STEPS);
        let mut steps: Vec<_> = entries.map(|entry| entry.step.clone()).collect();
        steps.reverse();
        steps
    }

    /// The sessions that were active last, newest first.
    pub fn sessions(&self) -> Vec<Listed> {
        let mut seen = HashSet::new();
        let latest = (self.ring.newest_first()).filter(|entry| seen.insert(entry.session));
        let listed = latest.filter_map(|entry| {
            Some(Listed {
                id: entry.session,
                name: entry.name()?,
                latest: entry.step.clone(),
            })
        });
        listed.take(LISTED_SESSIONS).collect()
    }

    fn hear(&mut self, news: News) {
        let key = &news.key;
        self.counts.count_edges(&news.edition, &news.taken);
        match news.gist {
            Gist::Message {
                message,
                call,
                opens,
            } => {
                let step = Step {
                    at: news.at,
                    edition: news.edition,
                    message,
                    call,
                    opens,
                    fate: news.verdict,
                    waited: news.verdict == Fate::Held,
                    fault: None,
                };
                self.counts.count_verdict(&step);
                self.ring.push(key, step);
            }
            Gist::Failed(call, failure) => {
                if let Some(step) = self.ring.step_of(key, call) {
                    step.fate = match (step.fate, failure) {
                        (Fate::Passed, Failure::Indefinite) => Fate::InDoubt,
                        (Fate::Passed | Fate::Held, _) => Fate::Undone,
                        (fate, _) => fate,
                    };
                }
            }
            Gist::Renamed(former) => {
                for step in self.steps(self.ring.id(&former)) {
                    self.ring.push(key, step);
                }
            }
            Gist::Other => {}
        }
        for (call, fate) in news.released {
            if let Some(step) = self.ring.step_of(key, call) {
                step.fate = fate;
                self.counts.count_verdict(step);
            }
        }
    }

    fn note_violation(&mut self, record: &Record) {
        self.counts.count_violation(record);
        let key = record.session.clone().map(Key::Named);
        if let (Some(key), Some(call)) = (&key, record.call)
            && let Some(step) = self.ring.step_of(key, call)
        {
            step.fault = record.kind;
        }
        let session = key.map(|key| self.ring.id(&key));
        let incident = Incident {
            number: self.incidents.back().map_or(1, |last| last.number + 1),
            record: Record {
                payload: None,
                ..record.clone()
            },
            session,
            steps: session.map_or_else(Vec::new, |session| self.steps(session)),
        };
        if self.incidents.len() == VIOLATIONS {
            self.incidents.pop_front();
        }
        self.incidents.push_back(Arc::new(incident));
    }
}
