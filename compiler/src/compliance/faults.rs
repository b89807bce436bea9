//! Puts a fault into words, with its place in the implementation and its place in the model.

use super::part::{Move, Part};
use super::{LEFT_UNDONE, NOT_ACCEPTED, NOT_ALLOWED, UNDECIDED};
use crate::diagnostic::Diagnostic;
use crate::source::Span;

/// Where two moves are given, the implementation's is the first.
#[derive(Clone, Copy)]
pub enum Fault<'a> {
    NotAllowed(&'a Move<'a>),
    NotAccepted(&'a Move<'a>),
    OtherFields(&'a Move<'a>, &'a Move<'a>),
    /// Its guards refuse this payload.
    ShutOut(&'a Move<'a>, &'a Move<'a>, &'a str),
    MayShutOut(&'a Move<'a>, &'a Move<'a>),
    AmidRuns(&'a Move<'a>, &'a Move<'a>),
    /// The first message of a block that only the implementation has.
    ExtraBlock(&'a Move<'a>),
    MissingBlock(&'a Move<'a>),
    DoesNotSend,
    WaitsInVain,
    PutOff,
}

/// Where the two stand.
pub struct Scene<'a> {
    pub own: &'a Part<'a>,
    pub model: &'a Part<'a>,
    pub offered: Vec<&'a Move<'a>>,
    pub due: Vec<&'a Move<'a>>,
    /// The step that each took last.
    pub last: (Span, Span),
}

fn stance(part: &Part<'_>, moves: &[&Move<'_>]) -> String {
    match moves {
        [] => format!("{} has nothing more to do", part.name()),
        _ => part.offer(moves),
    }
}

impl Scene<'_> {
    pub fn model_span(&self) -> Span {
        self.due.first().map_or(self.last.1, |it| it.span)
    }

    pub fn describe(&self, fault: Fault<'_>, mut run: Vec<String>) -> Diagnostic {
        let (own, model) = (self.own.name(), self.model.name());
        let role = self.own.local.role_name();
        let own_span = self.offered.first().map_or(self.last.0, |it| it.span);
        let here = |code, message: String| {
            Diagnostic::new(code, own_span, message).label(stance(self.own, &self.offered))
        };
        let with_model =
            |error: Diagnostic| error.related(self.model_span(), stance(self.model, &self.due));
        let code_for = |step: &Move| match step.action.is_send {
            true => NOT_ALLOWED,
            false => NOT_ACCEPTED,
        };
        let error = match fault {
            Fault::NotAllowed(step) => {
                let deed = step.action.deed();
                run.push(format!("{role} {deed}"));
                let message = format!("{own} {deed}, which {model} does not allow here");
                with_model(Diagnostic::new(NOT_ALLOWED, step.span, message))
            }
            Fault::NotAccepted(due) => {
                let (action, phrase) = (due.action, due.action.phrase());
                run.push(format!(
                    "{} sends `{}` to {role}",
                    action.peer, action.label
                ));
                here(NOT_ACCEPTED, format!("{own} does not accept {phrase}"))
                    .related(due.span, format!("{model} accepts this"))
                    .help(format!("give {own} a branch for {phrase} here"))
            }
            Fault::OtherFields(step, due) => {
                let deed = step.action.deed();
                run.push(format!("{role} {deed}"));
                let (message, label) = match step.action.is_send {
                    true => ("without a field", "promises these fields"),
                    false => ("with a field that it may lack", "has only these fields"),
                };
                Diagnostic::new(code_for(step), step.span, format!("{own} {deed} {message}"))
                    .related(due.span, format!("{model} {label}"))
            }
            Fault::ShutOut(step, due, values) => {
                let (peer, label, phrase) =
                    (due.action.peer, due.action.label, due.action.phrase());
                run.push(format!("{peer} sends `{label}({values})` to {role}"));
                let message = format!("{own} does not accept every {phrase}");
                Diagnostic::new(NOT_ACCEPTED, step.span, message)
                    .label("its guard is narrower")
                    .related(due.span, format!("{model} accepts this"))
            }
            Fault::MayShutOut(step, due) => {
                let phrase = due.action.phrase();
                let message = format!("it is unknown whether {own} accepts every {phrase}");
                Diagnostic::new(UNDECIDED, step.span, message)
                    .related(due.span, format!("{model} accepts this"))
                    .help(format!(
                        "write the guard as {model} does, or add a branch for the other values"
                    ))
            }
            Fault::AmidRuns(step, due) => {
                let message = format!("{own} {} while its runs may be open", step.action.deed());
                Diagnostic::new(NOT_ALLOWED, step.span, message)
                    .related(due.span, format!("{model} waits for them"))
                    .help("add `after runs`")
            }
            Fault::ExtraBlock(step) => {
                let phrase = step.action.phrase();
                let message = format!("{model} has no such block that opens with {phrase} here");
                with_model(Diagnostic::new(code_for(step), step.span, message))
            }
            Fault::MissingBlock(due) => {
                let code = match due.action.is_send {
                    true => LEFT_UNDONE,
                    false => NOT_ACCEPTED,
                };
                here(code, format!("{own} lacks a block that {model} has here"))
                    .related(due.span, "it opens with this")
            }
            Fault::DoesNotSend => {
                let message = format!("{own} may stop or wait where {model} must send");
                with_model(here(LEFT_UNDONE, message))
            }
            Fault::WaitsInVain => {
                let message = format!("{own} waits where {model} may have ended");
                with_model(here(LEFT_UNDONE, message))
            }
            Fault::PutOff => {
                let message = format!("{own} goes on for ever without a step of {model}");
                with_model(here(LEFT_UNDONE, message))
            }
        };
        error.run(run)
    }
}
