//! Places a machine's states and arrows, from top to bottom.
//!
//! An arrow's label is a node of its own, between the arrow's two halves, so nothing overlaps it.

use layout::adt::dag::NodeHandle;
use layout::core::base::Orientation;
use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::{Point, Position};
use layout::core::style::{LineStyleKind, StyleAttr};
use layout::std_shapes::shapes::{self, Element, LineEndKind, ShapeKind};
use layout::topo::layout::VisualGraph;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsEvent, depth_first_search};

use super::DiagramError;
use super::canvas::{self, Canvas, LINE_HEIGHT, widest};
use super::machine::{Arrow, ArrowKind, MachineDiagram, Node};

pub const MAX_ARROWS: usize = 200;
/// The rows that all arrows together may span. The library bends an arrow twice in each.
const MAX_SPAN: usize = 400;
const STATE_SIZE: f64 = 32.0;
const MARK_SIZE: f64 = 10.0;
const GAP: Point = Point { x: 36.0, y: 28.0 };

pub fn draw(diagram: &MachineDiagram) -> Result<Canvas, DiagramError> {
    if diagram.arrows.len() > MAX_ARROWS {
        return Err(DiagramError::TooLarge);
    }
    let rows = rows(diagram);
    let spans = (diagram.arrows.iter()).map(|arrow| rows[arrow.from].abs_diff(rows[arrow.to]));
    if spans.sum::<usize>() > MAX_SPAN {
        return Err(DiagramError::TooLarge);
    }

    let mut graph = VisualGraph::new(Orientation::TopToBottom);
    let add_state = |&node| place(&mut graph, ShapeKind::new_circle(""), node_size(node));
    let nodes: Vec<NodeHandle> = diagram.nodes.iter().map(add_state).collect();
    let add_arrow = |arrow: &Arrow| {
        let upward = rows[arrow.to] < rows[arrow.from];
        connect(
            &mut graph,
            arrow,
            (nodes[arrow.from], nodes[arrow.to]),
            upward,
        )
    };
    let labels: Vec<Option<NodeHandle>> = diagram.arrows.iter().map(add_arrow).collect();

    let mut canvas = Curves(Canvas::default());
    graph.do_it(false, false, false, &mut canvas);
    let Curves(mut canvas) = canvas;
    let centre = |handle| pair(graph.pos(handle).center());
    for (number, (&node, &handle)) in diagram.nodes.iter().zip(&nodes).enumerate() {
        draw_node(&mut canvas, node, number, centre(handle));
    }
    for (arrow, label) in diagram.arrows.iter().zip(labels) {
        if let Some(label) = label {
            draw_label(&mut canvas, arrow, centre(label));
        }
    }
    Ok(canvas)
}

/// Each node's row, such that only the arrows that close a loop point upward.
fn rows(diagram: &MachineDiagram) -> Vec<usize> {
    let ends = |arrow: &Arrow| (NodeIndex::new(arrow.from), NodeIndex::new(arrow.to));
    let graph = DiGraph::<(), ()>::from_edges(diagram.arrows.iter().map(ends));
    let mut finished = Vec::new();
    let starts = diagram.arrows.iter().map(|arrow| ends(arrow).0);
    depth_first_search(&graph, starts, |event| {
        if let DfsEvent::Finish(node, _) = event {
            finished.push(node);
        }
    });
    let mut rows = vec![0; diagram.nodes.len()];
    while let Some(node) = finished.pop() {
        for next in graph.neighbors(node).filter(|next| finished.contains(next)) {
            rows[next.index()] = rows[next.index()].max(rows[node.index()] + 1);
        }
    }
    rows
}

