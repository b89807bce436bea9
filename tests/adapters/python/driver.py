"""Plays traces through the Python monitor. `corpus.py` says what it reads and prints."""

import json
import sys
from pathlib import Path
from typing import Any

from _runtime import payloads
from _runtime.errors import OverLimit, Violation
from _runtime.monitor.judging import Arrival
from _runtime.monitor.machine import Machine
from _runtime.monitor.monitor import Monitor, Verdict
from _runtime.monitor.table import Finding, Table


class Replay:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.records: list[dict[str, Any]] = []
        self.table = Table(machine, self._record)
        self.now = 0
        # The callers of requests that would not have gone on.
        self._refused: dict[tuple[str, int], str] = {}

    def _record(self, session: str | None, finding: Finding) -> None:
        record: dict[str, Any] = {"event": "unchecked", "session": session, "label": finding.label}
        if isinstance(finding, OverLimit):
            record["event"] = "limit"
        elif isinstance(finding, Violation):
            record |= {"event": "violation", "kind": finding.kind, "blame": finding.blame}
            record |= {"expected": list(finding.expected), "source": finding.source}
        self.records.append(record)

    def play(self, line: dict[str, Any]) -> None:
        self.now = round(line["at"] * 1e9)
        self.table.advance(self.now)
        if "failed" in line:
            self._refused.pop((line["session"], line["call"]), None)
            self.table.end_call(line["session"], line["call"], line["failed"])
        elif "label" in line and self.machine.role in (line["from"], line["to"]):
            call = line.get("call", -1)
            answers_refused = self._refused.pop((line["session"], call), line["from"])
            if answers_refused == line["from"] and not self._passes(line) and "call" in line:
                self._refused[line["session"], call] = line["from"]

    def _passes(self, line: dict[str, Any]) -> bool:
        session, call = line["session"], line.get("call")
        name = (line["from"], line["to"], line["label"])
        message = self.machine.by_name.get(name)
        if message is None:
            monitor = self.table.monitor(session) or Monitor(self.machine, 0, lambda *_: None)
            if monitor.phase() != "unchecked":
                self._record(session, monitor.stranger(*name))
            return False
        try:
            values = payloads.read_fields(line.get("payload", {}), message.fields)
            arrival = Arrival(message, values, call=call, retry_key=line.get("retry"))
        except payloads.BadPayload as fault:
            arrival = Arrival(message, (), call=call, fault=str(fault))
        verdicts: list[Verdict] = []
        if call is not None and self.table.is_open(session, call):
            self.table.reply(session, None, arrival, verdicts.append)
            return True
        self.table.request(session, arrival, verdicts.append)
        return not any(isinstance(verdict, Exception) for verdict in verdicts)


def main() -> None:
    for request in sys.stdin:
        ir, trace = (Path(path).read_text("utf-8") for path in request.rstrip("\n").split("\t"))
        replay = Replay(Machine(json.loads(ir), calls=True))
        for line in trace.splitlines():
            replay.play(json.loads(line))
        print(json.dumps(replay.records))


if __name__ == "__main__":
    main()
