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
mod thrift;
mod vocabulary;

use prost_reflect::DescriptorPool;
use sessc_ir::monitor::{Carriage, Message, MessageId, Monitor, RoleId};
use sessc_ir::types::Type;
use sessc_ir::wire::{Binding, Exchange, Format, Meaning, Wire};

pub(crate) use bind::{check_keys, nameless};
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
    idls: Vec<thrift::Idl>,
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
            let schemas = match wire.kind {
                syntax::Kind::Thrift => {
                    thrift::load(wire, files).map(|idl| (DescriptorPool::new(), Some(idl)))
                }
                _ => protos::load(&wire.schemas, files).map(|pool| (pool, None)),
            };
            match schemas {
                Ok((pool, idl)) => {
                    wiring.pools.push(pool.clone());
                    wiring
                        .wires
                        .extend(Loaded::new(wire, pool, idl.as_ref(), report));
                    wiring.idls.extend(idl);
                }
                Err(error) => report.push(error),
            }
        }
        wiring
    }

    /// A message or an enum of a `.proto` or `.thrift` file, by its full name or an end that only it has.
    pub fn message_type(&self, name: &str) -> Option<Type> {
        protos::types::named(&self.pools, name)
            .or_else(|| self.idls.iter().find_map(|idl| idl.named_type(name)))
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
    /// carried. Beside the wires comes what would stop a proxy from writing to the component.
    pub(crate) fn speak<'n>(
        &self,
        roles: &[Name],
        role: RoleId,
        messages: &mut Vec<Message>,
        wire_of: &dyn Fn(&Message) -> Option<&'n Name>,
    ) -> Result<(Vec<Wire>, Vec<Diagnostic>), Vec<Diagnostic>> {
        let is_spoken = |wire: &&Loaded| {
            (messages.iter().filter_map(wire_of)).any(|it| it.text == wire.declaration.name.text)
        };
        let spoken = self.wires.iter().filter(is_spoken).collect();
        let mut bound = links::bind_on(spoken, roles, messages.clone(), wire_of)?;
        let unwritable = bound.make_writable(role, |sender| sender != role);
        let carried = bound.messages.into_iter().zip(bound.carriages);
        *messages = carried
            .map(|(it, carriage)| Message { carriage, ..it })
            .collect();
        let wires = bound
            .wires
            .into_iter()
            .map(|(wire, calls)| wire.lower(calls.into_iter().map(Call::into_exchange)));
        Ok((wires.collect(), unwritable))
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
        Ok(links::bind(self, protocol)?.lower(monitor))
    }

    /// The same wires for a proxy that translates, and so must write what its role sends.
    pub(crate) fn lower_writable(
        &self,
        protocol: &Protocol,
        monitor: &Monitor,
    ) -> Result<Vec<Wire>, Vec<Diagnostic>> {
        if self.links.is_empty() {
            return Ok(Vec::new());
        }
        let mut bound = links::bind(self, protocol)?;
        let errors = bound.make_writable(monitor.role, |sender| sender == monitor.role);
        match errors.is_empty() {
            true => Ok(bound.lower(&mut monitor.clone())),
            false => Err(errors),
        }
    }
}

impl links::Bound<'_> {
    /// Keeps only the calls that `role` takes part in.
    fn make_writable(&mut self, role: RoleId, senders: impl Fn(RoleId) -> bool) -> Vec<Diagnostic> {
        let errors = self.wires.iter_mut().flat_map(|(wire, calls)| {
            calls.retain(|call| [call.caller, call.callee()].contains(&role));
            bind::make_writable(wire, calls, &senders)
        });
        errors.collect()
    }

    fn lower(self, monitor: &mut Monitor) -> Vec<Wire> {
        let same = |a: &Message, b: &Message| (a.from, a.to, &a.label) == (b.from, b.to, &b.label);
        let positions: Vec<Option<usize>> = (self.messages.iter())
            .map(|message| monitor.messages.iter().position(|own| same(own, message)))
            .collect();
        let own_id = |id: MessageId| positions[id.index()].map(|index| MessageId(index as u32));
        let carried = self.messages.into_iter().zip(self.carriages);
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
        let wires = self
            .wires
            .into_iter()
            .map(|(wire, calls)| wire.lower(calls.into_iter().filter_map(own_exchange)));
        wires.filter(|wire| !wire.exchanges.is_empty()).collect()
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
        idl: Option<&thrift::Idl>,
        report: &mut Vec<Diagnostic>,
    ) -> Option<Loaded> {
        let format = settings::format(wire).map_err(|error| report.push(error));
        let targets = (wire.requests.iter()).map(|request| match (&request.target, idl) {
            (syntax::Target::Method(name), Some(idl)) => idl.target(name, wire),
            (target, _) => Target::resolve(target, &pool),
        });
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
