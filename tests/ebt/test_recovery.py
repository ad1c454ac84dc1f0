"""A peer that lost state must never sign two messages for one sequence number."""

import copy
import heapq

import pytest
from msgspec import Raw, json

from peerloom.schemas import topics
from peerloom.schemas.errors import Refused
from support.ebt import World, make_feed, off, on

ALICE = "peer/alice"


class Rewindable(World):
    """Keeps Alice's `send` commands, to give them to her again as a new query would."""

    def __init__(self):
        self.sends = []
        super().__init__("bob")
        self.do("follow", "bob", author="alice")

    def submit(self, op, **fields):
        command_id = super().submit(op, **fields)
        if op == "send":
            self.sends.append(max(self._flying, key=lambda each: each[1]))
        return command_id

    def write(self, *texts):
        self.do("peer.create")
        return [self.do("send", text=text)["messages"][0]["id"] for text in texts]

    def read_again(self, sends):
        for entry in sends:
            heapq.heappush(self._flying, entry)
        self.run_for(1_000)

    def refuses_to_sign(self):
        try:
            self.do("send", text="new")
        except Refused as refusal:
            return refusal.code == "recovering"
        return False

    def own_log(self):
        return [Raw(json.encode(each["message"])) for each in self.do("log")["messages"]]


@pytest.fixture
def world():
    return Rewindable()


def test_a_peer_that_lost_its_data_gets_its_feed_back_before_it_signs(world):
    written = world.write("one", "two", "three")
    world.do("connect", to="bob")
    world.isolated = {"alice@sim"}
    world.lose_state(ALICE)
    assert world.refuses_to_sign()
    assert world.status()["behind"] == 3 and world.status()["head"]["id"] == written[-1]
    world.heal()
    assert world.settle()
    assert world.details("recovered") == [
        {"feed": world.feed("alice"), "sequence": 3, "id": written[-1]}
    ]
    written += world.write("four")
    assert world.ids() == world.ids("bob") == written


def test_part_of_the_feed_is_not_enough_even_after_a_second_loss(world):
    world.write("one", "two")
    world.do("connect", to="bob")
    world.isolated = {"alice@sim"}
    world.write("that nobody else holds")
    for _ in range(2):
        world.lose_state(ALICE)
        world.heal()
        assert world.settle()
        assert len(world.ids()) == 2 and world.refuses_to_sign()


def test_old_commands_rebuild_a_feed_that_nobody_else_holds(world):
    with pytest.raises(Refused, match="no peer"):
        world.do("send", text="too early to count")
    written = world.write("one", "two", "three")
    sends = list(world.sends)
    world.lose_state(ALICE)
    world.read_again(sends[:-1])
    assert world.ids() == [] and world.refuses_to_sign()
    world.read_again(sends[-1:])
    assert world.ids() == written and not world.refuses_to_sign()


def test_a_draft_that_misses_the_head_is_never_published(world):
    world.write("one")
    world.do("feed.recover", sequence=9)
    assert world.refuses_to_sign()
    world.do("feed.recover", sequence=0)
    world.write("two")
    world.do("connect", to="bob")
    world.do("erase", "bob", author="alice")
    world.lose_state(ALICE)
    world.run_for(5_000)
    world.do("follow", "bob", author="alice", again=True)
    published = len(world.records(topics.DELIVERED))
    # The command that was refused the first time now gets into the draft.
    world.read_again(world.sends)
    assert world.settle()
    assert world.ids() == world.ids("bob") == [] and world.refuses_to_sign()
    assert len(world.records(topics.DELIVERED)) == published


@pytest.mark.parametrize("source", ["a peer", "an import"])
@pytest.mark.parametrize("expired", [0, 1])
def test_old_commands_are_not_appended_once_the_feed_is_back(world, source, expired):
    written = world.write("one", "two", "three")
    export = world.own_log()
    if source == "a peer":
        world.do("connect", to="bob")
    world.lose_state(ALICE)
    if source == "an import":
        world.do("import", messages=export)
    assert world.settle() and not world.status()["recovering"]
    world.read_again(world.sends[expired:])
    assert world.ids() == written
    answers = [each["result"] for each in world.records(topics.RESULTS) if each.get("op") == "send"]
    assert {each["id"] for answer in answers for each in answer["messages"]} == set(written)
    assert world.do("send", text="four")["messages"][0]["sequence"] == 4


def test_an_older_checkpoint_is_completed_from_the_commands_after_it(world):
    written = world.write("one", "two")
    backends = world.sites["sim"].backends
    checkpoint = copy.deepcopy(backends[ALICE])
    written += world.write("three", "four")
    world.lose_state(ALICE)
    backends[ALICE] = checkpoint
    world.read_again(world.sends)
    assert world.ids() == written and not world.status()["recovering"]


def test_saved_clocks_of_an_older_checkpoint_do_not_hide_what_was_lost(world):
    feed, messages = make_feed("author", 4)
    world.write()
    world.load(messages[:2])
    remote = world.puppet("remote", {feed: off(2)})
    backends = world.sites["sim"].backends
    checkpoint = copy.deepcopy(backends[ALICE])
    remote.say(*messages[2:])
    remote.take()
    world.lose_state(ALICE)
    backends[ALICE] = checkpoint
    world.run_for(5_000)
    remote.say({})
    assert remote.hear(feed) == [on(2)]


def test_follows_blocks_and_erasures_survive_a_loss(world):
    world.write()
    world.do("follow", author="bob")
    world.do("block", target="mallory")
    world.do("erase", author="spammer")
    before = world.status()
    world.lose_state(ALICE)
    assert world.settle()
    assert world.status() == before and all(before[key] for key in ("follows", "blocks", "erased"))


def test_a_hold_by_hand_lasts_until_the_named_message_is_back(world):
    written = world.write("one", "two")
    export = world.own_log()
    fresh = Rewindable()
    fresh.write()
    assert fresh.do("feed.recover", sequence=2, message_id=written[1])["recovering"]
    fresh.do("import", messages=export[:1])
    fresh.lose_state(ALICE)
    assert fresh.refuses_to_sign()
    fresh.do("import", messages=export)
    assert not fresh.refuses_to_sign()
    with pytest.raises(Refused, match="another message"):
        fresh.do("feed.recover", sequence=2, message_id=written[0])


def test_a_mistaken_hold_can_be_lifted_but_a_published_head_cannot(world):
    world.write("one")
    assert world.do("feed.recover", sequence=1000)["recovering"]
    assert not world.do("feed.recover", sequence=0)["recovering"]
    world.lose_state(ALICE)
    assert world.do("feed.recover", sequence=0)["recovering"]
