"""Logic, comparison and arithmetic, where an operand may have failed or be unknown."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import TypeVar

from .values import Duration, Timestamp, Value, fit

T = TypeVar("T")

WORK_LIMIT = 10_000_000


class Unknown(Exception):
    """The result depends on a value that is not known."""


class Undefined(Exception):
    """The expression has no value. The cause never quotes one."""


class TooCostly(Exception):
    """Evaluation was given up, so the expression is neither true nor false."""


class Work:
    """Bounds the time and memory that a peer's payload can make one evaluation take."""

    def __init__(self) -> None:
        self._left = WORK_LIMIT

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise TooCostly

    def read(self, value: Value) -> None:
        if isinstance(value, str | bytes):
            self.spend(len(value) // 64)

    def build_text(self, length: int) -> None:
        self.spend(length // 4)

    def build_items(self, count: int) -> None:
        self.spend(count * 6)


def known(value: Value) -> Value:
    if value is None:
        raise Unknown
    return value


def decide(decisive: bool, test: Callable[[T], bool], items: Iterable[T]) -> bool:
    """`decisive` if any test gives it, even where another fails. An unknown outranks a failure."""
    trouble: Unknown | Undefined | None = None
    for item in items:
        try:
            if test(item) == decisive:
                return decisive
        except (Unknown, Undefined) as error:
            if not isinstance(trouble, Unknown):
                trouble = error
    if trouble is not None:
        raise trouble
    return not decisive


def equal(a: Value, b: Value, work: Work) -> bool:
    work.spend(1)
    if isinstance(known(a), tuple) & isinstance(known(b), tuple):
        pairs = zip(a, b, strict=False)
        return len(a) == len(b) and decide(False, lambda it: equal(it[0], it[1], work), pairs)
    if isinstance(a, dict):
        return a.keys() == b.keys() and decide(False, lambda key: equal(a[key], b[key], work), a)
    work.read(a)
    return bool(a == b)


_ORDERS = {
    "less": operator.lt,
    "less_or_equal": operator.le,
    "greater": operator.gt,
    "greater_or_equal": operator.ge,
}


def relate(relation: str, a: Value, b: Value, work: Work) -> bool:
    if relation in _ORDERS:
        work.read(a)
        return bool(_ORDERS[relation](a, b))
    return equal(a, b, work) == (relation == "equal")


def contains(collection: Value, item: Value, work: Work) -> bool:
    if isinstance(collection, dict):
        work.read(item)
        return item in collection
    return decide(True, lambda other: equal(item, other, work), collection)


_EXACT = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


def calculate(name: str, a: Value, b: Value, work: Work) -> Value:
    """Integers fail on overflow, and division rounds towards zero."""
    kinds = {type(known(a)), type(known(b))}
    if isinstance(a, str | bytes | tuple):
        (work.build_items if isinstance(a, tuple) else work.build_text)(len(a) + len(b))
        return a + b
    if kinds == {float}:
        return _EXACT[name](a, b) if name in _EXACT else _divide_doubles(a, b)
    try:
        if float in kinds:
            return fit(Duration, _round_half_away(float(a) * float(b)))
        if Timestamp in kinds:
            kind: type = Timestamp if Duration in kinds else Duration
        else:
            kind = Duration if Duration in kinds else type(a)
        if name in _EXACT:
            return fit(kind, _EXACT[name](a, b))
        if b == 0:
            raise Undefined("division by zero")
        quotient = fit(kind, abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1))
        return quotient if name == "divide" else fit(kind, a - quotient * b)
    except (OverflowError, ValueError):
        raise Undefined("a result is out of range") from None


def _divide_doubles(a: float, b: float) -> float:
    return a / b if b != 0 else a * math.copysign(math.inf, b)


def _round_half_away(number: float) -> int:
    whole = math.trunc(number)
    return whole + (int(math.copysign(1, number)) if abs(number - whole) >= 0.5 else 0)
