//! What a target's templates are given.
//!
//! Every `name` is a legal identifier, and every `type` is spelt in the target's language. Labels,
//! roles and `wire_name`s are the protocol's own text. Each `doc` is a list of lines.

use std::collections::BTreeSet;

use serde::Serialize;
use sessc_ir::Ir;
use sessc_ir::types::Type;
use sessc_ir::wire::Format;

use super::naming::{Scope, doc_lines, spell};
use super::payloads::{Payloads, mentions};
use super::target::{Case, Language};
use super::{features, states};
use crate::doc::comment_above;
use crate::generate::{GenerateError, names};
use crate::source::Span;
use crate::syntax::tree::ItemKind;
use crate::{Checked, Protocol};

#[derive(Serialize)]
pub(super) struct Model {
    pub protocol: String,
    pub role: String,
    /// As `travel_agent`.
    pub package: String,
    /// As `travel-agent`.
    pub dashed_package: String,
    /// sessc's own.
    pub version: &'static str,
    pub license: &'static str,
    /// The protocol's file, without its folder.
    pub source: String,
    pub doc: Vec<String>,
    /// The roles that this one exchanges messages with.
    pub peers: Vec<String>,
    /// Each comes after those that it holds.
    pub records: Vec<Record>,
    /// In the order of the monitor's.
    pub messages: Vec<Message>,
    #[serde(flatten)]
    pub machine: Machine,
    /// What the fields of all records and messages mention.
    pub in_payloads: Mentions,
    /// What the fields of sends mention.
    pub in_sends: Mentions,
    pub has_grpc_wire: bool,
    pub features: BTreeSet<String>,
    /// Present if the target `carries_runtime`.
    pub runtime: Option<Carried>,
    /// The session IR, as JSON.
    pub ir: String,
}

/// The types that a file may have to import.
#[derive(Default, Serialize)]
pub(super) struct Mentions {
    pub duration: bool,
    pub timestamp: bool,
    pub opaque: bool,
    pub records: BTreeSet<String>,
}

#[derive(Clone, Serialize)]
pub(super) struct Carried {
    /// The folder of the runtime's crates, from the package's.
    pub path: String,
    /// Before each of their names. Cargo cannot hold two copies of a crate under one name, and a
    /// program may play roles of several protocols.
    pub prefix: String,
}

#[derive(Serialize)]
pub(super) struct Record {
    pub name: String,
    pub wire_name: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Serialize)]
pub(super) struct Field {
    pub name: String,
    pub wire_name: String,
    #[serde(rename = "type")]
    pub spelt_type: String,
    pub ir_type: Type,
    pub secret: bool,
}

