"""Time, in nanoseconds since 1970."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Protocol

from .expressions.values import EPOCH, SECOND


class Clock(Protocol):
    def now(self) -> int: ...

    def call_at(self, moment: int, callback: Callable[[], None]) -> Callable[[], object]:
        """Returns a function that cancels the call."""


class SystemClock:
    """Starts at the time of day, and does not jump when that is set."""

    def __init__(self) -> None:
        self._offset = time.time_ns() - time.monotonic_ns()

    def now(self) -> int:
        return self._offset + time.monotonic_ns()

    def call_at(self, moment: int, callback: Callable[[], None]) -> Callable[[], object]:
        delay = (moment - self.now()) / SECOND
        return asyncio.get_running_loop().call_later(delay, callback).cancel


def _nanos(span: timedelta) -> int:
    return span // timedelta(microseconds=1) * 1000


class ManualClock:
    """Stands still until a test moves it."""

    # Turns of the event loop in which nothing is sent, after which all tasks count as waiting.
    _QUIET_TURNS = 50

    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        self._now = _nanos(start - EPOCH)
        self._timers: dict[object, tuple[int, Callable[[], None]]] = {}
        self._quiet = 0

    def now(self) -> int:
        return self._now

    def call_at(self, moment: int, callback: Callable[[], None]) -> Callable[[], object]:
        name = object()
        self._timers[name] = (moment, callback)
        return lambda: self._timers.pop(name, None)

    def note_activity(self) -> None:
        self._quiet = 0

    async def advance(self, span: timedelta) -> None:
        """Lets the other tasks run until they wait: now, and at each deadline on the way."""
        end = self._now + _nanos(span)
        while True:
            self._quiet = 0
            while self._quiet < self._QUIET_TURNS:
                self._quiet += 1
                await asyncio.sleep(0)
            name = min(self._timers, key=lambda it: self._timers[it][0], default=None)
            if name is None or self._timers[name][0] > end:
                self._now = max(self._now, end)
                return
            moment, callback = self._timers.pop(name)
            self._now = max(self._now, moment)
            callback()
