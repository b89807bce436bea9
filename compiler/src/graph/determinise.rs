//! Joins the branches that open with the same message, since nobody can tell them apart yet.

use std::collections::{BTreeMap, HashMap};

use super::*;
use crate::progress::{self, Progress};

impl Graph {
    /// A graph with the same runs in which the edges of each node differ, if this is not one.
    /// A joined edge is a copy of the first of those that it stands for.
    pub(crate) fn determinised(&self) -> Result<Option<Graph>, Diagnostic> {
        let mut seen_at = vec![None; self.letters.len()];
        let mut repeats =
            |edge: &Edge| seen_at[edge.letter.index()].replace(edge.source) == Some(edge.source);
        if !self.edges.iter().any(&mut repeats) {
            return Ok(None);
        }
        let mut joined = Graph {
            nodes: Vec::new(),
            edges: Vec::new(),
            ..self.clone()
        };
        let mut subsets: Vec<Vec<NodeId>> = Vec::new();
        let mut ids = HashMap::new();
        let mut intern = |subsets: &mut Vec<Vec<NodeId>>, members: Vec<NodeId>| {
            *ids.entry(members).or_insert_with_key(|members| {
                subsets.push(members.clone());
                NodeId(subsets.len() as u32 - 1)
            })
        };
        for region in &mut joined.regions {
            region.entry = intern(&mut subsets, vec![region.entry]);
        }
        let mut work = 0;
        while let Some(members) = subsets.get(joined.nodes.len()) {
            let source = NodeId(joined.nodes.len() as u32);
            joined.nodes.push(self.joined_node(members)?);
            let mut by_letter: BTreeMap<LetterId, Vec<&Edge>> = BTreeMap::new();
            for edge in members.iter().flat_map(|member| &self[*member].edges) {
                by_letter
                    .entry(self[*edge].letter)
                    .or_default()
                    .push(&self[*edge]);
                work += 1;
            }
            for edges in by_letter.into_values() {
                progress::report(Progress::Working);
                let mut targets: Vec<NodeId> = edges.iter().map(|edge| edge.target).collect();
                targets.sort_unstable();
                targets.dedup();
                let target = intern(&mut subsets, targets);
                joined.add_edge(Edge {
                    source,
                    target,
                    ..edges[0].clone()
                });
            }
            if work > 8 * MAX_SIZE || joined.edges.len() > MAX_SIZE {
                return Err(too_large(self, "once branches that open alike are joined"));
            }
        }
        Ok(Some(joined))
    }

    fn joined_node(&self, members: &[NodeId]) -> Result<Node, Diagnostic> {
        let first = &self[members[0]];
        let nodes = members.iter().map(|member| &self[*member]);
        if let Some(other) = nodes
            .clone()
            .find(|node| (&node.forks, &node.starts) != (&first.forks, &first.starts))
        {
            let mut regions = [first, other]
                .into_iter()
                .flat_map(|node| node.forks.iter().chain(&node.starts));
            let span = self[regions.next().copied().unwrap_or_default()].span;
            let message = "this block comes after messages that another branch has too";
            let error = Diagnostic::new(MISPLACED_REGION, span, message);
            return Err(error.help("let the branches differ in a message before the block"));
        }
        Ok(Node {
            edges: Vec::new(),
            is_final: nodes.clone().any(|node| node.is_final),
            choice: nodes.clone().find_map(|node| node.choice),
            ..first.clone()
        })
    }
}
