//! The steps for one edge: one for each payload, or each message that it can take from a queue.

use std::collections::{BTreeMap, BTreeSet};

use sessc_ir::expr::{Expr, Relation};
use sessc_ir::monitor::SlotId;
use sessc_ir::value::Value;

use super::expression::{Kind, Number, Writer, all};
use super::model::Step;
use super::payloads::{MOST_PAYLOADS, payloads, substituted};
use super::process::Actor;
use super::queues::column;
use super::{SAMPLED, TOO_LARGE};
use crate::diagnostic::Diagnostic;
use crate::expr::constant;
use crate::verify::Edge;

/// An edge, as one strand takes it.
pub struct Way<'a> {
    pub edge: &'a Edge,
    pub strand: usize,
    /// The strand whose slots it reads: its parent, if it starts a run.
    pub source: usize,
    pub is_ready: String,
}

/// How a step gets its payload.
#[derive(Default)]
struct Exchange {
    /// The value of each field that is chosen.
    chosen: BTreeMap<u32, Expr>,
    /// For each field that is received, its place in the queue and its place afterwards.
    received: BTreeMap<u32, (Option<String>, String)>,
    test: Option<String>,
    is_self_testing: bool,
    statements: Vec<String>,
}

/// The variable that holds a value within a step.
pub fn spare(number: usize) -> String {
    format!("spare{number}")
}

