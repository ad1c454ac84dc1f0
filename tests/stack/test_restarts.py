"""What a restart of the query must keep."""

import time
from collections import Counter

from peerloom.schemas import topics
from support.stack import eventually, link_pair, read_topic
from support.watch import scrape_after

PUBLISHED = (topics.ENTRY, topics.DELIVERED, topics.RESULTS, topics.DIRECTORY)


def published(client):
    return Counter(
        (topic, record.key(), record.value())
        for topic in PUBLISHED
        for record in read_topic(client, topic)
    )


def is_idle(client, checkpoint):
    soon = time.time() * 1000 + 20_000
    summaries = client.directory().values()
    return (
        all(each.wake is None or each.wake > soon for each in summaries)
        and (checkpoint / "commits" / str(last_begun(checkpoint))).exists()
    )


def last_begun(checkpoint):
    return max(int(path.name) for path in (checkpoint / "offsets").glob("[0-9]*"))


def test_a_batch_that_runs_again_after_publishing_gives_the_same_bytes(site, client, prefix):
    alice, bob = link_pair(client, prefix)
    checkpoint = site.config.data / "checkpoint"
    eventually(lambda: is_idle(client, checkpoint), "the site to fall idle")
    before = published(client)
    counted = scrape_after(site)("deliveries_total", protocol="ebt")

    # With a file in the place of its commit log, Spark publishes the next batch and then dies.
    commits, aside = checkpoint / "commits", checkpoint / "commits.aside"
    commits.rename(aside)
    try:
        commits.touch()
        receipts = client.send(alice, *(f"message {n}" for n in range(50)))["messages"]
        eventually(lambda: not site.driver.alive, "the query to die")
        assert site.driver.process.returncode != 0
    finally:
        site.stop_driver(gently=False)
        commits.unlink()
        aside.rename(commits)
    first_run = published(client) - before
    assert {topic for topic, _, _ in first_run} == set(PUBLISHED)

    site.start_driver()
    both_runs = published(client) - before
    copies = {(record[0], both_runs[record]) for record in first_run}
    # After the downtime the link may also probe, with one more copy of its packet.
    assert copies - {(topics.ENTRY, 3)} <= {(topic, 2) for topic in PUBLISHED}
    ids = [receipt["id"] for receipt in receipts]
    eventually(lambda: [entry["id"] for entry in client.log(bob)] == ids, "bob's copy")
    assert scrape_after(site)("deliveries_total", protocol="ebt") == counted + 2 * len(ids)
    with client.tail(alice, from_start=True, idle_timeout=120) as deliveries:
        ids.append(client.send(alice, "one more")["messages"][0]["id"])
        assert [next(deliveries)["id"] for _ in ids] == ids


def test_a_stop_finishes_its_batch_and_timers_fire_after_it_with_no_new_input(site, client, prefix):
    peer = f"{prefix}caller"
    client.peer_create(peer)
    # Nobody answers there, so the link keeps a retry timer.
    client.call({"op": "connect", "peer": peer, "to": "nobody@nowhere"})
    # Once the backoff has grown, nothing else is under way that could start a batch.
    eventually(lambda: (now := client.require_peer(peer)).wake > now.time + 4000, "a long timer")
    checkpoint = site.config.data / "checkpoint"
    in_hand = last_begun(checkpoint) + 1
    client.submit({"op": "send", "peer": peer, "messages": [{"text": "slow to sign"}] * 10_000})
    eventually(lambda: last_begun(checkpoint) >= in_hand, "the batch to begin")
    site.stop_driver()
    try:
        assert (checkpoint / "commits" / str(in_hand)).exists()
        stopped = client.require_peer(peer)
        commands = len(read_topic(client, topics.COMMANDS))
        assert stopped.wake is not None
        site.launch_driver()
        eventually(lambda: client.require_peer(peer).wake > stopped.wake, "the timer to fire")
        assert len(read_topic(client, topics.COMMANDS)) == commands
    finally:
        client.peer_remove(peer)
