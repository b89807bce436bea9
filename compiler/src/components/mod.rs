//! Components: how a real program differs from the role that it plays.

mod codes;
mod fit;
mod mediation;
mod party;
mod permissions;
pub mod syntax;
mod synthesis;
mod translations;
pub mod trust;
pub mod violations;

use std::collections::{BTreeSet, HashMap};

use sessc_ir::Ir;
use sessc_ir::expr::Expr;
use sessc_ir::mediator::{self, Side, Sides};
use sessc_ir::monitor::{Carriage, Message, MessageId, Monitor, Opens, RoleId};
use sessc_ir::types::Type;
use sessc_ir::value::Value;
use sessc_ir::wire::Wire;

pub use self::codes::CODES;
use self::codes::{CONTRADICTION, NO_EFFECT, UNKNOWN_NAME};
use self::party::{Parties, Party};
use self::syntax::{Declaration, Guarantee};
use crate::diagnostic::{Diagnostic, list};
use crate::lower::Payloads;
use crate::plugin::Lowering;
use crate::resolve::{Definition, DefinitionId, Names};
use crate::source::{FileId, SourceMap};
use crate::syntax::tree::{self, File, ItemKind, Name, TypeExpression};
use crate::wires::Wiring;
use crate::{Checked, Protocol, UsageError, local};

/// A component that can play its role.
#[derive(Clone, Debug)]
pub struct Component {
    pub name: Name,
    pub protocol: Protocol,
    pub role: RoleId,
    pub has_proxy: bool,
    /// Those of its guarantees for which its proxy leaves checks out.
    trusted: Vec<Guarantee>,
    /// The role's messages, which have more secrets if the component's do.
    messages: Vec<Message>,
    /// Present exactly when its proxy translates.
    translating: Option<mediator::Component>,
    /// What the program itself says and hears.
    own: Party,
}

impl Component {
    pub(crate) fn translates(&self) -> bool {
        self.translating.is_some()
    }

    /// The program's own order, with no checks, and the wires that it speaks.
    pub(crate) fn own_side(&self) -> (Monitor, Vec<Wire>) {
        let roles = self.protocol.roles().map(|(_, name)| name.to_owned());
        let monitor = Monitor {
            roles: roles.collect(),
            role: self.role,
            ..self.own.monitor()
        };
        (monitor, self.own.wires.clone())
    }

    /// Each field that the proxy does not just copy: its message's label, and its value with names
    /// in place of positions.
    pub(crate) fn computed_fields(&self) -> BTreeSet<(String, String)> {
        let Some(own) = &self.translating else {
            return BTreeSet::new();
        };
        let message = |side, id: MessageId| match side {
            Side::Component => &own.messages[id.index()],
            Side::Network => &self.messages[id.index()],
        };
        let name = |text: &str| Expr::Const(Value::String(format!("`{text}").into()));
        let mut all = BTreeSet::new();
        for translation in &own.mediator.translations {
            let made = message(translation.to, translation.message);
            let source = (translation.source).map(|it| message(translation.to.other(), it));
            for (field, computed) in made.fields.iter().zip(&translation.payload) {
                let mut value = computed.value.clone();
                value.rewrite(&mut |part| match (&*part, source) {
                    (Expr::Input(index), Some(it)) => {
                        *part = name(&it.fields[*index as usize].name)
                    }
                    (Expr::Slot(slot), _) => {
                        let kept = own.mediator.kept[slot.index()];
                        let Message { label, fields, .. } = message(kept.from, kept.message);
                        *part = name(&format!("{label}.{}", fields[kept.field as usize].name));
                    }
                    _ => {}
                });
                if value != name(&field.name) {
                    all.insert((made.label.clone(), format!("{} = {value:?}", field.name)));
                }
            }
        }
        all
    }
}

/// What components are checked against.
pub(crate) struct Setting<'a> {
    pub names: &'a Names<'a>,
    pub wiring: &'a Wiring,
    pub sources: &'a SourceMap,
    /// Gives a protocol, if it passes its own checks.
    pub protocol: &'a dyn Fn(DefinitionId, &mut Vec<Diagnostic>) -> Option<Protocol>,
}

pub(crate) fn declared_in(files: &[File]) -> impl Iterator<Item = &Declaration> {
    let items = files.iter().flat_map(|file| &file.items);
    items.filter_map(|item| match &item.kind {
        ItemKind::Component(declaration) => Some(&**declaration),
        _ => None,
    })
}

