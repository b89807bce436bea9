// Asks the proxy once a second, and shows what has changed. The address's fragment names the session
// to show. With none it is that of the latest violation, or else the latest session.

import { html, part, short, timeOfDay } from "./dom.js";
import { drawMachine } from "./machine.js";
import { drawSession, fateOf } from "./sequence.js";

/** @import { Machine, Now, Session } from "./types.js" */

const [PERIOD, PATIENCE] = [1000, 10_000];

/** @type {(ReturnType<typeof drawMachine> & { edition: string }) | undefined} */
let machine;
let paused = false;
/** Refreshes take turns, so that a slow answer cannot replace a later one. */
let turn = Promise.resolve();
/** @type {{ choice: string, drawn: string }} */
let onShow = { choice: "", drawn: "" };

/**
 * @param {string} path
 * @returns {Promise<unknown>} null if the proxy has no such thing
 */
async function ask(path) {
  // Unlike the document's own address, this one never has a password in it, which `fetch` refuses.
  const address = new URL(`page/${path}`, location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

async function showMachine() {
  const described = /** @type {Machine} */ (await ask("machine.json"));
  const { protocol, role, mode, edition } = described;
  document.title = `${protocol} · ${role} · sessc`;
  part("title").replaceChildren(protocol, html("span", {}, " at "), role);
  part("mode").textContent = mode;
  const drawn = drawMachine(described);
  part("machine").replaceChildren(drawn.element);
  return { ...drawn, edition };
}

/**
 * Leaves the elements that have not changed in place, and with them focus and selected text.
 * @param {string} id
 * @param {Element[]} fresh
 */
function update(id, fresh) {
  const list = part(id);
  const old = [...list.children];
  const wanted = fresh.map((element) => old.find((it) => it.isEqualNode(element)) ?? element);
  for (const element of old) if (!wanted.includes(element)) element.remove();
  wanted.forEach((element, index) => {
    if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
  });
}

/**
 * @param {Now} now
 * @param {string} choice
 */
function showLists({ totals, violations, sessions }, choice) {
  const tiles = totals.map(([name, count]) =>
    html("div", { class: count ? name : "" }, html("dt", {}, name), html("dd", { title: count }, short(count))),
  );
  update("totals", tiles);

  /** @type {(query: string, ...children: Element[]) => Element} */
  const item = (query, ...children) =>
    html("li", {}, html("a", { href: `#${query}`, "aria-current": String(query === choice) }, ...children));
  const violationItems = violations.map(({ number, record: { kind, label, blame, session, at } }) =>
    item(
      `violation=${number}`,
      html("span", {}, html("span", { class: "tag bad" }, kind), " ", html("b", {}, label), ` by ${blame}`),
      html("time", {}, timeOfDay(at)),
      html("code", {}, session ?? "no session key"),
    ),
  );
  update("violations", violationItems);
  const sessionItems = sessions.map(({ id, name, latest }) =>
    item(
      `id=${id}`,
      html("code", {}, name),
      html("span", { class: latest.fault ? "faulty" : "", title: fateOf(latest) }, latest.label),
    ),
  );
  update("sessions", sessionItems);
}

/** @param {string} choice */
async function showSession(choice) {
  const session = /** @type {Session | null} */ (choice ? await ask(`session.json?${choice}`) : null);
  const frame = part("session");
  const drawn = JSON.stringify([choice, session, frame.clientWidth]);
  const isSame = choice === onShow.choice;
  // What the proxy has since forgotten stays on show.
  if (drawn === onShow.drawn || (isSame && !session && onShow.drawn)) return;
  onShow = { choice, drawn };
  const lacking = choice ? "The proxy remembers no message of this session." : "No message has come yet.";
  part("session-name").textContent = session ? (session.name ?? "with no key") : "";
  frame.replaceChildren(session ? drawSession(session, frame.clientWidth) : html("p", { class: "aside" }, lacking));
  machine?.mark(session?.rows.flatMap((row) => row.violation ?? []) ?? []);
  const worst = [...frame.querySelectorAll(".bad.message")].at(-1);
  if (!isSame) frame.scrollTop = worst instanceof HTMLElement ? worst.offsetTop - frame.clientHeight / 2 : 0;
}

/** @type {Now | undefined} */
let now;

async function show() {
  if (!paused || !now) now = /** @type {Now} */ (await ask("now.json"));
  if (machine?.edition !== now.edition && !paused) machine = await showMachine();
  machine?.count(now.edges);
  const [[violation], [session]] = [now.violations, now.sessions];
  const chosen = location.hash.slice(1);
  const choice = chosen || (violation ? `violation=${violation.number}` : session ? `id=${session.id}` : "");
  part("follow").hidden = !chosen;
  showLists(now, choice);
  await showSession(choice);
  return paused ? "Paused" : now.draining ? "Draining" : "Live";
}

function refresh() {
  turn = turn.then(async () => {
    const status = await show().catch((/** @type {unknown} */ error) => {
      console.warn(error);
      return "Unreachable";
    });
    if (part("status").textContent !== status) part("status").textContent = status;
    document.body.className = status.toLowerCase();
  });
  return turn;
}

async function poll() {
  if (!paused && !document.hidden) await refresh();
  setTimeout(() => void poll(), PERIOD);
}

for (const event of ["hashchange", "resize"]) addEventListener(event, () => void refresh());
part("pause").addEventListener("click", () => {
  paused = !paused;
  part("pause").ariaPressed = String(paused);
  void refresh();
});
part("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = /** @type {HTMLInputElement} */ (part("key")).value.trim();
  location.hash = key && `key=${encodeURIComponent(key)}`;
});
void poll();
