"""Which sites a carrier links with, and what it says while none supplies it."""

from ...schemas import topics
from ...schemas.limits import MIB
from ...schemas.mirror.names import split_mirror
from ...schemas.mirror.summary import MirrorSummary, Stop
from ...schemas.names import name_of, site_of
from ..context import Context
from ..trees.saved import Feed
from ..trees.sessions import MORE_TO_COME
from .logs import Logs
from .saved import Carrier

REDIAL_MS = 20_000
ALONE_MS = 30_000
FORGIVE_MS = 60_000
PROBE_MS = 60_000
# Most of a wave of cuts, and how long one waits for a link to have room for that.
WAVE_ROOM_BYTES = 52 * MIB
FULL_MS = 10_000


def allowed_sites(shown: MirrorSummary, trusted: dict[str, bytes]) -> dict[str, bytes | None]:
    """At the origin. A named site that it never trusted may have the mirror through others."""
    named = (shown.publication and shown.publication.to) or sorted(trusted)
    return {s: trusted.get(s) for s in named if s in trusted or not shown.revoked.get(s)}


class Mesh:
    def __init__(self, context: Context, carrier: Carrier) -> None:
        self._context = context
        self._carrier = carrier
        self._shown = carrier.shown

    @property
    def origin(self) -> str:
        return split_mirror(self._shown.mirror)[0]

    def allows(self, remote: str) -> bool:
        shown, site = self._shown, site_of(remote)
        key = (self._context.trusted_sites() or {}).get(site)
        if not shown.is_active or name_of(remote) != self._context.name or key is None:
            return False
        if site == self.origin:
            return key == shown.origin_key
        # Until the origin's terms have come, there is nothing to give away.
        return shown.allowed is None or shown.allowed.get(site, b"") in (None, key)

    def refused_by(self, remote: str) -> None:
        if remote not in self._context.remotes():
            self._carrier.redials[site_of(remote)] = self._context.now + REDIAL_MS

    def tend(self) -> None:
        """Only subscribers dial, so a site that does not carry the mirror is never sent it."""
        context, shown, redials = self._context, self._shown, self._carrier.redials
        trusted = context.trusted_sites()
        if trusted is None:
            return
        if terms := shown.publication:
            shown.allowed, shown.retain_ms = allowed_sites(shown, trusted), terms.retain_ms
        for remote in context.remotes():
            if not self.allows(remote):
                context.close(remote)
        dials = shown.subscription is not None and self.origin != context.site
        wanted = [site for site in trusted if dials and self.allows(f"{context.name}@{site}")]
        for site in [each for each in redials if each not in wanted]:
            del redials[site]
        for site in wanted:
            remote = f"{context.name}@{site}"
            if context.is_up(remote):
                redials.pop(site, None)
            elif redials.get(site, 0) <= context.now:
                context.open(remote)

    def probe(self) -> None:
        """An idle link does not notice that its other end is gone, or has forgotten it."""
        carrier, now = self._carrier, self._context.now
        if self.origin == self._context.site or not carrier.trees.sessions:
            carrier.probes_at = None
            return
        if carrier.probes_at is not None and carrier.probes_at <= now:
            carrier.probes_at = None
            for remote, session in carrier.trees.sessions.items():
                if session.open and self._context.room(remote) > 0:
                    self._context.send(remote, topics.NOTE, b"{}" + MORE_TO_COME)
        carrier.probes_at = carrier.probes_at or now + PROBE_MS

    def forgive(self, logs: Logs) -> None:
        """A supplier that lacked or spoilt one block may be the only one with the next."""
        carrier = self._carrier
        if carrier.forgives_at is None or carrier.forgives_at > self._context.now:
            return
        carrier.forgives_at = None
        for partition, log in enumerate(self._shown.logs):
            feed, stop = logs.of(partition), log.stops.get("fetch")
            for view in (each for each in feed.views.values() if each.distrusted):
                view.distrusted = False
                logs.touch(feed)
            if stop is not None and stop.code == "bad_block" and log.log_behind_since is None:
                del log.stops["fetch"]

    def find_forks(self, touched: list[Feed]) -> None:
        """At the origin: a site that holds more than was signed here has an earlier log."""
        for feed in (each for each in touched if each.followed):
            log = self._shown.logs[int(feed.id)]
            signed = max(feed.sequence, log.goal.sequence if log.goal else 0)
            ahead = [remote for remote, view in feed.views.items() if (view.held or 0) > signed]
            log.stops.pop("fetch", None)
            if ahead:
                log.stops["fetch"] = Stop(
                    "fork",
                    f"{self._shown.mirror} (partition {feed.id}): site {site_of(ahead[0])!r} holds "
                    "more blocks than the origin, which has lost its state and begun again; "
                    "publish the topic under another name",
                )

    def pace(self) -> None:
        """At the origin: a block that no link has room for is stored, and read back at great cost.

        Only the fastest site is waited for, and none that has fallen behind the window.
        """
        context, shown, carrier = self._context, self._shown, self._carrier
        sessions = carrier.trees.sessions.items()
        rooms = [context.room(r) for r, each in sessions if carrier.windows or not each.sending]
        if not rooms or max(rooms) >= WAVE_ROOM_BYTES:
            shown.full_until = None
        elif shown.full_until is None:
            shown.full_until = context.now + context.patience(FULL_MS)

    def report(self, touched: list[Feed]) -> None:
        """Once suppliers are chosen: show them, and say why a log cannot move."""
        carrier, shown = self._carrier, self._shown
        sessions = carrier.trees.sessions
        shown.sites = sorted(map(site_of, sessions))
        shown.links = sorted(map(site_of, self._context.remotes()))
        if shown.subscription is None or self.origin == self._context.site:
            carrier.alone_since = None
            shown.stops.pop("fetch", None)
            return
        carrier.alone_since = None if sessions else carrier.alone_since or self._context.now
        if stop := self._why_cut_off():
            shown.stops["fetch"] = stop
        else:
            shown.stops.pop("fetch", None)
        for feed in (each for each in touched if each.followed):
            partition = int(feed.id)
            log, offer = shown.logs[partition], carrier.offers.get(partition)
            log.supplier = feed.supplier and site_of(feed.supplier)
            views = feed.views.values()
            if any(view.distrusted for view in views):
                carrier.forgives_at = carrier.forgives_at or self._context.now + FORGIVE_MS
            is_served = any(not v.distrusted and (v.held or 0) > feed.sequence for v in views)
            if offer is not None and not is_served:
                log.stops["fetch"] = offer.stop

    def deadline(self) -> int | None:
        alone, moments = self._carrier.alone_since, [*self._carrier.redials.values()]
        moments += (self._carrier.forgives_at or 0, self._carrier.probes_at or 0)
        if alone is not None:
            moments.append(alone + ALONE_MS)
        return min((each for each in moments if each > self._context.now), default=None)

    def _why_cut_off(self) -> Stop | None:
        shown, origin, alone = self._shown, self.origin, self._carrier.alone_since
        if origin in self._carrier.redials:
            return Stop(
                "not_offered",
                f"site {origin!r} does not offer {shown.mirror} to this site; publish it there, "
                f"with `--to {self._context.site}` if it names sites",
            )
        if alone is not None and alone + ALONE_MS <= self._context.now:
            return Stop(
                "no_supplier",
                f"no site has answered for {shown.mirror}; check that it is published, and that "
                "the relays to and from a site that has it are running",
            )
        return None
