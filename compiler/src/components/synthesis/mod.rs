//! Finds a plan by which a component plays its role, as the winning strategy of a game.

mod defeat;
mod game;
mod hints;
mod plan;
mod rules;

use sessc_ir::mediator::Side;

pub(super) use self::plan::Solution;
use self::{defeat::Defeat, game::Game, rules::Rules};
use super::codes::{BAD_ANSWER, NO_MEDIATOR, OUT_OF_REACH};
use super::party::{Awaits, Parties, Sided};
use super::permissions::Permissions;
use super::translations::Translations;
use crate::diagnostic::Diagnostic;

/// The sizes of buffer to try.
const CAPACITIES: [usize; 10] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];
const MAX_POSITIONS: usize = 100_000;
/// Of one side's messages times its states, since each state records which can still come.
const MAX_SIZE: usize = 25_000_000;
const MAX_BUFFERS: usize = 56;
const MAX_NEEDS: usize = 64;

#[derive(Clone, Copy)]
struct Problem<'a> {
    parties: &'a Parties<'a>,
    translations: &'a Translations,
    permissions: &'a Permissions,
    /// As if every insert were `as default`.
    inserts_choose: bool,
    /// As if every read of another message had `latest`.
    all_take_latest: bool,
}

/// Why a search gave no plan.
#[derive(Default)]
struct Failure {
    /// Absent if even the smallest game was too large.
    defeat: Option<Defeat>,
    /// The largest buffer that was tried, if a larger one might have helped.
    tried: Option<usize>,
}

pub(super) fn synthesise(
    parties: &Parties<'_>,
    translations: &Translations,
    permissions: &Permissions,
) -> Result<Solution, Diagnostic> {
    let problem = Problem {
        parties,
        translations,
        permissions,
        inserts_choose: false,
        all_take_latest: false,
    };
    let (name, role) = (parties.component, &parties.roles[parties.role.index()]);
    let out_of_reach = |cause: &str| {
        let message = format!("cannot make a mediator for {name}");
        Diagnostic::new(OUT_OF_REACH, name.span, message).label(cause)
    };
    if parties.sides.component.has_regions() || parties.sides.network.has_regions() {
        return Err(out_of_reach(
            "it does not keep its role's order, and blocks run side by side",
        ));
    }
    let size =
        |side: Side| parties.sides[side].messages.len() * parties.sides[side].machine.states.len();
    if Side::BOTH.into_iter().any(|side| size(side) > MAX_SIZE) {
        return Err(out_of_reach("its order, or its role's, is too long"));
    }
    parties
        .all()
        .try_for_each(|call| check_outcome(parties, call))?;
    let rules = Rules::new(&problem);
    if rules.buffers > MAX_BUFFERS || translations.needs.len() > MAX_NEEDS {
        return Err(out_of_reach(
            "it has too many peers, or reads too many other messages",
        ));
    }
    search(&rules, MAX_POSITIONS).map_err(|failure| {
        let Some(Defeat { run, causes, .. }) = failure.defeat else {
            return out_of_reach("there are too many ways for the two sides to interleave");
        };
        let message = format!("no mediator lets {name} play {role}");
        let mut error = Diagnostic::new(NO_MEDIATOR, name.span, message).run(run);
        for (span, text) in causes {
            error = error.related(span, text);
        }
        if let Some(tried) = failure.tried {
            error = error.note(format!("sessc tried buffers of up to {tried} messages"));
        }
        match hints::missing_declarations(problem) {
            Some(help) => error.help(help),
            None => error,
        }
    })
}

fn check_outcome(parties: &Parties<'_>, call: Sided) -> Result<(), Diagnostic> {
    let is_open_ended = parties.is_said(call)
        && parties.counterpart(call).is_some()
        && (parties.sides[call.0].waits(call.1)).any(|it| it == Awaits::Either);
    if !is_open_ended || parties.replies_alike(call) {
        return Ok(());
    }
    let (caller, label) = (parties.speaker(call), &parties.message(call).label);
    let message = format!("the proxy cannot tell when to acknowledge `{label}`");
    Err(Diagnostic::new(BAD_ANSWER, parties.span(call), message)
        .label(format!(
            "{caller} gets a labelled reply on some runs, and none on others"
        ))
        .help(format!(
            "bind the same labels as replies to `{label}` on both wires"
        )))
}

/// Takes the smallest buffer that works, or a larger one if that spares a message.
fn search(rules: &Rules<'_>, limit: usize) -> Result<Solution, Failure> {
    let (mut cramped, mut failure) = (None, Failure::default());
    for capacity in CAPACITIES {
        let Some(game) = Game::solve(rules, capacity, limit) else {
            break;
        };
        if game.is_won() {
            match plan::solution(rules, &game) {
                solution if solution.is_cramped => cramped = cramped.or(Some(solution)),
                solution => return Ok(solution),
            }
            continue;
        }
        // A run that piles up more than a few messages shows nothing new.
        let defeat = defeat::defeat(rules, &game);
        if (failure.defeat.as_ref())
            .is_none_or(|shown| shown.is_crowded && (capacity < 4 || !defeat.is_crowded))
        {
            failure.defeat = Some(defeat);
        }
        let is_crowded =
            |at| rules.stranded(at).is_none() && rules.crowded_side(at, capacity).is_some();
        failure.tried = game.positions.iter().any(is_crowded).then_some(capacity);
        if failure.tried.is_none() {
            break;
        }
    }
    cramped.ok_or(failure)
}
