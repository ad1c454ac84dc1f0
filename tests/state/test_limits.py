"""Input far past a limit is refused at small cost, and one greedy peer holds up no other."""

import json
import resource
import subprocess
import sys

from peerloom.schemas import topics
from peerloom.schemas.envelope import seal, unseal
from peerloom.schemas.limits import INPUT_BYTES, MIB
from peerloom.simulation.network import Network
from peerloom.state import links
from support.paths import ROOT

SCHEMA = "limits_0020" + "ab" * 32
SEND = b'{"op":"send","peer":"alice",'
DEEP = b"[" * 400_000 + b"]" * 400_000
COMMANDS = {
    "record size": SEND + b'"text":"%b"}' % (b"x" * INPUT_BYTES),
    "message size": SEND + b'"text":"%b"}' % (b"x" * 900_000),
    "nesting": SEND + b'"content":{"type":"post","a":%b}}' % DEEP,
    "nesting in a channel": SEND + b'"channel":"room","content":%b}' % DEEP,
    "digits": SEND + b'"content":{"type":"post","a":%b}}' % (b"9" * 900_000),
    "exponent": SEND + b'"schema":"%b","content":{"a":1e999999999}}' % SCHEMA.encode(),
    "messages": SEND + b'"messages":[%b{}]}' % (b"{}," * 300_000),
    "authors": b'{"op":"follow","peer":"alice","authors":[%b"a"]}' % (b'"a",' * 200_000),
}
FRAMES = {
    "nesting in a note": ("ebt", DEEP),
    "nesting in CBOR": ("panda", b"\x81" * 800_000),
    "length in CBOR": ("panda", b"\x9b" + b"\x7f" * 8),
}


def linked_pair():
    network = Network()
    for peer in ("alice", "bob"):
        network.call("peer.create", peer=peer)
        network.call("announce", peer=peer, schemas=[SCHEMA])
    network.call("follow", peer="bob", author="alice")
    network.call("connect", peer="alice", to="bob")
    return network


def refusal_of_command(command):
    network = linked_pair()
    network.call("join", peer="alice", channel="room")
    network.inject(topics.COMMANDS, "channel/room" if b"room" in command else "peer/alice", command)
    network.call("send", peer="alice", text="carries on")
    return [letter["reason"] for letter in network.records(topics.DEAD)]


def refusal_of_frame(protocol, frame):
    network, key = linked_pair(), Network().keys.local_link_key

    def swap(output, value):
        envelope = unseal(value, key)
        if envelope.protocol == protocol and envelope.frames and output.key == "bob@sim":
            network.tap, envelope.frames = None, [frame]
            network.inject(output.topic, "peer/bob", seal(envelope, key))
            return False

    network.tap = swap
    network.call("send", peer="alice", text="carries on")
    assert network.run_until(lambda: network.call("log", peer="bob")["messages"])
    network.run_for(5_000)
    return [letter["reason"] for letter in network.records(topics.DEAD)]


def refusals():
    found = {name: refusal_of_command(command) for name, command in COMMANDS.items()}
    return found | {name: refusal_of_frame(*sent) for name, sent in FRAMES.items()}


def cap_memory_and_time():
    resource.setrlimit(resource.RLIMIT_DATA, (512 * MIB, 512 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def test_input_far_past_a_limit_is_refused_under_a_cap_on_memory_and_time():
    program = f"import json, runpy; print(json.dumps(runpy.run_path({__file__!r})['refusals']()))"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=ROOT / "tests", preexec_fn=cap_memory_and_time
    )
    assert json.loads(printed) == {
        "record size": ["too_large"],
        "message size": ["too_large"],
        "nesting": ["too_deep"],
        "nesting in a channel": ["too_deep"],
        "digits": ["inexact"],
        "exponent": ["bad_content"],
        "messages": ["bad_command"],
        "authors": ["bad_command"],
        "nesting in a note": ["too_deep"],
        "nesting in CBOR": ["bad_message"],
        "length in CBOR": ["bad_message"],
    }


def test_one_link_too_many_is_refused_and_the_others_stay(monkeypatch):
    monkeypatch.setattr(links, "MAX_LINKS", 3)
    network = Network()
    network.call("peer.create", peer="hub")
    answers = [network.submit("connect", peer="hub", to=f"p{n}") for n in range(4)]
    network.run_batch()
    results = network.sites["sim"].results
    assert [results[each]["ok"] for each in answers] == [True, True, True, False]
    assert results[answers[-1]]["error"]["code"] == "too_many_links"
    assert len(network.summary("peer/hub").neighbours) == 3


def test_a_flooding_peer_is_held_to_its_window_while_another_gets_through_at_once():
    network = Network()
    for peer in ("flooder", "quiet", "reader"):
        network.call("peer.create", peer=peer)
    network.call("follow", peer="reader", authors=["flooder", "quiet"])
    for peer in ("flooder", "quiet"):
        network.call("connect", peer=peer, to="reader")
    network.call("send", peer="quiet", text="the first message chooses the supplier")
    assert network.settle()
    for _ in range(30):
        network.submit("send", peer="flooder", messages=[{"text": "x" * 7000}] * 100)
    network.submit("send", peer="quiet", text="let me through")
    network.run_batch()
    assert network.traffic[topics.ENTRY] < 9 * MIB
    network.run_batch()
    heard = [each for each in network.records(topics.DELIVERED) if each["peer"] == "reader"]
    assert any(each["content"]["text"] == "let me through" for each in heard)
    assert len(heard) < 1500
    assert network.settle()
    assert network.summary("peer/reader").protocols["ebt"]["messages"] == 3002
    assert network.counter("link_probes") == network.counter("link_resets") == 0


def test_a_clock_that_steps_back_an_hour_forks_and_loses_nothing():
    network = linked_pair()
    network.call("send", peer="alice", text="before")
    network.run_for(5_000)
    network.now -= 3_600_000
    network.call("disconnect", peer="alice", to="bob")
    network.call("connect", peer="alice", to="bob")
    network.call("send", peer="alice", text="after")
    network.run_for(5_000)
    log = network.call("log", peer="bob")["messages"]
    assert [entry["content"]["text"] for entry in log] == ["before", "after"]
    network.lose_state("peer/alice")
    network.run_for(5_000)
    assert network.call("send", peer="alice", text="again")["messages"][0]["sequence"] == 3
    assert network.events("fork") == []
