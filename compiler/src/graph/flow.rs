//! Inlines calls into a flow chart, which still has the steps that send nothing.
//!
//! Calls with the same protocol, arguments and continuation share their points. That makes a
//! recursive call a loop, and keeps chained choices from multiplying.

use std::collections::HashMap;
use std::sync::Arc;

use sessc_ir::monitor::RoleId;

use super::{
    Disconnect, Graph, MAX_SIZE, Mark, MarkId, Region, RegionId, Scope, ScopeId, too_large,
};
use crate::diagnostic::Diagnostic;
use crate::resolve::{Argument, Arguments, DefinitionId, Names};
use crate::source::Span;
use crate::syntax::tree::{Block, Extension, Message, Name, RegionKind, Statement, StatementKind};

pub(super) type PointId = usize;

pub(super) enum Point {
    End,
    Jump(PointId, Span),
    Mark(MarkId, PointId),
    Message(Box<Sending>),
    Choice {
        chooser: RoleId,
        others: Vec<RoleId>,
        span: Span,
        branches: Vec<PointId>,
    },
    Regions(Vec<RegionId>, PointId),
}

pub(super) struct Sending {
    pub from: RoleId,
    pub to: RoleId,
    pub message: Argument,
    pub syntax: Arc<Message>,
    pub receiver_index: usize,
    pub span: Span,
    pub scope: ScopeId,
    pub next: PointId,
}

pub(super) struct Flow {
    /// Has its roles, regions, scopes and marks so far.
    pub graph: Graph,
    pub points: Vec<Point>,
    /// The first point of each region.
    pub entries: Vec<PointId>,
    /// The first point and the span of each two statements in a row.
    pub successions: Vec<[(PointId, Span); 2]>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Callee {
    definition: DefinitionId,
    roles: Vec<RoleId>,
    arguments: Arguments,
}

/// Where in the inlined protocol a block stands.
struct Frame<'s> {
    callee: Arc<Callee>,
    scope: ScopeId,
    region: RegionId,
    loops: Vec<(&'s str, PointId, Option<MarkId>)>,
}

struct Builder<'a, 's> {
    names: &'a Names<'s>,
    flow: Flow,
    scopes: HashMap<Arc<Callee>, ScopeId>,
    calls: HashMap<(ScopeId, PointId), PointId>,
    /// Calls whose bodies are yet to be built, with their first point and their continuation.
    pending: Vec<(Frame<'s>, PointId, PointId)>,
    /// The roles and fields that inlining has copied.
    copied: usize,
}

/// `root` must be sound, so that every name resolves.
pub(super) fn build(names: &Names<'_>, root: DefinitionId) -> Result<Flow, Diagnostic> {
    let protocol = names.definitions[root].syntax;
    let span = protocol.name.span;
    let graph = Graph {
        roles: protocol.roles.clone(),
        regions: vec![Region {
            span,
            ..Region::default()
        }],
        ..Graph::default()
    };
    let callee = Callee {
        definition: root,
        roles: graph.role_ids().collect(),
        arguments: Arguments::unknown(protocol),
    };
    let flow = Flow {
        graph,
        points: vec![Point::End],
        entries: vec![0],
        successions: Vec::new(),
    };
    let (scopes, calls, pending) = Default::default();
    let mut builder = Builder {
        names,
        flow,
        scopes,
        calls,
        pending,
        copied: 0,
    };
    builder.flow.entries[0] = builder.call(callee, Graph::BODY, 0, span);
    while let Some((mut frame, first, next)) = builder.pending.pop() {
        let callee = names.definitions[frame.callee.definition].syntax;
        let body = builder.block(&callee.body, &mut frame, next);
        builder.flow.points[first] = Point::Jump(body, callee.name.span);
        if builder.flow.points.len().max(builder.copied) > MAX_SIZE {
            return Err(too_large(&builder.flow.graph, "with its calls written out"));
        }
    }
    Ok(builder.flow)
}

impl<'s> Builder<'_, 's> {
    fn add(&mut self, point: Point) -> PointId {
        self.flow.points.push(point);
        self.flow.points.len() - 1
    }

    fn role(&self, name: &Name, frame: &Frame<'_>) -> RoleId {
        let roles = &self.flow.graph[frame.scope].roles;
        roles.get(&name.text).copied().unwrap_or_default()
    }

    fn call(&mut self, callee: Callee, region: RegionId, next: PointId, span: Span) -> PointId {
        let callee = Arc::new(callee);
        self.copied += callee.roles.len();
        let scope = *self.scopes.entry(callee.clone()).or_insert_with(|| {
            let definition = &self.names.definitions[callee.definition];
            let names = definition.syntax.roles.iter().map(|role| role.text.clone());
            self.flow.graph.scopes.push(Scope {
                protocol: definition.syntax.name.text.clone(),
                file: definition.file,
                roles: names.zip(callee.roles.iter().copied()).collect(),
                types: callee.arguments.types.clone(),
            });
            ScopeId(self.flow.graph.scopes.len() as u32 - 1)
        });
        let first = self.calls.get(&(scope, next)).copied().unwrap_or_else(|| {
            let first = self.add(Point::End);
            self.calls.insert((scope, next), first);
            let loops = Vec::new();
            self.pending.push((
                Frame {
                    callee,
                    scope,
                    region,
                    loops,
                },
                first,
                next,
            ));
            first
        });
        self.add(Point::Jump(first, span))
    }

