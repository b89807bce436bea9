//! Whether programs that follow one version of a protocol still work in another.
//!
//! For each role, its two monitors are put into one numbering ([`pair`]) and stepped together by
//! labels ([`product`]). [`knowledge`] finds which of their values and clocks are the same. What
//! cannot then be proved harmless is a suspect ([`suspects`]), and [`witness`] looks for a
//! conversation that shows it. A suspect counts as a break unless it is shown to be impossible.

mod beyond;
mod component;
mod knowledge;
mod layout;
mod messages;
mod pair;
mod product;
mod report;
mod role;
mod rollout;
mod suspects;
mod version;
mod wires;
mod witness;
mod world;

use sessc_ir::monitor::Edge;

use self::pair::{Face, Pair};
pub use self::report::{Break, Comparison, Kind, Place, Step, Subject, Verdict};
use self::role::{About, Faults, MAX_BREAKS};
use self::suspects::at_clause;
pub use self::version::{Both, Version};
use crate::components::Component;
use crate::diagnostic::Diagnostic;
use crate::solver::Solver;
use crate::{Checked, Compiler, Protocol, UsageError};

#[derive(Debug)]
pub enum DiffError {
    Usage(UsageError),
    /// No proxy could be made for a role of this version.
    Rejected(Version, Vec<Diagnostic>),
}

struct Part<'a> {
    name: &'a str,
    standing: Standing<'a>,
}

