//! The grammar of `wire` and `link`. No word is reserved, so a label may be called `retry`.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{cut, opt, peek, value};
use nom::multi::{many0, separated_list0, separated_list1};
use nom::sequence::{preceded, separated_pair, terminated};

use super::*;
use crate::diagnostic::Diagnostic;
use crate::expr::expression;
use crate::syntax::toolkit::*;
use crate::wires::codes::{REPEATED, WRONG_FORMAT};

enum Item {
    Setting(Setting),
    Request(Request),
    Reply(Reply),
}

#[derive(Clone)]
enum Modifier {
    Idempotent,
    Once,
    Opens(Opens),
    Statuses(Vec<Name>),
    Pattern(Name),
    If(Expression),
    Mappings(Vec<(Name, Expression)>),
    Write(Writes),
}

pub fn declaration(input: Input<'_>) -> Parsed<'_, Declaration> {
    match peek_word(input) {
        "link" => link.map(Declaration::Link).parse(input),
        _ => wire.map(Declaration::Wire).parse(input),
    }
}

fn role(input: Input<'_>) -> Parsed<'_, Name> {
    described("a role", word)(input)
}

fn link(input: Input<'_>) -> Parsed<'_, Link> {
    let roles = preceded(keyword("link"), separated_pair(role, symbol(","), role));
    let wire = preceded(keyword("over"), described("a wire's name", word));
    let (rest, (((a, b), wire), span)) = spanned(terminated((roles, wire), symbol(";")))(input)?;
    let roles = [a, b];
    Ok((rest, Link { roles, wire, span }))
}

fn wire(input: Input<'_>) -> Parsed<'_, WireDeclaration> {
    let (rest, name) =
        preceded(keyword("wire"), described("the wire's name", word)).parse(input)?;
    let kinds =
        [Kind::Grpc, Kind::Http, Kind::Lines, Kind::Thrift].map(|k| value(k, keyword(k.name())));
    let (rest, kind) = preceded(symbol(":"), alt(kinds)).parse(rest)?;
    let (rest, schemas) = match kind {
        Kind::Grpc => {
            separated_list1(symbol(","), described("a quoted `.proto` file", string)).parse(rest)?
        }
        Kind::Thrift => separated_list1(symbol(","), described("a quoted `.thrift` file", string))
            .parse(rest)?,
        _ => (rest, Vec::new()),
    };
    let (rest, options) = match kind {
        Kind::Thrift => thrift_options(rest)?,
        _ => (rest, Vec::new()),
    };
    let (rest, items) = braced(|input| spanned(|input| item(input, kind))(input))(rest)?;
    let mut wire = WireDeclaration {
        name,
        kind,
        schemas,
        thrift: ThriftFormat {
            compact: options.contains(&"compact"),
            framed: options.contains(&"framed"),
        },
        multiplexed: options.contains(&"multiplexed"),
        settings: Vec::new(),
        requests: Vec::new(),
        replies: Vec::new(),
    };
    for (item, span) in items {
        match item {
            Item::Setting(setting) => wire.settings.push((setting, span)),
            Item::Request(mut request) => {
                request.details.span = span;
                wire.requests.push(request);
            }
            Item::Reply(mut reply) => {
                reply.details.span = span;
                wire.replies.push(reply);
            }
        }
    }
    Ok((rest, wire))
}

fn thrift_options(input: Input<'_>) -> Parsed<'_, Vec<&'static str>> {
    let words = ["binary", "compact", "buffered", "framed", "multiplexed"];
    let (rest, (options, span)) = spanned(many0(alt(words.map(|w| value(w, keyword(w))))))(input)?;
    for [a, b] in [["binary", "compact"], ["buffered", "framed"]] {
        if options.contains(&a) && options.contains(&b) {
            let message = format!("a wire is either `{a}` or `{b}`");
            return fail(Diagnostic::new(REPEATED, span, message));
        }
    }
    Ok((rest, options))
}

const SETTINGS: [&str; 12] = [
    "session",
    "retry",
    "lenient",
    "refuse",
    "busy",
    "host",
    "server",
    "continued",
    "after",
    "write",
    "acknowledge",
    "service",
];

fn item(input: Input<'_>, kind: Kind) -> Parsed<'_, Item> {
    let settings = SETTINGS.into_iter().chain(["undo"]);
    offer(input, settings.clone());
    let binds = (
        selector,
        symbol("="),
        keyword("request").or(keyword("reply")),
    );
    let is_binding = peek(binds).parse(input).is_ok();
    let (rest, item) = match peek_word(input) {
        _ if is_binding => binding(input, kind)?,
        "undo" => preceded((word, keyword("reply")), |input| reply(input, kind, None))
            .map(Item::Reply)
            .parse(input)?,
        opening if SETTINGS.contains(&opening) => {
            let (rest, setting) = setting(input, kind)?;
            (rest, Item::Setting(setting))
        }
        opening => binding(input, kind).map_err(|error| {
            error.map(|error| {
                SyntaxError::Other(
                    error
                        .into_diagnostic(input.extra)
                        .suggest(opening, settings),
                )
            })
        })?,
    };
    Ok((symbol(";")(rest)?.0, item))
}

fn setting(input: Input<'_>, kind: Kind) -> Parsed<'_, Setting> {
    let (rest, name) = word(input)?;
    let mut assigned = preceded(symbol("="), expression);
    match (name.text.as_str(), kind) {
        ("session", _) => assigned.map(Setting::Session).parse(rest),
        ("retry", _) => assigned.map(Setting::Retry).parse(rest),
        ("lenient", Kind::Grpc | Kind::Http) => Ok((rest, Setting::Lenient)),
        ("refuse", Kind::Lines) => assigned
            .parse(rest)
            .map(|(r, e)| (r, Setting::RefuseLine(e))),
        ("busy", Kind::Lines) => assigned.map(Setting::Busy).parse(rest),
        ("refuse", Kind::Http) => preceded(symbol("="), (number, refusal_body))
            .map(|(status, body)| Setting::RefuseHttp { status, body })
            .parse(rest),
        ("host", Kind::Http) => value(Setting::HostSigned, keyword("signed")).parse(rest),
        ("server", Kind::Lines) => value(Setting::ServerGreets, keyword("greets")).parse(rest),
        ("continued", Kind::Lines) => preceded(keyword("if"), expression)
            .map(Setting::Continued)
            .parse(rest),
        ("write", _) => writes(rest, kind).map(|(rest, all)| (rest, Setting::Write(all))),
        ("acknowledge", Kind::Lines) => preceded(symbol("="), string)
            .map(Setting::Acknowledge)
            .parse(rest),
        ("service", Kind::Thrift) => separated_pair(word, symbol("="), string)
            .map(|(service, name)| Setting::Service(service, name))
            .parse(rest),
        ("after", Kind::Lines) => after(rest),
        _ => {
            let message = format!("a `{}` wire has no `{name}`", kind.name());
            fail(Diagnostic::new(WRONG_FORMAT, name.span, message))
        }
    }
}

/// What follows `write`.
fn writes(input: Input<'_>, kind: Kind) -> Parsed<'_, Writes> {
    let root = cut(described("the root element's name", word));
    let document = alt((
        value(Document::Json, keyword("json")),
        value(Document::Form, keyword("form")),
        preceded(keyword("xml"), root).map(Document::Xml),
    ));
    let (rest, document) = match kind {
        Kind::Http => opt(document).parse(input)?,
        _ => (input, None),
    };
    let (rest, places) = match document.is_some() && symbol("{")(rest).is_err() {
        true => (rest, Vec::new()),
        false => cut(comma_list(
            "{",
            separated_pair(expression, symbol("="), expression),
            "}",
        ))
        .parse(rest)?,
    };
    Ok((rest, Writes { document, places }))
}

fn after(input: Input<'_>) -> Parsed<'_, Setting> {
    let at_once = (keyword("unchecked"), keyword("at"), cut(keyword("once")));
    if let (rest, Some(command)) = opt(terminated(string, at_once)).parse(input)? {
        return Ok((rest, Setting::LastReadable(command)));
    }
    let until = || preceded(keyword("until"), string).map(|end| end.text);
    let body = value(Next::BodyLine, keyword("line")).or(until().map(Next::BodyUntil));
    let next = alt((
        preceded(keyword("body"), body),
        preceded(keyword("reply"), until().map(Next::ReplyUntil)),
        value(Next::Unchecked, keyword("unchecked")),
    ));
    (string, opt(statuses), next)
        .map(|(command, statuses, next)| Setting::After {
            command,
            statuses: statuses.unwrap_or_default(),
            next,
        })
        .parse(input)
}

fn statuses(input: Input<'_>) -> Parsed<'_, Vec<Name>> {
    let (rest, _) = keyword("status")(input)?;
    cut(separated_list1(symbol(","), described("a status", word))).parse(rest)
}

fn refusal_body(input: Input<'_>) -> Parsed<'_, RefusalBody> {
    let root = described("the root element's name", word);
    alt((
        preceded(keyword("json"), template).map(RefusalBody::Json),
        preceded(keyword("xml"), (root, template)).map(|(root, t)| RefusalBody::Xml(root, t)),
        preceded(keyword("text"), expression).map(RefusalBody::Text),
    ))
    .parse(input)
}

fn template(input: Input<'_>) -> Parsed<'_, Template> {
    if symbol("{")(input).is_ok() {
        let field = separated_pair(word.or(string), symbol("="), template);
        let (rest, fields) = nested(input, comma_list("{", field, "}"))?;
        Ok((rest, Template::Fields(fields)))
    } else if symbol("[")(input).is_ok() {
        let (rest, items) = nested(input, comma_list("[", template, "]"))?;
        Ok((rest, Template::List(items)))
    } else {
        expression.map(Template::Value).parse(input)
    }
}

pub fn selector(input: Input<'_>) -> Parsed<'_, Selector> {
    let end = |which| opt(preceded(keyword(which), role));
    (described("a label", word), end("from"), end("to"))
        .map(|(label, from, to)| Selector { label, from, to })
        .parse(input)
}

fn binding(input: Input<'_>, kind: Kind) -> Parsed<'_, Item> {
    let (rest, selector) = terminated(selector, symbol("=")).parse(input)?;
    let direction = value(true, keyword("request")).or(value(false, keyword("reply")));
    match { direction }.parse(rest)? {
        (rest, true) => request(rest, kind, selector).map(|(rest, r)| (rest, Item::Request(r))),
        (rest, false) => reply(rest, kind, Some(selector)).map(|(rest, r)| (rest, Item::Reply(r))),
    }
}

fn request(input: Input<'_>, kind: Kind, selector: Selector) -> Parsed<'_, Request> {
    let (rest, target) = match kind {
        Kind::Grpc | Kind::Thrift => described("a method, as `Service.Method`", qualified_name)
            .map(Target::Method)
            .parse(input)?,
        Kind::Http => (described("a method, as `POST`", word), string)
            .map(|(method, path)| Target::Route { method, path })
            .parse(input)?,
        Kind::Lines => preceded((keyword("body"), keyword("after")), string)
            .map(Target::CommandBody)
            .or(string.map(Target::Command))
            .parse(input)?,
    };
    let own = |input| {
        value(Modifier::Idempotent, keyword("idempotent"))
            .or(value(Modifier::Once, keyword("once")))
            .parse(input)
    };
    let (rest, modifiers) = modifiers(rest, kind, own)?;
    let mut request = Request {
        selector,
        target,
        idempotent: false,
        once: false,
        opens: None,
        details: Details::default(),
    };
    for modifier in modifiers {
        match modifier {
            Modifier::Idempotent => request.idempotent = true,
            Modifier::Once => request.once = true,
            Modifier::Opens(opens) => request.opens = Some(opens),
            other => request.details.apply(other),
        }
    }
    Ok((rest, request))
}

fn reply(input: Input<'_>, kind: Kind, selector: Option<Selector>) -> Parsed<'_, Reply> {
    let request = described("the label of a request", qualified_name);
    let (rest, to) = match peek_word(input) {
        _ if selector.is_some() => separated_list1(symbol(","), request).parse(input)?,
        "status" | "if" => (input, Vec::new()),
        _ => separated_list0(symbol(","), request).parse(input)?,
    };
    let own = |input| match kind {
        Kind::Lines => (statuses.map(Modifier::Statuses))
            .or(string.map(Modifier::Pattern))
            .parse(input),
        _ => statuses.map(Modifier::Statuses).parse(input),
    };
    let (rest, modifiers) = modifiers(rest, kind, own)?;
    let mut reply = Reply {
        selector,
        to,
        statuses: Vec::new(),
        pattern: None,
        opens: None,
        details: Details::default(),
    };
    for modifier in modifiers {
        match modifier {
            Modifier::Statuses(statuses) => reply.statuses = statuses,
            Modifier::Pattern(pattern) => reply.pattern = Some(pattern),
            Modifier::Opens(opens) => reply.opens = Some(opens),
            other => reply.details.apply(other),
        }
    }
    Ok((rest, reply))
}

/// Each at most once, in any order, up to the `;`.
fn modifiers<'a>(
    mut rest: Input<'a>,
    kind: Kind,
    own: impl Fn(Input<'a>) -> Parsed<'a, Modifier>,
) -> Parsed<'a, Vec<Modifier>> {
    let mut found: Vec<Modifier> = Vec::new();
    loop {
        let mapping = separated_pair(described("a field", word), symbol("="), expression);
        let modifier = alt((
            &own,
            value(Modifier::Opens(Opens::NewKey), keyword("opens")),
            value(Modifier::Opens(Opens::NewOrEndedKey), keyword("reopens")),
            preceded(keyword("if"), cut(expression)).map(Modifier::If),
            preceded(keyword("write"), |input| writes(input, kind)).map(Modifier::Write),
            comma_list("{", mapping, "}").map(Modifier::Mappings),
        ));
        let end = value(None, peek(symbol(";")));
        let (after, Some((modifier, span))) = spanned(modifier).map(Some).or(end).parse(rest)?
        else {
            return Ok((rest, found));
        };
        let same_kind = |other| std::mem::discriminant(other) == std::mem::discriminant(&modifier);
        if found.iter().any(same_kind) {
            let message = "this binding already has such a clause";
            return fail(Diagnostic::new(REPEATED, span, message));
        }
        found.push(modifier);
        rest = after;
    }
}

impl Details {
    fn apply(&mut self, modifier: Modifier) {
        match modifier {
            Modifier::If(condition) => self.condition = Some(condition),
            Modifier::Mappings(mappings) => self.mappings = mappings,
            Modifier::Write(writes) => self.writes = writes,
            _ => {}
        }
    }
}
