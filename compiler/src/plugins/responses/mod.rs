//! Response properties: every trigger is followed in the end by one of its responses.
//!
//! `promise` resolves a declaration, `program` turns it into a question, `proof` answers that, and
//! `verdicts` puts the answers together. `deadline` has proxies enforce those that have one.

mod catalogue;
mod changes;
pub mod codes;
mod condition;
mod deadline;
mod delivery;
mod export;
mod ledger;
mod program;
mod promise;
mod proof;
mod refutation;
pub mod syntax;
mod timetable;
mod verdicts;

use std::sync::Arc;

use nom::Parser;

use self::catalogue::Catalogue;
use self::changes::Changes;
use self::codes::{UNENFORCEABLE, UNKNOWN_NAME};
use self::program::strands::Source;
use self::promise::Setting;
use self::syntax::Response;
use self::verdicts::Promises;
use crate::diagnostic::{Code, Diagnostic};
use crate::plugin::{Analysis, Lowering, Mention, Place, Plugin, Subject, Syntax};
use crate::syntax::toolkit::{Input, Parsed};
use crate::syntax::tree::{self, Block, Extension, Item};
use crate::verify::{Part, System};

pub struct Responses;

impl Plugin for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn codes(&self) -> Vec<&'static Code> {
        codes::CODES.to_vec()
    }

    fn keywords(&self) -> &'static [(Place, &'static str)] {
        &[
            (Place::Declaration, "response"),
            (Place::Declaration, "assume"),
        ]
    }

    fn parse<'a>(
        &self,
        _: Place,
        _: &'static str,
        input: Input<'a>,
        _: &dyn Fn(Input<'a>) -> Parsed<'a, Block>,
    ) -> Parsed<'a, Syntax> {
        syntax::response.map(Syntax::new).parse(input)
    }

    fn lower(
        &self,
        protocol: &Analysis<'_>,
        lowering: &mut Lowering,
        report: &mut Vec<Diagnostic>,
    ) {
        for response in stated_of(protocol) {
            report.extend(deadline::lower(response, protocol, lowering).err());
        }
    }

    fn mentions<'s>(&self, syntax: &'s Extension) -> Option<Vec<Mention<'s>>> {
        syntax.get().map(Response::mentions)
    }

    fn states_properties(&self) -> bool {
        true
    }

    fn specify(&self, subject: &Subject<'_>, system: &mut System, report: &mut Vec<Diagnostic>) {
        let Some(analysis) = subject.analyses.first() else {
            return;
        };
        let protocols = subject
            .files
            .iter()
            .flat_map(|file| &file.items)
            .filter_map(Item::protocol);
        let protocols = Vec::from_iter(protocols);
        report.extend(declared(analysis).filter_map(|response| misplaced(response, &protocols)));
        let stated = Vec::from_iter(stated_of(analysis));
        if stated.is_empty() {
            return;
        }
        // Each role of a global protocol has the same analysis.
        let analyses = if system.is_global {
            &subject.analyses[..1]
        } else {
            subject.analyses
        };
        let mut catalogue = Catalogue::default();
        analyses
            .iter()
            .for_each(|it| catalogue.add(it.graph, it.at));
        let sources = Vec::from_iter(analyses.iter().map(|analysis| Source {
            graph: analysis.graph.clone(),
            at: analysis.at,
            changes: Changes::new(analysis),
            messages: catalogue.of_edges(analysis.graph),
        }));
        let slots =
            |role: Option<&str>| Source::of(&sources, role).map_or(&[][..], |it| &it.changes.slots);
        let resolved = (0..stated.len()).map(|index| {
            let setting = Setting {
                catalogue: &catalogue,
                analysis,
                slots: &slots,
                earlier: &stated[..index],
            };
            setting
                .resolve(stated[index])
                .map_err(|error| report.push(error))
                .ok()
        });
        let promises = Vec::from_iter(resolved).into_iter().collect::<Option<_>>();
        let Some(promises) = promises.filter(|_| stated.iter().any(|it| !it.is_assumed)) else {
            return;
        };
        let (mut protocol, mut machines) = (None, Vec::new());
        for part in subject.parts {
            match part {
                Part::Local(local) => machines.push(local.machine.clone()),
                Part::Role(global, _) => protocol = Some(*global),
            }
        }
        system.claims.push(Arc::new(Promises {
            promises,
            catalogue,
            sources,
            machines,
            protocol: protocol.cloned(),
            text: analysis.sources.clone(),
        }));
    }
}

fn declared<'a>(analysis: &Analysis<'a>) -> impl Iterator<Item = &'a Response> {
    analysis.declarations.iter().filter_map(|it| it.get())
}

fn stated_of<'a>(analysis: &Analysis<'a>) -> impl Iterator<Item = &'a Response> {
    let name = &analysis.graph.scopes[0].protocol;
    declared(analysis).filter(move |response| response.protocol.text == *name)
}

/// A property that would never be proved, or never be enforced, since its protocol is not there.
fn misplaced(response: &Response, protocols: &[&tree::Protocol]) -> Option<Diagnostic> {
    let name = &response.protocol;
    let named = Vec::from_iter(protocols.iter().filter(|it| it.name.text == name.text));
    if named.is_empty() {
        let error = Diagnostic::new(
            UNKNOWN_NAME,
            name.span,
            format!("there is no protocol called `{name}`"),
        );
        return Some(error.suggest(&name.text, protocols.iter().map(|it| &it.name.text)));
    }
    if named.iter().all(|it| it.is_aux) {
        let message = format!("`{name}` is `aux`, so it is not verified by itself");
        let error = Diagnostic::new(UNKNOWN_NAME, name.span, message);
        return Some(error.help("state the property of a protocol that calls it"));
    }
    let (_, span) = response.deadline?;
    let message = format!("`{name}` has only local protocols, and so no proxy");
    named
        .iter()
        .all(|it| it.at.is_some())
        .then(|| Diagnostic::new(UNENFORCEABLE, span, message))
}
