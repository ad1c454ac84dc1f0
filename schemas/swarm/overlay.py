"""Where nodes and chunks lie in the address space, and the signed records that say so."""

from functools import lru_cache
from typing import NamedTuple

from ..errors import Refused
from ..names import full_address
from . import wire
from .signing import Signer, keccak, signer_of

# "pl". It differs from every public Swarm network's, so records are of no use there.
NETWORK_ID = 0x706C
MAX_PROXIMITY = 31
BINS = MAX_PROXIMITY + 1
NONCE_BYTES = 32
MAX_RECORD_BYTES = 1024
PRICE_STEP = 10_000
NO_CHEQUEBOOK = bytes(20)

# A peer's address is written as the multiaddr /unix/name@site.
_UNIX = b"\x90\x03"


class Contact(NamedTuple):
    overlay: bytes
    address: str
    timestamp: int


def proximity(one: bytes, other: bytes) -> int:
    """Shared leading bits, at most 31."""
    difference = int.from_bytes(one[:4], "big") ^ int.from_bytes(other[:4], "big")
    return 32 - difference.bit_length() if difference else MAX_PROXIMITY


def distance(one: bytes, other: bytes) -> int:
    return int.from_bytes(one, "big") ^ int.from_bytes(other, "big")


def price(server: bytes, chunk: bytes) -> int:
    return (BINS - proximity(server, chunk)) * PRICE_STEP


def overlay_of(eth: bytes, nonce: bytes, network: int = NETWORK_ID) -> bytes:
    return keccak(eth + network.to_bytes(8, "little") + nonce)


def storer_of(receipt: wire.Message, network: int = NETWORK_ID) -> bytes | None:
    """The overlay of the node that signed a receipt."""
    if len(receipt.Nonce) != NONCE_BYTES or len(receipt.Address) != 32:
        return None
    eth = signer_of(receipt.Address, receipt.Signature)
    return None if eth is None else overlay_of(eth, receipt.Nonce, network)


def signed_part(record: wire.Message, network: int = NETWORK_ID) -> bytes:
    """What a BzzAddress signs: version 2, or version 1 if it has no timestamp."""
    message = b"bee-handshake-" + record.Underlay + record.Overlay + network.to_bytes(8, "big")
    if not record.Timestamp:
        return message
    chequebook = record.ChequebookAddress or NO_CHEQUEBOOK
    return message + record.Nonce + record.Timestamp.to_bytes(8, "big", signed=True) + chequebook


def is_authentic(record: wire.Message, network: int = NETWORK_ID) -> bool:
    if len(record.Nonce) != NONCE_BYTES or record.Timestamp < 0:
        return False
    eth = signer_of(signed_part(record, network), record.Signature)
    return eth is not None and overlay_of(eth, record.Nonce, network) == record.Overlay


def make_record(signer: Signer, nonce: bytes, address: str, timestamp: int) -> bytes:
    record = wire.BzzAddress(
        Underlay=_underlay(address),
        Overlay=overlay_of(signer.eth, nonce),
        Nonce=nonce,
        Timestamp=timestamp,
        ChequebookAddress=NO_CHEQUEBOOK,
    )
    record.Signature = signer.sign(signed_part(record))
    return record.SerializeToString()


@lru_cache(maxsize=1 << 14)
def _read_record(encoded: bytes) -> Contact | None:
    try:
        record = wire.parse(wire.BzzAddress, encoded)
        # The length before the path takes one byte, or two if its first has the top bit set.
        start = len(_UNIX) + (2 if record.Underlay[2:3] >= b"\x80" else 1)
        address = full_address(record.Underlay[start + 1 :].decode(), "")
    except (Refused, UnicodeError):
        return None
    if _underlay(address) != record.Underlay or not is_authentic(record):
        return None
    return Contact(record.Overlay, address, record.Timestamp)


def read_record(encoded: bytes) -> Contact | None:
    """The node that a BzzAddress describes, if it is authentic and names a hosted peer."""
    return _read_record(encoded) if len(encoded) <= MAX_RECORD_BYTES else None


def _underlay(address: str) -> bytes:
    path = b"/" + address.encode()
    high, low = divmod(len(path), 128)
    return _UNIX + (bytes([low | 0x80, high]) if high else bytes([low])) + path
