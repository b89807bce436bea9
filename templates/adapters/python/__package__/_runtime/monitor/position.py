"""Where a session stands: its strands of control, and the values that they keep.

A session has one strand at first. A run adds one with its own copy of the slots that are not
shared, and a branch of a `par` adds one that uses the slots of the strand that forked it.
"""

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ..expressions.evaluate import Scope
from ..expressions.values import Value
from .checks import Reset, Write
from .machine import Edge, Machine, Message, State

# The number of the message that began the strand, and a count.
StrandId = tuple[int, int]
MAIN: StrandId = (0, 0)

Hops = tuple[tuple[Literal["run", "anytime", "branch"], State], ...]


class Strand(NamedTuple):
    id: StrandId
    # None for the main strand, and for a run that may start at any time.
    parent: StrandId | None
    # Whose slots it uses: its own, unless it is a branch.
    owner: StrandId
    state: State
    slots: tuple[Value, ...]

    @property
    def is_branch(self) -> bool:
        return self.owner != self.id


class Move(NamedTuple):
    """An edge that a strand can reach, perhaps by starting runs first."""

    strand: Strand
    hops: Hops
    edge: Edge

    @property
    def is_anytime(self) -> bool:
        return bool(self.hops) and self.hops[0][0] == "anytime"


class Moments(NamedTuple):
    arrived: int
    # When its receiver got it, at the latest.
    delivered: int
    retried: int


def _edges_from(
    state: State, wanted: Message | None, hops: Hops, free: bool
) -> Iterator[tuple[Hops, Edge, bool]]:
    # The branches of a strand that exists already are strands themselves.
    if hops:
        for first in state.forks:
            yield from _edges_from(first, wanted, (*hops, ("branch", first)), free)
        free = free and state.fresh_branches_may_end
    for edge in state.edges:
        if wanted is None or wanted is edge.message:
            yield hops, edge, free
    for first in state.starts:
        yield from _edges_from(first, wanted, (*hops, ("run", first)), free)


