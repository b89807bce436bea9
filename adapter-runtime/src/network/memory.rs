//! Endpoints in one process, joined by queues.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::mpsc;

use crate::endpoint::{Link, Node};
use crate::{Endpoint, Error, Role};

/// Joins the endpoints that are opened on it, with no sockets. It is meant for tests.
///
/// Endpoints read Tokio's clock. Under `#[tokio::test(start_paused = true)]` it moves only by
/// `tokio::time::advance`, or to the next timer when every task waits.
#[derive(Clone, Default)]
pub struct MemoryNetwork(Arc<Mutex<Vec<Arc<Node>>>>);

impl MemoryNetwork {
    pub fn new() -> MemoryNetwork {
        MemoryNetwork::default()
    }

    pub(super) fn open(&self, role: Role) -> Result<Endpoint, Error> {
        let node = Node::new(role, BTreeMap::new(), false)?;
        let mut nodes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        nodes.retain(|other| !*other.closed.borrow());
        for other in nodes.iter() {
            let is_peer = node.peers.iter().any(|peer| peer == other.role.name());
            if is_peer && other.role.ir.protocol == node.role.ir.protocol {
                join(&node, other);
            }
        }
        nodes.push(node.clone());
        Ok(Endpoint {
            node,
            address: None,
            broker: None,
            streams: None,
        })
    }
}

fn join(one: &Arc<Node>, other: &Arc<Node>) {
    let link_to = |far: &Node| {
        let (frames, queue) = mpsc::unbounded_channel();
        let link = Link {
            peer: far.role.name().into(),
            endpoint: far.endpoint.clone(),
            address: None,
            frames,
            ended: Default::default(),
        };
        (Arc::new(link), queue)
    };
    let ((to_other, for_other), (to_one, for_one)) = (link_to(other), link_to(one));
    for (node, link, mut queue) in [(one, to_other, for_one), (other, to_one, for_other)] {
        node.attach(&link);
        let reader = node.clone();
        node.spawn(async move {
            while let Some(frame) = queue.recv().await
                && reader.take_frame(&link, frame).is_ok()
            {}
        });
    }
}
