// Makes elements. Strings only ever become text nodes, so nothing from traffic can be markup.

/** @typedef {Record<string, string | number>} Attributes */

const ruler = document.createElement("canvas").getContext("2d");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
export function part(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** The classes of text in pictures, as `style.css` has them. */
const FONTS = {
  name: "600 13px system-ui, sans-serif",
  note: "12px system-ui, sans-serif",
  code: "11px ui-monospace, monospace",
};

/**
 * @param {string} text
 * @param {keyof typeof FONTS} font
 */
export function widthOf(text, font) {
  if (!ruler) return text.length * 8;
  ruler.font = FONTS[font];
  return ruler.measureText(text).width;
}

/** @param {number} count */
export function short(count) {
  return count < 10_000 ? count.toLocaleString("en") : compact.format(count);
}

/** @param {number} seconds since 1970 */
export function timeOfDay(seconds) {
  return new Date(seconds * 1000).toLocaleTimeString([], { hourCycle: "h23" });
}

/**
 * A reason, with what it puts in backquotes as code.
 * @param {string} reason
 */
export function sentence(reason) {
  return reason.split("`").map((text, index) => (index % 2 ? html("code", {}, text) : text));
}

/**
 * An arrow's head, with its tip at (x, y).
 * @param {number} x
 * @param {number} y
 * @param {number} angle in radians, clockwise from the right
 */
export function head(x, y, angle) {
  const transform = `translate(${x} ${y}) rotate(${(angle * 180) / Math.PI})`;
  return svg("path", { class: "head", d: "M0 0L-8 4L-8 -4Z", transform });
}
