"""Payloads in their three forms: JSON, the monitor's values, and the program's own types."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeAlias, get_args, get_type_hints

from .expressions.values import (
    EPOCH,
    WHOLE_TYPES,
    Duration,
    Node,
    Record,
    Timestamp,
    Value,
    exact,
    fit,
    from_text,
    tagged,
    to_text,
    zero,
)

#: A value of a type that the protocol knows only by name.
Json: TypeAlias = Any

MAX_BYTES = 4_000_000
_MICROSECOND = timedelta(microseconds=1)


class BadPayload(Exception):
    """Names a field and what is wrong with it. It never quotes a value."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"`{path.lstrip('.')}` {problem}" if path else f"the payload {problem}")


def _refuse_constant(_: str) -> None:
    raise ValueError


def parse(text: str) -> Json:
    try:
        return json.loads(text or "{}", parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        raise BadPayload("", "is not JSON") from None


def _members(document: Json, fields: list[Node], path: str) -> list[Json]:
    """Each field's member, under either of its names, or `...` where there is none."""
    if not isinstance(document, dict):
        raise BadPayload(path, "is not an object")
    found = []
    for name in (field["name"] for field in fields):
        first, *rest = name.split("_")
        alias = first + "".join(word[:1].upper() + word[1:] for word in rest)
        if alias != name and alias in document and name in document:
            raise BadPayload(f"{path}.{name}", "is given under both of its names")
        found.append(document.get(name, document.get(alias, ...)))
    return found


def read_fields(document: Json, fields: list[Node], path: str = "", opaque: bool = False) -> Record:
    """Proto3 JSON as values. Opaque ones are unknown, unless `opaque` keeps them."""
    return Record(
        zero(field["type"])
        if member is ...
        else _read(member, field["type"], f"{path}.{field['name']}", opaque)
        for field, member in zip(fields, _members(document, fields, path), strict=True)
    )


def _read(document: Json, type_: Node, path: str, opaque: bool) -> Value:
    name, content = tagged(type_)
    try:
        match name, document:
            case "opaque" | "dynamic", _:
                return document if opaque else None
            case "bool", bool():
                return document
            case ("bool", _) | (_, bool()):
                pass
            case _, str():
                return from_text(document, name)
            case "double", int() | float():
                return float(document)
            case "int" | "uint", int() | float():
                whole = exact(document) if isinstance(document, float) else document
                return fit(WHOLE_TYPES[name], whole)
            case "list", list():
                items = enumerate(document)
                return tuple(_read(item, content, f"{path}[{at}]", opaque) for at, item in items)
            case "map", dict():
                entries = {
                    from_text(key, content[0]): _read(item, content[1], f"{path}[…]", opaque)
                    for key, item in document.items()
                }
                if len(entries) < len(document):
                    raise BadPayload(path, "has one key in two spellings")
                return entries
            case "record", dict():
                return read_fields(document, content["fields"], path, opaque)
    except (ValueError, OverflowError):
        pass
    raise BadPayload(path, f"does not fit its type, a {name}")


def to_native(value: Value, type_: Node, hint: Any) -> Any:
    """`hint` is the annotation that the program sees."""
    name, content = tagged(type_)
    match name:
        case "int" | "uint":
            return int(value)
        case "duration":
            microseconds = abs(value) // 1000
            return _MICROSECOND * (-microseconds if value < 0 else microseconds)
        case "timestamp":
            return value.date()
        case "list":
            return [to_native(item, content, get_args(hint)[0]) for item in value]
        case "map":
            key_hint, item_hint = get_args(hint)
            return {
                to_native(key, content[0], key_hint): to_native(item, content[1], item_hint)
                for key, item in value.items()
            }
        case "record":
            return build(hint, value, content["fields"])
    return value


_hints: dict[type, list[Any]] = {}


def build(kind: type, values: Sequence[Value], fields: list[Node]) -> Any:
    """An instance of a generated dataclass."""
    if kind not in _hints:
        _hints[kind] = list(get_type_hints(kind).values())
    parts = zip(values, fields, _hints[kind], strict=True)
    return kind(*(to_native(value, field["type"], hint) for value, field, hint in parts))


def write(natives: Mapping[str, object], fields: list[Node]) -> str:
    """The program's values, by their names in the protocol, as the text of a payload."""
    members = {
        field["name"]: _write(natives[field["name"]], field["type"], f".{field['name']}")
        for field in fields
        if field["name"] in natives
    }
    try:
        text = json.dumps(members, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        size = len(text.encode())
    except (TypeError, ValueError, RecursionError):
        raise BadPayload("", "cannot be written as JSON") from None
    if size > MAX_BYTES:
        raise BadPayload("", f"is longer than the limit of {MAX_BYTES} bytes")
    return text


def _write(native: Any, type_: Node, path: str) -> Json:
    name, content = tagged(type_)
    match name, native:
        case ("opaque" | "dynamic", _) | ("bool", bool()) | ("string", str()):
            return native
        case _, bool():
            pass
        case "int" | "uint", int() if native.bit_length() <= 64:
            return str(int(native))
        case "double", int() if native.bit_length() < 1024:
            return float(native)
        case "double", float():
            return native if math.isfinite(native) else to_text(native)
        case "bytes", bytes() | bytearray():
            return to_text(bytes(native))
        case "duration", timedelta():
            return to_text(Duration(native // _MICROSECOND * 1000))
        case "timestamp", datetime() if native.utcoffset() is None:
            raise BadPayload(path, "has no time zone")
        case "timestamp", datetime():
            try:
                return to_text(fit(Timestamp, (native - EPOCH) // _MICROSECOND * 1000))
            except OverflowError:
                pass
        case "list", list() | tuple():
            return [_write(item, content, f"{path}[{at}]") for at, item in enumerate(native)]
        case "map", dict():
            return {
                to_text(_write(key, content[0], path)): _write(item, content[1], f"{path}[…]")
                for key, item in native.items()
            }
        case "record", _ if dataclasses.is_dataclass(native):
            parts = [getattr(native, part.name) for part in dataclasses.fields(native)]
            if len(parts) == len(content["fields"]):
                return {
                    field["name"]: _write(part, field["type"], f"{path}.{field['name']}")
                    for part, field in zip(parts, content["fields"], strict=True)
                }
    raise BadPayload(path, f"does not fit its type, a {name}")
