"""A round: a few jobs that one Spark task does side by side, each with clients of its own.

It holds the credentials for Kafka, so it travels encrypted under the site's secret.
"""

import pickle
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, msgpack
from nacl.secret import SecretBox

from ...schemas.config.secret import read_keys
from ...schemas.errors import PeerloomError, Refused
from ...schemas.keys import SiteKeys
from ...schemas.mirror.summary import Stop
from ..kafka.access import KafkaAccess
from ..kafka.security import Security
from .cluster import Cluster
from .cutter import cut
from .jobs import AnyJob, AnyOutcome, CutJob, Done, Failed, WriteJob
from .recalls import recall
from .writer import write


class Round(NamedTuple):
    """All that is pickled into a task."""

    site: str
    secret_file: str
    sealed: bytes


# Has `do_round` called somewhere, and returns its result.
RunRound = Callable[[Round], bytes]


class _Way(Struct):
    cluster: str | None
    bootstrap: str
    username: str | None
    options: dict[str, Any]
    secrets: list[str]
    tls: bool
    # kafka-python's options, of which one may be an object. Only a sealed round holds them.
    pickled: bytes

    def access(self, site: str) -> KafkaAccess:
        security = Security(
            username=self.username, confluent=self.options, secrets=self.secrets, accepted=True
        )
        security.tls, security.kafka_python = self.tls, pickle.loads(self.pickled)
        if self.tls:
            # Imported here because it is slow to load, and many sites never need it.
            from ..kafka.certificates import tls_context

            checks_hostname = security.kafka_python["ssl_check_hostname"]
            security.kafka_python["ssl_context"] = tls_context(self.options, checks_hostname)
        return KafkaAccess(site, self.bootstrap, security)


class _Orders(Struct):
    ways: list[_Way]
    jobs: list[AnyJob]


def seal_round(
    keys: SiteKeys,
    secret_file: Path,
    accesses: Mapping[str | None, KafkaAccess],
    jobs: Sequence[AnyJob],
) -> Round:
    ways = [_way(name, accesses[name]) for name in {None, *(job.cluster for job in jobs)}]
    sealed = _box(keys).encrypt(msgpack.encode(_Orders(ways, list(jobs))))
    return Round(keys.site, str(secret_file), bytes(sealed))


def do_round(round_: Round) -> bytes:
    keys = read_keys(round_.site, Path(round_.secret_file))
    orders = msgpack.decode(_box(keys).decrypt(round_.sealed), type=_Orders)
    # Much of a job is waiting for brokers.
    with ExitStack() as connections, ThreadPoolExecutor(len(orders.jobs)) as threads:
        clusters = {
            way.cluster: connections.enter_context(Cluster(way.access(round_.site)))
            for way in orders.ways
        }
        return msgpack.encode(list(threads.map(lambda job: _do(job, clusters, keys), orders.jobs)))


def read_outcomes(result: bytes) -> list[AnyOutcome]:
    return msgpack.decode(result, type=list[AnyOutcome])


def _do(job: AnyJob, clusters: Mapping[str | None, Cluster], keys: SiteKeys) -> AnyOutcome:
    home, other = clusters[None], clusters[job.cluster]
    try:
        if isinstance(job, CutJob):
            return cut(job, other, home, keys)
        if isinstance(job, WriteJob):
            return write(job, other, home, keys)
        return recall(job, home, keys)
    except Refused as refusal:
        if refusal.code == "no_topic":
            # Not every broker knows a new topic at once. The planner names one that is gone.
            return Failed(refusal.message)
        message = f"partition {job.log.partition} of {job.log.mirror}: {refusal.message}"
        return Done(Stop(refusal.code, message))
    except Exception as error:
        # One partition's fault must not fail the others in its round.
        if not isinstance(error, PeerloomError):
            traceback.print_exc()
        return Failed(other.access.security.redact(error))


def _way(cluster: str | None, access: KafkaAccess) -> _Way:
    security = access.security
    options = dict(security.confluent)
    # As with Spark's own clients, executors need no copy of the file.
    if (authority := security.java.get("ssl.truststore.certificates")) is not None:
        options.pop("ssl.ca.location", None)
        options["ssl.ca.pem"] = authority
    rest = security.secrets, security.tls, pickle.dumps(security.kafka_python)
    return _Way(cluster, access.bootstrap, security.username, options, *rest)


def _box(keys: SiteKeys) -> SecretBox:
    return SecretBox(keys.derive("mirror rounds"))
