//! Turns a machine's faults into errors: a shortest run that goes wrong, the choice behind it, and
//! the message that would mend it.

use std::collections::{HashMap, HashSet};

use sessc_ir::monitor::StateId;

use super::runs::{Parting, Point, Runs};
use super::validity::{Act, Fault};
use super::{BLIND_SEND, MIXED, RACE, steps};
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, Graph, LetterId, NodeId, TOO_LARGE};
use crate::project::{Availability, Subsets, View};
use crate::source::Span;

/// How many faults of one role are traced. Those with one cause make one error.
const TRACED: usize = 8;

pub(super) fn explain(
    view: &View<'_>,
    subsets: &Subsets,
    mut faults: HashMap<StateId, Vec<Fault>>,
    availability: &mut Availability<'_>,
) -> Result<Vec<Diagnostic>, Diagnostic> {
    if faults.is_empty() {
        return Ok(Vec::new());
    }
    let mut witness = Witness {
        view,
        graph: view.graph,
        subsets,
        runs: Runs::new(view, subsets),
        allowed: HashMap::new(),
    };
    let (mut errors, mut causes, mut traced) = (Vec::new(), HashSet::new(), 0);
    while let Some(point) = witness
        .runs
        .next()
        .filter(|_| traced < TRACED && !faults.is_empty())
    {
        let mut candidates = faults.get(&point.1).into_iter().flatten().copied();
        let Some(fault) = candidates.find(|fault| witness.shows(*fault, point.0)) else {
            continue;
        };
        let (error, cause) = match fault {
            Fault::Blind(act) => witness.blind(point, act),
            Fault::Mixed(act) => witness.mixed(point, act),
            Fault::Race { edge, early } => witness.race(point, edge, early, availability)?,
        };
        errors.extend(causes.insert(cause).then_some(error));
        faults.remove(&point.1);
        traced += 1;
    }
    if errors.is_empty() {
        let role = &view.graph.roles[view.role.index()];
        let message = format!(
            "{role} cannot follow this protocol, and the run that shows it is too long to find"
        );
        return Err(Diagnostic::new(TOO_LARGE, role.span, message));
    }
    Ok(errors)
}

struct Witness<'a> {
    view: &'a View<'a>,
    graph: &'a Graph,
    subsets: &'a Subsets,
    runs: Runs<'a>,
    /// For an act, the nodes from which others' messages alone can lead to it.
    allowed: HashMap<Act, Vec<bool>>,
}

/// An error, and the place that it blames.
type Blamed = (Diagnostic, Span);

