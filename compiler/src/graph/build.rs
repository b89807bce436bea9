//! Turns the flow chart into the graph, by leaving out the steps that send nothing.

use std::collections::HashMap;

use super::flow::{self, Flow, Point, PointId, Sending};
use super::*;
use crate::progress::{self, Progress};
use crate::resolve::{DefinitionId, Names};
use crate::syntax::toolkit::MAX_NESTING;

struct Closure<'f> {
    points: &'f [Point],
    entries: &'f [PointId],
    graph: Graph,
    /// For a jump, the first point after it that is no jump, once that is known.
    landings: Vec<Option<PointId>>,
    nodes: HashMap<PointId, NodeId>,
    node_points: Vec<PointId>,
    letters: HashMap<Letter, LetterId>,
    /// For each point, the last node whose expansion passed it.
    passed_by: Vec<Option<NodeId>>,
    work: usize,
}

pub(crate) fn build(names: &Names<'_>, root: DefinitionId) -> Result<Graph, Vec<Diagnostic>> {
    let flow = flow::build(names, root).map_err(|error| vec![error])?;
    let mut errors = unreachable(&flow);
    let Flow {
        graph,
        points,
        entries,
        ..
    } = flow;
    let mut closure = Closure {
        points: &points,
        entries: &entries,
        graph,
        landings: vec![None; points.len()],
        nodes: HashMap::new(),
        node_points: Vec::new(),
        letters: HashMap::new(),
        passed_by: vec![None; points.len()],
        work: 0,
    };
    errors.extend(closure.run().err().or_else(|| too_deep(&closure.graph)));
    if errors.is_empty() {
        Ok(closure.graph)
    } else {
        Err(errors)
    }
}

/// Calls can nest regions further than the parser lets one protocol, and passes recurse on them.
fn too_deep(graph: &Graph) -> Option<Diagnostic> {
    let is_too_deep =
        |region: &super::RegionId| graph.enclosing(*region).nth(MAX_NESTING + 1).is_some();
    let region = graph.region_ids().find(is_too_deep)?;
    let message = format!("overlapping blocks are nested more than {MAX_NESTING} deep");
    Some(Diagnostic::new(
        super::TOO_LARGE,
        graph[region].span,
        message,
    ))
}

fn unreachable(flow: &Flow) -> Vec<Diagnostic> {
    let mut reached = vec![false; flow.points.len()];
    let mut todo = vec![flow.entries[0]];
    while let Some(point) = todo.pop() {
        if std::mem::replace(&mut reached[point], true) {
            continue;
        }
        match &flow.points[point] {
            Point::End => {}
            Point::Jump(next, _) | Point::Mark(_, next) => todo.push(*next),
            Point::Message(sending) => todo.push(sending.next),
            Point::Choice { branches, .. } => todo.extend(branches),
            Point::Regions(regions, next) => {
                todo.extend(
                    regions
                        .iter()
                        .map(|region| flow.entries[region.index()])
                        .chain([*next]),
                );
            }
        }
    }
    let cut_off =
        (flow.successions.iter()).filter(|[first, second]| reached[first.0] && !reached[second.0]);
    let spans: std::collections::BTreeSet<_> =
        cut_off.map(|[first, second]| (first.1, second.1)).collect();
    let errors = spans.into_iter().map(|(first, second)| {
        let last = Span {
            start: first.end - 1,
            ..first
        };
        Diagnostic::new(UNREACHABLE, second, "no run reaches this statement").related(
            last,
            "every path loops or jumps back before it gets past here",
        )
    });
    errors.collect()
}

fn spinning(span: Span) -> Diagnostic {
    Diagnostic::new(
        EMPTY_LOOP,
        span,
        "this loop repeats for ever without a message",
    )
}