    fn block(&mut self, block: &'s Block, frame: &mut Frame<'s>, mut next: PointId) -> PointId {
        let mut following = None;
        for statement in block.statements.iter().rev() {
            next = self.statement(statement, frame, next);
            let this = (next, statement.span);
            (self.flow.successions).extend(following.replace(this).map(|after| [this, after]));
        }
        next
    }

    fn statement(
        &mut self,
        statement: &'s Statement,
        frame: &mut Frame<'s>,
        next: PointId,
    ) -> PointId {
        let span = statement.span;
        match &statement.kind {
            StatementKind::Message(message) => self.message(message, span, frame, next),
            StatementKind::Disconnect(one, other) => {
                let node = Arc::new(Disconnect(self.role(one, frame), self.role(other, frame)));
                let mark = self.mark(
                    &Extension {
                        keyword: "disconnect",
                        span,
                        node,
                    },
                    frame,
                    None,
                );
                self.add(Point::Mark(mark, next))
            }
            StatementKind::Choice {
                at,
                others,
                branches,
            } => {
                let branches = branches
                    .iter()
                    .map(|branch| self.block(branch, frame, next))
                    .collect();
                let chooser = self.role(at, frame);
                self.add(Point::Choice {
                    chooser,
                    others: others.iter().map(|role| self.role(role, frame)).collect(),
                    span: span.to(others.last().unwrap_or(at).span),
                    branches,
                })
            }
            StatementKind::Rec {
                label,
                variables,
                body,
            } => {
                let head = self.add(Point::End);
                let mark = variables
                    .as_ref()
                    .map(|variables| self.mark(variables, frame, None));
                frame.loops.push((&label.text, head, mark));
                self.flow.points[head] =
                    Point::Jump(self.block(body, frame, next), span.to(label.span));
                frame.loops.pop();
                mark.map_or(head, |mark| self.add(Point::Mark(mark, head)))
            }
            StatementKind::Continue { label, updates } => {
                let open = frame.loops.iter().rfind(|(name, ..)| *name == label.text);
                let (head, loop_head) = open.map_or((next, None), |(_, head, mark)| (*head, *mark));
                let mark = updates
                    .as_ref()
                    .map(|updates| self.mark(updates, frame, loop_head));
                let target = mark.map_or(head, |mark| self.add(Point::Mark(mark, head)));
                self.add(Point::Jump(target, span))
            }
            StatementKind::Do {
                protocol,
                arguments,
                roles,
            } => {
                let file = self.flow.graph[frame.scope].file;
                let Ok(definition) = self.names.callee(protocol, roles, frame.callee.definition)
                else {
                    return next;
                };
                let syntax = self.names.definitions[definition].syntax;
                let own = &frame.callee.arguments;
                let arguments = self
                    .names
                    .arguments(arguments, syntax, file, own, &mut Vec::new());
                let roles = if roles.is_empty() {
                    &syntax.roles
                } else {
                    roles
                };
                let roles = roles.iter().map(|role| self.role(role, frame)).collect();
                self.call(
                    Callee {
                        definition,
                        roles,
                        arguments,
                    },
                    frame.region,
                    next,
                    span,
                )
            }
            StatementKind::Extension(extension) => {
                let mark = self.mark(extension, frame, None);
                self.add(Point::Mark(mark, next))
            }
            StatementKind::Region {
                extension,
                kind,
                blocks,
            } => {
                let keyword = Span {
                    end: span.start + extension.keyword.len() as u32,
                    ..span
                };
                let regions = blocks
                    .iter()
                    .map(|block| self.region(block, *kind, keyword, frame))
                    .collect();
                self.add(Point::Regions(regions, next))
            }
        }
    }

    fn message(
        &mut self,
        syntax: &Arc<Message>,
        span: Span,
        frame: &Frame<'_>,
        mut next: PointId,
    ) -> PointId {
        let file = self.flow.graph[frame.scope].file;
        let message = self.names.message(
            &syntax.signature,
            file,
            &frame.callee.arguments,
            &mut Vec::new(),
        );
        self.copied += message.fields.len();
        for (receiver_index, to) in syntax.to.iter().enumerate().rev() {
            next = self.add(Point::Message(Box::new(Sending {
                from: self.role(&syntax.from, frame),
                to: self.role(to, frame),
                message: message.clone(),
                syntax: syntax.clone(),
                receiver_index,
                span,
                scope: frame.scope,
                next,
            })));
        }
        next
    }

    fn mark(
        &mut self,
        extension: &Extension,
        frame: &Frame<'_>,
        loop_head: Option<MarkId>,
    ) -> MarkId {
        let marks = &mut self.flow.graph.marks;
        marks.push(Mark {
            extension: extension.clone(),
            scope: frame.scope,
            loop_head,
        });
        MarkId(marks.len() as u32 - 1)
    }

    fn region(
        &mut self,
        block: &'s Block,
        kind: RegionKind,
        span: Span,
        frame: &mut Frame<'s>,
    ) -> RegionId {
        let id = RegionId(self.flow.graph.regions.len() as u32);
        let parent = std::mem::replace(&mut frame.region, id);
        self.flow.graph.regions.push(Region {
            kind: Some(kind),
            parent,
            span,
            ..Region::default()
        });
        let end = self.add(Point::End);
        self.flow.entries.push(end);
        self.flow.entries[id.index()] = self.block(block, frame, end);
        frame.region = parent;
        id
    }
}
