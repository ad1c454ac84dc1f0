"""Peers, their links, and the state of the site."""

from collections import Counter
from pathlib import Path
from typing import Any

from ...schemas import commands
from ...schemas.ebt.identity import read_key_file
from ...schemas.errors import Refused, UsageError, quoted
from ...schemas.names import SITE_KEY, check_peer_name, full_address, name_of, site_of
from ...schemas.network import NetworkPlan, load_network
from ...schemas.panda.commands import Announce
from ...schemas.panda.schema_ids import sorted_schemas
from ...schemas.records import Summary
from ...schemas.registry import parse_command
from ...schemas.sds.commands import ConfigureChannel, Leave
from ...schemas.sds.plan import check_configuration
from ...schemas.swarm.plan import with_bootnodes
from ...schemas.validation import nearest
from .adopted import seal_key
from .base import BaseClient, Json, encode_json


class PeerClient(BaseClient):
    def ping(self) -> Json:
        return self.call(commands.Ping())

    def peer_create(
        self,
        peer: str,
        *,
        deliver: bool | None = None,
        key_file: str | Path | None = None,
        sequence: int | None = None,
    ) -> Json:
        """`key_file` adopts a Scuttlebutt identity, whose feed has `sequence` messages."""
        command = commands.CreatePeer(peer=peer, deliver=deliver, sequence=sequence)
        if key_file is not None:
            command.sealed_key = seal_key(peer, read_key_file(Path(key_file)), self.directory())
        return self.call(command)

    def peer_remove(self, peer: str) -> Json:
        """It also leaves the peer's channels, which the bare command does not reach."""
        leaves = [
            Leave(channel=each.name, peer=peer)
            for each in self.directory().values()
            if peer in each.protocols.get("sds", {}).get("members", ())
        ]
        return list(self.call_all([*leaves, commands.RemovePeer(peer=peer)]))[-1]

    def peer_list(self) -> list[Summary]:
        return [
            summary
            for key, summary in sorted(self.directory().items())
            if summary.kind == "peer" and not summary.removed and key != SITE_KEY
        ]

    def connect(self, peer: str, to: str) -> Json:
        remote = full_address(to, self.site)
        if site_of(remote) == self.site:
            self.require_peer(name_of(remote))
        else:
            self._require_site(site_of(remote))
        return self.call(commands.Connect(peer=peer, to=to))

    def disconnect(self, peer: str, to: str) -> Json:
        return self.call(commands.Disconnect(peer=peer, to=to))

    def inspect(self, peer: str) -> Json:
        return self.call(commands.Inspect(peer=peer))

    def apply(self, network: NetworkPlan | str | Path) -> Json:
        """Create what a network file describes. It is checked whole before anything is sent."""
        plan = network if isinstance(network, NetworkPlan) else load_network(Path(network))
        steps = with_bootnodes(plan.to_commands(), self.directory())
        self._check_plan(steps)
        answers = [self.submit(step) for step in self.name_adopted(steps)]
        failures = []
        for step, answer in zip(steps, answers, strict=True):
            try:
                self.wait_raw(answer)
            except Refused as error:
                failures.append((error.code, f"{_describe(step)}: {error}"))
        if failures:
            code, first = failures[0]
            raise Refused(code, f"{len(failures)} of {len(steps)} commands failed, first {first}")
        return {"peers": len(plan.peers), "commands": len(steps)}

    def status(self) -> Json:
        summaries = self.directory()
        counters: Counter[str] = Counter()
        for summary in summaries.values():
            counters.update(summary.counters)
        live = [each for key, each in sorted(summaries.items()) if key != SITE_KEY]
        return {
            "site": self.site,
            "bootstrap": self.access.bootstrap,
            "peers": [each for each in live if each.kind == "peer" and not each.removed],
            "channels": [each for each in live if each.kind == "channel"],
            "counters": dict(sorted(counters.items())),
        }

    def _require_site(self, site: str) -> None:
        summary = self.directory().get(SITE_KEY)
        trusted = summary.protocols.get("sites", {}).get("trusted", {}) if summary else {}
        if site not in trusted:
            hint = nearest(site, [*trusted, self.site])
            raise Refused("unknown_site", f"site {site!r} has not been added{hint}")

    def _check_plan(self, steps: list[dict[str, Any]]) -> None:
        peers = [each for each in self.directory().values() if each.kind == "peer"]
        removed = {each.name for each in peers if each.removed}
        known = {each.name for each in peers} - removed
        for step in steps:
            try:
                command = parse_command(encode_json(step))
                if isinstance(command, commands.CreatePeer):
                    if check_peer_name(command.peer) in removed:
                        raise Refused("peer_removed", "that name was removed and cannot return")
                    known.add(command.peer)
                if isinstance(command, Announce):
                    sorted_schemas(command.schemas)
                if isinstance(command, ConfigureChannel):
                    check_configuration(command, self.directory().get(command.key()), self.site)
                for name in self._local_names(step):
                    if name not in known:
                        hint = nearest(name, known)
                        raise Refused("unknown_peer", f"there is no peer {quoted(name)}{hint}")
            except Refused as error:
                raise UsageError(f"nothing was applied: {_describe(step)}: {error}") from None

    def _local_names(self, step: dict[str, Any]) -> list[str]:
        named = [step.get(key) for key in ("peer", "to", "target", "author")]
        addresses = [
            full_address(each, self.site)
            for each in (*named, *step.get("authors", ()), *(step.get("bootnodes") or ()))
            if isinstance(each, str) and not is_feed_id(each)
        ]
        if step["op"] == "connect" and addresses[0] == addresses[-1]:
            raise Refused("bad_command", "a peer cannot be connected with itself")
        return [name_of(each) for each in addresses if site_of(each) == self.site]


def is_feed_id(author: str) -> bool:
    return author.startswith("@")


def _describe(step: dict[str, Any]) -> str:
    target = step.get("channel") or step.get("peer")
    return f"{quoted(step.get('op'))}" + (f" at {quoted(target)}" if target else "")
