// Questions about a role's machine, and its violations in words.

import { Violation } from "../errors.js";
import { at } from "../ir.js";
import type { Bound, Edge, Message, Monitor, Request, State, ViolationKind } from "../ir.js";
import { nanosOf } from "../values/value.js";

/** Runs that one session can have at once, and likewise its open calls. */
export const MAX_OVERLAP = 10_000;
export const MAX_POSSIBILITIES = 128;
/** Held messages from one sender. */
export const MAX_HELD = 64;
/** Messages after a call that may yet have to be undone. */
export const MAX_HISTORY = 32_768;
/** An error lists no more of the expected messages than this. */
const LISTED = 8;

export class Machine {
  readonly tolerance: bigint;
  readonly role: string;

  constructor(readonly monitor: Monitor) {
    this.tolerance = nanosOf(monitor.tolerance);
    this.role = this.roleName(monitor.role);
  }

  state(id: number): State {
    return at(this.monitor.states, id);
  }

  message(id: number): Message {
    return at(this.monitor.messages, id);
  }

  roleName(id: number): string {
    return at(this.monitor.roles, id);
  }

  find(from: string, to: string, label: string): number | undefined {
    const index = this.monitor.messages.findIndex(
      (message) => message.label === label && this.roleName(message.from) === from && this.roleName(message.to) === to,
    );
    return index < 0 ? undefined : index;
  }

  sender(id: number): number {
    return this.message(id).from;
  }

  isOwn(id: number): boolean {
    return this.sender(id) === this.monitor.role;
  }

  /** How far both bounds on this message are widened. */
  slack(id: number): bigint {
    return this.isOwn(id) ? 0n : this.tolerance;
  }

  /** The expiry that the two ends of a message go by in a state. */
  expiry(state: State, id: number): Bound | undefined {
    return state.expiry && (this.message(id).skew?.expiry ?? state.expiry);
  }

  request(id: number): Request | undefined {
    const { carriage } = this.message(id);
    return carriage === "unspecified" ? undefined : carriage.request;
  }

  isReply(id: number): boolean {
    return this.message(id).carriage !== "unspecified" && !this.request(id);
  }

  answers(reply: number, request: number): boolean {
    const { carriage } = this.message(reply);
    return carriage !== "unspecified" && carriage.reply?.to.includes(request) === true;
  }

  /** Whether `id` is a request from the caller of `like` to its callee. */
  isRequestLike(id: number, like: number): boolean {
    const [one, other] = [this.message(id), this.message(like)];
    return this.request(id) !== undefined && one.from === other.from && one.to === other.to;
  }

  touchesShared(edge: Edge): boolean {
    const written = [...(edge.assignments ?? []).map(({ slot }) => slot), ...(edge.resets ?? [])];
    return written.some((slot) => at(this.monitor.slots, slot).shared);
  }

  /** A caller waits for a labelled reply, so neither half of such a call can be dropped in silence. */
  consequence(id: number): Message["on_violation"] {
    const declared = this.message(id).on_violation;
    const isAwaited = this.isReply(id) || this.monitor.messages.some((_, other) => this.answers(other, id));
    return declared === "drop" && isAwaited ? "refuse" : declared;
  }

  labels(ids: number[]): string[] {
    return [...new Set(ids.map((id) => this.message(id).label))];
  }

  violation(id: number, kind: ViolationKind, expected: number[], fault: string, source?: string): Violation {
    const message = this.message(id);
    return new Violation({
      kind,
      blame: this.roleName(message.from),
      label: message.label,
      expected: this.labels(expected),
      source: source ?? message.source,
      reason: `${this.#describe(id)} ${fault}`,
    });
  }

  outOfOrder(id: number, expected: number[]): Violation {
    return this.violation(id, "order", expected, `is out of order: expected ${this.#list(expected)}`);
  }

  /** For a message that the machine has nowhere. */
  stranger(from: string, label: string, expected: number[]): Violation {
    const reason = `\`${label.slice(0, 200)}\` from ${from} is no message of the protocol: expected ${this.#list(expected)}`;
    const source = this.monitor.messages.at(expected[0] ?? -1)?.source ?? "";
    return new Violation({ kind: "order", blame: from, label, expected: this.labels(expected), source, reason });
  }

  #list(expected: number[]): string {
    const names = expected.slice(0, LISTED).map((id) => this.#describe(id));
    if (expected.length > LISTED) names.push(`one of ${String(expected.length - LISTED)} more`);
    return names.join(" or ") || "nothing more, since the session has ended";
  }

  #describe(id: number): string {
    const { label, from, to } = this.message(id);
    return `\`${label}\` from ${this.roleName(from)} to ${this.roleName(to)}`;
  }
}
