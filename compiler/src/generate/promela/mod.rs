//! A system as a model for Spin: a process for each role, and a channel for each queue.

mod expression;
mod model;
mod observers;
mod payloads;
mod process;
mod queues;
mod steps;
mod strands;
mod values;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::ControlFlow;
use std::rc::Rc;

use sessc_ir::expr::Expr;
use sessc_ir::monitor::{SlotId, SlotKind};
use sessc_ir::value::Value;

use self::expression::{Kind, Number};
use self::model::{Model, Names, Queue, Variable};
use self::observers::Watch;
use self::payloads::substituted;
use self::process::Actor;
use self::strands::{MOST_STRANDS, Pools, Strands};
use self::values::Values;
use super::{File, GenerateError};
use crate::Compiler;
use crate::diagnostic::{Diagnostic, list};
use crate::expr::constant;
use crate::progress::{self, Progress};
use crate::source::SourceMap;
use crate::verify::{Invariant, Limits, Role, System, Verdict};

crate::codes! {
    TOO_LARGE = "E1401", "a system is too large for a Promela model",
"Spin has room for 255 processes and 255 channels, and counts in 32 bits. The model also writes out each
payload that a message can have, up to 1,024, and each run and branch that a role can have under way, up
to 100. Bound the fields with guards, lower `runs <= N;`, or export a part of the system.";

    LEFT_OUT = "W1402", "a Promela model leaves something out",
"Promela has booleans and 32-bit integers, and the model numbers strings so that they can be compared for
equality. A guard that needs anything else, or a clock, is taken to hold. Spin may then show a run that the
guard rules out, or miss a deadlock that it causes. A property that needs anything else is not checked.";

    SAMPLED = "W1403", "a Promela model tries only some values, or some runs",
"Spin searches a finite model. A field whose guard does not bound it on both sides is tried with the values
near the constants of the system, and a `many` with two runs at once. Spin can then find a fault, but its
silence proves nothing. Bound the field with `where`, and the runs with `runs <= N;`.";
}

/// Processes, channels and the labels of an `mtype` are each numbered in a byte.
const MOST_NUMBERED: usize = 254;
/// The runs of each `many` that can overlap, where the system does not say.
const DEFAULT_RUNS: usize = 2;

/// What the processes of one model share.
pub(super) struct Export<'a> {
    system: &'a System,
    sources: &'a SourceMap,
    values: Values<'a>,
    /// By the message that is sent, or that is received from an open role.
    labels: BTreeMap<u32, String>,
    queues: Vec<Queue>,
    /// By role, the variables of the slots that its runs share.
    shared: BTreeMap<(usize, SlotId), Number>,
    invariants: Vec<&'a Invariant>,
    watches: Vec<Watch<'a>>,
    /// Its queues or its runs may be too few for some run of the system.
    may_cut: bool,
}

/// `model.pml`, and a further file for each group of roles that has invariants of its own. There
/// are no files if `report` gets an error.
pub fn files(
    compiler: &Compiler,
    system: &System,
    sources: &SourceMap,
    report: &mut Vec<Diagnostic>,
) -> Result<Vec<File>, GenerateError> {
    let mut whole = system.clone();
    // The queues are as long as in any of the searches, of which that for faults must be one.
    whole.needs_safety = true;
    let longest = Rc::new(Cell::new(1));
    let noted = Rc::clone(&longest);
    let note = move |progress| {
        if let Progress::Searching { bound, .. } = progress {
            noted.set(bound.max(noted.get()));
        }
        ControlFlow::Continue(())
    };
    let verified = progress::watch(note, || compiler.verify_system(&whole, Limits::default()));
    let (bound, may_cut) = (
        longest.get(),
        !verified.is_ok_and(|it| it.verdict == Some(Verdict::Safe) && it.bound > 0),
    );
    let mut models = vec![model(
        &whole,
        "model.pml",
        system.name.text.clone(),
        (bound, may_cut),
        sources,
        report,
    )];
    let groups = BTreeSet::from_iter(system.invariants.iter().filter_map(|it| it.alone.as_ref()));
    let mut names = Names::default();
    for group in groups {
        let mut part = system.alone(group);
        part.invariants
            .retain(|it| it.alone.as_ref() == Some(group));
        part.claims.clear();
        let roles = Vec::from_iter(group.iter().map(|role| system.roles[*role].name.as_str()));
        let file = names.make("alone", &[&roles.join("_").to_ascii_lowercase()]) + ".pml";
        let title = format!("{} of {}, alone", list(roles, "and"), system.name);
        models.push(model(
            &part,
            &file,
            title,
            (bound, group.len() > 1),
            sources,
            report,
        ));
    }
    let mut seen = HashSet::new();
    report.retain(|it| seen.insert((it.primary.span, it.message.clone())));
    let is_sound = !report.iter().any(Diagnostic::is_error);
    let models = models.into_iter().flatten().filter(|_| is_sound);
    models
        .map(|it| {
            Ok(File::plain(
                &it.file,
                sessc_templates::promela::MODEL.render(&it)?,
            ))
        })
        .collect()
}

