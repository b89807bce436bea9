"""Seeded random traces for one role: mostly well behaved, with every kind of mishap among them.

The Python monitor steers each session, so that it gets past its guards. It gives no verdict here.
"""

import random
from typing import Any

from _runtime import payloads
from _runtime.expressions.evaluate import operands
from _runtime.expressions.values import Node, constant, tagged, to_text
from _runtime.monitor.machine import Machine, Message
from _runtime.monitor.matching import Rejection, moves
from _runtime.monitor.monitor import Monitor
from _runtime.monitor.position import Moments

from adapters.python.driver import Replay

Line = dict[str, Any]

SESSIONS = 20
# Binary fractions, so that every language reads the same nanoseconds.
PAUSES = [0.0] * 6 + [0.125] * 12 + [0.5, 0.5, 1.0, 1.0, 2.0, 5.0, 6.0, 11.0, 31.0, 361.0]

PLAIN: dict[str, list[Any]] = {
    "bool": [True, False],
    "int": [0, 1, 1, 2, 3, "2"],
    "uint": [0, 1, 2, 3],
    "double": [0, 0.5, 1, 2.5, -1.5],
    "string": ["", "a", "a", "b", "ab"],
    "bytes": ["", "YQ==", "YWI"],
    "duration": ["0s", "1s", "2.5s"],
    "timestamp": ["2031-05-01T12:00:00Z", "2024-02-29T23:59:59.250+01:00"],
}
EXTREME: dict[str, list[Any]] = {
    "int": [-1, -7, 2**53, "9007199254740993", str(2**63 - 1), str(-(2**63)), 3037000500],
    "uint": [str(2**64 - 1), str(2**63), 2**32],
    "double": ["NaN", "Infinity", "-Infinity", "1.5", 1e21, 1e-7, 9007199254740992.0],
    "string": [
        "é😀a",
        "\uffff",
        "😀",
        " A ",
        "a,b,a",
        "1.5",
        "-7",
        "+2",
        "1e3",
        "true",
        "1h30m",
        "ab\n",
    ],
    "bytes": ["/w==", "_-8"],
    "duration": ["-0.000000001s", "1h30m", "315576000000s"],
    "timestamp": ["0001-01-01T00:00:00Z", "1969-12-31T23:59:59.999999999Z", "9999-12-31T23:59:59Z"],
}
WRONG = [None, "no", 1.5, [None], True, str(2**64)]


def trace(ir: Node, seed: str) -> list[Line]:
    """Sessions that overlap in time, each shorter than an hour."""
    machine = Machine(ir, calls=True)
    pools = {name: list(values) for name, values in PLAIN.items()}
    for node in operands(ir["monitor"], "const"):
        name = tagged(node)[0]
        if name in pools and name != "bool":
            pools[name].append(to_text(constant(node)))
    lines: list[Line] = []
    for number in range(SESSIONS if machine.messages else 0):
        lines += _Session(machine, pools, number, random.Random(f"{seed}/{number}")).play()
    lines.sort(key=lambda line: line["at"])
    return [*lines, {"at": 3500}]


class _Session:
    def __init__(
        self, machine: Machine, pools: dict[str, list[Any]], number: int, dice: random.Random
    ) -> None:
        self._machine, self._pools, self._dice = machine, pools, dice
        self._name, self._first_call = f"s{number}", 1000 * number + 1
        self._replay = Replay(machine)
        self._lines: list[Line] = []
        self._open: list[tuple[Message, Line]] = []
        self._requests: list[tuple[Message, Line]] = []
        self._at = 0.0
        self._mishaps = dice.choice([0.0, 0.1, 0.2, 0.4])
        self._numbers_calls = dice.random() < 0.7

    def play(self) -> list[Line]:
        dice = self._dice
        for _ in range(dice.randrange(4, 18) + len(self._machine.messages)):
            self._at += dice.choice(PAUSES if self._mishaps else PAUSES[:18])
            if self._at > 3000:
                break
            if dice.random() < self._mishaps:
                dice.choice([self._fail, self._fail, self._repeat, self._repeat, self._stray])()
            else:
                self._behave()
        return self._lines

    def _write(self, line: Line) -> Line:
        line = {**line, "session": self._name, "at": self._at}
        self._lines.append(line)
        self._replay.play(line)
        return line

    def _send(self, message: Message, payload: Any, retry: str | None = None) -> None:
        line = {"from": message.sender, "to": message.receiver, "label": message.label}
        numbered: Line = {"payload": payload} | ({"retry": retry} if retry else {})
        answered = [it for it in self._open if it[0].id in message.answers]
        if answered:
            request = self._dice.choice(answered)
            self._open.remove(request)
            numbered["call"] = request[1]["call"]
        elif self._numbers_calls and not message.is_reply:
            numbered["call"] = self._first_call + len(self._lines)
        written = self._write(line | numbered)
        if not message.is_reply:
            self._requests.append((message, written))
            if "call" in written:
                self._open.append((message, written))

    def _behave(self) -> None:
        fresh = Monitor(self._machine, self._replay.now, lambda *_: None)
        monitor = self._replay.table.monitor(self._name) or fresh
        if not (expected := monitor.expected()):
            return
        message = self._dice.choice(expected)
        for _ in range(self._dice.choice([1, 30, 30, 30])):
            payload = self._record(message.fields)
            if self._fits(monitor, message, payload):
                break
        keyed = message.is_request and self._dice.random() < 0.3
        self._send(message, payload, f"k{len(self._lines)}" if keyed else None)

    def _fits(self, monitor: Monitor, message: Message, payload: Any) -> bool:
        try:
            values = payloads.read_fields(payload, message.fields)
            now = self._replay.now
            return bool(moves(monitor.positions[0], message, values, Moments(now, now, now), None))
        except (Rejection, payloads.BadPayload):
            return False

    def _fail(self) -> None:
        if self._open:
            _, request = self._open.pop(self._dice.choice([-1, -1, -1, 0]))
            failure = self._dice.choice(["definite", "indefinite"])
            self._write({"call": request["call"], "failed": failure})

    def _repeat(self) -> None:
        if self._requests:
            message, line = self._dice.choice(self._requests[-2:])
            self._send(message, line["payload"], line.get("retry"))

    def _stray(self) -> None:
        message = self._dice.choice(self._machine.messages)
        payload = self._record(message.fields)
        mishap = self._dice.random()
        if mishap < 0.1:
            self._write({"from": message.sender, "to": message.receiver, "label": "stranger"})
            return
        if mishap < 0.3 and message.fields:
            payload[self._dice.choice(message.fields)["name"]] = self._dice.choice(WRONG)
        self._send(message, payload)

    def _record(self, fields: list[Node]) -> dict[str, Any]:
        present = [field for field in fields if self._dice.random() < 0.95]
        return {field["name"]: self._value(field["type"]) for field in present}

    def _value(self, type_: Node) -> Any:
        dice = self._dice
        match tagged(type_):
            case "list", item:
                return [self._value(item) for _ in range(dice.randrange(4))]
            case "map", [key, item]:
                keys = (str(self._value(key)).lower() for _ in range(dice.randrange(4)))
                return {name: self._value(item) for name in keys}
            case "record", record:
                return self._record(record["fields"])
            case name, _ if name in EXTREME and dice.random() < 0.25:
                return dice.choice(EXTREME[name])
            case name, _:
                return dice.choice(self._pools.get(name, ["anything"]))
