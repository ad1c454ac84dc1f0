"""Finds each protocol's commands, and picks the one that a JSON record means."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

import msgspec

from . import commands
from .commands import Command
from .errors import Refused, quoted
from .limits import COMMAND_ID_LENGTH
from .rawjson import decode_json
from .text import encoding_of
from .validation import explain, nearest


@cache
def protocol_names() -> tuple[str, ...]:
    """Every package beside this module is a protocol."""
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return tuple(sorted(module.name for module in modules if module.ispkg))


@cache
def command_types() -> dict[str, list[type[Command]]]:
    found: dict[str, list[type[Command]]] = {}
    modules = [import_module(f".{name}.commands", __package__) for name in protocol_names()]
    for module in (commands, *modules):
        for command_type in module.COMMANDS:
            found.setdefault(command_type.operation(), []).append(command_type)
    return found


def parse_command(record: bytes) -> Command:
    document, fields = _read_object(record)
    command_type = _choose(fields)
    try:
        return decode_json(document, command_type)
    except msgspec.ValidationError as error:
        raise Refused("bad_command", explain(error, command_type)) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refused("bad_json", f"the command is not valid JSON: {error}") from None


def salvage_labels(record: bytes) -> tuple[str | None, str | None]:
    """The `id` and `op` of a refused command, so that its sender still gets an answer."""
    try:
        _, fields = _read_object(record)
    except Refused:
        return None, None
    return _short_text(fields, "id"), _short_text(fields, "op")


def _read_object(record: bytes) -> tuple[bytes, dict[str, msgspec.Raw]]:
    try:
        document = record.decode(encoding_of(record[:4])).encode()
        return document, decode_json(document, dict[str, msgspec.Raw])
    except UnicodeError:
        raise Refused("bad_json", "the command is not UTF-8 or UTF-16 text") from None
    except msgspec.ValidationError:
        raise Refused("bad_command", "a command is one JSON object") from None
    except msgspec.DecodeError as error:
        raise Refused("bad_json", f"the command is not valid JSON: {error}") from None
    except RecursionError:
        raise Refused("too_deep", "the command is nested too deeply") from None


def _short_text(fields: dict[str, msgspec.Raw], name: str) -> str | None:
    try:
        text = msgspec.json.decode(fields[name], type=str)
    except (KeyError, msgspec.DecodeError):
        return None
    return text if len(text) <= COMMAND_ID_LENGTH else None


def _choose(fields: dict[str, msgspec.Raw]) -> type[Command]:
    operation = _short_text(fields, "op")
    if operation is None:
        raise Refused("bad_command", "a command needs 'op', the name of an operation")
    candidates = command_types().get(operation)
    if candidates is None:
        hint = nearest(operation, command_types())
        raise Refused("unknown_op", f"unknown operation {quoted(operation)}{hint}")
    if protocol := _short_text(fields, "protocol"):
        candidates = [option for option in candidates if option.owner == protocol]
        if not candidates:
            raise Refused("unknown_op", f"protocol {quoted(protocol)} has no {operation!r}")
    selected = [option for option in candidates if option.selector in fields]
    defaults = [option for option in candidates if option.selector is None]
    return (selected or defaults or candidates)[0]
