"""The bounds, guards and assignments of one edge."""

from dataclasses import dataclass
from typing import NamedTuple

from ..errors import Kind
from ..expressions.evaluate import Scope, evaluate
from ..expressions.operators import TooCostly, Undefined, Unknown
from ..expressions.values import Node, Value
from .machine import Assignment, Bound, Clause, Edge, Slot


class Reset(NamedTuple):
    """When a clock was restarted. The two differ if the message was held or sent again."""

    earliest: int
    latest: int


class Write(NamedTuple):
    slot: int
    key: Value
    value: Value


class Objection(Exception):
    """Why an edge cannot be taken."""


@dataclass
class Broken(Objection):
    kind: Kind
    source: str
    fault: str
    is_late: bool = False

    @classmethod
    def clause(cls, kind: Kind, clause: Clause, fault: str, is_late: bool = False) -> "Broken":
        return cls(kind, clause.source, f"{fault}: expected `{clause.text}`", is_late)


@dataclass
class Limit(Objection):
    name: str
    description: str


def _value(expression: Node, scope: Scope, clause: Clause, kind: Kind) -> Value:
    """A clause that needs an unknown value gives `None`, and one that fails is broken."""
    try:
        return evaluate(expression, scope)
    except Unknown:
        return None
    except Undefined as cause:
        raise Broken.clause(kind, clause, f"breaks a guard ({cause})") from None
    except TooCostly:
        raise Limit("work", f"the work of evaluating `{clause.text}`") from None


def threshold(bound: Bound, scope: Scope, slack: int) -> int | None:
    """The moment at which a bound begins or ceases to hold, itself included."""
    reset: Reset | None = scope.slot(bound.clock)
    if reset is None:
        return None
    limit: int | None = _value(bound.limit, scope, bound.clause, "timing")
    if limit is None:
        return None
    if bound.is_upper:
        return reset.latest + limit + slack - (bound.comparison == "below")
    return reset.earliest + limit - slack + (bound.comparison == "above")


def moment(bound: Bound, scope: Scope, slack: int) -> int | None:
    """As `threshold`, for a bound that need not be known yet."""
    try:
        return threshold(bound, scope, slack)
    except Objection:
        return None


def check(edge: Edge, scope: Scope, expiry: Bound | None) -> None:
    slack = edge.message.slack
    for bound in edge.bounds:
        at = threshold(bound, scope, slack)
        if at is not None and (scope.now > at if bound.is_upper else scope.now < at):
            fault = "is too late" if bound.is_upper else "is too early"
            raise Broken.clause("timing", bound.clause, fault, bound.is_upper)
    for guard in edge.guards:
        if _value(guard.holds, scope, guard.clause, guard.kind) is False:
            raise Broken.clause(guard.kind, guard.clause, "breaks a guard")
    # Last, since a guard says more about why the session is over.
    if expiry and (last := moment(expiry, scope, slack)) is not None and scope.now > last:
        raise Broken("timing", expiry.clause.source, "is too late: the session has expired")


def writes(edge: Edge, scope: Scope, slots: list[Slot], forced: bool) -> list[Write]:
    """When `forced`, an assignment that fails leaves its slot unknown."""
    found = []
    for assignment in edge.assignments:
        try:
            found.append(_write(assignment, scope, slots[assignment.slot]))
        except Objection:
            if not forced:
                raise
            found.append(Write(assignment.slot, None, None))
    return found


def _write(assignment: Assignment, scope: Scope, slot: Slot) -> Write:
    value = _value(assignment.value, scope, assignment.clause, "refinement")
    key, size = None, len(value) if type(value) in (tuple, dict) else 0
    if assignment.key is not None:
        key = _value(assignment.key, scope, assignment.clause, "refinement")
        entries = scope.slot(assignment.slot)
        if key is None or entries is None:
            return Write(assignment.slot, None, None)
        size = len(entries) + (key not in entries)
    if slot.limit is not None and size > slot.limit:
        raise Limit("collection", f"{slot.limit} items in `{slot.name}`")
    return Write(assignment.slot, key, value)
