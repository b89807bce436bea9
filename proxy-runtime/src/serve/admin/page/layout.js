// Lays a graph out in rows, from top to bottom. An arrow has a place of its own in each row that it
// crosses, and its label takes one of those, so nothing overlaps.

/**
 * `left` and `right` are measured from `x`. The layout sets `x` and `y`.
 * @typedef {{ left: number, right: number, height: number, x: number, y: number }} Box
 * @typedef {{ from: Box, to: Box, label: Box }} Arrow
 * @typedef {{ box: Box, above: Place[], below: Place[], rank: number }} Place
 */

const GAP = 18;
const [MIN_ROW_GAP, MAX_ROW_GAP] = [15, 48];
const MARGIN = 12;
const SWEEPS = 24;

/**
 * @param {number} width
 * @param {number} height
 * @returns {Box}
 */
export function box(width, height) {
  return { left: width / 2, right: width / 2, height, x: 0, y: 0 };
}

/**
 * Gives each arrow the boxes that it passes between its ends. No arrow may lead to its own start.
 * @param {Box[]} nodes those to put at the top come first
 * @param {Arrow[]} arrows
 */
export function layOut(nodes, arrows) {
  const { order, levels } = levelsOf(nodes, arrows);
  /** @type {Place[][]} */
  const rows = Array.from({ length: 2 * Math.max(...levels.values()) + 1 }, () => []);
  /** @type {(box: Box, row: number) => Place} */
  const add = (box, row) => {
    const place = { box, above: [], below: [], rank: 0 };
    rows[row]?.push(place);
    return place;
  };
  const rowOf = (/** @type {Box} */ node) => 2 * (levels.get(node) ?? 0);
  const places = new Map(order.map((node) => [node, add(node, rowOf(node))]));

  const routes = arrows.map(({ from, to, label }) => {
    const [top, bottom] = rowOf(from) < rowOf(to) ? [from, to] : [to, from];
    const labelRow = rowOf(from) + (top === from ? 1 : -1);
    const between = [];
    for (let row = rowOf(top) + 1; row < rowOf(bottom); row++) {
      between.push(add(row === labelRow ? label : box(0, 0), row));
    }
    [places.get(top), ...between, places.get(bottom)].reduce((upper, lower) => {
      if (upper && lower) {
        upper.below.push(lower);
        lower.above.push(upper);
      }
      return lower;
    });
    const route = between.map((place) => place.box);
    return top === from ? route : route.reverse();
  });

  const untangled = untangle(rows);
  spread(untangled);
  straighten(untangled);
  return { routes, ...settle(untangled) };
}

/**
 * Levels such that only the arrows that close a loop point upward. What the nodes so far do not lead
 * to goes below them.
 * @param {Box[]} nodes
 * @param {Arrow[]} arrows
 */
function levelsOf(nodes, arrows) {
  const next = (/** @type {Box} */ node) => arrows.filter((it) => it.from === node).map((it) => it.to);
  /** @type {Set<Box>} */
  const entered = new Set();
  /** @type {Box[]} */
  const finished = [];
  const visit = (/** @type {Box} */ node) => {
    if (entered.has(node)) return;
    entered.add(node);
    next(node).forEach(visit);
    finished.push(node);
  };
  /** @type {Map<Box, number>} */
  const levels = new Map();
  for (const root of nodes) {
    if (entered.has(root)) continue;
    visit(root);
    levels.set(root, Math.max(-1, ...levels.values()) + 1);
    for (let node = finished.pop(); node; node = finished.pop()) {
      for (const to of next(node).filter((it) => finished.includes(it))) {
        levels.set(to, Math.max(levels.get(to) ?? 0, (levels.get(node) ?? 0) + 1));
      }
    }
  }
  return { order: [...entered], levels };
}

/** @param {number[]} numbers */
function mean(numbers) {
  return numbers.length ? numbers.reduce((a, b) => a + b) / numbers.length : undefined;
}

/**
 * Sorts each row by its neighbours, downward and upward in turn, and keeps the best order found.
 * @param {Place[][]} rows
 */
