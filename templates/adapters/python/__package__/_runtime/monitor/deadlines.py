"""When silence becomes a fault, and when a session ends by expiry."""

from typing import NamedTuple

from .checks import moment
from .machine import Clause, Message
from .position import MAIN, Position, Strand, StrandId

# Names a deadline that has been reported.
Spent = tuple[StrandId, int]


class Deadline(NamedTuple):
    """The last moment at which a strand can take any of its edges."""

    at: int
    strand: Strand
    # The message that stays possible for longest, and the clause that then rules it out.
    message: Message
    clause: Clause

    @property
    def name(self) -> Spent:
        return self.strand.id, self.at


def deadline_of(position: Position, strand: Strand) -> Deadline | None:
    state = strand.state
    # Nothing is due before the branches end, and they may yet restart the clock.
    if state.final or not state.edges or not position.branches_may_end(strand):
        return None
    scope = position.scope(strand)
    closings = []
    for edge in state.edges:
        lasts = [
            Deadline(at, strand, edge.message, bound.clause)
            for bound in edge.bounds
            if bound.is_upper and (at := moment(bound, scope, edge.message.slack)) is not None
        ]
        if not lasts:
            return None
        closings.append(min(lasts, key=lambda it: it.at))
    latest = max(closings, key=lambda it: it.at)
    lifetime = state.expiry_of(latest.message)
    if not lifetime or (expires := moment(lifetime, scope, latest.message.slack)) is None:
        return latest
    return latest if latest.at < expires and not latest.message.may_expire_earlier else None


def next_deadline(position: Position, spent: dict[Spent, None]) -> Deadline | None:
    each = (deadline_of(position, strand) for strand in position.strands.values())
    pending = (it for it in each if it is not None and it.name not in spent)
    return min(pending, key=lambda it: it.at, default=None)


def expiry(position: Position) -> int | None:
    """The moment after which the session has ended quietly, for its peers too."""
    main = position.strands[MAIN]
    bound = main.state.expiry
    return moment(bound, position.scope(main), position.machine.tolerance) if bound else None


def earliest(position: Position, message: Message, owner: StrandId) -> int | None:
    """The first moment at which a run may send the message, if it has a lower bound."""
    firsts = []
    for (strand, _, edge), _ in position.offers(message):
        if strand.owner == owner:
            lower = (it for it in edge.bounds if not it.is_upper)
            each = (moment(bound, position.scope(strand), message.slack) for bound in lower)
            firsts.append(max((at for at in each if at is not None), default=None))
    known = [at for at in firsts if at is not None]
    return min(known) if known and len(known) == len(firsts) else None
