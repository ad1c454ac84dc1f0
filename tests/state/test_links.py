from collections import Counter

import msgspec
import pytest

from peerloom.schemas import topics
from peerloom.schemas.envelope import unseal
from peerloom.simulation.network import Faults
from peerloom.state.link import stream as link
from support.chat import chat_network, pair, streams

SCRIPT = [f"frame {number}" for number in range(12)]


def phases(network, peer):
    return [each.phase for each in network.summary(f"peer/{peer}").links]


def record_traffic(network):
    seen = []
    network.tap = lambda output, value: seen.append((output.topic, output.key, value))
    return seen


@pytest.mark.parametrize("seed", range(25))
def test_every_stream_is_in_order_and_the_last_is_whole_under_faults(seed):
    network = pair(chat_network(seed, Faults(0.3, 0.3, 0.3, 0.05), SCRIPT))
    assert network.settle()
    for peer in ("alice", "bob"):
        received = streams(network, peer)
        assert all(stream == SCRIPT[: len(stream)] for stream in received)
        assert received[-1] == SCRIPT


def test_a_link_with_nothing_outstanding_is_silent_and_stores_no_packet():
    network = pair(chat_network(script=SCRIPT))
    assert network.settle(limit_ms=5_000)
    stored = network.sites["sim"].backends["peer/alice"].data
    assert not [key for key in stored if key.startswith(b"link/")]
    assert network.counter("link_probes") == 0


def test_a_packet_for_two_links_is_stored_once_and_kept_until_both_have_it():
    network = chat_network(script=SCRIPT)
    for name in ("alice", "bob", "carol"):
        network.call("peer.create", peer=name)
    network.tap = lambda output, value: output.key == "alice@sim" or b"frame" not in value
    for name in ("bob", "carol"):
        network.submit("connect", peer="alice", to=name)
    network.run_for(1500)
    stored = network.sites["sim"].backends["peer/alice"].data
    waiting = [each.unacknowledged for each in network.summary("peer/alice").links]
    assert waiting == [sum(key.startswith(b"link/out") for key in stored)] * 2 != [0, 0]

    network.tap, network.isolated = None, {"carol@sim"}
    assert network.run_until(lambda: streams(network, "bob") == [SCRIPT])
    network.run_for(1000)
    network.heal()
    assert network.settle() and streams(network, "carol") == [SCRIPT]
    assert not [key for key in stored if key.startswith(b"link/")]


def test_both_ends_connecting_at_once_share_one_stream():
    network = chat_network(script=SCRIPT)
    for name, other in (("alice", "bob"), ("bob", "alice")):
        network.submit("peer.create", peer=name)
        network.submit("connect", peer=name, to=other)
    assert network.settle()
    assert streams(network, "alice") == streams(network, "bob") == [SCRIPT]


def test_an_acknowledgement_in_the_batch_in_which_its_timer_expires_cancels_the_retry():
    network = pair(chat_network(script=["only"]))
    network.run_batch()
    network.run_batch()
    withheld = []
    network.tap = lambda output, value: withheld.append(value) or False
    network.run_batch()
    (acknowledgement,) = withheld
    network.tap = None
    network.now = network.summary("peer/alice").wake
    network.inject(topics.NOTE, "peer/alice", acknowledgement)
    network.run_batch()
    assert network.counter("link_probes") == 0
    assert network.idle


def test_silence_is_probed_with_backoff_and_then_a_new_epoch_opens():
    network = pair(chat_network(script=SCRIPT))
    network.run_batch()
    network.isolated.add("alice@sim")
    network.run_for(600_000)
    assert phases(network, "bob") == ["opening"]
    assert network.counter("link_probes") < 40
    assert network.events("link_unreachable")
    network.heal()
    assert network.settle()
    assert streams(network, "alice")[-1] == SCRIPT


def test_no_more_than_a_window_is_in_flight():
    frames = ["x" * 400_000] * 40
    network = chat_network(script=frames)
    in_flight = []
    key = network.keys.local_link_key
    network.tap = lambda output, value: in_flight.extend(map(len, unseal(value, key).frames))
    pair(network).run_batch()
    assert link.WINDOW_BYTES <= sum(in_flight) < link.WINDOW_BYTES + 500_000
    assert network.settle()
    assert [len(stream) for stream in streams(network, "alice")] == [40]


def test_a_large_flight_has_time_to_cross_before_it_is_probed():
    def probes_after(frames, milliseconds):
        network = pair(chat_network(script=frames))
        network.run_batch()
        network.isolated.add("alice@sim")
        network.run_for(milliseconds)
        return network.counter("link_probes")

    first = next(ms for ms in range(1000, 20_000, 250) if probes_after(["x"], ms))
    large = ["x" * 400_000] * 40
    assert probes_after(large, first) == 0 < probes_after(large, first + 3000)


