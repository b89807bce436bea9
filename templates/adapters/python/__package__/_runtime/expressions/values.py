"""The values that guards read. `None` is a value that is not known."""

import base64
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

Value = Any
# A part of the session IR, as JSON.
Node = Any

SECOND = 1_000_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Uint(int):
    pass


class Duration(int):
    """In nanoseconds."""


class Timestamp(int):
    """In nanoseconds since 1970."""

    def date(self) -> datetime:
        return EPOCH + timedelta(microseconds=self // 1000)


class Record(tuple[Value, ...]):
    """Fields in the order of their type. A plain tuple is a list."""


_RANGES: dict[type, range] = {
    int: range(-(2**63), 2**63),
    Uint: range(2**64),
    Duration: range(-315_576_000_001 * SECOND + 1, 315_576_000_001 * SECOND),
    Timestamp: range(-62_135_596_800 * SECOND, 253_402_300_800 * SECOND),
}
WHOLE_TYPES: dict[str, type] = {
    "int": int,
    "uint": Uint,
    "duration": Duration,
    "timestamp": Timestamp,
}


def fit(kind: type, number: int) -> Value:
    """Raises `OverflowError` outside the kind's range."""
    if int(number) not in _RANGES[kind]:
        raise OverflowError("a result is out of range")
    return kind(number)


def tagged(node: Node) -> tuple[str, Node]:
    """The name and the content of one of the IR's alternatives."""
    if isinstance(node, str):
        return node, None
    ((name, content),) = node.items()
    return name, content


def nanos(node: Node) -> int:
    return int(node["seconds"] * SECOND + node["subsecond"])


def constant(node: Node) -> Value:
    match tagged(node):
        case "uint", number:
            return Uint(number)
        case "double", number:
            return float(number)
        case "bytes", octets:
            return bytes(octets)
        case "duration" | "timestamp" as name, span:
            return WHOLE_TYPES[name](nanos(span))
        case "list", items:
            return tuple(map(constant, items))
        case "record", fields:
            return Record(map(constant, fields))
        case "map", entries:
            return {constant(key): constant(value) for key, value in entries}
        case other:
            return other[1]


def zero(type_: Node) -> Value:
    name, content = tagged(type_)
    if name == "record":
        return Record(zero(field["type"]) for field in content["fields"])
    if name in WHOLE_TYPES:
        return WHOLE_TYPES[name](0)
    zeros = {"bool": False, "double": 0.0, "string": "", "bytes": b"", "list": (), "map": {}}
    return zeros.get(name)


def exact(number: float) -> int:
    """From 2^53 up, a double may be a rounded integer."""
    if not (abs(number) < 2**53 and number.is_integer()):
        raise ValueError("not a whole number")
    return int(number)


def _require(pattern: str, text: str) -> re.Match[str]:
    found = re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE)
    if found is None:
        raise ValueError("text cannot be converted")
    return found


def read_digits(text: str) -> int:
    sign, digits = _require(r"([+-]?)(\d+)", text).groups()
    return int(sign + (digits.lstrip("0") or "0"))


def _read_double(text: str) -> float:
    return float(_require(r"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", text)[0])


def _read_whole(text: str) -> int:
    try:
        return read_digits(text)
    except ValueError:
        return exact(_read_double(text))


def _read_bool(text: str) -> bool:
    return bool(("false", "true").index(text))


def _read_bytes(text: str) -> bytes:
    bare = text.rstrip("=")
    url_safe = "-" in bare or "_" in bare
    alphabet = b"-_" if url_safe else None
    octets = base64.b64decode(bare + "=" * (-len(bare) % 4), alphabet, validate=True)
    if base64.b64encode(octets, alphabet).decode().rstrip("=") != bare:
        raise ValueError("not base64")
    return octets


_UNITS = {"ns": 1, "us": 1000, "µs": 1000, "ms": 1_000_000, "s": SECOND}
_UNITS |= {"m": 60 * SECOND, "h": 3600 * SECOND, "d": 86_400 * SECOND}


def _read_duration(text: str) -> Value:
    sign, rest = _require(r"([+-]?)(0|(?:[\d.]++[^\d.]++)++)", text).groups()
    total = 0
    for number, unit in re.findall(r"([0-9.]+)([^0-9.]+)", rest):
        whole, _, fraction = number.partition(".")
        if unit not in _UNITS or len(fraction) > 38:
            raise ValueError("not a duration")
        total += read_digits(whole + fraction) * _UNITS[unit] // 10 ** len(fraction)
    return fit(Duration, -total if sign == "-" else total)


def _read_timestamp(text: str) -> Value:
    pattern = r"(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d):([0-5]\d|60)(?:\.(\d+))?(z|[+-]\d\d:[0-5]\d)"
    day, minute, second, fraction, zone = _require(pattern, text).groups(default="")
    start = datetime.fromisoformat(f"{day}T{minute}{zone.upper()}")
    seconds = (start - EPOCH) // timedelta(seconds=1) + int(second)
    return fit(Timestamp, seconds * SECOND + int(fraction[:9].ljust(9, "0")))


_READERS: dict[str, Callable[[str], Value]] = {
    "bool": _read_bool,
    "int": lambda text: fit(int, _read_whole(text)),
    "uint": lambda text: fit(Uint, _read_whole(text)),
    "double": _read_double,
    "string": lambda text: text.encode().decode(),
    "bytes": _read_bytes,
    "duration": _read_duration,
    "timestamp": _read_timestamp,
}


def from_text(text: str, type_name: str) -> Value:
    """Reads a scalar as proto3 JSON spells it. Raises `ValueError` or `OverflowError`."""
    if type_name not in _READERS:
        raise ValueError("not a scalar")
    return _READERS[type_name](text)


def to_text(value: Value) -> str:
    match value:
        case bool():
            return str(value).lower()
        case Duration():
            seconds, part = divmod(abs(value), SECOND)
            digits = f"{seconds}.{part:09}".rstrip("0").rstrip(".")
            return f"{'-' if value < 0 else ''}{digits}s"
        case Timestamp():
            fraction = f".{value % SECOND:09}"
            while fraction.endswith("000"):
                fraction = fraction[:-3]
            return f"{value.date().isoformat()[:19]}{fraction.rstrip('.')}Z"
        case float() if math.isnan(value):
            return "NaN"
        case float():
            return f"{Decimal(repr(value)):f}".removesuffix(".0")
        case bytes():
            return base64.b64encode(value).decode()
        case _:
            return str(value)
