// Reads fields from protobuf bytes by their numbers, so that it makes no difference how the program
// has loaded its `.proto` files. The bytes come from the program's own serialiser, so each field is
// written once.

import protobuf from "protobufjs";

import { decodeText, isSet } from "../expr/functions.js";
import type { ProtoField, ProtoKind, Read, Shape, Type } from "../ir.js";
import { Duration, SECOND, Timestamp } from "../values/time.js";
import { constant, Dict, isKey, Struct, Uint, whole } from "../values/value.js";
import type { Key, Value } from "../values/value.js";

/** What is wrong with a part of a message. */
export class Unfit extends Error {}

/** The bits of a number, or the bytes of anything else. */
type Raw = bigint | Uint8Array;

const [VARINT, FIXED_64, DELIMITED, GROUP, FIXED_32] = [0, 1, 2, 3, 5];
const EMPTY = new Uint8Array();

function wireType(kind: ProtoKind): number {
  if (typeof kind !== "string") return "enum" in kind ? VARINT : DELIMITED;
  if (/^(bool|[us]?int\d+)$/.test(kind)) return VARINT;
  if (/^(s?fixed64|double)$/.test(kind)) return FIXED_64;
  return /^(s?fixed32|float)$/.test(kind) ? FIXED_32 : DELIMITED;
}

function next(reader: protobuf.Reader, type: number): Raw {
  const start = reader.pos;
  if (type === DELIMITED) return reader.bytes();
  const bytes = reader.skipType(type).buf.subarray(start, reader.pos);
  if (type === GROUP)
    return bytes.subarray(0, bytes.findLastIndex((byte, index) => byte < 0x80 && index < bytes.length - 1) + 1);
  const [width, mask] = type === VARINT ? [7n, 0x7f] : [8n, 0xff];
  return bytes.reduceRight((bits, byte) => (bits << width) | BigInt(byte & mask), 0n);
}

function occurrences(message: Uint8Array, { number, kind }: ProtoField): Raw[] {
  const found: Raw[] = [];
  const reader = protobuf.Reader.create(message);
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag >>> 3 !== number) {
      reader.skipType(tag & 7);
    } else if ((tag & 7) === DELIMITED && wireType(kind) !== DELIMITED) {
      const packed = protobuf.Reader.create(reader.bytes());
      while (packed.pos < packed.len) found.push(next(packed, wireType(kind)));
    } else {
      found.push(next(reader, tag & 7));
    }
  }
  return found;
}

function bytesOf(raw: Raw | undefined): Uint8Array {
  return raw instanceof Uint8Array ? raw : EMPTY;
}

export function readProtobuf(message: Uint8Array, { path, shape }: Read): Value {
  const field = path.at(-1);
  if (!field) return single(message, "message", shape);
  const inner = path.slice(0, -1).reduce((outer, step) => bytesOf(occurrences(outer, step).at(-1)), message);
  const all = occurrences(inner, field);
  const last = all.at(-1);
  const { kind } = field;
  if (shape === "presence") {
    if (last === undefined || field.repeated || field.tracks_presence) return last !== undefined;
    return last instanceof Uint8Array ? last.length > 0 : isSet(scalar(last, kind));
  }
  if (shape === "text") return undefined;
  if ("list" in shape) return all.map((raw) => single(raw, kind, shape.list));
  if ("map" in shape && typeof kind !== "string" && "entry" in kind) {
    const entries = all.map((entry) => [
      readProtobuf(bytesOf(entry), { path: [kind.entry[0]], shape: { scalar: shape.map[0] } }),
      readProtobuf(bytesOf(entry), { path: [kind.entry[1]], shape: shape.map[1] }),
    ]);
    return Dict.of(entries.filter((entry): entry is [Key, Value] => isKey(entry[0])));
  }
  if (last === undefined && field.default && "scalar" in shape)
    return convert(constant(field.default), kind, shape.scalar);
  return single(last, kind, shape);
}

function single(raw: Raw | undefined, kind: ProtoKind, shape: Shape): Value {
  if (typeof shape === "string") return undefined;
  if ("record" in shape) return new Struct(shape.record.map((read) => readProtobuf(bytesOf(raw), read)));
  if (typeof kind !== "string" && "wrapper" in kind)
    return readProtobuf(bytesOf(raw), { path: [{ number: 1, kind: kind.wrapper }], shape });
  return "scalar" in shape ? convert(scalar(raw, kind), kind, shape.scalar) : undefined;
}

function scalar(raw: Raw | undefined, kind: ProtoKind): Value {
  const bits = typeof raw === "bigint" ? raw : 0n;
  const name = typeof kind === "string" ? kind : "int32";
  const width = name.endsWith("32") ? 32 : 64;
  const unsigned = BigInt.asUintN(width, bits);
  if (/^(int|sfixed)/.test(name)) return BigInt.asIntN(width, bits);
  if (/^(uint|fixed)/.test(name)) return new Uint(unsigned);
  if (name.startsWith("sint")) return (unsigned >> 1n) ^ -(unsigned & 1n);
  switch (name) {
    case "bool":
      return bits !== 0n;
    case "float":
      return new Float32Array(Uint32Array.of(Number(bits)).buffer)[0];
    case "double":
      return new Float64Array(BigUint64Array.of(bits).buffer)[0];
    case "bytes":
      return bytesOf(raw);
    case "string":
      return decodeText(bytesOf(raw)) ?? unfit("is not UTF-8");
    case "duration":
    case "timestamp": {
      const part = (number: number): bigint =>
        scalar(occurrences(bytesOf(raw), { number, kind: "int64" }).at(-1), "int64") as bigint;
      const [seconds, nanos] = [part(1), part(2)];
      const fits = nanos > -SECOND && nanos < SECOND && (name === "duration" ? seconds * nanos >= 0n : nanos >= 0n);
      const value = (name === "duration" ? Duration : Timestamp).checked(seconds * SECOND + nanos);
      return fits && value ? value : unfit(`is not a valid ${name}`);
    }
    default:
      return undefined;
  }
}

/** Gives a value the type that the protocol asks for. */
function convert(value: Value, kind: ProtoKind, type: Type): Value {
  const number = value instanceof Uint ? value.value : value;
  if (typeof number !== "bigint") return value;
  if (type === "int" || type === "uint") return whole(number, type) ?? unfit(`does not fit \`${type}\``);
  if (type !== "string" || typeof kind === "string" || !("enum" in kind)) return value;
  return kind.enum.values.find(([known]) => BigInt(known) === number)?.[1] ?? String(number);
}

export function unfit(problem: string): never {
  throw new Unfit(problem);
}
