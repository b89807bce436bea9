//! The wires of a proxy's two faces.

use std::sync::Arc;

use sessc_ir::Ir;
use sessc_ir::monitor::RoleId;

use crate::codecs::Codecs;
use crate::translation::Face;

pub(crate) struct Faces {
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

    pub fn ir(&self, face: Face) -> &Ir {
        match face {
            Face::Network => &self.network,
            Face::Component => self.component.as_ref().unwrap_or(&self.network),
        }
    }
}
