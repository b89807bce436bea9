//! Where two statements miss each other, gives the local protocol of either what the other has.

use super::{Fix, append, end_of, ends, indentation, replace, replace_beside, start_of};
use crate::Checked;
use crate::diagnostic::Diagnostic;
use crate::editor::Edit;
use crate::editor::statements::{Spot, View, blocks, loop_name, message_of};
use crate::source::{FileId, SourceMap, Span};
use crate::syntax::tree::{Name, Statement, StatementKind};
use crate::verify::NEVER_READ;

/// For each protocol that could be changed, the ways to do it, the smallest first.
pub(super) fn guesses(checked: &Checked, error: &Diagnostic) -> Vec<Vec<Fix>> {
    let spots = Vec::from_iter(ends(error).map(|end| Spot::at(&checked.files, end)));
    let Some((Some(first), others)) = spots.split_first() else {
        return Vec::new();
    };
    let pairs = others
        .iter()
        .flatten()
        .flat_map(|other| [(first, other), (other, first)]);
    // Only this file is checked again, so a change to another could do harm unseen.
    let pairs = pairs.filter(|(_, spot)| spot.statement().span.file == FileId::default());
    // A receive would only hold the unread message back, and the role that waits for it is hidden.
    let stalls = |(model, spot): &(&Spot, &Spot)| {
        let sender = message_of(model.statement()).map(|it| &it.from.text);
        error.code == NEVER_READ
            && std::ptr::eq(*spot, first)
            && sender == model.protocol.at.as_ref().map(|it| &it.text)
    };
    (pairs.filter(|pair| !stalls(pair)))
        .filter_map(|(model, spot)| additions(&checked.sources, model, spot))
        .collect()
}

/// Ways to add the message of `model` at `spot`.
fn additions(sources: &SourceMap, model: &Spot, spot: &Spot) -> Option<Vec<Fix>> {
    let (role, message) = (spot.protocol.at.as_ref()?, message_of(model.statement())?);
    let view = |outer_loop| View {
        sources,
        role: &role.text,
        outer_loop,
    };
    let line = view(None).message(message)?;
    let owner = format!("{} at {role}", spot.protocol.name);
    let own = message_of(spot.statement())?;
    let signature = sources.one_line(message.signature.span);
    if own.signature.label.last.text == message.signature.label.last.text
        && sources.one_line(own.signature.span) != signature
    {
        return Some(vec![Fix {
            title: format!("Write `{signature}` in {owner}"),
            edits: vec![replace(sources, own.signature.span, &[signature])],
        }]);
    }
    let loops = Vec::from_iter(spot.loops().map(|name| Some(name.text.as_str())));
    let loops = || loops.iter().copied().chain([None]);
    let whole = spot.statement().span;
    let rest = whole.to(spot.onward.last()?.span);

    // The message alone, with what follows it in the model, with what follows here, or in a loop.
    let mut bodies = vec![vec![line.clone()]];
    bodies.extend(loops().map(|name| view(name).lines(model.onward, &[])));
    let continuations = bodies.len();
    if let Some(next) = spot.onward.get(1) {
        bodies.push([vec![line.clone()], lines_of(sources, next.span.to(rest))].concat());
    }
    bodies.extend(
        loops()
            .flatten()
            .map(|name| vec![line.clone(), format!("continue {name};")]),
    );
    if let Some(round) = next_round(model) {
        for name in loops().flatten() {
            let lines = round.map(|part| view(None).lines(part, &[])).concat();
            bodies.push([lines, vec![format!("continue {name};")]].concat());
        }
    }
    bodies.dedup();

    let fix = |what: &str, edits| Fix {
        title: format!("Add {what}`{}` to {owner}", line.trim_end_matches(';')),
        edits,
    };
    let choice = spot.around.last().filter(|_| spot.is_first);
    let choice = choice.filter(|it| matches!(it.kind, StatementKind::Choice { .. }));
    let before = start_of(choice.map_or(whole, |choice| choice.span));
    let appended = bodies.iter().take(continuations);
    let mut edits = Vec::from_iter(appended.map(|body| append(sources, whole, body)));
    // The last statement of a block is marked when the role has ended after it.
    let turn = if spot.onward.len() == 1 {
        edits.len()
    } else {
        0
    };
    edits.insert(
        turn,
        replace(sources, before, &[line.clone(), String::new()]),
    );
    let mut fixes = Vec::from_iter(edits.into_iter().map(|edit| fix("", vec![edit])));
    let is_it = |next: &&Statement| {
        message_of(next).is_some_and(|it| {
            (&it.from.text, &it.signature.label.last.text)
                == (&message.from.text, &message.signature.label.last.text)
        })
    };
    if let Some(next) = spot.onward.get(1).filter(is_it) {
        let put = |text, place| replace_beside(sources, whole, place, &lines_of(sources, text));
        let swap = Fix {
            title: format!("Move `{}` up in {owner}", line.trim_end_matches(';')),
            edits: vec![put(next.span, whole), put(whole, next.span)],
        };
        fixes.insert(0, swap);
    }
    for body in &bodies {
        let edits = match choice.map(|it| (it.span, &it.kind)) {
            Some((span, StatementKind::Choice { at, others, .. })) => {
                let senders = Vec::from_iter([at].into_iter().chain(others));
                extend_choice(sources, span, &senders, &message.from, body)
            }
            _ => vec![make_choice(sources, rest, [&own.from, &message.from], body)],
        };
        fixes.push(fix("a branch for ", edits));
    }
    Some(fixes)
}

/// Where the statements at `spot` end by starting an outer loop again: those, and what that loop
/// does before it comes back to them.
fn next_round<'t>(spot: &Spot<'t>) -> Option<[&'t [Statement]; 2]> {
    let StatementKind::Continue { label, .. } = &spot.onward.last()?.kind else {
        return None;
    };
    let is_it = |it: &&Statement| loop_name(it).is_some_and(|name| name.text == label.text);
    let outer = spot.around.iter().copied().rfind(is_it)?;
    let body = &outer.blocks().first()?.statements;
    let own = (body.iter()).position(|it| it.span.contains(spot.statement().span))?;
    Some([spot.onward, &body[..own]])
}

fn extend_choice(
    sources: &SourceMap,
    choice: Span,
    senders: &[&Name],
    sender: &Name,
    body: &[String],
) -> Vec<Edit> {
    let last = senders
        .last()
        .filter(|_| senders.iter().all(|it| it.text != sender.text));
    let named = last.map(|last| replace(sources, end_of(last.span), &[format!(", {sender}")]));
    let mut lines = blocks("or", &[body.to_vec()]);
    lines[0].insert(0, ' ');
    Vec::from_iter(named.into_iter().chain([replace_beside(
        sources,
        choice,
        end_of(choice),
        &lines,
    )]))
}

/// Makes the statements in `rest` the first branch, and `body` the second.
fn make_choice(sources: &SourceMap, rest: Span, senders: [&Name; 2], body: &[String]) -> Edit {
    let mut senders = senders.map(|it| it.text.as_str()).to_vec();
    senders.dedup();
    let opening = format!("choice at {}", senders.join(", "));
    replace(
        sources,
        rest,
        &blocks(&opening, &[lines_of(sources, rest), body.to_vec()]),
    )
}

/// The text of statements, without the indentation of the first.
fn lines_of(sources: &SourceMap, statements: Span) -> Vec<String> {
    let indentation = indentation(sources, statements);
    let lines = sources.text(statements).lines();
    lines
        .map(|line| line.strip_prefix(indentation).unwrap_or(line).to_owned())
        .collect()
}
