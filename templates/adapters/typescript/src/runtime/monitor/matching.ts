// Finds the moves that a message can make from one position, or the reason why it has none.

import { LimitReached } from "../errors.js";
import { same } from "../values/value.js";
import type { Value } from "../values/value.js";
import { assign, Breach, check } from "./checks.js";
import type { Objection, Write } from "./checks.js";
import { deadlineOf, nameOf } from "./deadlines.js";
import { MAX_OVERLAP } from "./machine.js";
import { isBranch } from "./position.js";
import type { Move, Position, Strand, StrandId } from "./position.js";

export interface Query {
  message: number;
  payload: Value[];
  arrived: bigint;
  /** When it was last sent. It is the time that an assignment reads. */
  retried: bigint;
  /** Only this run may take the message, as when it answers that run's request. */
  owner?: StrandId | undefined;
  /** Of the moves that this admits, only those of the oldest strand count. */
  admits?: ((move: Move) => boolean) | undefined;
  /** The message goes on whatever its guards say. */
  forced?: boolean;
}

export type Step = [Move, Write[]];

/** Why a message cannot be taken, gathered over all possibilities. */
export class Rejection {
  /** The deadline that a late message has missed. */
  missed: string | undefined;
  /** It has overtaken another peer's message, and may wait for as long as it takes. */
  waits = false;
  /** It may have overtaken its own sender's, and may wait for the tolerance. */
  overtakes = false;

  /** With no objection, no edge carries the message. */
  constructor(public objection?: Objection) {}

  /** Keeps the first objection, unless a limit stopped an edge that might have let it pass. */
  merge(other: Rejection): this {
    this.waits ||= other.waits;
    this.overtakes ||= other.overtakes;
    if (!this.objection || other.objection instanceof LimitReached) {
      this.objection = other.objection;
      this.missed = other.missed;
    }
    return this;
  }
}

export function tooMuchOverlap(): LimitReached {
  return new LimitReached("overlap", `of ${String(MAX_OVERLAP)} overlapping runs or calls`);
}

/** Whether a message would do the same in either run, so that only one need be tried. */
function areTwins(position: Position, one: Strand, other: Strand): boolean {
  const isPlain = !isBranch(one) && !position.stateOf(one).forks;
  return isPlain && one.state === other.state && one.parent === other.parent && same(one.slots, other.slots);
}

export function match(position: Position, query: Query): Step[] | Rejection {
  const { machine } = position;
  const { message, owner, admits, forced = false } = query;
  const steps: Step[] = [];
  const rejection = new Rejection();
  const objecting = new Set<Strand>();
  for (const move of position.moves(message)) {
    const { strand, hops, edge } = move;
    if ((owner ?? strand.owner) !== strand.owner || admits?.(move) === false) continue;
    rejection.waits ||= !move.free;
    const last = steps.at(-1)?.[0];
    if (admits && last && last.strand !== strand) break;
    if (!move.free || (last?.edge === edge && areTwins(position, last.strand, strand))) continue;

    const scope = position.scope(strand, query.payload, query.arrived);
    // A call that began in time may be answered after the expiry.
    const lasts = machine.isReply(message) || machine.message(message).skew?.may_be_later === true;
    const expiry = hops[0]?.kind === "anytime" || lasts ? undefined : machine.expiry(position.stateOf(strand), message);
    let objection = forced ? undefined : check(edge, scope, machine.slack(message), expiry);
    if (hops.length > 0 && position.strands.length >= MAX_OVERLAP) objection = tooMuchOverlap();
    const result = objection ?? assign(edge, { ...scope, now: query.retried }, machine.monitor.slots, forced);
    if (Array.isArray(result)) {
      steps.push([move, result]);
      continue;
    }
    objecting.add(strand);
    const refusal = new Rejection(result);
    const deadline =
      result instanceof Breach && result.isLate ? deadlineOf(position, strand, query.arrived) : undefined;
    refusal.missed = deadline && nameOf(deadline);
    rejection.merge(refusal);
  }
  if (steps.length > 0) return steps;
  // A strand that has an edge for the message has judged it, and waits for nothing.
  for (const strand of position.strands.filter((it) => !objecting.has(it) && (owner ?? it.owner) === it.owner)) {
    const { waiting = [], overtaking = [] } = position.stateOf(strand);
    rejection.waits ||= waiting.includes(message);
    rejection.overtakes ||= overtaking.includes(message);
  }
  return rejection;
}
