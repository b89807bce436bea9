// The sessions of a program that makes and takes its own calls, by key, with their timers.

import { createHash } from "node:crypto";

import type { Clock } from "../clock.js";
import { LimitReached, Violation } from "../errors.js";
import type { ViolationKind } from "../ir.js";
import type { Ending } from "../monitor/calls.js";
import type { Arrival } from "../monitor/judging.js";
import type { Machine } from "../monitor/machine.js";
import { leavesAt, MAX_SESSIONS } from "../monitor/retention.js";
import { Session } from "../monitor/session.js";
import type { Refusal } from "../monitor/session.js";
import { Dict, Struct, toText } from "../values/value.js";
import type { Value } from "../values/value.js";
import type { Sighting } from "./seen.js";

/** As a proxy prints it. */
export interface MonitorRecord {
  event: "violation" | "unchecked" | "incomplete" | "limit";
  session: string | undefined;
  reason: string;
  kind?: ViolationKind;
  blame?: string;
  label?: string;
  expected?: readonly string[];
  source?: string;
  limit?: string;
}

export interface Tracked {
  /** Undefined until a reply brings the key. */
  key: string | undefined;
  session: Session;
  active: bigint;
  cancelTimer?: () => void;
  isRemoved?: boolean;
}

/** Called at once, or when a held message has had its turn. */
export type Decide = (refusal: Refusal | undefined) => void;

function plain(value: Value): unknown {
  if (value instanceof Struct) return plain(value.fields);
  if (value instanceof Dict) return plain(value.entries());
  return Array.isArray(value) ? value.map(plain) : toText(value);
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("base64");
}

export class Table {
  readonly #byKey = new Map<string, Tracked>();
  /** Digests of the keys whose sessions left before their end. */
  readonly #evicted = new Set<string>();
  /** For each message, the positions of the fields that some check reads. */
  readonly #read: Set<number>[];

  constructor(
    readonly machine: Machine,
    private readonly clock: Clock,
    private readonly record: (record: MonitorRecord) => void,
    /** Until then, a key that was not seen before is `unchecked`. */
    private readonly adoptUntil = clock.now(),
  ) {
    this.#read = machine.monitor.messages.map(() => new Set());
    for (const edge of machine.monitor.states.flatMap(({ edges }) => edges)) {
      JSON.stringify(edge, (name, part: unknown) => {
        if (name === "input") this.#read[edge.message]?.add(part as number);
        return typeof part === "bigint" ? undefined : part;
      });
    }
  }

  find(key: string): Tracked | undefined {
    return this.#byKey.get(key);
  }

  /** Keeps only what checks read. If `lenient`, any other field may be unreadable. */
  arrival({ message, payload, retryKey, fault }: Sighting, call: number | undefined, lenient = false): Arrival {
    const read = this.#read[message] ?? new Set();
    const isExcused =
      lenient && payload.includes(undefined) && [...read].every((index) => payload[index] !== undefined);
    const canRepeat = retryKey !== undefined || this.machine.request(message)?.idempotent === true;
    return {
      message,
      call,
      payload: payload.map((value, index) => (read.has(index) ? value : undefined)),
      fault: isExcused ? undefined : fault,
      identity: canRepeat ? { digest: digest(JSON.stringify(plain(payload))), retryKey } : undefined,
    };
  }

