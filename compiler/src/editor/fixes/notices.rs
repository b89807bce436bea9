//! Where a role is not told of a choice, has the chooser tell it on each branch.

use std::collections::HashSet;

use super::{Fix, append, replace_beside};
use crate::diagnostic::Diagnostic;
use crate::editor::Edit;
use crate::editor::statements::{INDENT, Spot, message_of};
use crate::source::{SourceMap, Span};
use crate::syntax::tree::{Block, Name, StatementKind};
use crate::{Checked, check};

/// One for each role that may be the one to tell.
pub(super) fn guesses(checked: &Checked, error: &Diagnostic) -> Vec<Fix> {
    if ![check::BLIND_SEND, check::MIXED, check::RACE].contains(&error.code) {
        return Vec::new();
    }
    let mut fixes = Vec::new();
    for spot in error
        .related
        .iter()
        .filter_map(|it| Spot::at(&checked.files, it.span))
    {
        let StatementKind::Choice { at, branches, .. } = &spot.statement().kind else {
            continue;
        };
        for role in spot
            .protocol
            .roles
            .iter()
            .filter(|role| role.text != at.text)
        {
            let mut labels = HashSet::new();
            let edits = branches.iter().filter_map(|branch| {
                notice(
                    &checked.sources,
                    spot.statement().span,
                    branch,
                    [at, role],
                    &mut labels,
                )
            });
            fixes.push(Fix {
                title: format!("Have {at} tell {role} on each branch"),
                edits: edits.collect(),
            });
        }
    }
    fixes.retain(|fix| !fix.edits.is_empty());
    fixes
}

/// Nothing, if the branch opens with a message to the role. `labels` are those of earlier branches.
fn notice(
    sources: &SourceMap,
    choice: Span,
    branch: &Block,
    [chooser, role]: [&Name; 2],
    labels: &mut HashSet<String>,
) -> Option<Edit> {
    let first = branch.statements.first();
    let message = first.and_then(message_of);
    let stem = message.map_or("skip", |it| &it.signature.label.last.text);
    let mut label = stem.to_owned();
    let mut numbers = 2..;
    while !labels.insert(label.clone()) {
        label = format!("{stem}{}", numbers.next()?);
    }
    if label == stem && message.is_some_and(|it| it.to.iter().any(|to| to.text == role.text)) {
        return None;
    }
    let line = format!("{label}() from {chooser} to {role};");
    if let Some(first) = first.filter(|_| message.is_some()) {
        return Some(append(sources, first.span, &[line]));
    }
    let start = branch.span.start + 1;
    let inside = Span {
        start,
        end: branch.span.end - 1,
        ..branch.span
    };
    let mut lines = vec![String::new(), format!("{INDENT}{line}")];
    let is_blank = sources.text(inside).trim().is_empty();
    lines.extend(is_blank.then(String::new));
    let end = if is_blank { inside.end } else { start };
    Some(replace_beside(
        sources,
        choice,
        Span { end, ..inside },
        &lines,
    ))
}
