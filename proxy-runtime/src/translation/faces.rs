//! The messages of the two faces, and how one becomes another.

use std::collections::HashSet;
use std::sync::Arc;

use sessc_ir::Ir;
use sessc_ir::expr::EvalError;
use sessc_ir::mediator::{Action, Input, Mediator, MediatorState, Rejection};
use sessc_ir::monitor::{Carriage, Message, MessageId, Monitor, RoleId};
use sessc_ir::session::Violation;
use sessc_ir::value::Value;

use super::{Face, Fits, Response};
use crate::sessions::{Fault, Sighting};

pub(super) struct Faces {
    network: Arc<Ir>,
    /// None where the program speaks the role's own messages.
    component: Option<Ir>,
    /// The network's messages that start a run.
    run_starters: HashSet<MessageId>,
    /// The peers that each face reaches over the session wire.
    unlinked: Vec<(Face, RoleId)>,
    fits: Fits,
}

/// A message made for the other face.
pub(super) struct Relayed {
    pub sighting: Sighting,
    /// Once it is acknowledged, so is the call that brought it.
    pub acknowledges: bool,
}

impl Faces {
    pub fn new(network: Arc<Ir>, fits: Fits) -> Faces {
        let monitor = &network.monitor;
        let starts = monitor.states.iter().flat_map(|state| &state.starts);
        let firsts = (starts.chain(&monitor.anytime)).filter_map(|id| monitor.state(*id));
        let edges = firsts.flat_map(|state| &state.edges);
        let component = network.component_side();
        let own = component.as_ref().unwrap_or(&network);
        let unlinked = [(Face::Network, &*network), (Face::Component, own)].into_iter();
        let unlinked = unlinked.flat_map(|(face, side)| {
            (side.unlinked_peers().into_iter()).map(move |peer| (face, peer))
        });
        Faces {
            unlinked: unlinked.collect(),
            run_starters: edges.map(|edge| edge.message).collect(),
            component,
            fits,
            network,
        }
    }

    pub fn names(&self, face: Face) -> &Monitor {
        match (face, &self.component) {
            (Face::Component, Some(component)) => &component.monitor,
            _ => &self.network.monitor,
        }
    }

    pub fn message(&self, face: Face, id: MessageId) -> Option<&Message> {
        self.names(face).message(id)
    }

    /// Sender and receiver.
    pub fn ends(&self, face: Face, id: MessageId) -> (RoleId, RoleId) {
        (self.message(face, id)).map_or_else(Default::default, |m| (m.from, m.to))
    }

    /// An envelope gets its receipt once it has gone on, whatever answers it later.
    pub fn is_envelope(&self, face: Face, id: MessageId) -> bool {
        let (from, to) = self.ends(face, id);
        self.unlinked.contains(&(face, from)) || self.unlinked.contains(&(face, to))
    }

    /// The requests that this message is the reply to.
    pub fn answered_by(&self, face: Face, id: MessageId) -> &[MessageId] {
        match self.message(face, id).map(|message| &message.carriage) {
            Some(Carriage::Reply { to }) => to,
            _ => &[],
        }
    }

    pub fn has_labelled_reply(&self, face: Face, request: MessageId) -> bool {
        let mut all = (0..self.names(face).messages.len() as u32).map(MessageId);
        all.any(|reply| self.answered_by(face, reply).contains(&request))
    }

    pub fn can_be_retried(&self, face: Face, sighting: &Sighting) -> bool {
        let carriage = self.message(face, sighting.message).map(|m| &m.carriage);
        sighting.retry_key.is_some()
            || matches!(
                carriage,
                Some(Carriage::Request {
                    idempotent: true,
                    ..
                })
            )
    }

    pub fn starts_run(&self, face: Face, id: MessageId) -> bool {
        let on_network = match face {
            Face::Network => Some(id),
            Face::Component => self.counterpart(face, id),
        };
        on_network.is_some_and(|id| self.run_starters.contains(&id))
    }

    pub fn mediator(&self) -> Option<&Mediator> {
        Some(&self.network.component.as_ref()?.mediator)
    }

    pub fn has_plan(&self) -> bool {
        self.mediator().is_some_and(|it| it.plan.is_some())
    }

