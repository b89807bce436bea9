//! What can be settled about guards before any message is sent: that something satisfies each,
//! that a choice always has a way on, and that a loop keeps its invariants.

mod history;
mod runs;

use std::collections::{BTreeMap, HashMap, HashSet};

use sessc_ir::expr::Expr;

use self::history::{Goal, History};
use self::runs::{Finding, Witness};
use super::codes::{BROKEN_INVARIANT, LEFT_TO_RUN_TIME, MAY_BE_STUCK, UNSATISFIABLE};
use super::{Reading, Values};
use crate::diagnostic::Diagnostic;
use crate::flow::Step;
use crate::graph::{EdgeId, NodeId};
use crate::plugin::Lowering;
use crate::solver::{Answer, Prover, Solver};
use crate::source::Span;

/// The budget for reasoning about histories, in the prover's steps and in calls of the solver.
const STEPS: usize = 2_000_000;
const CALLS: usize = 30;
/// Guards are also tried alone, with a budget that grows with their number.
const STEPS_PER_GUARD: usize = 500;
/// The most open questions that are marked in the text.
const MOST_MARKED: usize = 5;

/// The conjuncts of each edge's guard.
pub(super) type Guards = BTreeMap<EdgeId, Vec<(Reading, Span)>>;

struct Proofs<'a> {
    values: &'a Values<'a>,
    guards: &'a Guards,
    history: History<'a>,
    report: &'a mut Vec<Diagnostic>,
    open: BTreeMap<Span, &'static str>,
}

pub(super) fn prove<'a>(
    values: &'a Values<'a>,
    guards: &'a Guards,
    lowering: &'a Lowering,
    solver: Option<&dyn Solver>,
    report: &'a mut Vec<Diagnostic>,
) {
    let mut proofs = Proofs {
        values,
        guards,
        history: History::new(values, guards, lowering.slots()),
        report,
        open: BTreeMap::new(),
    };
    let alone = Prover::new(solver, STEPS + STEPS_PER_GUARD * guards.len(), CALLS);
    let prover = Prover::new(solver, STEPS, CALLS);
    if proofs.each_guard_can_hold(&alone) {
        for node in values.flow.graph.node_ids() {
            proofs.choice_goes_on(node, &prover);
        }
        proofs.invariants_hold(&prover);
    }
    proofs.note_what_is_open(alone.missed_solver() || prover.missed_solver());
}

