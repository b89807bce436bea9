//! Which message, and which field, of one version is which of the other.

use std::collections::HashMap;

use sessc_ir::monitor::{Message, MessageId};
use sessc_ir::types::{Field, Type};

use super::layout::{Layouts, missing_part};
use super::pair::Face;
use super::report::Kind;
use super::version::{Both, Version};
use super::wires::Carriers;

/// A message of either version, or of both.
pub struct Joint<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub label: &'a str,
    pub is_sent: bool,
    pub own: Both<Option<&'a Message>>,
    pub carriers: Both<Carriers<'a>>,
    pub fields: Vec<JointField>,
}

pub struct JointField {
    /// With its newest name, and the type that has the parts of both.
    pub field: Field,
    pub positions: Both<Option<usize>>,
}

/// All messages, and the place among them of each version's.
pub fn join<'a>(
    faces: Both<&'a Face>,
    layouts: &mut Layouts,
) -> (Vec<Joint<'a>>, Both<Vec<MessageId>>) {
    let (mut all, mut numbers) = (Vec::new(), HashMap::new());
    let places = Both::from_fn(|version| {
        let monitor = &faces[version].monitor;
        let each = monitor
            .messages
            .iter()
            .zip(Carriers::of_each(faces[version]));
        let each = each.map(|(message, carriers)| {
            let (from, to) = (
                monitor.role_name(message.from),
                monitor.role_name(message.to),
            );
            let label = message.label.as_str();
            let number = *numbers.entry((from, to, label)).or_insert(all.len());
            if number == all.len() {
                all.push(Joint {
                    from,
                    to,
                    label,
                    is_sent: message.from == monitor.role,
                    own: Both::default(),
                    carriers: Both::default(),
                    fields: Vec::new(),
                });
            }
            all[number].own[version] = Some(message);
            all[number].carriers[version] = carriers;
            MessageId(number as u32)
        });
        each.collect()
    });
    all.iter_mut().for_each(|it| it.pair_fields(layouts));
    all.iter_mut().for_each(|it| it.add_lone_fields(layouts));
    (all, places)
}

impl<'a> Joint<'a> {
    pub fn peer(&self) -> &'a str {
        if self.is_sent { self.to } else { self.from }
    }

    /// The version that its sender follows, if the role follows `player` and its peers do not.
    pub fn giver(&self, player: Version) -> Version {
        if self.is_sent { player } else { player.other() }
    }

    pub fn declared(&self, version: Version) -> &'a [Field] {
        self.own[version].map_or(&[], |message| &message.fields)
    }

    pub fn place_of(&self, version: Version, position: usize) -> Option<usize> {
        (self.fields.iter()).position(|it| it.positions[version] == Some(position))
    }

    /// On a wire a field is known by where it is read from, and otherwise by its name.
    fn pair_fields(&mut self, layouts: &mut Layouts) {
        let (old, new) = (self.declared(Version::Old), self.declared(Version::New));
        for (index, field) in new.iter().enumerate() {
            let is_renamed = |other: &usize| {
                let positions = Both::with(Version::Old, *other, index);
                new.iter().all(|it| it.name != old[*other].name)
                    && self.place_of(Version::Old, *other).is_none()
                    && super::wires::is_one_place(&self.carriers, positions)
            };
            let namesake = old.iter().position(|it| it.name == field.name);
            let partner = namesake.or_else(|| (0..old.len()).find(is_renamed));
            if let Some(ty) = partner.and_then(|other| layouts.merge(&old[other].ty, &field.ty)) {
                self.add(field, ty, Both::with(Version::Old, partner, Some(index)));
            }
        }
    }

    fn add_lone_fields(&mut self, layouts: &Layouts) {
        for version in Version::BOTH {
            for (index, field) in self.declared(version).iter().enumerate() {
                if self.place_of(version, index).is_none() {
                    let ty = layouts.widen(version, &field.ty);
                    self.add(field, ty, Both::with(version, Some(index), None));
                }
            }
        }
    }

    fn add(&mut self, field: &Field, ty: Type, positions: Both<Option<usize>>) {
        let field = Field {
            ty,
            ..field.clone()
        };
        self.fields.push(JointField { field, positions });
    }

    /// The name of a field, or of a part of one, that only `version` has.
    fn only_in(&self, version: Version) -> Option<String> {
        self.fields.iter().find_map(|joint| {
            let own = &self.declared(version)[joint.positions[version]?];
            let part = match joint.positions[version.other()] {
                Some(other) => missing_part(&own.ty, &self.declared(version.other())[other].ty)?,
                None => String::new(),
            };
            Some(format!("{}{part}", own.name))
        })
    }

    /// Why the other version may misread this message as `giver` sends it, wherever it stands.
    pub fn misfit(&self, giver: Version) -> Option<(Kind, String)> {
        let payload = self.payload_misfit(giver).map(|why| (Kind::Payload, why));
        payload.or_else(|| Some((Kind::Wire, super::wires::misfit(self, giver)?)))
    }

    /// NEW knows that a field which it adds may be absent. OLD counts on all of its own.
    fn payload_misfit(&self, giver: Version) -> Option<String> {
        let label = self.label;
        for (index, old) in self.declared(Version::Old).iter().enumerate() {
            let new = self
                .declared(Version::New)
                .iter()
                .find(|it| it.name == old.name);
            let joint = &self.fields[self.place_of(Version::Old, index)?];
            if let (Some(new), None) = (new, joint.positions.new) {
                let (name, was, is) = (&old.name, old.ty.to_string(), new.ty.to_string());
                return Some(match was == is {
                    true => format!("a part of `{name}` of `{label}` has another type in NEW"),
                    false => format!("`{name}` of `{label}` is `{was}` in OLD and `{is}` in NEW"),
                });
            }
        }
        let lost = self.only_in(Version::Old)?;
        match (self.only_in(Version::New), giver) {
            (Some(gained), _) => Some(format!(
                "`{label}` has `{lost}` in OLD and `{gained}` in NEW, so neither finds the other's"
            )),
            (None, Version::New) => Some(format!(
                "{} reads `{lost}` of `{label}` by OLD, and NEW does not send it",
                self.to
            )),
            (None, Version::Old) => None,
        }
    }
}
