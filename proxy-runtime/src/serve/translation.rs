//! Puts a translator between a proxy's listeners and its upstreams.

use std::sync::Arc;

use sessc_ir::Ir;
use sessc_ir::monitor::RoleId;
use tokio::sync::mpsc::UnboundedSender;

use crate::codecs::Codecs;
use crate::sessions::{Engine, Sighting};
use crate::translation::{Face, Outlet, Translator};
use crate::transports::{Job, WireOutlet};

/// The wires of a proxy's two faces.
pub(super) struct Faces {
    network: Arc<Ir>,
    component: Option<Ir>,
    max_body: usize,
}

impl Faces {
    pub fn of(ir: &Arc<Ir>, max_body: usize) -> Faces {
        Faces {
            network: Arc::clone(ir),
            component: ir.component_side(),
            max_body,
        }
    }

    /// Otherwise the declared wires are relayed as they are.
    pub fn translates(&self) -> bool {
        self.component.is_some()
    }

    /// Where calls to `callee` come in. Its upstream is on the other face.
    pub fn listening(&self, callee: RoleId) -> Face {
        match callee == self.network.monitor.role {
            true => Face::Network,
            false => Face::Component,
        }
    }

    pub fn codecs(&self, face: Face, callee: RoleId) -> Codecs {
        Codecs::new(self.ir(face), callee, self.max_body)
    }

    /// `callees` are those of the routes, in their order. `outlets` are the session wire's.
    pub fn translator(
        &self,
        engine: Engine,
        callees: &[RoleId],
        workers: &[UnboundedSender<Job>],
        mut outlets: Vec<(Face, RoleId, Arc<dyn Outlet>)>,
    ) -> Translator {
        for (route, &callee) in callees.iter().enumerate() {
            let face = self.listening(callee).other();
            if self.translates() && !self.codecs(face, callee).is_empty() {
                outlets.push((
                    face,
                    callee,
                    Arc::new(WireOutlet::new(route, workers.to_vec())),
                ));
            }
        }
        let mut wires = Vec::new();
        for face in [Face::Network, Face::Component] {
            let callees = self.ir(face).callees().into_iter();
            wires.extend(callees.map(|callee| (face, self.codecs(face, callee))));
        }
        let fits = move |face: Face, sighting: &Sighting| {
            let carrier = (wires.iter())
                .find(|(own, codecs)| *own == face && codecs.carries(sighting.message));
            carrier.map_or(Ok(()), |(_, codecs)| codecs.fits(sighting))
        };
        Translator::new(Arc::clone(&self.network), engine, outlets, Box::new(fits))
    }

    fn ir(&self, face: Face) -> &Ir {
        match face {
            Face::Network => &self.network,
            Face::Component => self.component.as_ref().unwrap_or(&self.network),
        }
    }
}
