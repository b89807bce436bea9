"""Judges calls for any number of threads, and watches their deadlines."""

import itertools
import logging
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..clock import SystemClock
from ..errors import Violation
from ..expressions.values import SECOND, Node, tagged
from ..monitor.machine import Machine
from ..monitor.table import Finding, Table

_logger = logging.getLogger("sessc")


class Referee:
    def __init__(self, ir: Node, on_violation: Callable[[str | None, Violation], None]) -> None:
        self.machine = Machine(ir, calls=True)
        self.numbers = itertools.count(1)
        self._exchanges: dict[str, list[Node]] = {}
        for wire in ir["wires"]:
            for exchange in wire["exchanges"] if wire["format"] == "grpc" else ():
                path = tagged(exchange["endpoint"])[1]["path"]
                found = {**exchange, "lenient": wire.get("lenient", False)}
                self._exchanges.setdefault(path, []).append(found)
        self._on_violation = on_violation
        self._clock = SystemClock()
        self._findings: queue.SimpleQueue[tuple[str | None, Finding]] = queue.SimpleQueue()
        self._table = Table(self.machine, lambda *found: self._findings.put(found))
        self._condition = threading.Condition()
        self._is_watching = False

    def exchanges(self, path: str, callees: set[str]) -> list[Node]:
        found = self._exchanges.get(path, ())
        return [it for it in found if self.machine.roles[it["callee"]] in callees]

    @contextmanager
    def table(self) -> Iterator[Table]:
        with self._condition:
            self._table.advance(self._clock.now())
            before = self._table.next_wakeup()
            yield self._table
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, name="sessc deadlines", daemon=True).start()
            elif self._table.next_wakeup() != before:
                self._condition.notify()
        self._report()

    def _watch(self) -> None:
        while True:
            with self._condition:
                wakeup = self._table.next_wakeup()
                if wakeup is None:
                    self._is_watching = False
                    return
                self._condition.wait(min((wakeup + 1 - self._clock.now()) / SECOND, 3600))
                self._table.advance(self._clock.now())
            self._report()

    def _report(self) -> None:
        """Outside the lock, since the program's handler may be slow or make calls."""
        while True:
            try:
                session, finding = self._findings.get_nowait()
            except queue.Empty:
                return
            try:
                if isinstance(finding, Violation):
                    self._on_violation(session, finding)
                else:
                    _logger.info("session %r: %s", session, finding)
            except Exception:
                _logger.exception("on_violation failed")
