"""JSON as JavaScript reads and writes it, which is what Scuttlebutt signs and hashes."""

import json
import math
import re
from decimal import Decimal
from typing import Any, NoReturn

import orjson

from ..errors import Refused

# Indentation alone takes anything deeper past the size limit of a message.
MAX_DEPTH = 64

_SAFE_INTEGER = 2**53
_LAST_INDEX = 2**32 - 2
_INDEX = re.compile("0|[1-9][0-9]{0,9}")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(document: bytes) -> Any:
    try:
        return _within_depth(orjson.loads(document), document)
    except orjson.JSONDecodeError:
        # JavaScript also reads lone surrogates, and numbers past the range of a double.
        return parse_with(document, parse_int=float)


def parse_with(document: bytes, **hooks: Any) -> Any:
    """Parse with the standard library, which is slower but takes hooks."""
    try:
        value = json.loads(document.decode(), parse_constant=_refuse_constant, **hooks)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Refused("bad_json", f"this is not valid JSON: {error}") from None
    return _within_depth(value, document)


def stringify(value: Any) -> tuple[bytes, bytes]:
    """The UTF-8 of `JSON.stringify(value)` and of `JSON.stringify(value, null, 2)`."""
    if _is_plain(value):
        try:
            return orjson.dumps(value), orjson.dumps(value, option=orjson.OPT_INDENT_2)
        except orjson.JSONEncodeError:
            pass  # A lone surrogate.
    return stringify_slowly(value)


def stringify_slowly(value: Any) -> tuple[bytes, bytes]:
    return _write(value, 0, pretty=False).encode(), _write(value, 0, pretty=True).encode()


def low_bytes(text: bytes) -> bytes:
    """The low byte of each UTF-16 unit of some UTF-8: what is hashed, and what is measured."""
    return text if text.isascii() else text.decode().encode("utf-16-le")[::2]


def number_text(number: float) -> str:
    if not math.isfinite(number):
        return "null"
    if number == 0:
        return "0"
    # Both languages choose the shortest digits that read back; only the layout differs.
    mantissa, _, exponent = repr(number).partition("e")
    if not exponent:
        return mantissa.removesuffix(".0")
    if -7 < int(exponent) < 21:
        return format(Decimal(repr(number)), "f")
    return f"{mantissa}e{int(exponent):+d}"


def _within_depth(value: Any, document: bytes) -> Any:
    """Checked at the door, so that nothing that recurses later depends on the stack's size."""
    if document.count(b"[") + document.count(b"{") <= MAX_DEPTH:
        return value
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [
            item
            for each in level
            if isinstance(each, dict | list)
            for item in (each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise _too_deep()
    return value


def _is_plain(value: Any) -> bool:
    """Whether orjson and JavaScript write `value` alike.

    They escape and indent in the same way. They differ on keys that look like array indexes,
    on integers that a double cannot hold, on whole floats, and on when to use an exponent.
    """
    kind = type(value)
    if kind is dict:
        for key, item in value.items():
            if "0" <= key < ":" or (type(item) is not str and not _is_plain(item)):
                return False
        return True
    if kind is list:
        return all(type(item) is str or _is_plain(item) for item in value)
    if kind is int:
        return -_SAFE_INTEGER <= value <= _SAFE_INTEGER
    if kind is float:
        return 1e-4 <= abs(value) < 1e15 and not value.is_integer()
    return True


def _write(value: Any, depth: int, *, pretty: bool) -> str:
    if isinstance(value, str):
        return _quote(value)
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float):
        return number_text(float(value))
    if isinstance(value, dict):
        brackets, colon = "{}", ": " if pretty else ":"
        items = [
            _quote(key) + colon + _write(value[key], depth + 1, pretty=pretty)
            for key in sorted(value, key=_key_rank)
        ]
    else:
        brackets = "[]"
        items = [_write(item, depth + 1, pretty=pretty) for item in value]
    if not items or not pretty:
        return brackets[0] + ",".join(items) + brackets[1]
    outer = "\n" + "  " * depth
    return f"{brackets[0]}{outer}  " + f",{outer}  ".join(items) + outer + brackets[1]


def _key_rank(key: str) -> int:
    """Array indexes come first, ascending. A stable sort leaves the other keys in order."""
    return min(int(key), _LAST_INDEX + 1) if _INDEX.fullmatch(key) else _LAST_INDEX + 1


def _quote(text: str) -> str:
    literal = json.dumps(text, ensure_ascii=False)
    return _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):04x}", literal)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")


def _too_deep() -> Refused:
    return Refused("too_deep", f"the JSON is nested more than {MAX_DEPTH} levels deep")
