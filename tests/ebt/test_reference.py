"""Against Node: its JSON, and the real epidemic-broadcast-trees."""

import json
import random
import struct
import subprocess

import pytest

from peerloom.schemas.ebt.canonical import parse, stringify, stringify_slowly
from support.ebt import World, make_feed
from support.paths import REFERENCE

pytestmark = pytest.mark.reference

KEYS = ["a", "b", "", "0", "1", "01", "10", "-1", "1.5", "4294967294", "4294967295", "٣", "é", ":"]
UNITS = [*range(0x30), 0x5C, 0x7F, 0x80, 0xE9, 0x2028, 0xFEFF, 0xFFFF, 0x1F600, 0xD83D, 0xDE00]


def random_number(dice):
    double = struct.unpack("d", dice.randbytes(8))[0]
    return dice.choice(
        [
            repr(double) if double - double == 0 else "-0",
            str(dice.randint(-(10 ** dice.randint(0, 25)), 10 ** dice.randint(0, 25))),
            str(2 ** dice.randint(50, 66) + dice.randint(-2, 2)),
            f"{dice.randint(-999, 999)}e{dice.randint(-12, 24)}",
            f"{dice.randint(0, 9)}.0E{dice.randint(-400, 400)}",
            repr(dice.random() * 10 ** dice.randint(-8, 22)),
            repr(dice.getrandbits(53) / 2 ** dice.randint(1, 12)),
        ]
    )


def random_json(dice, depth=0):
    kind = dice.randrange(6 if depth < 4 else 4)
    if kind == 0:
        return dice.choice(["null", "true", "false"])
    if kind == 1:
        return json.dumps("".join(map(chr, dice.choices(UNITS, k=dice.randrange(5)))))
    if kind < 4:
        return random_number(dice)
    items = [random_json(dice, depth + 1) for _ in range(dice.randrange(4))]
    if kind == 4:
        return f"[{', '.join(items)}]"
    return "{" + ",".join(f'"{dice.choice(KEYS)}": {item}' for item in items) + "}"


@pytest.mark.parametrize("count", [20_000, pytest.param(500_000, marks=pytest.mark.slow)])
def test_both_paths_of_canonical_json_give_the_bytes_that_node_gives(count):
    dice = random.Random(count)
    documents = [random_json(dice).encode() for _ in range(count)]
    every_character = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x10400)]))
    documents.append(json.dumps(every_character).encode())
    node = subprocess.run(
        ["node", REFERENCE / "ebt-stringify.js"],
        input=b"\n".join(documents),
        capture_output=True,
        check=True,
    )
    for document, (compact, indented) in zip(documents, json.loads(node.stdout), strict=True):
        value, expected = parse(document), (compact.encode(), indented.encode())
        assert stringify(value) == expected, document
        assert stringify_slowly(value) == expected, document


class Reference:
    """The Node peer, with a puppet that carries its frames to and from `alice`."""

    def __init__(self, process, client):
        self.process = process
        self.client = client
        self.world = World("alice")
        self.puppet = None
        self.unsent = []
        self.feed = self.ask("publish", contents=[])["feed"]

    def ask(self, op, **fields):
        print(json.dumps({"op": op, **fields}), file=self.process.stdin, flush=True)
        self.latest = json.loads(self.process.stdout.readline())
        self.unsent += [frame.encode() for frame in self.latest["frames"]]
        return self.latest

    def connect(self):
        self.puppet = self.world.puppet("node", dials=self.client)
        self.ask("connect", remote=self.world.feed("alice"), client=self.client)

    def disconnect(self):
        self.world.do("disconnect", to="node")
        self.ask("disconnect")
        self.unsent.clear()

    def converge(self, count):
        for _ in range(20):
            self.ask("write", frames=[frame.decode() for frame in self.puppet.take()])
            frames, self.unsent = self.unsent, []
            self.puppet.say(*frames)
            if not frames and not self.puppet.incoming:
                break
        else:
            pytest.fail("the two peers never fell silent")
        assert self.latest["errors"] == [] and self.world.dead() == []
        assert self.world.ids() == self.latest["ids"] and len(self.latest["ids"]) == count

    def both_write(self, count):
        content = {"type": "post", "text": "é😀\n", "7": [1e21, 0.1, {}], "n": 2**53}
        self.ask("publish", contents=[content] * count)
        self.world.do("send", messages=[{"content": content}] * count)

    def follow_each_other(self):
        self.ask("follow", feed=self.world.feed("alice"), value=True)
        self.world.do("follow", author=self.feed)


@pytest.fixture(params=[True, False], ids=["node dials", "we dial"])
def node(request):
    command = ["node", REFERENCE / "ebt-peer.js"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8") as process:
        yield Reference(process, request.param)


def test_backlogs_live_messages_and_a_second_session_converge_both_ways(node):
    node.follow_each_other()
    node.both_write(150)
    node.connect()
    node.converge(300)
    node.both_write(3)
    node.converge(306)
    node.disconnect()
    node.both_write(2)
    node.connect()
    node.converge(310)
    assert node.world.counter("ebt_duplicates") == 0
    assert node.world.status()["behind"] == 0 and node.world.details("caught_up")


def test_feeds_that_were_skipped_at_the_opening_still_flow(node):
    node.follow_each_other()
    node.both_write(2)
    node.connect()
    node.converge(4)
    for _ in range(2):
        node.disconnect()
        node.connect()
        node.converge(4)
    node.both_write(1)
    node.converge(6)


def test_following_in_the_middle_of_a_session_converges(node):
    node.connect()
    node.converge(0)
    node.both_write(2)
    node.follow_each_other()
    node.converge(4)


def test_a_request_that_we_turned_down_is_served_once_we_have_the_feed(node):
    feed, messages = make_feed("third", 5)
    node.ask("follow", feed=feed, value=True)
    node.connect()
    node.converge(0)
    node.world.load(messages)
    node.converge(5)


def test_following_again_resumes_a_feed(node):
    node.follow_each_other()
    node.connect()
    node.both_write(1)
    node.converge(2)
    node.world.do("unfollow", author=node.feed)
    node.converge(2)
    node.both_write(2)
    node.world.do("follow", author=node.feed)
    node.converge(6)
