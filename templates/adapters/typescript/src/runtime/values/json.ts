// Payloads as proto3 JSON, and as the program's own values.

import type { Field, Type } from "../ir.js";
import { Duration, Timestamp } from "./time.js";
import { bare, Dict, fromText, isKey, Struct, toText, Uint, whole, zero } from "./value.js";
import type { Key, Value } from "./value.js";

/** Says which field is wrong, and never quotes a value. */
export class PayloadError extends Error {
  constructor(path: string, problem: string) {
    super(`${path ? `\`${path}\`` : "the payload"} ${problem}`);
  }
}

// `JSON.parse` rounds an integer of 16 digits or more, so one crosses it inside a wrapper.
const WRAPPER = "\u0000integer";
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d[\d.eE+-]*/gs;

/** As `JSON.parse`, with a `bigint` for a 64-bit integer that a number cannot hold. */
export function parse(text: string): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const isLong = (token: string): boolean => /^-?[1-9]\d{15,19}$/.test(token) && !Number.isSafeInteger(Number(token));
  const wrapped = text.replace(TOKEN, (token) => (isLong(token) ? JSON.stringify({ [WRAPPER]: token }) : token));
  return JSON.parse(wrapped, (_, value: unknown) => {
    const digits = isObject(value) ? value[WRAPPER] : undefined;
    return typeof digits === "string" && isLong(digits) ? BigInt(digits) : value;
  });
}

export function stringify(json: unknown): string {
  const wrap = (_: string, value: unknown): unknown =>
    typeof value === "bigint" ? { [WRAPPER]: String(value) } : value;
  return JSON.stringify(json, wrap).replace(/\{"\\u0000integer":"(-?\d+)"\}/g, "$1");
}

function isObject(json: unknown): json is Record<string, unknown> {
  return typeof json === "object" && json !== null && !Array.isArray(json);
}

function member(object: Record<string, unknown>, name: string): unknown {
  return Object.hasOwn(object, name) ? object[name] : undefined;
}

function memberFor(object: Record<string, unknown>, { name }: Field, path: string): unknown {
  const alias = name.replace(/_+(.?)/g, (_, letter: string) => letter.toUpperCase());
  const [declared, aliased] = [member(object, name), alias === name ? undefined : member(object, alias)];
  if (declared === undefined) return aliased;
  if (aliased !== undefined) throw new PayloadError(path, "is given under both of its names");
  return declared;
}

function inside(path: string, field: Field): string {
  return path ? `${path}.${field.name}` : field.name;
}

function spell(type: Type): string {
  if (typeof type === "string") return type;
  if ("list" in type) return `list<${spell(type.list)}>`;
  if ("map" in type) return `map<${type.map.map(spell).join(", ")}>`;
  return "record" in type ? type.record.name : type.opaque;
}

function misfit(path: string, type: Type): PayloadError {
  return new PayloadError(path, `does not fit \`${spell(type)}\``);
}

/** One value for each field. An absent member is zero, and unknown members are ignored. */
export function readFields(json: unknown, fields: Field[], path = ""): Value[] {
  if (!isObject(json)) throw new PayloadError(path, "is not an object");
  return fields.map((field) => {
    const found = memberFor(json, field, inside(path, field));
    return found === undefined ? zero(field.type) : read(found, field.type, inside(path, field));
  });
}

function read(json: unknown, type: Type, path: string): Value {
  if (typeof type === "string") {
    const value = readScalar(json, type);
    if (value !== undefined) return value;
  } else if ("opaque" in type) {
    return undefined;
  } else if ("list" in type) {
    if (Array.isArray(json)) return json.map((item, index) => read(item, type.list, `${path}[${String(index)}]`));
  } else if (isObject(json)) {
    if ("record" in type) return new Struct(readFields(json, type.record.fields, path));
    const entries = Object.entries(json).map(([name, item]): [Key, Value] => {
      const key = fromText(name, type.map[0]);
      if (!isKey(key)) throw new PayloadError(path, `has a key that does not fit \`${spell(type.map[0])}\``);
      return [key, read(item, type.map[1], `${path}[…]`)];
    });
    const map = Dict.of(entries);
    if (map.size < entries.length) throw new PayloadError(path, "has one key in two spellings");
    return map;
  }
  throw misfit(path, type);
}

function readScalar(json: unknown, type: Type): Value {
  if (type === "bool") return typeof json === "boolean" ? json : undefined;
  if (typeof json === "string") return fromText(json, type);
  if (typeof json !== "number" && typeof json !== "bigint") return undefined;
  if (type === "double") return Number(json);
  const isExact = typeof json === "bigint" || Number.isSafeInteger(json);
  return isExact && (type === "int" || type === "uint") ? whole(BigInt(json), type) : undefined;
}

/** The program's form of a payload that `readFields` has accepted. */
export function toNative(json: unknown, fields: Field[]): Record<string, unknown> {
  const object = isObject(json) ? json : {};
  return Object.fromEntries(fields.map((field) => [field.name, native(memberFor(object, field, ""), field.type)]));
}

function native(json: unknown, type: Type): unknown {
  if (typeof type === "string") {
    const value = json === undefined ? zero(type) : readScalar(json, type);
    return value instanceof Uint ? value.value : value;
  }
  if ("opaque" in type) return json;
  if ("record" in type) return toNative(json, type.record.fields);
  if ("list" in type) return ((json ?? []) as unknown[]).map((item) => native(item, type.list));
  const entries = Object.entries(json ?? {});
  return new Map(entries.map(([name, item]) => [bare(fromText(name, type.map[0]) as Key), native(item, type.map[1])]));
}

/** The program's payload as JSON. It checks types, since the caller may be plain JavaScript. */
export function fromNative(payload: unknown, fields: Field[], path = ""): Record<string, unknown> {
  if (!isObject(payload)) throw new PayloadError(path, "is not an object");
  // A class may supply a field through a getter.
  const given = (name: string): unknown => (name in Object.prototype ? member(payload, name) : payload[name]);
  const present = fields.filter((field) => given(field.name) !== undefined);
  return Object.fromEntries(
    present.map((field) => [field.name, write(given(field.name), field.type, inside(path, field))]),
  );
}

function write(value: unknown, type: Type, path: string): unknown {
  if (typeof type !== "string") {
    if ("opaque" in type) return value;
    if ("record" in type) return fromNative(value, type.record.fields, path);
    if ("list" in type && Array.isArray(value)) {
      return value.map((item, index) => write(item, type.list, `${path}[${String(index)}]`));
    }
    if ("map" in type && value instanceof Map) {
      const [keys, items] = type.map;
      const entries = [...(value as Map<unknown, unknown>)];
      return Object.fromEntries(
        entries.map(([key, item]) => [String(write(key, keys, path)), write(item, items, `${path}[…]`)]),
      );
    }
  } else if (type === "int" || type === "uint") {
    if (typeof value === "bigint" || Number.isSafeInteger(value)) return String(value);
  } else if (type === "double") {
    if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0) ? value : toText(value);
  } else if (type === "bytes") {
    if (value instanceof Uint8Array) return toText(value);
  } else if (type === "duration" || type === "timestamp") {
    // Not `instanceof`, since another generated package has classes of its own.
    if (isObject(value) && value.kind === type && typeof value.nanos === "bigint") {
      const checked = (type === "duration" ? Duration : Timestamp).checked(value.nanos);
      if (checked) return checked.toString();
    }
  } else if (typeof value === (type === "bool" ? "boolean" : "string")) {
    return value;
  }
  throw misfit(path, type);
}
