import pytest

from peerloom.schemas import topics
from peerloom.schemas.errors import Refused
from peerloom.schemas.swarm.chunks import hash_chunk
from peerloom.simulation.network import Faults, Network
from peerloom.simulation.swarm.nodes import Swarm
from support.panda import CHAT
from support.sds import MINUTE, Room
from support.swarm_client import SimulatedClient
from support.watch import ring


def held(network, peer):
    return len(network.call("log", peer=peer)["messages"])


@pytest.mark.parametrize("seed", range(4))
def test_others_route_around_a_paused_peer_and_it_catches_up_when_resumed(seed):
    network = ring(Network(seed, Faults(crash=0.1)), "abcd")
    network.call("send", peer="a", text="before")
    network.settle()
    assert network.call("pause", peer="b") == {"paused": True, "was_paused": False}
    network.call("send", peer="a", text="meanwhile")
    network.run_for(600_000)
    assert [held(network, peer) for peer in "abcd"] == [2, 1, 2, 2]
    summary = network.summary("peer/b")
    assert summary.paused and summary.wake is None and summary.counters["paused_drops"]

    network.heal()
    assert network.call("resume", peer="b") == {"paused": False, "was_paused": True}
    network.run_for(10_000)
    assert held(network, "b") == 2
    assert network.settle() and network.records(topics.DEAD) == []


def test_a_paused_peer_refuses_writes_but_what_came_before_in_the_batch_stands():
    network = ring(Network(), "abcd")
    network.submit("send", peer="a", text="before")
    network.submit("pause", peer="a")
    with pytest.raises(Refused, match="'a' is paused; resume it"):
        network.call("send", peer="a", text="after")
    network.call("resume", peer="a")
    assert network.settle()
    assert [held(network, peer) for peer in "abcd"] == [1] * 4


def test_a_pause_outlives_the_loss_of_the_checkpoint():
    network = ring(Network(), "abcd")
    network.call("pause", peer="b")
    network.lose_state("peer/b")
    assert network.call("inspect", peer="b")["paused"]


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ({}, "bad_command"),
        ({"peer": "a", "channel": "c"}, "bad_command"),
        ({"peer": "_site"}, "bad_name"),
        ({"peer": "nobody"}, "unknown_peer"),
        ({"channel": "nowhere"}, "unknown_channel"),
    ],
)
def test_a_pause_needs_one_target_that_exists(target, code):
    network = ring(Network(), "abcd")
    with pytest.raises(Refused) as refusal:
        network.call("pause", **target)
    assert refusal.value.code == code
    assert not any(key.startswith("channel/") for key in network.sites["sim"].directory)


def test_a_channel_that_is_paused_with_a_broadcast_in_flight_loses_nothing():
    room = Room("a", "b", "c")
    room.network.submit("send", channel="room", peer="a", text="in flight")
    assert room.call("pause")["paused"]
    room.network.run_for(10 * MINUTE)
    with pytest.raises(Refused, match="paused"):
        room.call("send", peer="b", text="refused")
    assert room.call("log", peer="b")["messages"] == []
    assert room.network.summary("channel/room").counters["paused_drops"]

    room.call("resume")
    room.network.run_for(5 * MINUTE)
    assert [len(room.call("log", peer=peer)["messages"]) for peer in "abc"] == [1, 1, 1]


def test_p2panda_and_swarm_carry_on_after_a_long_pause():
    network = Network()
    swarm = Swarm(network)
    swarm.grow(5)
    for peer in ("node0", "node1"):
        network.call("announce", peer=peer, schemas=[CHAT])
    network.call("connect", peer="node0", to="node1")
    network.run_for(MINUTE)
    network.call("pause", peer="node1")
    network.call("send", peer="node0", schema=CHAT, text="meanwhile")
    (chunk,) = swarm.make_chunks(1)
    swarm.put_all([("node0", [chunk])])
    network.run_for(30 * MINUTE)
    assert network.summary("peer/node1").protocols["panda"]["entries"] == 0

    network.call("resume", peer="node1")
    network.run_for(5 * MINUTE)
    assert network.summary("peer/node1").protocols["panda"]["entries"] == 1
    assert swarm.get_all([("node1", [hash_chunk(chunk)])]) == [[chunk]]


def test_a_peer_that_is_removed_leaves_a_paused_channel():
    room = Room("a", "b")
    client = SimulatedClient(room.network)
    client.peer_create("a")
    room.call("send", peer="a", text="stays")
    room.network.run_for(1000)
    client.pause(channel="room")
    assert client.peer_remove("a")["removed"]
    client.resume(channel="room")
    room.network.run_for(5 * MINUTE)
    assert list(room.network.summary("channel/room").protocols["sds"]["members"]) == ["b"]
    assert len(room.call("log", peer="b")["messages"]) == 1
