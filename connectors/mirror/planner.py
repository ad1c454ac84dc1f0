"""Makes Kafka follow what the mirrors' summaries in `directory` ask for.

It remembers nothing that a summary or Kafka could not tell it again, so after any trouble it
simply starts afresh. Each Kafka has a thread of its own, and one that is away holds up no other.
"""

import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future

import msgspec

from ...schemas.config.site import SiteConfig
from ...schemas.errors import PeerloomError, Refused
from ...schemas.keys import SiteKeys
from ...schemas.mirror.names import CARRIER_PREFIX, PROTOCOL
from ...schemas.mirror.reports import Checked
from ...schemas.mirror.summary import MirrorSummary, PatternSummary, Stop
from ...schemas.names import SITE_KEY, peer_key
from ...schemas.records import Problem, Summary
from ..kafka.access import KafkaAccess, Unreachable
from ..kafka.directory import Directory
from .checks import Checks, cluster_of
from .cluster import Cluster, cluster_access
from .duty import Duty, Post, Wishes
from .jobs import AnyJob, AnyOutcome
from .keeping import Keeping
from .lanes import Lanes
from .patterns import Patterns
from .positions import GroupWatch
from .reading import Reading
from .reporting import Reporter
from .rounds import RunRound, read_outcomes, seal_round
from .writing import Writing

# How often a source is asked for new records: soon after the last change, and when all is quiet.
BUSY_SECONDS = 0.25
QUIET_SECONDS = 0.5
QUIET_AFTER_SECONDS = 5
RETRY_SECONDS = 2
# Trouble that may pass shows as a stop once it has lasted this long.
TROUBLE_SECONDS = 15
STOP_SECONDS = 5

_CARRIERS = peer_key(CARRIER_PREFIX)
_LOG = logging.getLogger("peerloom.mirror")


class Planner:
    """Costs nothing until the site has a mirror or a pattern."""

    def __init__(
        self, config: SiteConfig, home: KafkaAccess, keys: SiteKeys, run: RunRound, lanes: int
    ) -> None:
        self.config = config
        self.keys = keys
        self.wishes = Wishes()
        self.stopping = threading.Event()
        self.accesses: dict[str | None, KafkaAccess] = {None: home}
        self.cluster_ids: dict[str | None, str] = {}
        self.lanes = Lanes(self._run_round, lanes)
        self._run = run
        self._lock = threading.Lock()
        self._stewards: dict[str | None, _Steward] = {}

    def follow(self, directory: Directory) -> None:
        """Another thread must keep polling it."""
        with self._lock:
            directory.on_change = self._notice
            self._absorb(dict(directory.summaries))

    def _notice(self, changed: Mapping[str, Summary]) -> None:
        with self._lock:
            self._absorb(changed)

    def _absorb(self, changed: Mapping[str, Summary]) -> None:
        mirrors: dict[str, MirrorSummary] = {}
        patterns = self.wishes.patterns
        for key, summary in changed.items():
            part = summary.protocols.get(PROTOCOL)
            try:
                if key == SITE_KEY:
                    patterns = tuple(msgspec.convert(part or {}, PatternSummary).patterns)
                elif part and key.startswith(_CARRIERS):
                    mirror = msgspec.convert(part, MirrorSummary)
                    mirrors[mirror.mirror] = mirror
            except msgspec.ValidationError:
                # Not written by the query, so it says nothing about the site.
                continue
        if mirrors or patterns != self.wishes.patterns:
            self.wishes = Wishes({**self.wishes.mirrors, **mirrors}, patterns)
            for name in _clusters_in(self.wishes) - self._stewards.keys():
                self._stewards[name] = _Steward(self, name)
            for steward in self._stewards.values():
                steward.woken.set()

    def stop(self) -> None:
        self.stopping.set()
        stewards = list(self._stewards.values())
        for steward in stewards:
            steward.woken.set()
        deadline = time.monotonic() + STOP_SECONDS
        for steward in stewards:
            steward.thread.join(max(deadline - time.monotonic(), 0))
        self.lanes.close(deadline - time.monotonic())

    def _run_round(self, jobs: list[AnyJob]) -> list[AnyOutcome]:
        if self.stopping.is_set():
            raise PeerloomError("the site is stopping")
        sealed = seal_round(self.keys, self.config.secret_file, self.accesses, jobs)
        return read_outcomes(self._run(sealed))


