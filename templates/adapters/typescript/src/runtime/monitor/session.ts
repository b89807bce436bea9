// One conversation as one role sees it, with the meaning that an enforcing proxy gives it. The
// caller tells the time.

import { Aborted, LimitReached, Violation } from "../errors.js";
import { same } from "../values/value.js";
import type { Ending } from "./calls.js";
import { expiryOf, latest, nameOf, nextDeadline } from "./deadlines.js";
import type { Deadline } from "./deadlines.js";
import type { Arrival, Taken } from "./judging.js";
import { MAX_HELD, MAX_OVERLAP } from "./machine.js";
import type { Machine } from "./machine.js";
import { Rejection } from "./matching.js";
import { Position } from "./position.js";
import type { Strand } from "./position.js";
import { Possibilities, tooManyPossibilities } from "./possibilities.js";

export type Refusal = Violation | LimitReached | Aborted;

/** A message passes unless it has a refusal. */
export interface Verdict {
  refusal?: Refusal | undefined;
  taken?: Taken | undefined;
}

/** Something to put on record. `silent` is the strand whose message never came. */
export type Report = (finding: Violation | LimitReached, message: number, silent?: Strand) => void;

/** "blank": every message so far was refused or undone. "unchecked": it is not followed. */
export type Phase = "blank" | "open" | "may have ended" | "ended" | "unchecked";

interface Pending {
  arrival: Arrival;
  arrived: bigint;
  decide: (verdict: Verdict) => void;
  /** It is out of order if it is still held after this. */
  until?: bigint | undefined;
  /** Its call succeeded meanwhile. */
  acknowledged?: boolean;
}

export class Session {
  aborted: Aborted | undefined;
  #possibilities: Possibilities;
  /** Messages that await their turn, in order of arrival. */
  #held: Pending[] = [];
  #accepted = 0;
  /** The deadlines that have been reported. */
  readonly #spent = new Set<string>();
  /** The first violation of this step that aborts the session. */
  #fatal: Violation | undefined;
  #now: bigint;

  constructor(
    private readonly machine: Machine,
    private readonly started: bigint,
    private readonly report: Report,
    followed = true,
  ) {
    this.#now = started;
    this.#possibilities = new Possibilities(followed ? Position.start(machine, started) : undefined);
  }

  get positions(): Position[] {
    return this.#possibilities.live.map(({ position }) => position);
  }

  /** Calls `decide` at once, or when a held message has had its turn. Returns whether it is held. */
  receive(arrival: Arrival, now: bigint, decide: (verdict: Verdict) => void): boolean {
    this.tick(now);
    const pending = { arrival, arrived: now, decide };
    const verdict = this.#admit(pending);
    if (verdict) decide(verdict);
    else this.#held.push(pending);
    this.#release();
    return this.#held.includes(pending);
  }

  /** The call ended without a reply that a label names. */
  endCall(call: number, ending: Ending, now: bigint): void {
    this.tick(now);
    const held = this.#held.findLast(({ arrival }) => arrival.call === call);
    if (held && ending === "acknowledged") {
      held.acknowledged = true;
    } else {
      this.#held = this.#held.filter(({ arrival }) => arrival.call !== call);
      this.#possibilities.endCall(call, ending, this.#accepted + 1);
    }
    this.#release();
  }

