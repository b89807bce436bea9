//! Checks the roles and labels that wires and links name against all that the files mention.
//!
//! One wire may serve several protocols, so no single protocol can say that a name is wrong.

use std::collections::BTreeSet;

use super::Wiring;
use super::codes::{UNKNOWN_NAME, UNLINKED};
use crate::diagnostic::Diagnostic;
use crate::syntax::tree::{File, Name, StatementKind};

pub fn check(wiring: &Wiring, files: &[File]) -> Vec<Diagnostic> {
    let protocols = || files.iter().flat_map(File::protocols);
    // A file of wires alone is checked along with the one that imports it.
    if protocols().next().is_none() {
        return Vec::new();
    }
    let roles = protocols().flat_map(|protocol| &protocol.roles);
    let roles: BTreeSet<&str> = roles.map(|role| &*role.text).collect();
    let labels = labels(files);
    let mut found = Vec::new();
    for link in &wiring.links {
        found.extend(
            link.roles
                .iter()
                .filter_map(|role| unknown(role, "role", &roles)),
        );
    }
    for wire in wiring.wires.iter().map(|wire| &wire.declaration) {
        let name = &wire.name;
        let spoken = crate::components::declared_in(files).flat_map(|it| &it.speaks);
        let mut uses =
            (wiring.links.iter().map(|link| &link.wire)).chain(spoken.map(|it| &it.wire));
        if uses.all(|used| used.text != name.text) {
            let warning = Diagnostic::new(UNLINKED, name.span, format!("no link uses `{name}`"));
            found.push(warning.help(format!("say who speaks it, as in `link A, B over {name};`")));
            continue;
        }
        for selector in wire.selectors() {
            found.extend(unknown(&selector.label, "label", &labels));
            let ends = selector.from.iter().chain(&selector.to);
            found.extend(ends.filter_map(|role| unknown(role, "role", &roles)));
        }
    }
    found
}

fn unknown(name: &Name, what: &str, known: &BTreeSet<&str>) -> Option<Diagnostic> {
    (!known.contains(&*name.text)).then(|| {
        let message = format!("no protocol has the {what} `{name}`");
        Diagnostic::new(UNKNOWN_NAME, name.span, message).suggest(&name.text, known)
    })
}

/// Those of local protocols too.
pub fn labels(files: &[File]) -> BTreeSet<&str> {
    let mut labels = BTreeSet::new();
    let items = files.iter().flat_map(|file| &file.items);
    let protocols = items.filter_map(|item| item.protocol());
    for statement in protocols.flat_map(|protocol| protocol.body.all_statements()) {
        match &statement.kind {
            StatementKind::Message(message) => labels.extend([&*message.signature.label.last.text]),
            StatementKind::Do { arguments, .. } => {
                labels.extend(arguments.iter().map(|argument| &*argument.label.last.text));
            }
            _ => {}
        }
    }
    labels
}
