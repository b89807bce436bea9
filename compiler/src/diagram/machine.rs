//! What a picture of a role's machine shows, whatever its format.

use serde::Serialize;
use sessc_ir::monitor::{Edge, Monitor, StateId};
use sessc_templates::diagram::{DOT, MERMAID};

use super::{DiagramError, layout, wrap};
use crate::views::mediator::{Overview, Reaction};

const LABEL_WIDTH: usize = 44;

#[derive(Serialize)]
pub struct MachineDiagram {
    pub(super) role: String,
    /// The monitor's states under their own numbers, then the marks that have none.
    pub(super) nodes: Vec<Node>,
    pub(super) arrows: Vec<Arrow>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Node {
    State,
    Final,
    /// Where an arrow starts that comes from no state.
    Entry,
    /// Where a session ends that has expired.
    Expired,
}

#[derive(Serialize)]
pub(super) struct Arrow {
    pub from: usize,
    pub to: usize,
    pub kind: ArrowKind,
    /// What happens, and then what is checked.
    pub lines: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ArrowKind {
    Send,
    Receive,
    /// No message: the start of the session, a run or a branch, or expiry.
    Silent,
}

impl MachineDiagram {
    pub fn new(monitor: &Monitor) -> MachineDiagram {
        let node = |is_final| if is_final { Node::Final } else { Node::State };
        let mut diagram = MachineDiagram {
            role: monitor.role_name(monitor.role).to_owned(),
            nodes: (monitor.states.iter())
                .map(|state| node(state.is_final))
                .collect(),
            arrows: Vec::new(),
        };
        diagram.enter(monitor.initial, &[]);
        for &start in &monitor.anytime {
            diagram.enter(start, &["at any time"]);
        }
        for (from, state) in monitor.states.iter().enumerate() {
            let messages = state
                .edges
                .iter()
                .filter_map(|edge| message(monitor, from, edge));
            diagram.arrows.extend(messages);
            for start in &state.starts {
                diagram.silent(from, start.index(), &["each run"]);
            }
            for fork in &state.forks {
                diagram.silent(from, fork.index(), &["branch"]);
            }
            if let Some(expiry) = &state.expiry {
                let end = diagram.add(Node::Expired);
                diagram.silent(from, end, &["expires", &expiry.clause.text]);
            }
        }
        diagram
    }

    /// A state for each of a mediator's waits.
    pub fn of_mediator(overview: &Overview) -> MachineDiagram {
        let node = |is_final| if is_final { Node::Final } else { Node::State };
        let mut diagram = MachineDiagram {
            role: overview.component.clone(),
            nodes: overview
                .waits
                .iter()
                .map(|wait| node(wait.is_final))
                .collect(),
            arrows: Vec::new(),
        };
        let arrow = |from, kind, reaction: &Reaction| Arrow {
            from,
            to: reaction.to,
            kind,
            lines: reaction.steps.iter().map(ToString::to_string).collect(),
        };
        let entry = diagram.add(Node::Entry);
        diagram
            .arrows
            .push(arrow(entry, ArrowKind::Silent, &overview.start));
        for (from, wait) in overview.waits.iter().enumerate() {
            let arrows = wait
                .reads
                .iter()
                .map(|it| arrow(from, ArrowKind::Receive, it));
            diagram.arrows.extend(arrows);
        }
        diagram
    }

    /// For Graphviz.
    pub fn dot(&self) -> Result<String, DiagramError> {
        Ok(DOT.render(self)?)
    }

    pub fn mermaid(&self) -> Result<String, DiagramError> {
        Ok(MERMAID.render(self)?)
    }

    pub fn svg(&self) -> Result<String, DiagramError> {
        let title = format!("The machine of {}", self.role);
        Ok(layout::draw(self)?.svg(&title)?)
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn enter(&mut self, state: StateId, lines: &[&str]) {
        let entry = self.add(Node::Entry);
        self.silent(entry, state.index(), lines);
    }

    fn silent(&mut self, from: usize, to: usize, lines: &[&str]) {
        self.arrows.push(Arrow {
            from,
            to,
            kind: ArrowKind::Silent,
            lines: lines.iter().map(|&line| line.to_owned()).collect(),
        });
    }
}

fn message(monitor: &Monitor, from: usize, edge: &Edge) -> Option<Arrow> {
    let message = monitor.message(edge.message)?;
    let (kind, direction, peer) = match message.from == monitor.role {
        true => (ArrowKind::Send, "to", message.to),
        false => (ArrowKind::Receive, "from", message.from),
    };
    let (label, peer) = (&message.label, monitor.role_name(peer));
    let mut lines = vec![format!("{label}() {direction} {peer}")];
    let mut checks: Vec<_> = edge.clauses().collect();
    checks.dedup();
    for check in checks {
        lines.extend(wrap(&format!("[{}]", check.text), LABEL_WIDTH));
    }
    Some(Arrow {
        from,
        to: edge.to.index(),
        kind,
        lines,
    })
}
