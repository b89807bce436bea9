// The methods of strings. Positions count code points.

import type { Known } from "../values/value.js";
import { fail, Failure, MISTYPED } from "./failure.js";
import type { Work } from "./failure.js";

const OUTSIDE = new Failure("a position is outside its string");

export function countCodePoints(text: string): bigint {
  return BigInt(text.replace(/[\uD800-\uDBFF]/g, "").length);
}

function offsetOf(text: string, position: Known | undefined): number {
  if (typeof position !== "bigint") throw MISTYPED;
  if (position < 0n) throw OUTSIDE;
  let offset = 0;
  for (let left = Number(position); left > 0; left--) {
    offset += (text.codePointAt(offset) ?? fail(OUTSIDE)) > 0xffff ? 2 : 1;
  }
  return offset;
}

/** A negative count sets no limit. */
function count(most: Known | undefined): number {
  return typeof most === "bigint" && most >= 0n ? Number(most) : Infinity;
}

/** Joins again whatever lies beyond `most` parts. */
function atMost(most: number, parts: string[], separator: string): string[] {
  if (parts.length <= most) return parts;
  return most === 0 ? [] : [...parts.slice(0, most - 1), parts.slice(most - 1).join(separator)];
}

export function callOnString(name: string, text: string, [first, second, third]: Known[], work: Work): Known {
  const part = typeof first === "string" ? first : "";
  const position = (offset: number): bigint => (offset < 0 ? -1n : countCodePoints(text.slice(0, offset)));
  const built = (result: string): string => {
    work.build(result.length);
    return result;
  };
  switch (name) {
    case "contains":
      return text.includes(part);
    case "starts_with":
      return text.startsWith(part);
    case "ends_with":
      return text.endsWith(part);
    case "index_of":
      return position(text.indexOf(part, offsetOf(text, second ?? 0n)));
    case "last_index_of":
      return position(text.lastIndexOf(part, second === undefined ? Infinity : offsetOf(text, second)));
    case "lower_ascii":
      return built(text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase()));
    case "upper_ascii":
      return built(text.replace(/[a-z]+/g, (letters) => letters.toUpperCase()));
    case "trim":
      return built(text.replace(/^\p{White_Space}+|(?<!\p{White_Space})\p{White_Space}+$/gu, ""));
    case "substring": {
      const head = second === undefined ? text : text.slice(0, offsetOf(text, second));
      return built(head.slice(offsetOf(head, first)));
    }
    case "char_at": {
      const letter = text.codePointAt(offsetOf(text, first));
      return letter === undefined ? "" : String.fromCodePoint(letter);
    }
    case "replace": {
      if (typeof second !== "string") throw MISTYPED;
      const parts = atMost(count(third) + 1, part ? text.split(part) : ["", ...Array.from(text), ""], part);
      work.build(text.length + (parts.length - 1) * second.length);
      return parts.join(second);
    }
    case "split": {
      const parts = atMost(count(second), part ? text.split(part) : Array.from(text), part);
      work.build(text.length);
      work.buildItems(parts.length);
      return parts;
    }
    default:
      throw MISTYPED;
  }
}
