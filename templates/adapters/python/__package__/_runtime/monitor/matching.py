"""Finds the moves that a message can make from one position, or the reason why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from ..expressions.values import Value
from .checks import Broken, Limit, Objection, Write, check, writes
from .deadlines import Spent, deadline_of
from .machine import MAX_OVERLAP, Message
from .position import Moments, Move, Position, Strand, StrandId

OVERLAP = f"{MAX_OVERLAP} overlapping runs or calls"


class Patience(IntEnum):
    """How long a peer's message that is not yet due may be held."""

    NONE = 0
    # It may have overtaken a message of its own sender.
    TOLERANCE = 1
    # It has overtaken another peer's.
    UNLIMITED = 2


@dataclass
class Rejection(Exception):
    # None where no edge carries the message.
    objection: Objection | None = None
    missed: Spent | None = None
    patience: Patience = Patience.NONE

    def merge(self, other: "Rejection") -> None:
        """Keeps the first objection, unless a limit stopped an edge that might have passed."""
        self.patience = max(self.patience, other.patience)
        if self.objection is None or isinstance(other.objection, Limit):
            self.objection, self.missed = other.objection, other.missed


def _are_twins(one: Strand, other: Strand) -> bool:
    """Whether a message would do the same in either run, so that only one need be tried."""
    same = (one.state, one.parent, one.slots) == (other.state, other.parent, other.slots)
    return same and not one.is_branch and not one.state.forks


def moves(
    position: Position,
    message: Message,
    payload: Sequence[Value],
    moments: Moments,
    owner: StrandId | None,
    forced: bool = False,
) -> list[tuple[Move, list[Write]]]:
    """Only `owner` may take the message, if given. A `forced` one passes its guards."""
    found: list[tuple[Move, list[Write]]] = []
    rejection = Rejection()
    # A strand that has an edge for the message has judged it, and waits for nothing.
    objecting = set()
    for move, free in position.offers(message):
        strand, hops, edge = move
        if owner is not None and owner != strand.owner:
            continue
        if not free:
            rejection.patience = Patience.UNLIMITED
            continue
        if found and found[-1][0].edge is edge and _are_twins(found[-1][0].strand, strand):
            continue
        scope = position.scope(strand, payload, moments.arrived)
        try:
            if hops and len(position.strands) >= MAX_OVERLAP:
                raise Limit("overlap", OVERLAP)
            if not forced:
                lasts = move.is_anytime or message.outlives_expiry
                check(edge, scope, None if lasts else strand.state.expiry_of(message))
            at_last_sending = position.scope(strand, payload, moments.retried)
            found.append((move, writes(edge, at_last_sending, position.machine.slots, forced)))
        except Objection as objection:
            objecting.add(strand.id)
            is_late = isinstance(objection, Broken) and objection.is_late
            deadline = deadline_of(position, strand) if is_late else None
            rejection.merge(Rejection(objection, deadline.name if deadline else None))
    if found:
        return found
    for strand in position.strands.values():
        if owner in (None, strand.owner) and strand.id not in objecting:
            if message in strand.state.waiting:
                rejection.patience = Patience.UNLIMITED
            elif message in strand.state.overtaking:
                rejection.patience = max(rejection.patience, Patience.TOLERANCE)
    raise rejection
