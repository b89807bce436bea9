//! The grammar of a file's top level.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{cut, opt, value};
use nom::multi::separated_list1;
use nom::sequence::{delimited, preceded};

use super::message::{field, unsupported};
use super::toolkit::*;
use super::tree::{File, Item, ItemKind, Name, NameKind, Protocol, QualifiedName};
use super::{Grammar, UNKNOWN_PLUGIN};
use crate::diagnostic::Diagnostic;
use crate::plugin::{Place, Plugin};
use crate::source::{FileId, SourceMap};
use crate::{components, wires};

const OPENING_WORDS: &[&str] = &[
    "module",
    "use",
    "import",
    "type",
    "data",
    "sig",
    "aux",
    "explicit",
    "global",
    "protocol",
    "local",
    "component",
    "on",
];

/// The pragmas of nuscr that ask for nothing that sessc does not do anyway.
const INERT_PRAGMAS: &[&str] = &[
    "NestedProtocols",
    "PrintUsage",
    "ReceiverValidateRefinements",
    "SenderValidateRefinements",
    "ShowPragmas",
    "ValidateRefinementProgress",
    "ValidateRefinementSatisfiability",
];

/// Parses one file. It also says which of `plugins` the file switched on.
pub fn parse(
    id: FileId,
    sources: &SourceMap,
    plugins: &[Box<dyn Plugin>],
    report: &mut Vec<Diagnostic>,
) -> (File, Vec<bool>) {
    let context = Context::new(id, &sources.file(id).text);
    let grammar = Grammar::new(plugins);
    let items = grammar.items(context.input());
    let (comments, errors) = context.finish();
    report.extend(errors);
    (
        File {
            id,
            items,
            comments,
            tokens: context.tokens(),
        },
        grammar.enabled(),
    )
}

/// What the grammar would take after `text`.
pub(crate) fn expectations(text: &str, plugins: &[Box<dyn Plugin>]) -> Vec<Expectation> {
    // No rule takes this character, so every rule that could go on is tried.
    let probed = format!("{text}\0");
    let mut context = Context::new(FileId::default(), &probed);
    context.probe = Some((text.len(), Default::default()));
    Grammar::new(plugins).items(context.input());
    let found = context.probe.as_ref().map(|(_, found)| found.take());
    found.unwrap_or_default()
}

fn item<'a>(
    input: Input<'a>,
    kind: impl Fn(Input<'a>) -> Parsed<'a, ItemKind>,
) -> Parsed<'a, Item> {
    let (rest, (kind, span)) = spanned(kind)(input)?;
    Ok((rest, Item { kind, span }))
}

