"""A site as a user runs it: `init`, `up`, `down`, `recover` and Ctrl-C."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import psutil
import pytest

from support.docs import examples
from support.stack import eventually, peerloom_command, run_cli


@pytest.fixture
def own(alone, tmp_path):
    cli = partial(run_cli, "--dir", tmp_path)
    cli("init")
    yield cli
    cli("down")


def is_a_jvm(process):
    # Spark also starts helpers, such as chmod, that are gone in a moment.
    with suppress(psutil.NoSuchProcess):
        return process.name() == "java"
    return False


def texts(ran):
    return [entry["content"]["text"] for entry in ran.lines]


def clocks(ran):
    feeds = ran.lines[0]["protocols"]["ebt"]["clocks"]
    return {feed: clock["sequence"] for feed, clock in feeds.items()}


def test_a_site_loses_and_repeats_nothing_through_down_up_and_recover(own, tmp_path):
    bootstrap = own("up", "--detach", "--json").lines[0]["bootstrap"]
    assert "already running" in own("up", expect=1).err
    program = examples("docs/kafka.md", "python")[0].replace("127.0.0.1:9092", bootstrap)
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=180)
    sent = ["hello from Kafka", *(f"line {n}" for n in range(300))]
    own("send", "alice", stdin="\n".join(sent[1:]).encode())
    own("down")

    own("up", "--detach")
    own("send", "alice", "after the restart")
    sent.append("after the restart")
    assert texts(own("tail", "bob", "--from-start", "--limit", len(sent), "--json")) == sent
    log = own("log", "bob", "--json")
    assert texts(log) == sent and log.lines[0]["id"] == printed.strip()
    assert own("log", "alice", "--json").out == log.out
    live = clocks(own("inspect", "bob", "--json"))
    own("down")
    assert clocks(own("inspect", "bob", "--json")) == live and max(live.values()) == len(sent)

    shutil.rmtree(tmp_path / ".peerloom/checkpoint")
    command = peerloom_command("recover", "--json", "--dir", tmp_path)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as foreground:
        try:
            assert json.loads(foreground.stdout.readline())["bootstrap"] == bootstrap
            own("send", "alice", "after the recovery")
            eventually(lambda: len(own("log", "bob", "--json").lines) > len(sent), "bob's copy")
            assert own("log", "bob", "--json").lines[:-1] == log.lines
            family = psutil.Process(foreground.pid).children(recursive=True)
            assert sum(map(is_a_jvm, family)) >= 2
        finally:
            foreground.send_signal(signal.SIGINT)
        terminal = foreground.stderr.read().decode()
    assert foreground.returncode == 0
    assert terminal.splitlines() == ["Starting Kafka and Spark", "Site main is stopped."]
    assert [each for each in family if each.is_running() and each.status() != "zombie"] == []
