//! What a component's guarantees spare its proxy, and who is left to check each clause.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::Serialize;
use sessc_ir::monitor::{RoleId, ViolationKind};

use super::Component;
use super::codes::UNCHECKED;
use super::syntax::Guarantee;
use crate::diagnostic::Diagnostic;
use crate::graph::EdgeId;
use crate::plugin::Effects;
use crate::source::{SourceMap, Span};
use crate::{Checked, Protocol};

/// Who checks what in one protocol.
#[derive(Debug, Serialize)]
pub struct Coverage {
    pub protocol: String,
    pub clauses: Vec<Covered>,
}

/// One clause of one message. A message's place in the order counts as one.
#[derive(Debug, Serialize)]
pub struct Covered {
    pub source: String,
    pub label: String,
    pub kind: ViolationKind,
    pub text: String,
    /// One for each component of the role, or for the role itself if it has none.
    pub sender: Vec<Checker>,
    pub receiver: Vec<Checker>,
    #[serde(skip)]
    span: Span,
}

#[derive(Debug, Serialize)]
pub struct Checker {
    pub name: String,
    pub check: Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Proxy,
    Guaranteed,
    /// Its role does not know the clause's values or clocks.
    Unable,
    NoProxy,
}

impl Component {
    fn guarantees(&self, kind: ViolationKind) -> bool {
        self.trusted.iter().any(|guarantee| match guarantee {
            Guarantee::Order => kind == ViolationKind::Order,
            Guarantee::Refinements => kind == ViolationKind::Refinement,
            Guarantee::Timing => kind == ViolationKind::Timing,
        })
    }

    /// The protocol as this component's proxy checks it.
    ///
    /// Assignments and resets stay, as checks of received messages may read them. So do the edges:
    /// a monitor that did not follow what is sent could not judge what comes back.
    pub fn without_trusted_checks(&self) -> Protocol {
        let mut protocol = self.protocol.clone();
        let graph = &self.protocol.graph;
        for edge in graph
            .edge_ids()
            .filter(|edge| graph.letter(*edge).from == self.role)
        {
            let effects = protocol.lowering.at(edge, self.role);
            effects.guards.retain(|guard| !self.guarantees(guard.kind));
            effects
                .bounds
                .retain(|_| !self.guarantees(ViolationKind::Timing));
            effects.awaits_runs &= !self.guarantees(ViolationKind::Order);
        }
        protocol
    }
}

type Clause<'a> = (ViolationKind, &'a str, &'a str);

const IN_TURN: &str = "comes in its turn";

/// What one end checks of an edge, each with its source and text.
fn clauses<'a>(
    protocol: &'a Protocol,
    edge: EdgeId,
    role: RoleId,
    line: &'a str,
) -> Vec<Clause<'a>> {
    let mut all = vec![(ViolationKind::Order, line, IN_TURN)];
    if let Some(Effects {
        bounds,
        guards,
        awaits_runs,
        ..
    }) = protocol.lowering.effects(edge, role)
    {
        all.extend(awaits_runs.then_some((ViolationKind::Order, line, "waits for all runs")));
        let bounds = bounds.iter().map(|it| (ViolationKind::Timing, &it.clause));
        let written = bounds.chain(guards.iter().map(|it| (it.kind, &it.clause)));
        all.extend(written.map(|(kind, clause)| (kind, &*clause.source, &*clause.text)));
    }
    all
}

