"""Backups of running sites, and the sites that are made from them."""

import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest

from chaos.mirrors import Mirrors
from chaos.wire import Wire
from chaos.workload import SCHEMA, Workload
from peerloom.connectors.client import Client
from peerloom.connectors.last_backup import read_last_backup
from peerloom.deploy.local.ports import free_port
from peerloom.deploy.local.processes import end_tree
from peerloom.deploy.local.stack import Stack
from peerloom.deploy.scaffold import init_site
from peerloom.deploy.start import Start
from peerloom.schemas.config.site import load_config
from peerloom.schemas.config.topic_plan import HOUR_MS
from peerloom.schemas.errors import Refused
from peerloom.streaming.checkpoint import Checkpoint
from peerloom.streaming.swap import NEXT
from support.s3 import BUCKET, s3_server
from support.stack import eventually, link_pair, peerloom_command, read_json, run_cli
from upgrade.make_site import SENDS, unpack


def test_a_running_site_is_backed_up_at_a_committed_batch_and_the_check_finds_damage(
    site, client, cli, tmp_path
):
    checkpoint, target = Checkpoint(None, site.config.checkpoint), tmp_path / "backup"
    client.ping()
    before, began = checkpoint.last_committed(), time.time() * 1000
    (made,) = cli("backup", target, "--json").lines
    assert before <= made["batch"] <= checkpoint.last_committed()
    retention = site.config.settings.kafka.retention_hours * HOUR_MS
    assert made["caveat"] is None
    assert began - HOUR_MS < made["catch_up_until"] - retention <= made["time"]
    assert read_last_backup(site.config).catch_up_until == made["catch_up_until"]
    assert cli("backup", target, "--check", "--json").lines == [made]
    next(target.rglob("*.zip")).write_bytes(b"")
    assert "is damaged" in cli("backup", target, "--check", expect=1).err


@pytest.fixture
def start(alone):
    """Starts the site in a folder, which `text` first makes."""
    with ExitStack() as cleanup:

        def start(folder, text=None):
            if text is not None:
                ports = f"kafka.port = {free_port()}\nhttp.port = {free_port()}\n"
                init_site(folder / "peerloom.toml", text=f'site = "main"\n{ports}{text}')
            stack = Stack(load_config(folder))
            cleanup.callback(stack.stop, gently=False)
            stack.start()
            return stack

        yield start


def restore(backup, old, folder, *options):
    secret = old.config.secret_file
    return run_cli("restore", backup, "--secret-file", secret, "--dir", folder, *options)


@pytest.mark.slow
def test_a_backup_taken_under_load_is_restored_with_other_partitions_and_loses_nothing(
    start, tmp_path
):
    old = start(tmp_path / "old", "spark.partitions = 2")
    with closing(Wire("main", old.running.bootstrap)) as wire:

        def await_writes(count):
            """Of each protocol, since each is caught up in its own way."""
            wanted = len(wire.answers) + 4 * count
            eventually(lambda: len(wire.answers) >= wanted, "writes")

        workload, mirrors = Workload("", 1, wire), Mirrors(old.running.bootstrap, "", (wire, wire))
        mirrors.start()
        workload.start()
        await_writes(10)
        (made,) = run_cli("backup", tmp_path / "b", "--json", "--dir", tmp_path / "old").lines
        await_writes(10)
        old.stop_driver(gently=False)
        assert Checkpoint(None, old.config.checkpoint).last_committed() > made["batch"]

        options = ("--partitions", 3, "--bootstrap", old.running.bootstrap)
        restore(tmp_path / "b", old, tmp_path / "new", *options)
        new = start(tmp_path / "new")
        with Client(new.config) as client:
            eventually(lambda: not any(p.figure("recovering") for p in client.peer_list()), "heads")
        await_writes(10)
        findings = workload.finish()
        faults = findings.broken + findings.missing + mirrors.finish()
        assert not faults, "\n".join(faults)
        # The writes never stopped, and some came while their author was held.
        refusals = {each["error"]["code"] for each in wire.answers.values() if not each["ok"]}
        assert refusals <= {
            "recovering",
            "already_signed",
            "unconfirmed",
            "unknown_document",
            "push_failed",
        }
    assert min(findings.acknowledged.values()) >= 20 and len(findings.acknowledged) == 4
    assert Checkpoint(None, new.config.checkpoint).partitions() == 3
    assert "is running" in run_cli("resize", 4, "--dir", tmp_path / "new", expect=1).err


