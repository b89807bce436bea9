/** Why an expression has no value. */
export class Failure extends Error {}

export const UNKNOWN = new Failure("a value is not known here");
export const TOO_COSTLY = new Failure("evaluation takes more than 10000000 steps");
export const MISTYPED = new Failure("a value has the wrong type");
export const OVERFLOW = new Failure("a result is out of range");

export function fail(failure: Failure): never {
  throw failure;
}

/** The result of `evaluate`, or its failure. */
export function attempt<T>(evaluate: () => T): T | Failure {
  try {
    return evaluate();
  } catch (error) {
    if (error instanceof Failure) return error;
    throw error;
  }
}

/** Bounds the time and memory that a peer's payload can make one evaluation take. */
export class Work {
  #left = 10_000_000;

  spend(steps: number): void {
    this.#left -= Math.floor(steps);
    if (this.#left < 0) throw TOO_COSTLY;
  }

  read(bytes: number): void {
    this.spend(bytes / 64);
  }

  build(bytes: number): void {
    this.spend(bytes / 4);
  }

  buildItems(count: number): void {
    this.spend(count * 6);
  }
}

/**
 * `decisive` if any test gives it, even where another fails. Otherwise an unknown outranks a
 * failure, since the unknown could have been decisive.
 */
export function decide<T>(decisive: boolean, items: readonly T[], test: (item: T, index: number) => boolean): boolean {
  let failure: Failure | undefined;
  for (const [index, item] of items.entries()) {
    const result = attempt(() => test(item, index));
    if (result === decisive) return decisive;
    if (result === TOO_COSTLY) throw TOO_COSTLY;
    if (result instanceof Failure && failure !== UNKNOWN) failure = result;
  }
  return failure ? fail(failure) : !decisive;
}
