//! One call, as each edition that binds it reads it.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use crate::codecs::Codecs;
use crate::sessions::{EditionId, Sighting};
use crate::transports::Route;
use crate::transports::editions::Editions;

type Reading<B> = (Rc<Route>, B);

/// A message, and the route of the edition that numbers it.
pub(super) type Sighted = (Rc<Route>, Sighting);

/// It stands for the reading that the call's latest message went by.
pub(super) struct Readings<B> {
    pub editions: Rc<Editions>,
    chosen: Reading<B>,
    others: Vec<Reading<B>>,
}

impl<B> Readings<B> {
    /// None if no edition binds the call.
    pub fn of(editions: &Rc<Editions>, bind: impl Fn(&Codecs) -> Option<B>) -> Option<Self> {
        let mut all = (editions.all()).filter_map(|it| Some((bind(&it.codecs)?, Rc::clone(it))));
        let (binding, route) = all.next()?;
        Some(Readings {
            editions: Rc::clone(editions),
            chosen: (route, binding),
            others: all.map(|(binding, route)| (route, binding)).collect(),
        })
    }

    pub fn route(&self) -> &Rc<Route> {
        &self.chosen.0
    }

    pub fn any(&self, holds: impl Fn(&B) -> bool) -> bool {
        holds(self) || self.others.iter().any(|(_, binding)| holds(binding))
    }

    /// For a stream that outlasts an upgrade, and may then carry newer sessions too.
    pub fn catch_up(&mut self, editions: Rc<Editions>, bind: impl Fn(&Codecs) -> Option<B>) {
        if Rc::ptr_eq(&self.editions, &editions) {
            return;
        }
        (self.others).retain(|(own, _)| editions.all().any(|it| it.edition() == own.edition()));
        for route in editions.all() {
            let is_its = |(own, _): &Reading<B>| own.edition() == route.edition();
            if !is_its(&self.chosen) && !self.others.iter().any(is_its) {
                (self.others).extend(bind(&route.codecs).map(|it| (Rc::clone(route), it)));
            }
        }
        self.editions = editions;
    }

    /// Reads a message under the edition of its session. None if it has no label there.
    pub async fn sight(
        this: &RefCell<Self>,
        mut read: impl FnMut(&mut B) -> Option<Sighting>,
    ) -> Option<Sighted> {
        let (seen, current, latest) = {
            let readings = &mut *this.borrow_mut();
            let (current, latest) = (
                readings.editions.current.edition(),
                readings.chosen.0.edition(),
            );
            let mut sight = |(route, binding): &mut Reading<B>| {
                read(binding).map(|sighting| (Rc::clone(route), sighting))
            };
            if readings.others.is_empty() && latest == current {
                return sight(&mut readings.chosen);
            }
            let all = readings.others.iter_mut().chain([&mut readings.chosen]);
            (all.filter_map(sight).collect(), current, latest)
        };
        let sighted = Box::pin(choose(seen, current, latest)).await?;
        let Readings { chosen, others, .. } = &mut *this.borrow_mut();
        if let Some(other) = (others.iter_mut()).find(|(it, _)| Rc::ptr_eq(it, &sighted.0)) {
            std::mem::swap(chosen, other);
        }
        Some(sighted)
    }
}

async fn choose(mut seen: Vec<Sighted>, current: EditionId, latest: EditionId) -> Option<Sighted> {
    for (index, (route, sighting)) in seen.iter().enumerate() {
        if route.edition() != current && route.owns(sighting).await {
            return Some(seen.swap_remove(index));
        }
    }
    let mut take = |edition| {
        let index = seen.iter().position(|(it, _)| it.edition() == edition)?;
        Some(seen.swap_remove(index))
    };
    let fresh = take(current)?;
    // An edition that joined a stream late has missed the message that gave the key.
    match fresh.1.session {
        Some(_) => Some(fresh),
        None => take(latest).or(Some(fresh)),
    }
}

impl<B> Deref for Readings<B> {
    type Target = B;

    fn deref(&self) -> &B {
        &self.chosen.1
    }
}

impl<B> DerefMut for Readings<B> {
    fn deref_mut(&mut self) -> &mut B {
        &mut self.chosen.1
    }
}
