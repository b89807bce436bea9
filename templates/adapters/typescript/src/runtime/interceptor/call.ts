// One gRPC call to a method that the wire binds, on either side of it.

import { Metadata, status } from "@grpc/grpc-js";
import type { MethodDefinition, StatusObject } from "@grpc/grpc-js";

import { Aborted, LimitReached, Violation } from "../errors.js";
import type { Exchange, Mapping } from "../ir.js";
import type { Ending } from "../monitor/calls.js";
import type { Refusal } from "../monitor/session.js";
import { Unfit } from "./protobuf.js";
import { readsBody, Seen } from "./seen.js";
import type { Sighting } from "./seen.js";
import type { Table, Tracked } from "./table.js";

const REFUSED = "sessc-refused";
const ABORTED = "sessc-aborted";
/** Clients commonly refuse more than 8 KiB of trailers. */
const MAX_DETAILS = 2048;
/** How many requests of a stream that has had no reply can still be undone. */
const UNDOABLE = 16;
/** The errors after which a request has had no effect. */
const DEFINITE = [
  status.INVALID_ARGUMENT,
  status.NOT_FOUND,
  status.ALREADY_EXISTS,
  status.PERMISSION_DENIED,
  status.FAILED_PRECONDITION,
  status.OUT_OF_RANGE,
  status.UNIMPLEMENTED,
  status.UNAUTHENTICATED,
];

export interface Bound extends Exchange {
  lenient: boolean;
}

/** A message goes on, is dropped, or ends its call with this status. */
export type Fate = "pass" | "drop" | StatusObject;

type Outcome = Ending | { sighting: Sighting; key: Mapping | null };

let calls = 0;

export class WatchedCall {
  readonly #id = ++calls;
  readonly #isUnary: boolean;
  readonly #stream = `stream-${String(this.#id)}`;
  /** The session in which a unary call is open. */
  #tracked: Tracked | undefined;
  /** On a stream, the session of the latest message that named one, and whether there were others. */
  #session: string | undefined;
  #isShared = false;
  /** Each discards a message that is held. */
  readonly #withdrawals = new Set<() => void>();
  /** A stream's requests that the server has yet to show that it took. */
  readonly #open: [Tracked, number][] = [];
  /** "assumed": some requests count as happened although the server has answered none. */
  #progress: "unanswered" | "assumed" | "answered" = "unanswered";
  #hasForwarded = false;
  #isOver = false;

