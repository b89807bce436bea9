//! A mediator's plan as its waits, with what it does on each message that it reads.

use std::fmt;

use serde::Serialize;
use sessc_ir::Ir;
use sessc_ir::mediator::{Acknowledgement, Component, Plan, Side, Stage};
use sessc_ir::monitor::{MessageId, StateId};

#[derive(Debug, Serialize)]
pub struct Overview {
    pub component: String,
    /// The most messages that it holds for one peer in one direction.
    pub capacity: u32,
    pub start: Reaction,
    pub waits: Vec<Wait>,
}

#[derive(Debug, Serialize)]
pub struct Wait {
    #[serde(rename = "final")]
    pub is_final: bool,
    pub reads: Vec<Reaction>,
}

#[derive(Debug, Serialize)]
pub struct Reaction {
    /// The first is the read, except at the start.
    pub steps: Vec<Step>,
    /// A position in [`Overview::waits`].
    pub to: usize,
}

#[derive(Debug, Serialize)]
pub struct Step {
    /// `read`, `forward`, `deliver`, `insert`, `drop` or `answer`.
    pub action: &'static str,
    pub label: String,
    /// The component, or a role on the network.
    pub party: String,
}

struct Reader<'a> {
    ir: &'a Ir,
    component: &'a Component,
    plan: &'a Plan,
    /// The stages that are waits, in order.
    waits: Vec<usize>,
}

impl Overview {
    /// Gives nothing where each message goes on as it comes.
    pub fn of(ir: &Ir) -> Option<Overview> {
        let component = ir.component.as_ref()?;
        let plan = component.mediator.plan.as_ref()?;
        let is_wait = |index: &usize| matches!(plan.stages[*index], Stage::Wait { .. });
        let waits = (0..plan.stages.len()).filter(is_wait).collect();
        let reader = Reader {
            ir,
            component,
            plan,
            waits,
        };
        let waits = plan.stages.iter().filter_map(|stage| match stage {
            Stage::Wait { reads, may_end } => Some(Wait {
                is_final: *may_end,
                reads: (reads.iter())
                    .map(|it| {
                        reader.reaction(vec![reader.step("read", it.from, it.message)], it.next)
                    })
                    .collect(),
            }),
            _ => None,
        });
        Some(Overview {
            component: component.name.clone(),
            capacity: plan.capacity,
            start: reader.reaction(Vec::new(), StateId(0)),
            waits: waits.collect(),
        })
    }
}

impl Reader<'_> {
    fn step(&self, action: &'static str, side: Side, id: MessageId) -> Step {
        let monitor = &self.ir.monitor;
        let (message, party) = match side {
            Side::Component => (&self.component.messages[id.index()], &*self.component.name),
            Side::Network => {
                let message = &monitor.messages[id.index()];
                let peer = if message.from == monitor.role {
                    message.to
                } else {
                    message.from
                };
                (message, monitor.role_name(peer))
            }
        };
        let (label, party) = (message.label.clone(), party.to_owned());
        Step {
            action,
            label,
            party,
        }
    }

    fn reaction(&self, mut steps: Vec<Step>, mut at: StateId) -> Reaction {
        loop {
            match self.plan.stages[at.index()] {
                Stage::Wait { .. } => break,
                Stage::Drop { from, message, .. } => steps.push(self.step("drop", from, message)),
                Stage::Answer { to, message, .. } => steps.push(self.step("answer", to, message)),
                Stage::Send {
                    translation,
                    acknowledgement,
                    ..
                } => {
                    let made = &self.component.mediator.translations[translation as usize];
                    let action = match (made.source, made.to) {
                        (None, _) => "insert",
                        (_, Side::Network) => "forward",
                        (_, Side::Component) => "deliver",
                    };
                    steps.push(self.step(action, made.to, made.message));
                    let answered = made
                        .source
                        .filter(|_| acknowledgement == Acknowledgement::OnceTaken);
                    steps.extend(answered.map(|call| self.step("answer", made.to.other(), call)));
                }
            }
            at = self.plan.stages[at.index()].successors()[0];
        }
        let to = self.waits.partition_point(|wait| *wait < at.index());
        Reaction { steps, to }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Step {
            action,
            label,
            party,
        } = self;
        let direction = match *action {
            "read" | "drop" | "answer" => "from",
            _ => "to",
        };
        write!(f, "{action} {label} {direction} {party}")
    }
}

/// What the proxy beside a component does, as comments to follow its role's local protocol.
pub fn describe(ir: &Ir, component: &str) -> String {
    let lines = match (Overview::of(ir), &ir.component) {
        (Some(overview), _) => overview.lines(),
        (None, Some(_)) => vec![format!(
            "The proxy of {component} translates each message as it comes."
        )],
        (None, None) => vec![format!(
            "The proxy of {component} forwards its bytes unchanged."
        )],
    };
    lines.iter().map(|line| format!("// {line}\n")).collect()
}

impl Overview {
    fn lines(&self) -> Vec<String> {
        let (name, capacity) = (&self.component, self.capacity);
        let mut lines = vec![format!(
            "The mediator of {name}, with buffers of {capacity}:"
        )];
        let write = |lines: &mut Vec<String>, reaction: &Reaction| {
            let indent = |step: &Step| if step.action == "read" { "  " } else { "    " };
            lines.extend(
                reaction
                    .steps
                    .iter()
                    .map(|step| format!("{}{step}", indent(step))),
            );
            lines.push(format!("    go to {}", reaction.to));
        };
        if !self.start.steps.is_empty() {
            lines.push("at the start:".to_owned());
            write(&mut lines, &self.start);
        }
        for (index, wait) in self.waits.iter().enumerate() {
            lines.push(match (wait.is_final, wait.reads.is_empty()) {
                (true, true) => format!("{index}: the end"),
                (true, false) => format!("{index}: the end, or"),
                (false, _) => format!("{index}:"),
            });
            wait.reads
                .iter()
                .for_each(|reaction| write(&mut lines, reaction));
        }
        lines
    }
}
