//! The syntax tree. It keeps what was written, in order, with spans and comments.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use crate::source::{FileId, Span};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QualifiedName {
    pub qualifier: Vec<Name>,
    pub last: Name,
}

#[derive(Clone, Debug, Default)]
pub struct File {
    pub id: FileId,
    pub items: Vec<Item>,
    pub comments: Vec<Span>,
    pub tokens: Vec<Span>,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub kind: ItemKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ItemKind {
    /// nuscr's `(*# Name, Name: value #*)`.
    Pragmas(Vec<(Name, Option<Name>)>),
    Module(QualifiedName),
    Use(Vec<Name>),
    Import {
        module: QualifiedName,
        alias: Option<Name>,
    },
    /// `type <java> "java.lang.String" from "rt.jar" as Name;`, or the same with `data` or `sig`.
    Foreign {
        kind: NameKind,
        schema: Name,
        foreign_name: Name,
        name: Name,
    },
    /// `type Name { field: type }`.
    Record {
        name: Name,
        fields: Vec<Field>,
    },
    Protocol(Protocol),
    /// `local protocol NAME at ROLE(role …) { … }`.
    Local(Protocol),
    /// `on violation …;`
    Policy(crate::components::violations::Policy),
    Component(Box<crate::components::syntax::Declaration>),
    Extension(Extension),
    /// A `wire` or a `link`.
    Wiring(crate::wires::Declaration),
}

/// What a declared name or a protocol's parameter stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Type,
    /// A whole message.
    Signature,
}

#[derive(Clone, Debug)]
pub struct Protocol {
    pub name: Name,
    /// The role of a local protocol. It is one end of each message.
    pub at: Option<Name>,
    pub is_aux: bool,
    /// Roles talk only between `connect` and `disconnect`.
    pub is_explicit: bool,
    pub parameters: Vec<(NameKind, Name)>,
    pub roles: Vec<Name>,
    /// What a local protocol claims to comply with.
    pub implements: Option<QualifiedName>,
    pub body: Block,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum StatementKind {
    Message(Arc<Message>),
    Disconnect(Name, Name),
    Choice {
        at: Name,
        /// In a local protocol, the further senders of `choice at A, B`.
        others: Vec<Name>,
        branches: Vec<Block>,
    },
    Rec {
        label: Name,
        variables: Option<Extension>,
        body: Block,
    },
    Continue {
        label: Name,
        updates: Option<Extension>,
    },
    Do {
        protocol: QualifiedName,
        arguments: Vec<Signature>,
        /// Absent in nuscr's `do P;`.
        roles: Vec<Name>,
    },
    Extension(Extension),
    /// A plugin's statement that holds blocks.
    Region {
        extension: Extension,
        kind: RegionKind,
        blocks: Vec<Block>,
    },
}

/// How a block runs beside the statements around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RegionKind {
    /// Any number of times, starting while the protocol stands here.
    Runs,
    /// Once, beside the statement's other blocks. What follows waits for them all.
    Branch,
    /// Any number of times, starting at any moment of the session or after its end.
    Anytime,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub kind: MessageKind,
    pub signature: Signature,
    pub from: Name,
    pub to: Vec<Name>,
    pub clauses: Vec<Extension>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageKind {
    Plain,
    /// `hello() connect A to B;`
    Connect,
    /// `wrap A to B;`
    Wrap,
}

/// `label(fields)`, or a bare name. As an argument of `do`, a bare name can also be a type.
#[derive(Clone, Debug)]
pub struct Signature {
    /// Its text is empty in `() from A to B;`.
    pub label: QualifiedName,
    pub fields: Option<Vec<Field>>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: Option<Name>,
    pub ty: TypeExpression,
    pub is_secret: bool,
    /// nuscr's `{ expression }` after the type.
    pub refinement: Option<Extension>,
    pub span: Span,
}

/// `int`, `pack.Order` or `map<string, int>`.
#[derive(Clone, Debug)]
pub struct TypeExpression {
    pub name: QualifiedName,
    pub arguments: Vec<TypeExpression>,
    pub span: Span,
}

/// A piece of syntax that a plugin parsed, and that only it understands.
#[derive(Clone, Debug)]
pub struct Extension {
    /// The word or symbol that it starts with.
    pub keyword: &'static str,
    pub span: Span,
    pub node: Arc<dyn Any + Send + Sync>,
}

impl Extension {
    /// The plugin's own tree, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.node.downcast_ref()
    }
}

impl Block {
    /// Its statements and those inside them, in the order of the text.
    pub fn all_statements(&self) -> Vec<&Statement> {
        let mut all = Vec::new();
        for statement in &self.statements {
            all.push(statement);
            all.extend(statement.blocks().iter().flat_map(Block::all_statements));
        }
        all
    }
}

impl Statement {
    /// The blocks directly inside it.
    pub fn blocks(&self) -> &[Block] {
        match &self.kind {
            StatementKind::Choice { branches, .. } => branches,
            StatementKind::Rec { body, .. } => std::slice::from_ref(body),
            StatementKind::Region { blocks, .. } => blocks,
            _ => &[],
        }
    }
}

impl Item {
    /// The global or local protocol that it is, or that it holds.
    pub fn protocol(&self) -> Option<&Protocol> {
        match &self.kind {
            ItemKind::Protocol(protocol) | ItemKind::Local(protocol) => Some(protocol),
            ItemKind::Component(component) => component.local.as_ref(),
            _ => None,
        }
    }
}

impl File {
    /// The global ones.
    pub fn protocols(&self) -> impl Iterator<Item = &Protocol> {
        self.items.iter().filter_map(|item| match &item.kind {
            ItemKind::Protocol(protocol) => Some(protocol),
            _ => None,
        })
    }

    pub fn module(&self) -> Option<&QualifiedName> {
        self.items.iter().find_map(|item| match &item.kind {
            ItemKind::Module(name) => Some(name),
            _ => None,
        })
    }
}

impl QualifiedName {
    pub fn span(&self) -> Span {
        let first = self.qualifier.first().unwrap_or(&self.last);
        first.span.to(self.last.span)
    }
}

impl From<Name> for QualifiedName {
    fn from(last: Name) -> Self {
        let qualifier = Vec::new();
        QualifiedName { qualifier, last }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.qualifier.iter()).try_for_each(|part| write!(f, "{part}."))?;
        self.last.fmt(f)
    }
}
