"""The messages of sessc.v1, and as much of protobuf's encoding as they need.

Each field's number is its position, counted from 1.
"""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")


@dataclass(slots=True)
class Hello:
    protocol: str = ""
    sender: str = ""
    receiver: str = ""
    endpoint: str = ""


@dataclass(slots=True)
class Close:
    blame: str = ""
    reason: str = ""


@dataclass(slots=True)
class Envelope:
    session: str = ""
    run: int = 0
    sender: str = ""
    receiver: str = ""
    sequence: int = 0
    label: str = ""
    payload: str = field(default="", repr=False)
    close: Close | None = None
    peers: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Refusal:
    kind: str = ""
    blame: str = ""
    expected: list[str] = field(default_factory=list)
    reason: str = ""
    source: str = ""
    retryable: bool = False
    indefinite: bool = False
    aborted: bool = False
    code: int = 0


@dataclass(slots=True)
class Receipt:
    session: str = ""
    sequence: int = 0
    held: bool = False
    refusal: Refusal | None = None


@dataclass(slots=True)
class Frame:
    hello: Hello | None = None
    envelope: Envelope | None = None
    receipt: Receipt | None = None


@dataclass(slots=True)
class Party:
    protocol: str = ""
    role: str = ""
    endpoint: str = ""
    address: str = ""
    outline: str = ""


@dataclass(slots=True)
class Lease:
    ttl_ms: int = 0


@dataclass(slots=True)
class JoinRequest:
    party: Party | None = None
    session: str = ""


@dataclass(slots=True)
class Joined:
    id: str = ""
    peers: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class _Entry:
    key: str = ""
    value: str = ""


def _varint(number: int) -> bytes:
    octets = bytearray()
    while number > 0x7F:
        octets.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*octets, number])


def encode(message: Any) -> bytes:
    parts = []
    for number, part in enumerate(dataclasses.fields(message), 1):
        value = getattr(message, part.name)
        if isinstance(value, dict):
            value = [_Entry(*entry) for entry in value.items()]
        for item in value if isinstance(value, list) else filter(None, [value]):
            if isinstance(item, int):
                parts += [_varint(number << 3), _varint(item)]
            else:
                body = item.encode() if isinstance(item, str) else encode(item)
                parts += [_varint(number << 3 | 2), _varint(len(body)), body]
    return b"".join(parts)


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0

    def take(count: int) -> bytes:
        nonlocal at
        at += count
        if at > len(data):
            raise ValueError("a message is cut short")
        return data[at - count : at]

    def varint() -> int:
        number = 0
        for shift in range(0, 70, 7):
            octet = take(1)[0]
            number |= (octet & 0x7F) << shift
            if octet < 0x80:
                return number
        raise ValueError("a number is too long")

    while at < len(data):
        number, wire_type = divmod(varint(), 8)
        if wire_type in (0, 2):
            yield number, take(varint()) if wire_type else varint()
        elif wire_type in (1, 5):
            take(8 if wire_type == 1 else 4)
        else:
            raise ValueError("a field is of no known kind")


@functools.cache
def _schema(kind: type) -> dict[int, tuple[str, Any]]:
    return dict(enumerate(get_type_hints(kind).items(), 1))


def decode(kind: type[T], data: bytes) -> T:
    """Raises `ValueError`. Unknown fields are ignored."""
    message, schema = kind(), _schema(kind)  # type: ignore[arg-type]
    for number, raw in _fields(data):
        name, hint = schema.get(number, ("", None))
        if hint is None or isinstance(raw, int) != (hint in (int, bool)):
            continue
        if isinstance(raw, int):
            setattr(message, name, hint(raw))
        elif hint is str:
            setattr(message, name, raw.decode())
        elif get_origin(hint) is list:
            getattr(message, name).append(raw.decode())
        elif get_origin(hint) is dict:
            entry = decode(_Entry, raw)
            getattr(message, name)[entry.key] = entry.value
        else:
            setattr(message, name, decode(get_args(hint)[0], raw))
    return message
