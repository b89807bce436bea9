// The ways in which one possibility can accept a message: as new, as a retry or as a reply.

import { LimitReached } from "../errors.js";
import { same } from "../values/value.js";
import type { Value } from "../values/value.js";
import { MAX_HISTORY, MAX_OVERLAP } from "./machine.js";
import { match, Rejection, tooMuchOverlap } from "./matching.js";
import type { Step } from "./matching.js";
import { MAIN } from "./position.js";
import type { Move, StrandId } from "./position.js";
import { isRefuting } from "./possibility.js";
import type { Attempt, Entry, Identity, Possibility } from "./possibility.js";

export interface Arrival {
  message: number;
  /** One value for each of the message's fields. */
  payload: Value[];
  /** The message answers this call if it is open, and opens it otherwise. */
  call?: number | undefined;
  /** Present on a request that may be a retry, or be retried. */
  identity?: Identity | undefined;
  /** Why the payload could not be read. */
  fault?: string | undefined;
  /** All of the sender's messages come in order, so this one cannot have overtaken another. */
  ordered?: boolean;
  /** On the session wire a message says which run it is for, and is no call's reply. */
  admits?: (move: Move) => boolean;
}

/** A message whose turn has come. */
export interface Candidate extends Arrival {
  serial: number;
  arrived: bigint;
  now: bigint;
}

/** A move that was taken, and the owner of the strand that took its edge. */
export interface Taken {
  move: Move;
  owner: StrandId;
}

export interface Way {
  kind: "edge" | "retry" | "other";
  /** Changes the possibility that the way was found in, or a copy of that. */
  accept(possibility: Possibility): Taken | undefined;
}

type Ways = Way[] | Rejection;

function way(kind: Way["kind"], change: (possibility: Possibility) => unknown): Way {
  return { kind, accept: (possibility) => void change(possibility) };
}

function either(first: Ways, second: Ways): Ways {
  if (first instanceof Rejection) return second instanceof Rejection ? first.merge(second) : second;
  return second instanceof Rejection ? first : [...first, ...second];
}

function entryOf(it: Candidate, owner: StrandId, answers: number | undefined): Entry {
  return {
    serial: it.serial,
    message: it.message,
    payload: it.payload,
    moments: { arrived: it.arrived, delivered: it.now, retried: it.now },
    owner,
    edge: undefined,
    answers,
    identity: answers === undefined ? it.identity : undefined,
    fate: "happened",
    abandonsRun: false,
    parked: false,
  };
}

export function waysOf(possibility: Possibility, it: Candidate): Ways {
  const { machine, journal, attempts, remembered } = possibility;
  const { message, call, identity } = it;
  const answered = attempts.find(
    (attempt) =>
      attempt.call === call &&
      (call === undefined
        ? machine.answers(message, attempt.message)
        : machine.sender(attempt.message) !== machine.sender(message)),
  );
  if (answered) {
    const asReply = replyWays(possibility, it, { ...answered });
    return call === undefined ? either(asReply, newWays(possibility, it)) : asReply;
  }
  if (journal.length >= MAX_HISTORY) {
    return new Rejection(new LimitReached("history", `of ${String(MAX_HISTORY)} messages after an open call`));
  }
  if (attempts.length >= MAX_OVERLAP) return new Rejection(tooMuchOverlap());
  if (!identity) return newWays(possibility, it);

  const retryOf = ({ serial, owner }: { serial: number; owner: StrandId }): Way[] => [
    way("retry", (copy) => {
      retry(copy, it, serial, owner);
    }),
  ];
  if (identity.retryKey !== undefined) {
    const earlier = [...remembered, ...journal].findLast(
      (other) => other.message === message && same(other.identity, identity),
    );
    if (earlier) return retryOf(earlier);
  }
  // With no key to tell, a repeat that the protocol also allows as new may be either.
  const requests = machine.request(message)?.idempotent ? [...remembered.filter(({ last }) => last), ...journal] : [];
  const last = requests.findLast((other) => machine.isRequestLike(other.message, message));
  const isRepeat = last?.message === message && last.identity?.digest === identity.digest;
  return isRepeat ? either(retryOf(last), newWays(possibility, it)) : newWays(possibility, it);
}

function newWays(possibility: Possibility, it: Candidate, answering?: Attempt): Ways {
  const steps = match(possibility.position, { ...it, retried: it.now, owner: answering?.owner });
  if (steps instanceof Rejection) return steps;
  return steps.map((step): Way => ({ kind: "edge", accept: (copy) => take(copy, it, step, answering) }));
}

function answer(possibility: Possibility, { call, request }: Attempt): void {
  possibility.close(call, request);
  possibility.confirm(request);
}

/** A retry does not restart a deadline that began before its request, and need not meet it again. */
function hasMetOlderDeadline(possibility: Possibility, reply: Entry, request: number): boolean {
  const { slots } = possibility.machine.monitor;
  const restarted = possibility.entry(request)?.edge?.resets ?? [];
  const bounds = reply.edge?.bounds ?? [];
  return bounds.some(({ clock }) => slots[clock]?.kind.clock?.restarts_on_retry && !restarted.includes(clock));
}