  tick(now: bigint): void {
    this.#now = now;
    for (let deadline; (deadline = this.#deadline()) && now > deadline.at; ) {
      // Had a call in doubt not happened, there might be more time.
      if (this.#possibilities.hasDoubts) this.#possibilities.decideDoubts();
      else this.#reportSilence(deadline);
    }
    if (this.#fatal || this.#held.some(({ until }) => until !== undefined && now > until)) this.#release();
  }

  abort(blame: string, reason: string): void {
    const refusal = (this.aborted ??= new Aborted(blame, reason));
    this.#possibilities = new Possibilities();
    for (const { decide } of this.#held.splice(0)) decide({ refusal });
  }

  /** The session needs a `tick` once the time is later than this. */
  nextTimer(): bigint | undefined {
    const timers = [this.#deadline()?.at, ...this.#held.map(({ until }) => until)];
    return timers.reduce((first, next) => (first === undefined || (next !== undefined && next < first) ? next : first));
  }

  /** The moment after which the session has ended by expiry, if nothing happens first. */
  expiry(): bigint | undefined {
    const each = this.positions.map((position) => expiryOf(position, this.started));
    return each.reduce(
      (last, next) => (last === undefined || next === undefined ? undefined : last > next ? last : next),
      each[0],
    );
  }

  phase(now: bigint): Phase {
    const { positions } = this;
    const hasExpired = (position: Position): boolean => now > (expiryOf(position, now) ?? now);
    if (this.aborted) return "ended";
    if (positions.length === 0) return "unchecked";
    if (this.#held.length > 0) return "open";
    if (this.#isBlank()) return "blank";
    if (positions.every((it) => it.hasEnded() || hasExpired(it)) && !this.#possibilities.hasDoubts) return "ended";
    return positions.some((it) => it.mayEnd() || hasExpired(it)) ? "may have ended" : "open";
  }

  expected(): number[] {
    return this.#possibilities.expected();
  }

  /** The calls that have begun and not ended, oldest first. */
  openCalls(): number[] {
    const judged = this.#possibilities.live[0]?.attempts ?? [];
    const held = this.#held.filter(({ acknowledged }) => !acknowledged).map(({ arrival }) => arrival);
    return [...judged, ...held].flatMap(({ call }) => call ?? []);
  }

  /** The request of an open call. */
  requestOf(call: number | undefined): number | undefined {
    return call === undefined ? undefined : this.#possibilities.live[0]?.attemptOf(call)?.message;
  }

  /** Whether this session began with a retry of a request that `earlier` remembers. */
  retries(earlier: Session): boolean {
    const [first] = this.#repeatable();
    return earlier.#repeatable().some((request) => same(request, first));
  }

  #repeatable(): unknown[] {
    const requests = this.#possibilities.live.flatMap(({ journal, remembered }) => [...journal, ...remembered]);
    return requests.filter(({ identity }) => identity).map(({ message, identity }) => [message, identity]);
  }

  #isBlank(): boolean {
    return this.#possibilities.live.every(
      ({ journal, attempts, remembered, position }) =>
        journal.length + attempts.length + remembered.length === 0 &&
        position.equals(Position.start(this.machine, this.started)),
    );
  }

  #deadline(): Deadline | undefined {
    return latest(this.positions.map((position) => nextDeadline(position, this.#spent, this.#now)));
  }

  #find(finding: Violation | LimitReached, message: number, silent?: Strand): void {
    if (finding instanceof Violation && this.machine.consequence(message) === "abort") this.#fatal ??= finding;
    this.report(finding, message, silent);
  }

  #reportSilence({ message, clause, strand }: Deadline): void {
    const fault = `did not come in time: expected \`${clause.text}\``;
    const finding = this.#possibilities.pruned
      ? tooManyPossibilities()
      : this.machine.violation(message, "timing", this.expected(), fault, clause.source);
    const missed = this.positions.flatMap((position) => nextDeadline(position, this.#spent, this.#now) ?? []);
    for (const deadline of missed) this.#spent.add(nameOf(deadline));
    if (this.#spent.size > 2 * MAX_OVERLAP)
      for (const old of [...this.#spent].slice(0, MAX_OVERLAP)) this.#spent.delete(old);
    this.#find(finding, message, strand);
  }

  #admit(it: Pending): Verdict | undefined {
    const { message, fault } = it.arrival;
    if (this.positions.length === 0) return { refusal: this.aborted };
    if (fault !== undefined) {
      return this.#refuse(
        it,
        this.machine.violation(message, "payload", this.expected(), `has a bad payload: ${fault}`),
      );
    }
    const verdict = this.#judge(it, this.#held);
    if (verdict || this.#fromSameSender(message, this.#held).length < MAX_HELD) return verdict;
    return this.#refuse(it, new LimitReached("held", `of ${String(MAX_HELD)} held messages from one sender`));
  }

  #fromSameSender(message: number, held: Pending[]): Pending[] {
    return held.filter(({ arrival }) => this.machine.sender(arrival.message) === this.machine.sender(message));
  }

  /** Undefined if the message must wait. */
  #judge(it: Pending, ahead: Pending[]): Verdict | undefined {
    const { message, call, ordered } = it.arrival;
    const isBehindOwn = this.#fromSameSender(message, ahead).some(({ until }) => until === undefined);
    if ((isBehindOwn && ordered) || (call !== undefined && ahead.some(({ arrival }) => arrival.call === call)))
      return undefined;

    const result = this.#possibilities.judge({
      ...it.arrival,
      serial: this.#accepted + 1,
      arrived: it.arrived,
      now: this.#now,
    });
    if (!(result instanceof Rejection)) {
      this.#accepted++;
      if (call !== undefined && it.acknowledged) this.#possibilities.endCall(call, "acknowledged", this.#accepted + 1);
      return { taken: result };
    }
    if (this.machine.isOwn(message)) return this.#reject(it, result);
    if (result.waits || (result.overtakes && isBehindOwn)) {
      it.until = undefined;
      return undefined;
    }
    if (!result.overtakes || ordered) return this.#reject(it, result);
    it.until ??= this.#now + this.machine.tolerance;
    return this.#now > it.until ? this.#reject(it, result) : undefined;
  }

  #reject(it: Pending, { objection, missed }: Rejection): Verdict {
    if (objection instanceof LimitReached) return this.#refuse(it, objection);
    const { message } = it.arrival;
    const violation = objection
      ? this.machine.violation(message, objection.kind, this.expected(), objection.fault, objection.clause.source)
      : this.machine.outOfOrder(message, this.expected());
    return this.#refuse(it, violation, missed !== undefined && this.#spent.has(missed));
  }

  #refuse({ arrival: { message, call } }: Pending, refusal: Violation | LimitReached, isReported = false): Verdict {
    if (!isReported) this.#find(refusal, message);
    // A caller who is denied its reply cannot know whether its request had an effect.
    const request = this.requestOf(call);
    if (call !== undefined && request !== undefined && this.machine.sender(request) !== this.machine.sender(message)) {
      this.#possibilities.endCall(call, "indefinite", this.#accepted + 1);
    }
    return { refusal };
  }

  /** Judges each held message whose turn has come, or whose time is up. */
  #release(): void {
    for (let index = 0, pending; (pending = this.#held[index]); index++) {
      const verdict = this.#judge(pending, this.#held.slice(0, index));
      if (!verdict) continue;
      const { call } = pending.arrival;
      this.#held.splice(index, 1);
      if (verdict.refusal && call !== undefined) this.#held = this.#held.filter(({ arrival }) => arrival.call !== call);
      pending.decide(verdict);
      index = -1;
    }
    if (this.#fatal) this.abort(this.#fatal.blame, this.#fatal.reason);
    this.#fatal = undefined;
  }
}
