//! Lowers a property's `within` to a clock, with a bound on each message that can come while a
//! response is owed.
//!
//! Where the protocol alone says when that is, nothing more is needed. Otherwise the role keeps a
//! list of the triggers that are still open, and the oldest sets the bound.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{
    Assignment, Bound, Clause, Comparison, Guard, Slot, SlotId, SlotKind, ViolationKind,
};
use sessc_ir::value::Value;

use super::catalogue::{Catalogue, MessageId};
use super::codes::UNENFORCEABLE;
use super::condition::Read;
use super::ledger::{Ledger, is_empty};
use super::program::is_run;
use super::promise::{Promise, Setting};
use super::syntax::Response;
use crate::diagnostic::Diagnostic;
use crate::expr::MAX_DEPTH;
use crate::flow::{Flow, Point, Reach, Step};
use crate::graph::{EdgeId, Graph, RegionId};
use crate::plugin::{Analysis, Effects, Lowering};
use crate::source::Span;
use crate::syntax::tree::RegionKind;

/// The levels that the list's upkeep puts around a condition.
const WRAPPING: usize = 6;

/// What one message needs. All its occurrences get the same, so that no role has to tell them apart.
#[derive(Clone, Copy, Default)]
struct Needs {
    bound: bool,
    /// Its sender responds, and after it no response can come: it must leave nothing open.
    is_last_chance: bool,
}

struct Deadline<'a> {
    graph: &'a Graph,
    promise: &'a Promise,
    /// By edge.
    messages: Vec<MessageId>,
    limit: Expr,
    clause: Clause,
}

/// The roles that see the trigger and every response.
pub fn enforcers<'a>(promise: &Promise, catalogue: &'a Catalogue) -> Vec<&'a str> {
    let events = promise.responses.iter().chain([&promise.trigger]);
    let messages = Vec::from_iter(
        events
            .flat_map(|it| it.messages.keys())
            .map(|id| &catalogue[*id]),
    );
    let sees = |role: &&str| messages.iter().all(|it| it.from == *role || it.to == *role);
    let is_meant = |role: &&str| promise.at.as_ref().is_none_or(|at| at == role);
    catalogue
        .roles
        .iter()
        .map(String::as_str)
        .filter(sees)
        .filter(is_meant)
        .collect()
}

pub fn lower(
    response: &Response,
    analysis: &Analysis<'_>,
    lowering: &mut Lowering,
) -> Result<(), Diagnostic> {
    let Some((limit, span)) = response.deadline else {
        return Ok(());
    };
    let (graph, mut catalogue) = (analysis.graph, Catalogue::default());
    catalogue.add(graph, None);
    let setting = Setting {
        catalogue: &catalogue,
        analysis,
        slots: &|_| lowering.slots(),
        earlier: &[],
    };
    let promise = setting.resolve(&Response {
        by: Vec::new(),
        variants: Vec::new(),
        ..response.clone()
    })?;
    let deadline = Deadline {
        graph,
        promise: &promise,
        messages: catalogue.of_edges(graph),
        limit: Expr::Const(Value::Duration(limit)),
        clause: Clause {
            source: analysis.sources.location(span),
            text: format!(
                "response {} {}",
                response.name,
                analysis.sources.one_line(span)
            ),
        },
    };
    let roles = enforcers(&promise, &catalogue);
    if roles.is_empty() {
        return Err(Diagnostic::new(
            UNENFORCEABLE,
            span,
            "no role sees both the trigger and every response",
        ));
    }
    deadline.check_conditions(lowering)?;
    let edges = deadline.scope(span)?;
    let (needs, is_static) = deadline.needs(&edges);
    let key = format!("response {}", response.name);
    let clock = lowering.slot(&key, || Slot {
        name: response.name.text.clone(),
        shared: false,
        kind: SlotKind::Clock {
            restarts_on_retry: true,
        },
    });
    let ledger = (!is_static).then(|| Ledger::new(&promise, &key, lowering));
    for edge in edges {
        let letter = graph.letter(edge);
        for role in [letter.from, letter.to]
            .into_iter()
            .filter(|it| roles.contains(&graph.role_name(*it)))
        {
            let needs = needs[&deadline.messages[edge.index()]];
            deadline.enforce(edge, needs, clock, ledger.as_ref(), lowering.at(edge, role));
        }
    }
    Ok(())
}

