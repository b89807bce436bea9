//! Stands in for `meeting.rs` in a proxy that is built without the session wire.

use std::sync::Arc;

use sessc_ir::Ir;
use sessc_ir::monitor::RoleId;

use super::translation::Outlets;
use super::{Described, StartError};
use crate::options::{MeetingPlan, Occupancy};
use crate::sessions::{Engine, Settings};
use crate::tls::Tls;
use crate::translation::Translators;
use crate::transports::{Budget, Counters, Finder};

pub(super) struct Prepared {
    pub described: Vec<Described>,
    meeting: Meeting,
}

pub(super) enum Meeting {}

impl Prepared {
    pub async fn new(
        _: &Ir,
        _: MeetingPlan,
        _: &Tls,
        _: Occupancy,
        _: Option<String>,
    ) -> Result<Prepared, StartError> {
        let subject = "a broker, or a peer with no `link`,";
        Err(StartError::missing_feature(subject, "session-wire"))
    }

    pub async fn open(
        self,
        _: &Ir,
        _: Engine,
        _: Arc<Budget>,
        _: &Settings,
    ) -> Result<Meeting, StartError> {
        Ok(self.meeting)
    }
}

impl Meeting {
    pub fn outlets(&self) -> fn(Engine) -> Outlets {
        match *self {}
    }

    pub fn counters(&self) -> Arc<Counters> {
        match *self {}
    }

    pub fn finder(&self, _: RoleId) -> Arc<dyn Finder> {
        match *self {}
    }

    pub fn start(&mut self, _: Arc<Translators>) {}

    pub async fn drain(&mut self) {}

    pub async fn stop(&self) {}
}
