//! `wire` and `link` as they were written.

mod parser;

use sessc_ir::monitor::{Message, Opens, RoleId};
use sessc_ir::wire::{Next, ThriftFormat};

pub use parser::{declaration, selector};

use crate::expr::Expression;
use crate::source::Span;
use crate::syntax::tree::{Name, QualifiedName};

#[derive(Clone, Debug)]
pub enum Declaration {
    Wire(WireDeclaration),
    Link(Link),
}

/// `link A, B over WIRE;`
#[derive(Clone, Debug)]
pub struct Link {
    pub roles: [Name; 2],
    pub wire: Name,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct WireDeclaration {
    pub name: Name,
    pub kind: Kind,
    /// The `.proto` files or descriptor sets of a `grpc` wire, or the IDL files of a `thrift` one.
    pub schemas: Vec<Name>,
    pub thrift: ThriftFormat,
    /// Thrift calls name their service.
    pub multiplexed: bool,
    pub settings: Vec<(Setting, Span)>,
    pub requests: Vec<Request>,
    pub replies: Vec<Reply>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Grpc,
    Http,
    Lines,
    Thrift,
}

#[derive(Clone, Debug)]
pub enum Setting {
    Session(Expression),
    Retry(Expression),
    /// `refuse = 409 xml Error { … };`
    RefuseHttp {
        status: (u64, Span),
        body: RefusalBody,
    },
    /// `refuse = "503 " + violation.message;`
    RefuseLine(Expression),
    /// `busy = "451 " + violation.message;`
    Busy(Expression),
    /// `after "BDAT" unchecked at once;`
    LastReadable(Name),
    /// `lenient;`
    Lenient,
    /// `acknowledge = "+OK";`
    Acknowledge(Name),
    /// `service Agent = "agent";`
    Service(Name, Name),
    /// What every request gets.
    Write(Writes),
    /// `host signed;`
    HostSigned,
    /// `server greets;`
    ServerGreets,
    /// `continued if EXPR;`
    Continued(Expression),
    /// `after "DATA" status 354 body until ".";`
    After {
        command: Name,
        statuses: Vec<Name>,
        next: Next,
    },
}

#[derive(Clone, Debug)]
pub enum RefusalBody {
    Text(Expression),
    Json(Template),
    Xml(Name, Template),
}

#[derive(Clone, Debug)]
pub enum Template {
    Value(Expression),
    List(Vec<Template>),
    Fields(Vec<(Name, Template)>),
}

/// `label from A to B`, where either role may be left out.
#[derive(Clone, Debug)]
pub struct Selector {
    pub label: Name,
    pub from: Option<Name>,
    pub to: Option<Name>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub selector: Selector,
    pub target: Target,
    pub idempotent: bool,
    pub once: bool,
    /// `opens` or `reopens`.
    pub opens: Option<Opens>,
    pub details: Details,
}

#[derive(Clone, Debug)]
pub enum Target {
    Method(QualifiedName),
    Route {
        method: Name,
        path: Name,
    },
    Command(Name),
    /// `body after "DATA"`.
    CommandBody(Name),
}

#[derive(Clone, Debug)]
pub struct Reply {
    /// Absent for `undo`.
    pub selector: Option<Selector>,
    /// Labels of requests, methods that stream, or `connection`. An `undo` with none is for all.
    pub to: Vec<QualifiedName>,
    pub statuses: Vec<Name>,
    pub pattern: Option<Name>,
    pub opens: Option<Opens>,
    pub details: Details,
}

/// What requests and replies have in common.
#[derive(Clone, Debug, Default)]
pub struct Details {
    pub condition: Option<Expression>,
    pub mappings: Vec<(Name, Expression)>,
    pub writes: Writes,
    /// The whole statement.
    pub span: Span,
}

/// `write form { body.currency = "EUR" }`
#[derive(Clone, Debug, Default)]
pub struct Writes {
    pub document: Option<Document>,
    /// Each place, and its value.
    pub places: Vec<(Expression, Expression)>,
}

#[derive(Clone, Debug)]
pub enum Document {
    Json,
    Form,
    Xml(Name),
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Grpc => "grpc",
            Kind::Http => "http",
            Kind::Lines => "lines",
            Kind::Thrift => "thrift",
        }
    }
}

impl Selector {
    pub fn fits(&self, message: &Message, roles: &[Name]) -> bool {
        let plays = |name: &Option<Name>, role: RoleId| {
            (name.as_ref()).is_none_or(|name| name.text == roles[role.index()].text)
        };
        message.label == self.label.text
            && plays(&self.from, message.from)
            && plays(&self.to, message.to)
    }
}

impl Details {
    pub fn mapping(&self, name: &str) -> Option<&Expression> {
        let named = self.mappings.iter().find(|(key, _)| key.text == name);
        named.map(|(_, expression)| expression)
    }
}

impl WireDeclaration {
    pub fn is_lenient(&self) -> bool {
        (self.settings.iter()).any(|(setting, _)| matches!(setting, Setting::Lenient))
    }

    pub fn session(&self) -> Option<&Expression> {
        self.settings.iter().find_map(|(setting, _)| match setting {
            Setting::Session(key) => Some(key),
            _ => None,
        })
    }

    pub fn retry(&self) -> Option<&Expression> {
        self.settings.iter().find_map(|(setting, _)| match setting {
            Setting::Retry(key) => Some(key),
            _ => None,
        })
    }

    pub fn writes(&self) -> Option<&Writes> {
        self.settings.iter().find_map(|(setting, _)| match setting {
            Setting::Write(writes) => Some(writes),
            _ => None,
        })
    }

    /// The requests that `reply name` answers, if `name` is a label.
    pub fn requests_called(&self, name: &QualifiedName) -> impl Iterator<Item = (usize, &Request)> {
        let is_called = |request: &Request| {
            name.qualifier.is_empty() && request.selector.label.text == name.last.text
        };
        (self.requests.iter().enumerate()).filter(move |(_, request)| is_called(request))
    }

    /// Whether `reply name` is a `lines` server's greeting.
    pub fn is_greeting(&self, name: &QualifiedName) -> bool {
        self.kind == Kind::Lines
            && name.to_string() == "connection"
            && self.requests_called(name).next().is_none()
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let of_replies = self.replies.iter().flat_map(|reply| &reply.selector);
        (self.requests.iter().map(|request| &request.selector)).chain(of_replies)
    }
}
