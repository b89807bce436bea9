//! A protocol as a graph whose edges are messages. `do` is inlined and `continue` is a back edge.

mod build;
mod determinise;
mod flow;

use std::collections::BTreeMap;
use std::sync::Arc;

use sessc_ir::monitor::RoleId;
use sessc_ir::types::{Field, Type};

pub(crate) use self::build::build;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::tree::{self, Extension, Name, RegionKind};

crate::codes! {
    UNREACHABLE = "E0201", "a statement can never run",
"`continue` is a jump, so nothing runs after it, nor after a loop or a call that has no way out.
Remove the statement, or give the loop a branch with no `continue`.";

    EMPTY_LOOP = "E0202", "a loop has no message",
"A `rec`, or a chain of `do` calls, comes back to its start without sending anything and has no
way out. The roles could neither go on nor end.";

    TOO_LARGE = "E0203", "a protocol or a machine is past a limit",
"With its calls written out, a protocol has at most 500,000 steps. A role's machine has at most
250,000 states, and building it, like each search over it, has a fixed budget of work.

A small protocol can get there if calls double at each level, or if a role must remember many
earlier choices at once. Tell that role of each choice, or split the protocol.";

    MISPLACED_REGION = "E0204", "roles cannot tell when a block begins",
"Blocks that run beside others, such as `many` and `par`, begin when the protocol gets to them, so
it must be clear when that is. Such a block cannot open a branch of a choice. Before a `par`, each
role in it must know that it comes next, must have had a message since the last such block, and
must know that no new run of an earlier `many` can reach it.";
}

/// The most steps that a protocol may have, with its calls written out.
const MAX_SIZE: usize = 500_000;

fn too_large(graph: &Graph, when: &str) -> Diagnostic {
    let message = format!("this protocol has more than {MAX_SIZE} steps {when}");
    Diagnostic::new(TOO_LARGE, graph[Graph::BODY].span, message)
}

macro_rules! index {
    ($($name:ident in $table:ident: $item:ty),*) => {$(
        #[doc = concat!("A position in [`Graph::", stringify!($table), "`]. It indexes the graph.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::ops::Index<$name> for Graph {
            type Output = $item;

            fn index(&self, id: $name) -> &$item {
                &self.$table[id.index()]
            }
        }
    )*};
}

index! {
    NodeId in nodes: Node,
    EdgeId in edges: Edge,
    LetterId in letters: Letter,
    RegionId in regions: Region,
    ScopeId in scopes: Scope,
    MarkId in marks: Mark
}

/// Every node can be reached from the entry of its region. Branches that open with the same
/// message are still apart, each with its own clauses.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub roles: Vec<Name>,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub letters: Vec<Letter>,
    /// The first is the protocol's body. A region comes after the one that holds it.
    pub regions: Vec<Region>,
    pub scopes: Vec<Scope>,
    pub marks: Vec<Mark>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub edges: Vec<EdgeId>,
    /// Its region may end here. If there are edges too, their sender decides.
    pub is_final: bool,
    pub region: RegionId,
    /// Regions that run side by side on arrival. Everything else here waits for their end.
    pub forks: Vec<RegionId>,
    /// Regions of which a run may start while the protocol stands here.
    pub starts: Vec<RegionId>,
    /// The `choice at R` that this node stands for.
    pub choice: Option<Span>,
    pub chooser: Option<RoleId>,
    /// In a local protocol, the further senders of `choice at A, B`.
    pub other_choosers: Vec<RoleId>,
}

/// One occurrence of a message. A statement gives several edges if it has several receivers, is
/// called in several ways, or can come first after several choices.
#[derive(Clone, Debug)]
pub struct Edge {
    pub source: NodeId,
    pub target: NodeId,
    pub letter: LetterId,
    /// A field with no name is called `_0`, `_1` and so on, after its position.
    pub fields: Arc<[Field]>,
    /// The statement with its clauses.
    pub syntax: Arc<tree::Message>,
    /// Which of the statement's receivers this edge goes to, from 0.
    pub receiver_index: usize,
    pub span: Span,
    pub scope: ScopeId,
    /// Marks passed between the choice at `source` and the message, in order.
    pub before: Vec<MarkId>,
    /// Marks passed between the message and `target`, in order.
    pub after: Vec<MarkId>,
}

/// What tells one message from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Letter {
    pub from: RoleId,
    pub to: RoleId,
    pub label: String,
}

#[derive(Clone, Debug, Default)]
pub struct Region {
    /// Absent for the protocol's body.
    pub kind: Option<RegionKind>,
    pub entry: NodeId,
    /// The region that holds this one's statement. The body holds itself.
    pub parent: RegionId,
    /// Marks passed before `entry`, in order.
    pub opening: Vec<MarkId>,
    /// The keyword of its statement, or the protocol's name.
    pub span: Span,
}

