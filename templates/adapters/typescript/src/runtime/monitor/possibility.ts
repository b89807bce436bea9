// One account of what has happened in a session.
//
// A failed call must be undone, and a retried one gets a new reply, while the effects of later
// messages stay. So a possibility keeps a journal of the messages that may still change, and the
// position before them. To change one, it edits the journal and takes the messages again.

import type { Edge } from "../ir.js";
import { same } from "../values/value.js";
import type { Value } from "../values/value.js";
import type { Machine } from "./machine.js";
import { match, Rejection } from "./matching.js";
import { beganWith } from "./position.js";
import type { Moments, Position, StrandId } from "./position.js";

/** Past this length, the journal keeps only what an open call may have to undo. */
const JOURNAL_WINDOW = 256;
/** Requests with a retry key that are remembered after they have left the journal. */
const REMEMBERED = 1024;

/** What a repeated request is recognised by. */
export interface Identity {
  digest: string;
  retryKey: string | undefined;
}

export interface Entry {
  /** Counts the session's messages from 1. */
  serial: number;
  message: number;
  payload: Value[];
  moments: Moments;
  /** The run that took it, and the edge: taking it again prefers the same. */
  owner: StrandId;
  edge: Edge | undefined;
  /** The request that it answers. */
  answers: number | undefined;
  identity: Identity | undefined;
  /**
   * "open" until an attempt at the call ends. A number means that one failed indefinitely, just
   * before the message with that serial: the entry then stands for both outcomes.
   */
  fate: "open" | "happened" | number;
  /** Its run ends here, since the reply that would have finished it was lost. */
  abandonsRun: boolean;
  /** It depends on a request that was undone, and counts once that is sent again. */
  parked: boolean;
}

/** One sending of a request, which awaits its end. */
export interface Attempt {
  call: number | undefined;
  request: number;
  message: number;
  owner: StrandId;
  /** Another attempt was open beside it, so the caller may act on either's reply. */
  overlapped: boolean;
  /**
   * "void": its request was dropped, so its end changes nothing. "refuting": only other
   * possibilities allow the request, and this one lies dormant unless the call fails. "resending":
   * likewise, for a request that is in doubt here.
   */
  standing: "taken" | "void" | "refuting" | "resending";
}

export interface Remembered {
  serial: number;
  message: number;
  owner: StrandId;
  identity: Identity;
  answered: boolean;
  /** No later request to the same callee has left the journal. */
  last: boolean;
}

export function isRefuting({ standing }: Attempt): boolean {
  return standing === "refuting" || standing === "resending";
}

/** Takes the message at `position`. With `lenient`, a guard that fails now does not stop it. */
function retake(entry: Entry, position: Position, lenient: boolean): Rejection | undefined {
  const { message, payload, moments, serial } = entry;
  const query = {
    message,
    payload,
    arrived: moments.arrived,
    retried: moments.retried,
    owner: beganWith(entry.owner, serial) ? undefined : entry.owner,
  };
  const strict = match(position, query);
  const steps = strict instanceof Rejection && lenient ? match(position, { ...query, forced: true }) : strict;
  const step = steps instanceof Rejection ? undefined : (steps.find(([move]) => move.edge === entry.edge) ?? steps[0]);
  if (!step) return strict as Rejection;
  entry.edge = step[0].edge;
  entry.owner = position.take(...step, serial, moments);
  if (entry.abandonsRun) position.remove(entry.owner);
  return undefined;
}

export class Possibility {
  /** The position before the journal's first entry, while there is a journal. */
  base: Position | undefined;
  journal: Entry[] = [];
  attempts: Attempt[] = [];
  /** Requests that have left the journal and can still be retried, oldest first. */
  remembered: Remembered[] = [];

  constructor(public position: Position) {}

  get machine(): Machine {
    return this.position.machine;
  }

  get isDormant(): boolean {
    return this.attempts.some(isRefuting);
  }

  clone(): Possibility {
    const copy = new Possibility(this.position.clone());
    copy.base = this.base?.clone();
    copy.journal = this.journal.map((entry) => ({ ...entry }));
    copy.attempts = this.attempts.map((attempt) => ({ ...attempt }));
    copy.remembered = this.remembered.map((request) => ({ ...request }));
    return copy;
  }

  entry(serial: number): Entry | undefined {
    return this.journal.findLast((entry) => entry.serial === serial);
  }

  attemptOf(call: number): Attempt | undefined {
    return this.attempts.find((attempt) => attempt.call === call);
  }

  isAttempted(request: number): boolean {
    return this.attempts.some((attempt) => attempt.request === request && attempt.call !== undefined);
  }

  /** While a retry is open, the request counts as happened. */
  isInDoubt(entry: Entry): boolean {
    return typeof entry.fate === "number" && !this.isAttempted(entry.serial);
  }

  doubts(): number[] {
    return this.journal.filter((entry) => this.isInDoubt(entry)).map((entry) => entry.serial);
  }

