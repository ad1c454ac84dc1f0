"""Operations: the CBOR payloads that create, update and delete documents."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import cbor2

from ..errors import Refused, quoted
from ..limits import KIB
from . import cbor
from .bamboo import Entry, check_payload, is_hash, verify_entry
from .schema_ids import check_schema

CREATE, UPDATE, DELETE = range(3)
ACTIONS = ("create", "update", "delete")
# Room for a blob piece of 256,000 bytes.
OPERATION_BYTES = 260 * KIB

Fields = dict[str, Any]

_LAYOUTS = ("fields", "previous and fields", "previous")


class Operation(NamedTuple):
    encoded: bytes
    action: int
    schema: str
    previous: Sequence[bytes]
    fields: Fields | None


def verify(entry: bytes, operation: bytes) -> tuple[Entry, Operation]:
    """Every check that needs no other entry."""
    verified = verify_entry(entry)
    check_payload(verified, operation)
    return verified, decode_operation(operation)


def decode_operation(encoded: bytes) -> Operation:
    _check_size(encoded)
    try:
        value = cbor.decode_first(encoded)
    except cbor2.CBORDecodeError as error:
        raise _malformed(f"it is not valid CBOR ({error})") from None
    if type(value) is not list or len(value) < 3 or type(value[2]) is not str:
        raise _malformed("it is no array of version, action and schema id")
    version, action, schema, *rest = value
    if type(version) is not int or version != 1:
        raise _malformed(f"its version is {quoted(version)}, not 1")
    if type(action) is not int or not CREATE <= action <= DELETE:
        raise _malformed(f"its action is {quoted(action)}, not 0, 1 or 2")
    if len(rest) != (2 if action == UPDATE else 1):
        raise _malformed(f"to {ACTIONS[action]}, it must carry just {_LAYOUTS[action]}")
    previous = () if action == CREATE else _previous(rest[0])
    fields = None if action == DELETE else _fields(rest[-1])
    return Operation(encoded, action, check_schema(schema), previous, fields)


def encode_operation(
    action: int, schema: str, previous: Sequence[bytes] = (), fields: Fields | None = None
) -> bytes:
    parts = [cbor2.dumps(part) for part in (1, action, schema)]
    if previous:
        parts.append(cbor2.dumps(sorted(previous)))
    if fields is not None:
        # Canonical CBOR gives the shortest floats, as p2panda does, but another order of keys.
        pairs = (
            cbor2.dumps(name) + cbor2.dumps(fields[name], canonical=True) for name in sorted(fields)
        )
        parts.append(cbor.header(cbor.MAP, len(fields)) + b"".join(pairs))
    encoded = cbor.header(cbor.ARRAY, len(parts)) + b"".join(parts)
    _check_size(encoded)
    return encoded


def is_field_value(value: object) -> bool:
    if type(value) is int:
        return -(2**63) <= value < 2**63
    if type(value) is list:
        return all(map(is_hash, value)) or all(_is_hash_list(each) for each in value)
    return type(value) in (str, bool, float, bytes)


def _is_hash_list(value: object) -> bool:
    return type(value) is list and bool(value) and all(map(is_hash, value))


def _previous(value: Any) -> list[bytes]:
    if type(value) is str:
        # p2panda-js also reads a view id in its text form.
        try:
            value = [bytes.fromhex(part) for part in value.split("_")]
        except ValueError:
            value = None
    if value is None or not _is_hash_list(value):
        raise _malformed("'previous' is no list of one or more operation ids")
    if any(first >= second for first, second in pairwise(value)):
        raise _malformed("'previous' is not strictly ascending")
    return value


def _fields(value: Any) -> Fields:
    if type(value) is not dict:
        raise _malformed("its fields are no map")
    last = None
    for name, field in value.items():
        if type(name) is not str or (last is not None and name <= last):
            raise _malformed("its field names are not text in ascending order")
        if not is_field_value(field):
            raise _malformed(f"field {quoted(name)} holds a value that p2panda has no type for")
        last = name
    return value


def _check_size(encoded: bytes) -> None:
    if len(encoded) > OPERATION_BYTES:
        raise Refused(
            "too_large",
            f"an operation of {len(encoded):,} bytes is over the limit of {OPERATION_BYTES:,}",
        )


def _malformed(cause: str) -> Refused:
    return Refused("bad_operation", f"the operation is malformed: {cause}")
