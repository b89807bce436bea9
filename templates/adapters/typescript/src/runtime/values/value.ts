// The values that guards read and sessions keep. None is ever changed in place.

import type { Constant, Nanos, Type } from "../ir.js";
import { Duration, SECOND, Timestamp } from "./time.js";

/** An `int` is a `bigint`. `undefined` is unknown, and a conjunct that needs it is skipped. */
export type Value = Known | undefined;
export type Known =
  | boolean
  | bigint
  | number
  | string
  | Uint
  | Uint8Array
  | Duration
  | Timestamp
  | Value[]
  | Struct
  | Dict;
export type Key = boolean | bigint | string | Uint;

export class Uint {
  constructor(readonly value: bigint) {}
}

/** A record's fields, in the order of its type. */
export class Struct {
  constructor(readonly fields: Value[]) {}
}

type Entries = Map<boolean | bigint | string, [Key, Value]>;

export function bare(key: Key): boolean | bigint | string {
  return key instanceof Uint ? key.value : key;
}

/** A map. Its latest entries are kept apart, so that adding one does not copy all the others. */
export class Dict {
  private constructor(
    private readonly older: Entries,
    private readonly latest: Entries,
    readonly size: number,
  ) {}

  static of(entries: [Key, Value][]): Dict {
    const all: Entries = new Map(entries.map((entry) => [bare(entry[0]), entry]));
    return new Dict(all, new Map(), all.size);
  }

  find(key: Key): [Key, Value] | undefined {
    return this.latest.get(bare(key)) ?? this.older.get(bare(key));
  }

  with(key: Key, value: Value): Dict {
    const latest = new Map(this.latest).set(bare(key), [key, value]);
    if (latest.size ** 2 > this.older.size) return Dict.of([...this.older.values(), ...latest.values()]);
    return new Dict(this.older, latest, this.size + (this.find(key) ? 0 : 1));
  }

  /** In the order of their keys. */
  entries(): [Key, Value][] {
    const sorted = [...new Map([...this.older, ...this.latest])].sort(([a], [b]) =>
      typeof a === "string" && typeof b === "string" ? compareText(a, b) : a < b ? -1 : 1,
    );
    return sorted.map(([, entry]) => entry);
  }
}

/** By code point. JavaScript's own order differs beyond U+FFFF. */
export function compareText(a: string, b: string): number {
  let index = 0;
  while (index < a.length && a.charCodeAt(index) === b.charCodeAt(index)) index++;
  return (a.codePointAt(index) ?? -1) - (b.codePointAt(index) ?? -1);
}

export function isKey(value: Value): value is Key {
  return ["boolean", "bigint", "string"].includes(typeof value) || value instanceof Uint;
}

/** Undefined if the number is out of the type's range. */
export function whole(value: bigint, type: "int" | "uint"): bigint | Uint | undefined {
  if (type === "int") return BigInt.asIntN(64, value) === value ? value : undefined;
  return BigInt.asUintN(64, value) === value ? new Uint(value) : undefined;
}

export function nanosOf({ seconds, subsecond }: Nanos): bigint {
  return BigInt(seconds) * SECOND + BigInt(subsecond);
}

export function constant(stored: Constant): Value {
  if (stored === "unknown") return undefined;
  if ("bool" in stored) return stored.bool;
  if ("int" in stored) return BigInt(stored.int);
  if ("uint" in stored) return new Uint(BigInt(stored.uint));
  if ("double" in stored)
    return typeof stored.double === "string" ? fromText(stored.double, "double") : Number(stored.double);
  if ("string" in stored) return stored.string;
  if ("bytes" in stored) return Uint8Array.from(stored.bytes);
  if ("duration" in stored) return new Duration(nanosOf(stored.duration));
  if ("timestamp" in stored) return new Timestamp(nanosOf(stored.timestamp));
  if ("list" in stored) return stored.list.map(constant);
  if ("map" in stored) return Dict.of(stored.map.map(([key, item]) => [constant(key) as Key, constant(item)]));
  return new Struct(stored.record.map(constant));
}

/** What an absent field reads as. */
export function zero(type: Type): Value {
  if (type === "bool") return false;
  if (type === "string" || type === "bytes") return fromText("", type);
  if (type === "timestamp") return new Timestamp(0n);
  if (typeof type === "string") return fromText("0", type);
  if ("list" in type) return [];
  if ("map" in type) return Dict.of([]);
  return "record" in type ? new Struct(type.record.fields.map((field) => zero(field.type))) : undefined;
}

/** Reads a scalar as proto3 JSON spells it inside a string. Undefined if it does not fit. */
export function fromText(text: string, type: Type): Value {
  switch (type) {
    case "bool":
      return text === "true" || (text === "false" ? false : undefined);
    case "int":
    case "uint": {
      if (/^[-+]?0*\d{1,20}$/.test(text)) return whole(BigInt(text), type);
      const number = fromText(text, "double");
      return Number.isSafeInteger(number) ? whole(BigInt(number as number), type) : undefined;
    }
    case "double":
      if (/^[-+]?nan$/i.test(text)) return NaN;
      if (/^[-+]?inf(inity)?$/i.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
      return /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i.test(text) ? Number(text) : undefined;
    case "string":
      return /\p{Surrogate}/u.test(text) ? undefined : text;
    case "bytes": {
      // Node's decoder skips what it cannot read.
      const bytes = Buffer.from(text, "base64");
      const spellings = [bytes.toString("base64").replaceAll("=", ""), bytes.toString("base64url")];
      return spellings.includes(text.replace(/(?<!=)=+$/, "")) ? new Uint8Array(bytes) : undefined;
    }
    case "duration":
      return Duration.parse(text);
    case "timestamp":
      return Timestamp.parse(text);
    default:
      return undefined;
  }
}

/** Writes a scalar so that `fromText` reads it back. */
export function toText(value: Value): string | undefined {
  if (typeof value === "number") return Object.is(value, -0) ? "-0" : withoutExponent(String(value));
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (value instanceof Duration || value instanceof Timestamp) return value.toString();
  return isKey(value) ? String(bare(value)) : undefined;
}

function withoutExponent(text: string): string {
  return text.replace(/(\d)\.?(\d*)e([-+]\d+)/, (_, first: string, rest: string, exponent: string) => {
    const power = Number(exponent);
    return power < 0 ? `0.${"0".repeat(-power - 1)}${first}${rest}` : first + rest.padEnd(power, "0");
  });
}

/** Whether two values are interchangeable. Unlike `==` in a guard, unknown is the same as unknown. */
export function same(a: unknown, b: unknown): boolean {
  if (Object.is(a, b)) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return false;
  if (a instanceof Dict && b instanceof Dict) return a.size === b.size && same(a.entries(), b.entries());
  if (a instanceof Uint8Array && b instanceof Uint8Array) return Buffer.compare(a, b) === 0;
  const [ours, theirs] = [Object.entries(a), b as Record<string, unknown>];
  return ours.length === Object.keys(b).length && ours.every(([name, part]) => same(part, theirs[name]));
}
