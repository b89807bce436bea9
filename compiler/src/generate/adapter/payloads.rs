//! Messages and records, with their names and types in the target's language.

use std::collections::HashMap;

use sessc_ir::monitor::Monitor;
use sessc_ir::types::{self, RecordType, Type};

use super::model::{Field, Mentions, Message, Record, comment};
use super::naming::{Scope, doc_lines};
use super::target::Language;
use crate::{Checked, Protocol};

pub(super) struct Payloads<'a, 'b> {
    language: &'a Language,
    types: &'b mut Scope<'a>,
    pub known: HashMap<RecordType, String>,
    pub records: Vec<Record>,
}

impl<'a, 'b> Payloads<'a, 'b> {
    pub fn new(language: &'a Language, types: &'b mut Scope<'a>) -> Self {
        Payloads {
            language,
            types,
            known: HashMap::new(),
            records: Vec::new(),
        }
    }

    pub fn messages(
        &mut self,
        checked: &Checked,
        protocol: &Protocol,
        monitor: &Monitor,
    ) -> Vec<Message> {
        let graph = &protocol.graph;
        let mut first_spans = HashMap::new();
        for edge in &graph.edges {
            let first = first_spans.entry(edge.letter).or_insert(edge.span);
            *first = edge.span.min(*first);
        }
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for message in &monitor.messages {
            *uses.entry(&message.label).or_default() += 1;
        }
        // Records are named first, so that they keep the names that the protocol gave them.
        let fields = monitor.messages.iter().map(|it| self.fields(&it.fields));
        let fields: Vec<_> = fields.collect();
        let letters = (graph.letter_ids()).filter(|letter| graph[*letter].involves(monitor.role));
        let mut messages = Vec::new();
        for ((message, fields), letter) in monitor.messages.iter().zip(fields).zip(letters) {
            let (from, to) = (
                monitor.role_name(message.from),
                monitor.role_name(message.to),
            );
            let (label, outgoing) = (&message.label, message.from == monitor.role);
            let words = match (uses[label.as_str()], outgoing) {
                (1, _) => label.clone(),
                (_, true) => format!("{label} to {to}"),
                (_, false) => format!("{label} from {from}"),
            };
            let mut doc = vec![format!("`{label}()` from {from} to {to}.")];
            doc.extend((first_spans.get(&letter).iter()).flat_map(|it| comment(checked, **it)));
            messages.push(Message {
                id: messages.len(),
                name: self.types.type_name(&words, "message"),
                label: label.clone(),
                from: from.to_owned(),
                to: to.to_owned(),
                outgoing,
                fields,
                doc: doc_lines(&doc),
            });
        }
        messages
    }

    fn fields(&mut self, fields: &[types::Field]) -> Vec<Field> {
        let mut members = Scope::new(self.language);
        let field = |field: &types::Field| Field {
            name: members.member(&field.name, "value"),
            wire_name: field.name.clone(),
            spelt_type: self.spell(&field.ty),
            ir_type: field.ty.clone(),
            secret: field.holds_secret(),
        };
        fields.iter().map(field).collect()
    }

    fn spell(&mut self, ty: &Type) -> String {
        let table = &self.language.types;
        match ty {
            Type::Bool => table.bool.clone(),
            Type::Int => table.int.clone(),
            Type::Uint => table.uint.clone(),
            Type::Double => table.double.clone(),
            Type::String => table.string.clone(),
            Type::Bytes => table.bytes.clone(),
            Type::Duration => table.duration.clone(),
            Type::Timestamp => table.timestamp.clone(),
            Type::List(item) => table.list.replace("$item", &self.spell(item)),
            Type::Map(key, item) => {
                let keyed = table.map.replace("$key", &self.spell(key));
                keyed.replace("$item", &self.spell(item))
            }
            Type::Record(record) => self.record(record),
            Type::Opaque(_) | Type::Dynamic => table.opaque.clone(),
        }
    }

    fn record(&mut self, record: &RecordType) -> String {
        if let Some(name) = self.known.get(record) {
            return name.clone();
        }
        let unqualified = record.name.rsplit('.').next().unwrap_or_default();
        let name = self.types.type_name(unqualified, "record");
        let fields = self.fields(&record.fields);
        self.known.insert(record.clone(), name.clone());
        self.records.push(Record {
            name: name.clone(),
            wire_name: record.name.clone(),
            fields,
        });
        name
    }
}

pub(super) fn mentions<'a>(
    fields: impl Iterator<Item = &'a Field>,
    record_names: &HashMap<RecordType, String>,
) -> Mentions {
    let mut found = Mentions::default();
    for field in fields {
        let mut ty = &field.ir_type;
        while let Type::List(item) | Type::Map(_, item) = ty {
            ty = item;
        }
        match ty {
            Type::Duration => found.duration = true,
            Type::Timestamp => found.timestamp = true,
            Type::Opaque(_) | Type::Dynamic => found.opaque = true,
            Type::Record(record) => found.records.extend(record_names.get(record).cloned()),
            _ => {}
        }
    }
    found
}
