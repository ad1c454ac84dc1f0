"""Retrieval, as an origin and as a forwarder."""

from collections import Counter

import pytest

from peerloom.schemas.swarm import wire
from peerloom.schemas.swarm.chunks import make_chunk
from peerloom.schemas.swarm.overlay import distance, proximity
from peerloom.schemas.swarm.wire import Kind
from peerloom.simulation.swarm import checks
from peerloom.state.swarm import router
from support.swarm import NEVER_MS, Bench, World, asked, deliver, nearest_first, shake

NOT_FOUND = wire.Delivery(Err="chunk not found")


@pytest.fixture
def ring():
    bench = Bench(hedge_ms=NEVER_MS)
    return bench, *bench.surround()


def watched(size):
    """A network, and every request in it as (from, to)."""
    world, requests = World(bin_size=3, cache_chunks=0), []
    world.swarm.grow(size)

    def note(node, remote, frame):
        if frame.kind == Kind.REQUEST and frame.message is not None:
            requests.append((remote.removesuffix("@sim"), node.context.name))

    world.corrupt.update(dict.fromkeys(world.swarm.names, note))
    return world, requests


def test_each_hop_gains_a_bit_and_the_first_storer_answers():
    """W4, W18."""
    world, requests = watched(30)
    swarm, longest = world.swarm, 0
    chunks = swarm.make_chunks(6, 64)
    swarm.put_all([("node0", chunks)])
    assert world.settle()
    for chunk, address in zip(chunks, checks.addresses(chunks), strict=True):
        for origin in world.by_distance(address)[-4:]:
            requests.clear()
            assert swarm.get_all([(origin, [address])]) == [[chunk]]
            path = [origin, *(to for _, to in requests)]
            assert [sender for sender, _ in requests] == path[:-1]
            bits = [proximity(swarm.state(each).overlay, address) for each in path]
            assert bits == sorted(set(bits))
            assert [each for each in path if swarm.holds(each, address)] == path[-1:]
            longest = max(longest, len(requests))
    assert longest > 1


def test_a_request_for_a_missing_chunk_ends_and_never_circles():
    """W10, W22."""
    world, requests = watched(30)
    for number in range(5):
        address = shake(f"missing {number}", 32)
        order = world.by_distance(address)
        origin = order[number * 7]
        requests.clear()
        assert world.swarm.get_all([(origin, [address])]) == [["chunk not found"]]
        assert world.settle()
        forwarded = [(sender, to) for sender, to in requests if sender != origin]
        assert forwarded or number == 0
        assert all(order.index(to) < order.index(sender) for sender, to in forwarded)
        assert max(Counter(requests).values()) <= 3
    assert world.blocks() == []


def test_a_new_peer_with_no_ratings_can_retrieve():
    """W16."""
    world = World(bin_size=3)
    swarm = world.swarm
    swarm.grow(20)
    chunks = swarm.make_chunks(12, 64)
    swarm.put_all([("node3", chunks)])
    (newcomer,) = swarm.join(1)
    world.run_batch()
    assert world.run_until(lambda: swarm.state(newcomer).peers)
    state = swarm.state(newcomer)
    assert not any(peer.hop_ms for peer in state.peers.values()) and not state.holdings.size
    assert swarm.get_all([(newcomer, checks.addresses(chunks))]) == [chunks]


def test_a_forwarder_merges_requests_replies_along_each_and_caches(ring):
    """W5, W10, W11."""
    bench, far, near = ring
    chunk = bench.chunk(0)
    streams = [each.ask(chunk) for each in near[:2]]
    ((server, request),) = asked(far + near, Kind.REQUEST)
    assert server in far and bench.status()["retrieving"] == 1
    deliver(server, request, chunk)
    replies = [each.one(Kind.DELIVERY) for each in near[:2]]
    assert [(each.stream, each.message.Data) for each in replies] == [
        (stream, chunk.data) for stream in streams
    ]
    assert bench.status()["retrieving"] == 0
    near[2].ask(chunk)
    assert near[2].one(Kind.DELIVERY).message.Data == chunk.data
    assert asked(far, Kind.REQUEST) == [] and not bench.holds(chunk)


