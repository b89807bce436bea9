//! What can break when one role follows one version, and all its peers the other.

use std::collections::HashSet;

use sessc_ir::monitor::MessageId;

use super::pair::Pair;
use super::product::{Product, TooLarge};
use super::report::{Break, Kind, Place};
use super::suspects::{Ending, Inspector, Suspect};
use super::version::{Both, Version};
use super::witness::{Finding, Search};
use super::{beyond, knowledge};
use crate::solver::{Prover, Solver};

/// The most breaks that are worked out for one role.
pub const MAX_BREAKS: usize = 10;
/// The most suspects that get a search of their own, and the most that are gathered.
const MAX_SEARCHES: usize = 100;
const MAX_SUSPECTS: usize = 10_000;
const STEPS: usize = 5_000_000;
const CALLS: usize = 30;

#[derive(Clone)]
pub struct Fault {
    pub shown: Break,
    /// None where it is about no one message.
    pub about: Option<About>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct About {
    pub from: String,
    pub to: String,
    pub label: String,
}

#[derive(Default)]
pub struct Faults {
    pub found: Vec<Fault>,
    /// There may be more, with any peer.
    pub is_partial: bool,
    /// Clauses that could not be compared because of those. They matter only to others.
    pub beyond: Vec<Fault>,
}

impl About {
    pub fn of(pair: &Pair<'_>, message: MessageId) -> About {
        let joint = pair.message(message);
        let [from, to, label] = [joint.from, joint.to, joint.label].map(str::to_owned);
        About { from, to, label }
    }
}

impl Fault {
    /// One that no conversation shows.
    pub fn in_doubt(
        pair: &Pair<'_>,
        kind: Kind,
        doubt: &str,
        places: Both<Option<Place>>,
    ) -> Fault {
        let shown = Break {
            kind,
            certain: false,
            message: undecided(doubt),
            seen_by: pair.role.to_owned(),
            conversation: Vec::new(),
            places,
        };
        Fault { shown, about: None }
    }

    pub fn of_clauses(
        pair: &Pair<'_>,
        kind: Kind,
        message: MessageId,
        places: Both<Option<Place>>,
    ) -> Fault {
        let what = match kind {
            Kind::Deadline => "deadlines",
            _ => "guards",
        };
        let doubt = format!("the {what} of `{}` differ", pair.message(message).label);
        Fault {
            about: Some(About::of(pair, message)),
            ..Fault::in_doubt(pair, kind, &doubt, places)
        }
    }
}

impl Faults {
    pub fn is_safe(&self) -> bool {
        self.found.is_empty()
    }

    /// Those about values or time.
    pub fn of_clauses(&self) -> impl Iterator<Item = &Fault> {
        let all = self.found.iter().chain(&self.beyond);
        all.filter(|it| matches!(it.shown.kind, Kind::Guard | Kind::Deadline))
    }
}

/// The role follows `player`.
pub fn faults(pair: &Pair<'_>, player: Version, solver: Option<&dyn Solver>) -> Faults {
    let worked_out = Product::new(pair, player)
        .and_then(|product| Ok((of_product(&product, solver)?, Some(product))));
    let (mut faults, product) = worked_out.unwrap_or_else(|TooLarge| {
        let doubt = "the two versions are too large";
        let faults = Faults {
            found: vec![Fault::in_doubt(pair, Kind::Limit, doubt, Both::default())],
            is_partial: true,
            beyond: Vec::new(),
        };
        (faults, None)
    });
    let is_of_order = |it: &Fault| matches!(it.shown.kind, Kind::Order | Kind::Deadlock);
    if faults.is_partial || faults.found.iter().any(is_of_order) {
        let covered = product.filter(|_| !faults.is_partial);
        let covered = covered.unwrap_or_else(|| Product::unexplored(pair, player));
        faults.beyond = beyond::faults(&covered, &Prover::new(solver, STEPS, CALLS));
    }
    faults
}

fn undecided(doubt: &str) -> String {
    format!("{doubt}; sessc cannot compare them, so this counts as breaking")
}

fn of_product(product: &Product<'_>, solver: Option<&dyn Solver>) -> Result<Faults, TooLarge> {
    let prover = Prover::new(solver, STEPS, CALLS);
    let mut inspector = Inspector {
        product,
        prover: &prover,
        found: Vec::new(),
        compared: HashSet::new(),
    };
    let known = knowledge::of(product, &prover)?;
    let mut nodes = known.iter().enumerate();
    while inspector.found.len() < MAX_SUSPECTS
        && let Some((node, known)) = nodes.next()
    {
        inspector.inspect(node, known);
    }
    let mut faults = Faults {
        is_partial: nodes.next().is_some(),
        ..Faults::default()
    };
    // A message that is out of order also leaves its receiver waiting, and others early.
    let mut suspects = inspector.found;
    suspects.sort_by_key(|it| {
        (
            matches!(it.ending, Ending::Early),
            it.node,
            it.kind == Kind::Deadlock,
        )
    });

    let (mut seen, mut broken_nodes, mut unordered) =
        (HashSet::new(), HashSet::new(), HashSet::new());
    let mut searches = 0;
    for suspect in &suspects {
        let peer = suspect.message.map(|it| product.pair.message(it).peer());
        let name = (&suspect.reason, &suspect.doubt, &suspect.places);
        let is_effect = match suspect.ending {
            Ending::Early => unordered.contains(&peer),
            _ => suspect.kind == Kind::Deadlock && broken_nodes.contains(&suspect.node),
        };
        if is_effect || seen.contains(&name) {
            continue;
        }
        if faults.found.len() == MAX_BREAKS || searches == MAX_SEARCHES {
            faults.is_partial = true;
            break;
        }
        searches += 1;
        if let Some(fault) = judge(
            suspect,
            Search::new(product, solver).run(suspect),
            product.pair,
        ) {
            seen.insert(name);
            if matches!(suspect.kind, Kind::Order | Kind::Deadlock) {
                broken_nodes.insert(suspect.node);
                unordered.insert(peer);
            }
            faults.found.push(fault);
        }
    }
    (faults.found).sort_by_key(|it| (!it.shown.certain, it.shown.conversation.len()));
    match faults.is_partial && faults.is_safe() {
        true => Err(TooLarge),
        false => Ok(faults),
    }
}

fn judge(suspect: &Suspect<'_>, finding: Finding, pair: &Pair<'_>) -> Option<Fault> {
    let (conversation, doubt) = match finding {
        Finding::Impossible => return None,
        Finding::Shown(steps) => (steps, None),
        Finding::Unsure(mut steps, is_ruled_out) => {
            let unreached = || {
                format!(
                    "{}, unless earlier guards rule that out; sessc cannot tell, so this counts as breaking",
                    suspect.reason
                )
            };
            if let Some((last, example)) = steps.last_mut().zip(suspect.example.as_ref()) {
                last.payload.clone_from(&example.payload);
            }
            (
                steps,
                suspect
                    .doubt
                    .as_deref()
                    .map(undecided)
                    .or(is_ruled_out.then(unreached)),
            )
        }
    };
    Some(Fault {
        shown: Break {
            kind: suspect.kind,
            certain: doubt.is_none(),
            message: doubt.unwrap_or_else(|| suspect.reason.clone()),
            seen_by: pair.role.to_owned(),
            conversation,
            places: suspect.places.clone(),
        },
        about: suspect.message.map(|it| About::of(pair, it)),
    })
}