@pytest.mark.slow
def test_a_site_is_whole_after_a_resize_that_was_killed_then_finished_and_a_move(start, tmp_path):
    expected = unpack(first := tmp_path / "first", 2)
    # The archive's own ids are past the day for which they are remembered.
    sends = [send | {"id": f"fresh-{number}"} for number, send in enumerate(SENDS)]
    with start(first) as stack, Client(stack.config) as client:
        results = list(client.call_all(sends))
    checkpoint = Checkpoint(None, load_config(first).checkpoint)
    # As after a crash: the last batch has published, and must run again to the same bytes.
    last = checkpoint.last_committed()
    checkpoint.folder.delete(f"commits/{last}")

    resizing = subprocess.Popen(peerloom_command("resize", 3, "--dir", first))
    try:
        eventually(lambda: checkpoint.folder.exists(f"{NEXT}/state/0/0"), "the new state", 400)
    finally:
        end_tree(psutil.Process(resizing.pid), 0)
    assert resizing.wait() != 0 and checkpoint.partitions() == 2
    assert run_cli("resize", 3, "--json", "--dir", first).lines[0]["before"] == 2
    assert (checkpoint.partitions(), checkpoint.last_batch()) == (3, last)

    with Client(start(first.rename(tmp_path / "moved")).config) as client:
        reads = [command for command, _ in expected["reads"]]
        for (command, then), now in zip(expected["reads"], client.call_all(reads), strict=True):
            part = "messages" if command["op"] == "log" else "chunks"
            assert now[part][: len(then[part])] == then[part]
        assert list(client.call_all(sends)) == results
        summaries = read_json(client, "directory")
        replayed = [each for each in summaries if each["batch"] == last]
        assert replayed and all(replayed.count(each) == 2 for each in replayed)
        assert {each["generation"] for each in summaries} == {0}


@pytest.mark.slow
@pytest.mark.program("micromamba")
def test_a_site_runs_recovers_and_is_backed_up_on_s3_and_restored_to_another_kafka(
    start, tmp_path, monkeypatch
):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    backup, sends = f"s3a://{BUCKET}/backup", [{"text": "x"}, {"text": "x", "schema": SCHEMA}]
    with s3_server(tmp_path / "s3") as (reach, password):
        place = f'spark.partitions = 1\nspark.checkpoint = "s3a://{BUCKET}/checkpoint"\n'
        old = start(tmp_path / "old", reach + place)
        with Client(old.config, timeout=300) as client:
            alice, bob = link_pair(client, "")
            sends = [{"op": "send", "peer": alice, **each} for each in sends]
            list(client.call_all(sends))
            old.stop_driver(gently=False)
            old.start_driver(Start.RECOVER)
            list(client.call_all(sends))
            eventually(lambda: len(list(client.log(bob))) == 2, "bob's copies")
            log = list(client.log(bob))
        made = run_cli("backup", backup, "--dir", tmp_path / "old")
        assert "fs.s3a.secret.key" in made.out and password not in made.out + made.err
        old.stop(gently=False)
        given = Path(tmp_path, "given.toml")
        given.write_text(f'site = "main"\nkafka.port = {free_port()}\nhttp.port = {free_port()}\n')
        given.write_text(given.read_text() + reach)
        restore(backup, old, tmp_path / "new", "--with-config", given)

    with Client(start(tmp_path / "new").config) as client:
        assert list(client.log(bob)) == log
        for send in sends:
            with pytest.raises(Refused, match="vouch"):
                client.call(send)
        run_cli("vouch", "--all", "--dir", tmp_path / "new")
        feed, document = (each["messages"][0] for each in client.call_all(sends))
        assert (feed["sequence"], document["log_id"]) == (3, 2)