#[derive(Clone, Serialize)]
pub(super) struct Message {
    /// Its position among the monitor's messages.
    pub id: usize,
    /// The type of its payload.
    pub name: String,
    pub label: String,
    pub from: String,
    pub to: String,
    /// This role sends it.
    pub outgoing: bool,
    pub fields: Vec<Field>,
    pub doc: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Machine {
    /// The first state's name. It may be `End`.
    pub initial: String,
    /// The role can send a session's first message.
    pub initiates: bool,
    /// A peer can.
    pub accepts: bool,
    /// All but `End`, which ends the session, and `Done`, which ends a run or a branch.
    pub states: Vec<State>,
    /// The name of the state that starts the runs of `anytime` blocks, if there are any.
    pub anytime: Option<String>,
    /// Every receive of every state, each once.
    pub cases: Vec<Receive>,
    /// From the first state towards the end, by the first branch of each choice that leads there.
    pub happy_path: Vec<Step>,
}

/// A state has either `branches` and `joined`, or sends and receives.
#[derive(Clone, Default, Serialize)]
pub(super) struct State {
    pub name: String,
    pub doc: Vec<String>,
    pub sends: Vec<Send>,
    pub receives: Vec<Receive>,
    /// There are several receives.
    pub is_choice: bool,
    /// `End` or `Done`, if the role may also stop here.
    pub finish: Option<String>,
    /// The blocks of a `par`, each of which leads to `Done`.
    pub branches: Vec<Branch>,
    /// The state after all branches.
    pub joined: Option<String>,
}

#[derive(Clone, Serialize)]
pub(super) struct Branch {
    /// For a parameter.
    pub name: String,
    pub state: String,
}

#[derive(Clone, Serialize)]
pub(super) struct Send {
    /// The method, as `send_select`.
    pub name: String,
    pub message: Message,
    /// The message's fields that the protocol has here. The others are zero.
    pub fields: Vec<Field>,
    /// If it starts a run, this is the run's state, and the sending state is not used up.
    pub next: String,
    pub starts_run: bool,
    /// If it can be too early, a method that waits for its time, as `wait_for_timeout`.
    pub wait: Option<String>,
    pub doc: Vec<String>,
}

#[derive(Clone, Serialize)]
pub(super) struct Receive {
    /// A type for the message together with what follows it, as `GotSelect`.
    pub name: String,
    /// For a variant of the state's own enum, as `Select`.
    pub variant: String,
    /// For a handler or a tag, as `select`.
    pub member: String,
    pub message: Message,
    /// If it starts a run, this is the receiving state again.
    pub next: String,
    /// The state of the run that it starts.
    pub run: Option<String>,
    pub doc: Vec<String>,
}

/// With neither `send` nor `receive`, the state's branches are run, or else it finishes.
#[derive(Serialize)]
pub(super) struct Step {
    /// From 1.
    pub number: usize,
    /// The state that it leads to.
    pub next: String,
    pub state: State,
    pub send: Option<Send>,
    pub receive: Option<Receive>,
}

impl Model {
    pub fn new(
        checked: &Checked,
        protocol: &Protocol,
        ir: &Ir,
        language: &Language,
        runtime: Option<Carried>,
    ) -> Result<Model, GenerateError> {
        let monitor = &ir.monitor;
        let mut types = Scope::new(language);
        for fixed in [states::END, states::DONE, states::ANYTIME] {
            types.type_name(fixed, "state");
        }
        let mut payloads = Payloads::new(language, &mut types);
        let messages = payloads.messages(checked, protocol, monitor);
        let (records, record_names) = (payloads.records, payloads.known);
        let machine = states::machine(checked, protocol, monitor, &messages, language, types);

        let of_records = records.iter().flat_map(|record| &record.fields);
        let of_messages = messages.iter().flat_map(|message| &message.fields);
        let in_payloads = mentions(of_records.chain(of_messages), &record_names);
        let sends = machine.states.iter().flat_map(|state| &state.sends);
        let in_sends = mentions(sends.flat_map(|send| &send.fields), &record_names);

        let words = format!("{} {}", ir.protocol, names::file_stem(monitor));
        let package = spell(Case::Snake, &words, "protocol");
        let peer = |it: &Message| if it.outgoing { &it.to } else { &it.from }.clone();
        let peers: BTreeSet<String> = messages.iter().map(peer).collect();
        let location = checked.sources.location(protocol.name.span);
        Ok(Model {
            protocol: ir.protocol.clone(),
            role: monitor.role_name(monitor.role).to_owned(),
            dashed_package: package.replace('_', "-"),
            package,
            version: env!("CARGO_PKG_VERSION"),
            license: env!("CARGO_PKG_LICENSE"),
            source: location.rsplit_once(':').unwrap_or_default().0.to_owned(),
            doc: doc_lines(&protocol_comment(checked, protocol.name.span)),
            peers: peers.into_iter().collect(),
            records,
            messages,
            machine,
            in_payloads,
            in_sends,
            has_grpc_wire: ir.wires.iter().any(|wire| wire.format == Format::Grpc),
            features: features::used(ir),
            runtime,
            ir: ir.to_json()?,
        })
    }
}

/// The paragraphs of the comment above `span`.
pub(super) fn comment(checked: &Checked, span: Span) -> Vec<String> {
    let file = checked.files.iter().find(|file| file.id == span.file);
    file.map_or_else(Vec::new, |file| {
        comment_above(file, span.start, &checked.sources)
    })
}

fn protocol_comment(checked: &Checked, name: Span) -> Vec<String> {
    let mut items = checked.files.iter().flat_map(|file| &file.items);
    let item =
        items.find(|item| matches!(&item.kind, ItemKind::Protocol(it) if it.name.span == name));
    item.map_or_else(Vec::new, |item| comment(checked, item.span))
}
