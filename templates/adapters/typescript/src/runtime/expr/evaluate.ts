// Evaluates the typed subset of CEL in which guards, bounds and wire mappings are written.

import { RE2JS } from "re2js";

import type { Expr, Fold, Type } from "../ir.js";
import { Timestamp } from "../values/time.js";
import { constant, Dict, fromText, Struct } from "../values/value.js";
import type { Key, Known, Value } from "../values/value.js";
import { attempt, decide, fail, Failure, MISTYPED, UNKNOWN, Work } from "./failure.js";
import { asKey, call } from "./functions.js";
import { calculate, equal, relate } from "./operators.js";

const ABSENT = new Failure("there is no such key or index");
const KEY_TWICE = new Failure("a map has the same key twice");

/** What an expression can read. */
export interface Scope {
  inputs: Value[];
  slot(index: number): Value;
  now: bigint;
}

export function evaluate(expr: Expr, scope: Scope): Known | Failure {
  return attempt(() => new Evaluator(scope).value(expr));
}

/** RE2 takes linear time on any text, which JavaScript's own patterns do not. */
const patterns = new Map<string, RE2JS>();

class Evaluator {
  readonly #work = new Work();
  /** The current items of the enclosing comprehensions, innermost last. */
  readonly #items: Value[] = [];

  constructor(private readonly scope: Scope) {}

  value(expr: Expr): Known {
    return this.#compute(expr) ?? fail(UNKNOWN);
  }

  #holds(expr: Expr): boolean {
    return this.value(expr) === true;
  }

  #compute(expr: Expr): Value {
    const work = this.#work;
    if (expr === "now") return new Timestamp(this.scope.now);
    if ("const" in expr) return constant(expr.const);
    if ("input" in expr) return expr.input < this.scope.inputs.length ? this.scope.inputs[expr.input] : fail(ABSENT);
    if ("slot" in expr) return this.scope.slot(expr.slot);
    if ("item" in expr) return this.#items.at(-1 - expr.item);
    if ("field" in expr) {
      const record = this.value(expr.field[0]);
      return record instanceof Struct ? record.fields[expr.field[1]] : fail(MISTYPED);
    }
    work.spend(1);
    if ("compare" in expr)
      return relate(expr.compare[0], this.value(expr.compare[1]), this.value(expr.compare[2]), work);
    if ("not" in expr) return !this.#holds(expr.not);
    if ("and" in expr) return decide(false, expr.and, (operand) => this.#holds(operand));
    if ("or" in expr) return decide(true, expr.or, (operand) => this.#holds(operand));
    if ("if" in expr) return this.value(this.#holds(expr.if[0]) ? expr.if[1] : expr.if[2]);
    if ("arithmetic" in expr) {
      const [operator, left, right] = expr.arithmetic;
      return calculate(operator, this.value(left), this.value(right), work);
    }
    if ("in" in expr) {
      const [item, collection] = [this.value(expr.in[0]), this.value(expr.in[1])];
      if (collection instanceof Dict) return collection.find(asKey(item)) !== undefined;
      return decide(true, members(collection), (other) => equal(item, other, work));
    }
    if ("index" in expr) return index(this.value(expr.index[0]), this.value(expr.index[1]));
    if ("call" in expr)
      return call(
        expr.call[0],
        expr.call[1].map((argument) => this.value(argument)),
        work,
      );
    if ("matches" in expr) return this.#matches(this.value(expr.matches[0]), expr.matches[1]);
    if ("list" in expr) return expr.list.map((part) => this.#stored(part));
    if ("record" in expr) return new Struct(expr.record.map((part) => this.#stored(part)));
    if ("each" in expr) return this.#each(...expr.each);
    // Only a header is dynamic on a gRPC wire, and that has no members.
    if ("present" in expr) return expr.present[1].length === 0;
    if ("read" in expr)
      return expr.read[1].length === 0 ? typed(this.value(expr.read[0]), expr.read[2]) : fail(MISTYPED);
    const map = Dict.of(expr.map.map(([key, item]): [Key, Value] => [asKey(this.value(key)), this.#stored(item)]));
    return map.size === expr.map.length ? map : fail(KEY_TWICE);
  }

  /** A value for a collection to hold. One that is unknown leaves the rest usable. */
  #stored(expr: Expr): Value {
    this.#work.buildItems(1);
    const value = attempt(() => this.value(expr));
    if (value instanceof Failure) return value === UNKNOWN ? undefined : fail(value);
    return value;
  }

  #matches(text: Known, source: string): boolean {
    if (typeof text !== "string") throw MISTYPED;
    this.#work.spend(text.length * (1 + Math.floor(source.length / 16)));
    const pattern = patterns.get(source) ?? RE2JS.compile(source);
    patterns.set(source, pattern);
    return pattern.matcher(text).find();
  }

  #each(fold: Fold, range: Expr, body: Expr): Known {
    const items = members(this.value(range));
    const on = <T>(item: Value, run: () => T): T => {
      this.#items.push(item);
      try {
        return run();
      } finally {
        this.#items.pop();
      }
    };
    const holdsOf = (item: Value): boolean => on(item, () => this.#holds(body));
    if (fold === "all" || fold === "exists") return decide(fold === "exists", items, holdsOf);
    if (fold === "map") return items.map((item) => on(item, () => this.#stored(body)));
    const kept = items.filter(holdsOf);
    if (fold === "exists_one") return kept.length === 1;
    this.#work.buildItems(kept.length);
    return kept;
  }
}

/** Gives a header's text the type that its use needs. */
function typed(value: Value, type: Type): Value {
  if (type === "dynamic") return value;
  if (typeof type !== "string" && "list" in type) return [value].flat().map((item) => typed(item, type.list));
  return (typeof value === "string" ? fromText(value, type) : undefined) ?? fail(MISTYPED);
}

/** A list's items, or a map's keys. */
function members(collection: Known): Value[] {
  if (collection instanceof Dict) return collection.entries().map(([key]) => key);
  return Array.isArray(collection) ? collection : fail(MISTYPED);
}

function index(collection: Known, key: Known): Value {
  if (collection instanceof Dict) return (collection.find(asKey(key)) ?? fail(ABSENT))[1];
  if (!Array.isArray(collection) || typeof key !== "bigint") throw MISTYPED;
  return key >= 0n && key < collection.length ? collection[Number(key)] : fail(ABSENT);
}
