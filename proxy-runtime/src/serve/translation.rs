//! Puts a translator between a proxy's listeners and its upstreams.

use std::sync::Arc;

use sessc_ir::monitor::RoleId;
use tokio::sync::mpsc::UnboundedSender;

use crate::sessions::{Engine, Sighting};
use crate::translation::{Face, Outlet, Translator};
use crate::transports::{Faces, Job, WireOutlet};

pub(super) type Outlets = Vec<(Face, RoleId, Arc<dyn Outlet>)>;

/// What the translators of all editions are joined to.
pub(super) struct Wiring {
    /// Those of the routes, in their order.
    pub callees: Vec<String>,
    pub workers: Vec<UnboundedSender<Job>>,
    pub max_body: usize,
}

impl Wiring {
    /// `outlets` are the session wire's.
    pub fn translator(&self, engine: Engine, mut outlets: Outlets) -> Translator {
        let ir = Arc::clone(&engine.edition().ir);
        let faces = Faces::of(&ir, self.max_body);
        for (route, callee) in self.callees.iter().enumerate() {
            let Some(callee) = ir.monitor.role_named(callee) else {
                continue;
            };
            let face = faces.listening(callee).other();
            let outgoing = faces.codecs(face, callee);
            if faces.translates() && !outgoing.is_empty() {
                let outlet = WireOutlet::new(route, outgoing, self.workers.clone());
                outlets.push((face, callee, Arc::new(outlet)));
            }
        }
        let mut wires = Vec::new();
        for face in [Face::Network, Face::Component] {
            let callees = faces.ir(face).callees().into_iter();
            wires.extend(callees.map(|callee| (face, faces.codecs(face, callee))));
        }
        let fits = move |face: Face, sighting: &Sighting| {
            let carrier = (wires.iter())
                .find(|(own, codecs)| *own == face && codecs.carries(sighting.message));
            carrier.map_or(Ok(()), |(_, codecs)| codecs.fits(sighting))
        };
        Translator::new(ir, engine, outlets, Box::new(fits))
    }
}