  /** Judges a message that answers no open call. Returns the session that its call goes on in. */
  request(key: string | undefined, arrival: Arrival, decide: Decide): Tracked | undefined {
    const { opens = "new_key", key_in_reply: isBornInReply = false } = this.machine.request(arrival.message) ?? {};
    const now = this.clock.now();
    if (key === undefined && !(isBornInReply && arrival.call !== undefined)) {
      const keyless = { ...arrival, fault: arrival.fault ?? "it has no session key" };
      this.#track(undefined, true).session.receive(keyless, now, ({ refusal }) => {
        decide(refusal);
      });
      return undefined;
    }
    const found = key === undefined ? undefined : this.#byKey.get(key);
    const phase = found?.session.phase(now);
    // A failed attempt to open a session may mean that it had begun elsewhere.
    const joins =
      opens === "new_key" || (opens === "never" ? phase !== "blank" : phase === "open" || phase === "blank");
    const known = joins ? found : undefined;
    if (!known && found) this.#remove(found);
    if (!known && !this.#makeRoom()) {
      const limit = new LimitReached("sessions", `of ${String(MAX_SESSIONS)} sessions`);
      this.#report(key, limit, arrival.message);
      decide(limit);
      return undefined;
    }
    const tracked = known ?? this.#open(key, opens, arrival.message);
    const fate = this.#deliver(tracked, arrival, decide);
    if (fate === "refused" && !known && !tracked.session.aborted) this.#remove(tracked);
    return tracked;
  }

  /** Judges the reply to an open call. `born` is the key that it gives the session. */
  reply(tracked: Tracked, born: string | undefined, arrival: Arrival, decide: Decide): void {
    if (tracked.isRemoved || !tracked.session.openCalls().includes(arrival.call ?? -1)) {
      decide(tracked.session.aborted);
      return;
    }
    const own = tracked.key;
    if (born !== undefined && born !== own && this.#isFree(born, tracked.session, arrival.call))
      this.#rename(tracked, born);
    // No later message can find a session with no key, so nothing could release its reply.
    const isLost = tracked.key === undefined;
    const fate = this.#deliver(tracked, isLost ? { ...arrival, ordered: true } : arrival, decide);
    if (fate === "held" && isLost) decide(undefined);
    // The caller never learns the key, so the reply to its next attempt may bring it again.
    if (fate === "refused" && !tracked.session.aborted) this.#rename(tracked, own);
    if (tracked.key === undefined) this.#remove(tracked);
  }

  /** Stops following a session. */
  giveUp(tracked: Tracked, reason: string): void {
    if (tracked.isRemoved) return;
    this.record({ event: "unchecked", session: tracked.key, reason });
    this.#remove(tracked);
    this.#schedule(this.#track(tracked.key, false));
  }

  endCall(tracked: Tracked, call: number, ending: Ending): void {
    if (tracked.isRemoved) return;
    tracked.session.endCall(call, ending, (tracked.active = this.clock.now()));
    const isBlank = ending === "definite" && tracked.session.phase(tracked.active) === "blank";
    if (tracked.key === undefined || isBlank) this.#remove(tracked);
    else this.#schedule(tracked);
  }

  abort(tracked: Tracked, blame: string, reason: string): void {
    tracked.session.abort(blame, reason);
    this.#schedule(tracked);
  }

  #track(key: string | undefined, followed: boolean): Tracked {
    const now = this.clock.now();
    const report = (finding: Violation | LimitReached, message: number): void => {
      this.#report(tracked.key, finding, message);
    };
    const tracked: Tracked = { key, active: now, session: new Session(this.machine, now, report, followed) };
    if (key !== undefined) this.#byKey.set(key, tracked);
    return tracked;
  }

  #open(key: string | undefined, opens: string, message: number): Tracked {
    if (key === undefined) return this.#track(key, true);
    let reason;
    if (opens === "never") reason = "the session began elsewhere or long ago";
    else if (this.clock.now() < this.adoptUntil) reason = "the session may predate this process";
    else if (opens === "new_key" && this.#evicted.has(digest(key))) reason = "the session was evicted before its end";
    else return this.#track(key, true);
    this.record({ event: "unchecked", session: key, label: this.machine.message(message).label, reason });
    return this.#track(key, false);
  }

  #report(session: string | undefined, finding: Violation | LimitReached, message: number): void {
    const common = { session, label: this.machine.message(message).label, reason: finding.message };
    if (finding instanceof Violation) {
      const { kind, blame, expected, source } = finding;
      this.record({ event: "violation", kind, blame, expected, source, ...common });
    } else {
      this.record({ event: "limit", limit: finding.limit, ...common });
    }
  }

  /** A server may hand out the key of an ended session again, but the reply to a retry only repeats it. */
  #isFree(key: string, own: Session, call: number | undefined): boolean {
    const request = own.requestOf(call);
    const reopens = request !== undefined && this.machine.request(request)?.opens === "new_or_ended_key";
    const former = this.#byKey.get(key)?.session;
    if (!former) return reopens || !this.#evicted.has(digest(key));
    const phase = former.phase(this.clock.now());
    const isOver = reopens ? phase !== "open" && phase !== "blank" : phase === "ended" && !former.aborted;
    return isOver && !own.retries(former);
  }

  #rename(tracked: Tracked, key: string | undefined): void {
    if (tracked.key !== undefined) this.#byKey.delete(tracked.key);
    tracked.key = key;
    if (key === undefined) return;
    const former = this.#byKey.get(key);
    if (former) this.#remove(former);
    this.#byKey.set(key, tracked);
  }

  #deliver(tracked: Tracked, arrival: Arrival, decide: Decide): "passed" | "held" | "refused" {
    let isRefused = false as boolean;
    const isHeld = tracked.session.receive(arrival, (tracked.active = this.clock.now()), ({ refusal }) => {
      isRefused = refusal !== undefined;
      decide(refusal);
    });
    this.#schedule(tracked);
    return isHeld ? "held" : isRefused ? "refused" : "passed";
  }

  #schedule(tracked: Tracked): void {
    const { session, active } = tracked;
    tracked.cancelTimer?.();
    if (tracked.isRemoved) return;
    const due = session.nextTimer();
    // The end of a call schedules it again.
    if (due === undefined && session.openCalls().length > 0) return;
    tracked.cancelTimer = this.clock.after(due ?? leavesAt(session, active, this.clock.now()), () => {
      session.tick(this.clock.now());
      if (due === undefined) this.#evict(tracked);
      else this.#schedule(tracked);
    });
  }

  #makeRoom(): boolean {
    for (const old of this.#byKey.values()) {
      if (this.#byKey.size < MAX_SESSIONS) break;
      const phase = old.session.phase(this.clock.now());
      if (phase === "ended" || phase === "unchecked") this.#evict(old);
    }
    return this.#byKey.size < MAX_SESSIONS;
  }

  #evict(tracked: Tracked): void {
    const { key, session } = tracked;
    const phase = session.phase(this.clock.now());
    if (phase === "open") {
      const expected = this.machine.labels(session.expected());
      this.record({ event: "incomplete", session: key, expected, reason: "the session went idle before its end" });
    }
    if (key !== undefined && phase !== "ended" && phase !== "blank") this.#evicted.add(digest(key));
    const [oldest = ""] = this.#evicted;
    if (this.#evicted.size > MAX_SESSIONS) this.#evicted.delete(oldest);
    this.#remove(tracked);
  }

  #remove(tracked: Tracked): void {
    tracked.isRemoved = true;
    tracked.cancelTimer?.();
    if (tracked.key !== undefined) this.#byKey.delete(tracked.key);
  }
}
