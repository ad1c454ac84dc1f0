"""Every Swarm conformance vector."""

import json

import pytest

from peerloom.schemas.swarm import chunks, files, overlay, stamps, wire
from peerloom.schemas.swarm.signing import Signer, keccak
from peerloom.state.swarm.intervals import add_interval, first_gap
from support.paths import VECTORS
from support.swarm import shake

pytestmark = pytest.mark.vectors

unhex = bytes.fromhex


def signer_for(case):
    return Signer(shake(case["key_label"], 32))


def check_chunks(case):
    data = chunks.make_chunk(shake(case["label"], case["size"]), case["span"])
    assert chunks.hash_chunk(data).hex() == case["address"]
    assert chunks.is_valid(unhex(case["address"]), data)
    assert not chunks.is_valid(unhex(case["address"]), bytes([data[0] ^ 1]) + data[1:])


def check_files(case):
    size = case["size"]
    if case["rule"] == "mod255":
        data = (bytes(range(255)) * (size // 255 + 1))[:size]
    else:
        data = shake(case["label"], size)
    tree = list(files.split(data[start : start + 100_003] for start in range(0, size, 100_003)))
    assert (tree[-1].address.hex(), len(tree)) == (case["root"], case["chunk_count"])
    stored = dict(tree)

    def join(branch):
        if branch.span <= chunks.PAYLOAD_BYTES:
            return files.leaf_payload(branch, stored[branch.address])
        return b"".join(map(join, files.children(branch, stored[branch.address])))

    assert join(files.Branch(tree[-1].address, files.file_size(tree[-1]))) == data


def check_soc(case):
    payload = unhex(case["payload"]) if "payload" in case else shake(case["label"], case["size"])
    inner, identifier = chunks.make_chunk(payload), unhex(case["id"])
    data = identifier + unhex(case["signature"]) + inner
    assert chunks.hash_chunk(inner).hex() == case["wrapped_address"]
    assert chunks.owner_of(data).hex() == case["owner"]
    assert chunks.is_valid(unhex(case["address"]), data)
    assert not chunks.is_valid(unhex(case["address"]), data[:-1] + bytes([data[-1] ^ 1]))
    if "key_label" in case:
        made = chunks.make_owned_chunk(signer_for(case), identifier, inner)
        assert made == identifier + unhex(case["signature_rfc6979"]) + inner


def check_stamps(case):
    batch = stamps.Batch(unhex(case["batch_id"]), unhex(case["owner"]), case["depth"])
    stamp = unhex(case["stamp"])
    assert stamps.judge_stamp(stamp, unhex(case["address"]), batch) == case["verdict"]
    if "stamp_hash" in case:
        assert keccak(stamp).hex() == case["stamp_hash"]


def check_proximity(case):
    one, other = unhex(case["a"]), unhex(case["b"])
    assert 256 - overlay.distance(one, other).bit_length() == case["common_bits"]
    assert (overlay.proximity(one, other), overlay.price(one, other)) == (case["po"], case["price"])


def check_overlays(case):
    eth = unhex(case["eth_address"])
    assert (
        overlay.overlay_of(eth, unhex(case["nonce"]), case["network_id"]).hex() == case["overlay"]
    )
    if "key_label" in case:
        assert signer_for(case).eth == eth


def check_addresses(case):
    network = case["network_id"]
    for version, timestamp in (("v1", 0), ("v2", case["timestamp"])):
        record = wire.BzzAddress(
            Underlay=unhex(case["underlay"]),
            Overlay=unhex(case["overlay"]),
            Nonce=unhex(case["nonce"]),
            Timestamp=timestamp,
            ChequebookAddress=unhex(case["chequebook"]),
            Signature=unhex(case[f"signature_{version}"]),
        )
        assert signer_for(case).sign(overlay.signed_part(record, network)) == record.Signature
        assert overlay.is_authentic(record, network)
        assert not overlay.is_authentic(record, network + 1)


def check_receipts(case):
    address = unhex(case["address"])
    receipt = wire.Receipt(
        Address=address, Signature=unhex(case["signature"]), Nonce=unhex(case["nonce"])
    )
    assert signer_for(case).sign(address) == receipt.Signature
    storer = overlay.storer_of(receipt, case["network_id"])
    assert (storer.hex(), overlay.proximity(storer, address)) == (
        case["storer_overlay"],
        case["po"],
    )


def check_intervals(case):
    after = add_interval(list(map(tuple, case["before"])), *case["add"], case["floor"])
    assert list(map(list, after)) == case["after"]
    start, end = first_gap(after, case["floor"])
    assert [start, end or 0] == case["next"]


def check_bitvectors(case):
    assert wire.pack_bits(case["length"], case["set"]).hex() == case["encoded"]
    shortest = unhex(case["encoded"])[: (case["length"] + 7) // 8]
    assert wire.unpack_bits(case["length"], shortest) == case["set"]


def check_wire(case):
    def convert(name, value):
        if isinstance(value, dict):
            return {key: convert(key, each) for key, each in value.items()}
        if isinstance(value, list):
            return [convert(name, each) for each in value]
        return unhex(value) if isinstance(value, str) and name != "Err" else value

    kind = wire.MESSAGES[case["type"]]
    message = kind(**convert("", case["fields"]))
    assert message.SerializeToString().hex() == case["encoded"]
    assert wire.parse(kind, unhex(case["encoded"])) == message


CHECKS = {name[6:]: each for name, each in list(globals().items()) if name.startswith("check_")}


def test_no_file_of_vectors_goes_unread():
    assert {each.stem for each in (VECTORS / "swarm").glob("*.json")} == CHECKS.keys()


@pytest.mark.parametrize("name", CHECKS)
def test_every_case_holds(name):
    cases = json.loads((VECTORS / "swarm" / f"{name}.json").read_text())
    assert cases
    for number, case in enumerate(cases):
        print("case", number)
        CHECKS[name](case)