fn model(
    system: &System,
    file: &str,
    title: String,
    (bound, may_cut): (usize, bool),
    sources: &SourceMap,
    report: &mut Vec<Diagnostic>,
) -> Option<Model> {
    let (mut names, first) = (Names::default(), report.len());
    let too_large = |message: String| Diagnostic::new(TOO_LARGE, system.name.span, message);
    if system.defined().count().max(system.queues.len()) > MOST_NUMBERED {
        report.push(too_large(format!(
            "this system has more than {MOST_NUMBERED} roles or queues"
        )));
        return None;
    }
    let is_unbounded = system.runs.is_none() && system.roles.iter().any(Role::has_runs);
    if is_unbounded {
        let message = format!("the model lets only {DEFAULT_RUNS} runs of a block overlap");
        report.push(Diagnostic::new(SAMPLED, system.name.span, message));
    }
    let properties = Vec::from_iter(system.claims.iter().flat_map(|claim| claim.responses()));
    let export = Export::new(
        system,
        &properties,
        (bound, may_cut || is_unbounded),
        sources,
        &mut names,
        report,
    );
    let mut processes = Vec::new();
    for number in system.defined() {
        let role = &system.roles[number];
        let own = system.runs.unwrap_or(DEFAULT_RUNS);
        let joined = system.runs.map_or(own, |most| most.max(bound));
        let Some(strands) = Strands::new(role, Pools { own, joined }) else {
            report.push(too_large(format!(
                "{} can have more than {MOST_STRANDS} runs and branches at once",
                role.name
            )));
            return None;
        };
        let actor = Actor::new(&export, number, strands, &mut names);
        processes.push(actor.process(names.make("role", &[&role.name]), report));
    }
    let gaps = report[first..]
        .iter()
        .map(|it| format!("{}: {}", sources.location(it.primary.span), it.message));
    let is_enumerated = (1..=MOST_NUMBERED).contains(&export.labels.len());
    let globals = export.variables(|_, is_watched| is_watched);
    let code = serde_json::to_string(&(&processes, &globals)).unwrap_or_default();
    let is_used = |name: &str| code.contains(name);
    let model = Model {
        title,
        file: file.to_owned(),
        gaps: BTreeSet::from_iter(gaps).into_iter().collect(),
        labels: export.labels.values().cloned().collect(),
        is_enumerated,
        label_type: if is_enumerated { "mtype" } else { "int" },
        texts: export
            .values
            .texts
            .values()
            .filter(|text| is_used(&text.name))
            .cloned()
            .collect(),
        queues: export.queues.clone(),
        globals,
        may_cut: export.may_cut,
        broken_at_start: export.broken_at_start(),
        properties: export
            .watches
            .iter()
            .map(|watch| watch.declaration(export.may_cut))
            .collect(),
        fairness: processes.len() / 4 + 3,
        state_size: None,
        processes,
    };
    Some(model.with_state_size())
}

