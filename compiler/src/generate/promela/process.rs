//! A role as a process. Each of its states is a label, unless it has several strands.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};

use sessc_ir::monitor::SlotId;

use super::Export;
use super::expression::{Kind, Number, all, any};
use super::model::{Block, Names, Process, Step, Variable};
use super::queues::column;
use super::steps::{Way, spare};
use super::strands::{self, Strands, is_idle, is_joined};
use crate::diagnostic::Diagnostic;
use crate::progress::{self, Progress};
use crate::verify::Role;

/// Spin takes a label that starts with `end` for a place where a process may stay.
const STOPPED: &str = "end_stopped";
/// The one label of a role with several strands.
const BUSY: &str = "busy";

pub struct Actor<'a> {
    pub export: &'a Export<'a>,
    pub number: usize,
    pub role: &'a Role,
    pub strands: Strands<'a>,
    /// By frame, the variables of the slots that are not shared.
    frames: BTreeMap<(usize, SlotId), Number>,
    /// The most spare variables that any step needs.
    pub spares: Cell<usize>,
}

fn plain(comment: &str, statements: Vec<String>, next: &str) -> Step {
    Step {
        comment: comment.to_owned(),
        before: statements,
        next: next.to_owned(),
        ..Step::default()
    }
}

impl<'a> Actor<'a> {
    pub fn new(
        export: &'a Export<'a>,
        number: usize,
        strands: Strands<'a>,
        names: &mut Names,
    ) -> Self {
        let (role, mut frames) = (&export.system.roles[number], BTreeMap::new());
        let private = export.values.kept[number]
            .iter()
            .filter(|slot| !role.slots[slot.index()].shared);
        for slot in private {
            for strand in &strands.all {
                if let Some(kind) = role.type_of(*slot).and_then(Kind::of) {
                    let name = || {
                        kind.named(names.make("var", &[&role.name, &role.slots[slot.index()].name]))
                    };
                    frames.entry((strand.frame, *slot)).or_insert_with(name);
                }
            }
        }
        Actor {
            export,
            number,
            role,
            strands,
            frames,
            spares: Cell::new(0),
        }
    }

    pub fn slot(&self, strand: usize, slot: SlotId) -> Option<Number> {
        let own = self.frames.get(&(self.strands.all[strand].frame, slot));
        own.or(self.export.shared.get(&(self.number, slot)))
            .cloned()
    }

    pub fn label(&self, state: u32) -> String {
        match self.role.states[state as usize].is_final {
            _ if !self.strands.is_single() => BUSY.to_owned(),
            true => format!("end_state{state}"),
            false => format!("state{state}"),
        }
    }

