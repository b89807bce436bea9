"""The ways in which one account can accept a message: as new, as a retry or as a reply."""

import hashlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..expressions.values import Value
from .checks import Limit, Write
from .journal import Account, Attempt, Entry, Identity, Remembered
from .machine import MAX_HISTORY, MAX_OVERLAP, Message
from .matching import OVERLAP, Rejection, moves
from .position import MAIN, Moments, Move, StrandId

_DIGEST_KEY = secrets.token_bytes(32)


def _spelt(value: Value) -> object:
    if isinstance(value, dict):
        return [(key, _spelt(value[key])) for key in sorted(value)]
    return list(map(_spelt, value)) if isinstance(value, tuple) else value


class Arrival:
    """A message, with only the values that its checks read."""

    def __init__(
        self,
        message: Message,
        values: Sequence[Value],
        *,
        call: int | None = None,
        retry_key: str | None = None,
        fault: str | None = None,
    ) -> None:
        self.message = message
        self.payload = tuple(it if at in message.read else None for at, it in enumerate(values))
        # It answers this call if that is open, and opens it otherwise.
        self.call = call
        # Why the payload could not be read.
        self.fault = fault
        self.identity = None
        if fault is None and (message.idempotent or retry_key is not None):
            spelt = repr(_spelt(tuple(values))).encode()
            self.identity = Identity(hashlib.blake2b(spelt, key=_DIGEST_KEY).digest(), retry_key)
        # On the session wire, a message belongs to one run: this gives it, or None for the oldest
        # that can take the message. Elsewhere every run that can is a possibility.
        self.run: Callable[[], StrandId | None] | None = None


class Taken(NamedTuple):
    """The run that took a message, and the run that it leads on in: a new one if it starts one."""

    by: StrandId
    into: StrandId


@dataclass(frozen=True, slots=True)
class Way:
    # Changes the account that it was found for, or a copy, and gives the result.
    follow: Callable[[Account], Account]
    is_retry: bool = False
    takes_edge: bool = False