class _Steward:
    """Does the duties at one Kafka."""

    def __init__(self, planner: Planner, name: str | None) -> None:
        self._planner = planner
        self._name = name
        self._reporter: Reporter | None = None
        self._trouble: str | None = None
        self._well_at = time.monotonic()
        self.woken = threading.Event()
        self.thread = threading.Thread(target=self._run, name="mirror planner", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        planner = self._planner
        while not planner.stopping.is_set():
            if self._name not in _clusters_in(planner.wishes):
                self.woken.wait()
                self.woken.clear()
                self._well_at = time.monotonic()
                continue
            try:
                cluster = self._connect()
                with cluster, cluster.groups:
                    self._serve(cluster)
            except Exception as error:
                if str(error) != self._trouble:
                    self._trouble, is_known = str(error), isinstance(error, PeerloomError)
                    _LOG.warning("mirrors wait: %s", error, exc_info=not is_known)
                has_lasted = time.monotonic() - self._well_at > TROUBLE_SECONDS
                if has_lasted or not isinstance(error, Unreachable):
                    self._tell(error)
                planner.stopping.wait(RETRY_SECONDS)

    def _connect(self) -> Cluster:
        planner, name = self._planner, self._name
        if name is not None:
            planner.accesses[name] = cluster_access(planner.config, name)
        cluster = Cluster(planner.accesses[name])
        planner.cluster_ids[name] = cluster.id
        return cluster

    def _serve(self, cluster: Cluster) -> None:
        planner, name = self._planner, self._name
        reporter = Reporter(planner.accesses[None], planner.keys)
        site = planner.config, planner.keys.site_key
        post = Post(*site, name, cluster, reporter, self._submit, planner.cluster_ids)
        kinds = (Checks, *(Keeping,) * (name is None), Reading, Writing, Patterns, GroupWatch)
        duties: list[Duty] = [kind(post) for kind in kinds]
        changed_at = time.monotonic()
        while not planner.stopping.is_set() and name in _clusters_in(wishes := planner.wishes):
            for duty in duties:
                duty.tend(wishes)
            reporter.flush()
            self._trouble, self._well_at = None, time.monotonic()
            is_quiet = time.monotonic() - changed_at > QUIET_AFTER_SECONDS
            if self.woken.wait(QUIET_SECONDS if is_quiet else BUSY_SECONDS):
                self.woken.clear()
                changed_at = time.monotonic()

    def _submit(self, job: AnyJob) -> Future[AnyOutcome]:
        future = self._planner.lanes.submit(job)
        future.add_done_callback(lambda _: self.woken.set())
        return future

    def _tell(self, error: Exception) -> None:
        """Nothing can be done at this Kafka, and the commands and summaries must say so."""
        planner, wishes = self._planner, self._planner.wishes
        code = error.code if isinstance(error, Refused) else "unreachable"
        stop = Stop(code, str(error))
        try:
            reporter = self._reporter = self._reporter or Reporter(
                planner.accesses[None], planner.keys
            )
            for summary in wishes.mirrors.values():
                if summary.check is not None and cluster_of(summary.check) == self._name:
                    refusal = Checked(summary.check.ticket, Problem(stop.code, stop.message))
                    reporter.say(summary.mirror, refusal)
            for summary, _ in wishes.published(self._name):
                reporter.show_stop(summary, "read", None, stop)
            for summary, _ in wishes.copied(self._name):
                reporter.show_stop(summary, "write", None, stop)
            reporter.flush()
        except Exception:
            # The site's own Kafka is away as well. The next try tells it.
            self._reporter = None


def _clusters_in(wishes: Wishes) -> set[str | None]:
    named = {rule.publication.cluster for rule in wishes.patterns}
    for each in wishes.mirrors.values():
        named.update(terms.cluster for terms in (each.publication, each.subscription) if terms)
        if each.check is not None:
            named.add(cluster_of(each.check))
    return named | {None} if named else named
