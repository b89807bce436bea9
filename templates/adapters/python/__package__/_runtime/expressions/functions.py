"""The functions that an expression can call. Positions in strings count code points."""

import functools
import math
import string
from collections.abc import Callable

from .operators import Undefined, Work, calculate, decide, known
from .values import (
    SECOND,
    Duration,
    Node,
    Record,
    Timestamp,
    Uint,
    Value,
    fit,
    from_text,
    read_digits,
    tagged,
    to_text,
)

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
# Unicode's white space. `str.strip` would also take four separators.
_SPACE = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and c not in "\x1c\x1d\x1e\x1f")
_TRUTHS = dict.fromkeys(("true", "True", "TRUE", "t", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "False", "FALSE", "f", "0"), False)


def _is_set(value: Value) -> bool:
    if isinstance(known(value), Record):
        return decide(True, _is_set, value)
    return bool(value) or (isinstance(value, float) and math.copysign(1, value) < 0)


def _extreme(least: bool, a: Value, b: Value) -> Value:
    if any(isinstance(it, float) and math.isnan(it) for it in (a, b)):
        raise OverflowError
    return a if (a < b) == least else b


def _to_whole(kind: type, value: Value) -> Value:
    if isinstance(value, str):
        return fit(kind, read_digits(value))
    if isinstance(value, float) and not (value >= 0 if kind is Uint else value > -(2**63)):
        raise OverflowError
    return fit(kind, value // SECOND if isinstance(value, Timestamp) else int(value))


def _to_timestamp(value: Value) -> Value:
    if isinstance(value, str):
        return from_text(value, "timestamp")
    return value if isinstance(value, Timestamp) else fit(Timestamp, value * SECOND)


def _within(text: str, position: int) -> int:
    if not 0 <= position <= len(text):
        raise Undefined("a position is outside its string")
    return position


def _last_index_of(text: str, part: str, last: int | None = None) -> int:
    return text.rfind(part, 0, None if last is None else _within(text, last) + len(part))


def _substring(text: str, start: int, end: int | None = None) -> str:
    head = text if end is None else text[: _within(text, end)]
    return head[_within(head, start) :]


def _split(text: str, separator: str, most: int = -1) -> tuple[str, ...]:
    if most == 0:
        return ()
    if separator:
        return tuple(text.split(separator, most - 1 if most > 0 else -1))
    return (*text[: most - 1], text[most - 1 :]) if 0 < most < len(text) else tuple(text)


def _part(name: str, value: Value) -> int:
    if isinstance(value, Duration):
        units = {"hours": 3600 * SECOND, "minutes": 60 * SECOND, "seconds": SECOND}
        return abs(value) // units.get(name, 1_000_000) * (-1 if value < 0 else 1)
    date = Timestamp(value).date()
    return {
        "full_year": date.year,
        "month": date.month - 1,
        "date": date.day,
        "day_of_month": date.day - 1,
        "day_of_week": date.isoweekday() % 7,
        "day_of_year": date.timetuple().tm_yday - 1,
        "hours": date.hour,
        "minutes": date.minute,
        "seconds": date.second,
        "milliseconds": date.microsecond // 1000,
    }[name]


# These build no more than they are given, so they are paid for afterwards.
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "negate": lambda it: -it if isinstance(it, float) else fit(type(it), -it),
    "size": len,
    "is_set": _is_set,
    "min": functools.partial(_extreme, True),
    "max": functools.partial(_extreme, False),
    "distinct": lambda items: tuple(dict.fromkeys(map(known, items))),
    "without": lambda entries, key: {k: value for k, value in entries.items() if k != key},
    "to_bool": lambda it: _TRUTHS[it] if isinstance(it, str) else it,
    "to_int": functools.partial(_to_whole, int),
    "to_uint": functools.partial(_to_whole, Uint),
    "to_double": lambda it: from_text(it, "double") if isinstance(it, str) else float(it),
    "to_string": lambda it: it.decode() if isinstance(it, bytes) else to_text(it),
    "to_bytes": lambda it: it.encode() if isinstance(it, str) else it,
    "to_duration": lambda it: from_text(it, "duration") if isinstance(it, str) else it,
    "to_timestamp": _to_timestamp,
    "contains": lambda text, part: part in text,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "lower_ascii": lambda text: text.translate(_LOWER),
    "upper_ascii": lambda text: text.translate(_UPPER),
    "trim": lambda text: text.strip(_SPACE),
    "split": _split,
    "substring": _substring,
    "char_at": lambda text, at: text[_within(text, at) : at + 1],
    "index_of": lambda text, part, start=0: text.find(part, _within(text, start)),
    "last_index_of": _last_index_of,
}


def call(function: Node, arguments: list[Value], work: Work) -> Value:
    for argument in arguments:
        work.read(argument)
    name, part = tagged(function)
    match name, arguments:
        case "get", [value]:
            return _part(part, value)
        case "sum", [items, start]:
            work.spend(len(items))
            return functools.reduce(lambda a, b: calculate("add", a, b, work), items, start)
        case "join", [items, *rest]:
            separator = "".join(rest)
            work.spend(len(items))
            work.build_text(sum(len(known(item)) + len(separator) for item in items))
            return separator.join(items)
        case "replace", [text, old, new, *rest]:
            count = min([text.count(old), *(most for most in rest if most >= 0)])
            work.build_text(len(text) + count * len(new))
            return text.replace(old, new, count)
    try:
        result = _FUNCTIONS[name](*arguments)
    except OverflowError:
        raise Undefined("a result is out of range") from None
    except (ValueError, KeyError):
        raise Undefined("text cannot be converted") from None
    if isinstance(result, str | bytes):
        work.build_text(len(result))
    elif isinstance(result, tuple | dict):
        work.build_items(len(result))
    return result
