//! Decides whether a protocol can be implemented, and says why not.

mod choices;
mod clauses;
mod connections;
mod runs;
mod validity;
mod warnings;
mod witness;

use crate::diagnostic::Diagnostic;
use crate::graph::Graph;
use crate::project::{Availability, Chains, Machine, Subsets, View};

pub(crate) use clauses::merged_sends;
pub(crate) use connections::connections;

crate::codes! {
    TWO_SENDERS = "E0301", "a choice is not made by one role",
"`choice at A` means that A alone decides, so A sends the first message of every branch. If two
roles could each go first, both might, and the run would be on no branch. Branches that open with
the same messages are still one choice where they part, and need one sender there too. An empty
branch opens with whatever follows the choice.";

    BLIND_SEND = "E0302", "a role must send without knowing whether to",
"A role learns of a choice only from the messages that it receives. If it must send something on
one branch and not on another, and has seen the same on both, it can only guess.

Have the role that chooses tell it, with a different label on each branch:

    choice at A {
      yes() from A to B;
      yes() from A to C;
      go() from C to B;
    } or {
      no() from A to B;
      no() from A to C;
    }";

    MIXED = "E0303", "a role cannot know whether to send or to wait",
"On one branch the role sends next, on another it receives next, and it has seen the same on both.
If it sends, a message for it may already be on its way, and the two would cross. Have the role
that chooses tell it, with a different label on each branch.";

    RACE = "E0304", "a message can arrive early and be taken for another branch",
"Each pair of roles has its own queue, so messages from different senders can arrive in any order.
A role that learns the branch from who speaks first can be misled, if the sender that it expects
on one branch also sends that message later on another, and need not wait for the role in between.

Give the two messages different labels, or have one sender tell the role on every branch.";

    CLAUSES_DIFFER = "E0305", "one send has different clauses on branches that look the same",
"A role that sends one label to one receiver on two branches, having seen the same on both, cannot
know which clauses apply. Both must have the same checks, and the same effect on whatever is read
later. Use two labels, or make the clauses equal.";

    NOT_CONNECTED = "E0306", "a connection is missing or is already there",
"In an `explicit` protocol two roles talk only after a `connect` and before a `disconnect`. In any
other, all roles start connected. Roles that are connected cannot connect again.";

    UNUSED_ROLE = "W0310", "a role has no message",
"The role is declared, and no run has it send or receive. Remove it, or add its messages.";

    END_UNKNOWN = "W0311", "a role is not told that the session has ended",
"On some run the session ends while, for all that this role has seen, a message may yet come. It
can be implemented, but the role needs another way to stop waiting, such as a timeout or a closed
connection, and its proxy keeps the session until it is idle. Send the role a last message.";

    MAY_STARVE = "W0312", "a role may wait for ever",
"While this role waits for a message, the others can go round a loop that it has no part in.
Nothing makes them leave it, and on some runs they cannot. If the role must know that the session
is alive, send it a message in the loop.";
}

/// After this many errors, those of further roles would most likely repeat them.
const ENOUGH_ERRORS: usize = 10;

/// Each role's machine, if the machines implement the protocol.
pub(crate) fn implementable(
    graph: &Graph,
    is_explicit: bool,
    report: &mut Vec<Diagnostic>,
) -> Option<Vec<Machine>> {
    let mut errors = Vec::new();
    let mut warnings = Vec::new();
    let machines = project(graph, is_explicit, &mut errors, &mut warnings);
    let machines = machines.map_err(|error| errors.push(error)).ok();
    let is_sound = errors.is_empty();
    report.extend(if is_sound { warnings } else { errors });
    machines.filter(|_| is_sound)
}

fn project(
    written: &Graph,
    is_explicit: bool,
    errors: &mut Vec<Diagnostic>,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Vec<Machine>, Diagnostic> {
    let mut machines = Vec::new();
    errors.extend(choices::made_by_chooser(written));
    if !errors.is_empty() {
        return Ok(machines);
    }
    let joined = written.determinised()?;
    let graph = joined.as_ref().unwrap_or(written);
    errors.extend(choices::one_sender(graph));
    if !errors.is_empty() {
        return Ok(machines);
    }
    let chains = Chains::new(graph);
    let written_chains = joined.is_some().then(|| Chains::new(written));
    let mut availability = Availability::new(&chains);
    let mut warner = warnings::Warner::new(is_explicit);
    for role in graph.role_ids() {
        let view = View::new(&chains, role);
        let subsets = Subsets::new(&view, |_| 0)?;
        let faults = validity::faults(&view, &subsets, &mut availability)?;
        errors.extend(witness::explain(
            &view,
            &subsets,
            faults,
            &mut availability,
        )?);
        if errors.len() >= ENOUGH_ERRORS {
            break;
        }
        warnings.extend(warner.about(&view, &subsets, chains.edges_of(role).is_empty()));
        // Both graphs give machines that behave alike, but plugins know the written one's edges.
        machines.push(match &written_chains {
            Some(chains) => Subsets::new(&View::new(chains, role), |_| 0)?.machine,
            None => subsets.machine,
        });
    }
    Ok(machines)
}

/// The edges of a path as the steps of a run.
fn steps(graph: &Graph, path: impl IntoIterator<Item = crate::graph::EdgeId>) -> Vec<String> {
    path.into_iter().map(|edge| graph.describe(edge)).collect()
}
