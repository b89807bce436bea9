//! Finds a run that never responds, and puts it into words and into a trace.

use sessc_ir::json::{self, Secrets};
use sessc_ir::value::Value;

use super::codes::{ENDLESS, NO_RESPONSE};
use super::program::{Cause, Program, Said};
use super::promise::Promise;
use super::proof::witness::{self, Ending, Witness};
use super::timetable;
use super::verdicts::Promises;
use crate::diagnostic::{Diagnostic, list};
use crate::solver::Prover;
use crate::verify::Outcome;

pub fn find(
    all: &Promises,
    promise: &Promise,
    program: &Program,
    prover: &Prover,
) -> Option<Outcome> {
    let catalogue = &all.catalogue;
    let lemmas = || promise.by.iter().map(|index| &all.promises[*index]);
    let has_blocks = all
        .sources
        .iter()
        .any(|source| source.graph.regions.len() > 1);
    let counts = |cause: &Cause| match cause {
        Cause::Ends | Cause::RunEnds => true,
        Cause::GuardsFail => !has_blocks,
        Cause::Waits(awaited) => awaited.iter().all(|id| {
            catalogue.is_open(&catalogue[*id].from)
                && lemmas().all(|it| it.responses_of(*id).next().is_none())
        }),
        Cause::Expires | Cause::NoLemma(_) => false,
    };
    witness::search(program, prover, counts, |witness| {
        let trace = match &all.protocol {
            Some(protocol) => Some(timetable::trace(all, protocol, promise, &witness)?),
            None => None,
        };
        let error = describe(all, promise, program, &witness);
        Some(Outcome::Refuted { error, trace })
    })
}

fn step(all: &Promises, promise: &Promise, (said, payload): &(Said, Vec<Value>)) -> String {
    let message = &all.catalogue[said.message];
    let known = said
        .fields
        .iter()
        .zip(payload)
        .filter(|(_, value)| **value != Value::Unknown);
    let fields = known.map(|(field, value)| {
        format!(
            "{}: {}",
            field.name,
            json::write(value, &field.ty, Secrets::Reveal)
        )
    });
    let (from, to) = (&message.from, &message.to);
    let call = format!("`{}({})`", message.label, Vec::from_iter(fields).join(", "));
    match promise.at.as_ref() == Some(to) && !all.catalogue.is_global() {
        true => format!("{to} receives {call} from {from}"),
        false => format!("{from} sends {call} to {to}"),
    }
}

fn describe(all: &Promises, promise: &Promise, program: &Program, witness: &Witness) -> Diagnostic {
    let Witness {
        steps,
        trigger,
        ending,
    } = witness;
    let syntax = &promise.syntax;
    let responses = syntax
        .responses
        .iter()
        .map(|(pattern, _)| format!("`{}`", pattern.label));
    let (name, asked, responses) = (&syntax.name, &syntax.trigger.label, list(responses, "or"));
    let mut run = Vec::from_iter(steps.iter().map(|it| step(all, promise, it)));
    let later = &steps[trigger + 1..];
    let misfit = later
        .iter()
        .rfind(|(said, _)| promise.responses_of(said.message).next().is_some());
    let fitting = if misfit.is_some() { " that fits" } else { "" };
    let message = format!("`{name}` fails: `{asked}` can go without {responses}{fitting}");
    let code = if matches!(ending, Ending::Cycle(_)) {
        ENDLESS
    } else {
        NO_RESPONSE
    };
    let mut error = Diagnostic::new(code, steps[*trigger].0.span, message)
        .label(format!("the trigger, in step {}", trigger + 1));
    if let Some((said, _)) = misfit {
        error = error.related(said.span, "the property's `where` is false of this");
    }
    let last = later.last().map(|(said, _)| said.span);
    let (place, remark) = match ending {
        Ending::Cycle(start) => {
            run.push(format!("and so on for ever, from step {}", start + 1));
            error = error.help(
                "bound the loop and give its `variant`, or name a way out of it after `fair`",
            );
            (last, "the loop goes round again after this".to_owned())
        }
        Ending::Stall(place) => {
            let stall = program.places[*place].stall.as_ref();
            let here = stall.and_then(|stall| stall.span);
            let role = promise.at.as_deref().filter(|_| !all.catalogue.is_global());
            let (place, remark) = match stall.map(|stall| &stall.cause) {
                Some(Cause::GuardsFail) => {
                    (here, "no guard can hold, so nothing is sent".to_owned())
                }
                Some(Cause::Waits(awaited)) => {
                    error = error.help("say what the open role does with `assume response`, and name that after `by`");
                    (
                        here,
                        format!("{} never comes", all.labels(awaited.iter().copied(), "or")),
                    )
                }
                Some(Cause::RunEnds) => (here.or(last), "the run ends".to_owned()),
                _ => (
                    here.or(last),
                    format!("{} ends", role.unwrap_or("the protocol")),
                ),
            };
            run.push(remark.clone());
            (place, format!("then {remark}"))
        }
    };
    if let Some(span) = place.filter(|span| misfit.is_none_or(|(said, _)| said.span != *span)) {
        error = error.related(span, remark);
    }
    if syntax.deadline.is_some() {
        error = error.note("the property has a deadline, so a proxy may stop this run");
    }
    error.related(name.span, "the property").run(run)
}