def test_the_cache_forgets_its_oldest_chunk():
    """W11."""
    bench = Bench(hedge_ms=NEVER_MS, cache_chunks=1)
    far, near = bench.surround()
    chunks = [bench.chunk(0), bench.chunk(0)]
    for chunk in chunks:
        near[0].ask(chunk)
        deliver(*asked(far, Kind.REQUEST)[0], chunk)
    kept = [bench.swarm.record("alice", each.address) is not None for each in chunks]
    assert kept == [False, True]


def test_a_forwarder_asks_only_closer_peers_and_never_the_sender(ring):
    """W10."""
    bench, far, near = ring
    chunk = bench.chunk(0)
    sender, *others = nearest_first(far + near, chunk)
    sender.ask(chunk)
    while requests := asked(far + near, Kind.REQUEST):
        for puppet, request in requests:
            others.remove(puppet)
            assert distance(puppet.overlay, chunk.address) < distance(bench.overlay, chunk.address)
            puppet.say(Kind.DELIVERY, wire.Delivery(Err="failure to get chunk"), request.stream)
    assert len(others) < 4
    assert sender.one(Kind.DELIVERY).message.Err == "failure to get chunk"


def test_forwarding_records_are_bounded_and_end_with_their_timeout(ring, monkeypatch):
    """W5."""
    bench, _, near = ring
    monkeypatch.setattr(router, "MAX_JOBS", 2)
    streams = [near[0].ask(bench.chunk(0)) for _ in range(3)]
    refused = near[0].one(Kind.DELIVERY)
    assert (refused.stream, refused.message.Err) == (streams[2], router.BUSY)
    assert bench.counter("swarm_requests_refused") == 1
    bench.run_for(20_000)
    assert bench.status()["retrieving"] == 2
    bench.run_for(15_000)
    assert [each.message.Err for each in near[0].hear(Kind.DELIVERY)] == ["timeout"] * 2
    assert bench.status()["retrieving"] == 0


def test_a_cancel_travels_on_once_nobody_waits_and_gets_no_reply(ring):
    """W7."""
    bench, far, near = ring
    chunk = bench.chunk(0)
    streams = [each.ask(chunk) for each in near[:2]]
    ((server, request),) = asked(far, Kind.REQUEST)
    near[0].say(Kind.REQUEST, None, streams[0])
    assert server.hear(Kind.REQUEST) == []
    near[1].say(Kind.REQUEST, None, streams[1])
    assert server.one(Kind.REQUEST) == (Kind.REQUEST, request.stream, None)
    assert bench.status()["retrieving"] == 0
    assert [each.hear(Kind.DELIVERY) for each in near] == [[], [], []]


def test_a_cancelled_command_resets_its_stream_and_a_crossing_reply_is_free(ring):
    """W7, W14."""
    bench, far, _ = ring
    chunk = bench.chunk(0)
    command = bench.get(chunk)
    ((server, request),) = asked(far, Kind.REQUEST)
    assert bench.outcome(bench.start("chunk.cancel", request=command)) == {"cancelled": True}
    assert bench.outcome(command)["code"] == "cancelled"
    assert server.one(Kind.REQUEST).message is None
    deliver(server, request, chunk)
    assert (bench.alice.standings, bench.dead()) == ({}, [])


def test_every_kind_of_failure_moves_on_to_the_next_peer(ring):
    """W8, W20, W21."""
    bench, far, near = ring
    chunk = bench.chunk(0)
    command, tried = bench.get(chunk), []
    forged = wire.Delivery(Data=make_chunk(b"forged"))
    for fail in (
        lambda puppet, stream: puppet.say(Kind.DELIVERY, wire.Delivery(Err="no"), stream),
        lambda puppet, stream: puppet.say(Kind.DELIVERY, None, stream),
        lambda puppet, stream: puppet.hang_up(),
        lambda puppet, stream: puppet.say(Kind.DELIVERY, forged, stream),
        lambda puppet, stream: bench.run_for(33_000),
        lambda puppet, stream: puppet.say(Kind.DELIVERY, wire.Delivery(Data=chunk.data), stream),
    ):
        assert bench.outcome(command) is None
        ((puppet, request),) = asked(far + near, Kind.REQUEST)
        tried.append(puppet)
        fail(puppet, request.stream)
    assert bench.got(command) == chunk.data
    assert (set(tried[:3]), set(tried[3:])) == (set(far), set(near))
    assert bench.counter("swarm_retrieval_attempts_failed") == 5
    assert bench.blocks() == [(tried[3].address, "invalid_chunk")]


