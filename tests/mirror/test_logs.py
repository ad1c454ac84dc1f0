"""A mirror's logs between simulated sites."""

import copy

import pytest
from msgspec import structs

from peerloom.schemas import topics
from peerloom.schemas.envelope import read_addresses, seal, unseal
from peerloom.schemas.errors import Refused
from peerloom.schemas.mirror import reports
from peerloom.schemas.mirror.entries import Span, read_entry
from peerloom.schemas.mirror.names import CUTS, carrier_name
from peerloom.schemas.mirror.summary import Stop
from peerloom.schemas.names import site_of
from peerloom.schemas.records import Problem
from peerloom.simulation.network import Network
from peerloom.simulation.scenario import Plan, simulate
from peerloom.state.link import stream
from peerloom.state.mirror import logs
from peerloom.state.mirror.signing import Misfit, fit
from support.mirror_worlds import MINUTE, complete, cut_off, linked, mesh, produce


def refusal(world, op, at, **fields):
    with pytest.raises(Refused) as raised:
        world.call(op, at, **fields)
    return raised.value.code


def stored_bytes(world, site):
    data = world.network.sites[site].backends[world.jobs[site].key].data
    return sum(map(len, data.values()))


def assert_one_history(world):
    for partition in range(len(world.source)):
        entries = {read_entry(e) for jobs in world.jobs.values() for e in jobs.stored(partition)}
        assert len(entries) == len({entry.header.sequence for entry in entries})


@pytest.mark.parametrize("seed", range(4))
def test_copies_are_exact_under_loss_crashes_and_partitions(seed):
    plan = Plan(5, 120, seed, loss=0.1, duplication=0.1, reordering=0.2, crash=0.1, partitions=2)
    report = simulate("mirror", plan)
    assert report.violations == []
    assert report.complete_peers == 5


def test_an_overlapping_cut_is_trimmed_and_one_after_a_hole_is_not_signed():
    last = Span(0, 10, "id")
    assert fit(last, Span(4, 15, "id")) == Span(10, 15, "id")
    assert fit(last, Span(4, 10, "id")) is Misfit.REPEAT
    assert fit(last, Span(11, 15, "id")) is Misfit.MISS
    assert fit(last, Span(10, 15, "remade")) is Misfit.MISS
    remade = Span(0, 0, "remade", era=1, gap="remade")
    assert fit(last, remade) == remade
    assert fit(remade, remade) is Misfit.REPEAT


def test_pieces_of_two_blocks_are_never_mixed():
    first = Span(10, 11, "id", piece=0, pieces=3, block=b"one")
    assert fit(first, structs.replace(first, piece=1)).piece == 1
    assert fit(first, structs.replace(first, piece=2)) is Misfit.MISS
    assert fit(first, structs.replace(first, piece=1, block=b"two")) is Misfit.MISS
    assert fit(first, Span(10, 12, "id")) == Span(10, 12, "id")


def test_a_cut_without_the_sites_seal_is_not_signed():
    world = linked("ab")
    cut = reports.Cut(0, Span(5, 6, "simulated"), b"forged")
    sealed = reports.seal_report(cut, world.network.sites["b"].host.keys, carrier_name("a/orders"))
    tip = world.jobs["a"].summary.logs[0].tip
    world.network.inject(CUTS, world.jobs["a"].key, sealed)
    world.run_for(2000)
    assert [each["reason"] for each in world.network.records(topics.DEAD)] == ["bad_mac"]
    assert world.jobs["a"].summary.logs[0].tip == tip


def test_a_late_subscriber_gets_the_whole_log_from_a_relay_while_the_origin_is_down():
    world = mesh("ab", "bc", "ac")
    world.call("publish", "a")
    world.call("subscribe", "b", relay_only=True)
    produce(world, 300, 3000)
    world.run_for(MINUTE)
    cut_off(world, "a")
    world.call("subscribe", "c")
    complete(world, "c")
    assert world.jobs["b"].copies == {}
    assert world.network.counter("mirror_blocks_recalled", at="b") > 0