class Position:
    def __init__(self, machine: Machine, now: int) -> None:
        self.machine = machine
        slots = tuple(Reset(now, now) if it.is_clock else it.initial for it in machine.slots)
        self.strands = {MAIN: Strand(MAIN, None, MAIN, machine.initial, slots)}
        self._fork(MAIN, zip(itertools.repeat(0), itertools.count(1)))

    def copy(self) -> "Position":
        other = copy.copy(self)
        other.strands = dict(self.strands)
        return other

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Position):
            return NotImplemented
        return list(self.strands.values()) == list(other.strands.values())

    def scope(self, strand: Strand, payload: Sequence[Value] = (), now: int = 0) -> Scope:
        def slot(index: int) -> Value:
            return self._holder(strand.owner, index).slots[index]

        return Scope(payload, slot, now)

    def _holder(self, owner: StrandId, slot: int) -> Strand:
        return self.strands[MAIN if self.machine.slots[slot].shared else owner]

    def _children(self, parent: StrandId) -> list[Strand]:
        return [strand for strand in self.strands.values() if strand.parent == parent]

    def _branches(self, strand: Strand) -> list[Strand]:
        if not strand.state.forks:
            return []
        return [child for child in self._children(strand.id) if child.is_branch]

    def branches_may_end(self, strand: Strand) -> bool:
        return all(map(self._strand_may_end, self._branches(strand)))

    def _strand_may_end(self, strand: Strand) -> bool:
        return strand.state.final and self.branches_may_end(strand)

    def _runs_may_end(self, parent: StrandId) -> bool:
        children = self._children(parent)
        return all(self._strand_may_end(it) and self._runs_may_end(it.id) for it in children)

    def may_end(self) -> bool:
        return self.strands[MAIN].state.final and self._runs_may_end(MAIN)

    def has_ended(self) -> bool:
        return self.strands[MAIN].state.has_nothing_to_do and not self._children(MAIN)

    def offers(self, wanted: Message | None = None) -> Iterator[tuple[Move, bool]]:
        """The flag is false for a move that must wait for branches or runs to finish."""
        for strand in self.strands.values():
            for hops, edge, free in _edges_from(strand.state, wanted, (), True):
                awaits = edge.awaits_runs and not hops and not self._runs_may_end(strand.id)
                yield (
                    Move(strand, hops, edge),
                    free and not awaits and self.branches_may_end(strand),
                )
            for first in self.machine.anytime if strand.id == MAIN else ():
                for hops, edge, free in _edges_from(first, wanted, (("anytime", first),), True):
                    yield Move(strand, hops, edge), free

    def take(self, move: Move, writes: list[Write], serial: int, moments: Moments) -> StrandId:
        """Returns the owner of the strand that took the edge."""
        names = zip(itertools.repeat(serial), itertools.count(1))
        at = move.strand.id
        for kind, state in move.hops:
            if kind == "branch":
                at = next((it.id for it in self._children(at) if it.state is state), at)
            else:
                at = self._start_run(at, state, kind == "anytime", names)
        owner = self.strands[at].owner
        self._join(at)
        for slot, key, value in writes:
            if key is not None:
                entries = self._holder(owner, slot).slots[slot]
                value = None if entries is None else {**entries, key: value}
            self._store(owner, slot, value)
        for clock in move.edge.resets:
            restarts = self.machine.slots[clock].restarts_on_retry
            latest = moments.retried if restarts else moments.delivered
            self._store(owner, clock, Reset(moments.arrived, latest))
        for slot in move.edge.forgets:
            self._store(owner, slot, None)
        self.strands[at] = self.strands[at]._replace(state=move.edge.to)
        self._fork(at, names)
        self._retire_if_done(at)
        return owner

    def _store(self, owner: StrandId, slot: int, value: Value) -> None:
        holder = self._holder(owner, slot)
        slots = (*holder.slots[:slot], value, *holder.slots[slot + 1 :])
        self.strands[holder.id] = holder._replace(slots=slots)

    def _start_run(
        self, origin: StrandId, state: State, anytime: bool, names: Iterator[StrandId]
    ) -> StrandId:
        if not anytime:
            self._join(origin)
        inherited = self.strands[self.strands[origin].owner].slots
        pairs = zip(self.machine.slots, inherited, strict=True)
        slots = tuple(None if slot.shared else value for slot, value in pairs)
        run = next(names)
        self.strands[run] = Strand(run, None if anytime else origin, run, state, slots)
        self._fork(run, names)
        return run

    def _fork(self, parent: StrandId, names: Iterator[StrandId]) -> None:
        strand = self.strands[parent]
        for first in strand.state.forks:
            if first.forks or not first.has_nothing_to_do:
                branch = next(names)
                self.strands[branch] = Strand(branch, parent, strand.owner, first, ())
                self._fork(branch, names)

    def _join(self, parent: StrandId) -> None:
        for branch in self._branches(self.strands[parent]):
            self.remove(branch.id)

    def remove(self, gone: StrandId) -> None:
        """Ends a run or a branch. The runs that it started live on under its parent."""
        if gone == MAIN or gone not in self.strands:
            return
        self._join(gone)
        parent = self.strands.pop(gone).parent
        for child in self._children(gone):
            self.strands[child.id] = child._replace(parent=parent)

    def _retire_if_done(self, at: StrandId) -> None:
        strand = self.strands[at]
        if at != MAIN and strand.state.has_nothing_to_do and not self._branches(strand):
            self.remove(at)
            if strand.is_branch and strand.parent is not None:
                self._retire_if_done(strand.parent)

    def only_awaits_reply(self, run: StrandId, request: Message) -> bool:
        if run == MAIN or run not in self.strands:
            return False
        state = self.strands[run].state
        return not (state.forks or state.starts) and all(
            request.id in edge.message.answers and edge.to.has_nothing_to_do and not edge.to.forks
            for edge in state.edges
        )
