"""A sessc proxy under test."""

import json
import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.request import ProxyHandler, build_opener

from harness.process import Process

Record = dict[str, Any]


class Proxy:
    """A generated binary or `sessc run`, on free ports, with `folder` as its working directory."""

    def __init__(
        self,
        command: Sequence[object],
        upstreams: Mapping[str, str],
        folder: Path,
        options: Sequence[object] = (),
        secured: Sequence[str] = (),
    ) -> None:
        """`secured` has the callees whose listeners have TLS."""
        folder.mkdir(exist_ok=True)
        self.folder = folder
        # By callee.
        self.addresses = dict.fromkeys(upstreams, "127.0.0.1:0")
        self._command = [*command, *options]
        self._upstreams = upstreams
        self._schemes = dict.fromkeys(secured, "https://")
        self._runs: list[Process] = []
        self.start()

    def start(self) -> None:
        """After `stop`, on the same ports."""
        routes = [
            f"--route={callee}={self._schemes.get(callee, '')}{self.addresses[callee]},{upstream}"
            for callee, upstream in self._upstreams.items()
        ]
        self.process = Process([*self._command, *routes], self.folder)
        self._runs.append(self.process)
        try:
            self.ready = self.wait_for("ready", count=len(self._runs))
        except TimeoutError:
            self.stop(signal.SIGKILL)
            raise
        self.addresses = {route["callee"]: route["listen"] for route in self.ready["routes"]}

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        return self.process.stop(how)

    def crash(self) -> None:
        self.stop(signal.SIGKILL)
        self.start()

    def reload(self) -> Record:
        """Sends SIGHUP, and gives the record of how that went."""
        events = ["reloaded", "reload_failed"]
        before = [len(self.records(event)) for event in events]
        os.kill(self.process.pid, signal.SIGHUP)

        def outcome() -> list[Record]:
            pairs = zip(events, before, strict=True)
            return [record for event, count in pairs for record in self.records(event)[count:]]

        return self.process.wait_until("the reload is over", outcome)[0]

    def records(self, event: str) -> list[Record]:
        """Those printed so far, over all restarts."""
        records = [json.loads(line) for run in self._runs for line in run.stdout]
        return [record for record in records if record["event"] == event]

    def wait_for(self, event: str, count: int = 1) -> Record:
        """The record of `event` that has this place among them, counting from one."""
        found = self.process.wait_until(
            f"a record of {event}", lambda: self.records(event)[count - 1 :]
        )
        return found[0]

    def all_violations(self) -> list[Record]:
        """Stops the proxy, since until then one could still be on its way."""
        assert self.stop() == 0, self.output()
        return self.records("violation")

    def metrics(self) -> dict[str, float]:
        """By name with labels. Needs `--admin`."""
        with build_opener(ProxyHandler({})).open(f"http://{self.ready['admin']}/metrics") as page:
            lines = [line for line in page.read().decode().splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    def output(self) -> str:
        """Records and logs, over all restarts."""
        return "".join(line for run in self._runs for line in run.stdout + run.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGKILL)
