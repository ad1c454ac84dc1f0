"""Peers and their links."""

import logging
from pathlib import Path

from ...schemas import commands
from ...schemas.config.network import PARTS, NetworkPlan, load_network
from ...schemas.ebt.identity import read_key_file
from ...schemas.errors import Refused, UsageError, quoted
from ...schemas.names import full_address, name_of, site_of
from ...schemas.protocols import PROTOCOLS
from ...schemas.records import Summary
from ...schemas.sites.commands import require_site
from .adopted import seal_key
from .base import Json
from .preflight import Preflight
from .results import Applied, Connected, Created, Disconnected, Identity, Inspected, Removed
from .status import StatusClient

NAMED_FAILURES = 10


class PeerClient(StatusClient):
    def ping(self) -> Identity:
        return self.call(commands.Ping())

    def peer_create(
        self,
        peer: str,
        *,
        deliver: bool | None = None,
        key_file: str | Path | None = None,
        sequence: int | None = None,
    ) -> Created:
        """`key_file` adopts a Scuttlebutt identity, whose feed has `sequence` messages."""
        command = commands.CreatePeer(peer=peer, deliver=deliver, sequence=sequence)
        if key_file is not None:
            command.sealed_key = seal_key(peer, read_key_file(Path(key_file)), self._site_summary())
        return self.call(command)

    def peer_remove(self, peer: str) -> Removed:
        """It also leaves its channels."""
        return self.call(commands.RemovePeer(peer=peer))

    def peer_list(self) -> list[Summary]:
        return [
            summary
            for _, summary in sorted(self.directory().items())
            if summary.kind == "peer" and not summary.removed and not summary.is_sites_own
        ]

    def connect(self, peer: str, to: str) -> Connected:
        remote = full_address(to, self.site)
        if site_of(remote) == self.site:
            self.require_peer(name_of(remote))
        else:
            require_site(site_of(remote), self._trusted(), self.site)
        return self.call(commands.Connect(peer=peer, to=to))

    def disconnect(self, peer: str, to: str) -> Disconnected:
        return self.call(commands.Disconnect(peer=peer, to=to))

    def inspect(self, peer: str) -> Inspected:
        return self.call(commands.Inspect(peer=peer))

    def apply(self, network: NetworkPlan | str | Path) -> Applied:
        """Create what a network file describes. It is checked whole before anything is sent."""
        plan = network if isinstance(network, NetworkPlan) else load_network(Path(network))
        steps = plan.to_commands(self.site)
        for part in PARTS:
            steps = part.complete(steps, self.directory())
        first_listed = len(steps) - len(plan.commands)
        labels = [describe_step(step, index - first_listed) for index, step in enumerate(steps)]
        self._check_plan(steps, labels, is_own=bool(self.config and plan == self.config.network))
        answers = [self.submit(step) for step in steps]
        failures = []
        for label, answer in zip(labels, answers, strict=True):
            try:
                self.wait_raw(answer)
            except Refused as error:
                failures.append((error.code, f"{label}: {error}"))
        if failures:
            named = "; ".join(cause for _, cause in failures[:NAMED_FAILURES])
            more = "; ..." * (len(failures) > NAMED_FAILURES)
            count = f"{len(failures):,} of {len(steps):,} commands failed"
            raise Refused(failures[0][0], f"{count} and the rest were applied: {named}{more}")
        return {"peers": len(plan.peers), "commands": len(steps)}

    def _check_plan(self, steps: list[Json], labels: list[str], *, is_own: bool) -> None:
        preflight = Preflight(self.site, self.directory())
        linked: dict[str, str] = {}
        for step, label in zip(steps, labels, strict=True):
            try:
                for site in preflight.check(step):
                    linked.setdefault(site, label)
            except Refused as error:
                raise UsageError(f"nothing was applied: {label}: {error}") from None
        # Last, since the file's `commands` may add the site.
        for site, label in linked.items():
            try:
                preflight.require_site(site)
            except Refused as error:
                if not is_own:
                    raise UsageError(f"nothing was applied: {label}: {error}") from None
                # `site add` needs a running site, so its own file must not keep it from starting.
                logging.getLogger(__name__).warning("%s waits: %s", label, error)


def describe_step(step: Json, index: int = -1) -> str:
    """`index` is the step's place in the file's `commands`, and negative before them."""
    keys = ("channel", "peer", *(key for each in PROTOCOLS.values() for key in each.targets))
    target = next(filter(None, map(step.get, keys)), None)
    action = quoted(step["op"]) if "op" in step else "the command"
    return f"commands[{index}], " * (index >= 0) + action + f" at {quoted(target)}" * bool(target)
