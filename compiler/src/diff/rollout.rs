//! An order in which roles can move to NEW, so that every mix on the way is safe.
//!
//! A mix is safe if each role that is still OLD is safe in NEW, since all then keep to NEW; or if
//! each that is already NEW is safe in OLD. That settles two roles, and most changes to more. The
//! other mixes are verified as systems, in which no message may come earlier than its receiver's
//! proxy expects.

use std::collections::{BTreeSet, HashSet};

use sessc_ir::monitor::{Edge, MessageId};

use super::pair::{Pair, conditions, openers, slots_in};
use super::version::{Both, Version};
use super::{Part, Standing};
use crate::Protocol;
use crate::graph::LetterId;
use crate::local::LocalProtocol;
use crate::project::{Chains, Early, early_messages};
use crate::verify::search::{Moment, Observed, Search, Space};
use crate::verify::{self, Limits, System, Verdict};

/// The most mixes that are looked at.
const MAX_MIXES: usize = 200;

struct Mixes<'a> {
    roles: &'a [Part<'a>],
    protocols: Both<&'a Protocol>,
    tried: HashSet<Vec<Version>>,
}

impl Part<'_> {
    /// Whether the role's `version` is safe among peers that follow the other.
    fn is_safe(&self, version: Version) -> bool {
        match &self.standing {
            Standing::Kept(_, faults) => faults[version].is_safe(),
            // A role that only answers does no harm where nobody calls it.
            Standing::OnlyIn(own, face) => {
                let monitor = &face.monitor;
                let entries = monitor.anytime.iter().chain([&monitor.initial]);
                let mut first = entries.flat_map(|entry| openers(monitor, *entry));
                *own == version
                    && first.all(|it| monitor.messages[it.message.index()].to == monitor.role)
            }
        }
    }
}

pub fn order(roles: &[Part<'_>], protocols: Both<Option<&Protocol>>) -> Option<Vec<Vec<String>>> {
    let stage_of = |role: &Part| match Version::BOTH.map(|it| role.is_safe(it)) {
        [false, true] => 0,
        [false, false] => 1,
        [true, _] => 2,
    };
    let mut stages = vec![Vec::new(); 3];
    (roles.iter()).for_each(|role| stages[stage_of(role)].push(role.name.to_owned()));
    if stages[1].len() < 2 {
        stages.retain(|stage| !stage.is_empty());
        return Some(stages);
    }
    let mut mixes = Mixes {
        roles,
        protocols: Both {
            old: protocols.old?,
            new: protocols.new?,
        },
        tried: HashSet::new(),
    };
    let order = mixes.finish(&vec![Version::Old; roles.len()])?;
    Some(
        order
            .into_iter()
            .rev()
            .map(|role| vec![roles[role].name.to_owned()])
            .collect(),
    )
}

impl Mixes<'_> {
    /// The roles that are still to move, last first.
    fn finish(&mut self, mix: &[Version]) -> Option<Vec<usize>> {
        if !mix.contains(&Version::Old) {
            return Some(Vec::new());
        }
        (0..mix.len())
            .filter(|role| mix[*role] == Version::Old)
            .find_map(|role| {
                let mut next = mix.to_vec();
                next[role] = Version::New;
                (self.tried.len() < MAX_MIXES
                    && self.tried.insert(next.clone())
                    && self.is_safe(&next))
                .then_some(())?;
                let mut order = self.finish(&next)?;
                order.push(role);
                Some(order)
            })
    }

    fn is_safe(&self, mix: &[Version]) -> bool {
        let placed = || self.roles.iter().zip(mix.iter().copied());
        let all_fit = |version| placed().all(|(role, own)| own != version || role.is_safe(version));
        Version::BOTH.into_iter().any(all_fit)
            || (placed().all(|(role, own)| self.fits_its_peers(role, own, mix)) && self.runs(mix))
    }

    /// The explorer knows only the order, so nothing else may differ between two versions' roles.
    fn fits_its_peers(&self, role: &Part, own: Version, mix: &[Version]) -> bool {
        let Standing::Kept(pair, faults) = &role.standing else {
            return false;
        };
        let is_alike = |name: &str| {
            self.roles
                .iter()
                .zip(mix)
                .any(|(it, version)| it.name == name && *version == own)
        };
        let is_harmless = |it: &super::role::Fault| {
            (it.about.as_ref()).is_some_and(|it| is_alike(&it.from) && is_alike(&it.to))
        };
        let mut messages = (0..).map(MessageId).zip(&pair.messages);
        !faults[own].is_partial
            && faults[own].found.iter().all(is_harmless)
            && messages.all(|(id, it)| is_alike(it.peer()) || always_fits(pair, id, it.giver(own)))
    }

    fn runs(&self, mix: &[Version]) -> bool {
        let parts = self.roles.iter().zip(mix).filter_map(|(role, version)| {
            let protocol = self.protocols[*version];
            let part = LocalProtocol::projected(protocol, protocol.role(role.name).ok()?);
            let name = self.protocols.new.name.clone();
            Some(LocalProtocol {
                name,
                ..part.without_clauses()
            })
        });
        let locals = Vec::from_iter(parts);
        let parts = Vec::from_iter(locals.iter().map(verify::Part::Local));
        System::new(&self.protocols.new.name, &parts).is_ok_and(|system| {
            system.verify(Limits::default(), None).verdict == Some(Verdict::Safe)
                && expects_all(&system, &locals)
        })
    }
}