def test_a_lost_window_is_sent_again_in_parts(monkeypatch):
    monkeypatch.setattr(link, "RESEND_BYTES", 1_000_000)
    frames, seen, repeats = [f"{number:<400000}" for number in range(15)], set(), Counter()
    network = chat_network(script=frames)

    def lose_each_once(_, value):
        envelope = unseal(value, network.keys.local_link_key)
        if envelope.frames and envelope.receiver == "alice@sim":
            repeats[network.now] += (is_repeat := envelope.sequence in seen)
            seen.add(envelope.sequence)
            return is_repeat

    network.tap = lose_each_once
    assert pair(network).settle()
    assert [list(map(int, each)) for each in streams(network, "alice")] == [list(range(15))]
    assert max(repeats.values()) == 3


def test_replayed_records_neither_repeat_frames_nor_revive_a_closed_link():
    network = chat_network(script=SCRIPT)
    seen = record_traffic(network)
    pair(network).settle()
    network.call("disconnect", peer="bob", to="alice")
    assert network.settle()
    for topic, address, value in list(seen):
        network.inject(topic, f"peer/{address.partition('@')[0]}", value)
    assert network.settle()
    assert phases(network, "alice") == phases(network, "bob") == []
    assert network.summary("peer/alice").neighbours == []
    assert streams(network, "alice") == streams(network, "bob") == [SCRIPT]


@pytest.mark.parametrize("seed", range(25))
def test_connecting_again_right_after_a_disconnect_holds(seed):
    network = pair(chat_network(seed, Faults(0.2, 0.3, 0.5), SCRIPT))
    network.run_for(network.random.randrange(3000))
    network.call("disconnect", peer="alice", to="bob")
    network.call("connect", peer="alice", to="bob")
    assert network.settle()
    assert phases(network, "alice") == phases(network, "bob") == ["up"]
    assert network.summary("peer/bob").neighbours == ["alice@sim"]


def test_a_peer_that_does_not_exist_refuses_the_link_and_stores_nothing():
    network = chat_network()
    network.call("peer.create", peer="alice")
    # `connect` would be refused, so the link comes from a neighbour that a recovery restores.
    summary = network.summary("peer/alice")
    summary.neighbours.append("nobody@sim")
    network.sites["sim"].directory["peer/alice"] = msgspec.json.encode(summary)
    network.lose_state("peer/alice")
    assert network.settle()
    assert network.events("link_closed")[0]["details"] == {"remote": "nobody@sim"}
    assert network.summary("peer/alice").neighbours == []
    assert network.sites["sim"].backends["peer/nobody"].data == {}


def test_epochs_never_repeat_after_state_is_lost_and_the_clock_steps_back():
    network = chat_network(script=SCRIPT)
    seen = record_traffic(network)
    pair(network).settle()
    before = {unseal(value, network.keys.local_link_key).epoch for *_, value in seen}
    seen.clear()
    network.lose_state("peer/alice", "peer/bob")
    network.run_batch()
    network.now -= 3_600_000
    assert network.settle(limit_ms=7_200_000)
    assert min(unseal(value, network.keys.local_link_key).epoch for *_, value in seen) > max(before)
    assert streams(network, "bob") == [SCRIPT]


def test_a_refused_frame_is_rolled_back_and_restarts_only_its_link():
    network = pair(chat_network(script=["refuse"]))
    network.run_for(2_000)
    assert {letter["reason"] for letter in network.records(topics.DEAD)} == {"bad_frame"}
    assert b"chat/refuse" not in network.sites["sim"].backends["peer/alice"].data
    assert phases(network, "alice") == ["opening"]


def test_sites_talk_only_once_each_trusts_the_other():
    network = chat_network(script=SCRIPT, sites=("north", "south"))
    keys = {name: site.host.keys.site_key for name, site in network.sites.items()}
    network.call("peer.create", peer="alice")
    network.call("peer.create", peer="bob", at="south")
    network.call("site.add", site="south", site_key=keys["south"])
    network.call("connect", peer="alice", to="bob@south")
    network.run_for(60_000)
    assert {each["reason"] for each in network.records(topics.DEAD, at="south")} == {"unknown_site"}
    network.call("site.add", at="south", site="north", site_key=keys["north"])
    assert network.settle()
    assert streams(network, "bob", at="south") == [SCRIPT]
