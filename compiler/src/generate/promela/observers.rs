//! A response property as a flag and a formula. Spin picks any one trigger, which raises the flag,
//! and a response to that trigger must lower it.

use std::collections::{BTreeMap, BTreeSet};

use sessc_ir::expr::Expr;
use sessc_ir::types::Field;

use super::expression::{Kind, Number, Texts, Writer, all, any};
use super::model::{Names, Observer, Property, Variable};
use crate::verify::{Edge, LeadsTo, Route, Sighting, System};

pub struct Watch<'a> {
    system: &'a System,
    property: &'a LeadsTo,
    flag: String,
    claim: String,
    owed: String,
    /// By name, the variables that keep fields of the trigger.
    memory: BTreeMap<&'a str, Number>,
    /// For each fair message, a variable that is zero once it is sent, and then changes between one
    /// and two each time that it is passed over.
    put_off: Vec<String>,
}

impl<'a> Watch<'a> {
    /// Gives `None` if Promela cannot say one of its conditions.
    pub fn new(
        system: &'a System,
        property: &'a LeadsTo,
        texts: &Texts,
        names: &mut Names,
    ) -> Option<Self> {
        let (name, mut memory) = (property.name.as_str(), BTreeMap::new());
        for sighting in property.triggers.iter().chain(&property.responses) {
            let leaf = |leaf: &Expr| match leaf {
                Expr::Input(index) => {
                    Some(Kind::of(&sighting.reads[*index as usize].0.ty)?.named("x"))
                }
                _ => None,
            };
            Writer { texts, leaf: &leaf }.is(&sighting.condition, true)?;
            for (field, _) in sighting.reads.iter().filter(|(_, is_old)| *is_old) {
                let kind = Kind::of(&field.ty)?;
                memory
                    .entry(&*field.name)
                    .or_insert_with(|| kind.named(names.make("trigger", &[name, &field.name])));
            }
        }
        Some(Watch {
            system,
            property,
            flag: names.make("RESPONSE", &[name]),
            claim: names.make("response", &[name]),
            owed: names.make("owed", &[name]),
            memory,
            put_off: property
                .fair
                .iter()
                .map(|it| names.make("put_off", &[name, &it.label]))
                .collect(),
        })
    }

    pub fn declaration(&self, may_cut: bool) -> Property {
        let owed = &self.owed;
        let paid = any([format!("!{owed}")]
            .into_iter()
            .chain(may_cut.then(|| "cut".to_owned())));
        let unfair = self.put_off.iter().map(|it| {
            format!("((<> [] ({it} != 0)) && ([] <> ({it} == 1)) && ([] <> ({it} == 2)))")
        });
        let memory = self
            .memory
            .values()
            .map(|it| Variable::zero(it.kind.declared(), &it.code));
        let put_off = self.put_off.iter().map(|name| Variable::zero("byte", name));
        Property {
            name: self.property.name.clone(),
            flag: self.flag.clone(),
            claim: self.claim.clone(),
            variables: [Variable::zero("bool", owed)]
                .into_iter()
                .chain(memory)
                .chain(put_off)
                .collect(),
            formula: any([format!("([] <> {paid})")].into_iter().chain(unfair)),
        }
    }

    fn follows(&self, route: &Route, role: usize, edge: &Edge) -> bool {
        let [own, peer] = [role, edge.peer].map(|role| &self.system.roles[role].name);
        let ends = if edge.is_send {
            [own, peer]
        } else {
            [peer, own]
        };
        ends == [&route.from, &route.to] && self.system.message(edge.message).label == route.label
    }

