// One session of the typed API. The monitor judges each message as it comes or goes, and those that
// pass wait here until the program asks for them.

import { randomInt } from "node:crypto";

import { LimitReached, SessionEnded, Violation } from "../errors.js";
import type { SessionError } from "../errors.js";
import { firstMoment } from "../monitor/deadlines.js";
import type { Machine } from "../monitor/machine.js";
import { MAIN } from "../monitor/position.js";
import type { Move, StrandId } from "../monitor/position.js";
import { leavesAt } from "../monitor/retention.js";
import { Session } from "../monitor/session.js";
import type { Refusal, Verdict } from "../monitor/session.js";
import type { Letter, Respond, Transport } from "../transports/transport.js";
import { fromNative, stringify, toNative } from "../values/json.js";
import { fromWire, readPayload, toWire } from "./letters.js";

/** Messages that have passed, and that the program has not asked for. */
const MAX_UNREAD = 10_000;
/** A reason from a peer is cut to this length. */
const MAX_REASON = 1024;

/** A strand of control with its branches. `number` names it on the wire. */
export interface Run {
  owner: StrandId;
  number: number;
}

export const MAIN_RUN: Run = { owner: MAIN, number: 0 };
/** Where the runs of `anytime` blocks start from. */
export const ANYTIME: Run = { owner: "anytime", number: 0 };

/** A message that has passed, or the silence in its place. */
export interface Delivery {
  message: number;
  payload?: unknown;
  /** The run that it starts. */
  started?: Run | undefined;
  silence?: SessionError;
}

export interface Surroundings {
  machine: Machine;
  transport: Transport;
  peers: string[];
  report(violation: Violation, session: string): void;
  forget(conversation: Conversation): void;
}

function origin({ strand, hops }: Move): StrandId {
  return hops[0]?.kind === "anytime" ? ANYTIME.owner : strand.owner;
}

export class Conversation {
  /** The program has it, or will get it from `accept`. */
  isKnown = false;
  readonly #session: Session;
  readonly #inboxes = new Map<StrandId, Delivery[]>();
  readonly #numbers = new Map<StrandId, number>();
  /** Each is called after every step, until it returns true. */
  readonly #waiters = new Set<() => boolean>();
  /** The peers that have played their role to the end, and how many of each one's messages are held. */
  readonly #left = new Set<string>();
  readonly #held = new Map<string, number>();
  /** What every further operation fails with. */
  #failure: SessionError | undefined;
  #toldOfAbort = false;
  #isClosed = false;
  #calls = 0;
  #unread = 0;
  #active: bigint;
  #cancelTimer: (() => void) | undefined;

