//! Adds what is written to a system.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::BAD_SYSTEM;
use super::names::Site;
use super::prove::Claims;
use super::syntax::{Block, Entry, Stated};
use crate::diagnostic::Diagnostic;
use crate::plugin::Subject;
use crate::source::Span;
use crate::syntax::tree::Name;
use crate::verify::{Delivery, System};

pub(super) fn specify(subject: &Subject<'_>, system: &mut System, report: &mut Vec<Diagnostic>) {
    let Some(first) = subject.analyses.first() else {
        return;
    };
    // The roles of a global protocol share one graph.
    let graphs = if system.is_global { 1 } else { usize::MAX };
    for part in (0..subject.analyses.len()).take(graphs) {
        in_body(subject, part, system, report);
    }
    let (mut claims, mut settings) = (Claims::default(), HashMap::new());
    for block in first.declarations.iter().filter_map(|it| it.get::<Block>()) {
        report.extend(nameless(subject, &block.name));
        if block.name.text != system.name.text {
            continue;
        }
        for (entry, span) in &block.entries {
            let added = add(subject, entry, *span, system, &mut claims).and_then(|setting| {
                let earlier = setting.and_then(|setting| settings.insert(setting, *span));
                earlier.map_or(Ok(()), |earlier| {
                    let error = Diagnostic::new(BAD_SYSTEM, *span, "this is said twice");
                    Err(error.related(earlier, "first here"))
                })
            });
            report.extend(added.err());
        }
    }
    if !system.invariants.is_empty() || !claims.capacities.is_empty() {
        system.claims.push(Arc::new(claims));
    }
}

fn in_body(subject: &Subject<'_>, part: usize, system: &mut System, report: &mut Vec<Diagnostic>) {
    let (analysis, mut seen) = (&subject.analyses[part], HashSet::new());
    for mark in &analysis.graph.marks {
        let (scope, span) = (mark.scope, mark.extension.span);
        let Some(stated) = (mark.extension.get::<Stated>()).filter(|_| seen.insert((scope, span)))
        else {
            continue;
        };
        let mut edges = analysis.graph.edges.iter();
        if let Some(earlier) = edges.find(|edge| edge.scope == scope && edge.span < span) {
            let message = "an invariant holds at all times, so it must open its protocol";
            report.push(
                Diagnostic::new(BAD_SYSTEM, span, message)
                    .related(earlier.span, "move it above this"),
            );
            continue;
        }
        let site = Site {
            analysis,
            scope: Some(scope),
            own: analysis.at.map(|_| part),
            alone: None,
        };
        match site.check(stated, system) {
            Ok(invariants) => system.invariants.extend(invariants),
            Err(error) => report.push(error),
        }
    }
}

/// The error for a block that is about no protocol.
fn nameless(subject: &Subject<'_>, name: &Name) -> Option<Diagnostic> {
    let items = subject.files.iter().flat_map(|file| &file.items);
    let protocols = items
        .filter_map(|item| item.protocol())
        .filter(|it| !it.is_aux);
    let known: Vec<_> = protocols.map(|protocol| &protocol.name.text).collect();
    let message = format!("there is no protocol called `{name}`, other than an `aux` one");
    (!known.contains(&&name.text))
        .then(|| Diagnostic::new(BAD_SYSTEM, name.span, message).suggest(&name.text, known))
}

fn defined_role(system: &System, name: &Name) -> Result<usize, Diagnostic> {
    let named = |role: usize| &system.roles[role].name;
    let found = system.defined().find(|role| *named(*role) == name.text);
    found.ok_or_else(|| {
        let message = format!("`{}` has no part for a role called `{name}`", system.name);
        Diagnostic::new(BAD_SYSTEM, name.span, message)
            .suggest(&name.text, system.defined().map(named))
    })
}

/// Gives the name of the setting, if the entry is one that can be given only once.
fn add(
    subject: &Subject<'_>,
    entry: &Entry,
    span: Span,
    system: &mut System,
    claims: &mut Claims,
) -> Result<Option<String>, Diagnostic> {
    let analysis = &subject.analyses[0];
    let state = |all: &[Stated], alone: Option<&[usize]>, system: &mut System| {
        let site = Site {
            analysis,
            scope: None,
            own: None,
            alone,
        };
        for stated in all {
            let invariants = site.check(stated, system)?;
            system.invariants.extend(invariants);
        }
        Ok(None)
    };
    let setting = match entry {
        Entry::Invariant(stated) => return state(std::slice::from_ref(stated), None, system),
        Entry::Alone(names, all) => {
            let group = names.iter().map(|name| defined_role(system, name));
            let mut group = group.collect::<Result<Vec<_>, _>>()?;
            group.sort_unstable();
            group.dedup();
            return state(all, Some(&group), system);
        }
        Entry::Delivery(delivery) => {
            system.delivery = *delivery;
            // A global protocol was checked with its messages in order.
            system.needs_safety |= *delivery == Delivery::Unordered;
            "delivery".into()
        }
        Entry::Runs(most) => {
            system.runs = Some(*most);
            "runs".into()
        }
        Entry::NoDeadlock => {
            system.needs_safety = true;
            "deadlock".into()
        }
        Entry::Capacity(None, most) => {
            for queue in &mut system.queues {
                queue.capacity.get_or_insert((*most, span));
            }
            claims.capacities.push((format!("queues <= {most}"), span));
            "queues".into()
        }
        Entry::Capacity(Some((from, to)), most) => {
            let ends = (defined_role(system, from)?, defined_role(system, to)?);
            let queue = system.queues.iter_mut().find(|it| (it.from, it.to) == ends);
            let silent =
                || Diagnostic::new(BAD_SYSTEM, span, format!("{from} sends nothing to {to}"));
            queue.ok_or_else(silent)?.capacity = Some((*most, span));
            claims
                .capacities
                .push((format!("{from} to {to} <= {most}"), span));
            format!("{from} to {to}")
        }
    };
    Ok(Some(setting))
}
