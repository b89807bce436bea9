//! A role knows a value if it took part in every write that can be the latest, and knew all that
//! those writes read.

use std::collections::HashSet;

use sessc_ir::monitor::RoleId;

use super::{Read, Reading, Values};
use crate::diagnostic::Diagnostic;
use crate::graph::EdgeId;
use crate::plugins::refinements::codes::SENDER_CANNOT_KNOW;

impl Values<'_> {
    pub(super) fn spread_ignorance(&mut self) {
        self.settle(|values, index| {
            let write = &values.writes[index];
            let mut knowers = write.knowers.clone();
            knowers.retain(|role| values.knows(*role, &write.value));
            let changed = knowers != write.knowers;
            values.writes[index].knowers = knowers;
            changed
        });
    }

    /// Updates the writes that read something, until `update` says of all that nothing changed.
    pub(super) fn settle(&mut self, update: impl Fn(&mut Self, usize) -> bool) {
        let reads = |write: &usize| !self.writes[*write].value.reads.is_empty();
        let dependent: Vec<usize> = (0..self.writes.len()).filter(reads).collect();
        while dependent
            .iter()
            .filter(|write| update(self, **write))
            .count()
            > 0
        {}
    }

    pub(super) fn knows(&self, role: RoleId, reading: &Reading) -> bool {
        self.unknown_to(role, reading).next().is_none()
    }

    /// What `role` cannot read, with the write whose result it lacks.
    fn unknown_to<'r>(
        &'r self,
        role: RoleId,
        reading: &'r Reading,
    ) -> impl Iterator<Item = (&'r Read, usize)> {
        let pairs =
            (reading.reads.iter()).flat_map(|read| read.sources.iter().map(move |w| (read, *w)));
        pairs.filter(move |(_, write)| !self.writes[*write].knowers.contains(&role))
    }

    /// Why the sender of `edge` cannot evaluate `reading`, if it cannot.
    pub(super) fn explain_ignorance(&self, reading: &Reading, edge: EdgeId) -> Option<Diagnostic> {
        let graph = self.flow.graph;
        let (sender, label) = (self.judge(edge), &graph.letter(edge).label);
        let (first, write) = self.unknown_to(sender, reading).next()?;
        let (role, name) = (graph.role_name(sender), &first.name);
        let message = format!("{role} cannot know `{name}` when it sends `{label}`");
        let error = Diagnostic::new(SENDER_CANNOT_KNOW, name.span, message);
        // Follows what the writes read, back to one that the role takes no part in.
        let (mut pending, mut seen) = (vec![(first, write)], HashSet::new());
        while let Some((read, index)) = pending.pop() {
            let write = &self.writes[index];
            if write.witnesses.iter().any(|(role, _)| *role == sender) {
                pending.extend(
                    self.unknown_to(sender, &write.value)
                        .filter(|(_, w)| seen.insert(*w)),
                );
                continue;
            }
            let cause = &read.name;
            let error = error
                .related(
                    write.span,
                    format!("`{cause}` is set here, and {role} takes no part"),
                )
                .help(format!(
                    "send `{cause}` to {role} first, or move the check to another message"
                ));
            return Some(match read.slot == first.slot {
                true => error,
                false => error.note(format!("`{name}` is computed from `{cause}`")),
            });
        }
        Some(error)
    }
}
