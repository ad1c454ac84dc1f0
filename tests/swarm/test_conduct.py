"""Accounting, ratings and sanctions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from peerloom.schemas import topics
from peerloom.schemas.swarm import wire
from peerloom.schemas.swarm.chunks import make_chunk
from peerloom.schemas.swarm.overlay import price
from peerloom.schemas.swarm.wire import Kind
from peerloom.simulation.swarm import checks
from peerloom.state.swarm import router
from peerloom.state.swarm.saved import BEE_THRESHOLD
from support.swarm import NEVER_MS, Bench, World, asked, deliver

DAY_MS = 24 * 3_600_000


@pytest.fixture
def ring():
    bench = Bench(hedge_ms=NEVER_MS, payment_threshold=BEE_THRESHOLD)
    return bench, *bench.surround()


def penalty(bench, puppet):
    standing = bench.alice.standings.get(puppet.address)
    return (standing.penalty, standing.strikes) if standing else (0, 0)


def timed_out(bench, far):
    """A chunk, with the peer and the request that let a `get` of it time out."""
    chunk = bench.chunk(0)
    command = bench.get(chunk)
    ((slow, request),) = asked(far, Kind.REQUEST)
    bench.run_for(33_000)
    deliver(*asked(far, Kind.REQUEST)[0], chunk)
    assert bench.got(command) == chunk.data
    return chunk, slow, request


def test_a_price_is_reserved_on_sending_and_booked_only_on_success(ring):
    """W12."""
    bench, far, _ = ring
    chunk = bench.chunk(0)
    bench.get(chunk)
    ((failing, request),) = asked(far, Kind.REQUEST)
    assert bench.row(failing)["reserved"] == price(failing.overlay, chunk.address)
    failing.say(Kind.DELIVERY, wire.Delivery(Err="no"), request.stream)
    ((serving, request),) = asked(far, Kind.REQUEST)
    deliver(serving, request, chunk)
    books = [(bench.row(each)["reserved"], bench.row(each)["debt"]) for each in (failing, serving)]
    assert books == [(0, 0), (0, price(serving.overlay, chunk.address))]


def test_time_settles_a_debt_but_no_faster_than_the_refresh_rate(ring):
    """W12."""
    bench, far, _ = ring
    debtor, chunk = far[0], bench.chunk(1)
    debtor.push(chunk)
    for _ in range(40):
        debtor.queue(Kind.REQUEST, wire.Request(Addr=chunk.address))
    owed = 41 * price(bench.overlay, chunk.address)
    debtor.queue(Kind.PAYMENT, wire.Payment(Amount=wire.pack_amount(5)))
    for _ in range(2):
        debtor.say(Kind.PAYMENT, wire.Payment(Amount=wire.pack_amount(10**12)))
    forgiven = [wire.unpack_amount(each.message.Amount) for each in debtor.hear(Kind.PAYMENT_ACK)]
    assert forgiven == [5, 0, 4_500_000]
    assert bench.row(debtor)["credit"] == owed - 4_500_005


def test_a_freeloader_is_cut_off_for_a_while(ring):
    """W12."""
    bench, far, _ = ring
    freeloader, chunk = far[0], bench.chunk(1)
    far[1].push(chunk)
    for _ in range(100):
        freeloader.queue(Kind.REQUEST, wire.Request(Addr=chunk.address))
    bench.run_for(1_000)
    assert bench.blocks() == [(freeloader.address, "overdrawn")]
    assert bench.counter("swarm_retrievals_served") == 69
    bench.run_for(8_000)
    assert bench.status()["blocked"] == []


def test_an_honest_transfer_far_past_bees_threshold_is_slowed_and_never_fails():
    """W12."""
    world = World(bin_size=3, payment_threshold=BEE_THRESHOLD)
    swarm = world.swarm
    swarm.grow(4)
    chunks = swarm.make_chunks(640, 8)
    groups = [chunks[start : start + 128] for start in range(0, len(chunks), 128)]
    assert [each["pushed"] for each in swarm.put_all(("node1", each) for each in groups)] == [
        True
    ] * 5
    assert world.settle()
    assert world.counter("swarm_settlements") > 10
    assert checks.lacking(swarm, chunks) == {} and world.blocks() == []
    assert world.counter("swarm_pushes_failed") == 0


@pytest.mark.parametrize("batch_ms", [5_000, 40_000])
def test_slow_batches_stretch_every_wait_so_that_nobody_is_blamed(batch_ms):
    world = World(bin_size=3, cache_chunks=0)
    swarm = world.swarm
    swarm.grow(14)
    world.batch_ms = batch_ms
    chunks = swarm.make_chunks(16, 8)
    assert swarm.put_all([("node1", chunks)])[0]["pushed"]
    assert swarm.get_all([("node9", checks.addresses(chunks))]) == [chunks]
    assert world.settle()
    assert [name for name in swarm.names if swarm.state(name).standings] == []


def test_a_late_reply_costs_rating_and_in_time_counts_as_unsolicited(ring):
    """W6, W13."""
    bench, far, _ = ring
    chunk, slow, request = timed_out(bench, far)
    assert penalty(bench, slow) == (200, 0)
    deliver(slow, request, chunk)
    assert (penalty(bench, slow), bench.dead()) == ((400, 0), [])

    chunk, slower, request = timed_out(bench, far)
    bench.run_for(130_000)
    deliver(slower, request, chunk)
    assert (penalty(bench, slower)[1], bench.dead()) == (1, ["unsolicited"])


def requested(bench, puppet):
    """A chunk, the request for it that `puppet` was sent, and a way to cancel that."""
    chunk = bench.chunk(0)
    command = bench.get(chunk)
    request = puppet.one(Kind.REQUEST)
    return chunk, request, lambda: bench.start("chunk.cancel", request=command)


def test_the_time_for_a_late_reply_starts_when_our_reset_arrives():
    """W6, W14."""
    bench = Bench(hedge_ms=NEVER_MS)
    server = bench.puppet("server")
    chunk, request, cancel = requested(bench, server)
    bench.isolated = {server.address}
    cancel()
    bench.run_for(50_000)
    assert server.hear(Kind.REQUEST) == []
    bench.isolated = set()
    bench.run_for(110_000)
    deliver(server, request, chunk)
    assert bench.row(server)["debt"] == price(server.overlay, chunk.address)
    assert (bench.alice.standings, bench.dead()) == ({}, [])


def test_a_lost_reply_is_no_offence_when_the_last_probe_brings_it():
    """W6, W14."""
    bench = Bench(hedge_ms=NEVER_MS)
    server = bench.puppet("server")
    chunk, request, cancel = requested(bench, server)
    # Acknowledgements travel on another topic, and still pass.
    bench.tap = lambda output, _: (output.key, output.topic) != ("alice@sim", topics.SWARM)
    deliver(server, request, chunk)
    cancel()
    assert server.one(Kind.REQUEST).message is None
    bench.run_for(50_000)
    bench.tap = None
    bench.run_for(30_000)
    assert bench.row(server)["debt"] == price(server.overlay, chunk.address)
    assert (bench.alice.standings, bench.dead()) == ({}, [])


def test_a_peer_that_is_cut_off_is_asked_no_more_than_tombstones_can_record(monkeypatch):
    """W5, W6."""
    monkeypatch.setattr(router, "MAX_UNFINISHED", 2)
    monkeypatch.setattr(router, "MAX_TOMBSTONES", 4)
    bench = Bench(hedge_ms=NEVER_MS)
    server, chunk = bench.puppet("server"), bench.chunk(0)
    bench.isolated = {server.address}
    for _ in range(7):
        bench.start("chunk.cancel", request=bench.get(chunk))
    waiting = bench.get(chunk)
    bench.isolated = set()
    bench.run_for(25_000)
    requests = asked([server], Kind.REQUEST)
    for _, request in requests:
        deliver(server, request, chunk)
    assert (len(requests), bench.got(waiting), bench.dead()) == (3, chunk.data, [])


def test_a_light_offender_goes_to_the_back_and_recovers(ring):
    """W14, W15."""
    bench, far, _ = ring
    before = bench.row(far[0])["rating"]
    _, slow, _ = timed_out(bench, far)
    assert bench.row(slow)["rating"] == before - 200
    bench.run_for(61_000)
    assert bench.row(slow)["rating"] == before - 100
    bench.run_for(600_000)
    assert bench.row(slow)["rating"] == before


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Kind.DELIVERY, wire.Delivery(Data=make_chunk(b"gift"))),
        (Kind.RECEIPT, wire.Receipt()),
        (Kind.OFFER, wire.Offer()),
        (Kind.PULLED, wire.Pulled()),
        (Kind.WANT, wire.Want()),
        (Kind.PAYMENT_ACK, wire.PaymentAck()),
    ],
    ids=lambda each: each.name if isinstance(each, Kind) else "",
)
def test_three_unsolicited_replies_earn_a_short_block(kind, message):
    """W13, W14."""
    bench = Bench()
    pest = bench.puppet("pest")
    bench.run_for(2_000)
    pest.say(Kind.ACK, wire.Ack(Cursors=[0] * 32), pest.one(Kind.SYN).stream)
    for _ in range(2):
        pest.say(kind, message, 999)
    assert pest.linked and bench.dead() == ["unsolicited"] * 2
    pest.say(kind, message, 999)
    assert not pest.linked and bench.blocks() == [(pest.address, "unsolicited")]
    bench.run_for(65_000)
    assert pest.linked and bench.status()["blocked"] == []


def test_an_invalid_chunk_blocks_its_sender_at_once_and_for_a_day():
    """W14, W20."""
    bench = Bench()
    forger, chunk = bench.puppet("forger"), bench.chunk(0)
    forger.push(chunk._replace(data=make_chunk(b"forged")))
    assert (bench.dead(), bench.holds(chunk)) == (["invalid_chunk"], False)
    bench.run_for(DAY_MS - 60_000)
    forger.dial()
    assert (bench.status()["peers"], bench.status()["blocked"]) == (0, [forger.address])
    bench.run_for(60_000)
    assert bench.status()["blocked"] == []


def test_speed_and_unused_credit_raise_a_rating():
    """W15."""
    bench = Bench(hedge_ms=NEVER_MS)
    fast, slow, idle = puppets = [bench.puppet(name) for name in ("fast", "slow", "idle")]
    for puppet in puppets:
        puppet.say(Kind.THRESHOLD, wire.Threshold(PaymentThreshold=wire.pack_amount(10**12)))
    for puppet, delay_ms in ((fast, 0), (slow, 9_000)) * 2:
        chunk = bench.chunk(lambda each, puppet=puppet: each[:1] == puppet.overlay[:1])
        bench.get(chunk)
        bench.run_for(delay_ms)
        deliver(puppet, puppet.one(Kind.REQUEST), chunk)
    assert bench.row(fast)["rating"] > bench.row(idle)["rating"] > bench.row(slow)["rating"]
    rich = bench.row(fast)["rating"]
    fast.say(Kind.THRESHOLD, wire.Threshold(PaymentThreshold=wire.pack_amount(BEE_THRESHOLD)))
    assert bench.row(fast)["rating"] < rich


def test_the_better_rated_of_two_equally_near_peers_is_asked_first():
    """W15, W16."""
    bench = Bench(hedge_ms=NEVER_MS)
    chunk = bench.chunk(0)
    top = chunk.address[0]
    # Three bins full, so that a peer which shares one bit with the chunk is outside her radius.
    twins = [bench.puppet(f"twin{n}", lambda each: (each[0] ^ top) >> 6 == 1) for n in range(3)]
    for number in range(6):
        bench.puppet(f"near{number}", 1 + number // 3)
    assert bench.status()["radius"] == 2
    command = bench.get(chunk)
    ((first, _),) = asked(twins, Kind.REQUEST)
    bench.start("chunk.cancel", request=command)
    first.say(Kind.DELIVERY, wire.Delivery(), 999)
    bench.get(chunk)
    ((second, _),) = asked(twins, Kind.REQUEST)
    assert second is not first


@given(st.lists(st.tuples(st.sampled_from(Kind), st.integers(0, 3), st.binary(max_size=40))))
def test_no_frame_breaks_a_node(frames):
    bench = Bench()
    vandal = bench.puppet("vandal")
    vandal.outgoing += [
        bytes([kind, not body, 0, 0, 0, stream]) + body for kind, stream, body in frames
    ]
    vandal.outgoing.append(b"")
    vandal.wake()
    bench.run_for(2_000)
    assert bench.dead() or bench.blocks()
    assert bench.status()["chunks"] == 0
