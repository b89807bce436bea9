//! Dataflow over a protocol's graph, for plugins: which steps can have set something last, and
//! which steps can overlap.

mod overlap;
mod sources;

use std::collections::{HashMap, VecDeque};

use sessc_ir::monitor::RoleId;

pub use self::overlap::Overlap;
pub use self::sources::{Reach, Sources};
use crate::graph::{EdgeId, Graph, MarkId, NodeId, RegionId, ScopeId};
use crate::syntax::tree::RegionKind;

/// A place in the [`Flow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point(u32);

/// What happens at a point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A region begins.
    Start,
    /// Control comes to a node that forks.
    Fork(NodeId),
    /// The protocol stands at a node, and any branches that it forked have ended.
    Stand(NodeId),
    Message(EdgeId),
    /// A mark, on an edge or at the opening of a region.
    Mark(MarkId, Option<EdgeId>),
}

struct Vertex {
    step: Step,
    region: RegionId,
    before: Vec<Point>,
    after: Vec<Point>,
}

/// The graph with a point for each message and each mark.
pub struct Flow<'g> {
    pub graph: &'g Graph,
    vertices: Vec<Vertex>,
    messages: Vec<Point>,
    /// By node: its `Fork` if it has one, and otherwise its `Stand`.
    arrivals: Vec<Point>,
    /// By region.
    starts: Vec<Point>,
    /// By region: where it may end.
    ends: Vec<Vec<Point>>,
    /// By region: how many are around it.
    depths: Vec<usize>,
    found: HashMap<String, sources::Found>,
}

