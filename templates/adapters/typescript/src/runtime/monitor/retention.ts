// How long a session stays in memory.

import { SECOND } from "../values/time.js";
import type { Session } from "./session.js";

export const MAX_SESSIONS = 100_000;
export const MAX_KEY_BYTES = 4096;
/** An ended session is kept for this long, so that use after the end is a violation. */
const REMEMBER = 3_600n * SECOND;
const IDLE = 24n * REMEMBER;

/** The moment after which a session that was last `active` then can go. */
export function leavesAt(session: Session, active: bigint, now: bigint): bigint {
  const [phase, expiry] = [session.phase(now), session.expiry()];
  if (expiry !== undefined) return (expiry > active ? expiry : active) + REMEMBER;
  return active + (phase === "ended" || phase === "unchecked" ? REMEMBER : IDLE);
}