    /// What an open role does is seen at the other end.
    fn sightings(&self, among: &'a [Sighting], role: usize, edge: &Edge) -> Vec<&'a Sighting> {
        let is_here = |it: &&Sighting| {
            self.follows(&it.route, role, edge)
                && (it.is_send == edge.is_send || edge.queue.is_none())
        };
        among.iter().filter(is_here).collect()
    }

    fn position(&self, edge: &Edge, name: &str) -> Option<u32> {
        let fields: &[Field] = &self.system.message(edge.message).fields;
        fields
            .iter()
            .position(|field| field.name == name)
            .map(|index| index as u32)
    }

    /// The fields that it reads on an edge.
    pub fn reads(&self, role: usize, edge: &Edge) -> BTreeSet<u32> {
        let triggers = self.sightings(&self.property.triggers, role, edge);
        let kept = self.memory.keys().copied().filter(|_| !triggers.is_empty());
        let sightings =
            triggers
                .iter()
                .copied()
                .chain(self.sightings(&self.property.responses, role, edge));
        let own = sightings
            .flat_map(|it| &it.reads)
            .filter(|(_, is_old)| !is_old)
            .map(|(field, _)| &*field.name);
        own.chain(kept)
            .filter_map(|name| self.position(edge, name))
            .collect()
    }

    fn observer(&self, code: String) -> Observer {
        let flag = self.flag.clone();
        Observer { flag, code }
    }

    /// What it does as an edge is taken, where `writer` knows the payload.
    pub fn on_edge(&self, role: usize, edge: &Edge, writer: Writer) -> Option<Observer> {
        let (owed, field) = (&self.owed, |name: &str| {
            writer.number(&Expr::Input(self.position(edge, name)?))
        });
        let holds = |among| {
            let each = self
                .sightings(among, role, edge)
                .into_iter()
                .filter_map(|sighting| {
                    let leaf = |leaf: &Expr| match leaf {
                        Expr::Input(index) => match &sighting.reads[*index as usize] {
                            (read, true) => self.memory.get(&*read.name).cloned(),
                            (read, false) => field(&read.name),
                        },
                        _ => None,
                    };
                    Writer {
                        leaf: &leaf,
                        ..writer
                    }
                    .is(&sighting.condition, true)
                });
            Some(Vec::from_iter(each))
                .filter(|each| !each.is_empty())
                .map(any)
        };
        let mut options = Vec::new();
        if let Some(responds) = holds(&self.property.responses) {
            let forgetting =
                String::from_iter(self.memory.values().map(|it| format!("; {} = 0", it.code)));
            options.push(format!(
                ":: {} -> {owed} = false{forgetting}",
                all([owed.clone(), responds])
            ));
        }
        if let Some(triggers) = holds(&self.property.triggers) {
            let keeping = self
                .memory
                .iter()
                .filter_map(|(name, it)| Some(format!("; {} = {}", it.code, field(name)?.code)));
            let raising = format!("{owed} = true{}", String::from_iter(keeping));
            options.push(format!(
                ":: {} -> {raising} :: !{owed}",
                all([format!("!{owed}"), triggers])
            ));
        }
        (!options.is_empty()).then(|| self.observer(format!("if {} :: else fi", options.join(" "))))
    }

    /// What it does as `edge` is taken, where `offers` has each edge that could be, with its guard.
    pub fn on_choice(&self, role: usize, edge: &Edge, offers: &[(&Edge, String)]) -> Vec<Observer> {
        let each = self
            .property
            .fair
            .iter()
            .zip(&self.put_off)
            .filter_map(|(route, it)| {
                if self.follows(route, role, edge) {
                    return Some(format!("{it} = 0"));
                }
                // A message behind the one that is taken has not been passed over.
                let is_behind = |other: &Edge| {
                    !edge.is_send && edge.queue.is_some() && other.queue == edge.queue
                };
                let offered = offers
                    .iter()
                    .filter(|(other, _)| self.follows(route, role, other) && !is_behind(other));
                let guards = BTreeSet::from_iter(offered.map(|(_, guard)| guard.clone()));
                (!guards.is_empty())
                    .then(|| format!("{it} = ({} -> 1 + {it} % 2 : {it})", any(guards)))
            });
        each.map(|code| self.observer(code)).collect()
    }
}
