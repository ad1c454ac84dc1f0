import json

import pytest
from msgspec import Raw

from peerloom.schemas import topics
from peerloom.schemas.ebt.commands import MAX_ITEMS
from peerloom.schemas.ebt.ids import feed_id
from peerloom.schemas.errors import Refused
from peerloom.state.ebt.choices import ROSTER_LENGTH
from support.ebt import World, ids_of, make_feed

FEED, MESSAGES = make_feed("author", 5)
_, BRANCH = make_feed("author", 5, start=MESSAGES[:2], text="other")


@pytest.fixture
def world():
    return World("alice", "bob")


def test_a_message_is_delivered_at_its_author_and_its_follower(world):
    world.submit("follow", peer="bob", author="alice")
    world.submit("connect", peer="alice", to="bob")
    result = world.do("send", text="héllo")
    assert (result["feed"], result["followers"]) == (world.feed("alice"), 1)
    deliveries = world.records(topics.DELIVERED)
    assert [each["peer"] for each in deliveries] == ["alice", "bob"]
    for each in deliveries:
        assert {"id": each["id"], "sequence": each["sequence"]} == result["messages"][0]
        assert each["content"] == {"type": "post", "text": "héllo"}


def test_one_inexact_item_refuses_the_whole_send_and_is_named(world):
    items = [{"text": "fine"}, {"content": Raw(b'{"type":"sum","n":9007199254740993}')}]
    with pytest.raises(Refused, match=r"messages\[1\]: the number 9007199254740993"):
        world.do("send", messages=items)
    assert world.ids() == [] and world.records(topics.DELIVERED) == []


@pytest.mark.parametrize(
    ("op", "fields", "code"),
    [
        ("send", {}, "bad_command"),
        ("send", {"text": "a", "messages": []}, "bad_command"),
        ("send", {"text": "a", "content": {"type": "post"}}, "bad_command"),
        ("send", {"messages": [{}]}, "bad_command"),
        ("send", {"content": {"text": "no type"}}, "bad_content"),
        ("send", {"content": None}, "bad_content"),
        ("send", {"text": "x" * 8192}, "too_large"),
        ("follow", {}, "bad_command"),
        ("follow", {"author": "@short.ed25519"}, "bad_author"),
        ("follow", {"author": FEED[1:]}, "bad_author"),
        ("follow", {"author": "bob@elsewhere"}, "bad_author"),
        ("follow", {"author": "no name"}, "bad_name"),
        ("unfollow", {"author": "alice"}, "own_feed"),
        ("erase", {"author": "alice"}, "own_feed"),
        ("block", {"target": "alice"}, "own_feed"),
        ("log", {"after": "7"}, "bad_cursor"),
        ("import", {"messages": [7]}, "bad_fields"),
        ("import", {"messages": ["text"]}, "bad_fields"),
        ("feed.recover", {"sequence": 1, "message_id": "x"}, "bad_id"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(world, op, fields, code):
    with pytest.raises(Refused) as refusal:
        world.do(op, **fields)
    assert refusal.value.code == code


def test_the_largest_send_is_answered_and_its_log_comes_in_pages(world):
    sent = world.do("send", messages=[{"text": ""}] * MAX_ITEMS)["messages"]
    assert world.call("log", peer="alice")["next"] is not None
    assert world.ids() == [each["id"] for each in sent]


def test_pages_run_across_feeds_in_the_same_order_at_every_replica(world):
    _, others = make_feed("other", 3)
    for peer, batches in (("alice", (MESSAGES, others)), ("bob", (others, MESSAGES))):
        for batch in batches:
            world.load(batch, peer)
    pages, after = [], None
    for _ in range(4):
        page = world.call("log", peer="alice", after=after, limit=2)
        pages, after = pages + page["messages"], page["next"]
    assert after is None and pages == world.call("log", peer="bob")["messages"]
    narrowed = world.call("log", peer="alice", author=FEED)["messages"]
    assert [each["message"] for each in narrowed] == [json.loads(m.compact) for m in MESSAGES]


def test_import_takes_any_order_and_repeats(world):
    assert world.load(MESSAGES[2::-1] * 2) == {"imported": 3, "duplicates": 3}
    assert world.load([MESSAGES[0], *MESSAGES[2:]]) == {"imported": 2, "duplicates": 2}
    assert world.ids() == ids_of(MESSAGES) and world.status()["follows"] == [FEED]


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        (MESSAGES[4:], "gap"),
        (BRANCH[2:3], "fork"),
        (BRANCH[3:], "fork"),
        ([MESSAGES[3], BRANCH[4]], "fork"),
        ([MESSAGES[3], BRANCH[3]], "fork"),
    ],
)
def test_an_import_that_does_not_fit_leaves_nothing_behind(world, bad, code):
    world.load(MESSAGES[:3])
    with pytest.raises(Refused) as refusal:
        world.load([*make_feed("other", 2)[1], *bad])
    assert refusal.value.code == code
    assert world.ids() == ids_of(MESSAGES[:3]) and world.status()["follows"] == [FEED]


def test_an_erased_feed_is_gone_and_comes_back_only_when_asked_for_again(world):
    world.load(MESSAGES, "bob")
    world.do("follow", author=FEED)
    world.do("connect", to="bob")
    assert world.do("erase", author=FEED) == {"erased": 5}
    world.do("disconnect", to="bob")
    world.do("connect", to="bob")
    for attempt in (lambda: world.do("follow", author=FEED), lambda: world.load(MESSAGES)):
        with pytest.raises(Refused, match="again"):
            attempt()
    stored = world.sites["sim"].backends["peer/alice"].data.values()
    assert not any(MESSAGES[0].compact in value for value in stored)
    assert world.ids() == [] and world.status()["messages"] == 0
    world.do("follow", author=FEED, again=True)
    assert world.ids() == ids_of(MESSAGES) and world.status()["erased"] == []


def test_a_target_at_another_site_is_known_by_its_key_or_else_its_address(world):
    key = bytes(range(32))
    assert world.do("block", target=f"{key.hex()}@gateway")["target"] == feed_id(key)
    assert world.do("block", target="carol@far")["target"] == "carol@far"


def test_the_summary_lists_the_first_follows_and_fills_a_freed_place(world):
    feeds = [make_feed(str(number), 0)[0] for number in range(ROSTER_LENGTH + 5)]
    world.do("follow", authors=feeds)
    world.do("unfollow", author=feeds[0])
    assert world.status()["follows"] == feeds[1 : ROSTER_LENGTH + 1]
    assert world.status()["feeds"] == len(feeds)
