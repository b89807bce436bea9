//! The messages of each face, by the names that the wire has for them.

use std::collections::HashMap;
use std::sync::Arc;

use sessc_ir::Ir;
use sessc_ir::monitor::{Message, MessageId, Monitor, RoleId};
use sessc_ir::types::Field;

use crate::sessions::Engine;
use crate::translation::Face;

/// One edition of the protocol, as the wire speaks it. The roles are the same in all.
pub(super) struct Vocabulary {
    pub engine: Engine,
    pub network: Names,
    /// None where the program speaks the role's own messages.
    pub component: Option<Names>,
    pub has_plan: bool,
}

impl Vocabulary {
    pub fn new(engine: Engine) -> Arc<Vocabulary> {
        let ir = &engine.edition().ir;
        Arc::new(Vocabulary {
            network: Names::new(ir),
            component: ir.component_side().as_ref().map(Names::new),
            has_plan: (ir.component.as_ref()).is_some_and(|it| it.mediator.plan.is_some()),
            engine,
        })
    }

    pub fn names(&self, face: Face) -> &Names {
        match (face, &self.component) {
            (Face::Component, Some(component)) => component,
            _ => &self.network,
        }
    }
}

pub(super) struct Names {
    pub monitor: Monitor,
    /// Those that this face reaches over the session wire.
    pub peers: Vec<RoleId>,
    ids: HashMap<(RoleId, RoleId, String), MessageId>,
}

impl Names {
    pub fn new(side: &Ir) -> Names {
        let messages = &side.monitor.messages;
        let keys = messages.iter().map(|it| (it.from, it.to, it.label.clone()));
        Names {
            monitor: side.monitor.clone(),
            peers: side.unlinked_peers(),
            ids: keys.zip((0..).map(MessageId)).collect(),
        }
    }

    pub fn id(&self, (from, to): (RoleId, RoleId), label: &str) -> Option<MessageId> {
        self.ids.get(&(from, to, label.into())).copied()
    }

    pub fn fields(&self, id: MessageId) -> &[Field] {
        self.monitor
            .message(id)
            .map_or(&[], |message| &message.fields)
    }

    /// The role at the far end of a message, if the session wire carries it.
    pub fn peer_of(&self, id: MessageId) -> Option<RoleId> {
        let Message { from, to, .. } = self.monitor.message(id)?;
        (self.peers.iter().copied()).find(|peer| peer == from || peer == to)
    }
}

pub(super) fn find_message(monitor: &Monitor, is: impl Fn(&Message) -> bool) -> Option<MessageId> {
    let position = monitor.messages.iter().position(is);
    position.map(|index| MessageId(index as u32))
}
