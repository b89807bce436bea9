//! The versions of a protocol that one proxy runs side by side.
//!
//! New sessions begin under the current edition, and each stays under its own until it is gone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use sessc_ir::Ir;
use sessc_ir::monitor::{Carriage, MessageId, OnViolation, Opens};
use sessc_ir::session::Mode;
use sessc_ir::wire::{Format, Source};

use super::digest::shorten;
use super::{Intake, Settings};

/// A digest of what an IR means, which comments and line numbers leave as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EditionId(pub u64);

pub struct Edition {
    pub id: EditionId,
    pub ir: Arc<Ir>,
    pub(crate) intake: Intake,
    modes: Vec<Mode>,
    /// Some message ends its session when it is at fault.
    pub(crate) aborts: bool,
    ties_roles: bool,
}

impl Edition {
    pub(crate) fn new(ir: Arc<Ir>, settings: &Settings) -> Arc<Edition> {
        Edition::known_as(EditionId::of(&ir), ir, settings)
    }

    /// Under the id that its stored sessions name, which another release may have given it.
    pub(crate) fn known_as(id: EditionId, ir: Arc<Ir>, settings: &Settings) -> Arc<Edition> {
        let mut intake = Intake::new(&ir);
        if settings.session_wire {
            intake.use_session_wire(&ir);
        }
        let messages = || ir.monitor.messages.iter();
        Arc::new(Edition {
            id,
            ties_roles: settings.ties_roles,
            intake,
            modes: messages().map(|it| settings.mode_of(&it.label)).collect(),
            aborts: messages().any(|it| it.on_violation == OnViolation::Abort),
            ir,
        })
    }

    pub fn mode(&self, message: MessageId) -> Mode {
        (self.modes.get(message.index()).copied()).unwrap_or_default()
    }

    pub fn enforces(&self) -> bool {
        self.modes.contains(&Mode::Enforce)
    }

    /// How a message opens a session, and whether its key may be left to its reply.
    pub(crate) fn opening(&self, message: MessageId) -> (Opens, bool) {
        match self.ir.monitor.message(message).map(|m| &m.carriage) {
            Some(Carriage::Request {
                opens,
                key_in_reply,
                ..
            }) => (*opens, *key_in_reply),
            _ => (Opens::NewKey, false),
        }
    }

    /// Something that this edition needs of a proxy, and that one set up for `other` lacks.
    pub(crate) fn needs_beyond(&self, other: &Edition) -> Option<String> {
        needs(self).difference(&needs(other)).next().cloned()
    }
}

/// What a proxy sets up once, when it starts.
fn needs(edition: &Edition) -> BTreeSet<String> {
    let ir = &*edition.ir;
    let monitor = &ir.monitor;
    let component = ir.component_side();
    let kind = match component {
        Some(_) => "translating",
        None => "transparent",
    };
    let role = monitor.role_name(monitor.role);
    let mut needs = BTreeSet::from([format!("a {kind} proxy for {role}")]);
    needs.extend(edition.enforces().then(|| "a proxy that enforces".into()));
    let sides = [
        ("", Some(ir)),
        (" on the program's side", component.as_ref()),
    ];
    for (place, side) in sides.into_iter().filter_map(|(at, it)| Some((at, it?))) {
        for wire in &side.wires {
            let transport = match &wire.format {
                Format::Grpc if !cfg!(feature = "grpc") => "gRPC".into(),
                Format::Http(_) if !cfg!(feature = "http") => "HTTP".into(),
                Format::Grpc | Format::Http(_) => "gRPC or HTTP".into(),
                Format::Lines(_) => "lines".into(),
                Format::Thrift(format) => format!("{format:?}"),
            };
            for exchange in &wire.exchanges {
                let callee = monitor.role_name(exchange.callee);
                needs.insert(format!("a route to {callee} over {transport}{place}"));
                let request = exchange.request.as_ref();
                if let Some(request) = request.and_then(|it| side.monitor.message(it.message))
                    && edition.ties_roles
                {
                    let caller = monitor.role_name(request.from);
                    needs.insert(format!(
                        "an --identity check of {caller} on the route to {callee}"
                    ));
                }
                if exchange.keys_by(&Source::Connection) {
                    needs.insert(format!("a session for each connection to {callee}{place}"));
                }
            }
        }
        for peer in side.unlinked_peers() {
            needs.insert(format!(
                "the session wire to {}{place}",
                monitor.role_name(peer)
            ));
            // That wire's links and ledgers go by the roles' numbers.
            needs.insert(format!("the roles {}", monitor.roles.join(", ")));
        }
    }
    needs
}

impl EditionId {
    fn of(ir: &Ir) -> EditionId {
        let component = ir.component.as_ref();
        let mut machines = serde_json::json!([
            ir.monitor,
            component.map(|it| &it.messages),
            component.map(|it| &it.mediator),
        ]);
        drop_quotations(&mut machines);
        let mut meaning = serde_json::json!([machines, ir.wires, component.map(|it| &it.wires)]);
        // The order of members otherwise depends on the features that serde_json is built with.
        meaning.sort_all_objects();
        EditionId(shorten(blake3::hash(meaning.to_string().as_bytes())))
    }
}

fn drop_quotations(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(drop_quotations),
        Json::Object(members) => {
            members
                .retain(|name, value| !(name == "clause" || name == "source" && value.is_string()));
            members.values_mut().for_each(drop_quotations);
        }
        _ => {}
    }
}

/// The current edition, and the others for as long as they have sessions.
pub struct Editions {
    current: Arc<Edition>,
    /// Each with its number of sessions.
    others: Vec<(Arc<Edition>, usize)>,
    /// Goes up whenever the list changes, and is read without the table's lock.
    pub revision: Arc<AtomicU64>,
}

impl Editions {
    pub fn new(current: Arc<Edition>) -> Editions {
        Editions {
            current,
            others: Vec::new(),
            revision: Arc::default(),
        }
    }

    pub fn current(&self) -> &Arc<Edition> {
        &self.current
    }

    /// The current one comes first.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Edition>> {
        std::iter::once(&self.current).chain(self.others.iter().map(|(edition, _)| edition))
    }

    pub fn sessions_of_others(&self) -> usize {
        self.others.iter().map(|(_, sessions)| sessions).sum()
    }

    /// Counts a session. A call that was read before an upgrade can bring its edition back.
    pub fn enter(&mut self, edition: &Arc<Edition>) {
        if edition.id == self.current.id {
            return;
        }
        match self.others.iter_mut().find(|(it, _)| it.id == edition.id) {
            Some((_, sessions)) => *sessions += 1,
            None => {
                self.others.push((edition.clone(), 1));
                self.revise();
            }
        }
    }

    pub fn leave(&mut self, id: EditionId) {
        if let Some((_, sessions)) = self.others.iter_mut().find(|(it, _)| it.id == id) {
            *sessions -= 1;
            if *sessions == 0 {
                self.others.retain(|(it, _)| it.id != id);
                self.revise();
            }
        }
    }

    /// `sessions` counts those of every edition.
    pub fn make_current(&mut self, edition: Arc<Edition>, sessions: usize) {
        let left_behind = sessions - self.sessions_of_others();
        let former = std::mem::replace(&mut self.current, edition);
        self.others.push((former, left_behind));
        (self.others).retain(|(it, sessions)| *sessions > 0 && it.id != self.current.id);
        self.revise();
    }

    fn revise(&self) {
        self.revision.fetch_add(1, Ordering::Release);
    }
}
