//! What can be proved of roles that run together: that they work together at all, and the
//! properties that plugins state of them.

pub mod assumptions;
mod build;
pub mod induction;
mod leads_to;
mod outline;
mod property;
mod safety;
pub mod search;
mod system;

use serde::Serialize;

pub use self::build::Part;
pub use self::leads_to::{LeadsTo, Route, Sighting};
pub use self::property::{Claim, Inquiry, Outcome, Property, Sent, Trace};
pub(crate) use self::system::sources as payload_sources;
pub use self::system::{
    Delivery, Edge, Invariant, Message, Queue, Read, Role, State, System, payload_fits,
};
use crate::diagnostic::Diagnostic;
use crate::local::LocalProtocol;
use crate::solver::Solver;

crate::codes! {
    NEVER_READ = "E1001", "a message is never read",
"A role sends a message that its receiver cannot take: the receiver has ended, or waits for something
else from that sender, or declares another payload. Messages between two roles keep their order, so
nothing behind it is read either. Add the branch to the receiver, or mend the sender.";

    WAITS_FOR_EVER = "E1002", "a role waits for ever",
"After the run that is shown, nothing that any role does brings this one a message that it waits for.
If no role can move at all, it is a deadlock.";

    UNDECIDED = "E1003", "it is unknown whether the roles work together",
"The question is undecidable in general, so the search has limits: `--max-bound` on the length of a
queue and on overlapping runs, `--max-states` and `--max-memory`. No fault was found within them,
and no bound was shown to be enough. That happens when a role can run ahead of its receiver without
end, or when peers race for a role that waits for several. An acknowledgement in the loop often
settles it.

It also happens when any number of runs can overlap, which `runs <= N;` rules out, and when a field
has too many values to try and the guards on it could not be proved harmless: one might keep a branch
shut for ever that another role waits for. Deadlines are not modelled, and give this verdict too.";

    NO_GUARD_HOLDS = "E1004", "a role must send, and no guard allows it",
"After the run that is shown it is this role's turn, and whatever payload it picks, the guard of
each message that it could send is false, or a `set` fails. Add a branch for these values.";

    PROPERTY_UNDECIDED = "E1005", "it is unknown whether a property holds",
"The property was neither proved nor refuted, and the message names the limit that was met. A
search that tries only some values, some runs or short queues can refute, but never prove.";
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most messages in one queue, and the most runs of one role that overlap.
    pub bound: usize,
    /// The states of one search, over all the bounds that it tries.
    pub states: usize,
    /// The memory of the states that are kept at once.
    pub mebibytes: usize,
    /// Leaves out orders of independent steps.
    pub reduce: bool,
    /// Keeps one of the states that differ only by an exchange of roles.
    pub symmetry: bool,
    /// Tries proofs that need no search.
    pub induction: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Safe,
    Unsafe,
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Verification {
    pub system: String,
    /// Whether the roles work together, if that was asked.
    pub verdict: Option<Verdict>,
    /// What a safe verdict rests on.
    pub assumptions: Vec<String>,
    /// The run of an unsafe one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
    /// The last length of queue that was searched in full. For a safe system, the one that is enough,
    /// or zero if a global protocol's order needed no search.
    pub bound: usize,
    pub states: usize,
    /// Roles with no local protocol. They accept anything, and may send whatever is awaited.
    pub open: Vec<String>,
    pub properties: Vec<Property>,
    /// Why the system is not safe, and why each property is not proved.
    #[serde(skip)]
    pub diagnostics: Vec<Diagnostic>,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            bound: 16,
            states: 100_000,
            mebibytes: 1024,
            reduce: true,
            symmetry: true,
            induction: true,
        }
    }
}

impl System {
    /// Whether there is anything to verify.
    pub fn has_questions(&self) -> bool {
        self.needs_safety || !self.claims.is_empty()
    }

    pub fn verify(&self, limits: Limits, solver: Option<&dyn Solver>) -> Verification {
        let mut result = Verification {
            system: self.name.text.clone(),
            open: self.open_roles(),
            ..Verification::default()
        };
        let mut inquiry = Inquiry {
            system: self,
            safety: None,
            safety_assumptions: &[],
            limits,
            solver,
        };
        if self.needs_safety {
            safety::decide(&inquiry, &mut result);
            inquiry.safety = result.verdict;
            inquiry.safety_assumptions = &result.assumptions;
        }
        result.properties = (self.claims.iter().flat_map(|claim| claim.prove(&inquiry))).collect();
        result.properties.sort_by_key(|property| property.span);
        (result.diagnostics).extend(result.properties.iter().filter_map(Property::error));
        result
    }

    /// What [`System::runs`] assumes, in words.
    pub fn assumed_runs(&self) -> Option<String> {
        let most = self
            .runs
            .filter(|_| self.roles.iter().any(Role::has_regions))?;
        Some(format!(
            "no role starts a run while it has {most} under way"
        ))
    }
}

/// Whether the local protocols of each name work together. It looks at no property.
pub fn verify(locals: &[LocalProtocol], limits: Limits) -> Vec<Verification> {
    let each = Part::groups(locals).map(|(name, parts)| match System::new(name, &parts) {
        Ok(system) => system.verify(limits, None),
        Err(error) => Verification {
            system: name.text.clone(),
            verdict: Some(Verdict::Unknown),
            diagnostics: vec![error],
            ..Verification::default()
        },
    });
    each.collect()
}
