"""A Scuttlebutt private key: in the `secret` file of other clients, and sealed for a site."""

import json
from base64 import b64decode, b64encode
from pathlib import Path

from nacl.exceptions import CryptoError
from nacl.public import SealedBox
from nacl.signing import SigningKey, VerifyKey

from ..errors import Refused, UsageError
from ..keys import SiteKeys
from ..names import SITE_PEER
from ..text import decode_text
from .ids import feed_id

_SEED_BYTES = 32
_WARNING = "# A Scuttlebutt private key. Keep it secret, and let only one program sign with it.\n"


def read_key_file(path: Path) -> SigningKey:
    try:
        lines = decode_text(path.read_bytes(), str(path)).split("\n")
    except OSError as error:
        raise UsageError(f"cannot read the key file {path}: {error.strerror}") from None
    try:
        fields = json.loads("".join(line.partition("#")[0] for line in lines))
        pair = b64decode(fields["private"].removesuffix(".ed25519"), validate=True)
        key = SigningKey(pair[:_SEED_BYTES])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        # The cause could quote the key.
        raise UsageError(
            f"{path} is no Scuttlebutt key file, which is JSON with an Ed25519 key as 'private'"
        ) from None
    public = bytes(key.verify_key)
    if pair[_SEED_BYTES:] != public or fields.get("id", feed_id(public)) != feed_id(public):
        raise UsageError(f"{path} is damaged: its private key does not belong to its public key")
    return key


def key_fields(key: SigningKey) -> dict[str, str]:
    public = bytes(key.verify_key)
    return {
        "curve": "ed25519",
        "public": feed_id(public)[1:],
        "private": f"{b64encode(bytes(key) + public).decode()}.ed25519",
        "id": feed_id(public),
    }


def key_file_text(key: SigningKey) -> str:
    return f"{_WARNING}{json.dumps(key_fields(key), indent=2)}\n"


def sealing_box(site_key: bytes) -> SealedBox:
    """What this encrypts, only the holder of the site's secret can open."""
    return SealedBox(VerifyKey(site_key).to_curve25519_public_key())


def open_sealed_key(keys: SiteKeys, sealed: bytes) -> SigningKey:
    box = SealedBox(keys.signing_key(SITE_PEER).to_curve25519_private_key())
    try:
        return SigningKey(box.decrypt(sealed))
    except CryptoError:
        raise Refused("bad_key", "'sealed_key' is no private key sealed for this site") from None
