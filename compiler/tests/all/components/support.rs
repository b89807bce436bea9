use std::path::Path;

use sessc_compiler::diagnostic::{Colour, render};
use sessc_compiler::source::MemoryLoader;
use sessc_compiler::{Checked, Compiler};
use sessc_ir::Ir;
use sessc_ir::json::{self, Origin, Secrets};
use sessc_ir::mediator::{Action, Input, Mediator, MediatorState, Rejection, Side};
use sessc_ir::monitor::{Message, MessageId};

pub const ORDER: &str = include_str!("../../../../protocols/order/order.scr");

pub fn check_with(source: &str, files: MemoryLoader) -> Checked {
    let files = files.with("order.scr", source);
    Compiler::new()
        .check(Path::new("order.scr"), None, &files)
        .unwrap()
}

pub fn check(source: &str) -> Checked {
    check_with(source, MemoryLoader::default())
}

pub fn shown(checked: &Checked) -> String {
    let all = checked.diagnostics.iter();
    let all: Vec<_> = all
        .map(|it| render(it, &checked.sources, Colour::Plain))
        .collect();
    all.join("\n")
}

/// The role `C` of a protocol with the peers `S` and `T`, and a component `Old` that plays it.
pub fn system(role: &str, component: &str) -> String {
    let third = if role.contains(" T") { ", role T" } else { "" };
    let lines = |text: &str| text.replace("; ", ";\n  ");
    let (role, component) = (lines(role), lines(component));
    format!(
        "global protocol P(role C, role S{third}) {{\n  {role}\n}}\ncomponent Old plays C {{\n  {component}\n}}\n"
    )
}

/// The IR of the only component, after a trip through its file format.
pub fn ir_of(checked: &Checked) -> Ir {
    assert!(!checked.has_errors(), "{}", shown(checked));
    let ir = checked.component_ir(&checked.components[0]).unwrap();
    Ir::from_json(&ir.to_json().unwrap()).unwrap()
}

pub fn ir(source: &str) -> Ir {
    ir_of(&check(source))
}

/// One session of a mediator.
pub struct Session {
    pub ir: Ir,
    pub state: MediatorState,
}

impl Session {
    pub fn new(ir: Ir) -> Session {
        let state = MediatorState::default();
        Session { ir, state }
    }

    pub fn of(source: &str) -> Session {
        Session::new(ir(source))
    }

    pub fn mediator(&self) -> &Mediator {
        &self.ir.component.as_ref().unwrap().mediator
    }

    pub fn messages(&self, side: Side) -> &[Message] {
        match side {
            Side::Component => &self.ir.component.as_ref().unwrap().messages,
            Side::Network => &self.ir.monitor.messages,
        }
    }

    pub fn may_end(&self) -> bool {
        self.state.may_end(self.mediator())
    }

    /// `written` is a label, and perhaps a payload in JSON.
    pub fn accept(&mut self, from: Side, written: &str) -> Result<(), Rejection> {
        let (label, payload) = written.split_once(' ').unwrap_or((written, "{}"));
        let index = self
            .messages(from)
            .iter()
            .position(|it| it.label == label)
            .unwrap();
        let fields = &self.messages(from)[index].fields;
        let payload = json::read_fields(
            &serde_json::from_str(payload).unwrap(),
            fields,
            Origin::Body,
        );
        let input = Input {
            from,
            message: MessageId(index as u32),
            payload: payload.unwrap(),
        };
        self.state
            .accept(&self.ir.component.as_ref().unwrap().mediator, input)
    }

    /// The next action, as `forward item {"sku":"x"}`. The state is stored and loaded first.
    pub fn step(&mut self) -> Option<String> {
        self.state = serde_json::from_value(serde_json::to_value(&self.state).unwrap()).unwrap();
        let action = self
            .state
            .step(&self.ir.component.as_ref().unwrap().mediator);
        Some(match action.unwrap()? {
            Action::Answer { to, message } => {
                format!("answer {}", self.messages(to)[message.index()].label)
            }
            Action::Send {
                to,
                message,
                payload,
                settles,
                ..
            } => {
                let Message { label, fields, .. } = &self.messages(to)[message.index()];
                let verb = if to == Side::Network {
                    "forward"
                } else {
                    "deliver"
                };
                let mut text = format!("{verb} {label}");
                if !payload.is_empty() {
                    text += &format!(" {}", json::write_fields(&payload, fields, Secrets::Reveal));
                }
                text + if settles { " and relay" } else { "" }
            }
        })
    }

    fn react(&mut self, from: Side, written: &str) -> String {
        self.accept(from, written).unwrap();
        Vec::from_iter(std::iter::from_fn(|| self.step())).join("; ")
    }

    /// What the mediator does on a message from the component.
    pub fn component(&mut self, written: &str) -> String {
        self.react(Side::Component, written)
    }

    pub fn network(&mut self, written: &str) -> String {
        self.react(Side::Network, written)
    }
}
