//! The `wire` and `link` declarations: how real programs carry a protocol.

mod bind;
mod codes;
mod links;
mod mappings;
mod patterns;
pub(crate) mod protos;
mod settings;
pub mod syntax;
mod targets;
mod vocabulary;

use prost_reflect::DescriptorPool;
use sessc_ir::monitor::{Carriage, Message, MessageId, Monitor};
use sessc_ir::types::Type;
use sessc_ir::wire::{Binding, Exchange, Format, Meaning, Wire};

pub use codes::CODES;
pub use syntax::{Declaration, declaration};

pub(crate) use vocabulary::labels;

use crate::Protocol;
use crate::diagnostic::Diagnostic;
use crate::load::Files;
use crate::syntax::tree::{File, Name};
use bind::Call;
use syntax::{Link, WireDeclaration};
use targets::Target;

/// The words that open a declaration.
pub const KEYWORDS: &[&str] = &["wire", "link"];

/// The wires and links of every file in a compilation.
#[derive(Debug, Default)]
pub struct Wiring {
    wires: Vec<Loaded>,
    links: Vec<Link>,
    /// The schemas of all wires, including those with a fault elsewhere.
    pools: Vec<DescriptorPool>,
}

/// A wire, checked as far as it can be with no protocol.
#[derive(Debug)]
struct Loaded {
    declaration: WireDeclaration,
    format: Format,
    pool: DescriptorPool,
    /// One for each of the declaration's requests.
    targets: Vec<Target>,
}

impl Wiring {
    pub fn load(
        declarations: &[&Declaration],
        files: &mut Files,
        report: &mut Vec<Diagnostic>,
    ) -> Wiring {
        let mut wiring = Wiring::default();
        let mut wires = Vec::new();
        for declaration in declarations {
            match declaration {
                Declaration::Wire(wire) => wires.push(wire),
                Declaration::Link(link) => wiring.links.push(link.clone()),
            }
        }
        report.extend(links::check_declarations(&wires, &wiring.links));
        for wire in wires {
            match protos::load(&wire.schemas, files) {
                Ok(pool) => {
                    wiring.pools.push(pool.clone());
                    wiring.wires.extend(Loaded::new(wire, pool, report));
                }
                Err(error) => report.push(error),
            }
        }
        wiring
    }

    /// A message or an enum of a `.proto` file, by its full name or an end that only it has.
    pub fn message_type(&self, name: &str) -> Option<Type> {
        protos::types::named(&self.pools, name)
    }

    pub fn check(&self, protocols: &[Protocol], files: &[File], report: &mut Vec<Diagnostic>) {
        let mut found = vocabulary::check(self, files);
        if !self.links.is_empty() && !found.iter().any(Diagnostic::is_error) {
            for protocol in protocols {
                let outcome = links::bind(self, protocol);
                found.extend(outcome.map_or_else(|errors| errors, |bound| bound.warnings));
            }
        }
        report.extend(found);
    }

    pub(crate) fn wire_names(&self) -> impl Iterator<Item = &str> {
        self.wires.iter().map(|wire| &*wire.declaration.name.text)
    }

    /// The wire that links two roles.
    pub(crate) fn link(&self, one: &Name, other: &Name) -> Option<&Name> {
        let link = self.links.iter().find(|link| link.joins(one, other));
        link.map(|link| &link.wire)
    }

    /// Puts a component's own messages on the wires that `wire_of` names, and says how each is
    /// carried.
    pub(crate) fn speak<'n>(
        &self,
        roles: &[Name],
        messages: &mut Vec<Message>,
        wire_of: &dyn Fn(&Message) -> Option<&'n Name>,
    ) -> Result<Vec<Wire>, Vec<Diagnostic>> {
        let is_spoken = |wire: &&Loaded| {
            (messages.iter().filter_map(wire_of)).any(|it| it.text == wire.declaration.name.text)
        };
        let spoken = self.wires.iter().filter(is_spoken).collect();
        let bound = links::bind_on(spoken, roles, messages.clone(), wire_of)?;
        let carried = bound.messages.into_iter().zip(bound.carriages);
        *messages = carried
            .map(|(it, carriage)| Message { carriage, ..it })
            .collect();
        let wires = bound
            .wires
            .into_iter()
            .map(|(wire, calls)| wire.lower(calls.into_iter().map(Call::into_exchange)));
        Ok(wires.collect())
    }

    /// The wires of the monitor's role. It also tells the monitor how each message is carried.
    pub fn lower(
        &self,
        protocol: &Protocol,
        monitor: &mut Monitor,
    ) -> Result<Vec<Wire>, Vec<Diagnostic>> {
        if self.links.is_empty() {
            return Ok(Vec::new());
        }
        let bound = links::bind(self, protocol)?;
        let same = |a: &Message, b: &Message| (a.from, a.to, &a.label) == (b.from, b.to, &b.label);
        let positions: Vec<Option<usize>> = (bound.messages.iter())
            .map(|message| monitor.messages.iter().position(|own| same(own, message)))
            .collect();
        let own_id = |id: MessageId| positions[id.index()].map(|index| MessageId(index as u32));
        let carried = bound.messages.into_iter().zip(bound.carriages);
        for ((message, mut carriage), position) in carried.zip(&positions) {
            if let Carriage::Reply { to } = &mut carriage {
                *to = to.iter().copied().filter_map(own_id).collect();
            }
            if let Some(position) = position {
                monitor.messages[*position] = Message {
                    carriage,
                    ..message
                };
            }
        }
        let renumber =
            |binding: &mut Binding| own_id(binding.message).map(|id| binding.message = id);
        let own_exchange = |call: Call| {
            [call.caller, call.callee()]
                .contains(&monitor.role)
                .then_some(())?;
            let mut exchange = call.into_exchange();
            exchange.request.iter_mut().try_for_each(renumber)?;
            exchange
                .replies
                .retain_mut(|reply| match &mut reply.meaning {
                    Meaning::Message(binding) => renumber(binding).is_some(),
                    Meaning::Undo => true,
                });
            Some(exchange)
        };
        let wires = bound
            .wires
            .into_iter()
            .map(|(wire, calls)| wire.lower(calls.into_iter().filter_map(own_exchange)));
        Ok(wires.filter(|wire| !wire.exchanges.is_empty()).collect())
    }
}

impl Loaded {
    fn lower(&self, exchanges: impl Iterator<Item = Exchange>) -> Wire {
        Wire {
            name: self.declaration.name.text.clone(),
            format: self.format.clone(),
            lenient: self.declaration.is_lenient(),
            exchanges: exchanges.collect(),
        }
    }

    fn new(
        wire: &WireDeclaration,
        pool: DescriptorPool,
        report: &mut Vec<Diagnostic>,
    ) -> Option<Loaded> {
        let format = settings::format(wire).map_err(|error| report.push(error));
        let targets = (wire.requests.iter()).map(|request| Target::resolve(&request.target, &pool));
        let targets: Vec<_> = targets
            .map(|target| target.map_err(|e| report.push(e)).ok())
            .collect();
        Some(Loaded {
            declaration: wire.clone(),
            format: format.ok()?,
            targets: targets.into_iter().collect::<Option<_>>()?,
            pool,
        })
    }
}
