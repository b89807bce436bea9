//! A route under each edition of the protocol, and the choice among them.
//!
//! An older edition may find the session key elsewhere, or bind a call that the current one does
//! not. So each reads the call for itself, and takes it if the key is that of one of its sessions.

use std::rc::Rc;

use sessc_ir::wire::Source;

use super::{Closing, Faces, Lane, Route, Translation};
use crate::codecs::Origin;
use crate::sessions::{EditionId, Engine, Sighting};

pub(super) struct Editions {
    revision: u64,
    pub current: Rc<Route>,
    pub older: Vec<Rc<Route>>,
    keys_by_stream: bool,
}

impl Editions {
    pub fn of(route: &Route) -> Editions {
        // Read first, so that a change in between is seen the next time.
        let revision = route.engine.revision();
        let engines = route.engine.editions().into_iter();
        let mut routes = engines.filter_map(|it| route.under(it)).map(Rc::new);
        let mut editions = Editions {
            revision,
            current: routes.next().unwrap_or_else(|| route.clone().into()),
            older: routes.collect(),
            keys_by_stream: false,
        };
        let keys_by_stream = editions.all().any(|it| it.codecs.keys_by(&Source::Stream));
        editions.keys_by_stream = keys_by_stream;
        editions
    }

    /// The current one comes first.
    pub fn all(&self) -> impl Iterator<Item = &Rc<Route>> {
        std::iter::once(&self.current).chain(&self.older)
    }

    /// The edition that is to read a request. `read` is not called if there is only one.
    pub async fn reader(&self, read: impl Fn(&Route) -> Option<Sighting>) -> Rc<Route> {
        for route in &self.older {
            if let Some(sighting) = read(route)
                && Box::pin(route.owns(&sighting)).await
            {
                return Rc::clone(route);
            }
        }
        Rc::clone(&self.current)
    }

    pub fn closes_with_stream(&self, origin: Origin) -> Option<Closing> {
        self.keys_by_stream.then(|| Closing {
            engine: self.current.engine.clone(),
            session: origin.stream_name().into(),
        })
    }
}

impl Lane {
    pub(super) fn editions(&self) -> Rc<Editions> {
        let mut known = self.editions.borrow_mut();
        if known.revision != self.route.engine.revision() {
            *known = Editions::of(&self.route).into();
        }
        Rc::clone(&known)
    }
}

impl Route {
    pub(super) fn edition(&self) -> EditionId {
        self.engine.edition().id
    }

    pub(super) async fn owns(&self, sighting: &Sighting) -> bool {
        match &sighting.session {
            Some(session) => self.engine.owns(session, sighting.message).await,
            None => false,
        }
    }

    /// None if that edition has no such callee.
    fn under(&self, engine: Engine) -> Option<Route> {
        let ir = &engine.edition().ir;
        let callee = ir.monitor.role_named(&self.callee)?;
        let faces = Faces::of(ir, self.limits.message_size);
        let face = faces.listening(callee);
        Some(Route {
            codecs: faces.codecs(face, callee),
            translation: self.translation.as_ref().map(|it| Translation {
                translator: it.translators.of(&engine),
                outgoing: faces.codecs(face.other(), callee),
                ..it.clone()
            }),
            engine,
            ..self.clone()
        })
    }
}
