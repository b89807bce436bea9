"""Evaluates a wire's mappings on one request or reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..expressions.evaluate import Scope, evaluate
from ..expressions.operators import TooCostly, Undefined, Unknown
from ..expressions.values import (
    SECOND,
    WHOLE_TYPES,
    Duration,
    Node,
    Record,
    Timestamp,
    Value,
    fit,
    from_text,
    tagged,
    to_text,
    zero,
)

Metadata = Sequence[tuple[str, str | bytes]]


class Unfit(Exception):
    """Says which part cannot be read. It never quotes a value."""


@dataclass(slots=True)
class Seen:
    """Everything that a mapping can read."""

    connection: str
    stream: str
    metadata: Metadata
    # A protobuf message, or None where the call has failed.
    body: Any = None
    status: int = 0
    details: str = ""

    def value(self, mapping: Node) -> Value:
        try:
            return self._evaluate(mapping)
        except Undefined as cause:
            names = "`, `".join(it["name"] for it in mapping["inputs"])
            raise Unfit(f"the mapping of `{names}` fails: {cause}") from None

    def key(self, mapping: Node) -> str | None:
        """A session key or a retry key. An empty one is none."""
        return (to_text(self.value(mapping)) or None) if mapping else None

    def all_hold(self, conditions: list[Node]) -> bool:
        """A condition that fails to evaluate is false. A fault matters only if none is false."""
        fault = None
        for condition in conditions:
            try:
                if not self._evaluate(condition):
                    return False
            except Undefined:
                return False
            except Unfit as error:
                fault = fault or error
        if fault:
            raise fault
        return True

    def _evaluate(self, mapping: Node) -> Value:
        """What cannot be read is a fault only if the result depends on it."""
        inputs, fault = [], None
        for part in mapping["inputs"]:
            try:
                inputs.append(self._read(part["source"]))
            except (ValueError, OverflowError, LookupError, AttributeError, TypeError):
                inputs.append(None)
                fault = fault or Unfit(f"`{part['name']}` cannot be read as its type")
        try:
            result = evaluate(mapping["value"], Scope(inputs))
        except TooCostly:
            raise Unfit("a mapping takes too much work") from None
        except Unknown:
            result = None
        if fault and _has_unknown(result):
            raise fault
        return result

    def _read(self, source: Node) -> Value:
        match tagged(source):
            case "protobuf", read:
                return _follow(self.body, read)
            case "header", [name, shape]:
                return _header([value for key, value in self.metadata if key == name], shape)
            case "status_code", _:
                return self.status
            case "status_message", _:
                return self.details
            case name, _:
                return {"connection": self.connection, "stream": self.stream}[name]


def reads_body(mapping: Node) -> bool:
    return any(tagged(part["source"])[0] == "protobuf" for part in mapping["inputs"])


def _has_unknown(value: Value) -> bool:
    if isinstance(value, tuple | dict):
        return any(map(_has_unknown, value.values() if isinstance(value, dict) else value))
    return value is None


def _header(values: list[str | bytes], shape: Node) -> Value:
    name, content = tagged(shape)
    if name == "presence":
        return bool(values)
    if name == "list":
        return tuple(_header([value], content) for value in values)
    type_ = content if name == "scalar" else "string"
    if not values:
        return zero(type_)
    (value,) = set(values)
    if isinstance(value, bytes):
        return value if type_ == "bytes" else from_text(value.decode(), type_)
    return from_text(value.strip(), type_)


def _name(message: Any, field: Node) -> str:
    """Fields are known by their numbers, since the wire's schema may be a short copy."""
    return str(message.DESCRIPTOR.fields_by_number[field["number"]].name)


def _follow(message: Any, read: Node) -> Value:
    path, shape = read["path"], read["shape"]
    if message is None:
        return _absent(shape)
    if not path:
        return _single(message, "message", shape)
    *outer, field = path
    for step in outer:
        message = getattr(message, _name(message, step))
    name = _name(message, field)
    native = getattr(message, name)
    match tagged(shape):
        case "presence", _:
            is_tracked = message.DESCRIPTOR.fields_by_name[name].has_presence
            return message.HasField(name) if is_tracked else bool(native)
        case "list", item:
            return tuple(_single(it, field["kind"], item) for it in native)
        case "map", [key_type, item]:
            key, value = field["kind"]["entry"]
            return {
                _single(it, key["kind"], {"scalar": key_type}): _single(
                    native[it], value["kind"], item
                )
                for it in native
            }
    return _single(native, field["kind"], shape)


def _absent(shape: Node) -> Value:
    name, content = tagged(shape)
    if name == "record":
        return Record(_absent(read["shape"]) for read in content)
    return False if name == "presence" else zero(content if name == "scalar" else name)


def _single(native: Any, kind: Node, shape: Node) -> Value:
    match tagged(kind), tagged(shape):
        case _, ("record", reads):
            return Record(_follow(native, read) for read in reads)
        case ("wrapper", inner), _:
            return _single(native.value, inner, shape)
        case ("duration" | "timestamp" as name, _), _:
            nanos = native.seconds * SECOND + native.nanos
            return fit(Duration if name == "duration" else Timestamp, nanos)
        case ("message" | "group", _), _:
            return None
        case ("enum", enum), ("scalar", "string"):
            return next((name for number, name in enum["values"] if number == native), str(native))
        case _, ("scalar", "int" | "uint" as name):
            return fit(WHOLE_TYPES[name], native)
        case _, ("scalar", "double"):
            return float(native)
        case _, ("scalar", str()):
            return native
    return None
