"""The handshake, box stream and muxrpc, against the reference's bytes."""

import json

import pytest
from nacl.signing import SigningKey

from peerloom.schemas.ebt.addresses import Address, read_address
from peerloom.schemas.ebt.boxstream import Boxer, Cipher, Unboxer
from peerloom.schemas.ebt.handshake import MAIN_NETWORK, Handshake
from peerloom.schemas.ebt.muxrpc import GOODBYE, Packet, PacketReader
from peerloom.schemas.errors import Refused, UsageError
from support.gateway import key_named, text_of
from support.paths import VECTORS


def cases(name):
    found = [json.loads(line) for line in (VECTORS / "ebt" / name).read_text().splitlines()]
    assert found
    return found


def splits(data):
    """In two at every place, and then byte by byte."""
    yield from ((data[:cut], data[cut:]) for cut in range(len(data) + 1))
    yield [data[at : at + 1] for at in range(len(data))]


@pytest.mark.vectors
@pytest.mark.parametrize("role", ["client", "server"])
def test_the_handshake_gives_the_references_bytes_at_every_split(role):
    for case in cases("handshake.jsonl"):
        raw = {name: bytes.fromhex(value) for name, value in case.items() if name != "case"}
        keys = {end: SigningKey(raw[f"{end}_seed"]) for end in ("client", "server")}
        other = "server" if role == "client" else "client"
        said = {"client": raw["msg1"] + raw["msg3"], "server": raw["msg2"] + raw["msg4"]}
        ciphers = [
            Cipher(raw[f"{a}_to_{b}_key"], raw[f"{a}_to_{b}_nonce"])
            for a, b in ((role, other), (other, role))
        ]
        server = bytes(keys["server"].verify_key) if role == "client" else None
        for parts in splits(said[other] + b"next"):
            secret = raw[f"{role}_ephemeral_secret"]
            handshake = Handshake(raw["network_key"], keys[role], secret, server=server)
            assert b"".join(map(handshake.feed, parts)) == said[role]
            assert handshake.secured == (bytes(keys[other].verify_key), *ciphers)
            assert handshake.unread == b"next"


@pytest.mark.vectors
def test_the_box_stream_gives_the_references_bytes_at_every_split():
    for case in cases("boxstream.jsonl"):
        cipher = Cipher(bytes.fromhex(case["key"]), bytes.fromhex(case["nonce"]))
        writes, stream = list(map(bytes.fromhex, case["writes"])), bytes.fromhex(case["stream"])
        boxer = Boxer(cipher)
        assert b"".join(map(boxer.seal, writes)) + boxer.goodbye() == stream
        for parts in splits(stream):
            unboxer = Unboxer(cipher)
            assert b"".join(map(unboxer.feed, parts)) == b"".join(writes) and unboxer.ended


@pytest.mark.vectors
def test_muxrpc_gives_the_references_bytes_at_every_split():
    found = cases("muxrpc.jsonl")
    packets = [
        Packet(c["request"], bytes.fromhex(c["body"]), c["stream"], c["end"], c["body_type"])
        for c in found
    ]
    assert [packet.encode().hex() for packet in packets] == [case["frame"] for case in found]
    for parts in splits(b"".join(packet.encode() for packet in packets) + GOODBYE):
        reader = PacketReader(4096)
        assert [packet for part in parts for packet in reader.feed(part)] == packets
        assert reader.ended


def test_any_changed_byte_fails_the_handshake():
    def shake(damaged_at):
        server_key = key_named("server")
        public = bytes(server_key.verify_key)
        client = Handshake(MAIN_NETWORK, key_named("client"), b"c" * 32, server=public)
        server = Handshake(MAIN_NETWORK, server_key, b"s" * 32)
        data, passed = client.feed(b""), 0
        for end in (server, client) * 2:
            flipped = bytes(b ^ (at == damaged_at) for at, b in enumerate(data, passed))
            data, passed = end.feed(flipped), passed + len(flipped)
        return client.secured.sending == server.secured.receiving

    assert shake(None)
    for position in range(64 + 64 + 112 + 80):
        with pytest.raises(Refused, match="key"):
            shake(position)


def test_any_changed_byte_fails_the_box_stream():
    cipher = Cipher(bytes(32), b"\xff" * 24)
    stream = Boxer(cipher).seal(b"hello")
    assert Unboxer(cipher).feed(stream) == b"hello"
    for position in range(len(stream)):
        with pytest.raises(Refused, match="damaged"):
            Unboxer(cipher).feed(bytes(b ^ (at == position) for at, b in enumerate(stream)))


def test_addresses_are_read_as_peers_print_them():
    key = bytes(key_named("pub").verify_key)
    shs = f"~shs:{text_of(key)}"
    assert read_address(f"ws://pub.example{shs};net:::1:8008{shs}") == Address("::1", 8008, key)
    assert str(read_address(f"net:pub.example:1{shs}\n")) == f"net:pub.example:1{shs}"
    for wrong in ("pub:8008", f"net:pub:0{shs}", f"net:pub:99999{shs}", "net:pub:1~shs:AAAA"):
        with pytest.raises(UsageError, match="net:HOST:PORT"):
            read_address(wrong)
