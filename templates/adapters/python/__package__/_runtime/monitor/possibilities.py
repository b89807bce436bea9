"""Every account of a session that is still open. A message passes if any of them allows it."""

from collections.abc import Callable

from . import failures
from .checks import Limit
from .deadlines import Deadline, Spent, next_deadline
from .failures import DOUBTS_IN_FULL, Ending
from .journal import Account
from .judging import Candidate, Way
from .machine import MAX_OVERLAP, MAX_POSSIBILITIES, Message
from .matching import Rejection

# A client that polls repeats itself without end, and each repeat may be a retry or new. Only this
# many readings are kept: those with the most retries, and those with the fewest.
_READINGS_OF_REPEATS = 16

TOO_MANY = f"{MAX_POSSIBILITIES} possibilities"


class Possibilities:
    def __init__(self, accounts: list[Account]) -> None:
        self._all = accounts
        # Some were dropped at the limit, so nobody can be blamed with certainty.
        self.pruned = False
        # The deadlines that have been reported, oldest first.
        self.spent: dict[Spent, None] = {}
        # The last moment that any account permits silence until.
        self.deadline = self._find_deadline()

    @property
    def live(self) -> list[Account]:
        return [account for account in self._all if not account.is_dormant]

    def judge(self, candidate: Candidate) -> None:
        """Keeps the accounts that allow the message. If none does, raises `Rejection`."""
        rejection = Rejection()

        def ways_of(account: Account) -> list[Way]:
            try:
                return candidate.ways(account)
            except Rejection as more:
                if not account.is_dormant:
                    rejection.merge(more)
                return []

        current, revived, complete = [], [], not self.pruned
        for index, account in enumerate(self._all):
            ways = ways_of(account)
            if not ways and not account.is_dormant:
                account = self._all[index] = failures.thinned(account)
                doubts = account.doubts()
                complete = complete and len(doubts) <= DOUBTS_IN_FULL
                tried = [(ways_of(it), it) for it in failures.alternatives(account, doubts)]
                revived += [(found, other) for found, other in tried if found]
            current.append((ways, account))
        judged = current + revived
        if not any(ways and not account.is_dormant for ways, account in judged):
            if not complete:
                rejection.merge(Rejection(Limit("possibilities", TOO_MANY)))
            raise rejection
        self.pruned = not complete
        keep = max(_READINGS_OF_REPEATS, len(self.live))
        self._branch(candidate, judged)
        self._merge_equivalent()
        every_way = [way for ways, _ in judged for way in ways]
        if any(it.is_retry for it in every_way) and any(it.takes_edge for it in every_way):
            del self._all[keep // 2 : max(0, len(self.live) - (keep - keep // 2))]
        self._tidy()

    def _branch(self, candidate: Candidate, judged: list[tuple[list[Way], Account]]) -> None:
        self._all = []
        # Those that will be dormant go last, where a limit drops them first.
        for ways, account in sorted(judged, key=lambda it: not it[0] or it[1].is_dormant):
            if not ways and candidate.lay_dormant(account):
                self._all.append(account)
            for way in ways:
                # Twice the limit, since many of them may turn out to be the same.
                if len(self._all) >= 2 * MAX_POSSIBILITIES:
                    self.pruned = True
                    return
                self._all.append(way.follow(account if len(ways) == 1 else account.copy()))

    def end_call(self, call: int, ending: Ending, next_serial: int) -> None:
        self._all = [it for it in self._all if not failures.is_refuted(it, call, ending)]
        for account in list(self._all):
            self._all += failures.end_call(account, call, ending, next_serial)
        self._tidy()

    def decide_doubts(self) -> None:
        """Spells out every account that a doubt stands for."""
        self._all = list(map(failures.thinned, self._all))
        self._decide(Account.doubts)
        self._tidy()

    def _decide(self, doubts_of: Callable[[Account], list[int]]) -> None:
        more: list[Account] = []
        for account in self._all:
            doubts = doubts_of(account)
            more += failures.alternatives(account, doubts)
            account.confirm(doubts)
            self.pruned |= len(doubts) > DOUBTS_IN_FULL or len(more) > MAX_POSSIBILITIES
            del more[MAX_POSSIBILITIES:]
        self._all += more

    def _tidy(self) -> None:
        while True:
            for account in self._all:
                account.settle()
            self._merge_equivalent()
            if len(self._all) > MAX_POSSIBILITIES:
                self._all = sorted(self._all, key=lambda it: it.is_dormant)[:MAX_POSSIBILITIES]
                self.pruned = True
            if not any(account.stale_doubts() for account in self._all):
                self.deadline = self._find_deadline()
                return
            self._all = [failures.forget_if_moot(it, it.stale_doubts()) for it in self._all]
            self._decide(Account.stale_doubts)

    def _merge_equivalent(self) -> None:
        kept: list[Account] = []
        for account in self._all:
            if not any(account.is_equivalent(other) for other in kept):
                kept.append(account)
        self._all = kept

    def spend_deadline(self) -> None:
        missed = [next_deadline(account.position, self.spent) for account in self.live]
        self.spent.update((deadline.name, None) for deadline in missed if deadline)
        if len(self.spent) > 2 * MAX_OVERLAP:
            self.spent = dict.fromkeys(list(self.spent)[MAX_OVERLAP:])
        self.deadline = self._find_deadline()

    def _find_deadline(self) -> Deadline | None:
        each = [next_deadline(account.position, self.spent) for account in self.live]
        return None if None in each else max(filter(None, each), key=lambda it: it.at, default=None)

    def has_doubts(self) -> bool:
        return any(account.doubts() for account in self.live)

    def expected(self) -> list[Message]:
        found = {
            move.edge.message
            for account in self.live
            for other in [account, *failures.alternatives(account, account.doubts())]
            for move, free in other.position.offers()
            if free
        }
        return sorted(found, key=lambda message: message.id)
