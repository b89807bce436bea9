//! What a secret flows into is secret. A guard such as `again == password` lets it flow into a
//! field, which traces must then withhold too.

use std::collections::HashSet;

use sessc_ir::expr::{Expr, Relation};

use super::{Reading, Values};
use crate::flow::{Point, Step};
use crate::graph::EdgeId;
use crate::plugin::Lowering;

struct Secrets<'v> {
    values: &'v Values<'v>,
    fields: HashSet<(EdgeId, u32)>,
    writes: HashSet<usize>,
}

impl Values<'_> {
    /// Makes secret each field that one of `guards` compares for equality with a secret.
    pub fn protect_secrets(&self, guards: &[&Reading], lowering: &mut Lowering) {
        let mut secrets = Secrets {
            values: self,
            fields: HashSet::new(),
            writes: HashSet::new(),
        };
        loop {
            let before = secrets.fields.len() + secrets.writes.len();
            for (index, write) in self.writes.iter().enumerate() {
                if write.value.secret || secrets.flow_into(&write.value.expr, &write.value) {
                    secrets.writes.insert(index);
                }
            }
            for guard in guards {
                guard.expr.walk(&mut |part| {
                    if let Expr::Compare(Relation::Equal, a, b) | Expr::In(a, b) = part {
                        for (from, into) in [(a, b), (b, a)] {
                            if secrets.flow_into(from, guard) && !secrets.flow_into(into, guard) {
                                secrets.add(into, guard);
                            }
                        }
                    }
                });
            }
            if secrets.fields.len() + secrets.writes.len() == before {
                break;
            }
        }
        for (edge, field) in secrets.fields {
            lowering.make_secret(edge, field as usize);
        }
    }
}

impl Secrets<'_> {
    fn message(&self, point: Point) -> Option<EdgeId> {
        match self.values.flow.step(point) {
            Step::Message(edge) => Some(edge),
            _ => None,
        }
    }

    /// Whether `expr`, a part of `reading`, reads a secret. A record with a secret field, and the
    /// item of a comprehension, count if any part of `reading` reads a declared secret.
    fn flow_into(&self, expr: &Expr, reading: &Reading) -> bool {
        let (values, mut found) = (self.values, false);
        expr.walk(&mut |part| {
            found |= match part {
                Expr::Input(index) => self.message(reading.point).is_some_and(|edge| {
                    let field = &values.flow.graph[edge].fields[*index as usize];
                    field.holds_secret() && reading.secret || self.fields.contains(&(edge, *index))
                }),
                Expr::Slot(slot) => reading.sources_of(*slot).any(|write| {
                    self.writes.contains(&write)
                        || reading.secret && values.writes[write].ty.holds_secret()
                }),
                Expr::Item(_) => reading.secret,
                _ => false,
            }
        });
        found
    }

    /// Makes secret the fields of which `expr` is a copy, or a part.
    fn add(&mut self, expr: &Expr, reading: &Reading) {
        let mut pending = vec![(expr, reading)];
        while let Some((expr, reading)) = pending.pop() {
            match expr {
                Expr::Input(index) => self
                    .fields
                    .extend(self.message(reading.point).map(|edge| (edge, *index))),
                Expr::Slot(slot) => {
                    let fresh = reading
                        .sources_of(*slot)
                        .filter(|write| self.writes.insert(*write));
                    let sources = fresh.map(|write| &self.values.writes[write].value);
                    pending.extend(sources.map(|source| (&source.expr, source)));
                }
                Expr::Field(whole, _) | Expr::Index(whole, _) => pending.push((whole, reading)),
                _ => {}
            }
        }
    }
}
