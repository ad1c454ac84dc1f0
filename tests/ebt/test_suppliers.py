"""Who is asked to send a feed, and what happens when that goes wrong."""

import pytest

from support.ebt import World, ids_of, make_feed, off, on

FEED, MESSAGES = make_feed("author", 40)
_, BRANCH = make_feed("author", 5, start=MESSAGES[:2], text="other")


@pytest.fixture
def world():
    world = World("alice")
    world.do("follow", author=FEED)
    return world


def moves(world):
    return [
        (each["from"], each["to"], each["reason"]) for each in world.details("supplier_changed")
    ]


def two_sources(world, sequence):
    """Both claim `sequence` in one batch, and the first is the supplier."""
    first, second = world.puppet("first", {}), world.puppet("second", {})
    first.queue({FEED: off(sequence)})
    second.say({FEED: off(sequence)})
    assert (first.hear(FEED), second.hear(FEED)) == ([on(0)], [off(0)])
    return first, second


def test_e2_a_remote_that_is_ahead_of_the_supplier_takes_over(world):
    first, second = two_sources(world, 0)
    second.say({FEED: off(2)})
    assert (first.hear(FEED), second.hear(FEED)) == ([off(0)], [on(0)])
    assert moves(world) == []


def test_e2_a_supplier_in_mid_flow_is_kept_until_it_has_sent_all(world):
    first, second = two_sources(world, 3)
    first.queue(MESSAGES[0])
    second.say({FEED: off(4)})
    assert second.hear(FEED) == []
    first.say(*MESSAGES[1:3])
    assert (first.hear(FEED), second.hear(FEED)) == ([off(3)], [on(3)])


def test_e5_a_supplier_that_never_serves_is_replaced_and_cannot_win_the_feed_back(world):
    first, second = two_sources(world, 3)
    assert world.run_until(lambda: second.incoming, 10_000)
    first.say({FEED: off(30)})
    assert (first.hear(FEED), second.hear(FEED)) == ([off(0)], [on(0)])
    second.say(*MESSAGES[:3])
    assert world.ids() == ids_of(MESSAGES[:3])
    assert moves(world) == [("first@sim", "second@sim", "stall")]


def test_e5_stalls_rotate_through_every_remote_that_has_the_feed(world):
    two_sources(world, 3)
    third = world.puppet("third", {FEED: off(2)})
    assert world.run_until(lambda: on(0) in third.hear(FEED), 20_000)


def test_e5_a_remote_that_stalled_is_tried_again_when_nobody_else_has_the_rest(world):
    first, second = world.puppet("first", {FEED: off(3)}), world.puppet("second", {FEED: off(1)})
    assert world.run_until(lambda: on(0) in second.hear(FEED), 10_000)
    first.take()
    second.say(MESSAGES[0])
    assert world.run_until(lambda: on(1) in first.hear(FEED), 10_000)


def test_e5_a_lone_liar_costs_no_timer_and_yields_at_once(world):
    world.puppet("liar", {FEED: off(1000)})
    assert world.settle(limit_ms=10_000)
    honest = world.puppet("honest", {FEED: off(1)})
    assert honest.hear(FEED) == [off(0), on(0)]


def test_e5_a_slow_supplier_that_keeps_sending_is_kept(world):
    first, second = two_sources(world, 20)
    for message in MESSAGES[:20]:
        first.say(message)
    assert second.hear(FEED) == [] and moves(world) == []
    assert world.idle


def test_e5_serving_one_feed_does_not_excuse_withholding_another(world):
    other, _ = make_feed("other", 0)
    world.do("follow", author=other)
    busy, spare = world.puppet("busy", {}), world.puppet("spare", {})
    busy.queue({FEED: off(40), other: off(1)})
    spare.say({other: off(1)})
    for message in MESSAGES[:5]:
        busy.say(message)
    assert spare.hear(other) == [off(0)]
    for message in MESSAGES[5:]:
        busy.say(message)
    assert spare.hear(other)[0] == on(0)


@pytest.mark.parametrize("sequence", [0, 3])
def test_e5_a_supplier_that_disconnects_is_replaced_at_once(world, sequence):
    _, second = two_sources(world, sequence)
    world.do("disconnect", to="first")
    assert second.hear(FEED) == [on(0)]
    assert moves(world) == [("first@sim", "second@sim", "disconnect")]


def test_a_supplier_that_drops_the_feed_is_replaced_at_once(world):
    first, second = two_sources(world, 3)
    first.say({FEED: -1})
    assert second.hear(FEED) == [on(0)]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (MESSAGES[1].compact.replace(b"message", b"massage"), "bad_signature"),
        (MESSAGES[1].compact.replace(b'sha256","c', b'md5","c'), "bad_hash"),
        (MESSAGES[2], "gap"),
    ],
    ids=["forged", "malformed", "gap"],
)
def test_e8_a_bad_message_costs_its_sender_that_feed_and_nothing_else(world, bad, reason):
    other, others = make_feed("other", 1)
    first, second = two_sources(world, 3)
    world.do("follow", author=other)
    first.say(MESSAGES[0], bad, MESSAGES[1], others[0])
    assert world.dead() == [reason] and world.status()["distrusted"] == 1
    assert set(world.ids()) == {MESSAGES[0].id, others[0].id}
    assert (first.hear(FEED), second.hear(FEED)) == ([off(1)], [on(1)])


@pytest.mark.parametrize(("sent", "sequence"), [(BRANCH[3:], 4), (BRANCH, 3)])
def test_e8_a_fork_is_reported_and_the_first_branch_stays(world, sent, sequence):
    world.load(MESSAGES[:3])
    world.puppet("forker", {FEED: off(5)}).say(*sent)
    assert world.ids() == ids_of(MESSAGES[:3]) and world.dead() == ["fork"]
    (fork,) = world.details("fork")
    assert (fork["feed"], fork["remote"], fork["sequence"]) == (FEED, "forker@sim", sequence)
    assert world.idle


def test_e8_erasing_a_branch_lets_the_other_one_in(world):
    world.load(MESSAGES[:3])
    forker = world.puppet("forker", {FEED: off(5)})
    forker.say(*BRANCH[3:])
    world.submit("erase", peer="alice", author=FEED)
    world.do("follow", author=FEED, again=True)
    assert forker.hear(FEED)[-1] == on(0)
    forker.say(*BRANCH)
    assert world.ids() == ids_of(BRANCH)
