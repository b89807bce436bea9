//! Finds declarations that would give a component a mediator.

use sessc_ir::mediator::{Acknowledgement, Translation};

use super::rules::Rules;
use super::{Problem, search};
use crate::components::party::{Awaits, Sided};
use crate::components::permissions::Permissions;
use crate::components::translations::Translations;
use crate::diagnostic::list;
use crate::source::Span;

/// Each try is a search of its own, so they are small and few.
const MAX_POSITIONS: usize = 3_000;
const MAX_CANDIDATES: usize = 32;

#[derive(Clone, Copy)]
enum Addition {
    Drop(Sided),
    Insert(Sided),
    AsDefault,
    Latest,
    Answer(Sided),
    Reorder(Sided),
}

/// Allows all that could help, and then takes away each thing that can be spared.
pub(super) fn missing_declarations(problem: Problem<'_>) -> Option<String> {
    let mut additions = candidates(problem);
    (additions.len() <= MAX_CANDIDATES && works(problem, &additions)).then_some(())?;
    let mut next = 0;
    while next < additions.len() {
        let spared = additions.remove(next);
        if !works(problem, &additions) {
            additions.insert(next, spared);
            next += 1;
        }
    }
    let written = additions
        .iter()
        .map(|addition| describe(problem, *addition));
    Some(format!("there is one with {}", list(written, "and")))
}

/// The most drastic come first. A message that both sides have is neither dropped nor made up.
fn candidates(
    Problem {
        parties,
        translations,
        permissions,
        ..
    }: Problem<'_>,
) -> Vec<Addition> {
    let (said, heard): (Vec<_>, Vec<_>) = parties.all().partition(|it| parties.is_said(*it));
    let is_alone = |it: &Sided| parties.counterpart(*it).is_none();
    let is_made = |it: &Sided| {
        translations
            .all
            .iter()
            .any(|made| Sided(made.to, made.message) == *it)
    };
    let is_call = |it: &Sided| {
        parties.sides[it.0]
            .waits(it.1)
            .any(|it| it == Awaits::Acknowledgement)
    };
    let said = || said.iter().copied();
    let drops = said()
        .filter(is_alone)
        .filter(|it| !permissions.drops.contains_key(it));
    let answers = said()
        .filter(is_call)
        .filter(|it| !permissions.answers.contains_key(it));
    (drops.map(Addition::Drop))
        .chain([Addition::AsDefault, Addition::Latest])
        .chain(
            heard
                .into_iter()
                .filter(|it| !is_made(it))
                .map(Addition::Insert),
        )
        .chain(answers.map(Addition::Answer))
        .chain(
            said()
                .rev()
                .filter(|it| !is_alone(it))
                .map(Addition::Reorder),
        )
        .collect()
}

fn works(problem: Problem<'_>, additions: &[Addition]) -> bool {
    let mut permissions: Permissions = problem.permissions.clone();
    let mut translations: Translations = problem.translations.clone();
    let (mut inserts_choose, mut all_take_latest) = (false, false);
    for addition in additions {
        match *addition {
            Addition::Drop(said) => drop(permissions.drops.insert(said, Span::default())),
            Addition::Answer(call) => drop(permissions.answers.insert(call, Span::default())),
            Addition::Reorder(said) => permissions.free.push(said),
            Addition::AsDefault => inserts_choose = true,
            Addition::Latest => all_take_latest = true,
            Addition::Insert(Sided(to, message)) => {
                translations.inserts.push(Some((Span::default(), false)));
                translations.all.push(Translation {
                    to,
                    message,
                    source: None,
                    payload: Vec::new(),
                    acknowledgement: Acknowledgement::None,
                });
            }
        }
    }
    let problem = Problem {
        permissions: &permissions,
        translations: &translations,
        inserts_choose,
        all_take_latest,
        ..problem
    };
    search(&Rules::new(&problem), MAX_POSITIONS).is_ok()
}

fn describe(Problem { parties, .. }: Problem<'_>, addition: Addition) -> String {
    let label = |it| &parties.message(it).label;
    match addition {
        Addition::Drop(said) => format!("`drop {};`", label(said)),
        Addition::Answer(call) => format!("`answer {};`", label(call)),
        Addition::Reorder(said) => format!("`reorder {};`", label(said)),
        Addition::AsDefault => "`as default` on the insert that decides a choice".to_owned(),
        Addition::Latest => "`latest.` before the message that a value is read from".to_owned(),
        Addition::Insert(made) => {
            let fields = parties
                .message(made)
                .fields
                .iter()
                .map(|it| format!("{} = …", it.name));
            format!(
                "`insert {}({});`",
                label(made),
                fields.collect::<Vec<_>>().join(", ")
            )
        }
    }
}
