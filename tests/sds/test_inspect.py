"""`channel inspect` is the one name for looking into a channel, running or stopped."""

import json

import pytest

from peerloom.cli.main import run
from peerloom.deploy import offline
from support.sds import Room


@pytest.fixture(autouse=True)
def stopped_site(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(["init"]) == 0
    capsys.readouterr()


def test_a_stopped_sites_channel_is_read_from_its_checkpoint(monkeypatch, capsys):
    room = Room("alice", "bob")
    sent = room.send("alice", "hello")

    def checkpoint(config, key, command):
        assert key == "channel/room"
        return room.network.call(**command)

    monkeypatch.setattr(offline, "ask_checkpoint", checkpoint)
    assert run(["channel", "inspect", "room", "alice", "--json"]) == 0
    view = json.loads(capsys.readouterr().out)
    assert view["member"]["peer"] == "alice"
    assert [row["id"] for row in view["buffers"]["outgoing"]] == [sent]


def test_inspect_takes_no_channel():
    assert run(["inspect", "--channel", "room"]) == 2