/// A queue keeps a message that comes early, but a proxy refuses it unless its own version says
/// that it can. Only a search of every state rules that out.
fn expects_all(system: &System, locals: &[LocalProtocol]) -> bool {
    let tables = (locals.iter())
        .map(|it| early_messages(&Chains::new(&it.graph), &it.machine, it.role).ok());
    let Some(tables) = tables.collect::<Option<Vec<Vec<Early>>>>() else {
        return false;
    };
    let is_expected = |space: &Space, moment: Moment, queue: usize| {
        let (from, to) = (system.queues[queue].from, system.queues[queue].to);
        let (graph, local) = (&locals[to].graph, moment.local(to));
        moment.letters(queue).enumerate().all(|(place, letter)| {
            let label = &system.message(space.message_of(letter)).label;
            let has_it = |all: &BTreeSet<LetterId>| {
                let mut all = all.iter().map(|it| &graph[*it]);
                all.any(|it| {
                    it.label == *label && graph.role_name(it.from) == system.roles[from].name
                })
            };
            let mut early = local.standing.states().map(|it| &tables[to][it.index()]);
            let mut offers = local
                .offers
                .iter()
                .filter(|(_, it)| it.queue == Some(queue));
            offers.any(|(_, it)| system.message(it.message).label == *label)
                || early.any(|it| has_it(&it.waiting) || (place > 0 && has_it(&it.overtaking)))
        })
    };
    let limits = Limits {
        reduce: false,
        symmetry: false,
        ..Limits::default()
    };
    let found = Search::new(system, Observed::default(), limits).deepen(|space| {
        let are_expected = (space.moments())
            .all(|(_, it)| it.busy_queues().all(|queue| is_expected(space, it, queue)));
        (!are_expected || space.is_exact()).then_some(are_expected)
    });
    found == Ok(true)
}

/// Whether the taker passes the message as the giver sends it, wherever each of them stands.
fn always_fits(pair: &Pair<'_>, message: MessageId, giver: Version) -> bool {
    let of = |version| {
        pair.edges(version)
            .filter(move |edge| edge.message == message)
    };
    let is_met = |taker: &Edge| {
        conditions(taker).all(|demand| {
            slots_in(&demand.holds).is_empty()
                && of(giver).all(|edge| conditions(edge).any(|it| it.holds == demand.holds))
        })
    };
    let joint = pair.message(message);
    let is_shared = joint.own.old.is_some() && joint.own.new.is_some();
    !is_shared || (joint.misfit(giver).is_none() && of(giver.other()).all(is_met))
}
