//! Writes a protocol's graph as an [`Outline`], with nothing of its layout, comments or loop names.

use sessc_ir::outline::Outline;
use sessc_ir::types::{Field, Type};

use crate::graph::{Disconnect, Edge, Graph, MarkId, RegionId};
use crate::source::{SourceMap, Span};
use crate::syntax::tree::{File, MessageKind, RegionKind};

struct Writer<'a> {
    graph: &'a Graph,
    files: &'a [File],
    sources: &'a SourceMap,
}

/// The start and the end come before the graph's nodes.
const END: u32 = 1;
const FIRST_NODE: u32 = 2;

pub fn outline(graph: &Graph, files: &[File], sources: &SourceMap) -> Outline {
    let writer = Writer {
        graph,
        files,
        sources,
    };
    let mut roles: Vec<_> = graph.roles.iter().map(|role| &*role.text).collect();
    roles.sort_unstable();
    let start = writer.entering(&format!("roles {}", roles.join(", ")), Graph::BODY);
    let mut states = vec![vec![start], Vec::new()];
    for id in graph.node_ids() {
        let node = &graph[id];
        let mut steps: Vec<_> = node.edges.iter().map(|e| writer.step(&graph[*e])).collect();
        steps.extend(node.starts.iter().map(|run| writer.entering("many", *run)));
        steps.extend(node.forks.iter().map(|fork| writer.entering("par", *fork)));
        if id == graph[Graph::BODY].entry {
            let regions = graph.region_ids();
            let anytime = regions.filter(|region| graph[*region].kind == Some(RegionKind::Anytime));
            steps.extend(anytime.map(|region| writer.entering("anytime", region)));
        }
        steps.extend(node.is_final.then(|| ("end".to_owned(), END)));
        states.push(steps);
    }
    Outline(states)
}

impl Writer<'_> {
    fn entering(&self, name: &str, region: RegionId) -> (String, u32) {
        let region = &self.graph[region];
        let words = [name.to_owned()].into_iter();
        let words: Vec<_> = words.chain(self.marks(&region.opening)).collect();
        (words.join("; "), FIRST_NODE + region.entry.0)
    }

    fn step(&self, edge: &Edge) -> (String, u32) {
        let letter = &self.graph[edge.letter];
        let message = &edge.syntax;
        let verb = match message.kind {
            MessageKind::Connect => "connect",
            _ => "from",
        };
        let written = message.signature.fields.iter().flatten();
        let all = written.flat_map(|field| &field.refinement);
        let all = all.chain(&message.clauses);
        let mut clauses: Vec<String> = all
            .map(|clause| format!(" {}", self.tokens(clause.span)))
            .collect();
        clauses.sort_unstable();
        let message = format!(
            "{}({}) {verb} {} to {}{}",
            letter.label,
            fields(&edge.fields),
            self.graph.role_name(letter.from),
            self.graph.role_name(letter.to),
            clauses.concat()
        );
        let parts = self.marks(&edge.before).chain([message]);
        let parts: Vec<_> = parts.chain(self.marks(&edge.after)).collect();
        (parts.join("; "), FIRST_NODE + edge.target.0)
    }

    fn marks(&self, marks: &[MarkId]) -> impl Iterator<Item = String> {
        marks.iter().map(|mark| {
            let extension = &self.graph[*mark].extension;
            let Some(Disconnect(one, other)) = extension.get() else {
                return self.tokens(extension.span).trim_end_matches(';').to_owned();
            };
            let mut pair = [one, other].map(|role| self.graph.role_name(*role));
            pair.sort_unstable();
            format!("disconnect {}", pair.join(" and "))
        })
    }

    /// The tokens in a span, spaced in one fixed way.
    fn tokens(&self, span: Span) -> String {
        let file = self.files.iter().find(|file| file.id == span.file);
        let all = file.map_or(&[][..], |file| &file.tokens);
        let inside = all[all.partition_point(|token| token.start < span.start)..].iter();
        let mut text = String::new();
        for token in inside.take_while(|token| token.end <= span.end) {
            let token = self.sources.text(*token);
            let follows_name = text.contains(' ') && text.ends_with(char::is_alphanumeric);
            let joins = text.is_empty()
                || text.ends_with(['.', '(', '[', '!'])
                || [".", ",", ")", "]", ";"].contains(&token)
                || (follows_name && ["(", "["].contains(&token));
            text.extend([if joins { "" } else { " " }, token]);
        }
        text
    }
}

fn fields(fields: &[Field]) -> String {
    let each = fields.iter().map(|field| {
        let secret = if field.secret { "secret " } else { "" };
        format!("{secret}{}: {}", field.name, shape(&field.ty))
    });
    each.collect::<Vec<_>>().join(", ")
}

/// A record's fields cross the wire, and its name does not.
fn shape(ty: &Type) -> String {
    match ty {
        Type::List(item) => format!("list<{}>", shape(item)),
        Type::Map(key, item) => format!("map<{key}, {}>", shape(item)),
        Type::Record(record) => format!("{{{}}}", fields(&record.fields)),
        plain => plain.to_string(),
    }
}
