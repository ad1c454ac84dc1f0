"""Where a Scuttlebutt peer listens, and what a site calls it."""

import re
from base64 import b64encode
from typing import NamedTuple

from ..errors import UsageError, quoted
from .ids import is_feed_id, public_key_of

# Ends the name of a remote that speaks `createHistoryStream`, and so keeps no clock.
HISTORY_SUFFIX = ".history"

_ADDRESS = re.compile(r"net:([\w.:%-]+):([0-9]{1,5})~shs:([^:~]+)", re.ASCII)


class Address(NamedTuple):
    host: str
    port: int
    key: bytes

    def __str__(self) -> str:
        return f"net:{self.host}:{self.port}~shs:{b64encode(self.key).decode()}"


def read_address(text: str) -> Address:
    """The first TCP address of a list that semicolons separate, as peers print them."""
    for found in filter(None, map(_ADDRESS.fullmatch, text.strip().split(";"))):
        feed = f"@{found[3]}.ed25519"
        if is_feed_id(feed) and 0 < int(found[2]) < 65536:
            return Address(found[1], int(found[2]), public_key_of(feed))
    raise UsageError(
        f"{quoted(text)} is no Scuttlebutt address, which is 'net:HOST:PORT~shs:<base64 key>'"
    )