enum Standing<'a> {
    /// With the faults of each version among peers that follow the other.
    Kept(Box<Pair<'a>>, Both<Faults>),
    OnlyIn(Version, &'a Face),
}

impl Compiler {
    /// Compares two files that have no errors, for one role or for all. If each has one protocol,
    /// its name does not matter.
    pub fn diff(
        &self,
        files: Both<&Checked>,
        role: Option<&str>,
    ) -> Result<Vec<Comparison>, DiffError> {
        let mut all = Vec::new();
        for protocols in paired(files) {
            all.extend(compare(files, protocols, self.solver())?);
        }
        let Some(wanted) = role else {
            return Ok(all);
        };
        let known = Vec::from_iter(
            all.iter()
                .flat_map(|it| &it.roles)
                .map(|it| it.name.clone()),
        );
        for comparison in &mut all {
            comparison.roles.retain(|it| it.name == wanted);
            comparison.components.retain(|it| {
                let mut both = Version::BOTH
                    .iter()
                    .filter_map(|version| files[*version].component(&it.name).ok());
                both.any(|it| it.protocol.graph.role_name(it.role) == wanted)
            });
        }
        all.retain(|it| !it.roles.is_empty());
        match all.is_empty() {
            true => Err(DiffError::Usage(UsageError::NoSuchRole {
                name: wanted.to_owned(),
                known,
            })),
            false => Ok(all),
        }
    }
}

fn paired(files: Both<&Checked>) -> Vec<Both<Option<&Protocol>>> {
    if let ([old], [new]) = (&files.old.protocols[..], &files.new.protocols[..]) {
        return vec![Both {
            old: Some(old),
            new: Some(new),
        }];
    }
    let find = |version: Version, like: &Protocol| {
        (files[version].protocols.iter()).find(|it| it.name.text == like.name.text)
    };
    let added = (files.new.protocols.iter()).filter(|it| find(Version::Old, it).is_none());
    let all = files.old.protocols.iter().chain(added);
    all.map(|it| Both::from_fn(|version| find(version, it)))
        .collect()
}

fn faces(
    version: Version,
    file: &Checked,
    protocol: Option<&Protocol>,
) -> Result<Vec<Face>, DiffError> {
    let Some(protocol) = protocol else {
        return Ok(Vec::new());
    };
    let each = protocol.roles().map(|(role, _)| {
        let mut monitor = protocol.monitor(role, &file.sources)?;
        let wires = file.wiring.lower(protocol, &mut monitor)?;
        Ok(Face { monitor, wires })
    });
    (each.collect::<Result<_, _>>()).map_err(|errors| DiffError::Rejected(version, errors))
}

fn compare(
    files: Both<&Checked>,
    protocols: Both<Option<&Protocol>>,
    solver: Option<&dyn Solver>,
) -> Result<Option<Comparison>, DiffError> {
    let old = faces(Version::Old, files.old, protocols.old)?;
    let new = faces(Version::New, files.new, protocols.new)?;
    let mut added: Vec<&Face> = new.iter().collect();
    let mut roles = Vec::new();
    for old in &old {
        let standing = match added.iter().position(|new| new.role() == old.role()) {
            Some(index) => {
                let pair = Pair::new(Both {
                    old,
                    new: added.remove(index),
                });
                let faults = Both::from_fn(|player| role::faults(&pair, player, solver));
                Standing::Kept(pair.into(), faults)
            }
            None => Standing::OnlyIn(Version::Old, old),
        };
        roles.push(Part {
            name: old.role(),
            standing,
        });
    }
    roles.extend(added.into_iter().map(|face| Part {
        name: face.role(),
        standing: Standing::OnlyIn(Version::New, face),
    }));
    add_unseen_faults(&mut roles);

    let own = |it: &&Component| {
        protocols
            .old
            .is_some_and(|old| old.name == it.protocol.name)
    };
    let components = files.old.components.iter().filter(own);
    Ok(protocols.new.or(protocols.old).map(|protocol| Comparison {
        protocol: protocol.name.text.clone(),
        roles: roles.iter().map(Part::subject).collect(),
        components: components
            .filter_map(|old| component::subject(old, files.new, &roles, solver))
            .collect(),
        rollout: rollout::order(&roles, protocols),
    }))
}

/// A receiver may rely on a clause that only its sender can check. If the sender's version allows
/// more than the receiver's, the receiver is sent what its own forbids, and cannot tell.
fn add_unseen_faults(roles: &mut [Part<'_>]) {
    let mut unseen = Vec::new();
    for role in &*roles {
        let Standing::Kept(_, faults) = &role.standing else {
            continue;
        };
        for version in Version::BOTH {
            for fault in faults[version].of_clauses() {
                let sent = fault.about.as_ref().filter(|it| it.from == role.name);
                unseen.extend(sent.map(|it| (it.to.clone(), version.other(), fault.clone())));
            }
        }
    }
    for (receiver, version, mut fault) in unseen {
        let Some(Standing::Kept(pair, faults)) =
            (roles.iter_mut().find(|it| it.name == receiver)).map(|it| &mut it.standing)
        else {
            continue;
        };
        // What the receiver does check, its own comparison has settled.
        let is_it = |edge: &&Edge| fault.about == Some(About::of(pair, edge.message));
        let own = pair.edges(version).filter(is_it);
        let is_checked =
            (own.flat_map(Edge::clauses)).any(|it| at_clause(it) == fault.shown.places[version]);
        let found = &mut faults[version].found;
        let is_settled = is_checked && !fault.shown.certain;
        if !is_settled && found.iter().all(|it| it.about != fault.about) {
            fault.shown.message += &format!(" ({receiver} cannot check this, and may rely on it)");
            found.push(fault);
        }
    }
}

impl Part<'_> {
    fn subject(&self) -> Subject {
        match &self.standing {
            Standing::Kept(_, faults) => judged(self.name, &faults.old),
            Standing::OnlyIn(Version::Old, _) => unjudged(self.name, Verdict::Removed),
            Standing::OnlyIn(Version::New, _) => unjudged(self.name, Verdict::Added),
        }
    }
}

fn unjudged(name: &str, verdict: Verdict) -> Subject {
    let (name, breaks) = (name.to_owned(), Vec::new());
    Subject {
        name,
        verdict,
        breaks,
    }
}

fn judged(name: &str, faults: &Faults) -> Subject {
    let verdict = if faults.is_safe() {
        Verdict::Safe
    } else {
        Verdict::Breaking
    };
    let breaks = faults
        .found
        .iter()
        .take(MAX_BREAKS)
        .map(|it| it.shown.clone());
    Subject {
        breaks: breaks.collect(),
        ..unjudged(name, verdict)
    }
}