impl<'a> Export<'a> {
    fn new(
        system: &'a System,
        properties: &'a [crate::verify::LeadsTo],
        (bound, may_cut): (usize, bool),
        sources: &'a SourceMap,
        names: &mut Names,
        report: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut left_out = |span, what: String| {
            report.push(Diagnostic::new(
                LEFT_OUT,
                span,
                format!("the model leaves out {what}"),
            ))
        };
        let mut values = Values::new(system, properties, names);
        let mut watches = Vec::new();
        for property in properties {
            match Watch::new(system, property, &values.texts, names) {
                Some(watch) => watches.push(watch),
                None => left_out(property.span, format!("the property `{}`", property.name)),
            }
        }
        values.keep(|role, edge| {
            watches
                .iter()
                .flat_map(|watch| watch.reads(role, edge))
                .collect()
        });
        let (invariants, lost): (Vec<_>, Vec<_>) = system
            .invariants
            .iter()
            .partition(|it| values.can_assert(it));
        lost.iter()
            .for_each(|it| left_out(it.span, format!("the invariant `{}`", it.name)));

        let (mut labels, mut shared) = (BTreeMap::new(), BTreeMap::new());
        for (number, role) in system.roles.iter().enumerate() {
            for edge in role.edges() {
                let lost = edge
                    .effects
                    .guards
                    .iter()
                    .filter(|it| !values.can_say(number, edge, &it.holds));
                lost.for_each(|it| left_out(edge.span, format!("`{}`", it.clause.text)));
                if edge.unmodelled.is_some() {
                    left_out(
                        system.name.span,
                        "clocks, and takes each bound on them to hold".to_owned(),
                    );
                }
                if edge.is_picked() {
                    let label = &system.message(edge.message).label;
                    labels
                        .entry(edge.message)
                        .or_insert_with(|| names.make("msg", &[label]));
                }
            }
            for slot in values.kept[number]
                .iter()
                .filter(|slot| role.slots[slot.index()].shared)
            {
                let name = names.make("var", &[&role.name, &role.slots[slot.index()].name]);
                shared.extend(
                    role.type_of(*slot)
                        .and_then(Kind::of)
                        .map(|kind| ((number, *slot), kind.named(name))),
                );
            }
        }
        let watches_fairness = properties.iter().any(|it| !it.fair.is_empty());
        Export {
            system,
            sources,
            queues: queues::declare(system, &values, bound, may_cut || watches_fairness, names),
            values,
            labels,
            shared,
            invariants,
            watches,
            may_cut,
        }
    }

    /// The shared variables that `wanted` picks by their role, and by whether another role's
    /// process must see them for an invariant.
    fn variables(&self, wanted: impl Fn(usize, bool) -> bool) -> Vec<Variable> {
        let wide = self.invariants.iter().filter(|it| it.roles().len() > 1);
        let watched = BTreeSet::from_iter(
            wide.flat_map(|it| &it.reads)
                .map(|read| (read.role, read.slot)),
        );
        let picked = self
            .shared
            .iter()
            .filter(|(key, _)| wanted(key.0, watched.contains(key)));
        let variables = picked.map(|((role, slot), number)| Variable {
            ty: number.kind.declared(),
            name: number.code.clone(),
            initial: self.values.initial(*role, *slot).unwrap_or_default(),
        });
        variables.collect()
    }

    fn broken_at_start(&self) -> Vec<String> {
        let broken =
            self.invariants
                .iter()
                .filter(|it| !it.is_of_steps())
                .filter(|invariant| {
                    let initials = (0..).zip(&invariant.reads).filter_map(|(index, read)| {
                        match &self.system.roles[read.role].slots[read.slot.index()].kind {
                            SlotKind::Value { initial, .. } => {
                                Some((index, Expr::Const(initial.clone())))
                            }
                            SlotKind::Clock { .. } => None,
                        }
                    });
                    constant(&substituted(&invariant.holds, &initials.collect()))
                        != Some(Ok(Value::Bool(true)))
                });
        broken.map(|invariant| invariant.name.clone()).collect()
    }
}
