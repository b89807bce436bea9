// Comparisons and arithmetic. Integers fail on overflow, and division rounds towards zero.

import type { Operator, Relation } from "../ir.js";
import { Duration, Timestamp } from "../values/time.js";
import { compareText, Dict, Struct, Uint, whole } from "../values/value.js";
import type { Known, Value } from "../values/value.js";
import { decide, fail, Failure, MISTYPED, OVERFLOW, UNKNOWN } from "./failure.js";
import type { Work } from "./failure.js";

const BY_ZERO = new Failure("division by zero");

export function relate(relation: Relation, a: Known, b: Known, work: Work): boolean {
  if (relation === "equal" || relation === "unequal") return equal(a, b, work) === (relation === "equal");
  const sign = order(a, b, work);
  if (relation === "less") return sign < 0;
  if (relation === "greater") return sign > 0;
  return relation === "less_or_equal" ? sign <= 0 : sign >= 0;
}

export function equal(a: Value, b: Value, work: Work): boolean {
  work.spend(1);
  if (a === undefined || b === undefined) throw UNKNOWN;
  if (a instanceof Struct && b instanceof Struct) return equal(a.fields, b.fields, work);
  if (a instanceof Dict && b instanceof Dict) return a.size === b.size && equal(a.entries(), b.entries(), work);
  if (Array.isArray(a) && Array.isArray(b)) {
    return a.length === b.length && decide(false, a, (item, index) => equal(item, b[index], work));
  }
  return order(a, b, work) === 0;
}

/** Negative, zero or positive, and NaN if either is. Numbers of different types compare exactly. */
export function order(a: Known, b: Known, work: Work): number {
  if (typeof a === "string" && typeof b === "string") {
    work.read(Math.min(a.length, b.length));
    return a === b ? 0 : compareText(a, b);
  }
  if (a instanceof Uint8Array && b instanceof Uint8Array) {
    work.read(Math.min(a.length, b.length));
    return Buffer.compare(a, b);
  }
  const [x, y] = [magnitude(a), magnitude(b)];
  return x < y ? -1 : x > y ? 1 : x <= y ? 0 : NaN;
}

function magnitude(value: Known): bigint | number {
  if (typeof value === "bigint" || typeof value === "number") return value;
  if (typeof value === "boolean") return Number(value);
  if (value instanceof Uint) return value.value;
  return value instanceof Duration || value instanceof Timestamp ? value.nanos : fail(MISTYPED);
}

export function calculate(operator: Operator, a: Value, b: Value, work: Work): Known {
  if (a === undefined || b === undefined) throw UNKNOWN;
  return unchecked(operator, a, b, work) ?? fail(OVERFLOW);
}

function unchecked(operator: Operator, a: Known, b: Known, work: Work): Value {
  if (typeof a === "bigint" && typeof b === "bigint") {
    return operator === "remainder" && a === -(2n ** 63n) && b === -1n
      ? undefined
      : whole(integers(operator, a, b), "int");
  }
  if (a instanceof Uint && b instanceof Uint) return whole(integers(operator, a.value, b.value), "uint");
  if (typeof a === "number" && typeof b === "number") {
    return operator === "add" ? a + b : operator === "subtract" ? a - b : operator === "multiply" ? a * b : a / b;
  }
  if (b instanceof Duration && typeof a !== "object") return unchecked(operator, b, a, work);
  if (a instanceof Duration && typeof b === "bigint") return Duration.checked(integers(operator, a.nanos, b));
  if (a instanceof Duration && typeof b === "number") {
    const nanos = Number(a.nanos) * b;
    return Number.isFinite(nanos)
      ? Duration.checked(BigInt(Math.sign(nanos) * Math.round(Math.abs(nanos))))
      : undefined;
  }
  if ((a instanceof Duration || a instanceof Timestamp) && (b instanceof Duration || b instanceof Timestamp)) {
    return (a.kind === b.kind ? Duration : Timestamp).checked(integers(operator, a.nanos, b.nanos));
  }
  if (typeof a === "string" && typeof b === "string") {
    work.build(a.length + b.length);
    return a + b;
  }
  if (a instanceof Uint8Array && b instanceof Uint8Array) {
    work.build(a.length + b.length);
    return Buffer.concat([a, b]);
  }
  if (!Array.isArray(a) || !Array.isArray(b)) throw MISTYPED;
  work.buildItems(a.length + b.length);
  return [...a, ...b];
}

function integers(operator: Operator, a: bigint, b: bigint): bigint {
  if (operator === "add") return a + b;
  if (operator === "subtract") return a - b;
  if (operator === "multiply") return a * b;
  if (b === 0n) throw BY_ZERO;
  return operator === "divide" ? a / b : a % b;
}