impl Grammar<'_> {
    fn items(&self, mut rest: Input<'_>) -> Vec<Item> {
        let mut items = Vec::new();
        while !at_end(rest) {
            rest = recovering(rest, |input| item(input, |i| self.item(i)), &mut items);
        }
        items
    }

    fn item<'a>(&self, input: Input<'a>) -> Parsed<'a, ItemKind> {
        offer(input, OPENING_WORDS.iter().chain(wires::KEYWORDS).copied());
        match peek_word(input) {
            "module" => delimited(
                word,
                described("a module name", qualified_name),
                symbol(";"),
            )
            .map(ItemKind::Module)
            .parse(input),
            "" if symbol("(*#")(input).is_ok() => self.pragmas(input),
            "use" => self.uses(input),
            "import" => import(input),
            "type" | "data" | "sig" => type_declaration(self, input),
            "aux" | "explicit" | "global" | "local" | "protocol" => self.protocol(input),
            "nested" => unsupported(input, "nested protocols"),
            "on" => components::violations::policy
                .map(ItemKind::Policy)
                .parse(input),
            "component" => {
                let block = |role: &Name, input| self.local_block(role, input);
                let (rest, component) = components::syntax::declaration(input, &block)?;
                Ok((rest, ItemKind::Component(component.into())))
            }
            opening if wires::KEYWORDS.contains(&opening) => {
                wires::declaration.map(ItemKind::Wiring).parse(input)
            }
            opening => match self.extension(Place::Declaration, input)? {
                (rest, Some((extension, _))) => Ok((rest, ItemKind::Extension(extension))),
                (_, None) => {
                    let what = vec![Expectation::Described("a protocol or a declaration")];
                    let after = input.location_offset();
                    let known = OPENING_WORDS.iter().chain(wires::KEYWORDS).copied();
                    let known = known.chain(self.keywords(Place::Declaration));
                    let error = SyntaxError::Expected {
                        after,
                        any_of: what,
                    };
                    fail(error.into_diagnostic(input.extra).suggest(opening, known))
                }
            },
        }
    }

    fn uses<'a>(&self, input: Input<'a>) -> Parsed<'a, ItemKind> {
        let names = separated_list1(symbol(","), described("a plugin", word));
        let (rest, names) = delimited(word, names, symbol(";")).parse(input)?;
        for name in &names {
            if !self.enable(|plugin| plugin.name() == name.text) {
                let known = self.plugins.iter().map(|plugin| plugin.name());
                input
                    .extra
                    .report(unknown(name, "plugin").suggest(&name.text, known));
            }
        }
        Ok((rest, ItemKind::Use(names)))
    }

    fn pragmas<'a>(&self, input: Input<'a>) -> Parsed<'a, ItemKind> {
        let pragma = (word, opt(preceded(symbol(":"), word)));
        let (rest, pragmas) = comma_list("(*#", pragma, "#*)")(input)?;
        for (name, _) in &pragmas {
            let text = name.text.as_str();
            if !self.enable(|plugin| plugin.pragmas().contains(&text))
                && !INERT_PRAGMAS.contains(&text)
            {
                let known = self.plugins.iter().flat_map(|plugin| plugin.pragmas());
                input
                    .extra
                    .report(unknown(name, "pragma").suggest(text, known.chain(INERT_PRAGMAS)));
            }
        }
        Ok((rest, ItemKind::Pragmas(pragmas)))
    }

    fn protocol<'a>(&self, input: Input<'a>) -> Parsed<'a, ItemKind> {
        let (rest, aux) = opt(keyword("aux")).parse(input)?;
        let (rest, explicit) = opt(keyword("explicit")).parse(rest)?;
        let is_local = peek_word(rest) == "local";
        let (rest, _) =
            alt((keyword("global"), keyword("local"), keyword("protocol"))).parse(rest)?;
        let (rest, _) = opt((keyword("protocol"), nom::combinator::peek(word))).parse(rest)?;
        let (rest, name) = described("the protocol's name", word)(rest)?;
        let at = preceded(keyword("at"), described("a role", word));
        let (rest, at) = nom::combinator::cond(is_local, at).parse(rest)?;
        let (rest, parameters) = match symbol("<")(rest) {
            Ok(_) => comma_list("<", (name_kind, word), ">")(rest)?,
            Err(_) => (rest, Vec::new()),
        };
        let (rest, roles) = comma_list("(", preceded(keyword("role"), word), ")")(rest)?;
        let (rest, implements) = nom::combinator::cond(is_local, implements).parse(rest)?;
        let body = |input| match &at {
            Some(role) => self.local_block(role, input),
            None => self.block(input),
        };
        let (rest, body) = preceded(annotation, body).parse(rest)?;
        let protocol = Protocol {
            name,
            at,
            is_aux: aux.is_some(),
            is_explicit: explicit.is_some(),
            parameters,
            roles,
            implements: implements.flatten(),
            body,
        };
        let kind = if is_local {
            ItemKind::Local
        } else {
            ItemKind::Protocol
        };
        Ok((rest, kind(protocol)))
    }
}

/// `implements NAME`, if it is there.
pub(crate) fn implements(input: Input<'_>) -> Parsed<'_, Option<QualifiedName>> {
    offer(input, ["implements"]);
    match peek_word(input) {
        "implements" => preceded(word, cut(described("a protocol's name", qualified_name)))
            .map(Some)
            .parse(input),
        _ => Ok((input, None)),
    }
}

fn unknown(name: &Name, what: &str) -> Diagnostic {
    Diagnostic::new(
        UNKNOWN_PLUGIN,
        name.span,
        format!("there is no {what} `{name}`"),
    )
}

/// nuscr's `@"text"`, which means nothing.
pub(super) fn annotation(input: Input<'_>) -> Parsed<'_, ()> {
    match symbol("@")(input) {
        Ok((rest, _)) => value((), string).parse(rest),
        Err(_) => Ok((input, ())),
    }
}

fn import(input: Input<'_>) -> Parsed<'_, ItemKind> {
    let alias = opt(preceded(keyword("as"), word));
    delimited(
        word,
        (described("a module name", qualified_name), alias),
        symbol(";"),
    )
    .map(|(module, alias)| ItemKind::Import { module, alias })
    .parse(input)
}

fn name_kind(input: Input<'_>) -> Parsed<'_, NameKind> {
    alt((
        value(NameKind::Type, keyword("type")),
        value(NameKind::Type, keyword("data")),
        value(NameKind::Signature, keyword("sig")),
    ))
    .parse(input)
}

fn type_declaration<'a>(grammar: &Grammar<'_>, input: Input<'a>) -> Parsed<'a, ItemKind> {
    let (rest, kind) = name_kind(input)?;
    if kind == NameKind::Type && symbol("<")(rest).is_err() {
        let (rest, name) = described("the type's name", word)(rest)?;
        let (rest, fields) = comma_list("{", |input| field(grammar, input, true), "}")(rest)?;
        let (rest, _) = opt(symbol(";")).parse(rest)?;
        return Ok((rest, ItemKind::Record { name, fields }));
    }
    let (rest, schema) = delimited(symbol("<"), word, symbol(">")).parse(rest)?;
    let (rest, (foreign_name, _, _)) = (string, keyword("from"), string).parse(rest)?;
    let (rest, name) = delimited(keyword("as"), word, symbol(";")).parse(rest)?;
    Ok((
        rest,
        ItemKind::Foreign {
            kind,
            schema,
            foreign_name,
            name,
        },
    ))
}