impl Witness<'_> {
    fn role(&self) -> &str {
        self.graph.role_name(self.view.role)
    }

    fn offers(&self, node: NodeId, act: Act) -> bool {
        let node = &self.graph[node];
        match act {
            Act::Send(letter) => node
                .edges
                .iter()
                .any(|edge| self.graph[*edge].letter == letter),
            Act::Start(region) => node.starts.contains(&region),
            Act::Stop => node.is_final,
        }
    }

    fn receive_at(&self, node: NodeId) -> Option<EdgeId> {
        let mut edges = self.graph[node].edges.iter().copied();
        edges.find(|edge| self.graph.letter(*edge).to == self.view.role)
    }

    /// Another role that is free to end the session at `node`.
    fn stopper(&self, node: NodeId) -> Option<&str> {
        let sender = self
            .graph
            .sender(node)
            .filter(|sender| *sender != self.view.role)?;
        self.graph[node]
            .is_final
            .then(|| self.graph.role_name(sender))
    }

    /// Whether a run that stands at `node` goes wrong by this fault.
    fn shows(&mut self, fault: Fault, node: NodeId) -> bool {
        match fault {
            Fault::Blind(act) => {
                if !self.allowed.contains_key(&act) {
                    self.allowed.insert(act, self.silently_reaching(act));
                }
                !self.allowed[&act][node.index()]
                    || (act != Act::Stop && self.stopper(node).is_some())
            }
            Fault::Mixed(_) => self.receive_at(node).is_some(),
            Fault::Race { edge, .. } => self.graph[edge].source == node,
        }
    }

    fn silently_reaching(&self, act: Act) -> Vec<bool> {
        let graph = self.graph;
        let mut sources = vec![Vec::new(); graph.nodes.len()];
        for edge in graph
            .edges
            .iter()
            .filter(|edge| !graph[edge.letter].involves(self.view.role))
        {
            sources[edge.target.index()].push(edge.source);
        }
        let mut reaches = vec![false; graph.nodes.len()];
        let mut todo: Vec<NodeId> = graph
            .node_ids()
            .filter(|node| self.offers(*node, act))
            .collect();
        while let Some(node) = todo.pop() {
            reaches[node.index()] = true;
            todo.append(&mut sources[node.index()]);
        }
        reaches
    }

    /// The edge that the role takes by an act: at `node` if it is there, or else in `state`.
    fn edge_of(&self, act: Act, node: Option<NodeId>, state: StateId) -> Option<EdgeId> {
        let graph = self.graph;
        match act {
            Act::Send(letter) => {
                let edges = &self.subsets.machine[state].on(letter)?.edges;
                edges
                    .iter()
                    .find(|edge| Some(graph[**edge].source) == node)
                    .or(edges.first())
                    .copied()
            }
            Act::Start(region) => graph[graph[region].entry].edges.first().copied(),
            Act::Stop => None,
        }
    }

    fn parting(&self, point: Point, act: Act) -> (Option<Parting>, Option<EdgeId>) {
        let parting = self.runs.parting(&self.runs.path_in_region(point), |node| {
            self.offers(node, act)
        });
        let edge = self.edge_of(act, parting.as_ref().map(|parting| parting.end), point.1);
        (parting, edge)
    }

    fn span_of(&self, edge: Option<EdgeId>) -> Span {
        edge.map_or(self.graph.roles[self.view.role.index()].span, |edge| {
            self.graph[edge].span
        })
    }

    fn blind(&self, point: Point, act: Act) -> Blamed {
        let (parting, edge) = self.parting(point, act);
        let role = self.role();
        let (what, step) = match edge {
            Some(edge) => (
                format!("send `{}()`", self.graph.letter(edge).label),
                self.graph.describe(edge),
            ),
            None => ("stop".to_owned(), format!("{role} stops")),
        };
        let mut run = self.runs.steps_to(point);
        let stopper = self
            .stopper(point.0)
            .filter(|_| self.allowed[&act][point.0.index()]);
        run.extend(stopper.map(|stopper| format!("{stopper} stops")));
        run.push(format!("{step}, which this branch does not allow"));
        let error = Diagnostic::new(
            BLIND_SEND,
            self.span_of(edge),
            format!("{role} cannot know whether to {what}"),
        );
        let error = error.label(format!(
            "{role} may do this on one branch and not on another"
        ));
        if let Some(stopper) = stopper {
            let choice = self.graph[point.0].choice;
            let place = choice.unwrap_or(self.graph[self.graph[point.0].edges[0]].span);
            let error = error.related(
                place,
                format!("{stopper} may stop here, and {role} is not told"),
            );
            let help = format!("have {stopper} send {role} a different label on each branch");
            return (error.run(run).help(help), place);
        }
        self.blame(error.run(run), point, parting)
    }

    fn mixed(&self, point: Point, act: Act) -> Blamed {
        let edge = self.edge_of(act, None, point.1);
        let receive = self.receive_at(point.0);
        let role = self.role();
        let mut run = self.runs.steps_to(point);
        run.extend(steps(self.graph, receive));
        run.extend(edge.map(|edge| {
            format!(
                "{} before that arrives, and the two cross",
                self.graph.describe(edge)
            )
        }));
        let error = Diagnostic::new(
            MIXED,
            self.span_of(edge),
            format!("{role} cannot know whether to send or to wait"),
        )
        .label(format!("{role} sends on this branch"))
        .related(self.span_of(receive), format!("{role} waits on this one"));
        let path = [self.runs.path_in_region(point), Vec::from_iter(receive)].concat();
        self.blame(
            error.run(run),
            point,
            self.parting_before_last(&path, |node| self.offers(node, act)),
        )
    }

    fn race(
        &self,
        point: Point,
        edge: EdgeId,
        early: LetterId,
        availability: &mut Availability<'_>,
    ) -> Result<Blamed, Diagnostic> {
        let graph = self.graph;
        let found = availability.heads_at(graph[edge].target, graph[early].from, self.view.role)?;
        let head = found
            .heads
            .iter()
            .find(|(head, _)| graph[*head].letter == early);
        let trail = head
            .map(|(_, place)| found.trail(*place))
            .unwrap_or_default();
        let (role, label, sender) = (
            self.role(),
            &graph[early].label,
            graph.role_name(graph[early].from),
        );
        let mut run = self.runs.steps_to(point);
        run.push(format!("{}, which is slow to arrive", graph.describe(edge)));
        run.extend(steps(graph, trail.iter().copied()));
        run.push(format!(
            "{role} receives `{label}()` from {sender} first, and follows the wrong branch"
        ));

        let path = [self.runs.path_in_region(point), vec![edge]].concat();
        let parting = self.parting_before_last(&path, |node| self.offers(node, Act::Send(early)));
        let expected = self.edge_of(
            Act::Send(early),
            parting.as_ref().map(|parting| parting.end),
            point.1,
        );
        let (late, expected) = (self.span_of(trail.last().copied()), self.span_of(expected));
        let message = format!(
            "`{label}()` from {sender} can reach {role} early, and be taken for another branch"
        );
        let mut error = Diagnostic::new(RACE, late, message).label("this can arrive early");
        error = error.related(graph[edge].span, "it can overtake this");
        if expected != late {
            error = error.related(expected, "and looks like this");
        }
        Ok(self.blame(error.run(run), point, parting))
    }

    /// As [`Runs::parting`], for a path whose last message the role has not received yet.
    fn parting_before_last(
        &self,
        path: &[EdgeId],
        wanted: impl Fn(NodeId) -> bool,
    ) -> Option<Parting> {
        let (&taken, before) = path.split_last()?;
        let graph = self.graph;
        let is_silent = |edge: &&EdgeId| !graph.letter(**edge).involves(self.view.role);
        let node = graph[taken].source;
        if wanted(node) {
            let other = *graph[node].edges.iter().find(|other| **other != taken)?;
            return Some(Parting {
                taken,
                other,
                end: node,
            });
        }
        let mut todo: Vec<_> = graph[node]
            .edges
            .iter()
            .filter(is_silent)
            .map(|edge| (*edge, *edge))
            .collect();
        let mut visited = HashSet::from([node]);
        while let Some((other, edge)) = todo.pop() {
            let end = graph[edge].target;
            if wanted(end) {
                return Some(Parting { taken, other, end });
            }
            if visited.insert(end) {
                todo.extend(
                    graph[end]
                        .edges
                        .iter()
                        .filter(is_silent)
                        .map(|next| (other, *next)),
                );
            }
        }
        self.runs.parting(before, wanted)
    }

    /// Marks the choice that the role does not learn of, and suggests how to tell it.
    fn blame(&self, mut error: Diagnostic, point: Point, parting: Option<Parting>) -> Blamed {
        let graph = self.graph;
        let path = self.runs.path_in_region(point);
        let last_choice = path
            .iter()
            .rfind(|edge| graph[graph[**edge].source].choice.is_some());
        let Some(taken) = parting
            .as_ref()
            .map(|parting| parting.taken)
            .or(last_choice.copied())
        else {
            let cause = error.primary.span;
            return (error, cause);
        };
        let (role, chooser) = (self.role(), graph.role_name(graph.letter(taken).from));
        let choice = graph[graph[taken].source]
            .choice
            .unwrap_or(graph[taken].span);
        error = error.related(
            choice,
            format!("{chooser} chooses here, and {role} is not told"),
        );
        let branches = [Some(taken), parting.map(|parting| parting.other)];
        for (edge, text) in branches.into_iter().flatten().zip([
            "the run takes this branch",
            &format!("{role} cannot rule out this branch"),
        ]) {
            let is_marked = error
                .related
                .iter()
                .chain([&error.primary])
                .any(|label| label.span == graph[edge].span);
            if !is_marked {
                error = error.related(graph[edge].span, text);
            }
        }
        let help = match branches
            .map(|edge| edge.filter(|edge| !graph.letter(*edge).involves(self.view.role)))
        {
            _ if chooser == role => {
                format!("give each branch a message of its own to or from {role}")
            }
            [Some(one), Some(two)] => {
                let [one, two] =
                    [(one, two), (two, one)].map(|(edge, other)| self.notice(edge, other));
                format!("tell {role} on each branch: add {one}, and {two}")
            }
            [Some(edge), None] | [None, Some(edge)] => {
                format!("tell {role}: add {}", self.notice(edge, edge))
            }
            [None, None] => format!("have {chooser} send {role} a different label on each branch"),
        };
        (error.help(help), choice)
    }

    /// A message that tells the role that `edge` was taken, and not `other`.
    fn notice(&self, edge: EdgeId, other: EdgeId) -> String {
        let graph = self.graph;
        let letter = graph.letter(edge);
        let (from, to) = (graph.role_name(letter.from), graph.role_name(letter.to));
        let is_ambiguous = edge != other && letter.label == graph.letter(other).label;
        let suffix = if is_ambiguous { to } else { "" };
        let label = &letter.label;
        format!(
            "`{label}{suffix}() from {from} to {};` after `{label}()` to {to}",
            self.role()
        )
    }
}