impl Closure<'_> {
    fn run(&mut self) -> Result<(), Diagnostic> {
        self.enter(Graph::BODY)?;
        let mut next = 0;
        while let Some(point) = self.node_points.get(next) {
            self.expand(NodeId(next as u32), *point)?;
            next += 1;
        }
        Ok(())
    }

    fn spend(&mut self, work: usize) -> Result<(), Diagnostic> {
        progress::report(Progress::Working);
        self.work += work;
        match self.work > 8 * MAX_SIZE || self.graph.edges.len() > MAX_SIZE {
            true => Err(too_large(
                &self.graph,
                "with its empty branches written out",
            )),
            false => Ok(()),
        }
    }

    fn enter(&mut self, region: RegionId) -> Result<(), Diagnostic> {
        let mut opening = Vec::new();
        let point = self.settle(self.entries[region.index()], &mut opening)?;
        let entry = self.node(point, region);
        let region = &mut self.graph.regions[region.index()];
        (region.entry, region.opening) = (entry, opening);
        Ok(())
    }

    fn node(&mut self, point: PointId, region: RegionId) -> NodeId {
        *self.nodes.entry(point).or_insert_with(|| {
            self.graph.nodes.push(Node {
                region,
                ..Node::default()
            });
            self.node_points.push(point);
            NodeId(self.graph.nodes.len() as u32 - 1)
        })
    }

    fn land(&mut self, mut point: PointId) -> Result<PointId, Diagnostic> {
        let mut jumps = Vec::new();
        while let Point::Jump(next, span) = self.points[point] {
            if jumps.len() > self.points.len() {
                return Err(spinning(span));
            }
            jumps.push(point);
            point = self.landings[point].unwrap_or(next);
        }
        jumps
            .into_iter()
            .for_each(|jump| self.landings[jump] = Some(point));
        Ok(point)
    }

    /// Follows jumps and marks as far as there is only one way on.
    fn settle(&mut self, point: PointId, marks: &mut Vec<MarkId>) -> Result<PointId, Diagnostic> {
        let mut point = self.land(point)?;
        let mut passed = 0;
        while let Point::Mark(mark, next) = self.points[point] {
            passed += 1;
            if passed > self.graph.marks.len() {
                return Err(spinning(self.graph[mark].extension.span));
            }
            marks.push(mark);
            point = self.land(next)?;
        }
        self.spend(1 + marks.len())?;
        Ok(point)
    }

    fn expand(&mut self, node: NodeId, mut point: PointId) -> Result<(), Diagnostic> {
        let points = self.points;
        let mut marks = Vec::new();
        while let Point::Regions(regions, next) = &points[point] {
            if self.passed_by[point].replace(node) == Some(node) {
                return Err(spinning(self.regions_span(regions)));
            }
            for region in regions {
                self.attach(node, *region, regions)?;
            }
            point = self.settle(*next, &mut marks)?;
        }
        let mut todo = vec![(point, marks)];
        while let Some((point, mut marks)) = todo.pop() {
            let point = self.settle(point, &mut marks)?;
            if let Point::Regions(regions, _) = &points[point] {
                return Err(self.misplaced(regions, "a branch of a choice cannot open with"));
            }
            if self.passed_by[point].replace(node) == Some(node) {
                continue;
            }
            let entry = &mut self.graph.nodes[node.index()];
            match &points[point] {
                Point::Message(sending) => self.add_edge(node, sending, marks)?,
                Point::Choice {
                    chooser,
                    others,
                    span,
                    branches,
                } => {
                    if entry.choice.is_none() {
                        entry.other_choosers.clone_from(others);
                    }
                    entry.choice.get_or_insert(*span);
                    entry.chooser.get_or_insert(*chooser);
                    todo.extend(branches.iter().rev().map(|branch| (*branch, marks.clone())));
                }
                _ => entry.is_final = true,
            }
        }
        match &self.graph[node] {
            Node {
                choice: Some(span),
                is_final: false,
                edges,
                ..
            } if edges.is_empty() => Err(spinning(*span)),
            _ => Ok(()),
        }
    }

    fn attach(
        &mut self,
        node: NodeId,
        region: RegionId,
        siblings: &[RegionId],
    ) -> Result<(), Diagnostic> {
        self.spend(1)?;
        self.enter(region)?;
        let kind = self.graph[region].kind;
        let Node { forks, starts, .. } = &mut self.graph.nodes[node.index()];
        match kind {
            Some(RegionKind::Runs) => starts.push(region),
            Some(RegionKind::Branch)
                if starts.is_empty() && forks.first().is_none_or(|first| *first == siblings[0]) =>
            {
                forks.push(region);
            }
            Some(RegionKind::Branch) => {
                return Err(
                    self.misplaced(siblings, "a message must come between the block before and")
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn regions_span(&self, regions: &[RegionId]) -> Span {
        self.graph[regions.first().copied().unwrap_or_default()].span
    }

    fn misplaced(&self, regions: &[RegionId], rule: &str) -> Diagnostic {
        Diagnostic::new(
            MISPLACED_REGION,
            self.regions_span(regions),
            format!("{rule} this block"),
        )
        .help("put a message before it")
    }

    fn add_edge(
        &mut self,
        source: NodeId,
        sending: &Sending,
        before: Vec<MarkId>,
    ) -> Result<(), Diagnostic> {
        let mut after = Vec::new();
        let point = self.settle(sending.next, &mut after)?;
        let target = self.node(point, self.graph[source].region);
        let letter = Letter {
            from: sending.from,
            to: sending.to,
            label: sending.message.label.clone(),
        };
        let letter = *self.letters.entry(letter).or_insert_with_key(|letter| {
            self.graph.letters.push(letter.clone());
            LetterId(self.graph.letters.len() as u32 - 1)
        });
        self.graph.add_edge(Edge {
            source,
            target,
            letter,
            fields: sending.message.fields.clone(),
            syntax: sending.syntax.clone(),
            receiver_index: sending.receiver_index,
            span: sending.span,
            scope: sending.scope,
            before,
            after,
        });
        Ok(())
    }
}
