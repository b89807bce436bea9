//! What a wire says about all its calls.

use std::mem::discriminant;

use sessc_ir::expr::{Expr, Operator};
use sessc_ir::types::Type;
use sessc_ir::wire::{
    Format, HttpFormat, Input, LinesFormat, Mapping, RefusalBody, Source, Switch, Template,
};

use super::codes::{BAD_PATTERN, BAD_STATUS, REPEATED};
use super::mappings::{Place, Site};
use super::patterns;
use super::syntax::{self, Kind, Setting, WireDeclaration};
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::Name;

const CONFLICT: u16 = 409;
/// SMTP's and FTP's "bad sequence of commands".
const BAD_SEQUENCE: &str = "503 ";
/// Their "local error in processing", after which a client tries again.
const LOCAL_ERROR: &str = "451 ";

pub fn format(wire: &WireDeclaration) -> Result<Format, Diagnostic> {
    for (index, (setting, span)) in wire.settings.iter().enumerate() {
        let mut earlier = wire.settings[..index].iter();
        let same = earlier.find(|(other, _)| discriminant(other) == discriminant(setting));
        if let Some((_, first)) = same.filter(|_| {
            !matches!(
                setting,
                Setting::After { .. } | Setting::LastReadable(_) | Setting::Service(..)
            )
        }) {
            let error = Diagnostic::new(REPEATED, *span, "the wire already has this setting");
            return Err(error.related(*first, "here"));
        }
    }
    match wire.kind {
        Kind::Grpc => Ok(Format::Grpc),
        Kind::Thrift => Ok(Format::Thrift(wire.thrift)),
        Kind::Http => http(wire).map(Format::Http),
        Kind::Lines => lines(wire).map(Format::Lines),
    }
}

fn http(wire: &WireDeclaration) -> Result<HttpFormat, Diagnostic> {
    let field = |name: &str, source| (name.into(), Template::Value(plain(name, source)));
    let mut format = HttpFormat {
        signs_host: false,
        refusal_status: CONFLICT,
        refusal_body: RefusalBody::Json(Template::Fields(vec![
            field("kind", Source::ViolationKind),
            field("message", Source::ViolationMessage),
        ])),
    };
    let site = Site::without_body(Kind::Http, Place::Refusal, "");
    for (setting, _) in &wire.settings {
        match setting {
            Setting::HostSigned => format.signs_host = true,
            Setting::RefuseHttp {
                status: (status, span),
                body,
            } => {
                let error = u16::try_from(*status)
                    .ok()
                    .filter(|s| (400..600).contains(s));
                format.refusal_status = error.ok_or_else(|| {
                    Diagnostic::new(BAD_STATUS, *span, "a refusal's status is from 400 to 599")
                })?;
                format.refusal_body = match body {
                    syntax::RefusalBody::Text(text) => {
                        RefusalBody::Text(site.value(text, &Type::String)?)
                    }
                    syntax::RefusalBody::Json(content) => {
                        RefusalBody::Json(template(content, &site, |name| Ok(name.text.clone()))?)
                    }
                    syntax::RefusalBody::Xml(root, content) => RefusalBody::Xml {
                        root: element_name(root)?,
                        content: template(content, &site, element_name)?,
                    },
                };
            }
            _ => {}
        }
    }
    Ok(format)
}

fn template(
    written: &syntax::Template,
    site: &Site,
    name: fn(&Name) -> Result<String, Diagnostic>,
) -> Result<Template, Diagnostic> {
    let inner = |part| template(part, site, name);
    Ok(match written {
        syntax::Template::Value(value) => Template::Value(site.untyped(value)?.0),
        syntax::Template::List(items) => {
            Template::List(items.iter().map(inner).collect::<Result<_, _>>()?)
        }
        syntax::Template::Fields(fields) => {
            let fields = fields
                .iter()
                .map(|(key, part)| Ok((name(key)?, inner(part)?)));
            Template::Fields(fields.collect::<Result<_, Diagnostic>>()?)
        }
    })
}

pub fn element_name(name: &Name) -> Result<String, Diagnostic> {
    let starts = name
        .text
        .starts_with(|c: char| c.is_alphabetic() || c == '_');
    if starts && (name.text.chars()).all(|c| c.is_alphanumeric() || "_-.:".contains(c)) {
        return Ok(name.text.clone());
    }
    let message = format!("no XML element can be called `{name}`");
    Err(Diagnostic::new(BAD_PATTERN, name.span, message))
}

fn lines(wire: &WireDeclaration) -> Result<LinesFormat, Diagnostic> {
    let error_line = |prefix: &str| {
        let mut line = plain("violation.message", Source::ViolationMessage);
        let prefix = Expr::Const(prefix.into());
        line.value = Expr::Arithmetic(Operator::Add, prefix.into(), line.value.into());
        line
    };
    let mut answered = wire.replies.iter().flat_map(|reply| &reply.to);
    let mut format = LinesFormat {
        greets: answered.any(|to| wire.is_greeting(to)),
        continued: None,
        refusal: error_line(BAD_SEQUENCE),
        busy: error_line(LOCAL_ERROR),
        acknowledgement: None,
        last_readable: Vec::new(),
        switches: Vec::new(),
    };
    let site = |place| Site::without_body(Kind::Lines, place, "");
    for (setting, _) in &wire.settings {
        match setting {
            Setting::Busy(line) => format.busy = site(Place::Refusal).value(line, &Type::String)?,
            Setting::LastReadable(command) => format.last_readable.push(patterns::line(command)?),
            Setting::Acknowledge(line) if line.text.contains(char::is_control) => {
                let message = "an acknowledgement is one line, with no control characters";
                return Err(Diagnostic::new(BAD_PATTERN, line.span, message));
            }
            Setting::Acknowledge(line) => format.acknowledgement = Some(line.text.clone()),
            Setting::ServerGreets => format.greets = true,
            Setting::Continued(more) => {
                format.continued = Some(site(Place::Reply).condition(more)?)
            }
            Setting::RefuseLine(line) => {
                format.refusal = site(Place::Refusal).value(line, &Type::String)?
            }
            Setting::After {
                command,
                statuses,
                next,
            } => format.switches.push(Switch {
                command: patterns::line(command)?,
                statuses: patterns::statuses(statuses, Kind::Lines)?,
                next: next.clone(),
            }),
            _ => {}
        }
    }
    Ok(format)
}

/// The mapping that is just one input.
pub fn plain(name: &str, source: Source) -> Mapping {
    let name = name.into();
    Mapping {
        inputs: vec![Input { name, source }],
        value: Expr::Input(0),
    }
}
