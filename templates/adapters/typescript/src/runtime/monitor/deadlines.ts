// When silence becomes a fault, and when a session ends by expiry.

import type { Clause } from "../ir.js";
import { isUpper, lastMoment, threshold } from "./checks.js";
import { MAIN } from "./position.js";
import type { Move, Position, Strand } from "./position.js";

/** The last moment at which a strand can take any of its edges. */
export interface Deadline {
  at: bigint;
  strand: Strand;
  /** The message that stays possible for longest, and the clause that then rules it out. */
  message: number;
  clause: Clause;
}

/** Tells a deadline from all others of its session. */
export function nameOf({ strand, at }: Deadline): string {
  return `${strand.id}@${String(at)}`;
}

function earliest(deadlines: (Deadline | undefined)[]): Deadline | undefined {
  return deadlines.reduce((first, next) => (next && (!first || next.at < first.at) ? next : first), undefined);
}

/** Undefined if any is. */
export function latest(deadlines: (Deadline | undefined)[]): Deadline | undefined {
  return deadlines.reduce((last, next) => last && next && (next.at > last.at ? next : last), deadlines[0]);
}

export function deadlineOf(position: Position, strand: Strand, now: bigint): Deadline | undefined {
  const { machine } = position;
  const state = position.stateOf(strand);
  // Nothing is due before the branches end, and they may yet restart the clock.
  if (state.final || !position.branchesMayEnd(strand)) return undefined;
  const scope = position.scope(strand, [], now);
  const closings = state.edges.map(({ message, bounds = [] }) =>
    earliest(
      bounds.map((bound) => {
        const at = lastMoment(bound, scope, machine.slack(message));
        return at === undefined ? undefined : { at, strand, message, clause: bound.clause };
      }),
    ),
  );
  const deadline = latest(closings);
  if (!deadline) return undefined;
  // Silence is no fault once the session has expired.
  const expires = lastMoment(machine.expiry(state, deadline.message), scope, machine.slack(deadline.message));
  const isKnown = machine.message(deadline.message).skew?.may_be_earlier !== true;
  return expires === undefined || (isKnown && deadline.at < expires) ? deadline : undefined;
}

/** The first deadline of any strand that has not been reported. */
export function nextDeadline(position: Position, spent: Set<string>, now: bigint): Deadline | undefined {
  const deadlines = position.strands.map((strand) => deadlineOf(position, strand, now));
  return earliest(deadlines.filter((deadline) => deadline && !spent.has(nameOf(deadline))));
}

/** The moment after which the session has ended quietly, for its peers too. */
export function expiryOf(position: Position, now: bigint): bigint | undefined {
  const main = position.strand(MAIN);
  return lastMoment(position.stateOf(main).expiry, position.scope(main, [], now), position.machine.tolerance);
}

/** When the role's own message ceases to be too early for some move that `admits` allows. */
export function firstMoment(
  positions: Position[],
  message: number,
  admits: (move: Move) => boolean,
  now: bigint,
): bigint {
  const opening = (position: Position, { strand, edge }: Move): bigint => {
    const lower = (edge.bounds ?? []).filter((bound) => !isUpper(bound));
    const moments = lower.map((bound) => threshold(bound, position.scope(strand, [], now), 0n));
    return moments.reduce<bigint>((last, next) => (typeof next === "bigint" && next > last ? next : last), now);
  };
  const each = positions.flatMap((position) =>
    position
      .moves(message)
      .filter(admits)
      .map((move) => opening(position, move)),
  );
  return each.reduce((first, next) => (next < first ? next : first), each[0] ?? now);
}