impl Coverage {
    fn of(protocol: &Protocol, components: &[Component], sources: &SourceMap) -> Coverage {
        let graph = &protocol.graph;
        let mut statements: BTreeMap<_, Vec<EdgeId>> = BTreeMap::new();
        for edge in graph.edge_ids() {
            let key = (graph[edge].span, graph[edge].letter);
            statements.entry(key).or_default().push(edge);
        }
        let mut covered = Vec::new();
        for ((span, letter), edges) in statements {
            let (letter, line) = (&graph[letter], sources.location(span));
            let [sent, received] = [letter.from, letter.to].map(|role| {
                Vec::from_iter(
                    edges
                        .iter()
                        .map(|edge| clauses(protocol, *edge, role, &line)),
                )
            });
            let mut seen = HashSet::new();
            let all = sent.iter().chain(&received).flatten();
            for clause @ &(kind, source, text) in all.filter(|clause| seen.insert(**clause)) {
                let is_sent = sent.iter().any(|checked| checked.contains(clause));
                // A receiver that knows the values on some paths only cannot be counted on.
                let is_received = received.iter().all(|checked| checked.contains(clause));
                let waivable = (text != IN_TURN).then_some(kind);
                covered.push(Covered {
                    sender: checkers(protocol, components, letter.from, is_sent, waivable),
                    receiver: checkers(protocol, components, letter.to, is_received, None),
                    label: letter.label.clone(),
                    source: source.to_owned(),
                    kind,
                    text: text.to_owned(),
                    span,
                });
            }
        }
        let protocol = protocol.name.text.clone();
        Coverage {
            protocol,
            clauses: covered,
        }
    }

    /// A warning for each clause that some choice of components leaves with no proxy to check it.
    pub fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        self.clauses.iter().filter_map(|clause| {
            let [sender, receiver] = [&clause.sender, &clause.receiver]
                .map(|end| end.iter().find(|checker| checker.check != Check::Proxy));
            let (sender, receiver) = sender.zip(receiver)?;
            let message = match clause.text.as_str() {
                IN_TURN => format!("no proxy checks that `{}` {IN_TURN}", clause.label),
                text => format!("no proxy checks `{text}`"),
            };
            Some(
                Diagnostic::new(UNCHECKED, clause.span, message)
                    .label(format!("{sender}, and {receiver}")),
            )
        })
    }
}

fn checkers(
    protocol: &Protocol,
    components: &[Component],
    role: RoleId,
    is_able: bool,
    waivable: Option<ViolationKind>,
) -> Vec<Checker> {
    let usual = if is_able { Check::Proxy } else { Check::Unable };
    let players =
        (components.iter()).filter(|it| it.role == role && it.protocol.name == protocol.name);
    let mut all: Vec<Checker> = players
        .map(|component| Checker {
            name: component.name.text.clone(),
            check: match waivable {
                Some(kind) if component.guarantees(kind) => Check::Guaranteed,
                _ if !component.has_proxy => Check::NoProxy,
                _ => usual,
            },
        })
        .collect();
    if all.is_empty() {
        let name = protocol.graph.role_name(role).to_owned();
        all.push(Checker { name, check: usual });
    }
    all
}

impl Checked {
    pub fn coverage(&self) -> Vec<Coverage> {
        let mut protocols: Vec<&Protocol> = self.protocols.iter().collect();
        for component in &self.components {
            if protocols
                .iter()
                .all(|known| known.name != component.protocol.name)
            {
                protocols.push(&component.protocol);
            }
        }
        let of = |protocol| Coverage::of(protocol, &self.components, &self.sources);
        protocols.into_iter().map(of).collect()
    }
}

impl fmt::Display for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match self.check {
            Check::Proxy => write!(f, "{name}'s proxy checks it"),
            Check::Guaranteed => write!(f, "{name} guarantees it"),
            Check::Unable => write!(f, "{name} cannot check it"),
            Check::NoProxy => write!(f, "{name} has no proxy"),
        }
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "protocol {}", self.protocol)?;
        for clause in &self.clauses {
            writeln!(f, "  {}: {}: {}", clause.source, clause.label, clause.text)?;
            for (place, end) in [
                ("sent:    ", &clause.sender),
                ("received:", &clause.receiver),
            ] {
                let checkers: Vec<String> = end.iter().map(Checker::to_string).collect();
                writeln!(f, "    {place} {}", checkers.join("; "))?;
            }
        }
        Ok(())
    }
}
