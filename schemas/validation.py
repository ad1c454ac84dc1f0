"""Turns a validation error into a sentence that names the key and the nearest right one."""

import json
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import msgspec
from msgspec import inspect

from .errors import quoted

_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$\.?(.*)`)?", re.S)


def nearest(word: str, known: Iterable[str]) -> str:
    """A closing hint such as "; did you mean 'peer'?", or nothing."""
    matches = get_close_matches(word[:100].lower(), list(known), n=1)
    return f"; did you mean {matches[0]!r}?" if matches else ""


def explain(error: msgspec.ValidationError, model: type, entries: Sequence[str] = ()) -> str:
    """`entries` are the keys that msgspec leaves out of its path as `[...]`."""
    unknown = _UNKNOWN_FIELD.fullmatch(str(error))
    if unknown is None:
        sentence = str(error).replace("`$.", "`").replace(" - at ", " at ").replace("`", "'")
        return _with_entries(sentence[0].lower() + sentence[1:], entries)[:300]
    key, path = unknown.groups()
    where = f" in {quoted(_with_entries(path, entries), 200)}" if path else ""
    known = _keys_at(inspect.type_info(model), re.findall(r"[A-Za-z_]\w*", path or ""))
    return f"unknown key {quoted(key)}{where}{nearest(key, known)}"


def _with_entries(path: str, entries: Sequence[str]) -> str:
    for key in entries:
        written = key if re.fullmatch(r"[\w-]+", key) else json.dumps(key, ensure_ascii=False)
        path = path.replace("[...]", f".{written}", 1)
    return path


def _keys_at(node: inspect.Type, path: list[str]) -> list[str]:
    match node:
        case inspect.StructType(fields=fields) if path:
            inner = [field.type for field in fields if field.encode_name == path[0]]
            return _keys_at(inner[0], path[1:]) if inner else []
        case inspect.StructType(fields=fields):
            return [field.encode_name for field in fields]
        case inspect.UnionType(types=types):
            return [key for option in types for key in _keys_at(option, path)]
        case (
            inspect.Metadata(type=inner)
            | inspect.ListType(item_type=inner)
            | inspect.DictType(value_type=inner)
        ):
            return _keys_at(inner, path)
    return []
