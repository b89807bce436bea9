// The role's machine, with a count on each edge.

import { head, html, short, svg, widthOf } from "./dom.js";
import { box, layOut } from "./layout.js";

/**
 * @import { Edge, Machine, Violation } from "./types.js"
 * @import { Box } from "./layout.js"
 *
 * @typedef {{ edge: Edge, state: number, index: number }} Numbered
 * @typedef {Numbered & { element: Element, count: Element }} Shown
 * @typedef {{ from: Box, to: Box, label: Box, edges: Numbered[], caption: string }} Arrow
 */

/** A machine with more edges than this is a table. */
const MAX_EDGES = 200;
const RADIUS = 14;
const DOT = 4;
const [PADDING, LINE, CHECK_LINE, COUNT_WIDTH, LOOP] = [8, 24, 14, 42, 22];
const [MAX_CHECKS, MAX_CHECK_LENGTH] = [3, 30];

/** @param {Machine} machine */
export function drawMachine(machine) {
  const edges = machine.states.flatMap((it, state) => it.edges.map((edge, index) => ({ edge, state, index })));
  /** @type {Shown[]} */
  const shown = [];
  return {
    element: edges.length > MAX_EDGES ? table(edges, shown) : picture(machine, edges, shown),

    /** @param {number[][]} counts */
    count(counts) {
      for (const { state, index, element, count } of shown) {
        const times = counts[state]?.[index] ?? 0;
        count.textContent = short(times);
        element.classList.toggle("taken", times > 0);
      }
    },

    /**
     * Marks the edges that have the check that was broken.
     * @param {Violation[]} violations
     */
    mark(violations) {
      const ofChecks = violations.filter(({ kind }) => kind === "refinement" || kind === "timing");
      for (const { edge, element } of shown) {
        const breaks = (/** @type {Violation} */ it) =>
          it.label === edge.label && edge.checks.some((check) => check.source === it.source);
        element.classList.toggle("broken", ofChecks.some(breaks));
      }
    },
  };
}

/** @param {Edge} edge */
function peerOf(edge) {
  return `${edge.sends ? "to" : "from"} ${edge.peer}`;
}

/**
 * What follows an edge's label. Where the role has one peer, a direction is enough.
 * @param {Machine} machine
 * @returns {(edge: Edge) => string}
 */
function suffixOf(machine) {
  const peers = new Set(machine.states.flatMap((state) => state.edges.map((edge) => edge.peer)));
  return (edge) => (peers.size > 1 ? ` ${peerOf(edge)}` : edge.sends ? " sent" : " received");
}

/** @param {Edge} edge */
function checksOf(edge) {
  const cut = (/** @type {string} */ text) =>
    text.length > MAX_CHECK_LENGTH ? `${text.slice(0, MAX_CHECK_LENGTH - 1)}…` : text;
  const lines = edge.checks.map((check) => cut(check.text));
  const more = `and ${lines.length - MAX_CHECKS + 1} more`;
  return lines.length > MAX_CHECKS ? [...lines.slice(0, MAX_CHECKS - 1), more] : lines;
}

/** @param {Edge} edge */
function heightOf(edge) {
  const checks = checksOf(edge).length;
  return LINE + (checks && checks * CHECK_LINE + 2);
}

/**
 * @param {Numbered[]} edges
 * @param {Shown[]} shown
 */
function table(edges, shown) {
  const heading = html("tr", {}, ...["From", "Message", "To", "Taken"].map((name) => html("th", {}, name)));
  const body = html("tbody", {});
  for (const numbered of edges) {
    const { edge, state } = numbered;
    const cells = [state, `${edge.label} ${peerOf(edge)}`, edge.to].map((it) => html("td", {}, String(it)));
    const count = html("td", { class: "count" });
    const element = body.appendChild(html("tr", { class: "edge" }, ...cells, count));
    shown.push({ ...numbered, element, count });
  }
  return html("table", {}, html("thead", {}, heading), body);
}

/**
 * The edges between two states share an arrow.
 * @param {Machine} machine
 * @param {Numbered[]} edges
 */
function graphOf(machine, edges) {
  const states = machine.states.map(() => box(2 * RADIUS, 2 * RADIUS));
  /** @type {Box[]} */
  const dots = [];
  /** @type {Arrow[]} */
  const arrows = [];
  const suffix = suffixOf(machine);
  const dot = () => dots[dots.push(box(2 * DOT, 2 * DOT)) - 1];
  /** @type {(from: Box | undefined, to: Box | undefined, caption: string, edges?: Numbered[]) => void} */
  const join = (from, to, caption, edges = []) => {
    const widths = edges.flatMap(({ edge }) => [
      widthOf(edge.label, "name") + widthOf(suffix(edge), "note") + PADDING + COUNT_WIDTH,
      ...checksOf(edge).map((check) => widthOf(check, "code")),
    ]);
    const width = Math.max(widthOf(caption, "note"), ...widths);
    const height = edges.reduce((sum, { edge }) => sum + heightOf(edge), caption ? 18 : 0);
    if (from && to) arrows.push({ from, to, label: box(width && width + 2 * PADDING, height), edges, caption });
  };
  join(dot(), states[machine.initial], "");
  for (const start of machine.anytime) join(dot(), states[start], "at any time");
  const entries = [...dots];
  machine.states.forEach((state, from) => {
    for (const to of new Set(state.edges.map((edge) => edge.to))) {
      const shared = edges.filter((it) => it.state === from && it.edge.to === to);
      join(states[from], states[to], "", shared);
    }
    for (const start of state.starts) join(states[from], states[start], "each run");
    for (const fork of state.forks) join(states[from], states[fork], "branch");
    if (state.expiry !== null) join(states[from], dot(), state.expiry);
  });
  return { states, dots, arrows, nodes: [...new Set([...entries, ...states, ...dots])] };
}