  /** The doubt that keeps an overlong journal from being settled. */
  staleDoubt(): number | undefined {
    const [oldest] = this.journal;
    return oldest && this.journal.length > JOURNAL_WINDOW && this.isInDoubt(oldest) ? oldest.serial : undefined;
  }

  /** Whether removing its run is all that undoing the entry takes. */
  touchesOnlyItsRun({ owner, serial, edge }: Entry): boolean {
    return beganWith(owner, serial) && edge !== undefined && !this.machine.touchesShared(edge);
  }

  close(call: number | undefined, request: number): void {
    this.attempts = this.attempts.filter((attempt) => attempt.call !== call || attempt.request !== request);
  }

  confirm(request: number): void {
    const entry = this.entry(request);
    if (entry) entry.fate = "happened";
  }

  discard(serials: number[]): void {
    this.journal = this.journal.filter((entry) => !serials.includes(entry.serial));
    for (const attempt of this.attempts) if (serials.includes(attempt.request)) attempt.standing = "void";
  }

  /**
   * Recomputes the position. An entry that no longer fits is parked if it is `lenient`, and
   * refutes this possibility otherwise. Returns the entries that were parked.
   */
  rebuild(lenient: (entry: Entry) => boolean): number[] | Rejection {
    const position = this.base?.clone();
    if (!position) return [];
    const orphans: number[] = [];
    for (const entry of this.journal.filter(({ parked }) => !parked)) {
      if (entry.answers === undefined || !orphans.includes(entry.answers)) {
        const rejection = retake(entry, position, lenient(entry));
        if (!rejection) continue;
        if (!lenient(entry)) return rejection;
      }
      entry.parked = true;
      orphans.push(entry.serial);
    }
    this.position = position;
    return orphans;
  }

  rebuildLeniently(): number[] {
    return this.rebuild(() => true) as number[];
  }

  /** Takes the parked entries that fit by now, in their order. */
  unpark(): void {
    for (const entry of this.journal.filter(({ parked }) => parked)) {
      if (retake(entry, this.position, true)) return;
      entry.parked = false;
      this.journal = [...this.journal.filter((other) => other !== entry), entry];
    }
  }

  /** Moves the entries that can no longer change out of the journal. */
  settle(): void {
    const kept = this.journal.findIndex((entry, index) => this.#mustStay(entry, index));
    if (kept < 0) this.base = undefined;
    for (const entry of this.journal.splice(0, kept < 0 ? Infinity : kept)) {
      this.close(undefined, entry.serial);
      if (entry.parked) {
        this.discard([entry.serial]);
      } else {
        if (this.base) retake(entry, this.base, true);
        this.remember(entry);
      }
    }
  }

  remember({ serial, message, owner, identity, answers, abandonsRun }: Entry): void {
    for (const earlier of this.remembered) {
      earlier.answered ||= answers === earlier.serial;
      earlier.last &&= !this.machine.isRequestLike(message, earlier.message);
    }
    this.remembered = this.remembered.filter((earlier) => earlier.last || earlier.identity.retryKey !== undefined);
    // A run that was abandoned cannot be revived from here, so its retry must start a new one.
    if (!identity || abandonsRun) return;
    if (this.remembered.length >= REMEMBERED) this.remembered.shift();
    this.remembered.push({ serial, message, owner, identity, answered: false, last: true });
  }

  /** Whether the two would judge every later event alike. */
  isEquivalent(other: Possibility): boolean {
    if (!this.position.equals(other.position) || !same(this.attempts, other.attempts)) return false;
    const isUndecided = (entry: Entry): boolean => entry.fate !== "happened" || entry.parked;
    const [mine, theirs] = [this.journal.findIndex(isUndecided), other.journal.findIndex(isUndecided)];
    if (mine < 0 || theirs < 0) return mine === theirs;
    if (!same(this.journal.slice(mine), other.journal.slice(theirs))) return false;
    const [before, otherBefore] = [this.#positionBefore(mine), other.#positionBefore(theirs)];
    return before && otherBefore ? before.equals(otherBefore) : before === otherBefore;
  }

  #positionBefore(index: number): Position | undefined {
    const position = this.base?.clone();
    const entries = this.journal.slice(0, index).filter(({ parked }) => !parked);
    return position && entries.every((entry) => !retake({ ...entry }, position, true)) ? position : undefined;
  }

  #mustStay(entry: Entry, index: number): boolean {
    const isOld = this.journal.length - index > JOURNAL_WINDOW;
    if (entry.fate !== "happened") return !(isOld && this.isAttempted(entry.serial) && this.touchesOnlyItsRun(entry));
    if (isOld) return false;
    if (entry.parked || !entry.identity) return entry.parked;
    const supersedes = (later: Entry): boolean =>
      later.fate === "happened" && this.machine.isRequestLike(later.message, entry.message);
    return entry.identity.retryKey !== undefined || !this.journal.slice(index + 1).some(supersedes);
  }
}
