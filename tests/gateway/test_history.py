"""`createHistoryStream`, served and requested."""

import json

import pytest

from peerloom.connectors.gateway import pulls
from support.ebt import ids_of, make_feed, on
from support.gateway import Scripted, wait

HISTORY = "createHistoryStream"


def items_of(remote, request):
    *items, end = [
        packet.body
        for packet in remote.hear_until(lambda packet: packet.request == -request and packet.end)
        if packet.request == -request
    ]
    assert end is True
    return items


def await_request(remote, feed):
    def asks(packet):
        return packet.request > 0 and not packet.end and packet.body["args"][0].get("id") == feed

    packet = remote.hear_until(asks)[-1]
    return -packet.request, packet.body["args"][0]["seq"]


def test_a_served_stream_honours_its_options(hosted):
    sent = hosted.send(5)
    unknown, _ = make_feed("unknown", 0)
    with Scripted(hosted.start()) as remote:

        def history(**options):
            return items_of(remote, remote.call(HISTORY, "source", **{"id": hosted.feed} | options))

        whole = history()
        assert [item["key"] for item in whole] == sent
        assert {tuple(item) for item in whole} == {("key", "value", "timestamp")}
        assert history(seq=4, keys=False) == [item["value"] for item in whole[3:]]
        assert history(sequence=2, limit=2, live=True, values=False) == sent[1:3]
        assert history(seq=6) == history(old=False) == history(id=unknown) == []
        sent += hosted.send(2)
        wait(lambda: history(seq=5, values=False) == sent[4:])
        for wrong in ({"id": "alice"}, {"id": hosted.feed, "seq": "1"}):
            request = remote.call(HISTORY, "source", **wrong)
            error = remote.hear_until(lambda packet: packet.request == -request)[-1]  # noqa: B023
            assert error.end and "must be" in error.body["message"]
    assert hosted.summary().protocols["ebt"]["behind"] == 0


def test_live_streams_of_one_feed_each_get_every_message_once(hosted):
    hosted.send(3)
    with Scripted(hosted.start()) as remote:
        options = {"id": hosted.feed, "live": True, "keys": False}
        late = remote.call(HISTORY, "source", seq=3, limit=3, **options)
        remote.sequences_until(3)
        early = remote.call(HISTORY, "source", seq=1, limit=6, **options)
        hosted.send(3)
        heard = remote.hear_until(lambda packet: packet.request == -early and packet.end)
        for request, expected in ((late, [4, 5]), (early, [1, 2, 3, 4, 5, 6])):
            messages = [each.body for each in heard if each.request == -request and not each.end]
            assert [each["sequence"] for each in messages] == expected

        *allowed, refused = (remote.call(HISTORY, "source", seq=9, **options) for _ in range(9))
        assert "too many" in remote.hear_until(lambda p: p.request == -refused)[-1].body["message"]
        remote.say(allowed[0], True, end=True)
        assert items_of(remote, allowed[0]) == []
    assert hosted.await_event("disconnected")["streams_refused"] == 1


def test_a_feed_that_is_not_shared_is_served_only_once_it_is(hosted):
    feed, messages = make_feed("author", 2)
    hosted.load(messages)
    with Scripted(hosted.start()) as remote:
        hosted.call("block", author=feed, target=remote.feed)
        live = remote.call(HISTORY, "source", id=feed, live=True, limit=2, values=False)
        assert items_of(remote, remote.call(HISTORY, "source", id=feed)) == []
        hosted.call("unblock", author=feed, target=remote.feed)
        assert items_of(remote, live) == ids_of(messages)


def test_history_is_served_beside_ebt_and_a_late_ebt_request_ends_the_fallback(hosted):
    sent = hosted.send(2)
    with Scripted(hosted.start(ebt_wait_seconds=0)) as remote:
        pull, _ = await_request(remote, hosted.feed)
        session = remote.call("ebt.replicate", "duplex", version=3)
        assert remote.hear()[:4] == (-pull, True, True, True)
        remote.hear()
        remote.say(session, {hosted.feed: on(0)})
        assert remote.sequences_until(2) == [1, 2]
        assert (
            items_of(remote, remote.call(HISTORY, "source", id=hosted.feed, values=False)) == sent
        )
    assert [each["mode"] for each in hosted.named("replicating")] == ["history", "ebt"]


def test_a_waiting_server_that_offers_ebt_gets_a_session(hosted):
    hosted.send(1)
    with Scripted(hosted.start(ebt_wait_seconds=0, offer_ebt=True)) as remote:
        offer = remote.hear()
        assert offer.body["args"] == [{"version": 3, "format": "classic"}]
        remote.say(-offer.request, {hosted.feed: on(0)})
        assert remote.sequences_until(1) == [1]


@pytest.mark.parametrize("room", [1 << 20, 4000])
def test_a_history_in_reverse_is_put_in_order_whatever_the_room(hosted, monkeypatch, room):
    monkeypatch.setattr(pulls, "EARLY_BYTES", room)
    feed, messages = make_feed("author", 30)
    hosted.call("follow", author=feed)
    with Scripted(hosted.start(ebt_wait_seconds=0, review_seconds=0.2)) as remote:
        first = 1
        while first <= 30:
            request, first = await_request(remote, feed)
            wrapped = [{"key": each.id, "value": json.loads(each.compact)} for each in messages]
            remote.say(request, *reversed(wrapped[first - 1 :]))
            remote.say(request, True, end=True)
        wait(lambda: hosted.ids(feed) == ids_of(messages))
    assert (hosted.await_event("disconnected")["early_dropped"] > 0) == (room == 4000)
    assert not hosted.inside(lambda: hosted.network.records("dead"))


def test_every_connection_asks_again_for_a_feed_that_was_level(hosted):
    feed, messages = make_feed("author", 2)
    hosted.call("follow", author=feed)
    address = hosted.start(ebt_wait_seconds=0)
    for held, message in enumerate(messages):
        with Scripted(address) as remote:
            request, first = await_request(remote, feed)
            assert first == held + 1
            remote.say(request, message.compact)
            wait(lambda: hosted.held() == held + 1)  # noqa: B023
            if held:
                hosted.call("unfollow", author=feed)
                assert remote.hear_until(lambda packet: packet.end)[-1].request == -request
