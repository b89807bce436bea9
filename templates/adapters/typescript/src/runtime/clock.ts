import { setImmediate } from "node:timers/promises";

import type { Duration } from "./values/time.js";

/** Tells the time, in nanoseconds since the Unix epoch. */
export interface Clock {
  now(): bigint;
  /** Calls `wake` once the time is later than `moment`. The result cancels that. */
  after(moment: bigint, wake: () => void): () => void;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER = 2 ** 31 - 1;
const ORIGIN = BigInt(Date.now()) * 1_000_000n - process.hrtime.bigint();

function realClock(keepsProcessAlive: boolean): Clock {
  const now = (): bigint => ORIGIN + process.hrtime.bigint();
  return {
    now,
    after(moment, wake) {
      const arm = (): NodeJS.Timeout => {
        const wait = Number((moment - now()) / 1_000_000n) + 1;
        const armed = setTimeout(fire, Math.max(0, Math.min(wait, LONGEST_TIMER)));
        return keepsProcessAlive ? armed : armed.unref();
      };
      const fire = (): void => {
        if (now() > moment) wake();
        else timer = arm();
      };
      let timer = arm();
      return () => {
        clearTimeout(timer);
      };
    },
  };
}

export const systemClock = realClock(true);
/** Its timers let the process exit. */
export const backgroundClock = realClock(false);

interface Timer {
  moment: bigint;
  wake: () => void;
}

/** A clock that moves only when a test moves it. */
export class TestClock implements Clock {
  readonly #timers = new Set<Timer>();
  #now: bigint;

  constructor(start = 0n) {
    this.#now = start;
  }

  now(): bigint {
    return this.#now;
  }

  after(moment: bigint, wake: () => void): () => void {
    const timer = { moment, wake };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Lets time pass, and lets the program react to each deadline on the way. */
  async advance(by: Duration): Promise<void> {
    const until = this.#now + by.nanos;
    do await setImmediate();
    while (this.#fireNext(until));
    this.jumpTo(until);
  }

  /** Lets time pass at once. */
  jumpTo(moment: bigint): void {
    while (this.#fireNext(moment));
    if (moment > this.#now) this.#now = moment;
  }

  #fireNext(until: bigint): boolean {
    let first: Timer | undefined;
    for (const timer of this.#timers) {
      if (timer.moment < (first?.moment ?? until)) first = timer;
    }
    if (!first) return false;
    this.#timers.delete(first);
    if (first.moment >= this.#now) this.#now = first.moment + 1n;
    first.wake();
    return true;
  }
}