def test_a_slow_peer_gets_a_rival_but_only_a_few():
    """W9."""
    bench = Bench()
    far, near = bench.surround()
    chunk = bench.chunk(0)
    command = bench.get(chunk)
    requests = asked(far + near, Kind.REQUEST)
    assert len(requests) == 1
    bench.run_for(28_000)
    requests += asked(far + near, Kind.REQUEST)
    assert len(requests) == router.MAX_PARALLEL
    deliver(*requests[-1], chunk)
    assert bench.got(command) == chunk.data
    assert [each.one(Kind.REQUEST).message for each, _ in requests[:-1]] == [None] * 3


@pytest.mark.parametrize(
    ("reply", "code", "message"),
    [
        (wire.Delivery(Err="no"), "peers_exhausted", "failure to get chunk"),
        (NOT_FOUND, "not_found", "chunk not found"),
        (None, "timeout", "timeout"),
    ],
    ids=["exhausted", "not found", "timeout"],
)
def test_the_three_errors_are_told_apart(ring, reply, code, message):
    """W22."""
    bench, far, near = ring
    command = bench.get(bench.chunk(0))
    while reply and (requests := asked(far + near, Kind.REQUEST)):
        for puppet, request in requests:
            puppet.say(Kind.DELIVERY, reply, request.stream)
    assert bench.run_until(lambda: bench.outcome(command))
    assert bench.outcome(command)["chunks"][0]["error"] == {"code": code, "message": message}


def test_one_denial_does_not_make_a_chunk_missing(ring):
    bench, far, _ = ring
    chunk = bench.chunk(0)
    command = bench.get(chunk)
    ((liar, request),) = asked(far, Kind.REQUEST)
    liar.say(Kind.DELIVERY, NOT_FOUND, request.stream)
    deliver(*asked(far, Kind.REQUEST)[0], chunk)
    assert bench.got(command) == chunk.data


def test_a_repeated_request_for_nothing_is_throttled_and_then_blocked():
    """W19."""
    bench = Bench()
    pest, chunk = bench.puppet("pest"), bench.chunk(0)
    for _ in range(6):
        pest.ask(chunk)
    errors = [each.message.Err for each in pest.hear(Kind.DELIVERY)]
    assert (errors, bench.blocks()) == (["chunk not found"] * 3 + ["rate limited"] * 3, [])
    pest.ask(chunk)
    assert bench.blocks() == [(pest.address, "repeated_request")] and not pest.linked


@pytest.mark.parametrize("cure", ["a minute", "the chunk"])
def test_a_throttled_request_is_forgiven(cure):
    """W19."""
    bench = Bench()
    pest, chunk = bench.puppet("pest"), bench.chunk(0)
    for _ in range(4):
        pest.ask(chunk)
    assert pest.hear(Kind.DELIVERY)[-1].message.Err == "rate limited"
    if cure == "a minute":
        bench.run_for(61_000)
    else:
        pest.push(chunk)
    pest.ask(chunk)
    assert pest.one(Kind.DELIVERY).message.Err == ("chunk not found" if cure == "a minute" else "")


def test_a_user_who_polls_for_a_chunk_gets_no_node_blocked_and_gets_it_once_it_is_there():
    world = World(bin_size=3)
    swarm = world.swarm
    swarm.grow(20)
    chunks = swarm.make_chunks(1, 64)
    addresses = checks.addresses(chunks)
    *_, writer, reader = world.by_distance(addresses[0])
    for _ in range(25):
        assert swarm.get_all([(reader, addresses)]) == [["chunk not found"]]
    swarm.put_all([(writer, chunks)])
    world.run_for(61_000)
    assert swarm.get_all([(reader, addresses)]) == [chunks]
    assert world.blocks() == []
