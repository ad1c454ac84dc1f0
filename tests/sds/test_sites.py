"""One channel shared by several sites."""

from collections import Counter

import pytest

from peerloom.schemas import topics
from peerloom.schemas.errors import Refused
from peerloom.schemas.sds import ids, signatures, wire
from peerloom.simulation.network import Faults, Network
from support.sds import HOUR, HUSHED, MINUTE, Room


def keys_of(network, site):
    return network.sites[site].host.keys


def mesh(edges, **settings):
    """Every site trusts all the others, and forwards along the edges."""
    names = sorted({site for edge in edges for site in edge})
    network = Network(sites=tuple(names))
    rooms = {}
    for name in names:
        sites = {
            other: {
                "site_key": keys_of(network, other).site_key,
                "forward": name + other in edges or other + name in edges,
            }
            for other in names
            if other != name
        }
        rooms[name] = Room(network=network, at=name, sites=sites, **settings)
    for room in rooms.values():
        room.join("alice")
    network.run_for(5 * MINUTE)
    return network, rooms


@pytest.mark.parametrize(
    ("edges", "most"),
    [
        (["ab", "bc", "cd"], 3),
        (["ab", "ac", "ad", "bc", "bd", "cd"], 3),
        (["ab", "bc", "cd", "da"], 4),
    ],
    ids=["line", "full", "ring"],
)
def test_a_broadcast_reaches_every_site_and_never_circles(edges, most):
    network, rooms = mesh(edges, **HUSHED)
    crossings = Counter()
    network.tap = lambda output, value: crossings.update([output.topic])
    rooms["a"].send("alice", "text")
    network.run_for(HOUR)
    assert crossings[topics.OUTBOX] == most
    for room in rooms.values():
        assert [(each["author"], each["signed"]) for each in room.log("alice")] == [
            ("alice@a", True)
        ]
        assert room.dead() == []


def test_sites_converge_through_a_lossy_relay():
    network, rooms = mesh(["ab", "bc"], lean=True)
    network.faults = Faults(loss=0.2, duplication=0.1, reordering=0.2)
    sent = {room.send("alice", f"line {number}") for number in range(15) for room in rooms.values()}
    network.run_for(2 * HOUR)
    assert set(rooms["a"].ids("alice")) == sent
    assert rooms["a"].log("alice") == rooms["b"].log("alice") == rooms["c"].log("alice")


def test_a_site_that_lost_its_state_gets_the_history_back_from_a_store_elsewhere():
    network, rooms = mesh(["ab"], lean=True)
    rooms["b"].join("alice", store=True)
    sent = rooms["a"].burst("alice", 50)
    network.run_for(10 * MINUTE)
    network.lose_state("channel/room", at="a")
    network.run_for(5000)
    assert rooms["a"].ids("alice") == sent


def test_a_site_cannot_speak_for_another_or_choose_an_id_and_a_stranger_cannot_speak():
    network, rooms = mesh(["ab", "bc"], **HUSHED)
    room = rooms["a"]

    def signed_at(keys, sender, message_id=None):
        message_id = message_id or ids.message_id(sender, "room", 5, b"text")
        frame = wire.encode(wire.Message(sender, message_id, "room", 5, content=b"text"))
        room.inject(frame, [(signatures.SIGNATURE_HEADER, signatures.sign(keys, "alice", frame))])

    impostor = Network(seed=1, sites=("b",)).keys
    signed_at(keys_of(network, "b"), "alice@c")
    signed_at(keys_of(network, "b"), "bob@b")
    signed_at(impostor, "alice@b")
    signed_at(keys_of(network, "b"), "alice@b", "chosen")
    signed_at(impostor, "alice@z")
    signed_at(keys_of(network, "b"), "alice@b")
    forwarded = room.counter("forwarded")
    network.run_batch()
    assert [entry["author"] for entry in room.log("alice")] == ["alice@b"]
    assert room.dead() == ["forged_sender"] * 3 + ["bad_id", "unknown_sender"]
    assert room.counter("forwarded") == forwarded + 1


def test_a_site_entry_needs_a_real_key_and_another_name():
    room = Room()
    with pytest.raises(Refused, match="no Ed25519 public key"):
        room.configure(sites={"far": {"site_key": bytes(32)}})
    with pytest.raises(Refused, match="own name"):
        room.configure(sites={"sim": {"site_key": room.network.keys.site_key}})
