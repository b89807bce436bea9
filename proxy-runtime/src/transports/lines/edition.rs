//! The edition of the protocol that a connection's commands are read under.

use std::rc::Rc;

use sessc_ir::wire::Source;

use super::reader::Line;
use crate::codecs::{LinesCodec, Origin};
use crate::transports::{Lane, Route};

pub(super) struct Edition<'a> {
    lane: &'a Lane,
    origin: Origin,
    pub route: Rc<Route>,
    pub codec: LinesCodec,
    /// The connection is a session, and that has begun.
    is_settled: bool,
    is_session: bool,
}

impl<'a> Edition<'a> {
    pub fn current(lane: &'a Lane, origin: Origin) -> Option<Edition<'a>> {
        let route = Rc::clone(&lane.editions().current);
        let codec = route.codecs.lines(origin)?;
        let is_session = route.codecs.keys_by(&Source::Connection);
        Some(Edition {
            lane,
            origin,
            route,
            is_settled: is_session && codec.greeting().is_some(),
            is_session,
            codec,
        })
    }

    /// Whether the next command is sure to be read as the last one was.
    pub fn will_stay(&self) -> bool {
        self.is_settled || (self.lane.editions().all()).all(|it| Rc::ptr_eq(it, &self.route))
    }

    /// Changes to the edition that is to read this command, with its body and its replies.
    pub async fn follow(&mut self, command: &Line) {
        if std::mem::replace(&mut self.is_settled, self.is_session) {
            return;
        }
        let codec = |route: &Route| route.codecs.lines(self.origin);
        let read = |route: &Route| codec(route)?.command(&command.bytes, command.cut).1;
        let route = self.lane.editions().reader(read).await;
        if !Rc::ptr_eq(&route, &self.route)
            && let Some(codec) = codec(&route)
        {
            (self.route, self.codec) = (route, codec);
        }
    }
}
