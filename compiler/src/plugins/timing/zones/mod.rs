//! Finds the deadlines that cannot be met, and the moments at which a role must act and cannot.

mod automata;
mod endless;
mod explore;
mod zone;

use std::collections::{BTreeMap, BTreeSet};

use sessc_ir::monitor::{Bound, SlotId, SlotKind};
use sessc_ir::value::Value;

use self::automata::{Automata, awaits_runs, bounds, nanos};
use self::explore::{Findings, Stuck, explore};
use self::zone::{Zone, approach};
use super::codes::{CANNOT_BE_MET, LEFT_TO_RUN_TIME, MAY_BE_TOO_LATE};
use super::syntax::{When, Within};
use crate::Protocol;
use crate::diagnostic::{Diagnostic, list};
use crate::expr::constant;
use crate::graph::{EdgeId, Graph};
use crate::source::Span;

const MOST_CLOCKS: usize = 32;
/// The budget, in bounds of zones that are read or copied. It grows with the protocol.
const WORK: usize = 2_000_000;
const WORK_PER_EDGE: usize = 200;
/// The most places that one diagnostic marks.
const MOST_MARKED: usize = 5;

pub(super) fn verify(protocol: &Protocol, report: &mut Vec<Diagnostic>) {
    let graph = &protocol.graph;
    let timed: Vec<EdgeId> = graph
        .edge_ids()
        .filter(|edge| !bounds(protocol, *edge).is_empty())
        .collect();
    if timed.iter().all(|edge| is_met_at_once(protocol, *edge)) {
        return;
    }
    let mut open = BTreeMap::new();
    for edge in &timed {
        if bounds(protocol, *edge)
            .iter()
            .any(|bound| constant(&bound.limit).is_none())
        {
            open.insert(span(graph, *edge), "this depends on a value");
        }
    }
    let mut is_cut_short = true;
    if let Some(automata) = Automata::new(protocol, MOST_CLOCKS) {
        let findings = explore(graph, &automata, WORK + WORK_PER_EDGE * graph.edges.len());
        let impossible = report_impossible(graph, &automata, &findings, report);
        for (edges, stuck) in &findings.stuck {
            if !edges
                .iter()
                .all(|edge| impossible.contains(&span(graph, *edge)))
            {
                report.push(too_late(protocol, &automata, edges, stuck));
            }
        }
        for (edge, clock) in endless::doomed(protocol) {
            let span = span(graph, edge);
            if !impossible.contains(&span) && !findings.stuck.keys().flatten().any(|e| *e == edge) {
                let name = &protocol.lowering.slots()[clock.index()].name;
                let message = format!("this loop never ends and never resets `{name}`");
                let warning = Diagnostic::new(MAY_BE_TOO_LATE, span, message);
                report.push(
                    warning
                        .label("so this deadline passes in the end")
                        .help("reset the clock in the loop, or give the loop a way out"),
                );
            }
        }
        let is_settled = |edge: &EdgeId| findings.stuck.keys().flatten().any(|stuck| stuck == edge);
        for edge in findings.doubtful.iter().filter(|edge| !is_settled(edge)) {
            let cause = "this depends on earlier values, or on what happens side by side";
            open.entry(span(graph, *edge)).or_insert(cause);
        }
        open.retain(|span, _| !impossible.contains(span));
        is_cut_short = findings.is_cut_short;
    }
    if let Some(first) = timed.first().filter(|_| is_cut_short) {
        open.insert(
            span(graph, *first),
            "the protocol has too many clocks or schedules to try",
        );
    }
    let mut open = open.into_iter().take(MOST_MARKED);
    if let Some((span, cause)) = open.next() {
        let message = "left to run time: whether every deadline can always be met";
        let note = Diagnostic::new(LEFT_TO_RUN_TIME, span, message).label(cause);
        report.push(open.fold(note, |note, (span, cause)| note.related(span, cause)));
    }
}

/// Whether the only bounds of `edge` are `within`s, which its sender meets by not waiting.
fn is_met_at_once(protocol: &Protocol, edge: EdgeId) -> bool {
    let is_met = |bound: &Bound| {
        is_hidden(protocol, bound.clock) && nanos(bound).is_some_and(|limit| limit >= 0)
    };
    bounds(protocol, edge).iter().all(is_met) && !awaits_runs(protocol, edge)
}

