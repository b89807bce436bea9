//! When another property says that a hand-written role will not wait for ever.
//!
//! Once the role has sent that property's trigger, a response is due until it receives one.

use std::collections::BTreeSet;

use sessc_ir::expr::Expr;
use sessc_ir::types::Field;

use super::Reliance;
use crate::plugins::responses::catalogue::{Catalogue, MessageId, Side};
use crate::plugins::responses::promise::Promise;

/// Positions among the protocol's properties.
pub type Due = BTreeSet<usize>;

pub struct Waits<'a> {
    pub catalogue: &'a Catalogue,
    pub role: &'a str,
    pub lemmas: Vec<(usize, &'a Promise)>,
    /// Some branches open alike, so the role may be waiting at several nodes at once.
    pub has_twins: bool,
    /// A property does not count responses, so two runs cannot each rely on it for one.
    pub has_blocks: bool,
}

/// Whether a role that waits for `awaited` takes whatever `peer` has sent, in a safe system.
pub fn hears(catalogue: &Catalogue, role: &str, awaited: &[MessageId], peer: &str) -> bool {
    let is_sole = awaited.iter().all(|id| catalogue[*id].from == peer);
    !awaited.is_empty() && (is_sole || awaits_all(catalogue, role, awaited, peer))
}

fn awaits_all(catalogue: &Catalogue, role: &str, awaited: &[MessageId], peer: &str) -> bool {
    let mut all = catalogue.all();
    all.all(|(id, message)| message.from != peer || message.to != role || awaited.contains(&id))
}

impl Waits<'_> {
    pub fn after(&self, due: &Due, message: MessageId) -> Due {
        let is_own = self.catalogue[message].from == self.role && !self.has_blocks;
        let still = self.lemmas.iter().filter(|(index, lemma)| {
            let trigger = &lemma.trigger;
            let asks =
                is_own && trigger.condition.is_none() && trigger.messages.contains_key(&message);
            asks || due.contains(index) && lemma.responses_of(message).next().is_none()
        });
        still.map(|(index, _)| *index).collect()
    }

    /// What the properties say of a message that the role takes with these fields. A counterexample
    /// must keep to that.
    pub fn relations(&self, id: MessageId, fields: &[Field]) -> Vec<Expr> {
        let message = &self.catalogue[id];
        let as_sent = Vec::from_iter(fields.iter().map(|field| Field {
            name: message.sent_as(&field.name).unwrap_or_default().to_owned(),
            ..field.clone()
        }));
        let responses = self
            .lemmas
            .iter()
            .flat_map(|(_, lemma)| lemma.responses_of(id));
        let relations = responses.filter_map(|response| {
            let is_renamed = message.to == self.role && response.messages[&id] == Side::Sent;
            let fields = if is_renamed { &as_sent } else { fields };
            Some(
                response
                    .condition
                    .as_ref()?
                    .bind(|read| read.field_in(if read.is_old { &[] } else { fields })),
            )
        });
        relations.collect()
    }

    /// Whether one of `awaited` is sure to come. If so, `reliance` is told why.
    pub fn end(&self, due: &Due, awaited: &[MessageId], reliance: &mut Reliance) -> bool {
        let catalogue = self.catalogue;
        let responses = |lemma: &Promise| {
            Vec::from_iter(
                lemma
                    .responses
                    .iter()
                    .flat_map(|events| events.messages.keys().copied()),
            )
        };
        let is_taken = |id: &MessageId| {
            let peer = &catalogue[*id].from;
            let heard = if self.has_twins { awaits_all } else { hears };
            awaited.contains(id)
                && (catalogue.is_open(peer) || heard(catalogue, self.role, awaited, peer))
        };
        let mut usable = self.lemmas.iter().filter(|(index, _)| due.contains(index));
        let Some((index, lemma)) = usable.find(|(_, lemma)| responses(lemma).iter().all(is_taken))
        else {
            return false;
        };
        reliance.lemmas.insert(*index);
        reliance.needs_safety |= responses(lemma)
            .iter()
            .any(|id| !catalogue.is_open(&catalogue[*id].from));
        let sent = (lemma.trigger.messages.iter())
            .filter(|(id, side)| **side == Side::Received && catalogue[**id].from == self.role);
        reliance.deliveries.extend(sent.map(|(id, _)| *id));
        true
    }
}
