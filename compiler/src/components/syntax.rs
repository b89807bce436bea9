//! `component` as it was written, and its grammar.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{cut, opt, value};
use nom::multi::separated_list1;
use nom::sequence::{preceded, separated_pair, terminated};

use crate::diagnostic::Diagnostic;
use crate::expr::{Expression, expression};
use crate::source::Span;
use crate::syntax::toolkit::*;
use crate::syntax::tree::{Block, Name, Protocol, QualifiedName, StatementKind};
use crate::syntax::{UNEXPECTED, implements};
use crate::wires::syntax::{Selector, selector};

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: Name,
    pub role: Name,
    /// `plays ROLE in PROTOCOL`.
    pub protocol: Option<Name>,
    pub speaks: Vec<Speaks>,
    /// Its roles are those that it mentions.
    pub local: Option<Protocol>,
    /// One list for each `reorder`.
    pub reorders: Vec<Vec<Selector>>,
    pub inserts: Vec<Insert>,
    pub maps: Vec<Mapped>,
    pub drops: Vec<Selector>,
    pub answers: Vec<Answer>,
    pub guarantees: Vec<(Guarantee, Span)>,
    /// `no proxy;`
    pub no_proxy: Option<Span>,
}

/// `speaks WIRE with A, B;`. With no peer, it is for all.
#[derive(Clone, Debug)]
pub struct Speaks {
    pub wire: Name,
    pub peers: Vec<Name>,
}

/// `label(field = EXPR, …) to ROLE`.
#[derive(Clone, Debug)]
pub struct Mapped {
    pub selector: Selector,
    pub fields: Vec<(Name, Expression)>,
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub message: Mapped,
    /// `as default`: it may decide a choice.
    pub is_default: bool,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub calls: Vec<Selector>,
    pub response: Option<Response>,
}

/// `with 200 "{}"`.
#[derive(Clone, Debug)]
pub struct Response {
    pub status: Option<u64>,
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    Order,
    Refinements,
    Timing,
}

enum Item {
    Speaks(Speaks),
    Local(Span, Option<QualifiedName>, Block),
    Reorder(Vec<Selector>),
    Insert(Vec<Insert>),
    Map(Mapped),
    Drop(Vec<Selector>),
    Answer(Answer),
    Guarantees(Vec<(Guarantee, Span)>),
    NoProxy(Span),
}

/// Parses the statements of a local protocol at a role.
type LocalBlock<'a, 'p> = &'p dyn Fn(&Name, Input<'a>) -> Parsed<'a, Block>;

pub(crate) fn declaration<'a>(
    input: Input<'a>,
    block: LocalBlock<'a, '_>,
) -> Parsed<'a, Declaration> {
    let (rest, name) = preceded(word, described("the component's name", word)).parse(input)?;
    let (rest, role) = preceded(keyword("plays"), described("a role", word)).parse(rest)?;
    let protocol = preceded(keyword("in"), cut(described("a protocol's name", word)));
    let (rest, protocol) = opt(protocol).parse(rest)?;
    let (rest, items) = braced(|input| item(input, &role, block))(rest)?;
    let mut all = Declaration {
        name,
        role,
        protocol,
        speaks: Vec::new(),
        local: None,
        reorders: Vec::new(),
        inserts: Vec::new(),
        maps: Vec::new(),
        drops: Vec::new(),
        answers: Vec::new(),
        guarantees: Vec::new(),
        no_proxy: None,
    };
    for item in items {
        match item {
            Item::Speaks(speaks) => all.speaks.push(speaks),
            Item::Local(span, ..) if all.local.is_some() => {
                let message = "a component has only one local protocol";
                (input.extra).report(Diagnostic::new(UNEXPECTED, span, message));
            }
            Item::Local(span, implements, body) => {
                all.local = Some(local_protocol(&all, span, implements, body))
            }
            Item::Reorder(messages) => all.reorders.push(messages),
            Item::Insert(inserts) => all.inserts.extend(inserts),
            Item::Map(mapped) => all.maps.push(mapped),
            Item::Drop(messages) => all.drops.extend(messages),
            Item::Answer(answer) => all.answers.push(answer),
            Item::Guarantees(kinds) => all.guarantees.extend(kinds),
            Item::NoProxy(span) => all.no_proxy = Some(span),
        }
    }
    Ok((rest, all))
}

