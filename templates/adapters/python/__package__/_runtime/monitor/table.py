"""Sessions by key, where messages are the requests and replies of calls."""

import heapq
import itertools
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import OverLimit, Violation
from ..expressions.values import SECOND
from .failures import Ending
from .judging import Arrival
from .machine import Machine
from .monitor import Monitor, Verdict

IDLE = 24 * 3600 * SECOND
REMEMBER = 3600 * SECOND
MAX_SESSIONS = 100_000
MAX_KEY_BYTES = 4096

# A key as it was sent, or the number of the call whose reply is to bring one.
Key = str | int


@dataclass(frozen=True, slots=True)
class Unchecked:
    """A session goes on unjudged."""

    label: str
    reason: str


Finding = Violation | OverLimit | Unchecked


@dataclass(eq=False, slots=True)
class _Tracked:
    key: Key
    monitor: Monitor
    active: int
    # Its place among the wake-ups, which may be earlier than it needs.
    wakeup: int | None = None


class Table:
    def __init__(
        self, machine: Machine, report: Callable[[str | None, Finding], None], now: int = 0
    ) -> None:
        self.machine = machine
        self._report = report
        self._now = now
        self._sessions: dict[Key, _Tracked] = {}
        self._wakeups: list[tuple[int, int, Key]] = []
        self._order = itertools.count()
        # Ended and unchecked sessions, which go first when room is short.
        self._dispensable: OrderedDict[Key, None] = OrderedDict()
        self._evicted: OrderedDict[int, None] = OrderedDict()

    def monitor(self, key: Key) -> Monitor | None:
        return self._sessions[key].monitor if key in self._sessions else None

    def is_open(self, key: Key, call: int) -> bool:
        monitor = self.monitor(key)
        return monitor is not None and call in monitor.open_calls()

    def request(
        self, name: str | None, arrival: Arrival, decided: Callable[[Verdict], None]
    ) -> Key | None:
        """Judges a message that answers no open call. Returns the key that it goes on under."""
        message = arrival.message
        key: Key | None = arrival.call if name is None and message.key_in_reply else name
        if key is None or len(str(key).encode()) > MAX_KEY_BYTES:
            cause = "it has no session key" if key is None else "its session key is too long"
            arrival.fault = arrival.fault or cause
            keyless = Monitor(self.machine, self._now, lambda it, _: self._report(None, it))
            keyless.judge(arrival, self._now, decided)
            return None
        tracked = self._sessions.get(key)
        is_new = tracked is None or not self._joins(tracked, message.opens)
        if tracked is None or is_new:
            if tracked is None and not self._make_room():
                limit = OverLimit("sessions", f"{MAX_SESSIONS} sessions", message.label)
                self._report(name, limit)
                decided(limit)
                return None
            tracked = self._open(key, arrival)
        refused, _ = self._judge(tracked, arrival, decided)
        if is_new and refused and not tracked.monitor.aborted:
            self._remove(key)
        return key

    def reply(
        self, key: Key, born: str | None, arrival: Arrival, decided: Callable[[Verdict], None]
    ) -> Key:
        """Judges the reply to an open call. `born` is the key that it gives the session."""
        tracked = self._sessions.get(key)
        if (
            tracked is None
            or arrival.call is None
            or arrival.call not in tracked.monitor.open_calls()
        ):
            decided(tracked.monitor.aborted if tracked else None)
            return key
        if born and born != key and self._is_free(born, tracked.monitor, arrival.call):
            self._rename(tracked, born)
        refused, held = self._judge(tracked, arrival, decided)
        if refused and tracked.key != key and not tracked.monitor.aborted:
            # The caller never learns the key, so the reply to its next attempt may bring it again.
            self._rename(tracked, key)
        if isinstance(tracked.key, int):
            # No later message can find this session, so nothing can release its reply.
            self._remove(key)
            if held:
                decided(None)
        return tracked.key

    def end_call(self, key: Key, call: int, ending: Ending) -> None:
        if tracked := self._sessions.get(key):
            tracked.monitor.end_call(call, ending, self._now)
            self._touch(tracked)
            undone = ending == "definite" and tracked.monitor.phase() == "blank"
            if undone or isinstance(key, int):
                self._remove(key)

    def give_up(self, key: Key, reason: str) -> None:
        """Stops following a session."""
        tracked = self._sessions.get(key)
        if tracked and tracked.monitor.phase() != "unchecked":
            self._report(str(key), Unchecked("", reason))
            tracked.monitor.stop_checking()
            self._touch(tracked)

    def next_wakeup(self) -> int | None:
        return self._wakeups[0][0] if self._wakeups else None

    def advance(self, now: int) -> None:
        """Lets time pass. Call it before anything else that happens at `now`."""
        while self._wakeups and self._wakeups[0][0] < now:
            wakeup, _, key = heapq.heappop(self._wakeups)
            tracked = self._sessions.get(key)
            if tracked is None or tracked.wakeup != wakeup:
                continue
            self._now = max(self._now, wakeup + 1)
            tracked.wakeup = None
            tracked.monitor.advance(self._now)
            if self._needs_waking(tracked) >= self._now:
                self._schedule(tracked)
            elif not tracked.monitor.open_calls():
                self._evict(key)
        self._now = max(self._now, now)

    def _judge(
        self, tracked: _Tracked, arrival: Arrival, decided: Callable[[Verdict], None]
    ) -> tuple[bool, bool]:
        """Whether the message was refused at once, and whether it is held."""
        verdicts: list[Verdict] = []

        def note(verdict: Verdict) -> None:
            verdicts.append(verdict)
            decided(verdict)

        held = tracked.monitor.judge(arrival, self._now, note)
        self._touch(tracked)
        return any(isinstance(verdict, Exception) for verdict in verdicts), held

    def _is_free(self, name: str, own: Monitor, call: int) -> bool:
        """A server may hand out an ended session's name again, but a retry only repeats it."""
        request = own.request_of(call)
        reopens = request is not None and request.opens == "new_or_ended_key"
        former = self._sessions.get(name)
        if former is None:
            return reopens or hash(name) not in self._evicted
        if self._joins(former, "new_or_ended_key") or own.retries(former.monitor):
            return False
        return reopens or (former.monitor.phase() == "ended" and not former.monitor.aborted)

    def _rename(self, tracked: _Tracked, key: Key) -> None:
        self._remove(tracked.key)
        tracked.key, tracked.wakeup = key, None
        self._sessions[key] = tracked
        self._schedule(tracked)

    def _joins(self, tracked: _Tracked, opens: str) -> bool:
        """Whether a message belongs to the session that has its key."""
        if opens == "new_key":
            return True
        tracked.monitor.advance(self._now)
        phase = tracked.monitor.phase()
        # An attempt to open a blank one may have failed because it had begun elsewhere.
        return phase != "blank" if opens == "never" else phase in ("open", "blank")

    def _open(self, key: Key, arrival: Arrival) -> _Tracked:
        opens, reason = arrival.message.opens, None
        if isinstance(key, str) and opens == "never":
            reason = "the session began elsewhere or long ago"
        elif isinstance(key, str) and opens == "new_key" and hash(key) in self._evicted:
            reason = "the session was evicted before its end"

        def report(finding: Finding, _: object = None) -> None:
            self._report(tracked.key if isinstance(tracked.key, str) else None, finding)

        monitor = Monitor(self.machine, self._now, report, checked=reason is None)
        tracked = self._sessions[key] = _Tracked(key, monitor, self._now)
        if reason:
            report(Unchecked(arrival.message.label, reason))
        return tracked

    def _touch(self, tracked: _Tracked) -> None:
        tracked.active = self._now
        self._schedule(tracked)

    def _needs_waking(self, tracked: _Tracked) -> int:
        """At its next timer, or else when it is to leave memory."""
        monitor = tracked.monitor
        if (timer := monitor.next_timer()) is not None:
            return timer
        if (expiry := monitor.expiry()) is not None:
            return max(expiry, tracked.active) + REMEMBER
        return tracked.active + (REMEMBER if monitor.phase() in ("ended", "unchecked") else IDLE)

    def _schedule(self, tracked: _Tracked) -> None:
        needed, monitor = self._needs_waking(tracked), tracked.monitor
        if tracked.wakeup is None or needed < tracked.wakeup:
            tracked.wakeup = needed
            heapq.heappush(self._wakeups, (needed, next(self._order), tracked.key))
        if len(self._wakeups) > 4 * len(self._sessions) + 1024:
            waking = ((it.wakeup, key) for key, it in self._sessions.items())
            self._wakeups = sorted(
                (at, next(self._order), key) for at, key in waking if at is not None
            )
        if monitor.phase() in ("ended", "unchecked") and not monitor.open_calls():
            self._dispensable[tracked.key] = None
        else:
            self._dispensable.pop(tracked.key, None)

    def _make_room(self) -> bool:
        while len(self._sessions) >= MAX_SESSIONS and self._dispensable:
            self._evict(next(iter(self._dispensable)))
        return len(self._sessions) < MAX_SESSIONS

    def _evict(self, key: Key) -> None:
        if self._sessions[key].monitor.phase() not in ("ended", "blank"):
            self._evicted[hash(key)] = None
            if len(self._evicted) > MAX_SESSIONS:
                self._evicted.popitem(last=False)
        self._remove(key)

    def _remove(self, key: Key) -> None:
        del self._sessions[key]
        self._dispensable.pop(key, None)
