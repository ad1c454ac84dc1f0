"""Keys that share one key of Spark's behave as if each were alone."""

import json
import random
from collections import defaultdict
from unittest.mock import Mock

import pytest

from peerloom.deploy.scaffold import init_site
from peerloom.schemas import topics
from peerloom.schemas.config.secret import read_keys
from peerloom.schemas.errors import PeerloomError
from peerloom.schemas.records import Input
from peerloom.state.host import backlog
from peerloom.state.host.host import Batch, Outcome
from peerloom.state.store import MemoryBackend, StoreFailure
from peerloom.streaming import rows, spool
from peerloom.streaming.keyed_state import KEYS_READ_AHEAD
from peerloom.streaming.partition import PartitionProcessor
from peerloom.streaming.processor import PeerProcessor
from peerloom.streaming.sharing import shared_keys
from support.state_server import TIMERS_PER_FETCH, StateServer

NAMES = [f"p{number}" for number in range(25)]


@pytest.fixture
def peers(tmp_path):
    config = init_site(tmp_path / "peerloom.toml", text='site = "s"\n')
    site_key = read_keys("s", config.secret_file).site_key
    return PeerProcessor("s", str(config.secret_file), site_key, None, rows.RowMaker("s", {}))


@pytest.fixture
def server():
    return StateServer()


@pytest.fixture
def task(peers, server):
    def run(batch, records, **options):
        return server.run(PartitionProcessor(peers, shared_keys(1)), batch, records, **options)

    return run


def commands(*listed, names=NAMES):
    each = [(name, command | {"peer": name}) for name in names for command in listed]
    return [
        (f"peer/{name}", Input(topics.COMMANDS, 0, offset, 1000, json.dumps(command).encode()))
        for offset, (name, command) in enumerate(each)
    ]


CREATE = commands({"op": "peer.create"})


@pytest.mark.parametrize("memory", [spool.MEMORY_BYTES, 500], ids=["in memory", "on disk"])
def test_sharing_changes_no_output_state_or_timer(peers, server, task, monkeypatch, memory):
    monkeypatch.setattr(spool, "MEMORY_BYTES", memory)
    alone, wakes, chance = defaultdict(MemoryBackend), {}, random.Random(0)
    script = [
        CREATE,
        commands({"op": "send", "text": "one", "id": "a"}, {"op": "send", "text": "two"}),
        commands({"op": "connect", "to": "p0"}, names=NAMES[1:]),
        commands({"op": "peer.remove"}, names=NAMES[1:3]),
    ]
    traffic, fired = [], 0
    for number in range(14):
        batch = Batch(number, 1000 + 4000 * number)
        records = traffic + (script[number] if number < len(script) else [])
        chance.shuffle(records)
        stepping = sorted({key for key, _ in records})
        due = sorted((at, key) for key, at in wakes.items() if at and at <= batch.now)
        due = [key for _, key in due if key not in stepping]
        outputs, fired = [], max(fired, len(due))
        for key in stepping + due:
            own = [record for to, record in records if to == key]
            outcome = peers.host().step(key, alone[key], batch, own)
            outputs += outcome.outputs
            wakes[key] = outcome.wake

        published = [tuple(row) for frame in task(batch, records) for row in frame.to_numpy()]
        assert published == [tuple(peers.rows.make(output)) for output in outputs]
        assert server.stored == {key: backend.data for key, backend in alone.items()}
        assert server.timers == {(at, key) for key, at in wakes.items() if at}
        # Only letters arrive, so the links stay unanswered and their timers fire.
        letters = [(o.key, value) for o in outputs if o.topic == topics.TICK for value in o.values]
        traffic = [
            (key, Input(topics.TICK, 0, offset, batch.now, value))
            for offset, (key, value) in enumerate(letters)
        ]
    assert fired > TIMERS_PER_FETCH
    assert list(server.stored["peer/p1"]) == [b""] and len(server.stored["peer/p3"]) > 1


def test_a_flooded_key_puts_off_only_its_own_commands(task, monkeypatch):
    list(task(Batch(0, 1000), CREATE))
    monkeypatch.setattr(backlog, "ALLOWANCE_BYTES", 5000)
    send = {"op": "send", "text": "hello"}
    flood = commands(*[send] * 100, names=NAMES[:1])
    frames = task(Batch(1, 2000), flood + commands(send, names=NAMES[1:]))
    published = (row for frame in frames for row in frame.to_numpy())
    answered = {row[1].decode(): len(row[4]) for row in published if row[0] == "s.results"}
    assert 0 < answered.pop("peer/p0") < len(flood)
    assert answered == {f"peer/{name}": 1 for name in NAMES[1:]}


def test_many_quiet_keys_make_one_frame(task):
    assert len(list(task(Batch(0, 1000), CREATE))) == 1


def test_a_keys_output_leaves_before_the_later_keys_step(peers, task, monkeypatch):
    monkeypatch.setattr(rows, "FRAME_BYTES", 1)
    step = Mock(wraps=peers.host().step_in_order)
    monkeypatch.setattr(peers.host(), "step_in_order", step)
    stepped = [step.call_count for _ in task(Batch(0, 1000), CREATE)]
    assert set(stepped) == set(range(1, len(NAMES) + 1))


def test_hot_values_that_are_read_ahead_each_reach_their_own_key(task, peers, monkeypatch):
    keys, found = [f"peer/{number:03}" for number in range(2 * KEYS_READ_AHEAD + 3)], {}

    def step(key, backend, batch, *_):
        before = backend.get(b"")
        backend.put(b"", f"{key} {batch.number}".encode())
        found[key] = before, backend.get(b"")
        return Outcome([], None, None)

    monkeypatch.setattr(peers.host(), "step_in_order", step)
    tick = Input(topics.TICK, 0, 0, 1000, b"")
    list(task(Batch(0, 1000), [(key, tick) for key in keys[::2]]))
    list(task(Batch(1, 2000), [(key, tick) for key in keys]))
    assert found == {
        key: (f"{key} 0".encode() if key in keys[::2] else None, f"{key} 1".encode())
        for key in keys
    }


def test_a_write_that_fails_after_its_step_has_ended_fails_the_task(server, task):
    server.refuses_writes = True
    with pytest.raises(StoreFailure, match="the disk is full"):
        list(task(Batch(0, 1000), CREATE[:1]))


def test_no_key_steps_if_spark_has_another_number_of_partitions(server, task):
    with pytest.raises(PeerloomError, match="routes to 1 state partitions"):
        list(task(Batch(0, 1000), CREATE, partitions=2))
    assert not server.stored


def test_reads_that_go_together_each_get_their_own_answer(task, peers, monkeypatch):
    wanted = {b"%d" % number: bytes([number]) * 9_000 for number in range(0, 200, 2)}
    keys, found = [b"%d" % number for number in range(200)], []

    def step(key, backend, *_):
        for name, value in wanted.items():
            backend.put(name, value)
        found.extend(backend.get_many(keys))
        return Outcome([], None, None)

    monkeypatch.setattr(peers.host(), "step_in_order", step)
    list(task(Batch(0, 1000), commands({"op": "inspect"}, names=["alice"])))
    assert found == [wanted.get(key) for key in keys]