fn item<'a>(input: Input<'a>, role: &Name, block: LocalBlock<'a, '_>) -> Parsed<'a, Item> {
    let local = (keyword("local"), cut(keyword("protocol")));
    let local = (local, implements, |input| block(role, input));
    let statement = alt((
        preceded(keyword("speaks"), speaks).map(Item::Speaks),
        preceded(keyword("reorder"), commas(selector)).map(Item::Reorder),
        preceded(keyword("insert"), commas(insert)).map(Item::Insert),
        preceded(keyword("map"), mapped).map(Item::Map),
        preceded(keyword("drop"), commas(selector)).map(Item::Drop),
        preceded(keyword("answer"), answer).map(Item::Answer),
        preceded(keyword("guarantees"), commas(spanned(guarantee))).map(Item::Guarantees),
        spanned((keyword("no"), keyword("proxy"))).map(|(_, span)| Item::NoProxy(span)),
    ));
    (local.map(|((first, last), implements, body)| Item::Local(first.to(last), implements, body)))
        .or(terminated(statement, symbol(";")))
        .parse(input)
}

pub(super) fn commas<'a, T>(
    item: impl Parser<Input<'a>, Output = T, Error = SyntaxError>,
) -> impl Parser<Input<'a>, Output = Vec<T>, Error = SyntaxError> {
    separated_list1(symbol(","), cut(item))
}

fn speaks(input: Input<'_>) -> Parsed<'_, Speaks> {
    let peers = preceded(keyword("with"), commas(described("a role", word)));
    let (rest, (wire, peers)) = (described("a wire", word), opt(peers)).parse(input)?;
    let peers = peers.unwrap_or_default();
    Ok((rest, Speaks { wire, peers }))
}

fn mapped(input: Input<'_>) -> Parsed<'_, Mapped> {
    let field = separated_pair(described("a field", word), symbol("="), expression);
    let end = |which| opt(preceded(keyword(which), cut(described("a role", word))));
    let fields = comma_list("(", field, ")");
    let (rest, (label, fields, from, to)) =
        (described("a label", word), fields, end("from"), end("to")).parse(input)?;
    let selector = Selector { label, from, to };
    Ok((rest, Mapped { selector, fields }))
}

fn insert(input: Input<'_>) -> Parsed<'_, Insert> {
    let default = opt((keyword("as"), cut(keyword("default"))));
    let (rest, (message, default)) = (mapped, default).parse(input)?;
    let is_default = default.is_some();
    Ok((
        rest,
        Insert {
            message,
            is_default,
        },
    ))
}

fn answer(input: Input<'_>) -> Parsed<'_, Answer> {
    let with_status = (number.map(|(status, _)| Some(status)), opt(string));
    let parts = with_status.or(string.map(|text| (None, Some(text))));
    let response = spanned(parts).map(|((status, text), span)| Response {
        status,
        text: text.map(|text| text.text).unwrap_or_default(),
        span,
    });
    let response = opt(preceded(keyword("with"), cut(response)));
    let (rest, (calls, response)) = (commas(selector), response).parse(input)?;
    Ok((rest, Answer { calls, response }))
}

fn guarantee(input: Input<'_>) -> Parsed<'_, Guarantee> {
    alt((
        value(Guarantee::Order, keyword("order")),
        value(Guarantee::Refinements, keyword("refinements")),
        value(Guarantee::Timing, keyword("timing")),
    ))
    .parse(input)
}

fn local_protocol(
    component: &Declaration,
    span: Span,
    implements: Option<QualifiedName>,
    body: Block,
) -> Protocol {
    let mut roles = vec![&component.role];
    mentioned_roles(&body, &mut roles);
    let mut seen = std::collections::HashSet::new();
    roles.retain(|role| seen.insert(&role.text));
    let text = component.name.text.clone();
    Protocol {
        name: Name { text, span },
        at: Some(component.role.clone()),
        is_aux: false,
        is_explicit: false,
        parameters: Vec::new(),
        roles: roles.into_iter().cloned().collect(),
        implements,
        body,
    }
}

fn mentioned_roles<'b>(block: &'b Block, found: &mut Vec<&'b Name>) {
    for statement in block.all_statements() {
        match &statement.kind {
            StatementKind::Message(message) => {
                found.extend(message.to.iter().chain([&message.from]))
            }
            StatementKind::Disconnect(one, other) => found.extend([one, other]),
            StatementKind::Do { roles, .. } => found.extend(roles),
            StatementKind::Choice { at, others, .. } => {
                found.extend([at].into_iter().chain(others))
            }
            _ => {}
        }
    }
}
