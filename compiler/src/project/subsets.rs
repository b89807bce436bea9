//! The subset construction: a state is everywhere that the protocol may be, as far as a role knows.

use std::collections::HashMap;

use sessc_ir::monitor::StateId;

use super::{Machine, State, Transition, View};
use crate::diagnostic::Diagnostic;
use crate::graph::{EdgeId, MISPLACED_REGION, RegionId, TOO_LARGE};
use crate::progress::{self, Progress};
use crate::syntax::tree::RegionKind;

const MAX_STATES: usize = 250_000;
const MAX_WORK: usize = 20_000_000;

pub(crate) struct Subsets {
    pub machine: Machine,
    /// The nodes of the view that each state stands for.
    pub members: Vec<Vec<usize>>,
    pub entries: HashMap<RegionId, StateId>,
}

struct Construction<'v> {
    view: &'v View<'v>,
    subsets: Subsets,
    by_kernel: HashMap<Vec<usize>, StateId>,
    /// By the gate that was passed, if any, and the members.
    by_members: HashMap<(Option<usize>, Vec<usize>), StateId>,
    gates: Vec<(StateId, usize)>,
    /// For each node of the view, the last closure that took it in.
    stamps: Vec<usize>,
    work: usize,
}

impl Subsets {
    /// Edges with one letter stay apart if `class` tells them apart.
    pub fn new(view: &View<'_>, class: impl Fn(EdgeId) -> usize) -> Result<Subsets, Diagnostic> {
        let (machine, members, entries, by_kernel, by_members, gates) = Default::default();
        let subsets = Subsets {
            machine,
            members,
            entries,
        };
        let stamps = vec![usize::MAX; view.nodes.len()];
        let mut construction = Construction {
            view,
            subsets,
            by_kernel,
            by_members,
            gates,
            stamps,
            work: 0,
        };
        for (region, entry) in &view.entries {
            let state = construction.state(vec![*entry], *region)?;
            construction.subsets.entries.insert(*region, state);
            if view.graph[*region].kind == Some(RegionKind::Anytime) {
                construction.subsets.machine.anytime.push(state);
            }
        }
        let mut next = 0;
        while next < construction.subsets.members.len() {
            construction.expand(next, &class)?;
            next += 1;
        }
        construction.link_regions()?;
        Ok(construction.subsets)
    }
}

