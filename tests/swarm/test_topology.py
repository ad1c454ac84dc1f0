"""Hive, the address book, the table and the transport beneath them."""

import pytest

from peerloom.schemas.errors import Refused
from peerloom.schemas.swarm import wire
from peerloom.schemas.swarm.overlay import make_record, read_record
from peerloom.schemas.swarm.wire import Kind
from peerloom.simulation.network import Faults
from peerloom.simulation.swarm import checks
from peerloom.state.swarm.kademlia import Table, depth_of
from peerloom.state.swarm.saved import Peer
from support.swarm import Bench, World


def told(puppet):
    frames = puppet.hear(Kind.PEERS)
    return {read_record(each).address for frame in frames for each in frame.message.peers}


def point(bits):
    return int(bits.ljust(256, "0"), 2).to_bytes(32, "big")


def test_peers_swap_records_and_hear_of_later_ones():
    """W1."""
    bench = Bench()
    first, second = bench.puppet("first"), bench.puppet("second")
    hello = read_record(first.one(Kind.HELLO).message.Record)
    assert (hello.overlay, hello.address) == (bench.overlay, "alice@sim")
    first.say(Kind.STATUS, wire.Status(Depth=0))
    assert told(first) == {second.address}
    third = bench.puppet("third")
    assert told(first) == {third.address}


def test_a_node_dials_the_underlay_of_an_overlay_that_it_hears_of():
    """W3."""
    bench = Bench()
    known, stranger = bench.puppet("known"), bench.puppet("stranger", dials=False)
    known.say(Kind.PEERS, wire.EncodedPeers(peers=[stranger.record]))
    bench.run_for(1000)
    assert stranger.hear(Kind.HELLO)
    stranger.say(Kind.HELLO, wire.Hello(Record=stranger.record), 1)
    assert bench.row(stranger)["overlay"] == stranger.overlay.hex()


def test_the_address_book_alone_brings_a_node_back():
    """W2. Every batch begins from the store, so each is a restart."""
    world = World(bin_size=3)
    world.swarm.grow(8)
    world.swarm.leave("node0")
    assert world.settle()
    assert len(world.swarm.state("node5").peers) > 3
    world.isolated = {"node5@sim"}
    for address in world.swarm.state("node5").peers:
        world.submit("disconnect", peer="node5", to=address)
    world.run_for(600_000)
    assert world.call("swarm.status", peer="node5")["peers"] == 0
    world.heal()
    assert world.settle()
    assert checks.unsaturated(world.swarm) == []


def test_a_lost_peer_is_replaced_until_the_bins_are_full_again():
    """W3."""
    world = World(bin_size=3)
    world.swarm.grow(20)
    far = [each for each in world.swarm.state("node19").peers.values() if each.bin == 0]
    for peer in far[:3]:
        world.swarm.leave(peer.address.removesuffix("@sim"))
    assert world.settle()
    assert checks.unsaturated(world.swarm) == []


@pytest.mark.parametrize("fault", ["signature", "address", "future"])
def test_a_false_hello_makes_no_peer(fault):
    bench = Bench()
    liar = bench.puppet("liar", dials=False)
    address = "other@sim" if fault == "address" else liar.address
    moment = bench.now // 1000 + 600 * (fault == "future")
    record = wire.BzzAddress.FromString(make_record(liar.signer, liar.nonce, address, moment))
    record.Timestamp -= fault == "signature"
    liar.dial(record.SerializeToString())
    assert (bench.status()["peers"], bench.blocks()) == (0, [(liar.address, "bad_record")])


def test_a_forged_record_is_a_strike_and_its_good_neighbour_is_kept():
    bench = Bench()
    gossip, stranger = bench.puppet("gossip"), bench.puppet("stranger", dials=False)
    forged = stranger.record.replace(b"stranger", b"impostor")
    gossip.say(Kind.PEERS, wire.EncodedPeers(peers=[forged, stranger.record]))
    assert (bench.dead(), bench.status()["known"]) == (["bad_record"], 2)


def test_a_full_bin_turns_a_newcomer_away_with_other_names():
    bench = Bench()
    bench.surround()
    *admitted, late = [bench.puppet(f"extra{number}", 0) for number in range(6)]
    assert [each.one(Kind.HELLO).message.Full for each in admitted] == [False] * 5
    assert late.one(Kind.HELLO).message.Full and told(late)
    assert bench.status()["bins"][0] == 8


@pytest.mark.parametrize(
    ("bins", "depth"),
    [
        ([5, 6, 7], 0),
        ([0] * 7 + [1] * 8 + [2] * 3, 0),
        ([0] * 8 + [1] * 8 + [2, 5, 6, 7], 2),
        ([0] * 8 + [1] * 8 + [2, 3], 1),
    ],
)
def test_depth_stops_at_the_first_thin_bin_and_leaves_three_neighbours(bins, depth):
    assert depth_of(bins, 8) == depth


def test_next_best_goes_by_proximity_then_rating_then_distance_and_never_repeats():
    """W16."""
    ratings = {"1": 9, "0100": 0, "0101": 5, "0110": 0, "00010": 0, "00011": 9}
    peers = [Peer(bits, point(bits), 0) for bits in ratings]
    table, tried = Table(peers, lambda peer: ratings[peer.address]), []
    while peer := next(table.next_best(point("0"), tried, radius=3), None):
        tried.append(peer.address)
    assert tried == ["00010", "00011", "0101", "0100", "0110", "1"]


def test_the_transport_hides_loss_repeats_and_disorder_from_the_protocols():
    """W17."""
    world = World(3, Faults(loss=0.15, duplication=0.2, reordering=0.3), bin_size=3)
    swarm = world.swarm
    swarm.grow(10)
    chunks = swarm.make_chunks(10, 64)
    (outcome,) = swarm.put_all([("node1", chunks)])
    assert outcome["pushed"]
    assert swarm.get_all([("node8", checks.addresses(chunks))]) == [chunks]
    assert (world.dead(), world.blocks()) == ([], [])


def test_a_peer_is_no_node_until_it_is_started():
    world = World()
    world.call("peer.create", peer="plain")
    with pytest.raises(Refused, match="make it one with `swarm start`"):
        world.call("chunk.get", peer="plain", references=["0" * 64])
    world.call("peer.create", peer="hopeful")
    world.call("swarm.start", peer="hopeful", bootnodes=["plain"])
    world.run_for(5_000)
    assert world.call("swarm.status", peer="hopeful")["peers"] == 0
    world.call("swarm.start", peer="plain")
    assert world.settle()
    assert world.call("swarm.status", peer="hopeful")["peers"] == 1


def test_nodes_of_two_sites_share_chunks_under_each_others_batches():
    world = World(sites=("sim", "far"))
    for here, there in (("sim", "far"), ("far", "sim")):
        world.call("site.add", at=here, site=there, site_key=world.sites[there].host.keys.site_key)
        world.call("peer.create", at=here, peer="node")
        world.call("swarm.start", at=here, peer="node", bootnodes=["node@sim"])
    assert world.settle()
    (chunk,) = world.swarm.make_chunks(1, 64)
    assert world.call("chunk.put", at="far", peer="node", chunks=[{"data": chunk}])["pushed"]
    assert world.swarm.holds("node", *checks.addresses([chunk]))
