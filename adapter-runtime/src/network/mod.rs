//! What carries an endpoint's frames.

mod memory;
mod streams;
mod wire;

pub use memory::MemoryNetwork;
pub(crate) use streams::Streams;
pub use wire::SessionWire;

use crate::{Endpoint, Error, Role};

/// Made from a [`SessionWire`], or from a reference to a [`MemoryNetwork`].
pub enum Network {
    Wire(SessionWire),
    Memory(MemoryNetwork),
}

impl Network {
    pub(crate) async fn open(self, role: Role) -> Result<Endpoint, Error> {
        match self {
            Network::Wire(wire) => wire.open(role).await,
            Network::Memory(memory) => memory.open(role),
        }
    }
}

impl From<SessionWire> for Network {
    fn from(wire: SessionWire) -> Network {
        Network::Wire(wire)
    }
}

impl From<&MemoryNetwork> for Network {
    fn from(memory: &MemoryNetwork) -> Network {
        Network::Memory(memory.clone())
    }
}