impl Setting<'_> {
    /// Checks every component, or those that play in the protocol which is `wanted`.
    pub fn check(
        &self,
        files: &[File],
        wanted: Option<&str>,
        report: &mut Vec<Diagnostic>,
    ) -> Vec<Component> {
        let (mut components, mut seen) = (Vec::new(), HashMap::new());
        for declaration in declared_in(files) {
            let name = &declaration.name;
            if let Some(first) = seen.insert(&name.text, name.span) {
                let message = format!("two components are called `{name}`");
                report.push(
                    Diagnostic::new(CONTRADICTION, name.span, message).related(first, "the first"),
                );
                continue;
            }
            let played = self
                .played_by(declaration)
                .map_err(|error| report.push(error));
            let is_wanted = |id: &usize| {
                wanted.is_none_or(|it| it == self.names.definitions[*id].syntax.name.text)
            };
            if let Some(protocol) = played
                .ok()
                .filter(is_wanted)
                .and_then(|id| (self.protocol)(id, report))
            {
                let checked = self.component(declaration, protocol, report);
                components.extend(checked.map_err(|errors| report.extend(errors)).ok());
            }
        }
        components
    }

    /// Among the protocols that have its role, one that is not `aux` and is in its own file wins.
    fn played_by(&self, component: &Declaration) -> Result<DefinitionId, Diagnostic> {
        let Declaration {
            name,
            role,
            protocol,
            ..
        } = component;
        let all = self.names.definitions.iter().enumerate();
        let all: Vec<_> = all.filter(|(_, it)| it.syntax.at.is_none()).collect();
        if all.is_empty() {
            let message = format!("there is no protocol here to check {name} against");
            return Err(Diagnostic::new(NO_EFFECT, name.span, message).help("`import` its module"));
        }
        let is_named =
            |it: &Definition| protocol.iter().all(|name| name.text == it.syntax.name.text);
        let named: Vec<_> = all.iter().filter(|(_, it)| is_named(it)).collect();
        if let (Some(protocol), true) = (protocol, named.is_empty()) {
            let error = Diagnostic::new(
                UNKNOWN_NAME,
                protocol.span,
                format!("there is no protocol `{protocol}`"),
            );
            return Err(error.suggest(
                &protocol.text,
                all.iter().map(|(_, it)| &it.syntax.name.text),
            ));
        }
        let distance = |it: &Definition| (it.syntax.is_aux, it.file != name.span.file);
        let has_role =
            |it: &Definition| it.syntax.roles.iter().any(|known| known.text == role.text);
        let mut fitting: Vec<_> = named.iter().filter(|(_, it)| has_role(it)).collect();
        let nearest = fitting.iter().map(|(_, it)| distance(it)).min();
        fitting.retain(|(_, it)| Some(distance(it)) == nearest);
        match &fitting[..] {
            [(only, _)] => Ok(*only),
            [] => {
                let known = named.iter().flat_map(|(_, it)| &it.syntax.roles);
                let place = protocol
                    .as_ref()
                    .map_or("any protocol".to_owned(), |it| format!("`{it}`"));
                let error = Diagnostic::new(
                    UNKNOWN_NAME,
                    role.span,
                    format!("`{role}` is not a role of {place}"),
                );
                Err(error.suggest(&role.text, known.map(|role| &role.text)))
            }
            [(_, first), ..] => {
                let names = list(
                    fitting
                        .iter()
                        .map(|(_, it)| format!("`{}`", it.syntax.name)),
                    "and",
                );
                let error = Diagnostic::new(
                    UNKNOWN_NAME,
                    role.span,
                    format!("{names} have a role `{role}`"),
                );
                Err(error.help(format!(
                    "say which, as in `plays {role} in {}`",
                    first.syntax.name
                )))
            }
        }
    }

    fn component(
        &self,
        declaration: &Declaration,
        protocol: Protocol,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Component, Vec<Diagnostic>> {
        let (name, graph) = (&declaration.name, &protocol.graph);
        let role = role_named(&declaration.role, &graph.roles).map_err(|error| vec![error])?;
        let mut monitor = protocol.monitor(role, self.sources)?;
        let wires = self.wiring.lower(&protocol, &mut monitor)?;
        let as_role = |side| {
            Party::new(
                side,
                graph,
                role,
                protocol.machine(role),
                monitor.messages.clone(),
            )
        };
        let component = match &declaration.local {
            Some(syntax) => self.own_order(syntax, &graph.roles, warnings)?,
            None => as_role(Side::Component),
        };
        let network = Party {
            wires,
            ..as_role(Side::Network)
        };
        let mut parties = Parties::new(Sides { component, network }, name, &graph.roles, role);
        let records = |written: &Name| self.record(written, name.span.file);
        let mediation =
            mediation::mediate(declaration, &mut parties, self.wiring, &records, warnings)?;
        if let (Some(span), true) = (declaration.no_proxy, mediation.component.is_some()) {
            let message = format!("{name} differs from its role, so it needs a proxy");
            return Err(vec![Diagnostic::new(CONTRADICTION, span, message)]);
        }
        if mediation.component.is_some() {
            let mut errors = std::mem::take(&mut parties.sides.component.unwritable);
            errors.extend(
                self.wiring
                    .lower_writable(&protocol, &monitor)
                    .err()
                    .into_iter()
                    .flatten(),
            );
            let Sides { component, network } = &parties.sides;
            errors.extend(crate::wires::check_keys(
                &component.messages,
                &network.messages,
                name,
            ));
            errors.dedup();
            if !errors.is_empty() {
                return Err(errors);
            }
        }
        let mut trusted: Vec<_> = declaration
            .guarantees
            .iter()
            .map(|(kind, _)| *kind)
            .collect();
        if let (Some((_, span)), false) = (declaration.guarantees.first(), mediation.is_faithful) {
            let message = format!("the proxy changes what {name} sends, so it keeps every check");
            warnings.push(Diagnostic::new(NO_EFFECT, *span, message));
            trusted.clear();
        }
        Ok(Component {
            name: name.clone(),
            role,
            has_proxy: declaration.no_proxy.is_none(),
            trusted,
            messages: parties.sides.network.messages,
            translating: mediation.component,
            own: parties.sides.component,
            protocol,
        })
    }

    fn own_order(
        &self,
        syntax: &tree::Protocol,
        roles: &[Name],
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Party, Vec<Diagnostic>> {
        let ids = syntax.roles.iter().map(|role| role_named(role, roles));
        let ids: Vec<RoleId> = ids.collect::<Result<_, _>>().map_err(|error| vec![error])?;
        let mut errors = Vec::new();
        let local = local::build(self.names, syntax, &mut errors).ok_or(errors)?;
        let graph = &local.graph;
        if let Some(clause) = graph.edges.iter().find_map(|edge| edge.clauses().first()) {
            let message = "a proxy checks the role's clauses, and not this one";
            warnings.push(Diagnostic::new(NO_EFFECT, clause.span, message));
        }
        let payloads = Payloads::merge(graph, &Lowering::default(), self.sources);
        let mut messages = payloads.messages(graph, |_| true)?;
        for message in &mut messages {
            (message.from, message.to) = (ids[message.from.index()], ids[message.to.index()]);
        }
        Ok(Party::new(
            Side::Component,
            graph,
            local.role,
            &local.machine,
            messages,
        ))
    }

    fn record(&self, name: &Name, file: FileId) -> Option<sessc_ir::types::RecordType> {
        let written = TypeExpression {
            name: name.clone().into(),
            arguments: Vec::new(),
            span: name.span,
        };
        match self.names.resolve_type(&written, file, &Default::default()) {
            Ok(Type::Record(record)) => Some(record),
            _ => None,
        }
    }
}

fn role_named(name: &Name, roles: &[Name]) -> Result<RoleId, Diagnostic> {
    let position = roles.iter().position(|role| role.text == name.text);
    position.map(|index| RoleId(index as u32)).ok_or_else(|| {
        let message = format!("the protocol has no role `{name}`");
        Diagnostic::new(UNKNOWN_NAME, name.span, message)
            .suggest(&name.text, roles.iter().map(|it| &it.text))
    })
}

impl Checked {
    pub fn component(&self, name: &str) -> Result<&Component, UsageError> {
        let found = self.components.iter().find(|it| it.name.text == name);
        found.ok_or_else(|| UsageError::NoSuchComponent {
            name: name.to_owned(),
            known: self
                .components
                .iter()
                .map(|it| it.name.text.clone())
                .collect(),
        })
    }

    /// Everything that the proxy beside a component needs.
    pub fn component_ir(&self, component: &Component) -> Result<Ir, Vec<Diagnostic>> {
        let mut ir = self.ir(&component.without_trusted_checks(), component.role)?;
        for (message, known) in ir.monitor.messages.iter_mut().zip(&component.messages) {
            message.fields.clone_from(&known.fields);
        }
        ir.component.clone_from(&component.translating);
        if let Some(own) = &mut ir.component {
            violations::apply(&self.files, &component.protocol, &mut own.messages);
            ir.wires = (self.wiring).lower_writable(&component.protocol, &ir.monitor)?;
            carry_once_over(own, &mut ir.monitor.messages);
        }
        crate::lower::loadable(ir, &component.protocol)
    }
}

/// The session wire has no bindings, so a message on it is `once` if the component's call is.
fn carry_once_over(own: &mediator::Component, network: &mut [Message]) {
    for translation in &own.mediator.translations {
        let (theirs, ours) = match (translation.source, translation.to) {
            (Some(source), Side::Network) => (source, translation.message),
            (Some(source), Side::Component) => (translation.message, source),
            (None, _) => continue,
        };
        let carriage = &mut network[ours.index()].carriage;
        if let Carriage::Request { once: true, .. } = own.messages[theirs.index()].carriage
            && *carriage == Carriage::Unspecified
        {
            *carriage = Carriage::Request {
                idempotent: false,
                once: true,
                opens: Opens::NewKey,
                key_in_reply: false,
            };
        }
    }
}