impl Deadline<'_> {
    fn is_trigger(&self, edge: EdgeId) -> bool {
        self.promise
            .trigger
            .messages
            .contains_key(&self.messages[edge.index()])
    }

    fn is_response(&self, edge: EdgeId) -> bool {
        self.promise
            .responses_of(self.messages[edge.index()])
            .next()
            .is_some()
    }

    fn is_sure_response(&self, edge: EdgeId) -> bool {
        self.promise
            .responses_of(self.messages[edge.index()])
            .any(|it| it.condition.is_none())
    }

    fn check_conditions(&self, lowering: &Lowering) -> Result<(), Diagnostic> {
        let own = || {
            self.graph
                .edge_ids()
                .filter(|edge| self.is_trigger(*edge) || self.is_response(*edge))
        };
        let is_secret = |read: &Read| {
            let position = |edge: EdgeId| {
                self.graph[edge]
                    .fields
                    .iter()
                    .position(|it| it.name == read.name)
            };
            own().any(|edge| position(edge).is_some_and(|field| lowering.is_secret(edge, field)))
        };
        for condition in self.promise.conditions() {
            let fault = if condition.is_secret || condition.reads.iter().any(is_secret) {
                "read a secret"
            } else if condition.reads.iter().any(|read| read.slot.is_some()) {
                "read a variable"
            } else if condition.bind(|_| Expr::Now).depth() + WRAPPING > MAX_DEPTH {
                "have so many levels"
            } else {
                continue;
            };
            let message = format!("a property with a deadline cannot {fault}");
            return Err(Diagnostic::new(UNENFORCEABLE, condition.span, message));
        }
        Ok(())
    }

    /// The edges that share their slots with the trigger.
    fn scope(&self, span: Span) -> Result<Vec<EdgeId>, Diagnostic> {
        let graph = self.graph;
        let run = |edge: EdgeId| -> Option<RegionId> {
            graph
                .enclosing(graph[graph[edge].source].region)
                .find(|it| is_run(graph, *it))
        };
        let mut own = graph
            .edge_ids()
            .filter(|edge| self.is_trigger(*edge) || self.is_response(*edge));
        let Some(first) = own.next() else {
            return Ok(Vec::new());
        };
        if let Some(other) = own.find(|edge| run(*edge) != run(first)) {
            let error = Diagnostic::new(
                UNENFORCEABLE,
                span,
                "a deadline cannot reach into a run or out of one",
            );
            return Err(error
                .related(graph[first].span, "this is in one block")
                .related(graph[other].span, "this is in another"));
        }
        Ok(Flow::new(graph)
            .edges()
            .into_iter()
            .filter(|edge| run(*edge) == run(first))
            .collect())
    }

    /// Also says whether the place in the protocol always tells if a response is owed, and since when.
    fn needs(&self, edges: &[EdgeId]) -> (BTreeMap<MessageId, Needs>, bool) {
        let (graph, mut flow) = (self.graph, Flow::new(self.graph));
        let responses = edges.iter().filter(|edge| self.is_response(**edge));
        let responders =
            BTreeSet::from_iter(responses.clone().map(|edge| graph.letter(*edge).from));
        let region = |edge: EdgeId| graph[graph[edge].source].region;
        let responding = BTreeSet::from_iter(responses.clone().map(|edge| region(*edge)));
        let mut pending = Vec::from_iter(responses.map(|edge| flow.message(*edge)));
        let mut can_respond: HashSet<Point> = HashSet::new();
        while let Some(point) = pending.pop() {
            pending.extend(
                flow.before(point)
                    .iter()
                    .filter(|it| can_respond.insert(**it)),
            );
        }
        let has_branches = graph
            .regions
            .iter()
            .any(|it| it.kind == Some(RegionKind::Branch));
        let mut is_static = !has_branches && self.promise.conditions().next().is_none();
        let mut needs: BTreeMap<MessageId, Needs> = BTreeMap::new();
        let (mut may_be_idle, mut may_go_on) = (BTreeSet::new(), BTreeSet::new());
        for edge in edges.iter().copied() {
            let (point, message) = (flow.message(edge), self.messages[edge.index()]);
            // After a response that does not fit, it is for the responder to make up for it.
            let responds = responders.contains(&graph.letter(edge).from);
            let matters = |flow: &Flow, at| match flow.step(at) {
                Step::Message(edge) => {
                    self.is_trigger(edge)
                        || self.is_sure_response(edge)
                        || !responds && self.is_response(edge)
                }
                _ => false,
            };
            let latest = flow.sources(&responds.to_string(), point, Reach::Run, &matters);
            let is_trigger = |at: &Point| flow.edge(*at).is_some_and(|edge| self.is_trigger(edge));
            let may_owe =
                latest.points.iter().any(is_trigger) || has_branches && self.is_response(edge);
            if latest.may_be_unset || !latest.points.iter().all(is_trigger) {
                may_be_idle.insert(message);
            }
            is_static &= !(may_owe && self.is_trigger(edge) && !self.is_response(edge));
            let may_leave_open = self.is_trigger(edge) || may_owe && !self.is_sure_response(edge);
            if flow.branch(point) != Graph::BODY || may_leave_open && can_respond.contains(&point) {
                may_go_on.insert(message);
            }
            // A branch that only runs beside the responses does not hold them up.
            let is_beside = |other: &RegionId| flow.are_parallel(region(edge), *other);
            let is_bystander = responding.iter().any(is_beside)
                && (responding.iter()).all(|it| graph.enclosing(*it).all(|it| it != region(edge)));
            let own = needs.entry(message).or_default();
            own.bound |= may_owe && !is_bystander;
            own.is_last_chance |= responds && may_leave_open;
        }
        for (message, own) in &mut needs {
            own.is_last_chance &= !may_go_on.contains(message);
            is_static &= !(own.is_last_chance || own.bound && may_be_idle.contains(message));
        }
        (needs, is_static)
    }

    fn enforce(
        &self,
        edge: EdgeId,
        needs: Needs,
        clock: SlotId,
        ledger: Option<&Ledger>,
        effects: &mut Effects,
    ) {
        let clause = || self.clause.clone();
        effects
            .resets
            .extend(self.is_trigger(edge).then_some(clock));
        effects.bounds.extend(needs.bound.then(|| Bound {
            clock,
            comparison: Comparison::AtMost,
            limit: ledger.map_or_else(|| self.limit.clone(), |it| it.time_left(&self.limit)),
            clause: clause(),
        }));
        let Some(ledger) = ledger else { return };
        let open = ledger.after(
            self.promise,
            self.messages[edge.index()],
            &self.graph[edge].fields,
        );
        effects.guards.extend(needs.is_last_chance.then(|| Guard {
            holds: is_empty(open.clone()),
            kind: ViolationKind::Refinement,
            clause: clause(),
        }));
        let sets = [
            (
                ledger.open,
                open,
                self.is_trigger(edge) || self.is_response(edge),
            ),
            (ledger.latest, Expr::Now, self.is_trigger(edge)),
        ];
        let sets = sets.into_iter().filter(|(.., applies)| *applies);
        effects
            .assignments
            .extend(sets.map(|(slot, value, _)| Assignment {
                slot,
                key: None,
                value,
                clause: clause(),
            }));
    }
}
