"""Feed ids, message ids and the other base64 forms, each with exactly one spelling."""

import re
from base64 import b64decode, b64encode
from functools import lru_cache

from ..errors import Refused, quoted

_DIGIT = "[A-Za-z0-9+/]"
# The last digit before padding has spare bits, which must be zero.
_ONE_PAD = "[AEIMQUYcgkosw048]="
_TWO_PADS = "[AQgw]=="
_32_BYTES = f"{_DIGIT}{{42}}{_ONE_PAD}"

FEED_ID = re.compile(rf"@{_32_BYTES}\.ed25519")
MESSAGE_ID = re.compile(rf"%{_32_BYTES}\.sha256")
SIGNATURE = re.compile(rf"{_DIGIT}{{85}}{_TWO_PADS}\.sig\.ed25519")
BOX = re.compile(rf"(?:{_DIGIT}{{4}})*(?:{_DIGIT}{_TWO_PADS}|{_DIGIT}{{2}}{_ONE_PAD})?\.box2?")
_HMAC_KEY = re.compile(_32_BYTES)


def feed_id(public_key: bytes) -> str:
    return f"@{b64encode(public_key).decode()}.ed25519"


def is_feed_id(value: object) -> bool:
    return isinstance(value, str) and FEED_ID.fullmatch(value) is not None


@lru_cache(maxsize=16384)
def public_key_of(feed: str) -> bytes:
    if not is_feed_id(feed):
        raise not_a_feed(feed)
    return b64decode(feed[1:45])


def not_a_feed(value: object) -> Refused:
    return Refused(
        "bad_author", f"{quoted(value)} is no feed id, which is '@<base64 of 32 bytes>.ed25519'"
    )


def read_hmac_key(text: object) -> bytes:
    """The key with which a network other than the main one sets its signatures apart."""
    if not isinstance(text, str) or not _HMAC_KEY.fullmatch(text):
        raise Refused("bad_key", "an hmac key is the base64 of 32 bytes")
    return b64decode(text)
