"""Text as editors and shells save it."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO, cast

from .errors import UsageError

# Spark's routing sniffs the same marks: see streaming/routing.py.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNDECODED = re.compile("[\ud800-\udfff]")
LINE_CHARACTERS = 64 * 1024 * 1024


def encoding_of(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # UTF-16 without a mark shows as a zero byte beside the first ASCII character.
    if len(start) >= 2 and (start[0] == 0) != (start[1] == 0):
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def read_lines(stream: IO[bytes], name: str, *, blanks: bool = False) -> Iterator[tuple[int, str]]:
    """Numbered lines without their endings. Blank ones are left out unless asked for."""
    buffered = stream if hasattr(stream, "peek") else io.BufferedReader(cast(io.RawIOBase, stream))
    encoding = encoding_of(cast(io.BufferedReader, buffered).peek(4)[:4])
    text = io.TextIOWrapper(buffered, encoding, errors="surrogateescape", newline=None)
    number = 0
    try:
        while line := text.readline(LINE_CHARACTERS):
            number += 1
            if len(line) == LINE_CHARACTERS:
                raise UsageError(f"{name}, line {number}: over {LINE_CHARACTERS:,} characters")
            if _UNDECODED.search(line):
                raise UsageError(f"{name}, line {number}: not UTF-8 or UTF-16; save it as UTF-8")
            if blanks or line.strip():
                yield number, line.removesuffix("\n")
    except UnicodeError:
        raise UsageError(f"{name}: damaged {encoding} after line {number}") from None
    finally:
        if not text.closed:
            text.detach()


def decode_text(data: bytes, name: str) -> str:
    return "".join(f"{line}\n" for _, line in read_lines(io.BytesIO(data), name, blanks=True))
