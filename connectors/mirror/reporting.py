"""Sends sealed reports to a mirror's carrier."""

import time
from collections.abc import Hashable, Iterable

from confluent_kafka import KafkaError, Producer

from ...schemas.errors import Refused
from ...schemas.keys import SiteKeys
from ...schemas.mirror.names import CUTS, carrier_name
from ...schemas.mirror.reports import AnyReport, Halted, seal_report
from ...schemas.mirror.summary import MirrorSummary, Stage, Stop
from ..kafka.access import CONNECT_SECONDS, KafkaAccess, Unreachable

REPEAT_SECONDS = 15
LOG_TOPIC_STOP = "log_topic"
_OPTIONS = {
    # Blocks are compressed already.
    "compression.type": "none",
    "message.timeout.ms": CONNECT_SECONDS * 1000,
}


class Sender:
    def __init__(self, home: KafkaAccess, keys: SiteKeys) -> None:
        self._home = home
        self._keys = keys
        self._producer: Producer = home.producer(**_OPTIONS)
        # Without a connection it would sleep for half a second before it asked for its id.
        home.partitions(self._producer, CUTS)
        self._errors: list[KafkaError] = []

    def report(self, mirror: str, reports: Iterable[AnyReport]) -> None:
        carrier = carrier_name(mirror)
        for report in reports:
            self.send(CUTS, seal_report(report, self._keys, carrier), carrier)

    def send(self, topic: str, value: bytes, key: str | None = None) -> None:
        errors = self._errors
        self._producer.produce(
            self._home.topic(topic),
            value,
            key,
            on_delivery=lambda error, _: errors.append(error) if error else None,
        )

    def flush(self) -> None:
        """Raises unless Kafka has all that was sent. The sender is of no use after that."""
        self._producer.flush()
        if self._errors:
            cause = self._errors[0].str()
            raise Unreachable(f"Kafka at {self._home.bootstrap} took no reports ({cause})")


class Reporter(Sender):
    """For those that say what a summary lacks, at every look, until it shows."""

    def __init__(self, home: KafkaAccess, keys: SiteKeys) -> None:
        super().__init__(home, keys)
        self._said: dict[Hashable, tuple[AnyReport, float]] = {}

    def say(self, mirror: str, report: AnyReport, subject: Hashable = None) -> None:
        slot, now = (mirror, type(report), subject), time.monotonic()
        last, when = self._said.get(slot, (None, 0))
        if last != report or now - when > REPEAT_SECONDS:
            self._said[slot] = report, now
            self.report(mirror, [report])

    def show_stop(
        self, summary: MirrorSummary, stage: Stage, partition: int | None, stop: Stop | None
    ) -> None:
        if partition is None:
            shown, skip = summary.stops.get(stage), None
            if shown is not None and shown.code == LOG_TOPIC_STOP:
                # Only `Keeping` knows when that one ends.
                return
        else:
            log = summary.logs[partition]
            shown, skip = log.stops.get(stage), log.skips.get(stage)
        is_shown = stop.is_shown_as(shown) if stop else shown is None and skip is None
        if not is_shown:
            self.say(summary.mirror, Halted(stage, partition, stop), (stage, partition))


def stop_for(refusal: Refused) -> Stop:
    return Stop(refusal.code, refusal.message)
