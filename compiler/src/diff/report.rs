//! What a comparison found, as data and as text.

use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::version::Both;
use crate::diagnostic::list;

/// A longer conversation is shown by its end. JSON has all of it.
const SHOWN_STEPS: usize = 24;

/// Two versions of one protocol.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub protocol: String,
    pub roles: Vec<Subject>,
    /// Those whose proxy translates, against their own proxy.
    pub components: Vec<Subject>,
    /// Stages, whose roles can move to NEW in any order. None if no order was found.
    pub rollout: Option<Vec<Vec<String>>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Subject {
    pub name: String,
    pub verdict: Verdict,
    /// Shortest first.
    pub breaks: Vec<Break>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Safe,
    Breaking,
    Added,
    Removed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Break {
    pub kind: Kind,
    /// False where the versions could not be compared, which counts as breaking.
    pub certain: bool,
    pub message: String,
    /// The role whose messages `conversation` has.
    pub seen_by: String,
    pub conversation: Vec<Step>,
    #[serde(flatten)]
    pub places: Both<Option<Place>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Order,
    Deadlock,
    Payload,
    Guard,
    Deadline,
    Wire,
    /// The comparison met a limit of its own.
    Limit,
}

/// A message, as a line of a trace has it.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// Seconds since the first.
    pub at: f64,
    pub from: String,
    pub to: String,
    pub label: String,
    /// The fields for which a value was found.
    pub payload: Map<String, Json>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Place {
    /// As `travel.scr:15`.
    pub source: String,
    /// The clauses there that bear on the break.
    pub text: String,
}

impl Comparison {
    /// Whether some program that follows OLD can break.
    pub fn is_breaking(&self) -> bool {
        let mut all = self.roles.iter().chain(&self.components);
        all.any(|it| matches!(it.verdict, Verdict::Breaking | Verdict::Removed))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.protocol)?;
        (self.roles.iter()).try_for_each(|role| write!(f, "  {role}"))?;
        (self.components.iter()).try_for_each(|it| write!(f, "  component {it}"))?;
        match self.rollout.as_deref() {
            None => writeln!(f, "  roll-out: no safe order was found"),
            Some([] | [_]) => writeln!(f, "  roll-out: in any order"),
            Some(stages) => {
                let stages = Vec::from_iter(stages.iter().map(|roles| list(roles, "and")));
                writeln!(f, "  roll-out: {}", stages.join(", then "))
            }
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Safe => "safe",
            Verdict::Breaking => "breaking",
            Verdict::Added => "added",
            Verdict::Removed => "removed",
        };
        writeln!(f, "{}: {verdict}", self.name)?;
        self.breaks.iter().try_for_each(|it| it.fmt(f))
    }
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "    - {}", self.message)?;
        for (name, place) in [("OLD", &self.places.old), ("NEW", &self.places.new)] {
            if let Some(Place { source, text }) = place {
                let text = text.replace(char::is_control, "\u{fffd}");
                writeln!(f, "      {}", format!("{name} {source}  {text}").trim_end())?;
            }
        }
        let hidden = self.conversation.len().saturating_sub(SHOWN_STEPS);
        if hidden > 0 {
            writeln!(f, "           ({hidden} earlier steps)")?;
        }
        let mut shown = (1..).zip(&self.conversation).skip(hidden);
        shown.try_for_each(|(number, step)| writeln!(f, "      {number:>3}. {step}"))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self
            .payload
            .iter()
            .map(|(name, it)| format!("{name}: {it}"));
        let fields = Vec::from_iter(fields).join(", ");
        write!(
            f,
            "{}({fields}) from {} to {}",
            self.label, self.from, self.to
        )?;
        match self.at > 0.0 {
            true => write!(f, " at {}s", self.at),
            false => Ok(()),
        }
    }
}