/**
 * @param {Machine} machine
 * @param {Numbered[]} edges
 * @param {Shown[]} shown
 */
function picture(machine, edges, shown) {
  const { states, dots, arrows, nodes } = graphOf(machine, edges);
  const suffix = suffixOf(machine);
  const loops = arrows.filter((it) => it.from === it.to);
  const onward = arrows.filter((it) => it.from !== it.to);
  for (const { from, label } of loops) {
    from.right += LOOP + label.left + label.right;
    from.height = Math.max(from.height, label.height);
  }
  const { routes, width, height } = layOut(nodes, onward);
  for (const { from, label } of loops) [label.x, label.y] = [from.x + from.right - label.right, from.y];

  /** @type {(arrow: Arrow, line: Element[]) => Element} */
  const drawn = (arrow, line) =>
    svg("g", { class: arrow.caption ? "arrow silent" : "arrow" }, ...line, ...labelOf(arrow, suffix, shown));
  const circles = states.map(({ x, y }, number) => {
    const radii = machine.states[number]?.final ? [RADIUS, RADIUS - 3] : [RADIUS];
    const rings = radii.map((r) => svg("circle", { cx: x, cy: y, r }));
    return svg("g", { class: "state" }, ...rings, svg("text", { class: "note", x, y }, String(number)));
  });
  const element = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, width, role: "group", "aria-label": `The machine of ${machine.role}` },
    ...onward.map((arrow, index) => drawn(arrow, lineOf(arrow, routes[index] ?? []))),
    ...loops.map((arrow) => drawn(arrow, loopOf(arrow))),
    ...circles,
    ...dots.map(({ x, y }) => svg("circle", { class: "dot", cx: x, cy: y, r: DOT })),
  );
  // It shrinks to fit, as long as it can be read.
  element.style.minWidth = `${0.7 * width}px`;
  return element;
}

/**
 * @param {Arrow} arrow
 * @param {Box[]} route
 */
function lineOf({ from, to }, route) {
  const way = Math.sign(to.y - from.y);
  /** Where a line towards `other` leaves a circle. It keeps clear of the sides, where loops are. */
  const rim = (/** @type {Box} */ node, /** @type {Box} */ other, /** @type {number} */ way) => {
    const tilt = 0.9 * Math.tanh((other.x - node.x) / 90);
    const [dx, dy] = [Math.sin(tilt), way * Math.cos(tilt)];
    return { x: node.x + dx * node.left, y: node.y + dy * node.left, dx, dy };
  };
  const [start, end] = [rim(from, route[0] ?? to, way), rim(to, route.at(-1) ?? from, -way)];
  let last = start;
  let d = `M${start.x} ${start.y}`;
  /** `dx` and `dy` point back the way that the line arrives. */
  const curveTo = (/** @type {typeof start} */ { x, y, dx, dy }) => {
    const pull = Math.abs(y - last.y) * 0.6;
    d += `C${last.x + last.dx * pull} ${last.y + last.dy * pull} ${x + dx * pull} ${y + dy * pull} ${x} ${y}`;
  };
  for (const { x, y, height } of route) {
    curveTo({ x, y: y - (way * height) / 2, dx: 0, dy: -way });
    last = { x, y: y + (way * height) / 2, dx: 0, dy: way };
    d += `V${last.y}`;
  }
  curveTo({ ...end, x: end.x + 6 * end.dx, y: end.y + 6 * end.dy });
  return [svg("path", { class: "line", d }), head(end.x, end.y, Math.atan2(-end.dy, -end.dx))];
}

/** @param {Arrow} arrow */
function loopOf({ from, label }) {
  const [near, far] = [from.x + RADIUS - 1, label.x - label.left];
  const d = `M${near} ${from.y - 5}H${far}M${far} ${from.y + 5}H${near + 6}`;
  return [svg("path", { class: "line", d }), head(near, from.y + 5, Math.PI)];
}

/**
 * @param {Arrow} arrow
 * @param {(edge: Edge) => string} suffix
 * @param {Shown[]} shown
 */
function labelOf({ label, edges, caption }, suffix, shown) {
  const [x, width] = [label.x - label.left, label.left + label.right];
  let y = label.y - label.height / 2;
  if (caption) {
    const text = svg("text", { class: "note caption", x: label.x, y: label.y }, caption);
    return [svg("rect", { class: "blank", x, y, width, height: label.height }), text];
  }
  return edges.map((numbered) => {
    const { edge } = numbered;
    const [top, height, middle] = [y, heightOf(edge), y + LINE / 2];
    y += height;
    const badge = x + width - COUNT_WIDTH - 4;
    const count = svg("text", { class: "count", x: badge + COUNT_WIDTH / 2, y: middle });
    const name = [svg("tspan", { class: "name" }, edge.label), svg("tspan", { class: "note" }, suffix(edge))];
    const checks = checksOf(edge).map((check, line) =>
      svg("text", { class: "code", x: x + PADDING, y: top + LINE + 5 + line * CHECK_LINE }, check),
    );
    const inFull = [`${edge.label} ${peerOf(edge)}`, ...edge.checks.map((it) => `${it.source}: ${it.text}`)];
    const element = svg(
      "g",
      { class: edge.sends ? "edge sends" : "edge receives" },
      svg("title", {}, inFull.join("\n")),
      svg("rect", { class: "card", x, y: top, width, height, rx: 6 }),
      svg("rect", { class: "badge", x: badge, y: top + 4, width: COUNT_WIDTH, height: LINE - 8, rx: 8 }),
      svg("text", { x: x + PADDING, y: middle }, ...name),
      count,
      ...checks,
    );
    shown.push({ ...numbered, element, count });
    return element;
  });
}
