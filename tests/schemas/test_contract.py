import json
import re

import pytest
from jsonschema import Draft202012Validator

from peerloom.schemas import topics
from peerloom.schemas.contract import CONTRACT_TOPICS, json_schema
from peerloom.schemas.errors import Refused
from peerloom.schemas.registry import parse_command
from peerloom.simulation.network import Network
from support.docs import examples, fits
from support.paths import ROOT


def validator(topic):
    schema = json_schema(topic)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_manuals_commands_give_the_results_and_the_delivery_that_it_shows():
    lines = [json.loads(line) for line in examples("docs/kafka.md", "jsonl")[0].splitlines()]
    network = Network(sites=("main",))
    for command, shown in zip(lines[::2], lines[1::2], strict=True):
        network.inject(topics.COMMANDS, f"peer/{command['peer']}", json.dumps(command).encode())
        network.settle()
        actual = [each for each in network.records(topics.RESULTS) if each["kind"] == "result"][-1]
        assert fits(shown, actual), actual
    (delivery,) = network.records(topics.DELIVERED)
    assert fits(json.loads(examples("docs/kafka.md", "json")[0]), delivery), delivery


def test_all_that_a_site_publishes_fits_the_schemas():
    network = Network()
    for peer in ("alice", "bob"):
        network.call("peer.create", peer=peer)
    network.call("follow", peer="bob", author="alice")
    network.call("connect", peer="alice", to="bob")
    network.call("send", peer="alice", text="hello")
    network.submit("send", peer="nobody", text="hello")
    network.settle()
    published = {topic: network.records(topic) for topic in network.sites["sim"].published}
    published[topics.DIRECTORY] = list(map(json.loads, network.sites["sim"].directory.values()))
    assert {each["kind"] for each in published[topics.RESULTS]} == {"result", "event"}
    assert published.keys() == set(CONTRACT_TOPICS) - {topics.COMMANDS}
    for topic, records in published.items():
        check = validator(topic)
        assert records and all(map(check.is_valid, records)), topic
        assert not check.is_valid(records[0] | {"v": 2})


@pytest.mark.parametrize(
    ("command", "valid"),
    [
        ({"op": "ping"}, True),
        ({"op": "ping", "v": 1, "id": "x"}, True),
        ({"op": "send", "peer": "a", "text": "hi"}, True),
        ({"op": "send", "peer": "a", "protocol": "ebt", "content": {"type": "post"}}, True),
        ({"op": "follow", "peer": "a", "authors": ["b"]}, True),
        ({"op": "ping", "v": 2}, False),
        ({"op": "ping", "id": ""}, False),
        ({"op": "ping", "protocol": "ebt"}, False),
        ({"op": "send", "peer": "a", "txet": "hi"}, False),
        ({"op": "send", "peer": "a", "text": 1}, False),
        ({"op": "connect", "peer": "a"}, False),
        ({"op": "fly"}, False),
        ({"peer": "a"}, False),
    ],
)
def test_the_schema_of_commands_agrees_with_the_site(command, valid):
    try:
        accepted = bool(parse_command(json.dumps(command).encode()))
    except Refused:
        accepted = False
    assert validator(topics.COMMANDS).is_valid(command) == accepted == valid


def test_the_manual_lists_every_error_code():
    sources = [path for part in ("schemas", "state") for path in (ROOT / part).glob("*.py")]
    codes = {
        code for path in sources for code in re.findall(r'Refused\(\s*"(\w+)"', path.read_text())
    }
    manual = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert len(codes) > 10 and {code for code in codes if f"`{code}`" not in manual} == set()


@pytest.mark.parametrize("topic", CONTRACT_TOPICS)
def test_the_schemas_in_the_manual_are_current(topic):
    published = json.loads((ROOT / f"docs/contract/v1/{topic}.json").read_text("utf-8"))
    assert published == json.loads(json.dumps(json_schema(topic))), "run `make contract`"
