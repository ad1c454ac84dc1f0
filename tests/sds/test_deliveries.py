"""A burst in a large channel reaches `delivered` over several batches."""

import pytest

from peerloom.schemas.errors import Refused
from peerloom.simulation.network import Faults
from peerloom.state.sds import limits
from support.sds import HOUR, Room

MEMBERS = [f"member-{number}" for number in range(12)]
# Room for about five records, so that one message is split between batches.
ALLOWANCE = 1500


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(limits, "DELIVERED_BYTES", ALLOWANCE)


def delivered_ids(room, member):
    return [record["id"] for record in room.delivered(member)]


@pytest.mark.parametrize(("deliver", "readers"), [("members", MEMBERS), ("channel", [None])])
def test_no_batch_exceeds_its_allowance_and_every_record_comes_once_in_order(deliver, readers):
    room = Room(*MEMBERS, deliver=deliver)
    published = room.network.sites["sim"].published["delivered"]
    sent = room.burst(MEMBERS[0], 30)
    assert room.ids(MEMBERS[-1]) == sent and room.summary()["pending_deliveries"]
    while room.summary()["pending_deliveries"]:
        before = len(published)
        # Each refusal makes the host begin another step within the batch.
        for _ in range(3):
            room.network.submit("send", channel="room", peer="stranger", text="x")
        room.network.run_batch()
        assert 0 < sum(map(len, published[before:])) < ALLOWANCE + len(published[-1])
    for reader in readers:
        numbered = [(record["number"], record["id"]) for record in room.delivered(reader)]
        assert numbered == list(enumerate(sent, 1))


def test_pending_deliveries_go_out_unprompted_and_survive_crashes():
    room = Room(*MEMBERS)
    room.network.faults = Faults(crash=0.3)
    sent = room.burst(MEMBERS[0], 10)
    assert room.network.settle() and room.network.crashes
    for member in MEMBERS:
        assert list(dict.fromkeys(delivered_ids(room, member))) == sent


def test_a_newcomer_does_not_inherit_the_pending_deliveries_of_its_seat():
    room = Room(*MEMBERS)
    sent = room.burst(MEMBERS[0], 20)
    room.call("leave", peer=MEMBERS[5])
    room.join("newcomer")
    assert room.summary()["pending_deliveries"] and room.network.settle()
    assert delivered_ids(room, "newcomer") == sent


def test_a_full_backlog_refuses_new_messages_until_it_has_drained(monkeypatch):
    monkeypatch.setattr(limits, "BACKLOG_BYTES", 1000)
    monkeypatch.setattr(limits, "RESERVE_BYTES", 1000)
    room = Room.open(*MEMBERS)
    sent = room.burst(MEMBERS[0], 20)
    with pytest.raises(Refused, match="wait to be published") as refusal:
        room.send(MEMBERS[0], "too soon")
    guest = room.outsider("from outside")
    room.hear(guest)
    assert (refusal.value.code, room.counter("overflow:deliveries")) == ("busy", 1)
    room.wait(HOUR)
    sent += [room.hear(guest), room.send(MEMBERS[0], "in time")]
    room.wait(HOUR)
    assert all(delivered_ids(room, member) == sent for member in MEMBERS)


def test_a_flooding_member_leaves_room_for_quiet_ones(monkeypatch):
    monkeypatch.setattr(limits, "BACKLOG_BYTES", 1000)
    monkeypatch.setattr(limits, "SHARE_BYTES", 1000)
    room, (flooder, quiet, reader) = Room(*MEMBERS), MEMBERS[:3]
    sent = [*room.burst(flooder, 30), room.send(quiet, "me")]
    passing = room.send(quiet, "typing", ephemeral=True)
    with pytest.raises(Refused, match="wait to be published"):
        room.send(flooder, "more")
    assert room.ids(reader) == sent and room.counter("overflow:deliveries") == 0
    assert room.network.settle()
    assert delivered_ids(room, reader) == [*sent, passing]
    # The flooder's share is free again.
    room.burst(quiet, 30)
    room.send(flooder, "quiet now")


def test_outsiders_have_one_share_whatever_they_call_themselves(monkeypatch):
    monkeypatch.setattr(limits, "BACKLOG_BYTES", 1000)
    monkeypatch.setattr(limits, "SHARE_BYTES", 1000)
    room = Room.open(*MEMBERS)
    room.hear(*(room.outsider(f"flood {n}", sender=f"guest-{n}") for n in range(50)))
    assert room.counter("overflow:deliveries") > 40
    assert room.send(MEMBERS[0], "me") in room.ids(MEMBERS[1])
