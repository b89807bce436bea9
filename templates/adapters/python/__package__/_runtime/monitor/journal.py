"""One account of what has happened in a session.

A failed call must be undone, and a retried one gets a new reply, while the effects of later
messages stay. So an account keeps a journal of the messages that may still change, and the position
before them. To change one, it edits the journal and takes the messages again.
"""

import copy
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ..expressions.values import Value
from .machine import Edge, Machine, Message
from .matching import Rejection, moves
from .position import Moments, Position, StrandId

# Past this length, the journal keeps only what an open call may have to undo.
WINDOW = 256
# Requests with a retry key that are remembered after they have left the journal.
REMEMBERED = 1024


class Identity(NamedTuple):
    """By which a repeated request is recognised."""

    digest: bytes
    retry_key: str | None


@dataclass(slots=True)
class Entry:
    serial: int
    message: Message
    payload: tuple[Value, ...]
    moments: Moments
    # The run that took it, and the edge: taking it again prefers the same.
    owner: StrandId
    edge: Edge | None
    # The request that it answers.
    answers: int | None
    identity: Identity | None
    # A doubtful request stands for both outcomes, and counts until a message needs the other.
    fate: Literal["open", "doubtful", "happened"] = "happened"
    # The first message after it became doubtful.
    doubted_before: int = 0
    # Its run ends here, since the reply that would have finished it was lost.
    abandons_run: bool = False
    # It depends on a request that was then undone, and counts once that is resent.
    parked: bool = False

    @property
    def starts_run(self) -> bool:
        return self.owner[0] == self.serial

    def confirm(self) -> None:
        self.fate, self.doubted_before = "happened", 0

    def touches_only_its_run(self, machine: Machine) -> bool:
        if not self.starts_run or self.edge is None:
            return False
        written = [*(it.slot for it in self.edge.assignments), *self.edge.resets]
        return not any(machine.slots[slot].shared for slot in written)

    def retake(self, position: Position, lenient: bool) -> None:
        """It has gone on already, so with `lenient` a guard that fails now does not stop it."""
        owner = None if self.starts_run else self.owner
        query = (position, self.message, self.payload, self.moments, owner)
        try:
            found = moves(*query)
        except Rejection:
            if not lenient:
                raise
            found = moves(*query, forced=True)
        move, writes = next((it for it in found if it[0].edge is self.edge), found[0])
        self.edge = move.edge
        self.owner = position.take(move, writes, self.serial, self.moments)
        if self.abandons_run:
            position.remove(self.owner)

    def fits(self, position: Position) -> bool:
        """Takes the message if the position has an edge for it."""
        try:
            self.retake(position, lenient=True)
        except Rejection:
            return False
        return True


@dataclass(slots=True)
class Attempt:
    """One sending of a request, which awaits its end."""

    # None for a retry that is not numbered.
    call: int | None
    request: int
    message: Message
    owner: StrandId
    # Another attempt was open beside it, so the caller may act on either's reply.
    overlapped: bool = False
    # A void one was dropped with a request that it depended on. A refuting one is allowed only by
    # other accounts: this one lies dormant, and is ruled out unless the call fails.
    standing: Literal["taken", "void", "refuting"] = "taken"
    # It resends a request in doubt here, so a new doubt about it would say the same.
    resends: bool = False


class Remembered(NamedTuple):
    serial: int
    message: Message
    owner: StrandId
    identity: Identity
    answered: bool = False
    # No later request to the same callee has left the journal.
    last: bool = True