function replyWays(possibility: Possibility, it: Candidate, attempt: Attempt): Ways {
  const { request } = attempt;
  const close = way("other", (copy) => {
    answer(copy, attempt);
  });
  if (isRefuting(attempt)) return new Rejection();
  if (attempt.standing === "void" || possibility.remembered.some((old) => old.serial === request && old.answered))
    return [close];
  if (possibility.entry(request)?.parked) {
    const park = (copy: Possibility): void => {
      answer(copy, attempt);
      copy.journal.push({ ...entryOf(it, attempt.owner, request), parked: true });
    };
    return [way("other", park)];
  }
  const index = possibility.journal.findLastIndex((entry) => entry.serial === request || entry.answers === request);
  const first = possibility.journal[index];
  if (first?.answers !== request) return newWays(possibility, it, attempt);

  // A fresh reply takes the place of an earlier one.
  const replaced = possibility.clone();
  replaced.close(attempt.call, request);
  const { arrived } = hasMetOlderDeadline(possibility, first, request) ? first.moments : it;
  replaced.journal[index] = entryOf({ ...it, arrived }, attempt.owner, request);
  const orphans = replaced.rebuild((entry) => entry.serial !== it.serial);
  if (orphans instanceof Rejection) return orphans;
  // The caller has acted on the earlier reply in a way that this one would not allow.
  if (orphans.length > 0) return [close];
  const replace = way("edge", (copy) => Object.assign(copy, replaced));
  return attempt.overlapped ? [replace, close] : [replace];
}

function take(possibility: Possibility, it: Candidate, step: Step, answering: Attempt | undefined): Taken {
  const { machine } = possibility;
  const isReply = answering !== undefined || (machine.isReply(it.message) && !it.admits);
  const opens = it.call !== undefined && !isReply;
  if (opens || it.identity) possibility.base ??= possibility.position.clone();
  const owner = possibility.position.take(...step, it.serial, {
    arrived: it.arrived,
    delivered: it.now,
    retried: it.now,
  });
  let answers = answering?.request;
  if (answering) {
    answer(possibility, answering);
  } else if (isReply) {
    // A reply with no call answers the run's latest request that it can.
    const latest = possibility.journal.findLast(
      (entry) => entry.owner === owner && (entry.message === it.message || machine.answers(it.message, entry.message)),
    );
    if (latest?.message !== it.message) answers = latest?.serial;
  }
  const entry: Entry = { ...entryOf(it, owner, answers), edge: step[0].edge, fate: opens ? "open" : "happened" };
  if (opens) addAttempt(possibility, it, it.serial, owner);
  if (possibility.base) {
    possibility.journal.push(entry);
    possibility.unpark();
  } else {
    possibility.remember(entry);
  }
  return { move: step[0], owner };
}

function addAttempt(possibility: Possibility, { call, message }: Candidate, request: number, owner: StrandId): Attempt {
  possibility.close(undefined, request);
  const others = possibility.attempts.filter((other) => other.request === request);
  for (const other of others) other.overlapped = true;
  const attempt: Attempt = { call, request, message, owner, overlapped: others.length > 0, standing: "taken" };
  possibility.attempts.push(attempt);
  return attempt;
}

function retry(possibility: Possibility, it: Candidate, request: number, owner: StrandId): void {
  const attempt = addAttempt(possibility, it, request, owner);
  const entry = possibility.entry(request);
  if (!entry) return;
  // This may be the first attempt to reach the callee.
  const delivered = entry.fate === "happened" ? entry.moments.delivered : it.now;
  entry.moments = { ...entry.moments, delivered, retried: it.now };
  if (it.call === undefined) entry.fate = "happened";
  const ofRun = possibility.journal.filter((other) => other.owner === owner);
  for (const other of ofRun) other.abandonsRun = false;
  const revived = possibility.clone();
  if (revived.rebuildLeniently().length === 0) {
    Object.assign(possibility, revived);
    return;
  }
  // The revived run would stand in the way of a message that waited for all runs.
  for (const last of ofRun.slice(-1)) last.abandonsRun = true;
  attempt.standing = "void";
}

/** Sets a possibility aside for a request that it does not allow. False if the message refutes it at once. */
export function lieDormant(possibility: Possibility, { call, message, payload, serial }: Candidate): boolean {
  if (call === undefined || possibility.attemptOf(call) || possibility.machine.isReply(message)) return false;
  const resends = possibility.journal.some(
    (entry) => possibility.isInDoubt(entry) && entry.message === message && same(entry.payload, payload),
  );
  const standing = resends ? "resending" : "refuting";
  possibility.attempts.push({ call, request: serial, message, owner: MAIN, overlapped: false, standing });
  return true;
}
