//! How the blocks of `many`, `par` and `anytime` hang together, and what each of them writes.

use std::collections::BTreeSet;

use sessc_ir::monitor::SlotId;

use crate::graph::{Graph, NodeId, RegionId};
use crate::plugins::responses::changes::Changes;
use crate::syntax::tree::RegionKind;

pub struct Regions {
    /// By region: the nodes that fork or start it. `anytime` counts as started at the beginning.
    pub origins: Vec<Vec<NodeId>>,
    /// By region: the slots that it and those inside it write.
    pub writes: Vec<BTreeSet<SlotId>>,
    /// By region: whether it writes a slot that another region writes too, and a run has its own
    /// copy of.
    pub shadows: Vec<bool>,
    /// The variables that a run can change at any moment.
    of_runs: Vec<SlotId>,
    /// The variables that any message changes.
    of_all: Vec<SlotId>,
}

impl Regions {
    pub fn new(graph: &Graph, changes: &Changes) -> Regions {
        let mut origins = vec![Vec::new(); graph.regions.len()];
        for node in graph.node_ids() {
            for inner in graph[node].forks.iter().chain(&graph[node].starts) {
                origins[inner.index()].push(node);
            }
        }
        for region in anytime(graph) {
            origins[region.index()].push(graph[Graph::BODY].entry);
        }
        let of_edges = graph.edges.iter().map(|edge| graph[edge.source].region);
        let all = (of_edges.zip(&changes.edges)).chain(graph.region_ids().zip(&changes.openings));
        let mut writes = vec![BTreeSet::new(); graph.regions.len()];
        let mut writers = vec![BTreeSet::new(); changes.slots.len()];
        for (region, slot) in
            all.flat_map(|(region, it)| it.sets.keys().map(move |slot| (region, *slot)))
        {
            writers[slot.index()].insert(region);
            for outer in graph.enclosing(region) {
                writes[outer.index()].insert(slot);
            }
        }
        let is_shared = |slot: &SlotId| changes.slots[slot.index()].shared;
        let shadows = graph.region_ids().map(|region| {
            let is_outside = |other: &RegionId| graph.enclosing(*other).all(|it| it != region);
            let mut own = writes[region.index()]
                .iter()
                .filter(|slot| !is_shared(slot));
            own.any(|slot| writers[slot.index()].iter().any(is_outside))
        });
        let runs = graph.region_ids().filter(|region| is_run(graph, *region));
        let of_runs = BTreeSet::from_iter(runs.flat_map(|run| writes[run.index()].iter().copied()));
        Regions {
            origins,
            shadows: shadows.collect(),
            of_runs: of_runs.into_iter().filter(is_shared).collect(),
            of_all: writes[0].iter().copied().filter(is_shared).collect(),
            writes,
        }
    }

    /// The variables that can change between two steps of `region`.
    pub fn volatile(&self, region: RegionId) -> &[SlotId] {
        match region {
            Graph::BODY => &self.of_runs,
            _ => &self.of_all,
        }
    }
}

pub fn is_run(graph: &Graph, region: RegionId) -> bool {
    matches!(
        graph[region].kind,
        Some(RegionKind::Runs | RegionKind::Anytime)
    )
}

pub fn anytime(graph: &Graph) -> impl Iterator<Item = RegionId> {
    let all = graph.region_ids();
    all.filter(|region| graph[*region].kind == Some(RegionKind::Anytime))
}