impl Actor<'_> {
    /// Each step of a way, with what it requires of values, and of the queue that it reads.
    pub fn steps(&self, way: &Way, report: &mut Vec<Diagnostic>) -> Vec<(String, Step)> {
        let exchanges = match way.edge.queue {
            Some(queue) if !way.edge.is_send => self.takings(way.edge, queue),
            _ => self.choices(way, report),
        };
        let steps = exchanges.into_iter().map(|exchange| {
            let step = self.step(way, exchange);
            if step.is_none() {
                report.push(Diagnostic::new(
                    TOO_LARGE,
                    way.edge.span,
                    "a value here is too large for Promela",
                ));
            }
            step
        });
        steps.flatten().collect()
    }

    fn observed(&self, edge: &Edge) -> BTreeSet<u32> {
        self.export
            .watches
            .iter()
            .flat_map(|watch| watch.reads(self.number, edge))
            .collect()
    }

    fn takings(&self, edge: &Edge, number: usize) -> Vec<Exchange> {
        let (export, system) = (self.export, self.export.system);
        let read = &export.values.read(self.number, edge) | &self.observed(edge);
        let mut exchanges = Vec::new();
        for sent in BTreeSet::from_iter(system.senders(edge).map(|send| send.message)) {
            let sources = system
                .message(edge.message)
                .sources(system.message(sent))
                .unwrap_or_default();
            let columns = export.values.columns(number, sent);
            let queue = &export.queues[number];
            for taking in queue.takings(&export.labels[&sent], system.delivery) {
                let received = read.iter().filter_map(|index| {
                    let at = columns
                        .iter()
                        .position(|it| *it as usize == sources[*index as usize])?;
                    Some((*index, (taking.cells.get(at).cloned(), column(at))))
                });
                exchanges.push(Exchange {
                    received: received.collect(),
                    test: Some(taking.test),
                    is_self_testing: taking.is_self_testing,
                    statements: taking.statements,
                    ..Exchange::default()
                });
            }
        }
        exchanges
    }

    fn choices(&self, way: &Way, report: &mut Vec<Diagnostic>) -> Vec<Exchange> {
        let (export, edge) = (self.export, way.edge);
        let fields = &export.system.message(edge.message).fields;
        let columns = edge
            .queue
            .map(|queue| export.values.columns(queue, edge.message))
            .unwrap_or_default();
        let mut needed = &export.values.read(self.number, edge) | &self.observed(edge);
        needed.extend(&columns);
        let Some(found) = payloads(
            fields,
            &needed,
            &export.values.guards(self.number, edge),
            &export.values,
        ) else {
            let message = format!("this message has more than {MOST_PAYLOADS} payloads to try");
            report.push(
                Diagnostic::new(TOO_LARGE, edge.span, message)
                    .help("bound its fields more tightly"),
            );
            return Vec::new();
        };
        for (index, values) in found.sampled {
            let message = format!(
                "the model tries only some values of `{}`",
                fields[index as usize].name
            );
            report.push(
                Diagnostic::new(SAMPLED, edge.span, message).note(format!("they are {values}")),
            );
        }
        let exchanges = found.each.into_iter().map(|chosen| Exchange {
            chosen,
            ..Exchange::default()
        });
        exchanges.collect()
    }

    fn step(&self, way: &Way, mut exchange: Exchange) -> Option<(String, Step)> {
        let (export, edge) = (self.export, way.edge);
        let (system, texts) = (export.system, &export.values.texts);
        let message = system.message(edge.message);
        let slots = |leaf: &Expr| match leaf {
            Expr::Slot(slot) => self.slot(way.source, *slot),
            _ => None,
        };
        let mut conditions = Vec::new();
        let mut chosen = BTreeMap::new();
        for (index, value) in &exchange.chosen {
            let mut number = Writer {
                texts,
                leaf: &slots,
            }
            .number(value)?;
            number.kind = Kind::of(&message.fields[*index as usize].ty)?;
            conditions.append(&mut number.needs);
            conditions.extend(
                (number.kind == Kind::Unsigned && constant(value).is_none())
                    .then(|| format!("({} >= 0)", number.code)),
            );
            chosen.insert(*index, number);
        }
        let leaf = |leaf: &Expr, is_queued: bool| -> Option<Number> {
            let Expr::Input(index) = leaf else {
                return slots(leaf);
            };
            let Some((cell, taken)) = exchange.received.get(index) else {
                return chosen.get(index).cloned();
            };
            let place = cell.as_ref().filter(|_| is_queued).unwrap_or(taken);
            Some(Kind::of(&message.fields[*index as usize].ty)?.named(place))
        };
        let (queued, taken) = (|it: &Expr| leaf(it, true), |it: &Expr| leaf(it, false));
        let (before, after) = (
            Writer {
                texts,
                leaf: &queued,
            },
            Writer {
                texts,
                leaf: &taken,
            },
        );
        for guard in export.values.guards(self.number, edge) {
            let settled = substituted(guard, &exchange.chosen);
            let is_met = matches!(&settled, Expr::Compare(Relation::Equal, a, b) if a == b && settled != *guard);
            if !is_met && constant(&settled) != Some(Ok(Value::Bool(true))) {
                conditions.push(before.is(guard, true)?);
            }
        }
        let mut writes = Vec::new();
        for assignment in export.values.assignments(self.number, edge) {
            conditions.extend(before.number(&assignment.value)?.needs);
            writes.push((assignment.slot, after.number(&assignment.value)?.code));
        }

        let mut statements = std::mem::take(&mut exchange.statements);
        let (mut test, mut is_self_testing) = (exchange.test.clone(), exchange.is_self_testing);
        match edge.queue {
            None => statements.push(format!("printf(\"{}\\n\")", export.labels[&edge.message])),
            Some(number) if edge.is_send => {
                let (queue, columns) = (
                    &export.queues[number],
                    export.values.columns(number, edge.message),
                );
                let values = columns
                    .iter()
                    .map(|index| Some(chosen.get(index)?.code.clone()))
                    .collect::<Option<_>>()?;
                statements.push(queue.putting(
                    &export.labels[&edge.message],
                    values,
                    system.delivery,
                ));
                statements.extend(
                    system.queues[number]
                        .capacity
                        .map(|(most, _)| format!("assert({} <= {most})", queue.length())),
                );
                (test, is_self_testing) = (Some(queue.has_room()), queue.is_channel);
            }
            Some(_) => {}
        }
        let guard = all(conditions);
        let own = all([way.is_ready.clone(), guard.clone()]);
        let guard = all(exchange.test.into_iter().chain([guard]));
        if own != all([]) || test.is_some() && !is_self_testing {
            statements.insert(0, all(test.into_iter().chain([own])));
        }
        let observers = export
            .watches
            .iter()
            .filter_map(|watch| watch.on_edge(self.number, edge, after));
        let (peer, direction) = (
            &system.roles[edge.peer].name,
            if edge.is_send { "to" } else { "from" },
        );
        let step = Step {
            comment: format!(
                "{} {direction} {peer}, {}",
                message.label,
                export.sources.location(edge.span)
            ),
            before: statements,
            observers: observers.collect(),
            after: self.updates(way, writes)?,
            next: self.label(edge.to),
        };
        Some((guard, step))
    }

    /// Writes the slots all at once, asserts the invariants, moves on, and clears what is spent.
    fn updates(&self, way: &Way, writes: Vec<(SlotId, String)>) -> Option<Vec<String>> {
        let (export, edge) = (self.export, way.edge);
        let own = |slot| Some(self.slot(way.strand, slot)?.code);
        let (mut saves, mut later, mut spares) = (Vec::new(), Vec::new(), 0);
        let mut save = |value: &str| {
            saves.push(format!("{} = {value}", spare(spares)));
            spares += 1;
            spare(spares - 1)
        };
        let private = || {
            export.values.kept[self.number]
                .iter()
                .copied()
                .filter(|slot| !self.role.slots[slot.index()].shared)
        };
        for slot in private().filter(|_| way.source != way.strand) {
            later.push(format!(
                "{} = {}",
                own(slot)?,
                self.slot(way.source, slot)?.code
            ));
        }
        for (slot, value) in &writes {
            let value = if writes.len() > 1 {
                save(value)
            } else {
                value.clone()
            };
            later.push(format!("{} = {value}", own(*slot)?));
        }
        for invariant in &export.invariants {
            let mut reads = invariant
                .reads
                .iter()
                .filter(|read| read.role == self.number);
            if !reads.any(|read| {
                invariant.is_of_steps() || writes.iter().any(|(slot, _)| *slot == read.slot)
            }) {
                continue;
            }
            let values = invariant.reads.iter().map(|read| {
                let now = export.shared.get(&(read.role, read.slot))?;
                Some(if read.is_old {
                    now.kind.named(save(&now.code))
                } else {
                    now.clone()
                })
            });
            let values = values.collect::<Option<Vec<_>>>()?;
            let leaf = |leaf: &Expr| match leaf {
                Expr::Input(index) => values.get(*index as usize).cloned(),
                _ => None,
            };
            let texts = &export.values.texts;
            later.push(format!(
                "assert({})",
                Writer { texts, leaf: &leaf }.is(&invariant.holds, true)?
            ));
        }
        later.extend(self.strands.moving(way.strand, Some(edge.to)));
        let is_over = self.strands.is_over(way.strand, edge.to);
        let spent = private()
            .filter(|slot| is_over || edge.forgets.contains(slot))
            .filter_map(own);
        let width = edge
            .queue
            .filter(|_| !edge.is_send)
            .map_or(0, |queue| export.queues[queue].columns.len());
        let cleared = spent
            .chain((0..spares).map(spare))
            .chain((0..width).map(column));
        self.spares.set(self.spares.get().max(spares));
        Some(
            saves
                .into_iter()
                .chain(later)
                .chain(cleared.map(|name| format!("{name} = 0")))
                .collect(),
        )
    }
}