class Candidate:
    """A message whose turn has come."""

    def __init__(self, arrival: Arrival, serial: int, arrived: int, now: int) -> None:
        self.arrival = arrival
        self.message = arrival.message
        self.serial = serial
        self.moments = Moments(arrived, now, now)
        self.taken: Taken | None = None

    def ways(self, account: Account) -> list[Way]:
        """At least one. Raises `Rejection` otherwise."""
        message, call = self.message, self.arrival.call
        for attempt in account.attempts:
            if attempt.call != call:
                continue
            if call is not None and attempt.message.sender != message.sender:
                return self._as_reply(account, attempt)
            if call is None and attempt.message.id in message.answers:
                return self._as_reply_or_new(account, attempt)
        if len(account.journal) >= MAX_HISTORY:
            raise Rejection(Limit("history", f"{MAX_HISTORY} messages after an open call"))
        if len(account.attempts) >= MAX_OVERLAP:
            raise Rejection(Limit("overlap", OVERLAP))
        identity = self.arrival.identity
        if identity is None:
            return self._as_new(account)
        history: list[Entry | Remembered] = [*account.remembered, *account.journal]
        for earlier in reversed(history) if identity.retry_key is not None else ():
            if earlier.message is message and earlier.identity == identity:
                return [self._as_retry(earlier)]
        recent = (it for it in reversed(history) if isinstance(it, Entry) or it.last)
        last = next((it for it in recent if it.message.is_request_like(message)), None)
        if not (message.idempotent and last and last.message is message and last.identity):
            return self._as_new(account)
        if last.identity.digest != identity.digest:
            return self._as_new(account)
        # With no key to tell, a repeat that the protocol also allows as new may be either.
        return [self._as_retry(last), *self._as_new_if_possible(account)]

    def _as_new(self, account: Account, answering: Attempt | None = None) -> list[Way]:
        run = self.arrival.run
        owner = answering.owner if answering else run() if run else None
        found = moves(account.position, self.message, self.arrival.payload, self.moments, owner)
        if run:
            found = [it for it in found if it[0].strand.owner == found[0][0].strand.owner]

        def way(move: Move, writes: list[Write]) -> Way:
            return Way(lambda it: self._take(it, move, writes, answering), takes_edge=True)

        return [way(move, writes) for move, writes in found]

    def _as_new_if_possible(self, account: Account) -> list[Way]:
        try:
            return self._as_new(account)
        except Rejection:
            return []

    def _as_reply_or_new(self, account: Account, attempt: Attempt) -> list[Way]:
        try:
            return self._as_reply(account, attempt) + self._as_new_if_possible(account)
        except Rejection as first:
            try:
                return self._as_new(account)
            except Rejection as second:
                first.merge(second)
                raise first from None

    def _as_reply(self, account: Account, attempt: Attempt) -> list[Way]:
        request = attempt.request
        close = Way(lambda it: _answer(it, attempt))
        if attempt.standing == "refuting":
            raise Rejection
        answered_long_ago = any(it.serial == request and it.answered for it in account.remembered)
        if attempt.standing == "void" or answered_long_ago:
            return [close]
        if (entry := account.entry(request)) and entry.parked:
            return [Way(lambda it: self._park(it, attempt))]
        for index in reversed(range(len(account.journal))):
            if account.journal[index].serial == request:
                break
            if account.journal[index].answers == request:
                return self._as_fresh_reply(account, attempt, index)
        return self._as_new(account, attempt)

    def _as_fresh_reply(self, account: Account, attempt: Attempt, index: int) -> list[Way]:
        """It takes the place of the earlier reply, which is at `index` in the journal."""
        request, close = attempt.request, Way(lambda it: _answer(it, attempt))
        replaced = account.copy()
        replaced.close(attempt.call, request)
        first, entry = account.journal[index], self._entry(attempt.owner, request)
        if _has_met_older_deadline(account, first, request):
            entry.moments = entry.moments._replace(arrived=first.moments.arrived)
        replaced.journal[index] = entry
        # The caller may have acted on the earlier reply as this one would not allow.
        if replaced.rebuild(lambda it: it.serial != self.serial):
            return [close]
        fresh = Way(lambda _: replaced, takes_edge=True)
        return [fresh, close] if attempt.overlapped else [fresh]

    def _entry(self, owner: StrandId, answers: int | None) -> Entry:
        identity = self.arrival.identity if answers is None else None
        payload = self.arrival.payload
        return Entry(
            self.serial, self.message, payload, self.moments, owner, None, answers, identity
        )

    def _park(self, account: Account, attempt: Attempt) -> Account:
        entry = self._entry(attempt.owner, attempt.request)
        entry.parked = True
        _answer(account, attempt).journal.append(entry)
        return account

    def _take(
        self, account: Account, move: Move, writes: list[Write], answering: Attempt | None
    ) -> Account:
        is_reply = answering is not None or self.message.is_reply
        opens_call = self.arrival.call is not None and not is_reply
        if (opens_call or self.arrival.identity) and account.base is None:
            account.base = account.position.copy()
        owner = account.position.take(move, writes, self.serial, self.moments)
        self.taken = self.taken or Taken(move.strand.owner, owner)
        if answering:
            _answer(account, answering)
        answers = answering.request if answering else self._request_answered(account, owner)
        entry = self._entry(owner, answers)
        entry.edge = move.edge
        if opens_call:
            entry.fate = "open"
            account.attempts.append(Attempt(self.arrival.call, self.serial, self.message, owner))
        if account.base:
            account.journal.append(entry)
            account.unpark()
        else:
            account.remember(entry)
        return account

    def _request_answered(self, account: Account, owner: StrandId) -> int | None:
        """A reply with no call answers the run's latest request that it can."""
        for entry in reversed(account.journal) if self.message.is_reply else ():
            if entry.owner == owner and entry.message is self.message:
                break
            if entry.owner == owner and entry.message.id in self.message.answers:
                return entry.serial
        return None

    def _as_retry(self, earlier: Entry | Remembered) -> Way:
        request, owner = earlier.serial, earlier.owner
        return Way(lambda account: self._retry(account, request, owner), is_retry=True)

    def _retry(self, account: Account, request: int, owner: StrandId) -> Account:
        call, now = self.arrival.call, self.moments.delivered
        account.close(None, request)
        others = [attempt for attempt in account.attempts if attempt.request == request]
        for other in others:
            other.overlapped = True
        account.attempts.append(Attempt(call, request, self.message, owner, bool(others)))
        entry = account.entry(request)
        if entry is None:
            return account
        # Unless an attempt is known to have reached the callee, this may be the first to.
        delivered = entry.moments.delivered if entry.fate == "happened" else now
        entry.moments = Moments(entry.moments.arrived, delivered, now)
        if call is None:
            entry.confirm()
        own = [it for it in account.journal if it.owner == owner]
        for it in own:
            it.abandons_run = False
        revived = account.copy()
        if not revived.rebuild():
            return revived
        # The revived run stands in the way of a message that waited for all runs.
        for it in own[-1:]:
            it.abandons_run = True
        account.attempts[-1].standing = "void"
        return account

    def lay_dormant(self, account: Account) -> bool:
        """Sets aside an account that does not allow this. False if that rules it out at once."""
        call = self.arrival.call
        if call is None or account.attempt(call) or self.message.is_reply:
            return False
        resends = any(
            account.is_in_doubt(entry)
            and (entry.message, entry.payload) == (self.message, self.arrival.payload)
            for entry in account.journal
        )
        attempt = Attempt(call, self.serial, self.message, MAIN, False, "refuting", resends)
        account.attempts.append(attempt)
        return True


def _answer(account: Account, attempt: Attempt) -> Account:
    account.close(attempt.call, attempt.request)
    account.confirm([attempt.request])
    return account


def _has_met_older_deadline(account: Account, reply: Entry, request: int) -> bool:
    """A retry does not restart a deadline that began before its request, nor must it meet it."""
    asked, slots = account.entry(request), account.position.machine.slots
    restarted = asked.edge.resets if asked and asked.edge else ()
    bounds = reply.edge.bounds if reply.edge else ()
    return any(slots[it.clock].restarts_on_retry and it.clock not in restarted for it in bounds)