impl Construction<'_> {
    fn spend(&mut self, work: usize) -> Result<(), Diagnostic> {
        progress::report(Progress::Working);
        self.work += work;
        if self.work <= MAX_WORK && self.subsets.members.len() <= MAX_STATES {
            return Ok(());
        }
        let role = &self.view.graph.roles[self.view.role.index()];
        let message = format!("the machine of {role} is too large to build");
        let limit = format!("it passes {MAX_STATES} states or {MAX_WORK} steps of work");
        Err(Diagnostic::new(TOO_LARGE, role.span, message).label(limit))
    }

    fn state(&mut self, kernel: Vec<usize>, region: RegionId) -> Result<StateId, Diagnostic> {
        if let Some(known) = self.by_kernel.get(&kernel) {
            return Ok(*known);
        }
        let nodes = &self.view.nodes;
        let (gate, mut todo) = match (&kernel[..], &nodes[kernel[0]].gate) {
            ([gate], Some((_, past))) => (Some(*gate), vec![*past]),
            _ => (None, kernel.clone()),
        };
        let stamp = self.by_kernel.len();
        let mut members = Vec::new();
        while let Some(node) = todo.pop() {
            if std::mem::replace(&mut self.stamps[node], stamp) != stamp {
                if let Some((branches, _)) = &nodes[node].gate {
                    return Err(self.unannounced(branches[0]));
                }
                members.push(node);
                todo.extend(&nodes[node].silent);
                self.spend(1 + nodes[node].silent.len())?;
            }
        }
        members.sort_unstable();
        let fresh = StateId(self.subsets.members.len() as u32);
        let state = *self
            .by_members
            .entry((gate, members))
            .or_insert_with_key(|(_, members)| {
                let is_final = members.iter().any(|member| nodes[*member].is_final);
                self.subsets.machine.states.push(State {
                    is_final,
                    region,
                    ..State::default()
                });
                self.subsets.members.push(members.clone());
                self.gates.extend(gate.map(|gate| (fresh, gate)));
                fresh
            });
        self.by_kernel.insert(kernel, state);
        Ok(state)
    }

    fn unannounced(&self, region: RegionId) -> Diagnostic {
        let role = self.view.graph.role_name(self.view.role);
        let message = format!("{role} cannot tell when this block begins");
        Diagnostic::new(MISPLACED_REGION, self.view.graph[region].span, message)
            .help(format!("put a message to or from {role} just before it"))
    }

    fn overlapping(&self, runs: RegionId, branch: RegionId) -> Diagnostic {
        let View { graph, role, .. } = self.view;
        let role = graph.role_name(*role);
        let message = format!("{role} may still hear of a new run when this block begins");
        Diagnostic::new(MISPLACED_REGION, graph[branch].span, message)
            .related(graph[runs].span, "a run of this block")
            .help(format!("have the role that starts the runs send {role} each one's first message, and then a last one"))
    }

    fn expand(&mut self, state: usize, class: &impl Fn(EdgeId) -> usize) -> Result<(), Diagnostic> {
        let View { graph, nodes, .. } = self.view;
        let visible = self.subsets.members[state]
            .iter()
            .flat_map(|member| &nodes[*member].visible);
        let mut moves: Vec<_> = visible
            .map(|(edge, to)| ((graph[*edge].letter, class(*edge)), *edge, *to))
            .collect();
        self.spend(moves.len())?;
        moves.sort_unstable();
        let region = self.subsets.machine.states[state].region;
        for group in moves.chunk_by(|a, b| a.0 == b.0) {
            let mut kernel: Vec<usize> = group.iter().map(|(.., to)| *to).collect();
            kernel.sort_unstable();
            kernel.dedup();
            let transition = Transition {
                letter: group[0].0.0,
                to: self.state(kernel, region)?,
                edges: group.iter().map(|(_, edge, _)| *edge).collect(),
            };
            self.subsets.machine.states[state]
                .transitions
                .push(transition);
        }
        Ok(())
    }

    fn link_regions(&mut self) -> Result<(), Diagnostic> {
        let nodes = &self.view.nodes;
        let Subsets {
            machine,
            members,
            entries,
        } = &mut self.subsets;
        for (state, gate) in &self.gates {
            let branches = nodes[*gate].gate.iter().flat_map(|(branches, _)| branches);
            machine.states[state.index()].forks = branches.map(|region| entries[region]).collect();
        }
        let mut standing = Vec::new();
        for (state, members) in machine.state_ids().zip(members) {
            let regions = members.iter().flat_map(|member| &nodes[*member].starts);
            standing.extend(regions.map(|region| (*region, state)));
        }
        standing.sort_unstable();
        for group in standing.chunk_by(|a, b| a.0 == b.0) {
            self.open(group[0].0, group.iter().map(|(_, state)| *state).collect())?;
        }
        Ok(())
    }

    /// Lets runs of `region` start in the states `todo`, and in each later one in which news of a
    /// run may still be on its way.
    fn open(&mut self, region: RegionId, mut todo: Vec<StateId>) -> Result<(), Diagnostic> {
        let View { graph, role, .. } = self.view;
        let entry = self.subsets.entries[&region];
        let starter = graph.starter(region);
        let mut first_edges = self.subsets.machine[entry]
            .transitions
            .iter()
            .flat_map(|first| &first.edges);
        let hears_at_once = first_edges.all(|edge| graph[*edge].source == graph[region].entry);
        while let Some(state) = todo.pop() {
            let state = &mut self.subsets.machine.states[state.index()];
            if state.starts.last() == Some(&entry) {
                continue;
            }
            state.starts.push(entry);
            // The starter's later message comes after every opening message in their one queue.
            let closes = |next: &&Transition| {
                starter == Some(*role)
                    || (hears_at_once && starter == Some(graph[next.letter].from))
            };
            let onward = state.transitions.iter().filter(|next| !closes(next));
            let onward: Vec<StateId> = onward.map(|next| next.to).collect();
            let work = 1 + state.transitions.len();
            // A state that forks starts no run until its branches end, and they may need it to.
            let machine = &self.subsets.machine;
            if let Some(branch) = onward.iter().find_map(|next| machine[*next].forks.first()) {
                return Err(self.overlapping(region, machine[*branch].region));
            }
            todo.extend(onward);
            self.spend(work)?;
        }
        Ok(())
    }
}
