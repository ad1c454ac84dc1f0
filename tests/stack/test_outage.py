"""A site whose broker goes away for longer than Kafka's clients wait."""

import threading
from contextlib import closing

import httpx
import psutil
import pytest

from chaos.checker import filtered
from chaos.wire import Wire
from peerloom.connectors.client import Client
from peerloom.connectors.running import read_running
from peerloom.deploy.local.ports import free_port
from support.secured import write_site
from support.stack import eventually, read_json, run_cli

IMPATIENT = {
    "delivery.timeout.ms": 4000,
    "request.timeout.ms": 3000,
    "default.api.timeout.ms": 3000,
    "kafkaConsumer.pollTimeoutMs": 3000,
    "fetchOffset.numRetries": 1,
    # The sink writes a record at a time and holds few, so that an outage can split a batch.
    "batch.size": 1024,
    "buffer.memory": 1 << 20,
}
MESSAGES = 1500


class OwnSite:
    """Run by its supervisor, as `up` does."""

    def __init__(self, folder):
        # kafka-python, which reads along, has no lz4 by itself.
        options = {"spark": IMPATIENT, "confluent": {"compression.type": "none"}}
        kafka = {"port": free_port(), "options": options}
        settings = {"kafka": kafka, "http": {"port": free_port()}, "spark": {"partitions": 1}}
        self.config = write_site(folder / "peerloom.toml", site="own", **settings)

    def cli(self, *arguments):
        return run_cli("--config", self.config.path, *arguments)

    def process(self, name):
        return read_running(self.config).children[name].find()

    def log(self, name="spark"):
        return (self.config.data / f"logs/{name}.log").read_text()

    def is_ready(self):
        return httpx.get(f"{read_running(self.config).http}/readyz", timeout=60).is_success


@pytest.fixture
def own(alone, tmp_path):
    site = OwnSite(tmp_path)
    site.cli("up", "--detach")
    yield site
    site.cli("down")


@pytest.mark.slow
def test_a_site_keeps_its_order_and_carries_on_after_outages_and_stops_during_one(own):
    driver, broker = own.process("driver"), own.process("broker")
    with Client(own.config) as client, closing(Wire("own", client.access.bootstrap)) as wire:
        client.peer_create("alice")
        paused = threading.Event()

        def pause_once(_):
            if not paused.is_set():
                broker.suspend()
                paused.set()

        wire.on_delivery = pause_once
        messages = [{"text": "x" * 600}] * MESSAGES
        answer = client.submit({"op": "send", "peer": "alice", "messages": messages})
        try:
            eventually(paused.is_set, "the first delivery")
            # The outage itself: longer than the sink is told to wait.
            threading.Event().wait(6)
            assert len(wire.records["delivered"]) < MESSAGES
        finally:
            broker.resume()
        client.wait(answer)
        delivered = wire.records["delivered"]
        eventually(lambda: len({each["number"] for each in delivered}) == MESSAGES, "all of them")
        assert [each["number"] for each in filtered(delivered)] == list(range(1, MESSAGES + 1))

        # Now Spark is asking for offsets, and gives up.
        ended = own.log().count("The query will start again")
        broker.suspend()
        try:
            answer = client.submit({"op": "send", "peer": "alice", "text": "meanwhile"})
            eventually(lambda: own.log().count("will start again") > ended, "the query to end")
            assert not own.is_ready()
        finally:
            broker.kill()
        assert client.wait(answer)["messages"][0]["sequence"] == MESSAGES + 1
        assert own.process("driver") == driver and own.process("broker") != broker
        eventually(own.is_ready, "the site to be ready")

    family, broker = [driver, *driver.children(recursive=True)], own.process("broker")
    broker.suspend()
    stopping = threading.Thread(target=own.cli, args=("down",))
    stopping.start()
    try:
        # Its supervisor would kill it only after two minutes.
        eventually(lambda: not any(map(psutil.Process.is_running, family)), "the stop", 90)
    finally:
        broker.resume()
        stopping.join()


@pytest.mark.slow
def test_a_sink_whose_topic_is_gone_does_not_wait_for_ever(own):
    with Client(own.config) as client:
        client.peer_create("alice")
        client.send("alice", "before")
        with client.access.admin() as admin:
            admin.delete_topics(["own.delivered"])
        client.submit({"op": "send", "peer": "alice", "text": "after"})
        cause = "topic own.delivered was deleted. Starting the driver again"
        eventually(lambda: cause in own.log("supervisor"), "the query to fail")
        client.ping()
        assert [each["content"]["text"] for each in client.log("alice")] == ["before", "after"]
        delivered = {each["content"]["text"] for each in read_json(client, "delivered")}
        assert "after" in delivered
