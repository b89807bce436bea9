// The functions that an expression can call.

import type { Callee } from "../ir.js";
import { Duration, floorDivide, SECOND, Timestamp } from "../values/time.js";
import { bare, Dict, fromText, isKey, Struct, toText, Uint, whole } from "../values/value.js";
import type { Key, Known, Value } from "../values/value.js";
import { decide, fail, Failure, MISTYPED, OVERFLOW, UNKNOWN } from "./failure.js";
import type { Work } from "./failure.js";
import { calculate, order } from "./operators.js";
import { callOnString, countCodePoints } from "./strings.js";

const UNREADABLE = new Failure("text cannot be converted");

export function asKey(value: Value): Key {
  return isKey(value) ? value : fail(value === undefined ? UNKNOWN : MISTYPED);
}

function asList(value: Value): Value[] {
  return Array.isArray(value) ? value : fail(MISTYPED);
}

/** Undefined unless the bytes are UTF-8. */
export function decodeText(bytes: Uint8Array): string | undefined {
  const text = Buffer.from(bytes).toString();
  return Buffer.from(text).equals(bytes) ? text : undefined;
}

export function call(name: Callee, values: Known[], work: Work): Known {
  for (const value of values) {
    if (typeof value === "string" || value instanceof Uint8Array) work.read(value.length);
  }
  const [value = fail(MISTYPED), ...rest] = values;
  const [second] = rest;
  if (typeof name !== "string") return partOfTime(name.get, value);
  switch (name) {
    case "negate":
      return typeof value === "number" ? -value : calculate("multiply", value, -1n, work);
    case "size":
      return typeof value === "string" ? countCodePoints(value) : BigInt(size(value));
    case "is_set":
      return isSet(value);
    case "min":
    case "max": {
      if (second === undefined) throw MISTYPED;
      const sign = order(value, second, work);
      if (Number.isNaN(sign)) throw OVERFLOW;
      return sign < 0 === (name === "min") ? value : second;
    }
    case "sum":
      work.spend(size(value));
      return asList(value).reduce<Known>((total, item) => calculate("add", total, item, work), second ?? 0n);
    case "distinct":
      work.buildItems(size(value));
      return [...new Map(asList(value).map((item) => [bare(asKey(item)), item])).values()];
    case "without":
      if (!(value instanceof Dict)) throw MISTYPED;
      work.buildItems(value.size);
      return Dict.of(value.entries().filter(([key]) => bare(key) !== bare(asKey(second))));
    case "join": {
      const separator = typeof second === "string" ? second : "";
      const parts = asList(value).map((item) => (typeof item === "string" ? item : fail(UNKNOWN)));
      for (const part of parts) work.build(4 + part.length + separator.length);
      return parts.join(separator);
    }
    default:
      if (name.startsWith("to_")) return convert(name.slice(3), value, work);
      return typeof value === "string" ? callOnString(name, value, rest, work) : fail(MISTYPED);
  }
}

function size(value: Known): number {
  if (value instanceof Dict) return value.size;
  return value instanceof Uint8Array ? value.length : asList(value).length;
}

export function isSet(value: Value): boolean {
  if (value === undefined) throw UNKNOWN;
  if (typeof value === "number") return !Object.is(value, 0);
  if (isKey(value)) return Boolean(bare(value));
  if (value instanceof Duration || value instanceof Timestamp) return value.nanos !== 0n;
  return value instanceof Struct ? decide(true, value.fields, isSet) : size(value) > 0;
}

function convert(type: string, value: Known, work: Work): Known {
  switch (type) {
    case "bool":
      if (typeof value !== "string") return value;
      if (["true", "True", "TRUE", "t", "1"].includes(value)) return true;
      return ["false", "False", "FALSE", "f", "0"].includes(value) ? false : fail(UNREADABLE);
    case "int":
    case "uint":
      if (type === "uint" && typeof value === "number" && value < 0) throw OVERFLOW;
      return whole(toWhole(value), type) ?? fail(OVERFLOW);
    case "string": {
      if (typeof value === "string") return value;
      const text = (value instanceof Uint8Array ? decodeText(value) : toText(value)) ?? fail(UNREADABLE);
      work.build(text.length);
      return text;
    }
    case "bytes":
      if (typeof value !== "string") return value;
      work.build(value.length);
      return Buffer.from(value);
    case "double":
    case "duration":
    case "timestamp":
      if (typeof value === "string") return fromText(value, type) ?? fail(UNREADABLE);
      if (!isKey(value)) return value;
      return type === "double" ? Number(bare(value)) : (Timestamp.checked(toWhole(value) * SECOND) ?? fail(OVERFLOW));
    default:
      throw MISTYPED;
  }
}

function toWhole(value: Known): bigint {
  if (typeof value === "bigint") return value;
  if (value instanceof Uint) return value.value;
  // As in CEL, the double at the very bottom of `int`'s range counts as outside it.
  if (typeof value === "number")
    return value > -(2 ** 63) && value < Infinity ? BigInt(Math.trunc(value)) : fail(OVERFLOW);
  if (typeof value === "string") return /^[-+]?0*\d{1,38}$/.test(value) ? BigInt(value) : fail(UNREADABLE);
  return value instanceof Timestamp ? floorDivide(value.nanos, SECOND) : fail(MISTYPED);
}

const UNITS: Record<string, bigint> = {
  hours: 3_600n * SECOND,
  minutes: 60n * SECOND,
  seconds: SECOND,
  milliseconds: 1_000_000n,
};

function partOfTime(part: string, value: Known): bigint {
  if (value instanceof Duration) return value.nanos / (UNITS[part] ?? fail(MISTYPED));
  if (!(value instanceof Timestamp)) throw MISTYPED;
  const date = value.toDate();
  const parts: Record<string, number> = {
    full_year: date.getUTCFullYear(),
    month: date.getUTCMonth(),
    date: date.getUTCDate(),
    day_of_month: date.getUTCDate() - 1,
    day_of_week: date.getUTCDay(),
    day_of_year: (date.getTime() - new Date(date).setUTCMonth(0, 1)) / 86_400_000,
    hours: date.getUTCHours(),
    minutes: date.getUTCMinutes(),
    seconds: date.getUTCSeconds(),
    milliseconds: date.getUTCMilliseconds(),
  };
  return BigInt(parts[part] ?? fail(MISTYPED));
}
