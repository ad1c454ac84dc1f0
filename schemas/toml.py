"""Reads a TOML file into a model, naming the line or key that is wrong."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from .errors import UsageError
from .text import decode_text
from .validation import explain

T = TypeVar("T")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode_text(path.read_bytes(), str(path)))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply") from None


def convert(document: dict[str, Any], model: type[T], path: Path) -> T:
    try:
        return msgspec.convert(document, model)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: {explain(error, model)}") from None
