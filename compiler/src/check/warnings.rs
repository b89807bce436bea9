//! What can be implemented, but is probably not meant.

use sessc_ir::monitor::StateId;

use super::runs::{Point, Runs};
use super::{END_UNKNOWN, MAY_STARVE, UNUSED_ROLE};
use crate::diagnostic::Diagnostic;
use crate::graph::{Graph, NodeId};
use crate::project::{Subsets, View};

/// Finding a run costs a search of the whole graph, so only the first warnings get one.
const WITH_RUNS: usize = 10;

pub(super) struct Warner {
    is_explicit: bool,
    runs_left: usize,
}

impl Warner {
    pub fn new(is_explicit: bool) -> Self {
        Warner {
            is_explicit,
            runs_left: WITH_RUNS,
        }
    }

    pub fn about(
        &mut self,
        view: &View<'_>,
        subsets: &Subsets,
        is_unused: bool,
    ) -> Vec<Diagnostic> {
        let (graph, machine) = (view.graph, &subsets.machine);
        let role = &graph.roles[view.role.index()];
        if is_unused {
            return vec![Diagnostic::new(
                UNUSED_ROLE,
                role.span,
                format!("{role} never sends or receives"),
            )];
        }
        // A role that nobody has connected to is in no session yet.
        let in_session = machine
            .state_ids()
            .filter(|id| !(self.is_explicit && *id == machine.initial));
        let waits = in_session.filter_map(|id| {
            let receive = machine[id]
                .transitions
                .iter()
                .find(|next| graph[next.letter].to == view.role)?;
            Some((id, graph[receive.edges[0]].span))
        });
        let untold = waits
            .clone()
            .find(|(id, _)| machine[*id].is_final && machine[*id].region == Graph::BODY);
        let loops = waits
            .filter(|(id, _)| !machine[*id].is_final)
            .flat_map(|(id, span)| {
                let members = subsets.members[id.index()]
                    .iter()
                    .map(|member| &view.nodes[*member]);
                members.filter_map(move |node| {
                    Some((
                        node.silent.is_empty() && node.visible.is_empty(),
                        id,
                        span,
                        node.silent_cycle?,
                    ))
                })
            });
        let starved = loops.min_by_key(|(is_trap, ..)| !is_trap);

        let mut warnings = Vec::new();
        if let Some((state, span)) = untold {
            let run = self.run(
                view,
                subsets,
                state,
                |node| graph[node].is_final,
                &format!("the session has ended, and {role} still waits"),
            );
            let warning = Diagnostic::new(
                END_UNKNOWN,
                span,
                format!("{role} is not always told that the session has ended"),
            )
            .label(format!("{role} cannot know that this will not come"));
            warnings.push(
                warning
                    .run(run)
                    .help(format!("end each branch with a message to {role}")),
            );
        }
        if let Some((is_trap, state, span, cycle)) = starved {
            let last = if is_trap {
                "the others now loop for ever"
            } else {
                "the others can now loop as long as they like"
            };
            let run = self.run(view, subsets, state, |node| node == cycle, last);
            let mut warning =
                Diagnostic::new(MAY_STARVE, span, format!("{role} may wait for ever"))
                    .label(format!("{role} waits for this"));
            let place = graph[cycle]
                .choice
                .or(graph[cycle].edges.first().map(|edge| graph[*edge].span));
            if let Some(place) = place {
                warning = warning.related(
                    place,
                    format!("the others can come back here without {role}"),
                );
            }
            warnings.push(warning.run(run));
        }
        warnings
    }

    fn run(
        &mut self,
        view: &View<'_>,
        subsets: &Subsets,
        state: StateId,
        wanted: impl Fn(NodeId) -> bool,
        last: &str,
    ) -> Vec<String> {
        let Some(left) = self.runs_left.checked_sub(1) else {
            return Vec::new();
        };
        self.runs_left = left;
        let mut runs = Runs::new(view, subsets);
        let found = runs.find(|point: &Point| point.1 == state && wanted(point.0));
        let steps = found.map(|point| runs.steps_to(point));
        steps
            .filter(|steps| !steps.is_empty())
            .map_or_else(Vec::new, |steps| [steps, vec![last.to_owned()]].concat())
    }
}
