from peerloom.schemas.panda.messages import Announce, EntryMessage, SyncRequest
from peerloom.schemas.panda.schema_ids import schema_id
from support.panda import CHAT, NOTES, TASKS, Pandas, with_puppet


def linked(network, peer):
    return sorted(network.call("inspect", peer=peer)["protocols"]["panda"]["remotes"])


def test_announcements_in_one_second_still_have_rising_timestamps_p3_p4():
    network = with_puppet(TASKS, CHAT, CHAT)
    for schemas in ([NOTES], []):
        network.submit("announce", peer="alice", schemas=schemas)
    network.rest()
    first, second, third = network.said("alice", Announce)
    assert (first.version, first.schemas, third.schemas) == (1, [CHAT, TASKS], [])
    assert first.timestamp < second.timestamp == third.timestamp - 1


def test_a_stale_announcement_or_one_of_another_version_is_ignored_p5():
    network = with_puppet(CHAT, NOTES)
    network.say(Announce(1, 100, []))
    network.say(Announce(1, 99, [CHAT]), Announce(1, 100, [CHAT]), Announce(2, 101, [CHAT]))
    assert network.said("alice", SyncRequest) == []
    assert network.counter("panda_announcements_ignored") == 3
    network.say(Announce(1, 101, [NOTES]))
    assert [each.schemas for each in network.said("alice", SyncRequest)] == [[NOTES]]


def test_a_withdrawn_schema_stops_flowing_and_the_rest_stay_live_p6():
    network = Pandas("alice", "bob")
    for peer in ("alice", "bob"):
        network.announce(peer, CHAT, NOTES)
    network.link("alice", "bob")
    network.rest()
    network.announce("bob", NOTES)
    chat, note = network.create("alice", CHAT), network.create("alice", NOTES)
    network.rest()
    assert network.ids("bob") == [note]
    network.announce("bob")
    later = network.create("alice", NOTES)
    network.rest()
    assert network.ids("bob") == [note]
    assert network.panda("alice")["sessions"] == network.panda("bob")["sessions"] == 0
    network.announce("bob", CHAT, NOTES)
    network.rest()
    assert sorted(network.ids("bob")) == sorted([chat, note, later])
    assert network.dead_reasons() == network.failures() == []


def test_a_peer_that_never_announced_pushes_to_one_that_did_p7():
    network = Pandas("alice", "bob")
    network.announce("bob", CHAT, TASKS)
    network.link("bob", "alice")
    network.rest()
    wanted = [network.create("alice", CHAT), network.create("alice", TASKS)]
    network.create("alice", NOTES)
    network.rest()
    assert network.said("alice", Announce) == []
    assert network.ids("bob") == wanted


def test_schemas_announced_one_by_one_do_not_pile_up_sessions_or_resend_entries():
    schemas = [schema_id(f"kind{number}") for number in range(20)]
    network = Pandas("alice", "bob")
    network.announce("alice", *schemas)
    written = [network.create("alice", schema) for schema in schemas]
    network.link("alice", "bob")
    for count in range(1, 21):
        network.announce("bob", *schemas[:count])
        network.rest()
    assert network.ids("bob") == written
    assert len(network.said("alice", EntryMessage)) == 20
    assert network.panda("bob")["sessions"] <= 8


def test_a_watcher_links_to_earlier_and_later_announcers_of_its_schemas_only():
    network = Pandas("early", "watcher", "late", "other")
    network.announce("early", CHAT)
    network.announce("other", TASKS)
    network.rest()
    network.announce("watcher", CHAT, NOTES, watch=True)
    network.rest()
    network.announce("late", NOTES, TASKS)
    written = [network.create("early", CHAT), network.create("late", NOTES)]
    network.create("other", TASKS)
    network.rest()
    assert linked(network, "watcher") == ["early@sim", "late@sim"]
    assert linked(network, "other") == []
    assert sorted(network.ids("watcher")) == sorted(written)
    assert network.summary("peer/_site").links == []


def test_links_found_by_watching_end_with_the_overlap_or_the_watching():
    network = Pandas("watcher", "bob", "carol", "friend")
    for peer in ("bob", "carol", "friend"):
        network.announce(peer, CHAT)
    network.link("watcher", "friend")
    network.announce("watcher", CHAT, watch=True)
    network.rest()
    network.announce("bob", NOTES)
    network.rest()
    assert linked(network, "watcher") == ["carol@sim", "friend@sim"]
    network.announce("watcher", CHAT, watch=False)
    network.rest()
    assert linked(network, "watcher") == ["friend@sim"]


def test_many_watchers_converge_without_each_linking_to_all():
    names = [f"peer{number}" for number in range(30)]
    network = Pandas(*names)
    for name in names:
        network.submit("announce", peer=name, schemas=[CHAT], watch=True)
    written = network.create(names[0])
    network.rest()
    assert all(network.ids(name) == [written] for name in names)
    assert max(network.panda(name)["live_sessions"] for name in names) <= 16


def test_a_peer_at_another_site_gets_log_heights_until_told_otherwise_d2():
    network = Pandas("alice", sites=("north", "south"))
    network.call("peer.create", peer="bob", at="south")
    for site, other in (("north", "south"), ("south", "north")):
        network.call(
            "site.add", at=site, site=other, site_key=network.sites[other].host.keys.site_key
        )
    network.announce("alice", CHAT)
    network.announce("bob", CHAT, at="south")
    written = network.create("alice")
    network.link("alice", "bob@south")
    network.rest()
    assert network.ids("bob", at="south") == [written]
    network.call("sync.configure", peer="alice", remote="bob@south", mode="reconcile")
    network.call("sync.configure", peer="bob", at="south", mode="reconcile")
    network.call("disconnect", peer="alice", to="bob@south")
    network.link("alice", "bob@south")
    network.rest()
    modes = [event["details"]["mode"] for event in network.events("synced")]
    assert modes == ["log_height", "reconcile"]