function untangle(rows) {
  const number = (/** @type {Place[]} */ row) => {
    row.forEach((place, rank) => (place.rank = rank));
  };
  rows.forEach(number);
  let best = { rows, crossings: Infinity };
  for (let sweep = 0; sweep < SWEEPS && best.crossings > 0; sweep++) {
    const side = sweep % 2 ? "below" : "above";
    for (const row of side === "above" ? rows : [...rows].reverse()) {
      const wish = (/** @type {Place} */ place) => mean(place[side].map((it) => it.rank)) ?? place.rank;
      // Some sweeps swap what is tied, or a crossing between equals would never go.
      const tie = sweep % 4 < 2 ? 1 : -1;
      row.sort((a, b) => wish(a) - wish(b) || tie * (a.rank - b.rank));
      number(row);
    }
    const crossings = rows.reduce((sum, row) => sum + crossingsBelow(row), 0);
    if (crossings < best.crossings) best = { rows: rows.map((row) => [...row]), crossings };
  }
  return best.rows;
}

/** @param {Place[]} row */
function crossingsBelow(row) {
  /** @type {number[]} */
  const earlier = [];
  let crossings = 0;
  for (const ends of row.map((place) => place.below.map((it) => it.rank))) {
    for (const end of ends) crossings += earlier.filter((other) => other > end).length;
    earlier.push(...ends);
  }
  return crossings;
}

/**
 * Moves each box towards its neighbours. Boxes that would overlap move together, as a block.
 * @param {Place[][]} rows
 */
function spread(rows) {
  for (let sweep = 0; sweep < 4 * SWEEPS; sweep++) {
    for (const row of sweep % 2 ? [...rows].reverse() : rows) {
      /** @type {{ members: { box: Box, offset: number }[], weight: number, shift: number }[]} */
      const blocks = [];
      let edge = 0;
      for (const { box, above, below } of row) {
        const offset = edge + box.left;
        edge = offset + box.right + GAP;
        const neighbours = [...above, ...below].map((it) => it.box.x);
        let block = { members: [{ box, offset }], weight: 1, shift: (mean(neighbours) ?? box.x) - offset };
        for (let last = blocks.at(-1); last && last.shift > block.shift; last = blocks.at(-1)) {
          blocks.pop();
          const weight = last.weight + block.weight;
          const shift = (last.shift * last.weight + block.shift * block.weight) / weight;
          block = { members: [...last.members, ...block.members], weight, shift };
        }
        blocks.push(block);
      }
      for (const { members, shift } of blocks) for (const { box, offset } of members) box.x = shift + offset;
    }
  }
}

/**
 * Puts each run of places that neither forks nor joins on one upright line, where there is room.
 * @param {Place[][]} rows
 */
function straighten(rows) {
  const onward = (/** @type {Place} */ { below: [next, other] }) => (!other && next?.above.length === 1 ? next : null);
  const firsts = rows.flat().filter((place) => !place.above.some((it) => onward(it) === place));
  const beside = new Map(rows.flatMap((row) => row.map((it, rank) => [it, [row[rank - 1]?.box, row[rank + 1]?.box]])));
  // One run that moves can make room for another.
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const first of firsts) {
      const run = [];
      let [least, most] = [-Infinity, Infinity];
      for (let place = /** @type {Place | null} */ (first); place; place = onward(place)) {
        const [left, right] = beside.get(place) ?? [];
        if (left) least = Math.max(least, left.x + left.right + GAP + place.box.left);
        if (right) most = Math.min(most, right.x - right.left - GAP - place.box.right);
        run.push(place.box);
      }
      const x = Math.max(least, Math.min(most, mean(run.map((box) => box.x)) ?? 0));
      if (least <= most + 1) for (const box of run) box.x = x;
    }
  }
}

/**
 * Stacks the rows, and gives the size of the whole.
 * @param {Place[][]} rows
 */
function settle(rows) {
  const boxes = rows.flat().map((place) => place.box);
  const left = boxes.reduce((least, box) => Math.min(least, box.x - box.left), Infinity);
  const right = boxes.reduce((most, box) => Math.max(most, box.x + box.right), -Infinity);
  for (const box of boxes) box.x += MARGIN - left;
  let top = MARGIN;
  for (const row of rows) {
    const height = Math.max(0, ...row.map((place) => place.box.height));
    for (const { box } of row) {
      box.y = top + height / 2;
      // An arrow that only passes goes straight through the row, clear of the labels beside it.
      box.height ||= height;
    }
    // Lines that go far sideways need more height, or they run together.
    const reaches = row.flatMap(({ box, below }) => below.map((it) => Math.abs(it.box.x - box.x)));
    top += height + Math.min(MAX_ROW_GAP, Math.max(MIN_ROW_GAP, ...reaches.map((reach) => reach / 4)));
  }
  return { width: right - left + 2 * MARGIN, height: top - MIN_ROW_GAP + MARGIN };
}
