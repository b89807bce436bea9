//! Shows the run on which the two sides beat the mediator.

use std::collections::HashMap;

use sessc_ir::mediator::Side;

use super::game::Game;
use super::rules::{Deed, Position, Rules};
use crate::components::party::Sided;
use crate::diagnostic::list;
use crate::source::Span;

pub(super) struct Defeat {
    pub run: Vec<String>,
    /// What each side is left waiting for or unable to do, and where that is written.
    pub causes: Vec<(Span, String)>,
    /// The run ends at a full buffer.
    pub is_crowded: bool,
}

/// The mediator makes the moves that it likes best, and the sides take the shortest way to win.
pub(super) fn defeat(rules: &Rules<'_>, game: &Game) -> Defeat {
    let (mut run, mut visited) = (Vec::new(), HashMap::new());
    let mut at = 0;
    while !visited.contains_key(&at)
        && let Some(tried) = game.moves[game.moves_at[at].clone()].first()
        && let Some(outcome) =
            (tried.outcomes.iter()).min_by_key(|it| game.lost_at[it.to].unwrap_or(usize::MAX))
    {
        visited.insert(at, run.len());
        run.push(describe(rules, tried.deed, outcome.read));
        at = outcome.to;
    }
    let position = &game.positions[at];
    let crowded = rules.crowded_side(position, game.capacity);
    let stranded = rules.stranded(position);
    let held = position
        .held
        .iter()
        .map(|it| &rules.problem.parties.message(*it).label);
    let held = list(held.map(|label| format!("`{label}`")), "and");
    run.push(match visited.get(&at) {
        Some(step) => format!("this repeats for ever from step {}", step + 1),
        None if stranded.is_some() => format!("the proxy is left with {held}"),
        None if crowded.is_some() => format!("the proxy holds {held}, and more may come"),
        None if held.is_empty() => "the session can stall here".to_owned(),
        None => format!("the session can stall here, and the proxy holds {held}"),
    });
    let causes = match stranded {
        Some(message) => vec![unwanted(rules, message)],
        None => Side::BOTH
            .into_iter()
            .filter_map(|side| waiting(rules, position, side))
            .collect(),
    };
    let is_crowded = crowded.is_some() && stranded.is_none();
    Defeat {
        run,
        causes,
        is_crowded,
    }
}

fn describe(rules: &Rules<'_>, deed: Deed, read: Option<Sided>) -> String {
    let parties = rules.problem.parties;
    let named = |it: Sided| (parties.speaker(it), &parties.message(it).label);
    match deed {
        Deed::Wait { .. } => read.map(named).map_or_else(String::new, |(who, label)| {
            format!("{who} sends `{label}()`")
        }),
        Deed::Send(index, _) => {
            let translation = &rules.problem.translations.all[index];
            let (who, label) = named(Sided(translation.to, translation.message));
            match translation.source {
                Some(_) => format!("the proxy passes `{label}()` to {who}"),
                None => format!("the proxy inserts `{label}()` for {who}"),
            }
        }
        Deed::Drop(held) => format!("the proxy drops `{}()`", named(held).1),
        Deed::Answer(call) => format!("the proxy answers `{}()`", named(call).1),
    }
}

fn unwanted(rules: &Rules<'_>, held: Sided) -> (Span, String) {
    let parties = rules.problem.parties;
    let receiver = match held.0 {
        Side::Component => &parties.roles[parties.peer(held).index()],
        Side::Network => parties.component,
    };
    let when = if parties.counterpart(held).is_some() {
        "no longer takes"
    } else {
        "never takes"
    };
    (parties.span(held), format!("{receiver} {when} this"))
}

fn waiting(rules: &Rules<'_>, at: &Position, side: Side) -> Option<(Span, String)> {
    let parties = rules.problem.parties;
    if let Some((call, _)) = at.blocked[side] {
        let call = Sided(side, call);
        let text = format!(
            "{} waits for this call to be answered",
            parties.speaker(call)
        );
        return Some((parties.span(call), text));
    }
    let (party, state) = (&parties.sides[side], at.states[side]);
    let first = Sided(side, party.moves(state).next()?.0);
    let labels = party
        .moves(state)
        .map(|(it, _)| format!("`{}`", party.messages[it.index()].label));
    let (who, labels) = (parties.speaker(first), list(labels, "or"));
    let text = match (party.speaks(state), party.is_final(state)) {
        (true, true) => format!("{who} may send {labels}, or stop without a word"),
        (true, false) => format!("{who} sends {labels} next"),
        (false, true) => format!("{who} would take {labels}"),
        (false, false) => format!("{who} waits for {labels}"),
    };
    Some((parties.span(first), text))
}
