//! A whole protocol as text on a graph, by which two programs tell that they share it.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::fmt;

use serde::{Deserialize, Serialize};

/// A comparison gives up after looking at this many steps.
const MAX_WORK: usize = 5_000_000;
/// A difference shows only this many of the steps that lead to it, and of those that differ.
const SHOWN: usize = 6;

/// For each state, its steps and where they lead. The first state is the start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Outline(pub Vec<Vec<(String, u32)>>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Difference {
    /// The earliest place where the two allow different steps.
    At {
        after: Vec<String>,
        only_ours: Vec<String>,
        only_theirs: Vec<String>,
    },
    TooLargeToTell,
}

type States = BTreeSet<u32>;

impl Outline {
    /// None if both allow the same sequences of steps, however their loops are written.
    pub fn difference(&self, theirs: &Outline) -> Option<Difference> {
        if self == theirs {
            return None;
        }
        let start = (States::from([0]), States::from([0]));
        let mut seen = HashSet::from([start.clone()]);
        // Each step that was taken, with the position here of the one before it.
        let mut trail: Vec<(&str, Option<usize>)> = Vec::new();
        let mut queue = VecDeque::from([(start, None::<usize>)]);
        let mut work = 0;
        while let Some(((here, there), last)) = queue.pop_front() {
            let ours = self.steps(&here, &mut work);
            let mut others = theirs.steps(&there, &mut work);
            if work > MAX_WORK {
                return Some(Difference::TooLargeToTell);
            }
            if !ours.keys().eq(others.keys()) {
                let taken = |index: Option<usize>| trail.get(index?);
                let back = std::iter::successors(taken(last), |(_, before)| taken(*before));
                let mut after: Vec<_> = back.map(|(step, _)| step.to_string()).collect();
                after.reverse();
                return Some(Difference::At {
                    after,
                    only_ours: missing(&ours, &others),
                    only_theirs: missing(&others, &ours),
                });
            }
            for (step, next) in ours {
                let pair = (next, others.remove(step).unwrap_or_default());
                if seen.insert(pair.clone()) {
                    queue.push_back((pair, Some(trail.len())));
                    trail.push((step, last));
                }
            }
        }
        None
    }

    fn steps(&self, from: &States, work: &mut usize) -> BTreeMap<&str, States> {
        let mut steps = BTreeMap::<_, States>::new();
        let states = from.iter().filter_map(|state| self.0.get(*state as usize));
        for (step, next) in states.flatten() {
            *work += 1;
            steps.entry(step.as_str()).or_default().insert(*next);
        }
        steps
    }
}

fn missing(steps: &BTreeMap<&str, States>, from: &BTreeMap<&str, States>) -> Vec<String> {
    let absent = steps.keys().filter(|step| !from.contains_key(*step));
    absent.map(|step| step.to_string()).collect()
}

/// Speaks to the owner of the outline that [`Outline::difference`] was called on.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Difference::At {
            after,
            only_ours,
            only_theirs,
        } = self
        else {
            return f.write_str("the two are written differently, and are too large to compare");
        };
        let either = |steps: &[String]| {
            let quoted = steps.iter().take(SHOWN).map(|step| format!("`{step}`"));
            quoted.collect::<Vec<_>>().join(" or ")
        };
        // The first step only lists the roles. A message goes by its label.
        let run = after.iter().skip(after.len().saturating_sub(SHOWN).max(1));
        let run: Vec<_> = run.filter_map(|step| step.split('(').next()).collect();
        match run.as_slice() {
            [] => f.write_str("at the start, ")?,
            run if after.len() > SHOWN + 1 => write!(f, "after `... {}`, ", run.join(", "))?,
            run => write!(f, "after `{}`, ", run.join(", "))?,
        }
        match (either(only_ours), either(only_theirs)) {
            (ours, theirs) if theirs.is_empty() => write!(f, "only yours has {ours}"),
            (ours, theirs) if ours.is_empty() => write!(f, "yours lacks {theirs}"),
            (ours, theirs) => write!(f, "yours has {ours} in place of {theirs}"),
        }
    }
}