/// Whether `clock` is that of a `within`.
fn is_hidden(protocol: &Protocol, clock: SlotId) -> bool {
    let restarts_on_retry = true;
    protocol.lowering.slots()[clock.index()].kind == SlotKind::Clock { restarts_on_retry }
}

/// From the first bound of a message to its last.
fn span(graph: &Graph, edge: EdgeId) -> Span {
    let clauses = graph[edge].clauses().iter();
    let timed =
        clauses.filter(|clause| clause.get::<When>().is_some() || clause.get::<Within>().is_some());
    (timed.map(|clause| clause.span).reduce(Span::to)).unwrap_or(graph[edge].span)
}

/// Reports the bounds that no schedule meets, in any call of their protocol, and returns them.
fn report_impossible(
    graph: &Graph,
    automata: &Automata,
    findings: &Findings,
    report: &mut Vec<Diagnostic>,
) -> BTreeSet<Span> {
    let mut faults = BTreeMap::new();
    if !findings.is_cut_short {
        let met: BTreeSet<Span> = findings
            .possible
            .iter()
            .map(|edge| span(graph, *edge))
            .collect();
        for edge in findings
            .attempted
            .iter()
            .filter(|edge| !met.contains(&span(graph, **edge)))
        {
            faults.insert(
                span(graph, *edge),
                (*edge, "however the messages before it are timed"),
            );
        }
    }
    let mut anything = Zone::at_zero(automata.largest.len());
    (1..automata.largest.len()).for_each(|clock| anything.free(clock));
    for send in automata
        .states
        .iter()
        .flatten()
        .flat_map(|state| &state.sends)
    {
        if !send.window.is_empty() && anything.clone().within(&approach(&send.window)).is_none() {
            faults.insert(
                span(graph, send.edges[0]),
                (send.edges[0], "no reading of the clock fits"),
            );
        }
    }
    for (span, (edge, cause)) in &faults {
        let (letter, run) = (graph.letter(*edge), graph.path_to(graph[*edge].source));
        let message = format!(
            "{} can never send `{}` in time",
            graph.role_name(letter.from),
            letter.label
        );
        let run = run.into_iter().map(|edge| graph.describe(edge)).collect();
        report.push(
            Diagnostic::new(CANNOT_BE_MET, *span, message)
                .label(*cause)
                .run(run),
        );
    }
    faults.into_keys().collect()
}

fn too_late(
    protocol: &Protocol,
    automata: &Automata,
    edges: &[EdgeId],
    stuck: &Stuck,
) -> Diagnostic {
    let graph = &protocol.graph;
    let sender = graph.letter(edges[0]).from;
    let role = graph.role_name(sender);
    let read: BTreeSet<_> = edges
        .iter()
        .flat_map(|edge| bounds(protocol, *edge))
        .map(|bound| bound.clock)
        .collect();
    let readings = automata.clocks_of(sender).filter_map(|clock| {
        let (_, slot) = automata.clocks[clock - 1];
        let declared = &protocol.lowering.slots()[slot.index()];
        let reading = Value::duration(stuck.zone.least(clock))?.to_text()?;
        (read.contains(&slot) && !is_hidden(protocol, slot))
            .then(|| format!("`{}` reads {reading}", declared.name))
    });
    let labels = edges
        .iter()
        .take(MOST_MARKED)
        .map(|edge| format!("`{}`", graph.letter(*edge).label));
    let message = format!(
        "{role} can be due to send {} when no time is right for it",
        list(labels, "or")
    );
    let warning = Diagnostic::new(MAY_BE_TOO_LATE, span(graph, edges[0]), message)
        .label(format!("{role} can come here when {}", list(readings, "and")))
        .run(stuck.run.iter().map(|edge| graph.describe(*edge)).collect())
        .help(match stuck.has_begun {
            true => "bound the messages before it, reset the clock later, or add a branch for being late",
            false => "a role's clocks start at zero with its first message, so that one cannot wait for them",
        });
    let others = edges.iter().take(MOST_MARKED).skip(1);
    others.fold(warning, |warning, edge| {
        warning.related(span(graph, *edge), "nor can this be met then")
    })
}