def test_a_site_that_the_origin_did_not_name_gets_nothing_until_it_is_named():
    world = linked("ab", "bc", "ac", to=["b"])
    world.call("subscribe", "c")
    world.run_for(5 * MINUTE)
    shown = world.jobs["c"].summary
    assert (shown.source, shown.logs, shown.stops["fetch"].code) == (None, [], "not_offered")
    world.call("publish", "a", to=["b", "c"])
    complete(world, "c")
    assert world.jobs["c"].summary.stops == {}

    world.call("publish", "a", to=["b"])
    before = copy.deepcopy(world.copy_at("c"))
    produce(world, 10)
    complete(world, "b")
    world.run_for(5 * MINUTE)
    assert world.copy_at("c") == before


@pytest.mark.parametrize("is_removed_first", [False, True])
def test_a_named_site_that_was_removed_gets_nothing_through_a_relay(is_removed_first):
    world = linked("ab", "bc", "ac", to=["b"] if is_removed_first else ["b", "c"])
    world.call("subscribe", "c")
    world.run_for(MINUTE)
    assert world.is_complete("c") != is_removed_first
    assert world.network.call("site.remove", site="c")["channels"] == []
    if is_removed_first:
        assert world.call("publish", "a", to=["b", "c"])["to"] == ["b"]
    world.run_for(MINUTE)
    before = copy.deepcopy(world.copy_at("c"))
    produce(world, 10)
    complete(world, "b")
    world.run_for(5 * MINUTE)
    assert world.copy_at("c") == before
    assert list(world.jobs["b"].summary.allowed) == ["b"]
    world.pair("a", "c")
    complete(world, "c")


def test_a_site_added_after_publishing_is_among_every_trusted_site():
    world = linked("ab", "bc")
    world.pair("a", "c")
    world.call("subscribe", "c")
    complete(world, "c")


def test_a_block_that_a_relay_altered_is_refused_and_fetched_from_another_supplier():
    world = linked("ab", "bc", "ac")
    network, altered = world.network, []
    link_key = network.sites["b"].host.keys.shared_key(network.sites["c"].host.keys.site_key)
    direct = False

    def tamper(output, value):
        if output.topic != topics.OUTBOX:
            return True
        route = "".join(map(site_of, read_addresses(value)))
        if route != "bc":
            return direct or route not in ("ac", "ca")
        envelope = unseal(value, link_key)
        blocks = [frame for frame in envelope.frames if frame[0] == 0x93]
        altered.extend(blocks)
        envelope.frames = [
            f[:-1] + bytes([f[-1] ^ 1]) if f in blocks else f for f in envelope.frames
        ]
        network.inject(topics.ENTRY, world.jobs["c"].key, seal(envelope, link_key), at="c")
        return False

    network.tap = tamper
    world.call("subscribe", "c")
    world.run_for(MINUTE)
    assert altered and world.copy_at("c") == [[], []]
    assert {each["reason"] for each in network.records(topics.DEAD, at="c")} == {"bad_block"}
    assert [log.stops["fetch"].code for log in world.jobs["c"].summary.logs] == ["bad_block"] * 2
    direct = True
    complete(world, "c")


def test_a_mirror_pinned_to_another_key_takes_nothing():
    world = linked("ab", "bc", to=["b", "c"])
    world.call("subscribe", "c", site_key=world.network.sites["b"].host.keys.site_key)
    world.run_for(MINUTE)
    assert world.jobs["c"].summary.logs == []
    assert world.network.records(topics.DEAD, at="c")[0]["reason"] == "bad_notice"
    key = world.network.keys.site_key
    assert refusal(world, "subscribe", "c", site_key=key) == "key_changed"
    world.call("remove", "c")
    world.call("subscribe", "c", site_key=key)
    complete(world, "c")