impl Proofs<'_> {
    fn span(&self, edge: EdgeId) -> Span {
        let spans = || self.guards[&edge].iter().map(|(_, span)| *span);
        let (first, last) = (spans().min(), spans().max());
        first
            .zip(last)
            .map_or(self.values.flow.graph[edge].span, |(first, last)| {
                first.to(last)
            })
    }

    fn each_guard_can_hold(&mut self, alone: &Prover) -> bool {
        let (flow, graph) = (&self.values.flow, self.values.flow.graph);
        let in_context = Prover::new(None, STEPS / 4, 0);
        let mut dead: HashMap<EdgeId, &str> = HashMap::new();
        for edge in flow
            .edges()
            .into_iter()
            .filter(|edge| self.guards.contains_key(edge))
        {
            let goal = Goal::Passes(flow.message(edge));
            let encoded = self.history.encode(&[], false, &goal);
            match alone.solve(&encoded.problem) {
                Answer::Unsatisfiable => drop(dead.insert(edge, "no values satisfy this guard")),
                Answer::Unknown => drop(
                    self.open
                        .insert(self.span(edge), "whether anything satisfies this"),
                ),
                Answer::Satisfiable(_) if !encoded.needs_more => {}
                Answer::Satisfiable(_) => {
                    if let Finding::Never = self.history.search(&goal, &in_context) {
                        dead.insert(edge, "no values that can come this far satisfy this guard");
                    }
                }
            }
        }
        // A statement may be dead in one call of its protocol and needed in another. And what
        // follows a dead message needs no error of its own.
        let is_dead =
            |point| matches!(flow.step(point), Step::Message(edge) if dead.contains_key(&edge));
        let live = flow.reachable_without(&is_dead);
        let passes = |edge: &EdgeId| live.contains(&flow.message(*edge));
        let needed: HashSet<Span> = graph
            .edge_ids()
            .filter(passes)
            .map(|edge| graph[edge].span)
            .collect();
        let before = self.report.len();
        for edge in self
            .guards
            .keys()
            .filter(|edge| live.contains(&flow.stand(graph[**edge].source)))
        {
            if let Some(message) = dead
                .get(edge)
                .filter(|_| !needed.contains(&graph[*edge].span))
            {
                let error = Diagnostic::new(UNSATISFIABLE, self.span(*edge), *message);
                self.report.push(error.label(format!(
                    "so `{}` can never be sent",
                    graph.letter(*edge).label
                )));
            }
        }
        self.report.len() == before
    }

    fn choice_goes_on(&mut self, id: NodeId, prover: &Prover) {
        let (flow, graph) = (&self.values.flow, self.values.flow.graph);
        let node = &graph[id];
        let is_guarded = node.edges.iter().all(|edge| self.guards.contains_key(edge));
        if node.edges.len() < 2 || !is_guarded || node.is_final || !node.starts.is_empty() {
            return;
        }
        let sender = graph.letter(node.edges[0]).from;
        let branch = |edge: &EdgeId| {
            let parts = self.guards[edge]
                .iter()
                .map(|(part, _)| self.values.for_role(part, *edge, sender));
            Some((*edge, Expr::And(parts.collect::<Option<_>>()?)))
        };
        let span = node.choice.unwrap_or(graph[node.edges[0]].span);
        let branches = node.edges.iter().map(branch).collect::<Option<_>>();
        let goal = branches.map(|branches| Goal::Stuck(flow.stand(id), branches));
        match goal.map_or(Finding::Unsure, |goal| self.history.refute(&goal, prover)) {
            Finding::Never => {}
            Finding::Unsure => drop(self.open.insert(span, "whether some branch is always open")),
            Finding::Reached(witness) => {
                let role = graph.role_name(sender);
                let warning = Diagnostic::new(
                    MAY_BE_STUCK,
                    span,
                    format!("every guard of {role}'s choice can be false"),
                );
                let marked = (node.edges.iter().take(MOST_MARKED))
                    .fold(warning, |warning, edge| {
                        warning.related(self.span(*edge), "this is false then")
                    });
                self.report.push(
                    shown(marked, witness)
                        .help("add a branch for this case, or rule it out earlier"),
                );
            }
        }
    }

    fn invariants_hold(&mut self, prover: &Prover) {
        for invariant in self.values.invariants() {
            let goal = Goal::Breaks(invariant.holds.point(), invariant.holds.expr().clone());
            match self.history.refute(&goal, prover) {
                Finding::Never => {}
                Finding::Unsure => drop(
                    self.open
                        .insert(invariant.value, "whether this keeps the loop's invariant"),
                ),
                Finding::Reached(witness) => {
                    let warning = Diagnostic::new(
                        BROKEN_INVARIANT,
                        invariant.value,
                        "this can break the loop's invariant",
                    );
                    self.report.push(shown(
                        warning.related(invariant.span, "the invariant"),
                        witness,
                    ));
                }
            }
        }
    }

    fn note_what_is_open(&mut self, missed_solver: bool) {
        let mut open = self.open.iter();
        let Some((span, question)) = open.next() else {
            return;
        };
        let mut note = Diagnostic::new(
            LEFT_TO_RUN_TIME,
            *span,
            "left to run time: neither proved nor refuted",
        )
        .label(*question);
        for (span, question) in open.by_ref().take(MOST_MARKED - 1) {
            note = note.related(*span, *question);
        }
        if open.len() > 0 {
            note = note.note(format!("and {} more", open.len()));
        }
        if missed_solver {
            note = note.note("z3 may be able to decide this, if it is installed");
        }
        self.report.push(note);
    }
}

fn shown(diagnostic: Diagnostic, witness: Witness) -> Diagnostic {
    let diagnostic = diagnostic.run(witness.steps);
    match witness.values.is_empty() {
        true => diagnostic,
        false => diagnostic.label(format!("when {}", witness.values.join(", "))),
    }
}