/// One way in which a protocol is called: what its own names stand for. The first is the root.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub protocol: String,
    pub file: crate::source::FileId,
    pub roles: BTreeMap<String, RoleId>,
    /// The arguments of its `type` parameters.
    pub types: BTreeMap<String, Type>,
}

/// The node of the mark for `disconnect A and B;`.
#[derive(Clone, Copy, Debug)]
pub struct Disconnect(pub RoleId, pub RoleId);

/// A statement that sends nothing, or a plugin's brackets after `rec X` or `continue X`.
#[derive(Clone, Debug)]
pub struct Mark {
    pub extension: Extension,
    pub scope: ScopeId,
    /// For a `continue`, the mark of its `rec`, if that has one. A `continue` jumps to just after
    /// that mark.
    pub loop_head: Option<MarkId>,
}

impl Graph {
    pub const BODY: RegionId = RegionId(0);

    pub fn node_ids(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (0..self.nodes.len() as u32).map(NodeId)
    }

    pub fn edge_ids(&self) -> impl DoubleEndedIterator<Item = EdgeId> + use<> {
        (0..self.edges.len() as u32).map(EdgeId)
    }

    pub fn letter_ids(&self) -> impl DoubleEndedIterator<Item = LetterId> + Clone + use<> {
        (0..self.letters.len() as u32).map(LetterId)
    }

    pub fn region_ids(&self) -> impl DoubleEndedIterator<Item = RegionId> + use<> {
        (0..self.regions.len() as u32).map(RegionId)
    }

    pub fn role_ids(&self) -> impl DoubleEndedIterator<Item = RoleId> + use<> {
        (0..self.roles.len() as u32).map(RoleId)
    }

    pub fn role_name(&self, role: RoleId) -> &str {
        &self.roles[role.index()].text
    }

    pub fn letter(&self, edge: EdgeId) -> &Letter {
        &self[self[edge].letter]
    }

    fn add_edge(&mut self, edge: Edge) {
        let id = EdgeId(self.edges.len() as u32);
        self.nodes[edge.source.index()].edges.push(id);
        self.edges.push(edge);
    }

    /// The role that sends next at `node`.
    pub fn sender(&self, node: NodeId) -> Option<RoleId> {
        self[node].edges.first().map(|edge| self.letter(*edge).from)
    }

    /// The role that sends the first message of `region`.
    pub fn starter(&self, region: RegionId) -> Option<RoleId> {
        self.sender(self[region].entry)
    }

    /// `region` and those around it, out to the body.
    pub fn enclosing(&self, region: RegionId) -> impl Iterator<Item = RegionId> {
        let parent = |inner: &RegionId| (*inner != Graph::BODY).then(|| self[*inner].parent);
        std::iter::successors(Some(region), parent)
    }

    /// The edges of a shortest path to `node` from the start of the protocol.
    pub fn path_to(&self, node: NodeId) -> Vec<EdgeId> {
        let mut around = self.enclosing(self[node].region);
        let unattached = around.find(|region| self[*region].kind == Some(RegionKind::Anytime));
        let start = self[unattached.unwrap_or(Graph::BODY)].entry;
        let mut reached_by = vec![None; self.nodes.len()];
        let mut queue = std::collections::VecDeque::from([start]);
        while let Some(from) = queue.pop_front().filter(|from| *from != node) {
            let inner = self[from].forks.iter().chain(&self[from].starts);
            let entries = inner.map(|region| (None, self[*region].entry));
            let steps = (self[from].edges.iter()).map(|edge| (Some(*edge), self[*edge].target));
            for (edge, to) in entries.chain(steps) {
                if to != start && reached_by[to.index()].is_none() {
                    reached_by[to.index()] = Some((from, edge));
                    queue.push_back(to);
                }
            }
        }
        let steps = std::iter::successors(reached_by[node.index()], |(from, _)| {
            reached_by[from.index()]
        });
        let mut path: Vec<EdgeId> = steps.filter_map(|(_, edge)| edge).collect();
        path.reverse();
        path
    }

    /// An edge as a step of a run: "A sends `hello()` to B".
    pub fn describe(&self, edge: EdgeId) -> String {
        let Letter { from, to, label } = self.letter(edge);
        let (from, to) = (self.role_name(*from), self.role_name(*to));
        format!("{from} sends `{label}()` to {to}")
    }
}

impl Letter {
    pub fn involves(&self, role: RoleId) -> bool {
        self.from == role || self.to == role
    }

    /// The end that is not `role`.
    pub fn peer(&self, role: RoleId) -> RoleId {
        if self.from == role {
            self.to
        } else {
            self.from
        }
    }
}

impl Edge {
    pub fn clauses(&self) -> &[Extension] {
        &self.syntax.clauses
    }
}
