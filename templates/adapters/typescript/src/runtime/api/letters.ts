// Payloads and errors as the session wire writes them, and back.

import { Aborted, DeliveryError, LimitReached, Violation } from "../errors.js";
import type { SessionError } from "../errors.js";
import type { Arrival } from "../monitor/judging.js";
import type { Machine } from "../monitor/machine.js";
import type { Refusal } from "../monitor/session.js";
import type { WireRefusal } from "../transports/transport.js";
import { parse, PayloadError, readFields } from "../values/json.js";

const MAX_PAYLOAD_BYTES = 4_000_000;
const RESOURCE_EXHAUSTED = 8;
const UNKNOWN = 2;

/** Reads the JSON that `write` gives, so that both ends of a message judge the same values. */
export function readPayload(
  machine: Machine,
  message: number,
  write: () => string,
): Arrival & { text: string; json: unknown } {
  try {
    const text = write();
    if (Buffer.byteLength(text) > MAX_PAYLOAD_BYTES)
      throw new PayloadError("", `is over ${String(MAX_PAYLOAD_BYTES)} bytes`);
    const json = parse(text);
    return { message, text, json, payload: readFields(json, machine.message(message).fields) };
  } catch (error) {
    // The parser's own words would quote the payload.
    const fault = error instanceof PayloadError ? error.message : "it is not JSON";
    return { message, text: "", json: undefined, payload: [], fault };
  }
}

export function toWire(refusal: Refusal, aborted: boolean): WireRefusal {
  if (refusal instanceof LimitReached) return { reason: refusal.message, code: RESOURCE_EXHAUSTED, retryable: true };
  if (refusal instanceof Aborted) return { kind: "order", blame: refusal.blame, reason: refusal.reason, aborted: true };
  const { kind, blame, expected, source, reason } = refusal;
  return { kind, blame, expected, source, reason, aborted };
}

export function fromWire(refusal: WireRefusal, label: string): SessionError {
  const { kind, blame = "", expected = [], source = "", reason } = refusal;
  if (refusal.aborted) return new Aborted(blame, reason);
  if (kind === "order" || kind === "refinement" || kind === "timing" || kind === "payload") {
    return new Violation({ kind, blame, label, expected, source, reason });
  }
  return new DeliveryError(reason, refusal.code ?? UNKNOWN, refusal.retryable, refusal.indefinite);
}
