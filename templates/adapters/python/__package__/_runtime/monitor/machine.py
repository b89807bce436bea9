"""One role's machine, as the session IR has it."""

from dataclasses import dataclass

from ..errors import Kind
from ..expressions.evaluate import operands, pattern
from ..expressions.values import Node, constant, nanos, tagged

MAX_OVERLAP = 10_000
MAX_POSSIBILITIES = 128
MAX_HELD = 64
MAX_HISTORY = 32_768


@dataclass(frozen=True, eq=False, slots=True)
class Message:
    id: int
    sender: str
    receiver: str
    label: str
    fields: list[Node]
    source: str
    on_violation: str
    # How far both of its bounds are widened.
    slack: int
    # The positions of the fields that some check reads.
    read: frozenset[int]
    outlives_expiry: bool
    # Stands in for a state's, where its two ends count from a copy of their own.
    expiry: "Bound | None"
    # The session may have expired for its sender before it does for this role.
    may_expire_earlier: bool
    # The rest is what a wire of calls says about it.
    is_request: bool
    is_reply: bool
    answers: frozenset[int]
    idempotent: bool
    once: bool
    opens: str
    key_in_reply: bool
    ordered: bool

    def __str__(self) -> str:
        return f"`{self.label}` from {self.sender} to {self.receiver}"

    def is_request_like(self, other: "Message") -> bool:
        return self.is_request and (self.sender, self.receiver) == (other.sender, other.receiver)


@dataclass(frozen=True, slots=True)
class Clause:
    source: str
    text: str


@dataclass(frozen=True, slots=True)
class Bound:
    clock: int
    comparison: str
    limit: Node
    clause: Clause

    @property
    def is_upper(self) -> bool:
        return self.comparison in ("below", "at_most")


@dataclass(frozen=True, slots=True)
class Guard:
    holds: Node
    kind: Kind
    clause: Clause


@dataclass(frozen=True, slots=True)
class Assignment:
    slot: int
    key: Node
    value: Node
    clause: Clause


def _with_clause(node: Node) -> Node:
    return {**node, "clause": Clause(**node["clause"])}


def _expiry(node: Node) -> Bound | None:
    return Bound(**_with_clause(node["expiry"])) if "expiry" in node else None


class Slot:
    def __init__(self, node: Node) -> None:
        kind, content = tagged(node["kind"])
        self.name: str = node["name"]
        self.shared: bool = node["shared"]
        self.is_clock = kind == "clock"
        self.restarts_on_retry: bool = content.get("restarts_on_retry", False)
        self.initial = constant(content.get("initial", "unknown"))
        self.limit: int | None = content.get("limit")


class Edge:
    def __init__(self, node: Node, messages: list[Message], states: list["State"]) -> None:
        self.message: Message = messages[node["message"]]
        self.to: State = states[node["to"]]
        self.awaits_runs: bool = node.get("awaits_runs", False)
        self.bounds = [Bound(**_with_clause(it)) for it in node.get("bounds", ())]
        self.guards = [Guard(**_with_clause(it)) for it in node.get("guards", ())]
        self.assignments = [Assignment(**_with_clause(it)) for it in node.get("assignments", ())]
        self.resets: list[int] = node.get("resets", [])
        self.forgets: list[int] = node.get("forgets", [])


class State:
    def link(self, node: Node, messages: list[Message], states: list["State"]) -> None:
        self.edges = [Edge(edge, messages, states) for edge in node["edges"]]
        self.final: bool = node["final"]
        self.starts: list[State] = [states[it] for it in node.get("starts", ())]
        self.forks: list[State] = [states[it] for it in node.get("forks", ())]
        self.waiting = {messages[it] for it in node.get("waiting", ())}
        self.overtaking = {messages[it] for it in node.get("overtaking", ())}
        self.expiry = _expiry(node)

    def expiry_of(self, message: Message) -> Bound | None:
        """The expiry that the two ends of a message go by here."""
        return (message.expiry or self.expiry) if self.expiry else None

    @property
    def has_nothing_to_do(self) -> bool:
        return self.final and not self.edges and not self.starts

    @property
    def fresh_branches_may_end(self) -> bool:
        return all(branch.final and branch.fresh_branches_may_end for branch in self.forks)


class Machine:
    """With `calls`, messages are the requests and replies of the IR's wires.

    Without, they cross the session wire, where none is a retry and none overtakes its sender's.
    """

    def __init__(self, ir: Node, *, calls: bool) -> None:
        monitor = ir["monitor"]
        self.protocol: str = ir["protocol"]
        self.roles: list[str] = monitor["roles"]
        self.role: str = self.roles[monitor["role"]]
        self.tolerance = nanos(monitor["tolerance"])
        self.slots = [Slot(slot) for slot in monitor["slots"]]
        read: list[set[int]] = [set() for _ in monitor["messages"]]
        for state in monitor["states"]:
            for edge in state["edges"]:
                read[edge["message"]].update(operands(edge, "input"))
                for _, source in operands(edge, "matches"):
                    pattern(source)
        on_lines = {
            exchange["request"]["message"]
            for wire in ir["wires"]
            for exchange in wire["exchanges"]
            if tagged(wire["format"])[0] == "lines" and exchange["request"]
        }
        self.messages = [
            self._message(index, node, read[index], calls, index in on_lines)
            for index, node in enumerate(monitor["messages"])
        ]
        self.by_name = {(it.sender, it.receiver, it.label): it for it in self.messages}
        states = [State() for _ in monitor["states"]]
        for state, node in zip(states, monitor["states"], strict=True):
            state.link(node, self.messages, states)
        self.initial: State = states[monitor["initial"]]
        self.anytime: list[State] = [states[it] for it in monitor["anytime"]]
        entries = [*self.anytime, *(entry for state in states for entry in state.starts)]
        self.run_openers = {edge.message for entry in entries for edge in entry.edges}

    def _message(self, id_: int, node: Node, read: set[int], calls: bool, lines: bool) -> Message:
        kind, content = tagged(node["carriage"])
        carriage = (content if calls else None) or {}
        sender, skew = self.roles[node["from"]], node.get("skew", {})
        return Message(
            id=id_,
            sender=sender,
            receiver=self.roles[node["to"]],
            label=node["label"],
            fields=node["fields"],
            source=node["source"],
            on_violation=node["on_violation"],
            slack=0 if sender == self.role else self.tolerance,
            read=frozenset(read),
            outlives_expiry=kind == "reply" or skew.get("may_be_later", False),
            expiry=_expiry(skew),
            may_expire_earlier=skew.get("may_be_earlier", False),
            is_request=calls and kind == "request",
            is_reply=calls and kind == "reply",
            answers=frozenset(carriage.get("to", ())),
            idempotent=carriage.get("idempotent", False),
            once=carriage.get("once", False),
            opens=carriage.get("opens", "new_key"),
            key_in_reply=carriage.get("key_in_reply", False),
            ordered=lines or not calls,
        )
