// A `Date` or a number would round the nanoseconds that a guard may compare.

export const SECOND = 1_000_000_000n;

export function floorDivide(a: bigint, b: bigint): bigint {
  return a / b - (a % b < 0n ? 1n : 0n);
}

const UNITS = new Map([
  ["ns", 1n],
  ["us", 1_000n],
  ["µs", 1_000n],
  ["ms", 1_000_000n],
  ["s", SECOND],
  ["m", 60n * SECOND],
  ["h", 3_600n * SECOND],
  ["d", 86_400n * SECOND],
]);

/** A span of time, exact to the nanosecond. */
export class Duration {
  readonly kind = "duration";

  constructor(readonly nanos: bigint) {}

  static milliseconds(count: number): Duration {
    return new Duration(BigInt(Math.round(count * 1e6)));
  }

  static seconds(count: number): Duration {
    return Duration.milliseconds(count * 1000);
  }

  static minutes(count: number): Duration {
    return Duration.seconds(count * 60);
  }

  /** Undefined beyond protobuf's 10,000 years either way. */
  static checked(nanos: bigint): Duration | undefined {
    return (nanos < 0n ? -nanos : nanos) / SECOND <= 315_576_000_000n ? new Duration(nanos) : undefined;
  }

  /** Reads `1.5s`, `-20ms` or `1h30m`. */
  static parse(text: string): Duration | undefined {
    const body = text.replace(/^[-+]/, "");
    if (body === "0") return new Duration(0n);
    let total = 0n;
    let length = 0;
    for (const [part, whole = "", fraction = "", name = ""] of body.matchAll(/(\d*)(?:\.(\d*))?([^\d.]+)/gy)) {
      const [unit, digits] = [UNITS.get(name), whole + fraction];
      if (!unit || !digits || digits.length > 38) return undefined;
      total += (BigInt(digits) * unit) / 10n ** BigInt(fraction.length);
      length += part.length;
    }
    if (!body || length < body.length) return undefined;
    return Duration.checked(text.startsWith("-") ? -total : total);
  }

  toMilliseconds(): number {
    return Number(this.nanos) / 1e6;
  }

  toString(): string {
    const size = this.nanos < 0n ? -this.nanos : this.nanos;
    const fraction = `.${String(size % SECOND).padStart(9, "0")}`.replace(/\.?0*$/, "");
    return `${this.nanos < 0n ? "-" : ""}${String(size / SECOND)}${fraction}s`;
  }
}

const RFC_3339 = /^(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d):([0-5]\d|60)(?:\.(\d+))?(?:[Zz]|([-+])([01]\d|2[0-3]):([0-5]\d))$/;

/** A moment, in nanoseconds since the Unix epoch. */
export class Timestamp {
  readonly kind = "timestamp";

  constructor(readonly nanos: bigint) {}

  static of(date: Date): Timestamp {
    return new Timestamp(BigInt(date.getTime()) * 1_000_000n);
  }

  /** Undefined outside the years 1 to 9999. */
  static checked(nanos: bigint): Timestamp | undefined {
    const seconds = floorDivide(nanos, SECOND);
    return seconds >= -62_135_596_800n && seconds <= 253_402_300_799n ? new Timestamp(nanos) : undefined;
  }

  /** Reads RFC 3339. */
  static parse(text: string): Timestamp | undefined {
    const [, day = "", minute = "", second = "", fraction = "", sign, hours = "0", minutes = "0"] =
      RFC_3339.exec(text) ?? [];
    const date = new Date(`${day}T${minute}Z`);
    // `Date` would turn 30 February into a day of March.
    if (Number.isNaN(date.getTime()) || !date.toISOString().startsWith(`${day}T${minute}`)) return undefined;
    const offset = (BigInt(hours) * 60n + BigInt(minutes)) * (sign === "-" ? -60n : 60n);
    const nanos = (BigInt(second) - offset) * SECOND + BigInt(fraction.slice(0, 9).padEnd(9, "0"));
    return Timestamp.checked(Timestamp.of(date).nanos + nanos);
  }

  /** Rounded down to a millisecond. */
  toDate(): Date {
    return new Date(Number(floorDivide(this.nanos, 1_000_000n)));
  }

  toString(): string {
    const part = this.nanos - floorDivide(this.nanos, SECOND) * SECOND;
    const fraction = `.${String(part).padStart(9, "0")}`.replace(/\.?(000)+$/, "");
    return `${this.toDate().toISOString().slice(0, 19)}${fraction}Z`;
  }
}