    /// The other face's message that this one becomes.
    pub fn counterpart(&self, from: Face, id: MessageId) -> Option<MessageId> {
        match self.mediator() {
            Some(mediator) => mediator.relay(from, id).map(|relay| relay.message),
            None => Some(id),
        }
    }

    pub fn acknowledgement(&self, face: Face, request: MessageId) -> Response {
        let declared = self.mediator().and_then(|it| it.response(face, request));
        declared
            .cloned()
            .map_or(Response::Acknowledged, Response::Answer)
    }

    /// Makes the other face's message, where there is no plan. None if it is dropped.
    pub fn relay(&self, from: Face, sighting: Sighting) -> Result<Option<Relayed>, Box<Violation>> {
        let Some(mediator) = self.mediator() else {
            return Ok(Some(Relayed {
                sighting,
                acknowledges: true,
            }));
        };
        // Under `observe` the monitor lets this pass, yet there is nothing to translate.
        if let Some(violation) = self.fault_on(from, &sighting, false) {
            return Err(violation);
        }
        let id = sighting.message;
        let mut state = MediatorState::default();
        let input = Input {
            from,
            message: id,
            payload: sighting.payload,
        };
        let action = state
            .accept(mediator, input)
            .and_then(|()| state.step(mediator));
        let action = action.map_err(|rejection| self.violation(from, id, rejection))?;
        let Some(Action::Send {
            message,
            payload,
            settles,
            ..
        }) = action
        else {
            return Ok(None);
        };
        let sighting = Sighting {
            message,
            payload,
            ..sighting
        };
        let unfit =
            |cause: String| Violation::bad_payload(self.names(from), id, Vec::new(), &cause);
        self.fits(from.other(), &sighting).map_err(unfit)?;
        Ok(Some(Relayed {
            sighting,
            acknowledges: settles || matches!(state.step(mediator), Ok(Some(_))),
        }))
    }

    pub fn fits(&self, face: Face, sighting: &Sighting) -> Result<(), String> {
        (self.fits)(face, sighting)
    }

    /// Finds a misfit in a message that a plan will hold, while its sender can still be told.
    pub fn foresee_misfit(&self, from: Face, sighting: &Sighting) -> Option<Box<Violation>> {
        let relay = self.mediator()?.relay(from, sighting.message)?;
        let payload = relay.payload_from(&sighting.payload).ok()?;
        if payload.contains(&Value::Unknown) {
            return None;
        }
        let made = Sighting {
            message: relay.message,
            payload,
            ..sighting.clone()
        };
        let cause = self.fits(from.other(), &made).err()?;
        Some(Violation::bad_payload(
            self.names(from),
            sighting.message,
            Vec::new(),
            &cause,
        ))
    }

    /// What is wrong with a message of the component, as its codec read it.
    pub fn fault(&self, sighting: &Sighting, needs_key: bool) -> Option<Box<Violation>> {
        self.component.as_ref()?;
        self.fault_on(Face::Component, sighting, needs_key)
    }

    pub fn fault_on(
        &self,
        face: Face,
        sighting: &Sighting,
        needs_key: bool,
    ) -> Option<Box<Violation>> {
        let cause = match &sighting.fault {
            Some(Fault::Invalid(cause) | Fault::Unreadable(cause)) => cause,
            None if needs_key && sighting.session.is_none() => "it has no session key",
            None => return None,
        };
        Some(Violation::bad_payload(
            self.names(face),
            sighting.message,
            Vec::new(),
            cause,
        ))
    }

    pub fn violation(&self, face: Face, id: MessageId, rejection: Rejection) -> Box<Violation> {
        let names = self.names(face);
        match rejection {
            Rejection::Order { expected } => Violation::out_of_order(names, id, expected),
            Rejection::Full => Violation::out_of_order(names, id, Vec::new()),
            Rejection::Unfit { field, cause } => {
                let cause = match cause {
                    EvalError::Failed(cause) => cause,
                    _ => "it cannot be computed",
                };
                let cause = format!("a value does not fit `{field}`: {cause}");
                Violation::bad_payload(names, id, Vec::new(), &cause)
            }
        }
    }
}
