// The bounds, guards and assignments of one edge.

import { LimitReached } from "../errors.js";
import { evaluate } from "../expr/evaluate.js";
import type { Scope } from "../expr/evaluate.js";
import { Failure, MISTYPED, TOO_COSTLY, UNKNOWN } from "../expr/failure.js";
import { at } from "../ir.js";
import type { Assignment, Bound, Clause, Edge, Slot, ViolationKind } from "../ir.js";
import { Duration } from "../values/time.js";
import { Dict, isKey } from "../values/value.js";
import type { Value } from "../values/value.js";

/** Why an edge cannot be taken. */
export type Objection = Breach | LimitReached;

export class Breach {
  constructor(
    readonly kind: ViolationKind,
    readonly clause: Clause,
    readonly fault: string,
    readonly isLate = false,
  ) {}
}

export type Write = [slot: number, value: Value];

/** A clock's slot holds when it was last reset. The moments differ if that message was held or sent again. */
export function clockReading(earliest: bigint, latest: bigint): Value {
  return [earliest, latest];
}

export function isUpper(bound: Bound): boolean {
  return bound.comparison === "below" || bound.comparison === "at_most";
}

/** The moment at which a bound begins or ceases to hold, itself included. */
export function threshold(bound: Bound, scope: Scope, slack: bigint): bigint | Failure {
  const reading = scope.slot(bound.clock) as [bigint, bigint] | undefined;
  if (!reading) return UNKNOWN;
  const limit = evaluate(bound.limit, scope);
  if (!(limit instanceof Duration)) return limit instanceof Failure ? limit : MISTYPED;
  if (isUpper(bound)) return reading[1] + limit.nanos + slack - (bound.comparison === "below" ? 1n : 0n);
  return reading[0] + limit.nanos - slack + (bound.comparison === "above" ? 1n : 0n);
}

export function lastMoment(bound: Bound | undefined, scope: Scope, slack: bigint): bigint | undefined {
  const last = bound && isUpper(bound) ? threshold(bound, scope, slack) : undefined;
  return typeof last === "bigint" ? last : undefined;
}

function breach(kind: ViolationKind, clause: Clause, fault: string, isLate = false): Breach {
  return new Breach(kind, clause, `${fault}: expected \`${clause.text}\``, isLate);
}

/** A clause that needs an unknown value is skipped, and one that fails to evaluate is false. */
function objectionTo(failure: Failure, clause: Clause, kind: ViolationKind): Objection | undefined {
  if (failure === UNKNOWN) return undefined;
  if (failure === TOO_COSTLY) return new LimitReached("work", `on the work of evaluating \`${clause.text}\``);
  return breach(kind, clause, `breaks a guard (${failure.message})`);
}

export function check(edge: Edge, scope: Scope, slack: bigint, expiry: Bound | undefined): Objection | undefined {
  for (const bound of edge.bounds ?? []) {
    const moment = threshold(bound, scope, slack);
    if (moment instanceof Failure) {
      const objection = objectionTo(moment, bound.clause, "timing");
      if (objection) return objection;
    } else if (isUpper(bound) ? scope.now > moment : scope.now < moment) {
      return breach("timing", bound.clause, isUpper(bound) ? "is too late" : "is too early", isUpper(bound));
    }
  }
  for (const { holds, kind, clause } of edge.guards ?? []) {
    const result = evaluate(holds, scope);
    if (result === true) continue;
    const objection =
      result instanceof Failure ? objectionTo(result, clause, kind) : breach(kind, clause, "breaks a guard");
    if (objection) return objection;
  }
  // Last, since a guard says more about why the session is over.
  if (expiry && scope.now > (lastMoment(expiry, scope, slack) ?? scope.now)) {
    return new Breach("timing", expiry.clause, "is too late: the session has expired");
  }
  return undefined;
}

/** Evaluates the edge's assignments. When `forced`, one that fails leaves its slot unknown. */
export function assign(edge: Edge, scope: Scope, slots: Slot[], forced: boolean): Write[] | Objection {
  const written = new Map<number, Value>();
  for (const assignment of edge.assignments ?? []) {
    const { slot } = assignment;
    const value = newValue(
      assignment,
      scope,
      at(slots, slot),
      written.has(slot) ? written.get(slot) : scope.slot(slot),
    );
    if (value instanceof Breach || value instanceof LimitReached) {
      if (!forced) return value;
      written.set(slot, undefined);
    } else {
      written.set(slot, value);
    }
  }
  return [...written];
}

function newValue(assignment: Assignment, scope: Scope, slot: Slot, old: Value): Value | Objection {
  const results = [assignment.value, assignment.key].map((expr) => (expr === null ? undefined : evaluate(expr, scope)));
  for (const result of results) {
    const objection = result instanceof Failure && objectionTo(result, assignment.clause, "refinement");
    if (objection) return objection;
  }
  const [item, key] = results.map((result) => (result instanceof Failure ? undefined : result));
  let value = item;
  if (assignment.key !== null) value = isKey(key) && old instanceof Dict ? old.with(key, item) : undefined;
  const size = value instanceof Dict ? value.size : Array.isArray(value) ? value.length : 0;
  const limit = slot.kind.value?.limit ?? Infinity;
  return size > limit ? new LimitReached("collection", `of ${String(limit)} items in \`${slot.name}\``) : value;
}
