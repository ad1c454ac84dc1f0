"""Keccak-256 and Ethereum-style signatures."""

from functools import lru_cache

from coincurve import PrivateKey, PublicKey
from sha3 import keccak_256

SIGNATURE_BYTES = 65
_V_OFFSET = 27


def keccak(data: bytes) -> bytes:
    return keccak_256(data).digest()


class Signer:
    def __init__(self, secret: bytes) -> None:
        self._key = PrivateKey(secret)
        self.eth = _eth_address(self._key.public_key)

    def sign(self, message: bytes) -> bytes:
        """Deterministic (RFC 6979), so a replayed batch signs the same bytes."""
        signature = self._key.sign_recoverable(_digest(message), hasher=None)
        return signature[:64] + bytes([signature[64] + _V_OFFSET])


@lru_cache(maxsize=1 << 15)
def signer_of(message: bytes, signature: bytes) -> bytes | None:
    """The Ethereum address that signed, or None if these bytes are no signature."""
    if len(signature) != SIGNATURE_BYTES or signature[64] - _V_OFFSET not in (0, 1):
        return None
    compact = signature[:64] + bytes([signature[64] - _V_OFFSET])
    try:
        key = PublicKey.from_signature_and_message(compact, _digest(message), hasher=None)
    except ValueError:
        return None
    return _eth_address(key)


def _digest(message: bytes) -> bytes:
    return keccak(b"\x19Ethereum Signed Message:\n%d%b" % (len(message), message))


def _eth_address(key: PublicKey) -> bytes:
    return keccak(key.format(compressed=False)[1:])[12:]
