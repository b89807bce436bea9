// Every account of a session that is still open. A message passes if any of them allows it.

import { LimitReached } from "../errors.js";
import { alternatives, DOUBTS_IN_FULL, endCall, forgetIfMoot, weightyDoubts } from "./calls.js";
import type { Ending } from "./calls.js";
import { lieDormant, waysOf } from "./judging.js";
import type { Candidate, Taken, Way } from "./judging.js";
import { MAX_POSSIBILITIES } from "./machine.js";
import { Rejection } from "./matching.js";
import type { Position } from "./position.js";
import { Possibility } from "./possibility.js";

/** A client that polls repeats itself without end, and each repeat may be a retry or new. */
const READINGS_OF_REPEATS = 16;

export function tooManyPossibilities(): LimitReached {
  return new LimitReached("possibilities", `of ${String(MAX_POSSIBILITIES)} possibilities`);
}

export class Possibilities {
  /** Some were dropped at the limit, so nobody can be blamed with certainty. */
  pruned = false;
  #all: Possibility[];

  /** With no position, the session is not followed. */
  constructor(start?: Position) {
    this.#all = start ? [new Possibility(start)] : [];
  }

  get live(): Possibility[] {
    return this.#all.filter((possibility) => !possibility.isDormant);
  }

  get hasDoubts(): boolean {
    return this.live.some((possibility) => possibility.doubts().length > 0);
  }

  /** Keeps the possibilities that allow the message, or changes nothing if none does. */
  judge(it: Candidate): Taken | undefined | Rejection {
    const rejection = new Rejection();
    const ask = (possibility: Possibility): [Possibility, Way[]] => {
      const ways = waysOf(possibility, it);
      if (!(ways instanceof Rejection)) return [possibility, ways];
      if (!possibility.isDormant) rejection.merge(ways);
      return [possibility, []];
    };
    let complete = !this.pruned;
    const [current, revived]: [[Possibility, Way[]][], [Possibility, Way[]][]] = [[], []];
    for (const possibility of this.#all) {
      const asked = ask(possibility);
      current.push(asked);
      if (asked[1].length > 0 || possibility.isDormant) continue;
      const doubts = weightyDoubts(possibility);
      complete &&= doubts.length <= DOUBTS_IN_FULL;
      revived.push(
        ...alternatives(possibility, doubts)
          .map(ask)
          .filter(([, ways]) => ways.length > 0),
      );
    }
    const asked = [...current, ...revived];
    const allowing = asked.filter(([possibility, ways]) => ways.length > 0 && !possibility.isDormant);
    if (allowing.length === 0) return complete ? rejection : rejection.merge(new Rejection(tooManyPossibilities()));

    this.pruned = !complete;
    const keep = Math.max(READINGS_OF_REPEATS, this.live.length);
    // Those that will be dormant go last, where a limit drops them first.
    const taken = this.#branch([...allowing, ...asked.filter((each) => !allowing.includes(each))], it);
    const kinds = asked.flatMap(([, ways]) => ways.map((way) => way.kind));
    if (kinds.includes("retry") && kinds.includes("edge")) {
      // Keeps the readings with the most retries, and those with the fewest.
      this.#mergeEquivalent();
      this.#all.splice(keep >> 1, this.live.length - keep);
    }
    this.#tidy();
    return taken;
  }

  endCall(call: number, ending: Ending, next: number): void {
    const remains = this.#all.map((possibility) => endCall(possibility, call, ending, next));
    this.#all = [...remains.flatMap((each) => each.slice(0, 1)), ...remains.flatMap((each) => each.slice(1))];
    this.#tidy();
  }

  /** Spells out every possibility that a doubt stands for. */
  decideDoubts(): void {
    this.#decide(weightyDoubts);
    this.#tidy();
  }

  /** The messages that the session has an edge for. */
  expected(): number[] {
    const accounts = this.live.flatMap((possibility) => [
      possibility,
      ...alternatives(possibility, possibility.doubts()),
    ]);
    const moves = accounts.flatMap(({ position }) => position.moves()).filter((move) => move.free);
    return [...new Set(moves.map((move) => move.edge.message))].sort((a, b) => a - b);
  }

  #branch(asked: [Possibility, Way[]][], it: Candidate): Taken | undefined {
    let first: Taken | undefined;
    this.#all = [];
    for (const [possibility, ways] of asked) {
      if (ways.length === 0 && lieDormant(possibility, it)) this.#all.push(possibility);
      for (const way of ways) {
        // Twice the limit, since many of them may turn out to be the same.
        if (this.#all.length >= 2 * MAX_POSSIBILITIES) {
          this.pruned = true;
          return first;
        }
        const copy = way === ways.at(-1) ? possibility : possibility.clone();
        const taken = way.accept(copy);
        first ??= taken;
        this.#all.push(copy);
      }
    }
    return first;
  }

  #decide(doubtsOf: (possibility: Possibility) => number[]): void {
    const more = this.#all.flatMap((possibility) => {
      const doubts = doubtsOf(possibility);
      const found = alternatives(possibility, doubts);
      for (const doubt of doubts) possibility.confirm(doubt);
      this.pruned ||= doubts.length > DOUBTS_IN_FULL;
      return found;
    });
    this.pruned ||= more.length > MAX_POSSIBILITIES;
    this.#all.push(...more.slice(0, MAX_POSSIBILITIES));
  }

  #tidy(): void {
    for (;;) {
      for (const possibility of this.#all) possibility.settle();
      this.#mergeEquivalent();
      if (this.#all.length > MAX_POSSIBILITIES) {
        this.#all = [...this.live, ...this.#all.filter(({ isDormant }) => isDormant)].slice(0, MAX_POSSIBILITIES);
        this.pruned = true;
      }
      if (this.#all.every((possibility) => possibility.staleDoubt() === undefined)) return;
      this.#decide((possibility) => {
        const stale = possibility.staleDoubt();
        if (stale === undefined) return [];
        forgetIfMoot(possibility, [stale]);
        return possibility.staleDoubt() === stale ? [stale] : [];
      });
    }
  }

  #mergeEquivalent(): void {
    const kept: Possibility[] = [];
    for (const next of this.#all) if (!kept.some((other) => other.isEquivalent(next))) kept.push(next);
    this.#all = kept;
  }
}