    /// The first messages of the runs that `parent` can start with `entry`. The first free strand takes them.
    fn openings(
        &self,
        parent: usize,
        entry: u32,
        is_ready: &str,
        held: &mut Vec<String>,
    ) -> Vec<Way<'a>> {
        let pool = &self.strands.all[parent].children[&entry];
        let is_busy = |strand: usize| format!("!{}", is_idle(strand));
        let most = (self.export.system.runs).filter(|_| !is_joined(self.role, entry));
        let limit = most.map(|most| {
            format!(
                "({} < {most})",
                Vec::from_iter(self.strands.runs().map(is_busy)).join(" + ")
            )
        });
        if limit.is_none() {
            held.push(all(pool
                .iter()
                .copied()
                .map(is_busy)
                .chain([is_ready.to_owned()])));
        }
        let ways = pool.iter().enumerate().flat_map(|(index, strand)| {
            let turn = pool[..index]
                .iter()
                .copied()
                .map(is_busy)
                .chain([is_idle(*strand)]);
            let is_ready = all([is_ready.to_owned()]
                .into_iter()
                .chain(turn)
                .chain(limit.clone()));
            self.role.states[entry as usize]
                .edges
                .iter()
                .map(move |edge| Way {
                    edge,
                    strand: *strand,
                    source: parent,
                    is_ready: is_ready.clone(),
                })
        });
        ways.collect()
    }

    /// The steps of ways among which one strand chooses. `held` gets the conditions under which
    /// only the size of the model holds one up.
    fn choice(
        &self,
        ways: &[Way],
        held: &mut Vec<String>,
        report: &mut Vec<Diagnostic>,
    ) -> Vec<Step> {
        progress::report(Progress::Working);
        let (mut offers, mut steps) = (Vec::new(), Vec::new());
        for way in ways {
            for (guard, step) in self.steps(way, report) {
                if let Some(queue) = way.edge.queue.filter(|_| way.edge.is_send) {
                    held.push(all([
                        self.export.queues[queue].is_full(),
                        way.is_ready.clone(),
                        guard.clone(),
                    ]));
                }
                offers.push((way.edge, guard));
                steps.push(step);
            }
        }
        for ((edge, _), step) in offers.iter().zip(&mut steps) {
            let watches = self.export.watches.iter();
            step.observers
                .extend(watches.flat_map(|watch| watch.on_choice(self.number, edge, &offers)));
        }
        steps
    }

    fn steps_at(
        &self,
        strand: usize,
        id: u32,
        held: &mut Vec<String>,
        report: &mut Vec<Diagnostic>,
    ) -> Vec<Step> {
        let (state, is_ready) = (
            &self.role.states[id as usize],
            self.strands.is_ready(strand, id),
        );
        let own = state.edges.iter().map(|edge| {
            let runs = self
                .strands
                .runs_of(strand)
                .filter(|_| edge.effects.awaits_runs);
            Way {
                edge,
                strand,
                source: strand,
                is_ready: all([is_ready.clone()]
                    .into_iter()
                    .chain(runs.map(|run| self.strands.may_end(run)))),
            }
        });
        let mut ways = Vec::from_iter(own);
        for entry in &state.starts {
            ways.extend(self.openings(strand, *entry, &is_ready, held));
        }
        let mut steps = self.choice(&ways, held, report);
        if state.is_final && ways.iter().any(|way| way.edge.is_send) {
            let next = if self.strands.is_single() {
                STOPPED
            } else {
                BUSY
            };
            let statements = [is_ready]
                .into_iter()
                .chain(self.strands.moving(strand, None));
            steps.push(plain("it may stop here", statements.collect(), next));
        }
        steps
    }

    fn block(&self, label: String, mut steps: Vec<Step>, held: Vec<String>) -> Block {
        if self.export.may_cut && !held.is_empty() {
            let is_held = all(["timeout".to_owned(), any(distinct(held))]);
            steps.push(plain(
                "the model is too small",
                vec![is_held, "cut = true".to_owned()],
                STOPPED,
            ));
        }
        if self.export.may_cut {
            steps.push(plain(
                "another role found the model too small",
                vec!["cut".to_owned()],
                STOPPED,
            ));
        }
        Block {
            label,
            steps: distinct(steps),
        }
    }

    fn blocks(&self, report: &mut Vec<Diagnostic>) -> Vec<Block> {
        let (mut blocks, mut steps, mut held) = (Vec::new(), Vec::new(), Vec::new());
        for (number, strand) in self.strands.all.iter().enumerate() {
            for state in &strand.states {
                steps.extend(self.steps_at(number, *state, &mut held, report));
                if self.strands.is_single() {
                    blocks.push(self.block(
                        self.label(*state),
                        std::mem::take(&mut steps),
                        std::mem::take(&mut held),
                    ));
                }
            }
        }
        if !self.strands.is_single() {
            for entry in &self.role.anytime {
                let ways = self.openings(0, *entry, &all([]), &mut held);
                steps.extend(self.choice(&ways, &mut held, report));
            }
            let may_end = [0]
                .into_iter()
                .chain(self.strands.runs())
                .map(|strand| self.strands.may_end(strand));
            let is_done = all(["timeout".to_owned()].into_iter().chain(may_end));
            steps.push(plain(
                "nothing can move, and it may end here",
                vec![is_done],
                STOPPED,
            ));
            blocks.push(self.block(BUSY.to_owned(), steps, held));
        }
        if blocks
            .iter()
            .flat_map(|block| &block.steps)
            .any(|step| step.next == STOPPED)
        {
            blocks.push(Block {
                label: STOPPED.to_owned(),
                steps: Vec::new(),
            });
        }
        blocks
    }

    pub fn process(&self, name: String, report: &mut Vec<Diagnostic>) -> Process {
        let (export, blocks) = (self.export, self.blocks(report));
        let ends = export.system.queues.iter().zip(&export.queues);
        let incoming = || {
            ends.clone()
                .filter(|(ends, _)| ends.to == self.number)
                .map(|(_, queue)| queue)
        };
        let width = incoming()
            .map(|queue| queue.columns.len())
            .max()
            .unwrap_or(0);
        let position = incoming()
            .any(|queue| !queue.is_channel)
            .then(|| "position".to_owned());
        let strands = (0..self.strands.all.len())
            .filter(|_| !self.strands.is_single())
            .map(strands::variable);
        let working = (0..width)
            .map(column)
            .chain((0..self.spares.get()).map(spare))
            .chain(position)
            .chain(strands);

        let private = self.frames.iter().map(|((frame, slot), number)| Variable {
            initial: export
                .values
                .initial(self.number, *slot)
                .filter(|_| *frame == 0)
                .unwrap_or("0".to_owned()),
            ..Variable::zero(number.kind.declared(), &number.code)
        });
        let shared = export.variables(|role, is_watched| role == self.number && !is_watched);
        let exclusive = ends
            .clone()
            .filter(|(_, queue)| queue.is_exclusive)
            .filter_map(|(ends, queue)| {
                let claim = [(ends.to, "xr"), (ends.from, "xs")]
                    .into_iter()
                    .find(|(role, _)| *role == self.number)?;
                Some(format!("{} {}", claim.1, queue.name))
            });
        Process {
            role: self.role.name.clone(),
            name,
            exclusive: exclusive.collect(),
            locals: shared
                .into_iter()
                .chain(private)
                .chain(working.map(|name| Variable::zero("int", name)))
                .collect(),
            opening: self.strands.moving(0, Some(0)),
            blocks,
        }
    }
}

fn distinct<T: Clone + Eq + std::hash::Hash>(mut all: Vec<T>) -> Vec<T> {
    let mut seen = HashSet::new();
    all.retain(|item| seen.insert(item.clone()));
    all
}
