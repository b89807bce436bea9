//! Gives each operation its labels and fields, and breaks them into lines for the template.

use serde::Serialize;
use sessc_templates::{RenderError, starter};

use super::names::{self, Namespace};
use super::{Api, Field, MAX_FIELDS, Operation, Place};

const WIDTH: usize = 96;

/// One statement.
type Lines = Vec<String>;

#[derive(Serialize)]
struct Protocol<'a> {
    name: String,
    source: &'a str,
    format: &'a str,
    notes: &'a [String],
    calls: Vec<Call>,
}

#[derive(Serialize)]
struct Call {
    summary: String,
    /// The messages of each `anytime`.
    runs: Vec<Vec<Lines>>,
    bindings: Vec<Lines>,
}

#[derive(Default)]
struct Payload {
    declarations: Vec<String>,
    mappings: Vec<String>,
}

pub fn protocol(api: &Api, name: &str, source: &str) -> Result<String, RenderError> {
    let mut labels = Namespace::default();
    // Requests first, so that a reply never takes the name of an operation.
    let requests = api.operations.iter();
    let requests: Vec<_> = requests
        .map(|it| labels.claim(&names::label(&it.name)))
        .collect();
    let calls = api
        .operations
        .iter()
        .zip(requests)
        .map(|(operation, request)| {
            let reply = labels.claim(&format!("{}Reply", request.trim_end_matches('_')));
            call(operation, &request, &reply)
        });
    starter::PROTOCOL.render(&Protocol {
        name: names::protocol(name),
        source,
        format: &api.format,
        notes: &api.notes,
        calls: calls.collect(),
    })
}

fn call(operation: &Operation, request: &str, reply: &str) -> Call {
    let (sent, answer) = (payload(&operation.request), payload(&operation.reply));
    let message = |label: &str, payload: &Payload, ends: &str| {
        wrap(
            &format!("{label}("),
            &payload.declarations,
            &format!(") {ends};"),
            "",
        )
    };
    let asking = message(request, &sent, "from Client to Server");
    let answering = message(reply, &answer, "from Server to Client");
    let binding = |head: String, payload: &Payload| match payload.mappings.is_empty() {
        true => vec![head + ";"],
        false => wrap(&(head + " {"), &payload.mappings, "};", " "),
    };
    let targets = operation.targets.iter();
    let requests = targets.map(|target| binding(format!("{request} = request {target}"), &sent));
    let replies = binding(format!("{reply} = reply {request}"), &answer);
    Call {
        summary: summary(&operation.summary),
        runs: match operation.streams {
            true => vec![vec![asking], vec![answering]],
            false => vec![vec![asking, answering]],
        },
        bindings: requests.chain([replies]).collect(),
    }
}

/// On one line if it fits, and else with an item on each.
fn wrap(open: &str, items: &[String], close: &str, padding: &str) -> Lines {
    let line = format!("{open}{padding}{}{padding}{close}", items.join(", "));
    if line.len() <= WIDTH || items.is_empty() {
        return vec![line];
    }
    let comma = |index| if index + 1 < items.len() { "," } else { "" };
    let items = items.iter().enumerate();
    let items = items.map(|(index, item)| format!("  {item}{}", comma(index)));
    ([open.to_owned()]
        .into_iter()
        .chain(items)
        .chain([close.to_owned()]))
    .collect()
}

/// The first sentence, cut to a line.
fn summary(text: &str) -> String {
    let paragraph = text.trim().split("\n\n").next().unwrap_or_default();
    let mut line = String::new();
    for word in paragraph.split_whitespace() {
        if line.len() + word.len() > WIDTH - 4 {
            line.push('…');
            break;
        }
        line.extend([word, " "]);
        if word.ends_with('.') {
            break;
        }
    }
    line.trim_end().to_owned()
}

fn payload(fields: &[Field]) -> Payload {
    let is_writable = |field: &&Field| !field.path.concat().contains(char::is_control);
    let mut chosen: Vec<&Field> = fields.iter().filter(is_writable).collect();
    chosen.sort_by_cached_key(|field| {
        let is_key = field.path.iter().any(|name| names::suggests_key(name));
        (
            field.place != Place::Path,
            field.path.len(),
            !(field.required || is_key),
        )
    });
    let mut taken = Namespace::default();
    let mut payload = Payload::default();
    for field in chosen.into_iter().take(MAX_FIELDS) {
        let written = field.path.join("_");
        let name = taken.claim(&names::field(&written));
        let is_secret = field.secret || (field.ty != "bool" && names::suggests_secret(&written));
        let secret = if is_secret { "secret " } else { "" };
        payload
            .declarations
            .push(format!("{secret}{name}: {}", field.ty));
        if field.path != [&*name] || field.place == Place::Query || field.nullable {
            payload.mappings.push(format!("{name} = {}", source(field)));
        }
    }
    payload
}

fn source(field: &Field) -> String {
    let mut source = String::from(match field.place {
        Place::Path => "path",
        Place::Query => "query",
        Place::Body => "body",
    });
    for step in &field.path {
        source += &match names::is_word(step) && field.place != Place::Query {
            true => format!(".{step}"),
            false => format!("[{}]", names::quoted(step)),
        };
    }
    // `has` takes only a name after a dot.
    if !field.nullable || source.ends_with(']') {
        return source;
    }
    let zero = match &*field.ty {
        "string" => "\"\"",
        "bool" => "false",
        "int" => "0",
        "double" => "0.0",
        _ => "[]",
    };
    format!("has({source}) ? {source} : {zero}")
}