def test_a_stopped_subscriber_neither_grows_the_state_nor_holds_up_another(monkeypatch):
    monkeypatch.setattr(stream, "WINDOW_BYTES", (8 << 20) // stream.width_of("mirror"))
    monkeypatch.setattr(logs, "WINDOW_BYTES", 1 << 20)
    world = linked("ab", "ac")
    world.call("subscribe", "c")
    complete(world, "c")
    world.jobs["a"].piece_bytes = 400_000
    cut_off(world, "c")
    sizes = []
    for _ in range(12):
        produce(world, 40, 50_000)
        complete(world, "b")
        sizes.append(stored_bytes(world, "a"))
    assert max(sizes) < 11 << 20 and sizes[-1] < sizes[5] * 1.1
    world.network.heal()
    complete(world, "c")
    world.run_for(MINUTE)
    assert stored_bytes(world, "a") < 20_000


def test_the_origin_waits_for_its_fastest_link_and_for_none_that_has_fallen_behind(monkeypatch):
    monkeypatch.setattr(stream, "WINDOW_BYTES", (4 << 20) // stream.width_of("mirror"))
    monkeypatch.setattr(logs, "WINDOW_BYTES", 1 << 20)
    monkeypatch.setattr("peerloom.state.mirror.mesh.WAVE_ROOM_BYTES", 3 << 20)
    world = linked("ab", "ac")
    world.call("subscribe", "c")
    complete(world, "c")
    world.jobs["a"].piece_bytes = 400_000

    def wait_after(count):
        produce(world, count, 300_000)
        world.run_for(3000)
        return world.jobs["a"].summary.full_until

    cut_off(world, "c")
    assert wait_after(6) is None
    cut_off(world, "b", "c")
    assert wait_after(6) > world.network.now
    assert wait_after(20) is None


@pytest.mark.parametrize("kept", [3, 0])
def test_blocks_that_no_supplier_has_stop_the_partition_until_they_are_skipped(kept):
    world = linked("ab")
    held = len(world.source[0])
    cut_off(world, "b")
    produce(world, 60)
    world.run_for(5 * MINUTE)
    tip = world.jobs["a"].summary.logs[0].tip.sequence
    world.jobs["a"].expired[0] = tip + 1 - kept
    world.network.heal()
    world.run_for(5 * MINUTE)
    stop = world.jobs["b"].summary.logs[0].stops["fetch"]
    assert (stop.code, stop.first) == ("log_expired", held)
    assert "a/orders (partition 0)" in stop.message and "mirror skip" in stop.message
    assert world.copy_at("b") == [world.source[0][:held], world.source[1]]

    assert refusal(world, "skip", "b", partition=1) == "not_stopped"
    assert world.call("skip", "b")["skipped"][0]["next"] == stop.next
    produce(world, 4)
    world.run_for(MINUTE)
    assert world.copy_at("b")[0] == world.source[0][:held] + world.source[0][stop.next :]
    assert world.jobs["b"].summary.logs[0].stops == {}
    assert [after for _, after in world.jobs["b"].summary.logs[0].jumps] == [tip + 1 - kept]


def test_a_stop_at_the_origin_shows_at_subscribers_and_a_skip_accepts_only_that_gap():
    world = linked("ab")
    world.jobs["a"].report(reports.Halted("read", 1, Stop("expired", "gone", 5, 9)))
    world.run_for(5000)
    assert world.jobs["b"].summary.logs[1].stops["read"].message == "at the origin: gone"
    assert refusal(world, "skip", "b") == "not_stopped"
    world.call("skip", "a")
    assert world.jobs["a"].summary.logs[1].skips["read"].next == 9
    world.jobs["a"].report(reports.Halted("read", 1, Stop("expired", "more is gone", 5, 20)))
    world.run_for(5000)
    assert world.jobs["a"].summary.logs[1].skips == {}
    world.jobs["a"].report(reports.Halted("read", 1, None))
    complete(world, "b")


def test_lag_counts_from_when_the_source_first_had_what_the_copy_lacks():
    world = linked("ab")
    world.call("pause", "b")
    began = world.network.now
    for _ in range(50):
        produce(world, 2)
        world.run_for(2000)
    log = world.jobs["b"].summary.logs[0]
    assert log.log_behind_since is None
    assert began <= log.copy_behind_since <= began + 1000
    world.call("resume", "b")
    complete(world, "b")


def test_a_groups_positions_outlive_the_origin():
    world = linked("ab")
    world.jobs["a"].report(reports.Positions("simulated", {"billing": {0: 3, 1: 4}}))
    world.run_for(5000)
    cut_off(world, "a")
    assert world.call("positions", "b", group="billing")["positions"] == {"0": 3, "1": 4}
    assert refusal(world, "positions", "b", group="other") == "unknown_group"


def test_publishing_is_ok_only_once_kafka_was_checked_and_later_commands_keep_their_turn():
    world = mesh("ab")
    network, jobs = world.network, world.jobs["a"]
    first = network.submit("mirror.publish", mirror=world.mirror)
    second = network.submit("mirror.pause", mirror=world.mirror)
    network.run_for(10_000)
    results = network.sites["a"].results
    assert first not in results and second not in results
    jobs.report(reports.Checked(jobs.summary.check.ticket, Problem("no_topic", "it is missing")))
    network.run_for(1000)
    assert [results[each]["error"]["code"] for each in (first, second)] == [
        "no_topic",
        "unknown_mirror",
    ]
    with pytest.raises(Refused, match="could not be checked"):
        network.call("mirror.publish", mirror=world.mirror)
    assert not jobs.summary.is_active


@pytest.mark.parametrize(
    ("op", "fields", "code"),
    [
        ("publish", {"mirror": "b/orders"}, "bad_command"),
        ("publish", {"mirror": "orders"}, "bad_name"),
        ("publish", {"mirror": "a/two words"}, "bad_name"),
        ("subscribe", {"mirror": "z/orders"}, "unknown_site"),
        ("subscribe", {"mirror": "b/orders", "into": ".."}, "bad_name"),
        ("subscribe", {"mirror": "b/orders", "into": "x", "relay_only": True}, "bad_command"),
        ("subscribe", {"mirror": "b/orders", "site_key": bytes(32)}, "bad_key"),
        ("pause", {}, "unknown_mirror"),
        ("positions", {"group": "g"}, "unknown_mirror"),
    ],
)
def test_wrong_commands_are_refused_by_name(op, fields, code):
    assert refusal(mesh("ab"), op, "a", **fields) == code


def test_a_mirror_that_is_removed_and_published_again_continues_its_logs():
    world = linked("ab")
    world.call("remove", "a")
    produce(world, 10)
    world.run_for(MINUTE)
    assert world.jobs["b"].summary.stops["fetch"].code == "not_offered"
    world.call("publish", "a")
    complete(world, "b")
    assert_one_history(world)


@pytest.mark.parametrize("site", "ab")
@pytest.mark.parametrize("cuts_kept", [True, False])
def test_a_recovery_without_state_forks_no_log(site, cuts_kept):
    world = mesh("ab")
    network, jobs, read = world.network, world.jobs[site], []
    host = network.sites[site].host
    step = host.step

    def watch(key, backend, batch, inputs):
        read.extend(each for each in inputs if key == jobs.key and each.topic == CUTS)
        return step(key, backend, batch, inputs)

    host.step = watch
    world.call("publish", "a")
    world.call("subscribe", "b")
    for _ in range(3):
        produce(world, 30, 1500)
        complete(world, "b")
    host.step = step

    network.lose_state(jobs.key, at=site)
    network.run_batch()
    if cuts_kept:
        network.read_again(jobs.key, read, at=site)
    jobs.restart()
    produce(world, 30, 1500)
    complete(world, "b")
    assert_one_history(world)
    assert network.records(topics.DEAD, at="a") == network.records(topics.DEAD, at="b") == []


def test_patterns_are_kept_by_the_site_and_bad_ones_are_refused():
    network = Network()
    network.call("mirror.publish_pattern", pattern="orders.*", to=["south"])
    with pytest.raises(Refused, match="no regular expression"):
        network.call("mirror.publish_pattern", pattern="orders(")
    network.lose_state("peer/_site")
    network.settle()
    (rule,) = network.summary("peer/_site").protocols["mirror"]["patterns"]
    assert (rule["pattern"], rule["publication"]["to"]) == ("orders.*", ["south"])
    network.call("mirror.remove_pattern", pattern="orders.*")
    assert network.summary("peer/_site").protocols["mirror"]["patterns"] == []
