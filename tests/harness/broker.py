"""A `sessc broker` under test."""

import json
import signal
from pathlib import Path
from typing import Any, Self

from harness.process import Process
from harness.sessc import binary


class Broker:
    def __init__(self, folder: Path, *options: str, scheme: str = "") -> None:
        self._scheme = scheme
        self.address = "127.0.0.1:0"
        self._command = [binary("sessc"), "broker", *options]
        self.folder = folder
        self.start()

    def start(self) -> None:
        """After `stop`, on the same port."""
        listen = f"--listen={self._scheme}{self.address}"
        self.process = Process([*self._command, listen], self.folder)
        self.address = self.wait_for("ready")["listen"]

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        return self.process.stop(how)

    def records(self, event: str) -> list[Any]:
        """Since the last start."""
        records = [json.loads(line) for line in self.process.stdout]
        return [record for record in records if record["event"] == event]

    def wait_for(self, event: str) -> Any:
        return self.process.wait_until(f"a record of {event}", lambda: self.records(event))[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)