  constructor(
    private readonly table: Table,
    private candidates: Bound[],
    readonly method: MethodDefinition<unknown, unknown>,
    private readonly head: Metadata,
  ) {
    this.#isUnary = !method.requestStream && !method.responseStream;
    const seen = new Seen({ metadata: [head], stream: this.#stream });
    this.candidates = candidates.filter(
      ({ conditions }) => seen.allHold(conditions.filter((it) => !readsBody(it))) !== false,
    );
    // A server may speak first, and its messages then need the key that the head gave.
    const key = this.candidates[0]?.session;
    const session = key && !readsBody(key) ? seen.key(key) : undefined;
    if (typeof session === "string") this.#session = session;
  }

  /** The request, or one message of a stream of them. */
  async request(message: unknown): Promise<Fate> {
    const seen = new Seen({
      metadata: [this.head],
      body: () => this.method.requestSerialize(message),
      stream: this.#stream,
    });
    const exchange = this.candidates.find(({ conditions }) => seen.allHold(conditions) !== false);
    if (!this.method.requestStream) this.candidates = exchange ? [exchange] : [];
    let fate: Fate = "pass";
    if (exchange) {
      const { request, session: key, retry, conditions, lenient } = exchange;
      const session = this.#isUnary ? undefined : this.#join(seen, key);
      const holds = seen.allHold(conditions);
      const sighting = request && seen.sight(request, key, retry, holds instanceof Unfit ? holds : undefined);
      if (sighting)
        fate = await this.#judge(
          this.#isUnary ? sighting : { ...sighting, session },
          "request",
          lenient && conditions.length === 0,
        );
    }
    this.#hasForwarded ||= fate === "pass";
    return fate;
  }

  /** One message from the server, on a call that is not unary. */
  async streamedReply(head: Metadata, message: unknown): Promise<Fate> {
    const seen = new Seen({
      metadata: [head],
      body: () => this.method.responseSerialize(message),
      stream: this.#stream,
    });
    this.#settleOpen("acknowledged");
    const outcome = this.#match(seen, status.OK);
    return typeof outcome === "string" ? "pass" : this.#judgeReply(seen, outcome);
  }

  /** The call's status, with the reply of a unary call. */
  async end(head: Metadata, reply: unknown, { code, details, metadata }: StatusObject): Promise<Fate> {
    const body = code === status.OK && reply !== undefined ? () => this.method.responseSerialize(reply) : undefined;
    const seen = new Seen({ metadata: [head, metadata], body, code, details, stream: this.#stream });
    const [[refused], [blame]] = [metadata.get(REFUSED), metadata.get(ABORTED)];
    if (this.#tracked && typeof blame === "string")
      this.table.abort(this.#tracked, blame, "a peer has found a violation");
    let outcome: Outcome = refused === "request" ? "definite" : "indefinite";
    if (refused === undefined)
      outcome = code === status.OK && !this.#isUnary ? "acknowledged" : this.#match(seen, code);
    this.#settleOpen(typeof outcome === "string" ? outcome : "acknowledged");
    const fate = typeof outcome === "string" ? "pass" : await this.#judgeReply(seen, outcome);
    this.#close(typeof outcome === "string" ? outcome : "indefinite");
    return fate;
  }

  /** Does nothing once the call has ended. */
  cancel(): void {
    this.#close(this.#hasForwarded ? "indefinite" : "definite");
  }

  #close(ending: Ending): void {
    this.#isOver = true;
    if (this.#tracked) this.table.endCall(this.#tracked, this.#id, ending);
    this.#tracked = undefined;
    for (const withdraw of this.#withdrawals) withdraw();
    this.#settleOpen(ending);
  }

  #keepOpen(tracked: Tracked, call: number): void {
    const kept = this.#progress === "answered" ? 0 : UNDOABLE;
    const taken = this.#open.push([tracked, call]) - kept;
    if (taken > 0 && kept > 0) this.#progress = "assumed";
    for (const [session, old] of this.#open.splice(0, taken)) this.table.endCall(session, old, "acknowledged");
  }

  #settleOpen(ending: Ending): void {
    // Latest first, since each may stand on the one before it.
    for (const [tracked, call] of this.#open.splice(0).reverse()) {
      // The client may well start again, and would be blamed for repeating itself.
      if (ending === "definite" && this.#progress === "assumed")
        this.table.giveUp(tracked, "a stream failed, and is too long to undo");
      else this.table.endCall(tracked, call, ending);
    }
    this.#progress = "answered";
  }

  /** The session of a stream's message. One whose key is left at zero joins the one before it. */
  #join(seen: Seen, key: Mapping | null): string | undefined {
    if (this.#session !== undefined && (!key || seen.isZero(key))) return this.#session;
    const named = seen.key(key);
    if (typeof named !== "string") return undefined;
    this.#isShared ||= this.#session !== undefined && this.#session !== named;
    return (this.#session = named);
  }

  #match(seen: Seen, code: status): Outcome {
    const succeeded = code === status.OK;
    /** Why an earlier `undo` might have fitted. */
    let undecided: Unfit | undefined;
    for (const { statuses, conditions, meaning, session } of this.candidates.flatMap(({ replies }) => replies)) {
      const fits =
        statuses.length > 0
          ? statuses.some(({ start, end }) => start <= code.valueOf() && code.valueOf() <= end)
          : succeeded;
      const holds = fits && seen.allHold(conditions);
      const fault = holds instanceof Unfit ? holds : undefined;
      if (!holds || (fault && !succeeded)) continue;
      if (meaning !== "undo")
        return { sighting: seen.sight(meaning.message, session, null, fault ?? undecided), key: session };
      if (!fault) return "definite";
      undecided = fault;
    }
    if (undecided) return "indefinite";
    return succeeded ? "acknowledged" : DEFINITE.includes(code) ? "definite" : "indefinite";
  }

  #judgeReply(seen: Seen, { sighting, key }: Exclude<Outcome, Ending>): Promise<Fate> {
    const lenient = this.candidates.every(
      (it) => it.lenient && it.replies.every(({ conditions }) => conditions.length === 0),
    );
    return this.#judge(this.#isUnary ? sighting : { ...sighting, session: this.#join(seen, key) }, "reply", lenient);
  }

  async #judge(sighting: Sighting, side: "request" | "reply", lenient: boolean): Promise<Fate> {
    if (this.#isOver) return "drop";
    const call = this.#isUnary ? this.#id : ++calls;
    const arrival = this.table.arrival(sighting, call, lenient);
    let tracked = this.#tracked;
    const fate = await new Promise<Fate>((resolve) => {
      const withdraw = (): void => {
        if (tracked) this.table.endCall(tracked, call, "definite");
        resolve("drop");
      };
      const decide = (refusal: Refusal | undefined): void => {
        this.#withdrawals.delete(withdraw);
        resolve(refusal ? this.#refuse(refusal, sighting.message, side) : "pass");
      };
      this.#withdrawals.add(withdraw);
      if (side === "request" || !this.#isUnary) {
        tracked = this.table.request(sighting.session, arrival, decide);
        if (this.#isUnary) this.#tracked = tracked;
      } else if (tracked) {
        this.table.reply(tracked, sighting.session, arrival, decide);
      } else {
        decide(undefined);
      }
    });
    if (tracked && fate === "pass" && !this.#isUnary) {
      if (side === "request") this.#keepOpen(tracked, call);
      else this.table.endCall(tracked, call, "acknowledged");
    }
    return fate;
  }

  #refuse(refusal: Refusal, message: number, side: "request" | "reply"): Fate {
    const consequence = refusal instanceof Violation ? this.table.machine.consequence(message) : "refuse";
    if (consequence === "drop" || this.#isShared) return "drop";
    const metadata = new Metadata();
    metadata.set(REFUSED, side);
    const isLimit = refusal instanceof LimitReached;
    if (!isLimit && (consequence === "abort" || refusal instanceof Aborted))
      metadata.set(ABORTED, encodeURI(refusal.blame));
    const code = isLimit
      ? status.RESOURCE_EXHAUSTED
      : side === "request"
        ? status.FAILED_PRECONDITION
        : status.INTERNAL;
    return { code, details: refusal.message.slice(0, MAX_DETAILS), metadata };
  }
}

/** Runs a call's steps in one direction in order, although a held message makes one wait. */
export class Turns {
  #last: Promise<unknown> = Promise.resolve();

  take(step: () => unknown): void {
    this.#last = this.#last.then(step);
  }
}

/** What the caller of a dropped request is told. */
export function emptySuccess(): StatusObject {
  return { code: status.OK, details: "OK", metadata: new Metadata() };
}
