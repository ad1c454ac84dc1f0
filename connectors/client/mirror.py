"""Mirrors: Kafka topics copied between sites through signed logs."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import msgspec

from ...schemas.errors import Refused, UsageError, quoted
from ...schemas.mirror.declaration import MIRROR
from ...schemas.mirror.names import PROTOCOL, carrier_name, split_mirror
from ...schemas.mirror.plan import PublishPlan, SubscribePlan, retention_ms
from ...schemas.mirror.status import MirrorStatus, active_mirrors, mirror_in, status_of
from ...schemas.mirror.summary import MirrorSummary
from ...schemas.names import SITE_KEY, peer_key
from ...schemas.validation import nearest
from ..clock import now_ms
from ..health.survey import allow_for
from .adopted import site_key_in
from .base import BaseClient
from .mirror_results import (
    MirrorPattern,
    MirrorPaused,
    MirrorRemoved,
    Offsets,
    Published,
    Skipped,
    Subscribed,
    Verified,
)

if TYPE_CHECKING:
    from ..mirror.copies import Copy


class MirrorClient(BaseClient):
    def mirror_publish(
        self,
        topic: str | None = None,
        *,
        pattern: str | None = None,
        to: Sequence[str] | None = None,
        retain: str | None = None,
        cluster: str | None = None,
    ) -> Published:
        """Sign a topic, or each that matches `pattern`. `retain` is an age such as "36h"."""
        if (topic is None) == (pattern is None):
            raise UsageError("give one of a topic and a pattern")
        retention_ms(retain)
        topic = topic and topic.removeprefix(f"{self.site}/")
        sites = None if to is None else [to] if isinstance(to, str) else list(to)
        return self.call(PublishPlan(topic, pattern, sites, retain, cluster).to_command(self.site))

    def mirror_subscribe(
        self,
        mirror: str,
        *,
        into: str | None = None,
        relay_only: bool = False,
        cluster: str | None = None,
        site_key: str | None = None,
    ) -> Subscribed:
        return self.call(SubscribePlan(mirror, into, relay_only, cluster, site_key).to_command())

    def mirror_list(self) -> list[MirrorStatus]:
        """From `directory`, so it never waits for the query."""
        return self._statuses(active_mirrors(self.directory()))

    def mirror_patterns(self) -> list[MirrorPattern]:
        summary = self.summary_of(SITE_KEY)
        rules = summary.protocols.get(PROTOCOL, {}).get("patterns", ()) if summary else ()
        return [MirrorPattern(pattern=rule["pattern"], **rule["publication"]) for rule in rules]

    def mirror_status(self, mirror: str) -> MirrorStatus:
        return self._statuses([self._mirror(mirror)])[0]

    def mirror_pause(self, mirror: str) -> MirrorPaused:
        return self.call({"op": "mirror.pause", "mirror": mirror})

    def mirror_resume(self, mirror: str) -> MirrorPaused:
        return self.call({"op": "mirror.resume", "mirror": mirror})

    def mirror_skip(self, mirror: str, *, partition: int | None = None) -> Skipped:
        return self.call({"op": "mirror.skip", "mirror": mirror, "partition": partition})

    def mirror_remove(
        self, mirror: str | None = None, *, pattern: str | None = None, cluster: str | None = None
    ) -> MirrorRemoved:
        if (mirror is None) == (pattern is None):
            raise UsageError("give one of a mirror and a pattern")
        if pattern is None:
            return self.call({"op": "mirror.remove", "mirror": mirror})
        return self.call({"op": "mirror.remove_pattern", "pattern": pattern, "cluster": cluster})

    def mirror_verify(
        self, mirror: str, *, progress: Callable[[int], None] = lambda _: None
    ) -> Verified:
        """Check the copy against the origin's signatures. `fault` is None if it is as signed."""
        from ..mirror.verify import verify_copy

        behind = self.mirror_status(mirror)["records_behind"]
        verdict = verify_copy(self._copy(mirror), progress)
        return Verified(
            mirror=mirror,
            into=verdict.into,
            partitions=msgspec.to_builtins(verdict.partitions),
            fault=msgspec.to_builtins(verdict.fault),
            records_behind=behind,
        )

    def mirror_offsets(self, mirror: str, group: str, *, apply: bool = False) -> Offsets:
        """A source group's position in the copy. `apply` commits it for an idle group."""
        from ..mirror.offsets import apply_positions, translate_positions

        copy = self._copy(mirror)
        sent = self.call({"op": "mirror.positions", "mirror": mirror, "group": group})
        positions = translate_positions(copy, sent)
        if apply:
            apply_positions(copy, group, positions)
        return Offsets(
            mirror=mirror,
            into=copy.topic.name,
            group=group,
            time=sent["time"],
            positions=msgspec.to_builtins(positions),
            applied=apply,
        )

    def _statuses(self, shown: list[MirrorSummary]) -> list[MirrorStatus]:
        found = [status_of(each, now_ms()) for each in shown]
        if MIRROR.roster and any(each["state"] == "caught_up" for each in found):
            allow_for(self.report(), MIRROR.roster, found)
        return found

    def _mirror(self, mirror: str) -> MirrorSummary:
        split_mirror(mirror)
        record = self.summary_of(peer_key(carrier_name(mirror)))
        shown = record and mirror_in(record)
        if not shown or not shown.is_active:
            hint = nearest(mirror, [each.mirror for each in active_mirrors(self.directory())])
            raise Refused("unknown_mirror", f"this site has no mirror {quoted(mirror)}{hint}")
        return shown

    def _copy(self, mirror: str) -> "Copy":
        from ..mirror.copies import open_copy

        shown = self._mirror(mirror)
        return open_copy(self.access, self.config, site_key_in(self._site_summary()), shown)
