//! The interface through which plugins add to the language.
//!
//! A plugin parses its own syntax, reads it back from the global [`Graph`], and says in the IR's
//! terms what each end of each message checks and remembers. The core does the rest:
//!
//! - Sends that a role cannot tell apart must have equal checks, and equal updates of whatever is
//!   read later. Otherwise the protocol is refused.
//! - Receives that it cannot tell apart stay as alternatives.
//! - A slot that none of a role's checks depends on is left out of its monitor with every write to
//!   it, and the others are forgotten after their last use. So write freely.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use sessc_ir::monitor::{Assignment, Bound, Guard, RoleId, Skew, Slot, SlotId};
use sessc_ir::types::{RecordType, Type};
use sessc_ir::value::Nanos;

use crate::Protocol;
use crate::diagnostic::{Code, Diagnostic};
use crate::expr::Expression;
use crate::graph::{EdgeId, Graph, ScopeId};
use crate::solver::Solver;
use crate::source::{SourceMap, Span};
use crate::syntax::toolkit::{Input, Parsed};
use crate::syntax::tree::{Block, Extension, File, Name, RegionKind, TypeExpression};
use crate::verify::{Part, System};

pub trait Plugin: Send + Sync {
    /// The name after `use`.
    fn name(&self) -> &'static str;

    /// nuscr pragmas that also switch it on.
    fn pragmas(&self) -> &'static [&'static str] {
        &[]
    }

    /// The codes of its diagnostics, for `sessc explain`.
    fn codes(&self) -> Vec<&'static Code> {
        Vec::new()
    }

    /// Where its syntax can stand, and the word or symbol that opens it there.
    fn keywords(&self) -> &'static [(Place, &'static str)];

    /// Parses one piece of syntax. `input` stands before `keyword`. A declaration or statement
    /// takes its own `;`, and a clause does not. `block` parses `{ statements }`.
    fn parse<'a>(
        &self,
        place: Place,
        keyword: &'static str,
        input: Input<'a>,
        block: &dyn Fn(Input<'a>) -> Parsed<'a, Block>,
    ) -> Parsed<'a, Syntax>;

    /// Checks one protocol, and adds to `lowering` what its roles are to do at run time. It is
    /// called if any file of the compilation uses the plugin.
    fn lower(&self, protocol: &Analysis<'_>, lowering: &mut Lowering, report: &mut Vec<Diagnostic>);

    /// Checks what needs the roles' machines. It is called if all else has passed.
    fn verify(&self, _protocol: &Protocol, _report: &mut Vec<Diagnostic>) {}

    /// The names in a piece of its syntax, for the editor, or `None` if the piece is not its own.
    /// A word in a piece that no plugin answers for cannot be renamed.
    fn mentions<'s>(&self, _syntax: &'s Extension) -> Option<Vec<Mention<'s>>> {
        None
    }

    /// Whether [`Plugin::lower`] is for local protocols too. If not, `sessc verify` takes the
    /// plugin's clauses in them for conditions that it cannot model.
    fn lowers_local(&self) -> bool {
        false
    }

    /// Whether the plugin adds to what `sessc verify` proves. Only then is a global protocol made
    /// into a system.
    fn states_properties(&self) -> bool {
        false
    }

    /// Checks what its syntax says of one system, and adds that to the system. What it reports
    /// is shown if all else has passed.
    fn specify(&self, _subject: &Subject<'_>, _system: &mut System, _report: &mut Vec<Diagnostic>) {
    }
}

/// What a system was made from.
pub struct Subject<'a> {
    /// One for each role that is not open, in the system's order.
    pub parts: &'a [Part<'a>],
    /// The protocol of each part.
    pub analyses: &'a [Analysis<'a>],
    /// The file being compiled, and then those that it imports.
    pub files: &'a [File],
}

