// One session as a sequence diagram. Each row is a picture of its own, so that a reason can stand
// between two of them as text that wraps.

import { head, html, sentence, svg, timeOfDay, widthOf } from "./dom.js";

/** @import { Row, Session, Violation } from "./types.js" */

const [GUTTER, MIN_LANE, HEIGHT, LINE_AT] = [64, 96, 42, 29];

/** @type {Record<NonNullable<Row["fate"]>, string>} */
const FATES = {
  passed: "",
  unchecked: "unchecked",
  held: "waiting for its turn",
  refused: "refused",
  over_limit: "refused at a limit",
  undone: "failed, so undone",
  in_doubt: "failed, may have happened",
  missing: "never came",
};

/** @param {Row} row */
export function fateOf({ fate, fault, waited }) {
  if (fate === "passed" && fault) return "let through";
  if (fate === "undone" && fault) return "let through, and failed";
  if (fate === "passed" && waited) return "held for its turn";
  return fate ? FATES[fate] : "";
}

/**
 * @param {Session} session
 * @param {number} room the width that it may take
 */
export function drawSession({ own, rows, is_cut }, room) {
  const present = [...new Set(rows.flatMap((row) => [row.from, row.to]))];
  const needs = [...present, ...rows.map((row) => row.label)].map((name) => widthOf(name, "name") + 28);
  const lane = Math.max(MIN_LANE, (room - GUTTER) / present.length, ...needs);
  const width = Math.floor(GUTTER + lane * present.length);
  const xOf = (/** @type {string} */ role) => Math.round(GUTTER + lane * (present.indexOf(role) + 0.5));
  /** @type {(height: number, ...children: Element[]) => Element} */
  const strip = (height, ...children) => {
    const lifelines = present.map((role) => svg("path", { class: "lifeline", d: `M${xOf(role)} 0V${height}` }));
    return svg("svg", { width, height }, ...lifelines, ...children);
  };

  const heads = present.map((role) => {
    const [x, size] = [xOf(role), widthOf(role, "name") + 24];
    const card = svg("rect", { x: x - size / 2, y: 0, width: size, height: 28, rx: 6 });
    return svg(
      "g",
      { class: role === own ? "role own" : "role" },
      card,
      svg("text", { class: "name", x, y: 14 }, role),
    );
  });
  const began = rows[0]?.at ?? 0;
  const items = rows.map((row, index) => {
    const time = svg("text", { class: "code", x: 10, y: LINE_AT }, index ? since(row.at - began) : timeOfDay(began));
    const classes = ["message", row.from === own ? "sends" : "receives", row.fate, row.fault && "bad"];
    return html(
      "li",
      { class: classes.filter(Boolean).join(" ") },
      strip(HEIGHT, time, ...arrowOf(row, xOf(row.from), xOf(row.to))),
      row.violation ? explanationOf(row.violation) : "",
    );
  });
  const element = html(
    "div",
    { class: "sequence" },
    html("div", { class: "roles" }, strip(34, ...heads)),
    is_cut ? html("p", { class: "aside" }, "Earlier messages are not remembered.") : "",
    html("ol", {}, ...items),
    strip(14),
  );
  element.style.width = `${width}px`;
  return element;
}

/** @param {number} seconds */
function since(seconds) {
  if (seconds < 1) return `+${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `+${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `+${Math.round(seconds / 60)} min` : `+${(seconds / 3600).toFixed(1)} h`;
}

/**
 * A message that did not get through ends in a cross, short of its receiver.
 * @param {Row} row
 * @param {number} from
 * @param {number} to
 */
function arrowOf(row, from, to) {
  const way = Math.sign(to - from);
  const stopped = ["refused", "over_limit", "missing"].includes(row.fate ?? "");
  const end = to - way * (stopped ? 20 : 1);
  const cross = svg("path", { class: "cross", d: `M${end - 5} ${LINE_AT - 5}l10 10m0 -10l-10 10` });
  const fate = fateOf(row);
  const words = [svg("tspan", { class: "name" }, row.label), svg("tspan", { class: "note" }, fate && `  ${fate}`)];
  return [
    svg("title", {}, `${row.label} from ${row.from} to ${row.to}`),
    svg("path", { class: "line", d: `M${from} ${LINE_AT}H${end - way * 6}` }),
    stopped ? cross : head(end, LINE_AT, way > 0 ? 0 : Math.PI),
    svg("text", { class: "words", x: (from + to) / 2, y: LINE_AT - 12 }, ...words),
  ];
}

/** @param {Violation} violation */
function explanationOf({ kind, blame, reason, source, trace_id }) {
  return html(
    "div",
    { class: "explanation" },
    html("p", {}, html("span", { class: "tag bad" }, kind), ` ${blame} is to blame`, html("small", {}, source)),
    html("p", {}, ...sentence(reason)),
    trace_id ? html("p", { class: "trace" }, "Trace ", html("code", {}, trace_id)) : "",
  );
}
