"""The secret handshake, version 1. The client knows the server's key beforehand."""

import hmac
from base64 import b64decode
from collections.abc import Callable, Generator
from hashlib import sha256
from typing import NamedTuple

from nacl.bindings import (
    crypto_scalarmult,
    crypto_scalarmult_base,
    crypto_secretbox,
    crypto_secretbox_open,
)
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey, VerifyKey

from ..errors import Refused
from .boxstream import NONCE_BYTES, Cipher
from .ids import feed_id

MAIN_NETWORK = b64decode("1KHLiKZvAvjbY1ziZEHMXawbCEIM6qwjCDm3VYRan/s=")
_ZERO_NONCE = bytes(NONCE_BYTES)


class Secured(NamedTuple):
    remote: bytes
    sending: Cipher
    receiving: Cipher


# Yields how many bytes it awaits, and is sent them.
_Steps = Generator[int, bytes, Secured]


class Handshake:
    def __init__(
        self,
        network_key: bytes,
        key: SigningKey,
        ephemeral_secret: bytes,
        *,
        server: bytes | None = None,
        allows: Callable[[bytes], bool] = lambda _: True,
    ) -> None:
        """With `server` this end is the client. A server answers only a key that it `allows`."""
        self._network = network_key
        self._key = key
        self._public = bytes(key.verify_key)
        self._ephemeral = ephemeral_secret
        point = crypto_scalarmult_base(ephemeral_secret)
        self._hello = self._authenticate(point) + point
        self._output = b""
        self._steps = self._as_server(allows) if server is None else self._as_client(server)
        self._awaited = next(self._steps)
        # Once `secured` is set, these are the first bytes of the box stream.
        self.unread = b""
        self.secured: Secured | None = None

    def feed(self, data: bytes) -> bytes:
        """What to send next. A client begins by feeding nothing."""
        self.unread += data
        while self.secured is None and len(self.unread) >= self._awaited:
            message, self.unread = self.unread[: self._awaited], self.unread[self._awaited :]
            try:
                self._awaited = self._steps.send(message)
            except StopIteration as done:
                self.secured = done.value
            except CryptoError:
                raise Refused(
                    "bad_handshake", "the handshake failed: the address names another key"
                ) from None
        output, self._output = self._output, b""
        return output

    def _as_client(self, server: bytes) -> _Steps:
        self._output += self._hello
        hello = yield 64
        point = self._read_hello(hello)
        both = crypto_scalarmult(self._ephemeral, point)
        secret = self._network + both + crypto_scalarmult(self._ephemeral, _curve(server))
        proof = self._key.sign(self._network + server + _hash(both)).signature + self._public
        self._output += crypto_secretbox(proof, _ZERO_NONCE, _hash(secret))
        final = _hash(secret + self._exchange(point))
        signature = crypto_secretbox_open((yield 80), _ZERO_NONCE, final)
        VerifyKey(server).verify(self._network + proof + _hash(both), signature)
        return self._secure(final, server, hello)

    def _as_server(self, allows: Callable[[bytes], bool]) -> _Steps:
        hello = yield 64
        point = self._read_hello(hello)
        both = crypto_scalarmult(self._ephemeral, point)
        secret = self._network + both + self._exchange(point)
        self._output += self._hello
        proof = crypto_secretbox_open((yield 112), _ZERO_NONCE, _hash(secret))
        signature, client = proof[:64], proof[64:]
        VerifyKey(client).verify(self._network + self._public + _hash(both), signature)
        if not allows(client):
            raise Refused("not_allowed", f"{feed_id(client)} is not on the allow-list")
        final = _hash(secret + crypto_scalarmult(self._ephemeral, _curve(client)))
        signature = self._key.sign(self._network + proof + _hash(both)).signature
        self._output += crypto_secretbox(signature, _ZERO_NONCE, final)
        return self._secure(final, client, hello)

    def _read_hello(self, hello: bytes) -> bytes:
        if not hmac.compare_digest(hello[:32], self._authenticate(hello[32:])):
            raise Refused(
                "bad_handshake", "the other end has another network key, or is no Scuttlebutt peer"
            )
        return hello[32:]

    def _secure(self, final: bytes, remote: bytes, remote_hello: bytes) -> Secured:
        shared = _hash(final)
        return Secured(
            remote,
            Cipher(_hash(shared + remote), remote_hello[:NONCE_BYTES]),
            Cipher(_hash(shared + self._public), self._hello[:NONCE_BYTES]),
        )

    def _authenticate(self, point: bytes) -> bytes:
        return hmac.digest(self._network, point, "sha512")[:32]

    def _exchange(self, point: bytes) -> bytes:
        return crypto_scalarmult(bytes(self._key.to_curve25519_private_key()), point)


def _curve(public_key: bytes) -> bytes:
    return bytes(VerifyKey(public_key).to_curve25519_public_key())


def _hash(data: bytes) -> bytes:
    return sha256(data).digest()