/// A name in a plugin's syntax, or a part of that syntax which holds names.
#[derive(Clone, Copy, Debug)]
pub enum Mention<'s> {
    Role(&'s Name),
    Label(&'s Name),
    Protocol(&'s Name),
    Type(&'s TypeExpression),
    /// Declares a variable.
    Variable(&'s Name),
    /// Gives a variable a new value.
    Assigned(&'s Name),
    /// Restarts a clock.
    Reset(&'s Name),
    /// It reads fields and variables.
    Expression(&'s Expression),
    /// It reads clocks too.
    Timed(&'s Expression),
    /// It speaks of the whole system, so a name may follow its role or its label: `Bank.balance`.
    Property(&'s Expression),
    /// An expression in which this name has a meaning of its own.
    Binding(&'s Name, &'s Expression),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At the top level of a file.
    Declaration,
    /// In a block. It becomes a [`crate::graph::Mark`], or regions if it has blocks.
    Statement,
    /// After a message's receivers.
    Clause,
    /// After the type of a payload field.
    Field,
    /// After `rec X`.
    Rec,
    /// After `continue X`.
    Continue,
}

/// What a plugin parsed.
pub struct Syntax {
    pub node: Arc<dyn Any + Send + Sync>,
    /// The blocks of a statement, and how they run.
    pub regions: Option<(RegionKind, Vec<Block>)>,
}

impl Syntax {
    pub fn new(node: impl Any + Send + Sync) -> Self {
        let node = Arc::new(node);
        Syntax {
            node,
            regions: None,
        }
    }
}

/// One protocol, as a plugin sees it.
pub struct Analysis<'a> {
    pub graph: &'a Graph,
    /// The role of a local protocol. It evaluates every clause, on what it receives too.
    pub at: Option<RoleId>,
    pub sources: &'a SourceMap,
    /// Plugins' declarations in the protocol's file, and then in the file being compiled if that
    /// is another.
    pub declarations: &'a [Extension],
    /// Resolves a type that is written in a scope.
    pub resolve_type: &'a dyn Fn(&TypeExpression, ScopeId) -> Result<Type, Diagnostic>,
    /// For a [`crate::solver::Prover`], if one is installed.
    pub solver: Option<&'a dyn Solver>,
}

impl Analysis<'_> {
    /// The record type that a name stands for in a scope.
    pub fn record(&self, name: &Name, scope: ScopeId) -> Option<RecordType> {
        let written = TypeExpression {
            name: name.clone().into(),
            arguments: Vec::new(),
            span: name.span,
        };
        match (self.resolve_type)(&written, scope) {
            Ok(Type::Record(record)) => Some(record),
            _ => None,
        }
    }
}

/// What one role does when it sends or receives on one edge. `Expr::Input` counts the edge's own
/// fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    pub bounds: Vec<Bound>,
    pub guards: Vec<Guard>,
    pub assignments: Vec<Assignment>,
    pub resets: Vec<SlotId>,
    pub awaits_runs: bool,
}

/// What all plugins have added to one protocol. Each role has its own copy of every slot.
#[derive(Clone, Debug, Default)]
pub struct Lowering {
    /// Replaces the default of one second.
    pub tolerance: Option<Nanos>,
    /// An upper bound on shared slots. Once it has passed, the session has ended quietly.
    pub expiry: Option<Bound>,
    /// By role and peer: how the expiry bears on the messages between them, if the peer's can differ.
    pub skews: BTreeMap<(RoleId, RoleId), Skew>,
    /// The slots that a property may name.
    pub variables: Vec<Variable>,
    /// In a local protocol, a clause on each edge that no plugin has lowered.
    pub(crate) skipped: HashMap<EdgeId, Span>,
    slots: Vec<Slot>,
    slot_keys: HashMap<String, SlotId>,
    effects: BTreeMap<(RoleId, EdgeId), Effects>,
    secrets: HashSet<(EdgeId, usize)>,
}

/// A shared slot that its author has named.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub slot: SlotId,
    pub scope: ScopeId,
    /// The roles whose copy follows every update.
    pub keepers: BTreeSet<RoleId>,
}

impl Lowering {
    /// How much a proxy allows for the network when it times a peer's message.
    pub fn tolerance(&self) -> Nanos {
        let one_second = Nanos::new(Nanos::PER_SECOND).unwrap_or_default();
        self.tolerance.unwrap_or(one_second)
    }

    /// The slot for `key`, made on first use. Plugins share a slot by using one key.
    pub fn slot(&mut self, key: &str, make: impl FnOnce() -> Slot) -> SlotId {
        *self.slot_keys.entry(key.to_owned()).or_insert_with(|| {
            self.slots.push(make());
            SlotId(self.slots.len() as u32 - 1)
        })
    }

    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub fn slots_mut(&mut self) -> &mut [Slot] {
        &mut self.slots
    }

    /// The effects of `edge` for its sender or its receiver, to add to.
    pub fn at(&mut self, edge: EdgeId, role: RoleId) -> &mut Effects {
        self.effects.entry((role, edge)).or_default()
    }

    pub fn effects(&self, edge: EdgeId, role: RoleId) -> Option<&Effects> {
        self.effects.get(&(role, edge))
    }

    /// Keeps a field of `edge` out of records and traces, as if it were declared `secret`.
    pub fn make_secret(&mut self, edge: EdgeId, field: usize) {
        self.secrets.insert((edge, field));
    }

    pub(crate) fn is_secret(&self, edge: EdgeId, field: usize) -> bool {
        self.secrets.contains(&(edge, field))
    }

    pub(crate) fn of_role(&self, role: RoleId) -> impl Iterator<Item = (EdgeId, &Effects)> {
        let own = self
            .effects
            .range((role, EdgeId(0))..=(role, EdgeId(u32::MAX)));
        own.map(|((_, edge), effects)| (*edge, effects))
    }
}