class Account:
    def __init__(self, machine: Machine, now: int) -> None:
        self.machine = machine
        self.position = Position(machine, now)
        # The position before the journal's first entry, while there is one.
        self.base: Position | None = None
        self.journal: list[Entry] = []
        self.attempts: list[Attempt] = []
        self.remembered: list[Remembered] = []

    def copy(self) -> "Account":
        other = copy.copy(self)
        other.position = self.position.copy()
        other.base = self.base.copy() if self.base else None
        other.journal = [replace(entry) for entry in self.journal]
        other.attempts = [replace(attempt) for attempt in self.attempts]
        other.remembered = list(self.remembered)
        return other

    def entry(self, serial: int) -> Entry | None:
        return next((it for it in reversed(self.journal) if it.serial == serial), None)

    def attempt(self, call: int) -> Attempt | None:
        return next((it for it in self.attempts if it.call == call), None)

    def is_attempted(self, request: int) -> bool:
        return any(it.request == request and it.call is not None for it in self.attempts)

    @property
    def is_dormant(self) -> bool:
        return any(attempt.standing == "refuting" for attempt in self.attempts)

    def is_in_doubt(self, entry: Entry) -> bool:
        """While a retry is open, the request counts as happened."""
        return entry.fate == "doubtful" and not self.is_attempted(entry.serial)

    def doubts(self) -> list[int]:
        return [entry.serial for entry in self.journal if self.is_in_doubt(entry)]

    def stale_doubts(self) -> list[int]:
        """The doubt that keeps an overlong journal from being settled."""
        is_stale = len(self.journal) > WINDOW and self.is_in_doubt(self.journal[0])
        return [self.journal[0].serial] if is_stale else []

    def close(self, call: int | None, request: int) -> None:
        self.attempts = [it for it in self.attempts if (it.call, it.request) != (call, request)]

    def confirm(self, requests: Iterable[int]) -> None:
        for entry in filter(None, map(self.entry, requests)):
            entry.confirm()

    def discard(self, serials: Collection[int]) -> None:
        self.journal = [entry for entry in self.journal if entry.serial not in serials]
        for attempt in self.attempts:
            if attempt.request in serials:
                attempt.standing, attempt.resends = "void", False

    def rebuild(self, lenient: Callable[[Entry], bool] = lambda _: True) -> list[int]:
        """Recomputes the position, and returns the entries that no longer fit, now parked.

        Raises `Rejection` if one of them is not `lenient`.
        """
        if self.base is None:
            return []
        position = self.base.copy()
        orphans: list[int] = []
        for entry in self.journal:
            if entry.parked:
                continue
            if entry.answers not in orphans and not lenient(entry):
                entry.retake(position, lenient=False)
            elif entry.answers in orphans or not entry.fits(position):
                entry.parked = True
                orphans.append(entry.serial)
        self.position = position
        return orphans

    def unpark(self) -> None:
        """Takes the parked entries that fit by now, in their order."""
        for entry in [it for it in self.journal if it.parked]:
            if not entry.fits(self.position):
                return
            entry.parked = False
            self.journal = [*(it for it in self.journal if it is not entry), entry]

    def is_equivalent(self, other: "Account") -> bool:
        """Whether the two would judge every later event alike."""
        same = self.position == other.position and self.attempts == other.attempts
        return same and self._undecided() == other._undecided()

    def _undecided(self) -> tuple[list[Entry], Position | None] | None:
        """The journal from its first entry that may change, and the position before that."""
        for index, entry in enumerate(self.journal):
            if self.base and (entry.fate != "happened" or entry.parked):
                position = self.base.copy()
                fits = all(replace(it).fits(position) for it in self.journal[:index])
                return self.journal[index:], position if fits else None
        return None

    def _must_stay(self, index: int, entry: Entry) -> bool:
        is_old = len(self.journal) - index > WINDOW
        if entry.fate != "happened":
            is_open = self.is_attempted(entry.serial)
            return not (is_open and is_old and entry.touches_only_its_run(self.machine))
        if is_old or entry.parked or entry.identity is None:
            return entry.parked and not is_old
        return entry.identity.retry_key is not None or not any(
            later.fate == "happened" and later.message.is_request_like(entry.message)
            for later in self.journal[index + 1 :]
        )

    def settle(self) -> None:
        """Moves the entries that can no longer change out of the journal."""
        kept = (index for index, it in enumerate(self.journal) if self._must_stay(index, it))
        count = next(kept, len(self.journal))
        settled, self.journal = self.journal[:count], self.journal[count:]
        if not self.journal:
            self.base = None
        for entry in settled:
            self.close(None, entry.serial)
            if entry.parked:
                self.discard([entry.serial])
                continue
            if self.base:
                entry.fits(self.base)
            self.remember(entry)

    def remember(self, entry: Entry) -> None:
        updated = (
            earlier._replace(
                answered=earlier.answered or entry.answers == earlier.serial,
                last=earlier.last and not entry.message.is_request_like(earlier.message),
            )
            for earlier in self.remembered
        )
        self.remembered = [it for it in updated if it.last or it.identity.retry_key is not None]
        # A run that was abandoned cannot be revived from here, so its retry starts a new one.
        if entry.identity and not entry.abandons_run:
            request = Remembered(entry.serial, entry.message, entry.owner, entry.identity)
            self.remembered = [*self.remembered, request][-REMEMBERED:]