impl<'g> Flow<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let mut flow = Flow {
            graph,
            vertices: Vec::new(),
            messages: Vec::new(),
            arrivals: Vec::new(),
            starts: Vec::new(),
            ends: vec![Vec::new(); graph.regions.len()],
            depths: Vec::new(),
            found: HashMap::new(),
        };
        for node in graph.node_ids() {
            flow.add(Step::Stand(node), graph[node].region);
        }
        for node in graph.node_ids() {
            let arrival = match graph[node].forks.is_empty() {
                true => flow.stand(node),
                false => flow.add(Step::Fork(node), graph[node].region),
            };
            flow.arrivals.push(arrival);
            if graph[node].is_final {
                flow.ends[graph[node].region.index()].push(Point(node.0));
            }
        }
        for region in graph.region_ids() {
            let start = flow.add(Step::Start, region);
            flow.starts.push(start);
            let outer = flow.depths.get(graph[region].parent.index());
            flow.depths.push(outer.map_or(0, |depth| depth + 1));
            let last = flow.add_marks(start, &graph[region].opening, None);
            flow.link(last, flow.arrivals[graph[region].entry.index()]);
        }
        for id in graph.edge_ids() {
            let edge = &graph[id];
            let last = flow.add_marks(flow.stand(edge.source), &edge.before, Some(id));
            let message = flow.add(Step::Message(id), graph[edge.source].region);
            flow.link(last, message);
            flow.messages.push(message);
            let last = flow.add_marks(message, &edge.after, Some(id));
            flow.link(last, flow.arrivals[edge.target.index()]);
        }
        for node in graph.node_ids() {
            for run in &graph[node].starts {
                flow.link(flow.stand(node), flow.starts[run.index()]);
            }
            for branch in &graph[node].forks {
                flow.link(flow.arrivals[node.index()], flow.starts[branch.index()]);
                for end in flow.ends[branch.index()].clone() {
                    flow.link(end, flow.stand(node));
                }
            }
        }
        flow
    }

    fn add(&mut self, step: Step, region: RegionId) -> Point {
        self.vertices.push(Vertex {
            step,
            region,
            before: Vec::new(),
            after: Vec::new(),
        });
        Point(self.vertices.len() as u32 - 1)
    }

    fn add_marks(&mut self, first: Point, marks: &[MarkId], edge: Option<EdgeId>) -> Point {
        marks.iter().fold(first, |last, mark| {
            let point = self.add(Step::Mark(*mark, edge), self.region(first));
            self.link(last, point);
            point
        })
    }

    fn link(&mut self, from: Point, to: Point) {
        self.vertices[from.0 as usize].after.push(to);
        self.vertices[to.0 as usize].before.push(from);
    }

    fn vertex(&self, point: Point) -> &Vertex {
        &self.vertices[point.0 as usize]
    }

    pub fn stand(&self, node: NodeId) -> Point {
        Point(node.0)
    }

    pub fn message(&self, edge: EdgeId) -> Point {
        self.messages[edge.index()]
    }

    pub fn step(&self, point: Point) -> Step {
        self.vertex(point).step
    }

    pub fn region(&self, point: Point) -> RegionId {
        self.vertex(point).region
    }

    /// The points that can come directly before `point`.
    pub fn before(&self, point: Point) -> &[Point] {
        &self.vertex(point).before
    }

    /// The edge whose message, or one of whose marks, is at `point`.
    pub fn edge(&self, point: Point) -> Option<EdgeId> {
        match self.step(point) {
            Step::Message(edge) | Step::Mark(_, Some(edge)) => Some(edge),
            _ => None,
        }
    }

    /// The call of a protocol in which a message or a mark stands.
    pub fn scope(&self, point: Point) -> ScopeId {
        match self.step(point) {
            Step::Message(edge) => self.graph[edge].scope,
            Step::Mark(mark, _) => self.graph[mark].scope,
            _ => ScopeId::default(),
        }
    }

    /// The start of the protocol, and of the runs that may begin at any time.
    fn roots(&self) -> impl Iterator<Item = Point> {
        (self.starts.iter().copied()).filter(|at| self.before(*at).is_empty())
    }

    /// Every point, nearest to the start first. Questions are answered fastest in this order.
    pub fn points(&self) -> Vec<Point> {
        let mut queue: VecDeque<Point> = self.roots().collect();
        let mut seen = vec![false; self.vertices.len()];
        let mut order = Vec::new();
        while let Some(point) = queue.pop_front() {
            if !std::mem::replace(&mut seen[point.0 as usize], true) {
                order.push(point);
                queue.extend(&self.vertex(point).after);
            }
        }
        order
    }

    /// Every edge, nearest to the start first.
    pub fn edges(&self) -> Vec<EdgeId> {
        let message = |point| match self.step(point) {
            Step::Message(edge) => Some(edge),
            _ => None,
        };
        self.points().into_iter().filter_map(message).collect()
    }

    /// Whether `edge` goes to the last of its statement's receivers. The statement's updates take
    /// effect there, once.
    pub fn ends_statement(&self, edge: EdgeId) -> bool {
        let edge = &self.graph[edge];
        edge.receiver_index + 1 >= edge.syntax.to.len()
    }

    /// The roles that can act on what happens at `point`, each with the edge on which it does so.
    ///
    /// For a message these are its sender and its receivers. For a mark they are the roles after
    /// whose last message the mark is sure to be reached.
    pub fn witnesses(&self, point: Point) -> Vec<(RoleId, EdgeId)> {
        let mut witnesses: Vec<(RoleId, EdgeId)> = Vec::new();
        let mut edges_left = match self.step(point) {
            Step::Message(edge) => self.graph[edge].receiver_index + 1,
            _ => usize::MAX,
        };
        let mut at = point;
        while edges_left > 0 && witnesses.len() < self.graph.roles.len() {
            if let Some(edge) = self.edge(at) {
                let letter = self.graph.letter(edge);
                for role in [letter.from, letter.to] {
                    if witnesses.iter().all(|(known, _)| *known != role) {
                        witnesses.push((role, edge));
                    }
                }
                edges_left -= usize::from(self.step(at) == Step::Message(edge));
            }
            match *self.before(at) {
                [only] if self.leads_only_onward(only) && only != point => at = only,
                _ => break,
            }
        }
        witnesses
    }

    fn leads_only_onward(&self, point: Point) -> bool {
        match self.step(point) {
            Step::Stand(node) => {
                let node = &self.graph[node];
                self.vertex(point).after.len() == 1 && !node.is_final && node.edges.len() == 1
            }
            Step::Message(_) | Step::Mark(..) => true,
            Step::Start | Step::Fork(_) => false,
        }
    }

    /// `region` and those around it, innermost first, without the protocol's body.
    pub fn enclosing(&self, region: RegionId) -> impl Iterator<Item = RegionId> + use<'g> {
        let graph = self.graph;
        std::iter::successors(Some(region), move |inner| Some(graph[*inner].parent))
            .take_while(|region| *region != Graph::BODY)
    }

    /// The innermost parallel branch around `point`, or else the protocol's body. Branches share
    /// their slots, so what must be a branch's own needs a slot for each of these.
    pub fn branch(&self, point: Point) -> RegionId {
        let is_branch = |region: &RegionId| self.graph[*region].kind == Some(RegionKind::Branch);
        (self.enclosing(self.region(point)).find(is_branch)).unwrap_or(Graph::BODY)
    }

    /// Whether two regions lie in different branches of one parallel statement.
    pub fn are_parallel(&self, mut a: RegionId, mut b: RegionId) -> bool {
        let (graph, parent) = (self.graph, |region: RegionId| self.graph[region].parent);
        let depth = |region: RegionId| self.depths[region.index()];
        while depth(a) != depth(b) || parent(a) != parent(b) {
            match depth(a) > depth(b) {
                true => a = parent(a),
                false => b = parent(b),
            }
        }
        let fork = |region: RegionId| match graph[region].kind {
            Some(RegionKind::Branch) => self.before(self.starts[region.index()]).first(),
            _ => None,
        };
        a != b && fork(a).is_some() && fork(a) == fork(b)
    }
}
