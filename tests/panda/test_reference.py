import json
import subprocess

import pytest

from peerloom.schemas.panda.bamboo import has_skiplink, lipmaa
from peerloom.simulation.panda import read_log
from support.panda import CHAT, Pandas
from support.paths import REFERENCE

pytestmark = pytest.mark.reference


def p2panda_js(task, argument):
    command = ["node", REFERENCE / "panda.mjs", task]
    return json.loads(subprocess.check_output(command, input=json.dumps(argument).encode()))


def test_p2panda_js_verifies_the_entries_and_operations_that_we_write():
    network = Pandas("alice")
    network.call("send", peer="alice", schema="blob_v1", messages=[{"text": "filler"}] * 250)
    related = network.ids("alice")[0]
    content = {"b": "é🐼", "aa": -(2**63), "f": 1.5, "g": 0.1, "ok": True}
    content |= {"raw": {"bytes": "00ff"}, "list": [related], "pinned": [[related]]}
    document = network.call("send", peer="alice", schema=CHAT, content=content)["messages"][0]["id"]
    for number in range(260):
        network.submit("document.update", peer="alice", document=document, content={"n": number})
    network.call("document.delete", peer="alice", document=document)
    log = read_log(network, "alice")
    damaged = log[0]["message"] | {"entry": log[0]["message"]["entry"][:-4] + "0000"}
    *verdicts, refused = p2panda_js("verify", [*(entry["message"] for entry in log), damaged])
    assert "error" in refused and len(verdicts) == 512
    names = {"id": "id", "publicKey": "author", "logId": "log_id", "seqNum": "sequence"}
    names |= {"schemaId": "schema", "action": "action"}
    for ours, theirs in zip(log, verdicts, strict=True):
        assert {name: theirs[name] for name in names} == {n: str(ours[k]) for n, k in names.items()}
        assert theirs.get("previous", []) == ours["previous"]
    assert verdicts[250]["fields"] == content | {"aa": str(-(2**63)), "raw": "00ff"}


def test_we_verify_the_entries_and_operations_that_p2panda_js_writes():
    skiplinks = [lipmaa(seq) if has_skiplink(seq) else None for seq in range(1, 131)]
    plan = {"schemaId": CHAT, "logId": str(2**64 - 1), "skiplinks": skiplinks}
    written = p2panda_js("write", plan)
    network = Pandas("alice")
    assert network.give("alice", *written) == {"imported": 130, "duplicates": 0}
    log = read_log(network, "alice")
    assert [{"id": entry["id"], **entry["message"]} for entry in log] == written
    assert (log[-1]["action"], log[-1]["log_id"]) == ("delete", 2**64 - 1)
    assert log[1]["content"] == {
        "aa": 2**63 - 1,
        "b": "é🐼 1",
        "c": 0.1,
        "raw": {"bytes": "00ff"},
        "seen": [written[0]["id"]],
    }