  constructor(
    readonly id: string,
    private readonly around: Surroundings,
  ) {
    this.#active = this.#now;
    this.#session = new Session(around.machine, this.#now, (finding, message, silent) => {
      if (silent && !around.machine.isOwn(message)) this.#inbox(silent.owner).push({ message, silence: finding });
      if (finding instanceof Violation) around.report(finding, id);
    });
    this.#afterStep();
  }

  get #now(): bigint {
    return this.around.transport.clock.now();
  }

  get hasEnded(): boolean {
    return this.#session.phase(this.#now) === "ended";
  }

  /** Resolves once the receiver has the message or holds it, with the run that goes on. */
  async send(run: Run, message: number, payload: unknown, startsRun: boolean): Promise<Run> {
    const { machine, transport } = this.around;
    const { to, label, fields } = machine.message(message);
    if (this.#failure) throw this.#failure;
    const { text, ...read } = readPayload(machine, message, () => stringify(fromNative(payload, fields)));
    const call = ++this.#calls;
    const admits = (move: Move): boolean => origin(move) === run.owner && move.hops.length > 0 === startsRun;
    let verdict = {} as Verdict;
    this.#session.receive({ ...read, call, admits }, (this.#active = this.#now), (given) => (verdict = given));
    const next = startsRun && verdict.taken ? { owner: verdict.taken.owner, number: randomInt(1, 2 ** 48) } : run;
    this.#numbers.set(next.owner, next.number);
    this.#afterStep();
    if (verdict.refusal) throw verdict.refusal;

    let [isWaiting, outcome] = [true, undefined as true | SessionError | undefined];
    const letter = {
      session: this.id,
      run: next.number,
      from: machine.role,
      to: machine.roleName(to),
      label,
      payload: text,
    };
    transport.send(letter, ({ held, refusal }) => {
      const error = refusal ? fromWire(refusal, label) : undefined;
      if (!held)
        this.#session.endCall(
          call,
          refusal ? (refusal.indefinite ? "indefinite" : "definite") : "acknowledged",
          this.#now,
        );
      if (refusal?.aborted) this.#session.abort(refusal.blame ?? "", refusal.reason.slice(0, MAX_REASON));
      // The program has gone on, and has no state to step back to.
      if (!isWaiting) this.#failure ??= error;
      outcome = error ?? true;
      this.#afterStep();
    });
    // If the answer is overdue, the program should hear of that, receipt or none.
    const isOverdue = (): true | undefined =>
      this.#inboxes.get(next.owner)?.some(({ silence }) => silence) === true || undefined;
    await this.#until(() => {
      const result = outcome ?? isOverdue();
      isWaiting = result === undefined;
      return result;
    });
    return next;
  }

  /** The run's next message among those that are `wanted`. */
  receive(run: Run, wanted: number[]): Promise<Delivery> {
    const { machine } = this.around;
    const senders = wanted.map((message) => machine.roleName(machine.sender(message)));
    return this.#until(() => {
      const inbox = this.#inboxes.get(run.owner) ?? [];
      const delivery = inbox.find(({ message }) => wanted.includes(message));
      if (!delivery) {
        if (senders.every((role) => this.#left.has(role) && !this.#held.get(role)))
          return new SessionEnded("the sender has left the session");
        const hasExpired =
          run !== ANYTIME &&
          !wanted.some((it) => machine.isReply(it)) &&
          this.#now > (this.#session.expiry() ?? this.#now);
        return hasExpired ? new SessionEnded("the session has expired") : undefined;
      }
      if (delivery.silence) return delivery.silence;
      this.#unread--;
      inbox.splice(inbox.indexOf(delivery), 1);
      if (inbox.length === 0) this.#inboxes.delete(run.owner);
      return delivery;
    });
  }

  /** Resolves once the message is no longer too early, or can no longer be sent at all. */
  async waitFor(run: Run, message: number): Promise<void> {
    let cancel: (() => void) | undefined;
    const isDue = (): true | undefined => {
      cancel?.();
      const earliest = firstMoment(this.#session.positions, message, (move) => origin(move) === run.owner, this.#now);
      if (earliest <= this.#now) return true;
      cancel = this.around.transport.clock.after(earliest - 1n, () => {
        this.#afterStep();
      });
      return undefined;
    };
    await this.#until(isDue).finally(() => cancel?.());
  }

  abort(cause: string | Violation): void {
    const { blame, reason } = typeof cause === "string" ? { blame: this.around.machine.role, reason: cause } : cause;
    if (this.#isClosed) return;
    this.#session.abort(blame, reason.slice(0, MAX_REASON));
    this.#afterStep();
  }

  /** Ends all waiting, and tells no peer. */
  close(reason: string): void {
    this.#failure ??= new SessionEnded(reason);
    this.#isClosed = true;
    this.#afterStep();
  }

  /** Returns whether the letter passed, or is held. */
  deliver(letter: Letter, respond: Respond): boolean {
    this.#active = this.#now;
    const isTaken = letter.close
      ? this.#takeClose(letter.from, letter.close, respond)
      : this.#takeMessage(letter, respond);
    this.#afterStep();
    return isTaken;
  }

  #takeClose(from: string, { blame, reason }: { blame: string; reason: string }, respond: Respond): false {
    if (blame) this.#session.abort(blame, reason.slice(0, MAX_REASON));
    this.#left.add(from);
    respond({});
    return false;
  }

  #takeMessage({ from, to, label, run: number, payload: text }: Letter, respond: Respond): boolean {
    const { machine } = this.around;
    const message = machine.find(from, to, label);
    if (message === undefined) {
      const refusal: Refusal = this.#session.aborted ?? machine.stranger(from, label, this.#session.expected());
      if (refusal instanceof Violation) this.around.report(refusal, this.id);
      respond({ refusal: toWire(refusal, false) });
      return false;
    }
    if (this.#unread >= MAX_UNREAD) {
      respond({ refusal: toWire(new LimitReached("unread", `of ${String(MAX_UNREAD)} unread messages`), false) });
      return false;
    }
    const { json, ...read } = readPayload(machine, message, () => text || "{}");
    let hasPassed = false;
    const count = (change: number): unknown => this.#held.set(from, (this.#held.get(from) ?? 0) + change);
    count(1);
    const arrival = { ...read, ordered: true, admits: this.#admitting(message, number) };
    const isHeld = this.#session.receive(arrival, this.#now, ({ refusal, taken }) => {
      count(-1);
      if (taken) {
        hasPassed = true;
        this.#unread++;
        const started = taken.move.hops.length > 0 ? { owner: taken.owner, number } : undefined;
        if (started) this.#numbers.set(started.owner, number);
        this.#inbox(origin(taken.move)).push({
          message,
          started,
          payload: toNative(json, machine.message(message).fields),
        });
      }
      const consequence = refusal instanceof Violation ? machine.consequence(message) : "refuse";
      respond(refusal && consequence !== "drop" ? { refusal: toWire(refusal, consequence === "abort") } : {});
    });
    if (isHeld) respond({ held: true });
    return isHeld || hasPassed;
  }

  /** Which moves a peer's message may take, given the number of its run. */
  #admitting(message: number, number: number): (move: Move) => boolean {
    if (number === 0) return () => true;
    const continues = (move: Move): boolean =>
      move.hops.length === 0 && this.#numbers.get(move.strand.owner) === number;
    if (this.#session.positions.some((position) => position.moves(message).some(continues))) return continues;
    return (move) => move.hops.length > 0 || !this.#numbers.get(move.strand.owner) || continues(move);
  }

  #inbox(owner: StrandId): Delivery[] {
    const inbox = this.#inboxes.get(owner) ?? [];
    this.#inboxes.set(owner, inbox);
    return inbox;
  }

  /** The first result of `poll` that is not undefined. An error rejects. */
  #until<T>(poll: () => T | SessionError | undefined): Promise<T> {
    return new Promise((resolve, reject) => {
      const check = (): boolean => {
        const result = poll() ?? this.#failure;
        if (result instanceof Error) reject(this.#failure && result instanceof SessionEnded ? this.#failure : result);
        else if (result !== undefined) resolve(result);
        return result !== undefined;
      };
      if (!check()) this.#waiters.add(check);
    });
  }

  #afterStep(): void {
    const { machine, transport, peers } = this.around;
    const { aborted } = this.#session;
    if (aborted && !this.#toldOfAbort) {
      this.#toldOfAbort = true;
      this.#failure ??= aborted;
      transport.cancel(this.id);
      const letter = { session: this.id, run: 0, from: machine.role, label: "", payload: "" };
      const close = { blame: aborted.blame, reason: aborted.reason };
      for (const to of peers.filter((peer) => !this.#left.has(peer)))
        transport.send({ ...letter, to, close }, () => undefined);
    }
    for (const check of this.#waiters) if (check()) this.#waiters.delete(check);
    // A run that a refusal may yet bring back keeps its number.
    if (this.#session.openCalls().length === 0) {
      const { positions } = this.#session;
      for (const owner of this.#numbers.keys()) if (!positions.some((it) => it.has(owner))) this.#numbers.delete(owner);
    }
    this.#cancelTimer?.();
    if (!this.#isClosed) this.#schedule();
  }

  #schedule(): void {
    const now = this.#now;
    const expiry = this.#session.expiry();
    const due = this.#session.nextTimer() ?? (expiry !== undefined && expiry >= now ? expiry : undefined);
    this.#cancelTimer = this.around.transport.clock.after(due ?? leavesAt(this.#session, this.#active, now), () => {
      this.#session.tick(this.#now);
      if (due === undefined) this.around.forget(this);
      else this.#afterStep();
    });
  }
}