/// Adds an arrow, and gives the node of its label if it has one.
fn connect(
    graph: &mut VisualGraph,
    arrow: &Arrow,
    (from, to): (NodeHandle, NodeHandle),
    upward: bool,
) -> Option<NodeHandle> {
    let end = |has_head| {
        if has_head {
            LineEndKind::Arrow
        } else {
            LineEndKind::None
        }
    };
    let half = |head_above, head_below| shapes::Arrow {
        start: end(head_above),
        end: end(head_below),
        line_style: match arrow.kind {
            ArrowKind::Silent if !arrow.lines.is_empty() => LineStyleKind::Dashed,
            _ => LineStyleKind::Normal,
        },
        ..shapes::Arrow::default()
    };
    if arrow.lines.is_empty() {
        graph.add_edge(half(false, true), from, to);
        return None;
    }
    let label = place(graph, ShapeKind::new_box(""), label_size(arrow));
    if from == to {
        graph.add_edge(half(true, true), from, label);
    } else {
        let (upper, lower) = if upward { (to, from) } else { (from, to) };
        graph.add_edge(half(upward, false), upper, label);
        graph.add_edge(half(false, !upward), label, lower);
    }
    Some(label)
}

fn place(graph: &mut VisualGraph, shape: ShapeKind, size: canvas::Point) -> NodeHandle {
    let size = Point::new(size.0, size.1);
    // The library gives an element the orientation across that of its graph.
    let mut element = Element::create(shape, StyleAttr::simple(), Orientation::LeftToRight, size);
    element.pos = Position::new(Point::zero(), size, Point::zero(), GAP);
    graph.add_node(element)
}

fn node_size(node: Node) -> canvas::Point {
    match node {
        Node::State | Node::Final => (STATE_SIZE, STATE_SIZE),
        Node::Entry | Node::Expired => (MARK_SIZE, MARK_SIZE),
    }
}

fn label_size(arrow: &Arrow) -> canvas::Point {
    let height = arrow.lines.len() as f64 * LINE_HEIGHT;
    (widest(&arrow.lines) + 16.0, height + 8.0)
}

fn draw_node(canvas: &mut Canvas, node: Node, number: usize, centre: canvas::Point) {
    let mut circle = |class, size: f64| canvas.rectangle(class, centre, (size, size), size / 2.0);
    if matches!(node, Node::Entry | Node::Expired) {
        return circle("mark", MARK_SIZE);
    }
    circle("state", STATE_SIZE);
    if node == Node::Final {
        circle("state", STATE_SIZE - 6.0);
    }
    canvas.text("plain", centre, &number.to_string());
}

fn draw_label(canvas: &mut Canvas, arrow: &Arrow, (x, y): canvas::Point) {
    let class = match arrow.kind {
        ArrowKind::Send => "send",
        ArrowKind::Receive => "receive",
        ArrowKind::Silent => "silent",
    };
    canvas.rectangle(class, (x, y), label_size(arrow), 4.0);
    let top = y - (arrow.lines.len() - 1) as f64 * LINE_HEIGHT / 2.0;
    for (row, line) in arrow.lines.iter().enumerate() {
        let class = if row == 0 { "plain" } else { "clause" };
        canvas.text(class, (x, top + row as f64 * LINE_HEIGHT), line);
    }
}

fn pair(point: Point) -> canvas::Point {
    (point.x, point.y)
}

/// Takes the arrows' curves from the library, and leaves its shapes and text.
struct Curves(Canvas);

impl RenderBackend for Curves {
    /// `path` is the start with its control point, and then each later point after its own.
    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        dashed: bool,
        heads: (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        let Some((&(start, mut leaving), rest)) = path.split_first() else {
            return;
        };
        let mut points = vec![pair(start)];
        for &(arriving, point) in rest {
            points.extend([leaving, arriving, point].map(pair));
            leaving = point.add(point.sub(arriving));
        }
        if heads == (true, false) {
            points.reverse();
        }
        let class = match (dashed, heads) {
            (false, (false, false)) => "line",
            (true, (false, false)) => "line dashed",
            (_, (true, true)) => "line head tail",
            (false, _) => "line head",
            (true, _) => "line head dashed",
        };
        self.0.curve(class, &points);
    }

    fn draw_rect(
        &mut self,
        _: Point,
        _: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
    }
    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}
    fn draw_text(&mut self, _: Point, _: &str, _: &StyleAttr) {}
    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
