"""SDS carries bytes; commands and `delivered` carry JSON.

Bytes that are JSON read as that value, and other UTF-8 reads as a string. Text that happens to be
JSON is therefore sent quoted, and whatever is sent reads back the same.
"""

from typing import Any

import msgspec
import orjson

from ..commands import Item
from ..errors import Refused
from .validation import check_content


def content_bytes(item: Item) -> bytes:
    if (item.text is None) == (not item.content):
        raise Refused("bad_command", "a message has either 'text' or 'content'")
    if item.text is not None:
        data = item.text.encode()
        return check_content(msgspec.json.encode(item.text) if not data or _is_json(data) else data)
    if not _is_json(bytes(item.content)):
        raise Refused(
            "bad_content",
            "the content is nested too deeply, or holds a lone surrogate or an infinite number",
        )
    return check_content(_compact(bytes(item.content)))


def content_fields(data: bytes) -> dict[str, Any]:
    if _is_json(data):
        return {"content": msgspec.Raw(_compact(data))}
    try:
        return {"content": data.decode()}
    except UnicodeError:
        return {"content": None, "content_base64": data}


def _is_json(data: bytes) -> bool:
    try:
        # Writing it again refuses a depth that would overflow a reader's stack.
        orjson.dumps(orjson.loads(data))
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return False
    return True


def _compact(document: bytes) -> bytes:
    return msgspec.json.format(document, indent=-1)
