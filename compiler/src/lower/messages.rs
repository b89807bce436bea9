//! One payload for each message, from the payloads of its occurrences.

use std::collections::HashMap;

use sessc_ir::monitor::Message;
use sessc_ir::types::Field;

use super::{PAYLOADS_CLASH, PAYLOADS_DIFFER};
use crate::diagnostic::{Code, Diagnostic};
use crate::graph::{EdgeId, Graph, LetterId};
use crate::plugin::Lowering;
use crate::source::SourceMap;

#[derive(Clone, Debug)]
pub(crate) struct Payloads {
    /// By letter, with the fields of all its occurrences.
    messages: Vec<Message>,
    /// By letter, each field's position and the edge that first has it.
    positions: Vec<HashMap<String, (usize, EdgeId)>>,
    /// By letter, a field that has different types on two edges.
    clashes: Vec<Option<(String, EdgeId, EdgeId)>>,
}

impl Payloads {
    pub fn merge(graph: &Graph, lowering: &Lowering, sources: &SourceMap) -> Self {
        let mut messages: Vec<Message> = (graph.letters.iter())
            .map(|letter| Message {
                from: letter.from,
                to: letter.to,
                label: letter.label.clone(),
                ..Message::default()
            })
            .collect();
        let mut positions = vec![HashMap::new(); messages.len()];
        let mut clashes = vec![None; messages.len()];
        let mut in_text_order: Vec<EdgeId> = graph.edge_ids().collect();
        in_text_order.sort_by_key(|edge| graph[*edge].span);
        for edge in in_text_order {
            let letter = graph[edge].letter.index();
            let message = &mut messages[letter];
            if message.source.is_empty() {
                message.source = sources.location(graph[edge].span);
            }
            for (index, field) in graph[edge].fields.iter().enumerate() {
                let (position, first) = *positions[letter]
                    .entry(field.name.clone())
                    .or_insert_with(|| {
                        message.fields.push(field.clone());
                        (message.fields.len() - 1, edge)
                    });
                let merged = &mut message.fields[position];
                merged.secret |= field.secret || lowering.is_secret(edge, index);
                if merged.ty != field.ty {
                    clashes[letter].get_or_insert((field.name.clone(), first, edge));
                }
            }
        }
        Payloads {
            messages,
            positions,
            clashes,
        }
    }

    /// Where the field `name` of an occurrence stands in the merged payload.
    pub fn position(&self, letter: LetterId, name: &str) -> usize {
        self.positions[letter.index()][name].0
    }

    pub fn fields(&self, letter: LetterId) -> &[Field] {
        &self.messages[letter.index()].fields
    }

    /// The messages of the letters that are `wanted`.
    pub fn messages(
        &self,
        graph: &Graph,
        wanted: impl Fn(LetterId) -> bool,
    ) -> Result<Vec<Message>, Vec<Diagnostic>> {
        let letters = graph.letter_ids().filter(|letter| wanted(*letter));
        let errors: Vec<_> = letters
            .clone()
            .filter_map(|letter| self.clash(graph, letter, PAYLOADS_CLASH))
            .collect();
        match errors.is_empty() {
            true => Ok(letters
                .map(|letter| self.messages[letter.index()].clone())
                .collect()),
            false => Err(errors),
        }
    }

    pub fn warnings(&self, graph: &Graph) -> Vec<Diagnostic> {
        graph
            .letter_ids()
            .filter_map(|letter| self.clash(graph, letter, PAYLOADS_DIFFER))
            .collect()
    }

    fn clash(&self, graph: &Graph, letter: LetterId, code: &'static Code) -> Option<Diagnostic> {
        let (name, first, other) = self.clashes[letter.index()].as_ref()?;
        let field = match name
            .strip_prefix('_')
            .and_then(|position| position.parse::<u16>().ok())
        {
            Some(position) => format!("field {}", usize::from(position) + 1),
            None => format!("`{name}`"),
        };
        let message = format!(
            "{field} of `{}()` has two types, so no proxy can read it",
            graph[letter].label
        );
        let found = Diagnostic::new(code, graph[*other].span, message)
            .related(graph[*first].span, "it has another type here");
        Some(found.help("give the two messages different labels"))
    }
}
