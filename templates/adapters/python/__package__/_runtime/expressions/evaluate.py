"""Walks the expression trees of the session IR."""

import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from . import functions
from .operators import Undefined, Unknown, Work, calculate, contains, decide, known, relate
from .values import Node, Record, Timestamp, Value, constant, tagged

_ABSENT = "there is no such key or index"


@dataclass(frozen=True, slots=True)
class Scope:
    inputs: Sequence[Value]
    slot: Callable[[int], Value] = lambda _: None
    now: int = 0


def evaluate(expression: Node, scope: Scope) -> Value:
    """Raises `Unknown`, `Undefined` or `TooCostly` where there is no value."""
    return _Evaluator(scope).value(expression, ())


@functools.cache
def pattern(source: str) -> Any:
    """RE2 takes linear time, whatever a peer sends. Only protocols that match need it."""
    return importlib.import_module("re2").compile(source)


def operands(node: Node, tag: str) -> Iterator[Node]:
    """The content of every alternative called `tag` in a part of the IR."""
    if isinstance(node, dict):
        if node.keys() == {tag}:
            yield node[tag]
        node = list(node.values())
    if isinstance(node, list):
        for part in node:
            yield from operands(part, tag)


class _Evaluator:
    """`items` are those of the enclosing comprehensions, innermost first."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._work = Work()

    def value(self, expression: Node, items: tuple[Value, ...]) -> Value:
        match tagged(expression):
            case "const", node:
                return known(constant(node))
            case "input", index if index < len(self._scope.inputs):
                return known(self._scope.inputs[index])
            case "input", _:
                raise Undefined(_ABSENT)
            case "slot", index:
                return known(self._scope.slot(index))
            case "item", depth:
                return known(items[depth])
            case "field", [record, index]:
                return known(self.value(record, items)[index])
            case name, parts:
                self._work.spend(1)
                return known(self._compute(name, parts, items))

    def _compute(self, name: str, parts: Node, items: tuple[Value, ...]) -> Value:
        work = self._work

        def value(expression: Node) -> Value:
            return self.value(expression, items)

        match name, parts:
            case "compare", [relation, a, b]:
                return relate(relation, value(a), value(b), work)
            case "and" | "or", _:
                return decide(name == "or", value, parts)
            case "not", _:
                return not value(parts)
            case "if", [condition, yes, no]:
                return value(yes if value(condition) else no)
            case "arithmetic", [operator, a, b]:
                return calculate(operator, value(a), value(b), work)
            case "in", [item, collection]:
                sought = value(item)
                return contains(value(collection), sought, work)
            case "index", [collection, key]:
                whole, at = value(collection), value(key)
                if not (at in whole if isinstance(whole, dict) else 0 <= at < len(whole)):
                    raise Undefined(_ABSENT)
                return whole[at]
            case "call", [function, arguments]:
                return functions.call(function, list(map(value, arguments)), work)
            case "matches", [subject, source]:
                text = value(subject)
                work.spend(len(text) * (1 + len(source) // 16))
                return pattern(source).search(text) is not None
            case "list", _:
                return tuple(self._stored(part, items) for part in parts)
            case "record", _:
                return Record(self._stored(part, items) for part in parts)
            case "map", _:
                entries = {value(key): self._stored(item, items) for key, item in parts}
                if len(entries) < len(parts):
                    raise Undefined("a map has the same key twice")
                return entries
            case "each", [fold, collection, body]:
                return self._each(fold, value(collection), body, items)
            case "now", _:
                return Timestamp(self._scope.now)
        raise NotImplementedError(f"the expression `{name}` needs a proxy")

    def _each(self, fold: str, collection: Value, body: Node, items: tuple[Value, ...]) -> Value:
        members = sorted(collection) if isinstance(collection, dict) else collection

        def holds(member: Value) -> bool:
            self._work.spend(1)
            return bool(self.value(body, (member, *items)))

        match fold:
            case "map":
                return tuple(self._stored(body, (member, *items)) for member in members)
            case "filter":
                return tuple(filter(holds, members))
            case "exists_one":
                return sum(map(holds, members)) == 1
            case _:
                return decide(fold == "exists", holds, members)

    def _stored(self, expression: Node, items: tuple[Value, ...]) -> Value:
        """A value for a collection to hold. One that is unknown leaves the rest usable."""
        self._work.build_items(1)
        try:
            return self.value(expression, items)
        except Unknown:
            return None
