// How calls end, and the other accounts that a failure leaves open.

import { MAX_POSSIBILITIES } from "./machine.js";
import { Rejection } from "./matching.js";
import { beganWith } from "./position.js";
import { isRefuting } from "./possibility.js";
import type { Attempt, Entry, Possibility } from "./possibility.js";

/** After a definite failure the request had no effect. After an indefinite one, nobody knows. */
export type Ending = "acknowledged" | "definite" | "indefinite";

/** With more doubts than this, not every combination is tried. */
export const DOUBTS_IN_FULL = Math.log2(MAX_POSSIBILITIES);

/** Ends a call, just before the message `next` comes. Returns the possibilities that remain of this one. */
export function endCall(possibility: Possibility, call: number, ending: Ending, next: number): Possibility[] {
  const { machine } = possibility;
  const attempt = possibility.attemptOf(call);
  if (!attempt) return [possibility];
  const { request, standing } = attempt;
  const isOnce = machine.request(attempt.message)?.once === true;
  const refutes = ending === "acknowledged" || (ending === "indefinite" && (standing === "resending" || isOnce));
  if (isRefuting(attempt) && refutes) return [];
  possibility.close(call, request);
  if (standing !== "taken") return [possibility];

  const entry = possibility.entry(request);
  if (entry && entry.fate !== "happened" && ending !== "definite") {
    entry.fate = ending === "acknowledged" || isOnce ? "happened" : next;
  }
  if (ending === "acknowledged" || possibility.isAttempted(request)) return [possibility];
  if (entry?.fate === "open") {
    possibility.discard([request]);
    return dropOrphans(possibility, possibility.rebuildLeniently(), machine.sender(attempt.message));
  }
  abandonRun(possibility, attempt, ending);
  return [possibility];
}

/**
 * Drops the entries that depended on a request which did not happen. If its caller sent them
 * without waiting, it may resend only that request, so a second possibility keeps them for that.
 */
function dropOrphans(possibility: Possibility, orphans: number[], caller: number): Possibility[] {
  const first = possibility.entry(orphans[0] ?? 0);
  const kept = first && possibility.machine.sender(first.message) === caller ? [possibility.clone()] : [];
  possibility.discard(orphans);
  return [possibility, ...kept];
}

/** Ends a run whose last step would have been the reply that is now lost. */
function abandonRun(possibility: Possibility, { owner, request, message }: Attempt, ending: Ending): void {
  // Only a request that touches nothing but its run leaves the journal while it is open.
  const isUndone = !possibility.entry(request) && ending === "definite" && beganWith(owner, request);
  if (!isUndone && !possibility.position.onlyAwaitsReply(owner, message)) return;
  possibility.position.remove(owner);
  const last = possibility.journal.findLast((entry) => entry.owner === owner && !entry.parked);
  if (!last) {
    possibility.base?.remove(owner);
    return;
  }
  last.abandonsRun = true;
  // With its run gone, it makes no difference whether it happened.
  if (possibility.touchesOnlyItsRun(last)) last.fate = "happened";
}

/** Forgets each of these doubtful requests whose effects later messages have all overwritten. */
export function forgetIfMoot(possibility: Possibility, doubts: number[]): void {
  for (const doubt of doubts) {
    const other = without(possibility, [], [doubt]).at(-1);
    if (other?.position.equals(possibility.position)) Object.assign(possibility, other);
  }
}

/** The doubts, which are first thinned out if there are too many to try every combination. */
export function weightyDoubts(possibility: Possibility): number[] {
  const doubts = possibility.doubts();
  if (doubts.length <= DOUBTS_IN_FULL) return doubts;
  forgetIfMoot(possibility, doubts);
  return possibility.doubts();
}

/** The possibilities in which some of these doubtful requests did not happen. */
export function alternatives(possibility: Possibility, doubts: number[]): Possibility[] {
  let subsets: number[][];
  if (doubts.length <= DOUBTS_IN_FULL) {
    subsets = Array.from({ length: 2 ** doubts.length - 1 }, (_, mask) =>
      doubts.filter((_, bit) => ((mask + 1) >> bit) & 1),
    );
  } else {
    // The likeliest: an outage that lost all from some moment on, or one lost request.
    const half = MAX_POSSIBILITIES / 2;
    const tails = doubts.slice(0, Math.min(half, doubts.length - 1)).map((_, index) => doubts.slice(index));
    subsets = [
      ...tails,
      ...doubts
        .slice(-half)
        .reverse()
        .map((doubt) => [doubt]),
    ];
  }
  return subsets.flatMap((lost) => without(possibility, doubts, lost));
}

function without(possibility: Possibility, doubts: number[], lost: number[]): Possibility[] {
  const entries = lost.flatMap((serial) => possibility.entry(serial) ?? []);
  const other = possibility.clone();
  other.discard(lost);
  for (const doubt of doubts) other.confirm(doubt);
  // What came while the call was open relied on it in good faith; what came later did not.
  const isInGoodFaith = ({ serial }: Entry): boolean =>
    entries.some((entry) => typeof entry.fate === "number" && entry.serial <= serial && serial < entry.fate);
  const orphans = other.rebuild(isInGoodFaith);
  const [first] = entries;
  return orphans instanceof Rejection || !first ? [] : dropOrphans(other, orphans, other.machine.sender(first.message));
}
