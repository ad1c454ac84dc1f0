"""Schema ids: which are valid, and the order in which lists of them travel."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from ..errors import Refused, quoted
from .bamboo import hash_of

SYSTEM_SCHEMAS = ("schema_definition", "schema_field_definition", "blob", "blob_piece")
MAX_VIEW_HASHES = 8

_NAME = "[A-Za-z][A-Za-z0-9_]{0,62}[A-Za-z0-9]"
_SYSTEM = re.compile(f"({'|'.join(SYSTEM_SCHEMAS)})_v(0|[1-9][0-9]{{0,2}})")
_APPLICATION = re.compile(f"({_NAME})((?:_0020[0-9a-f]{{64}}){{1,{MAX_VIEW_HASHES}}})")


@lru_cache(maxsize=4096)
def schema_order(schema: str) -> tuple[int, str, str]:
    """The sort key of a schema id. Refuses one that is not valid."""
    if (system := _SYSTEM.fullmatch(schema)) and int(system[2]) < 256:
        return SYSTEM_SCHEMAS.index(system[1]), "", system[2].zfill(3)
    if application := _APPLICATION.fullmatch(schema):
        name, view = application.groups()
        if all(first < second for first, second in pairwise(view.split("_"))):
            return len(SYSTEM_SCHEMAS), name, view
    example = schema if re.fullmatch(_NAME, schema) else "NAME"
    raise Refused(
        "bad_schema",
        f"{quoted(schema)} is no schema id, which is a name, '_' and a hash of 68 hex digits; "
        f"`peerloom schema id {example}` prints one",
    )


def check_schema(schema: str) -> str:
    schema_order(schema)
    return schema


def sorted_schemas(schemas: Iterable[str]) -> list[str]:
    return sorted(dict.fromkeys(schemas), key=schema_order)


def check_schema_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise Refused(
            "bad_schema",
            f"{quoted(name)} is no schema name: use 2 to 64 ASCII letters, digits or '_', "
            "starting with a letter and not ending in '_'",
        )
    return name


def schema_id(name: str) -> str:
    """A valid id that depends on the name alone. No definition stands behind it."""
    return f"{check_schema_name(name)}_{hash_of(name.encode()).hex()}"
