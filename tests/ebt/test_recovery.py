"""A peer that lost state must never sign two messages for one sequence number."""

import copy
import heapq

import pytest
from msgspec import Raw, json

from peerloom.schemas import topics
from peerloom.schemas.errors import Refused
from peerloom.schemas.records import Input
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

    def answers(self):
        """For each `send`, the ids of its messages or the code of its refusal."""
        return [
            [m["id"] for m in each["result"]["messages"]] if each["ok"] else each["error"]["code"]
            for each in self.records(topics.RESULTS)
            if each.get("op") == "send"
        ]

    def send_at(self, partition, offset, timestamp, text):
        value = json.encode({"op": "send", "peer": "alice", "text": text})
        record = Input(topics.COMMANDS, partition, offset, timestamp, value)
        self.read_again([(0, 0, "sim", ALICE, record)])
        return self.answers()[-1]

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
    assert world.answers()[3:] == [[each] for each in written[expired:]]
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


def test_an_unread_command_on_an_added_partition_is_signed_and_only_once(world):
    written, early = world.write("one"), world.now
    world.run_for(1_000)
    written += world.write("two")
    world.do("connect", to="bob")
    world.lose_state()
    written += world.send_at(1, 0, early, "older, but unread")
    written += world.write("four")
    world.run_for(5_000)
    world.lose_state(ALICE)
    assert world.settle()
    world.send_at(1, 0, early, "older, but unread")
    assert world.ids() == world.ids("bob") == written


def test_a_summary_without_marks_leaves_other_partitions_in_doubt(world):
    early = world.now
    written = world.write("one")
    world.do("connect", to="bob")
    world.lose_state(ALICE)
    del world.sites["sim"].host.recovery.summaries[ALICE].protocols["ebt"]["marks"]
    assert world.settle()
    written += world.write("two")
    assert world.send_at(1, 0, early, "signed or not") == "unconfirmed"
    assert world.ids() == written


@pytest.mark.parametrize("lost", [(), (ALICE,)])
def test_a_new_command_that_looks_old_is_refused_and_never_answered_ok(world, lost):
    written = world.write("one", "two", "three")
    export, (*_, second) = world.own_log(), world.sends[1]
    world.lose_state(*lost)
    # The topic was made anew, and the clock stepped back.
    for timestamp in (second.timestamp - 60_000, second.timestamp):
        assert world.send_at(0, 0, timestamp, "new") == "unconfirmed"
    world.do("import", messages=export)
    written += world.send_at(0, 1, world.now, "new")
    assert world.ids() == written and len(written) == 4 and world.dead() == []


def test_a_replay_over_many_batches_is_confirmed_when_it_is_proved_and_retries_stay_harmless(world):
    world.write()
    texts = ["one", "one", "two", "three"]
    results = [world.do("send", id=text, text=text) for text in texts]
    written, sends = world.ids(), list(world.sends)
    world.lose_state(ALICE)
    for entry in sends:
        world.read_again([entry])
    assert world.ids() == written and world.dead() == []
    assert world.answers()[4:] == ["unconfirmed"] * 3 + [[each] for each in written]
    assert world.do("send", id="one", text="one")["messages"] == results[0]["messages"]
    assert world.ids() == written


def test_commands_of_one_millisecond_and_a_clock_that_went_back_are_found_in_the_feed(world):
    world.write()
    for _ in range(300):
        world.submit("send", peer="alice", messages=[{"text": "same"}] * 2)
    world.run_for(1_000)
    world.now -= 60_000
    world.do("send", text="earlier")
    first, export = world.answers(), world.own_log()
    world.lose_state(ALICE)
    world.do("import", messages=export)
    world.now += 60_000
    world.read_again(world.sends)
    assert world.answers() == first * 2


def test_one_message_does_not_answer_for_two_equal_commands(world):
    written = world.write("same")
    (*_, first) = world.sends[0]
    world.send_at(0, first.offset + 1, first.timestamp, "same")
    export = world.own_log()
    world.lose_state(ALICE)
    world.send_at(0, first.offset, first.timestamp, "spoils the draft")
    world.send_at(0, first.offset, first.timestamp, "and ends it")
    world.do("import", messages=export[:1])
    assert world.send_at(0, first.offset, first.timestamp, "same") == written
    assert world.send_at(0, first.offset + 1, first.timestamp, "same") == "unconfirmed"


@pytest.mark.parametrize("tries", [1, 2])
def test_a_retry_of_an_unconfirmed_command_finds_its_message_once_the_feed_is_back(world, tries):
    world.write("its command has expired")
    first = world.do("send", id="once", text="pay")
    export, written, old = world.own_log(), world.ids(), world.sends[-1]
    world.lose_state(ALICE)
    for _ in range(tries):
        world.read_again([old])
    assert world.answers()[-1] == "unconfirmed"
    world.do("import", messages=export)
    world.run_for(1_000)
    assert world.do("send", id="once", text="pay")["messages"] == first["messages"]
    assert world.ids() == written
