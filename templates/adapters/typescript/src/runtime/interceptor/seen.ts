// Evaluates a wire's mappings on one request or reply.

import type { Metadata } from "@grpc/grpc-js";

import { evaluate } from "../expr/evaluate.js";
import { Failure, TOO_COSTLY, UNKNOWN } from "../expr/failure.js";
import { isSet } from "../expr/functions.js";
import type { Binding, Mapping, Shape, Source } from "../ir.js";
import { MAX_KEY_BYTES } from "../monitor/retention.js";
import { Dict, fromText, Struct, toText, zero } from "../values/value.js";
import type { Known, Value } from "../values/value.js";
import { readProtobuf, Unfit, unfit } from "./protobuf.js";

export interface Parts {
  /** The head, and on a reply the trailers too. */
  metadata: Metadata[];
  body?: (() => Uint8Array) | undefined;
  code?: number;
  details?: string;
  stream: string;
}

/** A bound message. */
export interface Sighting {
  message: number;
  payload: Value[];
  session: string | undefined;
  retryKey?: string | undefined;
  fault: string | undefined;
}

export function readsBody({ inputs }: Mapping): boolean {
  return inputs.some(({ source }) => typeof source !== "string" && "protobuf" in source);
}

function hasUnknown(value: Value): boolean {
  if (value instanceof Struct) return hasUnknown(value.fields);
  if (value instanceof Dict) return hasUnknown(value.entries());
  return Array.isArray(value) ? value.some(hasUnknown) : value === undefined;
}

export class Seen {
  #body: Uint8Array | undefined;

  constructor(private readonly parts: Parts) {}

  /** A condition that fails to evaluate is false. What cannot be read matters only if none is false. */
  allHold(conditions: Mapping[]): boolean | Unfit {
    const results = conditions.map((condition) => this.#evaluate(condition));
    if (results.some((result) => result !== true && !(result instanceof Unfit))) return false;
    return results.find((result) => result instanceof Unfit) ?? true;
  }

  /** A session key or a retry key. An empty one is none. */
  key(mapping: Mapping | null): string | undefined | Unfit {
    const value = mapping ? this.#value(mapping) : undefined;
    if (value instanceof Unfit) return value;
    const key = toText(value) ?? "";
    if (Buffer.byteLength(key) > MAX_KEY_BYTES)
      return new Unfit(`a key is longer than the limit of ${String(MAX_KEY_BYTES)} bytes`);
    return key || undefined;
  }

  isZero(mapping: Mapping): boolean {
    const value = this.#value(mapping);
    return value !== undefined && !(value instanceof Unfit) && !isSet(value);
  }

  sight(binding: Binding, session: Mapping | null, retry: Mapping | null, undecided: Unfit | undefined): Sighting {
    let fault = undecided;
    const noted = <T>(result: T | Unfit): T | undefined => {
      if (!(result instanceof Unfit)) return result;
      fault ??= result;
      return undefined;
    };
    const [key, payload] = [noted(this.key(session)), binding.payload.map((mapping) => noted(this.#value(mapping)))];
    return { message: binding.message, session: key, payload, retryKey: noted(this.key(retry)), fault: fault?.message };
  }

  #value(mapping: Mapping): Value | Unfit {
    const result = this.#evaluate(mapping);
    if (result === UNKNOWN) return undefined;
    return result instanceof Failure ? failureOf(mapping, result) : result;
  }

  /** What cannot be read is unknown, and is a fault only if the result depends on it. */
  #evaluate(mapping: Mapping): Known | Failure | Unfit {
    let fault: Unfit | undefined;
    const inputs = mapping.inputs.map(({ name, source }) => {
      try {
        return this.#read(source);
      } catch (error) {
        fault ??= new Unfit(
          error instanceof Unfit ? `\`${name}\` ${error.message}` : "the message cannot be serialised",
        );
        return undefined;
      }
    });
    const result = evaluate(mapping.value, { inputs, now: 0n, slot: () => undefined });
    if (result === TOO_COSTLY) return failureOf(mapping, result);
    return fault && (result instanceof Failure || hasUnknown(result)) ? fault : result;
  }

  #read(source: Source): Value {
    const { parts } = this;
    if (source === "status_code") return BigInt(parts.code ?? 0);
    if (source === "status_message") return parts.details ?? "";
    if (source === "stream") return parts.stream;
    if ("protobuf" in source) return readProtobuf((this.#body ??= parts.body?.() ?? new Uint8Array()), source.protobuf);
    const [name, shape] = source.header;
    const isText = typeof shape !== "string" && "scalar" in shape && shape.scalar === "string";
    const values = parts.metadata.flatMap((metadata) => metadata.get(name));
    return readHeader(
      values.map((value) => (typeof value === "string" ? value.trim() : value.toString(isText ? "utf8" : "base64"))),
      shape,
    );
  }
}

function failureOf({ inputs }: Mapping, failure: Failure): Unfit {
  return new Unfit(`the mapping of \`${inputs.map(({ name }) => name).join("`, `")}\` fails: ${failure.message}`);
}

function readHeader(values: string[], shape: Shape): Value {
  if (shape === "presence") return values.length > 0;
  if (shape !== "text" && "list" in shape) return values.map((value) => readHeader([value], shape.list));
  const [text, ...others] = new Set(values);
  if (others.length > 0) unfit("has several values");
  const type = shape !== "text" && "scalar" in shape ? shape.scalar : "string";
  if (text === undefined) return zero(type);
  return typeof type === "string" ? (fromText(text, type) ?? unfit(`does not fit \`${type}\``)) : undefined;
}
