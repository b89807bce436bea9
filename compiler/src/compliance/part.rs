//! A local protocol's machine with names in place of numbers, so that two can be compared.

use sessc_ir::monitor::StateId;
use sessc_ir::types::Field;

use super::guards::Cases;
use crate::diagnostic::list;
use crate::graph::EdgeId;
use crate::local::LocalProtocol;
use crate::project::State;
use crate::source::Span;

pub struct Part<'a> {
    pub local: &'a LocalProtocol,
    moves: Vec<Vec<Move<'a>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Action<'a> {
    pub is_send: bool,
    pub peer: &'a str,
    pub label: &'a str,
    /// Which of the [`Cases`] of the message it is.
    pub case: usize,
}

pub struct Move<'a> {
    pub action: Action<'a>,
    pub to: StateId,
    /// Where it is first written.
    pub span: Span,
    pub edges: &'a [EdgeId],
    /// The fields of each of those.
    pub payloads: Vec<&'a [Field]>,
}

impl<'a> Action<'a> {
    /// Whatever its guard.
    pub fn of(local: &'a LocalProtocol, edge: EdgeId) -> Self {
        let letter = local.graph.letter(edge);
        Action {
            is_send: letter.from == local.role,
            peer: local.graph.role_name(letter.peer(local.role)),
            label: &letter.label,
            case: 0,
        }
    }

    /// As "`pay` to Bank".
    pub fn phrase(self) -> String {
        let way = if self.is_send { "to" } else { "from" };
        format!("`{}` {way} {}", self.label, self.peer)
    }

    /// As "sends `pay` to Bank".
    pub fn deed(self) -> String {
        let verb = if self.is_send { "sends" } else { "receives" };
        format!("{verb} {}", self.phrase())
    }
}

impl<'a> Part<'a> {
    pub fn new(local: &'a LocalProtocol, cases: &Cases<'_>) -> Self {
        let graph = &local.graph;
        let moves_of = |state: &'a State| {
            let each = state.transitions.iter().map(|next| Move {
                action: Action {
                    case: cases.of(local, next.edges[0]),
                    ..Action::of(local, next.edges[0])
                },
                edges: &next.edges,
                to: next.to,
                span: graph[next.edges[0]].span,
                payloads: next.edges.iter().map(|it| &*graph[*it].fields).collect(),
            });
            let mut moves: Vec<_> = each.collect();
            moves.sort_by_key(|it| it.span);
            moves
        };
        let moves = local.machine.states.iter().map(moves_of).collect();
        Part { local, moves }
    }

    pub fn name(&self) -> &str {
        &self.local.name.text
    }

    pub fn moves(&self, state: StateId) -> &[Move<'a>] {
        &self.moves[state.index()]
    }

    pub fn actions(&self) -> impl Iterator<Item = Action<'a>> {
        self.moves.iter().flatten().map(|it| it.action)
    }

    pub fn waits(&self, state: StateId) -> bool {
        (self.moves(state).first()).is_some_and(|it| !it.action.is_send)
    }

    pub fn may_end(&self, state: StateId) -> bool {
        self.local.machine[state].is_final || self.moves(state).is_empty()
    }

    /// What it may do in a state, as "sends `a` to B or `b` to B".
    pub fn offer(&self, moves: &[&Move<'_>]) -> String {
        let is_send = moves.first().is_some_and(|it| it.action.is_send);
        let verb = if is_send { "sends" } else { "waits for" };
        let phrases = list(moves.iter().map(|it| it.action.phrase()), "or");
        format!("{} {verb} {phrases}", self.name())
    }

    /// The first messages of a block, with those of the blocks that open it.
    pub fn openers(&self, entry: StateId) -> Vec<&Move<'a>> {
        let state = &self.local.machine[entry];
        let inner = state.starts.iter().chain(&state.forks);
        let inner = inner.flat_map(|entry| self.openers(*entry));
        self.moves(entry).iter().chain(inner).collect()
    }

    pub fn has_blocks(&self) -> bool {
        self.local.graph.regions.len() > 1
    }

    /// Whether it talks to one peer at a time.
    pub fn is_directed(&self) -> bool {
        let has_one_peer = |moves: &Vec<Move>| {
            (moves.windows(2)).all(|two| two[0].action.peer == two[1].action.peer)
        };
        !self.has_blocks() && self.moves.iter().all(has_one_peer)
    }

    pub fn first_clause(&self) -> Option<Span> {
        let graph = &self.local.graph;
        let own = (graph.edges.iter()).filter(|edge| graph[edge.letter].involves(self.local.role));
        let clauses = own.flat_map(|edge| {
            let fields = edge.syntax.signature.fields.iter().flatten();
            let refinements = fields.filter_map(|field| field.refinement.as_ref());
            edge.clauses().iter().chain(refinements)
        });
        clauses.map(|clause| clause.span).min()
    }

    pub fn starts_runs(&self) -> bool {
        let mut entries = self.local.machine.states.iter().flat_map(|it| &it.starts);
        entries.any(|entry| self.openers(*entry).iter().any(|it| it.action.is_send))
    }

    pub fn awaits_runs(&self, step: &Move<'_>) -> bool {
        let effects = |edge: &EdgeId| self.local.lowering.effects(*edge, self.local.role);
        (step.edges.iter().filter_map(effects)).any(|it| it.awaits_runs)
    }
}
