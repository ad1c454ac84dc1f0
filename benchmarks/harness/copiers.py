"""Two brokers, and the two ways to copy a topic between them: Peerloom and MirrorMaker 2."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from peerloom.connectors.client import Client
from peerloom.deploy.jvm.jars import Jar, cache_folder, fetch, pinned
from peerloom.deploy.jvm.java import find_java
from peerloom.deploy.local.ports import free_port
from peerloom.deploy.local.processes import Child
from peerloom.deploy.local.stack import Stack
from peerloom.deploy.scaffold import init_site

from .orders import PARTITIONS
from .site import PATIENCE_SECONDS
from .wan import TolledBroker

ORIGIN = "origin"
_MIRROR_MAKER_JARS = Path(__file__).with_name("mirror-maker.json")
_ITS_TOPICS = ("checkpoints.topic", "heartbeats.topic", "offset-syncs.topic")
_ITS_STORES = ("offset.storage", "status.storage", "config.storage")


class Brokers(NamedTuple):
    near: TolledBroker
    far: TolledBroker

    @property
    def crossed_bytes(self) -> int:
        return sum(each.toll.bytes for each in self)


@contextmanager
def two_brokers(folder: Path) -> Iterator[Brokers]:
    jars = fetch(pinned("broker"), cache_folder().absolute())
    brokers = Brokers(*(TolledBroker(folder / name, jars) for name in ("near", "far")))
    with ExitStack() as cleanup:
        for broker in brokers:
            cleanup.callback(broker.toll.shutdown)
            cleanup.callback(broker.stop, gently=False)
        with ThreadPoolExecutor() as threads:
            list(threads.map(TolledBroker.start, brokers))
        for broker in brokers:
            broker.wait_until_listening()
        yield brokers


@contextmanager
def mirror_maker(folder: Path, brokers: Brokers, topic: str, codec: str) -> Iterator[list[int]]:
    """It runs beside the source, so that what crosses is what its producer sends."""
    pins = msgspec.json.decode(_MIRROR_MAKER_JARS.read_bytes(), type=list[Jar])
    jars = fetch(pins, cache_folder().absolute())
    # Its state in Kafka goes by these names, so no run sees that of another.
    near, far = f"near-{codec}", f"far-{codec}"
    settings = {
        "clusters": f"{near},{far}",
        f"{near}.bootstrap.servers": brokers.near.bootstrap,
        f"{far}.bootstrap.servers": brokers.far.toll.address,
        f"{near}->{far}.enabled": "true",
        f"{near}->{far}.topics": topic,
        "replication.policy.class": "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
        "replication.factor": 1,
        **{f"{name}.replication.factor": 1 for name in (*_ITS_TOPICS, *_ITS_STORES)},
        f"{far}.offset.storage.partitions": 1,
        f"{far}.status.storage.partitions": 1,
        "emit.heartbeats.enabled": "false",
        "sync.topic.acls.enabled": "false",
        "tasks.max": min(os.cpu_count() or 1, PARTITIONS),
        f"{near}.consumer.isolation.level": "read_committed",
        f"{near}.consumer.max.poll.records": 5000,
        f"{near}.consumer.receive.buffer.bytes": -1,
        f"{far}.producer.batch.size": 512 * 1024,
        f"{far}.producer.linger.ms": 20,
        f"{far}.producer.send.buffer.bytes": -1,
        f"{far}.producer.compression.type": codec,
    }
    path = folder / f"mirror-maker-{codec}.properties"
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    # In half this heap, collecting garbage can take a quarter of its time.
    java = [
        find_java(),
        "-Xms2g",
        "-Xmx2g",
        "-Xmn1500m",
        "-XX:+UseParallelGC",
        "-Dlog4j2.level=WARN",
    ]
    java += ["-cp", os.pathsep.join(map(str, jars))]
    main = "org.apache.kafka.connect.mirror.MirrorMaker"
    child = Child([*java, main, str(path), "--clusters", far], path.with_suffix(".log"))
    try:
        yield [child.process.pid]
    finally:
        child.stop(0)


class Sites:
    """The origin on the near broker, and subscribers on the far one. All settings are defaults."""

    def __init__(self, stacks: dict[str, Stack], clients: dict[str, Client]) -> None:
        self.stacks, self.clients = stacks, clients

    @property
    def pids(self) -> list[int]:
        children = (each for s in self.stacks.values() for each in (s.driver, s.relays.child))
        return [child.process.pid for child in children if child]


@contextmanager
def mirroring_sites(
    folder: Path, brokers: Brokers, topic: str, copies: dict[str, str]
) -> Iterator[Sites]:
    """`copies` names each subscriber and the topic that it writes."""
    stacks = {ORIGIN: _stack(folder, ORIGIN, brokers.near, list(copies), brokers.far)}
    stacks |= {name: _stack(folder, name, brokers.far, [ORIGIN], brokers.near) for name in copies}
    with ExitStack() as cleanup:
        for stack in stacks.values():
            cleanup.callback(stack.stop, gently=False)
        with ThreadPoolExecutor() as threads:
            list(threads.map(Stack.start, stacks.values()))
        clients = {
            name: cleanup.enter_context(Client(stack.config, timeout=PATIENCE_SECONDS))
            for name, stack in stacks.items()
        }
        for name in copies:
            clients[ORIGIN].site_add(name, clients[name].site_id()["site_key"])
            clients[name].site_add(ORIGIN, clients[ORIGIN].site_id()["site_key"])
        clients[ORIGIN].mirror_publish(topic)
        for name, into in copies.items():
            clients[name].mirror_subscribe(f"{ORIGIN}/{topic}", into=into)
        yield Sites(stacks, clients)


def _stack(
    folder: Path, name: str, own: TolledBroker, others: Sequence[str], theirs: TolledBroker
) -> Stack:
    text = f'site = "{name}"\nkafka.bootstrap = "{own.bootstrap}"\nhttp.port = {free_port()}\n'
    text += "".join(f'relay.{each}.bootstrap = "{theirs.toll.address}"\n' for each in others)
    return Stack(init_site(folder / name / "peerloom.toml", text=text))
